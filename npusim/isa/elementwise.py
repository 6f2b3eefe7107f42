"""Vector instructions that work lane by lane. Each is a name, a meaning and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.isa.instruction import Instruction, Spread, spread_by_element
from npusim.isa.repeats import lower
from npusim.isa.rules import require_same_dtype, stretched
from npusim.isa.vector import require_legal_overlap, require_support, vector_instruction
from npusim.isa.views import View
from npusim.soc import Soc


@dataclass(frozen=True, eq=False)
class Lanewise:
    """`meaning(*sources, *scalars, out=dst)`, as with a NumPy ufunc.

    With `reads_dst` the old destination is the first source. With `accumulates` a destination
    that is also the last source may stand still along the first axis.
    """

    name: str
    meaning: Callable[..., object]
    spread: Spread = spread_by_element
    reads_dst: bool = False
    accumulates: bool = False

    def __call__(self, soc: Soc, dst: View, *sources: View) -> Instruction | None:
        require_support(soc, self.name, dst.dtype, dst, *sources)
        require_same_dtype(self.name, dst, *sources)
        sources = tuple(stretched(self.name, source, dst) for source in sources)
        if dst.size == 0:
            return None
        if self.reads_dst:
            sources = (dst, *sources)
        form = lower(self.name, dst, *sources)
        require_legal_overlap(self.name, dst, *sources)
        meaning = self.meaning

        def compute(out: Array, *inputs: object) -> None:
            meaning(*inputs, out=out)

        operands = (dst, *sources)
        if self.accumulates and dst.strides[:1] == (0,) and sources[-1].address == dst.address:
            by_row = partial(_compute_by_row, compute), partial(_spread_by_row, self.spread)
            return vector_instruction(soc, self.name, form, operands, *by_row, accumulates=True)
        return vector_instruction(soc, self.name, form, operands, compute, self.spread)


def _compute_by_row(compute: Callable[..., object], *arrays: Array) -> None:
    for row in range(len(arrays[0])):
        compute(*(array[row, ...] for array in arrays))


def _spread_by_row(spread: Spread, shadows: Sequence[Array], values: Sequence[Array]) -> None:
    for row in range(len(shadows[0])):
        spread([shadow[row, ...] for shadow in shadows], values)


def rounded_once(function: Callable[[Array], Array]) -> Callable[..., None]:
    """A function evaluated in float64, so that the result does not depend on the host's SIMD."""

    def meaning(x: Array, *, out: Array) -> None:
        out[...] = function(x.astype(np.float64))

    return meaning


def assigned(function: Callable[..., object]) -> Callable[..., None]:
    def meaning(*inputs: object, out: Array) -> None:
        out[...] = function(*inputs)

    return meaning


def divide(a: Array, b: Array, *, out: Array) -> None:
    """Integers round towards zero, as in C."""
    if out.dtype.kind in "iu":
        np.floor_divide(a - np.fmod(a, b), b, out=out)
    else:
        np.divide(a, b, out=out)


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Rounded once."""
    return np.asarray(np.multiply(a, b, dtype=np.float64) + c.astype(np.float64))


def count_up(first: Array, *, out: Array) -> None:
    exact: Any = np.int64 if out.dtype.kind in "iu" else np.float64
    out[...] = np.arange(out.size, dtype=exact).reshape(out.shape) + exact(first)


def spread_by_bit(shadows: Sequence[Array], _: Sequence[Array]) -> None:
    np.bitwise_or(shadows[1], shadows[-1], out=shadows[0])


def spread_unless(deciding_bit: int) -> Spread:
    """For `and` and `or`, where one defined bit can settle the result."""

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        dst, a, b = shadows
        x, y = (value.view(bits_of(value.dtype)) for value in values[1:])
        if deciding_bit:
            x, y = ~x, ~y
        dst[...] = (a & b) | (a & y) | (b & x)

    return spread
