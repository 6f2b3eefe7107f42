"""Chooses a resize's strategy, cores and tiles, from rough prices for each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from npusim import Chooser, InputError, Soc

from ..common.tiling import ceil_div, choose_slots, ladder, require_ub, round_up
from .upsample_cube import WIDENING_UNIT_BYTES, CubeTile
from .upsample_tile import Chip, Tile
from .upsample_vector import VectorTile
from .upsample_weights import FLOAT_BYTES, Pass, itemsize

TILE_TYPES: dict[str, type[Tile]] = {"cube": CubeTile, "vector": VectorTile}
MAX_OUTPUTS = 512
MAX_LANES = 16_384
LANE_UNIT = 16
MIDDLE_L2_SHARE = 1 / 8


class Plan(NamedTuple):
    """A strategy's passes, in the order that suits it."""

    chip: Chip
    strategy: str
    passes: tuple[Pass, ...]
    widens: bool

    @property
    def most_cores(self) -> int:
        cores = self.chip.soc.cores
        return cores.cube if self.strategy == "cube" else cores.vector

    @property
    def most_buffers(self) -> int:
        """The cube's two operands share the flags. On the vector unit, the weights take one."""
        flags = self.chip.soc.sync.flag_ids
        return flags // 2 if self.strategy == "cube" else flags - 1

    @property
    def buffer_counts(self) -> tuple[int, ...]:
        return (1, 2, 3) if len(self.passes) == 1 else (1, 2)

    def tile(self, step: Pass, outputs: int, lanes: int, buffers: int) -> Tile:
        return TILE_TYPES[self.strategy](
            self.chip, step, min(outputs, step.filter.outputs), lanes, buffers
        )

    def batches(self, tiling: Mapping[str, Any]) -> list[list[Tile]]:
        """The passes for each batch of planes, cut into tiles."""
        planes, found = self.passes[0].planes, []
        batch = min(planes, tiling.get("planes", planes))
        for first in range(0, planes, batch):
            *tiles, last = (
                self.tile(step, tiling[_names(step)[0]], tiling[_names(step)[1]], tiling["buffers"])
                for step in self.of_planes(min(batch, planes - first)).passes
            )
            share = self.spilled_share(batch) if tiling.get("bypass_l2") else 0
            found.append([*tiles, replace(last, bypass_share=share)])
        return found

    def of_planes(self, planes: int) -> "Plan":
        return self._replace(passes=tuple(step._replace(planes=planes) for step in self.passes))

    @property
    def l2_bytes(self) -> float:
        l2 = self.chip.soc.l2
        return l2.bytes * l2.usable_share if l2 else math.inf

    def spilled_share(self, batch: int) -> float:
        """How much of y finds no room in L2, beside what a batch reads and writes on the way."""
        y_bytes = self.passes[-1].result_bytes
        sources = sum(step.source_bytes for step in self.of_planes(batch).passes[1:])
        return min(1, max(0, y_bytes + 2 * sources - self.l2_bytes) / y_bytes)

    @property
    def usual_batch(self) -> int:
        """If the tensors do not fit in L2, few enough planes for their middle image to stay."""
        planes, last = self.passes[0].planes, self.passes[-1]
        sizes = [step.source_bytes for step in self.passes]
        if len(sizes) == 1 or sum(sizes) + last.result_bytes <= self.l2_bytes:
            return planes
        return ceil_div(planes, math.ceil(sizes[1] / (MIDDLE_L2_SHARE * self.l2_bytes)))

    def cycles(self, cores: int, buffers: int) -> float:
        soc, seats, cycles = self.chip.soc, cores, 0.0
        for step in self.passes:
            tiles = _fitting(self, step, buffers)
            cycles += min((tile.cycles(cores) for tile in tiles), default=math.inf)
        if self.widens:
            helpers, size = cores * soc.cores.vector // soc.cores.cube, self.passes[0].source_shape
            seats += helpers
            cycles += soc.gm.latency_cycles + 2 * soc.sync.cross_core_cycles
            cycles += math.prod(size) * max(
                FLOAT_BYTES / soc.paths["UB_GM"].bytes_per_cycle / max(1, helpers),
                itemsize("float16") / soc.bytes_per_cycle(soc.gm.tb_per_s),
            )
        return cycles + seats * soc.launch.per_core_us * soc.clock_mhz


def _fastest(tiles: Sequence[Tile], cores: int) -> Tile:
    return min(tiles, key=lambda tile: tile.cycles(cores))


def _names(step: Pass) -> tuple[str, str]:
    return f"tile_{step.name}", f"lanes_{step.name}"


def _widths(plan: Plan, step: Pass, outputs: int, buffers: int) -> list[Tile]:
    """The distinct tiles that fit with this slice, narrowest first."""
    widths = {*ladder(LANE_UNIT, MAX_LANES, LANE_UNIT), round_up(step.inner, LANE_UNIT)}
    tiles: dict[tuple[int, int], Tile] = {}
    for lanes in sorted(widths):
        tile = plan.tile(step, outputs, lanes, buffers)
        if tile.shortage:
            break
        tiles.setdefault(tile.lane_shape, tile)
        if tile.grid[1:] == (1, 1):
            break
    return list(tiles.values())


@lru_cache(maxsize=64)
def _fitting(plan: Plan, step: Pass, buffers: int) -> list[Tile]:
    lengths = ladder(1, min(step.filter.outputs, MAX_OUTPUTS))
    return [tile for outputs in lengths for tile in _widths(plan, step, outputs, buffers)]


@lru_cache(maxsize=64)
def _best_start(plan: Plan) -> tuple[float, int, int]:
    """The cycles, cores and buffers of the plan at its best."""
    counts = ladder(1, plan.most_cores)
    for options in (plan.buffer_counts[1:], (1,)):  # Single buffers are the last resort.
        best = min((plan.cycles(n, buffers), n, buffers) for n in counts for buffers in options)
        if best[0] < math.inf:
            break
    return best


def _cube_can(soc: Soc, dtype: str) -> bool:
    if not soc.supports("mmad", "float32"):
        return False
    return dtype in ("float32", *soc.cube.store_casts.get("float32", ()))


def plans(soc: Soc, orders: Sequence[Sequence[Pass]]) -> dict[str, Plan]:
    """For each strategy that the chip can run."""
    dtype, found = orders[0][0].source_dtype, {}
    for strategy in TILE_TYPES if _cube_can(soc, dtype) else ("vector",):
        widens = strategy == "cube" and dtype != "float32"
        options = []
        for first, *rest in orders:
            head = first._replace(source_dtype="float32", is_fed=True) if widens else first
            options.append(Plan(Chip(soc), strategy, (head, *rest), widens))
        found[strategy] = min(options, key=_best_start)
    return found


def _near(default: int, sizes: Sequence[int], count: int) -> list[int]:
    """The default and its neighbours, with the odd one on the smaller side."""
    sizes = sorted({default, *sizes})
    first = max(0, min(sizes.index(default) - count // 2, len(sizes) - count))
    return sizes[first : first + count]


def choose_tiles(options: Mapping[str, Plan], choose: Chooser) -> None:
    fastest = min(options, key=lambda strategy: _best_start(options[strategy]))
    plan = options[choose("strategy", fastest, options)]
    _, cores, buffers = _best_start(plan)
    if plan.most_cores > 1:
        cores = choose("cores", cores, _near(cores, ladder(1, plan.most_cores), 2))
        if len(plan.passes) + plan.widens > 1 and cores > plan.most_cores:
            raise InputError(
                f"tiling cores cannot be {cores}: the cores wait for each other between passes, "
                f"so they must all run at once, and there are {plan.most_cores}"
            )
    planes = batch = plan.passes[0].planes
    if plan.usual_batch < planes:
        batch = min(planes, choose("planes", plan.usual_batch, [planes]))
    if plan.spilled_share(batch):
        choose("bypass_l2", True, [False])
    plan = plan.of_planes(batch)
    buffers = choose_slots(choose, "buffers", buffers, plan.buffer_counts, plan.most_buffers)
    if plan.widens:
        require_ub(plan.chip.soc, WIDENING_UNIT_BYTES)
    # How many lengths and widths to offer. With two passes the choices multiply.
    counts = (5, 4) if len(plan.passes) == 1 else (3 if plan.most_cores > 1 else 4, 2)
    for step in plan.passes:
        _choose_tile(plan, step, choose, cores, buffers, counts)


def _choose_tile(
    plan: Plan, step: Pass, choose: Chooser, cores: int, buffers: int, counts: tuple[int, int]
) -> None:
    length_name, lanes_name = _names(step)
    tiles = _fitting(plan, step, buffers)
    outputs = _fastest(tiles, cores).outputs if tiles else 1
    lengths = [tile.outputs for tile in tiles]
    outputs = choose(length_name, outputs, _near(outputs, lengths, counts[0]))
    tiles = [tile for tile in tiles if tile.outputs == outputs]
    tiles = tiles or _widths(plan, step, outputs, buffers)
    lanes = _fastest(tiles, cores).lanes if tiles else LANE_UNIT
    lanes = choose(lanes_name, lanes, _near(lanes, [tile.lanes for tile in tiles], counts[1]))
    if shortage := plan.tile(step, outputs, lanes, buffers).shortage:
        if plan.strategy == "vector":
            require_ub(plan.chip.soc, max(_least_ub_bytes(plan.chip, each) for each in plan.passes))
        fix = "lower one of them" if _fitting(plan, step, 1) else "use strategy=vector"
        raise InputError(
            f"the tiling {length_name}={outputs}, {lanes_name}={lanes}, buffers={buffers} "
            f"{shortage} on {plan.chip.soc.name}; {fix}"
        )


def _least_ub_bytes(chip: Chip, step: Pass) -> int:
    lengths = ladder(1, min(step.filter.outputs, MAX_OUTPUTS))
    return min(VectorTile(chip, step, outputs, LANE_UNIT, 1).ub_bytes for outputs in lengths)
