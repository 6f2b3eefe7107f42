"""Sums and differences of float16, which NumPy works out one lane at a time.

Placed in the low bits of a float32's exponent and the high bits of its mantissa, a float16 stands
for its own value times 2^-112, subnormals included. Such numbers add with SIMD. Rounding the sum
to 24 bits and then to 11 is the same as rounding it once.
"""

import numpy as np

from npusim.base.dtypes import Array

_LEAST_LANES = 4096  # With fewer, the calls cost more than they save.
_DROPPED_BITS = 13
_SIGN_AND_FIELDS = np.uint32(1 << 31 | 0x7FFF << _DROPPED_BITS)
_SIGN_TOO_HIGH_BY = (1 << 31 - _DROPPED_BITS) - (1 << 15)
_SAFE_MAGNITUDE = 2.0 ** (15 - 112)  # Below it lie no infinity, no NaN and no sum that overflows.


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
        scaled = both.view(np.float32)
        if scaled.min() > -_SAFE_MAGNITUDE and scaled.max() < _SAFE_MAGNITUDE:
            out.view(np.uint16)[...] = _narrowed(operation(scaled[0], scaled[1]).view(np.uint32))
            return
    operation(a, b, out=out)


def _narrowed(bits: Array) -> Array:
    # To round half to even, add just under a half, and the lowest bit that is kept.
    bits += bits >> _DROPPED_BITS & 1
    bits += (1 << _DROPPED_BITS - 1) - 1
    bits >>= _DROPPED_BITS
    np.minimum(bits, bits - _SIGN_TOO_HIGH_BY, out=bits)  # Without a sign, the difference wraps.
    return bits
