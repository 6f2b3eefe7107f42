"""What one core's records share: its buffers, flags and registers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from npusim.ascendc.context import Context
from npusim.ascendc.decoding.chips import naming_other_chips
from npusim.ascendc.decoding.places import Places
from npusim.base.dtypes import Array, DType, is_float
from npusim.base.errors import kernel_line
from npusim.base.findings import Finding, Kind
from npusim.isa import control
from npusim.isa.instruction import Instruction, Mode, spoiling
from npusim.isa.machine import Atomic, Form, Operand, Switch
from npusim.isa.rules import require_memory, window
from npusim.isa.views import Axis, round_up
from npusim.lang.allocator import Allocator
from npusim.program.flags import Flag, Flags
from npusim.program.parcels import require_peer
from npusim.program.recorder import NOTHING
from npusim.soc import BLOCK_BYTES, CoreKind, Memory, Pipe

Fields: TypeAlias = tuple[int, ...]
Decode: TypeAlias = Callable[["Core", str, int, Fields], int | None]
"""Takes the core, the call's name, its site and its fields, and gives the answer if it has one."""
_F = TypeVar("_F")

WORD = 2**64 - 1
EVERY_LANE = 2**128 - 1


class Table(dict[str, _F]):
    """A function for each name of a call."""

    def named(self, *names: str) -> Callable[[_F], _F]:
        def register(function: _F) -> _F:
            self.update(dict.fromkeys(names, function))
            return function

        return register


class Calls(Table[Decode]):
    pass


class Saturation(NamedTuple):
    """The control register's switches. Until a kernel chooses for floats, only their casts do."""

    floats: bool | None = None
    integers: bool = False
    integer_casts: bool = True

    def switches(self, dtype: DType) -> tuple[Switch, ...]:
        return (Switch.SATURATE,) * bool(self.floats if is_float(dtype) else self.integers)

    def in_casts_to(self, dtype: DType) -> bool:
        return self.floats is not False if is_float(dtype) else self.integer_casts


class Scratch(NamedTuple):
    """Elements in which a routine of the vendor's leaves its partial results."""

    start: Operand
    count: int  # type: ignore[assignment]


class Doubt(NamedTuple):
    """A warning, before it has a line."""

    kind: Kind
    message: str
    fix: str = ""
    buffer: str | None = None


Numbered: TypeAlias = tuple[int, tuple[Doubt, ...]]
"""An instruction's number, and what is doubtful about it."""

TIME_MAY_BE_WRONG = Doubt(
    Kind.UNKNOWN,
    "a timing-only run does not have this value, so the time may be wrong",
    "if the kernel's steps depend on it, run with values",
)


class Core:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.stream = context.stream
        self.recorder = context.stream.recorder
        self.soc = self.recorder.soc
        self.flags = Flags(self.stream)
        self.places = Places(context)
        self.has_vector = self.stream.block.kind is not CoreKind.CUBE or self.soc.cores.coupled
        self.has_cube = self.stream.block.kind is not CoreKind.VECTOR or self.soc.cores.coupled
        self.plans: dict[Hashable, Any] = self.recorder.plans
        """What calls were decoded to, for all cores of the launch."""

        self.long_comparisons: set[int] = self.plans.setdefault("long comparisons", set())
        """Where Compare has put the bits of more than one repeat."""

        self.allocator = Allocator(self.recorder)
        self.queue_flags: dict[Fields, Flag] = {}
        self.ready: dict[int, Flag] = {}
        self.freed: dict[int, Flag] = {}
        """The flags that EnQue and FreeTensor have raised, by their slot's place."""
        self.leases: dict[int, tuple[int, int]] = {}
        """The number of each slot that is in use, and the row at which it was taken."""

        self.mask = EVERY_LANE
        self.counting: int | None = None
        """The site that set the counter mode, while that holds."""
        self.atomic: Atomic | None = None
        self.atomic_dtype: DType | None = None
        self.atomic_site = 0
        self.saturation = Saturation()
        self.copy_loops: dict[Memory, tuple[Axis, ...]] = {}
        """The loop mode, by the memory that a copy writes."""
        self.loops_site = 0
        self.padding: int | None = None
        self.results: dict[str, Any] = {}
        """What instructions have left in registers, by the call that reads it."""

        self.step_words: list[Fields] = []
        self.scalar_words: list[int] = []
        """The parts of the register function that is on its way."""

        self.locked: dict[int, tuple[Pipe, int]] = {}
        """The pipe and the site that hold each mutex."""
        self.unlocked: dict[int, dict[Pipe, int]] = defaultdict(dict)
        """For each mutex, the row at which each pipe last let go of it."""

        self.forward: Callable[[str, int, Fields], None] | None = None
        """Has the cube core make a copy into L1, once a vector core has a Matmul object."""

        self.dirty_lines: set[int] = set()
        self.heard: Counter[Hashable] = Counter()
        """How many of the signals on each topic this core has taken."""

    def number(self, form: Form, scratch: Scratch | None = None) -> Numbered:
        key: Any = type(form), form, scratch
        if key not in self.plans:
            instruction = naming_other_chips(self.soc, form)
            if instruction and scratch and scratch.count:
                start, count = scratch
                require_memory(instruction.name, start, Memory.UB)
                used = window(self.soc, start, start.address, [count], [start.dtype.itemsize])
                instruction = replace(
                    instruction, effect=spoiling(instruction.effect, used), accesses=()
                )
            self.plans[key] = self.add(instruction)
        found: Numbered = self.plans[key]
        return found

    def add(self, instruction: Instruction | None) -> Numbered:
        return self.recorder.add(instruction), _overruns(instruction) if instruction else ()

    def run(self, number: int, site: int, address: int, scalars: tuple[Any, ...]) -> Any:
        if number == NOTHING:
            return self.stream.skip()
        return self.stream.execute(number, site, address, scalars)

    def in_ub(self, start: Operand, count: int) -> Array:
        """As many of those elements as lie in UB. Looking is no instruction."""
        offset, size = self.recorder.memory_offsets[Memory.UB], start.dtype.itemsize
        ub = self.stream.memory[offset : offset + self.soc.memories[Memory.UB].bytes]
        part = ub[max(0, start.address) :][: max(0, count) * size]
        return part[: len(part) - len(part) % size].view(start.dtype)

    def charge(self, site: int, operations: int = 1) -> None:
        """For a call that only the scalar unit works on."""
        self.stream.append(self.recorder.number(control.scalar_ops, operations), site)

    def warn(self, doubt: Doubt, site: int | None = None) -> None:
        place = kernel_line() if site is None else self.recorder.sites[site].located("")
        kind, message, fix, buffer = doubt
        self.stream.warn(Finding(kind, message, (place,), fix, buffer=buffer))

    def skips(self, name: str) -> None:
        """A mixed kernel's source runs on both kinds of core."""
        lacks, test = ("cube", "AIC") if self.has_vector else ("UB", "AIV")
        message = f"a {self.stream.block.kind} core has no {lacks}, so it skips {name}"
        self.warn(Doubt(Kind.UNSUPPORTED, message, f"put it under `if ASCEND_IS_{test}`"))

    def in_peer(self, operand: Operand, peer: int = 0) -> Operand:
        """The same place in a core of the other kind, if copies go there and cores are apart."""
        if self.soc.cores.coupled or "UB_L1" not in self.soc.paths:
            return operand
        require_peer(self.context.meetings.blocks, self.stream.block, peer)
        own = operand.buffer
        theirs = self.recorder.buffer(own.name, own.memory, own.address, own.nbytes, own.slot, peer)
        return operand._replace(buffer=theirs)

    def finish(self) -> None:
        self.flags.finish()
        if self.counting is not None:
            message = "the mask is left in counter mode, which the next kernel may inherit"
            self.warn(Doubt(Kind.OPERAND, message, "call SetMaskNorm after its use"), self.counting)
        for mutex, (pipe, site) in self.locked.items():
            message = f"{pipe} never unlocks mutex {mutex}, which would leak into the next kernel"
            self.warn(Doubt(Kind.FLAG, message, "call Unlock once for every Lock"), site)
        if self.copy_loops:
            message = "copies are left in loop mode, which the next kernel may inherit"
            self.warn(Doubt(Kind.OPERAND, message, "call ResetLoopModePara"), self.loops_site)
        if self.atomic:
            message = "stores are left atomic, which the next kernel may inherit"
            fix = "call DisableDmaAtomic after the last atomic store"
            self.warn(Doubt(Kind.OPERAND, message, fix), self.atomic_site)


def _overruns(instruction: Instruction) -> tuple[Doubt, ...]:
    """The chip knows nothing of buffers, so leaving one only may be a mistake."""
    found = []
    for use in instruction.accesses:
        buffer = use.buffer
        first = use.address - buffer.address
        end, room = first + use.footprint.span_bytes, round_up(buffer.nbytes, BLOCK_BYTES)
        if buffer.memory is not Memory.GM and (first < 0 or end > room):
            message = (
                f"{instruction.name} {'reads' if use.mode is Mode.READ else 'writes'} bytes "
                f"{first:,} to {end - 1:,} of {buffer.name!r}, which has {buffer.nbytes:,} B"
            )
            fix = "check the offset, the count and the strides, or enlarge the buffer"
            found.append(Doubt(Kind.RANGE, message, fix, buffer.name))
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=1 << 12)
def from_bits(bits: int, dtype: DType) -> Any:
    return np.frombuffer(bits.to_bytes(8, "little", signed=bits < 0), dtype, 1)[0]


def to_bits(value: Any) -> int:
    return int.from_bytes(np.asarray(value).tobytes(), "little", signed=value.itemsize == 8)
