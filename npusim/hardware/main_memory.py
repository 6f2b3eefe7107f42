"""The memory behind L2: HBM, or a phone's DRAM."""

from npusim.soc import Soc


class MainMemory:
    """One first-come queue for the misses and write-backs of all cores.

    Loads that hit in L2 come back the same way. They do not wait here, but they delay what does.

    Left out: pages, channels and refresh, and the traffic of the host.
    """

    def __init__(self, soc: Soc) -> None:
        self.latency_cycles = soc.gm.latency_cycles
        self._bytes_per_cycle = soc.bytes_per_cycle(soc.gm.tb_per_s)
        self._overhead_bytes = soc.gm.copy_overhead_bytes
        self._write_weight = soc.l2.write_back_weight if soc.l2 else 1.0
        self._free_at = 0.0

    def read_cycles(self, nbytes: float) -> float:
        """For one copy, which pays an overhead of at most its own size."""
        overhead_bytes = self._overhead_bytes if self._overhead_bytes < nbytes else nbytes
        return (nbytes + overhead_bytes) / self._bytes_per_cycle

    def write_cycles(self, nbytes: float) -> float:
        return self.read_cycles(nbytes) * self._write_weight

    def serve(self, now: int, cycles: float) -> float:
        """Queues a copy that arrives now. Returns the cycle at which its turn ends."""
        self._free_at = (self._free_at if self._free_at > now else now) + cycles
        return self._free_at
