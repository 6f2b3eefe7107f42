"""A base class that makes an element-wise operator out of a few vector calls."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import npusim
from npusim import Chooser, Core, InputError, Job, Launch, Queue, Tensor, TensorSpec

from ..common.tiling import BLOCK_BYTES, round_up
from .broadcasting import Piece, Shape, Tile, broadcast_shape, merge_axes
from .elementwise_plan import MASK, MASK_LANES, MASK_WORD_BITS, DType, Plan, Stretch, Work
from .elementwise_tiling import choose_tiling

FLOATS = ("float16", "bfloat16", "float32")
FLOAT32 = np.dtype("float32")


class Elementwise:
    """Subclass it under `@npusim.operator`, and define `inputs`, `compute` and `reference`.

    `compute(core, y, *inputs, *scratch, **attrs)` gets flat tiles of one length, already
    broadcast, and fills `y` with vector calls. It must leave the inputs as they are, since later
    tiles may use them too. If the output is bool, `y` is a mask, as `core.compare` writes it.
    """

    inputs: Sequence[str]
    outputs: Sequence[str] = ("y",)
    dtypes: Sequence[str] | Mapping[str, Sequence[str]] = FLOATS
    tiling_names: Sequence[str] = (
        *("broadcast", "buffers", "out_buffers", "cores", "tile", "pad_banks", "bypass_l2"),
    )
    compute: Any = None
    scratch: Sequence[str] = ()
    """A dtype, or "mask", for each temporary that `compute` needs."""
    native: Sequence[str] = ()
    """If a chip has these instructions for the inputs' dtype, it is not widened to float32."""
    scalar_inputs: Sequence[str] = ()
    """The last inputs may hold one value each, which `compute` gets by name."""
    vector_cycles: float = 1
    """About how long `compute` takes for each 256 B. It only guides the default tiling."""

    def output_dtype(self, job: Job) -> object:
        return job.inputs[0].dtype

    def operand_dtype(self, job: Job) -> DType:
        """The dtype in which `compute` gets the inputs, and `y` if the output is like them."""
        dtype = job.inputs[0].dtype
        if self.native and all(job.soc.supports(name, dtype) for name in self.native):
            return dtype
        if self.native and dtype.kind in "biu":
            raise InputError(f"{job.soc.name} has no {' or '.join(self.native)} for {dtype}")
        return FLOAT32

    def only_moves(self, job: Job) -> bool:
        """Whether the output is a copy of the input, which then passes the vector unit by."""
        return False

    def infer(self, job: Job) -> Sequence[TensorSpec]:
        tensors = self._tensors(job)
        if self.outputs[0] in self.inputs:
            fix = 'rename the output, as in outputs = ("z",)'
            raise InputError(f"{self.outputs[0]!r} names both an input and the output; {fix}")
        if len({spec.dtype for spec in tensors}) > 1:
            names = " and ".join(str(spec.dtype) for spec in tensors)
            raise InputError(f"the inputs must have one dtype, not {names}; cast them first")
        for name, spec in zip(self.scalar_inputs, job.inputs[len(tensors) :], strict=True):
            if spec.size != 1:
                raise InputError(f"{name} must hold one value, but has the shape {spec.shape}")
        if not self.only_moves(job):
            dtype, operand = tensors[0].dtype, self.operand_dtype(job)
            if dtype != operand and not job.soc.cast_modes(dtype, operand):
                raise InputError(f"{job.soc.name} has no cast from {dtype} to {operand}")
        shape = broadcast_shape([spec.shape for spec in tensors])
        return [TensorSpec(shape, self.output_dtype(job))]

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiling(self._work(job), job.soc, choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        work, gathers = self._work(job), tiling.get("broadcast") == "gather"
        slots = tiling["buffers"], tiling.get("out_buffers", 0)
        plan = Plan.of(work, tiling["tile"], gathers, *slots)
        params = {"plan": plan, "l2": not tiling.get("bypass_l2")}
        if self.only_moves(job):
            return Launch(move, tiling["cores"], params)
        if self.compute is None:
            raise InputError(f"operator {type(self).__name__} must define compute")
        tables = [
            plan.grid.offsets(shape, work.operand.itemsize)
            for shape in work.shapes
            if plan.stretch(shape) is Stretch.GATHER
        ]
        params["compute"] = partial(self.compute, **job.attrs)
        params["scalar_names"] = self.scalar_inputs
        params["pad_banks"] = tiling.get("pad_banks", False)
        return Launch(elementwise, tiling["cores"], params, tables)

    def _tensors(self, job: Job) -> Sequence[TensorSpec]:
        return job.inputs[: len(self.inputs) - len(self.scalar_inputs)]

    def _work(self, job: Job) -> Work:
        tensors, moves = self._tensors(job), self.only_moves(job)
        dtype, output = tensors[0].dtype, job.outputs[0].dtype
        operand = dtype if moves else self.operand_dtype(job)
        gives_mask = output == np.bool_ and not moves
        if output.itemsize == 1 and output != dtype:
            output = np.dtype("uint8")
        result = operand if output == dtype else output
        if gives_mask:
            direct = all(job.soc.supports(name, output) for name in ("duplicate", "select"))
            result = output if direct else np.dtype("float16")
        return Work(
            names=(*self.inputs[: len(tensors)], self.outputs[0]),
            shapes=merge_axes([spec.shape for spec in tensors]),
            input=dtype,
            operand=operand,
            result=result,
            output=output,
            gives_mask=gives_mask,
            scratch=tuple(self.scratch),
            vector_cycles=0 if moves else max(self.vector_cycles, 0.1),
        )


@npusim.kernel
def move(core: Core, x: Tensor, y: Tensor, *, plan: Plan, l2: bool) -> None:
    (room,) = plan.rooms()
    slots = core.queue(room.name, room.size, room.dtype, room.slots, pipes=room.pipes)
    x, y = x.reshape(-1), y.reshape(-1)
    for part in core.tiles(x.size, plan.grid.step):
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

    for tile in grid.tiles(core):
        stale = [operand for operand in operands if operand.turn_to(tile)]
        for operand in stale:
            operand.load()
        if scalars is None:  # Read now, while the first loads are on their way.
            named = zip(scalar_names, tensors[count:], strict=False)
            scalars = {name: core.get(tensor.reshape(-1)) for name, tensor in named}
        piece = grid.piece(grid.shape, tile)
        held = grid.padded(piece.shape) if len(piece.shape) > 1 else piece.shape
        size = round_up(math.prod(held), lanes)
        target = result.alloc(size)
        with core.fused():
            for operand in stale:
                operand.prepare(size)
            sources = [operand.tile[:size] for operand in operands]
            spare = [each[: size // MASK_WORD_BITS if mask else size] for each, mask in scratch]
            compute(core, target, *sources, *spare, **scalars)
            result.finish(target, size)
        result.store(piece)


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
    if columns in (pitch, run.size):
        return run, slot[: run.size]
    rows = run.size // columns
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
        self._pitch = plan.held_shape(shape, plan.grid.step)[-1]
        self._l2 = l2 or shape != plan.grid.shape  # Several cores may read a smaller input.
        self._queue: Queue = rooms[name]
        self._wide: Tensor | None = rooms.get(f"{name} wide")
        self._room: Callable[[str], Tensor] = lambda part: rooms[f"{name} {part}"]
        self._piece = Piece(0, ())
        self._slot: Tensor

    def turn_to(self, tile: Tile) -> bool:
        """Lets go of the old piece if the tile needs another, and says whether it does."""
        piece = self._grid.piece(self._shape, tile)
        if piece == self._piece:
            return False
        if self._piece.shape:
            self._queue.free(self._slot)
        self._piece = piece
        return True

    def load(self) -> None:
        slot = self._queue.alloc()
        source, target = _ends(self._tensor, slot, self._piece, self._pitch)
        self._core.copy(target, source, l2=self._l2)
        self._queue.enque(slot)
        self._slot = self._queue.deque()

    def prepare(self, size: int) -> None:
        """Widens and stretches the piece."""
        core, grid, shape = self._core, self._grid, self._piece.shape
        if self._stretch is Stretch.ROWS:
            shape = grid.padded(shape)
        if self._stretch is not Stretch.NONE:
            size = math.prod(shape)
        self.tile = self._slot
        if self._wide is not None:
            core.cast(self._wide[:size], self._slot[:size])
            self.tile = self._wide
        if self._stretch is Stretch.NONE:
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
        values = (self._slot if self._wide is None else self._wide)[:size]
        if self._mask is not None:
            self._core.select(values.reshape(-1, self._ones.size), computed, self._ones, 0)
        if self._wide is not None:
            self._core.cast(self._slot[:size], values, saturate=False)

    def store(self, piece: Piece) -> None:
        self._queue.enque(self._slot)
        slot = self._queue.deque()
        self._core.copy(*_ends(self._tensor, slot, piece, self._pitch))
        self._queue.free(slot)
