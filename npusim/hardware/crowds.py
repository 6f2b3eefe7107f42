"""Cores that load the same bytes at the same time, and so take turns at each burst."""

import math
from collections import defaultdict
from collections.abc import Hashable

from npusim.hardware.traffic import Traffic
from npusim.isa.instruction import Transfer
from npusim.soc import Soc


def same_address_cycles(soc: Soc, uses_l2: bool, readers: int, cores: int) -> float:
    """The least time for a burst, if `readers` of a launch's cores load it together."""
    if readers < 2 or (uses_l2 and not soc.bursts.same_address_in_l2):
        return 0
    crowd = min(1, (readers - 1) / max(1, cores - 1))
    burst_cycles = soc.bursts.same_address_cycles * crowd
    return burst_cycles + soc.bursts.same_address_cycles_per_core * min(readers, cores)


class Crowds:
    """A load's crowd is the engines whose loads of its region are in flight at any time beside it.

    Left out: loads of regions that only overlap.
    """

    def __init__(self, soc: Soc, traffic: Traffic) -> None:
        self._soc, self._traffic = soc, traffic
        self._ends: defaultdict[int, dict[Hashable, int]] = defaultdict(dict)
        """By region, when each engine's latest load of it is complete."""

    def join(
        self,
        engine: Hashable,
        row: int,
        load: Transfer,
        now: int,
        release: int,
        latency_cycles: int,
    ) -> bool:
        """Whether a crowd could hold it past `release`. If so, it must try to `leave` then."""
        most_cycles = self._cycles(load, self._traffic.readers[row])
        if most_cycles:
            self._ends[self._traffic.region[row]][engine] = release + latency_cycles
        return now + most_cycles > release

    def leave(self, engine: Hashable, row: int, load: Transfer, start: int, release: int) -> int:
        """When it can let go of its engine, given who has joined by now. More may join by then."""
        ends = self._ends[self._traffic.region[row]]
        readers = sum(end > start for end in ends.values())
        delay_cycles = max(0, start + math.ceil(self._cycles(load, readers)) - release)
        ends[engine] += delay_cycles
        return release + delay_cycles

    def _cycles(self, load: Transfer, readers: int) -> float:
        cores = self._traffic.cores
        return load.bursts * same_address_cycles(self._soc, load.uses_l2, readers, cores)
