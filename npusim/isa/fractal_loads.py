"""Loads that move whole fractals, whatever they hold; and the fill of L1 and L0."""

import math

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.formats import nibbles, paired
from npusim.isa.fractals import FRACTAL_BYTES, require_placed
from npusim.isa.instruction import Effect, Instruction, assign
from npusim.isa.machine import MAX_REPEATS, Fill, FractalLoad
from npusim.isa.rules import along, require_range, require_same_dtype, window
from npusim.isa.shuffles import moving
from npusim.isa.transfers import Work, path_between, transfer
from npusim.isa.views import Axis
from npusim.soc import BLOCK_BYTES, Memory, Pipe, Soc
from npusim.soc.terms import FRACTAL_ROWS


def fractals_in_square(element_bits: int) -> int:
    """Those of narrow elements lie one above another, and those of wide ones side by side."""
    columns = 8 * BLOCK_BYTES // element_bits
    return max(columns // FRACTAL_ROWS, FRACTAL_ROWS // columns)


def load_fractals(soc: Soc, op: FractalLoad, label: str = "") -> Instruction | None:
    path_between(soc, op.dst, op.src)
    require_same_dtype("LoadData", op.dst, op.src)
    require_placed(op.dst, op.src)
    for axis in op.repeats:
        require_range("LoadData", "repeat count", axis.length, MAX_REPEATS)
    if op.square and op.src.memory is not Memory.L1:
        message = "LoadData transposes only from L1 into L0"
        raise fault(Kind.UNSUPPORTED, message, buffer=op.src.name)
    size = op.dst.dtype.itemsize
    square = Axis(fractals_in_square(4 if op.nibbles else 8 * size), op.square or (0, 0))
    counted = (*op.repeats, square) if op.square else op.repeats
    if not (fractals := math.prod(axis.length for axis in counted)):
        return None
    axes = (
        *(Axis(n, (to * FRACTAL_BYTES, step * FRACTAL_BYTES)) for n, (to, step) in counted),
        Axis(FRACTAL_ROWS, (BLOCK_BYTES, BLOCK_BYTES)),
        Axis(BLOCK_BYTES // size, (size, size)),
    )

    def move(out: Array, values: Array) -> None:
        values = values[::-1] if op.backwards else values
        if op.nibbles and op.square:
            out[...] = paired(_transposed(nibbles(values)))
        else:
            out[...] = _transposed(values) if op.square else values

    effect = moving(along(soc, op.dst, axes, 0), (along(soc, op.src, axes, 1),), move)
    return transfer(soc, "copy", effect, Work(1, fractals, FRACTAL_BYTES), label, op.l2)


def _transposed(squares: Array) -> Array:
    """The last three axes are a square's fractals, their rows and their columns."""
    *outer, count, rows, columns = squares.shape
    if columns >= rows:
        return squares.reshape(*outer, columns, columns).swapaxes(-1, -2).reshape(squares.shape)
    turned = squares.swapaxes(-1, -2).reshape(*outer, rows, count, columns)
    return turned.swapaxes(-2, -3)


def fill(soc: Soc, op: Fill, label: str = "") -> Instruction | None:
    """Each use brings the value. It is timed as a load of as many bytes that never waits for GM."""
    memory, size = op.dst.memory, op.dst.dtype.itemsize
    if memory not in soc.cube.fills:
        message = f"{soc.name} can fill {' and '.join(soc.cube.fills)}, but not {memory}"
        raise fault(Kind.UNSUPPORTED, message, buffer=op.dst.name)
    require_placed(op.dst)
    if not op.bursts * op.burst_bytes:
        return None
    shape, strides = (op.bursts, op.burst_bytes // size), (op.burst_bytes + op.gap_bytes, size)
    dst = window(soc, op.dst, op.dst.address, shape, strides)
    path = soc.paths["L1_L0A" if memory is Memory.L1 else f"L1_{memory}"]
    return Instruction(
        "fill",
        Pipe.MTE2 if memory is Memory.L1 else path.pipe,
        detail=f"{label or op.dst}, {op.bursts} x {op.burst_bytes} B",
        issue_cycles=soc.scalar.issue_cycles,
        cycles=max(path.min_cycles, math.ceil(dst.nbytes / path.bytes_per_cycle)),
        latency_cycles=path.latency_cycles,
        in_order=memory is not Memory.L1,
        effect=Effect((dst,), (), assign),
    )
