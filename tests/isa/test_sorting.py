"""Sort32 and MrgSort, against Python's own stable sort and merge."""

import heapq

import numpy as np
import pytest
from support import fault_of, in_ub, on_one_core

from npusim import TensorSpec


def records(pairs, dtype):
    layout = np.dtype({"names": ["score", "index"], "formats": [dtype, "u4"], "offsets": [0, 4]})
    packed = np.zeros(len(pairs), layout)
    for at, pair in enumerate(pairs):
        packed[at] = pair
    return packed.view(dtype)


def falling(pair):
    return -pair[0]


def scored(count, first_index=0):
    """Few distinct scores, so that ties are common."""
    scores = np.random.default_rng(count).integers(-9, 9, count).tolist()
    return list(zip(scores, range(first_index, first_index + count), strict=True))


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize(("dtype", "runs"), [("float16", 3), ("float32", 3), ("float32", 300)])
def test_sort32_sorts_each_run_and_keeps_ties_in_order(soc, dtype, runs):
    pairs = scored(32 * runs, 70_000)
    scores, indices = zip(*pairs, strict=True)
    by_run = [sorted(pairs[at : at + 32], key=falling) for at in range(0, len(pairs), 32)]
    wanted = records([pair for run in by_run for pair in run], dtype)
    inputs = np.array(scores, dtype), np.uint32(indices)
    got = in_ub(lambda core, *views: core.sort32(*views), wanted, *inputs, soc=soc)
    assert got.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("lengths", [(5, 9), (32, 1, 7), (8, 0, 8, 40)])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_merge_sort_takes_the_largest_head_each_time(dtype, lengths, is_sorted):
    lists = [scored(length, 100 * at) for at, length in enumerate(lengths)]
    lists = [sorted(each, key=falling) for each in lists] if is_sorted else lists
    wanted = records(list(heapq.merge(*lists, key=falling)), dtype)
    inputs = [records(each, dtype) for each in lists]
    got = in_ub(lambda core, *views: core.merge_sort(*views), wanted, *inputs)
    assert got.tobytes() == wanted.tobytes()


def test_a_merge_can_stop_when_a_list_runs_out():
    a, b = [(9, 0), (5, 1), (1, 2)], [(8, 3), (5, 4)]
    taken = []

    def body(core, out, *lists):
        core.duplicate(out, 0)
        taken.extend(core.merge_sort(out, *lists, until_exhausted=True))

    got = in_ub(body, TensorSpec(10, "float32"), records(a, "f4"), records(b, "f4"))
    assert taken == [2, 2]
    assert got.tobytes() == records([(9, 0), (8, 3), (5, 1), (5, 4), (0, 0)], "f4").tobytes()


def test_one_undefined_score_spoils_the_whole_run():
    def body(core, y):
        scores, indices = core.buffer("s", 32, "float32"), core.buffer("i", 32, "uint32")
        out = core.buffer("out", 64, "float32")
        core.duplicate(scores[:31], 1)
        core.duplicate(indices, 0)
        core.sort32(out, scores, indices)
        core.barrier()
        core.copy(y, out)

    finding = fault_of(body, [np.zeros(64, np.float32)])
    assert (finding.kind, finding.elements) == ("undefined", (0, 63))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda core, t, i: core.sort32(t[:80], t[128:168], i[:40]), "runs of 32"),
        (lambda core, t, i: core.sort32(t[:32], t[128:160], i[:32]), "8 B"),
        (lambda core, t, i: core.sort32(t[:64], t[32:64], i[:32]), "overlaps"),
        (lambda core, t, i: core.sort32(t[:64], t[64:96], t[96:128]), "uint32 indices"),
        (lambda core, t, i: core.merge_sort(t[:8], t[8:16]), "2 to 4 lists"),
        (lambda core, t, i: core.merge_sort(t[:16], t[8:16], t[16:24]), "overlaps"),
        (lambda core, t, i: core.merge_sort(t[:8200], t[8200:16392], t[16392:16400]), "4,095"),
    ],
)
def test_misuse(call, text):
    def body(core):
        call(core, core.buffer("t", 16_400, "float32"), core.buffer("i", 64, "uint32"))

    assert text in fault_of(body).message


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_both_take_two_records_a_cycle(soc):
    def cycles(count):
        def body(core):
            out, scores = (
                core.buffer("out", 2 * count, "float32"),
                core.buffer("s", 2 * count, "float32"),
            )
            core.sort32(out, scores[:count], core.buffer("i", count, "uint32"))
            core.merge_sort(scores, out[:count], out[count:])

        return on_one_core(body, soc=soc).cycles

    assert cycles(2048) - cycles(1024) == 2 * 1024 // 2
