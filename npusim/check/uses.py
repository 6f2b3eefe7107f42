"""Each row's accesses, as lists of memory cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import Access, Caching, Instruction, Mode
from npusim.isa.views import Footprint
from npusim.program.cells import Cells, partition
from npusim.program.program import Program
from npusim.soc import Memory


class Use(NamedTuple):
    access: Access
    cells: list[int]


def local_uses(instructions: Sequence[Instruction]) -> list[list[Use]]:
    """By instruction number. A core's memories share one range of cells."""
    found = [
        (number, use)
        for number, instruction in enumerate(instructions)
        for use in reversed(instruction.accesses)  # Reads come before the write.
        if use.buffer.memory is not Memory.GM
    ]
    shapes = _numbered(use.footprint for _, use in found)
    cells = partition(
        np.array([use.buffer.memory_offset for _, use in found], np.int64),
        np.array([use.address for _, use in found], np.int64),
        np.array([shapes[use.footprint] for _, use in found], np.int64),
        list(shapes),
    )
    regions = [part.tolist() for part in np.split(cells.members, cells.bounds[1:-1])]
    uses: list[list[Use]] = [[] for _ in instructions]
    for (number, use), region in zip(found, cells.region, strict=True):
        uses[number].append(Use(use, regions[region]))
    return uses


class GlobalUses:
    """Accesses to the tensors that something writes; the others cannot race.

    A scalar store also reads its whole cache line, since it writes all of that back.
    `is_contested` says by row whether any other access covers one of its bytes.
    """

    def __init__(self, program: Program) -> None:
        accesses = [each.gm for each in program.instructions]
        written = {use.buffer for use in accesses if use and use.mode is not Mode.READ}
        self.access = [use if use and use.buffer in written else None for use in accesses]
        line = Footprint(program.soc.scalar.cache_line_bytes)
        self.line = [
            use._replace(mode=Mode.READ, footprint=line)
            if use and use.mode is Mode.WRITE and each.caching is not Caching.NONE
            else None
            for use, each in zip(accesses, program.instructions, strict=True)
        ]
        shapes = _numbered(use.footprint for use in (*self.access, *self.line) if use)
        rows, *places = zip(
            _places(program, self.access, shapes, 1),
            _places(program, self.line, shapes, line.burst_bytes),
            strict=True,
        )
        space, start, shape = map(np.concatenate, places)
        cells = partition(space, start, shape, list(shapes))
        self._regions = np.zeros((2, len(program.instruction)), np.int32)
        self._regions[0, rows[0]], self._regions[1, rows[1]] = np.split(
            cells.region, [len(rows[0])]
        )
        self._cells: Cells = cells
        self.is_contested = np.zeros(len(program.instruction), np.bool_)
        self.is_contested[np.concatenate(rows)[_contested(cells)]] = True

    def cells(self, row: int, of_line: bool = False) -> list[int]:
        region, bounds = self._regions[int(of_line), row], self._cells.bounds
        cells: list[int] = self._cells.members[bounds[region] : bounds[region + 1]].tolist()
        return cells


def _contested(cells: Cells) -> Array:
    regions = np.repeat(np.arange(len(cells.bounds) - 1), np.diff(cells.bounds))
    accesses = np.bincount(cells.members, np.bincount(cells.region)[regions])
    return np.isin(cells.region, regions[accesses[cells.members] > 1])


def _numbered(shapes: Iterator[Footprint]) -> dict[Footprint, int]:
    return {shape: number for number, shape in enumerate(dict.fromkeys(shapes))}


def _places(
    program: Program, uses: Sequence[Access | None], shapes: dict[Footprint, int], align_bytes: int
) -> tuple[Array, Array, Array, Array]:
    """Rows, and for each its tensor's address, its start in that tensor and its footprint."""
    table = [(use.buffer.address, shapes[use.footprint]) if use else (-1, -1) for use in uses]
    base, shape = np.array(table, np.int64).reshape(-1, 2).T
    rows = np.flatnonzero((shape >= 0)[program.instruction])
    numbers = program.instruction[rows]
    start = (program.argument[rows] - base[numbers]) // align_bytes * align_bytes
    return rows, base[numbers], start, shape[numbers]
