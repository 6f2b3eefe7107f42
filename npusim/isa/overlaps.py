"""When the destination of a vector instruction may share memory with a source."""

from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.lanes import Walk, loops_of, stretches
from npusim.isa.machine import Vector
from npusim.isa.views import Footprint, ceil_div
from npusim.soc import BLOCK_BYTES


def is_in_place(ops: Sequence[Vector], walks: Sequence[Sequence[Walk]], position: int) -> bool:
    return all(
        own[0] == own[position] and all(steps[0] == steps[position] for _, steps in op.loops)
        for op, own in zip(ops, walks, strict=True)
    )


def clobbers_source(
    ops: Sequence[Vector], walks: Sequence[Sequence[Walk]], lanes: int, position: int
) -> bool:
    """Whether a repeat reads what an earlier one wrote, or what it writes itself elsewhere."""
    (dst_start, dst_end), (start, end) = (_extent(ops, walks, lanes, at) for at in (0, position))
    if dst_end <= start or end <= dst_start:
        return False
    (wrote, write_turns), (read, read_turns) = (
        _blocks_by_turn(ops, walks, lanes, at) for at in (0, position)
    )
    first_write = np.full(max(wrote.max(), read.max()) + 1, np.inf)
    np.minimum.at(first_write, wrote, write_turns)
    lag = read_turns - first_write[read]
    together = read_turns[lag == 0]
    write_starts = wrote[np.searchsorted(write_turns, together)]
    read_starts = read[np.searchsorted(read_turns, together)]
    dst, source = walks[0][0], walks[0][position]
    narrows = dst.offset(lanes) * source.units_per_byte <= source.offset(lanes) * dst.units_per_byte
    if narrows:
        return bool((lag > 0).any() or (read_starts != write_starts).any())
    # The manual forbids a source ahead of every write too, but the vendor's operators widen so.
    write_ends = wrote[np.searchsorted(write_turns, together, "right") - 1]
    read_ends = read[np.searchsorted(read_turns, together, "right") - 1]
    return bool((lag > 0).any() or ((read_starts <= write_starts) | (read_ends < write_ends)).any())


def repeats_collide(op: Vector, walks: Sequence[Walk], lanes: int) -> bool:
    """Whether repeats that start at different addresses write the same block."""
    if op.count or op.repeats == 1 or not 0 < walks[0].repeat_step < walks[0].offset(lanes):
        return False
    blocks, _ = _blocks_by_turn([op._replace(loops=())], [walks], lanes, 0)
    return len(np.unique(blocks)) < len(blocks)


def _extent(
    ops: Sequence[Vector], walks: Sequence[Sequence[Walk]], lanes: int, position: int
) -> tuple[int, int]:
    """Byte addresses that enclose an operand."""
    starts, ends = [], []
    for op, own in zip(ops, walks, strict=True):
        walk = own[position]
        last = max(
            (first + repeats - 1) * walk.repeat_step
            + max(walk.offset(mask.bit_length() - 1), (walk.block_lanes - 1) * walk.lane_step)
            for first, repeats, mask in stretches(op, lanes)
        )
        looped = sum((length - 1) * steps[position] for length, steps in op.loops)
        starts.append(walk.start // walk.units_per_byte)
        ends.append((walk.start + last) // walk.units_per_byte + looped + 1)
    return min(starts), max(ends)


def _blocks_by_turn(
    ops: Sequence[Vector], walks: Sequence[Sequence[Walk]], lanes: int, position: int
) -> tuple[Array, Array]:
    """The blocks that an operand touches, each with the number of its repeat."""
    blocks, turns, done = [], [], 0
    for op, own in zip(ops, walks, strict=True):
        walk, repeats = own[position], ceil_div(op.count, lanes) if op.count else op.repeats
        block_units = walk.units_per_byte * BLOCK_BYTES
        loops = [(length, steps[position]) for length, steps in loops_of(op, own)]
        starts = walk.start + Footprint(0, tuple(loops)).offsets()
        places, numbers = [], []
        for first, count, mask in stretches(op, lanes):
            active = (walk.offset(lane) for lane in range(lanes) if mask >> lane & 1)
            offsets = list({offset // block_units: offset for offset in active}.values())
            repeat = np.arange(first, first + count)
            places.append(np.add.outer(repeat * walk.repeat_step, offsets).ravel())
            numbers.append(repeat.repeat(len(offsets)))
        blocks.append(np.add.outer(starts, np.concatenate(places)).ravel() // block_units)
        firsts = done + repeats * np.arange(len(starts))
        turns.append(np.add.outer(firsts, np.concatenate(numbers)).ravel())
        done += repeats * len(starts)
    return np.concatenate(blocks), np.concatenate(turns)
