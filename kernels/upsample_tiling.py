"""Chooses a resize's strategy, cores and tiles, from rough prices for each."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from npusim import Chooser, InputError, Soc

from .tiling import ceil_div, ladder, round_up
from .upsample_cube import CubeTile
from .upsample_tile import FLOAT_BYTES, Chip, Tile, itemsize
from .upsample_vector import VectorTile
from .upsample_weights import Pass

TILE_TYPES: dict[str, type[Tile]] = {"cube": CubeTile, "vector": VectorTile}
MAX_OUTPUTS = 512
MAX_LANES = 16_384
LANE_UNIT = 16
TILE_CYCLES = 20  # The scalar unit's part in a tile, which settles ties for the larger one.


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

    def tile(self, step: Pass, outputs: int, lanes: int, buffers: int) -> Tile:
        return TILE_TYPES[self.strategy](
            self.chip, step, min(outputs, step.filter.outputs), lanes, buffers
        )

    def tiles(self, tiling: Mapping[str, Any]) -> list[Tile]:
        return [
            self.tile(step, *(tiling[name] for name in _names(step)), tiling["buffers"])
            for step in self.passes
        ]

    def pass_cycles(self, tile: Tile, cores: int) -> float:
        is_cached = bool(self.chip.soc.l2) and (self.widens or tile.step != self.passes[0])
        return tile.cycles(cores, is_cached) + TILE_CYCLES * ceil_div(tile.count, cores)

    def best(self, tiles: Sequence[Tile], cores: int) -> Tile:
        return min(tiles, key=lambda tile: self.pass_cycles(tile, cores))

    def cycles(self, cores: int, buffers: int) -> float:
        soc, seats, cycles = self.chip.soc, cores, 0.0
        for step in self.passes:
            tiles = _fitting(self, step, buffers)
            cycles += min((self.pass_cycles(tile, cores) for tile in tiles), default=math.inf)
        if self.widens:
            helpers, size = cores * soc.cores.vector // soc.cores.cube, self.passes[0].source_shape
            seats += helpers
            cycles += soc.gm.latency_cycles + 2 * soc.sync.cross_core_cycles
            cycles += math.prod(size) * max(
                FLOAT_BYTES / soc.paths["UB_GM"].bytes_per_cycle / max(1, helpers),
                itemsize("float16") / soc.bytes_per_cycle(soc.gm.tb_per_s),
            )
        return cycles + seats * soc.launch.per_core_us * soc.clock_mhz


def _names(step: Pass) -> tuple[str, str]:
    return f"tile_{step.name}", f"lanes_{step.name}"


def _lengths(step: Pass) -> list[int]:
    most = min(step.filter.outputs, MAX_OUTPUTS)
    return ladder(1, most)


def _widths(plan: Plan, step: Pass, outputs: int, buffers: int) -> list[Tile]:
    """The distinct tiles that fit with this slice, narrowest first."""
    widths = {*ladder(LANE_UNIT, MAX_LANES, LANE_UNIT), round_up(step.inner, LANE_UNIT)}
    tiles: dict[tuple[int, int], Tile] = {}
    for lanes in sorted(widths):
        tile = plan.tile(step, outputs, lanes, buffers)
        if tile.shortage:
            break
        tiles.setdefault(tile.lane_shape, tile)
    return list(tiles.values())


@lru_cache(maxsize=64)
def _fitting(plan: Plan, step: Pass, buffers: int) -> list[Tile]:
    return [tile for outputs in _lengths(step) for tile in _widths(plan, step, outputs, buffers)]


@lru_cache(maxsize=64)
def _best_start(plan: Plan) -> tuple[float, int, int]:
    """The cycles, cores and buffers of the plan at its best."""
    for buffers in (2, 1):
        cycles, cores = min((plan.cycles(n, buffers), n) for n in ladder(1, plan.most_cores))
        if cycles < math.inf:
            break
    return cycles, cores, buffers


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
            source_dtype = "float32" if widens else dtype
            passes = first._replace(source_dtype=source_dtype), *rest
            options.append(Plan(Chip(soc), strategy, passes, widens))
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
    is_alone = len(plan.passes) == 1
    buffers = choose("buffers", buffers, (1, 2, 3) if is_alone else (1, 2))
    for step in plan.passes:
        _choose_tile(plan, step, choose, cores, buffers, (5, 4) if is_alone else (3, 2))


def _choose_tile(
    plan: Plan, step: Pass, choose: Chooser, cores: int, buffers: int, counts: tuple[int, int]
) -> None:
    length_name, lanes_name = _names(step)
    tiles = _fitting(plan, step, buffers)
    outputs = plan.best(tiles, cores).outputs if tiles else 1
    lengths = [tile.outputs for tile in tiles]
    outputs = choose(length_name, outputs, _near(outputs, lengths, counts[0]))
    tiles = [tile for tile in tiles if tile.outputs == outputs]
    tiles = tiles or _widths(plan, step, outputs, buffers)
    lanes = plan.best(tiles, cores).lanes if tiles else LANE_UNIT
    lanes = choose(lanes_name, lanes, _near(lanes, [tile.lanes for tile in tiles], counts[1]))
    if shortage := plan.tile(step, outputs, lanes, buffers).shortage:
        raise InputError(
            f"the tiling {length_name}={outputs}, {lanes_name}={lanes}, buffers={buffers} "
            f"{shortage} on {plan.chip.soc.name}; lower one of them"
        )
