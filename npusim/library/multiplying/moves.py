"""The instructions of a product. Each is built once for the same arguments.

Columns are counted as their dtype holds them, so a pair of int4 is one.
"""

from dataclasses import replace

from npusim.base.dtypes import DType
from npusim.isa.fractals import FRACTAL_BYTES, packed
from npusim.isa.instruction import Instruction
from npusim.isa.machine import (
    MAX_MATRIX_ROWS,
    Atomic,
    Copy,
    FractalLoad,
    Matrix,
    MatrixCopy,
    Mmad,
    Operand,
    Side,
    TableLoad,
)
from npusim.isa.opcodes import build
from npusim.isa.views import Axis, Buffer, ceil_div, round_up
from npusim.soc import BLOCK_BYTES, Soc
from npusim.soc.terms import FRACTAL_ROWS, Order

NIBBLES_IN_LINE = 2 * BLOCK_BYTES


def start_of(slot: Buffer, dtype: DType) -> Operand:
    return Operand(slot, slot.address, dtype)


def load_rows(
    soc: Soc,
    src: Operand,
    stride: int,
    slot: Buffer,
    height: int,
    rows: int,
    columns: int,
    l2: bool,
    splits: bool,
) -> Instruction | None:
    """From plain rows in GM, into strips of `height` rows."""
    widest = soc.paths["GM_L1"].max_row_elements
    pieces = ceil_div(rows, MAX_MATRIX_ROWS)
    if splits:
        pieces = ceil_div(columns, widest) * (pieces if stride <= widest else rows)
    dst = Matrix(start_of(slot, src.dtype), Order.NZ, height)
    form = MatrixCopy(dst, Matrix(src, Order.ND, stride), rows, columns, l2=l2, pieces=pieces)
    return build(soc, form)


def load_strips(
    soc: Soc,
    src: Operand,
    stride: int,
    slot: Buffer,
    height: int,
    rows: int,
    columns: int,
    l2: bool,
    _: bool,
) -> Instruction | None:
    """From GM that is in Nz already."""
    strips = ceil_div(columns * src.dtype.itemsize, BLOCK_BYTES)
    gaps = (height - rows) * BLOCK_BYTES, (stride - rows) * BLOCK_BYTES
    if not any(gaps):
        rows, strips = rows * strips, 1
    form = Copy(start_of(slot, src.dtype), src, rows * BLOCK_BYTES, strips, *gaps, l2=l2)
    return build(soc, form)


def load_block(
    soc: Soc,
    slot: Buffer,
    src: Buffer,
    address: int,
    dtype: DType,
    height: int,
    rows: int,
    columns: int,
    transposes: bool,
) -> Instruction | None:
    """From L1 into L0. `rows` and `columns` are as they lie in L1."""
    shape = (columns, rows) if transposes else (rows, columns)
    source = Matrix(Operand(src, address, dtype), Order.NZ, height)
    dst = packed(soc, start_of(slot, dtype), *shape)
    return build(soc, MatrixCopy(dst, source, *shape, transposes=transposes))


def turn_nibbles(
    soc: Soc, slot: Buffer, src: Operand, height: int, n: int, step: int
) -> Instruction | None:
    """One fractal's depth of an int4 matrix whose rows run along n, from L1 into L0B."""
    dst = Operand(slot, slot.address + step * ceil_div(n, FRACTAL_ROWS) * FRACTAL_BYTES, src.dtype)
    src = src._replace(address=src.address + step * NIBBLES_IN_LINE * BLOCK_BYTES)
    steps = NIBBLES_IN_LINE // FRACTAL_ROWS, height // FRACTAL_ROWS
    squares = Axis(ceil_div(n, NIBBLES_IN_LINE), steps)
    return build(soc, FractalLoad(dst, src, (squares,), (1, 1), nibbles=True))


def load_table(
    soc: Soc, slot: Buffer, dtype: DType, src: Operand, count: int
) -> Instruction | None:
    return build(soc, TableLoad(start_of(slot, dtype), src, count))


def multiply(
    soc: Soc,
    sums: Operand,
    a: tuple[Buffer, DType, str],
    b: tuple[Buffer, DType, str],
    shape: tuple[int, int, int],
    accumulates: bool,
    bias: Buffer | None,
    unit_flag: int,
    indices: Buffer | None,
    scalar_cycles: int,
) -> Instruction | None:
    """`a` and `b` are each a slot, a dtype and a format. The shape is m, k and n."""
    form = Mmad(sums, start_of(*a[:2]), start_of(*b[:2]), *shape, accumulates)
    if indices:
        form = form._replace(side=(Side.INDICES, indices))
    table = start_of(bias, sums.dtype) if bias else None
    mmad = build(soc, form._replace(bias=table, unit_flag=unit_flag, formats=(a[2], b[2])))
    return mmad and replace(mmad, issue_cycles=mmad.issue_cycles + scalar_cycles)


def store(
    soc: Soc,
    dst: Operand,
    layout: tuple[int, int, bool],
    sums: Operand,
    shape: tuple[int, int],
    options: tuple[bool, Atomic | None, bool],
    scales: Operand | bool,
    unit_flag: int,
) -> Instruction | None:
    """`layout` is the stride, width and transposition of `Stored`; `options` are relu, atomic
    and l2. `scales` lie in FB, or say whether each use brings one word.
    """
    (stride, width, transposes), (relu, atomic, l2) = layout, options
    rows, columns = shape[::-1] if transposes else shape
    form = MatrixCopy(
        Matrix(dst, Order.NZ if width else Order.ND, stride, width),
        Matrix(sums, Order.NZ, round_up(shape[0], FRACTAL_ROWS)),
        rows,
        columns,
        transposes=transposes,
        relu=relu,
        atomic=atomic,
        l2=l2,
        opcode="fixpipe",
        quantises=scales is True,
        scales=scales if isinstance(scales, Operand) else None,
        unit_flag=unit_flag,
    )
    return build(soc, form)
