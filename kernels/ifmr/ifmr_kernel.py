"""IFMR's search for the int8 scale and offset with the least squared error."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import npusim
from npusim import Core, Tensor

from ..common.tiling import BLOCK_BYTES, REPEAT_BYTES, ceil_div, round_up, slices

FLOAT = np.dtype(np.float32)
BLOCK_LANES = BLOCK_BYTES // FLOAT.itemsize
TILE_UNIT = 256  # Half a tile then spans all the bank groups a whole number of times.
MAX_TILE = 2 * BLOCK_LANES**3 * REPEAT_BYTES // FLOAT.itemsize  # What the reductions can sum.
LEAST_CODE, GREATEST_CODE = -128, 127
LEAST_SCALE = 2.0**-23
CANDIDATE_SCALAR_OPS = 12

Scalar = Any  # A float32 in a register of the scalar unit; a placeholder in a timing-only run.


class Search(NamedTuple):
    """What the attributes ask for, in float32."""

    low_share: np.float32
    high_share: np.float32
    first_factor: np.float32
    step: np.float32
    candidates: int
    with_offset: bool


class Buffers:
    """A core's UB. The histogram and the partial losses pass through it as the data does."""

    def __init__(
        self, core: Core, data: Tensor, candidates: int, tile: int, buffers: int, group: int
    ):
        self.squares = core.buffer("squares", tile // 2, FLOAT)
        self.tiles = core.in_queue("tiles", tile, data.dtype, buffers)
        self.widened = None if data.dtype == FLOAT else core.buffer("widened", tile, FLOAT)
        row = tile // 2 // BLOCK_LANES**2
        self.rows = core.buffer("rows", (group, row), FLOAT)
        self.short_rows = core.buffer("short_rows", (group, ceil_div(row, BLOCK_LANES)), FLOAT)
        self.sums = core.buffer("sums", group, FLOAT)
        self.counts = core.buffer("counts", 2, FLOAT)
        self.losses = core.buffer("losses", candidates, FLOAT)
        # The errors are read together with the tile and with the squares. At the far end of UB they
        # lie in other banks, and one repeat out of step they lie in other bank groups.
        free = self.losses.address + self.losses.size * FLOAT.itemsize
        last = core.soc.capacity_bytes() - tile * FLOAT.itemsize - 3 * REPEAT_BYTES
        at = round_up(max(free, last), 2 * REPEAT_BYTES) + REPEAT_BYTES
        self.errors = core.buffer("errors", tile, FLOAT, at=at)
        self.mask = self.squares.view("uint8")
        self._dtype = data.dtype

    def load_words(self, words: Tensor) -> Tensor:
        """Up to half a tile of 32-bit values, in a slot of `tiles`."""
        return self.tiles.load(words.view(self._dtype)).view(words.dtype)


def buffer_bytes(itemsize: int, candidates: int, tile: int, buffers: int, group: int) -> int:
    """What `Buffers` takes, at most."""
    widened = tile if itemsize < FLOAT.itemsize else 0
    row = tile // 2 // BLOCK_LANES**2
    rows = group * (row + row // BLOCK_LANES + 2 * BLOCK_LANES + 1)
    floats = tile // 2 + widened + rows + candidates + tile
    return buffers * tile * itemsize + floats * FLOAT.itemsize + 4 * REPEAT_BYTES


def least_bytes(itemsize: int, candidates: int, buffers: int, group: int) -> int:
    """Exactly what `Buffers` takes with the shortest tile, whose rows are one block each."""
    widened = TILE_UNIT if itemsize < FLOAT.itemsize else 0
    floats = TILE_UNIT // 2 + widened + group * (2 * BLOCK_LANES + 1) + BLOCK_LANES + candidates
    free = buffers * TILE_UNIT * itemsize + floats * FLOAT.itemsize
    return round_up(free, 2 * REPEAT_BYTES) + REPEAT_BYTES + TILE_UNIT * FLOAT.itemsize


@npusim.kernel
def ifmr(
    core: Core,
    data: Tensor,
    data_min: Tensor,
    data_max: Tensor,
    cumsum: Tensor,
    scale: Tensor,
    offset: Tensor,
    partial_losses: Tensor,
    *,
    search: Search,
    tile: int,
    buffers: int,
    group: int,
) -> None:
    """Every core finds the clipping range, and tries all candidates on its share of the data."""
    ub = Buffers(core, data, search.candidates, tile, buffers, group)
    flat = data.reshape(-1)
    low, high = percentiles(core, ub, search, data_min, data_max, cumsum, flat.size)
    grid = Grid(core, search, low, high)

    core.duplicate(ub.losses, 0)
    for part in core.tiles(flat.size, tile):
        slot = load_padded(core, ub, flat[part])
        values = slot
        if ub.widened is not None:
            values = ub.widened[: slot.size]
            core.cast(values, slot)
            ub.tiles.free(slot)
        add_losses(core, ub, grid, values, search.candidates)
        if ub.widened is None:
            ub.tiles.free(slot)

    if core.count > 1:
        core.set_flag("V_MTE3")
        core.wait_flag("V_MTE3")
        core.copy(partial_losses[core.index], ub.losses)
        core.sync_all()
    if core.index == 0:
        add_rows(core, ub, partial_losses[1:])
        best_scale, best_offset = grid.result(first_least(core, ub))
        core.set(scale, 0, best_scale)
        core.set(offset, 0, best_offset)


def percentiles(
    core: Core,
    ub: Buffers,
    search: Search,
    data_min: Tensor,
    data_max: Tensor,
    cumsum: Tensor,
    count: int,
) -> Sequence[Scalar]:
    """The left edges of the bins in which the histogram reaches the low and the high share."""
    half = ub.squares.size
    core.duplicate(ub.counts, 0)
    for part in slices(cumsum.size, half):
        totals = ub.load_words(cumsum[part])
        shares, spare = ub.errors[: totals.size], ub.errors[half : half + totals.size]
        with core.fused():
            core.cast(shares, totals)
            core.duplicate(spare, count)
            core.div(shares, shares, spare)
        ub.tiles.free(totals)
        for side, limit in enumerate((search.low_share, search.high_share)):
            with core.fused():
                core.compare_scalar(ub.mask, shares, limit, "LT")
                core.duplicate(spare, 1)
                core.select(spare, ub.mask, spare, 0)
                core.reduce_sum(ub.sums[side], spare)
        core.add(ub.counts, ub.counts, ub.sums[:2])
    least, greatest = (core.get(each).astype(FLOAT) for each in (data_min, data_max))
    bins_below = [core.get(ub.counts, side) for side in range(2)]
    core.scalar_ops(CANDIDATE_SCALAR_OPS)
    return [bins / cumsum.size * (greatest - least) + least for bins in bins_below]


class Grid:
    """The candidates, which the scalar unit works out while the vector unit is busy.

    They reach the vector unit as immediate operands. Broadcast from UB, they would conflict with
    the data in the banks.
    """

    def __init__(self, core: Core, search: Search, low: Scalar, high: Scalar) -> None:
        self._core, self._search = core, search
        if search.with_offset:
            self._low, self._high = np.minimum(low, 0), np.maximum(high, 0)
        else:
            self._low, self._high = 0, np.maximum(abs(low), abs(high))

    def candidate(self, number: Scalar) -> tuple[Scalar, Scalar]:
        """A scale and its offset."""
        self._core.scalar_ops(CANDIDATE_SCALAR_OPS)
        search = self._search
        span = (search.first_factor + number * search.step) * self._high - self._low
        if not search.with_offset:
            return span / GREATEST_CODE, 0
        scale = span / (GREATEST_CODE - LEAST_CODE)
        return scale, LEAST_CODE - np.rint(self._low / scale)

    def result(self, number: Scalar) -> tuple[Scalar, Scalar]:
        """The winner, unless its scale is too small to use."""
        scale, offset = self.candidate(number)
        usual_offset = LEAST_CODE if self._search.with_offset else 0
        vanishes = scale < LEAST_SCALE
        return np.where(vanishes, 1, scale), np.where(vanishes, usual_offset, offset)


def load_padded(core: Core, ub: Buffers, values: Tensor) -> Tensor:
    """A tile, filled up to whole units with zeros, which every candidate holds exactly."""
    slot = ub.tiles.alloc(round_up(values.size, TILE_UNIT))
    core.copy(slot[: values.size], values, pad=0)
    ub.tiles.enque(slot)
    ub.tiles.deque()
    core.duplicate(slot[round_up(values.size, BLOCK_BYTES // values.dtype.itemsize) :], 0)
    return slot


def add_losses(core: Core, ub: Buffers, grid: Grid, values: Tensor, candidates: int) -> None:
    """Adds each candidate's squared error on a tile to its loss."""
    half = values.size // 2
    errors, squares = ub.errors[: values.size], ub.squares[:half]
    front, back, block_sums = errors[:half], errors[half:], squares[: half // BLOCK_LANES]
    rows = ub.rows[:, : half // BLOCK_LANES**2]
    each_row = list(rows)
    for group in slices(candidates, len(rows)):
        for number, row in zip(range(candidates)[group], each_row, strict=False):
            scale, offset = grid.candidate(number)
            with core.fused():
                # Moving the limits by the offset saves adding it and taking it off again.
                core.muls(errors, values, 1 / scale)
                core.maxs(errors, errors, LEAST_CODE - offset)
                core.mins(errors, errors, GREATEST_CODE - offset)
                core.cast(errors, errors, "rint")
                core.muls(errors, errors, scale)
                core.sub(errors, errors, values)
                # Squaring one half adds it to the other for free.
                core.mul(squares, front, front)
                core.fused_mul_add(back, back, squares)
                core.block_reduce_sum(block_sums, back)
                core.block_reduce_sum(row, block_sums)
        # The rows are short by now, so a group of candidates shares the last instructions.
        losses = ub.losses[group]
        short_rows = ub.short_rows[: losses.size, : ceil_div(rows.shape[1], BLOCK_LANES)]
        with core.fused():
            core.block_reduce_sum(short_rows, rows[: losses.size])
            core.whole_reduce_sum(ub.sums[: losses.size], short_rows)
            core.add(losses, losses, ub.sums[: losses.size])


def add_rows(core: Core, ub: Buffers, partial_losses: Tensor) -> None:
    """Adds the other cores' losses in one order for all candidates, so that ties stay ties."""
    room = ub.squares.size
    for columns in slices(ub.losses.size, room):
        losses = ub.losses[columns]
        for cores in slices(len(partial_losses), room // round_up(losses.size, BLOCK_LANES)):
            rows = ub.load_words(partial_losses[cores, columns])
            running = losses.broadcast_to(rows.shape)
            core.add(running, rows, running)
            ub.tiles.free(rows)


def first_least(core: Core, ub: Buffers) -> Scalar:
    """The number of the first candidate with the least loss. NaN counts as infinite."""
    losses, least = ub.losses, ub.sums[0]
    with core.fused():
        core.compare(ub.mask, losses, losses, "EQ")
        core.select(losses, ub.mask, losses, np.inf)
        core.reduce_min(least, losses)
    least_loss, numbers = core.get(least), losses
    with core.fused():
        core.compare_scalar(ub.mask, losses, least_loss, "EQ")
        core.create_vec_index(numbers, 0)
        core.select(numbers, ub.mask, numbers, np.inf)
        core.reduce_min(least, numbers)
    return core.get(least)
