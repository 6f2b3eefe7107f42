"""The ways by which the factors, the bias and the scales reach the cube."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, TypeAlias

from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.views import Buffer, ceil_div, round_up
from npusim.lang.allocator import Allocator
from npusim.library.multiplying import moves
from npusim.library.multiplying.cube import Cube, Ring
from npusim.library.multiplying.products import Stored, Tile, Tiling
from npusim.soc import BLOCK_BYTES, Memory, Pipe
from npusim.soc.terms import FRACTAL_ROWS

_Block: TypeAlias = tuple[int, int, int, int]  # As a `_Part` of its panel.
_Loads: TypeAlias = dict[tuple[Buffer, _Block], int]  # The instruction into each slot of L0.


class _Part(NamedTuple):
    """Of a factor: `lines` of m or n from `line` on, and `depth` of k from `k` on."""

    factor: Stored
    line: int
    k: int
    lines: int
    depth: int


class Feed:
    """One factor's way: panels from GM into L1, and their blocks on into L0.

    A panel lies in L1 as it does in GM, and the copy into L0 turns it if need be.
    """

    def __init__(
        self, cube: Cube, allocator: Allocator, tiling: Tiling, like: Stored, is_left: bool
    ) -> None:
        self._cube, self._tiling, self._is_left = cube, tiling, is_left
        self._holding = holding = tiling.a if is_left else tiling.b
        self._side = tiling.base_m if is_left else tiling.base_n
        self._k_is_inner = like.transposed != is_left
        self._turns_nibbles = like.bits < 8 and not self._k_is_inner
        if self._turns_nibbles and is_left:
            raise fault(Kind.UNSUPPORTED, "Matmul cannot transpose a left matrix of int4")
        self._row_unit = like.line if self._turns_nibbles else FRACTAL_ROWS
        # A block must start a line of L1, and a callback loads one block at a time.
        across, along = (1, 1) if like.load else holding[:2]
        if (tiling.base_k if self._k_is_inner else self._side) % like.line:
            across, along = (across, 1) if self._k_is_inner else (1, along)
        self._across, self._along = across, along

        name, memory = ("a", Memory.L0A) if is_left else ("b", Memory.L0B)
        self._panels, self.is_done_with_panel = None, False
        if like.start.memory is Memory.GM:
            rows, columns = self._as_stored(across * self._side, along * tiling.base_k)
            nbytes = round_up(rows, self._row_unit) * ceil_div(columns, like.line) * BLOCK_BYTES
            count = max(1, holding.depth // (across * along))
            slots = allocator.allocate(f"{name}_panels", Memory.L1, nbytes, like.dtype, count)
            self._panels = Ring(cube, slots, Pipe.MTE2, Pipe.MTE1)
        nbytes = round_up(self._side, self._row_unit) * ceil_div(tiling.base_k, like.line)
        slots = allocator.allocate(
            f"{name}_blocks", memory, nbytes * BLOCK_BYTES, like.dtype, holding.l0_slots
        )
        self._loads: dict[Stored, _Loads] = {}
        self._blocks = Ring(cube, slots, Pipe.MTE1, Pipe.M)

    def blocks(self, tile: Tile, following: Tile | None) -> Iterator[Buffer]:
        """The slot of L0 for each of a tile's steps. Asking for the next gives it back."""
        factor, line, lines = self._strip(tile)
        base_k, whole_k = self._tiling.base_k, tile.product.k
        runs, keeps_block = self._runs(tile), self._holding.keeps_block
        upcoming: list[_Part | None] = [panel for panel, _ in runs[1:]]
        upcoming.append(self._runs(following)[0][0] if following else None)
        for (panel, steps), next_panel in zip(runs, upcoming, strict=True):
            source = self._in_l1(panel)
            loads = self._loads.setdefault(source, {})
            half_way, last = ceil_div(len(steps), 2), len(steps) * (len(runs) > 1)
            for done, k in enumerate(steps, 1):
                depth = base_k if base_k < whole_k - k else whole_k - k
                content = (factor, line, k, lines, depth) if keeps_block else None
                block = line - panel.line, k - panel.k, lines, depth
                self.is_done_with_panel = done == last
                yield self._blocks.use(content, self._load_block, source, block, loads)
                self._blocks.release()
                # The scalar unit runs only a few steps ahead of the cube, so it must ask for the
                # next panel early. Half-way keeps the two factors' loads in the order of need.
                if next_panel and done == half_way:
                    self._look_ahead(next_panel)

    def release(self) -> None:
        if self._panels:
            self._panels.release()

    def _as_stored(self, side: int, k: int) -> tuple[int, int]:
        return (side, k) if self._k_is_inner else (k, side)

    def _strip(self, tile: Tile) -> tuple[Stored, int, int]:
        if self._is_left:
            return tile.product.a, tile.row, tile.rows
        return tile.product.b, tile.column, tile.columns

    def _runs(self, tile: Tile) -> list[tuple[_Part, list[int]]]:
        """A tile's panels, each with its steps. A panel spans strips only if it spans k."""
        (factor, line, _), (m, n, whole_k) = self._strip(tile), tile.product[:3]
        extent, depth = m if self._is_left else n, self._along * self._tiling.base_k
        if not self._panels:
            return [(_Part(factor, 0, 0, extent, whole_k), list(tile.steps))]
        lines = self._side * (self._across if depth >= whole_k else 1)
        line -= line % lines
        lines = min(lines, extent - line)
        return [
            (_Part(factor, line, k, lines, min(depth, whole_k - k)), list(steps))
            for k, steps in groupby(tile.steps, lambda k: k - k % depth)
        ]

    def _in_l1(self, panel: _Part) -> Stored:
        factor = panel.factor
        if not self._panels:
            return factor
        slot = self._panels.use(panel, self._load_panel, panel)
        rows, _ = self._as_stored(panel.lines, panel.depth)
        start, height = moves.start_of(slot, factor.dtype), round_up(rows, self._row_unit)
        return Stored(start, height, factor.line, factor.transposed, format=factor.format)

    def _look_ahead(self, panel: _Part) -> None:
        if self._tiling.looks_ahead and self._panels and len(self._panels.slots) > 1:
            self._panels.fetch(panel, self._load_panel, panel)

    def _load_panel(self, slot: Buffer, panel: _Part) -> None:
        factor, line, k, lines, depth = panel
        if factor.load:
            place = line // self._side, k // self._tiling.base_k, lines, depth
            return factor.load(
                slot, *place if self._is_left else (place[at] for at in (1, 0, 3, 2))
            )
        (row, column), (rows, columns) = self._as_stored(line, k), self._as_stored(lines, depth)
        if factor.width and column % factor.width:
            message = (
                f"a block of {factor.start.name!r} starts at column {column}, inside a fractal"
            )
            fix = f"make the base size a multiple of {factor.width}"
            raise fault(Kind.ALIGNMENT, message, fix, buffer=factor.start.name)
        return self._cube.transfer(
            moves.load_strips if factor.width else moves.load_rows,
            factor.start,
            factor.address_of(row, column),
            factor.stride if factor.width else factor.units(factor.stride),
            slot,
            round_up(rows, self._row_unit),
            rows,
            factor.units(columns),
            factor.l2,
            self._tiling.splits_loads,
        )

    def _load_block(self, slot: Buffer, source: Stored, block: _Block, loads: _Loads) -> None:
        cube = self._cube
        if (slot, block) in loads:
            cube.stream.execute(loads[slot, block], cube.site, 0, ())
            return
        line, k, lines, depth = block
        start, address = source.start, source.address_of(*self._as_stored(line, k))
        if self._turns_nibbles:
            start = start._replace(address=address)
            for step in range(ceil_div(depth, source.line)):
                if step:  # The last square of a step may reach into the next step's place.
                    self._cube.flags.barrier(Pipe.MTE1, self._cube.site)
                self._cube.run(moves.turn_nibbles, slot, start, source.stride, lines, step)
            return
        rows, columns = self._as_stored(lines, depth)
        shape = source.stride, rows, source.units(columns), source.transposed
        arguments = slot, start.buffer, address, start.dtype, *shape
        loads[slot, block] = cube.number(moves.load_block, arguments)
        cube.stream.execute(loads[slot, block], cube.site, 0, ())


class ColumnFeed:
    """The way of what has an element for each column: through L1 into BT, or into FB."""

    def __init__(
        self,
        cube: Cube,
        allocator: Allocator,
        base_n: int,
        like: Stored,
        dtype: DType,
        into: Memory,
    ) -> None:
        self._cube, self._dtype = cube, dtype
        name, mover = ("bias", Pipe.MTE1) if into is Memory.BT else ("scales", Pipe.FIX)
        self._staged = None
        if like.start.memory is Memory.GM:
            nbytes = round_up(base_n * like.dtype.itemsize, BLOCK_BYTES)
            slots = allocator.allocate(f"staged_{name}", Memory.L1, nbytes, like.dtype, 1)
            self._staged = Ring(cube, slots, Pipe.MTE2, mover)
        (self.table,) = allocator.allocate(name, into, base_n * dtype.itemsize, dtype)

    def load(self, table: Buffer, values: Stored, count: int) -> None:
        source = values.start
        if self._staged:
            source = moves.start_of(
                self._staged.use(None, self._stage, values, count), values.dtype
            )
        self._cube.run(moves.load_table, table, self._dtype, source, count)
        if self._staged:
            self._staged.release()

    def _stage(self, slot: Buffer, values: Stored, count: int) -> None:
        start: Operand = values.start
        row = count, slot, 1, 1, count, values.l2, True
        self._cube.transfer(moves.load_rows, start, start.address, *row)
