"""Multiplies tile by tile on one cube core, in the slots that a tiling lays out."""

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from npusim.base.dtypes import DType, as_dtype, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import UnitFlag
from npusim.isa.machine import Operand
from npusim.isa.views import Buffer, ceil_div, round_up
from npusim.lang.allocator import Allocator
from npusim.library.multiplying import moves
from npusim.library.multiplying.cube import Cube, Ring
from npusim.library.multiplying.feeds import ColumnFeed, Feed
from npusim.library.multiplying.products import Finish, Product, Stored, Tile, Tiling
from npusim.library.multiplying.sparse import SparseFeed
from npusim.soc import Memory, Pipe, Soc
from npusim.soc.terms import FRACTAL_ROWS

Placed: TypeAlias = tuple[Tile, Stored]
"""A tile, and where its result goes."""
_Turn: TypeAlias = tuple[Placed, Placed | None]  # With the one that follows.


class Sums(NamedTuple):
    """A tile that is in L0C."""

    tile: Tile
    start: Operand
    by_unit_flag: bool = False


def accumulator_of(soc: Soc, factor: Stored) -> DType:
    name = factor.format.partition(" ")[0] or name_of(factor.dtype)
    product = (soc.cube.formats if factor.format else soc.cube.dtypes).get(name)
    if product is None or name in soc.lacks_dtypes:
        raise fault(Kind.UNSUPPORTED, f"the cube of {soc.name} cannot multiply {name}")
    return as_dtype(product.accumulator)


def _with_next(tiles: Iterable[Placed]) -> Iterator[_Turn]:
    return cast(Iterator[_Turn], pairwise(chain(tiles, [None])))


def _shape_of(turn: _Turn) -> Hashable:
    (tile, _), _ = turn
    return tile.rows, tile.columns, tile.product.k


class Engine:
    """It takes products that have the likeness of one."""

    def __init__(self, cube: Cube, allocator: Allocator, tiling: Tiling, like: Product) -> None:
        self._cube, self._allocator, self._tiling = cube, allocator, tiling
        self._dtype = accumulator_of(cube.soc, like.a)
        sparse = SparseFeed(cube, allocator, tiling, like.b) if like.indices else None
        self._feeds: tuple[Feed, Feed | SparseFeed] = (
            Feed(cube, allocator, tiling, like.a, is_left=True),
            sparse or Feed(cube, allocator, tiling, like.b, is_left=False),
        )
        self._indices = sparse.indices if sparse else None
        self._sums: Ring | None = None  # A kernel may bring its own place in L0C.
        if like.bias:
            self._bias = ColumnFeed(
                cube, allocator, tiling.base_n, like.bias, self._dtype, Memory.BT
            )
            self._bias_table = Ring(cube, [self._bias.table], Pipe.MTE1, Pipe.M)
        if like.scales:
            words = like.scales.dtype
            self._scales = ColumnFeed(cube, allocator, tiling.base_n, like.scales, words, Memory.FB)
        self._scales_held: tuple[Stored, int] | None = None
        self._trusts_unit_flags = False

    def run_all(self, tiles: Iterable[Placed], finish: Finish) -> None:
        """Multiplies each tile and stores it there. An estimate leaves out most of each shape."""
        stream, turns = self._cube.stream, _with_next(tiles)
        if sampler := stream.recorder.sampler:
            turns = sampler.among(stream, turns, _shape_of)
        for _stored in self._run(turns, finish):
            pass

    def run(self, tiles: Iterable[Placed], finish: Finish) -> Iterator[None]:
        """The same for every tile, and it yields after each."""
        return self._run(_with_next(tiles), finish)

    def _run(self, turns: Iterable[_Turn], finish: Finish) -> Iterator[None]:
        announced = None
        for current, upcoming in turns:
            if announced and announced is not current:  # Nothing will wait for what was preloaded.
                self._cube.flags.barrier(Pipe.MTE2, self._cube.site)
            announced = upcoming
            tile, result = current
            following = upcoming[0] if upcoming and self._tiling.preloads else None
            sums = self._room_for(tile, self._tiling.unit_flag)
            self._sum(sums, False, following)
            self.store(sums, result, finish)
            yield

    def multiply(self, tile: Tile, into: Operand | None = None, accumulates: bool = False) -> Sums:
        """Into a slot, which stays taken until `store`, or into a place of the caller's."""
        sums = Sums(tile, into) if into else self._room_for(tile, False)
        self._sum(sums, accumulates, None)
        return sums

    def store(self, sums: Sums, result: Stored, finish: Finish) -> None:
        cube, (tile, start, by_unit_flag) = self._cube, sums
        assert self._sums
        scales: Operand | bool = False
        if self._quantises(tile.product, result.dtype):
            scales = self._scales_of(tile) or finish.scale is not None
        if not by_unit_flag:
            self._sums.hand_over(start.buffer)
        cube.transfer(
            moves.store,
            result.start,
            result.start.address,
            (result.stride, result.width, result.transposed),
            start,
            (tile.rows, tile.columns),
            (finish.relu, finish.atomic, result.l2),
            scales,
            UnitFlag.HANDS_OVER * by_unit_flag,
            scalars=(np.uint64(finish.scale or 0),) * (scales is True),
        )
        self._sums.give_back(start.buffer, with_flag=not by_unit_flag)

    def end(self) -> None:
        """Whatever uses the cube's memories next then follows all that was done in them."""
        for feed in self._feeds:
            feed.release()
        self._trust_unit_flags(False)
        self._cube.drain()

    def _trust_unit_flags(self, trusts: bool) -> None:
        """A store by unit flag tells only an mmad that has one too."""
        if self._trusts_unit_flags and not trusts:
            self._cube.order(Pipe.FIX, Pipe.M)
        self._trusts_unit_flags = trusts

    def _room_for(self, tile: Tile, by_unit_flag: bool) -> Sums:
        if not self._sums:
            base_m, base_n, *_ = self._tiling
            count = round_up(base_m, FRACTAL_ROWS) * round_up(base_n, FRACTAL_ROWS)
            slots = self._allocator.allocate(
                "sums",
                Memory.L0C,
                count * self._dtype.itemsize,
                self._dtype,
                self._tiling.l0c_slots,
            )
            self._sums = Ring(self._cube, slots, Pipe.M, Pipe.FIX)
        self._trust_unit_flags(by_unit_flag)
        return Sums(tile, moves.start_of(self._sums.take(), self._dtype), by_unit_flag)

    def _sum(self, sums: Sums, accumulates: bool, following: Tile | None) -> None:
        cube, (tile, start, by_unit_flag) = self._cube, sums
        product, shape, base_k = tile.product, (tile.rows, tile.columns), self._tiling.base_k
        # The cube keeps products in order by itself only if they are large enough.
        fractals = math.prod(ceil_div(side, FRACTAL_ROWS) for side in shape)
        needs_barrier = fractals < cube.soc.cube.ordered_fractals
        bias = None if accumulates else self._bias_of(tile)
        lefts, rights = (feed.blocks(tile, following) for feed in self._feeds)
        numbers: dict[Hashable, int] = {}  # Within a tile, little sets its steps apart.
        for k, left, right in zip(tile.steps, lefts, rights, strict=True):
            if accumulates and needs_barrier:
                cube.flags.barrier(Pipe.M, cube.site)
            is_last, is_short = k == tile.steps[-1], k + base_k > product.k
            if (step := (left, right, accumulates, is_last, is_short)) not in numbers:
                arguments = (
                    start,
                    (left, product.a.dtype, product.a.format),
                    (right, product.b.dtype, product.b.format),
                    (tile.rows, min(base_k, product.k - k), tile.columns),
                    accumulates,
                    bias,
                    (UnitFlag.HANDS_OVER if is_last else UnitFlag.KEEPS) * by_unit_flag,
                    self._indices,
                    self._tiling.read_at_run_time * cube.soc.scalar.matmul_step_cycles,
                )
                numbers[step] = cube.number(moves.multiply, arguments)
            cube.stream.execute(numbers[step], cube.site, 0, ())
            if bias:
                self._bias_table.release()
            # Both at once, or the next load of one factor would wait for that of the other.
            for feed in self._feeds:
                if feed.is_done_with_panel:
                    feed.release()
            accumulates, bias = True, None

    def _bias_of(self, tile: Tile) -> Buffer | None:
        if not (bias := tile.product.bias):
            return None
        part = bias.after(tile.column), tile.columns
        return self._bias_table.use(part, self._bias.load, *part)

    def _quantises(self, product: Product, dtype: DType) -> bool:
        """Where a plain cast would do too, only products of 8-bit numbers take their scale."""
        cube, name = self._cube.soc.cube, name_of(self._dtype)
        is_plain = name_of(dtype) in (name, *cube.store_casts.get(name, ()))
        is_scaled = name_of(dtype) in cube.quantised_stores.get(name, ())
        return not is_plain or (is_scaled and product.a.bits <= 8)

    def _scales_of(self, tile: Tile) -> Operand | None:
        if not (scales := tile.product.scales):
            return None
        cube, part = self._cube, (scales.after(tile.column), tile.columns)
        if part != self._scales_held:
            cube.flags.barrier(Pipe.FIX, cube.site)
            self._scales.load(self._scales.table, *part)
            cube.flags.barrier(Pipe.FIX, cube.site)
            self._scales_held = part
        return moves.start_of(self._scales.table, scales.dtype)
