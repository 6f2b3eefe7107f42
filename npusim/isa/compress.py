"""GatherMask in full: it packs the elements that a row of bits, or a fixed pattern, keeps."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect
from npusim.isa.machine import MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import Placed, require_aligned, require_apart, require_same_dtype, window
from npusim.isa.shuffles import pattern_of
from npusim.isa.vector import VectorOpcode, require_support
from npusim.isa.views import View, ceil_div
from npusim.soc import BLOCK_BYTES, Soc


@dataclass(frozen=True, eq=False)
class Compress(VectorOpcode):
    """Operands: dst, src, and the bits unless a pattern chooses. It gives the number that it kept.

    Options: the lanes of each repeat, or None for 256 B; then the pattern, or with bits the
    elements that dst has room for. The bits' repeat stride is in blocks.
    """

    _: KW_ONLY
    max_repeats: int = MAX_WIDE_FIELD
    max_repeat_stride: int = MAX_WIDE_FIELD

    def row(self, options: Sequence[Hashable]) -> str:
        return "gather_mask"

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_support(soc, "gather_mask", operands[0].dtype, *operands)
        require_same_dtype("gather_mask", *operands[:2])

    def lanes(self, operands: Sequence[Placed]) -> int:
        return super().lanes(operands[:2])

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        (op,) = ops
        for operand in op.operands:
            require_aligned(operand)
        return self._by_bits(soc, op) if len(op.operands) == 3 else self._by_pattern(soc, op)

    def has_work(self, op: Vector) -> bool:
        return bool(op.repeats and self._width(op))

    def work(self, op: Vector) -> tuple[int, int]:
        return 1, op.repeats * ceil_div(self._width(op), self.lanes(op.operands))

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        return None, op.operands[1]

    def _width(self, op: Vector) -> int:
        width: Any = op.options[0]
        return self.lanes(op.operands) if width is None else int(width)

    def _views(self, soc: Soc, op: Vector, room: int) -> tuple[View, View]:
        dst, src = op.operands[:2]
        size, width = src.dtype.itemsize, self._width(op)
        run = width if src.block_stride == 1 else BLOCK_BYTES // size
        steps = src.repeat_stride * BLOCK_BYTES, src.block_stride * BLOCK_BYTES, size
        result = window(soc, dst, dst.address, [room], [size])
        source = window(soc, src, src.address, (op.repeats, ceil_div(width, run), run), steps)
        # Packing never overtakes a source that starts at the destination and moves on.
        if dst.address > src.address or (op.repeats > 1 and steps[0] < width * size):
            require_apart("gather_mask", result, source)
        return result, source

    def _by_pattern(self, soc: Soc, op: Vector) -> Effect:
        first, period = pattern_of(op.options[1])
        chosen, bits = slice(first, self._width(op), period), bits_of(op.operands[0].dtype)
        kept = op.repeats * len(range(first, self._width(op), period))
        result, source = self._views(soc, op, kept)

        def move(out: Array, values: Array) -> int:
            out.view(bits)[...] = values.reshape(op.repeats, -1)[:, chosen].ravel().view(bits)
            return kept

        return Effect((result,), (source,), move, lambda shadows, _: move(*shadows))

    def _by_bits(self, soc: Soc, op: Vector) -> Effect:
        width, room = self._width(op), op.options[1]
        assert isinstance(room, int)
        result, source = self._views(soc, op, min(room, op.repeats * width))
        operand, raw = op.operands[2]._replace(dtype=np.dtype(np.uint8)), bits_of(result.dtype)
        shape, steps = (op.repeats, ceil_div(width, 8)), (operand.repeat_stride * BLOCK_BYTES, 1)
        bits = window(soc, operand, operand.address, shape, steps)

        def unpacked(packed: Array) -> Array:
            return np.unpackbits(packed, axis=-1, count=width, bitorder="little").view(np.bool_)

        def move(out: Array, values: Array, packed: Array, *_: Array) -> int:
            kept = values.reshape(op.repeats, -1)[:, :width][unpacked(packed)]
            if kept.size > out.size:
                message = f"gather_mask keeps {kept.size:,} elements, too many for {result}"
                fix = "leave room for all that the bits may keep"
                raise fault(Kind.RANGE, message, fix, buffer=result.name)
            out.view(raw)[: kept.size] = kept.view(raw)
            return kept.size

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            if unpacked(shadows[2]).any():
                message = f"gather_mask chooses by undefined bits of {bits.name!r}"
                fix = "write a bit for every element, or pack fewer elements"
                raise fault(Kind.UNDEFINED, message, fix, buffer=bits.name)
            move(shadows[0], shadows[1], values[2])

        # What it may leave as it was counts as read.
        return Effect((result,), (source, bits, result), move, spread)
