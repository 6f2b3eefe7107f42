"""Vector opcodes that convert on the way: narrowing arithmetic, quantisation and packed int4."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array, DType, is_float, name_of
from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa import arithmetic
from npusim.isa.arithmetic import Meaning
from npusim.isa.elementwise import Lanewise
from npusim.isa.formats import paired
from npusim.isa.instruction import Effect, mark
from npusim.isa.lanes import Box, Walk
from npusim.isa.lockstep import Lockstep, view_of
from npusim.isa.machine import Operand, Vector
from npusim.isa.rounding import convert
from npusim.isa.rules import Placed, require_same_dtype, window
from npusim.isa.vector import require_support
from npusim.soc import BLOCK_BYTES, RoundMode, Soc

_INT4_MIN, _INT4_MAX = -8, 7


def require_conversion(soc: Soc, name: str, dst: Placed, *sources: Placed) -> None:
    require_support(soc, name, None, dst, *sources)
    require_same_dtype(name, *sources)
    converts, src = soc.vector.ops[name].converts, sources[0]
    if name_of(dst.dtype) not in converts.get(name_of(src.dtype), ()):
        pairs = ", ".join(f"{each} to {' or '.join(to)}" for each, to in converts.items())
        message = f"{name} on {soc.name} converts {pairs}, but not {src.dtype} to {dst.dtype}"
        raise fault(Kind.UNSUPPORTED, message, "compute and cast in two steps")


@dataclass(frozen=True, eq=False)
class Converting(Lanewise):
    """Its destination has a dtype of its own. An integer there always saturates."""

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_conversion(soc, self.name, *operands)

    def meaning_on(self, soc: Soc, op: Vector) -> Meaning:
        return super().meaning_on(soc, op) if is_float(op.operands[0].dtype) else self.meaning


@dataclass(frozen=True, eq=False)
class Dequantizing(Converting):
    """Its scalar is the scale, a float16."""

    takes_scalar: bool = True

    def scalar_dtype(self, operands: Sequence[Placed]) -> DType:
        return operands[0].dtype


def narrowed(meaning: Meaning, mode: RoundMode = RoundMode.RINT) -> Meaning:
    """A result in the sources' dtype, and then a cast."""
    saturated = arithmetic.saturating(meaning)

    def converted(*sources: Array, out: Array) -> None:
        result = np.empty(out.shape, sources[0].dtype)
        (meaning if is_float(result.dtype) else saturated)(*sources, out=result)
        out[...] = convert(result, out.dtype, mode, saturate=not is_float(out.dtype))

    return converted


def dequantize(x: Array, scale: Array, *, out: Array) -> None:
    out[...] = x.astype(np.float32) * np.float32(scale)


def add_dequantize_relu(a: Array, b: Array, scale: Array, *, out: Array) -> None:
    dequantize(a + b, scale, out=out)
    arithmetic.relu(out, out=out)


@dataclass(frozen=True, eq=False)
class Requantize(Lockstep):
    """Operands: an 8-bit dst and an int16 src. Option: whether it writes the blocks' high halves.

    A block of src fills half a block of dst. The scalar is the DEQSCALE register, a uint64. In its
    place a third operand may hold 16 such words, one for each lane of a block.
    """

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        require_conversion(soc, self.name, *operands[:2])

    def lanes(self, operands: Sequence[Placed]) -> int:
        return super().lanes(operands[:2])

    def walks(self, op: Vector) -> list[Walk]:
        dst, src, *table = super().walks(op)
        half = BLOCK_BYTES // 2
        return [
            dst._replace(start=dst.start + half * bool(op.options[0]), block_lanes=half),
            src,
            *(each._replace(block_lanes=half, block_step=0, repeat_step=0) for each in table),
        ]

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        dst, *sources = (view_of(soc, op, box, at) for at in range(len(op.operands)))
        return Effect((dst,), tuple(sources), _requantize)

    def in_banks(self, op: Vector) -> Sequence[Operand]:
        return op.operands[:2]


def _requantize(out: Array, x: Array, register: Array) -> None:
    """Bits 13 to 31 are the top of a float32 scale, 37 to 45 an offset, and 46 says signed."""
    words = np.asarray(register, np.uint64)
    scale = (words & 0xFFFF_E000).astype(np.uint32).view(np.float32)
    offset = ((words >> 37 & 0x1FF).astype(np.int16) ^ 0x100) - 0x100
    least = (words >> 46 & 1).astype(np.int16) * -128
    exact = np.nan_to_num(x.astype(np.float64) * scale + offset)
    out[...] = np.clip(np.rint(exact), least, least + 255).astype(np.int16).astype(out.dtype)


@dataclass(frozen=True, eq=False)
class Int4Cast(Lockstep):
    """Operands: dst, src. The one at `packed_at` has bytes of two int4, the first in the low bits.

    Lanes are those of the other, and go in pairs. Packing saturates, and has a rounding mode or
    None as its option.
    """

    packed_at: int

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        packed, wide = operands[self.packed_at], operands[1 - self.packed_at]
        require_support(soc, self.name, wide.dtype, *operands)
        if packed.dtype not in (np.uint8, np.int8):
            message = f"{self.name} keeps two int4 in each uint8 or int8, but got {packed}"
            raise fault(Kind.OPERAND, message, buffer=packed.name)

    def walks(self, op: Vector) -> list[Walk]:
        lanes = self.lanes(op.operands)
        even_lanes = ((1 << lanes) - 1) // 3
        if op.count % 2 if op.count else (op.mask ^ op.mask >> 1) & even_lanes:
            message = f"{self.name} needs its elements in pairs, since two int4 share a byte"
            raise fault(Kind.ALIGNMENT, message, "use an even count or mask")
        walks = super().walks(op)
        start, _, block_lanes, block_step, repeat_step, _ = walks[self.packed_at]
        walks[self.packed_at] = Walk(
            2 * start, 1, 2 * block_lanes, 2 * block_step, 2 * repeat_step, 2
        )
        return walks

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        at = self.packed_at
        shape = *box.shape[:-1], box.shape[-1] // 2
        strides = *(stride // 2 for stride in box.strides(at)[:-1]), 1
        operand = op.operands[at]._replace(dtype=np.dtype(np.uint8))
        packed = window(soc, operand, box.starts[at] // 2, shape, strides)
        wide = view_of(soc, op, box, 1 - at)
        if at:
            return Effect((wide,), (packed,), _unpack, _spread_unpacked)
        mode = _int4_rounding(self.name, op.options[0])

        def pack(out: Array, values: Array) -> None:
            whole = convert(values, np.dtype(np.int8), mode, saturate=True)
            out[...] = paired(np.clip(whole, _INT4_MIN, _INT4_MAX).view(np.uint8) & 0xF)

        return Effect((packed,), (wide,), pack, _spread_packed)


def _int4_rounding(name: str, mode: Hashable) -> RoundMode:
    rounding = member(RoundMode, str(mode or "rint").lower().removeprefix("cast_"), "rounding mode")
    if rounding is RoundMode.ODD:
        raise fault(Kind.UNSUPPORTED, f"{name} has no mode {rounding}")
    return rounding


def _unpack(out: Array, packed: Array) -> None:
    signed = packed.view(np.int8)
    out[..., 0::2], out[..., 1::2] = signed << 4 >> 4, signed >> 4


def _spread_packed(shadows: Sequence[Array], _: Sequence[Array]) -> None:
    shadows[0][...] = paired((shadows[1] != 0) * np.uint8(0xF))


def _spread_unpacked(shadows: Sequence[Array], _: Sequence[Array]) -> None:
    out, packed = shadows
    mark(out[..., 0::2], packed & 0xF != 0)
    mark(out[..., 1::2], packed >> 4 != 0)
