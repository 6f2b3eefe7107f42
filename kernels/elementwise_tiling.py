"""The tiling space of element-wise operators, and a rough estimate that picks its default."""

import math
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from npusim import Chooser, InputError, Soc

from .broadcasting import broadcast_shape
from .elementwise_plan import Plan, Stretch, Work
from .tiling import BLOCK_BYTES, REPEAT_BYTES, ceil_div, ladder, round_up

TILE_UNIT = 256
CORES_SLACK = 1.04  # More cores are worth this much, as they do better when L2 holds the inputs.
BYPASS_GAIN = 1.1  # Below this, it is worth more to leave the inputs in L2 for the next kernel.


class Chip(NamedTuple):
    """The figures that the default rests on, in a form that can be cached. Rates are per cycle."""

    cores: int
    capacity_bytes: int
    cycles_per_core: float
    gm_rate: float
    load_rate: float
    store_rate: float
    latency_cycles: int
    burst_cycles: float
    copy_overhead_bytes: int
    l2_bytes: float
    write_weight: float
    issue_width: int
    fuses: bool
    startup_cycles: int
    gather_cycles: float

    @classmethod
    def of(cls, soc: Soc) -> "Chip":
        registers, gather = soc.vector.registers, soc.vector.ops.get("gather")
        return cls(
            cores=soc.cores.vector,
            capacity_bytes=soc.capacity_bytes(),
            cycles_per_core=soc.launch.per_core_us * soc.clock_mhz,
            gm_rate=soc.bytes_per_cycle(soc.gm.tb_per_s),
            load_rate=soc.paths["GM_UB"].bytes_per_cycle,
            store_rate=soc.paths["UB_GM"].bytes_per_cycle,
            latency_cycles=soc.gm.latency_cycles,
            burst_cycles=soc.paths["GM_UB"].burst_cycles,
            copy_overhead_bytes=soc.gm.copy_overhead_bytes,
            l2_bytes=soc.l2.bytes * soc.l2.usable_share if soc.l2 else 0,
            write_weight=soc.l2.write_back_weight if soc.l2 else 1,
            issue_width=registers.issue_width if registers else 1,
            fuses=registers is not None,
            startup_cycles=soc.vector.ops["add"].startup_cycles,
            gather_cycles=gather.repeat_cycles if gather else 0,
        )


def choose_tiling(work: Work, soc: Soc, choose: Chooser) -> None:
    chip = Chip.of(soc)
    can_gather = soc.supports("gather", work.operand) and _has_short_rows(work, chip)
    ways = (False, True) if can_gather else (False,)
    buffers, out_buffers = _choose_buffers(work, soc, choose)

    def best(gathers: bool, cores: int) -> tuple[float, int]:
        return _best_tile(work, chip, gathers, buffers, out_buffers, cores)

    counts = sorted({*ladder(1, chip.cores), chip.cores})
    gathers = min(ways, key=lambda way: min(best(way, cores) for cores in counts))
    if can_gather:
        name = "gather" if gathers else "rows"
        gathers = choose("broadcast", name, ("rows", "gather")) == "gather"
    allowed_cycles = CORES_SLACK * min(best(gathers, cores)[0] for cores in counts)
    cores = max(cores for cores in counts if best(gathers, cores)[0] <= allowed_cycles)
    nearest = sorted(counts, key=lambda count: abs(math.log(count / cores)))[:4]
    cores = choose("cores", cores, sorted({*nearest, chip.cores}))
    default = best(gathers, cores)[1]
    tile = choose("tile", default, _tile_options(work, chip, gathers, buffers, out_buffers, cores))
    plan = Plan.of(work, tile, gathers, buffers, out_buffers)
    if plan.nbytes > chip.capacity_bytes:
        most = _largest_tile(work, chip.capacity_bytes, gathers, buffers, out_buffers)
        fits = Plan.of(work, most, gathers, buffers, out_buffers).nbytes <= chip.capacity_bytes
        raise InputError(
            f"tiles of {tile:,} elements need {plan.nbytes:,} B of UB, but {soc.name} has "
            f"{chip.capacity_bytes:,} B; "
            + (f"tile={most} fits" if fits else "use fewer buffers, or a larger UB")
        )
    if soc.vector.banks and any(room.upper for room in plan.rooms()):
        choose("pad_banks", True, (False, True))
    if soc.l2:
        choose("bypass_l2", _bypass_pays(work, chip), (False, True))


def _choose_buffers(work: Work, soc: Soc, choose: Chooser) -> tuple[int, int]:
    """Each slot takes a flag, and the inputs share those from MTE2 to V."""
    flags = soc.sync.flag_ids
    if not work.vector_cycles:  # One queue both loads and stores.
        most = min(4, flags)
        return _choose_slots(choose, "buffers", most, most, flags), 0
    most = max(1, flags // len(work.shapes))
    buffers = _choose_slots(choose, "buffers", 2, 3, most)
    if soc.cores.vector > 1:
        return buffers, _choose_slots(choose, "out_buffers", buffers, 0, flags)
    return buffers, _choose_slots(choose, "out_buffers", 2, 3, flags)


def _choose_slots(choose: Chooser, name: str, default: int, offered: int, most: int) -> int:
    slots = choose(name, min(default, most), range(1, min(offered, most) + 1))
    if slots > most:
        raise InputError(f"{name} is at most {most} here, not {slots}: each slot takes a flag")
    return slots


def _has_short_rows(work: Work, chip: Chip) -> bool:
    """Whether rows end inside a repeat, and are so short that a tile holds several."""
    most = _largest_tile(work, chip.capacity_bytes, True, 2, 2)
    plan = Plan.of(work, most, True, 2, 2)
    return plan.gathers and plan.grid.shape[-1] * work.operand.itemsize % REPEAT_BYTES != 0


def _bypass_pays(work: Work, chip: Chip) -> bool:
    """Inputs that pass through L2 push the output out of it, which then costs write-backs."""
    read = sum(map(math.prod, work.shapes)) * work.input.itemsize
    written = math.prod(broadcast_shape(work.shapes)) * work.output.itemsize
    through = read + chip.write_weight * written * max(0, 1 - chip.l2_bytes / (read + written))
    return through > BYPASS_GAIN * (read + chip.write_weight * max(0, written - chip.l2_bytes))


@lru_cache(maxsize=1 << 10)
def _largest_tile(work: Work, capacity_bytes: int, gathers: bool, *slots: int) -> int:
    tiles = range(TILE_UNIT, max(capacity_bytes, TILE_UNIT) + 1, TILE_UNIT)
    fitting = bisect_right(
        tiles, capacity_bytes, key=lambda tile: Plan.of(work, tile, gathers, *slots).nbytes
    )
    return tiles[max(0, fitting - 1)]


def _share(work: Work, cores: int, gathers: bool) -> int:
    """The elements of one core, padding included."""
    return round_up(ceil_div(Plan.of(work, 1 << 62, gathers, 1, 1).tile, cores), TILE_UNIT)


def _evened(work: Work, gathers: bool, tile: int) -> int:
    """A tile that cuts its axis into as many parts, but more equal ones."""
    grid = Plan.of(work, tile, gathers, 1, 1).grid
    step = ceil_div(grid.shape[grid.axis], grid.counts[-1])
    if len(grid.tile_shape) == 1:
        return round_up(step, TILE_UNIT) if grid.axis else tile
    return step * math.prod(grid.padded(grid.tile_shape)[1:])


def _distinct(
    work: Work, chip: Chip, gathers: bool, buffers: int, out_buffers: int, tiles: set[int]
) -> dict[int, Plan]:
    """The plans that fit, each under the least `tile` that gives it."""
    plans = {Plan.of(work, n, gathers, buffers, out_buffers): n for n in sorted(tiles)[::-1]}
    return {n: plan for plan, n in plans.items() if plan.nbytes <= chip.capacity_bytes}


@lru_cache(maxsize=1 << 10)
def _tile_options(
    work: Work, chip: Chip, gathers: bool, buffers: int, out_buffers: int, cores: int
) -> list[int]:
    """Evenly spaced up to the largest. One core has few other choices, so it gets more sizes."""
    most = _largest_tile(work, chip.capacity_bytes, gathers, buffers, out_buffers)
    most = min(most, _share(work, cores, gathers))
    tiles = {round_up(most * part // 32 or 1, TILE_UNIT // 2) for part in range(6, 33)}
    sizes = sorted(_distinct(work, chip, gathers, buffers, out_buffers, tiles))
    wanted = 4 if chip.cores > 1 else 12
    return sorted({sizes[(len(sizes) - 1) * n // (wanted - 1)] for n in range(wanted) if sizes})


@lru_cache(maxsize=1 << 12)
def _best_tile(
    work: Work, chip: Chip, gathers: bool, buffers: int, out_buffers: int, cores: int
) -> tuple[float, int]:
    """The estimated cycles and the tile, among those that cut a share or an axis evenly."""
    most = _largest_tile(work, chip.capacity_bytes, gathers, buffers, out_buffers)
    share = _share(work, cores, gathers)
    least_count = ceil_div(share, most)
    counts = {ceil_div(least_count * halves, 2) for halves in (2, 3, 4, 6, 8, 12, 16)}
    tiles = {_evened(work, gathers, round_up(ceil_div(share, n), TILE_UNIT)) for n in counts}
    plans = _distinct(work, chip, gathers, buffers, out_buffers, tiles)
    estimates = ((_estimate(plan, chip, cores), tile) for tile, plan in plans.items())
    return min(estimates, default=(math.inf, most))


def _estimate(plan: Plan, chip: Chip, cores: int) -> float:
    """A three-stage pipeline on each core, behind one main memory, less what all tilings pay."""
    work, grid = plan.work, plan.grid
    tiles, size = math.prod(grid.counts), math.prod(grid.shape)
    turns: float = ceil_div(tiles, cores)
    if grid.axis == 0:
        share = round_up(ceil_div(grid.shape[0], cores), grid.share_unit)
        turns = max(1, share / grid.step)
        tiles = min(cores, ceil_div(grid.shape[0], grid.share_unit)) * math.ceil(turns)
    elements, padded = math.prod(grid.tile_shape), plan.tile
    rows = math.prod(grid.tile_shape[:-1]) if padded > elements else 1
    repeats = padded * work.operand.itemsize / REPEAT_BYTES
    calls = work.vector_cycles + (work.result != work.output) + work.gives_mask / 2
    read = load = stretching = 0.0
    for shape in work.shapes:
        stretch, piece_shape = plan.stretch(shape), grid.piece_shape(shape, grid.step)
        loads = tiles if shape == grid.shape else min(tiles, grid.loads(shape) + cores - 1)
        nbytes, often = math.prod(piece_shape) * work.input.itemsize, loads / tiles
        read += math.prod(shape) * work.input.itemsize
        read += loads * min(nbytes, chip.copy_overhead_bytes)
        bursts = rows if stretch is Stretch.NONE else 1
        load += often * max(nbytes / chip.load_rate, bursts * chip.burst_cycles)
        calls += often * (work.operand != work.input and stretch is Stretch.NONE)
        if stretch is Stretch.GATHER:
            load += 4 * elements / chip.load_rate / turns
            read += 4 * elements * cores / 4
            stretching += often * chip.gather_cycles * elements * 4 / REPEAT_BYTES
        elif stretch is not Stretch.NONE:
            *outer, pitch = grid.padded(grid.tile_shape)
            row_bytes = pitch * work.operand.itemsize
            per_row = 1 / 8 if row_bytes == BLOCK_BYTES else ceil_div(row_bytes, REPEAT_BYTES)
            starts = 2 * math.prod(sorted(outer)[:-1])
            stretching += often * (math.prod(outer) * per_row + starts * chip.startup_cycles)
    vector = (calls * repeats + stretching) / chip.issue_width
    vector += chip.startup_cycles * (1 if chip.fuses else calls)
    store = max(elements * work.output.itemsize / chip.store_rate, rows * chip.burst_cycles)
    written: float = size * work.output.itemsize
    written += tiles * chip.copy_overhead_bytes * (not chip.l2_bytes)
    written *= max(0, 1 - chip.l2_bytes / (read + written))
    memory = (read + chip.write_weight * written) / chip.gm_rate
    period = max(load, vector, store, (load + chip.latency_cycles + vector) / plan.buffers)
    pipeline = max(load, read / chip.gm_rate / math.ceil(turns)) + (turns - 1) * period
    return cores * chip.cycles_per_core + max(memory, pipeline) + vector + store
