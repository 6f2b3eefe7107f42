"""The tiling space of operators on the last axis, and its default."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import npusim
from npusim import Chooser, Core, Cost, InputError, Job, Tensor, TensorSpec

from ..common.defaults import Chip, Loop
from ..common.tiling import ceil_div, choose_slots, ladder, require_ub, round_down, round_up
from .rows import ub_bytes

CHUNK_COLUMNS = 128  # Parts of a row start on whole repeats, in any dtype.


def choose_tiles(job: Job, kernel: Any, choose: Chooser) -> None:
    """`kernel` takes x, then a row of `gamma` if the job has one, and then y."""
    soc, x, weights = job.soc, job.inputs[0], len(job.inputs) > 1
    chip, width = Chip(soc, job.cache), x.shape[-1]
    loop = _Rows(chip=chip, extent=x.size // width, x=x, kernel=kernel, weights=weights)
    has_many_cores = len(loop.core_counts) > 1
    require_ub(soc, ub_bytes(1, 1, x.dtype.itemsize, 1, weights))
    depths = ((1, 2, 3) if has_many_cores else (1, 2, 3, 4))[: soc.sync.flag_ids]
    # With one slot, the first rows would have to wait for gamma.
    likely = depths[1:] if weights and 2 in depths and loop.columns == width else depths
    cores = loop.tuned("buffers", likely).choose_cores(choose)

    default = loop.tuned("buffers", likely, cores).buffers
    buffers = choose_slots(choose, "buffers", default, depths, soc.sync.flag_ids)
    loop = replace(loop, buffers=buffers)
    if not (widest := loop.columns):
        most = max(each for each in range(1, buffers) if replace(loop, buffers=each).columns)
        raise InputError(f"no tile fits in UB with buffers={buffers}; buffers={most} fits")
    parts = (round_up(widest // count, CHUNK_COLUMNS) for count in (8, 4, 3, 2))
    narrower = [each for each in parts if 2 * CHUNK_COLUMNS <= each < widest]
    columns = choose("tile_columns", widest, narrower[-1:] if has_many_cores else narrower)
    loop = replace(loop, most_columns=columns)
    loop.choose_tile(choose, "tile_rows", cores)
    loop.choose_bypass(choose, 2 * x.nbytes, cores)


@dataclass(frozen=True, kw_only=True)
class _Rows(Loop):
    """Sizes are in rows."""

    x: TensorSpec
    kernel: Any
    weights: bool
    most_columns: int = 1 << 62

    def _largest(self, most: int, shape: Callable[[int], tuple[int, int]]) -> int:
        def nbytes(size: int) -> int:
            return ub_bytes(*shape(size), self.x.dtype.itemsize, self.buffers, self.weights)

        return bisect_right(range(1, most + 1), self.chip.soc.capacity_bytes(), key=nbytes)

    @cached_property
    def columns(self) -> int:
        """A whole row if it fits, and else one of the fewest equal parts. 0 if nothing fits."""
        width = self.x.shape[-1]
        widest = self._largest(width, lambda columns: (1, columns))
        if CHUNK_COLUMNS <= widest < width:
            parts = ceil_div(width, round_down(widest, CHUNK_COLUMNS))
            widest = round_up(ceil_div(width, parts), CHUNK_COLUMNS)
        return min(widest, self.most_columns)

    def sizes(self, cores: int) -> list[int]:
        most = self._largest(ceil_div(self.extent, cores), lambda rows: (rows, self.columns))
        return ladder(1, most) if self.columns else []

    def cycles(self, size: int, cores: int, bypass: bool = False) -> float:
        columns, width = self.columns, self.x.shape[-1]
        cost = _tile_cost(replace(self, buffers=1, most_columns=columns), size, bypass)
        turns, steps = max(1, ceil_div(self.extent, cores) / size), 1.0
        slots = float(self.buffers)
        if columns == width:
            cost = cost.sometimes("gamma", 1 / turns)
        else:  # Each part is read twice, and the probe took two parts.
            cost, steps = cost * (1 / 4), 2 * width / columns
            if self.weights:  # Every third load into the slots of x is of gamma.
                slots = max(1, self.buffers * 2 / 3)
        tiles, cache = self.extent / size * steps, self.chip.cache
        looping = cost.cycles(
            tiles, cores, turns=turns * steps, buffers=slots, out_buffers=self.buffers, cache=cache
        )
        return cost.launch_cycles(cores) + looping


@lru_cache(maxsize=1 << 10)
def _tile_cost(loop: _Rows, rows: int, bypass: bool) -> Cost:
    x, columns = TensorSpec((loop.extent, loop.x.shape[-1]), loop.x.dtype), loop.most_columns
    params = {"tile_rows": rows, "tile_columns": columns, "buffers": 1, "bypass_l2": bypass}
    cut = slice(2 * columns)

    @npusim.kernel
    def one_tile(core: Core, x: Tensor, gamma: Tensor, y: Tensor) -> None:
        if loop.weights:
            loop.kernel(core, x[:rows, cut], gamma[cut], y[:rows, cut], epsilon=0, **params)
        else:
            loop.kernel(core, x[:rows, cut], y[:rows, cut], **params)

    tensors = {"x": x, "gamma": TensorSpec(x.shape[1], x.dtype), "y": x}
    return npusim.price(one_tile, tensors, soc=loop.chip.soc)
