"""Vector opcodes that work lane by lane. Each is a name, a meaning and little else."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa import arithmetic
from npusim.isa.arithmetic import Meaning
from npusim.isa.instruction import Effect, Spread, spread_by_element
from npusim.isa.lanes import Box
from npusim.isa.lockstep import Lockstep, view_of
from npusim.isa.machine import Operand, Switch, Vector
from npusim.isa.rules import Placed, require_apart
from npusim.isa.vector import precision_cycles, require_support
from npusim.isa.views import Footprint
from npusim.soc import Soc


@dataclass(frozen=True, eq=False)
class Lanewise(Lockstep):
    """`meaning(*sources, *scalars, out=dst)`, as with a NumPy ufunc.

    `ascend_c` is its C++ name, if it has one of its own.
    With `reads_dst`, the old destination comes before the sources. With `accumulates`, a
    destination that is also the last source may stand still from one repeat to the next.
    The options are any `Switch`es.
    """

    ascend_c: str
    meaning: Meaning
    sources: int
    takes_scalar: bool = False
    spread: Spread = spread_by_element
    reads_dst: bool = False
    accumulates: bool = False

    def scalar_dtype(self, operands: Sequence[Placed]) -> DType:
        return operands[-1].dtype

    def meaning_on(self, soc: Soc, op: Vector) -> Meaning:
        meaning = self.meaning
        if Switch.SCALAR_FIRST in op.options:
            meaning = arithmetic.swapped(meaning)
        if self.name in soc.arithmetic.flushes_subnormals and Switch.SUBNORMALS not in op.options:
            meaning = arithmetic.flushing(meaning)
        return under_flag(meaning, op)

    def extra_cycles(self, soc: Soc, op: Vector) -> float:
        return precision_cycles(soc.vector.ops[self.name], op.options, op.operands[0].dtype)

    def note(self, soc: Soc, op: Vector) -> str:
        return " ".join(map(str, op.options))

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        views = tuple(view_of(soc, op, box, position) for position in range(len(op.operands)))
        meaning = self.meaning_on(soc, op)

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

    def meaning_on(self, soc: Soc, op: Vector) -> Meaning:
        if self.name in soc.arithmetic.fused:
            combine = under_flag(arithmetic.fused_multiply_add, op)
        else:
            combine = arithmetic.in_two_steps(
                under_flag(arithmetic.multiply, op), under_flag(np.add, op)
            )
        return lambda *inputs, out: combine(*self.meaning(*inputs), out=out)  # type: ignore[misc]


@dataclass(frozen=True, eq=False)
class MultiplyAddRelu(MultiplyAdd):
    def meaning_on(self, soc: Soc, op: Vector) -> Meaning:
        return arithmetic.then(super().meaning_on(soc, op), arithmetic.relu)


@dataclass(frozen=True, eq=False)
class Shift(Lanewise):
    takes_scalar: bool = True

    def meaning_on(self, soc: Soc, op: Vector) -> Meaning:
        return self.meaning

    def scalar_check(self, soc: Soc, op: Vector) -> Callable[[Any], None]:
        dtype = op.operands[0].dtype
        most = np.iinfo(dtype).max if soc.vector.shifts_past_width else 8 * dtype.itemsize

        def check(count: Any) -> None:
            if not 0 <= count <= most:
                allowed = "0 or more" if soc.vector.shifts_past_width else f"0 to {most}"
                message = f"{self.name} on {soc.name} shifts {dtype} by {allowed} bits, not {count}"
                raise fault(Kind.RANGE, message, "shift the other way" if count < 0 else "")

        return check


@dataclass(frozen=True, eq=False)
class ShiftEach(Lanewise):
    """The second source has a count for each lane, signed and as wide as the data."""

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        *data, counts = operands
        super().require_operands(soc, data)
        require_support(soc, self.name, None, counts)
        if counts.dtype != (signed := np.dtype(f"i{data[0].dtype.itemsize}")):
            raise fault(Kind.OPERAND, f"{self.name} takes {signed} counts, not {counts}")

    def meaning_on(self, soc: Soc, op: Vector) -> Meaning:
        return lambda x, counts, *, out: self.meaning(x, counts.view(x.dtype), out=out)


@dataclass(frozen=True, eq=False)
class LongMultiply(Lockstep):
    """Operands: the low and the high words of the products, and the two factors."""

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        low, high, *factors = (view_of(soc, op, box, position) for position in range(4))
        require_apart(self.name, low, high)

        def compute(low: Array, high: Array, a: Array, b: Array) -> None:
            product = np.multiply(a, b, dtype=f"{a.dtype.kind}8")
            low[...], high[...] = product, product >> 32

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            spread_by_element(shadows[1:], values)
            shadows[0][...] = shadows[1]

        return Effect((low, high), tuple(factors), compute, spread)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[1:]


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


def under_flag(meaning: Meaning, op: Vector) -> Meaning:
    return arithmetic.saturating(meaning) if Switch.SATURATE in op.options else meaning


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
