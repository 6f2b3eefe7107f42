"""Lowers shaped views to the vector unit's form: repeats of 8 blocks, with strides in blocks."""

import math
from typing import NamedTuple

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.rules import require_aligned
from npusim.isa.views import Axis, View, ceil_div, runs
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES

BLOCKS_PER_REPEAT = REPEAT_BYTES // BLOCK_BYTES
FIELD_MAX = 255  # The repeat count and the strides are 8-bit fields.


class Walk(NamedTuple):
    """How one operand steps through the buffer. All four are in blocks."""

    start: int
    blocks: int
    block_stride: int
    repeat_stride: float


class Repeats(NamedTuple):
    """Machine instructions with `repeats` between them; the destination's walk comes first."""

    instructions: int
    repeats: int
    walks: tuple[Walk, ...]


def _fits(axis: Axis) -> bool:
    return max(axis.strides) <= FIELD_MAX * BLOCK_BYTES


def lower(name: str, *views: View) -> Repeats:
    """Views of one shape as the fewest instructions."""
    loops, run = runs(*views)
    _require_addressable(name, views, loops)
    sizes = [view.dtype.itemsize for view in views]
    if loops and run * sizes[0] <= BLOCK_BYTES and len(set(sizes)) == 1 and _fits(loops[-1]):
        # Each run is one block, so a repeat takes eight of them at any stride.
        length, steps = loops.pop()
        lanes, used_blocks = BLOCKS_PER_REPEAT, [min(length, BLOCKS_PER_REPEAT)] * len(views)
        block_strides = [step // BLOCK_BYTES for step in steps]
        along = Axis(ceil_div(length, lanes), tuple(lanes * step for step in steps))
        full = length // lanes
        along_count = (ceil_div(full, FIELD_MAX) if _fits(along) else full) + bool(length % lanes)
    else:
        lanes = REPEAT_BYTES // max(sizes)
        used_blocks = [ceil_div(min(run, lanes) * size, BLOCK_BYTES) for size in sizes]
        block_strides = [1] * len(views)
        along = Axis(ceil_div(run, lanes), tuple(lanes * size for size in sizes))
        along_count = 1  # The counter mode takes any length.
    repeats = along.length * math.prod(loop.length for loop in loops)
    options = [(repeats // along.length * along_count, along)]
    options += [
        (repeats // loop.length * ceil_div(loop.length, FIELD_MAX), loop)
        for loop in loops
        if _fits(loop)
    ]
    count, axis = min(options, key=lambda option: option[0])
    walks = tuple(
        Walk(view.address // BLOCK_BYTES, blocks, block_stride, step / BLOCK_BYTES)
        for view, blocks, block_stride, step in zip(
            views, used_blocks, block_strides, axis.strides, strict=True
        )
    )
    return Repeats(count, repeats, walks)


def _require_addressable(name: str, views: tuple[View, ...], loops: list[Axis]) -> None:
    for view in views:
        require_aligned(view)
    for position, view in enumerate(views):
        if any(loop.strides[position] % BLOCK_BYTES for loop in loops):
            odd = next((other for other in views if runs(other)[0]), view)
            raise fault(
                Kind.ALIGNMENT,
                f"{name} cannot address {odd}, with strides of {odd.strides} B: every operand "
                f"must be made of contiguous rows that start on {BLOCK_BYTES} B",
                "pad the rows, as core.buffer does; or rearrange with brcb, gather or transpose",
                buffer=odd.name,
            )
