"""Cores and pipes as SimPy processes.

Each process keeps its own clock and runs ahead of SimPy's. It yields only for a row that has no
time yet, or to take its turn at shared memory. `trace.columns` states the resulting equations.
"""

from collections.abc import Generator, Sequence
from typing import TypeAlias

import numpy as np
import simpy

from npusim.hardware.shared_memory import SharedMemory
from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.program.cells import group_indices
from npusim.program.program import Block, Program
from npusim.trace.building import Times
from npusim.trace.columns import NO_ROW

Process: TypeAlias = Generator[simpy.Event, object, None]
UNTIMED = -1


def replay(program: Program, warm: bool = False) -> Times:
    return _Machine(program, warm).run()


class _Machine:
    def __init__(self, program: Program, warm: bool) -> None:
        self._program = program
        self._memory = SharedMemory(program, warm)
        self._env = simpy.Environment()
        rows = len(program.instruction)
        self._times = [np.full(rows, UNTIMED, np.int64) for _ in range(4)]
        self._links = [np.full(rows, NO_ROW, np.int32) for _ in range(2)]
        self._hits = np.zeros(rows, np.int32)
        # Plain memory views are several times quicker to index than arrays.
        self._issue, self._start, self._release, self._end = (each.data for each in self._times)
        self._waited_for, self._held_by = (each.data for each in self._links)
        self._numbers, self._arguments = program.instruction.data, program.argument.data
        self._lanes = np.array([each.lane for each in program.instructions], np.int8)
        self._on_issue: dict[int, simpy.Event] = {}
        self._on_timed: dict[int, simpy.Event] = {}
        self._spans: dict[Block, tuple[int, int]] = {}

    def run(self) -> Times:
        soc, seats = self._program.soc, dict[int, list[Block]]()
        for block in self._program.blocks:
            seats.setdefault(block.seat, []).append(block)
        launch_us = soc.launch.fixed_us + soc.launch.per_core_us * (len(seats) - 1)
        launch_cycles = round(launch_us * soc.clock_mhz) if seats else 0
        for blocks in seats.values():
            self._env.process(self._core(blocks, launch_cycles))
        self._env.run()
        spans = [self._spans[block] for block in self._program.blocks]
        issue, start, release, end = self._times
        waited_for, held_by = self._links
        return Times(
            launch_cycles, spans, issue, start, release, end, waited_for, held_by, self._hits
        )

    def _timed(self, row: int) -> simpy.Event:
        """The event of a row getting its times."""
        if row not in self._on_timed:
            self._on_timed[row] = simpy.Event(self._env)
        return self._on_timed[row]

    def _core(self, blocks: Sequence[Block], cycle: int) -> Process:
        """One physical core, which runs its blocks one after another."""
        depth = self._program.soc.scalar.queue_depth
        for block in blocks:
            first, stop = block.rows.start, block.rows.stop
            lanes = self._lanes[self._program.instruction[first:stop]]
            ahead = np.full(len(lanes), NO_ROW, np.int32)
            pipes = []
            for places in group_indices(lanes):
                if lanes[places[0]] != S_LANE:
                    ahead[places[depth:]] = places[:-depth] + first
                    pipes.append(self._env.process(self._pipe((places + first).data)))
            yield from self._scalar_unit(block.rows, ahead.data, cycle)
            yield self._env.all_of(pipes)
            end_cycle = int(self._times[3][first:stop].max(initial=cycle))
            self._spans[block] = cycle, end_cycle
            cycle = end_cycle

    def _scalar_unit(self, rows: range, ahead: Sequence[int], clock: int) -> Process:
        """Issues in order. `ahead` is the row whose place in the queue each row takes."""
        instructions, numbers = self._program.instructions, self._numbers
        issue, release, end, on_issue = self._issue, self._release, self._end, self._on_issue
        last_work = [NO_ROW] * len(PIPES)
        work = Role.WORK
        for row, occupant in zip(rows, ahead, strict=True):
            instruction = instructions[numbers[row]]
            clock += instruction.issue_cycles
            if instruction.lane == S_LANE:
                issue[row] = self._start[row] = clock
                for other in self._awaited(row, instruction.role, last_work):
                    if end[other] == UNTIMED:
                        yield self._timed(other)
                    if self._waited_for[row] == NO_ROW or end[other] > end[self._waited_for[row]]:
                        self._waited_for[row] = other
                    clock = max(clock, end[other])
                release[row] = clock = clock + instruction.cycles
                end[row] = clock + instruction.latency_cycles
                if row in self._on_timed:
                    self._on_timed.pop(row).succeed()
                continue
            if occupant != NO_ROW:
                if release[occupant] == UNTIMED:
                    yield self._timed(occupant)
                if release[occupant] > clock:
                    clock, self._held_by[row] = release[occupant], occupant
            issue[row] = clock
            if instruction.role is work:
                last_work[instruction.lane] = row
            if row in on_issue:
                on_issue.pop(row).succeed()

    def _awaited(self, row: int, role: Role, last_work: Sequence[int]) -> Sequence[int]:
        """The rows that must end before the scalar unit gets past one of its own."""
        if role is Role.WAIT:
            return [self._arguments[row]]
        if role is Role.CROSS_WAIT:
            return self._program.meetings[self._arguments[row]]
        return [other for other in last_work if other != NO_ROW] if role is Role.DRAIN else ()

    def _pipe(self, rows: Sequence[int]) -> Process:
        instructions, numbers, env = self._program.instructions, self._numbers, self._env
        issue, start, release, end = self._issue, self._start, self._release, self._end
        waited_for, on_timed, hits = self._waited_for, self._on_timed, self._hits.data
        arguments, serve = self._arguments, self._memory.serve
        work, wait, barrier = Role.WORK, Role.WAIT, Role.BARRIER
        clock = done = 0
        last_work = NO_ROW
        for row in rows:
            if issue[row] == UNTIMED:
                yield self._on_issue.setdefault(row, simpy.Event(env))
            if (issued := issue[row]) > clock:
                clock = issued
            start[row] = clock
            instruction = instructions[numbers[row]]
            role = instruction.role
            if role is work:
                if instruction.gm:
                    yield simpy.Timeout(env, clock - env.now)
                    clock, latency_cycles, hits[row] = serve(row, instruction, clock)
                else:
                    clock, latency_cycles = clock + instruction.cycles, instruction.latency_cycles
                # This loop is hot, and a comparison is quicker than max().
                if clock + latency_cycles > done:
                    done = clock + latency_cycles
                end[row], last_work = done, row
            elif role is wait:
                waited_for[row] = other = arguments[row]
                if end[other] == UNTIMED:
                    yield self._timed(other)
                if end[other] > clock:
                    clock = end[other]
                end[row] = clock
            else:
                waited_for[row] = last_work
                end[row] = (clock if clock > done else done) + instruction.latency_cycles
                if role is barrier:
                    clock = end[row]
            release[row] = clock
            if row in on_timed:
                on_timed.pop(row).succeed()
