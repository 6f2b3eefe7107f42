"""The scalar unit's cache of global memory."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from npusim.isa.instruction import Caching, Instruction
from npusim.isa.views import Footprint
from npusim.soc import Soc


class DataCache:
    """Lines, of which the least recently used goes first. It is empty when a launch starts.

    Left out: sets, the write-back of a line that is evicted, and whether a miss finds L2 warm.
    """

    def __init__(self, soc: Soc) -> None:
        scalar = soc.scalar
        self._line_bytes = scalar.cache_line_bytes
        self._capacity = scalar.cache_bytes // scalar.cache_line_bytes
        self._miss_cycles = max(0, scalar.gm_access_cycles - scalar.cache_hit_cycles)
        self._lines: OrderedDict[int, None] = OrderedDict()

    def miss_cycles(self, access: Instruction, address: int) -> int:
        """What an instruction of the scalar unit takes beyond its own `cycles`."""
        lines, misses = self._lines, 0
        if access.caching is Caching.FLUSHES_ALL:
            lines.clear()
        elif access.caching is Caching.FLUSHES:
            lines.pop(address // self._line_bytes, None)
        elif access.gm:
            for line in self._lines_of(address, access.gm.footprint):
                misses += line not in lines
                lines[line] = None
                lines.move_to_end(line)
                if len(lines) > self._capacity:
                    lines.popitem(last=False)
        return misses * self._miss_cycles

    def _lines_of(self, address: int, footprint: Footprint) -> Iterable[int]:
        starts = [address]
        for count, stride in footprint.loops:
            starts = np.add.outer(starts, stride * np.arange(count)).ravel().tolist()
        size, last_byte = self._line_bytes, footprint.burst_bytes - 1
        return (line for at in starts for line in range(at // size, (at + last_byte) // size + 1))
