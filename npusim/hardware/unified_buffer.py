"""The vector unit's own memory."""

import math
from collections import Counter
from functools import lru_cache

from npusim.isa.instruction import Instruction, Sweep, Walk
from npusim.isa.views import ceil_div
from npusim.soc import BLOCK_BYTES, Soc
from npusim.soc.schema import Banks


class UnifiedBuffer:
    """Banks in groups. Blocks that meet in a group or a bank take turns, and the vector unit waits.

    The pattern of an instruction's first repeats stands for all of them.

    Left out: conflicts with the DMA engines and the scalar unit, which use the banks too.
    """

    def __init__(self, soc: Soc) -> None:
        self._banks = soc.vector.banks

    def conflict_cycles(self, instruction: Instruction) -> int:
        """How much longer than its own `cycles` an instruction holds the vector unit."""
        if not (sweep := instruction.sweep):
            return 0
        hidden_cycles = max([sweep.hidden_cycles, *map(self._cycles, sweep.beside)])
        return max(0, self._cycles(sweep) - hidden_cycles)

    def _cycles(self, sweep: Sweep) -> int:
        if not (banks := self._banks):
            return sweep.repeats
        period = min(ceil_div(sweep.repeats, sweep.instructions), banks.groups)
        return math.ceil(sweep.repeats * _mean_cycles(banks, period, sweep.walks))


@lru_cache(maxsize=1 << 14)
def _mean_cycles(banks: Banks, repeats: int, walks: tuple[Walk, ...]) -> float:
    dst, *sources = walks
    total = 0.0
    for repeat in range(repeats):
        reads = {block for walk in sources for block in _blocks(walk, repeat)}
        # The write trails the reads by one repeat.
        total += _repeat_cycles(banks, reads, _blocks(dst, repeat - 1))
    return total / repeats


def _blocks(walk: Walk, repeat: int) -> set[int]:
    first = walk.start + repeat * walk.repeat_stride
    return {first + block * walk.block_stride for block in range(walk.blocks)}


def _repeat_cycles(banks: Banks, reads: set[int], writes: set[int]) -> float:
    def bank(block: int) -> tuple[int, int]:
        return block % banks.groups, block * BLOCK_BYTES // banks.stride_bytes % banks.per_group

    def busiest_group(blocks: set[int]) -> int:
        return max(Counter(block % banks.groups for block in blocks).values(), default=0)

    read_banks = Counter(map(bank, reads))
    turns = max(
        ceil_div(busiest_group(reads), banks.reads_per_group),
        busiest_group(writes),
        *read_banks.values(),
    )
    clash = not read_banks.keys().isdisjoint(map(bank, writes))
    return 1 + max((turns - 1) * banks.conflict_cycles, clash * banks.read_write_cycles)
