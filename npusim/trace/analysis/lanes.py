"""What each pipe of each physical core was doing at every cycle."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.control import UNIT_FLAG
from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.trace.analysis.index import Cause, Index, total_by


class Spans:
    """Intervals on many cores, apart on each, over which an amount accrues: by default, time.

    The cores' times lie end to end on one axis, so a window of any length costs one search.
    """

    def __init__(
        self, index: Index, seat: Array, start: Array, stop: Array, amount: Array | None = None
    ) -> None:
        self._period = index.header.cycles + 1.0
        kept = np.flatnonzero(stop > start)
        kept = kept[np.argsort(seat[kept], kind="stable")]
        length = stop[kept] - start[kept]
        amount = length if amount is None else amount[kept]
        # A first, empty interval gives every search something to find.
        self._start = np.r_[-1.0, seat[kept] * self._period + start[kept]]
        self._length = np.r_[1.0, length]
        self._amount = np.r_[0.0, amount]
        self._before = self._amount.cumsum() - self._amount

    def until(self, seat: Array, cycle: Array) -> Array:
        """The amount before these points of the axis."""
        point = seat * self._period + np.clip(cycle, 0, self._period - 1)
        at = np.searchsorted(self._start, point, "right") - 1
        passed = np.minimum(point - self._start[at], self._length[at])
        accrued: Array = self._before[at] + passed * (self._amount[at] / self._length[at])
        return accrued

    def between(self, seats: Sequence[int], edges: Array) -> Array:
        """By core and by interval between the edges."""
        return np.diff(self.until(np.array(seats, np.int64)[:, None], edges))


class Lane:
    """One pipe of all cores. A copy first waits its turn at shared memory, and then transfers."""

    def __init__(self, index: Index, number: int) -> None:
        self._index, self._number = index, number
        self._rows = index.lane_rows[number]
        self.work_rows = self._rows[index.is_work[self._rows]]

    @cached_property
    def _lasting(self) -> tuple[Array, Array]:
        index, columns, rows = self._index, self._index.columns, self._rows
        rows = rows[index.is_work[rows] | (columns.release[rows] > columns.start[rows])]
        return rows, np.searchsorted(index.seat[rows], np.arange(len(index.seats) + 1))

    def rows_of(self, seat: int) -> Array:
        """One core's work, and those of its waits that take time, in order."""
        rows, bounds = self._lasting
        return rows[bounds[seat] : bounds[seat + 1]]

    @cached_property
    def work(self) -> Spans:
        """On S, issuing is work too."""
        index, columns, rows = self._index, self._index.columns, self.work_rows
        if self._number != S_LANE:
            return Spans(index, index.seat[rows], self.begins(rows), columns.release[rows])
        issuing = index.per_row(lambda each: each.issue_cycles)
        start = np.r_[0, index.scalar_done[:-1]][: len(issuing)]
        for core in index.header.cores:
            start[core.first_row : core.stop_row][:1] = core.start_cycle
        issuing[rows] += index.cycles[columns.operation[rows]]
        return Spans(index, index.seat, start, start + issuing)

    def begins(self, rows: Array) -> Array:
        """When these rows of work are past their contention."""
        columns = self._index.columns
        cycle: Array = columns.release[rows] - self._index.cycles[columns.operation[rows]]
        return cycle

    @cached_property
    def contention(self) -> Spans:
        index, rows = self._index, self.work_rows
        return Spans(index, index.seat[rows], index.columns.start[rows], self.begins(rows))

    @cached_property
    def latency(self) -> Spans:
        """Where later work does not hide it."""
        columns, rows = self._index.columns, self.work_rows
        seat, stop = self._index.seat[rows], columns.end[rows]
        hidden = np.minimum(stop[:-1], columns.start[rows[1:]])
        stop[:-1] = np.where(seat[1:] == seat[:-1], hidden, stop[:-1])
        return Spans(self._index, seat, columns.release[rows], stop)

    @cached_property
    def _done(self) -> Array:
        """For each row, when the pipe's earlier work is complete, or else the launch."""
        index, rows = self._index, self._rows
        last = np.maximum.accumulate(np.where(index.is_work[rows], np.arange(len(rows)), -1))
        last = np.r_[-1, last][:-1]
        found = (last >= 0) & (index.seat[rows[last]] == index.seat[rows])
        done: Array = np.where(found, index.columns.end[rows[last]], index.launching[0, 1])
        return done

    def _stalls(self, *roles: Role, detail: str = "") -> tuple[Array, Array, Array]:
        index, columns = self._index, self._index.columns
        chosen = index.table(lambda each: each.role in roles and detail in each.detail, np.bool_)
        chosen = chosen[columns.operation[self._rows]]
        rows = self._rows[chosen]
        start = np.maximum(columns.start[rows], self._done[chosen])
        return index.seat[rows], start, columns.release[rows]

    @cached_property
    def flag(self) -> Spans:
        return Spans(self._index, *self._stalls(Role.WAIT))

    @cached_property
    def _unit_flag(self) -> Spans:
        return Spans(self._index, *self._stalls(Role.WAIT, detail=UNIT_FLAG))

    @cached_property
    def barrier(self) -> Spans:
        """The end of a block is a barrier too, if another block is to follow it."""
        index = self._index
        stalls = self._stalls(Role.BARRIER, Role.DRAIN, Role.CROSS_WAIT)
        if self._number != S_LANE:
            return Spans(index, *stalls)
        blocks = list(zip(index.header.cores, index.block_place, strict=True))
        last_cycles = {place: core.end_cycle for core, place in blocks}
        ends = [
            (place[1], index.scalar_done[core.stop_row - 1], core.end_cycle)
            for core, place in blocks
            if core.first_row < core.stop_row and core.end_cycle < last_cycles[place]
        ]
        table = np.hstack([np.array(stalls), np.array(ends, np.int64).reshape(-1, 3).T])
        return Spans(index, *table[:, np.argsort(table[1], kind="stable")])

    @cached_property
    def between_blocks(self) -> Spans:
        """While a core changes from one block to its next."""
        index, ends, gaps = self._index, dict[tuple[int, int], int](), []
        for core, place in zip(index.header.cores, index.block_place, strict=True):
            gaps.append((place[1], ends.get(place, core.start_cycle), core.start_cycle))
            ends[place] = core.end_cycle
        return Spans(index, *np.array(gaps, np.int64).reshape(-1, 3).T)

    def busy(self, seats: Sequence[int], edges: Array) -> Array:
        """A copy's latency counts, as it does in the vendor's profiler."""
        work, *rest = (s.between(seats, edges) for s in (self.work, self.contention, self.latency))
        total: Array = work + sum(rest)
        return total

    def profiled_cycles(self, block: int) -> float:
        """Busy as the vendor's profiler has it: with waits for unit flags, and a block's set-up."""
        core, seats = self._index.header.cores[block], [self._index.block_seat[block]]
        edges = np.array([core.start_cycle, core.end_cycle])
        cycles = self.busy(seats, edges) + self._unit_flag.between(seats, edges)
        return float(cycles.item() + core.setup_cycles * (self._number == S_LANE))

    def account(self, scalar: "Lane") -> dict[Cause, Array]:
        """Every cycle of the run, by cause and physical core."""
        index, header, columns = self._index, self._index.header, self._index.columns
        seats, whole = range(len(index.seats)), np.array([0, header.cycles])

        def total(spans: Spans) -> Array:
            return spans.between(seats, whole)[:, 0].round().astype(np.int64)

        seat = index.seat[self.work_rows]
        held = index.held_cycles(self.work_rows)
        cycles = {cause: total_by(seat, part, len(seats)) for cause, part in held.items()}
        cycles[Cause.LATENCY] = total(self.latency)
        cycles[Cause.FLAG], cycles[Cause.BARRIER] = total(self.flag), total(self.barrier)
        last = np.full(len(seats), header.launch_cycles)
        if self._number == S_LANE:
            cycles[Cause.COMPUTE] = total(self.work)
            np.maximum.at(last, index.seat, index.scalar_done)
        else:
            # A pipe with nothing issued to it waits for whatever the scalar unit waits for.
            rows, before = self._rows, index.previous[self._rows]
            free = np.maximum(self._done, np.where(before < 0, 0, columns.release[before]))
            starved = columns.start[rows] > free
            seat, start, stop = (
                index.seat[rows[starved]],
                free[starved],
                columns.start[rows[starved]],
            )
            for cause, spans in ((Cause.FLAG, scalar.flag), (Cause.BARRIER, scalar.barrier)):
                stalled = spans.until(seat, stop) - spans.until(seat, start)
                cycles[cause] += total_by(seat, stalled.round(), len(seats))
            reached = np.where(index.is_work[rows], columns.end[rows], columns.release[rows])
            np.maximum.at(last, index.seat[rows], reached)
        gaps, every_seat = scalar.between_blocks, np.array(seats, np.int64)
        changing = gaps.until(every_seat, last) - gaps.until(every_seat, 0 * last)
        cycles[Cause.LAUNCH] = header.launch_cycles + changing.round().astype(np.int64)
        cycles[Cause.FINISHED] = header.cycles - last
        cycles[Cause.ISSUE] = header.cycles - np.sum(list(cycles.values()), axis=0)
        return {cause: cycles[cause] for cause in Cause}


class Traffic(NamedTuple):
    """Bytes against time: on each path, and the loads that hit L2. `seats` use each path."""

    paths: dict[str, list[Spans]]
    hits: list[Spans]
    seats: dict[str, set[int]]


def traffic(index: Index, lanes: Sequence[Lane]) -> Traffic:
    columns, names = index.columns, list(index.header.chip.path_bytes_per_cycle)
    table = index.table(lambda each: names.index(each.transfer.path) if each.transfer else -1)
    found = Traffic({}, [], {})
    for lane in lanes:
        path = table[columns.operation[lane.work_rows]]
        for number in np.unique(path[path >= 0]).tolist():
            rows = lane.work_rows[path == number]
            times = index.seat[rows], lane.begins(rows), columns.release[rows]
            spans = Spans(index, *times, index.nbytes[columns.operation[rows]])
            found.paths.setdefault(names[number], []).append(spans)
            found.seats.setdefault(names[number], set()).update(np.unique(times[0]).tolist())
            found.hits.append(Spans(index, *times, columns.hit_bytes[rows]))
    return found


def used_lanes(index: Index) -> list[list[int]]:
    """For each physical core, S and the pipes that work on any core of its kind."""
    used = {kind: {S_LANE} for kind in index.kinds}
    keys = index.seat[index.is_work] * len(PIPES) + index.lane[index.is_work]
    for key in np.flatnonzero(np.bincount(keys)).tolist():
        seat, lane = divmod(key, len(PIPES))
        used[index.seats[seat].kind].add(lane)
    return [sorted(used[seat.kind]) for seat in index.seats]
