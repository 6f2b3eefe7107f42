"""What a launch executed: every core's stream, end to end, as columns of numbers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Location, locate
from npusim.isa.instruction import Instruction, Role
from npusim.isa.views import Buffer
from npusim.soc import CoreKind, Soc


class Site(NamedTuple):
    """A line of a kernel, and those of the calls that led to it, innermost first."""

    file: str
    line: int
    callers: tuple[tuple[str, int], ...] = ()

    @property
    def is_cpp(self) -> bool:
        return PurePath(self.file).suffix not in ("", ".py")

    def located(self, label: str = "") -> Location:
        return locate(self.file, self.line, label, self.callers)


class Block(NamedTuple):
    """One run of the kernel. Blocks with one `seat` take turns on one physical core.

    `ai_core` is the number of the cube block that it is, or that it lies beside.
    """

    kind: CoreKind
    number: int
    seat: int
    ai_core: int = 0
    rows: range = range(0)

    def __str__(self) -> str:
        return (
            f"core {self.number}"
            if self.kind is CoreKind.MIX
            else f"{self.kind} core {self.number}"
        )


def ai_core_of(soc: Soc, vector_block: int) -> int:
    return cube_beside(vector_block, soc.cores.cube, soc.cores.vector)


def cube_beside(vector_block: int, cubes: int, vectors: int) -> int:
    """The number of the cube block beside it. Of an uneven share, the first cubes have one more."""
    wave, seat = divmod(vector_block, vectors)
    each, extra = divmod(vectors, cubes)
    among_larger = seat < extra * (each + 1)
    return wave * cubes + (seat // (each + 1) if among_larger else (seat - extra) // each)


def orders_vector(soc: Soc, auto_sync: bool) -> bool:
    """Whether V after V needs no barrier: the compiler adds one, or the unit is register-based."""
    return auto_sync or soc.vector.registers is not None


@dataclass(frozen=True)
class Program:
    """A row is one executed instruction, and each block's rows are in program order.

    `argument` holds an address in global memory, the row of a wait's set, or the index in
    `meetings` of the sets that a cross-core wait needs. `turns` is an order in which every set
    comes before its wait: (block, row at which it stopped). `leases` has a line for each use of a
    queue slot: (index in `buffers`, first row, row of the set that frees it).
    """

    soc: Soc
    instructions: list[Instruction]
    sites: list[Site]
    buffers: list[Buffer]
    inputs: list[Buffer]
    blocks: list[Block]
    instruction: Array
    site: Array
    argument: Array
    meetings: list[list[int]]
    turns: list[tuple[int, int]]
    leases: Array
    auto_sync: bool = True

    @cached_property
    def originals(self) -> list[int]:
        """For each block, the position of the first with its stream, addresses in GM aside."""
        is_wait = np.array([each.role is Role.WAIT for each in self.instructions], np.bool_)
        first: dict[tuple[CoreKind, bytes, bytes], int] = {}
        originals = []
        for position, block in enumerate(self.blocks):
            rows = slice(block.rows.start, block.rows.stop)
            numbers = self.instruction[rows]
            sets = self.argument[rows][is_wait[numbers]] - rows.start
            stream = block.kind, numbers.tobytes(), sets.tobytes()
            originals.append(first.setdefault(stream, position))
        return originals
