"""Which bytes of global memory each copy of a launch covers."""

from collections.abc import Collection, Mapping

import numpy as np

from npusim.base.dtypes import Array
from npusim.hardware.residency import EMPTY, Residency
from npusim.isa.instruction import Mode
from npusim.isa.views import Buffer, Footprint
from npusim.program.cells import Cells, Ranges, bursts, overlay, partition
from npusim.program.program import Program

_READ = Mode.READ


class Traffic:
    """By row: a copy's `region` of `cells`, and how many `readers` load that at all.

    The pieces that earlier launches left in L2 are regions too. `carried` lists them, oldest
    first, with whether each is dirty.
    """

    def __init__(self, program: Program, resident: Residency) -> None:
        shapes: dict[Footprint, int] = {}
        table = [
            (use.buffer.address, shapes.setdefault(use.footprint, len(shapes)), use.mode is _READ)
            if use
            else (-1, -1, False)
            for use in (each.gm if each.transfer else None for each in program.instructions)
        ]
        base, shape, is_load = np.array(table, np.int64).reshape(-1, 3).T
        rows = np.flatnonzero((shape >= 0)[program.instruction])
        numbers, address = program.instruction[rows], program.argument[rows]
        base, shape, loads = base[numbers], shape[numbers], is_load[numbers].astype(np.bool_)
        self._footprints, self._resident = list(shapes), resident
        self.cells = partition(base, address - base, shape, self._footprints)
        copy_region, regions = self.cells.region, len(self.cells.bounds) - 1

        self._base, self._address, self._shape = np.empty((3, regions), np.int64)
        self._base[copy_region], self._address[copy_region] = base, address
        self._shape[copy_region] = shape
        self._is_loaded = np.bincount(copy_region[loads], minlength=regions) > 0
        self.carried = list(enumerate(resident.dirty.tolist(), regions))
        self._ranges: Ranges | None = None
        if self.carried:
            self.cells, self._ranges = self._overlay()

        region = np.zeros(len(program.instruction), np.int32)
        region[rows] = copy_region
        self.region = region.data
        self.readers = _readers(program, rows[loads], copy_region[loads]).data
        self.cores = len({block.seat for block in program.blocks})

    def loaded_from(self, tensors: Collection[Buffer]) -> list[int]:
        """The regions that copies load from these tensors, in order of address."""
        chosen = self._is_loaded & np.isin(self._base, [each.address for each in tensors])
        regions: list[int] = np.flatnonzero(chosen).tolist()
        return regions

    def residency(self, dirty: Mapping[int, bool]) -> Residency:
        """The addresses of some cells, given from the oldest on with whether each is dirty."""
        if not dirty:
            return EMPTY
        # Only a further launch needs addresses, and they can take long to work out.
        cells, (begin, end, cell) = (self.cells, self._ranges) if self._ranges else self._overlay()
        age = np.full(len(self.cells.nbytes), -1)
        age[list(dirty)] = np.arange(len(dirty))
        piece = np.full(len(cells.nbytes), -1)
        piece[cells.members] = age[self.cells.members]  # Both list a region's cells by address.
        held = piece[cell] >= 0
        flags = np.array(list(dirty.values()), np.bool_)
        return Residency(begin[held], end[held], piece[cell[held]], flags)

    def _overlay(self) -> tuple[Cells, Ranges]:
        """Cuts the launch's regions and the carried pieces together, burst by burst.

        Also returns the cells' ranges of addresses: their begins, their ends and their cells.
        """
        owner, begin, end = bursts(self._address, self._shape, self._footprints)
        old, regions = self._resident, len(self._address)
        is_met = old.pieces_met(begin, end)
        near, far = is_met[old.piece], ~is_met[old.piece]
        owner = np.r_[owner, old.piece[near] + regions]
        cut = overlay(owner, np.r_[begin, old.begin[near]], np.r_[end, old.end[near]])
        # Each piece that no copy meets stays one cell, which saves sorting it.
        whole = np.flatnonzero(~is_met)
        cell_of = len(cut.nbytes) + (~is_met).cumsum() - 1
        owner = np.r_[cut.owner, whole + regions]
        order = np.argsort(owner, kind="stable")
        cells = Cells(
            self.cells.region,
            np.searchsorted(owner[order], np.arange(regions + len(is_met) + 1)),
            np.r_[cut.member, cell_of[whole]][order],
            np.r_[cut.nbytes, old.piece_bytes()[whole]],
        )
        return cells, (
            np.r_[cut.edges[:-1], old.begin[far]],
            np.r_[cut.edges[1:], old.end[far]],
            np.r_[cut.cell, cell_of[old.piece[far]]],
        )


def _readers(program: Program, rows: Array, region: Array) -> Array:
    """For each load, how many physical cores read the same bytes at some time."""
    firsts = [block.rows.start for block in program.blocks]
    seats = np.array([block.seat for block in program.blocks], np.int64)
    seat, width = seats[np.searchsorted(firsts, rows, "right") - 1], seats.max(initial=0) + 1
    readers = np.zeros(len(program.instruction), np.int32)
    readers[rows] = np.bincount(np.unique(region * width + seat) // width)[region]
    return readers
