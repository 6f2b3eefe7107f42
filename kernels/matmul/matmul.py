"""MatMul, the worked example for the cube: GM -> L1 -> L0A and L0B -> L0C -> GM."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, Core, InputError, Job, Launch, Queue, Tensor, TensorSpec

from ..common.tiling import BLOCK_BYTES, ceil_div, slices
from .matmul_tiling import FRACTAL, Product, choose_tiles

FLOATS = ("float16", "bfloat16", "float32")
ZEROS_TILE = 4096


@npusim.kernel(kind="cube")
def matmul(
    core: Core,
    x1: Tensor,
    x2: Tensor,
    y: Tensor,
    *,
    transpose_x1: bool,
    transpose_x2: bool,
    base_m: int,
    base_n: int,
    base_k: int,
    steps_a: int,
    steps_b: int,
    buffers: int,
    band: int = 1,
) -> None:
    """Cores take turns at the tiles of y, and sum each over the whole of k in L0C."""
    a, b = (x1.T if transpose_x1 else x1), (x2.T if transpose_x2 else x2)
    (m, k), n = a.shape, b.shape[1]
    tiles = list(tiles_in_bands(core, slices(m, base_m), slices(n, base_n), band))
    a_feed = Feed(core, "a", "L0A", a[:base_m], base_k, steps_a, buffers, transpose_x1)
    b_feed = Feed(core, "b", "L0B", b[:, :base_n], base_k, steps_b, buffers, transpose_x2)
    sums = accumulators(core, y[:base_m, :base_n], buffers)

    lefts = a_feed.blocks(a[rows] for rows, _ in tiles)
    rights = b_feed.blocks(b[:, columns] for _, columns in tiles)
    for rows, columns in tiles:
        y_tile = y[rows, columns]
        total = sums.alloc(y_tile.shape)
        # The cube keeps products in order by itself only if they are large enough.
        needs_barrier = fractals(y_tile) < core.soc.cube.ordered_fractals
        for step in range(ceil_div(k, base_k)):
            left, right = next(lefts), next(rights)
            if step and needs_barrier:
                core.barrier("M")
            core.mmad(total, left, right, accumulate=step > 0)
            a_feed.l0.free(left)
            b_feed.l0.free(right)
        sums.store(y_tile, total)


class Feed:
    """One operand's way to the cube: panels of `steps` blocks into L1, and blocks on into L0.

    A copy from GM cannot transpose. So the panel of a transposed operand lies in L1 as it does in
    GM, and the copy into L0 turns it.
    """

    def __init__(
        self,
        core: Core,
        name: str,
        memory: str,
        largest_strip: Tensor,
        base_k: int,
        steps: int,
        buffers: int,
        transposed: bool,
    ) -> None:
        self._core, self._buffers, self._transposed = core, buffers, transposed
        self._k_axis, self._block_k, self._panel_k = int(memory == "L0A"), base_k, steps * base_k
        panel = self._turned(self._cut(largest_strip, self._panel_k)[0])
        block = self._cut(largest_strip, base_k)[0]
        self.l1 = core.queue(f"{name}_panels", panel.shape, panel.dtype, buffers, memory="L1")
        self.l0 = core.queue(f"{name}_blocks", block.shape, block.dtype, buffers, memory=memory)

    def blocks(self, strips: Iterable[Tensor]) -> Iterator[Tensor]:
        """The blocks of each strip along k, as slots of `l0` for the caller to free."""
        sources = [source for strip in strips for source in self._cut(strip, self._panel_k)]
        fetched = False
        for source, upcoming in zip_longest(sources, sources[1:]):
            if not fetched:
                self._fetch(source)
            panel, fetched = self.l1.deque(), False
            parts = self._cut(self._turned(panel), self._block_k)
            for done, part in enumerate(parts, 1):
                yield self.l0.load(part)
                # The scalar unit runs only a few steps ahead of the cube, so it must ask for the
                # next panel early. Half-way keeps the two operands' loads in the order of need.
                if done == ceil_div(len(parts), 2) and self._buffers > 1 and upcoming is not None:
                    self._fetch(upcoming)
                    fetched = True
            self.l1.free(panel)

    def _fetch(self, source: Tensor) -> None:
        stored = self._turned(source)
        panel = self.l1.alloc(stored.shape)
        self._core.copy(panel, stored)
        self.l1.enque(panel)

    def _cut(self, matrix: Tensor, depth: int) -> list[Tensor]:
        parts = slices(matrix.shape[self._k_axis], depth)
        return [matrix[:, part] if self._k_axis else matrix[part] for part in parts]

    def _turned(self, matrix: Tensor) -> Tensor:
        return matrix.T if self._transposed else matrix


def fractals(tile: Tensor) -> int:
    return math.prod(ceil_div(side, FRACTAL) for side in tile.shape)


def accumulators(core: Core, largest_tile: Tensor, buffers: int) -> Queue:
    """Where L0C has room for two tiles, one is stored while the next is summed."""
    dtype = np.dtype(core.soc.cube.dtypes[largest_tile.dtype.name].accumulator)
    tile_bytes = fractals(largest_tile) * FRACTAL**2 * dtype.itemsize
    slots = 2 if buffers > 1 and 2 * tile_bytes <= core.soc.capacity_bytes("L0C") else 1
    return core.queue("sums", largest_tile.shape, dtype, slots, memory="L0C")


def tiles_in_bands(
    core: Core, rows: Sequence[slice], columns: Sequence[slice], band: int
) -> Iterator[tuple[slice, slice]]:
    """This core's tiles, when all are dealt out row by row within bands of `band` columns.

    The tiles in progress then form a compact block, and a band of x2 stays in L2 while in use.
    """
    for tile in range(core.index, len(rows) * len(columns), core.count):
        number, place = divmod(tile, len(rows) * band)
        row, column = divmod(place, min(band, len(columns) - number * band))
        yield rows[row], columns[number * band + column]


@npusim.kernel
def zeros(core: Core, x1: Tensor, x2: Tensor, y: Tensor) -> None:
    """With k = 0 every sum is empty, and the cube has no instruction that writes 0."""
    block = core.buffer("zeros", ZEROS_TILE, y.dtype)
    core.duplicate(block, 0)
    core.set_flag("V_MTE3")
    core.wait_flag("V_MTE3")
    flat = y.reshape(-1)
    for part in core.tiles(y.size, ZEROS_TILE):
        core.copy(flat[part], block[: part.stop - part.start])


@npusim.operator
class MatMul:
    """The product of two matrices, on the cube."""

    inputs = ("x1", "x2")
    outputs = ("y",)
    dtypes = {"*": FLOATS, "kirinx90": ("float16",), "kirin9030": ("float16",)}
    example = {"x1": "512x512:float16", "x2": "512x768:float16"}
    tiling_names = ("base_m", "base_n", "buffers", "base_k", "steps_a", "steps_b", "cores", "band")

    class Attrs:
        transpose_x1: bool = False
        transpose_x2: bool = False

    def infer(self, job: Job) -> list[TensorSpec]:
        product, soc = Product.of(job), job.soc
        if job.inputs[1].dtype != product.dtype:
            raise InputError(f"x1 is {product.dtype} and x2 is {job.inputs[1].dtype}; cast one")
        taken = [dtype for dtype in FLOATS if soc.supports("mmad", dtype)]
        if product.dtype.name not in taken:
            cause = f"the cube of {soc.name} cannot multiply {product.dtype}"
            if soc.supports("mmad", product.dtype):
                cause = (
                    f"this operator has no kernel for {product.dtype}, though core.mmad takes it"
                )
            raise InputError(f"{cause}; cast the inputs to {' or '.join(taken)}")
        return [TensorSpec((product.m, product.n), product.dtype)]

    def tiling(self, job: Job, choose: Chooser) -> None:
        if all(spec.size for spec in job.inputs):
            choose_tiles(Product.of(job), choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        if not all(spec.size for spec in job.inputs):
            tiles = ceil_div(job.outputs[0].size, ZEROS_TILE)
            return Launch(zeros, max(1, min(tiles, job.soc.cores.vector)))
        params = {**job.attrs, **tiling}
        return Launch(matmul, params.pop("cores", 1), params)

    def reference(
        self, x1: NDArray[Any], x2: NDArray[Any], transpose_x1: bool, transpose_x2: bool
    ) -> NDArray[Any]:
        a, b = (x1.T if transpose_x1 else x1), (x2.T if transpose_x2 else x2)
        return a.astype(np.float64) @ b.astype(np.float64)

    def tolerance(self, job: Job) -> tuple[float, float]:
        """The output rounds once, and the accumulator at every step along k.

        Errors of one sign add up to a share of the result. Those of either sign grow with the
        root of the steps, on sums whose size follows from the longest row and column.
        """
        product = Product.of(job)
        narrow = product.accumulator.itemsize < np.float32().itemsize
        depth = BLOCK_BYTES // product.dtype.itemsize if narrow else 1
        steps, limits = ceil_div(product.k, depth), np.finfo(product.accumulator.name)
        axes = (0 if product.transpose_x1 else 1), (1 if product.transpose_x2 else 0)
        norms = math.prod(map(longest_norm, job.arrays, axes))
        rtol = float(np.spacing(product.dtype.type(1))) + steps * float(limits.eps) / 4
        atol = 4 * float(limits.eps) * norms / math.sqrt(depth)
        underflow = (
            steps * limits.smallest_subnormal.item() + np.spacing(product.dtype.type(0)).item()
        )
        return rtol, atol + underflow


def longest_norm(matrix: Any, axis: int) -> float:
    finite = np.nan_to_num(matrix.astype(np.float64), posinf=0, neginf=0)
    return float(np.linalg.norm(finite, axis=axis).max(initial=0))
