"""The values of a cast, exact in each of the chip's rounding modes."""

from collections.abc import Callable

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of, float_info, is_float
from npusim.soc import RoundMode

_TO_WHOLE: dict[RoundMode, Callable[[Array], Array]] = {
    RoundMode.NONE: np.rint,
    RoundMode.RINT: np.rint,
    RoundMode.FLOOR: np.floor,
    RoundMode.CEIL: np.ceil,
    RoundMode.TRUNC: np.trunc,
    RoundMode.ROUND: lambda x: np.trunc(x + np.copysign(0.5, x, dtype=np.float64)),
}


def convert(src: Array, dtype: DType, mode: RoundMode, saturate: bool) -> Array:
    """Saturation turns overflow and infinity into the largest value, and NaN into 0."""
    src = np.atleast_1d(src)
    if is_float(src.dtype) and src.dtype == dtype:
        return _TO_WHOLE[mode](src).astype(dtype)
    if not is_float(dtype):
        whole = _TO_WHOLE[mode](src.astype(np.float32, copy=False)) if is_float(src.dtype) else src
        return _to_integer(whole, dtype, saturate)
    if is_float(src.dtype) and dtype.itemsize > src.dtype.itemsize:
        return src.astype(dtype)
    if saturate and is_float(src.dtype):
        largest = float(float_info(dtype).max)
        src = np.clip(np.nan_to_num(src.astype(np.float32)), -largest, largest)
    nearest = src.astype(dtype)
    return nearest if mode in (RoundMode.NONE, RoundMode.RINT) else _directed(src, nearest, mode)


def _to_integer(whole: Array, dtype: DType, saturate: bool) -> Array:
    """Without saturation the low bits are kept."""
    info = np.iinfo(dtype)
    if not is_float(whole.dtype):
        own = np.iinfo(whole.dtype)
        bounds = max(info.min, own.min), min(info.max, own.max)
        return (np.clip(whole, *bounds) if saturate else whole).astype(dtype)
    if info.min <= float(whole.min()) and float(whole.max()) <= info.max:
        return whole.astype(dtype)
    wide = whole.astype(np.float64)
    if not saturate:
        low = np.fmod(np.where(np.isfinite(wide), wide, 0), 2.0**64)
        magnitude = np.abs(low).astype(np.uint64)
        return np.where(low < 0, -magnitude, magnitude).astype(dtype)
    too_large = wide >= info.max + 1
    inside = np.where(too_large | np.isnan(wide), 0, np.maximum(wide, info.min))
    return np.where(too_large, dtype.type(info.max), inside.astype(dtype))


def _directed(src: Array, nearest: Array, mode: RoundMode) -> Array:
    """Chooses between the two neighbours of each value, given the nearer one."""
    if is_float(src.dtype):
        high, low = src.astype(np.float64), np.zeros(src.shape)
    else:  # In two parts, since float64 cannot hold every int64.
        low_bits = src.astype(np.int64) & 0x7FF
        high, low = (src - low_bits).astype(np.float64), low_bits.astype(np.float64)
    negative = high < 0

    def excess(candidate: Array) -> Array:
        """By how much a candidate's magnitude exceeds the true one."""
        error = (candidate.astype(np.float64) - high) - low
        return np.where(negative, -error, error)

    # In sign and magnitude, the next larger magnitude is the next bit pattern.
    bits = bits_of(nearest.dtype)
    inner = nearest.view(bits) - (excess(nearest) > 0).astype(bits)
    shortfall = -excess(inner.view(nearest.dtype))
    inexact = shortfall > 0
    if mode is RoundMode.ODD:
        return np.asarray(inner | inexact.astype(bits)).view(nearest.dtype)
    if mode is RoundMode.ROUND:
        tie = inexact & (shortfall == excess((inner + 1).view(nearest.dtype)))
        return np.where(tie, inner + 1, nearest.view(bits)).view(nearest.dtype)
    outwards = {RoundMode.FLOOR: negative, RoundMode.CEIL: ~negative}.get(mode, False)
    return np.asarray(inner + (inexact & outwards).astype(bits)).view(nearest.dtype)
