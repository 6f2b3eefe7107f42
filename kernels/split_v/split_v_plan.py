"""How SplitV's pieces are grouped for the kernel. Only bytes matter, so all sizes are in bytes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim import Job, Soc

from ..common.tiling import BLOCK_BYTES, ceil_div, round_down, round_up

OFFSET_BYTES = 4
MAX_TABLE_OFFSETS = 2048  # Enough for a gather's start-up to be a few percent of its time.
UNCUT_ROW_BYTES, CUT_BYTES = 4096, 512
DENSE_ROW_BYTES = 128  # Shorter rows are loaded back to back, since a burst each would be slow.


class Piece(NamedTuple):
    """The columns of the input that make one output."""

    output: int
    start: int
    width: int

    @property
    def step_bytes(self) -> int:
        """Cores share a direct piece by whole rows, unless those are long."""
        return self.width if self.width <= UNCUT_ROW_BYTES else CUT_BYTES


@dataclass(frozen=True)
class Pattern:
    """How a gather rearranges a group of rows: into one dense segment for each piece."""

    lead: int
    widths: tuple[int, ...]
    pitch: int
    rows: int

    @cached_property
    def span(self) -> int:
        return self.lead + sum(self.widths)

    @cached_property
    def segments(self) -> list[int]:
        """Where each segment starts, which is on a block; and last, where they end."""
        return [0, *accumulate(round_up(self.rows * each, BLOCK_BYTES) for each in self.widths)]

    @property
    def loaded_bytes(self) -> int:
        return round_up(self.rows * self.pitch, BLOCK_BYTES)

    @property
    def packed_bytes(self) -> int:
        return self.segments[-1]

    def groups_in(self, tile_bytes: int) -> int:
        return max(1, tile_bytes // max(self.loaded_bytes, self.packed_bytes))

    def offsets(self, unit: int) -> NDArray[np.uint32]:
        """For each unit of the segments, the unit of the loaded rows that it takes."""
        table = np.zeros(self.packed_bytes // unit, np.uint32)
        loaded = np.arange(self.rows * self.pitch // unit).reshape(self.rows, -1)
        columns = accumulate(self.widths, initial=self.lead)
        for segment, column, width in zip(self.segments, columns, self.widths, strict=False):
            taken = loaded[:, column // unit : (column + width) // unit]
            table[segment // unit :][: taken.size] = taken.ravel()
        return table


class Band(NamedTuple):
    """Neighbouring pieces that are loaded together and pulled apart in UB."""

    pieces: Sequence[Piece]
    pattern: Pattern


@dataclass(frozen=True)
class Plan:
    """The input as a matrix of bytes. Gathers move `unit` bytes in each lane of `lane_bytes`."""

    rows: int
    pitch: int
    direct: Sequence[Piece]
    bands: Sequence[Band] = ()
    unit: int = OFFSET_BYTES
    lane_bytes: int = OFFSET_BYTES

    @cached_property
    def pieces(self) -> int:
        return len(self.direct) + sum(len(band.pieces) for band in self.bands)

    @cached_property
    def patterns(self) -> dict[Pattern, slice]:
        """Each distinct pattern, and its place in the table."""
        distinct = dict.fromkeys(band.pattern for band in self.bands)
        ends = list(accumulate((each.packed_bytes // self.unit for each in distinct), initial=0))
        return dict(zip(distinct, map(slice, ends, ends[1:]), strict=True))

    @cached_property
    def loaded_bytes(self) -> int:
        return max((each.loaded_bytes for each in self.patterns), default=0)

    @cached_property
    def packed_bytes(self) -> int:
        return max((each.packed_bytes for each in self.patterns), default=0)

    @property
    def table_bytes(self) -> int:
        return sum(each.packed_bytes for each in self.patterns) // self.unit * OFFSET_BYTES

    def steps(self, piece: Piece) -> int:
        return ceil_div(self.rows * piece.width, piece.step_bytes)

    def table(self) -> NDArray[np.uint32]:
        offsets = [pattern.offsets(self.unit) for pattern in self.patterns]
        return np.concatenate(offsets) * np.uint32(self.lane_bytes)

    def table_slots(self, soc: Soc, buffers: int) -> int:
        """Tables pass between the same two pipes as the tiles, so they share the flags."""
        return max(1, min(len(self.patterns), 2, buffers, soc.sync.flag_ids - buffers))


def direct_plan(job: Job) -> Plan:
    """Every piece is copied on its own."""
    sizes = [output.nbytes for output in job.outputs]
    rows = math.prod(job.inputs[0].shape[: job.attrs["split_dim"]])
    if np.count_nonzero(sizes) == 1:
        rows = 1
    starts = list(accumulate((size // rows for size in sizes), initial=0))
    pieces = [Piece(at, starts[at], size // rows) for at, size in enumerate(sizes) if size]
    return Plan(rows, starts[-1], pieces)


def repacking_plan(soc: Soc, plain: Plan, band_bytes: int) -> Plan:
    """Neighbours that fit in `band_bytes` together are repacked. Wider pieces stay direct."""
    offsets = max(1, min(MAX_TABLE_OFFSETS, soc.capacity_bytes() // 64))
    runs = list(_runs(plain.direct, band_bytes, offsets // 16))
    direct = [run[0] for run in runs if len(run) == 1]
    if len(direct) < len(runs) and all(piece.width <= band_bytes for piece in direct):
        direct = []  # Narrow leftovers are not worth a third of UB for a queue of their own.
    else:
        runs = [run for run in runs if len(run) > 1]
    # Where rows are aligned, a band is loaded from the aligned address before it.
    align = soc.bursts.align_bytes if plain.pitch % soc.bursts.align_bytes == 0 else 1
    leads = [run[0].start % align for run in runs]
    unit = math.gcd(OFFSET_BYTES, *leads, *(piece.width for run in runs for piece in run))
    bands = []
    for run, lead in zip(runs, leads, strict=True):
        widths = tuple(piece.width for piece in run)
        span = lead + sum(widths)
        dense = span == plain.pitch < DENSE_ROW_BYTES and not lead
        pitch = span if dense else round_up(span, BLOCK_BYTES)
        rows = max(1, offsets * unit // pitch)
        # With a multiple of this many rows, groups and segments are whole blocks.
        unpadded = dense or rows * unit >= BLOCK_BYTES
        multiple = BLOCK_BYTES // math.gcd(BLOCK_BYTES, *widths) if unpadded else 1
        groups = ceil_div(plain.rows, round_down(rows, multiple))
        rows = round_up(ceil_div(plain.rows, groups), multiple)  # The last is gathered whole too.
        bands.append(Band(run, Pattern(lead, widths, pitch, min(rows, plain.rows))))
    lane_bytes = unit if soc.supports("gather", f"uint{8 * unit}") else 2 * unit
    return Plan(plain.rows, plain.pitch, direct, bands, unit, lane_bytes)


def _runs(pieces: Sequence[Piece], most_bytes: int, most_pieces: int) -> Iterator[list[Piece]]:
    run: list[Piece] = []
    for piece in pieces:
        if run and (
            len(run) >= most_pieces or piece.start + piece.width - run[0].start > most_bytes
        ):
            yield run
            run = []
        run.append(piece)
    yield run
