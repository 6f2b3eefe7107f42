"""Vector opcodes whose operands all advance with the lanes, and two ways to compute them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import Effect, chained
from npusim.isa.lanes import Box, Walk, boxes_of, by_address, joined, writes_twice
from npusim.isa.machine import Vector
from npusim.isa.overlaps import clobbers_source, is_in_place, repeats_collide
from npusim.isa.rules import illegal_overlap, window
from npusim.isa.vector import VectorOpcode
from npusim.isa.views import Axis, View
from npusim.soc import Soc


@dataclass(frozen=True, eq=False)
class Lockstep(VectorOpcode):
    """Masks, strides and overlaps are handled here.

    Where each lane of the result follows from that lane of the sources, a subclass gives `on_box`.
    Otherwise it gives `on_op`, with the help of a `Lineup`.
    """

    def walks(self, op: Vector) -> list[Walk]:
        return [Walk.in_blocks(operand) for operand in op.operands]

    def on_box(self, soc: Soc, op: Vector, box: Box) -> Effect:
        raise NotImplementedError

    def on_op(self, soc: Soc, op: Vector, walks: Sequence[Walk]) -> Effect | None:
        return None

    def may_reread(self, op: Vector, position: int) -> bool:
        """Whether a source that is the destination may read what the last repeat wrote."""
        return False

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        first, lanes = ops[0], self.lanes(ops[0].operands)
        walks = [self.walks(op) for op in ops]
        pairs = list(zip(ops, walks, strict=True))
        effects = [effect for op, own in pairs if (effect := self.on_op(soc, op, own))]
        repeats_itself = False
        if not effects:
            issued = [box for op, own in pairs for box in _in_order(op, own, lanes)]
            repeats_itself = any(writes_twice(by_address(box).axes) for box in issued)
            repeats_itself |= any(repeats_collide(op, own, lanes) for op, own in pairs)
            if repeats_itself:
                effects = [self._in_turn(soc, first, box) for box in issued]
            else:
                effects = [self.on_box(soc, first, box) for box in joined(issued)]
        for position, source in enumerate(first.operands[1:], 1):
            may_coincide = not repeats_itself or self.may_reread(first, position)
            if may_coincide and is_in_place(ops, walks, position):
                continue
            if clobbers_source(ops, walks, lanes, position):
                rule = "they must coincide exactly, or be apart"
                raise illegal_overlap(self.name, first.operands[0], source, rule)
        return chained(effects)

    def _in_turn(self, soc: Soc, op: Vector, box: Box) -> Effect:
        """A destination that meets itself again is computed in the order of issue."""
        sorted_box = by_address(box)
        turns = sum(not axis.strides[0] for axis in sorted_box.axes)
        if writes_twice(sorted_box.axes[turns:]):
            turns = len(box.axes) - 1
        else:
            box = sorted_box
        effect = self.on_box(soc, op, box)
        operands = len(effect.operands)

        def at(arrays: Sequence[Array], index: tuple[int, ...]) -> list[Array]:
            return [array[index] if array.ndim > turns else array for array in arrays]

        def compute(*arguments: Array) -> None:
            for index in np.ndindex(box.shape[:turns]):
                effect.compute(*at(arguments[:operands], index), *arguments[operands:])

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
            for index in np.ndindex(box.shape[:turns]):
                effect.spread(at(shadows, index), at(values, index))

        return effect._replace(compute=compute, spread=spread)


def _in_order(op: Vector, walks: Sequence[Walk], lanes: int) -> list[Box]:
    """Each part of a mask takes all its repeats at once, unless the last writer would change."""
    boxes = boxes_of(op, walks, lanes)
    if len(boxes) == 1 or not repeats_collide(op, walks, lanes):
        return boxes
    return [
        box
        for repeat in range(op.repeats)
        for box in boxes_of(op._replace(repeats=1), [walk.after(repeat) for walk in walks], lanes)
    ]


def view_of(soc: Soc, op: Vector, box: Box, position: int) -> View:
    operand = op.operands[position]
    return window(soc, operand, box.starts[position], box.shape, box.strides(position))


class Lineup:
    """An instruction's lanes side by side, in an array of the shape (*loops, rows, width).

    A row is a repeat, up to its last active lane or else `whole`. The counter mode has one row.
    """

    def __init__(
        self,
        op: Vector,
        walks: Sequence[Walk],
        lanes: int,
        positions: Sequence[int],
        whole: bool = False,
    ) -> None:
        used = lanes if whole else (op.mask & (1 << lanes) - 1).bit_length()
        rows, width = (1, op.count) if op.count else (op.repeats, used)
        self.shape = (*(loop.length for loop in op.loops), rows, width)
        loops = tuple(
            Axis(length, (math.prod(self.shape[axis + 1 :]), *(steps[at] for at in positions)))
            for axis, (length, steps) in enumerate(op.loops)
        )
        own = Walk(0, 1, lanes, lanes, lanes if op.count else width), *(walks[p] for p in positions)
        self._operands = {at: (index, op.operands[at]) for index, at in enumerate(positions, 1)}
        self._boxes = joined(boxes_of(op._replace(loops=loops), own, lanes))
        self._shapes = [box.shape for box in self._boxes]
        self.is_full = list(map(math.prod, self._shapes)) == [math.prod(self.shape)]

    def __len__(self) -> int:
        return len(self._boxes)

    def views(self, soc: Soc, position: int) -> tuple[View, ...]:
        """Where an operand's active lanes lie, part by part."""
        index, operand = self._operands[position]
        return tuple(
            window(soc, operand, box.starts[index], box.shape, box.strides(index))
            for box in self._boxes
        )

    def parts(self, lined_up: Array) -> list[Array]:
        """The places of those parts in a contiguous array of all the lanes."""
        if self.is_full:
            return [lined_up.reshape(self._shapes[0])]
        memory, size = lined_up.reshape(-1).view(np.uint8), lined_up.itemsize
        return [
            np.ndarray(
                box.shape,
                lined_up.dtype,
                memory,
                box.starts[0] * size,
                [step * size for step in box.strides(0)],
            )
            for box in self._boxes
        ]

    def gathered(self, parts: Sequence[Array], inactive: object) -> Array:
        if self.is_full:
            return parts[0].reshape(self.shape)
        lined_up = np.full(self.shape, inactive, parts[0].dtype)
        for place, part in zip(self.parts(lined_up), parts, strict=True):
            place[...] = part
        return lined_up


def looped_view(
    soc: Soc, op: Vector, position: int, shape: Sequence[int], strides: Sequence[int]
) -> View:
    """An operand that is not laid out in blocks, for each turn of the loops."""
    operand = op.operands[position]
    lengths, steps = [n for n, _ in op.loops], [each[position] for _, each in op.loops]
    return window(soc, operand, operand.address, (*lengths, *shape), (*steps, *strides))
