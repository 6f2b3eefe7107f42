"""Vector opcodes that work lane by lane. Each is a name, a meaning and little else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.isa import arithmetic
from npusim.isa.arithmetic import Meaning
from npusim.isa.instruction import Effect, Spread, spread_by_element
from npusim.isa.lanes import Box
from npusim.isa.lockstep import Lockstep, view_of
from npusim.isa.machine import Operand, Vector
from npusim.isa.views import Footprint
from npusim.soc import Soc


@dataclass(frozen=True, eq=False)
class Lanewise(Lockstep):
    """`meaning(*sources, *scalars, out=dst)`, as with a NumPy ufunc. `ascend_c` is its C++ name.

    With `reads_dst`, the old destination comes before the sources. With `accumulates`, a
    destination that is also the last source may stand still from one repeat to the next.
    """

    ascend_c: str
    meaning: Meaning
    sources: int
    takes_scalar: bool = False
    spread: Spread = spread_by_element
    reads_dst: bool = False
    accumulates: bool = False

    def meaning_on(self, soc: Soc) -> Meaning:
        return self.meaning

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        views = tuple(view_of(soc, op, box, position) for position in range(len(op.operands)))
        meaning = self.meaning_on(soc)

        def compute(out: Array, *inputs: object) -> None:
            meaning(*inputs, out=out)

        return Effect(views[:1], views if self.reads_dst else views[1:], compute, self.spread)

    def may_reread(self, op: Vector, position: int) -> bool:
        return self.accumulates and position == self.sources

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[: self.reads_dst] + op.operands


@dataclass(frozen=True, eq=False)
class MultiplyAdd(Lanewise):
    """`meaning` puts the old destination and the inputs in order: two factors and an addend."""

    reads_dst: bool = True

    def meaning_on(self, soc: Soc) -> Meaning:
        fused = self.name in soc.arithmetic.fused
        combine = arithmetic.fused_multiply_add if fused else arithmetic.multiply_then_add
        return lambda *inputs, out: combine(*self.meaning(*inputs), out=out)  # type: ignore[misc]


@dataclass(frozen=True, eq=False)
class Indices(Lanewise):
    """`meaning` counts on from the scalar, through the active lanes in the order of address."""

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        effect = super().effect(soc, ops)
        if len(effect.results) == 1:
            return effect

        @cache
        def ranks() -> list[Array]:
            loops = (tuple(zip(each.shape, each.strides, strict=True)) for each in effect.results)
            places = [
                view.address + Footprint(0, own).offsets()
                for view, own in zip(effect.results, loops, strict=True)
            ]
            ordered = np.sort(np.concatenate(places))
            return [np.searchsorted(ordered, own) for own in places]

        def compute(*arguments: Array) -> None:
            *outs, first = arguments
            counted = np.empty(sum(math.prod(out.shape) for out in outs), outs[0].dtype)
            self.meaning(first, out=counted)
            for out, own in zip(outs, ranks(), strict=True):
                out[...] = counted[own].reshape(out.shape)

        return effect._replace(compute=compute)


def unchanged(x: Array, *, out: Array) -> None:
    out[...] = x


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
