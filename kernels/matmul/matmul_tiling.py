"""How MatMul cuts a product into tiles that suit a chip's L0, L1 and L2."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim import Chooser, InputError, Job, Soc

from ..common.tiling import ceil_div, choose_slots, ladder, round_up

FRACTAL = 16
MAX_BASE = 512
STEPS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Product:
    """An (m, k) matrix times a (k, n) one. Either may be stored transposed."""

    soc: Soc = field(hash=False)
    dtype: np.dtype[np.generic]
    m: int
    k: int
    n: int
    transpose_x1: bool
    transpose_x2: bool

    @classmethod
    def of(cls, job: Job) -> "Product":
        x1, x2 = job.inputs
        for name, spec in (("x1", x1), ("x2", x2)):
            if len(spec.shape) != 2:
                raise InputError(f"{name} must be a matrix, but it has the shape {spec.shape}")
        transposes = job.attrs["transpose_x1"], job.attrs["transpose_x2"]
        m, k = x1.shape[::-1] if transposes[0] else x1.shape
        rows, n = x2.shape[::-1] if transposes[1] else x2.shape
        if k != rows:
            raise InputError(
                f"cannot multiply {m} x {k} by {rows} x {n}: the inner sizes differ; "
                "check the shapes, transpose_x1 and transpose_x2"
            )
        return cls(job.soc, x1.dtype, m, k, n, *transposes)

    @property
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
    base_k: int = FRACTAL
    steps_a: int = 1
    steps_b: int = 1

    @property
    def columns(self) -> int:
        return ceil_div(self.product.n, self.base_n)

    @property
    def tiles(self) -> int:
        return ceil_div(self.product.m, self.base_m) * self.columns

    @property
    def cores(self) -> int:
        """The fewest that finish in the fewest rounds."""
        return ceil_div(self.tiles, ceil_div(self.tiles, self.product.soc.cores.cube))

    def band(self, cores: int) -> int:
        """A little wider than a square of cores, since each band reads all of x1 again."""
        return min(self.columns, math.isqrt(2 * cores) + 2)

    def fits(self) -> bool:
        product = self.product
        step_bytes = self.buffers * self.base_k * product.dtype.itemsize
        needs = {
            "L0A": self.base_m * step_bytes,
            "L0B": self.base_n * step_bytes,
            "L0C": product.l0c_bytes(self.base_m, self.base_n),
            "L1": (self.base_m * self.steps_a + self.base_n * self.steps_b) * step_bytes,
        }
        return all(need <= product.soc.capacity_bytes(memory) for memory, need in needs.items())

    def depths(self) -> list[int]:
        """The two largest values of base_k that fit: powers of two, or else the whole of k."""
        whole = round_up(self.product.k, FRACTAL)
        sizes = sorted({min(FRACTAL << power, whole) for power in range(6)})
        return [size for size in sizes if self._replace(base_k=size).fits()][-2:] or [FRACTAL]

    def step_counts(self) -> list[int]:
        return sorted({min(steps, ceil_div(self.product.k, self.base_k)) for steps in STEPS})


class _Load(NamedTuple):
    """One copy into L1: how long it holds its core's pipe, and the memory that all cores share."""

    depth: int
    cycles: float
    shared_cycles: float


def _load(plan: _Plan, base: int, extent: int, steps: int, k_is_inner: bool, readers: int) -> _Load:
    soc, itemsize, k = plan.product.soc, plan.product.dtype.itemsize, plan.product.k
    path, rules = soc.paths["GM_L1"], soc.bursts
    side, depth = min(base, extent), min(steps * plan.base_k, k)
    bursts, run, pitch = (side, depth, k) if k_is_inner else (depth, side, extent)
    if run == pitch:
        nbytes = bursts * run * itemsize
    else:
        misaligned = math.gcd(run, pitch) * itemsize % rules.align_bytes > 0
        nbytes = bursts * (run * itemsize + misaligned * rules.misaligned_extra_bytes)
    crowd = (readers - 1) / max(1, plan.cores - 1)
    cycles = max(
        nbytes / path.bytes_per_cycle + bursts * path.burst_gap_cycles,
        bursts * path.burst_cycles,
        bursts * (rules.same_address_cycles * crowd + rules.same_address_cycles_per_core * readers),
    )
    shared_cycles = (nbytes + soc.gm.copy_overhead_bytes) / soc.bytes_per_cycle(soc.gm.tb_per_s)
    if soc.l2:  # Only the first tile that needs a panel misses.
        misses = ceil_div(extent, base) / plan.tiles
        hit_cycles = nbytes / soc.bytes_per_cycle(soc.l2.tb_per_s)
        shared_cycles = misses * shared_cycles + (1 - misses) * hit_cycles
    return _Load(depth, cycles, shared_cycles)


def _summing_cycles(plan: _Plan) -> tuple[float, float, float]:
    """For one tile: the cube alone, the slowest stage, and the filling of the pipeline."""
    product, soc, cores = plan.product, plan.product.soc, plan.cores
    band, itemsize = plan.band(cores), product.dtype.itemsize
    loads = (
        _load(
            plan, plan.base_m, product.m, plan.steps_a, not product.transpose_x1, min(band, cores)
        ),
        _load(plan, plan.base_n, product.n, plan.steps_b, product.transpose_x2, cores // band),
    )
    # Each stage is in cycles per unit of k. With two buffers, a round trip covers two steps.
    k_per_cycle = soc.cube.dtypes[product.dtype.name].k_per_cycle
    multiplying = plan.base_m * plan.base_n / FRACTAL**2 / k_per_cycle
    to_a, to_b = soc.paths["L1_L0A"], soc.paths["L1_L0B"]
    moving = itemsize * (plan.base_m / to_a.bytes_per_cycle + plan.base_n / to_b.bytes_per_cycle)
    handing_over = (to_b.latency_cycles + soc.cube.latency_cycles) / plan.base_k
    computing = max(multiplying, moving, (multiplying + moving + handing_over) / 2)
    loading = max(
        sum(load.cycles / load.depth for load in loads),
        sum(load.shared_cycles / load.depth for load in loads) * cores,
    )
    if not soc.l2:  # The tile's store competes with the loads.
        stored_bytes = min(product.m, plan.base_m) * min(product.n, plan.base_n) * itemsize
        loading += stored_bytes * cores / soc.bytes_per_cycle(soc.gm.tb_per_s) / product.k
    latency = max(soc.paths["GM_L1"].latency_cycles, soc.gm.latency_cycles)
    refilling = max(
        ((load.cycles + latency) / load.depth + computing) / 2 if 2 * load.depth < product.k else 0
        for load in loads
    )
    filling = min(computing, loading) * max(load.depth for load in loads)
    return product.k * computing, product.k * max(computing, loading, refilling), filling


@lru_cache(maxsize=1 << 12)
def _cost(plan: _Plan) -> float:
    """A rough count of cycles, which only ranks plans. One that does not fit ranks last."""
    if not plan.fits():
        return math.inf
    product, soc = plan.product, plan.product.soc
    computing, summing, filling = _summing_cycles(plan)
    stored = min(product.m, plan.base_m) * min(product.n, plan.base_n)
    storing = stored * product.dtype.itemsize / soc.paths["L0C_GM"].bytes_per_cycle
    overlaps = 2 * product.l0c_bytes(plan.base_m, plan.base_n) <= soc.capacity_bytes("L0C")
    further_tile = max(summing, storing if overlaps else storing + computing)
    further_rounds = ceil_div(plan.tiles, plan.cores) - 1
    launching = plan.cores * soc.launch.per_core_us * soc.clock_mhz
    return launching + filling + summing + storing + further_rounds * further_tile


@lru_cache(maxsize=1 << 6)
def _best_tile(product: Product, heights: tuple[int, ...]) -> _Plan:
    """Compares tiles with equal panels for both operands, which keeps the search short."""
    tiles = (_Plan(product, m, n) for m in heights for n in _sides(product.n))
    deepest = (tile._replace(base_k=tile.depths()[-1]) for tile in tiles)
    plans = (
        plan._replace(steps_a=steps, steps_b=steps)
        for plan in deepest
        for steps in plan.step_counts()
    )
    return min(plans, key=_cost)


def _best_steps(tile: _Plan, depths: Sequence[int], steps_a: Sequence[int] = ()) -> _Plan:
    plans = (
        plan._replace(steps_a=a, steps_b=b)
        for plan in (tile._replace(base_k=depth) for depth in reversed(depths))
        for a in steps_a or plan.step_counts()
        for b in plan.step_counts()
    )
    return min(plans, key=_cost)


def _sides(extent: int) -> tuple[int, ...]:
    return tuple(ladder(FRACTAL, min(round_up(extent, FRACTAL), MAX_BASE), FRACTAL))


def _near(default: int, options: Sequence[int], count: int) -> Sequence[int]:
    first = min(options.index(default) - count // 2, len(options) - count)
    return options[max(0, first) :][:count]


def choose_tiles(product: Product, choose: Chooser) -> None:
    def size(name: str, default: int, options: Sequence[int], extent: int) -> int:
        value = choose(name, default, options)
        if value % FRACTAL:
            raise InputError(f"tiling {name} must be a multiple of {FRACTAL}, not {value}")
        return min(value, round_up(extent, FRACTAL))

    heights, widths = _sides(product.m), _sides(product.n)
    base_m = _best_tile(product, heights).base_m
    base_m = size("base_m", base_m, _near(base_m, heights, 4), product.m)
    base_n = _best_tile(product, (base_m,)).base_n
    base_n = size("base_n", base_n, _near(base_n, widths, 4), product.n)
    plan = _Plan(product, base_m, base_n)
    most = product.soc.sync.flag_ids // 2  # The two operands share the flags.
    buffers = choose_slots(choose, "buffers", 2 if plan.fits() else 1, (1, 2), most)
    plan = plan._replace(buffers=buffers)

    depths = plan.depths()
    depths = [size("base_k", _best_steps(plan, depths).base_k, depths, product.k)]
    plan = _best_steps(plan, depths)
    steps_a = choose("steps_a", plan.steps_a, _near(plan.steps_a, plan.step_counts(), 2))
    plan = _best_steps(plan, depths, [steps_a])
    choose("steps_b", plan.steps_b, _near(plan.steps_b, plan.step_counts(), 2))

    if product.soc.cores.cube > 1:
        cores = choose("cores", plan.cores, [min(plan.tiles, product.soc.cores.cube)])
        # Other orders differ little unless L2 is too small to keep an input.
        l2, input_bytes = (
            product.soc.l2,
            (product.m + product.n) * product.k * product.dtype.itemsize,
        )
        spills = not l2 or input_bytes > l2.bytes * l2.usable_share
        choose("band", plan.band(cores), [plan.columns] if spills else [])
