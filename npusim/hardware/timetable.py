"""The times of a launch's rows, which the parts of the chip fill in and wait for."""

from collections.abc import Generator
from typing import TypeAlias

import numpy as np
import simpy

from npusim.isa.instruction import Instruction
from npusim.program.program import Program
from npusim.trace.building import Span, Times
from npusim.trace.columns import NO_ROW

Process: TypeAlias = Generator[simpy.Event, object, None]
UNTIMED = -1


class Timetable:
    """`trace.columns` defines each column, and `Times` the extra cycles.

    Each part of the chip keeps its own clock, and runs ahead of SimPy's. It yields only for a row
    that has no time yet, or to take its turn at shared memory. Whoever times a row triggers its
    event in `on_issue` or `on_timed`, if there is one.
    """

    def __init__(self, program: Program) -> None:
        self.env, rows = simpy.Environment(), len(program.instruction)
        # Plain memory views are several times quicker to index than arrays.
        self.issue, self.start, self.release, self.end = (
            np.full(rows, UNTIMED, np.int64).data for _ in range(4)
        )
        self.waited_for, self.held_by = (np.full(rows, NO_ROW, np.int32).data for _ in range(2))
        self.hit_bytes = np.zeros(rows, np.int32).data
        self.extra_cycles = np.zeros(rows, np.int64).data
        self.conflict_cycles: dict[Instruction, int] = {}
        self.on_issue: dict[int, simpy.Event] = {}
        self.on_timed: dict[int, simpy.Event] = {}

    def timed(self, row: int) -> simpy.Event:
        """The event of a row getting its times."""
        return self.on_timed.setdefault(row, simpy.Event(self.env))

    def last_end(self, rows: range, least_cycle: int) -> int:
        return int(np.asarray(self.end)[rows.start : rows.stop].max(initial=least_cycle))

    def times(self, launch_cycles: int, spans: list[Span]) -> Times:
        columns = self.issue, self.start, self.release, self.end, self.waited_for, self.held_by
        arrays = map(np.asarray, (self.extra_cycles, *columns, self.hit_bytes))
        return Times(launch_cycles, spans, self.conflict_cycles, *arrays)
