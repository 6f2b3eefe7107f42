"""Bank conflicts in the unified buffer, from the operands' addresses and strides."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from npusim.isa.views import ceil_div
from npusim.soc import BLOCK_BYTES
from npusim.soc.schema import Banks


class Walk(NamedTuple):
    """How one operand steps through the buffer. All four are in blocks."""

    start: int
    blocks: int
    block_stride: int
    repeat_stride: int


def cycles_per_repeat(banks: Banks | None, repeats: int, walks: tuple[Walk, ...]) -> float:
    """The least time that the banks allow, from one period of an instruction's first repeats.

    The destination's walk comes first.
    """
    return _mean_cycles(banks, min(repeats, banks.groups), walks) if banks else 1


@lru_cache(maxsize=1 << 14)
def _mean_cycles(banks: Banks, repeats: int, walks: tuple[Walk, ...]) -> float:
    dst, *sources = walks
    total = 0.0
    for repeat in range(repeats):
        reads = {block for walk in sources for block in _blocks(walk, repeat)}
        # The write trails the reads by one repeat.
        total += _cycles(banks, reads, _blocks(dst, repeat - 1))
    return total / repeats


def _blocks(walk: Walk, repeat: int) -> set[int]:
    first = walk.start + repeat * walk.repeat_stride
    return {first + block * walk.block_stride for block in range(walk.blocks)}


def _cycles(banks: Banks, reads: set[int], writes: set[int]) -> float:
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
