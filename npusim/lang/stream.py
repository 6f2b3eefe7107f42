"""One core's stream: appends each instruction, and computes its values at once."""

from array import array
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import msgspec
import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import KernelError, fault, kernel_line
from npusim.base.findings import Finding, Kind
from npusim.isa.copies import GARBAGE_BYTE
from npusim.isa.instruction import Instruction, Mode
from npusim.isa.program import Block
from npusim.isa.views import Buffer
from npusim.lang.global_memory import GlobalTensor
from npusim.lang.recorder import NOTHING, Recorder
from npusim.lang.tensor import Tensor
from npusim.lang.undefined import ADVICE, Shadow
from npusim.lang.unknown import UNKNOWN
from npusim.soc import CoreKind, Memory

Builder: TypeAlias = Callable[..., Instruction | None]
ROW_WIDTH = 3  # The instruction's number, its site and its argument.
_GM, _READ = Memory.GM, Mode.READ


class Stream:
    def __init__(
        self, recorder: Recorder, block: Block, tensors: Mapping[Buffer, GlobalTensor]
    ) -> None:
        self.recorder = recorder
        self.block = block
        self.cells = array("q")
        self.rows = 0
        self.leases = array("q")
        self._tensors = tensors
        self._align_bytes = recorder.soc.bursts.align_bytes
        self._unknown_blocks = 0
        only_ub = block.kind is CoreKind.VECTOR and not recorder.soc.cores.coupled
        self._nbytes = recorder.memory_offsets[Memory.L0A] if only_ub else recorder.local_bytes
        self.shadow = Shadow(self._nbytes, str(block)) if recorder.tracks_undefined else None

    @cached_property
    def _memory(self) -> Array:
        return np.full(self._nbytes, GARBAGE_BYTE, np.uint8)

    def close(self) -> None:
        """Lets go of the core's memory, since a launch may have thousands of blocks."""
        self.__dict__.pop("_memory", None)
        self.shadow = None

    def append(self, number: int, site: int, argument: int = 0) -> int:
        """Returns the row."""
        recorder = self.recorder
        recorder.rows_left -= 1
        if recorder.rows_left < 0:
            raise recorder.too_long()
        self.cells.fromlist([number, site, argument])  # Quicker than extend.
        self.rows += 1
        return self.rows - 1

    def prepare(
        self, build: Builder, tensors: tuple[Tensor, ...], options: tuple[Hashable, ...] = ()
    ) -> tuple[int, int]:
        """The instruction's number, and its address in global memory."""
        key: tuple[Hashable, ...] = (build, options)
        address = 0
        try:
            for tensor in tensors:
                buffer = tensor._buffer
                if buffer.memory is _GM:
                    address = tensor._address
                    key += (buffer, tensor._layout, address % self._align_bytes == 0)
                else:
                    if tensor._lease and tensor._lease.freed_at is not None:
                        raise self.used_after_free(tensor, tensor._lease.freed_at)
                    key += (buffer, tensor._layout, tensor._address)
        except AttributeError:
            message = f"an operand is a {type(tensor).__name__}, where a tensor is needed"
            fix = "pass arrays to the launch; for a number use a scalar form, such as adds"
            raise fault(Kind.OPERAND, message, fix) from None
        recorder = self.recorder
        number = recorder.numbers.get(key)
        if number is None:
            number = recorder.numbers[key] = recorder.add(build(recorder.soc, *tensors, *options))
        return number, address

    def issue(
        self,
        build: Builder,
        site: int,
        tensors: tuple[Tensor, ...],
        options: tuple[Hashable, ...] = (),
        scalars: tuple[Any, ...] = (),
    ) -> None:
        number, address = self.prepare(build, tensors, options)
        if number != NOTHING:
            self.execute(number, site, address, scalars)

    def execute(self, number: int, site: int, address: int, scalars: tuple[Any, ...]) -> None:
        self.append(number, site, address)
        instruction = self.recorder.instructions[number]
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
            return
        self._unknown_blocks &= ~instruction.filled_blocks
        offset = address - tensor.buffer.address if tensor else 0
        arrays = self._arrays(instruction, tensor.data(writes_gm) if tensor else None, offset)
        if self.shadow:
            self.shadow.follow(instruction, site, tensor, offset, arrays)
        instruction.compute(*arrays, *scalars)

    def read(self, number: int, site: int, address: int) -> Any:
        """Appends a scalar read, and returns its value."""
        self.append(number, site, address)
        instruction = self.recorder.instructions[number]
        tensor = self._tensors[instruction.gm.buffer] if instruction.gm else None
        if not tensor.known if tensor else self._unknown_blocks & instruction.read_blocks:
            return UNKNOWN
        offset = address - tensor.buffer.address if tensor else 0
        if self.shadow and (origin := self.shadow.origin_of(instruction, site, tensor, offset)):
            (use,) = instruction.accesses
            index = (use.address + address - use.buffer.address) // use.itemsize
            places = [kernel_line(f"{self.block} reads it")]
            if origin.site != site:
                places.append(self.recorder.site(origin.site).located(origin.story))
            message = f"element {index} of {use.buffer.name!r} is undefined, and steers the kernel"
            details: dict[str, Any] = {"buffer": use.buffer.name, "elements": (index, index)}
            self.report(Finding(Kind.UNDEFINED, message, tuple(places), ADVICE, **details))
        return self._arrays(instruction, tensor.data() if tensor else None, offset)[0][()]

    def _arrays(self, instruction: Instruction, outside: Array | None, offset: int) -> list[Array]:
        arrays: list[Array] = []
        for view in instruction.operands:
            buffer, layout = view._buffer, view._layout
            if buffer.memory is _GM:
                memory, start = outside, offset
            else:
                memory, start = self._memory, buffer.memory_offset + view._address
            arrays.append(np.ndarray(layout.shape, layout.dtype, memory, start, layout.strides))
        return arrays

    def report(self, finding: Finding) -> None:
        self.recorder.report(msgspec.structs.replace(finding, cores=(str(self.block),)))

    def used_after_free(self, tensor: Tensor, freed_at: int) -> KernelError:
        places = kernel_line("used here"), self.recorder.site(freed_at).located("freed here")
        message = f"a slot of queue {tensor.name!r} is used after it was freed"
        fix = "free it after its last use; `store` frees it too"
        return KernelError(Finding(Kind.QUEUE, message, places, fix, buffer=tensor.name))
