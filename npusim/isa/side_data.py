"""What goes with the cube's operands in L0X: the scales of MX, or a sparse matrix's indices.

It lies at a fixed fraction of its operand's address.
"""

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Mmad, Operand, Side
from npusim.isa.rules import window
from npusim.isa.views import View, ceil_div
from npusim.soc import BLOCK_BYTES, Memory, Soc
from npusim.soc.terms import FRACTAL_ROWS

SCALED_ELEMENTS = 32  # So many along k share a scale.
_SCALES_IN_LINE = 2
_INDICES_IN_BYTE = 4
_OPERAND_BYTES_PER_BYTE = {Side.SCALES: 16, Side.INDICES: _INDICES_IN_BYTE}


def side_address(soc: Soc, side: Side, operand: Operand) -> int:
    """The scales of L0B follow those of L0A."""
    if soc.cube.side_data != side:
        what = "MX products" if side is Side.SCALES else "sparse products"
        raise fault(Kind.UNSUPPORTED, f"{soc.name} has no {what}")
    follows = side is Side.SCALES and operand.memory is Memory.L0B
    address = operand.address + soc.memories[Memory.L0A].bytes * follows
    return address // _OPERAND_BYTES_PER_BYTE[side]


def side_views(soc: Soc, op: Mmad) -> tuple[View, ...]:
    """Each has the axes of a matrix in fractals, with its lines along k."""
    if not op.side:
        return ()
    side, buffer = op.side

    def view(operand: Operand, lines: int, steps: int, line_bytes: int) -> View:
        start = Operand(buffer, side_address(soc, side, operand), np.dtype(np.uint8))
        down, fractal = ceil_div(lines, FRACTAL_ROWS), FRACTAL_ROWS * line_bytes
        below, beside = (steps, 1) if side is Side.SCALES else (1, down)
        strides = below * fractal, line_bytes, beside * fractal, 1
        return window(soc, start, start.address, (down, FRACTAL_ROWS, steps, line_bytes), strides)

    if side is Side.INDICES:
        return (view(op.b, op.n, ceil_div(op.k, 2 * BLOCK_BYTES), BLOCK_BYTES // _INDICES_IN_BYTE),)
    steps, rest = divmod(op.k, _SCALES_IN_LINE * SCALED_ELEMENTS)
    if rest:
        message = f"an MX product needs k in multiples of 64, but it is {op.k}"
        raise fault(
            Kind.RANGE, message, "round k up, and fill the rest of both operands with zeros"
        )
    return view(op.a, op.m, steps, _SCALES_IN_LINE), view(op.b, op.n, steps, _SCALES_IN_LINE)


def spread_out(kept: Array, packed_indices: Array) -> Array:
    """The whole right matrix, from two of each four of its rows.

    The first of a pair is among the first three of its four, and the second among the last three.
    """
    depth, n = kept.shape
    shifts = np.arange(_INDICES_IN_BYTE, dtype=np.uint8) * 2
    indices = (packed_indices[:n, :, None] >> shifts & 3).reshape(n, -1).T[:depth]
    row = np.arange(depth)[:, None]
    whole = np.zeros((2 * depth + 3, n), kept.dtype)
    np.add.at(whole, (row // 2 * 4 + row % 2 + indices, np.arange(n)), kept)
    return whole
