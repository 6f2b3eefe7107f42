"""Arithmetic, conversions and activations, over every 16-bit pattern."""

import math

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator

CHIPS_AND_DTYPES = [
    ("910b", "float16"),
    ("910b", "bfloat16"),
    ("910b", "float32"),
    ("950", "float16"),
    ("950", "bfloat16"),
    ("kirin", "float32"),
]
SPECIALS = [0.0, -0.0, 1.0, -2.5, 65504.0, 6e-8, math.inf, -math.inf, math.nan]
BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Maximum": np.maximum,
    "Less": np.less,
    "GreaterEqual": np.greater_equal,
}


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


def patterns(dtype):
    """Every 16-bit value; in float32, every top half, and random low bits under most."""
    bits = np.arange(1 << 16, dtype=np.uint16)
    if dtype != "float32":
        return bits.view(dtype)
    low = np.random.default_rng(0).integers(0, 1 << 16, bits.size, np.uint32) * (bits % 8 != 0)
    return (bits.astype(np.uint32) << 16 | low).view(dtype)


def result(op, inputs, soc, **attrs):
    """The output, which the operator's own reference must accept too."""
    run = npusim.run(op, inputs, attrs, soc=soc, tiling={"cores": 2})
    operator = find_operator(op)
    job = make_job(operator, inputs, attrs, npusim.load_soc(soc))
    assert operator._definition.compare(job, run.outputs) is None
    return run.outputs[0]


def assert_same(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.astype(np.float64), expected.astype(np.float64))


@pytest.mark.parametrize(("soc", "dtype"), CHIPS_AND_DTYPES)
@pytest.mark.parametrize("op", BINARY)
def test_arithmetic_is_correctly_rounded(op, soc, dtype):
    specials, rng = np.array(SPECIALS).astype(dtype), np.random.default_rng(1)
    x1 = np.concatenate([patterns(dtype), specials.repeat(len(specials))])
    x2 = np.concatenate([rng.permutation(patterns(dtype)), np.tile(specials, len(specials))])
    exact = BINARY[op](x1.astype(np.float64), x2.astype(np.float64))
    assert_same(result(op, [x1, x2], soc), exact if exact.dtype == bool else exact.astype(dtype))


@pytest.mark.parametrize(("soc", "dtype"), CHIPS_AND_DTYPES)
def test_cast_rounds_to_even_and_overflows_to_infinity(soc, dtype):
    x = patterns(dtype)
    for to in ["float16", "float32"] + ["bfloat16"] * (soc != "kirin"):
        assert_same(result("Cast", [x], soc, to=to), x.astype(np.float32).astype(to))


@pytest.mark.parametrize(("soc", "dtype"), CHIPS_AND_DTYPES)
def test_tensor_move_keeps_every_bit(soc, dtype):
    x = patterns(dtype)[1:].reshape(3, 5, -1)
    assert result("TensorMove", [x], soc).tobytes() == x.tobytes()


def gelu(x):
    return 0.0 if x == -math.inf else x * (1 + math.erf(x / math.sqrt(2))) / 2


def gelu_tanh(x):
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return 0.0 if x == -math.inf else x * (1 + math.tanh(inner)) / 2


@pytest.mark.parametrize(("soc", "dtype"), CHIPS_AND_DTYPES)
@pytest.mark.parametrize(
    ("op", "attrs", "oracle", "atol"),
    [
        ("Exp", {}, lambda x: math.inf if x > 700 else math.exp(x), 0),
        ("Sigmoid", {}, lambda x: 0 if x < -700 else 1 / (1 + math.exp(-x)), 3e-39),
        ("Gelu", {"approximate": "none"}, gelu, 1e-6),
        ("Gelu", {"approximate": "tanh"}, gelu_tanh, 1e-7),
    ],
)
def test_activations_are_accurate_to_the_dtype(op, attrs, oracle, atol, soc, dtype):
    x, info = patterns(dtype), ml_dtypes.finfo(dtype)
    expected = np.array([oracle(value) for value in x.astype(np.float64).tolist()]).astype(dtype)
    got = result(op, [x], soc, **attrs)
    assert got.dtype == dtype
    rtol = float(info.eps) * (2 if dtype == "float32" else 1)
    atol = max(atol * (dtype != "float16"), float(info.smallest_subnormal))
    np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol, atol)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_reaches_its_limits_exactly(approximate):
    x = np.float32([-math.inf, -3e38, -20, 0, 20, 3e38, math.inf, math.nan])
    assert_same(result("Gelu", [x], "950", approximate=approximate), np.maximum(x, 0))
