"""The instructions that fill the cube's memories."""

import numpy as np

from npusim.ascendc.decoding.bursts import Ends, Lowerings, by_bursts, moved
from npusim.ascendc.lacking import lacked
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.formats import FORMATS, PLAIN
from npusim.isa.fractal_loads import fractals_in_square
from npusim.isa.fractals import FRACTAL_BYTES
from npusim.isa.machine import (
    MAX_REPEATS,
    MAX_WIDE_FIELD,
    Copy,
    Fill,
    Form,
    FractalLoad,
    ImageLoad,
    Operand,
    Side,
    Slide,
    Stretch,
)
from npusim.isa.rules import require_range
from npusim.isa.side_data import side_address
from npusim.isa.views import Axis, ceil_div
from npusim.soc import BLOCK_BYTES, Memory
from npusim.soc.terms import FRACTAL_ROWS

LOWER = Lowerings()
_MAX_SIGNED_FIELD = 32_767
_INDEX_BYTES = FRACTAL_BYTES // 4  # Of one fractal.
_LARGEST_IN_SLIDE = Slide(_MAX_SIGNED_FIELD, 255, 255, 511, 63, 255)


def _per_byte(call: Ends) -> int:
    return FORMATS.get(call.format, PLAIN).per_element


def _square_fractals(call: Ends) -> int:
    return fractals_in_square(8 * call.dst.dtype.itemsize // _per_byte(call))


def _require_fields(name: str, largest: int, **fields: int) -> None:
    for field, value in fields.items():
        require_range(name, field, value, largest)


def _fractals(call: Ends, first: int, repeats: Axis, backwards: int) -> FractalLoad:
    if backwards:
        first -= max(0, repeats.length - 1) * repeats.strides[1]
    src = moved(call.src, first * FRACTAL_BYTES)
    return FractalLoad(call.dst, src, (repeats,), None, _per_byte(call) > 1, bool(backwards))


@LOWER.named("LoadData")
def _load(call: Ends, first: int, repeats: int, stride: int, gap: int, *options: int) -> list[Form]:
    transposes, backwards = options
    _require_fields("LoadData", MAX_WIDE_FIELD, startIndex=first, srcStride=stride, dstGap=gap)
    form = _fractals(call, first, Axis(repeats, (gap + 1, stride)), backwards)
    if transposes and _square_fractals(call) > 1:
        message = f"LoadData transposes only 16-bit elements, not {call.src}"
        raise fault(Kind.UNSUPPORTED, message, "use LoadDataWithTranspose", buffer=call.src.name)
    return [
        form._replace(square=(1, 1)) if transposes and call.dst.memory is not Memory.L1 else form
    ]


@LOWER.named("LoadDataWithTranspose")
def _load_squares(
    call: Ends, first: int, repeats: int, stride: int, gap: int, *rest: int
) -> list[Form]:
    """The 950's second form counts fractals, not squares, and has a gap within the source's."""
    gap_within, backwards, *source_gap = rest
    fields = {"startIndex": first, "srcStride": stride, "dstGap": gap, "dstFracGap": gap_within}
    _require_fields("LoadDataWithTranspose", MAX_WIDE_FIELD, **fields)
    unit = 1 if source_gap else _square_fractals(call)
    form = _fractals(call, first * unit, Axis(repeats, (gap + 1, stride * unit)), backwards)
    return [form._replace(square=(gap_within + 1, sum(source_gap) + 1))]


@LOWER.named("LoadData of a matrix")
def _load_matrix(
    call: Ends, row: int, column: int, down: int, across: int, *rest: int
) -> list[Form]:
    """Both sides are in Nz, and all counts are in fractals."""
    src_stride, dst_stride, transposes = rest
    _require_fields("LoadData", MAX_REPEATS, mStep=down, kStep=across)
    _require_fields("LoadData", MAX_WIDE_FIELD, mStartPosition=row, kStartPosition=column)
    _require_fields("LoadData", MAX_WIDE_FIELD, dstStride=dst_stride)
    if src_stride < 0:
        raise lacked("LoadData with a negative srcStride")
    form = _fractals(call, column * src_stride + row, Axis(across, (dst_stride, src_stride)), False)
    if not transposes or call.dst.memory is Memory.L1:
        return [form._replace(repeats=(*form.repeats, Axis(down, (1, 1))))]
    count, is_wide = _square_fractals(call), call.dst.dtype.itemsize == 4
    tall, wide = (1, count) if is_wide else (count, 1)
    if down % tall or across % wide:
        field, steps = ("kStep", across) if is_wide else ("mStep", down)
        message = f"to transpose {call.src}, {field} must be a multiple of {count}, not {steps}"
        raise fault(Kind.ALIGNMENT, message, buffer=call.src.name)
    repeats = (
        Axis(down // tall, (wide * dst_stride, tall)),
        Axis(across // wide, (tall, wide * src_stride)),
    )
    return [form._replace(repeats=repeats, square=(dst_stride, src_stride) if is_wide else (1, 1))]


def _beside(call: Ends, side: Side) -> Operand:
    address = side_address(call.core.soc, side, call.dst)
    return Operand(call.core.places.whole(Memory.L0X), address, np.dtype(np.uint8))


@LOWER.named("LoadData of scales")
def _load_scales(call: Ends, x: int, y: int, rows: int, steps: int, *strides: int) -> list[Form]:
    """A block holds two scales for each of 16 rows."""
    _require_fields("LoadData", MAX_REPEATS, xStep=rows, yStep=steps)
    src_stride, dst_stride = (stride * BLOCK_BYTES for stride in strides)
    src = moved(call.src, x * src_stride + y * BLOCK_BYTES)
    gaps = ((stride - steps * BLOCK_BYTES) * (rows > 1) for stride in (dst_stride, src_stride))
    return [
        Copy(_beside(call, Side.SCALES), src, steps * BLOCK_BYTES, rows, next(gaps), next(gaps))
    ]


@LOWER.named("LoadData of indices")
def _load_indices(call: Ends, first: int, repeats: int) -> list[Form]:
    src = moved(call.src, first * _INDEX_BYTES)
    return [Copy(_beside(call, Side.INDICES), src, repeats * _INDEX_BYTES)]


@LOWER.named("LoadData of an image")
def _load_image(call: Ends, *fields: int) -> list[Form]:
    down, across = Slide(*fields[:6]), Slide(*fields[6:12])
    channels, row, rows, column, columns, transposes, boundary_bytes = fields[12:19]
    repeats, repeat_stride, along_k, dst_stride = fields[19:]
    for slide in (down, across):
        for name, value, largest in zip(Slide._fields, slide, _LARGEST_IN_SLIDE, strict=True):
            require_range("the image of LoadData", name, value, largest)
    _require_fields("LoadData", MAX_WIDE_FIELD, channelSize=channels, mStartPt=row, mExtension=rows)
    _require_fields("LoadData", MAX_WIDE_FIELD, kStartPt=column, kExtension=columns)
    _require_fields("SetLoadDataRepeat", MAX_REPEATS, repeatTime=repeats)
    per_byte, line = _per_byte(call), BLOCK_BYTES // call.dst.dtype.itemsize
    if per_byte > 1 and (transposes or call.dst.memory is Memory.L0B):
        raise fault(Kind.UNSUPPORTED, "the 3-D LoadData cannot transpose 4-bit elements")
    if column % (line * per_byte):
        message = f"the kStartPt of LoadData is {column}, which is inside a fractal"
        raise fault(Kind.ALIGNMENT, message, f"use a multiple of {line * per_byte}")
    taken = [Stretch(row, rows), Stretch(column // per_byte, ceil_div(columns, per_byte))]
    step = repeat_stride * (line if along_k else FRACTAL_ROWS)
    taken[bool(along_k)] = taken[bool(along_k)]._replace(repeats=repeats, step=step)
    form = ImageLoad(call.dst, call.src, channels // per_byte, down, across, taken[0], taken[1])
    return [
        form._replace(
            transposes=bool(transposes), dst_stride=dst_stride, boundary_bytes=boundary_bytes
        )
    ]


@LOWER.named("Fill")
def _fill(call: Ends, repeats: int, blocks: int, gap: int) -> list[Form]:
    _require_fields("Fill", _MAX_SIGNED_FIELD, repeatTimes=repeats, blockNum=blocks, dstGap=gap)
    unit_bytes = BLOCK_BYTES if call.dst.memory is Memory.L1 else FRACTAL_BYTES
    return [Fill(call.dst, blocks * unit_bytes, repeats, gap * unit_bytes)]


@LOWER.named("DataCopyL1ToUB")
def _to_vector_core(call: Ends, sub_block: int, *bursts: int) -> list[Form]:
    return by_bursts(call._replace(dst=call.core.in_peer(call.dst, sub_block)), *bursts)
