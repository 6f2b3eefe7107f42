"""The way of a right factor that keeps two of each four rows, and of its indices."""

from collections.abc import Iterator

import numpy as np

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction
from npusim.isa.machine import Copy, Operand, Side
from npusim.isa.opcodes import build
from npusim.isa.side_data import side_address
from npusim.isa.views import Buffer, ceil_div, round_up
from npusim.lang.allocator import Allocator
from npusim.library.multiplying.cube import Cube, Ring
from npusim.library.multiplying.feeds import Feed
from npusim.library.multiplying.moves import start_of
from npusim.library.multiplying.products import Stored, Tile, Tiling
from npusim.soc import Memory, Pipe, Soc
from npusim.soc.terms import FRACTAL_ROWS

_BYTES = np.dtype(np.uint8)
# The indices lie in strips, which have so many bytes for each column, and cover so much of k.
_LINE_BYTES, _STRIP_DEPTH = 8, 64


class SparseFeed:
    def __init__(self, cube: Cube, allocator: Allocator, tiling: Tiling, like: Stored) -> None:
        self._cube, self._base_k = cube, tiling.base_k
        halved = tiling._replace(base_k=tiling.base_k // 2)
        self._kept = Feed(cube, allocator, halved, like, is_left=False)
        nbytes = _strip_bytes(tiling.base_n) * ceil_div(tiling.base_k, _STRIP_DEPTH)
        slots = allocator.allocate("staged_indices", Memory.L1, nbytes, _BYTES, 2)
        self._staged = Ring(cube, slots, Pipe.MTE2, Pipe.MTE1)
        (self.indices,) = allocator.allocate(
            "indices", Memory.L0X, cube.soc.capacity_bytes("L0X"), _BYTES
        )

    def blocks(self, tile: Tile, following: Tile | None) -> Iterator[Buffer]:
        """As `Feed.blocks`. A slot's part of L0X is free whenever the slot is."""
        cube, blocks = (
            self._cube,
            self._kept.blocks(_halved(tile), following and _halved(following)),
        )
        for k, block in zip(tile.steps, blocks, strict=True):
            if k % _STRIP_DEPTH:
                message = f"a block of a sparse matrix starts at k = {k}, inside a fractal"
                raise fault(Kind.ALIGNMENT, message, f"make baseK a multiple of {_STRIP_DEPTH}")
            strips = ceil_div(min(self._base_k, tile.product.k - k), _STRIP_DEPTH)
            staged = self._staged.use(None, self._stage, tile, k, strips)
            cube.run(_load, self.indices, block, staged, strips * _strip_bytes(tile.columns))
            self._staged.release()
            cube.order(Pipe.MTE1, Pipe.M)
            yield block

    @property
    def is_done_with_panel(self) -> bool:
        return self._kept.is_done_with_panel

    def release(self) -> None:
        self._kept.release()

    def _stage(self, slot: Buffer, tile: Tile, k: int, strips: int) -> None:
        indices = tile.product.indices
        assert indices
        first = indices.after(
            (k // _STRIP_DEPTH * indices.stride + tile.column) * _LINE_BYTES
        ).start
        sizes = _strip_bytes(tile.columns), strips, _strip_bytes(indices.stride)
        self._cube.transfer(_fetch, first, first.address, slot, *sizes)


def _strip_bytes(columns: int) -> int:
    return round_up(columns, FRACTAL_ROWS) * _LINE_BYTES


def _halved(tile: Tile) -> Tile:
    product = tile.product._replace(k=tile.product.k // 2)
    return tile._replace(product=product, steps=[k // 2 for k in tile.steps])


def _fetch(
    soc: Soc, src: Operand, slot: Buffer, nbytes: int, strips: int, pitch_bytes: int
) -> Instruction | None:
    return build(soc, Copy(start_of(slot, _BYTES), src, nbytes, strips, 0, pitch_bytes - nbytes))


def _load(soc: Soc, side: Buffer, block: Buffer, staged: Buffer, nbytes: int) -> Instruction | None:
    dst = Operand(side, side_address(soc, Side.INDICES, start_of(block, _BYTES)), _BYTES)
    return build(soc, Copy(dst, start_of(staged, _BYTES), nbytes))
