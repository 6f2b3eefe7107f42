"""Vector instructions that move elements between lanes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction, Spread
from npusim.isa.repeats import BLOCKS_PER_REPEAT, FIELD_MAX, Repeats, Walk, lower
from npusim.isa.rules import require_aligned, require_apart, require_same_dtype, shape_mismatch
from npusim.isa.vector import require_legal_overlap, require_support, vector_instruction
from npusim.isa.views import View, ceil_div, runs
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc
from npusim.soc.terms import FRACTAL_ROWS


def _moving(move: Callable[[Array, Array], None]) -> tuple[Callable[..., None], Spread]:
    """Values and undefinedness take the same way, bit for bit."""

    def compute(dst: Array, src: Array) -> None:
        move(dst.view(bits_of(dst.dtype)), src.view(bits_of(src.dtype)))

    return compute, lambda shadows, _: move(*shadows)


def _require_contiguous(name: str, view: View) -> None:
    require_aligned(view)
    if runs(view)[0]:
        message = f"{name} needs {view} to be contiguous, but its strides are {view.strides} B"
        raise fault(Kind.OPERAND, message, "pass a flat buffer", buffer=view.name)


def brcb(soc: Soc, dst: View, src: View) -> Instruction | None:
    require_support(soc, "brcb", dst.dtype, dst, src)
    require_same_dtype("brcb", dst, src)
    lanes = BLOCK_BYTES // dst.dtype.itemsize
    if dst.size != src.size * lanes or (dst.ndim > 1 and dst.shape[-1] % lanes):
        message = f"brcb fills a block with each element of {src}, but the destination is {dst}"
        raise fault(Kind.OPERAND, message, f"give it the shape ({src.size}, {lanes})")
    if dst.size == 0:
        return None
    _require_contiguous("brcb", src)
    require_apart("brcb", dst, src)
    form = lower("brcb", dst)
    form = form._replace(instructions=max(form.instructions, ceil_div(form.repeats, FIELD_MAX)))

    def move(out: Array, values: Array) -> None:
        out[...] = values.repeat(lanes).reshape(out.shape)

    return vector_instruction(soc, "brcb", form, (dst, src), *_moving(move))


def gather(soc: Soc, dst: View, src: View, offsets: View) -> Instruction | None:
    require_support(soc, "gather", dst.dtype, dst, src, offsets)
    require_same_dtype("gather", dst, src)
    if offsets.dtype not in (np.uint32, np.int32):
        message = f"gather takes uint32 offsets in bytes, not {offsets}"
        raise fault(Kind.OPERAND, message, buffer=offsets.name)
    if dst.shape != offsets.shape:
        raise shape_mismatch("gather", dst, offsets)
    if dst.size == 0:
        return None
    _require_contiguous("gather", src)
    require_apart("gather", dst, src, offsets)
    itemsize, bits = dst.dtype.itemsize, bits_of(dst.dtype)

    def indices(byte_offsets: Array) -> Array:
        byte_offsets = byte_offsets.view(np.uint32)
        if byte_offsets.max() >= src.size * itemsize or (byte_offsets & itemsize - 1).any():
            raise _bad_offset(src, offsets, byte_offsets.ravel())
        return np.asarray(byte_offsets >> itemsize.bit_length() - 1)

    def compute(out: Array, table: Array, byte_offsets: Array) -> None:
        out.view(bits)[...] = table.view(bits).take(indices(byte_offsets))

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        out, table, unsure = shadows
        if unsure.any():
            message = f"gather takes addresses from undefined elements of {offsets.name!r}"
            fix = "write every offset, or gather fewer elements"
            raise fault(Kind.UNDEFINED, message, fix, buffer=offsets.name)
        out[...] = table.take(indices(values[2]))

    # What the scattered reads lose in the banks is part of the instruction's measured rate.
    form = lower("gather", dst)._replace(instructions=lower("gather", dst, offsets).instructions)
    return vector_instruction(soc, "gather", form, (dst, src, offsets), compute, spread)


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


def gather_mask(soc: Soc, dst: View, src: View, pattern: int) -> Instruction | None:
    require_support(soc, "gather_mask", dst.dtype, dst, src)
    require_same_dtype("gather_mask", dst, src)
    patterns = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
    if pattern not in patterns:
        fix = "1 keeps even lanes, 2 odd ones, 3 to 6 one lane in four, and 7 all"
        raise fault(Kind.OPERAND, f"gather_mask has no pattern {pattern!r}", fix)
    if src.size == 0:
        return None
    first, step = patterns[pattern]
    width = src.shape[-1] if src.ndim else 1
    kept = src.size // width * len(range(first, width, step))
    if dst.size != kept:
        message = f"gather_mask keeps {kept} elements of {src}, but the destination is {dst}"
        raise fault(Kind.OPERAND, message, "slice the destination", buffer=dst.name)
    if kept == 0:
        return None
    _require_contiguous("gather_mask", dst)
    require_legal_overlap("gather_mask", dst, src)
    form = lower("gather_mask", src)
    form = form._replace(walks=(form.walks[0]._replace(blocks=0), form.walks[0]))

    def move(out: Array, values: Array) -> None:
        out[...] = values.reshape(-1, width)[:, first::step].reshape(out.shape)

    return vector_instruction(soc, "gather_mask", form, (dst, src), *_moving(move))


def transpose(soc: Soc, dst: View, src: View) -> Instruction | None:
    """As TransDataTo5HD does it: 16 freely addressed blocks in and 16 out at each step."""
    require_support(soc, "transpose", dst.dtype, dst, src)
    require_same_dtype("transpose", dst, src)
    lanes = BLOCK_BYTES // dst.dtype.itemsize
    tile_rows = max(FRACTAL_ROWS, lanes)
    if src.ndim < 2 or dst.shape != (*src.shape[:-2], src.shape[-1], src.shape[-2]):
        message = f"transpose swaps the last two axes of {src}, but the destination is {dst}"
        raise fault(Kind.OPERAND, message)
    if dst.size == 0:
        return None
    *batch, rows, columns = src.shape
    if rows % tile_rows or columns % lanes:
        message = f"transpose works in tiles of {tile_rows} x {lanes}, which do not cover {src}"
        raise fault(Kind.ALIGNMENT, message, "pad it to whole tiles", buffer=src.name)
    for view in (dst, src):
        if view.strides[-1] != view.dtype.itemsize:
            raise fault(
                Kind.OPERAND, f"transpose needs contiguous rows in {view}", buffer=view.name
            )
        lower("transpose", view)
    if (dst.address, dst.shape[-2:], lanes) != (src.address, (lanes, lanes), FRACTAL_ROWS):
        require_apart("transpose", dst, src)
    shorter, longer = sorted((rows // tile_rows, columns // lanes))
    walks = tuple(
        Walk(view.address // BLOCK_BYTES, BLOCKS_PER_REPEAT, view.strides[-2] // BLOCK_BYTES, 1)
        for view in (dst, src)
    )
    count = math.prod(batch) * shorter * ceil_div(longer, FIELD_MAX)
    form = Repeats(count, src.size * src.dtype.itemsize // REPEAT_BYTES, walks)

    def move(out: Array, values: Array) -> None:
        out[...] = values.swapaxes(-1, -2)

    return vector_instruction(soc, "transpose", form, (dst, src), *_moving(move))
