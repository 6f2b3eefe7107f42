"""The buffers that records speak of, named after the user's source."""

import linecache
import re

from npusim.ascendc.context import MEMORIES, Context
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import NAMES, DType, as_dtype
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.views import Buffer
from npusim.soc import BLOCK_BYTES, Memory

# As in records.h. Any other place is the number of a text that describes a buffer.
NOWHERE, IN_GM, IN_GM_PAST_L2, ANYWHERE_IN_UB, COMPARISON = range(-1, -6, -1)

_NAMING = re.compile(
    r"Init(?:Buffer|BufHandle)\s*(?:<[^()]*>)?\(\s*(?:this->)?([\w.\[\]]+)"
    r"|PopStackBuffer[^(]*\(\s*(\w+)"
    r"|([\w\[\]]+)\s*=[^;]*(?:Alloc|LocalTensor)\b"
    r"|LocalTensor<[^;(]*>\s+(\w+)\s*[({]"
)
_LONGEST_CALL_LINES = 4
# The types that copies move as bytes, and their formats in the cube.
FORMAT_NAMES = {
    "int4": "int4",
    "fp4x2_e1m2_t": "float4_e1m2",
    "fp4x2_e2m1_t": "float4_e2m1",
    "fp8_e8m0_t": "float8_e8m0",
    "hifloat8_t": "hifloat8",
}


class Places:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._recorder = context.stream.recorder
        self._buffers: dict[int, Buffer] = {}
        self.declared: dict[int, Buffer] = {}
        """Those that InitBuffer and Alloc have made since the last Reset."""
        self.unfit: dict[int, KernelError] = {}

    def refuse(self, place: int, error: KernelError) -> None:
        """Any use of that buffer raises the error."""
        del self._buffers[place]
        self.unfit[place] = error

    def buffer(self, place: int, address: int = 0) -> Buffer:
        if buffer := self._buffers.get(place):
            return buffer
        if place in self.unfit:
            raise self.unfit[place]
        if place == NOWHERE:
            fix = "take it from AllocTensor, DeQue, Get or Alloc first"
            raise fault(Kind.OPERAND, "a LocalTensor here was never given any memory", fix)
        ub_bytes = self._recorder.soc.memories[Memory.UB].bytes
        if place == ANYWHERE_IN_UB:
            for buffer in self.declared.values():
                if buffer.memory is Memory.UB and 0 <= address - buffer.address < buffer.nbytes:
                    return buffer
            return self.whole(Memory.UB)
        if place == COMPARISON:
            # Instructions take only memory, so the last block of UB's reserve stands in for it.
            return self._recorder.buffer("CMPMASK", Memory.UB, ub_bytes - BLOCK_BYTES, BLOCK_BYTES)
        site, memory, start, nbytes, slot = map(int, self._context.texts[place].split())
        name = _name_at(*self._recorder.sites[self._context.site(site)][:2])
        buffer = self._buffers[place] = self._recorder.buffer(
            name, MEMORIES[memory], start, nbytes, None if slot < 0 else slot
        )
        return buffer

    def top(self) -> int:
        """Where the last of the buffers ends that records have named in UB."""
        in_ub = (each for each in self._buffers.values() if each.memory is Memory.UB)
        return max((each.address + each.nbytes for each in in_ub), default=0)

    def whole(self, memory: Memory) -> Buffer:
        """For a memory that a call uses without naming a tensor in it."""
        return self._recorder.buffer(
            memory.value, memory, 0, self._recorder.soc.memories[memory].bytes
        )

    def format(self, text: int) -> str:
        return FORMAT_NAMES.get(self._context.texts[text], "")

    def stored_as(self, text: int) -> DType:
        return as_dtype("uint8") if self.format(text) else self.dtype(text)

    def operand(self, place: int, address: int, dtype: DType, *strides: int) -> Operand:
        buffer = self.buffer(place, address)
        return Operand(buffer, buffer.address if place == COMPARISON else address, dtype, *strides)

    def dtype(self, text: int) -> DType:
        """Pairs of int4 count as bytes."""
        name = self._context.texts[text]
        if name not in (*NAMES, "int4"):
            raise lacked(f"tensors of {name}")
        return as_dtype("uint8" if name == "int4" else name)


def _name_at(file: str, line: int) -> str:
    """Compilers cite the first line of a call that takes several, or the last."""
    own = linecache.getline(file, line)
    before = ""
    for earlier in range(line - 1, max(0, line - _LONGEST_CALL_LINES), -1):
        before = linecache.getline(file, earlier) + before
    after = "".join(linecache.getline(file, line + at) for at in range(1, _LONGEST_CALL_LINES))
    statement = re.split(r"[;{}]\s*\n", before)[-1] + own + after
    named = _NAMING.search(own) or _NAMING.search(statement.partition(";")[0])
    return next(filter(None, named.groups())) if named else f"buffer of line {line}"
