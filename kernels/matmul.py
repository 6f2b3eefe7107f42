"""MatMul, the worked example for the cube: GM -> L1 -> L0A and L0B -> L0C -> GM."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, Core, InputError, Job, Launch, Tensor, TensorSpec

from .matmul_tiling import FRACTAL, Product, choose_tiles
from .tiling import BLOCK_BYTES, ceil_div, slices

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
    k_steps: int,
    buffers: int,
    band: int = 1,
) -> None:
    """Cores take turns at the tiles of y, and sum each over the whole of k in L0C."""
    a, b = (x1.T if transpose_x1 else x1), (x2.T if transpose_x2 else x2)
    (m, k), n = a.shape, b.shape[1]
    base_m, base_n, base_k = min(base_m, m), min(base_n, n), min(base_k, k)
    load_k = min(k_steps * base_k, k)

    a_l1 = Panels(core, "a_l1", (base_m, load_k), a.dtype, buffers, transpose_x1)
    b_l1 = Panels(core, "b_l1", (load_k, base_n), b.dtype, buffers, transpose_x2)
    a_l0 = core.queue("a_l0", (base_m, base_k), a.dtype, buffers, memory="L0A")
    b_l0 = core.queue("b_l0", (base_k, base_n), b.dtype, buffers, memory="L0B")
    sums = accumulators(core, base_m, base_n, a.dtype.name, buffers)

    for rows, columns in tiles_in_bands(core, slices(m, base_m), slices(n, base_n), band):
        y_tile = y[rows, columns]
        total = sums.alloc(y_tile.shape)
        # The cube keeps products in order by itself only if they are large enough.
        fractals = ceil_div(total.shape[0], FRACTAL) * ceil_div(total.shape[1], FRACTAL)
        needs_barrier = fractals < core.soc.cube.ordered_fractals
        started = False
        for depth in slices(k, load_k):
            a_panel, b_panel = a_l1.load(a[rows, depth]), b_l1.load(b[depth, columns])
            for step in slices(a_panel.shape[1], base_k):
                left, right = a_l0.load(a_panel[:, step]), b_l0.load(b_panel[step])
                if started and needs_barrier:
                    core.barrier("M")
                core.mmad(total, left, right, accumulate=started)
                started = True
                a_l0.free(left)
                b_l0.free(right)
            a_l1.free(a_panel)
            b_l1.free(b_panel)
        sums.store(y_tile, total)


class Panels:
    """A queue in L1 for one operand, which may be a transposed view.

    A copy from GM cannot transpose, so a panel lies in L1 as it does in GM. It is handed out as a
    transposed view again, and the copy to L0 turns it.
    """

    def __init__(
        self,
        core: Core,
        name: str,
        shape: tuple[int, int],
        dtype: object,
        buffers: int,
        transposed: bool,
    ) -> None:
        stored_shape = shape[::-1] if transposed else shape
        self._queue = core.queue(name, stored_shape, dtype, buffers, memory="L1")
        self._transposed = transposed
        self.free = self._queue.free

    def load(self, panel: Tensor) -> Tensor:
        return self._queue.load(panel.T).T if self._transposed else self._queue.load(panel)


def accumulators(core: Core, m: int, n: int, dtype: str, buffers: int) -> npusim.Queue:
    """Where L0C has room for two tiles, one is stored while the next is summed."""
    accumulator = np.dtype(core.soc.cube.dtypes[dtype].accumulator)
    tile_bytes = ceil_div(m, FRACTAL) * ceil_div(n, FRACTAL) * FRACTAL**2 * accumulator.itemsize
    slots = 2 if buffers > 1 and 2 * tile_bytes <= core.soc.capacity_bytes("L0C") else 1
    return core.queue("sums", (m, n), accumulator, slots, memory="L0C")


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
    dtypes = ("float16", "bfloat16", "float32")
    example = {"x1": "512x1024:float16", "x2": "1024x768:float16"}

    class Attrs:
        transpose_x1: bool = False
        transpose_x2: bool = False

    def infer(self, job: Job) -> list[TensorSpec]:
        product, soc = Product.of(job), job.soc
        if job.inputs[1].dtype != product.dtype:
            raise InputError(f"x1 is {product.dtype} and x2 is {job.inputs[1].dtype}; cast one")
        taken = [dtype for dtype in self.dtypes if soc.supports("mmad", dtype)]
        if product.dtype.name not in taken:
            raise InputError(
                f"the cube of {soc.name} cannot multiply {product.dtype}; "
                f"cast the inputs to {' or '.join(taken)}"
            )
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
        return rtol, atol + steps * float(np.spacing(product.dtype.type(0)))


def longest_norm(matrix: Any, axis: int) -> float:
    finite = np.nan_to_num(matrix.astype(np.float64), posinf=0, neginf=0)
    return float(np.linalg.norm(finite, axis=axis).max(initial=0))
