"""Softmax and RmsNorm, on the last axis and with float32 inside."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, Core, InputError, Job, Tensor, TensorSpec

from .normalization_tiling import choose_tiles
from .rows import REPEAT_LANES, RowKernel, Tile

FLOATS = ("float16", "bfloat16", "float32")
LOWEST_FLOAT = float(np.finfo(np.float32).min)


class _SoftmaxRows(RowKernel):
    def __init__(self, core: Core, x: Tensor, **tiling: int) -> None:
        super().__init__(core, x, **tiling)
        self._statistics = [self.statistic(name) for name in ("peak", "total", "old", "part")]

    def measure(self, tile: Tile, first: bool) -> None:
        core, values, result = self.core, tile.values[:, : tile.width], tile.result[:, : tile.width]
        peak, total, old, part = (each[: len(values)] for each in self._statistics)
        if not first:
            core.copy(old, peak)
        self.reduce(core.block_reduce_max, peak, values)
        if not first:  # The total so far was taken against the old peak.
            core.max(peak, peak, old)
            core.sub(old, old, peak)
            core.exp(old, old)
        elif not self.whole_rows:  # A row may start with a whole tile of -inf.
            core.maxs(peak, peak, LOWEST_FLOAT)
        self._exponentiate(tile)
        self.reduce(core.block_reduce_sum, total if first else part, result)
        if not first:
            core.fused_mul_add(total, old, part)

    def apply(self, tile: Tile) -> None:
        if not self.whole_rows:
            self._exponentiate(tile)
        self.combine(self.core.div, tile, tile.result, self._statistics[1][: len(tile.result)])

    def _exponentiate(self, tile: Tile) -> None:
        self.combine(self.core.sub, tile, tile.values, self._statistics[0][: len(tile.values)])
        self.core.exp(tile.result, tile.result)


class _RmsNormRows(RowKernel):
    def __init__(self, core: Core, x: Tensor, gamma: Tensor, epsilon: float, **tiling: int) -> None:
        super().__init__(core, x, **tiling)
        self._gamma, self._epsilon = gamma, epsilon
        # One repeat further on, it is read from other banks than the rows that it multiplies.
        self._weights = core.buffer("gamma", REPEAT_LANES + self.columns, "float32")[REPEAT_LANES:]
        self._statistics = [self.statistic(name) for name in ("total", "part")]

    def prepare(self, columns: slice) -> None:
        loaded = self.xs.load(self._gamma[columns])
        if loaded.dtype == self._weights.dtype:
            self.core.copy(self._weights[: loaded.size], loaded)
        else:
            self.core.cast(self._weights[: loaded.size], loaded, saturate=False)
        self.xs.free(loaded)

    def measure(self, tile: Tile, first: bool) -> None:
        core = self.core
        total, part = (each[: len(tile.values)] for each in self._statistics)
        core.mul(tile.result, tile.values, tile.values)
        self.reduce(core.block_reduce_sum, total if first else part, tile.result[:, : tile.width])
        if not first:
            core.add(total, total, part)

    def apply(self, tile: Tile) -> None:
        core, result = self.core, tile.result[:, : tile.width]
        total, root = (each[: len(result)] for each in self._statistics)
        core.muls(root, total, 1 / self.width)
        core.adds(root, root, self._epsilon)
        core.sqrt(root, root)
        self.combine(core.div, tile, tile.values, root)
        core.mul(result, result, self._weights[: tile.width])


@npusim.kernel
def softmax(core: Core, x: Tensor, y: Tensor, *, bypass_l2: bool = False, **tiling: int) -> None:
    _SoftmaxRows(core, x, **tiling).run(x, y, bypass_l2)


@npusim.kernel
def rms_norm(
    core: Core,
    x: Tensor,
    gamma: Tensor,
    y: Tensor,
    *,
    epsilon: float,
    bypass_l2: bool = False,
    **tiling: int,
) -> None:
    _RmsNormRows(core, x, gamma, epsilon, **tiling).run(x, y, bypass_l2)


def _with_last_axis(x: TensorSpec) -> TensorSpec:
    if not x.shape:
        raise InputError("x has no last axis to work along; give it the shape (1,)")
    return x


@npusim.operator
class Softmax:
    """exp(x) over its sum along the last axis."""

    inputs = ("x",)
    outputs = ("y",)
    dtypes = FLOATS
    example: ClassVar = {"x": "512x1000:float16"}
    kernel = softmax

    def infer(self, job: Job) -> list[TensorSpec]:
        return [_with_last_axis(job.inputs[0])]

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiles(job, softmax, choose)

    def reference(self, x: NDArray[Any]) -> NDArray[Any]:
        wide = x.astype(np.float64)
        powers = np.exp(wide - wide.max(-1, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(-1, keepdims=True))

    def tolerance(self, job: Job) -> tuple[float, float]:
        # A long row's results are all tiny, so the absolute slack covers only underflow.
        tolerances = {"float16": (2e-3, 2.0**-24), "bfloat16": (1.6e-2, 1e-37)}
        return tolerances.get(job.outputs[0].dtype.name, (2e-5, 1e-37))


@npusim.operator
class RmsNorm:
    """x over its root mean square along the last axis, times gamma."""

    inputs = ("x", "gamma")
    outputs = ("y",)
    dtypes = FLOATS
    example: ClassVar = {"x": "512x1024:float16", "gamma": "1024:float16"}
    kernel = rms_norm

    class Attrs:
        epsilon: float = 1e-6

    def implied_inputs(self, given: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
        x = given.get("x")
        return {} if x is None else {"gamma": TensorSpec(x.shape[-1:], x.dtype)}

    def infer(self, job: Job) -> list[TensorSpec]:
        x, gamma = _with_last_axis(job.inputs[0]), job.inputs[1]
        if (gamma.shape, gamma.dtype) != (x.shape[-1:], x.dtype):
            raise InputError(
                f"gamma must be {x.dtype}{list(x.shape[-1:])}, like one row of x, "
                f"not {gamma.dtype}{list(gamma.shape)}"
            )
        if job.attrs["epsilon"] < 0:
            raise InputError(f"epsilon must be at least 0, not {job.attrs['epsilon']}")
        return [x]

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiles(job, rms_norm, choose)

    def reference(self, x: NDArray[Any], gamma: NDArray[Any], epsilon: float) -> NDArray[Any]:
        wide = x.astype(np.float64)
        mean_square = np.square(wide).sum(-1, keepdims=True) / x.shape[-1]
        return np.asarray(wide / np.sqrt(mean_square + epsilon) * gamma.astype(np.float64))
