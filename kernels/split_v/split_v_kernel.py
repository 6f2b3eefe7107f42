"""SplitV's kernel: strided copies for wide pieces, and gathers for bands of narrow ones."""

import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate

import npusim
from npusim import Core, Tensor

from ..common.tiling import BLOCK_BYTES, ceil_div, round_down, round_up
from .split_v_plan import Band, Pattern, Plan

BURST_BYTES = 128  # Even the shortest burst takes about as long as this many bytes.
COPY_BYTES = 2048  # And so does the shortest copy.


@npusim.kernel
def split_v(
    core: Core,
    x: Tensor,
    *tensors: Tensor,
    plan: Plan,
    tile_bytes: int,
    buffers: int,
    bypass_l2: bool = False,
) -> None:
    """`tensors` are the outputs and then, if the plan has bands, its table."""
    source, l2 = _byte_rows(x, plan.rows), not bypass_l2
    tile_bytes = round_down(tile_bytes, BLOCK_BYTES)
    movers = [
        kind(core, plan, tile_bytes, buffers)
        for kind, work in ((_Repacker, plan.bands), (_Copier, plan.direct))
        if work
    ]
    for mover in movers:
        mover.move(source, tensors, l2)


def _byte_rows(tensor: Tensor, rows: int) -> Tensor:
    return tensor.reshape(rows, -1).view("uint8")


def _share(core: Core, costs: Sequence[int], lengths: Sequence[int]) -> Iterator[tuple[int, range]]:
    """This core's equal part of tasks laid end to end: each one's number, and its steps."""
    ends = list(accumulate(costs))
    low, high = (ends[-1] * index // core.count for index in (core.index, core.index + 1))
    for task in range(bisect.bisect_right(ends, low), bisect.bisect_left(ends, high) + 1):
        cost = costs[task]
        done = (min(max(cut - ends[task] + cost, 0), cost) for cut in (low, high))
        if steps := range(*((lengths[task] * each + cost // 2) // cost for each in done)):
            yield task, steps


def _extent(part: slice | tuple[int, slice]) -> tuple[bool, int]:
    """Whether it is whole rows, and how many of those or of bytes."""
    span = part if isinstance(part, slice) else part[1]
    return span is part, span.stop - span.start


class _Copier:
    """Passes pieces through UB as they are, many rows or part of one at a time."""

    def __init__(self, core: Core, plan: Plan, tile_bytes: int, buffers: int) -> None:
        self._core, self._plan, self._tile_bytes = core, plan, tile_bytes
        self._tiles = core.queue("direct", tile_bytes, "uint8", buffers, pipes="MTE2_MTE3")

    def move(self, source: Tensor, outputs: Sequence[Tensor], l2: bool) -> None:
        rows, pieces = self._plan.rows, self._plan.direct
        costs = [COPY_BYTES + rows * max(piece.width, BURST_BYTES) for piece in pieces]
        for task, steps in _share(self._core, costs, list(map(self._plan.steps, pieces))):
            (output, start, width), step_bytes = pieces[task], pieces[task].step_bytes
            src, dst = source[:, start : start + width], _byte_rows(outputs[output], rows)
            stop = min(steps.stop * step_bytes, rows * width)
            parts = self._parts(width, steps.start * step_bytes, stop)
            for part in self._core.rounds(parts, key=_extent):
                tile = self._tiles.load(src[part], l2=l2)
                self._core.copy(dst[part], tile)
                self._tiles.free(tile)

    def _parts(self, width: int, at: int, stop: int) -> Iterator[slice | tuple[int, slice]]:
        """Covers the bytes from `at` to `stop` of an output."""
        tile_rows = self._tile_bytes // round_up(width, BLOCK_BYTES)
        while at < stop:
            row, column = divmod(at, width)
            if rows := 0 if column else min(tile_rows, (stop - at) // width):
                yield slice(row, row + rows)
                at += rows * width
            else:
                count = min(self._tile_bytes, width - column, stop - at)
                yield row, slice(column, column + count)
                at += count


class _Repacker:
    """Loads a band's rows together, gathers each piece into dense segments, and stores those."""

    def __init__(self, core: Core, plan: Plan, tile_bytes: int, buffers: int) -> None:
        self._core, self._plan, self._tile_bytes = core, plan, tile_bytes
        loaded, packed = plan.loaded_bytes, plan.packed_bytes
        self._bands = core.in_queue("band", max(tile_bytes, loaded), "uint8", buffers)
        self._segments = core.out_queue("segments", max(tile_bytes, packed), "uint8", buffers)
        slots = plan.table_slots(core.soc, buffers)
        self._tables = core.in_queue("offsets", packed // plan.unit, "uint32", slots)
        sizes = (
            {"wide_band": loaded, "wide_segments": packed} if plan.lane_bytes > plan.unit else {}
        )
        self._wide = [core.buffer(name, size, "float16") for name, size in sizes.items()]

    def move(self, source: Tensor, tensors: Sequence[Tensor], l2: bool) -> None:
        plan, held = self._plan, None
        patterns = [band.pattern for band in plan.bands]
        lengths = [ceil_div(plan.rows, each.rows) for each in patterns]
        costs = [
            length * (each.loaded_bytes + each.packed_bytes)
            for each, length in zip(patterns, lengths, strict=True)
        ]
        for task, groups in _share(self._core, costs, lengths):
            band = plan.bands[task]
            if held is None or held[0] != band.pattern:
                if held:
                    self._tables.free(held[1])
                held = band.pattern, self._tables.load(tensors[-1][plan.patterns[band.pattern]])
            self._move_band(band, groups, held[1], source, tensors, l2)
        if held:
            self._tables.free(held[1])

    def _move_band(
        self,
        band: Band,
        groups: range,
        offsets: Tensor,
        source: Tensor,
        outputs: Sequence[Tensor],
        l2: bool,
    ) -> None:
        core, pattern = self._core, band.pattern
        start = band.pieces[0].start - pattern.lead
        columns = source[:, start : start + pattern.span]
        targets = [_byte_rows(outputs[piece.output], len(source)) for piece in band.pieces]
        step = pattern.groups_in(self._tile_bytes)
        for first in core.rounds(groups[::step]):
            count = min(step, groups.stop - first)
            rows = slice(first * pattern.rows, (first + count) * pattern.rows)
            src = columns[rows]
            loaded = self._bands.alloc((count * pattern.loaded_bytes,))
            in_rows = loaded[: len(src) * pattern.pitch].reshape(-1, pattern.pitch)
            core.copy(in_rows[:, : pattern.span], src, l2=l2)
            self._bands.enque(loaded)
            self._bands.deque()
            packed = self._segments.alloc((count, pattern.packed_bytes))
            for dst, group in zip(packed, loaded.reshape(count, -1), strict=True):
                self._gather(dst, group, offsets)
            self._bands.free(loaded)
            self._segments.enque(packed)
            self._segments.deque()
            for target, segment in zip(targets, pattern.segments, strict=False):
                self._store(target[rows], packed[:, segment:], pattern)
            self._segments.free(packed)

    def _gather(self, dst: Tensor, src: Tensor, offsets: Tensor) -> None:
        core = self._core
        if not self._wide:
            lane = f"uint{8 * self._plan.unit}"
            core.gather(dst.view(lane), src.view(lane), offsets)
            return
        wide_src, wide_dst = self._wide[0][: src.size], self._wide[1][: dst.size]
        core.cast(wide_src, src)  # Float16 holds every byte exactly.
        core.gather(wide_dst, wide_src, offsets)
        core.cast(dst, wide_dst)

    def _store(self, dst: Tensor, segments: Tensor, pattern: Pattern) -> None:
        """The segments of whole groups go in one copy, and a last, shorter one in another."""
        whole, rest = divmod(len(dst), pattern.rows)
        width = dst.shape[1]
        if whole:
            grouped = dst[: whole * pattern.rows].reshape(whole, -1)
            self._core.copy(grouped, segments[:whole, : pattern.rows * width])
        if rest:
            self._core.copy(dst[-rest:].reshape(-1), segments[whole, : rest * width])
