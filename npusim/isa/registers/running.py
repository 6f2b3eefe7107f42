"""Computes a planned function's values, and on request which of their bits are undefined."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import GARBAGE_BYTE, StepWatcher
from npusim.isa.registers.moving import Appending, Moving
from npusim.isa.registers.planning import Batch, Column, Moved, Plan
from npusim.isa.registers.steps import (
    FIRST_VALUE,
    MASK,
    NO_SCALAR,
    REGISTER_BYTES,
    Step,
)


class Stretch(NamedTuple):
    """The bytes between which steered accesses fell. `address` is the one that they start from."""

    stores: bool
    address: int
    first: int
    stop: int


class _Layer:
    """UB and every value of the registers: either their bytes, or their shadows.

    A batch mostly reads just what one other batch wrote, and then gets that very array. Only
    otherwise are results copied to the table of all values, to be picked from it. There, as on
    the chip, a pair is one register of low words and one of high words.
    """

    def __init__(self, ub: Array, values: int, is_shadow: bool) -> None:
        self.ub, self._is_shadow = ub, is_shadow
        self._table = np.empty((values, REGISTER_BYTES // 4), np.uint32)
        self._table[:FIRST_VALUE].view(np.uint8)[...] = 0xFF if is_shadow else GARBAGE_BYTE
        self._rows: dict[bytes, Array] = {}
        self._unlisted: list[tuple[Column, Array]] = []
        self._first_unlisted = values

    def get(self, column: Column) -> Array:
        if (rows := self._rows.get(column.key)) is None:
            rows = self._rows[column.key] = self._picked(column)
        return rows.view(column.kind.as_bits.dtype if self._is_shadow else column.kind.dtype)

    def _picked(self, column: Column) -> Array:
        if column.values.max() >= self._first_unlisted:
            for listed, rows in self._unlisted:
                words = rows.view(np.uint32).reshape(len(rows), -1, listed.kind.parts)
                self._table[listed.values] = words.swapaxes(1, 2)
            self._unlisted, self._first_unlisted = [], len(self._table)
        words = np.ascontiguousarray(self._table[column.values].swapaxes(1, 2))
        picked = words.reshape(len(words), -1).view(np.uint8)
        return picked & 1 if column.kind == MASK and not self._is_shadow else picked

    def sources(self, batch: Batch) -> list[Array]:
        return list(map(self.get, batch.sources))

    def put(self, batch: Batch, results: Sequence[Array]) -> None:
        for column, result in zip(batch.results, results, strict=True):
            rows = self._rows[column.key] = np.ascontiguousarray(result).view(np.uint8)
            self._unlisted.append((column, rows))
            self._first_unlisted = min(self._first_unlisted, batch.steps[0].result)

    def _put_loaded(self, batch: Batch, rows: Array) -> None:
        self.put(batch, np.hsplit(rows, 2) if len(batch.results) > 1 else [rows])

    def stored(self, batch: Batch, opcode: Moving) -> Array:
        """A store's registers, end to end."""
        parts = [self.get(x).view(np.uint8) for x in batch.sources[: len(opcode.data(batch.form))]]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def move(self, batch: Batch, opcode: Moving, moved: Moved) -> None:
        addresses, memory = batch.fields["address"], self.ub
        if isinstance(moved.offsets, slice):
            # Whole rows are many times quicker to index than their bytes.
            shape = len(memory) - moved.span_bytes + 1, moved.span_bytes
            memory = np.ndarray(shape, np.uint8, memory, 0, (1, 1))
            addresses = addresses * bool(moved.span_bytes)
        else:
            addresses = addresses[:, None] + moved.offsets
        if opcode.stores:
            memory[addresses] = self.stored(batch, opcode)[:, moved.places]
            return
        rows = _blank(batch)
        rows[:, moved.places] = memory[addresses]
        self._put_loaded(batch, rows)

    def move_bytes(
        self,
        batch: Batch,
        opcode: Moving,
        at: Array,
        places: tuple[Array, ...],
        lost: Array | bool = False,
    ) -> None:
        """Of the bytes that move, those that are `lost` arrive with all bits set."""
        spoilt = lost * np.uint8(0xFF)
        if opcode.stores:
            self.ub[at] = self.stored(batch, opcode)[places] | spoilt
            return
        rows = _blank(batch)
        rows[places] = self.ub[at] | spoilt
        self._put_loaded(batch, rows)


def _blank(batch: Batch) -> Array:
    parts = sum(each.parts for each in batch.form.results)
    return np.zeros((len(batch.steps), parts * REGISTER_BYTES), np.uint8)


class Run:
    """One call. `scalars` has the bits of each, and last the count of bytes appended so far.

    A `rehearsal` only finds where steered steps lead, so it lets pass an index that leaves UB.
    """

    def __init__(
        self,
        plan: Plan,
        scalars: Array,
        ub: Array,
        shadow: Array | None = None,
        rehearsal: bool = False,
        watcher: StepWatcher | None = None,
    ) -> None:
        self._watcher = watcher
        self._plan, self._scalars, self._rehearsal = plan, scalars, rehearsal
        self._values = _Layer(ub, plan.values, False)
        self._shadows = None if shadow is None else _Layer(shadow, plan.values, True)
        self._layers = [layer for layer in (self._values, self._shadows) if layer]
        self.appended_bytes = int(scalars[-1])
        self.stretches: list[Stretch] = []
        self._steered: list[tuple[Batch, Array, Array]] = []
        for batch in plan.batches:
            if batch.form.opcode == "clear_appended":
                self.appended_bytes = 0
            elif not isinstance(batch.opcode, Moving):
                self._compute(batch)
            elif batch.moved:
                for layer in self._layers:
                    layer.move(batch, batch.opcode, batch.moved)
            else:
                self._steer(batch, batch.opcode)

    def steered(self) -> dict[Step, Array]:
        """The bytes of UB that each steered step of a rehearsal reached."""
        found: dict[Step, Array] = {}
        for batch, rows, at in self._steered:
            starts = np.searchsorted(rows, range(1, len(batch.steps)))
            found.update(zip(batch.steps, np.split(at, starts), strict=True))
        return found

    def _compute(self, batch: Batch) -> None:
        arguments, fields = self._values.sources(batch), batch.fields
        if batch.opcode.takes_count:
            arguments.append(fields["count"][:, None])
        elif batch.steps[0].scalar != NO_SCALAR:
            words = self._scalars[fields["scalar"], None]
            arguments.append(words.view(batch.opcode.scalar_dtype(batch.form))[:, :1])
        compute, spread = self._plan.meanings[batch.form]
        if self._shadows:
            self._shadows.put(batch, spread(self._shadows.sources(batch), arguments))
        results = batch.constants or compute(*arguments)
        if batch.opcode.takes_count:
            batch.constants = results
        self._values.put(batch, results)
        if self._watcher:
            self._show(self._watcher, batch, arguments[len(batch.sources) :])

    def _show(self, watcher: StepWatcher, batch: Batch, scalars: Sequence[Array]) -> None:
        values, shadows, locate = self._values, self._shadows, self._plan.setting.locate
        sources, results = (
            [(values.get(each), shadows.get(each) if shadows else None) for each in columns]
            for columns in (batch.sources, batch.results)
        )
        watcher(
            batch.form.opcode,
            lambda row, label: locate(batch.steps[row].site, label),
            [*sources, *((each, None) for each in scalars)],
            results,
        )

    def _steer(self, batch: Batch, opcode: Moving) -> None:
        form, addresses = batch.form, batch.fields["address"]
        first_control = len(opcode.data(form)) * opcode.stores
        controls = self._values.sources(batch)[first_control:]
        offsets, places, enabled = opcode.reach(form, batch.steps[0].count, *controls)
        if isinstance(opcode, Appending):
            offsets = offsets + self.appended_bytes
            self.appended_bytes += int(enabled.sum())
        everywhere = addresses[:, None] + offsets
        inside = (everywhere >= 0) & (everywhere < len(self._values.ub))
        if not self._rehearsal and (strays := np.flatnonzero((enabled & ~inside).any(axis=1))).size:
            reached = everywhere[strays[0]][enabled[strays[0]]]
            self._plan.setting.require_in_ub(
                batch.steps[strays[0]], reached.min(), reached.max() + 1
            )
        rows, columns = np.nonzero(enabled & inside)
        at = everywhere[rows, columns]
        if self._rehearsal:
            self.stretches += _stretches(opcode.stores, addresses[rows], at)
            self._steered.append((batch, rows, at))
        self._values.move_bytes(batch, opcode, at, (rows, places[columns]))
        if self._shadows:
            lost = _lost(batch, opcode, self._shadows.sources(batch)[first_control:], enabled)
            moves = inside & (enabled | lost) if opcode.stores else (inside & enabled) | lost
            rows, columns = np.nonzero(moves)
            at = (everywhere * inside)[moves]
            self._shadows.move_bytes(batch, opcode, at, (rows, places[columns]), lost[moves])


def _lost(batch: Batch, opcode: Moving, shadows: Sequence[Array], enabled: Array) -> Array:
    """The bytes that an undefined index or mask steers, given the shadows of those."""
    reach = partial(opcode.reach, batch.form, batch.steps[0].count)
    doubtful = shadows[-1] != 0
    if not opcode.is_indexed:
        return reach(doubtful).enabled
    moved_by, _, lost = reach(shadows[0] != 0, doubtful)
    plain = reach(np.zeros_like(shadows[0]), doubtful).offsets
    return np.asarray(lost | (enabled & (moved_by != plain)))


def _stretches(stores: bool, addresses: Array, at: Array) -> list[Stretch]:
    starts = np.flatnonzero(np.diff(addresses, prepend=-1))
    if not starts.size:
        return []
    bounds = addresses[starts], np.minimum.reduceat(at, starts), np.maximum.reduceat(at, starts) + 1
    return [Stretch(stores, *each) for each in np.transpose(bounds).tolist()]
