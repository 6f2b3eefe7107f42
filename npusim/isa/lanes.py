"""Which elements a vector instruction's repeats, strides and mask select, as strided boxes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from npusim.isa.machine import Operand, Vector
from npusim.isa.views import Axis, merged
from npusim.soc import BLOCK_BYTES


class Walk(NamedTuple):
    """How one operand steps through the lanes of a repeat: in bytes, or for packed bits in bits."""

    start: int
    lane_step: int
    block_lanes: int
    block_step: int
    repeat_step: int
    units_per_byte: int = 1

    @classmethod
    def in_blocks(cls, operand: Operand) -> "Walk":
        itemsize = operand.dtype.itemsize
        steps = operand.block_stride * BLOCK_BYTES, operand.repeat_stride * BLOCK_BYTES
        return cls(operand.address, itemsize, BLOCK_BYTES // itemsize, *steps)

    @classmethod
    def in_bits(cls, operand: Operand, lanes: int) -> "Walk":
        return cls(8 * operand.address, 1, lanes, lanes, lanes * bool(operand.repeat_stride), 8)

    @property
    def is_linear(self) -> bool:
        return self.block_step == self.block_lanes * self.lane_step

    def after(self, repeats: int) -> "Walk":
        return self._replace(start=self.start + repeats * self.repeat_step)

    def offset(self, lane: int) -> int:
        block, inside = divmod(lane, self.block_lanes)
        return block * self.block_step + inside * self.lane_step


class Box(NamedTuple):
    """Nested loops over several operands. The last axis is a run of neighbouring lanes."""

    starts: tuple[int, ...]
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.length for axis in self.axes)

    def strides(self, position: int) -> tuple[int, ...]:
        return tuple(axis.strides[position] for axis in self.axes)


class Stretch(NamedTuple):
    """Neighbouring repeats with one mask."""

    first: int
    repeats: int
    mask: int


def stretches(op: Vector, lanes: int) -> list[Stretch]:
    """The counter mode is whole repeats, and then one with a shorter mask."""
    every = (1 << lanes) - 1
    found = [Stretch(0, op.repeats, op.mask & every)]
    if op.count is not None:
        whole, rest = divmod(op.count, lanes)
        found = [Stretch(0, whole, every), Stretch(whole, 1, (1 << rest) - 1)]
    return [each for each in found if each.repeats and each.mask]


def loops_of(op: Vector, walks: Sequence[Walk]) -> list[Axis]:
    """The scalar unit's loops, in the units of the walks."""
    return [
        Axis(length, tuple(s * w.units_per_byte for s, w in zip(steps, walks, strict=True)))
        for length, steps in op.loops
    ]


def boxes_of(op: Vector, walks: Sequence[Walk], lanes: int) -> list[Box]:
    """With axes in the order of issue."""
    loops = loops_of(op, walks)
    lane_steps = tuple(walk.lane_step for walk in walks)
    repeat_steps = tuple(walk.repeat_step for walk in walks)
    run_lanes = min((walk.block_lanes for walk in walks if not walk.is_linear), default=lanes)
    if op.count and run_lanes == lanes and repeat_steps == tuple(lanes * s for s in lane_steps):
        return [Box(tuple(walk.start for walk in walks), (*loops, Axis(op.count, lane_steps)))]
    return [
        Box(
            tuple(walk.start + first * walk.repeat_step + walk.offset(lane) for walk in walks),
            (
                *loops,
                Axis(repeats, repeat_steps),
                *(Axis(2, tuple(walk.offset(half) for walk in walks)) for half in halves),
                Axis(length, lane_steps),
            ),
        )
        for first, repeats, mask in stretches(op, lanes)
        for lane, halves, length in _runs(mask, lanes, run_lanes)
    ]


def _runs(mask: int, lanes: int, run_lanes: int) -> list[tuple[int, tuple[int, ...], int]]:
    """A mask as runs: the first lane, the distances at which the run doubles, and its length."""
    if not mask:
        return []
    first = (mask & -mask).bit_length() - 1
    if lanes <= run_lanes and mask.bit_length() - first == mask.bit_count():
        return [(first, (), mask.bit_count())]
    half = lanes // 2
    high, low = divmod(mask, 1 << half)
    lower = _runs(low, half, run_lanes)
    if high == low:
        return [(lane, (half, *halves), length) for lane, halves, length in lower]
    return lower + [(lane + half, *rest) for lane, *rest in _runs(high, half, run_lanes)]  # type: ignore[misc]


def by_address(box: Box) -> Box:
    """The fewest axes, in the first operand's order, with those on which it stands still first."""
    *outer, run = box.axes
    if not outer:
        return box
    outer.sort(key=lambda axis: (axis.strides[0] != 0, -axis.strides[0]))
    return Box(box.starts, merged([*outer, run]))


def joined(boxes: Iterable[Box]) -> list[Box]:
    """Boxes that continue one another become one, which NumPy then takes in a single call."""
    found: list[Box] = []
    for box in map(by_address, boxes):
        while found and (whole := _continued(found[-1], box)):
            box = by_address(whole)
            found.pop()
        found.append(box)
    return found


def _continued(head: Box, tail: Box) -> Box | None:
    for at, (length, steps) in enumerate(head.axes):
        if tail.starts == tuple(a + length * s for a, s in zip(head.starts, steps, strict=True)):
            more = next((axis.length for axis in tail.axes if axis.strides == steps), 1)
            before, after = head.axes[:at], head.axes[at + 1 :]
            if merged([*before, Axis(more, steps), *after]) == tail.axes:
                return Box(head.starts, (*before, Axis(length + more, steps), *after))
    return None


def writes_twice(axes: Sequence[Axis]) -> bool:
    """Whether the first operand may meet itself again. The axes are in the order of its address."""
    span = axes[-1].length * axes[-1].strides[0]
    for length, (stride, *_) in reversed(axes[:-1]):
        if stride < span:
            return True
        span += (length - 1) * stride
    return False
