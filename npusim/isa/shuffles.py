"""Vector opcodes that move elements between lanes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect
from npusim.isa.lanes import Box, Walk, stretches
from npusim.isa.lockstep import Lineup, Lockstep, looped_view, view_of
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import require_apart, window
from npusim.isa.vector import VectorOpcode
from npusim.isa.views import View
from npusim.soc import Soc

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
        if not dst.block_step:
            raise fault(Kind.RANGE, f"{self.name} is undefined with a block stride of 0")
        size = src.lane_step
        return [dst, Walk(src.start, 0, src.block_lanes, size, BLOCKS_PER_REPEAT * size)]

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        dst, src = (view_of(soc, op, box, position) for position in (0, 1))
        require_apart(self.name, dst, src)
        return moving(dst, (src,), np.copyto)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[:1]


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


@dataclass(frozen=True, eq=False)
class Interleave(VectorOpcode):
    """Operands: two destinations and two sources, all packed, of `count` elements each.

    The destinations together hold the sources' elements by turns. `undoes` is the way back, which
    also takes one source of twice the length.
    """

    undoes: bool = False

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        (op,) = ops
        count, dtype = op.count or 0, op.operands[0].dtype
        if count % 2 and len(op.operands) == 4:
            raise fault(Kind.ALIGNMENT, f"{self.name} needs an even count, not {count}")
        lengths = (count,) * 4 if len(op.operands) == 4 else (count, count, 2 * count)
        views = []
        for operand, length in zip(op.operands, lengths, strict=True):
            views.append(window(soc, operand, operand.address, [length], [dtype.itemsize]))
        require_apart(self.name, *views)
        require_apart(self.name, *views[1:])

        def move(*arrays: Array) -> None:
            first, second, *sources = (array.view(bits_of(dtype)) for array in arrays)
            mixed = np.concatenate(sources).reshape((-1, 2) if self.undoes else (2, -1)).T
            first[...], second[...] = mixed.reshape(2, -1)

        return Effect(tuple(views[:2]), tuple(views[2:]), move, lambda shadows, _: move(*shadows))

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[1:]
