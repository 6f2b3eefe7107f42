"""Cuts memory into cells, so that any access is an exact, short list of whole cells.

Two bytes share a cell if the same accesses cover both. The race check and the L2 model can then
keep one entry for each cell, however large or strided the accesses are.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.views import Footprint

Ranges: TypeAlias = tuple[Array, Array, Array]


class Cells(NamedTuple):
    """Access `i` is the distinct region `r = region[i]`: cells `members[bounds[r]:bounds[r+1]]`."""

    region: Array
    bounds: Array
    members: Array
    nbytes: Array


def partition(space: Array, start: Array, shape: Array, footprints: Sequence[Footprint]) -> Cells:
    """Each access has a space (such as a tensor), a start in it, and an index in `footprints`."""
    order = np.lexsort((shape, start, space))
    space, start, shape = space[order], start[order], shape[order]
    is_new = np.ones(len(order), np.bool_)
    is_new[1:] = (np.diff(space) != 0) | (np.diff(start) != 0) | (np.diff(shape) != 0)
    region = np.empty(len(order), np.int64)
    region[order] = np.cumsum(is_new) - 1
    space, start, shape = space[is_new], start[is_new], shape[is_new]

    empty = np.zeros(0, np.int64)
    owners, members, sizes, cells = [empty], [empty], [empty], 0
    for regions in group_indices(space):
        owner, member, nbytes = _cut(start[regions], shape[regions], footprints)
        owners.append(owner + regions[0])
        members.append(member + cells)
        sizes.append(nbytes)
        cells += len(nbytes)
    bounds = np.searchsorted(np.concatenate(owners), np.arange(len(start) + 1))
    return Cells(region, bounds, np.concatenate(members), np.concatenate(sizes))


def group_indices(keys: Array) -> list[Array]:
    """The positions of each distinct key, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _expand(first: Array, stop: Array) -> tuple[Array, Array]:
    """Every number of every range, with the index of its range."""
    lengths = stop - first
    index = np.repeat(np.arange(len(first)), lengths)
    return index, np.arange(len(index)) + (stop - np.cumsum(lengths))[index]


class _Runs(NamedTuple):
    """Ranges of bytes. Byte `x` stands for `heights[x // pitch]` rows that are covered alike."""

    owner: Array
    begin: Array
    end: Array
    pitch: int = 2**62
    heights: Array = np.ones(1, np.int64)


def _runs(start: Array, shape: Array, footprints: Sequence[Footprint]) -> _Runs:
    groups = [(footprints[shape[regions[0]]], regions) for regions in group_indices(shape)]
    burst, rows = np.empty_like(start), np.empty_like(start)
    for each, regions in groups:
        burst[regions], rows[regions] = each.burst_bytes, each.bursts
    pitches = {stride for each, _ in groups for _, stride in each.loops}
    if len(pitches) == 1:
        # Tiles of one matrix: rows between two tile edges are alike, so one stands for all.
        (pitch,) = pitches
        row, column = np.divmod(start, pitch)
        if (column + burst <= pitch).all():
            edges = np.union1d(row, row + rows)
            owner, band = _expand(np.searchsorted(edges, row), np.searchsorted(edges, row + rows))
            begin = band * pitch + column[owner]
            return _Runs(owner, begin, begin + burst[owner], pitch, np.diff(edges))
    return _Runs(*bursts(start, shape, footprints))


def bursts(start: Array, shape: Array, footprints: Sequence[Footprint]) -> Ranges:
    """Every burst of these regions: its region, its first byte, and the byte after its last."""
    owners, begins, ends = ([np.zeros(0, np.int64)] for _ in range(3))
    for regions in group_indices(shape):
        each = footprints[shape[regions[0]]]
        owners.append(regions.repeat(each.bursts))
        begins.append(np.add.outer(start[regions], each.offsets()).ravel())
        ends.append(begins[-1] + each.burst_bytes)
    return np.concatenate(owners), np.concatenate(begins), np.concatenate(ends)


def _cut(start: Array, shape: Array, footprints: Sequence[Footprint]) -> tuple[Array, Array, Array]:
    """Sorted (region, cell) pairs, and the cells' sizes, for distinct regions sorted by start."""
    owner, begin, end, pitch, heights = _runs(start, shape, footprints)
    order = np.argsort(begin, kind="stable")
    if (begin[order][1:] >= end[order][:-1]).all():
        each = np.arange(len(start))
        return each, each, _sums(owner, (end - begin) * heights[begin // pitch])
    cut = overlay(owner, begin, end)
    lengths = np.diff(cut.edges) * heights[cut.edges[:-1] // pitch]
    return cut.owner, cut.member, _sums(cut.cell, lengths)


class Overlay(NamedTuple):
    """Sorted (`owner`, `member`) pairs of a region and its cell, and the `cell` of each stretch.

    Stretch `i` lies between `edges[i]` and `edges[i + 1]`. Cells are numbered by address.
    """

    owner: Array
    member: Array
    edges: Array
    cell: Array

    @property
    def nbytes(self) -> Array:
        return _sums(self.cell, np.diff(self.edges))


def overlay(owner: Array, begin: Array, end: Array) -> Overlay:
    """Cuts ranges of bytes, each of which belongs to a region, into cells."""
    # A stretch between two edges is named by the sum of a random tag for each region over it.
    edges = np.union1d(begin, end)
    first, stop = np.searchsorted(edges, begin), np.searchsorted(edges, end)
    tags = np.random.default_rng(0).integers(1, 2**64, owner.max(initial=0) + 1, np.uint64)[owner]
    steps = np.zeros(len(edges), np.uint64)
    np.add.at(steps, first, tags)
    np.subtract.at(steps, stop, tags)
    names = np.cumsum(steps)[:-1]
    _, earliest, cell = np.unique(names, return_index=True, return_inverse=True)
    cell = np.argsort(np.argsort(earliest))[cell]
    # A region that covers any stretch of a cell covers its first.
    earliest.sort()
    run, member = _expand(np.searchsorted(earliest, first), np.searchsorted(earliest, stop))
    pairs = np.unique(owner[run] * len(earliest) + member)
    return Overlay(pairs // len(earliest), pairs % len(earliest), edges, cell)


def _sums(index: Array, weights: Array) -> Array:
    return np.bincount(index, weights).astype(np.int64)
