"""Cycles worked out by hand, on a chip with round figures."""

import numpy as np
import pytest
from support import FAMILIES, add, on_one_core

import npusim
from npusim import TensorSpec, load_soc

LAUNCH, PER_CORE, ISSUE, FLAG_ISSUE, FLAG, STARTUP, MISS, STORE = 1000, 100, 4, 1, 2, 20, 500, 200
ROUND = {
    "clock_mhz": 1000,
    "launch": {"fixed_us": 1, "per_core_us": 0.1, "block_us": 0},
    "cores": {"vector": 4, "cube": 2},
    "scalar": {"issue_cycles": ISSUE, "flag_issue_cycles": FLAG_ISSUE, "queue_depth": 32},
    "scalar.start_cycles": 0,
    "scalar.queue_cycles": 0,
    "sync": {"flag_cycles": FLAG, "cross_core_cycles": 50},
    "l2": False,
    "gm": {"tb_per_s": 0.256, "latency_cycles": MISS, "copy_overhead_bytes": 0},
    "paths.GM_UB": {"bytes_per_cycle": 128, "min_cycles": 10, "latency_cycles": 100},
    "paths.UB_GM": {"bytes_per_cycle": 64, "min_cycles": 10, "latency_cycles": STORE},
    "vector.banks": False,
    "vector.ops.add.startup_cycles": STARTUP,
    "vector.ops.duplicate.startup_cycles": STARTUP,
}
X = TensorSpec(4 * 8192, "float16")  # A quarter is 16 KiB, or 64 repeats.


def chip(**overrides):
    return load_soc(load_soc("910b", ROUND), overrides)


def load(core, x):
    core.copy(core.buffer("t", 8192, x.dtype), x[8192 * (core.index % 4) :][:8192])


def test_launch_grows_with_the_cores():
    assert on_one_core(lambda core: None, soc=chip(), cores=3).cycles == LAUNCH + 2 * PER_CORE


def test_a_load_is_its_transfer_and_then_the_latency():
    assert on_one_core(load, [X], chip()).cycles == LAUNCH + ISSUE + 128 + MISS


def test_latency_does_not_hold_the_pipe():
    run = on_one_core(lambda core, x: [load(core, x) for _ in range(3)], [X], chip())
    assert run.cycles == LAUNCH + ISSUE + 3 * 128 + MISS


def test_cores_share_main_memory():
    run = on_one_core(load, [X], chip(), cores=4)
    assert run.cycles == LAUNCH + 3 * PER_CORE + ISSUE + 4 * 64 + MISS


def test_more_blocks_than_cores_run_in_waves():
    run = on_one_core(lambda core: core.scalar_ops(70), soc=chip(), cores=9)
    assert run.cycles == LAUNCH + 3 * PER_CORE + 3 * 70


def test_pipes_overlap_unless_a_flag_orders_them():
    def body(core, x, *, ordered):
        load(core, x)
        if ordered:
            core.set_flag("MTE2_V", 0)
            core.wait_flag("MTE2_V", 0)
        core.duplicate(core.buffer("u", 8192, "float16"), 0)

    free, ordered = (on_one_core(body, [X], chip(), params={"ordered": o}) for o in (False, True))
    assert free.cycles == LAUNCH + ISSUE + 128 + MISS
    assert ordered.cycles == free.cycles + FLAG + STARTUP + 64
    assert ordered.trace.columns.waited_for.tolist() == [-1, 0, 1, -1]


def test_one_tile_of_add():
    run = npusim.launch(add, [TensorSpec(8192, "float16")] * 3, soc=chip(), cores=1)
    loaded = LAUNCH + ISSUE + 2 * 128 + MISS
    assert run.cycles == loaded + FLAG + STARTUP + 64 + FLAG + 256 + STORE + FLAG


@pytest.mark.parametrize(("depth", "stall"), [(32, 4 * ISSUE), (2, ISSUE + 2 * (STARTUP + 64))])
def test_a_full_queue_stalls_the_scalar_unit(depth, stall):
    def body(core):
        t = core.buffer("t", 8192, "float16")
        for _ in range(4):
            core.duplicate(t, 0)
        core.scalar_ops(1000)

    run = on_one_core(body, soc=chip(**{"scalar.queue_depth": depth}))
    assert run.cycles == LAUNCH + stall + 1000


@pytest.mark.parametrize(("pipe", "wait"), [("MTE2", 0), ("ALL", ISSUE)])
def test_a_barrier_waits_out_the_latency(pipe, wait):
    def body(core, x):
        load(core, x)
        core.barrier(pipe)
        load(core, x)

    assert on_one_core(body, [X], chip()).cycles == LAUNCH + ISSUE + 2 * (128 + MISS) + wait


def test_sync_all_waits_for_the_slowest():
    def body(core):
        core.scalar_ops(300 if core.index else 10)
        core.sync_all()
        core.scalar_ops(10 if core.index else 400)

    run = on_one_core(body, soc=chip(), cores=2)
    assert run.cycles == LAUNCH + PER_CORE + 300 + 2 * FLAG_ISSUE + 50 + 400


@pytest.mark.parametrize("soc", FAMILIES)
def test_add_is_exact_and_takes_the_same_cycles_without_values(soc):
    x, y = np.random.default_rng(0).standard_normal((2, 1_000_003)).astype(np.float16)
    z = np.zeros_like(x)
    run = npusim.launch(add, [x, y, z], soc=soc)
    assert z.tobytes() == (x + y).tobytes()
    timed = npusim.launch(add, [TensorSpec(x.shape, x.dtype)] * 3, soc=soc)
    assert timed.cycles == run.cycles
    for ours, theirs in zip(timed.trace.columns, run.trace.columns, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("soc", FAMILIES)
def test_on_one_core_double_buffering_helps_and_tiny_tiles_hurt(soc):
    def cycles(tile, buffers):
        params = {"tile": tile, "buffers": buffers}
        tensors = [TensorSpec(2**18, "float16")] * 3
        return npusim.launch(add, tensors, soc=soc, cores=1, params=params).cycles

    assert cycles(8192, 2) < 0.9 * cycles(8192, 1)
    assert cycles(256, 2) > 2 * cycles(8192, 2)


def test_many_cores_are_held_back_by_shared_bandwidth():
    soc, tensors = load_soc("910b"), [TensorSpec(2**26, "float16")] * 3
    half, full = (npusim.launch(add, tensors, soc=soc, cores=n, check="off") for n in (24, 48))
    assert full.time_us > 2 * 2**27 / soc.gm.tb_per_s / 1e6
    assert full.cycles > 0.9 * half.cycles
