"""Warns of data that is overwritten through another buffer, and then read through its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Finding, Kind, element_range
from npusim.check.explain import Party, shared_bytes
from npusim.check.uses import Use, local_uses
from npusim.isa.instruction import Access, Mode
from npusim.isa.views import FREE_SCRATCH, Buffer
from npusim.program.program import Program
from npusim.soc import Memory

_Write = tuple[int, Access]  # A row, and its access.


def find_overwrites(program: Program) -> Iterator[Finding]:
    users: dict[Buffer, list[int]] = {}
    for number, instruction in enumerate(program.instructions):
        for use in instruction.accesses:
            if use.buffer.memory is not Memory.GM:
                users.setdefault(use.buffer, []).append(number)
    if not (pairs := list(_overlapping(list(users)))):
        return
    uses: list[list[Use]] = []
    suspects: set[int] = set()
    for position, block in enumerate(program.blocks):
        if (original := program.originals[position]) != position and original not in suspects:
            continue
        numbers = program.instruction[block.rows.start : block.rows.stop]
        if shared := _in_use_together(pairs, users, numbers, len(program.instructions)):
            uses = uses or local_uses(program.instructions)
            watched = [[use for use in each if use.access.buffer in shared] for each in uses]
            rows = np.flatnonzero(np.array(list(map(bool, watched)))[numbers])
            steps = zip((rows + block.rows.start).tolist(), numbers[rows].tolist(), strict=True)
            for finding in _follow(program, position, ((row, watched[n]) for row, n in steps)):
                suspects.add(position)
                yield finding


def _overlapping(buffers: Sequence[Buffer]) -> Iterator[tuple[Buffer, Buffer]]:
    open_buffers: list[Buffer] = []
    for buffer in sorted(buffers, key=_start):
        open_buffers = [
            each for each in open_buffers if _start(each) + each.nbytes > _start(buffer)
        ]
        yield from ((each, buffer) for each in open_buffers)
        open_buffers.append(buffer)


def _start(buffer: Buffer) -> int:
    return buffer.memory_offset + buffer.address


def _in_use_together(
    pairs: Sequence[tuple[Buffer, Buffer]],
    users: dict[Buffer, list[int]],
    numbers: Array,
    instructions: int,
) -> set[Buffer]:
    """Most buffers that overlap belong to different phases of a kernel, and need no closer look."""
    rows = np.arange(len(numbers))
    first, last = np.full(instructions, len(rows)), np.full(instructions, -1)
    np.minimum.at(first, numbers, rows)
    np.maximum.at(last, numbers, rows)
    spans = {buffer: (first[own].min(), last[own].max()) for buffer, own in users.items()}
    return {
        buffer
        for a, b in pairs
        if spans[a][0] <= spans[b][1] and spans[b][0] <= spans[a][1]
        for buffer in (a, b)
    }


def _follow(
    program: Program, position: int, steps: Iterator[tuple[int, list[Use]]]
) -> Iterator[Finding]:
    owns: defaultdict[Buffer, dict[int, _Write]] = defaultdict(dict)
    latest: dict[int, _Write] = {}
    for row, uses in steps:
        for use, cells in uses:
            buffer = use.buffer
            own = owns[buffer]
            if use.mode is not Mode.READ:
                written = dict.fromkeys(cells, (row, use))
                own |= written
                latest |= written
                continue
            # An access may have hundreds of cells, which this compares without a Python loop.
            if [*map(own.get, cells)] == [*map(latest.get, cells)] or buffer.name == FREE_SCRATCH:
                continue
            for cell in cells:
                if cell in own and own[cell] is not latest[cell]:
                    sides = own[cell], latest[cell], (row, use)
                    yield _describe(*(Party.of(program, position, *side) for side in sides))
                    break


def _describe(lost: Party, overwrite: Party, read: Party) -> Finding:
    buffer, other = read.access.buffer, overwrite.access.buffer
    first, last = (
        (address - buffer.address) // read.access.itemsize
        for address in shared_bytes(overwrite, read)
    )
    return Finding(
        Kind.OVERWRITTEN,
        f"{buffer.name!r} in {buffer.memory}, {element_range(first, last)}, is overwritten through "
        f"{other.name!r} while it is still in use",
        (lost.place(), overwrite.place(", at the same addresses"), read.place()),
        f"move them apart: with its padding, {buffer.name!r} takes bytes {buffer.address:,} to "
        f"{buffer.address + buffer.nbytes - 1:,}, and {other.name!r} starts at {other.address:,}",
        buffer=buffer.name,
        elements=(first, last),
        cores=(str(read.block),),
    )
