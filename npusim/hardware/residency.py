"""What L2 holds between launches."""

from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.views import ceil_div

_PIECES_IN_L2 = 1024


class Residency(NamedTuple):
    """Ranges of addresses that do not overlap, each part of a piece that is evicted whole.

    Pieces are numbered from the least recently used, and `dirty` has an entry for each.
    """

    begin: Array
    end: Array
    piece: Array
    dirty: Array

    def held_bytes(self, address: int, nbytes: int) -> int:
        first, stop = address, address + nbytes
        return int((self.end.clip(first, stop) - self.begin.clip(first, stop)).sum())

    def piece_bytes(self) -> Array:
        return np.bincount(self.piece, self.end - self.begin, len(self.dirty)).astype(np.int64)

    def pieces_met(self, begin: Array, end: Array) -> Array:
        """For each piece, whether it shares a byte with any of these ranges."""
        order = np.argsort(begin)
        reach = np.maximum.accumulate(np.r_[0, end[order]])
        is_met = np.zeros(len(self.dirty), np.bool_)
        is_met[self.piece[reach[np.searchsorted(begin[order], self.end)] > self.begin]] = True
        return is_met

    def without(self, address: int, nbytes: int) -> "Residency":
        if not self.held_bytes(address, nbytes):
            return self
        below, above = self.begin < address, self.end > address + nbytes
        return Residency(
            np.r_[self.begin[below], self.begin[above].clip(address + nbytes)],
            np.r_[self.end[below].clip(None, address), self.end[above]],
            np.r_[self.piece[below], self.piece[above]],
            self.dirty,
        )

    def loaded(
        self, address: int, nbytes: int, capacity_bytes: int, is_dirty: bool = False
    ) -> "Residency":
        """After a range is used from start to end, which evicts the oldest data to make room."""
        if not capacity_bytes:
            return self
        old, stop = self.without(address, nbytes), address + nbytes
        piece_bytes = ceil_div(capacity_bytes, _PIECES_IN_L2)
        begin = np.arange(max(address, stop - capacity_bytes), stop, piece_bytes)
        end = np.r_[old.end, (begin + piece_bytes).clip(None, stop)]
        piece = np.r_[old.piece, len(old.dirty) + np.arange(len(begin))]
        dirty = np.r_[old.dirty, np.full(len(begin), is_dirty)]
        begin = np.r_[old.begin, begin]
        bytes_from_piece_on = np.bincount(piece, end - begin)[::-1].cumsum()[::-1]
        kept = bytes_from_piece_on[piece] <= capacity_bytes
        pieces, piece = np.unique(piece[kept], return_inverse=True)
        return Residency(begin[kept], end[kept], piece, dirty[pieces])


_NONE = np.zeros(0, np.int64)
EMPTY = Residency(_NONE, _NONE, _NONE, np.zeros(0, np.bool_))
