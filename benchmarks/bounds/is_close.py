"""IsClose must read two values, write a byte, and subtract, scale, add and compare."""

from collections.abc import Iterator

from benchmarks.bounds import Case
from benchmarks.bounds._elementwise import ALLOWED_RATIO, SHAPE, bound_cycles
from npusim import Soc, TensorSpec


def cases(soc: Soc) -> Iterator[Case]:
    x = TensorSpec(SHAPE, "float32")
    bound = bound_cycles(soc, x, inputs=2, operations=4)
    yield Case("IsClose", str(x), [x, x], {}, bound, ALLOWED_RATIO)
    yield Case("IsClose", f"{x}, equal_nan", [x, x], {"equal_nan": True}, bound, ALLOWED_RATIO)
