"""Checks each access against the last write, and the reads since, of every cell it covers."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache

import msgspec

from npusim.base.findings import Finding
from npusim.check.explain import Party, describe
from npusim.check.order import Clock, walk
from npusim.check.screening import suspects
from npusim.check.uses import GlobalUses, local_uses
from npusim.isa.instruction import Access, Mode
from npusim.program.parcels import peers_of
from npusim.program.program import Program

_READ, _WRITE = Mode.READ, Mode.WRITE
_WIDE_CELLS = 16


@dataclass(slots=True)
class _Mark:
    """A past access. It is `whole` while every cell that it covered still holds it."""

    position: int
    lane: int
    row: int
    access: Access
    whole: bool = True


class _History:
    """By cell. Of one pipe's reads, or its atomic updates of one kind, the last stands for all."""

    __slots__ = ("reads", "updates", "wide_reads", "write")

    def __init__(self) -> None:
        self.write: dict[int, _Mark] = {}
        self.reads: dict[int, dict[Hashable, _Mark]] = {}
        self.updates: dict[int, dict[Hashable, dict[Hashable, _Mark]]] = {}
        self.wide_reads: dict[Hashable, _Mark] = {}

    def reread(self, mark: _Mark) -> bool:
        """A table that is read again, unchanged, needs no second walk over its many cells."""
        use = mark.access
        key = mark.lane, use.buffer, use.address, use.footprint
        last = self.wide_reads.get(key)
        if last and last.whole:
            last.row = mark.row
            return True
        self.wide_reads[key] = mark
        return False

    def record(
        self, mark: _Mark, cells: list[int], clock: Clock, in_place: bool = False
    ) -> list[_Mark]:
        """Notes an access, and returns the earlier ones that it races with."""
        use, write, reads, updates = mark.access, self.write, self.reads, self.updates
        mode, lane, pipe = use.mode, mark.lane, (mark.position, mark.lane)
        rivals: list[_Mark] = []
        for cell in cells:
            if mode is _WRITE:
                # Reads since the last write were checked against it, and so stand for it.
                if cell in reads:
                    for read in reads.pop(cell).values():
                        read.whole = False
                        rivals.append(read)
                elif cell in write:
                    rivals.append(write[cell])
                if cell in updates:
                    rivals += _unlike(updates.pop(cell), None)
                write[cell] = mark
                continue
            if cell in write:
                rivals.append(write[cell])
            if mode is not _READ:
                kind, kinds = (use.update, use.itemsize), updates.setdefault(cell, {})
                rivals += (*_unlike(kinds, kind), *reads.get(cell, {}).values())
                kinds.setdefault(kind, {})[pipe] = mark
                continue
            if cell in updates:
                rivals += _unlike(updates[cell], None)
            if cell not in reads:
                reads[cell] = {pipe: mark}
                continue
            marks = reads[cell]
            if pipe in marks:
                marks[pipe].whole = False
                if in_place and marks[pipe].row != mark.row:
                    # Its own write must still meet the read before it.
                    marks[pipe, in_place] = marks[pipe]
            marks[pipe] = mark
        follows, position, known = clock.follows, mark.position, clock.local[lane]
        racing = [
            rival
            for rival in rivals
            if (known[rival.lane] < rival.row or rival.position != position)  # Saves most calls.
            and not follows(lane, rival.position, rival.lane, rival.row)
            and rival.row != mark.row
        ]
        mark.whole = not racing
        return racing


def _unlike(updates: dict[Hashable, dict[Hashable, _Mark]], kind: Hashable) -> list[_Mark]:
    """Atomic updates give one result in any order only if they are all of one kind."""
    return [mark for other, marks in updates.items() if other != kind for mark in marks.values()]


def _races(program: Program) -> Iterator[tuple[_Mark, list[_Mark]]]:
    """Each access that races, with the earlier ones that it races with."""
    shares_memory = any(each.peer for each in program.instructions)
    examined = range(len(program.blocks)) if shares_memory else suspects(program)
    histories = {position: _History() for position in examined}

    @cache
    def history_of_peer(position: int, peer: int) -> _History:
        block = peers_of(program.blocks, program.blocks[position])[peer]
        return histories[program.blocks.index(block)]

    outside, shared = GlobalUses(program), _History()
    watched = histories.keys() | {
        position
        for position, block in enumerate(program.blocks)
        if outside.is_contested[block.rows.start : block.rows.stop].any()
    }
    if not watched:
        return
    local = local_uses(program.instructions) if histories else []
    lanes = [each.lane for each in program.instructions]
    in_place = [bool(each.read_blocks & each.written_blocks) for each in program.instructions]
    is_contested = outside.is_contested.data
    for row, number, clock in walk(program, alone=None if program.meetings else watched):
        position, lane = clock.position, lanes[number]
        if history := histories.get(position):
            for use, cells in local[number]:
                mark = _Mark(position, lane, row, use)
                is_wide = len(cells) > _WIDE_CELLS and not in_place[number]
                if is_wide and use.mode is _READ and history.reread(mark):
                    continue
                peer = use.buffer.peer
                owner = history if peer is None else history_of_peer(position, peer)
                if rivals := owner.record(mark, cells, clock, in_place[number]):
                    yield mark, rivals
        if is_contested[row] and (access := outside.access[number]):
            mark = _Mark(position, lane, row, access)
            rivals = shared.record(mark, outside.cells(row), clock)
            if line := outside.line[number]:
                line_mark = _Mark(position, lane, row, line)
                neighbours = shared.record(line_mark, outside.cells(row, of_line=True), clock)
                if neighbours and not rivals:
                    mark, rivals = line_mark, neighbours
            if rivals:
                yield mark, rivals


def find_races(program: Program) -> list[Finding]:
    """One finding for each pair of lines and buffer, with a count."""
    found: dict[Hashable, Finding] = {}
    counts: dict[Hashable, int] = {}
    met_by: dict[int, int] = {}  # So that a pair of rows counts once.
    for mark, rivals in _races(program):
        later = Party.of(program, mark.position, mark.row, mark.access)
        for rival in rivals:
            if met_by.get(rival.row) == mark.row:
                continue
            met_by[rival.row] = mark.row
            earlier = Party.of(program, rival.position, rival.row, rival.access)
            key = earlier.key, later.key, earlier.block == later.block
            if key not in found:
                found[key] = describe(program, earlier, later)
            counts[key] = counts.get(key, 0) + 1
    return [msgspec.structs.replace(found[key], count=counts[key]) for key in found]
