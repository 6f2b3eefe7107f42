import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from support import FAMILIES, cli, draw_tiling, specs

import npusim
from npusim import InputError, KernelError, TensorSpec
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.trace.summary import summarise

CHIPS = (*FAMILIES, "kirin9030")


def small_integers(m, k, n, dtype="float16"):
    """Their sums are exact in every accumulator, so the integer product is an exact oracle."""
    rng = np.random.default_rng(m + k + n)
    a, b = rng.integers(-2, 3, (m, k)), rng.integers(-2, 3, (k, n))
    return a.astype(dtype), b.astype(dtype), (a @ b).astype(dtype)


def product(a, b, soc="910b", attrs=None, **tiling):
    run = npusim.run("MatMul", [a, b], attrs, soc=soc, tiling=tiling)
    assert run.outputs[0].dtype == a.dtype
    return run.outputs[0]


def timed(m, k, n, soc="910b", **tiling):
    inputs = [TensorSpec((m, k), "float16"), TensorSpec((k, n), "float16")]
    return npusim.run("MatMul", inputs, soc=soc, tiling=tiling, check="off")


def complaint(a, b, y, soc):
    operator = find_operator("MatMul")
    job = make_job(operator, [a, b], {}, npusim.load_soc(soc))
    return operator._definition.compare(job, [y])


@pytest.mark.parametrize("soc", CHIPS)
@settings(max_examples=10)
@given(data=st.data(), sizes=st.tuples(*[st.sampled_from([1, 7, 16, 33, 130, 257, 400])] * 3))
def test_any_tiling_is_exact_and_timed_the_same_without_values(soc, data, sizes):
    dtypes = [
        each
        for each in ("float16", ml_dtypes.bfloat16, "float32")
        if npusim.load_soc(soc).supports("mmad", np.dtype(each))
    ]
    a, b, expected = small_integers(*sizes, data.draw(st.sampled_from(dtypes)))
    attrs = {name: data.draw(st.booleans()) for name in ("transpose_x1", "transpose_x2")}
    inputs = [a.T if attrs["transpose_x1"] else a, b.T if attrs["transpose_x2"] else b]
    tiling = draw_tiling(data, "MatMul", inputs, attrs, soc)
    try:
        run = npusim.run("MatMul", inputs, attrs, soc=soc, tiling=tiling)
    except KernelError as error:
        if "does not fit" in str(error):
            reject()
        raise
    np.testing.assert_array_equal(run.outputs[0], expected, strict=True)
    assert npusim.run("MatMul", specs(inputs), attrs, soc=soc, tiling=tiling).cycles == run.cycles


@pytest.mark.parametrize(
    ("soc", "dtypes", "result"),
    [
        ("910b", "float16 float16 float16", "float16"),
        ("910b", "int8 int8 int32", "int32"),
        ("950", "bfloat16 bfloat16 float32", "bfloat16"),
        ("950", "float8_e4m3fn float8_e5m2 bfloat16", "float32"),
        ("kirin", "float16 float16 float16", "float16"),
        ("kirin", "int8 int8 int32", "int32"),
    ],
)
@settings(max_examples=5)
@given(
    data=st.data(),
    batches=st.sampled_from([((), ()), ((3,), ()), ((2, 1), (3,)), ((1,), (2, 2))]),
    sizes=st.tuples(*[st.sampled_from([1, 20, 64, 75])] * 3),
)
def test_batches_bias_and_narrow_types(soc, dtypes, result, data, batches, sizes):
    (m, k, n), rng = sizes, np.random.default_rng(0)
    shapes = (*batches[0], m, k), (*batches[1], k, n), n
    a, b, bias = (rng.integers(-2, 3, shape) for shape in shapes)
    attrs = {name: data.draw(st.booleans()) for name in ("transpose_x1", "transpose_x2")}
    given = a.mT if attrs["transpose_x1"] else a, b.mT if attrs["transpose_x2"] else b, bias
    inputs = [each.astype(dtype) for each, dtype in zip(given, dtypes.split(), strict=True)]
    tiling = data.draw(st.sampled_from([{}, {"base_m": 32, "base_n": 32, "base_k": 32}]))
    run = npusim.run("MatMul", inputs, attrs, soc=soc, tiling=tiling)
    np.testing.assert_array_equal(run.outputs[0], (a @ b + bias).astype(result), strict=True)
    assert not run.warnings


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_empty_sum_leaves_the_bias(dtype):
    a, b, _ = small_integers(3, 0, 5000)
    bias = (np.arange(5000) % 100).astype(dtype)
    (y,) = npusim.run("MatMul", {"x1": a, "x2": b, "bias": bias}, soc="910b").outputs
    np.testing.assert_array_equal(y, np.tile(bias, (3, 1)))


def test_the_command_takes_a_bias_and_compares_with_the_reference(capsys):
    inputs = "x1=2x40x64:int8", "x2=64x300:int8", "bias=300:int32"
    status, out, _ = cli(capsys, "run", "MatMul", *(word for x in inputs for word in ("-i", x)))
    assert status == 0
    assert "2x40x300:int32" in out
    assert "bias (optional)" in cli(capsys, "ops", "MatMul")[1]


@pytest.mark.parametrize(
    "tiling",
    [
        {"cores": 5, "band": 2, "steps_a": 3, "steps_b": 2},
        {"cores": 1, "band": 100, "buffers": 1},
        {"cores": 40, "buffers": 3},
        {"base_m": 2**40, "base_n": 2**40, "steps_a": 2**40, "cores": 2},
    ],
)
def test_uneven_cores_bands_and_panels(tiling):
    a, b, expected = small_integers(70, 150, 100)
    tiling = {"base_m": 32, "base_n": 16, "base_k": 16, **tiling}
    np.testing.assert_array_equal(product(a, b, **tiling), expected)


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("sizes", [(3, 0, 5000), (0, 4, 5), (4, 5, 0)])
def test_empty_sums_and_empty_outputs(soc, sizes):
    a, b, expected = small_integers(*sizes)
    np.testing.assert_array_equal(product(a, b, soc), expected, strict=True)


@pytest.mark.parametrize("sizes", [(3, 65_600, 2), (2, 3, 65_600)])
def test_a_row_pitch_beyond_16_bits(sizes):
    a, b, expected = small_integers(*sizes, "float32")
    np.testing.assert_array_equal(product(a, b), expected)


def test_the_default_adapts_to_small_memories():
    sizes = {"L1": 16_384, "L0A": 2048, "L0B": 4096, "L0C": 8192}
    soc = npusim.load_soc("910b", {f"memories.{name}.bytes": n for name, n in sizes.items()})
    a, b, expected = small_integers(200, 150, 300)
    np.testing.assert_array_equal(product(a, b, soc), expected)


@pytest.mark.parametrize(("soc", "expected"), [("910b", 2052), ("kirin", 2048)])
def test_the_accumulator_is_the_chips(soc, expected):
    """Float16 cannot add 1 to 2048."""
    a = np.zeros((1, 80), np.float16)
    a[0, ::16] = 2048, 1, 1, 1, 1
    assert product(a, np.ones((80, 1), np.float16), soc) == expected


@pytest.mark.parametrize(
    ("soc", "dtype"),
    [("910b", "float16"), ("910b", ml_dtypes.bfloat16), ("950", "float32"), ("kirin", "float16")],
)
@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (0.3, 0), (0, 1e-3)])
def test_the_tolerance_passes_rounding_but_not_a_lost_block(soc, dtype, mean, spread):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(mean, spread, shape).astype(dtype) for shape in ((40, 1024), (1024, 40)))
    assert complaint(a, b, product(a, b, soc), soc) is None
    assert "differ from the reference" in complaint(a, b, product(a[:, 64:], b[64:], soc), soc)


def test_a_large_product_keeps_the_cube_busy():
    """One core with one core's share of 4096 cubed."""
    run = timed(512, 4096, 1024, cores=1, base_m=128, base_n=256)
    assert summarise(run.trace).busy_share["cube", "M"] > 0.75


@pytest.mark.parametrize("m", [1, 32, 128])
def test_a_skinny_product_is_close_to_the_time_of_reading_x2(m):
    soc = npusim.load_soc("910b")
    reading_us = 4096 * 4096 * 2 / soc.gm.tb_per_s / 1e6
    assert timed(m, 4096, 4096).time_us < 1.5 * reading_us


def test_double_buffering_pays():
    tile = {"base_m": 128, "base_n": 128, "base_k": 64, "steps_a": 2, "steps_b": 2}
    one, two = (timed(256, 2048, 256, buffers=buffers, **tile).cycles for buffers in (1, 2))
    assert two < 0.8 * one


def test_bands_keep_x2_in_a_small_l2():
    soc = npusim.load_soc("910b", {"l2.bytes": 3 * 2**20, "gm.tb_per_s": 0.1, "cores.cube": 4})
    tile = {"base_m": 128, "base_n": 128}
    banded, by_row = (timed(512, 1024, 2048, soc, band=band, **tile).cycles for band in (2, 16))
    assert banded < 0.7 * by_row


@pytest.mark.parametrize(
    ("shapes", "dtypes", "soc", "text"),
    [
        ([(2, 3), (4, 5)], ["float16"] * 2, "910b", "cannot multiply 2 x 3 by 4 x 5"),
        ([(4,), (4, 5)], ["float16"] * 2, "910b", "x1 must be a matrix"),
        ([(2, 3, 4), (3, 4, 5)], ["float16"] * 2, "910b", r"\(2,\) and \(3,\) do not broadcast"),
        ([(2, 2), (2, 2), 3], ["float16"] * 3, "910b", "bias must be 2 of float32 or float16"),
        ([(2, 2), (2, 2), 2], ["int8"] * 3, "910b", "bias must be 2 of int32"),
        ([(2, 2)] * 4, ["float16"] * 4, "910b", "takes the inputs x1, x2, bias, but got 4"),
        ([(2, 2)] * 2, ["float32"] * 2, "kirin", "cannot multiply float32; cast .* to float16"),
        ([(2, 2)] * 2, ["bfloat16"] * 2, "kirin", "has no bfloat16"),
        ([(2, 2)] * 2, ["float8_e5m2"] * 2, "910b", "cannot multiply float8_e5m2"),
        ([(2, 2)] * 2, ["float16", "float32"], "910b", "x1 is float16 and x2 is float32"),
    ],
)
def test_bad_inputs_are_refused(shapes, dtypes, soc, text):
    with pytest.raises(InputError, match=text):
        npusim.run("MatMul", list(map(TensorSpec, shapes, dtypes)), soc=soc, unregistered=True)


def test_bad_tiles_are_refused():
    with pytest.raises(InputError, match="base_k must be a multiple of 16, not 24"):
        timed(512, 512, 512, base_k=24)
    with pytest.raises(KernelError, match="does not fit in L0C"):
        timed(512, 512, 512, base_m=512, base_n=512)
