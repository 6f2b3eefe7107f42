"""Whole parts, remainders, signs and limits."""

import math

from npusim.library.functions import ASCEND, NUMBERS, ONLY_950, lanewise
from npusim.library.values import (
    Value,
    clip,
    maximum,
    minimum,
    multiply_add,
    where,
    whole,
)


@lanewise("Floor")
def floor(x: Value) -> Value:
    return whole(x, "floor")


@lanewise("Ceil", ASCEND)
def ceil(x: Value) -> Value:
    return whole(x, "ceil")


@lanewise("Round", ASCEND)
def round_(x: Value) -> Value:
    return whole(x)


@lanewise("Rint", ONLY_950, template="config, T")
def rint(x: Value) -> Value:
    return whole(x)


@lanewise("Trunc", ASCEND, apart=False)
def trunc(x: Value) -> Value:
    return whole(x, "trunc")


@lanewise("Frac", ASCEND)
def frac(x: Value) -> Value:
    return x - trunc(x)


@lanewise("Sign", more="int64", exact=True)
def sign(x: Value) -> Value:
    """Of NaN it is 0."""
    return where(x > 0, 1, where(x < 0, -1, 0, x.dtype))


@lanewise(
    "Fmod",
    ASCEND,
    algorithms="DEFAULT_FMOD_CONFIG NORMAL ITERATION_COMPENSATION",
    setting="uint32_t iterationNum = 11",
)
def fmod(a: Value, b: Value, *, algorithm: int = 0, iteration_num: int = 11) -> Value:
    """The second algorithm is exact, given fused arithmetic and a turn per 23 bits of a / b."""
    if not algorithm:
        return where(abs(a) < abs(b), a, a - trunc(a / b) * b)
    divisor, rest = abs(b), abs(a)
    for _ in range(iteration_num):
        step = divisor
        for _ in range(2):  # A multiple of the divisor keeps the quotient finite.
            step = where(abs(rest) > step * 2.0**100, step * 2.0**100, step)
        rest = multiply_add(whole(rest / step), -step, rest)
    rest = where(rest < 0, rest + divisor, rest)
    return where(abs(a) < divisor, a, where(a < 0, -rest, rest))


_WITH_LIMIT = "T[] dst, T[] src, scratch?, T limit, count"


@lanewise("ClampMax", ASCEND, exact=True, parameters=_WITH_LIMIT)
def clamp_max(x: Value, limit: Value) -> Value:
    return minimum(x, limit)


@lanewise("ClampMin", ASCEND, exact=True, parameters=_WITH_LIMIT)
def clamp_min(x: Value, limit: Value) -> Value:
    return maximum(x, limit)


@lanewise(
    "Clamp",
    ONLY_950,
    NUMBERS,
    exact=True,
    template="config, T, U, S",
    parameters="T[] dst, T[] src, U& low, S& high, count",
)
def clamp(x: Value, low: Value, high: Value) -> Value:
    return clip(x, low, high)


def is_infinite(x: Value) -> Value:
    return abs(x).equals(math.inf)


def with_sign_of(x: Value, magnitude: Value) -> Value:
    return where(x < 0, -magnitude, magnitude)


def parity(whole_number: Value) -> Value:
    """0 or 1."""
    return whole_number - 2 * floor(whole_number * 0.5)
