"""The error function and the gamma function's logarithm."""

import math

from npusim.library.functions import ASCEND, lanewise
from npusim.library.rounding import is_infinite, with_sign_of
from npusim.library.series import fitted
from npusim.library.trigonometry import sin_near_zero
from npusim.library.values import Value, exp, horner, ln, minimum, where, whole

_ERFC_ENDS = 10.5  # Beyond this it is 0 in float32.
_SHIFT = 4  # From here on, Stirling's series is as exact as float32.


def _erf_over_x(square: float) -> float:
    return math.erf(math.sqrt(square)) / math.sqrt(square)


def _scaled_erfc(share: float) -> float:
    """Smooth in share = x / (x + 2)."""
    x = 2 * share / (1 - share)
    return math.erfc(x) * math.exp(x * x) * (x + 2)


def _erfc_over_bell(size: Value) -> Value:
    return fitted(size / (further := size + 2), _scaled_erfc, 0.84, 10) / further


@lanewise(
    "Erf", algorithms="defaultErfConfig PADE_APPROXIMATION SUBSECTION_POLYNOMIAL_APPROXIMATION"
)
def erf(x: Value) -> Value:
    size = minimum(abs(x), _ERFC_ENDS)
    square = size * size
    far = with_sign_of(x, 1 - _erfc_over_bell(size) * exp(-square))
    return where(size < 1, x * fitted(square, _erf_over_x, 1, 6), far)


@lanewise("Erfc")
def erfc(x: Value) -> Value:
    size = minimum(abs(x), _ERFC_ENDS)
    rough = whole(size * 256) * (1 / 256)  # Its square is exact.
    tail = _erfc_over_bell(size) * exp((rough - size) * (rough + size)) * exp(-rough * rough)
    return where(x < 0, 2 - tail, tail)


@lanewise("Lgamma", ASCEND)
def lgamma(x: Value) -> Value:
    size = abs(x)
    is_small = size < _SHIFT
    z = where(is_small, size + _SHIFT, size)
    inverse = 1 / z
    series = inverse * horner(inverse * inverse, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680])
    stirling = (z - 0.5) * (ln(z) - 1) + (series + (math.log(2 * math.pi) - 1) / 2)
    rising = math.prod((size + step for step in range(1, _SHIFT)), start=size)
    positive = stirling - ln(where(is_small, rising, 1))
    sine = sin_near_zero(abs(x - whole(x)) * math.pi)
    reflected = math.log(math.pi) - ln(sine) - ln(size) - positive
    result = where(is_infinite(x), math.inf, where(x < 0, reflected, positive))
    return where(((x - 1) * (x - 2)).equals(0), 0, result)


@lanewise("Digamma", ASCEND)
def digamma(x: Value) -> Value:
    is_negative = x < 0
    start = where(is_negative, 1 - x, x)
    inverse = 1 / (z := start + _SHIFT)
    series = horner(inverse * inverse, [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240])
    positive = ln(z) - inverse * 0.5 - series
    for step in reversed(range(_SHIFT)):
        positive = positive - 1 / (start + step if step else start)
    offset = x - whole(x)
    cotangent = sin_near_zero((0.5 - abs(offset)) * math.pi) / sin_near_zero(offset * math.pi)
    reflected = where(offset.equals(0), math.nan, positive - cotangent * math.pi)
    return where(is_negative, reflected, positive)
