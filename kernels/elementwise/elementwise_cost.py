"""Asks the model how long an element-wise kernel takes, from its first tile or two."""

import math
from functools import lru_cache, partial

import npusim
from npusim import Core, Cost, KernelError, Tensor, TensorSpec

from ..common.defaults import Chip
from ..common.tiling import ceil_div, round_up
from .elementwise_kernel import elementwise, move
from .elementwise_plan import Plan, Stretch


def plan_cycles(plan: Plan, chip: Chip, cores: int, l2: bool = True) -> float:
    grid = plan.grid
    tiles: float = math.prod(grid.counts)
    turns: float = math.ceil(tiles / cores)
    if grid.axis == 0:  # Cores share the first axis, and the last tile of each may be short.
        tiles = grid.shape[0] / grid.step
        turns = max(1, round_up(ceil_div(grid.shape[0], cores), grid.share_unit) / grid.step)
    lean = plan._replace(buffers=1, out_buffers=min(1, plan.out_buffers))
    cost, usual = _tile_costs(lean, chip, l2)
    if usual:  # Tables, scalars and pieces that stay are loaded by only some of the tiles.
        loads = min(map(grid.loads, grid.shapes))
        fresh = ceil_div(loads, cores) + (loads > 1 and cores > 1) if loads < tiles else 1
        cost = usual + (cost - usual) * min(1, fresh / turns)
    looping = cost.cycles(
        tiles,
        cores,
        turns=turns,
        buffers=plan.buffers,
        out_buffers=plan.out_buffers,
        cache=chip.cache,
    )
    return cost.launch_cycles(cores) + looping


@lru_cache(maxsize=1 << 10)
def _tile_costs(plan: Plan, chip: Chip, l2: bool) -> tuple[Cost, Cost | None]:
    """Of a core's first tile, and of the next if that does less."""
    work, grid = plan.work, plan.grid
    tensors = {
        name: TensorSpec(math.prod(shape), work.input)
        for name, shape in zip(work.names, work.shapes, strict=False)
    }
    tensors |= {**dict(work.scalars), work.names[-1]: TensorSpec(grid.shape, work.output)}
    if not work.vector_cycles:
        params = {"plan": plan, "l2": l2, "most_tiles": 1}
        return npusim.price(move, tensors, soc=chip.soc, params=params), None
    for name, shape in zip(work.names, work.shapes, strict=False):
        if plan.stretch(shape) is Stretch.GATHER:
            tensors[f"{name} offsets"] = TensorSpec(math.prod(grid.tile_shape), "uint32")

    def price(tiles: int) -> Cost:
        params = {"plan": plan, "pad_banks": True, "l2": l2, "most_tiles": tiles}
        params["scalar_names"] = [name for name, _ in work.scalars]
        stand_in = partial(_stand_in, calls=math.ceil(work.vector_cycles))
        try:
            params["compute"] = partial(work.compute, **work.attrs) if work.compute else stand_in
            return npusim.price(elementwise, tensors, soc=chip.soc, params=params)
        except KernelError:  # It needs values, or it has a fault, which the run will report.
            params["compute"] = stand_in
            return npusim.price(elementwise, tensors, soc=chip.soc, params=params)

    first = price(1)
    all_alike = not work.scalars and all(shape == grid.shape for shape in work.shapes)
    if all_alike or (grid.axis == 0 and grid.shape[0] < 2 * grid.step):
        return first, None
    return first, price(2) - first


def _stand_in(core: Core, _: Tensor, x: Tensor, *rest: Tensor, calls: int, **more: object) -> None:
    for _call in range(calls):
        core.copy(x, x)
