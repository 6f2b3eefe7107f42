"""IFMR: its interface and reference. The kernel is in `ifmr_kernel.py`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npusim
from npusim import Chooser, InputError, Job, Launch, TensorSpec, Workspace

from ..common.tiling import slices
from .ifmr_kernel import Search, ifmr
from .ifmr_tiling import choose_tiles

Array = NDArray[Any]

MAX_ELEMENTS = 2**31
MAX_BINS = 8192
MAX_CANDIDATES = 4096
IMPLIED_BINS = 512
LOSS_TOLERANCE = 5e-4  # Float32 sums in different orders can disagree by this share.
REFERENCE_CHUNK = 1 << 15


def search_of(attrs: Mapping[str, Any]) -> Search:
    for name in ("min_percentile", "max_percentile"):
        if not 0 <= attrs[name] <= 1:
            raise InputError(f"{name} must be a share from 0 to 1, not {attrs[name]}")
    with np.errstate(over="ignore"):
        first, last, step = np.array([*attrs["search_range"], attrs["search_step"]], np.float32)
        if not 0 < first < last < np.inf:
            raise InputError(
                "search_range must be two finite float32 factors with 0 < first < last, "
                f"not {list(attrs['search_range'])}"
            )
        if not 0 < step < np.inf:
            raise InputError(
                f"search_step must be positive and finite in float32, not {attrs['search_step']}"
            )
        candidates = np.floor((last - first) / step + 0.5) + 1
    if candidates > MAX_CANDIDATES:
        raise InputError(
            f"search_range and search_step give {candidates:,.0f} candidates, but at most "
            f"{MAX_CANDIDATES:,} are allowed; narrow the range or take a larger step"
        )
    shares = 1 - np.float32(attrs["min_percentile"]), np.float32(attrs["max_percentile"])
    return Search(*shares, first, step, int(candidates), attrs["with_offset"])


@npusim.operator
class IFMR:
    """Searches for the int8 scale and offset that quantise data with the least squared error."""

    inputs = ("data", "data_min", "data_max", "cumsum")
    outputs = ("scale", "offset")
    dtypes = (
        "float16, float16, float16, int32 -> float16, float16",
        "float32, float32, float32, int32 -> float32, float32",
    )
    example = {"data": "8x32x32:float16"}
    example_attrs = {"search_step": 0.05}
    registration = {
        "fusion_type": "OPAQUE",
        "async_flag": False,
        "binfile_name": "ifmr.so",
        "compute_cost": 10,
        "kernel_name": "ifmr",
        "partial_flag": True,
        "attributes": "all required; the defaults here are MindSpore's",
    }

    class Attrs:
        min_percentile: float = 0.999999
        max_percentile: float = 0.999999
        search_range: tuple[float, float] = (0.7, 1.3)
        search_step: float = 0.01
        with_offset: bool = True

    def infer(self, job: Job) -> list[TensorSpec]:
        data, data_min, data_max, cumsum = job.inputs
        if data.dtype.name not in ("float16", "float32"):
            raise InputError(f"data must be float16 or float32, not {data.dtype}")
        if not 1 <= data.size <= MAX_ELEMENTS:
            raise InputError(f"data must have 1 to {MAX_ELEMENTS:,} elements, not {data.size:,}")
        for name, spec in (("data_min", data_min), ("data_max", data_max)):
            if (spec.shape, spec.dtype) != ((1,), data.dtype):
                raise InputError(
                    f"{name} must be {data.dtype} of the shape (1,), "
                    f"not {spec.dtype} of the shape {spec.shape}"
                )
        if len(cumsum.shape) != 1 or not 1 <= cumsum.size <= MAX_BINS or cumsum.dtype != np.int32:
            raise InputError(
                f"cumsum must be a vector of 1 to {MAX_BINS:,} int32 bins, "
                f"not {cumsum.dtype} of the shape {cumsum.shape}"
            )
        search_of(job.attrs)
        return [TensorSpec((1,), data.dtype)] * 2

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiles(job, search_of(job.attrs).candidates, choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        search = search_of(job.attrs)
        params = {"search": search, **tiling}
        cores = params.pop("cores")
        return Launch(ifmr, cores, params, [Workspace((cores, search.candidates), "float32")])

    def implied_inputs(self, given: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
        if "data" not in given:
            return {}
        extreme = TensorSpec((1,), given["data"].dtype)
        cumsum = TensorSpec((IMPLIED_BINS,), "int32")
        return {"data_min": extreme, "data_max": extreme, "cumsum": cumsum}

    def random_inputs(self, job: Job, rng: np.random.Generator) -> list[Array]:
        """Normal data, unless it is given, with its true extremes and histogram."""
        data, data_min, data_max, cumsum = job.arrays
        spec, bins = job.inputs[0], job.inputs[3].size
        if data is None:
            data = np.asarray(rng.standard_normal(spec.shape, np.float32), spec.dtype)
        finite = np.nan_to_num(data.ravel(), posinf=0, neginf=0)
        data_min = finite.min(keepdims=True) if data_min is None else data_min
        data_max = finite.max(keepdims=True) if data_max is None else data_max
        if cumsum is None:
            edges = np.linspace(float(data_min[0]), float(data_max[0]), bins + 1)[1:-1]
            counts = np.bincount(np.searchsorted(edges, finite, "right"), minlength=bins)
            cumsum = counts.cumsum().astype(np.int32)
        return [data, data_min, data_max, cumsum]

    def compare(self, job: Job, outputs: Sequence[Array]) -> str | None:
        """By loss: among near ties, the order of summation decides which candidate wins."""
        with np.errstate(all="ignore"):
            pairs, losses = try_candidates(search_of(job.attrs), job.arrays)
            pairs, got = pairs.astype(outputs[0].dtype), np.concatenate(outputs)
        result = f"scale {got[0]} with offset {got[1]}"
        matches = np.isclose(pairs, got, rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
        if not matches.any():
            return f"{result} is not one of the candidates"
        loss, best = losses[matches].min(), losses.argmin()
        if float(loss) > float(losses[best]) * (1 + LOSS_TOLERANCE):
            return (
                f"{result} has a loss of {loss:.6g}, but scale {pairs[best, 0]} with offset "
                f"{pairs[best, 1]} has {losses[best]:.6g}"
            )
        return None


def try_candidates(search: Search, inputs: Sequence[Any]) -> tuple[Array, Array]:
    """The reference: the (scale, offset) that each candidate would return, and its loss."""
    data, data_min, data_max, cumsum = (each.astype(np.float32).ravel() for each in inputs)
    shares = cumsum / np.float32(data.size)
    low, high = (
        np.float32(np.count_nonzero(shares < limit)) / shares.size * (data_max - data_min)
        + data_min
        for limit in (search.low_share, search.high_share)
    )
    factors = search.first_factor + np.arange(search.candidates, dtype=np.float32) * search.step
    if search.with_offset:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
        scales = (factors * high - low) / 255
        offsets = -np.rint(low / scales) - 128
    else:
        scales = factors * np.maximum(abs(low), abs(high)) / 127
        offsets = np.zeros_like(scales)

    losses = np.zeros(search.candidates)
    for part in slices(data.size, REFERENCE_CHUNK):
        for number, (scale, offset) in enumerate(zip(scales, offsets, strict=True)):
            codes = np.clip(np.rint(data[part] / scale) + offset, -128, 127)
            losses[number] += np.square((codes - offset) * scale - data[part]).sum()

    pairs = np.stack([scales, offsets], axis=1)
    pairs[scales < 2.0**-23] = 1, -128 * search.with_offset
    return pairs, np.where(np.isnan(losses), np.inf, losses).astype(np.float32)
