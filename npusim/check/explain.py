"""Puts a race into words: the buffer, the elements, both sides and the fix."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Finding, Kind, Location, element_range
from npusim.isa.instruction import Access, Instruction, Mode
from npusim.program.program import Block, Program, Site
from npusim.soc import CoreKind, Memory

_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "updates"}


class _Words(NamedTuple):
    """How a kernel's language spells the remedies."""

    sync_all: str
    barrier: str
    flags: str


_IN_PYTHON = _Words("sync_all", 'core.barrier("%s")', 'set_flag and wait_flag with "%s"')
_IN_CPP = _Words("SyncAll", "PipeBarrier<PIPE_%s>()", "SetFlag and WaitFlag with HardEvent::%s")


class Party(NamedTuple):
    """One side of a race."""

    block: Block
    instruction: Instruction
    site: Site
    access: Access
    address: int

    @classmethod
    def of(cls, program: Program, position: int, row: int, use: Access) -> "Party":
        instruction = program.instructions[program.instruction[row]]
        address = int(program.argument[row]) if use.buffer.memory is Memory.GM else use.address
        if use not in instruction.accesses:
            address -= address % use.footprint.burst_bytes
        site = program.sites[program.site[row]]
        return cls(program.blocks[position], instruction, site, use, address)

    @property
    def is_flush(self) -> bool:
        """A scalar store's read of its cache line."""
        return self.access not in self.instruction.accesses

    @property
    def key(self) -> Hashable:
        return self.site, self.instruction.pipe, self.access.buffer.name

    def bursts(self) -> tuple[Array, Array]:
        begin = np.sort(self.access.footprint.offsets()) + self.address
        return begin, begin + self.access.footprint.burst_bytes

    def place(self, ending: str = "") -> Location:
        verb = "writes back the line of" if self.is_flush else _VERBS[self.access.mode]
        return self.site.located(
            f"{self.instruction.pipe} of {self.block} {verb} {self.access.buffer.name!r}{ending}"
        )


def shared_bytes(a: Party, b: Party) -> tuple[int, int]:
    """The first and last address that both touch."""
    (a_begin, a_end), (b_begin, b_end) = a.bursts(), b.bursts()
    first = np.searchsorted(b_end, a_begin, "right")
    last = np.searchsorted(b_begin, a_end, "left") - 1
    meeting = np.flatnonzero(first <= last)
    low, high = meeting[0], meeting[-1]
    return int(max(a_begin[low], b_begin[first[low]])), int(min(a_end[high], b_end[last[high]])) - 1


def describe(program: Program, earlier: Party, later: Party) -> Finding:
    buffer = later.access.buffer
    first, last = (
        (address - buffer.address) // later.access.itemsize
        for address in shared_bytes(earlier, later)
    )
    where = f"{buffer.name!r} in {buffer.memory}, {element_range(first, last)}"
    if earlier.is_flush or later.is_flush:
        line_bytes = program.soc.scalar.cache_line_bytes
        kind, copy = Kind.CACHE_LINE, "DataCopyPad" if later.site.is_cpp else "core.copy"
        message = f"a scalar store writes back its whole {line_bytes} B line, over {where}"
        fix = f"keep each core's values {line_bytes} B apart, or store them with {copy}"
    else:
        kind, message = Kind.RACE, f"{_actions(earlier.access, later.access)} on {where}"
        fix = _fix(program, earlier, later)
    return Finding(
        kind,
        message,
        (earlier.place(), later.place()),
        fix,
        buffer=buffer.name,
        elements=(first, last),
        cores=(str(earlier.block), str(later.block)),
        pipes=(earlier.instruction.pipe, later.instruction.pipe),
    )


def _actions(earlier: Access, later: Access) -> str:
    if earlier.mode is later.mode is Mode.ATOMIC:
        if earlier.update == later.update:
            return f"atomic {later.update} of {later.itemsize} B after one of {earlier.itemsize} B"
        return f"atomic {later.update} after atomic {earlier.update}"
    return " after ".join("read" if use.mode is Mode.READ else "write" for use in (later, earlier))


def _fix(program: Program, earlier: Party, later: Party) -> str:
    src, dst = earlier.instruction.pipe, later.instruction.pipe
    words = _IN_CPP if later.site.is_cpp else _IN_PYTHON
    if earlier.block != later.block:
        return (
            "nothing orders these two cores; give them separate ranges, or put between them "
            f"{words.sync_all}, or a cross-core flag that the first one sets on {src}"
        )
    if src is dst:
        return f"{src} may overlap its own instructions; put {words.barrier % src} between these"
    sync = program.soc.sync
    pairs = sync.vector_pairs if later.block.kind is CoreKind.VECTOR else sync.cube_pairs
    if program.soc.cores.coupled:
        pairs = sync.vector_pairs + sync.cube_pairs
    if not any({src, dst} == set(pair) for pair in pairs):
        return f"there are no {src}_{dst} flags here; put {words.barrier % 'ALL'} between these"
    return f"no {src}_{dst} flag between these; add {words.flags % f'{src}_{dst}'}"
