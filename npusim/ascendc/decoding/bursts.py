"""The instructions that each overload of DataCopy and DataCopyPad stands for."""

from collections.abc import Callable
from typing import NamedTuple

from npusim.ascendc.decoding.core import Core, Doubt, Fields, Table
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import (
    MAX_BURSTS,
    MAX_WIDE_FIELD,
    Copy,
    Filler,
    Form,
    Matrix,
    MatrixCopy,
    NdCopy,
    Operand,
    TableLoad,
)
from npusim.isa.rules import require_range
from npusim.isa.transfers import path_between
from npusim.isa.views import Axis, round_up
from npusim.soc import BLOCK_BYTES, Memory
from npusim.soc.terms import FRACTAL_ROWS, Order


class Lowerings(Table[Callable[..., list[Form]]]):
    """Each takes the `Ends`, and then the rest of its record's fields."""


LOWER = Lowerings()
_TABLES = Memory.BT, Memory.FB
_NZ_COLUMNS = 16
_MAX_ND_FIELD = 2**20 - 1
_MAX_ND_PADDING = 255


class Ends(NamedTuple):
    """`format` is that of the source's elements, if their dtype only stores them."""

    core: Core
    dst: Operand
    src: Operand
    doubts: list[Doubt]
    format: str


def _bursts(call: Ends, count: int, nbytes: int, src_gap: int, dst_gap: int) -> Copy:
    """Gaps are in bytes. Kernels let those of a single burst be anything."""
    require_range("copy", "burst count", count, MAX_WIDE_FIELD)
    require_range("copy", "burst length", nbytes, 2**32 - 1)
    gaps = (dst_gap, src_gap) if count > 1 else (0, 0)
    return Copy(call.dst, call.src, nbytes, count, *gaps)


def _require_uint16(name: str, count: int, length: int, src_gap: int, dst_gap: int) -> None:
    fields = {"blockCount": count, "blockLen": length}
    if count > 1:
        fields |= {"srcStride": src_gap, "dstStride": dst_gap}
    for field, value in fields.items():
        require_range(name, field, value, MAX_WIDE_FIELD)


@LOWER.named("DataCopy")
def _by_count(call: Ends, nbytes: int) -> list[Form]:
    require_range("DataCopy", "length in blocks", nbytes // BLOCK_BYTES, MAX_WIDE_FIELD)
    if rest := nbytes % BLOCK_BYTES:
        message = f"DataCopy moves whole 32 B blocks, so it leaves out {rest} of these {nbytes:,} B"
        call.doubts.append(Doubt(Kind.ALIGNMENT, message, "round the count up, or use DataCopyPad"))
    if call.dst.memory in _TABLES:
        return [TableLoad(call.dst, call.src, (nbytes - rest) // call.src.dtype.itemsize)]
    return [Copy(call.dst, call.src, nbytes - rest)]


@LOWER.named("DataCopy of bursts")
def by_bursts(call: Ends, count: int, *in_blocks: int) -> list[Form]:
    _require_uint16("DataCopyParams", count, *in_blocks)
    if call.dst.memory in _TABLES:
        return [_into_table(call, count, *in_blocks)]
    return [_bursts(call, count, *(each * BLOCK_BYTES for each in in_blocks))]


def _into_table(call: Ends, count: int, length: int, src_gap: int, dst_gap: int) -> TableLoad:
    """Lengths are those of the source, in units that differ from table to table."""
    soc, dst, src = call.core.soc, call.dst, call.src
    unit_bytes = soc.cube.table_unit_bytes[dst.memory]
    elements = length * unit_bytes // src.dtype.itemsize
    steps = (
        elements * dst.dtype.itemsize + dst_gap * unit_bytes,
        length * unit_bytes + src_gap * BLOCK_BYTES,
    )
    return TableLoad(dst, src, elements, Axis(count, steps))


@LOWER.named("DataCopyPad")
def _padded(
    call: Ends, count: int, nbytes: int, src_gap: int, dst_gap: int, *rest: int
) -> list[Form]:
    """The 950 also fills a tail that is not asked for with the value, and lets bursts overlap."""
    is_wide, compact, pads, left, right, is_3510 = rest
    if not is_wide:
        _require_uint16("DataCopyParams", count, nbytes, src_gap, dst_gap)
    loads, size = call.src.memory is Memory.GM, call.dst.dtype.itemsize
    has_value = bool(pads) or call.core.padding is not None
    filler = Filler.SCALAR if has_value and loads else Filler.UNDEFINED
    if compact:
        gaps = (src_gap, 0) if loads else (0, dst_gap)
        return [_bursts(call, count, nbytes, *gaps)._replace(filler=filler, compact=True)]
    if not loads:
        return [_bursts(call, count, nbytes, src_gap * BLOCK_BYTES, dst_gap)]
    if (most := max(left, right) * size) > BLOCK_BYTES:  # The vendor's own operators do this.
        message = f"DataCopyPad pads with {most:,} B, where the manual allows {BLOCK_BYTES}"
        call.doubts.append(Doubt(Kind.RANGE, message, "skip whole blocks with dstStride"))
    copy = _bursts(call, count, nbytes, src_gap, dst_gap * BLOCK_BYTES)._replace(
        left_pad_bytes=left * size,
        right_pad_bytes=right * size,
        filler=filler if left or right or (is_3510 and has_value) else Filler.FIRST,
    )
    if is_3510 and -nbytes <= copy.src_gap_bytes < 0:
        require_range("copy", "burst count", count, MAX_BURSTS)
        pitch = round_up((left + right) * size + nbytes, BLOCK_BYTES) + copy.dst_gap_bytes
        rows = Axis(count, (pitch, nbytes + src_gap))
        copy = copy._replace(bursts=1, dst_gap_bytes=0, src_gap_bytes=0, loops=(rows,))
    return [copy]


@LOWER.named("DataCopy of slices")
def _sliced(call: Ends, *fields: int) -> list[Form]:
    size, middle = call.dst.dtype.itemsize, len(fields) // 2
    (dst_start, dst_axes), (src_start, src_axes) = (
        _slice_axes(each, size) for each in (fields[:middle], fields[middle:])
    )
    if [length for length, _ in dst_axes] != [length for length, _ in src_axes]:
        raise fault(Kind.OPERAND, "the two slices of DataCopy differ in shape")
    *loops, (bursts, pitches), (nbytes, _) = (
        Axis(length, (dst_step, src_step))
        for (length, dst_step), (_, src_step) in zip(dst_axes, src_axes, strict=True)
    )
    dst, src = moved(call.dst, dst_start), moved(call.src, src_start)
    dst_gap, src_gap = (pitch - nbytes if bursts > 1 else 0 for pitch in pitches)
    return [Copy(dst, src, nbytes, bursts, dst_gap, src_gap, loops=tuple(loops))]


def _slice_axes(fields: Fields, size: int) -> tuple[int, list[tuple[int, int]]]:
    """The first byte, and each axis's length and step, down to the bytes of a burst."""
    start, axes, pitch = 0, [], size
    for at in range(0, len(fields), 5):
        first, last, gap, blocks, length = fields[at : at + 5]
        run = 1 if at else blocks * BLOCK_BYTES // size
        if last < first or not run:
            raise fault(Kind.RANGE, f"dimension {at // 5} of a slice is empty")
        if not at:
            axes.append((run * size, 1))
        axes.insert(0, ((last - first + 1 + gap) // (run + gap), (run + gap) * pitch))
        start, pitch = start + first * pitch, pitch * length
    return start, axes


def moved(operand: Operand, nbytes: int) -> Operand:
    return operand._replace(address=operand.address + nbytes)


@LOWER.named("DataCopy from ND to NZ")
def _to_nz(call: Ends, matrices: int, rows: int, columns: int, *strides: int) -> list[Form]:
    """Into UB, that takes a copy for each column of blocks. Zeros fill the last."""
    if call.dst.memory is not Memory.UB:
        return [_as_fractals(call, matrices, rows, columns, *strides)]
    size = call.dst.dtype.itemsize
    src_matrix, src_row, dst_column, dst_row, dst_matrix = strides
    whole, rest = divmod(columns * size, BLOCK_BYTES)
    over_matrices = Axis(matrices, (dst_matrix * size, src_matrix * size))
    found: list[Form] = []
    for first, count, nbytes in ((0, whole, BLOCK_BYTES), (whole, 1, rest)):
        dst = moved(call.dst, first * dst_column * BLOCK_BYTES)
        part = call._replace(dst=dst, src=moved(call.src, first * BLOCK_BYTES))
        copy = _bursts(part, rows, nbytes, src_row * size - nbytes, (dst_row - 1) * BLOCK_BYTES)
        loops = over_matrices, Axis(count, (dst_column * BLOCK_BYTES, BLOCK_BYTES))
        found.append(copy._replace(loops=loops, filler=Filler.SCALAR))
    return found


@LOWER.named("DataCopy from DN to NZ")
def _turned_to_nz(call: Ends, *fields: int) -> list[Form]:
    return [_as_fractals(call, *fields)._replace(transposes=True)]


def _as_fractals(call: Ends, matrices: int, rows: int, columns: int, *strides: int) -> MatrixCopy:
    src_matrix, src_row, dst_column, dst_row, dst_matrix = strides
    require_range("DataCopy", "dstNzC0Stride", dst_column, MAX_WIDE_FIELD)
    require_range("DataCopy", "dstNzNStride", dst_row, MAX_WIDE_FIELD)
    if matrices > 1:
        widest = path_between(call.core.soc, call.dst, call.src).max_row_elements
        require_range("DataCopy", "srcNdMatrixStride", src_matrix, widest)
        require_range("DataCopy", "dstNzMatrixStride", dst_matrix, widest)
    dst, size = Matrix(call.dst, Order.NZ, dst_column, row_step=dst_row), call.dst.dtype.itemsize
    over_matrices = Axis(matrices, (dst_matrix * size, src_matrix * size))
    return MatrixCopy(dst, Matrix(call.src, Order.ND, src_row), rows, columns, over_matrices)


@LOWER.named("DataCopy from NZ to ND")
def _from_nz(call: Ends, matrices: int, rows: int, columns: int, *strides: int) -> list[Form]:
    """A copy for each strip of 16 columns."""
    size = call.dst.dtype.itemsize
    src_matrix, src_column, dst_row, dst_matrix = strides
    strip_bytes = _NZ_COLUMNS * size
    loops = (
        Axis(matrices, (dst_matrix * size, src_matrix * FRACTAL_ROWS * strip_bytes)),
        Axis(columns // _NZ_COLUMNS, (strip_bytes, src_column * strip_bytes)),
    )
    return [_bursts(call, rows, strip_bytes, 0, dst_row * size - strip_bytes)._replace(loops=loops)]


@LOWER.named("DataCopy of elements")
def _by_elements(call: Ends, repeats_edges: int, *fields: int) -> list[Form]:
    """The record has the innermost axis first."""
    size, axes, pads = call.dst.dtype.itemsize, [], []
    for at in reversed(range(0, len(fields), 5)):
        length, dst_step, src_step, left, right = fields[at : at + 5]
        require_range("DataCopy", "loopSize", length, _MAX_ND_FIELD)
        require_range("DataCopy", "loopDstStride", dst_step, _MAX_ND_FIELD)
        require_range("DataCopy", "loopSrcStride", src_step, 2**40 - 1)
        for padding in (left, right):
            require_range("DataCopy", "padding", padding, _MAX_ND_PADDING)
        axes.append(Axis(length, (dst_step * size, src_step * size)))
        pads.append((left, right))
    if not any(map(any, pads)):
        return [NdCopy(call.dst, call.src, tuple(axes))]
    filler = Filler.FIRST if repeats_edges else Filler.SCALAR
    return [NdCopy(call.dst, call.src, tuple(axes), filler, pads=tuple(pads))]
