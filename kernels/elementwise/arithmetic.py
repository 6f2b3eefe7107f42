"""Arithmetic and comparisons of two inputs, which broadcast."""

import numpy as np

import npusim
from npusim import Core, Job, Tensor

from .elementwise import Elementwise


class Binary(Elementwise):
    inputs = ("x1", "x2")
    example = {"x1": "512x1024:float16", "x2": "1024:float16"}


class Arithmetic(Binary):
    """The operator is its one native instruction."""

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        getattr(core, self.native[0])(y, x1, x2)


class Comparison(Binary):
    native = ("compare",)
    mode = "EQ"

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.compare(y, x1, x2, self.mode)

    def output_dtype(self, job: Job) -> object:
        return "bool"


@npusim.operator
class Add(Arithmetic):
    """Adds two tensors, with broadcasting."""

    native = ("add",)
    reference = np.add


@npusim.operator
class Sub(Arithmetic):
    """Subtracts one tensor from another, with broadcasting."""

    native = ("sub",)
    reference = np.subtract


@npusim.operator
class Mul(Arithmetic):
    """Multiplies two tensors, with broadcasting."""

    native = ("mul",)
    reference = np.multiply


@npusim.operator
class RealDiv(Arithmetic):
    """Divides one tensor by another, with broadcasting."""

    native = ("div",)
    reference = np.divide

    def compute(self, core: Core, y: Tensor, x1: Tensor, x2: Tensor) -> None:
        core.div(y, x1, x2, subnormals=True, exact=True)


@npusim.operator
class Maximum(Arithmetic):
    """The larger of each pair of elements, with broadcasting. NaN wins."""

    native = ("max",)
    reference = np.maximum


@npusim.operator
class Less(Comparison):
    """Whether each element of x1 is less than that of x2, with broadcasting."""

    reference = np.less
    mode = "LT"


@npusim.operator
class GreaterEqual(Comparison):
    """Whether each element of x1 is at least that of x2, with broadcasting."""

    reference = np.greater_equal
    mode = "GE"
