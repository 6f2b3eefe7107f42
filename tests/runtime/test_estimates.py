"""Estimates, held to the exact run. A small L2 keeps the problems that overflow it quick."""

import json
from itertools import islice

import numpy as np
import pytest
from support import add, cli

import npusim
from npusim import TensorSpec

SMALL = {"cores.vector": 8, "cores.cube": 4, "l2.bytes": 4 << 20, "gm.tb_per_s": 0.15}
CHIP = npusim.load_soc("910b", SMALL)
HALVES = [TensorSpec(6_000_003, "float16")] * 3
TILE = {"tile": 2048}


def both(kernel, tensors=HALVES, soc=CHIP, **options):
    return [npusim.launch(kernel, tensors, soc=soc, estimate=e, **options) for e in (True, False)]


def assert_projected(estimate, exact, most_share=0.5):
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert estimate.estimate.instructions == pytest.approx(len(exact.trace), rel=0.03)
    assert estimate.estimate.simulated_share < most_share
    assert len(estimate.trace) == estimate.estimate.simulated_instructions


def assert_whole(estimate, exact, because):
    assert because in estimate.estimate.exact_because
    assert (estimate.cycles, estimate.estimate.simulated_share) == (exact.cycles, 1)


def copy_tiles(core, x, y, parts, repeats=lambda part: 1):
    slots = core.queue("t", 2048, x.dtype, pipes="MTE2_MTE3")
    for part in parts:
        for _ in range(repeats(part) - 1):
            slots.free(slots.load(x[part]))
        tile = slots.load(x[part])
        core.copy(y[part], tile)
        slots.free(tile)


@pytest.mark.parametrize("l2_mib", [1, 16, 30, 64])
def test_add_is_right_whenever_l2_fills(l2_mib):
    chip = npusim.load_soc("910b", SMALL | {"l2.bytes": l2_mib << 20})
    assert_projected(*both(add, soc=chip, params=TILE), most_share=0.15)


def test_a_full_l2_slows_add_by_far_more_than_an_estimate_may_be_off():
    chips = (npusim.load_soc("910b", SMALL | {"l2.bytes": mib << 20}) for mib in (1, 64))
    full, roomy = (npusim.launch(add, HALVES, soc=c, params=TILE, estimate=True) for c in chips)
    assert full.cycles > 1.25 * roomy.cycles


@pytest.mark.parametrize("l2_mib", [1, 64])
def test_warm_inputs(l2_mib):
    chip = npusim.load_soc("910b", SMALL | {"l2.bytes": l2_mib << 20})
    assert_projected(*both(add, soc=chip, params=TILE, cache="warm"))


def test_the_sample_does_not_grow_with_the_problem():
    runs = [
        npusim.launch(add, [TensorSpec(n, "float16")] * 3, soc="910b", estimate=True)
        for n in (2**26, 100 * 2**26)
    ]
    assert len(runs[1].trace) <= 1.1 * len(runs[0].trace)
    assert runs[1].estimate.instructions > npusim.base.limits.INSTRUCTIONS.value
    # Two loads and a write-back for each element, at the bandwidth of main memory.
    least_us = 100 * 2**26 * 6 / (npusim.load_soc("910b").gm.tb_per_s * 1e6)
    assert least_us < runs[1].time_us < 1.5 * least_us


RESIZE = "UpsampleBicubic2dAA"
OPERATORS = [
    ("Gelu", [(3001, 2003)], {}),
    ("Mul", [(23, 311, 1001), (311, 1001)], {}),
    ("IsClose", [(2003, 1501)] * 2, {}),
    ("SplitV", [(90001, 131)], {"size_splits": [40, 3, -1], "split_dim": 1, "num_split": 3}),
    ("Softmax", [(5003, 1001)], {}),
    ("MatMul", [(3001, 200), (200, 2500)], {}),
]


@pytest.mark.parametrize("family", ["910b", "kirin"])
@pytest.mark.parametrize(("op", "shapes", "attrs"), OPERATORS, ids=[x[0] for x in OPERATORS])
def test_built_in_operators_on_ragged_shapes(op, shapes, attrs, family):
    chip = npusim.load_soc(family, {"cores.vector": 4, "cores.cube": 2} if family == "910b" else {})
    inputs = [TensorSpec(shape, "float16") for shape in shapes]
    options = {"soc": chip, "unregistered": True}
    assert_projected(*(npusim.run(op, inputs, attrs, estimate=e, **options) for e in (True, False)))


def test_a_resize_of_two_passes():
    problem = RESIZE, [TensorSpec((3, 3, 1081, 1921), "float32")], {"output_size": [225, 223]}
    assert_projected(*(npusim.run(*problem, soc="kirin", estimate=e) for e in (True, False)))


def test_a_first_loop_that_is_short_must_have_settled_too():
    @npusim.kernel
    def phases(core, x, y, z):
        copy_tiles(core, x, y, core.tiles(x.size // 4, 2048))
        core.reset()
        add(core, x[x.size // 4 :], y[x.size // 4 :], z[x.size // 4 :], **TILE)

    chip = npusim.load_soc("910b", SMALL | {"l2.bytes": 1 << 20})
    assert_projected(*both(phases, soc=chip))


def test_cores_wait_for_what_another_left_out():
    @npusim.kernel
    def in_turn(core, x, y, z):
        for turn in range(2):
            if core.index == turn:
                copy_tiles(core, x, y if turn else z, core.rounds(tiles[: 500 * (turn + 1)]))
                core.reset()
            core.sync_all()

    tiles = [slice(at, at + 2048) for at in range(0, 2048 * 1000, 2048)]
    assert_projected(*both(in_turn, soc="910b", cores=2, cache="warm"))
    # Now the second core finds in L2 what the first loaded, as its sample does only in part.
    estimate, exact = both(in_turn, soc="910b", cores=2)
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.03)


def test_rounds_with_keys_and_within_rounds():
    @npusim.kernel
    def nested(core, x, y, z):
        t = core.buffer("t", 4096, "float32")
        for size in core.rounds([64, 64, 4096] * 30 + [1024] * 40, key=int):
            for _ in core.rounds(range(120)):
                core.duplicate(t[:size], 0)

    assert_projected(*both(nested, cores=1), most_share=0.1)


def test_data_that_a_longer_loop_would_have_evicted_is_not_taken_for_warm():
    @npusim.kernel
    def twice(core, x, y, z):
        for target in (y, z):
            copy_tiles(core, x, target, core.tiles(x.size, 2048))
            core.reset()

    estimate, exact = both(twice)
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.03)


def test_a_short_loop_runs_whole():
    assert_whole(*both(add, [TensorSpec(50_000, "float16")] * 3), "no loop has enough")


def test_rounds_that_grow_run_whole():
    @npusim.kernel
    def triangle(core, x, y, z):
        copy_tiles(core, x, y, core.tiles(300_000, 2048), lambda part: 1 + part.start // 50_000)

    assert_whole(*both(triangle, cores=1), "differ in their work")


def by_enumerate(core, work):
    for number, _ in enumerate(core.tiles(2000, 1)):
        work(1 + number // 500)


def by_a_given_enumerate(core, work):
    numbered = enumerate(part for part in core.tiles(2000, 1))
    for number, _ in numbered:
        work(300 if number % 700 == 699 else 1)


def by_a_counter(core, work):
    done = 0
    for _ in core.tiles(2000, 1):
        work(1 if done < 2000 else 3)
        done += 2


def by_a_sum(core, work):
    done = 0
    for _ in core.tiles(2000, 1):
        done = done + 1
        work(1 + done // 500)


def by_its_number(core, work):
    for number, _ in core.rounds(enumerate(core.tiles(2000, 1))):
        work(1 + number // 500)


def now_and_then(core, work):
    for number in core.rounds(range(3000)):
        work(48 if number % 18 == 17 else 4)


def for_a_double_buffer(core, work):
    done, buffers = 0, 2
    for number, _ in enumerate(core.tiles(2000, 1)):
        work(1 + number % buffers + (done & 1) + (number > 0))
        done += 3


def repeating(loop):
    @npusim.kernel
    def kernel(core, x, y, z):
        t = core.buffer("t", 2048, "float32")
        loop(core, lambda times: [core.duplicate(t, 0) for _ in range(times)])

    return both(kernel, cores=1)


@pytest.mark.parametrize("loop", [by_enumerate, by_a_given_enumerate, by_a_counter, by_a_sum])
def test_a_loop_that_acts_on_its_own_count_runs_whole(loop):
    assert_whole(*repeating(loop), "counts its rounds")


def test_numbers_that_are_given_to_rounds_are_true_and_a_count_may_choose_a_buffer():
    assert_whole(*repeating(by_its_number), "differ in their work")
    assert_projected(*repeating(for_a_double_buffer))


def test_heavy_rounds_now_and_then_need_a_longer_sample():
    estimate, exact = repeating(now_and_then)
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.015)


@pytest.mark.parametrize("count", [400, 401])
def test_a_prefetch_finds_its_half_of_a_double_buffer_after_the_gap(count):
    @npusim.kernel
    def prefetching(core, x, y, z):
        halves = core.buffer("t", (2, 2048), x.dtype)
        core.set_flag("MTE2_V", 0)
        for at in core.rounds(range(count)):
            core.wait_flag("MTE2_V", at % 2)
            core.barrier()
            core.copy(halves[(at + 1) % 2], x[at * 2048 : (at + 1) * 2048])
            core.set_flag("MTE2_V", (at + 1) % 2)
            core.abs(halves[at % 2], halves[at % 2])
        core.wait_flag("MTE2_V", count % 2)

    assert_projected(*both(prefetching, cores=1))


def exp_tiles(core, x, y, places, repeats=1, then=lambda: None):
    xs, ys = core.in_queue("x", 4096, x.dtype), core.out_queue("y", 4096, y.dtype)
    for source, target in core.rounds(places):
        a, b = xs.load(x[source * 4096 :][:4096]), ys.alloc()
        for _ in range(repeats):
            core.exp(b, a)
        xs.free(a)
        ys.store(y[target * 4096 :][:4096], b)
        then()


@pytest.mark.parametrize("source", [lambda at: at // 2, lambda at: at % 750], ids=["round", "core"])
def test_loads_that_are_shared_fill_l2_more_slowly(source):
    @npusim.kernel
    def sharing(core, x, y):
        own = range(core.index * 750, (core.index + 1) * 750)
        exp_tiles(core, x, y, [(source(at), at) for at in own])

    chip = npusim.load_soc("950", SMALL | {"l2.bytes": 32 << 20, "gm.tb_per_s": 0.3})
    estimate, exact = both(sharing, [TensorSpec(6000 * 4096, "float32")] * 2, chip)
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.03)


def test_cores_in_lockstep_are_timed_with_the_l2_that_they_have():
    @npusim.kernel
    def lockstep(core, x, y):
        own = range(core.index, 4800, core.count)
        exp_tiles(core, x, y, [(at, at) for at in own], 1 + core.index % 3 * 5, core.sync_all)

    figures = {"cores.vector": 12, "cores.cube": 6, "l2.bytes": 32 << 20, "gm.tb_per_s": 0.4}
    tensors = [TensorSpec(4800 * 4096, "float32")] * 2
    estimate, exact = both(lockstep, tensors, npusim.load_soc("910b", figures))
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.03)


def test_a_loop_that_may_end_early_runs_whole():
    @npusim.kernel
    def first_ones(core, x, y, z):
        t = core.buffer("t", 2048, x.dtype)
        for part in islice(core.tiles(x.size, 2048), 1000):
            core.copy(t, x[part])
            core.barrier()

    assert_whole(*both(first_ones, cores=1), "may end early")


def test_listed_tiles_are_all_there():
    @npusim.kernel
    def listing(core, x, y, z):
        copy_tiles(core, x, y, list(core.tiles(400_000, 2048)))

    assert_whole(*both(listing, cores=1), "no loop has enough")


def test_a_kernel_that_counts_its_rounds_runs_whole():
    @npusim.kernel
    def counting(core, x, y, z):
        t, rounds = core.buffer("t", 8, "float32"), 0
        for _ in core.rounds(range(2000)):
            core.duplicate(t, 0)
            rounds += 1
        assert rounds == 2000

    assert_whole(*both(counting, cores=1), "fails with rounds left out")


def test_a_race_in_the_sample_is_found_even_if_the_whole_is_too_long(monkeypatch):
    @npusim.kernel
    def racy(core, x, y):
        t = core.buffer("t", 256, x.dtype)
        for part in core.tiles(x.size, 256):
            core.copy(t, x[part])
            core.copy(y[part], t)

    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "20000")
    with pytest.raises(npusim.KernelError, match=r"(?s)race.*left out may be the cause"):
        npusim.launch(racy, [TensorSpec(2**30, "float16")] * 2, soc=CHIP, estimate=True)


def test_a_refusal_suggests_an_estimate_unless_that_was_asked_for(monkeypatch):
    @npusim.kernel
    def plain_loop(core, x, y, z):
        copy_tiles(core, x, y, (slice(at, at + 8) for at in range(0, x.size, 8)))

    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "20000")
    with pytest.raises(npusim.KernelError, match="--estimate, or estimate=True"):
        npusim.launch(add, HALVES, soc=CHIP, params=TILE)
    assert npusim.launch(add, HALVES, soc=CHIP, params=TILE, estimate=True).cycles
    with pytest.raises(npusim.KernelError, match="cannot be estimated, since no loop") as caught:
        npusim.launch(plain_loop, HALVES, soc=CHIP, estimate=True)
    assert "--estimate" not in str(caught.value)


def test_a_sample_that_is_too_long_says_so(monkeypatch):
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "2000")
    with pytest.raises(npusim.KernelError, match="even a part of each loop is too much") as caught:
        npusim.launch(add, HALVES, soc=CHIP, params=TILE, estimate=True)
    assert "--estimate" not in str(caught.value)


@pytest.mark.parametrize("size", [100, 1_000_000])
def test_an_estimate_gives_no_values_and_changes_no_array(size):
    x, z = np.ones(size, np.float16), np.zeros(size, np.float16)
    run = npusim.launch(add, [x, x.copy(), z], soc=CHIP, params=TILE, estimate=True)
    assert not z.any()
    assert run.outputs == [TensorSpec(size, "float16")]
    assert npusim.run("Add", [x, x], soc=CHIP, estimate=True).outputs == run.outputs
    assert "values" in run.estimate.not_checked


def test_what_an_estimate_cannot_give_is_refused():
    with pytest.raises(npusim.InputError, match="no origins"):
        npusim.launch(add, HALVES, soc=CHIP, estimate=True).origin("z", 0)
    with pytest.raises(npusim.InputError, match="a trap needs values"):
        npusim.run("Exp", [np.ones(8, np.float32)], soc=CHIP, estimate=True, trap="nan")
    with pytest.raises(npusim.InputError, match="estimate must be True or False"):
        npusim.launch(add, HALVES, soc=CHIP, estimate="yes")


def test_a_device_counts_the_whole_and_keeps_the_result_in_l2(tmp_path):
    def two_launches(estimate):
        device = npusim.Device(npusim.load_soc("910b", SMALL | {"l2.bytes": 96 << 20}))
        first = device.run("Add", HALVES[:2], tiling=TILE, estimate=estimate)
        return device, device.run("Exp", first.outputs, tiling=TILE)

    (device, second), (exact, exact_second) = two_launches(True), two_launches(False)
    assert second.estimate is None
    assert second.cycles == pytest.approx(exact_second.cycles, rel=0.01)
    assert device.cycles == pytest.approx(exact.cycles, rel=0.03)
    device.trace.save(tmp_path / "both.npz")
    loaded = npusim.Trace.load(tmp_path / "both.npz")
    assert loaded.cycles == device.cycles == sum(each.cycles for each in loaded.launches)
    assert [line.is_estimate for line in loaded.analyse().launches] == [True, False]


def test_every_output_says_that_it_is_an_estimate(capsys, tmp_path):
    trace = tmp_path / "part.npz"
    command = (
        "run",
        "Exp",
        "-i",
        "x=9000000:float16",
        "--estimate",
        "--soc",
        "kirin",
        "--unregistered",
    )
    outputs = [
        cli(capsys, *command, "--trace", trace),
        cli(capsys, *command, "--soc", "kirin9030"),
        cli(capsys, "show", trace),
        cli(capsys, "diff", trace, trace),
    ]
    for status, text, _ in outputs:
        assert status == 0
        assert "instructions were simulated. Not checked: values," in " ".join(text.split())
    (record,) = json.loads(cli(capsys, *command, "--json", "--what-if")[1])
    assert record["cycles"] == record["estimate"]["cycles"] == npusim.Trace.load(trace).cycles
    assert 0 < record["estimate"]["simulated_share"] < 0.2
    (exact,) = json.loads(
        cli(capsys, *command[:4], *command[5:], "--timing-only", "--json", "--what-if")[1]
    )
    assert exact["estimate"] is None
    assert record["what_if"][0]["gain"] == pytest.approx(exact["what_if"][0]["gain"], abs=0.01)


def test_diff_does_not_compare_the_totals_of_a_sample(capsys, tmp_path):
    paths = [tmp_path / "part.npz", tmp_path / "whole.npz"]
    for run, path in zip(both(add, params=TILE), paths, strict=True):
        run.trace.save(path)
    _, text, _ = cli(capsys, "diff", *paths)
    assert "A  Estimate:" in text
    assert "GM→UB" not in text
    assert "critical path, cycles" not in text


@pytest.mark.parametrize("to", ["chrome", "msprof", "csv"])
def test_every_export_is_labelled(to, tmp_path):
    run = npusim.launch(add, HALVES, soc=CHIP, params=TILE, estimate=True)
    first, *_ = run.trace.export(tmp_path / "out", to)
    assert "estimate" in first.read_text()


@pytest.mark.parametrize(("l2_mib", "warns"), [(1, False), (16, True), (32, True), (96, False)])
def test_a_launch_warns_if_it_evicts_what_an_estimate_only_guessed(l2_mib, warns):
    def second(estimate):
        device = npusim.Device(npusim.load_soc("910b", SMALL | {"l2.bytes": l2_mib << 20}))
        x = device.put(HALVES[0])
        (y,) = device.run("Exp", [x], tiling=TILE, estimate=estimate).outputs
        return device.run("Add", [x, y], tiling=TILE)

    guessed, exact = second(True), second(False)
    assert not exact.warnings
    assert ["left in L2" in each.message for each in guessed.warnings] == [True] * warns
    assert warns or guessed.cycles == pytest.approx(exact.cycles, rel=0.03)
