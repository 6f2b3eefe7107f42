"""Copies into, between and out of the cube's memories."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from npusim.base.dtypes import Array, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.fractals import (
    L0_MEMORIES,
    as_plain,
    fill_tiles,
    matrix_view,
    require_placed,
)
from npusim.isa.instruction import Effect, Instruction, assign, garbage, mark
from npusim.isa.machine import (
    MAX_BURSTS,
    MAX_MATRICES,
    MAX_MATRIX_ROWS,
    MatrixCopy,
    TableLoad,
)
from npusim.isa.rules import (
    along,
    require_aligned,
    require_range,
    require_same_dtype,
)
from npusim.isa.transfers import Work, path_between, transfer
from npusim.isa.views import Axis, View
from npusim.soc import Memory, Soc
from npusim.soc.terms import Order


def copy_matrix(soc: Soc, op: MatrixCopy, label: str = "") -> Instruction | None:
    require_same_dtype("copy", op.dst.start, op.src.start)
    return matrix_transfer(soc, "copy", op, label)


def matrix_transfer(
    soc: Soc,
    name: str,
    op: MatrixCopy,
    label: str,
    convert: Callable[..., Array] | None = None,
    tables: tuple[View, ...] = (),
) -> Instruction | None:
    """`convert` takes the plain matrix, and then the `tables` or the use's scalar."""
    _require_fields(soc, name, op)
    axes = [axis for axis in (*op.loops, op.matrices) if axis.length != 1]
    matrices, rows, columns = math.prod(axis.length for axis in axes), op.rows, op.columns
    if not matrices * rows * columns:
        return None
    dst_loops, src_loops = ([(n, strides[side]) for n, strides in axes] for side in (0, 1))
    memory = op.dst.start.memory
    whole = memory in L0_MEMORIES or (memory is not Memory.GM and op.dst.order is Order.ND)
    dst = matrix_view(soc, op.dst, rows, columns, dst_loops, whole)
    src = matrix_view(
        soc, op.src, *(columns, rows) if op.transposes else (rows, columns), src_loops
    )
    if memory in L0_MEMORIES:  # Partial fractals cost as much as whole ones.
        rows, columns = math.prod(dst.shape[-4:-2]), math.prod(dst.shape[-2:])
    count = math.prod(loop.length for loop in op.loops) * op.pieces
    work = Work(count, matrices * rows, columns * dst.dtype.itemsize)
    effect = _relaid(op, dst, src, convert, tables)
    return transfer(soc, name, effect, work, label, op.l2, op.atomic)


def _relaid(
    op: MatrixCopy,
    dst: View,
    src: View,
    convert: Callable[..., Array] | None,
    tables: tuple[View, ...],
) -> Effect:
    """Lines pass into L0 whole. The rest of a line is zero in L1; other padding is undefined."""
    is_zeroed = dst.memory is Memory.L1
    passes_lines = dst.memory in L0_MEMORIES
    padding = 0 if is_zeroed else garbage(dst.dtype)
    has_padding = math.prod(dst.shape[-4:]) > op.rows * op.columns
    is_direct = dst.size == src.size and not (has_padding or op.transposes or convert)

    def taken(tiles: Array) -> Array:
        plain = as_plain(tiles).swapaxes(-1, -2) if op.transposes else as_plain(tiles)
        return plain if passes_lines else plain[..., : op.rows, : op.columns]

    def compute(out: Array, tiles: Array, *rest: Array) -> None:
        if is_direct:
            out[...] = tiles.reshape(out.shape)
        else:
            fill_tiles(out, convert(taken(tiles), *rest) if convert else taken(tiles), padding)

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        out, undefined = shadows[0], taken(shadows[1])
        if convert:
            converted = np.empty(undefined.shape, out.dtype)
            mark(converted, reduce(np.logical_or, shadows[2:], undefined != 0))
            undefined = converted
        fill_tiles(out, undefined, 0 if is_zeroed else ~out.dtype.type(0))

    return Effect((dst,), (src, *tables), compute, spread, has_padding and not is_zeroed)


def _require_fields(soc: Soc, name: str, op: MatrixCopy) -> None:
    dst, src = op.dst.start, op.src.start
    if op.transposes and not path_between(soc, dst, src).transposes:
        message = f"on {soc.name}, a copy from {src.memory} to {dst.memory} cannot transpose"
        raise fault(Kind.UNSUPPORTED, message)
    require_placed(dst, src)
    if src.memory is Memory.GM:
        widest = path_between(soc, dst, src).max_row_elements
        require_range(name, "number of matrices", op.matrices.length, op.pieces * MAX_MATRICES)
        require_range(name, "number of rows", op.rows, op.pieces * MAX_MATRIX_ROWS)
        require_range(name, "number of columns", op.columns, op.pieces * widest)
        if op.rows > op.pieces:
            require_range(name, "row stride", op.src.stride, widest)


def load_table(soc: Soc, op: TableLoad, label: str = "") -> Instruction | None:
    path_between(soc, op.dst, op.src)
    widened = soc.cube.bias_casts.get(name_of(op.src.dtype)) if op.dst.memory is Memory.BT else None
    if name_of(op.dst.dtype) != widened:
        require_same_dtype("copy", op.dst, op.src)
    require_aligned(op.dst, soc.memories[op.dst.memory].align_bytes)
    require_aligned(op.src)
    require_range("copy", "burst count", op.bursts.length, MAX_BURSTS)
    if not op.bursts.length * op.elements:
        return None
    axes = op.bursts, Axis(op.elements, (op.dst.dtype.itemsize, op.src.dtype.itemsize))
    effect = Effect((along(soc, op.dst, axes, 0),), (along(soc, op.src, axes, 1),), assign)
    work = Work(1, op.bursts.length, op.elements * op.src.dtype.itemsize)
    return transfer(soc, "copy", effect, work, label)
