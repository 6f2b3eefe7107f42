"""Polynomials that stand for smooth functions."""

from collections.abc import Callable
from functools import cache

import numpy as np

from npusim.library.values import Value, horner


def fitted(x: Value, function: Callable[[float], float], high: float, degree: int) -> Value:
    """The polynomial that meets a function at the Chebyshev points between 0 and `high`."""
    return horner(x, _coefficients(function, high, degree))


@cache
def _coefficients(function: Callable[[float], float], high: float, degree: int) -> list[float]:
    points = high * (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    powers = np.vander(points, increasing=True)
    return [float(each) for each in np.linalg.solve(powers, list(map(function, points)))]
