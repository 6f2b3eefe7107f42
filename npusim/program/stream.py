"""One core's stream: appends each instruction, and computes its values at once."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import msgspec
import numpy as np

from npusim.base.dtypes import Array, DType, bits_of
from npusim.base.errors import fault, kernel_line
from npusim.base.findings import Finding, Kind, element_range
from npusim.isa.instruction import GARBAGE_BYTE, Instruction, Mode
from npusim.isa.views import Buffer, View, dense
from npusim.program.global_memory import GlobalTensor, Origin
from npusim.program.parcels import Parcel
from npusim.program.program import Block
from npusim.program.recorder import Recorder
from npusim.program.trap import Trap
from npusim.program.unit_flags import UnitFlags
from npusim.program.unknown import UNKNOWN
from npusim.soc import BLOCK_BYTES, CoreKind, Memory

ADVICE = "write those bytes first, give the copy a padding value, or leave those elements out"
ROW_WIDTH = 3  # The instruction's number, its site and its argument.
_GM, _READ = Memory.GM, Mode.READ


class Follower(Protocol):
    """Watches a core's instructions, to tell which bytes are undefined."""

    def forget_all(self) -> None: ...

    def reuse(self, slot: Buffer, site: int) -> None: ...

    def follow(
        self,
        instruction: Instruction,
        site: int,
        tensor: GlobalTensor | None,
        offset: int,
        values: Sequence[Array],
    ) -> None: ...

    def undefined_bits(self, view: View, blocks: int) -> Array: ...

    def origin_of(
        self, instruction: Instruction, site: int, tensor: GlobalTensor | None, offset: int
    ) -> Origin | None: ...


class Stream:
    def __init__(
        self,
        recorder: Recorder,
        block: Block,
        tensors: Mapping[Buffer, GlobalTensor],
        shadow: Callable[[int, str], Follower] | None = None,
        has_peers: bool = False,
    ) -> None:
        self.recorder = recorder
        self.block = block
        self.cells = array("q")
        self.rows = 0
        self.leases = array("q")
        self.look_for_runaway: Callable[[], None] = lambda: None
        self._tensors = recorder.tensors
        self._tensors.update(tensors)
        self._unknown_blocks = 0
        self._kept_arrays: dict[int, list[Array]] = {}  # By instruction, unless it reaches GM.
        self.unit_flags = UnitFlags(recorder)
        self.sent: list[tuple[int, Parcel]] = []
        only_ub = block.kind is CoreKind.VECTOR and not (recorder.soc.cores.coupled or has_peers)
        self.nbytes = recorder.memory_offsets[Memory.L0A] if only_ub else recorder.local_bytes
        self.shadow = shadow(self.nbytes, str(block)) if shadow else None
        self._traps = [
            Trap(value, str(block), lambda site, label: recorder.sites[site].located(label))
            for value in recorder.traps
        ]

    @cached_property
    def memory(self) -> Array:
        """A front end may assign its own, before the first instruction."""
        return np.full(self.nbytes, GARBAGE_BYTE, np.uint8)

    def close(self) -> None:
        """Lets go of the core's memory, since a launch may have thousands of blocks."""
        self.__dict__.pop("memory", None)
        self._kept_arrays.clear()
        self.recorder.numbering.let_go()
        self.shadow, self.look_for_runaway = None, lambda: None

    def append(self, number: int, site: int, argument: int = 0) -> int:
        """Returns the row."""
        recorder = self.recorder
        recorder.rows_left -= 1
        if recorder.rows_left < recorder.next_look:
            recorder.look(self.look_for_runaway)
        self.cells.fromlist([number, site, argument])  # Quicker than extend.
        self.rows += 1
        return self.rows - 1

    def append_pair(self, set_number: int, wait_number: int, site: int) -> None:
        """A set, and the wait for it. Half of the rows of a kernel with queues come this way."""
        recorder = self.recorder
        recorder.rows_left -= 2
        if recorder.rows_left < recorder.next_look:
            recorder.look(self.look_for_runaway)
        self.cells.fromlist([set_number, site, 0, wait_number, site, self.rows])
        self.rows += 2

    def skip(self) -> None:
        """A call on no elements issues nothing, but a loop of them must still meet the limit."""
        recorder = self.recorder
        recorder.rows_left -= 1
        if recorder.rows_left < recorder.next_look:
            recorder.look(self.look_for_runaway)

    def forget_values(self) -> None:
        """What the core holds would differ, had the rounds that are left out run."""
        self._unknown_blocks = (1 << self.nbytes // BLOCK_BYTES) - 1

    def take_slot(self, slot: Buffer, site: int) -> None:
        """What a queue's slot holds from its last use is stale from now on."""
        if self.shadow:
            self.shadow.reuse(slot, site)

    def execute(self, number: int, site: int, address: int, scalars: tuple[Any, ...]) -> Any:
        """Returns what the instruction leaves in a register."""
        instruction = self.recorder.instructions[number]
        if instruction.unit_flag:
            self._append_with_unit_flag(number, site, address)
        else:
            self.append(number, site, address)
        if instruction.check_scalar and scalars[0] is not UNKNOWN:
            instruction.check_scalar(scalars[0])
        unknown = self._unknown_blocks & instruction.read_blocks or (
            scalars and scalars[0] is UNKNOWN
        )
        tensor, writes_gm = None, False
        if gm := instruction.gm:
            tensor, writes_gm = self._tensors[gm.buffer], gm.mode is not _READ
            if writes_gm and unknown:
                tensor.known = False
            unknown = unknown or not tensor.known
        if unknown:
            self._unknown_blocks |= instruction.written_blocks
            return self._send(instruction, site, None) if instruction.peer else UNKNOWN
        if self._unknown_blocks:
            self._unknown_blocks &= ~instruction.filled_blocks
        offset = 0
        if tensor:
            offset = address - tensor.buffer.address
            arrays = self._arrays(instruction, tensor.data(writes_gm), offset)
        elif number in self._kept_arrays:
            arrays = self._kept_arrays[number]
        else:
            arrays = self._kept_arrays[number] = self._arrays(instruction, None, 0)
        watches = self._traps and self._watch(instruction, site, arrays, scalars, tensor, offset)
        if self.shadow:
            values = [*arrays, *scalars] if instruction.effect.spreads_by_scalars else arrays
            self.shadow.follow(instruction, site, tensor, offset, values)
        result = instruction.effect.compute(*arrays, *scalars)
        if watches:
            for after in watches:
                after()
        return self._send(instruction, site, arrays[0].copy()) if instruction.peer else result

    def _watch(
        self,
        instruction: Instruction,
        site: int,
        arrays: Sequence[Array],
        scalars: Sequence[Any],
        tensor: GlobalTensor | None,
        offset: int,
    ) -> list[Callable[[], None]]:
        def undefined(view: View) -> Array | None:
            if tensor and view.memory is _GM:
                memory = tensor.shadow() if tensor.may_be_undefined else None
                shape, bits = view.shape, bits_of(view.dtype)
                return (
                    None
                    if memory is None
                    else np.ndarray(shape, bits, memory, offset, view.strides)
                )
            blocks = instruction.read_blocks | instruction.written_blocks
            return self.shadow.undefined_bits(view, blocks) if self.shadow else None

        return [x.watch(instruction, site, arrays, scalars, undefined, offset) for x in self._traps]

    def peek(self, buffer: Buffer, addresses: Array, dtype: DType) -> Array:
        """A masked copy of the elements at those addresses. Nothing records the look."""
        starts = (
            addresses - buffer.address if buffer.memory is _GM else addresses + buffer.memory_offset
        )
        at = starts[..., None] + np.arange(dtype.itemsize)
        hidden: Array = np.zeros(at.shape, np.bool_)
        if buffer.memory is _GM:
            tensor = self._tensors[buffer]
            if not tensor.known:
                return np.ma.masked_array(np.zeros(starts.shape, dtype), True)
            memory = tensor.data()
            if tensor.may_be_undefined:
                hidden = tensor.shadow()[at] != 0
        else:
            memory, blocks = self.memory, self.nbytes // BLOCK_BYTES
            unknown = np.frombuffer(self._unknown_blocks.to_bytes(blocks // 8 + 1, "little"), "u1")
            hidden = np.unpackbits(unknown, bitorder="little")[at // BLOCK_BYTES] != 0
            if self.shadow:
                whole = View(buffer, -buffer.memory_offset, dense((self.nbytes,), memory.dtype))
                hidden |= self.shadow.undefined_bits(whole, (1 << blocks) - 1)[at] != 0
        return np.ma.masked_array(memory[at].view(dtype)[..., 0], hidden.any(axis=-1))

    def _send(self, copy: Instruction, site: int, values: Array | None) -> None:
        assert copy.peer
        if not copy.transfer or copy.peer.mode is _READ:
            message = f"{copy.peer.buffer.name!r} is in another core, where only a copy can write"
            raise fault(Kind.OPERAND, message, buffer=copy.peer.buffer.name)
        undefined = None
        if self.shadow and values is not None:
            bits = self.shadow.undefined_bits(copy.operands[0], copy.written_blocks)
            undefined = bits.copy() if bits.any() else None
        self.sent.append((copy.peer.buffer.peer or 0, Parcel(copy, site, values, undefined)))

    def receive(self, parcel: Parcel) -> None:
        """Takes no row: the copy is in its sender's stream."""
        arrival = parcel.as_instruction()
        if parcel.values is None:
            self._unknown_blocks |= arrival.written_blocks
            return
        self._unknown_blocks &= ~arrival.filled_blocks
        arrays = self._arrays(arrival, None, 0)
        if self.shadow:
            self.shadow.follow(arrival, parcel.site, None, 0, arrays)
        arrays[0][...] = parcel.values

    def _append_with_unit_flag(self, number: int, site: int, address: int) -> None:
        work = self.recorder.instructions[number]
        if wait := self.unit_flags.wait_before(work):
            self.append(wait[0], site, wait[1])
        row = self.append(number, site, address)
        if (handing := self.unit_flags.set_after(work, row + 1)) is not None:
            self.append(handing, site)

    def read(self, number: int, site: int, address: int) -> Any:
        """Appends a scalar read, and returns its value."""
        if not self.was_read(number, site, address, self.report):
            return UNKNOWN
        instruction = self.recorder.instructions[number]
        tensor = self._tensors[instruction.gm.buffer] if instruction.gm else None
        offset = address - tensor.buffer.address if tensor else 0
        return self._arrays(instruction, tensor.data() if tensor else None, offset)[0][()]

    def was_read(
        self, number: int, site: int, address: int, if_undefined: Callable[[Finding], None]
    ) -> bool:
        """Appends scalar reads that the caller makes. Returns whether their values are known."""
        self.append(number, site, address)
        instruction = self.recorder.instructions[number]
        tensor = self._tensors[instruction.gm.buffer] if instruction.gm else None
        if not tensor.known if tensor else self._unknown_blocks & instruction.read_blocks:
            return False
        offset = address - tensor.buffer.address if tensor else 0
        if self.shadow and (origin := self.shadow.origin_of(instruction, site, tensor, offset)):
            (use,) = instruction.accesses
            start = use.address + address - use.buffer.address
            first, last = (
                at // use.itemsize for at in (start, start + use.footprint.span_bytes - 1)
            )
            places = [kernel_line(f"{self.block} reads it")]
            if origin.site != site:
                places.append(self.recorder.sites[origin.site].located(origin.story))
            which = "one of " * (first < last) + element_range(first, last)
            message = f"{which} of {use.buffer.name!r} is undefined, and steers the kernel"
            details: dict[str, Any] = {"buffer": use.buffer.name, "elements": (first, last)}
            if_undefined(Finding(Kind.UNDEFINED, message, tuple(places), ADVICE, **details))
        return True

    def _arrays(self, instruction: Instruction, outside: Array | None, offset: int) -> list[Array]:
        arrays: list[Array] = []
        for view in instruction.operands:
            buffer, layout = view._buffer, view._layout
            if buffer.memory is _GM:
                memory, start = outside, offset
            else:
                memory, start = self.memory, buffer.memory_offset + view._address
            arrays.append(np.ndarray(layout.shape, layout.dtype, memory, start, layout.strides))
        return arrays

    def report(self, finding: Finding) -> None:
        self.recorder.report(msgspec.structs.replace(finding, cores=(str(self.block),)))

    def warn(self, finding: Finding) -> None:
        self.recorder.warn(msgspec.structs.replace(finding, cores=(str(self.block),)))
