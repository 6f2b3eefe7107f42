"""How IFMR shares its data among the cores, and cuts each share into tiles."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

import npusim
from npusim import Chooser, Core, Cost, InputError, Job, Tensor, TensorSpec

from ..common.defaults import Chip, Loop
from ..common.tiling import ceil_div, choose_slots, ladder, require_ub, round_down, round_up
from . import ifmr_kernel as kernel
from .ifmr_kernel import BLOCK_LANES, MAX_TILE, TILE_UNIT, buffer_bytes, least_bytes

GROUPS = (8, 16, 32, 64)
GROUP_AND_TILE_OPTIONS = 24
PRICED_CANDIDATES = 8


def choose_tiles(job: Job, candidates: int, choose: Chooser) -> None:
    soc, (data, _, _, cumsum) = job.soc, job.inputs
    units = ceil_div(data.size, TILE_UNIT)
    loop = _Search(
        chip=Chip(soc, job.cache), extent=units, buffers=1, data=data, candidates=candidates
    )

    def fits(buffers: int, group: int) -> bool:
        return least_bytes(data.dtype.itemsize, candidates, buffers, group) <= soc.capacity_bytes()

    require_ub(soc, least_bytes(data.dtype.itemsize, candidates, 1, GROUPS[0]))
    cores = loop.choose_cores(choose)
    if cores > soc.cores.vector:
        raise InputError(
            f"tiling cores is {cores}, but sync_all can join only the {soc.cores.vector} "
            f"vector cores of {soc.name}"
        )

    groups = [each for each in GROUPS if each < 2 * max(candidates, BLOCK_LANES)]
    group = choose("group", min(16 if fits(1, 16) else 8, groups[-1]), groups)
    if group % BLOCK_LANES:
        raise InputError(f"tiling group must be a multiple of {BLOCK_LANES}, not {group}")

    default = loop.tuned("buffers", (1, 2) if fits(2, group) else (1,), cores).buffers
    buffers = choose_slots(choose, "buffers", default, (1, 2), soc.sync.flag_ids)
    if not fits(buffers, group):
        raise InputError(
            f"no tile fits in UB with group={group} buffers={buffers}; "
            f"group={group if fits(1, group) else GROUPS[0]} buffers=1 fits"
        )

    loop = replace(loop, buffers=buffers, group=group)
    histogram = round_up(2 * cumsum.size, TILE_UNIT)  # Such a tile takes it in one load.
    most = min(loop.longest * TILE_UNIT, max(ceil_div(units, cores) * TILE_UNIT, histogram))
    lengths = np.linspace(most * 3 // 8, most, GROUP_AND_TILE_OPTIONS // len(groups))
    options = sorted({round_down(int(length), TILE_UNIT) for length in lengths})
    tile = choose("tile", min(most, max(loop.best(cores)[1] * TILE_UNIT, histogram)), options)
    if tile % TILE_UNIT or tile > MAX_TILE:
        raise InputError(
            f"tiling tile must be a multiple of {TILE_UNIT} up to {MAX_TILE:,}, not {tile:,}"
        )


@dataclass(frozen=True, kw_only=True)
class _Search(Loop):
    """Sizes are in units of `TILE_UNIT` elements."""

    data: TensorSpec
    candidates: int
    group: int = GROUPS[0]

    @cached_property
    def longest(self) -> int:
        def nbytes(tile: int) -> int:
            return buffer_bytes(
                self.data.dtype.itemsize, self.candidates, tile, self.buffers, self.group
            )

        tiles = range(TILE_UNIT, MAX_TILE + 1, TILE_UNIT)
        return max(1, bisect_right(tiles, self.chip.soc.capacity_bytes(), key=nbytes))

    def sizes(self, cores: int) -> list[int]:
        share = ceil_div(self.extent, cores)
        return sorted({ceil_div(share, ceil_div(share, size)) for size in ladder(1, self.longest)})

    def cycles(self, size: int, cores: int, bypass: bool = False) -> float:
        cost, exchange = (_cost(self.chip, self.data, self.candidates, each) for each in (size, 0))
        turns = max(1, ceil_div(self.extent, cores) / size)
        looping = cost.cycles(
            self.extent / size, cores, turns=turns, buffers=self.buffers, cache=self.chip.cache
        )
        return cost.launch_cycles(cores) + looping + exchange.cycles() * (cores > 1)


@lru_cache(maxsize=1 << 8)
def _cost(chip: Chip, data: TensorSpec, candidates: int, units: int) -> Cost:
    """Of a tile, or with no `units`, of passing the losses from one core to another."""
    tried, one = min(candidates, PRICED_CANDIDATES), np.float32(1)

    @npusim.kernel
    def probe(core: Core, data: Tensor, losses: Tensor) -> None:
        ub = kernel.Buffers(core, data, candidates, max(units, 1) * TILE_UNIT, 1, GROUPS[0])
        if units:
            grid = kernel.Grid(core, kernel.Search(one, one, one, one, tried, True), -one, one)
            slot = kernel.load_padded(core, ub, data.reshape(-1)[: units * TILE_UNIT])
            kernel.add_losses(core, ub, grid, slot if ub.widened is None else ub.widened, tried)
        else:
            core.copy(losses[0], ub.losses)
            ub.load_words(losses[0, :tried])

    tensors = {"data": data, "losses": npusim.Workspace((1, candidates), "float32")}
    cost = npusim.price(probe, tensors, soc=chip.soc)
    return (cost * (candidates / tried)).sometimes("data", tried / candidates) if units else cost
