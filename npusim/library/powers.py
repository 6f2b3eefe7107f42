"""Logarithms, powers and the hyperbolic functions."""

import math

from npusim.library.functions import ASCEND, FLOATS, ONLY_950, lanewise
from npusim.library.rounding import floor, is_infinite, parity, with_sign_of
from npusim.library.series import fitted
from npusim.library.values import (
    FLOAT,
    INT,
    Value,
    clip,
    converted,
    exp,
    horner,
    ln,
    low_bytes,
    maximum,
    minimum,
    multiply_add,
    sqrt,
    where,
    widened,
)


@lanewise("Log")
def log(x: Value) -> Value:
    return ln(x)


@lanewise("Log2")
def log2(x: Value) -> Value:
    return ln(x) * (1 / math.log(2))


@lanewise("Log10")
def log10(x: Value) -> Value:
    return ln(x) * (1 / math.log(10))


def log1p(x: Value) -> Value:
    """For a finite `x` of at least 0."""
    rounded = x + 1
    return ln(rounded) - ((rounded - 1) - x) / rounded


@lanewise(
    "Exp",
    ASCEND,
    template="T, uint8_t terms, reuse",
    parameters="T[] dst, T[] src, scratch?, count",
)
def taylor_exp(x: Value, *, terms: int = 10) -> Value:
    """The series is for the fraction."""
    if not terms:
        return exp(x)
    x = clip(x, -200, 200)
    series = [1 / math.factorial(power) for power in range(min(terms, 30) + 1)]
    return exp(lower := floor(x)) * horner(x - lower, series)


@lanewise(
    "Power",
    ASCEND,
    f"{FLOATS} int32",
    "int8 uint8 int16 uint16 uint32 bfloat16",
    algorithms="defaultPowerConfig INTRINSIC DOUBLE_FLOAT_TECH",
    parameters="T[] dst, T[] base, T[] exponent, scratch?, count? | "
    "T[] dst, T[] base, T exponent, scratch?, count? | "
    "T[] dst, T base, T[] exponent, scratch?, count?",
)
def power(base: Value, exponent: Value, *, algorithm: int = 0) -> Value:
    """The second algorithm keeps the logarithm in two floats, and needs fused arithmetic."""
    if base.dtype.kind in "iu":
        return _integer_power(base, exponent)
    size = abs(base)
    product = where(size.equals(1), 0, where(exponent.equals(0), 0, exponent * ln(size)))
    result = exp(product)
    if algorithm:
        result = where(abs(product) < 88, _refined_power(size, exponent), result)
    odd = parity(clip(exponent, -(2.0**24), 2.0**24))
    whole_sign = where(odd.equals(0), 1, where(is_infinite(size), 1, math.nan))
    result = result * where(base < 0, where(odd.equals(1), -1, whole_sign), 1)
    return where(exponent.equals(0), 1, where(base.equals(1), 1, result))


def _refined_power(base: Value, exponent: Value) -> Value:
    """With base = 2**twos * near_one, the large part of the logarithm is a whole number."""
    twos = (base.view(INT) - 0x3F3504F3) >> 23
    near_one = (base.view(INT) - twos * (1 << 23)).view(FLOAT)
    large = exponent * (twos := converted(twos, FLOAT))
    lost = multiply_add(exponent, twos, -large) * math.log(2)
    small = exponent * ln(near_one) + lost
    shift = floor(large + small * (1 / math.log(2)) + 0.5)
    scale = ((converted(shift, INT) + 127) * (1 << 23)).view(FLOAT)
    return exp((large - shift) * math.log(2) + small) * scale


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. A negative exponent gives 0, unless the base is 1 or -1."""
    dtype, bits = base.dtype, 8 * base.dtype.itemsize - (base.dtype.kind == "i")
    if dtype.itemsize == 1:  # No chip multiplies bytes.
        base, exponent = (widened(each, f"{dtype.kind}2") for each in (base, exponent))
    factors, square, rest = [], base, exponent
    for _ in range(bits):
        half = rest >> 1
        bit = rest - half * 2
        factors.append(bit * square - bit + 1)
        square, rest = square * square, half
    result = math.prod(factors[1:], start=factors[0])
    if dtype.kind == "i":
        small = clip(base, -2, 2)
        result = result * (clip(small * small - 1, 0, 1) * rest + 1)
    return low_bytes(result).view(dtype) if dtype.itemsize == 1 else result


@lanewise("Hypot", ONLY_950, f"{FLOATS} bfloat16")
def hypot(a: Value, b: Value) -> Value:
    larger, smaller = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = smaller / larger
    length = where(smaller.equals(0), larger, larger * sqrt(ratio * ratio + 1))
    return where(is_infinite(a), math.inf, where(is_infinite(b), math.inf, length))


@lanewise("Fma", ONLY_950, template="config, T")
def fma(a: Value, b: Value, c: Value) -> Value:
    return multiply_add(a, b, c)


@lanewise(
    "Axpy",
    ASCEND,
    apart=False,
    template="T, U, reuse",
    parameters="T[] dst, U[] src, U factor, dst, scratch, count",
)
def axpy(x: Value, factor: Value, y: Value) -> Value:
    return x * factor + y


def _tanh_over_x(square: float) -> float:
    return math.tanh(math.sqrt(square)) / math.sqrt(square)


@lanewise("Tanh", algorithms="DEFAULT_TANH_CONFIG INTRINSIC SUBSECTION_COMPENSATION")
def tanh(x: Value, *, algorithm: int = 1) -> Value:
    """The first algorithm is the manual's formula, which loses digits near 0."""
    grown = exp(minimum(x, 20) * 2)
    by_formula = (grown - 1) / (grown + 1)
    if not algorithm:
        return by_formula
    return where(abs(x) < 0.55, x * fitted(x * x, _tanh_over_x, 0.55**2, 5), by_formula)


@lanewise("Sinh")
def sinh(x: Value) -> Value:
    root = exp(x * 0.5)  # exp(x) would overflow too early.
    inverse = 1 / root
    series = x * horner(x * x, [1 / math.factorial(power) for power in range(1, 12, 2)])
    return where(abs(x) < 1, series, root * 0.5 * root - inverse * 0.5 * inverse)


@lanewise("Cosh")
def cosh(x: Value) -> Value:
    root = exp(abs(x) * 0.5)
    half = root * 0.5 * root
    return half + 0.25 / half


_HUGE = 2.0**30  # Its square is finite, and 1 adds nothing to it.


@lanewise("Asinh", ASCEND)
def asinh(x: Value) -> Value:
    size = abs(x)
    square = size * size
    moderate = log1p(size + square / (sqrt(square + 1) + 1))
    return with_sign_of(x, where(size < _HUGE, moderate, ln(size) + math.log(2)))


@lanewise("Acosh", ASCEND)
def acosh(x: Value) -> Value:
    excess = x - 1
    moderate = log1p(excess + sqrt(excess) * sqrt(x + 1))
    return where(x < _HUGE, moderate, ln(x) + math.log(2))


@lanewise("Atanh", ASCEND)
def atanh(x: Value) -> Value:
    size = abs(x)
    inside = log1p(size * 2 / (1 - size)) * 0.5
    return with_sign_of(x, where(size.equals(1), math.inf, inside))
