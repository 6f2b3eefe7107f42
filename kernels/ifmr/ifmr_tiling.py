"""How IFMR shares its data among the cores, and cuts each share into tiles."""

import math
from bisect import bisect_right

import numpy as np

from npusim import Chooser, InputError, Job

from ..common.tiling import (
    ceil_div,
    choose_cores,
    choose_slots,
    require_ub,
    round_down,
    round_up,
    worthwhile_cores,
)
from .ifmr_kernel import BLOCK_LANES, MAX_TILE, TILE_UNIT, buffer_bytes, least_bytes

GROUPS = (8, 16, 32, 64)
GROUP_AND_TILE_OPTIONS = 24
# Rough costs of one candidate. They only steer the defaults.
CYCLES_PER_ELEMENT = 1 / 8
CYCLES_PER_TILE = 150
# A second buffer hides the loads but shortens the tiles, which costs about this share of the time.
SECOND_BUFFER_COST = 0.05


def choose_tiles(job: Job, candidates: int, choose: Chooser) -> None:
    soc, (data, _, _, cumsum) = job.soc, job.inputs
    itemsize, units = data.dtype.itemsize, ceil_div(data.size, TILE_UNIT)
    computing = candidates * CYCLES_PER_ELEMENT
    available = min(soc.cores.vector, units)
    worthwhile = worthwhile_cores(soc, available, data.size * computing)
    cores = choose_cores(choose, available, ceil_div(units, ceil_div(units, worthwhile)))
    if cores > soc.cores.vector:
        raise InputError(
            f"tiling cores is {cores}, but sync_all can join only the {soc.cores.vector} "
            f"vector cores of {soc.name}"
        )

    def fits(buffers: int, group: int) -> bool:
        return least_bytes(itemsize, candidates, buffers, group) <= soc.capacity_bytes()

    require_ub(soc, least_bytes(itemsize, candidates, 1, GROUPS[0]))
    groups = [each for each in GROUPS if each < 2 * max(candidates, BLOCK_LANES)]
    group = choose("group", min(16 if fits(1, 16) else 8, groups[-1]), groups)
    if group % BLOCK_LANES:
        raise InputError(f"tiling group must be a multiple of {BLOCK_LANES}, not {group}")

    shared_rate = soc.bytes_per_cycle(soc.gm.tb_per_s) / cores
    loading = itemsize / min(shared_rate, soc.paths["GM_UB"].bytes_per_cycle)
    default = 2 if loading > SECOND_BUFFER_COST * computing and fits(2, group) else 1
    buffers = choose_slots(choose, "buffers", default, (1, 2), soc.sync.flag_ids)
    if not fits(buffers, group):
        raise InputError(
            f"no tile fits in UB with group={group} buffers={buffers}; "
            f"group={group if fits(1, group) else GROUPS[0]} buffers=1 fits"
        )

    fitting = bisect_right(
        range(TILE_UNIT, MAX_TILE + 1, TILE_UNIT),
        soc.capacity_bytes(),
        key=lambda tile: buffer_bytes(itemsize, candidates, tile, buffers, group),
    )
    share = ceil_div(units, cores) * TILE_UNIT
    histogram = round_up(2 * cumsum.size, TILE_UNIT)  # Such a tile takes it in one load.
    longest = min(max(1, fitting) * TILE_UNIT, max(share, histogram))
    # Nothing hides the first load, and each further tile starts every candidate's chain again.
    balanced = math.sqrt(share * candidates * CYCLES_PER_TILE / loading)
    even = round_up(ceil_div(share, max(1, round(share / balanced))), TILE_UNIT)
    lengths = np.linspace(longest * 3 // 8, longest, GROUP_AND_TILE_OPTIONS // len(groups))
    options = sorted({round_down(int(length), TILE_UNIT) for length in lengths})
    tile = choose("tile", min(longest, max(even, histogram)), options)
    if tile % TILE_UNIT or tile > MAX_TILE:
        raise InputError(
            f"tiling tile must be a multiple of {TILE_UNIT} up to {MAX_TILE:,}, not {tile:,}"
        )
