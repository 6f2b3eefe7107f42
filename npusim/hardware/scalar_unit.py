"""The part of a core that runs the kernel's own code."""

from collections.abc import Iterable, Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.hardware.data_cache import DataCache
from npusim.hardware.timetable import UNTIMED, Process, Timetable
from npusim.isa.instruction import PIPES, S_LANE, Caching, Role
from npusim.program.program import Program
from npusim.soc import Soc
from npusim.trace.columns import NO_ROW


def setup_cycles(soc: Soc, is_cold: bool = False) -> int:
    """Before a block's first instruction, the unit reads its arguments and sets up its state."""
    return soc.scalar.start_cycles + soc.scalar.cold_start_cycles * is_cold


def cold_cycles(soc: Soc) -> int:
    """How much later a kernel starts if no cache holds its code or its arguments yet."""
    return round(soc.launch.cold_us * soc.clock_mhz) + soc.scalar.cold_start_cycles


class ScalarUnit:
    """Issues every instruction in order into its pipe's queue, and stalls while that is full.

    It runs scalar accesses itself, and waits there for flags, barriers and other cores.

    Left out: arithmetic that the kernel does not charge for, and misses of the instruction
    cache after the start.
    """

    def __init__(self, program: Program, timetable: Timetable) -> None:
        self._program, self._timetable = program, timetable
        self._arguments = program.argument.data
        self.data_cache = DataCache(program.soc)

    def run(self, rows: range, queues: Iterable[Array], clock: int) -> Process:
        """Issues a block's rows, of which `queues` has those of each pipe."""
        instructions, numbers = self._program.instructions, self._program.instruction.data
        timetable = self._timetable
        issue, start, release = timetable.issue, timetable.start, timetable.release
        end, waited_for = timetable.end, timetable.waited_for
        on_issue, on_timed = timetable.on_issue, timetable.on_timed
        last_work = [NO_ROW] * len(PIPES)
        work, uncached = Role.WORK, Caching.NONE
        for row, occupant in zip(rows, self._occupants(rows, queues), strict=True):
            instruction = instructions[numbers[row]]
            clock += instruction.issue_cycles
            if instruction.lane == S_LANE:
                issue[row] = start[row] = clock
                for other in self._awaited(row, instruction.role, last_work):
                    if end[other] == UNTIMED:
                        yield timetable.timed(other)
                    if waited_for[row] == NO_ROW or end[other] > end[waited_for[row]]:
                        waited_for[row] = other
                    clock = max(clock, end[other])
                if instruction.caching is not uncached:
                    missing = self.data_cache.miss_cycles(instruction, self._arguments[row])
                    timetable.extra_cycles[row] = missing
                    clock += missing
                release[row] = clock = clock + instruction.cycles
                end[row] = clock + instruction.latency_cycles
                if row in on_timed:
                    on_timed.pop(row).succeed()
                continue
            if occupant != NO_ROW:
                if release[occupant] == UNTIMED:
                    yield timetable.timed(occupant)
                if release[occupant] > clock:
                    clock, timetable.held_by[row] = release[occupant], occupant
            issue[row] = clock
            if instruction.role is work:
                last_work[instruction.lane] = row
            if row in on_issue:
                on_issue.pop(row).succeed()

    def _occupants(self, rows: range, queues: Iterable[Array]) -> Sequence[int]:
        """For each row, the earlier one whose place in the queue it takes."""
        depth = self._program.soc.scalar.queue_depth
        occupants = np.full(len(rows), NO_ROW, np.int32)
        for queue in queues:
            occupants[queue[depth:] - rows.start] = queue[:-depth]
        return occupants.data

    def _awaited(self, row: int, role: Role, last_work: Sequence[int]) -> Sequence[int]:
        """The rows that must end before the scalar unit gets past one of its own."""
        if role is Role.WAIT:
            return [self._arguments[row]]
        if role is Role.CROSS_WAIT:
            return self._program.meetings[self._arguments[row]]
        return [other for other in last_work if other != NO_ROW] if role is Role.DRAIN else ()
