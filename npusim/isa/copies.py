"""Copies that keep the layout: by bursts, and element by element."""

import math
from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect, Instruction, assign, garbage, mark, spread_unchanged
from npusim.isa.machine import (
    MAX_BURST_BYTES,
    MAX_BURSTS,
    MAX_GAP_BYTES,
    MAX_ND_AXES,
    MAX_PADDING,
    MAX_WIDE_FIELD,
    Copy,
    Filler,
    NdCopy,
    Operand,
)
from npusim.isa.rules import along, require_aligned, require_range, require_same_dtype, window
from npusim.isa.transfers import Work, path_between, transfer
from npusim.isa.views import Axis, Footprint, View, footprint, round_up
from npusim.soc import BLOCK_BYTES, Memory, Soc


def copy_bursts(soc: Soc, op: Copy, label: str = "") -> Instruction | None:
    """With `Filler.SCALAR`, each use brings the filler as a scalar."""
    _require_fields(soc, op)
    turns, size = math.prod(loop.length for loop in op.loops), op.dst.dtype.itemsize
    if not turns * op.bursts * op.burst_bytes:
        return None
    padded_bytes = op.left_pad_bytes + op.burst_bytes + op.right_pad_bytes
    dst_bytes, src_bytes = _room(op.dst, padded_bytes), _room(op.src, op.burst_bytes)
    if op.compact:
        dst_bytes = src_bytes = op.burst_bytes
    bursts = Axis(op.bursts, (dst_bytes + op.dst_gap_bytes, src_bytes + op.src_gap_bytes))
    outer = [axis for axis in (*op.loops, bursts) if axis.length != 1]
    dst = along(soc, op.dst, [*outer, Axis(dst_bytes // size, (size, size))], 0)
    src = along(soc, op.src, [*outer, Axis(op.burst_bytes // size, (size, size))], 1)
    if op.compact and op.dst.memory is not Memory.GM:
        rows = [(length, steps[0]) for length, steps in op.loops]
        effect = _with_tails(
            soc, op.dst, dst, src, Footprint(op.bursts * dst_bytes, tuple(rows)), op.filler
        )
    elif dst_bytes == op.burst_bytes:
        compute = (
            (lambda out, values, _: assign(out, values)) if op.filler is Filler.SCALAR else assign
        )
        effect = Effect((dst,), (src,), compute, spread_unchanged)
    else:
        effect = _with_padding(dst, src, op.left_pad_bytes // size, op.filler)
    work = Work(turns * op.pieces, turns * op.bursts, op.burst_bytes)
    return _checking_filler(transfer(soc, "copy", effect, work, label, op.l2, op.atomic), op)


def _checking_filler(copy: Instruction, op: Copy | NdCopy) -> Instruction:
    def require_zero(filler: Array) -> None:
        if filler != 0:
            message = f"a copy pads 64-bit elements only with 0, not with {filler}"
            raise fault(
                Kind.OPERAND, message, "pad with 0, and fill in the rest with a vector call"
            )

    if op.filler is Filler.SCALAR and op.dst.dtype.itemsize == 8:
        copy.check_scalar = require_zero
    return copy


def _room(operand: Operand, nbytes: int) -> int:
    return nbytes if operand.memory is Memory.GM else round_up(nbytes, BLOCK_BYTES)


def _require_fields(soc: Soc, op: Copy) -> None:
    if not path_between(soc, op.dst, op.src).compact and op.compact:
        message = f"{soc.name} has no compact copy from {op.src.memory} to {op.dst.memory}"
        raise fault(Kind.UNSUPPORTED, message, "start each burst on a block of its own")
    require_same_dtype("copy", op.dst, op.src)
    require_range("copy", "burst count", op.bursts, op.pieces * MAX_BURSTS)
    require_range("copy", "burst length", op.burst_bytes, op.pieces * MAX_BURST_BYTES)
    for pad_bytes in (op.left_pad_bytes, op.right_pad_bytes):
        require_range("copy", "padding", pad_bytes // op.dst.dtype.itemsize, MAX_PADDING)
        if pad_bytes and op.dst.memory is Memory.GM:
            raise fault(Kind.OPERAND, "a copy to GM cannot pad")
    for operand, gap_bytes in ((op.dst, op.dst_gap_bytes), (op.src, op.src_gap_bytes)):
        if operand.memory is not Memory.GM:
            require_aligned(operand)
            require_range("copy", "gap in blocks", gap_bytes // BLOCK_BYTES, MAX_WIDE_FIELD)
        require_range("copy", "gap in bytes", gap_bytes, MAX_GAP_BYTES)
    if op.burst_bytes % op.dst.dtype.itemsize:
        message = f"a burst of {op.burst_bytes} B is no whole number of {op.dst.dtype} elements"
        raise fault(Kind.ALIGNMENT, message, "the length counts bytes", buffer=op.dst.name)


def _with_padding(dst: View, src: View, left: int, filler: Filler) -> Effect:
    stop, junk = left + src.shape[-1], garbage(dst.dtype)

    def place(out: Array, values: Array, padding: object) -> None:
        out[..., left:stop] = values
        out[..., stop:] = padding
        if left:
            out[..., :left] = padding

    def compute(out: Array, values: Array, scalar: Array = junk) -> None:
        place(out, values, values[..., :1] if filler is Filler.FIRST else scalar)

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        out, values = shadows
        padding = ~out.dtype.type(0) if filler is Filler.UNDEFINED else 0
        place(out, values, values[..., :1] if filler is Filler.FIRST else padding)

    return Effect((dst,), (src,), compute, spread, filler is Filler.UNDEFINED)


def copy_elements(soc: Soc, op: NdCopy, label: str = "") -> Instruction | None:
    """The rest of each row's last block gets the filler."""
    if path_between(soc, op.dst, op.src).element_cycles is None:
        message = f"{soc.name} has no copy from {op.src.memory} that places elements one by one"
        raise fault(Kind.UNSUPPORTED, message, "copy rows, and rearrange them in UB")
    require_same_dtype("copy", op.dst, op.src)
    require_range("copy", "number of axes", len(op.axes), MAX_ND_AXES)
    require_aligned(op.dst)
    axes = *op.loops, *op.axes
    pads = ((0, 0),) * (len(axes) - len(op.pads)) + op.pads
    padded = [Axis(n + sum(pad), steps) for (n, steps), pad in zip(axes, pads, strict=True)]
    dst, src = along(soc, op.dst, padded, 0), along(soc, op.src, axes, 1)
    if not src.size:
        return None
    if op.pads:
        effect = _with_borders(dst, src, pads, op.filler)
    else:
        effect = _with_tails(soc, op.dst, dst, src, footprint(dst), op.filler)
    work = Work(math.prod(loop.length for loop in op.loops), 1, dst.nbytes, dst.size)
    return _checking_filler(transfer(soc, "copy", effect, work, label, op.l2), op)


def _with_borders(dst: View, src: View, pads: Sequence[tuple[int, int]], filler: Filler) -> Effect:
    inner = tuple(slice(before, before + n) for (before, _), n in zip(pads, src.shape, strict=True))

    def place(out: Array, values: Array, scalar: Array | int = 0) -> None:
        if filler is Filler.FIRST:
            out[...] = np.pad(values, pads, "edge")
        else:
            out[...] = scalar
            out[inner] = values

    return Effect((dst,), (src,), place, lambda shadows, _: place(*shadows))


def _with_tails(
    soc: Soc, start: Operand, dst: View, src: View, written: Footprint, filler: Filler
) -> Effect:
    """A plain move, and the filler from the end of each written row to the end of its block."""
    size = dst.dtype.itemsize
    row_bytes, rows = written
    tails: tuple[View, ...] = ()
    if row_bytes % BLOCK_BYTES and not any(stride % BLOCK_BYTES for _, stride in rows):
        shape, strides = zip(*rows, (-row_bytes % BLOCK_BYTES // size, size), strict=True)
        tails = (window(soc, start, dst.address + row_bytes, shape, strides),)
    junk, is_undefined = garbage(dst.dtype), filler is Filler.UNDEFINED

    def compute(out: Array, *rest: Array) -> None:
        out[...] = rest[len(tails)]
        if tails:
            rest[0][...] = junk if is_undefined else rest[-1]

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        shadows[0][...] = shadows[-1]
        if tails:
            mark(shadows[1], is_undefined)

    return Effect((dst, *tails), (src,), compute, spread, bool(tails) and is_undefined)
