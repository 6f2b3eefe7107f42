"""Where data lies: buffers, strided views of them, and the bytes that a view covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array, DType, name_of
from npusim.soc import BLOCK_BYTES, Memory

FREE_SCRATCH = "library scratch"
"""The name of what a library call takes of free UB. It holds nothing from one call to the next."""


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    """A tensor in global memory, or a buffer or queue slot in a core's own.

    A core's memories lie end to end in one array, and this one starts at `memory_offset` there.
    With a `peer`, it is in that one of the cores of the other kind in the same AI Core.
    """

    name: str
    memory: Memory
    address: int
    nbytes: int
    memory_offset: int = 0
    slot: int | None = None
    peer: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """Made by `layout_of`, so that identity serves as a cheap key. Strides are in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    size: int


@lru_cache(maxsize=1 << 16)
def layout_of(shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType) -> Layout:
    return Layout(shape, strides, dtype, math.prod(shape))


def dense(shape: tuple[int, ...], dtype: DType) -> Layout:
    strides = (math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    return layout_of(shape, tuple(strides), dtype)


class View:
    __slots__ = ("_address", "_buffer", "_layout")

    def __init__(self, buffer: Buffer, address: int, layout: Layout) -> None:
        self._buffer = buffer
        self._address = address
        self._layout = layout

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def nbytes(self) -> int:
        return self._layout.size * self._layout.dtype.itemsize

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as in NumPy."""
        return self._layout.strides

    @property
    def name(self) -> str:
        return self._buffer.name

    @property
    def memory(self) -> Memory:
        return self._buffer.memory

    @property
    def address(self) -> int:
        """Of the first element, in bytes from the start of its memory."""
        return self._address

    def __str__(self) -> str:
        return f"{self.name!r} {name_of(self.dtype)}{list(self.shape)}"

    def __repr__(self) -> str:
        return f"<Tensor {self} at {self.memory} {self.address:#x}>"


def restrided(
    view: View, shape: Sequence[int], strides: Sequence[int], dtype: DType | None = None
) -> View:
    layout = layout_of(tuple(shape), tuple(strides), view.dtype if dtype is None else dtype)
    return View(view._buffer, view.address, layout)


def broadcast_strides(view: View, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The strides that stretch a view to a shape, if NumPy's rules allow it."""
    added = len(shape) - view.ndim
    if added < 0 or any(n not in (1, m) for n, m in zip(view.shape, shape[added:], strict=True)):
        return None
    kept = zip(view.shape, shape[added:], view.strides, strict=True)
    return (0,) * added + tuple(stride if n == m else 0 for n, m, stride in kept)


class Axis(NamedTuple):
    """One loop of an instruction, with each operand's step in bytes."""

    length: int
    strides: tuple[int, ...]


def merged(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """The same loops, as few as can be. The last one stays, even if it has one turn."""
    *outer, innermost = axes
    kept = [innermost]
    for axis in reversed(outer):
        length, strides = kept[-1]
        if axis.length == 1:
            continue
        if axis.strides == tuple(length * stride for stride in strides):
            kept[-1] = Axis(length * axis.length, strides)
        else:
            kept.append(axis)
    return tuple(reversed(kept))


def axes_of(*views: View) -> list[Axis]:
    """Of views of one shape."""
    return list(map(Axis, views[0].shape, zip(*(view.strides for view in views), strict=True)))


def runs(*views: View) -> tuple[list[Axis], int]:
    """Views of one shape as the fewest loops around a run of adjacent elements, and its length."""
    element = Axis(1, tuple(view.dtype.itemsize for view in views))
    *loops, run = merged([*axes_of(*views), element])
    return loops, run.length


class Footprint(NamedTuple):
    """A set of bytes from some address: a burst, repeated along (count, stride) loops."""

    burst_bytes: int
    loops: tuple[tuple[int, int], ...] = ()

    @property
    def bursts(self) -> int:
        return math.prod(count for count, _ in self.loops)

    @property
    def span_bytes(self) -> int:
        return self.burst_bytes + sum((count - 1) * stride for count, stride in self.loops)

    def offsets(self) -> Array:
        """Where each burst starts."""
        offsets = np.zeros(1, np.int64)
        for count, stride in self.loops:
            offsets = (offsets[:, None] + np.arange(count) * stride).ravel()
        return offsets


@lru_cache(maxsize=1 << 14)
def _footprint(layout: Layout) -> Footprint:
    burst_bytes = layout.dtype.itemsize
    loops: list[tuple[int, int]] = []
    for stride, count in sorted(zip(layout.strides, layout.shape, strict=True)):
        if count == 1 or stride == 0:
            continue
        if not loops and stride <= burst_bytes:
            burst_bytes += (count - 1) * stride
        elif loops and stride == math.prod(loops[0]):
            loops[0] = (loops[0][0] * count, loops[0][1])
        else:
            loops.insert(0, (count, stride))
    return Footprint(burst_bytes, tuple(loops))


def footprint(view: View) -> Footprint:
    return _footprint(view._layout)


@lru_cache(maxsize=1 << 14)
def _block_patterns(skew_bytes: int, shape: Footprint) -> tuple[int, int]:
    if any(stride % BLOCK_BYTES for _, stride in shape.loops):
        return (1 << ceil_div(skew_bytes + shape.span_bytes, BLOCK_BYTES)) - 1, 0
    stop = skew_bytes + shape.burst_bytes
    touched = (1 << ceil_div(stop, BLOCK_BYTES)) - 1
    covered = (1 << stop // BLOCK_BYTES) - 1 & ~min(skew_bytes, 1)
    for count, stride in reversed(shape.loops):
        one_touched, one_covered = touched, covered
        for step in range(
            stride // BLOCK_BYTES, count * stride // BLOCK_BYTES, stride // BLOCK_BYTES
        ):
            touched |= one_touched << step
            covered |= one_covered << step
    return touched, covered


def block_sets(buffer: Buffer, address: int, shape: Footprint) -> tuple[int, int]:
    """The 32 B blocks of a core that a footprint touches and that it fills, a bit for each."""
    first, skew_bytes = divmod(buffer.memory_offset + address, BLOCK_BYTES)
    touched, covered = _block_patterns(skew_bytes, shape)
    return touched << first, covered << first


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def element_offsets(view: View) -> Array:
    """The bytes from a view's start to each of its elements."""
    offsets = np.zeros((), np.int64)
    for length, stride in zip(view.shape, view.strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(length) * stride)
    return offsets
