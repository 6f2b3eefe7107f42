"""SplitV's tiling space, and its default."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import npusim
from npusim import Chooser, Core, Cost, Job, Tensor, TensorSpec

from ..common.defaults import Chip, Loop
from ..common.tiling import BLOCK_BYTES, ceil_div, choose_slots, ladder, round_up
from .split_v_kernel import BURST_BYTES, split_v
from .split_v_plan import OFFSET_BYTES, Band, Piece, Plan, direct_plan, repacking_plan

BAND_BYTES = (128, 512, 2048, 8192)
LEAST_TILE_BYTES = 1024
PRICED_TASKS = 4  # Of more pieces or bands, some stand for those of about their width.
REPACK_GAIN = 1.02  # For less, keep to plain copies, which take far fewer instructions.


def choose_tiling(job: Job, choose: Chooser) -> None:
    soc, nbytes = job.soc, job.inputs[0].nbytes
    direct = _Split(chip=Chip(soc, job.cache), extent=nbytes, plan=direct_plan(job))
    loop = _choose_plan(direct, choose)
    cores = loop.deepened().choose_cores(choose)
    default = loop.deepened(cores).buffers
    buffers = choose_slots(choose, "buffers", default, loop.depths, loop.most_buffers)
    loop = replace(loop, buffers=buffers)
    loop.choose_tile(choose, "tile_bytes", cores, BLOCK_BYTES)
    loop.choose_bypass(choose, 2 * nbytes, cores)


def _choose_plan(direct: "_Split", choose: Chooser) -> "_Split":
    soc, banded = direct.chip.soc, dict[int, _Split]()
    for band_bytes in BAND_BYTES:
        loop = replace(direct, plan=repacking_plan(soc, direct.plan, band_bytes))
        if loop.plan.bands and loop.depths and loop not in banded.values():
            banded[band_bytes] = loop
    if not banded:
        choose("strategy", "direct")
        return direct
    cycles = {band_bytes: loop.deepened().best()[0] for band_bytes, loop in banded.items()}
    best = sorted(cycles, key=cycles.__getitem__)[:2]
    repacks = REPACK_GAIN * cycles[best[0]] < direct.deepened().best()[0]
    if choose("strategy", "repack" if repacks else "direct", ("direct", "repack")) == "direct":
        return direct
    band_bytes = choose("band_bytes", best[0], sorted(best))
    return replace(direct, plan=repacking_plan(soc, direct.plan, band_bytes))


@dataclass(frozen=True, kw_only=True)
class _Split(Loop):
    """Sizes are in bytes."""

    plan: Plan = field(hash=False)

    @property
    def most_buffers(self) -> int:
        """A table takes one of the flags that the tiles pass under."""
        return self.chip.soc.sync.flag_ids - bool(self.plan.bands)

    @property
    def narrow(self) -> list[Piece]:
        return [piece for piece in self.plan.direct if piece.width < BURST_BYTES]

    @property
    def depths(self) -> list[int]:
        most = min(self.most_buffers, 3 if self.chip.soc.cores.vector > 1 else 4)
        return [depth for depth in range(1, most + 1) if replace(self, buffers=depth).sizes(1)]

    def deepened(self, cores: int | None = None) -> "_Split":
        """Narrow tiles wait in memory's queue behind all wide ones, so they get every slot."""
        waits = cores != 1 and self.narrow
        return self.tuned("buffers", self.depths[-1 if waits else 1 :] or [1], cores)

    def sizes(self, cores: int) -> list[int]:
        plan, soc = self.plan, self.chip.soc
        room = soc.capacity_bytes()
        room -= plan.table_slots(soc, self.buffers) * plan.packed_bytes // plan.unit * OFFSET_BYTES
        if plan.lane_bytes > plan.unit:
            room -= plan.lane_bytes * (plan.loaded_bytes + plan.packed_bytes)
        queues = 2 * bool(plan.bands) + bool(plan.direct)
        least, most = max(plan.loaded_bytes, plan.packed_bytes), room // (queues * self.buffers)
        return ladder(max(least, LEAST_TILE_BYTES), most, BLOCK_BYTES) if least <= most else []

    def cycles(self, size: int, cores: int, bypass: bool = False) -> float:
        """A core takes its share of the bands, and then of the direct pieces."""
        cycles, lone_cycles, lean = 0.0, [], replace(self, buffers=1)
        for are_bands in [True] * bool(self.plan.bands) + [False] * bool(self.plan.direct):
            cost, tiles, skew = _mean_tile(lean, are_bands, size, bypass)
            cost = cost.sometimes("table", min(1, max(cores, len(self.plan.patterns)) / tiles))
            cycles += cost.cycles(
                tiles,
                cores,
                turns=skew * tiles / cores,
                buffers=self.buffers,
                out_buffers=self.buffers * are_bands,
                cache=self.chip.cache,
                readers={"x": 1 if are_bands else min(cores, len(self.narrow))},  # Of one line.
            )
            lone_cycles.append(cost.cycles(cache=self.chip.cache))
        if len(lone_cycles) > 1:  # The first direct tile is loaded while the last band is stored.
            cycles -= min(lone_cycles) / 2
        narrow_cycles = self._narrow_cycles(size, cores, bypass, cycles)
        return cost.launch_cycles(cores) + max(cycles, narrow_cycles)

    def _narrow_cycles(self, size: int, cores: int, bypass: bool, wide_cycles: float) -> float:
        """Direct pieces of less than a burst can take longer than the cores that get them allow."""
        if not (narrow := self.narrow):
            return 0
        share = len(narrow) / sum(max(each.width / BURST_BYTES, 1) for each in self.plan.direct)
        alone = replace(self, buffers=1, plan=replace(self.plan, direct=narrow))
        cost, tiles, _ = _mean_tile(alone, False, size, bypass)
        turns = tiles / max(1, cores * share)
        cost = cost * min(1, turns)
        own = cost.cycles(max(1, turns), buffers=self.buffers, out_buffers=0, cache=self.chip.cache)
        return own + wide_cycles * max(0, 1 - cores * share)  # Wide pieces fill the core's share.


def _width(task: Piece | Band) -> int:
    return task.width if isinstance(task, Piece) else task.pattern.span


def _tiles(task: Piece | Band, rows: int, tile_bytes: int) -> int:
    if isinstance(task, Band):
        return ceil_div(rows, task.pattern.rows * task.pattern.groups_in(tile_bytes))
    down = ceil_div(rows, max(1, tile_bytes // round_up(task.width, BLOCK_BYTES)))
    return down * ceil_div(task.width, tile_bytes)


@lru_cache(maxsize=1 << 8)
def _mean_tile(
    loop: _Split, are_bands: bool, tile_bytes: int, bypass: bool
) -> tuple[Cost, int, float]:
    """Its cost, how many tiles there are, and how many shares of them the busiest core gets."""
    tasks = sorted(loop.plan.bands if are_bands else loop.plan.direct, key=_width)
    widths = list(map(_width, tasks))
    tiles = [_tiles(task, loop.plan.rows, tile_bytes) for task in tasks]
    count, costs = min(PRICED_TASKS, len(set(widths))), []
    for at in range(count):
        first, stop = len(tasks) * at // count, len(tasks) * (at + 1) // count
        cost = _tile_cost(loop, tasks[(first + stop) // 2], tile_bytes, bypass)
        costs.append(cost * (sum(tiles[first:stop]) / sum(tiles)))
    # The kernel gives narrow direct pieces more than their share of the cores.
    weights = [max(width, BURST_BYTES) for width in widths]
    skew = 1 if are_bands else max(1, tiles[-1] / sum(tiles) * sum(weights) / weights[-1])
    return sum(costs[1:], costs[0]), sum(tiles), skew


def _tile_cost(loop: _Split, task: Piece | Band, tile_bytes: int, bypass: bool) -> Cost:
    """Of the second tile if there is a third, since the first is always aligned."""
    cores = tiles = _tiles(task, loop.plan.rows, tile_bytes)
    pieces = [task] if isinstance(task, Piece) else task.pieces
    pieces = [piece._replace(output=at) for at, piece in enumerate(pieces)]
    plan = replace(loop.plan, direct=pieces, bands=())
    if isinstance(task, Band):
        plan = replace(plan, direct=(), bands=[Band(pieces, task.pattern)])
    else:
        cores = min(tiles, plan.steps(task))

    @npusim.kernel
    def alone(core: Core, x: Tensor, y: Tensor, table: Tensor) -> None:
        outputs = [y[: plan.rows * piece.width] for piece in pieces]
        tiling = {"tile_bytes": tile_bytes, "buffers": 1, "bypass_l2": bypass}
        split_v(core, x, *outputs, table, plan=plan, **tiling)

    x = TensorSpec(loop.extent, "uint8")
    table = TensorSpec(plan.table_bytes // OFFSET_BYTES, "uint32")
    tensors = {"x": x, "y": x, "table": table}
    cost = npusim.price(alone, tensors, soc=loop.chip.soc, cores=cores, index=int(cores > 2))
    return cost * (cores / tiles)
