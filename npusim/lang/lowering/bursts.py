"""Lowers a copy between GM and UB to counted bursts with gaps."""

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import (
    MAX_BURST_BYTES,
    MAX_BURSTS,
    MAX_GAP_BYTES,
    MAX_ND_AXES,
    Atomic,
    Copy,
    Filler,
    NdCopy,
    Operand,
)
from npusim.isa.rules import require_aligned
from npusim.isa.views import Axis, View, ceil_div, footprint, round_up, runs
from npusim.soc import BLOCK_BYTES, Memory
from npusim.soc.schema import Path


def as_bursts(
    path: Path, dst: View, src: View, filler: Filler, atomic: Atomic | None, l2: bool
) -> Copy | NdCopy:
    loops, run = runs(dst, src)
    side, local = (0, dst) if src.memory is Memory.GM else (1, src)
    require_aligned(Operand.at(local))
    size, operands = dst.dtype.itemsize, (Operand.at(dst), Operand.at(src))
    burst_bytes = run * size
    if not any(loop.strides[side] % BLOCK_BYTES for loop in loops):
        taken = [round_up(burst_bytes, BLOCK_BYTES) if at == side else burst_bytes for at in (0, 1)]
        gaps = [
            [step - own for step, own in zip(loop.strides, taken, strict=True)] for loop in loops
        ]
        # Gaps cannot be negative, so only a loop that moves forward can be the burst count.
        forward = [at for at, own in enumerate(gaps) if 0 <= min(own) <= max(own) <= MAX_GAP_BYTES]
        bursts, gap_bytes = 1, [0, 0]
        if forward:
            at = max(reversed(forward), key=lambda at: _bursts_per_instruction(loops[at].length))
            bursts, gap_bytes = loops.pop(at).length, gaps[at]
        pieces = ceil_div(bursts, MAX_BURSTS) * ceil_div(burst_bytes, MAX_BURST_BYTES)
        return Copy(
            *operands,
            burst_bytes,
            bursts,
            gap_bytes[0],
            gap_bytes[1],
            0,
            0,
            filler,
            atomic,
            l2,
            tuple(loops),
            pieces,
        )
    has_aligned_rows = not any(stride % BLOCK_BYTES for _, stride in footprint(dst).loops)
    if path.element_cycles is not None and has_aligned_rows:
        axes = *loops, Axis(run, (size, size))
        return NdCopy(*operands, axes[-MAX_ND_AXES:], filler, l2, axes[:-MAX_ND_AXES])
    if path.compact and (form := _compact(operands, loops, side, burst_bytes)):
        return form._replace(filler=filler, atomic=atomic, l2=l2)
    raise fault(
        Kind.ALIGNMENT,
        f"this copy takes {dst.size // run:,} bursts of {burst_bytes} B, and each burst starts on "
        f"a new {BLOCK_BYTES} B block of UB, but {local} has strides of {local.strides} B",
        "give each burst a row of its own in a 2-D buffer, or make both sides contiguous",
        buffer=local.name,
    )


def _compact(
    operands: tuple[Operand, Operand], loops: list[Axis], side: int, burst_bytes: int
) -> Copy | None:
    """It needs one loop whose bursts lie end to end in UB. The others must keep to blocks."""
    packed, *others = [loop for loop in loops if loop.strides[side] % BLOCK_BYTES]
    dst_gap, src_gap = (step - burst_bytes for step in packed.strides)
    if others or packed.strides[side] != burst_bytes or min(dst_gap, src_gap) < 0:
        return None
    return Copy(
        *operands,
        burst_bytes,
        packed.length,
        dst_gap,
        src_gap,
        loops=tuple(loop for loop in loops if loop is not packed),
        # Each further piece must start on a block too.
        pieces=1
        + ceil_div(max(0, packed.length - MAX_BURSTS), MAX_BURSTS // BLOCK_BYTES * BLOCK_BYTES),
        compact=True,
    )


def _bursts_per_instruction(bursts: int) -> float:
    return bursts / ceil_div(bursts, MAX_BURSTS)
