"""Lowers a copy between two views to the DMA's form: counted bursts with gaps."""

import math
from typing import NamedTuple

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.rules import require_aligned, require_distinct_elements
from npusim.isa.views import Axis, View, ceil_div, footprint, round_up, runs
from npusim.soc import BLOCK_BYTES, Memory
from npusim.soc.schema import Path
from npusim.soc.terms import FRACTAL_ROWS

MAX_BURSTS = 4095
MAX_MATRIX_ROWS = 16_384
MAX_PITCH_ELEMENTS = 65_535
MAX_NDDMA_AXES = 5
L0_MEMORIES = (Memory.L0A, Memory.L0B, Memory.L0C)


class Bursts(NamedTuple):
    """Machine instructions with `bursts` between them. `elements` are placed one by one."""

    instructions: int
    bursts: int
    burst_bytes: int
    elements: int = 0


def fractal_columns(view_memory: Memory, itemsize: int) -> int:
    return FRACTAL_ROWS if view_memory is Memory.L0C else BLOCK_BYTES // itemsize


def require_fractal_start(view: View) -> None:
    itemsize = view.dtype.itemsize
    pitch_bytes = max(view.strides[-2:]) if view.ndim > 1 else view._buffer.nbytes
    row, column_bytes = divmod(view.address - view._buffer.address, pitch_bytes or 1)
    columns = fractal_columns(view.memory, itemsize)
    if row % FRACTAL_ROWS or column_bytes % (columns * itemsize):
        raise fault(
            Kind.ALIGNMENT,
            f"a view of {view.name!r} starts at row {row}, column {column_bytes // itemsize}, "
            f"inside a fractal of {view.memory}",
            f"start at a multiple of {FRACTAL_ROWS} rows and {columns} columns",
            buffer=view.name,
        )


def lower_copy(path: Path, dst: View, src: View) -> Bursts:
    require_distinct_elements("copy", dst)
    for view in (dst, src):
        if view.memory is not Memory.GM:
            require_aligned(view)
    if {dst.memory, src.memory} <= {Memory.GM, Memory.UB}:
        return _lower_rows(path, dst, src)
    return _lower_matrix(path, dst, src)


def _lower_rows(path: Path, dst: View, src: View) -> Bursts:
    loops, run = runs(dst, src)
    side, local = (0, dst) if src.memory is Memory.GM else (1, src)
    burst_bytes = run * dst.dtype.itemsize
    bursts = dst.size // run
    if not any(loop.strides[side] % BLOCK_BYTES for loop in loops):
        # Gaps cannot be negative, so only a loop that moves forward can be the burst count.
        counts = [
            bursts // loop.length * ceil_div(loop.length, MAX_BURSTS)
            for loop in loops
            if min(loop.strides) >= burst_bytes
        ]
        return Bursts(min(counts, default=bursts), bursts, burst_bytes)
    if path.element_cycles is not None and _has_aligned_rows(dst):
        outer: list[Axis] = loops[: -(MAX_NDDMA_AXES - 1)]
        count = math.prod(loop.length for loop in outer)
        return Bursts(count, 1, dst.size * dst.dtype.itemsize, dst.size)
    raise fault(
        Kind.ALIGNMENT,
        f"this copy takes {bursts:,} bursts of {burst_bytes} B, and each burst starts on a new "
        f"{BLOCK_BYTES} B block of UB, but {local} has strides of {local.strides} B",
        "give each burst a row of its own in a 2-D buffer, or make both sides contiguous",
        buffer=local.name,
    )


def _has_aligned_rows(view: View) -> bool:
    return not any(stride % BLOCK_BYTES for _, stride in footprint(view).loops)


def _lower_matrix(path: Path, dst: View, src: View) -> Bursts:
    *batch, rows, columns = (1, 1, *dst.shape)
    transposed = src.ndim > 1 and src.strides[-2] == src.dtype.itemsize != src.strides[-1]
    for view in (dst,) if transposed and path.transposes else (dst, src):
        if columns > 1 and view.strides[-1] != view.dtype.itemsize:
            raise fault(
                Kind.OPERAND,
                f"a copy from {src.memory} to {dst.memory} needs contiguous rows, but {view} "
                f"has strides of {view.strides} B",
                "only copies from L1 to L0A and L0B can transpose",
                buffer=view.name,
            )
        if view.memory is Memory.UB and rows > 1 and view.strides[-2] % BLOCK_BYTES:
            message = f"the rows of {view} must start on {BLOCK_BYTES} B"
            raise fault(Kind.ALIGNMENT, message, "pad them, as core.buffer does", buffer=view.name)
    for view in (dst, src):
        if view.memory in L0_MEMORIES or (view.memory is Memory.L1 and dst.memory in L0_MEMORIES):
            require_fractal_start(view)
    matrices, itemsize = math.prod(batch), dst.dtype.itemsize
    if src.memory is not Memory.GM:
        if dst.memory in L0_MEMORIES:  # Partial fractals cost as much as whole ones.
            rows, columns = round_up(rows, FRACTAL_ROWS), round_up(columns, BLOCK_BYTES // itemsize)
        return Bursts(matrices, matrices * rows, columns * itemsize)
    *_, matrix_pitch, row_pitch, _ = (0, 0, 0, *(stride // itemsize for stride in src.strides))
    count = ceil_div(columns, MAX_PITCH_ELEMENTS)
    count *= ceil_div(rows, MAX_MATRIX_ROWS) if 0 < row_pitch <= MAX_PITCH_ELEMENTS else rows
    if count == 1 and matrix_pitch <= MAX_PITCH_ELEMENTS:
        count = matrices // batch[-1] * ceil_div(batch[-1], MAX_BURSTS) if batch else 1
    else:
        count *= matrices
    return Bursts(count, matrices * rows, columns * itemsize)
