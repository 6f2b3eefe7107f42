"""The exponential, and the activations that are built on it."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Core, Tensor

from .elementwise import Elementwise

TANH_SCALE = math.sqrt(2 / math.pi)
TANH_CUBIC = 0.044715
GELU_LIMIT = 16  # From here on, what Gelu takes off max(x, 0) is 0 in float32.

# The logarithm of the normal distribution's tail beyond a, by falling powers of a. It is a minimax
# fit that keeps a * tail within 4.2e-7, and that underflows at GELU_LIMIT.
LOG_TAIL = (
    1.63540762e-05,
    -0.000467446906,
    0.00536856442,
    -0.0366571707,
    -0.318252439,
    -0.797882213,
    math.log(0.5),
)


class Activation(Elementwise):
    inputs = ("x",)
    example = {"x": "256x1024:float16"}


@npusim.operator
class Exp(Activation):
    """The exponential of each element."""

    native = ("exp",)

    def compute(self, core: Core, y: Tensor, x: Tensor) -> None:
        core.exp(y, x, subnormals=True)

    def reference(self, x: NDArray[Any]) -> Any:
        return np.exp(x.astype(np.float64))


@npusim.operator
class Sigmoid(Activation):
    """1 / (1 + exp(-x)) of each element."""

    scratch = ("float32",)

    def compute(self, core: Core, y: Tensor, x: Tensor, ones: Tensor) -> None:
        core.muls(y, x, -1)
        core.duplicate(ones, 1)
        _over_one_plus_exp(core, y, ones)

    def reference(self, x: NDArray[Any]) -> Any:
        return 1 / (1 + np.exp(-x.astype(np.float64)))


@npusim.operator
class Gelu(Activation):
    """x times the normal distribution's share below x, or the tanh approximation of that."""

    scratch = ("float32",)

    class Attrs:
        approximate: Literal["none", "tanh"] = "none"

    def compute(self, core: Core, y: Tensor, x: Tensor, spare: Tensor, approximate: str) -> None:
        if approximate == "tanh":
            # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel for negative u.
            core.maxs(spare, x, -GELU_LIMIT)
            core.mul(y, spare, spare)
            core.muls(y, y, -2 * TANH_SCALE * TANH_CUBIC)
            core.adds(y, y, -2 * TANH_SCALE)
            core.mul(y, y, spare)
            _over_one_plus_exp(core, y, spare)
            return
        # With a = |x|, it is max(x, 0) - a * tail(a).
        core.abs(spare, x)
        core.mins(spare, spare, GELU_LIMIT)
        core.muls(y, spare, LOG_TAIL[0])
        for coefficient in LOG_TAIL[1:-1]:
            core.adds(y, y, coefficient)
            core.mul(y, y, spare)
        core.adds(y, y, LOG_TAIL[-1])
        core.exp(y, y)
        core.mul(y, y, spare)
        core.relu(spare, x)
        core.sub(y, spare, y)

    def reference(self, x: NDArray[Any], approximate: str) -> Any:
        wide = np.maximum(x.astype(np.float64), -GELU_LIMIT)  # So that -inf gives the limit, 0.
        if approximate == "tanh":
            return wide / (1 + np.exp(-2 * TANH_SCALE * (wide + TANH_CUBIC * wide * wide * wide)))
        doubled = np.fromiter(map(math.erfc, np.ravel(wide / -math.sqrt(2))), np.float64, x.size)
        return wide * doubled.reshape(x.shape) / 2


def _over_one_plus_exp(core: Core, y: Tensor, numerator: Tensor) -> None:
    """Replaces y with numerator / (1 + exp(y))."""
    core.exp(y, y)
    core.adds(y, y, 1)
    core.div(y, numerator, y, subnormals=True)
