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

from .tiling import ceil_div
from .upsample_weights import Pass

FLOAT_BYTES = 4


def itemsize(dtype: str) -> int:
    """NumPy knows bfloat16 by name only after a slow import."""
    return FLOAT_BYTES if dtype == "float32" else 2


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
    """What a tile takes of each stage. `wait_cycles` is how long its first data is on the way."""

    load: Traffic
    compute_cycles: float
    store: Traffic
    wait_cycles: float
    steps: int = 1


@dataclass(frozen=True)
class Tile(ABC):
    """A slice of `outputs` along the resampled axis, for up to `lanes` lanes."""

    chip: Chip
    step: Pass
    outputs: int
    lanes: int
    buffers: int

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

    @property
    def count(self) -> int:
        return math.prod(self.grid)

    def share(self, core: Core) -> Iterator[tuple[int, slice, slice]]:
        """This core's tiles. Those of one slice come together, since they share their weights."""
        (_, down, across), (outer, inner) = self.grid, self.lane_shape
        for tile in core.tiles(self.count, 1):
            number, place = divmod(tile.start, down * across)
            row, column = divmod(place, across)
            yield number, part(row, outer), part(column, inner)

    def cycles(self, cores: int, is_cached: bool) -> float:
        """A rough time for the pass, which only ranks tilings. A cached source lies in L2."""
        soc, step, price = self.chip.soc, self.step, self.price
        busy_cores, rounds = min(cores, self.count), ceil_div(self.count, cores)
        gm_rate = soc.bytes_per_cycle(soc.gm.tb_per_s)
        l2_rate = soc.bytes_per_cycle(soc.l2.tb_per_s) if soc.l2 else gm_rate
        fresh_bytes = math.prod(step.source_shape) * itemsize(step.source_dtype) / self.count
        fresh_share = min(1, fresh_bytes / price.load.nbytes) ** 0.5 * (not is_cached)
        overhead_bytes = price.steps * soc.gm.copy_overhead_bytes
        reading = (1 - fresh_share) * price.load.nbytes / l2_rate
        reading += fresh_share * (price.load.nbytes + overhead_bytes) / gm_rate
        writing = price.store.nbytes / l2_rate
        load = max(price.load.cycles, reading * busy_cores)
        store = max(price.store.cycles, writing * busy_cores)
        wait = max(price.wait_cycles, soc.gm.latency_cycles * (not is_cached))
        period = max(
            price.load.cycles,
            price.compute_cycles,
            price.store.cycles,
            (price.load.cycles + wait + price.compute_cycles) / self.buffers,
            (price.compute_cycles + price.store.cycles) / self.buffers,
        )
        shared = max(reading, writing) if soc.l2 else reading + writing
        first = max(load, price.compute_cycles) + min(load, price.compute_cycles) / price.steps
        rest = max((rounds - 1) * period, (self.count - busy_cores) * shared)
        return first + wait + store + rest


def part(number: int, size: int) -> slice:
    return slice(number * size, (number + 1) * size)
