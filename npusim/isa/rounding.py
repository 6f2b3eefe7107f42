"""The values of a cast, exact in each of the chip's rounding modes."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from npusim.base.dtypes import (
    EXTENDED,
    Array,
    DType,
    bits_of,
    float_info,
    integer_range,
    is_float,
    name_of,
)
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
    """Saturation turns overflow and infinity into the largest value, and NaN into 0.

    It has no effect on a cast to a float type of a larger range, nor on one to float32.
    """
    src = np.atleast_1d(src)
    if not is_float(src.dtype):
        if not is_float(dtype):
            return _between_integers(src, dtype, saturate or dtype.itemsize > src.itemsize)
    elif src.dtype == dtype:
        # The sum turns -0 into +0.
        return _TO_WHOLE[mode](src + dtype.type(0)).astype(dtype, copy=False)
    elif not is_float(dtype):
        return _to_integer(_TO_WHOLE[mode](_widened(src)), dtype, saturate)
    elif dtype.itemsize > src.itemsize:
        return src.astype(dtype)
    elif saturate and dtype.itemsize < 4 and _largest(dtype) < _largest(src.dtype):
        src = np.clip(np.nan_to_num(_widened(src)), -_largest(dtype), _largest(dtype))
    nearest = ready_to_round(src, dtype).astype(dtype)
    return nearest if mode in (RoundMode.NONE, RoundMode.RINT) else _directed(src, nearest, mode)


def ready_to_round(src: Array, dtype: DType) -> Array:
    """What a plain cast rounds correctly. ml_dtypes would round a float64 to float32 first."""
    if src.dtype == np.float64 and name_of(dtype) in EXTENDED:
        single = src.astype(np.float32)
        return to_odd(single, src - single)
    return src


def to_odd(nearest: Array, lost: Array) -> Array:
    """Of the two neighbours of `nearest + lost`, the one whose last bit is 1.

    Rounding that to a type with fewer bits gives the same as rounding the exact value.
    """
    bits = nearest.view(bits_of(nearest.dtype))
    inexact = np.isfinite(lost) & (lost != 0)
    too_far_out = inexact & (np.signbit(lost) != np.signbit(nearest))
    return np.asarray((bits - too_far_out) | inexact).view(nearest.dtype)


def _largest(dtype: DType) -> float:
    return float(float_info(dtype).max)


def _widened(src: Array) -> Array:
    return src if src.itemsize >= 4 else src.astype(np.float32)


def _between_integers(src: Array, dtype: DType, saturate: bool) -> Array:
    """Without saturation the low bits are kept."""
    if saturate:
        src = src.clip(*_shared_range(src.dtype, dtype))
    return src.astype(dtype)


@cache
def _shared_range(own: DType, other: DType) -> tuple[Any, Any]:
    least, greatest = zip(integer_range(own), integer_range(other), strict=True)
    return own.type(max(least)), own.type(min(greatest))


def _to_integer(whole: Array, dtype: DType, saturate: bool) -> Array:
    """Without saturation a finite value keeps its low bits."""
    info = np.iinfo(dtype)
    if info.min <= float(whole.min()) and float(whole.max()) <= info.max:
        return whole.astype(dtype)
    wide = whole.astype(np.float64)
    too_large = wide >= info.max + 1
    inside = np.where(too_large | np.isnan(wide), 0, np.maximum(wide, info.min))
    saturated = np.where(too_large, dtype.type(info.max), inside.astype(dtype))
    if saturate:
        return saturated
    finite = np.isfinite(wide)
    low = np.fmod(np.where(finite, wide, 0), 2.0**64)
    magnitude = np.abs(low).astype(np.uint64)
    return np.where(finite, np.where(low < 0, -magnitude, magnitude).astype(dtype), saturated)


def _directed(src: Array, nearest: Array, mode: RoundMode) -> Array:
    """Chooses between the two neighbours of each value, given the nearer one."""
    if is_float(src.dtype):
        high, low = _widened(src), None
    else:  # In two parts, since float64 cannot hold every int64.
        low_bits = src.astype(np.int64) & 0x7FF
        high = (src - low_bits).astype(np.float64)
        low = np.copysign(low_bits, high)
    magnitude = np.abs(high)

    def excess(candidate: Array) -> Array:
        """By how much the magnitude of some bits exceeds the true one."""
        error: Array = np.abs(candidate.view(nearest.dtype).astype(high.dtype)) - magnitude
        return error if low is None else error - low

    # In sign and magnitude, the next larger magnitude is the next bit pattern.
    has_one_zero = name_of(nearest.dtype).endswith("fnuz")  # The bits of -0 are its NaN.
    bits = (np.abs(nearest) if has_one_zero else nearest).view(bits_of(nearest.dtype))
    error = excess(bits)
    too_far_out = error > 0
    inner, inexact = bits - too_far_out, too_far_out | (error < 0)
    if mode is RoundMode.ODD:
        inner |= inexact
    elif mode is RoundMode.ROUND:
        inner += too_far_out | (inexact & (excess(inner + 1) == -error))
    elif mode is not RoundMode.TRUNC:
        inner += inexact & ((high < 0) == (mode is RoundMode.FLOOR))
    if has_one_zero:
        inner |= ((high < 0) & (inner != 0)) * np.uint8(0x80)
    return np.asarray(inner).view(nearest.dtype)
