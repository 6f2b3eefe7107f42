"""A pass of the resize on the vector unit.

Lanes lie along the rows of UB, so a tap is a row times a weight. Outputs are taken in groups whose
windows start a fixed stride apart, and one instruction applies a tap to all groups of a tile. The
true windows drift against that stride, so the table is a little wider, and padded with zeros.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim import Core, Tensor

from ..common.tiling import BLOCK_BYTES, ceil_div, ladder, round_up
from .upsample_pass import Tile, part
from .upsample_weights import FLOAT_BYTES, Filter, Indices, itemsize

BLOCK = BLOCK_BYTES // FLOAT_BYTES
TRANSPOSE_ROWS = 16
MAX_WINDOW_ROWS = 128  # A lone output with more taps is summed in pieces.
CALL_ROWS = 16  # How many rows of arithmetic it is worth to save a call.


class Comb(NamedTuple):
    """`groups` of `phases` outputs each, whose windows start `stride` inputs apart.

    A call applies `teeth` adjacent taps, each to a partial sum of its own. A window is loaded in
    `pieces`, with `calls` for each.
    """

    groups: int
    phases: int
    stride: int
    teeth: int
    calls: int
    pieces: int
    starts: Indices

    @property
    def outputs(self) -> int:
        return self.groups * self.phases

    @property
    def taps(self) -> int:
        """Of a piece."""
        return self.calls * self.teeth

    @property
    def rows(self) -> int:
        """The inputs that a piece reads."""
        return (self.groups - 1) * self.stride + self.taps

    @property
    def work_rows(self) -> int:
        calls = self.pieces * self.calls + (self.teeth - 1).bit_length()
        return self.outputs * (self.pieces * self.taps + self.teeth - 1) + CALL_ROWS * calls


@lru_cache(maxsize=256)
def comb_for(filter: Filter, outputs: int) -> Comb:
    """The cheapest for slices of this length. Phases per stride approximate 1 / ratio."""
    per_input = 1 / max(filter.ratio, 1 / outputs)
    choices = {outputs, *(count for n in (1, 2, 3, 4) for count in (n, round(n * per_input)))}
    combs = [
        comb for n in sorted(choices) if 1 <= n <= outputs for comb in _combs(filter, outputs, n)
    ]
    return min(combs, key=lambda comb: comb.work_rows)


def _combs(filter: Filter, outputs: int, phases: int) -> list[Comb]:
    groups = ceil_div(outputs, phases)
    stride = max(1, min(round(phases * filter.ratio), filter.inputs)) if groups > 1 else 1
    first, stop = filter.windows
    # A row for each group and a column for each slice. The last slice may lack some groups.
    edges, group = np.arange(0, filter.outputs, outputs), np.arange(groups)[:, None]
    ends = np.minimum(edges + outputs, filter.outputs) - 1
    group = np.minimum(group, (ends - edges) // phases)
    leads, shift = edges + group * phases, group * stride
    starts = (first[leads] - shift).min(axis=0)
    taps = int((stop[np.minimum(leads + phases - 1, ends)] - shift - starts).max())
    pieces = 1
    if outputs == 1:
        pieces = ceil_div(taps, MAX_WINDOW_ROWS)
        taps = ceil_div(taps, pieces)
        stride = ceil_div(taps, 4)
    return [
        Comb(groups, phases, stride, teeth, ceil_div(taps, teeth), pieces, starts)
        for teeth in ladder(1, stride)
    ]


class Room(NamedTuple):
    """A matrix in UB."""

    rows: int
    columns: int
    dtype: str = "float32"

    @property
    def nbytes(self) -> int:
        return self.rows * round_up(self.columns * itemsize(self.dtype), BLOCK_BYTES)


@dataclass(frozen=True)
class VectorTile(Tile):
    @cached_property
    def comb(self) -> Comb:
        return comb_for(self.step.filter, self.outputs)

    @cached_property
    def _unit(self) -> int:
        """Lanes come in whole blocks of either dtype, and in whole tiles of a transpose."""
        narrowest = min(map(itemsize, (self.step.source_dtype, self.step.result_dtype)))
        return TRANSPOSE_ROWS if self.step.along_rows else BLOCK_BYTES // narrowest

    @cached_property
    def lane_shape(self) -> tuple[int, int]:
        """Narrow planes lie side by side."""
        step, lanes = self.step, round_up(self.lanes, self._unit)
        plane_lanes = 1 if step.along_rows else round_up(step.inner, self._unit)
        return max(1, min(lanes // plane_lanes, step.outer)), min(lanes, step.inner)

    def width(self, outer: int, inner: int) -> int:
        """The lanes in UB, padding included."""
        if self.step.along_rows:
            return round_up(outer, self._unit)
        return outer * round_up(inner, self._unit)

    def pitch(self, columns: int) -> int:
        """A transpose is free of bank conflicts if rows are an odd number of blocks apart."""
        if self.step.along_rows and self.chip.soc.vector.banks:
            return (ceil_div(columns, BLOCK) | 1) * BLOCK
        return round_up(columns, BLOCK)

    @cached_property
    def rooms(self) -> dict[str, Room]:
        """The buffers, in the order of the data's way. `in` and `out` are slots of queues."""
        step, comb, width = self.step, self.comb, self.width(*self.lane_shape)
        weights = round_up(comb.taps * comb.outputs, BLOCK)
        # The last group's view spans a whole stride, and a transpose writes whole blocks of rows.
        window = Room(comb.rows + comb.stride - comb.teeth, self.pitch(width))
        sums = Room(comb.outputs, self.pitch(width))
        loaded, stored = window, sums
        rooms = {"weights": Room(1, weights), "blocks": Room(weights, BLOCK)}
        if step.along_rows:
            rooms["window"] = window._replace(rows=window.rows + BLOCK)
            rooms["sums"] = sums._replace(rows=round_up(sums.rows, TRANSPOSE_ROWS))
            loaded = Room(width, self.pitch(comb.rows))
            stored = Room(width, self.pitch(rooms["sums"].rows))
        rooms["in"] = loaded._replace(dtype=step.source_dtype)
        if step.source_dtype != loaded.dtype:
            rooms["widened"] = loaded
        if comb.teeth > 1:
            rooms["partial"] = Room(comb.teeth * comb.outputs, self.pitch(width))
        if step.result_dtype != stored.dtype:
            rooms["unrounded"] = stored
        rooms["out"] = stored._replace(dtype=step.result_dtype)
        return rooms

    @cached_property
    def ub_bytes(self) -> int:
        further_slots = (self.buffers - 1) * (self.rooms["in"].nbytes + self.rooms["out"].nbytes)
        return sum(room.nbytes for room in self.rooms.values()) + further_slots

    @property
    def shortage(self) -> str | None:
        soc, nbytes = self.chip.soc, self.ub_bytes
        if nbytes > soc.capacity_bytes():
            return f"takes {nbytes:,} B of UB, which has {soc.capacity_bytes():,} B"
        return None

    @property
    def steps(self) -> int:
        return self.comb.pieces

    @property
    def table_shape(self) -> tuple[int, ...]:
        return self.grid[0], self.comb.pieces, self.comb.taps * self.comb.outputs

    def table(self) -> NDArray[np.float32]:
        """For each piece of each slice: the first tap of every output, then the second, and on."""
        comb, slices = self.comb, self.grid[0]
        origins = comb.starts[:, None] + np.arange(self.outputs) // comb.phases * comb.stride
        band = np.zeros((slices * self.outputs, comb.pieces * comb.taps), np.float32)
        self.step.filter.fill(band, origins.ravel()[: self.step.filter.outputs])
        table = np.zeros((slices, comb.pieces * comb.taps, comb.outputs), np.float32)
        table[..., : self.outputs] = band.reshape(slices, self.outputs, -1).swapaxes(1, 2)
        return table.reshape(self.table_shape)

    def run(self, core: Core, result: Tensor, source: Tensor, table: Tensor) -> None:
        _Pipeline(core, self).run(result, source, table)


class _Pipeline:
    """load -> widen -> transpose -> weigh and sum -> transpose -> round -> store, as needed."""

    def __init__(self, core: Core, tile: VectorTile) -> None:
        self.core, self.tile, self.comb = core, tile, tile.comb
        self.along_rows = tile.step.along_rows
        rooms = dict(tile.rooms)
        loaded, stored, weights = rooms.pop("in"), rooms.pop("out"), rooms.pop("weights")
        self.ins = core.in_queue("in", loaded[:2], loaded.dtype, tile.buffers)
        self.outs = core.out_queue("out", stored[:2], stored.dtype, tile.buffers)
        self.weights = core.in_queue("weights", weights.columns, weights.dtype, 1)
        self.scratch = {
            name: core.buffer(name, room[:2], room.dtype) for name, room in rooms.items()
        }

    def run(self, result: Tensor, source: Tensor, table: Tensor) -> None:
        tile, comb, scratch = self.tile, self.comb, self.scratch
        held = None
        for number, outer, inner, uses_l2 in tile.share(self.core):
            lines = source[outer, :, inner]
            target = result[outer, part(number, tile.outputs), inner]
            width = tile.width(lines.shape[0], lines.shape[2])
            for piece in range(comb.pieces)[: tile.most_steps]:
                if held != (number, piece):
                    held = number, piece
                    self._load_weights(table[held])
                # A piece that lies past the image has only weights of 0, so any input will do.
                start = min(int(comb.starts[number]) + piece * comb.taps, lines.shape[1] - 1)
                window = self._load(lines, start)
                if piece == 0:
                    out = self.outs.alloc()
                    unrounded = scratch.get("unrounded", out)
                    sums = scratch.get("sums", unrounded)
                with self.core.fused():
                    self._weigh(sums[: comb.outputs, :width], window[:, :width], piece)
                if window.name == "in":
                    self.ins.free(window)
            self._finish(out, unrounded, sums[:, :width])
            self.outs.store(target, self._as_in_gm(out, target.shape), l2=uses_l2)

    def _load_weights(self, weights: Tensor) -> None:
        loaded = self.weights.load(weights)
        self.core.brcb(self.scratch["blocks"][: weights.size], loaded)
        self.weights.free(loaded)

    def _as_in_gm(self, slot: Tensor, shape: tuple[int, ...]) -> Tensor:
        """The part of a slot that holds an (outer, length, inner) part of a tensor."""
        outer, length, inner = shape
        if self.along_rows:
            return slot[:outer, :length, None]
        planes = slot[:length, : self.tile.width(outer, inner)].reshape(length, outer, -1)
        return planes.swapaxes(0, 1)[..., :inner]

    def _load(self, lines: Tensor, start: int) -> Tensor:
        """The inputs from `start` on as rows, with zeros outside the image. It may be the slot."""
        core, rows = self.core, self.comb.rows
        source = lines[:, max(start, 0) : start + rows]
        outer, length, inner = source.shape
        width, top = self.tile.width(outer, inner), max(-start, 0)
        slot = self.ins.alloc()
        target = self._as_in_gm(slot if self.along_rows else slot[top:], source.shape)
        core.copy(target, source, pad=0)
        self.ins.enque(slot)
        slot = self.ins.deque()

        widened = self.scratch.get("widened", slot)
        window = self.scratch.get("window", widened)
        if self.along_rows:
            filled = slice(width), slice(round_up(length, BLOCK))
        else:
            filled = slice(top, top + length), slice(width)
        if widened is not slot:
            core.cast(widened[filled], slot[filled], saturate=False)
        if self.along_rows:
            core.transpose(window[top:, :width][filled[1]], widened[filled])
        if window is not slot:
            self.ins.free(slot)
        if top:
            core.duplicate(window[:top, :width], 0)
        if top + length < rows:
            core.duplicate(window[top + length : rows, :width], 0)
        return window

    @cached_property
    def _weights_by_call(self) -> list[Tensor]:
        comb = self.comb
        blocks = self.scratch["blocks"][: comb.taps * comb.outputs]
        return list(blocks.reshape(comb.calls, comb.teeth, comb.groups, comb.phases, 1, BLOCK))

    def _weigh(self, sums: Tensor, window: Tensor, piece: int) -> None:
        """Every operand has the axes (tooth, group, phase, block, lane), or is spread to them."""
        core = self.core
        groups, phases, stride, teeth, _, pieces, _ = self.comb
        partial = self.scratch["partial"][:, : sums.shape[1]] if teeth > 1 else sums
        partial = partial.reshape(teeth, groups, phases, -1, BLOCK)
        for call, weights in enumerate(self._weights_by_call):
            taps = window[call * teeth : call * teeth + groups * stride]
            taps = taps.reshape(groups, stride, 1, -1, BLOCK).swapaxes(0, 1)[:teeth]
            (core.mul_add_dst if piece or call else core.mul)(partial, taps, weights)
        while teeth > 1 and piece == pieces - 1:
            half = teeth // 2
            total = partial[:half] if teeth > 2 else sums.reshape(1, *partial.shape[1:])
            core.add(total, partial[:half], partial[teeth - half : teeth])
            teeth -= half

    def _finish(self, out: Tensor, unrounded: Tensor, sums: Tensor) -> None:
        rows, columns = sums.shape[::-1] if self.along_rows else sums.shape
        if self.along_rows:
            self.core.transpose(unrounded[:rows, :columns], sums)
        if unrounded is not out:
            self.core.cast(out[:rows, :columns], unrounded[:rows, :columns], saturate=False)
