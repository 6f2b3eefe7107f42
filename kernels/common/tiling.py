"""Tiling choices that most operators share."""

import math
from collections.abc import Iterable

from npusim import Chooser, InputError, Soc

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


def near(default: int, sizes: Iterable[int], count: int) -> list[int]:
    """The default and its neighbours, with the odd one on the smaller side."""
    sizes = sorted({default, *sizes})
    first = max(0, min(sizes.index(default) - count // 2, len(sizes) - count))
    return sizes[first : first + count]


def nearest(sizes: Iterable[int], target: float) -> int:
    return min(sizes, key=lambda size: abs(math.log(size / target)))


def choose_slots(
    choose: Chooser, name: str, default: int, options: Iterable[int], most: int
) -> int:
    """The depth of some queues, for which the chip's flags allow `most` slots."""
    if not most:
        raise InputError(f"the chip has too few flags even for {name}=1; raise sync.flag_ids")
    count = choose(name, min(default, most), [each for each in options if each <= most])
    if count > most:
        raise InputError(
            f"tiling {name} is at most {most} here, not {count}: each slot takes a flag"
        )
    return count


def require_ub(soc: Soc, least_bytes: int) -> None:
    """Refuses a chip on which even the smallest tiling, of `least_bytes`, does not fit."""
    if least_bytes > (usable := soc.capacity_bytes()):
        (reserve,) = (each.reserved_bytes for name, each in soc.memories.items() if name == "UB")
        raise InputError(
            f"the UB of {soc.name} is too small: the smallest tiling needs {least_bytes:,} usable "
            f"bytes, and it has {usable:,}"
            + f", since its reserve of {reserve:,} B is not usable" * bool(reserve)
            + f"; set memories.UB.bytes to at least {least_bytes + reserve}"
        )


def sizes_around(default: int, most: int, count: int, multiple: int = 1) -> list[int]:
    """Up to `count` sizes in equal ratios, within a factor of 8 and as near `default` as fits."""
    span = min(8, count + 1)
    top = min(most, default * math.sqrt(span))
    sizes = (top / span ** (step / (count - 1)) for step in range(count))
    return sorted({round_down(round(size), multiple) for size in sizes})
