"""The resize as banded matrices, one for each axis, and the passes that apply them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# From here on every tap of an output lies at the same distance, to the last bit.
LARGEST_RATIO = 2.0**100

Indices = NDArray[np.int64]
FLOAT_BYTES = 4


def itemsize(dtype: str) -> int:
    """NumPy knows bfloat16 by name only after a slow import."""
    return FLOAT_BYTES if dtype == "float32" else 2


def keys_cubic(distance: NDArray[np.float64]) -> NDArray[np.float64]:
    """With a = -0.5, as in Pillow. Plain bicubic interpolation has -0.75."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


@dataclass(frozen=True)
class Filter:
    """Resamples one axis. From one output to the next, its centre moves by `ratio` inputs."""

    inputs: int
    outputs: int
    ratio: float

    @cached_property
    def _centres(self) -> NDArray[np.float64]:
        return self.ratio * (np.arange(self.outputs) + 0.5)

    @cached_property
    def windows(self) -> tuple[Indices, Indices]:
        """Where each output's taps start and stop. One beyond the image has a tap of weight 0."""
        reach = 2 * max(self.ratio, 1)
        first = np.clip(self._centres - reach + 0.5, 0, self.inputs - 1).astype(np.int64)
        stop = np.clip(self._centres + reach + 0.5, 1, self.inputs).astype(np.int64)
        return first, stop

    def weights(self, outputs: slice = slice(None)) -> NDArray[np.float64]:
        """A row for each output, from its first tap on. Every row with a tap sums to 1."""
        first, stop = (each[outputs, None] for each in self.windows)
        taps = first + np.arange((stop - first).max())
        distance = abs(taps + 0.5 - self._centres[outputs, None]) / max(self.ratio, 1)
        raw = keys_cubic(distance) * (taps < stop)
        total = raw.sum(axis=1, keepdims=True)
        return np.asarray(raw / np.where(total == 0, 1, total))

    def fill(self, band: NDArray[Any], origins: Indices, outputs: slice = slice(None)) -> None:
        """Writes the weights into rows of zeros, whose first columns are the inputs `origins`."""
        weights = self.weights(outputs)
        rows, taps = np.nonzero(weights)
        band[rows, taps + (self.windows[0][outputs] - origins)[rows]] = weights[rows, taps]


def filters_for(
    shape: Sequence[int],
    output_size: Sequence[int],
    align_corners: bool,
    scales_h: float,
    scales_w: float,
) -> tuple[Filter, Filter]:
    return (
        _filter(shape[2], output_size[0], align_corners, scales_h),
        _filter(shape[3], output_size[1], align_corners, scales_w),
    )


@lru_cache(maxsize=8)
def _filter(inputs: int, outputs: int, align_corners: bool, scale: float) -> Filter:
    if inputs == outputs:
        ratio = 1.0
    elif align_corners:
        ratio = (inputs - 1) / (outputs - 1) if outputs > 1 else 0.0
    else:
        ratio = min(1 / scale, LARGEST_RATIO) if scale > 0 else inputs / outputs
    return Filter(inputs, outputs, ratio)


class Pass(NamedTuple):
    """Resamples the middle axis of an array of the shape (outer, inputs, inner).

    The `outer * inner` lines along that axis are all treated alike, and are called lanes. A pass
    `is_fed` if the kernel itself has just written its source.
    """

    name: str
    planes: int
    outer_per_plane: int
    filter: Filter
    inner: int
    source_dtype: str = "float32"
    result_dtype: str = "float32"
    is_fed: bool = True

    @property
    def outer(self) -> int:
        return self.planes * self.outer_per_plane

    @property
    def source_shape(self) -> tuple[int, int, int]:
        return self.outer, self.filter.inputs, self.inner

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return self.outer, self.filter.outputs, self.inner

    @property
    def source_bytes(self) -> int:
        return math.prod(self.source_shape) * itemsize(self.source_dtype)

    @property
    def result_bytes(self) -> int:
        return math.prod(self.result_shape) * itemsize(self.result_dtype)

    @property
    def along_rows(self) -> bool:
        """Whether each lane is contiguous in memory."""
        return self.inner == 1


def orders(shape: tuple[int, ...], height: Filter, width: Filter, dtype: str) -> list[list[Pass]]:
    """The sequences of passes that give the resize. An axis that keeps its length has no pass."""
    planes = math.prod(shape[:2])
    height_first = (
        Pass("h", planes, 1, height, width.inputs),
        Pass("w", planes, height.outputs, width, 1),
    )
    width_first = (
        Pass("w", planes, height.inputs, width, 1),
        Pass("h", planes, 1, height, width.outputs),
    )
    copy = Pass("w", 1, 1, Filter(1, 1, 1), math.prod(shape))
    found: list[list[Pass]] = []
    for order in (height_first, width_first):
        passes = [each for each in order if each.filter.inputs != each.filter.outputs] or [copy]
        passes[0] = passes[0]._replace(source_dtype=dtype, is_fed=False)
        passes[-1] = passes[-1]._replace(result_dtype=dtype)
        if passes not in found:
            found.append(passes)
    return found
