"""The pipes that move data between a core and global memory."""

from math import ceil

from npusim.hardware.crowds import Crowds
from npusim.hardware.l2 import L2
from npusim.hardware.main_memory import MainMemory
from npusim.hardware.pipe import Pipe
from npusim.hardware.timetable import Timetable
from npusim.hardware.traffic import Traffic
from npusim.isa.instruction import Instruction, Mode, Transfer

_READ = Mode.READ


class DmaEngine(Pipe):
    """MTE2 loads from global memory, and MTE3 and FIX store to it, one copy at a time.

    A copy holds the engine for its own cycles or for its turn at L2 and main memory, whichever is
    longer. It also pays to write back the dirty data that it evicts.

    Left out: the order of bursts within a copy, and the extra read of an atomic store.
    """

    def __init__(
        self,
        timetable: Timetable,
        traffic: Traffic,
        l2: L2 | None,
        main_memory: MainMemory,
        crowds: Crowds,
    ) -> None:
        super().__init__(timetable)
        self._traffic, self._l2, self._main_memory = traffic, l2, main_memory
        self._crowds = crowds

    # These three are hot, and a comparison is quicker than max().

    def copy(self, row: int, copy: Instruction, now: int) -> tuple[int, int]:
        assert copy.gm
        assert copy.transfer
        release, latency_cycles = now + copy.cycles, copy.latency_cycles
        if copy.gm.mode is not _READ:
            served = self._store(row, copy.transfer, now)
            return ceil(served) if served > release else release, latency_cycles
        served, miss_share = self._load(row, copy.transfer, now)
        if served > release:
            release = ceil(served)
        if miss_share:
            if (streamed := now + copy.miss_cycles * miss_share) > release:
                release = ceil(streamed)
            if self._main_memory.latency_cycles > latency_cycles:
                latency_cycles = self._main_memory.latency_cycles
        if self._traffic.readers[row] > 1:
            if self._l2 and copy.transfer.uses_l2:
                region = self._traffic.region[row]
                end = self._l2.arrival(region, release + latency_cycles, miss_share > 0)
                latency_cycles = end - release
            self.is_crowded = self._crowds.join(
                self, row, copy.transfer, now, release, latency_cycles
            )
        return release, latency_cycles

    def _load(self, row: int, transfer: Transfer, now: int) -> tuple[float, float]:
        """When shared memory has served it, and the share of it that missed L2."""
        l2, memory = self._l2, self._main_memory
        hit_share, evicted_bytes, served, cycles = 0.0, 0, 0.0, 0.0
        if l2 and transfer.uses_l2:
            hit_share, evicted_bytes = l2.touch(self._traffic.region[row], False)
        if l2 and hit_share:
            self._timetable.hit_bytes[row] = round(transfer.nbytes * hit_share)
            hit_cycles = l2.cycles(transfer.charged_bytes * hit_share)
            served, cycles = l2.serve_hit(now, hit_cycles), hit_cycles * l2.hit_weight
            if hit_share == 1:
                memory.serve(now, cycles)
                return served, 0
        cycles += memory.read_cycles(transfer.charged_bytes * (1 - hit_share))
        if evicted_bytes:
            cycles += memory.write_cycles(evicted_bytes)
        fetched = memory.serve(now, cycles)
        return fetched if fetched > served else served, 1 - hit_share

    def _store(self, row: int, transfer: Transfer, now: int) -> float:
        l2, memory = self._l2, self._main_memory
        if l2 and transfer.uses_l2:
            _, written_bytes = l2.touch(self._traffic.region[row], True)
            served = l2.serve_store(now, transfer.charged_bytes)
        else:
            written_bytes, served = transfer.charged_bytes, l2.serve_store(now, 0) if l2 else now
        written = memory.serve(now, memory.write_cycles(written_bytes)) if written_bytes else now
        return written if written > served else served

    def leave_crowd(self, row: int, copy: Instruction, release: int) -> int:
        assert copy.transfer
        later = self._crowds.leave(self, row, copy.transfer, self._timetable.start[row], release)
        self.is_crowded = later > release
        return later
