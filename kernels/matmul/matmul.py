"""MatMul: deals the tiles of a product to the cube cores, for `library.matmul` to multiply."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, Core, InputError, Job, Launch, Tensor, TensorSpec, library

from ..common.tiling import BLOCK_BYTES, ceil_div, round_up, slices
from .matmul_tiling import FRACTAL, Product, choose_tiles

FLOATS = ("float16", "bfloat16", "float32")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
FLOAT8_PAIRS = tuple(f"{x1}, {x2} -> float32" for x1 in FLOAT8 for x2 in FLOAT8)
INT8 = "int8 -> int32"
EMPTY_TILE = 4096


@npusim.kernel(kind="cube")
def matmul(
    core: Core,
    x1: Tensor,
    x2: Tensor,
    *rest: Tensor,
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
    *bias, y = rest
    *batch, m, n = y.shape
    a = x1.swapaxes(-1, -2) if transpose_x1 else x1
    b = x2.swapaxes(-1, -2) if transpose_x2 else x2
    a, b = (x.broadcast_to((*batch, *x.shape[-2:])) for x in (a, b))
    # Sizes beyond the problem's would only take room.
    k, unit = a.shape[-1], max(FRACTAL, BLOCK_BYTES // a.dtype.itemsize)
    base_m, base_n = min(base_m, round_up(m, unit)), min(base_n, round_up(n, unit))
    base_k = min(base_k, round_up(k, unit))
    steps_a, steps_b = (min(steps, ceil_div(k, base_k)) for steps in (steps_a, steps_b))
    products = (
        (y[*at, rows, columns], a[*at, rows], b[*at, :, columns], *(x[columns] for x in bias))
        for at, rows, columns in tiles_in_bands(
            core, batch, slices(m, base_m), slices(n, base_n), band
        )
    )
    bases = {"base_m": base_m, "base_n": base_n, "base_k": base_k}
    library.matmul(core, products, **bases, steps_a=steps_a, steps_b=steps_b, buffers=buffers)


def tiles_in_bands(
    core: Core, batch: Sequence[int], rows: Sequence[slice], columns: Sequence[slice], band: int
) -> Iterator[tuple[tuple[int, ...], slice, slice]]:
    """This core's tiles, when each matrix's are dealt row by row within bands of `band` columns.

    The tiles in progress then form a compact block, and a band of x2 stays in L2 while in use.
    """
    in_matrix = len(rows) * len(columns)
    for tile in range(core.index, math.prod(batch) * in_matrix, core.count):
        matrix, within = divmod(tile, in_matrix)
        number, place = divmod(within, len(rows) * band)
        row, column = divmod(place, min(band, len(columns) - number * band))
        at = tuple(map(int, np.unravel_index(matrix, batch)))
        yield at, rows[row], columns[number * band + column]


@npusim.kernel
def empty_sums(core: Core, x1: Tensor, x2: Tensor, *rest: Tensor) -> None:
    """With k = 0 every row is the bias, or 0, and the cube has no instruction for that."""
    *bias, y = rest
    rows = y.reshape(-1, y.shape[-1] if bias else y.size)
    block = core.buffer("row", EMPTY_TILE, y.dtype)
    wide = core.buffer("bias", EMPTY_TILE, bias[0].dtype) if bias else block
    parts = slices(rows.shape[1], EMPTY_TILE)
    for part in parts[core.index :: core.count]:
        own = slice(rows[0, part].size)
        if bias:
            core.copy(wide[own], bias[0][part])
            core.barrier()
            (core.copy if wide.dtype == y.dtype else core.cast)(block[own], wide[own])
        else:
            core.duplicate(block, 0)
        core.barrier()
        for row in rows:
            core.copy(row[part], block[own])
        core.barrier()


@npusim.operator
class MatMul:
    """The product of two matrices, or of two batches of them, on the cube."""

    inputs = ("x1", "x2")
    optional_inputs = ("bias",)
    outputs = ("y",)
    dtypes = {
        "*": (*FLOATS, INT8, *FLOAT8_PAIRS),
        **dict.fromkeys(("ascend910b", "ascend910_93"), (*FLOATS, INT8)),
        "kirinx90": ("float16", INT8),
        "kirin9030": ("float16",),
    }
    example = {"x1": "512x512:float16", "x2": "512x768:float16"}
    tiling_names = ("base_m", "base_n", "buffers", "base_k", "steps_a", "steps_b", "cores", "band")

    class Attrs:
        transpose_x1: bool = False
        transpose_x2: bool = False

    def infer(self, job: Job) -> list[TensorSpec]:
        product, soc, (_, x2, *bias) = Product.of(job), job.soc, job.inputs
        taken = [dtype for dtype in soc.cube.dtypes if soc.supports("mmad", dtype)]
        if (name := product.dtype.name) not in taken:
            cause = f"the cube of {soc.name} cannot multiply {name}"
            raise InputError(f"{cause}; cast the inputs to {' or '.join(taken)}")
        if x2.dtype.name not in (name, *soc.cube.dtypes[name].mixes_with):
            raise InputError(f"x1 is {name} and x2 is {x2.dtype}; cast one")
        sums = product.accumulator.name
        biases = [sums, *(each for each, wide in soc.cube.bias_casts.items() if wide == sums)]
        if any(each.shape != (product.n,) or each.dtype.name not in biases for each in bias):
            raise InputError(f"bias must be {product.n} of {' or '.join(biases)}, not {bias[0]}")
        return [TensorSpec((*product.batch, product.m, product.n), product.result)]

    def tiling(self, job: Job, choose: Chooser) -> None:
        if all(spec.size for spec in job.inputs):
            choose_tiles(Product.of(job), choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        if not all(spec.size for spec in job.inputs):
            tiles = ceil_div((*job.inputs, *job.outputs)[2].size, EMPTY_TILE)
            return Launch(empty_sums, max(1, min(tiles, job.soc.cores.vector)))
        params = {**job.attrs, **tiling}
        return Launch(matmul, params.pop("cores", 1), params)

    def reference(
        self,
        x1: NDArray[Any],
        x2: NDArray[Any],
        bias: NDArray[Any] | None = None,
        *,
        transpose_x1: bool,
        transpose_x2: bool,
    ) -> NDArray[Any]:
        a, b = (x1.mT if transpose_x1 else x1), (x2.mT if transpose_x2 else x2)
        sums = a.astype(np.float64) @ b.astype(np.float64)
        sums += 0 if bias is None else bias.astype(np.float64)
        return sums.astype(np.int64).astype(np.int32) if x1.dtype.kind == "i" else sums

    def tolerance(self, job: Job) -> tuple[float, float]:
        """The output rounds once, and the accumulator at every step along k.

        Errors of one sign add up to a share of the result. Those of either sign grow with the
        root of the steps, on sums whose size follows from the longest row and column.
        """
        product = Product.of(job)
        if product.dtype.kind == "i":
            return 0, 0
        narrow = product.accumulator.itemsize < np.float32().itemsize
        depth = BLOCK_BYTES // product.dtype.itemsize if narrow else 1
        steps, limits = ceil_div(product.k, depth), np.finfo(product.accumulator.name)
        axes = (-2 if product.transpose_x1 else -1), (-1 if product.transpose_x2 else -2)
        norms = math.prod(map(longest_norm, job.arrays, axes))
        norms += sum(longest_norm(bias, 0) for bias in job.arrays[2:])
        rtol = float(np.spacing(product.result.type(1))) + steps * float(limits.eps) / 4
        atol = 4 * float(limits.eps) * norms / math.sqrt(depth)
        underflow = (
            steps * limits.smallest_subnormal.item() + np.spacing(product.result.type(0)).item()
        )
        return rtol, atol + underflow


def longest_norm(matrix: Any, axis: int) -> float:
    finite = np.nan_to_num(matrix.astype(np.float64), posinf=0, neginf=0)
    return float(np.linalg.norm(finite, axis=axis).max(initial=0))
