"""Loops over rows, in the vector unit's form: repeats of 8 blocks, with a mask and strides."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import (
    BLOCKS_PER_REPEAT,
    MAX_REPEATS,
    MAX_STRIDE_BLOCKS,
    MAX_WIDE_FIELD,
    Operand,
    Vector,
)
from npusim.isa.rules import require_aligned
from npusim.isa.vector import VectorOpcode
from npusim.isa.views import Axis, View, ceil_div, runs
from npusim.soc import BLOCK_BYTES


class Packed(NamedTuple):
    """The one operand that is not laid out in blocks, such as a compare's bits.

    `bytes_for` gives what a run of lanes takes of it. Rows that follow on in it may become the
    blocks of a repeat if it `joins_blocks`, and repeats if it `joins_repeats`. One that
    `has_stride` takes any step between repeats.
    """

    position: int
    bytes_for: Callable[[int], int]
    joins_blocks: bool
    joins_repeats: bool = False
    has_stride: bool = False


class Repeats:
    """Finds the fewest instructions for `loops` around a `run` of adjacent elements.

    Without `counts`, the opcode has no counter mode.
    """

    def __init__(
        self,
        opcode: VectorOpcode,
        views: Sequence[View],
        loops: Sequence[Axis],
        run: int,
        packed: Packed | None = None,
        counts: bool = True,
    ) -> None:
        self._name, self._packed, self._counts = opcode.name, packed, counts
        self._operands = [Operand.at(view) for view in views]
        self._in_blocks = [at for at in range(len(views)) if not packed or at != packed.position]
        self._loops, self._run = list(loops), run
        self._require_addressable(views)
        # `_along` steps from one repeat to the next. It has `_full` whole turns, and then a tail.
        if self._rows_are_blocks():
            length, self._block_steps = self._loops.pop()
            self._full, rest = divmod(length, BLOCKS_PER_REPEAT)
            self._masks = [self._blocks_mask(blocks) for blocks in (BLOCKS_PER_REPEAT, rest)]
            steps = tuple(BLOCKS_PER_REPEAT * step for step in self._block_steps)
        else:
            lanes, self._block_steps = opcode.lanes(views), ()
            self._full, rest = divmod(run, lanes)
            self._masks = [(1 << lanes) - 1, (1 << rest) - 1]
            steps = tuple(
                packed.bytes_for(lanes) if packed and at == packed.position else lanes * size
                for at, size in enumerate(view.dtype.itemsize for view in views)
            )
        self._along = Axis(self._full + bool(rest), steps)

    def forms(self, options: tuple[Hashable, ...] = ()) -> list[Vector]:
        choices = [self._along_rows()]
        choices += [
            self._across(at) for at, loop in enumerate(self._loops) if self._may_repeat(loop)
        ]
        return [form._replace(options=options) for form in min(choices, key=_instructions)]

    def _along_rows(self) -> list[Vector]:
        along, loops = self._along, self._loops
        if not self._block_steps:
            pieces = 1 if self._counts else ceil_div(along.length, MAX_REPEATS)
            return [self._form(along, loops, 0)._replace(repeats=1, count=self._run, pieces=pieces)]
        whole, one = along._replace(length=self._full), along._replace(length=1)
        repeated = (
            self._form(whole, loops, 0)
            if self._fits(along)
            else self._form(one, [*loops, whole], 0)
        )
        return [repeated] * bool(self._full) + self._tail(one, loops)

    def _across(self, at: int) -> list[Vector]:
        """With one of the loops as the repeats."""
        axis, others = self._loops[at], self._loops[:at] + self._loops[at + 1 :]
        repeated = self._form(axis, [*others, self._along._replace(length=self._full)], 0)
        return [repeated] * bool(self._full) + self._tail(axis, others)

    def _tail(self, axis: Axis, loops: Sequence[Axis]) -> list[Vector]:
        return [self._form(axis, loops, 1)] if self._masks[1] else []

    def _form(self, axis: Axis, loops: Sequence[Axis], is_tail: int) -> Vector:
        operands = []
        for at, (buffer, address, dtype, block_stride, repeat_stride) in enumerate(self._operands):
            if at in self._in_blocks:
                repeat_stride = axis.strides[at] // BLOCK_BYTES
                block_stride = self._block_steps[at] // BLOCK_BYTES if self._block_steps else 1
            elif self._packed and self._packed.has_stride:
                repeat_stride = axis.strides[at] // dtype.itemsize
            address += is_tail * self._full * self._along.strides[at]
            operands.append(Operand(buffer, address, dtype, block_stride, repeat_stride))
        return Vector(
            self._name,
            tuple(operands),
            axis.length,
            self._masks[is_tail],
            loops=tuple(loop for loop in loops if loop.length > 1),
            pieces=ceil_div(axis.length, MAX_REPEATS),
        )

    def _fits(self, axis: Axis) -> bool:
        return all(axis.strides[at] <= MAX_STRIDE_BLOCKS * BLOCK_BYTES for at in self._in_blocks)

    def _follows_on(self, loop: Axis, packed: Packed) -> bool:
        return loop.strides[packed.position] == packed.bytes_for(self._run)

    def _rows_are_blocks(self) -> bool:
        """Then a repeat takes eight of them, at any stride."""
        size, *others = {self._operands[at].dtype.itemsize for at in self._in_blocks}
        if others or not self._loops or self._run * size > BLOCK_BYTES:
            return False
        rows, packed = self._loops[-1], self._packed
        return self._fits(rows) and (
            not packed or (packed.joins_blocks and self._follows_on(rows, packed))
        )

    def _may_repeat(self, loop: Axis) -> bool:
        packed = self._packed
        if not packed or not self._fits(loop):
            return self._fits(loop)
        if packed.has_stride:
            size = self._operands[packed.position].dtype.itemsize
            return loop.strides[packed.position] <= MAX_WIDE_FIELD * size
        is_one_repeat = self._along.length == 1 and not self._block_steps
        return packed.joins_repeats and is_one_repeat and self._follows_on(loop, packed)

    def _blocks_mask(self, blocks: int) -> int:
        block_lanes = BLOCK_BYTES // self._operands[self._in_blocks[0]].dtype.itemsize
        return sum((1 << self._run) - 1 << block * block_lanes for block in range(blocks))

    def _require_addressable(self, views: Sequence[View]) -> None:
        for at in self._in_blocks:
            require_aligned(self._operands[at])
        for at in self._in_blocks:
            if any(loop.strides[at] % BLOCK_BYTES for loop in self._loops):
                odd = next((views[at] for at in self._in_blocks if runs(views[at])[0]), views[at])
                raise fault(
                    Kind.ALIGNMENT,
                    f"{self._name} cannot address {odd}, with strides of {odd.strides} B: every "
                    f"operand must be made of contiguous rows that start on {BLOCK_BYTES} B",
                    "pad the rows, as core.buffer does; or use brcb, gather or transpose",
                    buffer=odd.name,
                )


def _instructions(forms: Sequence[Vector]) -> int:
    return sum(form.pieces * math.prod(loop.length for loop in form.loops) for form in forms)
