"""L2 and main memory, which all cores share."""

import math
from collections import OrderedDict

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import Instruction, Mode
from npusim.isa.views import Footprint
from npusim.program.cells import partition
from npusim.program.program import Program


class SharedMemory:
    """Two first-come queues and a write-back LRU cache. Copies must be served in order of time.

    Misses, write-backs and read hits share the first queue. Stores into L2 have the second.
    """

    def __init__(self, program: Program, warm: bool) -> None:
        soc = self._soc = program.soc
        self._gm_rate = soc.bytes_per_cycle(soc.gm.tb_per_s)
        self._l2_rate = soc.bytes_per_cycle(soc.l2.tb_per_s) if soc.l2 else math.inf
        self._write_back_weight = soc.l2.write_back_weight if soc.l2 else 1.0
        self._free_bytes = int(soc.l2.bytes * soc.l2.usable_share) if soc.l2 else 0
        self._dirty: OrderedDict[int, bool] = OrderedDict()  # Resident cells, oldest first.
        self._loads_free_at = self._stores_free_at = 0.0

        copies = [each.gm if each.transfer else None for each in program.instructions]
        shapes: dict[Footprint, int] = {}
        table = [
            (
                use.buffer.address,
                shapes.setdefault(use.footprint, len(shapes)),
                use.mode is Mode.READ,
            )
            if use
            else (-1, -1, False)
            for use in copies
        ]
        base, shape, is_load = np.array(table, np.int64).reshape(-1, 3).T
        rows = np.flatnonzero((shape >= 0)[program.instruction])
        numbers = program.instruction[rows]
        base = base[numbers]
        cells = partition(base, program.argument[rows] - base, shape[numbers], list(shapes))
        region = np.zeros(len(program.instruction), np.int32)
        region[rows] = cells.region
        loads = is_load[numbers].astype(np.bool_)
        self._region, self._bounds = region.data, cells.bounds.data
        self._members, self._nbytes = cells.members.data, cells.nbytes.data
        self._readers = _readers(program, rows[loads], cells.region[loads]).data
        self._seats = len({block.seat for block in program.blocks})
        # A warm L2 is full: what the inputs leave holds the data of earlier kernels.
        self._stale_bytes, self._stale_dirty_share = 0, 0.0
        if warm and soc.l2:
            inputs = loads & np.isin(base, [buffer.address for buffer in program.inputs])
            for each in np.unique(cells.region[inputs]).tolist():
                self._touch(each, False)
            self._stale_bytes, self._stale_dirty_share = self._free_bytes, soc.l2.warm_dirty_share

    def _touch(self, region: int, dirties: bool) -> tuple[int, int, int]:
        """Makes a region the newest. Returns its bytes, those L2 held, and dirty ones evicted."""
        dirty, sizes = self._dirty, self._nbytes
        total = held = evicted = 0
        for cell in self._members[self._bounds[region] : self._bounds[region + 1]]:
            total += sizes[cell]
            if cell in dirty:
                held += sizes[cell]
                dirty[cell] = dirty.pop(cell) or dirties
            else:
                dirty[cell] = dirties
        if self._stale_bytes:
            displaced = min(self._stale_bytes, total - held)
            self._stale_bytes -= displaced
            evicted = round(displaced * self._stale_dirty_share)
        self._free_bytes -= total - held
        while self._free_bytes < 0:
            cell, was_dirty = dirty.popitem(last=False)
            self._free_bytes += sizes[cell]
            evicted += sizes[cell] * was_dirty
        return total, held, evicted

    def serve(self, row: int, copy: Instruction, now: int) -> tuple[int, int, int]:
        """When a copy that starts now lets go of its pipe, its latency, and the bytes that hit."""
        transfer, soc = copy.transfer, self._soc
        assert transfer
        assert copy.gm
        is_load = copy.gm.mode is Mode.READ
        cached_share, evicted_bytes = 0.0, 0
        if transfer.uses_l2 and soc.l2:
            total, held, evicted_bytes = self._touch(self._region[row], not is_load)
            cached_share = held / total if is_load else 1.0
        l2_cycles = transfer.charged_bytes * cached_share / self._l2_rate
        gm_cycles = self._gm_cycles(transfer.charged_bytes * (1 - cached_share))
        gm_cycles *= 1 if is_load else self._write_back_weight
        if evicted_bytes:
            gm_cycles += self._gm_cycles(evicted_bytes) * self._write_back_weight

        release: float = now + copy.cycles
        if is_load or gm_cycles:
            self._loads_free_at = max(self._loads_free_at, now) + gm_cycles + l2_cycles * is_load
            release = max(release, self._loads_free_at)
        if not is_load:
            self._stores_free_at = max(self._stores_free_at, now) + l2_cycles
            return math.ceil(max(release, self._stores_free_at)), copy.latency_cycles, 0
        if (readers := self._readers[row]) > 1:
            crowd = min(1, (readers - 1) / max(1, self._seats - 1))
            burst_cycles = soc.bursts.same_address_cycles * crowd
            burst_cycles += soc.bursts.same_address_cycles_per_core * min(readers, self._seats)
            release = max(release, now + transfer.bursts * burst_cycles)
        latency_cycles = max(copy.latency_cycles, soc.gm.latency_cycles * (cached_share < 1))
        return math.ceil(release), latency_cycles, round(transfer.nbytes * cached_share)

    def _gm_cycles(self, nbytes: float) -> float:
        return (nbytes + min(nbytes, self._soc.gm.copy_overhead_bytes)) / self._gm_rate


def _readers(program: Program, rows: Array, region: Array) -> Array:
    """For each load, how many cores read the same bytes at the same place in their streams."""
    firsts = np.searchsorted(rows, [block.rows.start for block in program.blocks])
    places = np.arange(len(rows))
    places -= firsts[np.searchsorted(firsts, places, "right") - 1]
    keys = region * len(rows) + places
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    readers = np.zeros(len(program.instruction), np.int32)
    readers[rows] = counts[inverse]
    return readers
