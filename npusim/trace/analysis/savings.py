"""Estimates what a run would save if some of its instructions were quicker."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE, Mode
from npusim.soc import Memory
from npusim.trace.analysis.critical import ISSUE, RELEASE, Path
from npusim.trace.analysis.index import Index
from npusim.trace.header import Operation


class Service(NamedTuple):
    """The cycles that shared memory spends on each row. Only `stores` into L2 queue apart."""

    main_memory: Array
    hits: Array
    stores: Array

    @classmethod
    def of(cls, index: Index) -> "Service":
        header, chip = index.header, index.header.chip

        def charged(each: Operation, into_l2: bool) -> int:
            uses = [use for use in each.accesses if header.buffers[use.buffer].memory is Memory.GM]
            if not (uses and each.transfer):
                return 0
            stays = uses[0].mode is not Mode.READ and each.transfer.uses_l2 and chip.l2_bytes > 0
            return each.transfer.charged_bytes * (stays == into_l2)

        stored = index.per_row(lambda each: charged(each, True))
        others = index.per_row(lambda each: charged(each, False))
        hit = others * (
            index.columns.hit_bytes / np.maximum(index.nbytes, 1)[index.columns.operation]
        )
        # What does not fit in L2 is written back sooner or later.
        tensor_bytes = sum(each.nbytes for each in header.buffers if each.memory is Memory.GM)
        passing = min(tensor_bytes, stored.sum() + (others - hit).sum())
        missed = others - hit + stored * max(0, 1 - chip.l2_bytes / max(passing, 1))
        missed += np.minimum(missed, chip.gm_copy_overhead_bytes)
        l2_rate = chip.l2_bytes_per_cycle or np.inf
        return cls(missed / chip.gm_bytes_per_cycle, hit / l2_rate, stored / l2_rate)

    @property
    def queues(self) -> tuple[Array, Array]:
        return self.main_memory + self.hits, self.stores


class Savings:
    """The critical path gets shorter only until something beside it sets the pace.

    So from its first work to its last, each pipe of each core lets the run gain no more than its
    idle time and its own saving. The same holds for the two queues at shared memory.
    """

    def __init__(self, index: Index, path: Path) -> None:
        self._index, self._path, self.service = index, path, Service.of(index)
        self.launch_cycles = path.launch_cycles(index)
        self._pipes = len(index.seats) * len(PIPES)
        self._pipe = index.seat * len(PIPES) + index.lane

    @cached_property
    def held(self) -> Array:
        """How long each row's work holds its pipe, contention included."""
        columns = self._index.columns
        cycles: Array = (columns.release - columns.start) * self._index.is_work
        return cycles

    @cached_property
    def issuing(self) -> Array:
        return self._index.per_row(lambda each: each.issue_cycles)

    def of_rows(
        self, held: Array, issuing: Array | None = None, queues: tuple[float, float] = (0, 0)
    ) -> float:
        """If each row held its pipe and took to issue, and each queue served, so much less."""
        path = self._path
        steps = held[path.row] * (path.event == RELEASE)
        if issuing is not None:
            steps = steps + issuing[path.row] * (path.event == ISSUE)
        steps = np.minimum(steps, path.stop - path.start)
        return self._bounded(steps, np.r_[self._by_pipe(held, issuing), queues])

    def of_steps(self, cycles: Array) -> float:
        """If each step of the path were so much shorter, and every pipe had the same work."""
        return self._bounded(cycles, np.zeros(self._pipes + 2))

    def _bounded(self, steps: Array, own: Array) -> float:
        if not steps.any():
            return 0
        first, last, idle = self._spans
        times, saved = np.r_[self._path.start[0], self._path.stop], np.r_[0, steps.cumsum()]
        within = np.interp(last, times, saved) - np.interp(first, times, saved)
        return float(saved[-1] - np.max(within - idle - own, initial=0))

    def _by_pipe(self, held: Array, issuing: Array | None) -> Array:
        cycles = np.bincount(self._pipe, held, self._pipes)
        if issuing is not None:
            cycles[S_LANE :: len(PIPES)] += np.bincount(
                self._index.seat, issuing, len(self._index.seats)
            )
        return cycles

    @cached_property
    def _spans(self) -> tuple[Array, Array, Array]:
        """For each pipe and then each queue: when its work begins and ends, and its gaps."""
        index, columns = self._index, self._index.columns
        first = np.full(self._pipes + 2, index.header.cycles, np.int64)
        last = np.zeros_like(first)
        work = np.flatnonzero(index.is_work)
        queued = map(np.flatnonzero, self.service.queues)
        for at, start, stop in (
            (self._pipe[work], columns.start[work], columns.release[work]),
            (index.seat * len(PIPES) + S_LANE, columns.issue - self.issuing, columns.issue),
            *(
                (np.full(len(rows), at), columns.start[rows], columns.release[rows])
                for at, rows in enumerate(queued, self._pipes)
            ),
        ):
            np.minimum.at(first, at, start)
            np.maximum.at(last, at, stop)
        busy = np.r_[self._by_pipe(self.held, self.issuing), np.sum(self.service.queues, axis=1)]
        return first, last, np.maximum(last - first - busy, 0)
