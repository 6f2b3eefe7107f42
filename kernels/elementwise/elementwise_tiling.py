"""The tiling space of element-wise operators, and its default."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import lru_cache

from npusim import Chooser, InputError, Soc

from ..common.defaults import Chip, Loop
from ..common.tiling import REPEAT_BYTES, ceil_div, choose_slots, ladder, require_ub, round_up
from .broadcasting import broadcast_shape
from .elementwise_cost import plan_cycles
from .elementwise_plan import Plan
from .elementwise_work import Work

TILE_UNIT = 256


@dataclass(frozen=True, kw_only=True)
class Setup(Loop):
    """Sizes are in elements."""

    least_size = TILE_UNIT
    work: Work
    gathers: bool = False
    out_buffers: int = 2

    def plan(self, tile: int) -> Plan:
        return Plan.of(self.work, tile, self.gathers, self.buffers, self.out_buffers)

    def fits(self, tile: int) -> bool:
        return self.plan(tile).nbytes <= self.chip.soc.capacity_bytes()

    def evened(self, tile: int, share: int) -> int:
        """A tile that cuts its axis, or a core's share, into as many parts, but more equal ones."""
        grid = self.plan(tile).grid
        if grid.axis == 0:
            return round_up(ceil_div(share, ceil_div(share, tile)), TILE_UNIT)
        step = ceil_div(grid.shape[grid.axis], grid.counts[-1])
        if len(grid.tile_shape) == 1:
            return round_up(step, TILE_UNIT)
        return step * math.prod(grid.padded(grid.tile_shape)[1:])

    def sizes(self, cores: int) -> list[int]:
        """Up to a core's elements, padding included. Of the sizes that give one plan, the least."""
        share = round_up(ceil_div(self.plan(1 << 62).tile, cores), TILE_UNIT)
        rungs = ladder(TILE_UNIT, min(_largest_tile(self), share), TILE_UNIT)
        tiles = [self.evened(tile, share) for tile in rungs]
        least = {self.plan(tile): tile for tile in sorted(tiles, reverse=True)}
        return sorted(filter(self.fits, least.values()))

    def cycles(self, size: int, cores: int, bypass: bool = False) -> float:
        return plan_cycles(self.plan(size), self.chip, cores, l2=not bypass)


def choose_tiling(work: Work, soc: Soc, choose: Chooser) -> None:
    work = Work(*work) if isinstance(work, tuple) else work  # From a released elementwise_plan.
    elements = math.prod(broadcast_shape(work.shapes))
    setup = Setup(chip=Chip(soc, work.cache), extent=elements, work=work)
    if soc.supports("gather", work.operand) and _has_short_rows(replace(setup, gathers=True)):
        default = "gather" if setup.tuned("gathers", (False, True)).gathers else "rows"
        setup = replace(setup, gathers=choose("broadcast", default, ("rows", "gather")) == "gather")
    setup = _choose_buffers(setup, soc.sync.flag_ids, choose)
    cores = setup.choose_cores(choose)
    tile = setup.choose_tile(choose, "tile", cores, TILE_UNIT // 2)
    if not setup.fits(tile):
        raise InputError(
            f"tiles of {tile:,} elements need {setup.plan(tile).nbytes:,} B of UB, but {soc.name} "
            f"has {soc.capacity_bytes():,} B; {_fitting_instead(setup, soc)} fits"
        )
    if soc.vector.banks and any(room.upper for room in setup.plan(tile).rooms()):
        choose("pad_banks", True, (False, True))
    nbytes = sum(map(math.prod, work.shapes)) * work.input.itemsize
    setup.choose_bypass(choose, nbytes + elements * work.output.itemsize, cores)


def _fitting_instead(setup: Setup, soc: Soc) -> str:
    """A tiling to suggest, with as few changes as will do."""
    if setup.fits(most := _largest_tile(setup)):
        return f"tile={most}"
    lean = replace(setup, gathers=False, buffers=1, out_buffers=min(1, setup.out_buffers))
    tiles = ladder(1, _largest_tile(lean))
    require_ub(soc, min(lean.plan(tile).nbytes for tile in tiles))
    words = "broadcast=rows " * setup.gathers + "buffers=1 " + "out_buffers=1 " * lean.out_buffers
    return f"{words}tile={max(filter(lean.fits, tiles))}"


def _choose_buffers(setup: Setup, flags: int, choose: Chooser) -> Setup:
    """Each slot takes a flag, and the inputs share those from MTE2 to V."""

    def slots(name: str, default: int, offered: int, most: int) -> int:
        return choose_slots(choose, name, default, range(1, offered + 1), most)

    if not setup.work.vector_cycles:  # One queue both loads and stores.
        return replace(setup, buffers=slots("buffers", 4, 4, flags), out_buffers=0)
    default = setup.tuned("buffers", (2, 3)).buffers
    setup = replace(setup, buffers=slots("buffers", default, 3, flags // len(setup.work.shapes)))
    if setup.chip.soc.cores.vector > 1:
        return replace(setup, out_buffers=slots("out_buffers", min(2, setup.buffers), 0, flags))
    # A lone core waits out each load's latency, so a larger tile may beat a second result slot.
    default = setup.tuned("out_buffers", (2, 1)).out_buffers
    return replace(setup, out_buffers=slots("out_buffers", default, 3, flags))


def _has_short_rows(setup: Setup) -> bool:
    """Whether rows end inside a repeat, and are so short that a tile holds several."""
    plan = setup.plan(_largest_tile(setup))
    return plan.gathers and plan.grid.shape[-1] * plan.work.operand.itemsize % REPEAT_BYTES != 0


@lru_cache(maxsize=1 << 10)
def _largest_tile(setup: Setup) -> int:
    tiles = range(TILE_UNIT, setup.chip.soc.capacity_bytes() + TILE_UNIT, TILE_UNIT)
    return tiles[max(1, bisect_right(tiles, False, key=lambda tile: not setup.fits(tile))) - 1]
