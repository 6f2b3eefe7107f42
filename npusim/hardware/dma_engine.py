"""The pipes that move data between a core and global memory."""

import math

from npusim.hardware.l2 import L2
from npusim.hardware.main_memory import MainMemory
from npusim.hardware.pipe import Pipe
from npusim.hardware.timetable import Timetable
from npusim.hardware.traffic import Traffic
from npusim.isa.instruction import Instruction, Mode, Transfer
from npusim.program.program import Program
from npusim.soc import Soc

_READ = Mode.READ


def same_address_cycles(soc: Soc, bursts: int, readers: int, cores: int) -> float:
    """The least time for a load, if `readers` of a launch's cores make it in step."""
    crowd = min(1, (readers - 1) / max(1, cores - 1))
    burst_cycles = soc.bursts.same_address_cycles * crowd
    burst_cycles += soc.bursts.same_address_cycles_per_core * min(readers, cores)
    return bursts * burst_cycles if readers > 1 else 0


class DmaEngine(Pipe):
    """MTE2 loads from global memory, and MTE3 and FIX store to it, one copy at a time.

    A copy holds the engine for its own cycles or for its turn at L2 and main memory, whichever is
    longer. It also pays to write back the dirty data that it evicts.

    Left out: the order of bursts within a copy, and the extra read of an atomic store.
    """

    def __init__(
        self,
        program: Program,
        timetable: Timetable,
        traffic: Traffic,
        l2: L2 | None,
        main_memory: MainMemory,
    ) -> None:
        super().__init__(program, timetable)
        self._traffic, self._l2, self._main_memory = traffic, l2, main_memory

    def copy(self, row: int, copy: Instruction, now: int) -> tuple[int, int]:
        assert copy.gm
        assert copy.transfer
        if copy.gm.mode is _READ:
            shared_cycle, least_latency_cycles = self._load(row, copy.transfer, now)
        else:
            shared_cycle, least_latency_cycles = self._store(row, copy.transfer, now), 0
        release = max(now + copy.cycles, math.ceil(shared_cycle))
        return release, max(copy.latency_cycles, least_latency_cycles)

    def _load(self, row: int, transfer: Transfer, now: int) -> tuple[float, int]:
        """When shared memory has served it, and the least latency that it can have."""
        l2, memory, traffic = self._l2, self._main_memory, self._traffic
        hit_share, hit_cycles, evicted_bytes = 0.0, 0.0, 0
        if l2 and transfer.uses_l2:
            hit_share, evicted_bytes = l2.touch(traffic.region[row], False)
        if l2 and hit_share:
            hit_cycles = l2.cycles(transfer.charged_bytes * hit_share)
            self._timetable.hit_bytes[row] = round(transfer.nbytes * hit_share)
        cycles = memory.read_cycles(transfer.charged_bytes * (1 - hit_share))
        if evicted_bytes:
            cycles += memory.write_cycles(evicted_bytes)
        served = memory.serve(now, cycles, hit_cycles)
        if (readers := traffic.readers[row]) > 1:
            soc = self._program.soc
            in_step_cycles = same_address_cycles(soc, transfer.bursts, readers, traffic.cores)
            served = max(served, now + in_step_cycles)
        return served, memory.latency_cycles if hit_share < 1 else 0

    def _store(self, row: int, transfer: Transfer, now: int) -> float:
        l2, memory = self._l2, self._main_memory
        if l2 and transfer.uses_l2:
            _, written_bytes = l2.touch(self._traffic.region[row], True)
            served = l2.serve_store(now, transfer.charged_bytes)
        else:
            written_bytes, served = transfer.charged_bytes, l2.serve_store(now, 0) if l2 else now
        if written_bytes:
            served = max(served, memory.serve(now, memory.write_cycles(written_bytes)))
        return served
