"""Sorting. A record takes 8 B: a score in its low bytes, and a uint32 index in its high four.

Records go by falling score, and equal ones keep their order. A NaN is taken to come last.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect
from npusim.isa.machine import Operand, Vector
from npusim.isa.rules import (
    Placed,
    require_aligned,
    require_apart,
    require_indices,
    require_range,
    require_same_dtype,
    window,
)
from npusim.isa.vector import VectorOpcode, require_support
from npusim.isa.views import View, ceil_div
from npusim.soc import REPEAT_BYTES, Soc

RECORD_BYTES = 8
RUN_RECORDS = REPEAT_BYTES // RECORD_BYTES
MAX_LISTS = 4
MAX_LIST_RECORDS = 4095
_RECORD = np.dtype(np.uint64)
_UNDEFINED_RECORD = np.iinfo(_RECORD).max


def _rows(soc: Soc, operand: Operand, rows: int, width: int, pitch: int) -> View:
    size = operand.dtype.itemsize
    return window(soc, operand, operand.address, (rows, width), (pitch * size, size))


def _records(soc: Soc, operand: Operand, rows: int, width: int, pitch: int) -> View:
    return _rows(soc, operand._replace(dtype=_RECORD), rows, width, pitch)


def _falling(scores: Array) -> Array:
    return np.argsort(-scores, axis=-1, kind="stable")


def _scores(records: Array, dtype: DType) -> Array:
    return records.astype(bits_of(dtype)).view(dtype)


@dataclass(frozen=True, eq=False)
class Sort32(VectorOpcode):
    """Operands: the records, the scores and uint32 indices, all packed. A repeat sorts 32."""

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        records, scores, indices = operands
        require_support(soc, self.name, scores.dtype, *operands)
        require_same_dtype(self.name, records, scores)
        require_indices(self.name, indices, "indices")

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        (op,) = ops
        for operand in op.operands:
            require_aligned(operand)
        shape = op.repeats, RUN_RECORDS, RUN_RECORDS
        dst = _records(soc, op.operands[0], *shape)
        sources = tuple(_rows(soc, operand, *shape) for operand in op.operands[1:])
        require_apart(self.name, dst, *sources)

        def paired(scores: Array, indices: Array, order: Array) -> Array:
            records = indices.view(np.uint32).astype(_RECORD) << 32
            return np.take_along_axis(records | scores.view(bits_of(scores.dtype)), order, -1)

        def compute(out: Array, scores: Array, indices: Array) -> None:
            out[...] = paired(scores, indices, _falling(scores))

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            out, scores, indices = shadows
            out[...] = paired(scores, indices, _falling(values[1]))
            out[scores.any(axis=-1)] = _UNDEFINED_RECORD

        return Effect((dst,), sources, compute, spread)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[:1]


@dataclass(frozen=True, eq=False)
class MergeSort(VectorOpcode):
    """Operands: dst, and two to four sorted lists of records, all with the dtype of the scores.

    Options: the lists' lengths, and whether it stops when one has run out. It gives the number
    of records that it took from each list, and is priced as if it took them all.
    """

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        (op,) = ops
        lengths, stops = self._lengths(op), op.options[1]
        dtype, total, repeats = op.operands[0].dtype, sum(lengths), self._repeats(op)
        require_aligned(op.operands[0])
        dst, lists = _records(soc, op.operands[0], repeats, total, total), []
        for operand, length in zip(op.operands[1:], lengths, strict=True):
            if length:
                require_aligned(operand, RECORD_BYTES)
                lists.append(_records(soc, operand, repeats, length, total))
        require_apart(self.name, dst, *lists)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        is_last = np.diff(owners, append=-1) != 0

        def order_of(records: Sequence[Array]) -> Array:
            # A record waits for those before it, even in a list that is out of order.
            heads = [np.minimum.accumulate(_scores(each, dtype), axis=-1) for each in records]
            order = _falling(np.concatenate(heads, axis=-1))
            return order[:, : is_last[order[0]].argmax() + 1] if stops else order

        def merge(out: Array, records: Sequence[Array], order: Array) -> None:
            out[:, : order.shape[1]] = np.take_along_axis(np.concatenate(records, -1), order, -1)

        def compute(out: Array, *records: Array) -> tuple[int, ...]:
            order = order_of(records[: len(lists)])
            merge(out, records[: len(lists)], order)
            return tuple(np.bincount(owners[order[0]], minlength=len(lengths)).tolist())

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            own = slice(1, 1 + len(lists))
            merge(shadows[0], shadows[own], order_of(values[own]))
            unsure = np.concatenate(shadows[own], axis=-1).astype(bits_of(dtype))
            shadows[0][unsure.any(axis=-1)] = _UNDEFINED_RECORD

        # What it may leave as it was counts as read.
        return Effect((dst,), (*lists, dst) if stops else tuple(lists), compute, spread)

    def has_work(self, op: Vector) -> bool:
        return bool(sum(self._lengths(op)) and op.repeats)

    def work(self, op: Vector) -> tuple[int, int]:
        return 1, self._repeats(op) * ceil_div(sum(self._lengths(op)), RUN_RECORDS)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[:1]

    def _lengths(self, op: Vector) -> tuple[int, ...]:
        lengths: Any = op.options[0]
        if not 2 <= len(lengths) <= MAX_LISTS:
            message = f"{self.name} takes 2 to {MAX_LISTS} lists, not {len(lengths)}"
            raise fault(Kind.OPERAND, message, "merge more in several rounds")
        for length in lengths:
            require_range(self.name, "list length", length, MAX_LIST_RECORDS)
        return tuple(lengths)

    def _repeats(self, op: Vector) -> int:
        """The chip repeats only a whole merge of four equal lists that lie end to end."""
        lengths, first = self._lengths(op), op.operands[1].address
        regular = [(first + at * lengths[0] * RECORD_BYTES, lengths[0]) for at in range(MAX_LISTS)]
        given = [(each.address, n) for each, n in zip(op.operands[1:], lengths, strict=True)]
        return op.repeats if given == regular and not op.options[1] else 1
