"""Tiling choices that most operators share."""

import math

from npusim import Chooser, Soc

BLOCK_BYTES = 32
REPEAT_BYTES = 256


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def round_down(a: int, multiple: int) -> int:
    """But never below one multiple."""
    return max(a // multiple, 1) * multiple


def slices(total: int, size: int) -> list[slice]:
    """Pieces of `range(total)`. Indexing cuts the last one short."""
    return [slice(start, start + size) for start in range(0, total, size)]


def ladder(least: int, most: int, multiple: int = 1) -> list[int]:
    """Sizes from `least` to `most`, two to each doubling, and `most` itself."""
    sizes = [base << power for power in range(most.bit_length()) for base in (2, 3)]
    rungs = (size for size in (1, *sizes) if least <= size <= most and size % multiple == 0)
    return sorted({*rungs, round_down(most, multiple)})


def worthwhile_cores(soc: Soc, available: int, one_core_cycles: float) -> int:
    """Each further core adds to the launch, so a small job is done soonest on a few."""
    launch_cycles = soc.launch.per_core_us * soc.clock_mhz
    best = math.sqrt(one_core_cycles / launch_cycles) if launch_cycles else available
    return max(1, min(available, round(best)))


def choose_cores(choose: Chooser, available: int, default: int) -> int:
    """Offers the default, all cores, and a few fractions of each."""
    options = {available, available * 3 // 4, available // 2, available // 4}
    options |= {default * 2, default * 3 // 2, default * 2 // 3, default // 2}
    return choose("cores", default, sorted(each for each in options if 1 <= each <= available))


def sizes_around(default: int, most: int, count: int, multiple: int = 1) -> list[int]:
    """Up to `count` sizes in equal ratios, within a factor of 8 and as near `default` as fits."""
    span = min(8, count + 1)
    top = min(most, default * math.sqrt(span))
    sizes = (top / span ** (step / (count - 1)) for step in range(count))
    return sorted({round_down(round(size), multiple) for size in sizes})


def choose_bypass(choose: Chooser, soc: Soc, read_bytes: int, written_bytes: int) -> None:
    """Inputs that pass through L2 push outputs out of it. Unless that is costly, they may."""
    if soc.l2:
        held_bytes, weight = soc.l2.bytes * soc.l2.usable_share, soc.l2.write_back_weight
        evicted_share = max(0, 1 - held_bytes / (read_bytes + written_bytes))
        through = read_bytes + weight * written_bytes * evicted_share
        around = read_bytes + weight * max(0, written_bytes - held_bytes)
        choose("bypass_l2", through > 1.12 * around, (False, True))
