"""Reductions, which combine neighbours in a tree and round at every level."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of, is_float
from npusim.isa import arithmetic
from npusim.isa.elementwise import unchanged, under_flag
from npusim.isa.instruction import Effect, chained, mark
from npusim.isa.lanes import Walk, stretches
from npusim.isa.lockstep import Lineup, Lockstep, looped_view
from npusim.isa.machine import MAX_WIDE_FIELD, Operand, Switch, Vector
from npusim.isa.rules import Placed, require_aligned, require_range
from npusim.isa.vector import Pass
from npusim.isa.views import ceil_div
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc

COMBINE: dict[str, arithmetic.Meaning] = {
    "sum": np.add,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}
_ROWS_IN_SCRATCH = 32  # The vendor's reserve in UB holds a repeat for each.
_LEAST_ROWS_TO_FOLD = 4  # With fewer, each fold's start-up costs more than it saves.


@dataclass(frozen=True, eq=False)
class Reduction(Lockstep):
    """Operands: dst, src. One result for each `group`: a "pair", a "block" or a "whole" repeat.

    A repeat's results are packed, and the repeat stride of dst counts its elements.
    The group "row" is the vendor's routine: with a repeat stride of 0 in dst it gives one result
    for all the repeats, and is otherwise the same as "whole".
    A pair or block with no active lane keeps its old result, unless the chip fills masked groups.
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
        repeat_bytes = lanes // group * size
        fills = (
            group < lanes
            and soc.vector.fills_masked_groups
            and Switch.MASKED_STORE not in op.options
            and (self.work(op)[1] <= 1 or step % repeat_bytes == 0)
        )
        if op.count and group < lanes and (fills or step != repeat_bytes):
            return chained([self.on_op(soc, *each) for each in _with_masks(op, walks, lanes)])
        is_whole = fills or (self._is_total(op) and op.repeats > 1)
        lineup = Lineup(op, walks, lanes, [1], whole=is_whole)
        *loops, rows, width = lineup.shape
        if self._is_total(op):
            rows, width = 1, rows * width
            group = 1 << width.bit_length()
        groups = range(ceil_div(width, group))
        idle = [] if op.count or group >= lanes else _idle_groups(op.mask, groups, group)
        spans = [slice(0, len(groups))] if fills else _spans_between(idle, len(groups))
        pitch = step if group >= lanes else size
        results = tuple(
            looped_view(
                soc,
                _advanced(op, span.start * pitch),
                0,
                (rows, span.stop - span.start),
                (step, pitch),
            )
            for span in spans
        )
        reduce, neutral = (
            self._reducer(soc, op, group),
            neutral_for(self.operation, op.operands[1].dtype),
        )

        def compute(*arrays: Array) -> None:
            values = lineup.gathered(arrays[len(spans) :], neutral).reshape(*loops, rows, width)
            reduced = reduce(values.astype(dst.dtype, copy=False))
            if idle:
                reduced[..., idle] = neutral or 0
            for out, span in zip(arrays, spans, strict=False):
                out[...] = reduced[..., span]

        def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
            undefined = lineup.gathered(shadows[len(spans) :], 0).reshape(*loops, rows, width) != 0
            undefined = arithmetic.tree(np.logical_or, undefined, group)
            for out, span in zip(shadows, spans, strict=False):
                mark(out, undefined[..., span])

        return Effect(results, lineup.views(soc, 1), compute, spread)

    def _is_total(self, op: Vector) -> bool:
        return self.group == "row" and not op.operands[0].repeat_stride

    def _reducer(self, soc: Soc, op: Vector, group: int) -> Callable[[Array], Array]:
        """A sum saturates at every level, and an extreme only at the end."""
        add, finish = under_flag(np.add, op), under_flag(unchanged, op)

        def extreme(rows: Array) -> Array:
            best = arithmetic.tree(COMBINE[self.operation], rows, group).copy()
            finish(best, out=best)
            return best

        if self.operation != "sum":
            return extreme
        if self._is_total(op) and op.count:
            return lambda rows: arithmetic.row_sums(soc.arithmetic, add, rows)[..., None]
        return lambda rows: arithmetic.tree(add, rows, group)

    def passes(self, soc: Soc, ops: Sequence[Vector]) -> Sequence[Pass]:
        """Long rows take a pass over their repeats, and a second one over those results.

        The extremes of several can instead be folded lane by lane, and then reduced once.
        """
        op, name = ops[0], self.row(ops[0].options)
        rows, width = math.prod(loop.length for loop in op.loops), self.work(op)[1]
        if not self._is_total(op) or width <= 1:
            return super().passes(soc, ops)
        last_repeats = rows * ceil_div(width, self.lanes(op.operands))
        fold = "add" if self.operation == "sum" else self.operation
        can_fold = fold in soc.vector.ops
        if can_fold and soc.vector.registers:  # A loop gathers each row in a register first.
            return [Pass(fold, 1, rows * (width - 1), chains=rows), Pass(name, 1, rows)]
        if can_fold and self.operation != "sum" and rows >= _LEAST_ROWS_TO_FOLD:
            bands = ceil_div(rows, _ROWS_IN_SCRATCH)
            folds = [Pass(fold, bands, rows)] * (width - 1)
            return [*folds, Pass(name, bands, rows)]
        return [Pass(name, min(rows, width), rows * width), Pass(name, 1, last_repeats)]

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        return None, op.operands[1]


@dataclass(frozen=True, eq=False)
class IndexedReduction(Reduction):
    """The extreme and its first lane, whose number is unsigned and as wide as the value.

    Option: "value_index", which is the default, "index_value", or "index" for a uint32 alone.
    The repeat stride of dst counts such results. It gives the extreme of all repeats and its lane.
    """

    def row(self, options: Sequence[Hashable]) -> str:
        return f"whole_reduce_{self.operation}"

    def require_alignment(self, op: Vector) -> None:
        require_aligned(op.operands[0], self._result_bytes(op))
        require_aligned(op.operands[1])

    def walks(self, op: Vector) -> list[Walk]:
        dst, src = super().walks(op)
        size = self._result_bytes(op)
        return [dst._replace(block_step=size, repeat_step=op.operands[0].repeat_stride * size), src]

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        lanes, (dst, src), is_total = self.lanes(op.operands), op.operands, self._is_total(op)
        lineup = Lineup(op, walks, lanes, [1], whole=True)
        *loops, rows, width = lineup.shape
        group = rows * width if is_total else lanes
        order = self._order(op)
        words = np.dtype(np.uint32) if order == "index" else bits_of(dst.dtype)
        require_range(self.name, "last index", group - 1, np.iinfo(words).max)
        shape = ceil_div(rows * width, group), self._result_bytes(op) // words.itemsize
        in_words = op._replace(operands=(dst._replace(dtype=words), src))
        result = looped_view(soc, in_words, 0, shape, (walks[0].repeat_step, words.itemsize))
        neutral, sources = neutral_for(self.operation, src.dtype), lineup.views(soc, 1)

        def grouped(parts: Sequence[Array], inactive: float) -> Array:
            flat = lineup.gathered(parts, inactive).reshape(*loops, -1)
            padded = np.full((*loops, shape[0] * group), inactive, flat.dtype)
            padded[..., : rows * width] = flat
            return padded.reshape(*loops, -1, group)

        def compute(out: Array, *parts: Array) -> tuple[Any, int]:
            values = grouped(parts, neutral)
            active = grouped([np.ones(part.shape, bool) for part in parts], False)
            best, lane = self._first_extreme(values, active)
            columns = {"value": best.view(bits_of(src.dtype)), "index": lane}
            for at, column in enumerate(order.split("_")):
                out[..., at] = columns[column]
            overall, repeat = self._first_extreme(best.ravel(), True)
            return overall[()], int(repeat) * group + int(lane.flat[repeat])

        def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
            mark(shadows[0], grouped(shadows[1:], 0).max(axis=-1, keepdims=True) != 0)

        return Effect((result,), sources, compute, spread)

    def _first_extreme(self, values: Array, active: Array | bool) -> tuple[Array, Array]:
        best = arithmetic.tree(COMBINE[self.operation], values, 1 << values.shape[-1].bit_length())
        bits = bits_of(values.dtype)
        is_best = (values.view(bits) == best.view(bits)) | np.isnan(values)
        return best[..., 0], np.argmax(is_best & active, axis=-1)

    def _result_bytes(self, op: Vector) -> int:
        return 4 if self._order(op) == "index" else 2 * op.operands[0].dtype.itemsize

    def _order(self, op: Vector) -> str:
        return next(
            (str(each) for each in op.options if not isinstance(each, Switch)), "value_index"
        )


def neutral_for(operation: str, dtype: DType) -> float:
    """What an inactive lane counts as."""
    if operation == "sum":
        return -0.0
    if is_float(dtype):
        return -np.inf if operation == "max" else np.inf
    return np.iinfo(dtype).min if operation == "max" else np.iinfo(dtype).max


def _idle_groups(mask: int, groups: range, group_lanes: int) -> list[int]:
    return [at for at in groups if not mask >> at * group_lanes & (1 << group_lanes) - 1]


def _spans_between(gaps: Sequence[int], length: int) -> list[slice]:
    return [slice(a + 1, b) for a, b in pairwise([-1, *gaps, length]) if a + 1 < b]


def _advanced(op: Vector, dst_bytes: int) -> Vector:
    dst, src = op.operands
    return op._replace(operands=(dst._replace(address=dst.address + dst_bytes), src))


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
