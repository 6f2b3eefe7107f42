"""Values that take a quicker way than the plain one, against NumPy's or exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from npusim import TensorSpec
from npusim.isa import arithmetic, halves
from npusim.isa.rounding import convert
from npusim.soc import RoundMode

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.fixture(autouse=True)
def quiet_overflow():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("ours", "numpy"), [(halves.add, np.add), (halves.subtract, np.subtract)])
@pytest.mark.parametrize("greatest", [2**-13, 32752, 32768, math.inf, math.nan])
def test_sums_of_float16_have_the_bits_of_numpys(ours, numpy, greatest):
    rng, a = np.random.default_rng(0), HALVES[~(abs(HALVES) > greatest)]
    a = a if math.isnan(greatest) else a[~np.isnan(a)]
    near = [np.roll(a, shift) for shift in (1, -1, 1024, 11 * 1024, 12 * 1024)]
    for b in (a, -a, *near, *(rng.permutation(a) for _ in range(8)), *rng.choice(a, 8)):
        out = a.copy()
        ours(out, b, out=out)
        assert out.tobytes() == numpy(a, b).tobytes()


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz"])
@pytest.mark.parametrize("mode", ["floor", "ceil", "trunc", "odd", "round"])
def test_directed_rounding_to_a_type_with_no_negative_zero(name, mode):
    dtype, inner = np.dtype(getattr(ml_dtypes, name)), np.arange(0x80, dtype=np.uint8)
    low = inner.view(dtype).astype(np.float32)
    step = np.diff(low, append=2 * low[-1] - low[-2])
    results = np.r_[low, np.nan]  # Past the largest value there is only NaN.
    for sign, outwards in ((1, "ceil"), (-1, "floor")):
        for quarters in range(4):
            moves = {outwards: True, "round": quarters >= 2, "odd": inner % 2 == 0}
            wanted = sign * results[inner + (moves.get(mode, False) & (quarters > 0))]
            got = convert(sign * (low + step * quarters / 4), dtype, RoundMode(mode), False)
            count = -1 if quarters >= 2 else None  # There the nearest value overflows.
            np.testing.assert_array_equal(got.astype(np.float32)[:count], wanted[:count])


@pytest.mark.parametrize("mode", ["floor", "ceil", "trunc", "odd", "round"])
def test_directed_rounding_on_and_between_all_float16(mode):
    inner = np.arange(0x7BFF, dtype=np.uint16)
    low, high = (bits.view(np.float16).astype(np.float32) for bits in (inner, inner + 1))
    tie = (low + high) / 2
    places = [np.nextafter(low, high), np.nextafter(tie, low), tie, np.nextafter(high, low)]
    for sign, outwards in ((0, "ceil"), (0x8000, "floor")):
        for at, values in enumerate([low, *places]):
            moves = {outwards: at > 0, "round": at > 2, "odd": (at > 0) & (inner % 2 == 0)}
            got = convert(-values if sign else values, HALVES.dtype, RoundMode(mode), False)
            assert (got.view(np.uint16) == (inner + moves.get(mode, False)) | sign).all()


@pytest.mark.parametrize("name", ["bfloat16", "float32"])
def test_a_fused_multiply_add_is_exact_beside_a_subnormal_tie(name):
    """Each product is a shade under half of the least step, so each sum stays at its addend."""
    dtype = TensorSpec(1, name).dtype
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    least, eps = float(info.smallest_subnormal), float(info.eps)
    a, b = dtype.type((1 + eps) * 2.0**-60), dtype.type((1 - eps) * least * 2.0**59)
    assert Fraction(float(a)) * Fraction(float(b)) == (1 - Fraction(eps) ** 2) * Fraction(least) / 2
    c = (rng.integers(1, 2**info.nmant, (5, 40)) * rng.choice([-least, least], 40)).astype(dtype)
    c[0, :3] = math.inf, -math.inf, math.nan
    out = np.empty_like(c)
    arithmetic.fused_multiply_add(np.full(c.shape, a), b, c, out=out)
    assert out.tobytes() == c.tobytes()


@pytest.mark.parametrize("name", ["uint8", "float16", "bfloat16", "float32", "int64"])
def test_select_keeps_every_bit(name):
    dtype, rng = TensorSpec(1, name).dtype, np.random.default_rng(0)
    a, b = rng.integers(0, 256, (2, 4096 * dtype.itemsize), np.uint8).view(dtype)
    bits = rng.random(len(a)) < 0.5
    for ones, zeros in ((a, b), (a, b[0]), (a[0], b)):
        out = np.empty_like(a)
        arithmetic.select(bits, ones, zeros, out=out)
        assert out.tobytes() == np.where(bits, ones, zeros).tobytes()
