"""Arithmetic and comparisons of two inputs, which broadcast."""

import numpy as np

import npusim
from npusim import Core, Job, Tensor

from .elementwise import Elementwise


class Binary(Elementwise):
    inputs = ("x1", "x2")
    example = {"x1": "512x1024:float16", "x2": "1024:float16"}


class Comparison(Binary):
    native = ("compare",)

    def output_dtype(self, job: Job) -> object:
        return "bool"


@npusim.operator
class Add(Binary):
    """Adds two tensors, with broadcasting."""

    native = ("add",)
    reference = np.add

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.add(y, x1, x2)


@npusim.operator
class Sub(Binary):
    """Subtracts one tensor from another, with broadcasting."""

    native = ("sub",)
    reference = np.subtract

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.sub(y, x1, x2)


@npusim.operator
class Mul(Binary):
    """Multiplies two tensors, with broadcasting."""

    native = ("mul",)
    reference = np.multiply

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.mul(y, x1, x2)


@npusim.operator
class RealDiv(Binary):
    """Divides one tensor by another, with broadcasting."""

    native = ("div",)
    vector_cycles = 3
    reference = np.divide

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.div(y, x1, x2)


@npusim.operator
class Maximum(Binary):
    """The larger of each pair of elements, with broadcasting. NaN wins."""

    native = ("max",)
    reference = np.maximum

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.max(y, x1, x2)


@npusim.operator
class Less(Comparison):
    """Whether each element of x1 is less than that of x2, with broadcasting."""

    reference = np.less

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.compare(y, x1, x2, "LT")


@npusim.operator
class GreaterEqual(Comparison):
    """Whether each element of x1 is at least that of x2, with broadcasting."""

    reference = np.greater_equal

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.compare(y, x1, x2, "GE")
