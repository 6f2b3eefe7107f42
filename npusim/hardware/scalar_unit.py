"""The part of a core that runs the kernel's own code."""

from bisect import bisect
from collections.abc import Sequence

from npusim.hardware.data_cache import DataCache
from npusim.hardware.script import Script, rows_of
from npusim.hardware.timetable import UNTIMED, Process, Timetable
from npusim.isa.instruction import S_LANE, Caching, Role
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

    def run(self, rows: range, script: Script, clock: int) -> Process:
        """Issues a block's rows."""
        timetable, first = self._timetable, rows.start
        issue, start, release = timetable.issue, timetable.start, timetable.release
        end, waited_for, held_by = timetable.end, timetable.waited_for, timetable.held_by
        on_issue, on_timed = timetable.on_issue, timetable.on_timed
        work, uncached = Role.WORK, Caching.NONE
        occupants = rows_of(script.occupant, first).data
        for row, instruction, occupant in zip(rows, script.instructions, occupants, strict=True):
            clock += instruction.issue_cycles
            if occupant != NO_ROW:
                if (free := release[occupant]) == UNTIMED:
                    yield timetable.timed(occupant)
                    free = release[occupant]
                if free > clock:
                    clock, held_by[row] = free, occupant
            elif instruction.lane == S_LANE:
                issue[row] = start[row] = clock
                if instruction.role is not work:
                    for other in self._awaited(row, instruction.role, script, first):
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
            issue[row] = clock
            if row in on_issue:
                on_issue.pop(row).succeed()

    def _awaited(self, row: int, role: Role, script: Script, first: int) -> Sequence[int]:
        """The rows that must end before the scalar unit gets past one of its own."""
        if role is Role.WAIT:
            return [self._arguments[row]]
        if role is Role.CROSS_WAIT:
            return self._program.meetings[self._arguments[row]]
        return [
            first + queue.work[earlier - 1]
            for queue in (script.queues.values() if role is Role.DRAIN else ())
            if (earlier := bisect(queue.work, row - first))
        ]
