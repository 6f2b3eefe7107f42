import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILIES, draw_tiling, specs

import npusim
from npusim import InputError, KernelError, TensorSpec
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator

OPS = ("Softmax", "RmsNorm")


def problem(op, shape, dtype="float32"):
    """Inputs, and the result by another route than the kernel's or the reference's."""
    rng = np.random.default_rng(math.prod(shape))
    x, gamma = (3 * rng.standard_normal(shape)).astype(dtype), rng.random(shape[-1]).astype(dtype)
    wide = x.astype(np.float64)
    if op == "Softmax":
        return [x], np.exp(wide - np.logaddexp.reduce(wide, -1, keepdims=True))
    rms = np.linalg.norm(wide, axis=-1, keepdims=True) / math.sqrt(shape[-1])
    return [x, gamma], wide * gamma.astype(np.float64) / np.hypot(rms, 1e-3)


def run_closely(op, inputs, expected, soc="910b", **tiling):
    """With float32 inside, a 16-bit result is off by little more than its one rounding."""
    run = npusim.run(op, inputs, soc=soc, tiling=tiling)
    (y,), info = run.outputs, ml_dtypes.finfo(inputs[0].dtype)
    assert (y.shape, y.dtype) == (inputs[0].shape, inputs[0].dtype)
    rtol, atol = float(info.eps) / 2 + 1e-5, float(info.smallest_subnormal)
    np.testing.assert_allclose(y.astype(np.float64), expected, rtol, atol)
    return run


@pytest.mark.parametrize("soc", FAMILIES)
@given(
    data=st.data(),
    op=st.sampled_from(OPS),
    rows=st.sampled_from([(), (2,), (3, 5), (41,)]),
    width=st.sampled_from([1, 2, 8, 9, 17, 24, 64, 67, 373, 1024, 4097]),
)
def test_any_tiling_is_right_and_timed_the_same_without_values(soc, data, op, rows, width):
    dtypes = ["float16", "float32"] + ["bfloat16"] * (soc != "kirin")
    inputs, expected = problem(op, (*rows, width), data.draw(st.sampled_from(dtypes)))
    tiling = draw_tiling(data, op, inputs, {}, soc)
    run = run_closely(op, inputs, expected, soc, **tiling)
    assert npusim.run(op, specs(inputs), soc=soc, tiling=tiling).cycles == run.cycles


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("soc", [*FAMILIES, "kirin9030"])
def test_rows_larger_than_the_buffer(op, soc):
    run_closely(op, *problem(op, (2, 70_001)), soc)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("shape", [(900, 2), (3, 5000)])
def test_a_small_buffer_is_enough(op, shape):
    soc = npusim.load_soc("910b", {"memories.UB.bytes": 16_384, "cores.vector": 2, "cores.cube": 1})
    run_closely(op, *problem(op, shape, "float16"), soc)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    "tiling", [{"tile_columns": 7, "tile_rows": 3, "cores": 2}, {"tile_rows": 10**6, "cores": 99}]
)
def test_values_outside_the_options_are_right_too(op, tiling):
    run_closely(op, *problem(op, (10, 29), "float16"), **tiling)


def test_a_tile_that_cannot_fit_says_why():
    with pytest.raises(KernelError, match="does not fit in UB"):
        npusim.run(
            "Softmax", [TensorSpec((99, 4096), "float32")], soc="950", tiling={"tile_rows": 9}
        )


@pytest.mark.parametrize("tile_columns", [2, 4])
def test_softmax_takes_masks_and_large_values(tile_columns):
    inf, nan = np.inf, np.nan
    x = [[-inf, -inf, 5, 5], [1e30, 0, 1e30, -1e30], [-inf] * 4, [0, 0, nan, 0], [0, 0, inf, 0]]
    expected = [[0, 0, 0.5, 0.5], [0.5, 0, 0.5, 0], *[[nan] * 4] * 3]
    run_closely("Softmax", [np.float32(x)], np.array(expected), tile_columns=tile_columns)


def test_rms_norm_squares_in_float32_and_adds_epsilon_under_the_root():
    x, gamma = np.float16([[30_000, -30_000], [3, 3], [0, 0]]), np.float16([1, 10])
    (y,) = npusim.run("RmsNorm", [x, gamma], {"epsilon": 16}, soc="910b").outputs
    np.testing.assert_array_equal(y, np.float16([[1, -10], [0.6, 6], [0, 0]]))


@pytest.mark.parametrize("op", OPS)
def test_the_comparison_catches_a_small_error_in_a_long_row(op):
    inputs, expected = problem(op, (1, 50_000), "float16")
    operator = find_operator(op)
    job = make_job(operator, inputs, {}, npusim.load_soc("910b"))
    assert operator._definition.compare(job, [expected.astype(np.float16)]) is None
    assert "differ" in operator._definition.compare(job, [(1.01 * expected).astype(np.float16)])


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_empty_tensors(shape):
    x, gamma = np.ones(shape, np.float32), np.ones(shape[-1], np.float32)
    assert npusim.run("Softmax", [x], soc="950").outputs[0].shape == shape
    assert npusim.run("RmsNorm", [x, gamma], soc="950").outputs[0].shape == shape


def test_short_rows_share_their_instructions():
    rows = 100_003
    run = npusim.run("Softmax", [TensorSpec((rows, 2), "float16")], soc="kirin", check="off")
    assert run.cycles < rows * npusim.load_soc("kirin").vector.ops["exp"].startup_cycles / 2


def test_gamma_is_implied_by_x():
    implied = find_operator("RmsNorm")._definition.implied_inputs
    assert implied({"x": TensorSpec((3, 7), "float32")}) == {"gamma": TensorSpec((7,), "float32")}


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "message"),
    [
        ("Softmax", [()], {}, "no last axis"),
        ("RmsNorm", [(3, 4), (3,)], {}, r"gamma must be float32\[4\], .* not float32\[3\]"),
        ("RmsNorm", [(3, 4), (4,)], {"epsilon": -1}, "epsilon must be at least 0"),
    ],
)
def test_bad_input_is_refused(op, shapes, attrs, message):
    with pytest.raises(InputError, match=message):
        npusim.run(op, [TensorSpec(shape, "float32") for shape in shapes], attrs, soc="910b")
