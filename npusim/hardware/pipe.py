"""The mechanism that all of a core's pipes share."""

from collections.abc import Sequence

from simpy import Event, Timeout

from npusim.hardware.timetable import UNTIMED, Process, Timetable
from npusim.isa.instruction import Instruction, Role


class Pipe:
    """Takes instructions from its queue in order: the cube (M), MTE1, or any of its subclasses.

    Work holds the pipe for the instruction's cycles. Its result is complete one latency later,
    while the next instruction already runs. A wait holds the pipe until its flag is set.
    """

    def __init__(self, timetable: Timetable) -> None:
        self._timetable = timetable
        self.is_crowded = False
        """Whether other cores may yet delay the copy that it has just begun."""

    def hold_cycles(self, row: int, work: Instruction, queued_cycles: int) -> int:
        """For work inside the core, which only earlier work has held back for `queued_cycles`."""
        return work.cycles

    def copy(self, row: int, copy: Instruction, now: int) -> tuple[int, int]:
        """When a copy to or from global memory lets go of the pipe, and its latency."""
        raise AssertionError(f"{copy.name} runs on {copy.pipe}, which cannot reach global memory")

    def leave_crowd(self, row: int, copy: Instruction, release: int) -> int:
        """A later time at which that copy may let go, or the same. It is asked at that time."""
        return release

    def run(self, rows: Sequence[int], instructions: Sequence[Instruction]) -> Process:
        timetable, env = self._timetable, self._timetable.env
        issue, start, release = timetable.issue, timetable.start, timetable.release
        end, waited_for, on_timed = timetable.end, timetable.waited_for, timetable.on_timed
        copy, hold_cycles = self.copy, self.hold_cycles
        work, wait, barrier = Role.WORK, Role.WAIT, Role.BARRIER
        clock = done = unblocked = 0
        # This loop is hot, and a comparison is quicker than max().
        for row, instruction in zip(rows, instructions, strict=True):
            if (issued := issue[row]) == UNTIMED:
                yield timetable.on_issue.setdefault(row, Event(env))
                issued = issue[row]
            if issued > clock:
                clock = issued
            start[row] = clock
            role = instruction.role
            if role is wait:
                if (raised := end[waited_for[row]]) == UNTIMED:
                    yield on_timed.setdefault(waited_for[row], Event(env))
                    raised = end[waited_for[row]]
                raised -= instruction.overlap_cycles
                if raised > unblocked:
                    unblocked = raised
                    if raised > clock:
                        clock = raised
                end[row] = clock
            elif role is work:
                if instruction.gm:
                    # Shared memory serves the copies of all cores in order of time.
                    yield Timeout(env, clock - env.now)
                    clock, latency_cycles = copy(row, instruction, clock)
                    while self.is_crowded:
                        yield Timeout(env, clock - env.now)
                        clock = self.leave_crowd(row, instruction, clock)
                else:
                    ready = issued if issued > unblocked else unblocked
                    clock += hold_cycles(row, instruction, clock - ready)
                    latency_cycles = instruction.latency_cycles
                if clock + latency_cycles > done:
                    done = clock + latency_cycles
                end[row] = done
            else:
                end[row] = (clock if clock > done else done) + instruction.latency_cycles
                if role is barrier:
                    clock = unblocked = end[row]
            release[row] = clock
            if row in on_timed:
                on_timed.pop(row).succeed()
