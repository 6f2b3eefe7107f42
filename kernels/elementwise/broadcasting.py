"""Cuts a broadcast into tiles, in an order that lets small operands stay on the core."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from npusim import Core, InputError

from ..common.tiling import ceil_div, round_up

MAX_RANK = 8

Shape: TypeAlias = tuple[int, ...]


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """NumPy's rules, for shapes that may be too large for NumPy."""
    rank = max(map(len, shapes))
    if len(shapes) > 1 and rank > MAX_RANK:
        raise InputError(f"inputs have at most {MAX_RANK} axes, not {rank}; merge some of them")
    result = []
    for axis, sizes in enumerate(zip(*_aligned(shapes), strict=True), -rank):
        longer = sorted(set(sizes) - {1})
        if len(longer) > 1:
            raise InputError(
                f"the shapes {' and '.join(map(str, shapes))} do not broadcast: along axis {axis} "
                f"they have {' and '.join(map(str, longer))}, where sizes must be equal or 1"
            )
        result.append(longer[0] if longer else 1)
    return tuple(result)


def _aligned(shapes: Sequence[Shape]) -> list[Shape]:
    rank = max(map(len, shapes))
    return [(1,) * (rank - len(shape)) + shape for shape in shapes]


def merge_axes(shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """The same broadcast with the fewest axes, and at least one."""
    axes = [sizes for sizes in zip(*_aligned(shapes), strict=True) if max(sizes) > 1]
    groups = itertools.groupby(axes, key=lambda sizes: [size > 1 for size in sizes])
    merged = [tuple(map(math.prod, zip(*group, strict=True))) for _, group in groups]
    return tuple(zip(*merged or [(1,) * len(shapes)], strict=True))


class Tile(NamedTuple):
    """`length` steps along the split axis from `corner`, which has an index for each axis to it."""

    corner: Shape
    length: int


class Piece(NamedTuple):
    """The part of a tensor that one tile needs. It is always one run of the tensor's elements."""

    start: int
    shape: Shape

    @property
    def part(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


class Grid(NamedTuple):
    """A tile takes one index of each axis before `axis`, `step` of that one, and all of the rest.

    `shapes` are the inputs'. On the core, rows are padded to a multiple of `row_multiple`.
    """

    shapes: tuple[Shape, ...]
    shape: Shape
    axis: int
    step: int
    row_multiple: int

    @classmethod
    def of(cls, shapes: tuple[Shape, ...], tile: int, row_multiple: int) -> "Grid":
        """The largest tiles that have at most `tile` elements, padding included."""
        shape = tuple(map(max, zip(*shapes, strict=True)))
        axis, inner, span = len(shape) - 1, 1, round_up(shape[-1], row_multiple)
        while axis and 2 * inner * span <= tile:
            axis, inner, span = axis - 1, inner * span, shape[axis - 1]
        return cls(shapes, shape, axis, min(shape[axis], tile // inner), row_multiple)

    @property
    def tile_shape(self) -> Shape:
        return (self.step, *self.shape[self.axis + 1 :])

    @property
    def counts(self) -> Shape:
        """Tiles along each axis, up to the split one."""
        return (*self.shape[: self.axis], ceil_div(self.shape[self.axis], self.step))

    def padded(self, shape: Shape) -> Shape:
        return (*shape[:-1], round_up(shape[-1], self.row_multiple))

    def piece_shape(self, shape: Shape, length: int) -> Shape:
        return (min(length, shape[self.axis]), *shape[self.axis + 1 :])

    def piece(self, shape: Shape, tile: Tile) -> Piece:
        start = 0
        for axis, index in enumerate(tile.corner):
            start = start * shape[axis] + index % shape[axis]
        inner = shape[self.axis + 1 :]
        return Piece(start * math.prod(inner), (min(tile.length, shape[self.axis]), *inner))

    def order(self) -> list[int]:
        """The loops, outermost first. Those along which inputs repeat go inside."""
        sizes = [math.prod(self.piece_shape(shape, self.step)) for shape in self.shapes]

        def elements_loaded(axis: int) -> int:
            return sum(n for n, shape in zip(sizes, self.shapes, strict=True) if shape[axis] > 1)

        return sorted(range(self.axis + 1), key=elements_loaded, reverse=True)

    def loads(self, shape: Shape) -> int:
        """How often an input's piece changes, were one core to take all tiles."""
        loops, counts = self.order(), self.counts
        while loops and (shape[loops[-1]] == 1 or counts[loops[-1]] == 1):
            loops.pop()
        return math.prod(counts[axis] for axis in loops)

    def tiles(self, core: Core) -> Iterator[Tile]:
        """A core's share."""
        if self.axis:
            inner = self.order()[-1]  # Where that loop starts again, every input is loaded.
            tiles = self._inner_tiles(core)
            return core.rounds(tiles, key=lambda tile: (tile.length, tile.corner[inner] == 0))
        parts = core.tiles(self.shape[0], self.step, align=self.share_unit)
        return (Tile((part.start,), part.stop - part.start) for part in parts)

    def _inner_tiles(self, core: Core) -> Iterator[Tile]:
        counts, order = self.counts, self.order()
        corner, total = [0] * len(counts), math.prod(counts)
        for part in core.tiles(total, 1):
            number = part.start
            for axis in reversed(order):
                number, corner[axis] = divmod(number, counts[axis])
            corner[-1] *= self.step
            yield Tile(tuple(corner), min(self.step, self.shape[self.axis] - corner[-1]))

    @property
    def share_unit(self) -> int:
        """Shares of the first axis start on a multiple of this, which keeps flat tiles aligned."""
        return math.gcd(self.step, 256) if len(self.shape) == 1 else 1

    def offsets(self, shape: Shape, itemsize: int) -> NDArray[np.uint32]:
        """For each element of a tile, the byte offset of its source in an input's piece."""
        piece_shape = self.piece_shape(shape, self.step)
        places = np.arange(math.prod(piece_shape), dtype=np.uint32).reshape(piece_shape)
        return np.broadcast_to(places * np.uint32(itemsize), self.tile_shape).ravel()
