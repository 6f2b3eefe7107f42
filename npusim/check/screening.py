"""A quick look for races in the cores' own memories. It may suspect too much, never too little.

Each distinct stream is walked once, and alone, since other cores can only add to its order.
Accesses are compared by whole 32-byte blocks, as the bits of an integer.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from npusim.check.order import Clock, walk
from npusim.isa.instruction import S_LANE, Instruction
from npusim.program.program import Program


@dataclass(slots=True)
class _Window:
    """What a pipe read and wrote after one of its rows, up to its `stop`th instruction."""

    after_row: int
    stop: int
    read_blocks: int = 0
    written_blocks: int = 0


@dataclass(slots=True)
class _Past:
    """One pipe's work so far, and for each pipe that asks, the part that it has not waited for."""

    rows: list[int] = field(default_factory=list)
    work: list[Instruction] = field(default_factory=list)
    windows: dict[int, _Window] = field(default_factory=dict)

    def clashes(self, later: Instruction, known_row: int) -> bool:
        window = self.windows.get(later.lane)
        if not window or window.after_row != known_row:
            window = _Window(known_row, bisect_right(self.rows, known_row))
            self.windows[later.lane] = window
        for each in self.work[window.stop :]:
            window.read_blocks |= each.read_blocks
            window.written_blocks |= each.written_blocks
        window.stop = len(self.work)
        return bool(
            later.written_blocks & window.read_blocks
            or (later.written_blocks | later.read_blocks) & window.written_blocks
        )


def _may_race(pipes: dict[int, _Past], work: Instruction, clock: Clock) -> bool:
    known, follows_scalar = clock.local[work.lane], clock.after_scalar[work.lane]
    for lane, past in pipes.items():
        is_ordered = past.rows[-1] <= known[lane] or (lane == S_LANE and follows_scalar)
        if not is_ordered and past.clashes(work, known[lane]):
            return True
    return False


def suspects(program: Program) -> set[int]:
    """The positions of the blocks that need the exact check."""
    streams: dict[int, dict[int, _Past]] = {at: defaultdict(_Past) for at in program.originals}
    racy: set[int] = set()
    for row, number, clock in walk(program, alone=streams):
        work, pipes = program.instructions[number], streams[clock.position]
        if _may_race(pipes, work, clock):
            racy.add(clock.position)
        past = pipes[work.lane]
        past.rows.append(row)
        past.work.append(work)
    return {position for position, original in enumerate(program.originals) if original in racy}
