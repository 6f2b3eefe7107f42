"""The search for a default tiling. All times come from `npusim.price`."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any, ClassVar, Self, TypeVar

from npusim import Chooser, Soc

from .tiling import ladder, near, nearest, sizes_around

BYPASS_GAIN = 1.05  # For less, it is worth more to leave the inputs in L2 for the next kernel.
CORES_SLACK = 1.015  # Within this, estimates cannot tell core counts apart.

Point = TypeVar("Point", bound=Hashable)


@dataclass(frozen=True)
class Chip:
    """A chip and the inputs that are warm in it, as a key for caches."""

    soc: Soc = field(hash=False)
    cache: Mapping[str, str] = field(default_factory=dict, hash=False)


def descend(
    start: Point, neighbours: Callable[[Point], Iterable[Point]], cycles: Callable[[Point], float]
) -> Point:
    """Walks downhill to a point that no neighbour beats, which prices few of all there are."""
    seen = cache(cycles)
    while (best := min((start, *neighbours(start)), key=seen)) != start:
        start = best
    return start


@dataclass(frozen=True, kw_only=True)
class Loop:
    """Vector cores that share `extent` units of work, and take a tile of them at a time."""

    least_size: ClassVar[int] = 1  # The default if nothing fits, for the refusal to name.
    chip: Chip
    extent: int
    buffers: int = 2

    def sizes(self, cores: int) -> list[int]:
        """The sizes of tile that fit and are worth a try, smallest first."""
        raise NotImplementedError

    def cycles(self, size: int, cores: int, bypass: bool = False) -> float:
        raise NotImplementedError

    @property
    def core_counts(self) -> list[int]:
        return ladder(1, min(self.extent, self.chip.soc.cores.vector))

    @lru_cache(maxsize=1 << 12)  # noqa: B019
    def best(self, cores: int | None = None) -> tuple[float, int]:
        """The cycles and the size, for so many cores or else for the count that suits each size."""
        counts = [cores] if cores else self.core_counts
        if not (sizes := self.sizes(counts[0])):
            return math.inf, self.least_size

        def cycles(size: int) -> float:
            return min(self.cycles(size, count) for count in counts)

        guess = nearest(sizes, math.sqrt(sizes[-1] * self.extent / counts[-1]) / 2)
        size = descend(guess, lambda size: near(size, sizes, 5)[::-1], cycles)
        return cycles(size), size

    def tuned(self, name: str, values: Iterable[Any], cores: int | None = None) -> Self:
        """With the fastest of these values for a field."""
        loops = (replace(self, **{name: value}) for value in values)
        return min(loops, key=lambda loop: loop.best(cores)[0])

    def choose_cores(self, choose: Chooser) -> int:
        """The most that are about as fast as any. Each adds to the launch, so few may be."""
        (least, size), counts = self.best(), self.core_counts
        fits = least < math.inf
        default = max(n for n in counts if not fits or self.cycles(size, n) <= CORES_SLACK * least)
        return choose("cores", default, [*near(default, counts, 4), counts[-1]])

    def choose_tile(self, choose: Chooser, name: str, cores: int, multiple: int = 1) -> int:
        """One core has few other choices, so it is offered more sizes."""
        default, count = self.best(cores)[1], 4 if len(self.core_counts) > 1 else 12
        most = max(self.sizes(cores), default=default)
        return choose(name, default, sizes_around(default, most, count, multiple))

    def choose_bypass(self, choose: Chooser, nbytes: int, cores: int) -> None:
        """Inputs that pass through L2 push outputs out, if the `nbytes` of both do not fit."""
        if l2_bytes := self.chip.soc.capacity_bytes("L2"):
            least, size = self.best(cores)
            helps = nbytes > l2_bytes and least < math.inf
            pays = helps and least > BYPASS_GAIN * self.cycles(size, cores, bypass=True)
            choose("bypass_l2", pays, (False, True))
