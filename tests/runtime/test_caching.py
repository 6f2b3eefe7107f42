"""What is in L2 when a launch starts: `cache=`, `put`, and what earlier launches left."""

import json
import random
from collections import OrderedDict

import numpy as np
import pytest
from support import add, cli

import npusim
from npusim import Device, TensorSpec

KIB = 1024
SPEC = TensorSpec((64, 4096), "float16")


def small_l2(nbytes):
    return npusim.load_soc("910b", {"l2.bytes": nbytes, "l2.usable_share": 1.0})


def hit_bytes(run):
    """By tensor."""
    header, columns = run.trace.header, run.trace.columns
    hits = {}
    for row in np.flatnonzero(columns.hit_bytes):
        (read,) = (
            a for a in header.operations[columns.operation[row]].accesses if a.mode == "read"
        )
        name = header.buffers[read.buffer].name
        hits[name] = hits.get(name, 0) + int(columns.hit_bytes[row])
    return hits


@npusim.kernel
def touch(core, tensor, *, steps):
    """Each step loads or stores one window of the tensor, and waits for it."""
    local = core.buffer("local", 64 * KIB, "int8")
    for stores, window in steps:
        part = tensor[window]
        staged = local[: part.size].reshape(part.shape)
        core.copy(*((part, staged) if stores else (staged, part)))
        core.barrier("ALL")


def touched(device, tensor, *steps, **options):
    return device.launch(touch, [tensor], cores=1, params={"steps": steps}, **options)


def test_only_the_named_input_hits():
    run = npusim.run("Add", [SPEC, SPEC], soc="910b", cache={"x2": "warm", "x1": "cold"})
    assert hit_bytes(run) == {"x2": SPEC.nbytes}
    assert run.trace.header.cache == "x2=warm"


def test_three_ways_to_say_that_all_is_warm_agree():
    soc, flat = small_l2(1200 * KIB), TensorSpec(SPEC.size, SPEC.dtype)
    calls = [
        lambda device, x, y, cache: device.run("Add", [x, y], tiling={"bypass_l2": 0}, cache=cache),
        lambda device, x, y, cache: device.launch(add, [x, y, flat], cache=cache),
    ]
    for call, names in zip(calls, (("x1", "x2"), ("x", "y")), strict=True):
        device = Device(soc)
        put = call(device, device.put(flat, "warm"), device.put(flat, "warm"), None)
        named = call(Device(soc), flat, flat, dict.fromkeys(names, "warm"))
        assert put.cycles == named.cycles == call(Device(soc), flat, flat, "warm").cycles


def test_an_output_hits_in_the_next_launch_and_a_plain_input_never_does():
    device = Device("910b")
    y = device.run("Add", [SPEC, SPEC]).outputs[0]
    assert hit_bytes(device.run("Add", [SPEC, y])) == {"x2": SPEC.nbytes}
    assert hit_bytes(device.run("Exp", [y], cache={"x": "cold"})) == {}
    assert hit_bytes(device.run("Exp", [y])) == {"x": SPEC.nbytes}
    assert hit_bytes(device.run("Exp", [y], cache="cold")) == {}
    assert [each.cache for each in device.trace.header.launches][:2] == ["cold", "x2=warm"]


def test_a_tiling_is_told_what_l2_holds():
    seen = []

    @npusim.operator
    class Sum:
        inputs, outputs, dtypes, reference = ["a", "b"], ["c"], ["float16"], None

        def tiling(self, job, choose):
            seen.append([name for name, mode in job.cache.items() if mode == "warm"])

        def launch(self, job, tiling):
            return npusim.Launch(add)

    device, flat = Device("910b"), TensorSpec(4096, "float16")
    c = device.run(Sum, [flat, flat], cache={"a": "warm"}).outputs[0]
    device.run(Sum, [flat, c])
    assert seen == [["a"], ["b"]]


def test_hits_are_exact_when_launches_cut_a_matrix_differently():
    device = Device("910b")
    matrix = device.put(TensorSpec((256, 1024), "int8"))
    touched(device, matrix, (True, np.s_[:100, 128:384]))
    touched(device, device.put(TensorSpec(KIB, "int8")), (False, np.s_[:]))
    assert hit_bytes(touched(device, matrix, (False, np.s_[90:130, :]))) == {"tensor": 10 * 256}


def test_a_later_launch_pays_to_evict_dirty_data():
    soc, cycles = (
        npusim.load_soc(
            "910b", {"l2.bytes": 64 * KIB, "l2.usable_share": 1.0, "gm.tb_per_s": 0.01}
        ),
        {},
    )
    for stores in (False, True):
        device, spec = Device(soc), TensorSpec(64 * KIB, "int8")
        touched(device, spec, (stores, np.s_[:]))
        cycles[stores] = touched(device, spec, (False, np.s_[:])).cycles
    charged_bytes = (64 * KIB + soc.gm.copy_overhead_bytes) * soc.l2.write_back_weight
    write_back_cycles = charged_bytes / soc.bytes_per_cycle(soc.gm.tb_per_s)
    assert cycles[True] - cycles[False] == pytest.approx(write_back_cycles, abs=1)


def test_of_a_large_tensor_put_warm_l2_keeps_the_end():
    device = Device(small_l2(32 * KIB))
    touched(device, TensorSpec(KIB, "int8"), (False, np.s_[:]))
    large = device.put(TensorSpec(128 * KIB, "int8"), "warm")
    run = touched(device, large, (False, np.s_[80 * KIB :]))
    assert hit_bytes(run) == {"tensor": 32 * KIB}


@pytest.mark.parametrize("seed", range(8))
def test_hits_across_launches_are_those_of_a_plain_lru_cache(seed):
    rng, lines, capacity = random.Random(seed), OrderedDict(), 10
    device = Device(small_l2(capacity * KIB))
    tensors = [device.put(TensorSpec((8, KIB), "int8")) for _ in range(3)]
    for _ in range(12):
        which = rng.randrange(len(tensors))
        steps, expected = [], 0
        for _ in range(rng.randint(1, 6)):
            stores, row = rng.random() < 0.4, rng.randrange(8)
            steps.append((stores, np.s_[row]))
            expected += KIB * (lines.pop((which, row), False) and not stores)
            lines[which, row] = True
            if len(lines) > capacity:
                lines.popitem(last=False)
        assert touched(device, tensors[which], *steps).trace.columns.hit_bytes.sum() == expected


def test_the_command_takes_cache_by_input(capsys):
    problem = "Add", "-i", f"x1={SPEC}", "-i", f"x2={SPEC}"
    status, out, _ = cli(capsys, "run", *problem, "--timing-only", "--json", "--cache", "x1=warm")
    expected = npusim.run("Add", [SPEC, SPEC], soc="910b", cache={"x1": "warm"})
    assert (status, json.loads(out)[0]["cycles"]) == (0, expected.cycles)
    search = "--trials", 1, "--workers", 1, "--no-auto-sync"
    status, out, _ = cli(capsys, "explore", *problem, *search, "--cache", "x1=warm, x2=cold")
    assert status == 0
    assert "--cache x1=warm --no-auto-sync" in out
    assert f"{expected.cycles:,}" in out
    status, _, errors = cli(capsys, "run", *problem, "--cache", "x3=warm")
    assert status == 2
    assert "Add has no input 'x3'" in errors


def test_l2_outlasts_launches_that_copy_nothing():
    device = Device("910b")
    tensor = device.put(TensorSpec(4 * KIB, "int8"))
    touched(device, tensor, (True, np.s_[: 3 * KIB]))
    touched(device, tensor)
    device.run("Exp", [TensorSpec(0, "float16")])
    assert hit_bytes(touched(device, tensor, (False, np.s_[KIB:]))) == {"tensor": 2 * KIB}


@pytest.mark.parametrize("seed", range(8))
def test_hits_of_any_windows_are_the_bytes_touched_before(seed):
    rng, device = random.Random(seed), Device("910b")
    matrix, seen = device.put(TensorSpec((40, 512), "int8")), np.zeros((40, 512), bool)
    for _ in range(6):
        steps, expected = [], 0
        for _ in range(rng.randint(1, 4)):
            (top, bottom), (left, right) = (sorted(rng.sample(range(n), 2)) for n in (41, 17))
            window = np.s_[top : bottom : rng.choice([1, 1, 3]), 32 * left : 32 * right]
            steps.append((stores := rng.random() < 0.4, window))
            expected += seen[window].sum() * (not stores)
            seen[window] = True
        assert touched(device, matrix, *steps).trace.columns.hit_bytes.sum() == expected
