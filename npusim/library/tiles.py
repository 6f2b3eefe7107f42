"""Issues a formula's instructions, on tiles as large as the scratch space allows."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from npusim.isa.views import ceil_div
from npusim.lang.tensor import Tensor
from npusim.library.schedule import Given, Schedule, Size
from npusim.library.steps import Steps, strided
from npusim.library.values import BIT, BYTE, Extent, Value
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES

LEAST_COLUMNS = 64  # One repeat of float32.
_LAST_RESORT_COLUMNS = BLOCK_BYTES  # Tiles of any dtype still start on a block.


def issue(
    steps: Steps,
    plan: Schedule,
    operands: Sequence[tuple[Tensor, Extent] | None],
    shape: Sequence[int],
) -> None:
    rows, columns = shape
    height, width = _tile_shape(steps, plan, rows, columns)
    spaces = [steps.take((size.nbytes(height, width),), BYTE) for size in plan.sizes(width)]
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            down, along = slice(top, top + height), slice(left, left + width)
            parts = [each and _part(*each, down, along) for each in operands]
            own = min(height, rows - top), min(width, columns - left)
            _Tile(steps, plan, parts, spaces, own, left).issue()


def _part(operand: Tensor, extent: Extent, down: slice, along: slice) -> Tensor:
    if extent is Extent.FULL:
        return operand[down, along]
    return operand.reshape(1, -1)[:, along] if extent is Extent.COLUMNS else operand[down]


def _tile_shape(steps: Steps, plan: Schedule, rows: int, columns: int) -> tuple[int, int]:
    """Whole rows, if one fits. A reduction is never cut."""

    def nbytes(height: int, width: int) -> int:
        return sum(size.nbytes(height, width) for size in plan.sizes(width))

    heights = range(rows if plan.has("by_column") else 1, rows + 1)
    cuts = [_LAST_RESORT_COLUMNS] * steps.is_last_resort
    cuts += range(LEAST_COLUMNS, columns, LEAST_COLUMNS)
    narrower = [] if plan.has("by_row") else [each for each in cuts if each < columns]
    widths, room = [*narrower, columns], max(0, steps.free_bytes)
    steps.require(nbytes(heights[0], widths[0]))
    width = widths[bisect_right(widths, room, key=partial(nbytes, heights[0])) - 1]
    return heights[bisect_right(heights, room, key=lambda each: nbytes(each, width)) - 1], width


class _Tile:
    def __init__(
        self,
        steps: Steps,
        plan: Schedule,
        parts: Sequence[Tensor | None],
        spaces: Sequence[Tensor],
        shape: tuple[int, int],
        first_column: int,
    ) -> None:
        self._steps, self._plan, self._parts, self._spaces = steps, plan, parts, spaces
        self._shape, self._first_column = shape, first_column

    def issue(self) -> None:
        for value in self._plan.order:
            call = getattr(self, value.op, None) or getattr(self._steps, value.op)
            tensors = [self._tensor(each) for each in (value, *value.sources)]
            extents = [each.extent for each in (value, *value.sources)]
            if value.extent is Extent.BLOCKS and value.op != "brcb":
                lanes = min(each.shape[1] for each in tensors if each.dtype != BYTE)
                tensors = [each[:, :lanes] for each in tensors]
            if value.extent is Extent.FULL and Extent.BLOCKS in extents:
                _block_by_block(call, tensors, extents, value.options)
            else:
                call(*tensors, *value.options)

    def _tensor(self, value: Value) -> Tensor:
        home = self._plan.homes[value.stored]
        if isinstance(home, Given):
            part = self._parts[home.position]
            assert part is not None
            return part.view(value.dtype)
        size = Size.of(value)
        (rows, lanes), pitch = size.shape(*self._shape), size.pitch_bytes(*self._shape)
        dtype, lanes = (BYTE, pitch) if value.dtype == BIT else (value.dtype, lanes)
        whole = strided(self._spaces[home], (rows, lanes), (pitch, dtype.itemsize), dtype)
        return whole[0] if value.extent is Extent.PACKED else whole

    def round_to(self, dst: Tensor, src: Tensor, mode: str | None) -> None:
        self._steps.cast(dst, src, mode, saturate=dst.dtype.kind in "iu")

    def wrap(self, dst: Tensor, src: Tensor) -> None:
        self._steps.cast(dst, src, saturate=False)

    def multiply_add(self, dst: Tensor, a: Tensor, b: Tensor, c: Tensor) -> None:
        self._steps.copy(dst, c)
        self._steps.mul_add_dst(dst, a, b)

    def column_numbers(self, dst: Tensor) -> None:
        self._steps.create_vec_index(dst, self._first_column)

    def take(self, dst: Tensor, offsets: Tensor, table: Tensor) -> None:
        self._steps.gather(dst, table, offsets.view("uint32"))

    def first_lanes(self, dst: Tensor, src: Tensor) -> None:
        """Only a reduction can write single elements."""
        self._steps.whole_reduce_max(dst, src[:, :1])

    def by_row(self, dst: Tensor, src: Tensor, operation: str, used: int | None) -> None:
        src, size = src[:, :used], src.dtype.itemsize
        while (columns := src.shape[1]) * size > REPEAT_BYTES:
            # Blocks reduce faster than repeats do, but only those of 32-bit lanes.
            group, nbytes = ("block", BLOCK_BYTES) if size == 4 else ("whole", REPEAT_BYTES)
            pitch = self._plan.sizes(self._shape[1])[-1].pitch_bytes(*self._shape)
            shape = len(src), ceil_div(columns * size, nbytes)
            partials = strided(self._spaces[-1], shape, (pitch, size), src.dtype)
            getattr(self._steps, f"{group}_reduce_{operation}")(partials, src)
            src = partials
        getattr(self._steps, f"whole_reduce_{operation}")(dst, src)

    def by_column(self, dst: Tensor, src: Tensor, operation: str) -> None:
        self._steps.copy(dst, src[:1])
        standing = dst.broadcast_to(src[1:].shape)
        getattr(self._steps, operation)(standing, src[1:], standing)


def _block_by_block(
    call: Callable[..., None],
    tensors: Sequence[Tensor],
    extents: Sequence[Extent],
    options: tuple[Any, ...],
) -> None:
    """An operand with one block for each row stands still, while the others go along the row."""
    columns, size = tensors[0].shape[1], tensors[0].dtype.itemsize
    count, rest = divmod(columns, lanes := BLOCK_BYTES // size)
    pairs = list(zip(tensors, extents, strict=True))
    if count:
        steps = [0 if extent is Extent.BLOCKS else BLOCK_BYTES for extent in extents]
        whole = (
            strided(each, (len(each), count, lanes), (each.strides[0], step, size))
            for each, step in zip(tensors, steps, strict=True)
        )
        call(*whole, *options)
    if rest:
        tails = (x[:, :rest] if e is Extent.BLOCKS else x[:, columns - rest :] for x, e in pairs)
        call(*tails, *options)
