"""The circular functions and their inverses."""

import math

from npusim.library.functions import ONLY_950, lanewise
from npusim.library.rounding import floor, parity, with_sign_of
from npusim.library.series import fitted
from npusim.library.values import Value, clip, maximum, minimum, sqrt, where, whole


def _in_parts(value: float, count: int, bits: int) -> list[float]:
    """All but the last have so few bits that small multiples of them are exact."""
    parts: list[float] = []
    for _ in range(count - 1):
        fraction, exponent = math.frexp(value - sum(parts))
        parts.append(math.ldexp(round(fraction * 2**bits), exponent - bits))
    return [*parts, value - sum(parts)]


_PI_PARTS = _in_parts(math.pi, 4, 8)  # Enough for the manual's range, 65,504 either way.
_REACH = math.pi / 2 + 0.02


def _sin_over_x(square: float) -> float:
    return math.sin(math.sqrt(square)) / math.sqrt(square)


def sin_near_zero(x: Value) -> Value:
    return x * fitted(x * x, _sin_over_x, _REACH**2, 5)


def _sin_from(x: Value, half_turns: Value) -> Value:
    """sin(x - half_turns * pi)."""
    for part in _PI_PARTS:
        x = x - half_turns * part
    return sin_near_zero(x)


@lanewise(
    "Sin",
    template="T, spoil",
    algorithms="defaultSinConfig POLYNOMIAL_APPROXIMATION !RADIAN_REDUCTION",
)
def sin(x: Value) -> Value:
    half_turns = whole(x * (1 / math.pi))
    return clip(_sin_from(x, half_turns) * (parity(half_turns) * -2 + 1), -1, 1)


@lanewise(
    "Cos",
    template="T, spoil",
    algorithms="defaultCosConfig POLYNOMIAL_APPROXIMATION !RADIAN_REDUCTION",
)
def cos(x: Value) -> Value:
    half_turns = floor(x * (1 / math.pi))
    return clip(_sin_from(x, half_turns + 0.5) * (parity(half_turns) * 2 - 1), -1, 1)


@lanewise(
    "SinCos",
    ONLY_950,
    template="config, T",
    parameters="T[] dst, T[] dst1, T[] src, scratch?, count",
)
def sin_cos(x: Value) -> tuple[Value, Value]:
    return sin(x), cos(x)


@lanewise("Tan")
def tan(x: Value) -> Value:
    return sin(x) / cos(x)


def _asin_over_x(square: float) -> float:
    return math.asin(math.sqrt(square)) / math.sqrt(square)


def _folded_asin(x: Value) -> tuple[Value, Value]:
    """Whether `x` is small; and asin(x) if so, or else half of acos(abs(x))."""
    is_small = abs(x) < 0.5
    near = where(is_small, x, sqrt(abs(x) * -0.5 + 0.5))
    return is_small, near * fitted(near * near, _asin_over_x, 0.25, 5)


@lanewise("Asin")
def asin(x: Value) -> Value:
    is_small, angle = _folded_asin(x)
    return where(is_small, angle, with_sign_of(x, angle * -2 + math.pi / 2))


@lanewise("Acos")
def acos(x: Value) -> Value:
    is_small, angle = _folded_asin(x)
    return where(is_small, math.pi / 2 - angle, where(x < 0, angle * -2 + math.pi, angle * 2))


def _atan_over_x(square: float) -> float:
    return math.atan(math.sqrt(square)) / math.sqrt(square)


@lanewise("Atan", algorithms="defaultAtanConfig TAYLOR_EXPANSION POLYNOMIAL_APPROXIMATION")
def atan(x: Value) -> Value:
    size = abs(x)
    ratio = minimum(size, 1) / maximum(size, 1)
    angle = ratio * fitted(ratio * ratio, _atan_over_x, 1, 9)
    return with_sign_of(x, where(size > 1, math.pi / 2 - angle, angle))
