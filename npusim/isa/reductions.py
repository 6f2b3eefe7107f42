"""Reductions, which combine neighbours in a tree and round at every level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction, mark
from npusim.isa.repeats import FIELD_MAX, Repeats, lower
from npusim.isa.rules import require_aligned, require_same_dtype
from npusim.isa.vector import require_legal_overlap, require_support, vector_instruction
from npusim.isa.views import View, ceil_div, runs
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc


def tree(combine: np.ufunc, values: Array, lanes: int) -> Array:
    """One result for each `lanes` elements of the last axis; `lanes` is a power of two."""
    while lanes > 1 and values.shape[-1] > 1:
        merged = values[..., 0::2].copy()
        paired = merged[..., : values.shape[-1] // 2]
        combine(paired, values[..., 1::2], out=paired)
        values, lanes = merged, lanes // 2
    return values


@dataclass(frozen=True, eq=False)
class Reduction:
    """One result for each group of a row: each repeat, block or pair, or else the whole row."""

    group: str
    operation: str
    combine: np.ufunc

    @property
    def name(self) -> str:
        return f"{self.group}_reduce_{self.operation}".removeprefix("row_")

    def __call__(self, soc: Soc, dst: View, src: View) -> Instruction | None:
        table_row = f"whole_reduce_{self.operation}" if self.group == "row" else self.name
        require_support(soc, table_row, src.dtype, dst, src)
        require_same_dtype(self.name, dst, src)
        if src.size == 0:
            return None
        itemsize = src.dtype.itemsize
        width = src.shape[-1] if src.ndim else 1
        rows = src.size // width
        lanes = {"pair": 2 * itemsize, "block": BLOCK_BYTES}.get(
            self.group, REPEAT_BYTES
        ) // itemsize
        results = 1 if self.group == "row" else ceil_div(width, lanes)
        self._require_destination(dst, src, rows * results, lanes)
        require_legal_overlap(self.name, dst, src)

        def reduce(combine: np.ufunc, values: Array) -> Array:
            partial = tree(combine, values.reshape(rows, width), lanes)
            # The vendor's routine takes the results of the repeats one after another.
            return combine.accumulate(partial, 1, partial.dtype)[:, -1] if results == 1 else partial

        def compute(out: Array, values: Array) -> None:
            out[...] = reduce(self.combine, values).reshape(out.shape)

        def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
            mark(shadows[0], reduce(np.logical_or, shadows[1] != 0).reshape(shadows[0].shape))

        form = self._lower(src, rows, width, lanes)
        return vector_instruction(
            soc, self.name, form, (dst, src), compute, spread, priced_as=table_row
        )

    def _require_destination(self, dst: View, src: View, results: int, lanes: int) -> None:
        if dst.size != results:
            message = f"{self.name} of {src} has {results} results, but the destination is {dst}"
            raise fault(Kind.OPERAND, message, "slice the destination", buffer=dst.name)
        if self.group in ("block", "pair"):
            require_aligned(dst, min(BLOCK_BYTES, REPEAT_BYTES // lanes))
            if dst.ndim and dst.shape[-1] > 1 and dst.strides[-1] != dst.dtype.itemsize:
                message = f"{self.name} packs its results, but {dst} is not contiguous"
                raise fault(Kind.OPERAND, message, buffer=dst.name)

    def _lower(self, src: View, rows: int, width: int, lanes: int) -> Repeats:
        form = lower(self.name, src)
        per_row = ceil_div(width * src.dtype.itemsize, REPEAT_BYTES)
        loops, run = runs(src)
        if rows > 1 and width > 1 and (run < width or src.strides[-2] % BLOCK_BYTES):
            message = f"{self.name} needs the rows of {src} to start on {BLOCK_BYTES} B"
            raise fault(
                Kind.ALIGNMENT, message, "pad the rows, as core.buffer does", buffer=src.name
            )
        packs_rows = self.group in ("block", "pair") and (width % lanes == 0 or width < lanes)
        repeats = form.repeats if packs_rows else rows * per_row
        batches = math.prod(loop.length for loop in loops[:-1])
        count = max(form.instructions, ceil_div(repeats, FIELD_MAX), batches)
        if self.group == "row" and per_row > 1:
            # Each row takes a pass over its repeats, and a second one over their results.
            count, repeats = 2 * rows, repeats + rows * ceil_div(per_row, lanes)
        return Repeats(count, repeats, (form.walks[0]._replace(blocks=0), form.walks[0]))
