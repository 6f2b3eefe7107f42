"""Vector opcodes that move elements between lanes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect, chained
from npusim.isa.lanes import Box, Walk, stretches
from npusim.isa.lockstep import Lineup, Lockstep, looped_view, view_of
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import Placed, require_aligned, require_apart, require_same_dtype, window
from npusim.isa.vector import VectorOpcode, require_support
from npusim.isa.views import View
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc
from npusim.soc.terms import FRACTAL_ROWS

# The first lane that each pattern keeps, and its period.
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}


def moving(dst: View, sources: tuple[View, ...], move: Callable[..., None]) -> Effect:
    """Values and undefinedness take the same way, bit for bit."""
    bits = bits_of(dst.dtype)

    def compute(*arrays: Array) -> None:
        move(*(array.view(bits) for array in arrays))

    return Effect((dst,), sources, compute, lambda shadows, _: move(*shadows))


@dataclass(frozen=True, eq=False)
class Brcb(Lockstep):
    """Operands: dst, src. Each of the packed elements of src fills a block."""

    def walks(self, op: Vector) -> list[Walk]:
        dst, src = super().walks(op)
        size = src.lane_step
        return [dst, Walk(src.start, 0, src.block_lanes, size, BLOCKS_PER_REPEAT * size)]

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        dst, src = (view_of(soc, op, box, position) for position in (0, 1))
        require_apart(self.name, dst, src)
        return moving(dst, (src,), np.copyto)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[:1]


@dataclass(frozen=True, eq=False)
class Gather(Lockstep):
    """Operands: dst, the table, and uint32 offsets in bytes. Option: the table's elements."""

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        dst, table, offsets = operands
        require_support(soc, self.name, dst.dtype, *operands)
        require_same_dtype(self.name, dst, table)
        if offsets.dtype not in (np.uint32, np.int32):
            message = f"gather takes uint32 offsets in bytes, not {offsets}"
            raise fault(Kind.OPERAND, message, buffer=offsets.name)

    def lanes(self, operands: Sequence[Placed]) -> int:
        return REPEAT_BYTES // operands[0].dtype.itemsize

    def require_alignment(self, op: Vector) -> None:
        """The table's address holds the instruction's base offset too."""
        dst, table, offsets = op.operands
        require_aligned(dst)
        require_aligned(table, table.dtype.itemsize)
        require_aligned(offsets)

    def walks(self, op: Vector) -> list[Walk]:
        dst, table, offsets = op.operands
        still = Walk(table.address, 0, self.lanes(op.operands), 0, 0)
        return [Walk.in_blocks(dst), still, Walk.in_blocks(offsets)]

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        dst, offsets = (view_of(soc, op, box, position) for position in (0, 2))
        itemsize, bits = dst.dtype.itemsize, bits_of(dst.dtype)
        table = window(soc, op.operands[1], box.starts[1], op.options[:1], [itemsize])  # type: ignore[arg-type]
        require_apart(self.name, dst, table, offsets)

        def indices(byte_offsets: Array) -> Array:
            byte_offsets = byte_offsets.view(np.uint32)
            if byte_offsets.max() >= table.nbytes or (byte_offsets & itemsize - 1).any():
                raise _bad_offset(table, offsets, byte_offsets.ravel())
            return np.asarray(byte_offsets >> itemsize.bit_length() - 1)

        def compute(out: Array, values: Array, byte_offsets: Array) -> None:
            out.view(bits)[...] = values.view(bits).take(indices(byte_offsets))

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            out, undefined, unsure = shadows
            if unsure.any():
                message = f"gather takes addresses from undefined elements of {offsets.name!r}"
                fix = "write every offset, or gather fewer elements"
                raise fault(Kind.UNDEFINED, message, fix, buffer=offsets.name)
            out[...] = undefined.take(indices(values[2]))

        return Effect((dst,), (table, offsets), compute, spread)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        """What the scattered reads lose in the banks is part of the measured rate."""
        return op.operands[:1]


def _bad_offset(src: View, offsets: View, values: Array) -> Exception:
    itemsize = src.dtype.itemsize
    outside = values >= src.size * itemsize
    index = int(np.argmax(outside if outside.any() else values % itemsize != 0))
    what = f"gather offset {values[index]}, element {index} of {offsets.name!r},"
    fix = f"offsets count bytes: multiples of {itemsize}, below {src.size * itemsize}"
    details = {"buffer": src.name, "elements": (int(values[index]) // itemsize,) * 2}
    if outside.any():
        return fault(Kind.RANGE, f"{what} lies outside {src}", fix, **details)
    return fault(Kind.ALIGNMENT, f"{what} falls inside an element of {src}", fix, **details)


def pattern_of(number: Hashable) -> tuple[int, int]:
    """The first lane that a pattern of `gather_mask` keeps, and its period."""
    if number not in _PATTERNS:
        fix = "1 keeps even lanes, 2 odd ones, 3 to 6 one lane in four, and 7 all"
        raise fault(Kind.OPERAND, f"gather_mask has no pattern {number!r}", fix)
    return _PATTERNS[number]


@dataclass(frozen=True, eq=False)
class GatherMask(Lockstep):
    """Operands: dst, src. Option: the pattern. It packs the active lanes that the pattern keeps."""

    _: KW_ONLY
    max_repeat_stride: int = MAX_WIDE_FIELD

    def walks(self, op: Vector) -> list[Walk]:
        dst, src = op.operands
        period, size = pattern_of(op.options[0])[1], dst.dtype.itemsize
        kept = self._kept_lanes(op, stretches(op, self.lanes(op.operands))[0].mask)
        return [Walk(dst.address, 0, period, size, kept * size), Walk.in_blocks(src)]

    def _kept_lanes(self, op: Vector, mask: int) -> int:
        first, period = pattern_of(op.options[0])
        return sum(mask >> lane & 1 for lane in range(first, mask.bit_length(), period))

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        (first, period), lanes = pattern_of(op.options[0]), self.lanes(op.operands)
        lineup = Lineup(op, walks, lanes, [1])
        kept = sum(each.repeats * self._kept_lanes(op, each.mask) for each in stretches(op, lanes))
        if not kept:
            return Effect(sources=lineup.views(soc, 1), spread=lambda *_: None)

        chosen: slice | list[int] = slice(first, None, period)
        if not (lineup.is_full or op.count):
            chosen = [
                lane for lane in range(first, lineup.shape[-1], period) if op.mask >> lane & 1
            ]

        def move(out: Array, *parts: Array) -> None:
            out[...] = lineup.gathered(parts, 0)[..., chosen].reshape(out.shape)

        result = looped_view(soc, op, 0, [kept], [op.operands[0].dtype.itemsize])
        return moving(result, lineup.views(soc, 1), move)

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        return None, op.operands[1]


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
