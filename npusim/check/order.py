"""Happens-before order among the rows of a program, as vector clocks."""

from collections.abc import Container, Iterator

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.program.program import Block, Program, orders_vector
from npusim.soc import CoreKind, Pipe

LANES = len(PIPES)


class Clock:
    """What one block knows to be complete, at the point that its program has reached.

    `local[p][q]` is the last row of pipe `q` that is complete before anything more starts on pipe
    `p`. Other cores are heard of only by the scalar unit, so one `remote` serves all pipes.
    `after_scalar[p]` says that pipe `p` needs no flag to see the scalar unit's accesses.
    """

    __slots__ = ("after_scalar", "local", "next_row", "position", "remote")

    def __init__(self, position: int, first_row: int, after_scalar: list[bool]) -> None:
        self.after_scalar = after_scalar
        self.position = position
        self.next_row = first_row
        self.local = [[-1] * LANES for _ in PIPES]
        self.remote: Array | None = None

    def follows(self, lane: int, position: int, other_lane: int, row: int) -> bool:
        """Whether the next work on `lane` must come after a row of some block and pipe."""
        if position == self.position:
            is_automatic = other_lane == S_LANE and self.after_scalar[lane]
            return is_automatic or self.local[lane][other_lane] >= row
        return self.remote is not None and bool(self.remote[position, other_lane] >= row)

    def learn(self, complete: list[int]) -> None:
        """What the scalar unit has waited for precedes all that it issues later."""
        self.local = [list(map(max, known, complete)) for known in self.local]


def walk(program: Program, alone: Container[int] | None = None) -> Iterator[tuple[int, int, Clock]]:
    """Yields (row, instruction number, clock) for all work, each set before its wait.

    With `alone`, only the blocks at those positions are walked, and they hear of no other core.
    """
    clocks = [
        Clock(at, block.rows.start, _after_scalar(program, block))
        for at, block in enumerate(program.blocks)
    ]
    loose_pipe = None if orders_vector(program.soc, program.auto_sync) else Pipe.V
    kinds = [
        (each.role, each.lane, each.in_order and each.pipe is not loose_pipe)
        for each in program.instructions
    ]
    signals: dict[int, list[int]] = {}
    reports: dict[int, tuple[int, list[int], Array | None]] = {}
    meetings: dict[int, Array] = {}
    work, set_flag, wait_flag = Role.WORK, Role.SET, Role.WAIT
    for position, stop in program.turns:
        if alone is not None and position not in alone:
            continue
        clock = clocks[position]
        rows = slice(clock.next_row, stop)
        stream = zip(program.instruction[rows].data, program.argument[rows].data, strict=True)
        for row, (number, argument) in enumerate(stream, clock.next_row):
            role, lane, in_order = kinds[number]
            known = clock.local[lane]
            if role is work:
                if in_order:
                    known[lane] = row
                yield row, number, clock
            elif role is set_flag:
                signals[row] = signal = known.copy()
                signal[lane] = row
            elif role is wait_flag and lane != S_LANE:
                clock.local[lane] = list(map(max, known, signals.pop(argument)))
            elif role is wait_flag:
                clock.learn(signals.pop(argument))
            elif role is Role.BARRIER:
                known[lane] = row
            elif role is Role.DRAIN:
                clock.learn([row] * LANES)
            elif role is Role.CROSS_SET:
                signal = known.copy()
                signal[lane] = signal[S_LANE] = row
                reports[row] = position, signal, clock.remote
            elif alone is None:
                if argument not in meetings:
                    arrivals = [reports[at] for at in program.meetings[argument]]
                    meetings[argument] = _merge(arrivals, len(clocks))
                heard = meetings[argument]
                clock.remote = heard if clock.remote is None else np.maximum(clock.remote, heard)
                clock.learn(heard[position].tolist())
        clock.next_row = stop


def _after_scalar(program: Program, block: Block) -> list[bool]:
    """Without automatic sync, a pipe that the scalar unit can signal needs that flag."""
    if program.auto_sync or block.kind is CoreKind.CUBE:
        return [True] * LANES
    pairs = set(map(frozenset, program.soc.sync.vector_pairs))
    return [frozenset((Pipe.S, pipe)) not in pairs for pipe in PIPES]


def _merge(reports: list[tuple[int, list[int], Array | None]], blocks: int) -> Array:
    merged = np.full((blocks, LANES), -1, np.int32)
    for position, signal, remote in reports:
        merged[position] = np.maximum(merged[position], signal)
        if remote is not None:
            np.maximum(merged, remote, out=merged)
    return merged
