"""The cache that all cores share."""

from collections import OrderedDict
from collections.abc import Collection

from npusim.hardware.residency import Residency
from npusim.hardware.traffic import Traffic
from npusim.isa.views import Buffer
from npusim.soc import Soc


def usable_bytes(soc: Soc) -> int:
    """How much data a chip's L2 holds: 0 if it has none."""
    return int(soc.l2.bytes * soc.l2.usable_share) if soc.l2 else 0


def bytes_per_cycle(soc: Soc) -> float:
    """The rate of hits, and of stores, on a chip that has an L2."""
    assert soc.l2
    return soc.bytes_per_cycle(soc.l2.tb_per_s)


class L2:
    """A write-back cache that evicts the least recently used, with queues for hits and stores.

    A store allocates without fetching. Hits are exact to the byte, because the cache holds the
    cells that the launch's copies mark out in place of lines.

    Left out: sets and slices, and write-backs that start before the space is needed.
    """

    def __init__(self, soc: Soc, traffic: Traffic, warm: Collection[Buffer], is_full: bool) -> None:
        assert soc.l2
        self._traffic, cells = traffic, traffic.cells
        self._bounds, self._members = cells.bounds.tolist(), cells.members.tolist()
        self._nbytes = cells.nbytes.tolist()
        self._bytes_per_cycle, self._free_bytes = bytes_per_cycle(soc), usable_bytes(soc)
        self._dirty: OrderedDict[int, bool] = OrderedDict()  # Resident cells, oldest first.
        self._hits_free_at = self._stores_free_at = 0.0
        self._filled_at: dict[int, int] = {}
        self.hit_weight = soc.l2.hit_weight
        self._stale_bytes, self._stale_dirty_share = 0, soc.l2.warm_dirty_share
        for region, is_dirty in traffic.carried:
            self.touch(region, is_dirty)
        for region in traffic.loaded_from(warm):
            self.touch(region, False)
        if is_full:
            self._stale_bytes = self._free_bytes

    def cycles(self, nbytes: float) -> float:
        return nbytes / self._bytes_per_cycle

    def touch(self, region: int, dirties: bool) -> tuple[float, int]:
        """Makes a region the newest. Returns the share that hit, and the dirty bytes evicted."""
        dirty, sizes = self._dirty, self._nbytes
        held = missed = evicted = 0
        for cell in self._members[self._bounds[region] : self._bounds[region + 1]]:
            if cell in dirty:
                held += sizes[cell]
                dirty[cell] = dirty.pop(cell) or dirties
            else:
                missed += sizes[cell]
                dirty[cell] = dirties
        if not missed:
            return 1.0, 0
        if self._stale_bytes:
            displaced = min(self._stale_bytes, missed)
            self._stale_bytes -= displaced
            evicted = round(displaced * self._stale_dirty_share)
        self._free_bytes -= missed
        while self._free_bytes < 0:
            cell, was_dirty = dirty.popitem(False)  # The oldest.
            self._free_bytes += sizes[cell]
            evicted += sizes[cell] * was_dirty
        return held / (held + missed), evicted

    def arrival(self, region: int, own_cycle: int, missed: bool) -> int:
        """When a load is complete. One that hits what another core is still fetching waits."""
        if missed:
            self._filled_at[region] = own_cycle
        return max(own_cycle, self._filled_at.get(region, 0))

    def serve_hit(self, now: int, cycles: float) -> float:
        """Queues a load that arrives now. Returns the cycle at which its turn ends."""
        self._hits_free_at = (self._hits_free_at if self._hits_free_at > now else now) + cycles
        return self._hits_free_at

    def serve_store(self, now: int, nbytes: int) -> float:
        """Queues a store that arrives now. Returns the cycle at which its turn ends."""
        turn = self._stores_free_at if self._stores_free_at > now else now
        self._stores_free_at = turn + nbytes / self._bytes_per_cycle
        return self._stores_free_at

    def residency(self) -> Residency:
        """What it holds now, by address, for the next launch."""
        return self._traffic.residency(self._dirty)
