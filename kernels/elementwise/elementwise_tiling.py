"""The tiling space of element-wise operators, and its default."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from npusim import Chooser, InputError, Soc

from ..common.tiling import REPEAT_BYTES, ceil_div, choose_slots, ladder, require_ub, round_up
from .broadcasting import broadcast_shape
from .elementwise_estimate import Chip, estimate_cycles, memory_cycles
from .elementwise_plan import Plan, Work

TILE_UNIT = 256
WHOLE = 1 << 62
SLACK = 1.03  # For less, keep to two buffers, and to more cores, which gain more from a warm L2.
BYPASS_GAIN = 1.1  # Below this, it is worth more to leave the inputs in L2 for the next kernel.


class Setup(NamedTuple):
    """All that decides how large a tile can be."""

    work: Work
    chip: Chip
    gathers: bool = False
    buffers: int = 2
    out_buffers: int = 2

    def plan(self, tile: int) -> Plan:
        return Plan.of(self.work, tile, self.gathers, self.buffers, self.out_buffers)

    def fits(self, tile: int) -> bool:
        return self.plan(tile).nbytes <= self.chip.capacity_bytes

    def share(self, cores: int) -> int:
        """The elements of one core, padding included."""
        return round_up(ceil_div(self.plan(WHOLE).tile, cores), TILE_UNIT)

    def evened(self, tile: int) -> int:
        """A tile that cuts its axis into as many parts, but more equal ones."""
        grid = self.plan(tile).grid
        step = ceil_div(grid.shape[grid.axis], grid.counts[-1])
        if len(grid.tile_shape) == 1:
            return round_up(step, TILE_UNIT) if grid.axis else tile
        return step * math.prod(grid.padded(grid.tile_shape)[1:])

    def distinct(self, tiles: Iterable[int]) -> list[int]:
        """Of the tiles that fit and give one plan, the least."""
        least = {self.plan(tile): tile for tile in sorted(tiles, reverse=True)}
        return sorted(filter(self.fits, least.values()))


def choose_tiling(work: Work, soc: Soc, choose: Chooser) -> None:
    chip = Chip.of(soc)
    setup = Setup(work, chip)
    if soc.supports("gather", work.operand) and _has_short_rows(work, chip):
        ways = {"rows": setup, "gather": setup._replace(gathers=True)}
        setup = ways[choose("broadcast", min(ways, key=lambda way: _least_cycles(ways[way])), ways)]
    setup = _choose_buffers(setup, soc.sync.flag_ids, choose)

    counts, allowed_cycles = _core_counts(chip), SLACK * _least_cycles(setup)
    default = max(cores for cores in counts if _best_tile(setup, cores)[0] <= allowed_cycles)
    nearest = sorted(counts, key=lambda cores: abs(math.log(cores / default)))[:4]
    cores = choose("cores", default, sorted({*nearest, chip.cores}))

    tile = choose("tile", _best_tile(setup, cores)[1], _tile_options(setup, cores))
    if not setup.fits(tile):
        raise InputError(
            f"tiles of {tile:,} elements need {setup.plan(tile).nbytes:,} B of UB, but {soc.name} "
            f"has {chip.capacity_bytes:,} B; {_fitting_instead(setup, soc)} fits"
        )
    if soc.vector.banks and any(room.upper for room in setup.plan(tile).rooms()):
        choose("pad_banks", True, (False, True))
    if soc.l2:
        read_bytes = sum(map(math.prod, work.shapes)) * work.input.itemsize
        written_bytes = math.prod(broadcast_shape(work.shapes)) * work.output.itemsize
        through, past = (memory_cycles(chip, read_bytes, written_bytes, on) for on in (False, True))
        choose("bypass_l2", through > BYPASS_GAIN * past, (False, True))


def _fitting_instead(setup: Setup, soc: Soc) -> str:
    """A tiling to suggest, with as few changes as will do."""
    if setup.fits(most := _largest_tile(setup)):
        return f"tile={most}"
    lean = setup._replace(gathers=False, buffers=1, out_buffers=min(1, setup.out_buffers))
    tiles = ladder(1, _largest_tile(lean))
    require_ub(soc, min(lean.plan(tile).nbytes for tile in tiles))
    words = "broadcast=rows " * setup.gathers + "buffers=1 " + "out_buffers=1 " * lean.out_buffers
    return f"{words}tile={max(filter(lean.fits, tiles))}"


def _choose_buffers(setup: Setup, flags: int, choose: Chooser) -> Setup:
    """Each slot takes a flag, and the inputs share those from MTE2 to V."""

    def slots(name: str, default: int, offered: int, most: int) -> int:
        return choose_slots(choose, name, default, range(1, offered + 1), most)

    if not setup.work.vector_cycles:  # One queue both loads and stores.
        return setup._replace(buffers=slots("buffers", 4, 4, flags), out_buffers=0)
    most = flags // len(setup.work.shapes)
    double, triple = (_least_cycles(setup._replace(buffers=count)) for count in (2, 3))
    setup = setup._replace(buffers=slots("buffers", 3 if SLACK * triple < double else 2, 3, most))
    if setup.chip.cores > 1:
        return setup._replace(out_buffers=slots("out_buffers", min(2, setup.buffers), 0, flags))
    # A lone core waits out each load's latency, so a larger tile may beat a second result slot.
    default = min((2, 1), key=lambda count: _least_cycles(setup._replace(out_buffers=count)))
    return setup._replace(out_buffers=slots("out_buffers", default, 3, flags))


def _has_short_rows(work: Work, chip: Chip) -> bool:
    """Whether rows end inside a repeat, and are so short that a tile holds several."""
    setup = Setup(work, chip, gathers=True)
    plan = setup.plan(_largest_tile(setup))
    return plan.gathers and plan.grid.shape[-1] * work.operand.itemsize % REPEAT_BYTES != 0


def _core_counts(chip: Chip) -> list[int]:
    return ladder(1, chip.cores)


def _least_cycles(setup: Setup) -> float:
    return min(_best_tile(setup, cores)[0] for cores in _core_counts(setup.chip))


@lru_cache(maxsize=1 << 10)
def _largest_tile(setup: Setup) -> int:
    tiles = range(TILE_UNIT, setup.chip.capacity_bytes + TILE_UNIT, TILE_UNIT)
    return tiles[max(1, bisect_right(tiles, False, key=lambda tile: not setup.fits(tile))) - 1]


@lru_cache(maxsize=1 << 10)
def _tile_options(setup: Setup, cores: int) -> list[int]:
    """Evenly spaced up to the largest. One core has few other choices, so it gets more sizes."""
    most = min(_largest_tile(setup), setup.share(cores))
    sizes = setup.distinct(round_up(most * part // 32, TILE_UNIT // 2) for part in range(6, 33))
    gaps = 3 if setup.chip.cores > 1 else 11
    return sorted({sizes[(len(sizes) - 1) * at // gaps] for at in range(gaps + 1) if sizes})


@lru_cache(maxsize=1 << 12)
def _best_tile(setup: Setup, cores: int) -> tuple[float, int]:
    """The estimated cycles and the tile, among those that cut a share or an axis evenly."""
    most, share = _largest_tile(setup), setup.share(cores)
    counts = {ceil_div(ceil_div(share, most) * halves, 2) for halves in (2, 3, 4, 6, 8, 12, 16)}
    sizes = {min(most, share), *(round_up(ceil_div(share, count), TILE_UNIT) for count in counts)}
    tiles = setup.distinct(map(setup.evened, sizes))
    estimates = ((estimate_cycles(setup.plan(tile), setup.chip, cores), tile) for tile in tiles)
    return min(estimates, default=(math.inf, most))
