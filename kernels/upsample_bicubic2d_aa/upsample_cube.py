"""A pass of the resize on the cube: each tile is a block of the band times the inputs under it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from npusim import Core, Soc, Tensor

from ..common.tiling import BLOCK_BYTES, ceil_div, round_up
from .upsample_pass import Tile, part
from .upsample_weights import FLOAT_BYTES, Filter, Indices, itemsize

FRACTAL = 16
K_STEP = BLOCK_BYTES // FLOAT_BYTES
WIDENING_UNIT = 256
WIDENING_UNIT_BYTES = 2 * WIDENING_UNIT * (FLOAT_BYTES + itemsize("float16"))  # Two slots each way.
MAX_WIDENING_TILE = 8192


@lru_cache(maxsize=256)
def spans(filter: Filter, outputs: int, align: int) -> tuple[Indices, Indices]:
    """Where the inputs under each slice start, and how many they are."""
    first, stop = filter.windows
    edges = np.arange(0, filter.outputs, outputs)
    starts = first[edges] // align * align
    lengths = -((starts - np.maximum.reduceat(stop, edges)) // K_STEP) * K_STEP
    return starts, np.minimum(lengths, filter.inputs - starts)


@dataclass(frozen=True)
class CubeTile(Tile):
    """Along rows it is inputs @ weights, and across them it is weights.T @ inputs."""

    kind = "cube"

    @cached_property
    def lane_shape(self) -> tuple[int, int]:
        step = self.step
        return min(self.lanes, step.outer) if step.along_rows else 1, min(self.lanes, step.inner)

    @cached_property
    def _align(self) -> int:
        """A burst starts early, on a boundary, if that costs fewer bytes than missing it."""
        rules, step = self.chip.soc.bursts, self.step
        align = max(1, rules.align_bytes // FLOAT_BYTES)
        pays = rules.misaligned_extra_bytes > rules.align_bytes
        return align if pays and step.along_rows and step.filter.inputs % align == 0 else 1

    @cached_property
    def _spans(self) -> tuple[Indices, Indices]:
        return spans(self.step.filter, self.outputs, self._align)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        """The (m, n) of the products."""
        outer, inner = self.lane_shape
        return (outer, self.outputs) if self.step.along_rows else (self.outputs, inner)

    @cached_property
    def _depth(self) -> int:
        """The k of the products: as much of a span as fits in L0, and with its spares in L1."""
        room = self.chip.soc.capacity_bytes
        m, n = (round_up(size, FRACTAL) for size in self._shape)
        most = min(room("L0A") // m, room("L0B") // n, room("L1") // (2 * (m + n)))
        most //= self.buffers * FLOAT_BYTES
        return min(most // FRACTAL * FRACTAL, int(self._spans[1].max()))

    @cached_property
    def shortage(self) -> str | None:
        soc = self.chip.soc
        nbytes = self.buffers * FLOAT_BYTES * math.prod(round_up(n, FRACTAL) for n in self._shape)
        if nbytes > soc.capacity_bytes("L0C"):
            return f"takes {nbytes:,} B of L0C, which has {soc.capacity_bytes('L0C'):,} B"
        if not self._depth:
            return f"leaves no room for {FRACTAL} inputs in L0A, L0B or L1"
        return None

    @cached_property
    def steps(self) -> int:
        return ceil_div(int(self._spans[1].max()), self._depth)

    def slice_likeness(self, number: int) -> Hashable:
        return super().slice_likeness(number), self._spans[1][number]

    @property
    def load_slots(self) -> int:
        """A load into L1 is long on its way, so L1 runs further ahead than L0."""
        return min(2 * self.buffers, self.chip.soc.sync.flag_ids // 2)

    @property
    def table_shape(self) -> tuple[int, ...]:
        return self.grid[0], int(self._spans[1].max()), self.outputs

    def table(self) -> NDArray[np.float32]:
        slices, span, outputs = self.table_shape
        band = np.zeros((slices * outputs, span), np.float32)
        self.step.filter.fill(band, self._spans[0].repeat(outputs)[: self.step.filter.outputs])
        return np.ascontiguousarray(band.reshape(slices, outputs, span).swapaxes(1, 2))

    def run(self, core: Core, result: Tensor, source: Tensor, table: Tensor) -> None:
        (m, n), k, along_rows = self._shape, self._depth, self.step.along_rows
        inputs = _Operand(core, "inputs", (m, k) if along_rows else (k, n), self, along_rows)
        weights = _Operand(core, "weights", (k, self.outputs), self, not along_rows, not along_rows)
        sums = core.queue("sums", (m, n), "float32", self.buffers, memory="L0C")
        if along_rows:
            result, source = result[..., 0], source[..., 0]

        for number, outer, inner, uses_l2 in self.share(core):
            start, span = (int(each[number]) for each in self._spans)
            outputs = part(number, self.outputs)
            target = result[outer, outputs] if along_rows else result[outer.start, outputs, inner]
            # The cube keeps products in order by itself only if they are large enough.
            fractals = math.prod(ceil_div(size, FRACTAL) for size in target.shape)
            for first in range(0, span, k)[: self.most_steps]:
                last = min(first + k, span)
                taps = slice(start + first, start + last)
                if along_rows:
                    right = weights.load(table[number, first:last], target.shape[1])
                    left = inputs.load(source[outer, taps])
                else:
                    left = weights.load(table[number, first:last], target.shape[0])
                    right = inputs.load(source[outer.start, taps, inner])
                if first == 0:
                    total = sums.alloc(target.shape)
                elif fractals < core.soc.cube.ordered_fractals:
                    core.barrier("M")
                core.mmad(total, left, right, accumulate=first > 0)
            sums.store(target, total, l2=uses_l2)


class _Operand:
    """One side of the products, on its way through L1 to L0. It stays there until it changes."""

    def __init__(
        self,
        core: Core,
        name: str,
        shape: tuple[int, int],
        tile: Tile,
        is_left: bool,
        transposes: bool = False,
    ) -> None:
        self._l1 = core.queue(f"{name}_l1", shape, "float32", tile.load_slots, memory="L1")
        shape, memory = shape[::-1] if transposes else shape, "L0A" if is_left else "L0B"
        self._l0 = core.queue(f"{name}_l0", shape, "float32", tile.buffers, memory=memory)
        self._transposes = transposes
        self._held: dict[object, Tensor] = {}

    def load(self, matrix: Tensor, columns: int | None = None) -> Tensor:
        """Only the first `columns` go on from L1, since a tile in L0 is used whole."""
        key = matrix.address, matrix.shape
        if key not in self._held:
            for old in self._held.values():
                self._l0.free(old)
            staged = self._l1.load(matrix)
            used = staged[:, :columns]
            self._held = {key: self._l0.load(used.T if self._transposes else used)}
            self._l1.free(staged)
        return self._held[key]


def widen(core: Core, wide: Tensor, narrow: Tensor) -> None:
    """The cube takes both operands in one dtype, and the weights must be float32."""
    tile = widening_tile(core.soc)
    ins = core.in_queue("narrow", tile, narrow.dtype)
    outs = core.out_queue("wide", tile, wide.dtype)
    for share in core.tiles(narrow.size, tile):
        loaded = ins.load(narrow[share])
        widened = outs.alloc(loaded.shape)
        core.cast(widened, loaded, saturate=False)
        ins.free(loaded)
        outs.store(wide[share], widened)


def widening_tile(soc: Soc) -> int:
    units = max(1, soc.capacity_bytes() // WIDENING_UNIT_BYTES)
    return min(MAX_WIDENING_TILE, units * WIDENING_UNIT)
