"""Vector opcodes that turn tiles."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of
from npusim.isa.instruction import Effect, chained
from npusim.isa.lockstep import looped_view
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import illegal_overlap, require_apart, window
from npusim.isa.shuffles import moving
from npusim.isa.vector import VectorOpcode
from npusim.isa.views import View
from npusim.soc import BLOCK_BYTES, Soc
from npusim.soc.terms import FRACTAL_ROWS


def tile_shape(dtype: DType) -> tuple[int, int]:
    """The rows and columns that one step of `transpose` takes."""
    columns = BLOCK_BYTES // dtype.itemsize
    return max(FRACTAL_ROWS, columns), columns


@dataclass(frozen=True, eq=False)
class Transpose(VectorOpcode):
    """Operands: dst, src. Each repeat turns one tile, whose rows are a block stride apart."""

    _: KW_ONLY
    max_repeat_stride: int = MAX_WIDE_FIELD

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        return chained([self._on_op(soc, op) for op in ops])

    def _on_op(self, soc: Soc, op: Vector) -> Effect:
        rows, columns = tile_shape(op.operands[0].dtype)
        views = []
        for position, shape in enumerate([(columns, rows), (rows, columns)]):
            operand = op.operands[position]
            steps = operand.repeat_stride * BLOCK_BYTES, operand.block_stride * BLOCK_BYTES
            strides = *steps, operand.dtype.itemsize
            views.append(looped_view(soc, op, position, (op.repeats, *shape), strides))
        dst, src = views
        if (dst.address, dst.strides, columns) != (src.address, src.strides, FRACTAL_ROWS):
            require_apart(self.name, dst, src)
        return moving(dst, (src,), lambda out, values: np.copyto(out, values.swapaxes(-1, -2)))

    def work(self, op: Vector) -> tuple[int, int]:
        rows, _ = tile_shape(op.operands[0].dtype)
        return op.pieces, op.repeats * rows // BLOCKS_PER_REPEAT

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        """The rows of a tile decide, not where the next tile lies."""
        return [operand._replace(repeat_stride=1) for operand in op.operands]


@dataclass(frozen=True, eq=False)
class TransposeBlocks(VectorOpcode):
    """TransDataTo5HD. Operands: 16 blocks to write, and 16 to read, which make a tile's rows.

    Each side moves on by the repeat stride of its first operand; a single repeat starts one stride
    in. Of 8-bit data it takes half blocks. Options: whether those are dst's and src's high halves.
    """

    _: KW_ONLY
    max_repeat_stride: int = MAX_WIDE_FIELD

    def row(self, options: Sequence[Hashable]) -> str:
        return "transpose"

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        (op,) = ops
        dsts, srcs = self._side(soc, op, 0), self._side(soc, op, 1)
        wrote, read = _blocks(dsts), _blocks(srcs)
        first_write = np.full(max(wrote.max(), read.max()) + 1, op.repeats)
        turns = np.arange(op.repeats)[:, None]
        np.minimum.at(first_write, wrote, turns)
        if (stale := np.argwhere(first_write[read] < turns)).size:
            turn, row = stale[0]
            dst = dsts[np.argwhere(wrote == read[turn, row])[0, 1]]
            rule = "no repeat may read what an earlier one wrote"
            raise illegal_overlap(self.name, dst, srcs[row], rule)
        is_rewritten = np.unique(wrote).size < wrote.size
        in_order = range(op.repeats) if is_rewritten else [slice(None)]
        bits = bits_of(dsts[0].dtype)

        def move(*arrays: Array) -> None:
            columns = np.stack(arrays[FRACTAL_ROWS:], axis=-1).view(bits)
            blocks = columns.reshape(op.repeats, FRACTAL_ROWS, -1)
            for turn in in_order:
                for row, out in enumerate(arrays[:FRACTAL_ROWS]):
                    out.view(bits)[turn] = blocks[turn, row]

        return Effect(dsts, srcs, move, lambda shadows, _: move(*shadows))

    def work(self, op: Vector) -> tuple[int, int]:
        return op.pieces, op.repeats * min(2, op.operands[0].dtype.itemsize)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        """The distance between the first two rows stands for all."""
        return [
            first._replace(
                block_stride=abs(second.address - first.address) // BLOCK_BYTES, repeat_stride=1
            )
            for first, second in (op.operands[:2], op.operands[FRACTAL_ROWS:][:2])
        ]

    def _side(self, soc: Soc, op: Vector, side: int) -> tuple[View, ...]:
        operands = op.operands[side * FRACTAL_ROWS :][:FRACTAL_ROWS]
        size, step = operands[0].dtype.itemsize, operands[0].repeat_stride * BLOCK_BYTES
        start = step * (op.repeats == 1) + BLOCK_BYTES // 2 * (size == 1 and bool(op.options[side]))
        shape = op.repeats, min(FRACTAL_ROWS, BLOCK_BYTES // size)
        return tuple(
            window(soc, each, each.address + start, shape, (step, size)) for each in operands
        )


def _blocks(rows: Sequence[View]) -> Array:
    """For each repeat, the block of each row."""
    steps = np.arange(rows[0].shape[0]) * rows[0].strides[0]
    return np.asarray(np.add.outer(steps, [row.address for row in rows]) // BLOCK_BYTES)
