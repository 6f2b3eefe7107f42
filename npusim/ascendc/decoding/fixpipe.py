"""The instructions that Fixpipe, and DataCopy from L0C, stand for."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from npusim.ascendc.decoding.bursts import Ends, Lowerings, moved
from npusim.ascendc.decoding.places import NOWHERE
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.fractals import offset_bytes
from npusim.isa.machine import (
    MAX_CUBE_SIDE,
    MAX_WIDE_FIELD,
    Form,
    Matrix,
    MatrixCopy,
    Operand,
    TableLoad,
)
from npusim.isa.rules import require_range
from npusim.isa.views import Axis
from npusim.soc import BLOCK_BYTES, Memory
from npusim.soc.terms import FRACTAL_ROWS, Order

LOWER = Lowerings()
_WORD = np.dtype(np.uint64)
_NZ, _ND, _DN = range(3)
_BY_ROWS = 1  # Of the two ways to halve a result between the vector cores.
_CASTS = {"NoQuant": "", "F322F16": "float32 float16", "F322BF16": "float32 bfloat16"}
_SCALINGS = {
    "DEQF16": "int32 float16",
    "QF322B8_PRE": "float32 int8 uint8",
    "REQ8": "int32 int8 uint8",
    "QF322FP8_PRE": "float32 float8_e4m3fn",
    "QS322BF16_PRE": "int32 bfloat16",
    "QF322F16_PRE": "float32 float16",
    "QF322BF16_PRE": "float32 bfloat16",
    "QF322F32_PRE": "float32 float32",
}
_MODES = (
    *_CASTS.items(),
    *((prefix + name, dtypes) for name, dtypes in _SCALINGS.items() for prefix in ("", "V")),
)
"""Each QuantMode_t, with the dtype that it takes and those that it gives."""
_MODES_OF_HIFLOAT8 = 4  # They follow.


class _Params(NamedTuple):
    m: int
    n: int
    src_stride: int
    dst_stride: int
    relu: int
    mode: int
    unit_flag: int
    splits_channels: int
    layout: int
    strides_in_blocks: int
    matrices: int
    src_matrix_rows: int
    dst_matrix_elements: int
    src_row_step: int
    halves: int
    sub_block: int
    scales_place: int
    scales_address: int


@LOWER.named("Fixpipe")
def _store(call: Ends, *fields: int) -> list[Form]:
    params = _Params(*fields)
    require_range("Fixpipe", "mSize", params.m, MAX_WIDE_FIELD)
    require_range("Fixpipe", "nSize", params.n, MAX_CUBE_SIDE)
    require_range("Fixpipe", "srcStride", params.src_stride, MAX_WIDE_FIELD)
    require_range("Fixpipe", "dstStride", params.dst_stride, 2**32 - 1)
    require_range("Fixpipe", "ndNum", params.matrices, MAX_WIDE_FIELD)
    whole, scales = _whole(call, params), _scales(call, params)
    forms: list[Form] = []
    for part in _destinations(call, params, whole):
        forms += _with_scales(call, part, scales, params)
    return forms


def _mode(call: Ends, params: _Params) -> str:
    require_range("Fixpipe", "quantPre", params.mode, len(_MODES) + _MODES_OF_HIFLOAT8 - 1)
    if params.mode >= len(_MODES):
        raise lacked("quantisation to hifloat8_t")
    (name, dtypes), source = _MODES[params.mode], name_of(call.src.dtype)
    takes, *gives = dtypes.split() or (source, source)
    if source != takes or name_of(call.dst.dtype) not in gives:
        message = f"the quantPre {name} turns {takes} into {' or '.join(gives)}"
        message += f", not {source} into {call.dst.dtype}"
        raise fault(Kind.OPERAND, message, "set quantPre: it does not follow from the tensors")
    return name


def _whole(call: Ends, params: _Params) -> MatrixCopy:
    size, line_bytes = call.dst.dtype.itemsize, FRACTAL_ROWS * call.src.dtype.itemsize
    src = Matrix(call.src, Order.NZ, params.src_stride, row_step=params.src_row_step)
    dst, matrices = Matrix(call.dst, Order.ND, params.dst_stride), Axis(1, (0, 0))
    if params.layout == _NZ:
        line = FRACTAL_ROWS if size == 4 and not params.splits_channels else BLOCK_BYTES // size
        stride_bytes = params.dst_stride * (BLOCK_BYTES if params.strides_in_blocks else size)
        if stride_bytes % (line * size) and params.n > line:
            raise lacked("a dstStride of Fixpipe that is no whole number of a fractal's rows")
        dst = Matrix(call.dst, Order.NZ, stride_bytes // (line * size), line)
    else:
        steps = params.dst_matrix_elements * size, params.src_matrix_rows * line_bytes
        matrices = Axis(params.matrices, steps)
    if params.m and params.n and not (params.dst_stride and params.src_row_step):
        field = "srcNzC0Stride" if params.dst_stride else "dstStride"
        raise fault(Kind.RANGE, f"the {field} of Fixpipe must not be 0")
    sides = (params.n, params.m) if params.layout == _DN else (params.m, params.n)
    form = MatrixCopy(dst, src, *sides, matrices, params.layout == _DN, bool(params.relu))
    quantises = _mode(call, params) in _SCALINGS
    return form._replace(opcode="fixpipe", quantises=quantises, unit_flag=params.unit_flag)


def _scales(call: Ends, params: _Params) -> Operand | None:
    if not (mode := _mode(call, params)).startswith("V"):
        return None
    if params.scales_place == NOWHERE:
        fix = "pass them to Fixpipe, or to SetFixPipeConfig before a DataCopy"
        raise fault(Kind.OPERAND, f"the quantPre {mode} needs a tensor of scales", fix)
    return call.core.places.operand(params.scales_place, params.scales_address, _WORD)


def _from(matrix: Matrix, row: int, column: int) -> Matrix:
    return matrix._replace(start=moved(matrix.start, offset_bytes(matrix, row, column)))


def _destinations(call: Ends, params: _Params, form: MatrixCopy) -> Iterator[MatrixCopy]:
    """A store into UB goes to one vector core, or half to each."""

    def to(peer: int, part: MatrixCopy) -> MatrixCopy:
        return part._replace(dst=part.dst._replace(start=call.core.in_peer(call.dst, peer)))

    if call.dst.memory is not Memory.UB or not params.halves:
        yield to(params.sub_block, form) if call.dst.memory is Memory.UB else form
        return
    by_rows = params.halves == _BY_ROWS
    if params.m % 2 if by_rows else params.n % (2 * FRACTAL_ROWS):
        message = "to halve a result, mSize must be even, or nSize a multiple of 32"
        raise fault(Kind.ALIGNMENT, message)
    if params.mode or params.relu or form.transposes:
        raise fault(Kind.UNSUPPORTED, "a store to both vector cores cannot convert or transpose")
    rows, columns = (params.m // 2, params.n) if by_rows else (params.m, params.n // 2)
    half = form._replace(rows=rows, columns=columns, is_half=True)
    yield to(0, half)
    yield to(1, half._replace(src=_from(form.src, params.m - rows, params.n - columns)))


def _with_scales(
    call: Ends, form: MatrixCopy, scales: Operand | None, params: _Params
) -> Iterator[Form]:
    """Scales in L1 go through FB, as many columns at a time as that holds.

    8-bit results in Nz lie 32 to a line, but for a last 16 columns that have no partner.
    """
    places, n = call.core.places, form.rows if form.transposes else form.columns
    is_staged = scales is not None and scales.memory is Memory.L1
    room = places.whole(Memory.FB).nbytes // _WORD.itemsize if is_staged else n
    starts = {*range(0, n, room or 1)}
    narrow = n - n % BLOCK_BYTES if 0 < n % BLOCK_BYTES <= FRACTAL_ROWS else n
    if params.layout == _NZ and call.dst.dtype.itemsize == 1:
        starts.add(narrow)
    cuts = sorted({*starts, n})
    for first, stop in pairwise(cuts):
        part = _columns(form, first, stop)
        if first >= narrow and form.dst.line == BLOCK_BYTES:
            part = part._replace(dst=part.dst._replace(line=FRACTAL_ROWS))
        table = scales and moved(scales, first * _WORD.itemsize)
        if table and is_staged:
            source, table = table, Operand(places.whole(Memory.FB), 0, _WORD)
            yield TableLoad(table, source, stop - first)
        yield part._replace(scales=table)


def _columns(form: MatrixCopy, first: int, stop: int) -> MatrixCopy:
    """Those of the source."""
    form = form._replace(src=_from(form.src, 0, first))
    if form.transposes:
        return form._replace(dst=_from(form.dst, first, 0), rows=stop - first)
    return form._replace(dst=_from(form.dst, 0, first), columns=stop - first)
