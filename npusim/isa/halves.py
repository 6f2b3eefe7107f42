"""Sums and differences of float16, which NumPy works out one lane at a time.

Placed in the low bits of a float32's exponent and the high bits of its mantissa, a float16 stands
for its own value times 2^-112, subnormals included. Such numbers add with SIMD. Rounding the sum
to 24 bits and then to 11 is the same as rounding it once.
"""

import numpy as np

from npusim.base.dtypes import Array

_LEAST_LANES = 4096  # With fewer, the calls cost more than they save.
# Arrays, since NumPy would convert a number anew in each call.
_ONE = np.array(1, np.uint32)
_DROPPED_BITS = np.array(13, np.uint32)
_UNDER_A_HALF = np.array(0xFFF, np.uint32)
_SIGN_AND_FIELDS = np.array(1 << 31 | 0x7FFF << 13, np.uint32)
_SIGN_TOO_HIGH_BY = np.array((1 << 18) - (1 << 15), np.uint32)
# 2^15, shifted over its sign. Below it lie no infinity, no NaN and no sum that overflows.
_SAFE_MAGNITUDE = 0x7800 << 14


def add(a: Array, b: Array, *, out: Array) -> None:
    _combine(np.add, a, b, out)


def subtract(a: Array, b: Array, *, out: Array) -> None:
    _combine(np.subtract, a, b, out)


def _combine(operation: np.ufunc, a: Array, b: Array, out: Array) -> None:
    if out.size >= _LEAST_LANES and out.dtype == a.dtype == b.dtype == np.float16:
        both = np.empty((2, *out.shape), np.uint32)
        both[0], both[1] = a.view(np.int16), b.view(np.int16)  # Repeats the sign upwards.
        both <<= _DROPPED_BITS
        both &= _SIGN_AND_FIELDS
        magnitudes = both << _ONE
        if magnitudes.item(magnitudes.argmax()) < _SAFE_MAGNITUDE:  # Quicker than max.
            scaled = both.view(np.float32)
            out.view(np.uint16)[...] = _narrowed(operation(scaled[0], scaled[1]).view(np.uint32))
            return
    operation(a, b, out=out)


def _narrowed(bits: Array) -> Array:
    # To round half to even, add just under a half, and the lowest bit that is kept.
    spare = bits >> _DROPPED_BITS
    spare &= _ONE
    bits += spare
    bits += _UNDER_A_HALF
    bits >>= _DROPPED_BITS
    np.subtract(bits, _SIGN_TOO_HIGH_BY, out=spare)  # Without a sign, this wraps.
    np.minimum(bits, spare, out=bits)
    return bits
