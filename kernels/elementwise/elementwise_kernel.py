"""The element-wise kernels: load, widen and stretch each input, compute, narrow and store."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import npusim
from npusim import Core, Queue, Tensor

from ..common.tiling import BLOCK_BYTES, round_up
from .broadcasting import Piece, Shape, Tile
from .elementwise_plan import MASK, MASK_LANES, MASK_WORD_BITS, Plan, Stretch


@npusim.kernel
def move(
    core: Core, x: Tensor, y: Tensor, *, plan: Plan, l2: bool, most_tiles: int | None = None
) -> None:
    (room,) = plan.rooms()
    slots = core.queue(room.name, room.size, room.dtype, room.slots, pipes=room.pipes)
    x, y = x.reshape(-1), y.reshape(-1)
    for part in _first(most_tiles, core.tiles(x.size, plan.grid.step)):
        tile = slots.load(x[part], l2=l2)
        core.copy(y[part], tile)
        slots.free(tile)


@npusim.kernel
def elementwise(
    core: Core,
    *tensors: Tensor,
    plan: Plan,
    compute: Callable[..., None],
    scalar_names: Sequence[str],
    pad_banks: bool,
    l2: bool,
    most_tiles: int | None = None,
) -> None:
    """The tensors are the inputs, the output, and a table of offsets for each gathered input."""
    work, grid, count = plan.work, plan.grid, len(plan.work.shapes)
    rooms = _allocate(core, plan, pad_banks)
    y, *tables = tensors[count + len(scalar_names) :]
    operands = []
    for at, shape in enumerate(work.shapes):
        operands.append(_Operand(core, plan, rooms, at, tensors[at], l2))
        if plan.stretch(shape) is Stretch.GATHER:
            # The flag of the first piece covers this copy too, since one pipe makes both.
            core.copy(rooms[f"{work.names[at]} offsets"][: tables[0].size], tables.pop(0))
    result = _Result(core, plan, rooms, y)
    scratch = [(rooms[f"scratch {at}"], dtype == MASK) for at, dtype in enumerate(work.scratch)]
    lanes = MASK_LANES if work.gives_mask or MASK in work.scratch else 1
    scalars = None

    for tile in _first(most_tiles, grid.tiles(core)):
        piece = grid.piece(grid.shape, tile)
        held = grid.padded(piece.shape) if len(piece.shape) > 1 else piece.shape
        size = round_up(math.prod(held), lanes)
        stale = [operand for operand in operands if operand.turn_to(tile, piece)]
        for operand in stale:
            operand.load(size)
        if scalars is None:  # Read now, while the first loads are on their way.
            named = zip(scalar_names, tensors[count:], strict=False)
            scalars = {name: core.get(tensor.reshape(-1)) for name, tensor in named}
        target = result.alloc(size)
        with core.fused():
            for operand in stale:
                operand.prepare(size)
            sources = [operand.tile[:size] for operand in operands]
            spare = [each[: size // MASK_WORD_BITS if mask else size] for each, mask in scratch]
            compute(core, target, *sources, *spare, **scalars)
            result.finish(target, size)
        result.store(piece)


def _first(count: int | None, tiles: Iterator[Any]) -> Iterator[Any]:
    """A kernel that is only priced stops early."""
    return tiles if count is None else islice(tiles, count)


def _allocate(core: Core, plan: Plan, pad_banks: bool) -> dict[str, Any]:
    rooms: dict[str, Queue | Tensor] = {}
    for room, at in plan.addresses(core.soc.capacity_bytes(), pad_banks):
        name, size, dtype = room.name, room.slot_bytes // room.dtype.itemsize, room.dtype
        if room.pipes:
            rooms[name] = core.queue(name, size, dtype, room.slots, pipes=room.pipes, at=at)
        else:
            rooms[name] = core.buffer(name, size, dtype, at=at)
    return rooms


def _shaped(flat: Tensor, shape: Shape) -> Tensor:
    return flat[: math.prod(shape)].reshape(shape)


def _ends(outside: Tensor, slot: Tensor, piece: Piece, pitch: int) -> tuple[Tensor, Tensor]:
    """The two sides of a piece's copy: in global memory, and in a slot with rows of `pitch`."""
    run, columns = outside[piece.part], piece.shape[-1]
    size = run.size
    if columns in (pitch, size):
        return run, slot[:size]
    rows = size // columns
    return run.reshape(rows, columns), _shaped(slot, (rows, pitch))[:, :columns]


class _Operand:
    """An input's way from global memory to a whole `tile`, which stays until the piece changes."""

    tile: Tensor

    def __init__(
        self, core: Core, plan: Plan, rooms: Mapping[str, Any], at: int, tensor: Tensor, l2: bool
    ) -> None:
        name, shape = plan.work.names[at], plan.work.shapes[at]
        self._core, self._grid, self._shape = core, plan.grid, shape
        self._tensor = tensor.reshape(-1)
        self._stretch = plan.stretch(shape)
        self._is_stretched = self._stretch is not Stretch.NONE
        self._pitch = plan.held_shape(shape, plan.grid.step)[-1]
        self._is_whole = shape == plan.grid.shape
        self._l2 = l2 or not self._is_whole  # Several cores may read a smaller input.
        self._queue: Queue = rooms[name]
        self._wide: Tensor | None = rooms.get(f"{name} wide")
        self._room: Callable[[str], Tensor] = lambda part: rooms[f"{name} {part}"]
        self._piece = Piece(0, ())
        self._slot: Tensor

    def turn_to(self, tile: Tile, of_result: Piece) -> bool:
        """Lets go of the old piece if the tile needs another, and says whether it does."""
        piece = of_result if self._is_whole else self._grid.piece(self._shape, tile)
        if piece == self._piece:
            return False
        if self._piece.shape:
            self._queue.free(self._slot)
        self._piece = piece
        return True

    def load(self, size: int) -> None:
        start, shape = self._piece
        if self._is_whole and shape == (size,):  # Most tiles are, and this is quicker to simulate.
            self._slot = self._queue.load(self._tensor[start : start + size], l2=self._l2)
            return
        slot = self._queue.alloc()
        source, target = _ends(self._tensor, slot, self._piece, self._pitch)
        self._core.copy(target, source, l2=self._l2)
        self._queue.enque(slot)
        self._slot = self._queue.deque()

    def prepare(self, size: int) -> None:
        """Widens and stretches the piece."""
        core, grid, shape = self._core, self._grid, self._piece.shape
        if self._is_stretched:
            shape = grid.padded(shape) if self._stretch is Stretch.ROWS else shape
            size = math.prod(shape)
        self.tile = self._slot
        if self._wide is not None:
            core.cast(self._wide[:size], self._slot[:size])
            self.tile = self._wide
        if not self._is_stretched:
            return
        source, self.tile = self.tile[:size], self._room("stretched")
        # An input that repeats along the split axis fills the longest tile, for all to use.
        length = shape[0] if self._shape[grid.axis] > 1 else grid.step
        whole = grid.padded((length, *grid.tile_shape[1:]))
        if self._stretch is Stretch.GATHER:
            count = math.prod(whole)
            core.gather(self.tile[:count], source, self._room("offsets")[:count])
        elif self._stretch is Stretch.ROWS:
            core.copy(_shaped(self.tile, whole), source.reshape(shape))
        else:
            lanes = BLOCK_BYTES // source.dtype.itemsize
            blocks = self._room("blocks")[: size * lanes]
            core.brcb(blocks, source)
            by_block = (*whole[:-1], whole[-1] // lanes, lanes)
            core.copy(_shaped(self.tile, by_block), blocks.reshape(*shape, lanes))


class _Result:
    """The output's way from what `compute` writes to global memory."""

    def __init__(self, core: Core, plan: Plan, rooms: Mapping[str, Any], tensor: Tensor) -> None:
        name = plan.work.names[-1]
        self._core = core
        self._tensor = tensor.reshape(-1).view(plan.work.output)
        self._pitch = plan.grid.padded(plan.grid.tile_shape)[-1]
        self._queue: Queue = rooms[name]
        self._wide: Tensor | None = rooms.get(f"{name} wide")
        self._mask: Tensor | None = rooms.get(f"{name} mask")
        self._slot: Tensor
        if self._mask is not None:
            self._ones = rooms[f"{name} ones"][: BLOCK_BYTES // plan.work.result.itemsize]
            core.duplicate(self._ones, 1)

    def alloc(self, size: int) -> Tensor:
        self._slot = self._queue.alloc()
        if self._mask is not None:
            return self._mask[: size // MASK_WORD_BITS]
        return (self._slot if self._wide is None else self._wide)[:size]

    def finish(self, computed: Tensor, size: int) -> None:
        if self._mask is None and self._wide is None:
            return
        values = (self._slot if self._wide is None else self._wide)[:size]
        if self._mask is not None:
            self._core.select(values.reshape(-1, self._ones.size), computed, self._ones, 0)
        if self._wide is not None:
            self._core.cast(self._slot[:size], values, saturate=False)

    def store(self, piece: Piece) -> None:
        self._queue.store(*_ends(self._tensor, self._slot, piece, self._pitch))
