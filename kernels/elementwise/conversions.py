"""Operators that keep each value, as far as the output's dtype allows."""

from typing import Any, Literal

from numpy.typing import NDArray

import npusim
from npusim import Core, Job, Tensor, TensorSpec

from .elementwise import FLOAT32, Elementwise
from .elementwise_work import DType


@npusim.operator
class Cast(Elementwise):
    """Converts to another float type, to the nearest even value. Overflow gives infinity."""

    inputs = ("x",)
    example = {"x": "512x1024:float32"}
    example_attrs = {"to": "float16"}

    class Attrs:
        to: Literal["float16", "bfloat16", "float32"]

    def output_dtype(self, job: Job) -> object:
        return job.attrs["to"]

    def operand_dtype(self, job: Job) -> DType:
        dtype = job.inputs[0].dtype
        return dtype if job.soc.cast_modes(dtype, job.attrs["to"]) else FLOAT32

    def only_moves(self, job: Job) -> bool:
        return bool(job.inputs[0].dtype.name == job.attrs["to"])

    def compute(self, core: Core, y: Tensor, x: Tensor, to: str) -> None:
        core.cast(y, x, saturate=False)

    def reference(self, x: NDArray[Any], to: str) -> NDArray[Any]:
        return x.astype(TensorSpec((), to).dtype)


@npusim.operator
class TensorMove(Elementwise):
    """Copies a tensor, by way of the unified buffer."""

    inputs = ("x",)
    example = {"x": "512x1024:float32"}

    def only_moves(self, job: Job) -> bool:
        return True

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        return x

    def tolerance(self, job: Job) -> tuple[float, float]:
        return 0, 0
