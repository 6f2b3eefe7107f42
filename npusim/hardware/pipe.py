"""The mechanism that all of a core's pipes share."""

from collections.abc import Sequence

import simpy

from npusim.hardware.timetable import UNTIMED, Process, Timetable
from npusim.isa.instruction import Instruction, Role
from npusim.program.program import Program
from npusim.trace.columns import NO_ROW


class Pipe:
    """Takes instructions from its queue in order: the cube (M), MTE1, or any of its subclasses.

    Work holds the pipe for the instruction's cycles. Its result is complete one latency later,
    while the next instruction already runs. A wait holds the pipe until its flag is set.
    """

    def __init__(self, program: Program, timetable: Timetable) -> None:
        self._program, self._timetable = program, timetable

    def hold_cycles(self, work: Instruction) -> int:
        """For work inside the core."""
        return work.cycles

    def copy(self, row: int, copy: Instruction, now: int) -> tuple[int, int]:
        """When a copy to or from global memory lets go of the pipe, and its latency."""
        raise AssertionError(f"{copy.name} runs on {copy.pipe}, which cannot reach global memory")

    def run(self, rows: Sequence[int]) -> Process:
        program, timetable, env = self._program, self._timetable, self._timetable.env
        instructions, numbers = program.instructions, program.instruction.data
        issue, start, release = timetable.issue, timetable.start, timetable.release
        end, waited_for, on_timed = timetable.end, timetable.waited_for, timetable.on_timed
        arguments, copy = program.argument.data, self.copy
        hold_cycles = self.hold_cycles
        work, wait, barrier = Role.WORK, Role.WAIT, Role.BARRIER
        clock = done = 0
        last_work = NO_ROW
        for row in rows:
            if issue[row] == UNTIMED:
                yield timetable.on_issue.setdefault(row, simpy.Event(env))
            if (issued := issue[row]) > clock:
                clock = issued
            start[row] = clock
            instruction = instructions[numbers[row]]
            role = instruction.role
            if role is work:
                if instruction.gm:
                    # Shared memory serves the copies of all cores in order of time.
                    yield simpy.Timeout(env, clock - env.now)
                    clock, latency_cycles = copy(row, instruction, clock)
                else:
                    clock += hold_cycles(instruction)
                    latency_cycles = instruction.latency_cycles
                # This loop is hot, and a comparison is quicker than max().
                if clock + latency_cycles > done:
                    done = clock + latency_cycles
                end[row], last_work = done, row
            elif role is wait:
                waited_for[row] = other = arguments[row]
                if end[other] == UNTIMED:
                    yield timetable.timed(other)
                if end[other] > clock:
                    clock = max(clock, end[other] - instruction.overlap_cycles)
                end[row] = clock
            else:
                waited_for[row] = last_work
                end[row] = (clock if clock > done else done) + instruction.latency_cycles
                if role is barrier:
                    clock = end[row]
            release[row] = clock
            if row in on_timed:
                on_timed.pop(row).succeed()
