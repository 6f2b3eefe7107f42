"""The functions that work lane by lane, against NumPy and math in float64."""

import math

import numpy as np
import pytest
from support import FAMILIES, in_ub

from npusim import library
from npusim.library.functions import FUNCTIONS

COUNT = 3001
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 2.5, -3, 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]


def lgamma(x):
    return math.inf if math.isinf(x) or (x <= 0 and x.is_integer()) else math.lgamma(x)


def digamma(x):
    """From the recurrence, far beyond where the library's series starts."""
    if not x > 0:
        if x == 0:
            return -math.copysign(math.inf, x)
        if not math.isfinite(x) or x.is_integer():
            return math.nan
        return digamma(1 - x) - math.pi / math.tan(math.pi * (x - round(x)))
    far = x + 200
    return math.log(far) - 0.5 / far - 1 / (12 * far * far) - sum(1 / (x + n) for n in range(200))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


def faster_gelu_v2(x):
    short = np.minimum(np.abs(0.7071 * x), 1.769) - 1.769
    return x * (np.sign(x) * (-0.1444 * short**2 + 0.5) + 0.5)


# The oracle, the largest input, and the error allowed: in units of float32's last place, of the
# result or of `floor` if that is larger. docs/library.md has the errors that were measured.
UNARY = {
    "floor": (np.floor, 1e10, 0, 0),
    "ceil": (np.ceil, 1e10, 0, 0),
    "round": (np.rint, 1e10, 0, 0),
    "trunc": (np.trunc, 1e10, 0, 0),
    "frac": (lambda x: x - np.trunc(x), 1e10, 0, 0),
    "sign": (lambda x: np.sign(np.nan_to_num(x)), 1e38, 0, 0),
    "log": (np.log, 1e38, 1, 0),
    "log2": (np.log2, 1e38, 2, 0),
    "log10": (np.log10, 1e38, 2, 0),
    "sin": (np.sin, 65504, 3, 0.01),
    "cos": (np.cos, 65504, 3, 0.01),
    "tan": (np.tan, 100, 6, 0),
    "asin": (np.arcsin, 1, 4, 0),
    "acos": (np.arccos, 1, 3, 0),
    "atan": (np.arctan, 1e38, 3, 0),
    "sinh": (np.sinh, 89, 4, 0),
    "cosh": (np.cosh, 89, 4, 0),
    "tanh": (np.tanh, 1e38, 3, 0),
    "asinh": (np.arcsinh, 1e38, 3, 0),
    "acosh": (np.arccosh, 1e38, 3, 0),
    "atanh": (np.arctanh, 1, 3, 0),
    "erf": (np.vectorize(math.erf), 1e38, 3, 0),
    "erfc": (np.vectorize(math.erfc), 1e38, 8, 1e-30),
    "lgamma": (np.vectorize(lgamma), 1e30, 4, 16),
    "digamma": (np.vectorize(digamma), 1e30, 5, 4),
    "sigmoid": (sigmoid, 1e38, 3, 1e-30),
    "silu": (lambda x: x * sigmoid(x), 1e38, 4, 1e-28),
    "gelu": (gelu, 1e38, 4, 0.1),
    "faster_gelu": (lambda x: x * sigmoid(1.702 * x), 1e38, 4, 0.1),
    "faster_gelu_v2": (faster_gelu_v2, 10, 4, 1),
}


def spread(largest, count=COUNT, seed=0):
    """Both signs: half of them over all magnitudes, and half where functions bend."""
    random = np.random.default_rng(seed)
    wide = np.exp(random.uniform(math.log(1e-12), math.log(largest), count // 2))
    near = random.uniform(0, min(largest, 12), count - count // 2)
    return np.concatenate([wide, near]) * random.choice([-1, 1], count)


def apply(name, *inputs, soc="910b", result=None, **options):
    def body(core, dst, *sources):
        tensors = iter(sources)
        operands = (next(tensors) if np.ndim(each) else each for each in inputs)
        FUNCTIONS[name](core, dst, *operands, **options)

    arrays = [each for each in inputs if np.ndim(each)]
    return in_ub(body, arrays[0] if result is None else result, *arrays, soc=soc)


def ulps(got, oracle, *inputs, floor=0):
    """The largest error. Results that are not finite must be the same."""
    with np.errstate(all="ignore"):
        exact = oracle(*(np.asarray(each, np.float64) for each in inputs))
        rounded = exact.astype(got.dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        unit = np.spacing(np.maximum(np.abs(rounded), got.dtype.type(floor)))
        return np.max(np.abs(got - exact)[finite] / unit[finite].astype(np.float64))


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("name", UNARY)
def test_float32(name, soc):
    oracle, largest, allowed, floor = UNARY[name]
    special = [x for x in SPECIAL if not largest < abs(x) < math.inf]
    if name == "faster_gelu_v2":
        special = [x for x in special if not math.isinf(x)]
    x = np.append(spread(largest), special).astype(np.float32)
    assert ulps(apply(name, x, soc=soc), oracle, x, floor=floor) <= allowed


@pytest.mark.parametrize("name", UNARY)
def test_float16_is_rounded_from_float32(name):
    oracle, largest, _, floor = UNARY[name]
    x = spread(min(largest, 65504)).astype(np.float16)
    assert ulps(apply(name, x), oracle, x, floor=floor / 100) <= 0.51


def test_the_public_names_are_functions():
    of_vectors = set(library.__all__) - {"matmul"}
    assert all(getattr(library, name).body is FUNCTIONS[name].body for name in of_vectors)
