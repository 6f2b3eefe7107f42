"""Lays out a core's buffers, and explains what does not fit."""

from functools import lru_cache
from typing import NamedTuple

from npusim.base.dtypes import DType, name_of
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.fractals import L0_MEMORIES, fractal_shape
from npusim.isa.views import Buffer, Layout, dense, layout_of, round_up
from npusim.program.recorder import Recorder
from npusim.soc import Memory


class Padded(NamedTuple):
    layout: Layout
    nbytes: int
    frame: Layout | None


@lru_cache(maxsize=1 << 14)
def padded(shape: tuple[int, ...], dtype: DType, memory: Memory) -> Padded:
    """Rows start on a block, and outside UB a matrix takes whole fractals."""
    room = list(shape or (1,))
    rows, columns = fractal_shape(memory, dtype.itemsize)
    room[-1] = round_up(room[-1], columns)
    if memory in L0_MEMORIES or (memory is Memory.L1 and len(room) > 1):
        *batch, height, width = [1, *room] if len(room) == 1 else room
        room = [*batch, round_up(height, rows), width]
    frame = dense(tuple(room), dtype)
    layout = layout_of(shape, frame.strides[len(room) - len(shape) :], dtype)
    return Padded(layout, frame.size * dtype.itemsize, None if memory is Memory.UB else frame)


class _Request(NamedTuple):
    name: str
    memory: Memory
    address: int
    slots: int
    slot_bytes: int

    @property
    def end(self) -> int:
        return self.address + self.slots * self.slot_bytes

    def __str__(self) -> str:
        size = f"{self.slots} x {self.slot_bytes:,}" if self.slots > 1 else f"{self.slot_bytes:,}"
        return f"{self.name:<16} {self.address:>#9x} {size:>16} B"


class Allocator:
    """Puts each buffer after the highest one so far, unless it is placed by hand."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._requests: list[_Request] = []
        self._tops = dict.fromkeys(Memory, 0)

    def allocate(
        self,
        name: str,
        memory: Memory,
        nbytes: int,
        dtype: DType,
        slots: int | None = None,
        at: int | None = None,
    ) -> list[Buffer]:
        soc = self._recorder.soc
        if name_of(dtype) in soc.lacks_dtypes:
            raise fault(Kind.UNSUPPORTED, f"{soc.name} has no {dtype}", buffer=name)
        align_bytes = soc.memories[memory].align_bytes
        if at is not None and (at < 0 or at % align_bytes):
            message = (
                f"{name!r} is placed at {at}, but buffers in {memory} start on {align_bytes} B"
            )
            raise fault(Kind.ALIGNMENT, message, buffer=name)
        address = self._tops[memory] if at is None else at
        request = _Request(name, memory, address, slots or 1, round_up(nbytes, align_bytes))
        self._grant(request, dtype, is_placed=at is not None)
        return [
            self._recorder.buffer(
                name, memory, address + slot * request.slot_bytes, nbytes, slots and slot
            )
            for slot in range(request.slots)
        ]

    def top(self, memory: Memory) -> int:
        return self._tops[memory]

    def admit(self, first: Buffer, slots: int, dtype: DType) -> None:
        """For buffers that the kernel's own code has laid out."""
        request = _Request(first.name, first.memory, first.address, slots, first.nbytes)
        self._grant(request, dtype, is_placed=False)

    def _grant(self, request: _Request, dtype: DType, is_placed: bool) -> None:
        if request.end > self._recorder.capacity_bytes(request.memory):
            raise self._overflow(request, dtype, is_placed)
        self._requests.append(request)
        self._tops[request.memory] = max(self._tops[request.memory], request.end)

    def _overflow(self, request: _Request, dtype: DType, is_placed: bool) -> KernelError:
        soc, memory = self._recorder.soc, request.memory
        capacity, spec = self._recorder.capacity_bytes(memory), soc.memories[memory]
        room = max(0, capacity - request.address) // request.slots
        room -= room % spec.align_bytes
        what = "slot" if request.slots > 1 else "size"
        fix = f"the largest {what} that fits is {room // dtype.itemsize} {dtype} ({room:,} B)"
        highest = capacity - request.slots * request.slot_bytes
        highest -= highest % spec.align_bytes
        if is_placed and highest >= 0:
            fix = f"place it with at={highest} or lower" + f", or shrink it: {fix}" * bool(room)
        elif not room:
            fix = (
                "place it lower, and shrink it"
                if is_placed
                else "the earlier buffers leave no room"
            )
        earlier = [other for other in self._requests if other.memory is memory]
        alike = [other for other in earlier if other.slot_bytes == request.slot_bytes]
        if (
            alike
            and not is_placed
            and request.address == sum(other.end - other.address for other in earlier)
        ):
            slots = sum(other.slots for other in alike)
            shared = (capacity - request.address + slots * request.slot_bytes) // (
                slots + request.slots
            )
            elements = shared // spec.align_bytes * spec.align_bytes // dtype.itemsize
            fix += f"; the {len(alike) + 1} of this size would all fit with {elements}"
        if request.end <= spec.bytes:
            fix += (
                f"; or launch with claim_reserve=True to use the {spec.reserved_bytes:,} B reserve"
            )
        demand = (
            f"placed at {request.address:,}, it needs" if is_placed else "the buffers so far need"
        )
        return fault(
            Kind.OVERFLOW,
            f"{request.name!r} does not fit in {memory}: {demand} "
            f"{request.end:,} B, {request.end - capacity:,} B more than the "
            f"{capacity:,} B of {soc.name}",
            fix,
            buffer=request.name,
            exhausted=str(memory),
            notes=(
                f"{'buffer':<16} {'address':>9} {'size':>18}",
                *map(str, earlier),
                f"{request}  <- too large",
            ),
        )
