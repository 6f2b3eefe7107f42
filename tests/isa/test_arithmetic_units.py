"""What the cube and the vector unit charge, and how often a multiply-add rounds."""

import numpy as np
import pytest
from support import in_ub, on_one_core

from npusim import load_soc


def cycles_of(name, body, **options):
    """For how long the instructions of one name hold their pipe."""
    trace = on_one_core(body, check="off", **options).trace
    names = np.array([each.name for each in trace.header.operations])[trace.columns.operation]
    return (trace.columns.release - trace.columns.start)[names == name].sum()


@pytest.mark.parametrize(("k", "steps"), [(1, 1), (16, 1), (17, 2), (32, 2)])
def test_the_cube_takes_whole_steps_along_k(k, steps):
    def body(core):
        a = core.buffer("a", (64, k), "float16", "L0A")
        b = core.buffer("b", (k, 64), "float16", "L0B")
        core.mmad(core.buffer("c", (64, 64), "float32", "L0C"), a, b)

    soc = load_soc("910b", {"cube.startup_cycles": 0})
    assert cycles_of("mmad", body, soc=soc, kind="cube") == 4 * 4 * steps


@pytest.mark.parametrize(("dtype", "repeat_cycles"), [("float32", 3), ("float16", 7)])
def test_a_vector_instruction_is_priced_by_its_dtype(dtype, repeat_cycles):
    def body(core):
        shape = 10, 256 // np.dtype(dtype).itemsize
        core.exp(core.buffer("y", shape, dtype), core.buffer("x", shape, dtype))

    costs = {"startup_cycles": 0, "repeat_cycles": 3, "dtype_repeat_cycles": {"float16": 7}}
    soc = load_soc("910b", {"vector.ops.exp": costs})
    assert cycles_of("exp", body, soc=soc) == 10 * repeat_cycles


@pytest.mark.parametrize(("dtype", "small"), [("float16", 2.0**-6), ("float32", 2.0**-13)])
def test_a_fused_multiply_add_rounds_once(dtype, small):
    """(1 + e)(1 - e) - 1 is -e * e, but a product that is rounded first is 1, and leaves 0."""
    up, down, minus_one = (np.full(16, each, dtype) for each in (1 + small, 1 - small, -1))

    def body(core, result, up, down, minus_one):
        core.adds(result, up, 0)
        core.fused_mul_add(result, down, minus_one)

    assert set(in_ub(body, up, up, down, minus_one, soc="950").tolist()) == {-small * small}
