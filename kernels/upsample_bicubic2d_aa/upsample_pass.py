"""What the two resize strategies share: a pass cut into tiles, and the time that they take."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Core, Cost, Tensor, TensorSpec, Workspace

from ..common.defaults import Chip
from ..common.tiling import ceil_div
from .upsample_weights import Pass

PRICED_STEPS = 3


class Place(NamedTuple):
    """Where a tile lies: the number of its slice, and its parts of the other two axes."""

    number: int
    outer: slice
    inner: slice
    uses_l2: bool


@dataclass(frozen=True)
class Tile(ABC):
    """A slice of `outputs` along the resampled axis, for up to `lanes` lanes.

    A `bypass_share` of the tiles, evenly spread, are stored past L2. A tile that is only
    priced stops after `most_steps`.
    """

    kind: ClassVar[str] = "vector"
    chip: Chip
    step: Pass
    outputs: int
    lanes: int
    buffers: int
    bypass_share: float = 0
    most_steps: int | None = None

    @property
    @abstractmethod
    def lane_shape(self) -> tuple[int, int]:
        """How much of the pass's outer and inner axes a tile takes."""

    @property
    @abstractmethod
    def shortage(self) -> str | None:
        """Why the tile does not fit, if it does not."""

    @property
    def steps(self) -> int:
        """In how many parts a tile loads its inputs."""
        return 1

    @property
    def load_slots(self) -> int:
        return self.buffers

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
        return core.rounds(self._places(core), key=self._likeness)

    def _likeness(self, place: Place) -> Hashable:
        """Tiles on the edges are smaller."""
        step, (number, outer, inner, uses_l2) = self.step, place
        return (
            self.slice_likeness(number),
            outer.stop > step.outer,
            inner.stop > step.inner,
            uses_l2,
        )

    def slice_likeness(self, number: int) -> Hashable:
        """Slices that agree in this take the same work."""
        return number == 0, number == self.grid[0] - 1

    def _places(self, core: Core) -> Iterator[Place]:
        (_, down, across), (outer, inner) = self.grid, self.lane_shape
        for tile in core.tiles(self.count, 1):
            number, place = divmod(tile.start, down * across)
            row, column = divmod(place, across)
            uses_l2 = tile.start * self.bypass_share % 1 >= self.bypass_share
            yield Place(number, part(row, outer), part(column, inner), uses_l2)

    def cycles(self, cores: int) -> float:
        """About how long the pass takes, less the launch."""
        step, steps, turns = self.step, self.steps, ceil_div(self.count, cores)
        cost = self.cost()
        if steps == 1:  # The weights stay for all tiles of a slice.
            cost = cost.sometimes("table", min(1, ceil_div(self.grid[0], cores) / turns))
        full_tiles = math.prod(step.result_shape) / (self.outputs * math.prod(self.lane_shape))
        return cost.cycles(
            full_tiles * steps,
            cores,
            turns=turns * steps,
            buffers=self.load_slots,
            out_buffers=self.buffers,
            cache=getattr(self.chip, "cache", None),  # A released upsample_tile's Chip has none.
        )

    @lru_cache(maxsize=1 << 10)  # noqa: B019
    def cost(self) -> Cost:
        """Of one step, in the second slice if there is a third: the first lies on the edge."""
        step, (slices, down, across) = self.step, self.grid
        source = Workspace if step.is_fed else TensorSpec
        tensors = {
            "y": TensorSpec(step.result_shape, step.result_dtype),
            "x": source(step.source_shape, step.source_dtype),
            "table": TensorSpec(self.table_shape, "float32"),
        }
        steps = min(self.steps, PRICED_STEPS)
        probe = npusim.kernel(kind=self.kind)(replace(self, most_steps=PRICED_STEPS).run)
        index = down * across * (slices > 2)
        cost = npusim.price(probe, tensors, soc=self.chip.soc, cores=self.count, index=index)
        return (cost * (1 / steps)).sometimes("y", steps / self.steps)


def part(number: int, size: int) -> slice:
    return slice(number * size, (number + 1) * size)
