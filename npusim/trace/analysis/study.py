"""The analyses of one trace, each made when it is first needed."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE
from npusim.soc import Memory
from npusim.trace.analysis import bottleneck, limits
from npusim.trace.analysis.critical import END, ISSUE, RELEASE, Path, critical_path, event_links
from npusim.trace.analysis.index import Cause, Index, total_by
from npusim.trace.analysis.lanes import Lane, Traffic, traffic, used_lanes
from npusim.trace.analysis.occupancy import Occupancy
from npusim.trace.analysis.savings import Savings

LEAST_ASSUMED_SHARE = 0.05


class Study(Index):
    @property
    def launches(self) -> Sequence["Study"]:
        """Each launch alone."""
        return [self]

    @cached_property
    def lanes(self) -> list[Lane]:
        return [Lane(self, number) for number in range(len(PIPES))]

    @cached_property
    def used_lanes(self) -> list[list[int]]:
        return used_lanes(self)

    @cached_property
    def busy_cycles(self) -> Array:
        """By physical core and lane."""
        seats, whole = range(len(self.seats)), np.array([0, self.header.cycles])
        return np.hstack([lane.busy(seats, whole) for lane in self.lanes]).round().astype(np.int64)

    @cached_property
    def accounts(self) -> list[dict[Cause, Array]]:
        """Every cycle of the run, by lane, cause and physical core."""
        return [lane.account(self.lanes[S_LANE]) for lane in self.lanes]

    @cached_property
    def occupancy(self) -> Occupancy:
        return Occupancy(self)

    @cached_property
    def links(self) -> Array:
        return event_links(self)

    @cached_property
    def path(self) -> Path:
        return critical_path(self, self.links)

    @cached_property
    def on_path(self) -> Array:
        """For each row, whether it holds its pipe or is awaited on the critical path."""
        path, marks = self.path, np.zeros(len(self.lane), np.bool_)
        marks[path.row[path.event != ISSUE]] = True
        return marks

    @cached_property
    def by_start(self) -> Array:
        return np.argsort(self.columns.start, kind="stable")

    @cached_property
    def path_cycles(self) -> dict[Cause, Array]:
        return self.path.cycles(self)

    @cached_property
    def limits(self) -> dict[str, int]:
        return limits.limits(self)

    @cached_property
    def savings(self) -> Savings:
        return Savings(self, self.path)

    @cached_property
    def gains(self) -> dict[str, float]:
        """About how many cycles each resource would save, if it were twice as fast."""
        return bottleneck.gains(self, self.savings, self.path_cycles)

    @cached_property
    def bottleneck(self) -> str:
        return bottleneck.verdict(self.header, max(self.gains, key=self.gains.__getitem__))

    @cached_property
    def assumed_cycles(self) -> dict[str, int]:
        """For each guessed figure that sets much of the critical path, how much. Largest first."""
        path, operations, found = self.path, self.header.operations, Counter[str]()
        # Of work it sets the time on the pipe, and of a flag the time on its way.
        is_set = path.event == np.where(self.is_work[path.row], RELEASE, END)
        cycles = (path.stop - path.start) * is_set - self.path_cycles[Cause.CONTENTION]
        totals = total_by(self.columns.operation[path.row], cycles, len(operations))
        for operation, total in zip(operations, totals.tolist(), strict=True):
            found[operation.assumed] += total
        changes = sum(max(0, each.waves - 1) for each in self.launches)
        found["launch.block_us"] += changes * self.header.chip.assumed_block_cycles
        least = LEAST_ASSUMED_SHARE * self.header.cycles
        return {key: total for key, total in found.most_common() if key and total > least}

    @property
    def last_seat(self) -> int:
        """The physical core that finishes last."""
        return max(range(len(self.seats)), key=lambda at: self.seats[at].end_cycle, default=0)

    @property
    def waves(self) -> int:
        """How many blocks the last core to finish ran."""
        return int(np.count_nonzero(self.block_seat == self.last_seat))

    @cached_property
    def last_seats(self) -> list[int]:
        """The last core to finish, of each kind."""
        return [max(self.seats_of(k), key=lambda at: self.seats[at].end_cycle) for k in self.kinds]

    @cached_property
    def traffic(self) -> Traffic:
        return traffic(self, self.lanes)

    @cached_property
    def path_bytes(self) -> dict[str, int]:
        """What each path between two memories carried."""
        operations, carried = self.header.operations, dict[str, int]()
        uses = np.bincount(self.columns.operation, minlength=len(operations))
        for operation, count in zip(operations, uses.tolist(), strict=True):
            if count and (transfer := operation.transfer):
                carried[transfer.path] = carried.get(transfer.path, 0) + count * transfer.nbytes
        return carried

    @cached_property
    def peak_bytes(self) -> dict[Memory, int]:
        """The bytes that buffers cover in each of a core's memories, gaps left out."""
        tops, covered = dict.fromkeys(Memory, 0), dict.fromkeys(Memory, 0)
        for buffer in sorted(self.header.buffers, key=lambda each: each.address):
            top, end = tops[buffer.memory], buffer.address + buffer.nbytes
            covered[buffer.memory] += max(0, end - max(top, buffer.address))
            tops[buffer.memory] = max(top, end)
        return {memory: n for memory, n in covered.items() if n and memory is not Memory.GM}
