"""Lowers the vector calls whose operands are flat runs: sorting, packing and free addressing."""

from npusim.base.dtypes import as_dtype
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_REPEATS, Operand, Vector
from npusim.isa.opcodes import VECTOR_OPCODES, build
from npusim.isa.sorting import RECORD_BYTES, RUN_RECORDS
from npusim.isa.views import View, ceil_div, runs
from npusim.lang.lowering.shapes import require_contiguous, shape_mismatch
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc
from npusim.soc.terms import FRACTAL_ROWS

_OFFSET_BYTES = as_dtype("uint32").itemsize


def _flat(opcode: str, soc: Soc, *views: View) -> tuple[Operand, ...]:
    VECTOR_OPCODES[opcode].require_operands(soc, views)
    for view in views:
        require_contiguous(opcode, view)
    return tuple(map(Operand.at, views))


def _require_bytes(name: str, view: View, nbytes: int, reason: str) -> None:
    if view.nbytes != nbytes:
        message = f"{name} needs {nbytes:,} B in {view}, since {reason}"
        fix = f"give it {ceil_div(nbytes, view.dtype.itemsize):,} elements"
        raise fault(Kind.OPERAND, message, fix, buffer=view.name)


def _repeated(opcode: str, operands: tuple[Operand, ...], repeats: int) -> Vector:
    return Vector(opcode, operands, repeats, pieces=ceil_div(repeats, MAX_REPEATS))


def sort32(soc: Soc, dst: View, scores: View, indices: View) -> Instruction | None:
    operands = _flat("sort32", soc, dst, scores, indices)
    if scores.shape != indices.shape:
        raise shape_mismatch("sort32", scores, indices)
    if scores.size % RUN_RECORDS:
        message = f"sort32 takes runs of {RUN_RECORDS}, which do not cover {scores}"
        raise fault(Kind.ALIGNMENT, message, "pad the scores with -inf", buffer=scores.name)
    _require_bytes("sort32", dst, scores.size * RECORD_BYTES, f"a record takes {RECORD_BYTES} B")
    return build(soc, _repeated("sort32", operands, scores.size // RUN_RECORDS), label=str(dst))


def merge_sort(soc: Soc, dst: View, *rest: View | bool) -> Instruction | None:
    """`rest` is the lists, and then whether it stops when one has run out."""
    lists = [each for each in rest if isinstance(each, View)]
    VECTOR_OPCODES["merge_sort"].require_operands(soc, (dst, *lists))
    for view in (dst, *lists):
        if runs(view)[0] or view.nbytes % RECORD_BYTES:
            message = f"merge_sort needs a flat run of {RECORD_BYTES} B records, not {view}"
            raise fault(Kind.OPERAND, message, buffer=view.name)
    _require_bytes("merge_sort", dst, sum(each.nbytes for each in lists), "the lists hold that")
    options = tuple(each.nbytes // RECORD_BYTES for each in lists), rest[-1]
    form = Vector("merge_sort", tuple(map(Operand.at, (dst, *lists))), options=options)
    return build(soc, form, label=str(dst))


def scatter(soc: Soc, dst: View, src: View, offsets: View) -> Instruction | None:
    table, source, places = _flat("scatter", soc, dst, src, offsets)
    if src.shape != offsets.shape:
        raise shape_mismatch("scatter", src, offsets)
    stride = BLOCKS_PER_REPEAT * _OFFSET_BYTES // src.dtype.itemsize
    operands = table, source, places._replace(repeat_stride=stride)
    form = Vector("scatter", operands, count=src.size, options=(dst.size,))
    return build(soc, form, label=str(dst))


def gather_blocks(soc: Soc, dst: View, src: View, offsets: View) -> Instruction | None:
    operands = _flat("gather_blocks", soc, dst, src, offsets)
    _require_bytes("gather_blocks", dst, offsets.size * BLOCK_BYTES, "an offset brings a block")
    if offsets.size % BLOCKS_PER_REPEAT:
        message = f"gather_blocks takes {BLOCKS_PER_REPEAT} offsets at a time, but got {offsets}"
        raise fault(Kind.ALIGNMENT, message, "pad the offsets with 0", buffer=offsets.name)
    form = _repeated("gather_blocks", operands, dst.nbytes // REPEAT_BYTES)
    return build(soc, form._replace(options=(src.size,)), label=str(dst))


def compress(soc: Soc, dst: View, src: View, bits: View) -> Instruction | None:
    operands = _flat("compress", soc, dst, src, bits)
    if bits.dtype.kind not in "iu" or 8 * bits.nbytes < src.size:
        message = f"the mask {bits} cannot hold one bit for each element of {src}"
        fix = f"use {ceil_div(src.size, 8)} uint8 or more"
        raise fault(Kind.OPERAND, message, fix, buffer=bits.name)
    return build(soc, Vector("compress", operands, options=(src.size, dst.size)), label=str(dst))


def pack_int4(soc: Soc, dst: View, src: View, mode: str | None) -> Instruction | None:
    return build(
        soc, _int4("pack_int4", soc, (dst, src), 0)._replace(options=(mode,)), label=str(dst)
    )


def unpack_int4(soc: Soc, dst: View, src: View) -> Instruction | None:
    return build(soc, _int4("unpack_int4", soc, (dst, src), 1), label=str(dst))


def _int4(opcode: str, soc: Soc, views: tuple[View, View], packed_at: int) -> Vector:
    operands, wide = list(_flat(opcode, soc, *views)), views[1 - packed_at]
    _require_bytes(opcode, views[packed_at], ceil_div(wide.size, 2), "two int4 share a byte")
    stride = BLOCKS_PER_REPEAT // wide.dtype.itemsize // 2
    operands[packed_at] = operands[packed_at]._replace(repeat_stride=stride)
    return Vector(opcode, tuple(operands), count=wide.size)


def transpose_blocks(soc: Soc, *rows: View) -> Instruction | None:
    """The destination's rows come first. A row is a block, or has one for each repeat."""
    VECTOR_OPCODES["transpose_blocks"].require_operands(soc, rows)
    first, size = rows[0], rows[0].dtype.itemsize
    lanes, half_block = min(FRACTAL_ROWS, BLOCK_BYTES // size), BLOCK_BYTES // 2
    repeats, operands, halves = first.size // lanes, [], []
    for side in (rows[:FRACTAL_ROWS], rows[FRACTAL_ROWS:]):
        step = side[0].strides[0] if repeats > 1 else 0
        for row in side:
            if row.shape != first.shape:
                raise shape_mismatch("transpose_blocks", first, row)
            if (
                row.shape not in ((lanes,), (repeats, lanes))
                or row.strides[-1] != size
                or (repeats > 1 and (row.strides[0] != step or step % BLOCK_BYTES))
            ):
                message = f"transpose_blocks cannot address {row}, with strides of {row.strides} B"
                fix = f"give each row the shape (repeats, {lanes}), and each side one stride"
                raise fault(Kind.OPERAND, message, fix, buffer=row.name)
        halves.append(size == 1 and side[0].address % BLOCK_BYTES == half_block)
        skew = half_block * halves[-1]
        operands += [
            Operand(row._buffer, row.address - skew, row.dtype, 1, step // BLOCK_BYTES)
            for row in side
        ]
    form = _repeated("transpose_blocks", tuple(operands), repeats)
    return build(soc, form._replace(options=tuple(halves)), label=str(first))
