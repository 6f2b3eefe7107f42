"""UpsampleBicubic2dAA: one pass along each axis, with a float32 image between the two."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, Core, InputError, Job, Launch, Tensor, TensorSpec, Workspace

from ..common.tiling import slices
from .upsample_cube import widen
from .upsample_pass import Tile
from .upsample_tiling import Plan, choose_tiles, plans
from .upsample_weights import Filter, filters_for, orders

MAX_LENGTH = 2**22
MAX_SHRINK = 50
SHRINK_LIMITED_FAMILIES = ("ascend910b", "ascend910_93", "kirinx90", "kirin9030")
REFERENCE_OUTPUTS = 64

Batches = Sequence[Sequence[Tile]]


def resize(
    core: Core, x: Tensor, y: Tensor, weights: Tensor, middle: Tensor, *, batches: Batches
) -> None:
    """Takes each batch of planes through all passes. Their tables lie end to end in `weights`."""
    x, y = x.reshape(-1), y.reshape(-1)
    for tiles in core.rounds(batches):
        source, tables = x, weights
        for tile in tiles:
            step, result = tile.step, y if tile is tiles[-1] else middle
            tile.run(
                core,
                _front(result, step.result_shape),
                _front(source, step.source_shape),
                _front(tables, tile.table_shape),
            )
            if tile is not batches[-1][-1]:
                core.reset()
                core.sync_all()
            source, tables = result, tables[math.prod(tile.table_shape) :]
        x, y = x[math.prod(tiles[0].step.source_shape) :], y[math.prod(step.result_shape) :]


def _front(flat: Tensor, shape: tuple[int, ...]) -> Tensor:
    return flat[: math.prod(shape)].reshape(shape)


RESIZE_ON = {kind: npusim.kernel(kind=kind)(resize) for kind in ("vector", "cube")}


@npusim.kernel(kind="mix")
def widen_and_resize(
    core: Core,
    x: Tensor,
    y: Tensor,
    weights: Tensor,
    middle: Tensor,
    wide: Tensor,
    *,
    batches: Batches,
) -> None:
    """The vector cores make a float32 copy of x for the cubes, and then only join the barriers."""
    if core.has_vector:
        widen(core, wide, x.reshape(-1))
    core.sync_all()
    if core.has_cube:
        resize(core, wide, y, weights, middle, batches=batches)
    else:
        for tiles in core.rounds(batches):
            for _ in range(len(tiles) - (tiles is batches[-1])):
                core.sync_all()


@npusim.operator
class UpsampleBicubic2dAA:
    """Antialiased bicubic resize of the last two axes, up or down, as in Pillow and PyTorch."""

    inputs = ("x",)
    outputs = ("y",)
    dtypes = {
        "ascend910b": ("bfloat16", "float16", "float32"),
        "ascend910_93": ("bfloat16", "float16", "float32"),
        "ascend950": ("float16", "float32", "bfloat16"),
        "kirinx90": ("float16", "float32"),
        "kirin9030": ("float16", "float32"),
    }
    example = {"x": "1x3x240x320:float32"}
    example_attrs = {"output_size": [96, 128]}
    tiling_names = (
        *("strategy", "cores", "planes", "bypass_l2", "buffers"),
        *("tile_h", "lanes_h", "tile_w", "lanes_w"),
    )
    registration = {
        "unknown_shape_format": "ND",
        "dynamic_compile_static": "ascend950, kirinx90, kirin9030",
        "dynamic_rank_support": "ascend950, kirinx90, kirin9030",
        "dynamic_shape_support": "ascend950, kirinx90, kirin9030",
        "dynamic_format": "kirinx90, kirin9030",
        "precision_reduce": "kirinx90, kirin9030",
        "need_check_support": "false on kirinx90, kirin9030",
        "op_file": "upsample_bicubic2d_aa_apt on ascend950",
        "max_shrink": f"{MAX_SHRINK} on {', '.join(SHRINK_LIMITED_FAMILIES)}",
    }

    class Attrs:
        output_size: list[int]
        align_corners: bool = False
        scales_h: float = 0.0
        scales_w: float = 0.0

    def infer(self, job: Job) -> list[TensorSpec]:
        (x,), size = job.inputs, job.attrs["output_size"]
        if len(x.shape) != 4:
            raise InputError(f"x must have the four axes N, C, H and W, not the shape {x.shape}")
        if len(size) != 2:
            raise InputError(f"output_size must be a height and a width, not {size}")
        if 0 in x.shape[1:]:
            raise InputError(f"only N may be 0, but x has the shape {x.shape}")
        if not all(1 <= length <= MAX_LENGTH for length in size):
            raise InputError(f"output_size must lie between 1 and {MAX_LENGTH:,}, not {size}")
        if job.soc.family in SHRINK_LIMITED_FAMILIES:
            for axis in zip(("scales_h", "scales_w"), x.shape[2:], size, strict=True):
                _require_mild_shrink(job, *axis)
        return [TensorSpec((*x.shape[:2], *size), x.dtype)]

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiles(_plans(job), choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        plan = _plans(job)[tiling["strategy"]]
        batches, cores = plan.batches(tiling), tiling.get("cores", 1)
        tiles, params = batches[0], {"batches": batches}
        weights: Any = TensorSpec([sum(math.prod(tile.table_shape) for tile in tiles)], "float32")
        if job.arrays[0] is not None:  # Timing alone needs no weights worked out.
            weights = np.concatenate([tile.table().ravel() for tile in tiles])
        middle = Workspace(
            [sum(math.prod(tile.step.result_shape) for tile in tiles[:-1])], "float32"
        )
        if plan.widens:
            wide = Workspace([job.inputs[0].size], "float32")
            return Launch(widen_and_resize, cores, params, (weights, middle, wide))
        return Launch(RESIZE_ON[plan.strategy], cores, params, (weights, middle))

    def reference(self, x: NDArray[Any], **attrs: Any) -> NDArray[Any]:
        height, width = filters_for(x.shape, **attrs)
        return _resample(_resample(x, width).swapaxes(2, 3), height).swapaxes(2, 3)

    def tolerance(self, job: Job) -> tuple[float, float]:
        """The output rounds once. Errors of the float32 sums go with the largest input."""
        (x,), filters = job.arrays, filters_for(job.inputs[0].shape, **job.attrs)
        assert x is not None
        largest = float(abs(x).max(initial=0, where=np.isfinite(x)))
        gain = math.prod(abs(each.weights()).sum(axis=1).max() for each in filters)
        taps = sum(each.weights().shape[1] for each in filters)
        atol = 4 * float(np.finfo(np.float32).eps) * math.sqrt(taps) * gain * largest
        rtol, tiniest = (float(np.spacing(x.dtype.type(value))) for value in (1, 0))
        return rtol, atol + tiniest


def _require_mild_shrink(job: Job, scale_name: str, inputs: int, outputs: int) -> None:
    scale = 0 if job.attrs["align_corners"] or inputs == outputs else job.attrs[scale_name]
    # The vendor's check is in float32, where a scale of 0.02 gives exactly 50.
    shrink = 1 / scale if scale > 0 else inputs / outputs
    if shrink > MAX_SHRINK * (1 + float(np.finfo(np.float32).eps)):
        cause = f"{scale_name}={scale:g}" if scale > 0 else f"going from {inputs} to {outputs}"
        raise InputError(
            f"{cause} shrinks an axis {shrink:.6g} times, and the limit on {job.soc.name} is "
            f"{MAX_SHRINK}; resize in two steps"
        )


def _plans(job: Job) -> dict[str, Plan]:
    (x,) = job.inputs
    filters = filters_for(x.shape, **job.attrs)
    return plans(job.soc, orders(x.shape, *filters, x.dtype.name), job.cache)


def _resample(x: NDArray[Any], filter: Filter) -> NDArray[Any]:
    """Along the last axis, in float64, a block of the band at a time."""
    if filter.inputs == filter.outputs:
        return x
    y = np.empty((*x.shape[:-1], filter.outputs))
    for outputs in slices(filter.outputs, REFERENCE_OUTPUTS):
        first, stop = (each[outputs] for each in filter.windows)
        band = np.zeros((len(first), stop.max() - first[0]))
        filter.fill(band, first[:1], outputs)
        y[..., outputs] = x[..., first[0] : stop.max()].astype(np.float64) @ band.T
    return y
