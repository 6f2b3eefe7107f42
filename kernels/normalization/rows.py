"""What operators on the last axis share: the walk over tiles of rows."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from npusim import Core, Tensor

from ..common.tiling import BLOCK_BYTES, REPEAT_BYTES, ceil_div, round_up, slices

FLOAT_BYTES = 4
LANES = BLOCK_BYTES // FLOAT_BYTES
REPEAT_LANES = REPEAT_BYTES // FLOAT_BYTES
BANK_ROW_BYTES = 512  # Buffers this far apart go through the banks in step, which costs nothing.
ROW_STATISTICS = 4

Unary: TypeAlias = Callable[[Tensor, Tensor], None]
Binary: TypeAlias = Callable[[Tensor, Tensor, Tensor], None]


class Tile(NamedTuple):
    """Float32 rows, padded to whole blocks: only the first `width` columns count."""

    values: Tensor
    result: Tensor
    width: int


def _floats(count: int) -> int:
    return round_up(count, BANK_ROW_BYTES // FLOAT_BYTES)


def _partial_floats(rows: int, columns: int) -> list[int]:
    """Room for the first two levels of a reduction. Later levels take turns in the same."""
    return [_floats(rows * round_up(ceil_div(columns, fold), LANES)) for fold in (LANES, LANES**2)]


class RowKernel:
    """Takes statistics of each row, then applies them. Subclasses say what both mean.

    A row that fits in a tile is read once. A longer one is read once for each step.
    """

    def __init__(
        self, core: Core, x: Tensor, tile_rows: int, tile_columns: int, buffers: int
    ) -> None:
        self.core = core
        self.width = x.shape[-1]
        self.rows = min(tile_rows, x.size // self.width)
        self.columns = min(tile_columns, self.width)
        self.whole_rows = self.columns == self.width
        self._widens = x.dtype.itemsize < FLOAT_BYTES
        self._block_elements = BLOCK_BYTES // x.dtype.itemsize
        elements = self.rows * round_up(self.columns, self._block_elements)
        slot = round_up(elements, BANK_ROW_BYTES // x.dtype.itemsize)
        self.xs = core.in_queue("x", slot, x.dtype, buffers)
        self._ys = core.out_queue("y", slot, x.dtype, buffers)
        names = ("values", "result") if self._widens else ()
        self._wide = [core.buffer(name, _floats(elements), "float32") for name in names]
        self._partials = [
            core.buffer(f"partial{level}", count, "float32")
            for level, count in enumerate(_partial_floats(self.rows, self.columns))
        ]

    def measure(self, tile: Tile, first: bool) -> None:
        """Brings the statistics up to date. `tile.result` is scratch."""
        raise NotImplementedError

    def apply(self, tile: Tile) -> None:
        """Fills `tile.result`. With whole rows, it still holds what `measure` left there."""
        raise NotImplementedError

    def prepare(self, columns: slice) -> None:
        """Loads whatever else `apply` needs for these columns."""

    def run(self, x: Tensor, y: Tensor, bypass_l2: bool) -> None:
        x, y = x.reshape(-1, self.width), y.reshape(-1, self.width)
        chunks = slices(self.width, self.columns)
        if self.whole_rows:
            self.prepare(chunks[0])
        for rows in self.core.tiles(len(x), self.rows, align=1):
            if self.whole_rows:
                self._step(x[rows], y[rows], first=True, l2=not bypass_l2)
                continue
            for chunk in self.core.rounds(chunks):
                self._step(x[rows, chunk], None, first=chunk.start == 0, l2=True)
            for chunk in self.core.rounds(chunks):
                self.prepare(chunk)
                self._step(x[rows, chunk], y[rows, chunk], first=False, l2=not bypass_l2)

    def _step(self, src: Tensor, dst: Tensor | None, first: bool, l2: bool) -> None:
        core, (rows, width) = self.core, src.shape
        shape = rows, round_up(width, self._block_elements)
        loaded, out = self.xs.alloc(shape), self._ys.alloc(shape)
        core.copy(loaded[:, :width], src, l2=l2)
        self.xs.enque(loaded)
        self.xs.deque()
        values, result = [each[: out.size].reshape(shape) for each in self._wide] or (loaded, out)
        tile = Tile(values, result, width)
        with core.fused():
            if self._widens:
                core.cast(values, loaded, saturate=False)
            if self.whole_rows or dst is None:
                self.measure(tile, first)
            if dst is not None:
                self.apply(tile)
                if self._widens:
                    core.cast(out, result, saturate=False)
        self.xs.free(loaded)
        if dst is None:
            self._ys.free(out)
        else:
            self._ys.store(dst, out[:, :width])

    def statistic(self, name: str) -> Tensor:
        return self.core.buffer(name, self.rows, "float32")

    def reduce(self, block_reduce: Unary, dst: Tensor, src: Tensor) -> None:
        """One result for each row, by folding blocks: on rows, that beats whole repeats."""
        rows, width = src.shape
        spare, other = self._partials
        while width > LANES:
            width = ceil_div(width, LANES)
            folded = spare[: rows * round_up(width, LANES)].reshape(rows, -1)[:, :width]
            block_reduce(folded, src)
            src, spare, other = folded, other, spare
        block_reduce(dst, src)

    def combine(self, operation: Binary, tile: Tile, src: Tensor, per_row: Tensor) -> None:
        """`tile.result = operation(src, per_row)`, with one value for all of a row."""
        rows, blocks = len(src), ceil_div(tile.width, LANES)
        spread = self._partials[0][: rows * LANES].reshape(rows, 1, LANES)
        self.core.brcb(spread, per_row)
        operands = [each.reshape(rows, -1, LANES)[:, :blocks] for each in (tile.result, src)]
        operands.append(spread)
        if blocks < LANES // 2:  # A repeat then takes one block from each of eight rows.
            operands = [each.swapaxes(0, 1) for each in operands]
        operation(*operands)


def ub_bytes(rows: int, columns: int, itemsize: int, buffers: int, weights: bool) -> int:
    """The most that a RowKernel allocates. `weights` adds one row of float32."""
    elements = rows * round_up(columns, BLOCK_BYTES // itemsize)
    floats = sum(_partial_floats(rows, columns)) + ROW_STATISTICS * round_up(rows, LANES)
    floats += 2 * _floats(elements) * (itemsize < FLOAT_BYTES)
    floats += (REPEAT_LANES + round_up(columns, LANES)) * weights
    return 2 * buffers * round_up(elements * itemsize, BANK_ROW_BYTES) + floats * FLOAT_BYTES
