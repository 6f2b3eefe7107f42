import bisect
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support import in_ub

from npusim import TensorSpec, load_soc

CASTS = [
    (soc, src, dst, str(mode))
    for soc in ("910b", "950")
    for src, targets in load_soc(soc).vector.casts.items()
    for dst, modes in targets.items()
    for mode in modes
    if soc == "910b" or mode not in load_soc("910b").cast_modes(src, dst)
]


def samples(dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 256, 64 * dtype.itemsize, np.uint8).view(dtype)
    edges = [0, 1, 2049, 2051, 257, 259, 2**24 + 1, 2**24 + 3, 2**60 + 2**36 + 1, 2**63 - 1, 127]
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        picked = [v for edge in edges for v in (edge, -edge) if info.min <= v <= info.max]
        return np.concatenate([values, np.array(picked, dtype)])
    edges += [0.5, 1.5, 2.5, 0.49999997, 1e-7, 2.0**-25, 3 * 2.0**-25, 65519, 65520, 2**31, 1e30]
    with np.errstate(all="ignore"):
        more = np.array([*edges, math.inf, math.nan, *rng.normal(0, 50, 32)], np.float32)
        return np.concatenate([values, more.astype(dtype), (-more).astype(dtype)])


def pick(value, below, above, below_is_even, mode):
    """One of a value's two neighbours, by the definition of each mode."""
    if value in (below, above):
        return value
    inwards, outwards = (below, above) if value > 0 else (above, below)
    even, odd = (below, above) if below_is_even else (above, below)
    if mode in ("floor", "ceil", "trunc", "odd"):
        return {"floor": below, "ceil": above, "trunc": inwards, "odd": odd}[mode]
    if value - below != above - value:
        return below if value - below < above - value else above
    return outwards if mode == "round" else even


def expected(value, src, dst, mode):
    """With exact fractions, saturating."""
    if "float" in src.name and "float" in dst.name and src.itemsize < dst.itemsize:
        return value
    keeps_specials = src == dst or (src.name, dst.name) == ("float16", "bfloat16")
    if (keeps_specials or dst == np.float32) and not math.isfinite(value):
        return value
    if dst == np.float32 and abs(value) > float(np.finfo(dst).max):  # It never saturates.
        inwards = mode in ("trunc", "floor" if value > 0 else "ceil")
        return math.copysign(np.finfo(dst).max if inwards else math.inf, value)
    if value != value:
        return 0
    info = np.iinfo(dst) if dst.kind in "iu" else ml_dtypes.finfo(dst)
    top = Fraction(info.max if dst.kind in "iu" else float(info.max))
    value = Fraction(max(min(value, top), info.min if dst.kind in "iu" else -top))
    step = Fraction(1)
    if dst.kind not in "iu" and src != dst:
        powers = [Fraction(2) ** power for power in range(info.minexp, info.maxexp)]
        step = powers[max(bisect.bisect_right(powers, abs(value)) - 1, 0)] / 2**info.nmant
    floor = math.floor(value / step)
    return pick(value, floor * step, (floor + 1) * step, floor % 2 == 0, mode)


@pytest.mark.parametrize(("soc", "src", "dst", "mode"), CASTS)
def test_every_cast_is_exact_in_every_mode(soc, src, dst, mode):
    values = samples(TensorSpec(1, src).dtype)
    result = TensorSpec(values.shape, dst)
    got = in_ub(lambda core, out, x: core.cast(out, x, mode), result, values, soc=soc)
    for value, ours in zip(values.tolist(), got.tolist(), strict=True):
        wanted = expected(value, values.dtype, result.dtype, mode)
        assert ours == wanted or (ours != ours and wanted != wanted), value


@pytest.mark.parametrize(
    ("values", "src", "dst", "mode", "wanted"),
    [
        ([1e6, -math.inf, math.nan], "float32", "float16", "rint", [math.inf, -math.inf, math.nan]),
        ([1e6, -1e6, math.inf], "float32", "float16", "floor", [65504, -math.inf, math.inf]),
        ([65519, 65520], "float32", "float16", "round", [65504, math.inf]),
        ([300, -1], "float16", "uint8", "rint", [44, 255]),
        ([math.inf, -math.inf, math.nan], "float32", "int32", "rint", [2**31 - 1, -(2**31), 0]),
        ([math.inf, -math.inf, 257], "float16", "uint8", "rint", [255, 0, 1]),
        ([0x12345], "int32", "int16", "none", [0x2345]),
    ],
)
def test_without_saturation(values, src, dst, mode, wanted):
    def body(core, out, x):
        core.cast(out, x, mode, saturate=False)

    got = in_ub(body, TensorSpec(len(values), dst), np.array(values, src))
    np.testing.assert_array_equal(got, wanted)
