"""Checks each access against the last write, and the reads since, of every cell it covers."""

from collections.abc import Hashable
from typing import TypeAlias

import msgspec

from npusim.base.findings import Finding
from npusim.check.explain import Party, describe
from npusim.check.order import Clock, walk
from npusim.check.uses import GlobalUses, local_uses
from npusim.isa.instruction import Access, Mode
from npusim.isa.program import Program

Mark: TypeAlias = tuple[int, int, int, Access]
"""A past access: its block's position, its pipe's lane, its row, and what it did."""

_READ, _WRITE = Mode.READ, Mode.WRITE


class _History:
    """By cell. Of the reads or atomic updates from one pipe, the last one stands for all."""

    __slots__ = ("reads", "updates", "write")

    def __init__(self) -> None:
        self.write: dict[int, Mark] = {}
        self.reads: dict[int, dict[tuple[int, int], Mark]] = {}
        self.updates: dict[int, dict[tuple[int, int], Mark]] = {}

    def record(self, mark: Mark, cells: list[int], clock: Clock) -> list[Mark]:
        """Notes an access, and returns the earlier ones that it races with."""
        position, lane, _, use = mark
        mode, write, reads, updates = use.mode, self.write, self.reads, self.updates
        rivals: list[Mark] = []
        for cell in cells:
            if cell in write:
                rivals.append(write[cell])
            if mode is _WRITE:
                write[cell] = mark
                if cell in reads:
                    rivals += reads.pop(cell).values()
                if cell in updates:
                    rivals += updates.pop(cell).values()
            else:
                alike, unlike = (reads, updates) if mode is _READ else (updates, reads)
                if cell in unlike:
                    rivals += unlike[cell].values()
                alike.setdefault(cell, {})[position, lane] = mark
        follows, row = clock.follows, mark[2]
        return [
            rival
            for rival in rivals
            if not follows(lane, rival[0], rival[1], rival[2]) and rival[2] != row
        ]


def find_races(program: Program) -> list[Finding]:
    """One finding for each pair of lines and buffer, with a count."""
    local, outside = local_uses(program.instructions), GlobalUses(program)
    lanes = [each.lane for each in program.instructions]
    histories: dict[int, _History] = {}
    shared = _History()
    found: dict[Hashable, Finding] = {}
    counts: dict[Hashable, int] = {}

    met_by: dict[int, int] = {}  # So that a pair of rows counts once.

    def note(mark: Mark, rivals: list[Mark]) -> None:
        later = Party.of(program, mark)
        for rival in rivals:
            if met_by.get(rival[2]) == mark[2]:
                continue
            met_by[rival[2]] = mark[2]
            earlier = Party.of(program, rival)
            key = earlier.key, later.key, earlier.block == later.block
            if key not in found:
                found[key] = describe(program, earlier, later)
            counts[key] = counts.get(key, 0) + 1

    for row, number, clock in walk(program):
        position, lane = clock.position, lanes[number]
        history = histories.get(position) or histories.setdefault(position, _History())
        for use, cells in local[number]:
            if rivals := history.record(mark := (position, lane, row, use), cells, clock):
                note(mark, rivals)
        if access := outside.access[number]:
            mark = position, lane, row, access
            rivals = shared.record(mark, outside.cells(row), clock)
            if line := outside.line[number]:
                line_mark = position, lane, row, line
                neighbours = shared.record(line_mark, outside.cells(row, of_line=True), clock)
                if neighbours and not rivals:
                    mark, rivals = line_mark, neighbours
            if rivals:
                note(mark, rivals)
    return [msgspec.structs.replace(found[key], count=counts[key]) for key in found]
