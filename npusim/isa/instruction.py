"""One distinct instruction. A stream is a list of references to these."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.findings import Location
from npusim.isa.views import Buffer, Footprint, View, block_sets, footprint
from npusim.soc import Memory, Pipe

PIPES = tuple(Pipe)
S_LANE = PIPES.index(Pipe.S)
GARBAGE_BYTE = 0xCD  # What undefined memory holds: a number in every type, and never 0.

Spread: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], object]
"""Carries undefinedness to the results, given the operands' shadows and their values.

A shadow has the shape of its operand, and a bit set for each undefined bit.
"""

Registers: TypeAlias = Sequence[tuple[Array, Array | None]]
"""The values of some registers and their shadows, with a row for each of several like steps."""
StepWatcher: TypeAlias = Callable[[str, Callable[[int, str], Location], Registers, Registers], None]
"""Told the opcode of some steps, how to cite the line of a row, and their sources and results."""


class Role(StrEnum):
    WORK = "work"
    SET = "set"
    WAIT = "wait"
    BARRIER = "barrier"
    DRAIN = "drain"
    CROSS_SET = "cross-set"
    CROSS_WAIT = "cross-wait"


class Mode(StrEnum):
    READ = "read"
    WRITE = "write"
    ATOMIC = "atomic"


class Caching(StrEnum):
    """What an instruction leaves in the scalar unit's cache of global memory."""

    NONE = "none"  # It goes round the cache, as all copies do.
    KEEPS = "keeps"
    FLUSHES = "flushes"  # It ends by writing its line back and dropping it.
    FLUSHES_ALL = "flushes all"


class UnitFlag(IntEnum):
    """How `mmad` and `fixpipe` use the flags in L0C. With either, each waits for its turn."""

    OFF = 0
    KEEPS = 2
    HANDS_OVER = 3


class Access(NamedTuple):
    """In global memory, `address` is 0: each use of the instruction brings its own."""

    mode: Mode
    buffer: Buffer
    address: int
    footprint: Footprint
    itemsize: int
    update: str = ""  # How an atomic access combines: add, max or min.


def access(mode: Mode, view: View, update: str = "") -> Access:
    address = 0 if view.memory is Memory.GM else view.address
    return Access(mode, view._buffer, address, footprint(view), view.dtype.itemsize, update)


class Transfer(NamedTuple):
    """What a copy moves. `charged_bytes` includes the price of awkward bursts."""

    path: str
    nbytes: int
    charged_bytes: int
    bursts: int
    misaligned: bool = False
    uses_l2: bool = True


class Walk(NamedTuple):
    """How one operand steps through UB. All four are in blocks."""

    start: int
    blocks: int
    block_stride: int
    repeat_stride: int


class Sweep(NamedTuple):
    """What vector `instructions` ask of UB's banks. The destination's walk comes first.

    Conflicts cost nothing while the unit is busy anyway: for `hidden_cycles`, or for as long as
    the banks take over the sweeps `beside` it, in the same register function.
    """

    walks: tuple[Walk, ...]
    instructions: int
    repeats: int
    hidden_cycles: int
    beside: tuple["Sweep", ...] = ()


def mark(shadow: Array, undefined: Array | bool) -> None:
    """Makes whole elements undefined, or defined."""
    np.multiply(undefined, shadow.dtype.type(256**shadow.itemsize - 1), out=shadow)


def garbage(dtype: DType) -> Array:
    return np.full(dtype.itemsize, GARBAGE_BYTE, np.uint8).view(dtype).reshape(())


def spread_by_element(shadows: Sequence[Array], _: Sequence[Array]) -> None:
    undefined: Array | bool = False
    for source in shadows[1:]:
        undefined = undefined | (source != 0)
    mark(shadows[0], undefined)


def assign(out: Array, values: Array) -> None:
    out[...] = values


def spread_unchanged(shadows: Sequence[Array], _: Sequence[Array]) -> None:
    shadows[0][...] = shadows[1]


def _nothing(*_: object) -> None:
    """The values of an instruction that only takes time or synchronises."""


class Effect(NamedTuple):
    """What an instruction does to memory.

    `compute` takes an array for each result and each source, and then any scalars. It returns
    what the instruction leaves in a register, if anything.
    `leaves_undefined` says that some of the results are undefined whatever the sources hold.
    With `spreads_by_scalars`, `spread` finds the scalars after the values.
    """

    results: tuple[View, ...] = ()
    sources: tuple[View, ...] = ()
    compute: Callable[..., object] = _nothing
    spread: Spread = spread_by_element
    leaves_undefined: bool = False
    spreads_by_scalars: bool = False

    @property
    def operands(self) -> tuple[View, ...]:
        return self.results + self.sources

    def accesses(self, update: str = "") -> tuple[Access, ...]:
        """With an `update`, the writes are atomic."""
        writes = (
            access(Mode.ATOMIC if update else Mode.WRITE, view, update) for view in self.results
        )
        return (*writes, *(access(Mode.READ, view) for view in self.sources))


def spoiling(effect: Effect, scratch: View) -> Effect:
    """The same, but it also leaves `scratch` undefined wherever its own results do not lie."""
    count = len(effect.results)

    def around(run: Callable[..., object], filler: Array) -> Callable[..., object]:
        def wrapped(spoilt: Array, *arrays: Array) -> object:
            results = [np.empty_like(each) for each in arrays[:count]]
            left = run(*results, *arrays[count:])
            spoilt[...] = filler
            for out, result in zip(arrays, results, strict=False):
                out[...] = result
            return left

        return wrapped

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        undefined = ~np.zeros((), shadows[0].dtype)
        around(lambda *own: effect.spread(own, values[1:]), undefined)(*shadows)

    compute = around(effect.compute, garbage(scratch.dtype))
    return Effect((scratch, *effect.results), effect.sources, compute, spread, True)


def chained(effects: Sequence[Effect]) -> Effect:
    """Several effects, one after another."""
    if len(effects) == 1:
        return effects[0]
    results = tuple(view for effect in effects for view in effect.results)
    sources = tuple(view for effect in effects for view in effect.sources)
    result_at, source_at = itertools.count(), itertools.count(len(results))
    places = [
        [*(next(result_at) for _ in effect.results), *(next(source_at) for _ in effect.sources)]
        for effect in effects
    ]

    def compute(*arguments: Array) -> None:
        scalars = arguments[len(results) + len(sources) :]
        for effect, own in zip(effects, places, strict=True):
            effect.compute(*(arguments[at] for at in own), *scalars)

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        for effect, own in zip(effects, places, strict=True):
            effect.spread([shadows[at] for at in own], [values[at] for at in own])

    return Effect(results, sources, compute, spread, any(each.leaves_undefined for each in effects))


@dataclass(slots=True, eq=False)
class Instruction:
    """`count` machine instructions, which hold `pipe` for `cycles` in all.

    The results are complete `latency_cycles` later. `startup_cycles` are part of `cycles`; waiting
    for banks or for shared memory is not. `in_order` says that it sees the results of all earlier
    work on its pipe. `accesses` follow from the effect, unless they are given. A wait ends
    `overlap_cycles` before its set does, and work can spend them while earlier work still runs.
    """

    name: str
    pipe: Pipe
    role: Role = Role.WORK
    detail: str = ""
    count: int = 1
    issue_cycles: int = 0
    cycles: int = 0
    miss_cycles: int = 0  # The least for which a load holds its pipe if none of it is in L2.
    latency_cycles: int = 0
    startup_cycles: int = 0
    repeats: int = 0
    passes: int = 1  # With several, no result is ready before all sources have been read.
    slot_cycles: float = 0
    flops: int = 0
    in_order: bool = True
    caching: Caching = Caching.NONE
    unit_flag: UnitFlag = UnitFlag.OFF
    overlap_cycles: int = 0
    stand_in: str = ""  # The library function that it is a step of.
    assumed: str = ""  # The key of the figure that sets its time, if no source gives that.
    transfer: Transfer | None = None
    sweep: Sweep | None = None
    accesses: tuple[Access, ...] = ()
    effect: Effect = field(default_factory=Effect)
    check_scalar: Callable[[Any], None] | None = None  # Each use brings a scalar of its own.
    # Shows a register function's steps, given its arguments and shadows. It changes neither.
    look_inside: Callable[[Sequence[Array], Sequence[Any], StepWatcher], None] | None = None
    has_fixed_routes: bool = False  # Of a register function: no data decides where a lane goes.

    # Derived, for the hot paths. Blocks are sets of 32 B blocks of the core, a bit for each.
    lane: int = field(init=False)
    operands: tuple[View, ...] = field(init=False)
    gm: Access | None = field(init=False)
    peer: Access | None = field(init=False)
    read_blocks: int = field(init=False)
    written_blocks: int = field(init=False)
    filled_blocks: int = field(init=False)
    touched_blocks: int = field(init=False)
    inspected_blocks: int = field(init=False)  # Those whose old content matters.

    def __post_init__(self) -> None:
        self.lane = PIPES.index(self.pipe)
        self.operands = self.effect.operands
        self.accesses = self.accesses or self.effect.accesses()
        self.gm = self.peer = None
        self.read_blocks = self.written_blocks = self.filled_blocks = 0
        for use in self.accesses:
            if use.buffer.memory is Memory.GM:
                self.gm = use
                continue
            if use.buffer.peer is not None:
                self.peer = use
            touched, filled = block_sets(use.buffer, use.address, use.footprint)
            if use.mode is Mode.READ:
                self.read_blocks |= touched
            else:
                self.written_blocks |= touched
                self.filled_blocks |= filled
        self.touched_blocks = self.read_blocks | self.written_blocks
        self.inspected_blocks = self.read_blocks | self.written_blocks ^ self.filled_blocks
