"""How MatMul cuts a product into tiles that suit a chip's L0, L1 and L2."""

import math
from typing import NamedTuple

import numpy as np

from npusim import Chooser, InputError, Job, Soc

from .tiling import ceil_div, ladder, round_down, round_up

FRACTAL = 16
MAX_BASE = 512
LOAD_BYTES = 1024
K_STEPS = (1, 2, 4, 8)


class Product(NamedTuple):
    """An (m, k) matrix times a (k, n) one. Either may be stored transposed."""

    soc: Soc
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


class _Tile(NamedTuple):
    """The part of the output that one core accumulates in L0C."""

    product: Product
    m: int
    n: int

    @property
    def count(self) -> int:
        return ceil_div(self.product.m, self.m) * ceil_div(self.product.n, self.n)

    @property
    def cores(self) -> int:
        """The fewest that finish in the fewest rounds."""
        return ceil_div(self.count, ceil_div(self.count, self.product.soc.cores.cube))

    def deepest_base_k(self, buffers: int) -> int:
        soc, k_bytes = self.product.soc, buffers * self.product.dtype.itemsize
        room = min(soc.capacity_bytes("L0A") // self.m, soc.capacity_bytes("L0B") // self.n)
        return _power_of_two_below(room // k_bytes)

    def deepest_load(self, buffers: int) -> int:
        k_bytes = buffers * self.product.dtype.itemsize * (self.m + self.n)
        return self.product.soc.capacity_bytes("L1") // k_bytes

    def usual_base_k(self, buffers: int) -> int:
        depth = min(self.deepest_base_k(buffers), self.usual_load(buffers))
        return round_down(min(depth, round_up(self.product.k, FRACTAL)), FRACTAL)

    def usual_load(self, buffers: int) -> int:
        """Deep enough for long bursts, yet not so deep that the cube waits long for the first."""
        deepest = min(self.deepest_load(buffers), 4 * self.deepest_base_k(buffers))
        return min(_power_of_two_below(deepest), LOAD_BYTES // self.product.dtype.itemsize)

    @property
    def l0c_bytes(self) -> int:
        return self.m * self.n * self.product.accumulator.itemsize

    def fits(self, buffers: int) -> bool:
        depth = min(self.deepest_base_k(buffers), self.deepest_load(buffers))
        return depth >= FRACTAL and self.l0c_bytes <= self.product.soc.capacity_bytes("L0C")

    def cost(self) -> float:
        """A rough count of cycles, which only ranks tiles: the slowest pipe, and the launch."""
        soc, dtype, m, k, n, transpose_x1, transpose_x2 = self.product
        rows, columns, depth = min(m, self.m), min(n, self.n), min(k, self.usual_load(2))
        panels = (
            _load_cycles(soc, dtype, *((depth, rows, m) if transpose_x1 else (rows, depth, k))),
            _load_cycles(
                soc, dtype, *((columns, depth, k) if transpose_x2 else (depth, columns, n))
            ),
        )
        loading, shared = (sum(each) for each in zip(*panels, strict=True))
        shared *= self.cores / soc.bytes_per_cycle((soc.l2 or soc.gm).tb_per_s)
        stages = (
            max(loading, shared),
            sum(
                size * depth * dtype.itemsize / soc.paths[path].bytes_per_cycle
                for size, path in ((self.m, "L1_L0A"), (self.n, "L1_L0B"))
            ),
            self.m * self.n / FRACTAL**2 * depth / soc.cube.dtypes[dtype.name].k_per_cycle,
        )
        storing = rows * columns * dtype.itemsize / soc.paths["L0C_GM"].bytes_per_cycle
        summing = max(stages) * k / depth
        overlaps = 2 * self.l0c_bytes <= soc.capacity_bytes("L0C")
        each = max(summing, storing) if overlaps else summing + storing
        filling = min(stages[0], max(stages[1:])) + min(summing, storing) * overlaps
        launch = self.cores * soc.launch.per_core_us * soc.clock_mhz
        return ceil_div(self.count, self.cores) * each + filling + launch


def _load_cycles(
    soc: Soc, dtype: np.dtype[np.generic], rows: int, columns: int, pitch: int
) -> tuple[float, float]:
    """How long a panel holds MTE2, and the bytes that it takes of the shared bandwidth."""
    path, rules = soc.paths["GM_L1"], soc.bursts
    row_bytes = float(columns * dtype.itemsize)
    if columns < pitch and math.gcd(columns, pitch) * dtype.itemsize % rules.align_bytes:
        row_bytes += rules.misaligned_extra_bytes
    return rows * max(path.burst_cycles, row_bytes / path.bytes_per_cycle), rows * row_bytes


def _power_of_two_below(limit: int) -> int:
    return 1 << limit.bit_length() >> 1


def _sides(extent: int) -> list[int]:
    return ladder(FRACTAL, min(round_up(extent, FRACTAL), MAX_BASE), FRACTAL)


def _near(default: int, sizes: list[int]) -> list[int]:
    """Two sizes below the default and one above it, or as many on the other side."""
    first = max(0, min(sizes.index(default) - 2, len(sizes) - 4))
    return sizes[first : first + 4]


def choose_tiles(product: Product, choose: Chooser) -> None:
    def size(name: str, default: int, options: list[int], extent: int) -> int:
        value = choose(name, default, options)
        if value % FRACTAL:
            raise InputError(f"tiling {name} must be a multiple of {FRACTAL}, not {value}")
        return min(value, round_up(extent, FRACTAL))

    def best(heights: list[int]) -> _Tile:
        tiles = [_Tile(product, m, n) for m in heights for n in widths]
        return min((tile for tile in tiles if tile.fits(2)), key=_Tile.cost, default=tiles[0])

    heights, widths = _sides(product.m), _sides(product.n)
    m = best(heights).m
    m = size("base_m", m, _near(m, heights), product.m)
    n = best([m]).n
    tile = _Tile(product, m, size("base_n", n, _near(n, widths), product.n))

    buffers = choose("buffers", 2 if tile.fits(2) else 1, (1, 2))
    k = tile.usual_base_k(buffers)
    k = size("base_k", k, [round_down(k // 2, FRACTAL), k], product.k)
    most = min(ceil_div(product.k, k), tile.deepest_load(buffers) // k)
    steps = max(1, min(most, tile.usual_load(buffers) // k))
    choose("k_steps", steps, [each for each in K_STEPS if each <= most])

    if product.soc.cores.cube > 1:
        cores = choose("cores", tile.cores, [min(tile.count, product.soc.cores.cube)])
        columns = ceil_div(product.n, tile.n)
        if columns > 1:
            choose("band", min(columns, math.isqrt(2 * cores) + 2))
