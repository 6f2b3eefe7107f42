"""Follows each core's cache of global memory, which nothing keeps up to date.

The race check finds what nothing orders. This finds what is ordered and still goes wrong, since a
line holds the bytes that it was filled with until the kernel flushes it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from npusim.base.findings import Finding, Kind, Tally, element_range
from npusim.check.explain import Party
from npusim.check.order import Clock, walk
from npusim.isa.instruction import S_LANE, Access, Caching, Instruction, Mode
from npusim.program.program import Program

_FLUSH = "core.flush_cache (DataCacheCleanAndInvalid in Ascend C)"


@dataclass(slots=True)
class _Touch:
    """An access to one line, with a bit of `mask` for each byte."""

    position: int
    lane: int
    row: int
    access: Access
    mask: int

    def precedes(self, clock: Clock, lane: int = S_LANE) -> bool:
        return clock.follows(lane, self.position, self.lane, self.row)


@dataclass(slots=True)
class _Copy:
    """A line in one core's cache. `missed` pairs each write that it lacks with the stale bytes."""

    fill: _Touch
    missed: list[tuple[_Touch, int]]
    used_at_fills: int = 0
    may_be_evicted: bool = False
    store: _Touch | None = None
    stored_mask: int = 0
    flush_row: int | None = None

    def is_flushed_before(self, clock: Clock, lane: int = S_LANE) -> bool:
        position = self.fill.position
        return self.flush_row is not None and (
            clock.position == position or clock.follows(lane, position, S_LANE, self.flush_row)
        )


@dataclass(slots=True)
class _Line:
    """Of one pipe's writes to the same bytes, the last stands for all."""

    writes: dict[tuple[int, int, int], _Touch] = field(default_factory=dict)
    cached: dict[int, _Copy] = field(default_factory=dict)
    dirtied: dict[int, _Copy] = field(default_factory=dict)


@dataclass(slots=True)
class _Cache:
    copies: dict[int, _Copy] = field(default_factory=dict)
    fills: int = 0


def find_stale_lines(program: Program) -> tuple[Tally, Tally]:
    """The findings, and the warnings."""
    steps = [each for each in program.instructions if each.gm]
    written = {each.gm.buffer for each in steps if each.gm and each.gm.mode is not Mode.READ}
    # Without an access that keeps its line, nothing can go stale.
    kept = {each.gm.buffer for each in steps if each.gm and each.caching is Caching.KEEPS}
    if not (watched := kept & written):
        return Tally(), Tally()
    uses = [
        each.gm if each.gm and each.gm.buffer in watched else None for each in program.instructions
    ]
    caches = _Caches(program, uses)
    for row, number, clock in walk(program):
        instruction = program.instructions[number]
        if use := uses[number]:
            caches.access(row, instruction, use, clock)
        if instruction.caching in (Caching.FLUSHES, Caching.FLUSHES_ALL):
            caches.flush(row, instruction, clock.position)
    caches.finish()
    return caches.findings, caches.warnings


class _Caches:
    def __init__(self, program: Program, uses: list[Access | None]) -> None:
        self._program = program
        self._line_bytes = program.soc.scalar.cache_line_bytes
        self._capacity_lines = program.soc.scalar.cache_bytes // self._line_bytes
        self._caches = [_Cache() for _ in program.blocks]
        self.findings, self.warnings = Tally(), Tally()
        pairs = zip(uses, program.instructions, strict=True)
        is_cached = np.array(
            [bool(use) and each.caching is not Caching.NONE for use, each in pairs]
        )
        rows = np.flatnonzero(is_cached[program.instruction])
        numbers, addresses = program.instruction[rows].tolist(), program.argument[rows].tolist()
        self._lines = {
            line: _Line()
            for number, address in set(zip(numbers, addresses, strict=True))
            for line in self._covered(uses[number], address)
        }
        self._numbers = np.array(sorted(self._lines), np.int64)

    def _covered(self, use: Access | None, address: int) -> list[int]:
        assert use
        size, (burst_bytes, loops) = self._line_bytes, use.footprint
        starts = (use.footprint.offsets() + address).tolist() if loops else [address]
        return [n for at in starts for n in range(at // size, (at + burst_bytes - 1) // size + 1)]

    def _masks(self, use: Access, address: int) -> dict[int, int]:
        """The bytes that an access covers, in each line that some cache ever holds."""
        size, (burst_bytes, loops) = self._line_bytes, use.footprint
        if not loops and address % size + burst_bytes <= size:
            line, mask = address // size, (1 << burst_bytes) - 1 << address % size
            return {line: mask} if line in self._lines else {}
        starts = use.footprint.offsets() + address
        first = np.searchsorted(self._numbers, starts // size)
        stop = np.searchsorted(self._numbers, (starts + burst_bytes - 1) // size, "right")
        masks: dict[int, int] = {}
        for start, low, high in np.column_stack((starts, first, stop))[first < stop].tolist():
            for line in self._numbers[low:high].tolist():
                begin = start - line * size
                mask = (1 << min(begin + burst_bytes, size)) - (1 << max(begin, 0))
                masks[line] = masks.get(line, 0) | mask
        return masks

    def access(self, row: int, instruction: Instruction, use: Access, clock: Clock) -> None:
        is_cached, position = instruction.caching is not Caching.NONE, clock.position
        for number, mask in self._masks(use, int(self._program.argument[row])).items():
            line, touch = self._lines[number], _Touch(position, instruction.lane, row, use, mask)
            for holder, copy in line.dirtied.items():
                if not (is_cached and holder == position):
                    self._check_written_back(copy, touch, clock)
            own = self._hit(number, touch, clock) if is_cached else None
            if use.mode is Mode.READ:
                if own:
                    self._check_read(number, own, touch, clock)
                continue
            for copy in line.cached.values():
                if copy is not own and not copy.store:
                    copy.missed.append((touch, mask))
            line.writes[position, touch.lane, mask] = touch
            if own:
                # A write that nothing orders with this store is the race check's to report.
                own.missed = [
                    (write, stale & ~mask)
                    for write, stale in own.missed
                    if stale & ~mask and write.precedes(clock)
                ]
                own.store, own.stored_mask = touch, own.stored_mask | mask
                line.dirtied[position] = own

    def _hit(self, number: int, touch: _Touch, clock: Clock) -> _Copy:
        """The core's copy of a line, which is filled now if it has none."""
        cache, line = self._caches[touch.position], self._lines[number]
        copy = cache.copies.get(number)
        if copy is None:
            missed = [
                (each, each.mask) for each in line.writes.values() if not each.precedes(clock)
            ]
            copy = cache.copies[number] = line.cached[touch.position] = _Copy(touch, missed)
            cache.fills += 1
            for other in line.dirtied.values():
                if (
                    other.store
                    and other.store.precedes(clock)
                    and not other.is_flushed_before(clock)
                ):
                    missed.append((other.store, other.stored_mask & ~touch.mask))
                    copy.may_be_evicted = True
        elif cache.fills - copy.used_at_fills >= self._capacity_lines:
            copy.may_be_evicted = True
        copy.used_at_fills = cache.fills
        return copy

    def flush(self, row: int, instruction: Instruction, position: int) -> None:
        copies = self._caches[position].copies
        number = int(self._program.argument[row]) // self._line_bytes
        for each in list(copies) if instruction.caching is Caching.FLUSHES_ALL else [number]:
            if copy := copies.pop(each, None):
                del self._lines[each].cached[position]
                copy.flush_row = row
                self._check_write_back(each, copy)

    def finish(self) -> None:
        for number, copy in self._held():
            self._check_write_back(number, copy)
            if copy.store:
                store = self._party(copy.store)
                message = f"a scalar store to {store.access.buffer.name!r} is never flushed"
                message += ", so it may stay in the core's cache"
                fix = f"call {_FLUSH} after the last store"
                self.warnings.add(_finding(message, fix, {"": store}))

    def _held(self) -> Iterator[tuple[int, _Copy]]:
        for cache in self._caches:
            yield from cache.copies.items()

    def _check_read(self, number: int, copy: _Copy, read: _Touch, clock: Clock) -> None:
        for write, stale in reversed(copy.missed):
            if stale & read.mask and write.precedes(clock):
                what = "a scalar read takes {} from a stale line in the core's cache"
                fix = f"call {_FLUSH} between the write and the read"
                self._report_stale(what, fix, number, stale & read.mask, copy, write, read)
                return

    def _check_write_back(self, number: int, copy: _Copy) -> None:
        if copy.store and copy.missed:
            write, stale = copy.missed[-1]
            what = f"a scalar store writes back its whole {self._line_bytes} B line, "
            what += "with stale values of {}"
            fix = f"call {_FLUSH} between the write and the store, or store with a copy"
            self._report_stale(what, fix, number, stale, copy, write, copy.store)

    def _check_written_back(self, copy: _Copy, touch: _Touch, clock: Clock) -> None:
        """Whether a store that comes before this access has also left its core's cache."""
        store, is_read = copy.store, touch.access.mode is Mode.READ
        assert store
        if (is_read and not copy.stored_mask & touch.mask) or not store.precedes(clock, touch.lane):
            return
        if copy.is_flushed_before(clock, touch.lane):
            return
        outcome = "a later read may miss it" if is_read else "its line may undo a later write"
        message = f"a scalar store to {store.access.buffer.name!r} is not flushed, so {outcome}"
        parties = {"": self._party(store), " later": self._party(touch)}
        self.warnings.add(_finding(message, f"call {_FLUSH} right after the store", parties))

    def _report_stale(
        self, what: str, fix: str, number: int, mask: int, copy: _Copy, write: _Touch, last: _Touch
    ) -> None:
        use = last.access
        first_byte, last_byte = (mask & -mask).bit_length() - 1, mask.bit_length() - 1
        start = number * self._line_bytes - use.buffer.address
        elements = (start + first_byte) // use.itemsize, (start + last_byte) // use.itemsize
        parties = {
            ", which caches the line": self._party(copy.fill),
            ", unseen by that cache": self._party(write),
            " through the stale line": self._party(last),
        }
        message = what.format(f"{use.buffer.name!r}, {element_range(*elements)}")
        if copy.may_be_evicted:
            self.warnings.add(_finding(f"{message}, unless it was evicted", fix, parties, elements))
        else:
            self.findings.add(_finding(message, fix, parties, elements))

    def _party(self, touch: _Touch) -> Party:
        return Party.of(self._program, touch.position, touch.row, touch.access)


def _finding(
    message: str, fix: str, parties: dict[str, Party], elements: tuple[int, int] | None = None
) -> Finding:
    """Each party's key ends its label."""
    return Finding(
        Kind.CACHE_LINE,
        message,
        tuple(party.place(ending) for ending, party in parties.items()),
        fix,
        buffer=next(iter(parties.values())).access.buffer.name,
        elements=elements,
        cores=tuple(str(party.block) for party in parties.values()),
        pipes=tuple(party.instruction.pipe for party in parties.values()),
    )
