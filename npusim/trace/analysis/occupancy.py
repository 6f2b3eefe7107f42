"""When each buffer of a core holds data."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.soc import Memory
from npusim.trace.analysis.index import Index
from npusim.trace.header import Buffer, Header


class Uses(NamedTuple):
    """Stretches of time, in order and apart."""

    start: Array
    stop: Array


def _local_buffers(header: Header) -> tuple[Array, Array]:
    """Pairs of an operation and a buffer of the core that it touches, by operation."""
    pairs = {
        (number, use.buffer): None
        for number, operation in enumerate(header.operations)
        for use in operation.accesses
        if header.buffers[use.buffer].memory is not Memory.GM
    }
    operation, buffer = np.array(list(pairs), np.int64).reshape(-1, 2).T
    return operation, buffer


class Occupancy:
    """A slot is in use from the first access after `alloc` to the end of the last before `free`.

    Any other buffer is in use from a block's first access to the end of its last.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        operation, self._buffer = _local_buffers(index.header)
        self._first = np.searchsorted(operation, np.arange(len(index.header.operations) + 1))
        self._found: dict[int, dict[int, Uses]] = {}

    def uses(self, seat: int) -> dict[int, Uses]:
        """By buffer, for one physical core."""
        if seat not in self._found:
            self._found[seat] = self._uses(seat)
        return self._found[seat]

    def _uses(self, seat: int) -> dict[int, Uses]:
        index, columns = self._index, self._index.columns
        rows = np.flatnonzero((index.seat == seat) & index.is_work)
        first = self._first[columns.operation[rows]]
        counts = self._first[columns.operation[rows] + 1] - first
        buffer = self._buffer[
            np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
        ]
        order = np.argsort(buffer, kind="stable")
        rows, buffer = np.repeat(rows, counts)[order], buffer[order]
        leases = index.leases[index.seat[index.leases[:, 1]] == seat]
        period = len(columns.core)
        allocs = np.sort(leases[:, 0] * period + leases[:, 1])
        lease = np.searchsorted(allocs, buffer * period + rows, "right")
        changes = np.diff([buffer, lease, columns.core[rows]], prepend=-1).any(axis=0)
        firsts = np.flatnonzero(changes)
        start = np.minimum.reduceat(columns.start[rows], firsts)
        stop = np.maximum.reduceat(columns.end[rows], firsts)
        numbers, bounds = np.unique(buffer[firsts], return_index=True)
        pieces = zip(np.split(start, bounds)[1:], np.split(stop, bounds)[1:], strict=True)
        # Launches of one kernel each list the same buffers.
        alike: dict[Buffer, dict[int, tuple[Array, Array]]] = {}
        for number, piece in zip(numbers.tolist(), pieces, strict=True):
            alike.setdefault(index.header.buffers[number], {})[number] = piece
        return {
            min(each): _merged(*map(np.concatenate, zip(*each.values(), strict=True)))
            for each in alike.values()
        }

    def steps(self, seat: int) -> dict[Memory, tuple[Array, Array]]:
        """For each memory, the cycles at which its bytes in use change, and the bytes from then."""
        buffers, found = self._index.header.buffers, {}
        for memory in Memory:
            uses = {n: use for n, use in self.uses(seat).items() if buffers[n].memory is memory}
            if not uses:
                continue
            # Buffers placed by hand may share addresses, which must count once.
            spans = {n: (buffers[n].address, buffers[n].address + buffers[n].nbytes) for n in uses}
            cuts = sorted({cut for span in spans.values() for cut in span})
            times, changes = [np.zeros(1, np.int64)], [np.zeros(1)]
            for low, high in pairwise(cuts):
                if over := [uses[n] for n, (first, stop) in spans.items() if first <= low < stop]:
                    start, stop = _merged(*map(np.concatenate, zip(*over, strict=True)))
                    times += [start, stop]
                    changes += [np.full(len(start), high - low), np.full(len(stop), low - high)]
            cycles, at = np.unique(np.concatenate(times), return_inverse=True)
            found[memory] = (
                cycles,
                np.bincount(at, np.concatenate(changes)).cumsum().astype(np.int64),
            )
        return found


def _merged(start: Array, stop: Array) -> Uses:
    order = np.argsort(start, kind="stable")
    start, stop = start[order], np.maximum.accumulate(stop[order])
    apart = start[1:] > stop[:-1]
    return Uses(start[np.r_[True, apart]], stop[np.r_[apart, True]])
