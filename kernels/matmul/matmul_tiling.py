"""How MatMul cuts a product into tiles that suit a chip's L0, L1 and L2."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

import npusim
from npusim import Chooser, Core, Cost, InputError, Job, Soc, Tensor, TensorSpec

from ..common.defaults import descend
from ..common.tiling import BLOCK_BYTES, ceil_div, choose_slots, ladder, near, nearest, round_up

FRACTAL = 16
MAX_BASE = 512
STEPS = (1, 2, 4, 8)
UNEQUAL = 1.02  # A deep panel holds up the other's loads, so unequal ones must gain this much.


@dataclass(frozen=True)
class Product:
    """An (m, k) matrix times a (k, n) one, for each of a batch. Either may be stored transposed."""

    soc: Soc = field(hash=False)
    dtype: np.dtype[np.generic]
    m: int
    k: int
    n: int
    transpose_x1: bool
    transpose_x2: bool
    cache: Mapping[str, str] = field(default_factory=dict, hash=False)
    batch: tuple[int, ...] = ()
    has_bias: bool = False

    @classmethod
    def of(cls, job: Job) -> "Product":
        x1, x2, *bias = job.inputs
        for name, spec in (("x1", x1), ("x2", x2)):
            if len(spec.shape) < 2:
                raise InputError(f"{name} must be a matrix, but it has the shape {spec.shape}")
        transposes = job.attrs["transpose_x1"], job.attrs["transpose_x2"]
        m, k = x1.shape[:-3:-1] if transposes[0] else x1.shape[-2:]
        rows, n = x2.shape[:-3:-1] if transposes[1] else x2.shape[-2:]
        if k != rows:
            raise InputError(
                f"cannot multiply {m} x {k} by {rows} x {n}: the inner sizes differ; "
                "check the shapes, transpose_x1 and transpose_x2"
            )
        try:
            batch = np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
        except ValueError:
            message = f"the batch axes {x1.shape[:-2]} and {x2.shape[:-2]} do not broadcast"
            raise InputError(message) from None
        cache = {name: mode for name, mode in job.cache.items() if name != "bias"}
        return cls(job.soc, x1.dtype, m, k, n, *transposes, cache, batch, bool(bias))

    @property
    def unit(self) -> int:
        """Sizes are multiples of this: the longer side of a fractal."""
        return max(FRACTAL, BLOCK_BYTES // self.dtype.itemsize)

    @property
    def result(self) -> np.dtype[np.generic]:
        return self.accumulator if self.dtype.itemsize == 1 else self.dtype

    @cached_property
    def accumulator(self) -> np.dtype[np.generic]:
        return np.dtype(self.soc.cube.dtypes[self.dtype.name].accumulator)

    def l0c_bytes(self, base_m: int, base_n: int) -> int:
        return round_up(base_m, FRACTAL) * round_up(base_n, FRACTAL) * self.accumulator.itemsize


class _Plan(NamedTuple):
    """A tile of the output, the depth of one mmad, and how many of those a load into L1 feeds."""

    product: Product
    base_m: int
    base_n: int
    buffers: int = 2
    base_k: int = 0
    steps_a: int = 1
    steps_b: int = 1

    @property
    def columns(self) -> int:
        return ceil_div(self.product.n, self.base_n)

    @property
    def tiles(self) -> int:
        return math.prod(self.product.batch) * ceil_div(self.product.m, self.base_m) * self.columns

    @property
    def cores(self) -> int:
        """The fewest that finish in the fewest rounds."""
        return ceil_div(self.tiles, ceil_div(self.tiles, self.product.soc.cores.cube))

    def band(self, cores: int) -> int:
        """A little wider than a square of cores, since each band reads all of x1 again."""
        return min(self.columns, math.isqrt(2 * cores) + 2)

    def fits(self) -> bool:
        product = self.product
        step_bytes = self.buffers * max(self.base_k, product.unit) * product.dtype.itemsize
        bias_bytes = product.has_bias * self.base_n * product.accumulator.itemsize
        needs = {
            "L0A": self.base_m * step_bytes,
            "L0B": self.base_n * step_bytes,
            "L0C": product.l0c_bytes(self.base_m, self.base_n),
            "L1": (self.base_m * self.steps_a + self.base_n * self.steps_b) * step_bytes
            + bias_bytes,
            "BT": bias_bytes,
        }
        return all(need <= product.soc.capacity_bytes(memory) for memory, need in needs.items())

    def depths(self) -> list[int]:
        """The two largest values of base_k that fit: powers of two, or else the whole of k."""
        unit = self.product.unit
        whole = round_up(self.product.k, unit)
        sizes = sorted({min(unit << power, whole) for power in range(6)})
        return [size for size in sizes if self._replace(base_k=size).fits()][-2:] or [unit]

    def step_counts(self) -> list[int]:
        return sorted({min(steps, ceil_div(self.product.k, self.base_k)) for steps in STEPS})


@lru_cache(maxsize=1 << 10)
def _panel_cost(product: Product, name: str, side: int, depth: int) -> Cost:
    """The second panel each way if there is one, since the first is always aligned."""
    is_left = name == "x1"
    shape, panel = (product.m if is_left else product.n, product.k), (side, depth)
    if product.transpose_x1 if is_left else not product.transpose_x2:
        shape, panel = shape[::-1], panel[::-1]
    rows, columns = (
        slice(size, 2 * size) if 2 * size <= whole else slice(size)
        for size, whole in zip(panel, shape, strict=True)
    )

    @npusim.kernel(kind="cube")
    def load(core: Core, x: Tensor) -> None:
        source = x[rows, columns]
        core.copy(core.buffer("panel", source.shape, x.dtype, "L1"), source)

    return npusim.price(load, {name: TensorSpec(shape, product.dtype)}, soc=product.soc)


@lru_cache(maxsize=1 << 10)
def _block_cost(product: Product, base_m: int, base_k: int, base_n: int) -> Cost:
    """Of one mmad with its two moves into L0, and then the store of its tile."""
    m, k, n = min(base_m, product.m), min(base_k, product.k), min(base_n, product.n)

    @npusim.kernel(kind="cube")
    def multiply(core: Core, y: Tensor) -> None:
        total, blocks = core.buffer("sums", (m, n), product.accumulator, "L0C"), []
        for memory, shape in (("L0A", (m, k)), ("L0B", (k, n))):
            blocks.append(core.buffer(memory, shape, product.dtype, memory))
            core.copy(blocks[-1], core.buffer(f"for {memory}", shape, product.dtype, "L1"))
        core.mmad(total, *blocks)
        if base_m * base_n < FRACTAL**2 * core.soc.cube.ordered_fractals:
            core.barrier("M")
        core.fixpipe((y[:, n:] if 2 * n <= product.n else y)[:m, :n], total)

    y = TensorSpec((product.m, product.n), product.result)
    return npusim.price(multiply, {"y": y}, soc=product.soc)


@lru_cache(maxsize=1 << 12)
def _cycles(plan: _Plan) -> float:
    """A turn of the loop takes the shallower of the two panels."""
    if not plan.fits():
        return math.inf
    product, base_m, base_n, buffers, base_k, steps_a, steps_b = plan
    blocks, cores = ceil_div(product.k, base_k), plan.cores
    steps, band = min(steps_a, steps_b, blocks), plan.band(cores)
    cost = steps * _block_cost(product, base_m, base_k, base_n).sometimes("y", 1 / blocks)
    for name, side, count in (("x1", base_m, steps_a), ("x2", base_n, steps_b)):
        cost += _panel_cost(product, name, side, count * base_k) * (steps / min(count, blocks))
    overlaps = 2 * product.l0c_bytes(base_m, base_n) <= product.soc.capacity_bytes("L0C")
    turns = max(1, product.k / base_k / steps)
    return cost.launch_cycles(cores) + cost.cycles(
        plan.tiles * turns,
        cores,
        turns=ceil_div(plan.tiles, cores) * turns,
        buffers=buffers,
        out_buffers=2 if overlaps else 1,
        cache=product.cache,
        readers={"x1": min(band, cores), "x2": cores // band},
    )


@lru_cache(maxsize=1 << 6)
def _best_tile(product: Product, heights: tuple[int, ...]) -> _Plan:
    """Compares tiles with equal panels for both operands, which keeps the search short."""
    widths = _sides(product, product.n)

    def cycles(tile: _Plan) -> float:
        plan = tile._replace(base_k=tile.depths()[-1])
        return min(_cycles(plan._replace(steps_a=n, steps_b=n)) for n in plan.step_counts())

    def neighbours(tile: _Plan) -> list[_Plan]:
        around = itertools.product(near(tile.base_m, heights, 5), near(tile.base_n, widths, 5))
        return [_Plan(product, *sides) for sides in around]

    # From a square with an equal share for each core, if that fits.
    area = math.prod(product.batch) * product.m * product.n / product.soc.cores.cube
    area = min(area, product.soc.capacity_bytes("L0C") / product.accumulator.itemsize / 2)
    base_m = nearest(heights, max(math.sqrt(area), area / product.n))
    return descend(_Plan(product, base_m, nearest(widths, area / base_m)), neighbours, cycles)


def _best_steps(tile: _Plan, depths: Sequence[int], steps_a: Sequence[int] = ()) -> _Plan:
    plans = (
        plan._replace(steps_a=a, steps_b=b)
        for plan in (tile._replace(base_k=depth) for depth in reversed(depths))
        for a in steps_a or plan.step_counts()
        for b in plan.step_counts()
    )
    return min(plans, key=lambda plan: _cycles(plan) * UNEQUAL ** (plan.steps_a != plan.steps_b))


def _sides(product: Product, extent: int) -> tuple[int, ...]:
    unit = product.unit
    return tuple(ladder(unit, min(round_up(extent, unit), MAX_BASE), unit))


def choose_tiles(product: Product, choose: Chooser) -> None:
    def size(name: str, default: int, options: Sequence[int], extent: int) -> int:
        value = choose(name, default, options)
        if value % product.unit:
            raise InputError(f"tiling {name} must be a multiple of {product.unit}, not {value}")
        return min(value, round_up(extent, product.unit))

    heights, widths = _sides(product, product.m), _sides(product, product.n)
    best = _best_tile(product, heights)
    base_m = size("base_m", best.base_m, near(best.base_m, heights, 4), product.m)
    base_n = (best if base_m == best.base_m else _best_tile(product, (base_m,))).base_n
    base_n = size("base_n", base_n, near(base_n, widths, 4), product.n)
    plan = _Plan(product, base_m, base_n)
    most = product.soc.sync.flag_ids // 2  # The two operands share the flags.
    buffers = choose_slots(choose, "buffers", 2 if plan.fits() else 1, (1, 2), most)
    plan = plan._replace(buffers=buffers)

    depths = plan.depths()
    depths = [size("base_k", _best_steps(plan, depths).base_k, depths, product.k)]
    plan = _best_steps(plan, depths)
    steps_a = choose("steps_a", plan.steps_a, near(plan.steps_a, plan.step_counts(), 2))
    plan = _best_steps(plan, depths, [steps_a])
    choose("steps_b", plan.steps_b, near(plan.steps_b, plan.step_counts(), 2))

    if product.soc.cores.cube > 1:
        cores = choose("cores", plan.cores, [min(plan.tiles, product.soc.cores.cube)])
        # Other orders differ little unless L2 is too small to keep an input.
        input_bytes = (product.m + product.n) * product.k * product.dtype.itemsize
        spills = input_bytes > product.soc.capacity_bytes("L2")
        choose("band", plan.band(cores), [plan.columns] if spills else [])
