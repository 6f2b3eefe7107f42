"""Reductions, which combine neighbours in a tree and round at every level."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from npusim.base.dtypes import Array, DType, is_float
from npusim.isa import arithmetic
from npusim.isa.instruction import Effect, chained, mark
from npusim.isa.lanes import Walk, stretches
from npusim.isa.lockstep import Lineup, Lockstep, looped_view
from npusim.isa.machine import MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import Placed, require_aligned
from npusim.isa.views import ceil_div
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc

_COMBINE: dict[str, arithmetic.Meaning] = {
    "sum": np.add,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}


@dataclass(frozen=True, eq=False)
class Reduction(Lockstep):
    """Operands: dst, src. One result for each `group`: a "pair", a "block" or a "whole" repeat.

    A repeat's results are packed, and the repeat stride of dst counts its elements.
    The group "row" is the vendor's routine: with a repeat stride of 0 in dst it gives one result
    for all the repeats, and is otherwise the same as "whole".
    """

    group: str
    operation: str
    _: KW_ONLY
    max_repeat_stride: int = MAX_WIDE_FIELD

    def row(self, options: Sequence[Hashable]) -> str:
        return f"whole_{self.name}" if self.group == "row" else self.name

    def lanes(self, operands: Sequence[Placed]) -> int:
        return REPEAT_BYTES // operands[1].dtype.itemsize

    def group_lanes(self, dtype: DType) -> int:
        nbytes = {"pair": 2 * dtype.itemsize, "block": BLOCK_BYTES}.get(self.group, REPEAT_BYTES)
        return nbytes // dtype.itemsize

    def require_alignment(self, op: Vector) -> None:
        dst, src = op.operands
        results = self.lanes(op.operands) // self.group_lanes(src.dtype)
        require_aligned(dst, min(BLOCK_BYTES, results * dst.dtype.itemsize))
        require_aligned(src)

    def walks(self, op: Vector) -> list[Walk]:
        dst, src = op.operands
        group, size = self.group_lanes(src.dtype), dst.dtype.itemsize
        return [Walk(dst.address, 0, group, size, dst.repeat_stride * size), Walk.in_blocks(src)]

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        lanes, dst = self.lanes(op.operands), op.operands[0]
        group, size, step = walks[0].block_lanes, dst.dtype.itemsize, walks[0].repeat_step
        if op.count and group < lanes and step != lanes // group * size:
            return chained([self.on_op(soc, *each) for each in _with_masks(op, walks, lanes)])
        lineup = Lineup(op, walks, lanes, [1], whole=self._is_total(op) and op.repeats > 1)
        *loops, rows, width = lineup.shape
        if self._is_total(op):
            rows, width = 1, rows * width
            group = 1 << width.bit_length()
        shape = rows, ceil_div(width, group)
        result = looped_view(soc, op, 0, shape, (step, step if group >= lanes else size))
        reduce, neutral = self._reducer(soc, op, group), _neutral(self.operation, op.operands[1])

        def compute(out: Array, *parts: Array) -> None:
            values = lineup.gathered(parts, neutral).reshape(*loops, rows, width)
            out[...] = reduce(values.astype(out.dtype, copy=False))

        def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
            undefined = lineup.gathered(shadows[1:], 0).reshape(*loops, rows, width) != 0
            mark(shadows[0], arithmetic.tree(np.logical_or, undefined, group))

        return Effect((result,), lineup.views(soc, 1), compute, spread)

    def _is_total(self, op: Vector) -> bool:
        return self.group == "row" and not op.operands[0].repeat_stride

    def _reducer(self, soc: Soc, op: Vector, group: int) -> Callable[[Array], Array]:
        if self._is_total(op) and self.operation == "sum":
            return lambda rows: arithmetic.row_sums(soc.arithmetic, rows)[..., None]
        return lambda rows: arithmetic.tree(_COMBINE[self.operation], rows, group)

    def work(self, op: Vector) -> tuple[int, int]:
        count, repeats = super().work(op)
        if self._is_total(op) and repeats > 1:
            # A pass over the repeats, and a second one over their results.
            return 2, repeats + ceil_div(repeats, self.lanes(op.operands))
        return count, repeats

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        return None, op.operands[1]


def _neutral(operation: str, src: Operand) -> float:
    """What an inactive lane counts as."""
    if operation == "sum":
        return -0.0
    if is_float(src.dtype):
        return -np.inf if operation == "max" else np.inf
    return np.iinfo(src.dtype).min if operation == "max" else np.iinfo(src.dtype).max


def _with_masks(op: Vector, walks: Sequence[Walk], lanes: int) -> list[tuple[Vector, list[Walk]]]:
    """The counter mode, spelt out."""
    found = []
    for first, repeats, mask in stretches(op, lanes):
        moved = [walk.after(first) for walk in walks]
        operands = tuple(
            each._replace(address=walk.start) for each, walk in zip(op.operands, moved, strict=True)
        )
        found.append(
            (op._replace(operands=operands, repeats=repeats, mask=mask, count=None), moved)
        )
    return found
