"""Bank conflicts in UB, and functions of the register-based vector unit."""

import math

import pytest
from support import on_one_core

from npusim import load_soc

REPEATS, LANES = 64, 64
CYCLES_PER_TICK = 1850 / 50 / 1000


def vector_cycles(body, soc="910b"):
    columns = on_one_core(body, soc=soc, check="off").trace.columns
    return int((columns.release - columns.start).sum())


def floats(core, address, count=REPEATS * LANES):
    return core.buffer(f"at {address}", count, "float32", at=address)


# Measured by Huawei, in ticks of 50 MHz for 1000 adds: mirror-cann/asc-devkit 82b89a1,
# examples/01_simd_cpp_api/05_best_practices/04_memory_access/bank_conflict_ub/.
@pytest.mark.parametrize(
    ("second", "result", "first_repeat_stride", "ticks"),
    [
        (0x10100, 0x20000, None, 2390),
        (0x4000, 0x10000, None, 4167),
        (0x10000, 0x14100, None, 4167),
        (0x10100, 0x4000, None, 2389),
        (0x10100, 0x4020, None, 3751),
        (0x10100, 0x10100, None, 2390),
        (0x10100, 0x10100, 1, 3584),
        (0x10100, 0x10100, 8, 2389),
    ],
)
def test_the_published_table_is_met(second, result, first_repeat_stride, ticks):
    def body(core):
        shape = REPEATS, 8, 8
        a, b, c = (floats(core, address).reshape(shape) for address in (0, second, result))
        if first_repeat_stride:  # Each repeat reads one block eight times.
            a = a.reshape(-1, first_repeat_stride, 8)[:REPEATS, :1].broadcast_to(shape)
        core.add(c, a, b)

    assert vector_cycles(body) == pytest.approx(ticks * CYCLES_PER_TICK, rel=0.1)


@pytest.mark.parametrize(("block_stride", "turns"), [(16, 8), (8, 4), (17, 1)])
def test_blocks_of_one_group_take_turns(block_stride, turns):
    def body(core):
        source = floats(core, 0, 64 * block_stride * 8).reshape(64, -1)[:, :8]
        core.abs(floats(core, 0x10000, 64 * 8).reshape(64, 8), source)

    vector = load_soc("910b").vector
    each_cycles = 1 + (turns - 1) * vector.banks.conflict_cycles
    assert vector_cycles(body) == vector.ops["abs"].startup_cycles + math.ceil(8 * each_cycles)


def chain(core):
    """Three calls on two inputs, all into one result."""
    a, b, c = (floats(core, address) for address in (0, 0x10100, 0x20000))
    core.add(c, a, b)
    core.muls(c, c, 2)
    core.adds(c, c, 1)


def fused(body):
    def function(core):
        with core.fused():
            body(core)

    return function


def test_fusing_saves_start_ups_and_trips_through_ub():
    soc = load_soc("950", {"vector.banks": False})
    startup_cycles, ports = soc.vector.ops["add"].startup_cycles, soc.vector.registers.ports
    assert vector_cycles(chain, soc) == 3 * startup_cycles + (3 + 2 + 2) * REPEATS / ports
    # The ports set the pace, and filling and draining the chain of latencies add to it.
    chain_cycles = 9 + 4 + 5 + 4 + 9
    spare_cycles = vector_cycles(fused(chain), soc) - startup_cycles - 3 * REPEATS / ports
    assert 0 < spare_cycles <= 2 * chain_cycles


def test_a_long_function_is_bound_by_its_units_or_else_by_its_window():
    def body(core):
        a = floats(core, 0)
        for _ in range(10):
            core.exp(a, a)

    wide, narrow = (load_soc("950", {"vector.registers.window": size}) for size in (10_000, 1))
    unit_cycles = 10 * REPEATS * wide.vector.ops["exp"].repeat_cycles / 2
    assert unit_cycles < vector_cycles(fused(body), wide) - 35 < 1.2 * unit_cycles
    assert vector_cycles(fused(body), narrow) == 35 + REPEATS * (9 + 10 * 13 + 9)


def test_fusing_does_not_cure_a_conflict_between_loads():
    def body(core):
        result = floats(core, 0x10000)
        core.add(result, floats(core, 0), floats(core, 0x4000))
        core.muls(result, result, 2)

    vector = load_soc("950").vector
    conflicted_cycles = math.ceil(REPEATS * (1 + vector.banks.conflict_cycles))
    expected = vector.ops["add"].startup_cycles + conflicted_cycles
    assert vector_cycles(fused(body), "950") == expected


def test_fusing_changes_nothing_without_registers():
    assert vector_cycles(fused(chain)) == vector_cycles(chain)
