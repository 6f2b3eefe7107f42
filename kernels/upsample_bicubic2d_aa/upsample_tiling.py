"""Chooses a resize's strategy, cores and tiles."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import npusim
from npusim import Chooser, InputError, Soc, TensorSpec

from ..common.defaults import Chip, descend
from ..common.tiling import ceil_div, choose_slots, ladder, near, nearest, require_ub, round_up
from .upsample_cube import WIDENING_UNIT_BYTES, CubeTile, widen, widening_tile
from .upsample_pass import Tile
from .upsample_vector import VectorTile
from .upsample_weights import Pass

TILE_TYPES: dict[str, type[Tile]] = {"cube": CubeTile, "vector": VectorTile}
MAX_OUTPUTS = 512
MAX_LANES = 16_384
LANE_UNIT = 16
MIDDLE_L2_SHARE = 1 / 8
GUESSED_AREA, GUESSED_TAPS = 8192, 512
CONTENDER = 1.15  # A plan whose first guess is this far behind is not tuned further.
CUBE_GAIN = 1.05  # For less, keep to the vector unit, where a NaN spreads only as torch's does.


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
    def buffer_counts(self) -> range:
        return range(1, 1 + min(self.most_buffers, 3 if len(self.passes) == 1 else 2))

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
        return self.chip.soc.capacity_bytes("L2") or math.inf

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

    def cycles(self, tiles: Sequence[Tile], cores: int) -> float:
        """With a tile for each pass."""
        if any(tile.shortage for tile in tiles):
            return math.inf
        soc, cycles, seats = self.chip.soc, sum(tile.cycles(cores) for tile in tiles), cores
        if self.widens:
            helpers = ceil_div(cores * soc.cores.vector, soc.cores.cube)
            cycles += _widening_cycles(self.chip, math.prod(self.passes[0].source_shape), helpers)
            seats += helpers
        barriers = len(tiles) - 1 + self.widens
        return cycles + barriers * soc.sync.cross_core_cycles + _launch_cycles(self.chip, seats)


@lru_cache(maxsize=256)
def _launch_cycles(chip: Chip, cores: int) -> int:
    return npusim.price(npusim.kernel(lambda core: None), {}, soc=chip.soc).launch_cycles(cores)


@lru_cache(maxsize=256)
def _widening_cycles(chip: Chip, size: int, cores: int) -> float:
    if chip.soc.capacity_bytes() < WIDENING_UNIT_BYTES:
        return math.inf
    tiles = max(cores, ceil_div(size, widening_tile(chip.soc)))
    tensors = {"wide": TensorSpec(size, "float32"), "x": TensorSpec(size, "float16")}
    cost = npusim.price(npusim.kernel(widen), tensors, soc=chip.soc, cores=tiles)
    return cost.cycles(tiles, cores, turns=tiles / cores, cache=chip.cache)


def _names(step: Pass) -> tuple[str, str]:
    return f"tile_{step.name}", f"lanes_{step.name}"


@lru_cache(maxsize=256)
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


def _lengths(step: Pass) -> list[int]:
    return ladder(1, min(step.filter.outputs, MAX_OUTPUTS))


def _fitting(plan: Plan, step: Pass, buffers: int, outputs: int, lanes: float) -> Tile | None:
    """The tile with about so many lanes, if any with this slice fits."""
    tiles = {tile.lanes: tile for tile in _widths(plan, step, outputs, buffers)}
    return tiles[nearest(tiles, lanes)] if tiles else None


def _guess(plan: Plan, step: Pass, buffers: int) -> Tile:
    """About a tile for each core, with short slices where windows are long, and wide if it can be.

    It has a shortage only if all tiles have.
    """
    area = min(math.prod(step.result_shape) / plan.most_cores, GUESSED_AREA)
    outputs = max(GUESSED_TAPS / step.filter.ratio if step.filter.ratio else 1, 1) ** 0.5
    outputs = min(64, max(outputs, LANE_UNIT * (plan.strategy == "cube")))
    lanes = max(area / outputs, 64)
    lengths = sorted(_lengths(step), key=lambda length: abs(math.log(length / outputs)))
    shorter = (_fitting(plan, step, buffers, n, lanes) for n in lengths if n <= lengths[0])
    wide = (tile for tile in shorter if tile and (tile.lanes >= 64 or tile.grid[1:] == (1, 1)))
    others = filter(None, (_fitting(plan, step, buffers, n, lanes) for n in lengths))
    return next(chain(wide, others), plan.tile(step, 1, LANE_UNIT, buffers))


@lru_cache(maxsize=256)
def _fastest(plan: Plan, step: Pass, buffers: int, cores: int | None = None) -> Tile:
    """In coarse steps on the cores that suit each tile, or on from there in fine ones."""
    start = _fastest(plan, step, buffers) if cores else _guess(plan, step, buffers)
    factor = math.sqrt(2) if cores else 2
    counts, lengths = [cores] if cores else ladder(1, plan.most_cores), _lengths(step)

    def cycles(tile: Tile) -> float:
        launch_share = (1 + 2 * plan.widens) / len(plan.passes)
        return min(tile.cycles(n) + launch_share * _launch_cycles(plan.chip, n) for n in counts)

    def neighbours(tile: Tile) -> Iterator[Tile]:
        for longer, wider in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, -1), (-1, 1)):
            outputs = nearest(lengths, tile.outputs * factor**longer)
            if found := _fitting(plan, step, buffers, outputs, tile.lanes * factor**wider):
                yield found

    return start if start.shortage else descend(start, neighbours, cycles)


@lru_cache(maxsize=256)
def _rated(plan: Plan, find: Callable[[Plan, Pass, int], Tile]) -> tuple[float, int, int]:
    """The cycles, cores and buffers of the plan, with the tiles that `find` gives."""
    found = [(math.inf, 1, 1)]
    for buffers in (*plan.buffer_counts[1:], *plan.buffer_counts[:1]):
        if buffers > 1 or min(found)[0] == math.inf:  # Single buffers are the last resort.
            tiles = [find(plan, step, buffers) for step in plan.passes]
            found += [(plan.cycles(tiles, n), n, buffers) for n in ladder(1, plan.most_cores)]
    return min(found)


def plans(
    soc: Soc, orders: Sequence[Sequence[Pass]], cache: Mapping[str, str] | None = None
) -> dict[str, Plan]:
    """For each strategy that the chip can run, the fastest first."""
    dtype, chip, found = orders[0][0].source_dtype, Chip(soc, cache or {}), []
    has_cube = soc.supports("mmad", "float32")
    has_cube &= dtype in ("float32", *soc.cube.store_casts.get("float32", ()))
    for strategy in TILE_TYPES if has_cube else ("vector",):
        widens = strategy == "cube" and dtype != "float32"
        for first, *rest in orders:
            head = first._replace(source_dtype="float32", is_fed=True) if widens else first
            found.append(Plan(chip, strategy, (head, *rest), widens))
    found.sort(key=lambda plan: _rated(plan, _guess))
    limit = CONTENDER * _rated(found[0], _guess)[0]
    close = [plan for plan in found[:3] if _rated(plan, _guess)[0] <= limit]
    close.sort(key=lambda plan: _rated(plan, _fastest)[0] * CUBE_GAIN ** (plan.strategy == "cube"))
    best: dict[str, Plan] = {}
    for plan in (*close, *found):
        best.setdefault(plan.strategy, plan)
    return best


def choose_tiles(options: Mapping[str, Plan], choose: Chooser) -> None:
    plan = options[choose("strategy", next(iter(options)), sorted(options))]
    _, cores, buffers = _rated(plan, _fastest)
    if plan.most_cores > 1:
        cores = choose("cores", cores, near(cores, ladder(1, plan.most_cores), 2))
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
    best = _fastest(plan, step, buffers, cores)
    lengths = near(best.outputs, _lengths(step), 2 * counts[0] - 1)
    lengths = [each for each in lengths if _widths(plan, step, each, buffers)]
    outputs = choose(length_name, best.outputs, near(best.outputs, lengths, counts[0]))
    widths = [tile.lanes for tile in _widths(plan, step, outputs, buffers)]
    if outputs != best.outputs:
        same_area = _fitting(plan, step, buffers, outputs, best.lanes * best.outputs / outputs)
        best = same_area or plan.tile(step, outputs, LANE_UNIT, buffers)
    lanes = choose(lanes_name, best.lanes, near(best.lanes, widths, counts[1]))
    if shortage := plan.tile(step, outputs, lanes, buffers).shortage:
        if plan.strategy == "vector":
            require_ub(plan.chip.soc, max(_least_ub_bytes(plan.chip, each) for each in plan.passes))
        fix = "use strategy=vector" if _guess(plan, step, 1).shortage else "lower one of them"
        raise InputError(
            f"the tiling {length_name}={outputs}, {lanes_name}={lanes}, buffers={buffers} "
            f"{shortage} on {plan.chip.soc.name}; {fix}"
        )


def _least_ub_bytes(chip: Chip, step: Pass) -> int:
    return min(VectorTile(chip, step, each, LANE_UNIT, 1).ub_bytes for each in _lengths(step))
