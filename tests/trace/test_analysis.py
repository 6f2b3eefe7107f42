"""The critical path, the accounts of each pipe, and the chip's limits."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILIES, add, on_one_core

import npusim
from npusim import TensorSpec
from npusim.isa.instruction import Role
from npusim.trace.summary import summarise

SOC = npusim.load_soc("910b")
BUSY = ("compute", "start-up", "bank conflict", "transfer", "burst overhead", "contention")


def added(size, soc="910b", cores=None, cache="cold", **params):
    specs = [TensorSpec((size,), "float16")] * 3
    return npusim.launch(add, specs, soc=soc, cores=cores, cache=cache, params=params).trace


def load_and_store(core, x, y, *, sync):
    tile = core.buffer("tile", x.shape, x.dtype)
    core.copy(tile, x)
    if sync == "barrier":
        core.barrier("ALL")
    else:
        core.set_flag("MTE2_MTE3")
        core.wait_flag("MTE2_MTE3")
    core.copy(y, tile)


@pytest.mark.parametrize("sync", ["flag", "barrier"])
def test_a_chain_worked_out_from_the_chip(sync):
    specs = [TensorSpec((65536,), "uint8")] * 2
    analysis = on_one_core(load_and_store, specs, params={"sync": sync}).trace.analyse()
    load, store = (math.ceil(65536 / SOC.paths[p].bytes_per_cycle) for p in ("GM_UB", "UB_GM"))
    load_latency, store_latency = SOC.gm.latency_cycles, SOC.paths["UB_GM"].latency_cycles
    path, pipes = analysis.critical_path, analysis.pipes["v0"]
    launch_cycles = round(SOC.launch.fixed_us * SOC.clock_mhz) + SOC.scalar.start_cycles
    assert path.by_cause["launch"] == launch_cycles
    assert path.by_cause["transfer"] == load + store
    assert path.by_cause["latency"] == load_latency + store_latency
    assert path.by_pipe["MTE3"] == store + store_latency
    line = load_and_store.__code__.co_firstlineno + 2
    assert path.by_line[next(key for key in path.by_line if key.endswith(f":{line}"))] == (
        SOC.scalar.issue_cycles + load + load_latency
    )
    assert (pipes["MTE2"]["transfer"], pipes["MTE2"]["latency"]) == (load, load_latency)
    assert pipes["MTE2"]["finished"] >= store + store_latency
    # Only the issue of the flags, or of the barrier, comes off the wait.
    assert pipes["MTE3"][sync] == pytest.approx(load + load_latency, abs=2)
    assert pipes["MTE3"]["barrier" if sync == "flag" else "flag"] == 0


@npusim.kernel(kind="mix")
def everything(core, x, y, *, steps):
    if core.has_cube:
        tile = core.buffer("panel", (16, 256), x.dtype, "L1")
        core.copy(tile, x[:4096].reshape(16, 256))
    if core.has_vector:
        tile, other = (core.buffer(name, 4096, x.dtype) for name in "ab")
        actions = {
            "load": lambda: core.copy(tile, x[:4096]),
            "short": lambda: core.copy(tile[:16], x[:16], l2=False),
            "store": lambda: core.copy(y[:4096], tile),
            "exp": lambda: [core.exp(other, tile) for _ in range(40)],
            "get": lambda: core.get(other),
            "pipe": lambda: core.barrier("MTE2"),
            "all": core.barrier,
            "flag": lambda: (core.set_flag("MTE2_V"), core.wait_flag("MTE2_V")),
        }
    for step in steps:
        if step == "meet":
            core.sync_all()
        elif core.has_vector:
            actions[step]()


def by_hand(trace, core_number, pipe):
    """Marks each cycle of a pipe, one row at a time."""
    columns, marks = trace.columns, np.full(trace.cycles, "idle", object)
    seat = trace.header.cores[core_number].seat
    rows = [
        (trace.header.operations[columns.operation[row]], row)
        for row in range(len(trace))
        if trace.header.cores[columns.core[row]].seat == seat
    ]
    work = [(op, row) for op, row in rows if op.pipe == pipe and op.role is Role.WORK]
    for _, row in work:
        marks[columns.release[row] : columns.end[row]] = "latency"
    for _, row in work:
        marks[columns.start[row] : columns.release[row]] = "held"
    return int((marks == "held").sum()), int((marks == "latency").sum())


STEPS = ("load", "short", "store", "exp", "get", "pipe", "all", "flag", "meet")


@given(st.sampled_from(FAMILIES), st.lists(st.sampled_from(STEPS), max_size=12), st.booleans())
def test_every_cycle_is_accounted_for(soc, steps, waves):
    chip = npusim.load_soc(soc, {} if soc == "kirin" else {"cores.cube": 2, "cores.vector": 4})
    cores = chip.cores.cube + (waves and "meet" not in steps)
    specs, params = [TensorSpec((4096,), "float16")] * 2, {"steps": steps}
    trace = npusim.launch(
        everything, specs, soc=chip, cores=cores, params=params, check="off"
    ).trace
    analysis = trace.analyse()
    path = analysis.critical_path
    for split in (path.by_cause, path.by_pipe, path.by_line):
        assert sum(split.values()) == trace.cycles
        assert min(split.values()) > 0
    # A wrong link would show as a wait, or an issue, that takes time of its own.
    assert path.by_cause.get("flag", 0) <= len(steps) * (chip.sync.cross_core_cycles + 2)
    issue_cycles = sum(trace.header.operations[at].issue_cycles for at in trace.columns.operation)
    assert path.by_cause["issue"] <= issue_cycles
    for pipes in analysis.pipes.values():
        for causes in pipes.values():
            assert sum(causes.values()) == trace.cycles
            assert min(causes.values()) >= 0
    last = max(range(len(trace.header.cores)), key=lambda at: trace.header.cores[at].seat)
    for pipe, causes in list(list(analysis.pipes.values())[-1].items())[1:]:
        assert (sum(causes[each] for each in BUSY), causes["latency"]) == by_hand(trace, last, pipe)
    assert max(analysis.limits.values()) <= trace.cycles


def test_the_path_follows_a_meeting_to_the_slowest_core():
    def kernel(core):
        core.scalar_ops(5000 if core.index == 1 else 10)
        core.sync_all()
        core.scalar_ops(3000 if core.index == 0 else 10)

    analysis = on_one_core(kernel, cores=3).trace.analyse()
    assert analysis.critical_path.by_cause["compute"] == 8000
    assert analysis.pipes["v0"]["S"]["barrier"] >= 5000 - 10
    assert analysis.bottleneck == "S"


def test_balance():
    trace = on_one_core(lambda core: core.scalar_ops(1000 * (core.index + 1)), cores=4).trace
    assert trace.analyse().balance == pytest.approx(2500 / 4000)


def test_limits_come_from_the_chips_rates():
    size = 1 << 22
    summary = summarise(trace := added(size))
    limits = trace.analyse().limits
    assert summary.limit_cycles == math.ceil(4 * size / SOC.bytes_per_cycle(SOC.gm.tb_per_s))
    assert summary.limit_cycles == limits["GM bandwidth"]
    per_core = 2 * size / 48 / SOC.paths["UB_GM"].bytes_per_cycle
    assert limits["MTE3"] == pytest.approx(per_core, rel=0.01)
    assert summary.path_bytes == {"GM_UB": 4 * size, "UB_GM": 2 * size}
    assert summary.peak_bytes == {"UB": 6 * 16384}


def test_without_l2_stores_count_against_gm():
    chip = npusim.load_soc("kirin")
    expected = math.ceil(6 * 65536 / chip.bytes_per_cycle(chip.gm.tb_per_s))
    assert summarise(added(65536, chip)).limit_cycles == expected


def many_exps(core, x):
    tile = core.buffer("tile", 8192, x.dtype)
    core.duplicate(tile, 0)
    for _ in range(200):
        core.exp(tile, tile)


@pytest.mark.parametrize(
    ("expected", "run"),
    [
        ("GM bandwidth", lambda: added(1 << 22)),
        ("launch", lambda: added(4096)),
        ("latency", lambda: added(1 << 14, cores=1, tile=256, buffers=1)),
        ("MTE2", lambda: added(1 << 20, cores=1, cache="warm", tile=12288)),
        ("V", lambda: on_one_core(many_exps, [TensorSpec((1,), "float16")]).trace),
    ],
)
def test_bottleneck(expected, run):
    assert summarise(run()).bottleneck == expected
