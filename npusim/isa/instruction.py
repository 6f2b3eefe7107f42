"""One distinct instruction. A stream is a list of references to these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.views import Buffer, Footprint, View, block_sets, footprint
from npusim.soc import Memory, Pipe

PIPES = tuple(Pipe)
S_LANE = PIPES.index(Pipe.S)

Spread: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], object]
"""Carries undefinedness to the destination, given the operands' shadows and their values.

A shadow has the shape of its operand, and a bit set for each undefined bit.
"""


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


class Access(NamedTuple):
    """In global memory, `address` is 0: each use of the instruction brings its own."""

    mode: Mode
    buffer: Buffer
    address: int
    footprint: Footprint
    itemsize: int
    update: str = ""  # How an atomic access combines: add, max or min.


def access(mode: Mode, view: View, shape: Footprint | None = None) -> Access:
    address = 0 if view.memory is Memory.GM else view.address
    return Access(mode, view._buffer, address, shape or footprint(view), view.dtype.itemsize)


def dataflow(dst: View, *sources: View) -> tuple[Access, ...]:
    return (access(Mode.WRITE, dst), *(access(Mode.READ, source) for source in sources))


class Transfer(NamedTuple):
    """What a copy moves. `charged_bytes` includes the price of awkward bursts."""

    path: str
    nbytes: int
    charged_bytes: int
    bursts: int
    misaligned: bool = False
    uses_l2: bool = True


def mark(shadow: Array, undefined: Array | bool) -> None:
    """Makes whole elements undefined, or defined."""
    np.multiply(undefined, shadow.dtype.type(256**shadow.itemsize - 1), out=shadow)


def spread_by_element(shadows: Sequence[Array], _: Sequence[Array]) -> None:
    undefined: Array | bool = False
    for source in shadows[1:]:
        undefined = undefined | (source != 0)
    mark(shadows[0], undefined)


def _nothing(*_: object) -> None:
    """The values of an instruction that only takes time or synchronises."""


@dataclass(slots=True, eq=False)
class Instruction:
    """`count` machine instructions, which hold `pipe` for `cycles` in all.

    The results are complete `latency_cycles` later. `startup_cycles` and `conflict_cycles` are
    parts of `cycles`. `compute` takes an array for each of `operands`, then any scalars.
    `in_order` says that it sees the results of all earlier work on its pipe.
    """

    name: str
    pipe: Pipe
    role: Role = Role.WORK
    detail: str = ""
    count: int = 1
    issue_cycles: int = 0
    cycles: int = 0
    latency_cycles: int = 0
    startup_cycles: int = 0
    conflict_cycles: int = 0
    repeats: int = 0
    slot_cycles: float = 0
    flops: int = 0
    in_order: bool = True
    caching: Caching = Caching.NONE
    transfer: Transfer | None = None
    accesses: tuple[Access, ...] = ()
    operands: tuple[View, ...] = ()
    compute: Callable[..., object] = _nothing
    spread: Spread = spread_by_element
    leaves_undefined: bool = False

    # Derived, for the hot paths. Blocks are sets of 32 B blocks of the core, a bit for each.
    lane: int = field(init=False)
    gm: Access | None = field(init=False)
    read_blocks: int = field(init=False)
    written_blocks: int = field(init=False)
    filled_blocks: int = field(init=False)

    def __post_init__(self) -> None:
        self.lane = PIPES.index(self.pipe)
        self.gm = None
        self.read_blocks = self.written_blocks = self.filled_blocks = 0
        for use in self.accesses:
            if use.buffer.memory is Memory.GM:
                self.gm = use
                continue
            touched, filled = block_sets(use.buffer, use.address, use.footprint)
            if use.mode is Mode.READ:
                self.read_blocks |= touched
            else:
                self.written_blocks |= touched
                self.filled_blocks |= filled
