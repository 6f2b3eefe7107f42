"""What an element-wise kernel keeps in the unified buffer, and where."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..common.tiling import BLOCK_BYTES, REPEAT_BYTES, ceil_div, round_down, round_up
from .broadcasting import Grid, Shape
from .elementwise_work import DType, Work

MASK = "mask"
MASK_WORD = np.dtype("uint16")
MASK_WORD_BITS = 16
MASK_LANES = REPEAT_BYTES  # Compare and select take whole repeats, even of bytes.
BANK_ROW_BYTES = 2 * REPEAT_BYTES


class Stretch(Enum):
    """How an input's piece becomes a whole tile."""

    NONE = auto()
    ROWS = auto()  # A copy that reads the same rows again.
    COLUMNS = auto()  # `brcb`, and a copy that reads the same blocks again.
    GATHER = auto()


class Room(NamedTuple):
    """A queue if it has `pipes`, and otherwise a buffer."""

    name: str
    size: int
    dtype: DType
    upper: bool = False
    pipes: str = ""
    slots: int = 1

    @property
    def slot_bytes(self) -> int:
        return round_up(round_up(self.size, MASK_LANES) * self.dtype.itemsize, BANK_ROW_BYTES)

    @property
    def nbytes(self) -> int:
        return self.slots * self.slot_bytes


class Plan(NamedTuple):
    work: Work
    grid: Grid
    gathers: bool
    buffers: int
    out_buffers: int

    @classmethod
    def of(cls, work: Work, tile: int, gathers: bool, buffers: int, out_buffers: int) -> "Plan":
        lanes = BLOCK_BYTES // min(work.input.itemsize, work.output.itemsize)
        grid = Grid.of(work.shapes, tile, 1 if gathers else lanes)
        if len(grid.tile_shape) == 1:  # Within one row there is nothing to gather.
            grid, gathers = grid._replace(row_multiple=lanes), False
        return cls(work, grid, gathers, buffers, out_buffers)

    @property
    def tile(self) -> int:
        return math.prod(self.grid.padded(self.grid.tile_shape))

    def stretch(self, shape: Shape) -> Stretch:
        piece_shape, tile_shape = self.grid.piece_shape(shape, self.grid.step), self.grid.tile_shape
        if piece_shape == tile_shape:
            return Stretch.NONE
        if self.gathers:
            return Stretch.GATHER
        return Stretch.ROWS if piece_shape[-1] == tile_shape[-1] else Stretch.COLUMNS

    def held_shape(self, shape: Shape, length: int) -> Shape:
        """An input's piece as it lies on the core."""
        piece_shape = self.grid.piece_shape(shape, length)
        is_column = self.stretch(shape) is Stretch.COLUMNS
        return piece_shape if is_column else self.grid.padded(piece_shape)

    def rooms(self) -> Iterator[Room]:
        """Inputs and scratch take turns in being upper, since instructions tend to pair them."""
        work, tile, name = self.work, self.tile, self.work.names[-1]
        if not work.vector_cycles:
            yield Room(work.names[0], tile, work.input, False, "MTE2_MTE3", self.buffers)
            return
        for at, dtype in enumerate(work.scratch):
            if dtype == MASK:
                yield Room(f"scratch {at}", ceil_div(tile, MASK_WORD_BITS), MASK_WORD)
            else:
                yield Room(f"scratch {at}", tile, np.dtype(dtype), at % 2 == 0)
        if work.gives_mask:
            yield Room(f"{name} mask", ceil_div(tile, MASK_WORD_BITS), MASK_WORD)
            yield Room(f"{name} ones", BLOCK_BYTES // work.result.itemsize, work.result)
        if work.result != work.output:
            yield Room(f"{name} wide", tile, work.result)
        yield Room(name, tile, work.output, False, "V_MTE3", self.out_buffers)
        for at, shape in enumerate(work.shapes):
            yield from self._input_rooms(work.names[at], shape, at % 2 == 1)

    def _input_rooms(self, name: str, shape: Shape, upper: bool) -> Iterator[Room]:
        work, stretch = self.work, self.stretch(shape)
        size = math.prod(self.held_shape(shape, self.grid.step))
        stays = shape != self.grid.shape and self.grid.loads(shape) == 1
        yield Room(name, size, work.input, upper, "MTE2_V", 1 if stays else self.buffers)
        if work.operand != work.input:
            yield Room(f"{name} wide", size, work.operand, upper)
        if stretch is Stretch.COLUMNS:
            lanes = BLOCK_BYTES // work.operand.itemsize
            yield Room(f"{name} blocks", size * lanes, work.operand, upper)
        if stretch is Stretch.GATHER:
            yield Room(f"{name} offsets", self.tile, np.dtype("uint32"), upper)
        if stretch is not Stretch.NONE:
            yield Room(f"{name} stretched", self.tile, work.operand, upper)

    @property
    def nbytes(self) -> int:
        """With the gap that `addresses` may leave."""
        return sum(room.nbytes for room in self.rooms()) + BANK_ROW_BYTES

    def addresses(self, capacity_bytes: int, pad_banks: bool) -> Iterator[tuple[Room, int]]:
        """Back to back; or with the upper rooms in the last banks, and half a row out of step.

        Two sources that are in step would meet in the same bank groups on every repeat.
        """
        bottom, top = 0, round_down(capacity_bytes, BANK_ROW_BYTES) - REPEAT_BYTES
        for room in self.rooms():
            if room.upper and pad_banks:
                top -= room.nbytes
                yield room, top
            else:
                yield room, bottom
                bottom += room.nbytes
