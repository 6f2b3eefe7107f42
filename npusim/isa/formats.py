"""The numbers that NumPy has no type for."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.rounding import convert
from npusim.soc import RoundMode, Soc

_FLOAT32_MANTISSA_BITS = 23
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
_E1M2 = np.arange(8, dtype=np.float32) / 4
# After the sign, a prefix says how many of the other bits are the exponent's.
_HIFLOAT8_PREFIXES = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}


def nibbles(pairs: Array) -> Array:
    """Doubles the last axis. Of two in a byte, the first has the low bits."""
    pairs = pairs.view(np.uint8)
    return np.stack([pairs & 0xF, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def paired(codes: Array) -> Array:
    return np.asarray(codes[..., 0::2] | codes[..., 1::2] << 4)


class Format(NamedTuple):
    """`value` takes the codes, one to an element."""

    value: Callable[[Soc, Array], Array]
    per_element: int = 1

    def codes(self, stored: Array) -> Array:
        return stored if self.per_element == 1 else nibbles(stored)


def _hf32(soc: Soc, values: Array, ties_to_even: bool) -> Array:
    dropped = _FLOAT32_MANTISSA_BITS - soc.cube.hf32_mantissa_bits
    bits = values.view(np.uint32)
    bits = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1 if ties_to_even else 0)
    return np.where(np.isfinite(values), (bits >> dropped << dropped).view(np.float32), values)


def _hifloat8_size(bits: str) -> float:
    for prefix, width in _HIFLOAT8_PREFIXES.items():
        if bits.startswith(prefix):
            exponent, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            power = int(f"1{exponent[1:]}", 2) * (-1) ** int(exponent[0]) if width else 0
            return float(2.0**power * (1 + int(mantissa, 2) / 2 ** len(mantissa)))
    return 2.0 ** (int(bits, 2) - 23) if int(bits, 2) else 0


@cache
def _hifloat8() -> Array:
    """Its largest code is infinity, and the place of -0 is NaN's."""
    sizes = np.array([_hifloat8_size(f"{code:07b}") for code in range(128)], np.float32)
    sizes[sizes.argmax()] = np.inf
    return np.concatenate([sizes, [np.nan], -sizes[1:]], dtype=np.float32)


def _signed(sizes: Array) -> Format:
    table = np.concatenate([sizes, -sizes])
    return Format(lambda _, codes: table[codes], 2)


def powers_of_two(codes: Array) -> Array:
    """The scales of an MX product, in the format E8M0."""
    powers = np.ldexp(np.float32(1), codes.astype(np.int32) - 127)
    return np.where(codes == 0xFF, np.float32(np.nan), powers)


PLAIN = Format(lambda _, values: values)
FORMATS = {
    "int4": Format(lambda _, codes: (codes.astype(np.int8) ^ 8) - 8, 2),
    "hf32": Format(lambda soc, values: _hf32(soc, values, ties_to_even=True)),
    "hf32 ties to zero": Format(lambda soc, values: _hf32(soc, values, ties_to_even=False)),
    "float4_e2m1": _signed(_E2M1),
    "float4_e1m2": _signed(_E1M2),
    "hifloat8": Format(lambda _, codes: _hifloat8()[codes]),
    "float8_e8m0": Format(lambda _, codes: powers_of_two(codes)),
}


def _rounded(values: Array, sizes: Array, mode: RoundMode) -> Array:
    """The place of each magnitude among the rising `sizes`. NaN gets the first."""
    size = np.minimum(np.abs(np.nan_to_num(values.astype(np.float32))), sizes[-1])
    place = np.interp(size, sizes, np.arange(len(sizes)))
    signed = convert(np.copysign(place, values.astype(np.float32)), place.dtype, mode, False)
    return np.asarray(np.abs(signed), np.uint8)


def _to_int4(values: Array, mode: RoundMode, saturate: bool) -> Array:
    whole = convert(values, np.dtype(np.int32), mode, saturate)
    whole = np.where(saturate | np.isinf(values), whole.clip(-8, 7), whole)
    return paired(whole.astype(np.uint8) & 0xF)


def _to_float4(sizes: Array, values: Array, mode: RoundMode, saturate: bool) -> Array:
    """It has no infinity, so it always saturates."""
    is_negative = np.signbit(values) & ~np.isnan(values)
    return paired(_rounded(values, sizes, mode) | is_negative * np.uint8(8))


def _to_hifloat8(values: Array, mode: RoundMode, saturate: bool) -> Array:
    codes = np.argsort(_hifloat8()[:128]).astype(np.uint8)[: 128 - saturate]
    sizes = np.nan_to_num(_hifloat8()[codes], posinf=1.5 * 2**15)  # Infinity takes that place.
    found = codes[_rounded(values, sizes, mode)]
    has_top_bit = np.where(np.isnan(values), not saturate, (values < 0) & (found != 0))
    return np.asarray(found | has_top_bit * np.uint8(0x80))


def _to_e8m0(values: Array, mode: RoundMode, saturate: bool) -> Array:
    """The manual names no rounding for it. It is assumed to keep the exponent's bits."""
    exponents = (values.astype(np.float32).view(np.uint32) >> _FLOAT32_MANTISSA_BITS) & 0xFF
    return np.asarray(exponents - np.isinf(values), np.uint8)


# Each takes the values, the mode and whether to saturate, and gives the bytes of the codes.
ENCODERS: dict[str, Callable[[Array, RoundMode, bool], Array]] = {
    "int4": _to_int4,
    "float4_e2m1": partial(_to_float4, _E2M1),
    "float4_e1m2": partial(_to_float4, _E1M2),
    "hifloat8": _to_hifloat8,
    "float8_e8m0": _to_e8m0,
}
