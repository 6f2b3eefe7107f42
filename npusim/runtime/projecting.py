"""Adds to the time of a sample what the rounds that it left out would take."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import Role
from npusim.program.program import Program
from npusim.program.sampling import HEAD_UNIT, Loop
from npusim.trace.building import Times

_AI_CORE_BLOCKS = 3
_PACES = _MEAN, _EARLY, _LATE, _AT_THE_END, _HEAVIER = range(5)


class Projected(NamedTuple):
    """`drift` is how far the pace of the sample still moves the result, in cycles. `unlikeness`
    is how far the work at the end of the loops would. `balance` is the mean core's time over the
    last one's.
    """

    cycles: float
    drift: float
    unlikeness: float
    balance: float


class _Gap(NamedTuple):
    """So many `rounds` of one loop and key, which are added at `row`.

    `first_rows` has each round that ran. The `samples` among those give the pace, and the
    `disturbed` are given it. `end_ratio` says how much more work such a round has at the loop's
    end than any sample.
    """

    row: int
    rounds: int
    first_rows: Array
    samples: list[int]
    disturbed: list[int]
    end_ratio: float
    sample_work: Array

    def round_cycles(self, end: Array, added: Array) -> Array:
        """Rounds overlap, so each takes from when earlier ones are complete to when it is."""
        rows = self.first_rows
        complete = np.r_[0, np.maximum.accumulate(end[rows[0] : rows[-1]])][rows - rows[0]]
        inner = [added[first + 1 : stop, _MEAN].sum() for first, stop in pairwise(rows)]
        cycles: Array = np.diff(complete) + inner
        return cycles


def _half(rounds: Array) -> int:
    """An even number if it can be, since a double buffer may make every other round slow."""
    return len(rounds) // 4 * 2 or 1


def _unevenness(gaps: Sequence[_Gap]) -> float:
    """How far the mean work of the samples would move, had they held one more heavy round."""
    turns = min(len(gap.samples) for gap in gaps) // HEAD_UNIT
    if not turns:
        return 0
    work = sum(gap.sample_work[: turns * HEAD_UNIT].reshape(turns, -1).sum(axis=1) for gap in gaps)
    return float(np.ptp(work) / max(1, np.sum(work)))


class Sample:
    """A program that lacks some rounds. Each of its rows stands for `weight` of the whole's."""

    def __init__(self, program: Program, loops: Sequence[Loop]) -> None:
        self.program = program
        self.weight = np.ones(len(program.instruction))
        is_in_loop = np.zeros(len(program.instruction), np.bool_)
        cost = np.array([each.cycles + each.issue_cycles for each in program.instructions])
        work_before = np.r_[0, cost[program.instruction].cumsum()]
        first_row = {(each.kind, each.number): each.rows.start for each in program.blocks}
        # Like rounds of all cores share one pace, which evens out their luck at shared memory.
        alike: dict[tuple[int, Hashable], list[_Gap]] = defaultdict(list)
        for loop in loops:
            first = first_row[loop.block.kind, loop.block.number]
            loop.weigh(self.weight[first:])
            rows = first + np.array([each.first_row for each in loop.rounds])
            work = np.diff(work_before[rows])
            is_in_loop[rows[0] : rows[-1]] = True
            for key, count in loop.left_out.items():
                own, ratio = loop.samples(key), loop.end_ratio(key, work)
                gap = _Gap(rows[loop.head], count, rows, own, loop.disturbed(key), ratio, work[own])
                alike[median_low(work[own].tolist()), (loop.block.kind, key)].append(gap)
        roles = np.array([each.role for each in program.instructions], object)
        self._sets, waits = (
            (roles == role)[program.instruction] for role in (Role.CROSS_SET, Role.CROSS_WAIT)
        )
        # The pace of a loop includes the waits in it.
        self._meeting_rows = np.flatnonzero(self._sets | waits & ~is_in_loop)
        meetings = program.argument[waits & is_in_loop].tolist()
        self.is_in_lockstep = any(len(program.meetings[at]) > _AI_CORE_BLOCKS for at in meetings)
        """Whether several AI Cores meet in the rounds of a loop."""
        self.gap_rows = np.unique([gap.row for gaps in alike.values() for gap in gaps])
        self.has_phases = len(loops) > 1.5 * len({loop.block for loop in loops})
        """Whether most cores have several of those loops."""
        # An outer round includes the gaps of its inner loops, whose rounds are smaller.
        self._alike = [alike[kind] for kind in sorted(alike, key=lambda kind: kind[0])]

    def project(self, times: Times) -> Projected:
        added = np.zeros((len(self.weight) + 1, len(_PACES)))
        for gaps in self._alike:
            cycles = [gap.round_cycles(times.end, added) for gap in gaps]
            steady = [own[gap.samples] for gap, own in zip(gaps, cycles, strict=True)]
            early = np.concatenate([each[: _half(each)] for each in steady]).mean()
            late = np.concatenate([each[-_half(each) :] for each in steady]).mean()
            pace = np.concatenate(steady).mean()
            lost = [(own[g.disturbed] - pace).sum() for g, own in zip(gaps, cycles, strict=True)]
            # If they were quicker, that is because other cores had finished, as they would have.
            were_slowed = sum(lost) > 0
            heavier = pace * (1 + _unevenness(gaps))
            for gap, lost_cycles in zip(gaps, lost, strict=True):
                paces = np.array([pace, early, late, pace * gap.end_ratio, heavier])
                added[gap.row] += gap.rounds * paces - lost_cycles * were_slowed
        by_core = self._end_cycles(times, added.cumsum(axis=0))
        ends = by_core.max(axis=0)
        balance = by_core[:, _MEAN].mean() / ends[_MEAN]
        drift = max(abs(ends[_LATE] - ends[_EARLY]), ends[_HEAVIER] - ends[_MEAN])
        return Projected(ends[_MEAN], drift, abs(ends[_AT_THE_END] - ends[_MEAN]) / 2, balance)

    def _end_cycles(self, times: Times, added_by: Array) -> Array:
        """Each core ends later by its gaps, and by those of the cores that it waits for."""
        program, sets, meeting_rows = self.program, self._sets, self._meeting_rows
        delay: dict[int, Array] = defaultdict(lambda: np.zeros(len(_PACES)))
        reached = [block.rows.start for block in program.blocks]
        arrival: dict[int, Array] = {}
        for position, stop in program.turns:
            seat, first = program.blocks[position].seat, reached[position]
            own = delay[seat] - added_by[first]
            for row in meeting_rows[slice(*meeting_rows.searchsorted([first, stop]))].tolist():
                if sets[row]:
                    arrival[row] = times.end[row] + own + added_by[row]
                else:
                    others = [arrival[each] for each in program.meetings[program.argument[row]]]
                    release = np.max([times.start[row] + own + added_by[row], *others], axis=0)
                    own = release - times.release[row] - added_by[row]
            delay[seat], reached[position] = own + added_by[stop], stop
        last = {block.seat: span for block, span in zip(program.blocks, times.spans, strict=True)}
        return np.array([last[seat].end_cycle + delay[seat] for seat in last])
