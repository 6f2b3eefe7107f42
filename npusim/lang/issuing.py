"""Turns a call on tensors into instructions, and remembers each distinct one."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from npusim.base.errors import KernelError, fault, kernel_line
from npusim.base.findings import Finding, Kind
from npusim.isa.instruction import Instruction
from npusim.lang.lowering.shapes import InPartsError
from npusim.lang.tensor import Tensor
from npusim.program.recorder import NOTHING
from npusim.program.stream import Stream
from npusim.soc import Memory

Builder: TypeAlias = Callable[..., Instruction | None]
_GM = Memory.GM


class Issuer:
    def __init__(self, stream: Stream) -> None:
        self.recorder = stream.recorder
        self.execute = stream.execute
        self._skip = stream.skip
        self._align_bytes = stream.recorder.soc.bursts.align_bytes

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
                elif lease := tensor._lease:
                    if lease.freed_at is not None:
                        raise self.used_after_free(tensor, lease.freed_at)
                    key += (buffer, tensor._layout, tensor._address, lease.frame)
                else:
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
    ) -> Any:
        """Returns what the instruction leaves in a register."""
        try:
            number, address = self.prepare(build, tensors, options)
        except InPartsError as call:
            for part in call.parts:
                self.issue(build, site, part, options, scalars)
            return None
        if number != NOTHING:
            return self.execute(number, site, address, scalars)
        self._skip()
        return None

    def used_after_free(self, tensor: Tensor, freed_at: int) -> KernelError:
        places = kernel_line("used here"), self.recorder.sites[freed_at].located("freed here")
        message = f"a slot of queue {tensor.name!r} is used after it was freed"
        fix = "free it after its last use; `store` frees it too"
        return KernelError(Finding(Kind.QUEUE, message, places, fix, buffer=tensor.name))
