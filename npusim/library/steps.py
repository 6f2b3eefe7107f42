"""The vector calls of one library call. They are noted once, and can then be run many times."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from npusim.base.dtypes import DType
from npusim.isa import control
from npusim.isa.fusing import fuse
from npusim.isa.instruction import Role
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.views import FREE_SCRATCH, Buffer, footprint, layout_of, round_up
from npusim.lang.allocator import padded
from npusim.lang.lowering import copies, lanewise, packed
from npusim.lang.tensor import Tensor
from npusim.lang.vector_calls import VectorCalls
from npusim.program.flags import Flags
from npusim.program.program import orders_vector
from npusim.program.stream import Stream
from npusim.soc import BLOCK_BYTES, Memory, Pipe

_LONG_MULTIPLY = partial(lanewise.lanewise, VECTOR_OPCODES["mull"])

Row = tuple[int, tuple[Any, ...]]
"""An instruction's number, and its scalars."""


class Room(NamedTuple):
    """Scratch space in UB. Without a buffer, it is memory that the kernel has not dealt out."""

    start: int
    end: int
    buffer: Buffer | None = None
    is_last_resort: bool = False


class NoRoomError(Exception):
    def __init__(self, needed_bytes: int) -> None:
        self.needed_bytes = needed_bytes


class Steps(VectorCalls):
    """With `may_spoil`, the caller has no more use for the call's first source."""

    def __init__(self, stream: Stream, flags: Flags, room: Room, may_spoil: bool) -> None:
        super().__init__(stream, flags)
        self.soc = stream.recorder.soc
        self.may_spoil, self.is_last_resort = may_spoil, room.is_last_resort
        self._room, self._used_bytes = room, 0
        self._rows: list[Row] = []
        self._caller = lambda: 0
        self._issuer.execute = self._note  # type: ignore[assignment]

    def _note(self, number: int, _site: int, _address: int, scalars: tuple[Any, ...]) -> None:
        self._rows.append((number, scalars))

    def copy(self, dst: Tensor, src: Tensor) -> None:
        self._issuer.issue(copies.copy, 0, (dst, src), (False, None, True))

    def long_multiply(self, low: Tensor, high: Tensor, a: Tensor, b: Tensor) -> None:
        self._issuer.issue(_LONG_MULTIPLY, 0, (low, high, a, b))

    def count_set(self, dst: Tensor, src: Tensor, bits: Tensor) -> None:
        """As the last step, it leaves the number of ones in the register that `Plan.run` reads."""
        self._issuer.issue(packed.compress, 0, (dst, src, bits))

    @property
    def free_bytes(self) -> int:
        return (self._room.end - self._room.start) // BLOCK_BYTES * BLOCK_BYTES - self._used_bytes

    def take(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        """Scratch, until the enclosing `frame` ends. Rows start on a block."""
        layout, nbytes, _ = padded(shape, dtype, Memory.UB)
        self.require(nbytes)
        start, end, buffer, _ = self._room
        self._used_bytes += nbytes
        if buffer:
            return Tensor(buffer, start + self._used_bytes - nbytes, layout)
        # From the top, since later buffers are dealt out from below.
        address = end - self._used_bytes
        buffer = self._stream.recorder.buffer(FREE_SCRATCH, Memory.UB, address, nbytes)
        return Tensor(buffer, address, layout)

    def require(self, nbytes: int) -> None:
        if nbytes > max(0, self.free_bytes):
            raise NoRoomError(self._used_bytes + round_up(nbytes, BLOCK_BYTES))

    @contextmanager
    def frame(self) -> Iterator[None]:
        used_bytes = self._used_bytes
        yield
        self._used_bytes = used_bytes

    def in_bands(self, rows: int, row_bytes: int) -> Iterator[slice]:
        """As many rows at a time as the scratch holds, each band in a frame of its own."""
        height = max(1, self.free_bytes // row_bytes)
        for top in range(0, rows, height):
            with self.frame():
                yield slice(top, min(top + height, rows))

    def finish(self, label: str, stands_alone: bool) -> list[Row]:
        """Marks each instruction as a stand-in. Unless the caller fuses them, orders them too."""
        recorder, registers = self._stream.recorder, self.soc.vector.registers
        numbers = [self._marked(number, label) for number, _ in self._rows]
        if stands_alone and registers and len(numbers) > 1:
            key = tuple(numbers)
            if key not in recorder.fused:
                chain = fuse(registers, [recorder.instructions[number] for number in key])
                recorder.fused[key] = list(map(recorder.add, chain))
            numbers = recorder.fused[key]
        if numbers and stands_alone:
            numbers = [self._entered(numbers[0]), *numbers[1:]]
        rows = [(number, scalars) for number, (_, scalars) in zip(numbers, self._rows, strict=True)]
        if not (rows and stands_alone) or orders_vector(self.soc, recorder.auto_sync):
            return rows
        barrier = recorder.number(control.synchronise, "barrier", Role.BARRIER, Pipe.V, "V"), ()
        return [barrier, *(each for row in rows for each in (row, barrier))]

    def _entered(self, number: int) -> int:
        """The first instruction of a call is issued once the function has worked out its steps."""
        recorder, key = self._stream.recorder, (number, Steps)
        if key not in recorder.numbers:
            first = recorder.instructions[number]
            issue_cycles = first.issue_cycles + self.soc.scalar.library_cycles
            recorder.numbers[key] = recorder.add(replace(first, issue_cycles=issue_cycles))
        return recorder.numbers[key]

    def _marked(self, number: int, label: str) -> int:
        recorder, key = self._stream.recorder, (number, label)
        if key not in recorder.numbers:
            plain = recorder.instructions[number]
            marked = replace(plain, detail=f"{plain.detail} in {label}", stand_in=label)
            recorder.numbers[key] = recorder.add(marked)
        return recorder.numbers[key]


def strided(
    like: Tensor, shape: Sequence[int], strides: Sequence[int], dtype: DType | None = None
) -> Tensor:
    """From the same address. Strides are in bytes."""
    return like._as(layout_of(tuple(shape), tuple(strides), dtype or like.dtype))


def end_of(tensor: Tensor) -> int:
    return tensor.address + (footprint(tensor).span_bytes if tensor.size else 0)


def overlap(a: Tensor, b: Tensor) -> bool:
    return max(a.address, b.address) < min(end_of(a), end_of(b))


def coincide(a: Tensor, b: Tensor) -> bool:
    return (a.address, a.shape, a.strides) == (b.address, b.shape, b.strides)
