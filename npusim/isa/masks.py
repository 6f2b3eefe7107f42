"""Compare and select, and the packed bits that pass between them: one for each lane, lowest first.

The bits are a uint8 operand. They follow on from repeat to repeat, unless its repeat stride is 0.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import member
from npusim.isa.arithmetic import less_or_greater, select
from npusim.isa.instruction import GARBAGE_BYTE, Effect
from npusim.isa.lanes import Walk
from npusim.isa.lockstep import Lineup, Lockstep, looped_view
from npusim.isa.machine import Operand, Switch, Vector
from npusim.isa.rules import Placed, require_apart, require_same_dtype
from npusim.isa.vector import require_support
from npusim.isa.views import ceil_div, round_up
from npusim.soc import Soc


class Comparison(StrEnum):
    LT = "LT"
    LE = "LE"
    GT = "GT"
    GE = "GE"
    EQ = "EQ"
    NE = "NE"


_TESTS: dict[Comparison, Callable[[Array, Array], Array]] = {
    Comparison.LT: np.less,
    Comparison.LE: np.less_equal,
    Comparison.GT: np.greater,
    Comparison.GE: np.greater_equal,
    Comparison.EQ: np.equal,
    Comparison.NE: np.not_equal,
}


def test_on(soc: Soc, comparison: Comparison) -> Callable[[Array, Array], Array]:
    if comparison is Comparison.NE and not soc.arithmetic.nan_is_unequal:
        return less_or_greater
    return _TESTS[comparison]


def _comparison(options: Sequence[Hashable]) -> Comparison:
    return member(Comparison, options[0], "comparison")


@dataclass(frozen=True, eq=False)
class Compare(Lockstep):
    """Operands: bits, a, and b unless that is a scalar. Option: the comparison.

    An inactive lane's bit is 0, or undefined on a chip that compares whole repeats.
    """

    def row(self, options: Sequence[Hashable]) -> str:
        return "compare_eq" if _comparison(options) is Comparison.EQ else "compare"

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_support(soc, self.row(options), operands[1].dtype, *operands)
        require_same_dtype("compare", *operands[1:])

    def walks(self, op: Vector) -> list[Walk]:
        return [Walk.in_bits(op.operands[0], self.lanes(op.operands)), *super().walks(op)[1:]]

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        lanes, positions = self.lanes(op.operands), range(1, len(op.operands))
        lineup = Lineup(op, walks, lanes, positions, whole=True)
        *loops, rows, width = lineup.shape
        whole = soc.vector.compares_whole_repeats
        bits = round_up(rows * width, lanes if whole else 8)
        has_extras = bits > rows * width or not lineup.is_full
        test, parts = test_on(soc, _comparison(op.options)), len(lineup)

        def packed(results: Sequence[Array], inactive: bool) -> Array:
            flat = lineup.gathered(results, inactive).reshape(*loops, -1)
            if bits > rows * width:
                extras = np.full((*loops, bits - rows * width), inactive)
                flat = np.concatenate([flat, extras], axis=-1)
            return np.packbits(flat, axis=-1, bitorder="little")

        def compute(out: Array, *inputs: Array) -> None:
            others = inputs[parts:] * (1 if len(positions) == 2 else parts)
            results = list(map(test, inputs[:parts], others))
            out[...] = packed(results, False)
            if whole and has_extras:
                out |= packed([np.zeros_like(each) for each in results], True) & GARBAGE_BYTE

        def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
            pairs = zip(shadows[1:], shadows[-parts:], strict=False)
            shadows[0][...] = packed([(a | b) != 0 for a, b in pairs], whole)

        sources = tuple(view for at in positions for view in lineup.views(soc, at))
        result = looped_view(soc, op, 0, [bits // 8], [1])
        return Effect((result,), sources, compute, spread, whole and has_extras)

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        return None, *op.operands[1:]

    def note(self, soc: Soc, op: Vector) -> str:
        return _comparison(op.options)


@dataclass(frozen=True, eq=False)
class Select(Lockstep):
    """Operands: dst, bits, the source for 1, and that for 0 unless it is a scalar.

    With the option `Switch.SCALAR_FIRST`, the scalar is for 1.
    """

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_support(soc, self.name, operands[0].dtype, *operands)
        require_same_dtype(self.name, operands[0], *operands[2:])

    def walks(self, op: Vector) -> list[Walk]:
        dst, _, *sources = super().walks(op)
        return [dst, Walk.in_bits(op.operands[1], self.lanes(op.operands)), *sources]

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        lanes, positions = self.lanes(op.operands), range(2, len(op.operands))
        lineup = Lineup(op, walks, lanes, [0, *positions], whole=True)
        count, parts = lineup.shape[-2] * lineup.shape[-1], len(lineup)
        stored = count if op.operands[1].repeat_stride else min(count, lanes)
        results, bits = lineup.views(soc, 0), looped_view(soc, op, 1, [ceil_div(stored, 8)], [1])
        for result in results:
            require_apart(self.name, result, bits)

        def unpacked(packed: Array) -> list[Array]:
            flat = np.unpackbits(packed, axis=-1, count=stored, bitorder="little")
            if stored < count:
                flat = flat.take(np.arange(count) % stored, axis=-1)
            return lineup.parts(flat.view(np.bool_))

        def sides(inputs: Sequence[Array], scalar: Any) -> list[tuple[Array, Array]]:
            zeros = inputs[parts:] if len(positions) == 2 else [scalar] * parts
            pairs = zip(inputs[:parts], zeros, strict=True)
            return [pair[::-1] if Switch.SCALAR_FIRST in op.options else pair for pair in pairs]

        def compute(*arrays: Array) -> None:
            packed, *inputs = arrays[parts:]
            for out, bit, pair in zip(
                arrays, unpacked(packed), sides(inputs, inputs[-1]), strict=False
            ):
                select(bit, *pair, out=out)

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            choices = unpacked(values[parts]), unpacked(shadows[parts])
            pairs = sides(shadows[parts + 1 :], 0)
            for out, bit, unsure, pair in zip(shadows, *choices, pairs, strict=False):
                out[...] = np.where(unsure, ~out.dtype.type(0), np.where(bit, *pair))

        sources = (view for at in positions for view in lineup.views(soc, at))
        return Effect(results, (bits, *sources), compute, spread)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[0], *op.operands[2:]
