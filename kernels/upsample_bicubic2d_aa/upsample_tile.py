"""What the two resize strategies share: a pass cut into tiles, and a rough price for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim import Core, Soc, Tensor

from ..common.tiling import ceil_div
from .upsample_weights import Pass

TILE_CYCLES = 20  # The scalar unit's part in a tile, which settles ties for the larger one.


@dataclass(frozen=True)
class Chip:
    """A chip as a key for caches, which compares all of its figures."""

    soc: Soc = field(hash=False)


class Traffic(NamedTuple):
    """How long a copy holds its pipe, and the bytes that it takes of the shared bandwidth."""

    cycles: float
    nbytes: float

    @classmethod
    def of(
        cls, soc: Soc, path: str, rows: float, row_bytes: float, pitch_bytes: int, step_bytes: int
    ) -> "Traffic":
        """For rows of a matrix in GM, in which copies start at multiples of `step_bytes`."""
        rates, rules, factor = soc.paths[path], soc.bursts, 1.0
        nbytes = rows * row_bytes
        if row_bytes < pitch_bytes:
            if row_bytes < rules.short_bytes and pitch_bytes < rules.short_pitch_bytes:
                factor = rules.short_factor
            aligned = math.gcd(step_bytes, rules.align_bytes) / rules.align_bytes
            misaligned = 1 if pitch_bytes % rules.align_bytes else 1 - aligned
            nbytes = nbytes * factor + rows * misaligned * rules.misaligned_extra_bytes
        elif pitch_bytes % rules.align_bytes:
            nbytes += rules.misaligned_extra_bytes
        streaming = nbytes / rates.bytes_per_cycle + rows * rates.burst_gap_cycles
        return cls(max(rates.min_cycles, streaming, rows * rates.burst_cycles * factor), nbytes)


class Price(NamedTuple):
    """What a tile takes of each stage.

    It loads `span` inputs of each lane in so many `steps`. The first are `wait_cycles` on the way.
    A core's first tile takes `setup_cycles` more, mostly to fetch its weights.
    """

    load: Traffic
    compute_cycles: float
    store: Traffic
    wait_cycles: float
    span: float
    steps: int
    setup_cycles: float


class Place(NamedTuple):
    """Where a tile lies: the number of its slice, and its parts of the other two axes."""

    number: int
    outer: slice
    inner: slice
    uses_l2: bool


@dataclass(frozen=True)
class Tile(ABC):
    """A slice of `outputs` along the resampled axis, for up to `lanes` lanes.

    A `bypass_share` of the tiles, evenly spread, are stored past L2.
    """

    chip: Chip
    step: Pass
    outputs: int
    lanes: int
    buffers: int
    bypass_share: float = 0

    @property
    @abstractmethod
    def lane_shape(self) -> tuple[int, int]:
        """How much of the pass's outer and inner axes a tile takes."""

    @property
    @abstractmethod
    def shortage(self) -> str | None:
        """Why the tile does not fit, if it does not."""

    @property
    @abstractmethod
    def price(self) -> Price:
        """Of the average tile."""

    @property
    @abstractmethod
    def table_shape(self) -> tuple[int, ...]:
        """The weights in GM, with a part for each slice."""

    @abstractmethod
    def table(self) -> NDArray[np.float32]: ...

    @abstractmethod
    def run(self, core: Core, result: Tensor, source: Tensor, table: Tensor) -> None:
        """Computes this core's share of the pass."""

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """How many tiles there are along the resampled, outer and inner axes."""
        step, (outer, inner) = self.step, self.lane_shape
        slices = ceil_div(step.filter.outputs, self.outputs)
        return slices, ceil_div(step.outer, outer), ceil_div(step.inner, inner)

    @cached_property
    def count(self) -> int:
        return math.prod(self.grid)

    def share(self, core: Core) -> Iterator[Place]:
        """This core's tiles. Those of one slice come together, since they share their weights."""
        (_, down, across), (outer, inner) = self.grid, self.lane_shape
        for tile in core.tiles(self.count, 1):
            number, place = divmod(tile.start, down * across)
            row, column = divmod(place, across)
            uses_l2 = tile.start * self.bypass_share % 1 >= self.bypass_share
            yield Place(number, part(row, outer), part(column, inner), uses_l2)

    @cached_property
    def _pace(self) -> tuple[float, float, float, float]:
        """A tile's cycles of shared memory to read and write, the wait for it, and its period."""
        soc, price = self.chip.soc, self.price
        gm_rate = soc.bytes_per_cycle(soc.gm.tb_per_s)
        l2_rate = soc.bytes_per_cycle(soc.l2.tb_per_s) if soc.l2 else gm_rate
        missed, wait = 0.0, price.wait_cycles
        if not (soc.l2 and self.step.is_fed):
            # Neighbouring slices overlap, and the second to ask finds those inputs in L2.
            missed = min(1, self.step.filter.inputs / (self.grid[0] * price.span))
            wait = max(wait, soc.gm.latency_cycles)
        reading = (1 - missed) * price.load.nbytes / l2_rate
        reading += missed * (price.load.nbytes + price.steps * soc.gm.copy_overhead_bytes) / gm_rate
        period = max(
            price.load.cycles,
            price.compute_cycles,
            price.store.cycles,
            (price.load.cycles + wait + price.compute_cycles) / self.buffers,
            (price.compute_cycles + price.store.cycles) / self.buffers,
        )
        return reading, price.store.nbytes / l2_rate, wait, period

    def cycles(self, cores: int) -> float:
        """A rough time for the pass, which only ranks tilings."""
        price, count, (reading, writing, wait, period) = self.price, self.count, self._pace
        busy_cores, rounds = min(cores, count), ceil_div(count, cores)
        load = max(price.load.cycles, reading * busy_cores)
        store = max(price.store.cycles, writing * busy_cores)
        first = max(load, price.compute_cycles) + min(load, price.compute_cycles) / price.steps
        shared = max(reading, writing) if self.chip.soc.l2 else reading + writing
        rest = max((rounds - 1) * period, (count - busy_cores) * shared)
        wait = max(wait, self.chip.soc.gm.latency_cycles)  # The weights always miss L2.
        return price.setup_cycles + first + wait + store + rest + rounds * TILE_CYCLES


def part(number: int, size: int) -> slice:
    return slice(number * size, (number + 1) * size)
