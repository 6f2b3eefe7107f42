"""How matrices lie in the cube's memories: in fractals of 16 lines of 32 B, or 16 x 16 in L0C."""

from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.machine import Matrix, Operand
from npusim.isa.rules import require_aligned, window
from npusim.isa.views import View, ceil_div, round_up
from npusim.soc import BLOCK_BYTES, Memory, Soc
from npusim.soc.terms import FRACTAL_ROWS, Order

FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES
L0_MEMORIES = (Memory.L0A, Memory.L0B, Memory.L0C)
_ORDERS = {Memory.L1: Order.NZ, Memory.L0B: Order.ZN, Memory.L0C: Order.NZ}


def order_in(soc: Soc, memory: Memory) -> Order:
    return Order(soc.cube.left_order) if memory is Memory.L0A else _ORDERS.get(memory, Order.ND)


def fractal_shape(memory: Memory, itemsize: int) -> tuple[int, int]:
    """Rows and columns. In L0B the short side runs down the columns, along k."""
    short = FRACTAL_ROWS if memory is Memory.L0C else BLOCK_BYTES // itemsize
    return (short, FRACTAL_ROWS) if memory is Memory.L0B else (FRACTAL_ROWS, short)


def require_placed(*operands: Operand) -> None:
    """Where a copy may start. A store may start at any row of a fractal."""
    for operand in operands:
        if operand.memory is Memory.L0C:
            require_aligned(operand, FRACTAL_ROWS * operand.dtype.itemsize)
        elif operand.memory is not Memory.GM:
            require_aligned(
                operand, FRACTAL_BYTES if operand.memory in L0_MEMORIES else BLOCK_BYTES
            )


def _fractal_of(matrix: Matrix) -> tuple[int, int]:
    height, width = fractal_shape(matrix.start.memory, matrix.start.dtype.itemsize)
    return height, matrix.line or width


def packed(soc: Soc, start: Operand, rows: int, columns: int) -> Matrix:
    """A matrix with no gaps between its fractals."""
    order = order_in(soc, start.memory)
    height, width = fractal_shape(start.memory, start.dtype.itemsize)
    return Matrix(
        start, order, round_up(*(rows, height) if order is Order.NZ else (columns, width))
    )


def steps(matrix: Matrix) -> tuple[int, int, int, int]:
    """Bytes to the fractal below, the next row, the fractal beside, and the next column."""
    size = matrix.start.dtype.itemsize
    height, width = _fractal_of(matrix)
    fractal, stride = height * width * size, matrix.stride * size
    return {
        Order.ND: (height * stride, stride, width * size, size),
        Order.NZ: (fractal * matrix.row_step, width * size * matrix.row_step, width * stride, size),
        Order.ZZ: (height * stride, width * size, fractal, size),
        Order.ZN: (height * stride, size, fractal, height * size),
    }[matrix.order]


def offset_bytes(matrix: Matrix, row: int, column: int) -> int:
    height, width = _fractal_of(matrix)
    index = *divmod(row, height), *divmod(column, width)
    return sum(at * step for at, step in zip(index, steps(matrix), strict=True))


def matrix_view(
    soc: Soc,
    matrix: Matrix,
    rows: int,
    columns: int,
    loops: Sequence[tuple[int, int]] = (),
    whole: bool = False,
) -> View:
    """The last four axes are those of `steps`. It holds whole lines, or `whole` fractals.

    A plain matrix holds its columns alone, or with `whole` the rest of their last block too.
    """
    start, (height, width) = matrix.start, _fractal_of(matrix)
    if matrix.order is Order.ND:
        shape = 1, rows, 1, round_up(columns, width) if whole else columns
    elif matrix.order is Order.NZ and not whole:
        shape = 1, rows, ceil_div(columns, width), width
    else:
        shape = ceil_div(rows, height), height, ceil_div(columns, width), width
    lengths, strides = zip(*loops, *zip(shape, steps(matrix), strict=True), strict=True)
    return window(soc, start, start.address, lengths, strides)


def as_plain(tiles: Array) -> Array:
    """The matrix that such a view holds, padding and all."""
    *loops, down, height, across, width = tiles.shape
    return tiles.reshape(*loops, down * height, across * width)


def fill_tiles(tiles: Array, values: Array, padding: object) -> None:
    """Puts a plain matrix in such a view. What does not fit is dropped."""
    *loops, down, height, across, width = tiles.shape
    rows, columns = down * height, across * width
    if values.shape[-2:] != (rows, columns):
        values = values[..., :rows, :columns]
        padded = np.full((*loops, rows, columns), padding, tiles.dtype)
        padded[..., : values.shape[-2], : values.shape[-1]] = values
        values = padded
    tiles[...] = values.reshape(tiles.shape)
