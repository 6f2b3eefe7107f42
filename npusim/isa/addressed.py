"""Vector opcodes that take addresses from data: uint32 offsets, in bytes, into a table.

The table is an operand that stands still, and their option is the number of its elements.
"""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect
from npusim.isa.lanes import Box, Walk
from npusim.isa.lockstep import Lineup, Lockstep, view_of
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import (
    Placed,
    require_aligned,
    require_apart,
    require_indices,
    require_same_dtype,
    window,
)
from npusim.isa.vector import require_support
from npusim.isa.views import View
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc


class _Table:
    """Turns offsets into the indices of elements, and refuses those that the chip would miss."""

    def __init__(self, soc: Soc, op: Vector, position: int, unit_bytes: int) -> None:
        operand, size = op.operands[position], op.operands[position].dtype.itemsize
        self.view = window(soc, operand, operand.address, op.options[:1], [size])  # type: ignore[arg-type]
        self._name, self._offsets, self._unit_bytes = op.opcode, op.operands[2].name, unit_bytes
        self._reach_bytes, self._beyond = self.view.nbytes, f"lies outside {self.view}"
        narrow = soc.vector.narrow_gather_elements
        if narrow and unit_bytes <= 2 and narrow < self.view.size:
            self._reach_bytes = narrow * size
            self._beyond = (
                f"is past the {narrow:,} elements of {operand.dtype} that {soc.name} reaches"
            )

    def indices(self, offsets: Array, within: Array | int = 0) -> Array:
        offsets = offsets.view(np.uint32)
        if (
            offsets.max() > self._reach_bytes - self._unit_bytes
            or (offsets % self._unit_bytes).any()
        ):
            raise self._bad_offset(offsets.ravel())
        return np.asarray(offsets // self.view.dtype.itemsize + within)

    def require_defined(self, shadow: Array) -> None:
        if shadow.any():
            message = f"{self._name} takes addresses from undefined elements of {self._offsets!r}"
            fix = f"write every offset, or {self._name} fewer elements"
            raise fault(Kind.UNDEFINED, message, fix, buffer=self._offsets)

    def _bad_offset(self, offsets: Array) -> KernelError:
        view, unit = self.view, self._unit_bytes
        outside = offsets >= self._reach_bytes // unit * unit
        index = int(np.argmax(outside if outside.any() else offsets % unit != 0))
        what = f"{self._name} offset {offsets[index]}, element {index} of {self._offsets!r},"
        fix = f"offsets count bytes: multiples of {unit}, below {self._reach_bytes}"
        details = {
            "buffer": view.name,
            "elements": (int(offsets[index]) // view.dtype.itemsize,) * 2,
        }
        if outside.any():
            return fault(Kind.RANGE, f"{what} {self._beyond}", fix, **details)
        piece = "a block" if unit == BLOCK_BYTES else "an element"
        return fault(Kind.ALIGNMENT, f"{what} falls inside {piece} of {view}", fix, **details)


@dataclass(frozen=True, eq=False)
class _Addressed(Lockstep):
    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_support(soc, self.name, operands[0].dtype, *operands)
        require_same_dtype(self.name, *operands[:2])
        require_indices(self.name, operands[2], "offsets in bytes")

    def lanes(self, operands: Sequence[Placed]) -> int:
        return REPEAT_BYTES // operands[0].dtype.itemsize

    def require_alignment(self, op: Vector) -> None:
        """The table's address holds the base offset too, so `walks` checks each operand."""

    def still(self, table: Operand) -> Walk:
        return Walk(table.address, 0, self.lanes([table]), 0, 0)


@dataclass(frozen=True, eq=False)
class Gather(_Addressed):
    """Operands: dst, the table, and an offset for each lane."""

    _: KW_ONLY
    max_repeat_stride: int = MAX_WIDE_FIELD

    def walks(self, op: Vector) -> list[Walk]:
        dst, table, offsets = op.operands
        require_aligned(dst)
        require_aligned(table, table.dtype.itemsize)
        require_aligned(offsets)
        return [Walk.in_blocks(dst), self.still(table), Walk.in_blocks(offsets)]

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        dst, offsets = (view_of(soc, op, box, position) for position in (0, 2))
        return self.gathering(dst, _Table(soc, op, 1, dst.dtype.itemsize), offsets, 0)

    def gathering(self, dst: View, table: _Table, offsets: View, within: Array | int) -> Effect:
        require_apart(self.name, dst, table.view, offsets)
        bits = bits_of(dst.dtype)

        def compute(out: Array, values: Array, byte_offsets: Array) -> None:
            out.view(bits)[...] = values.view(bits).take(table.indices(byte_offsets, within))

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            table.require_defined(shadows[2])
            shadows[0][...] = shadows[1].take(table.indices(values[2], within))

        return Effect((dst,), (table.view, offsets), compute, spread)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        """What the scattered reads lose in the banks is part of the measured rate."""
        return op.operands[:1]


@dataclass(frozen=True, eq=False)
class GatherBlocks(Gather):
    """Operands: dst, the table, and a packed offset for each block. It has no mask."""

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        (dst, table, offsets), size = op.operands, op.operands[0].dtype.itemsize
        require_aligned(table)
        shape = op.repeats, BLOCKS_PER_REPEAT
        steps = walks[0].repeat_step, walks[0].block_step, size
        result = window(soc, dst, dst.address, (*shape, BLOCK_BYTES // size), steps)
        starts = window(soc, offsets, offsets.address, (*shape, 1), (BLOCK_BYTES, 4, 4))
        within = np.arange(BLOCK_BYTES // size)
        return self.gathering(result, _Table(soc, op, 1, BLOCK_BYTES), starts, within)

    def walks(self, op: Vector) -> list[Walk]:
        dst, table, offsets = super().walks(op)
        each_block = Walk(offsets.start, 0, dst.block_lanes, 4, BLOCK_BYTES)
        return [dst._replace(block_step=dst.block_step or BLOCK_BYTES), table, each_block]


@dataclass(frozen=True, eq=False)
class Scatter(_Addressed):
    """Operands: the table, src, and an offset for each lane. No two offsets may be the same."""

    def walks(self, op: Vector) -> list[Walk]:
        table, src, offsets = op.operands
        require_aligned(table, table.dtype.itemsize)
        require_aligned(src)
        require_aligned(offsets)
        return [self.still(table), Walk.in_blocks(src), Walk.in_blocks(offsets)]

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect:
        table = _Table(soc, op, 0, op.operands[0].dtype.itemsize)
        lineup = Lineup(op, walks, self.lanes(op.operands), [1, 2])
        sources, parts = (*lineup.views(soc, 1), *lineup.views(soc, 2)), len(lineup)
        require_apart(self.name, table.view, *sources)
        bits = bits_of(table.view.dtype)

        def flat(arrays: Sequence[Array], first: int) -> Array:
            return np.concatenate([array.ravel() for array in arrays[first : first + parts]])

        def compute(*arrays: Array) -> None:
            indices = table.indices(flat(arrays, 1 + parts))
            self._require_distinct(op, indices)
            arrays[0].view(bits)[indices] = flat(arrays, 1).view(bits)

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            table.require_defined(flat(shadows, 1 + parts))
            shadows[0][table.indices(flat(values, 1 + parts))] = flat(shadows, 1)

        # What it may leave as it was counts as read.
        return Effect((table.view,), (*sources, table.view), compute, spread)

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        return None, op.operands[1]

    def _require_distinct(self, op: Vector, indices: Array) -> None:
        if (hits := np.bincount(indices)).max() > 1:
            element, name = int(hits.argmax()), op.operands[0].name
            message = f"{self.name} writes element {element} of {name!r} {hits.max()} times"
            fix = "the chip does not say which write wins; give each lane an offset of its own"
            raise fault(Kind.OVERLAP, message, fix, buffer=name, elements=(element, element))
