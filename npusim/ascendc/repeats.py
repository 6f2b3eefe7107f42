"""Finds the loops of a C++ kernel in its records, for an estimate to leave out most rounds.

Records that agree in all but addresses in GM do the same work, so nothing is taken on trust.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.ascendc.child import GM_SPAN_BYTES, HEADER_WORDS, Child, Words
from npusim.ascendc.regions import GAP_BYTES
from npusim.base.dtypes import Array
from npusim.isa.instruction import Role
from npusim.program.sampling import Sampler
from npusim.program.stream import ROW_WIDTH, Stream

MOST_WORDS = 1 << 22  # Looked at together.
LEAST_WORDS = 64
WORDS_PER_ROW = 1024  # What is left out counts towards the limit, so an endless loop meets it.


class Repeat(NamedTuple):
    """The words from `first` up to `stop` come again every `period`."""

    first: int
    stop: int
    period: int


def received_sample(child: Child, seat: int, stream: Stream) -> Iterator[Words] | None:
    """The records to decode, up to the next that needs an answer. None if the child is ending."""
    parts: list[Array] = []
    while (part := child.receive_array()) is not None:
        parts.append(part)
        if not child.goes_on or sum(map(len, parts)) >= MOST_WORDS:
            return _Records(np.concatenate(parts), stream).sample()
        child.reply(seat)
    return None


class _Records:
    def __init__(self, words: Array, stream: Stream) -> None:
        assert stream.recorder.sampler
        self._words, self._stream = words, stream
        self._sampler: Sampler = stream.recorder.sampler
        # This hides sites and the bits of floats too, on which no time depends.
        self._shape = np.where((words >= GAP_BYTES) & (words < GM_SPAN_BYTES), 0, words)
        self._text = self._shape.tobytes()

    def sample(self, first: int = 0, stop: int | None = None) -> Iterator[Words]:
        """Whole records between two places at which one starts. Decode each part at once."""
        stop = len(self._words) if stop is None else stop
        for repeat in self._repeats(first, stop):
            start, period = self._record_from(first, repeat.first), repeat.period
            if self._record_from(start, start + period) != start + period:
                continue
            yield tuple(self._words[first:start].tolist())
            count = (repeat.stop - start) // period
            for at in self._sampler.rounds(self._stream, count, None, self._stays_in_core):
                yield from self.sample(start + at * period, start + (at + 1) * period)
            first = start + count * period
            self._stream.recorder.rows_left -= (first - start) // WORDS_PER_ROW
        yield tuple(self._words[first:stop].tolist())

    def _stays_in_core(self, first_row: int) -> bool:
        """Another core would wait for what the rounds left out were to send."""
        stream = self._stream
        numbers = set(stream.cells[first_row * ROW_WIDTH :: ROW_WIDTH])
        roles = {stream.recorder.instructions[number].role for number in numbers}
        if meets := roles & {Role.CROSS_SET, Role.CROSS_WAIT}:
            self._sampler.obstacle = "the cores meet in each round of a loop"
        return not meets

    def _record_from(self, first: int, least: int) -> int:
        """The start of the first record from `least` on, given that of an earlier one."""
        words = self._words.data
        while first < least:
            first += HEADER_WORDS + words[first + HEADER_WORDS - 1]
        return first

    def _repeats(self, first: int, stop: int) -> Iterator[Repeat]:
        """In order. Only an outer loop repeats a long stretch, so those are sought first."""
        if stop - first < 4 * LEAST_WORDS:
            return
        middle, length = (first + stop) // 2, (stop - first) // 8
        while length >= LEAST_WORDS // 2:
            if found := self._repeat_of(middle, length, first, stop):
                yield from self._repeats(first, found.first)
                yield found
                yield from self._repeats(found.stop, stop)
                return
            length //= 4
        yield from self._repeats(first, middle)
        yield from self._repeats(middle, stop)

    def _repeat_of(self, middle: int, length: int, first: int, stop: int) -> Repeat | None:
        """The long loop, if there is one, in which these words come again soonest."""
        size = self._shape.itemsize
        wanted = self._text[middle * size : (middle + length) * size]
        again = self._text.find(wanted, (middle + 1) * size, min(stop, middle + 2 * length) * size)
        period, misaligned = divmod(again - middle * size, size)
        if again < 0 or misaligned:
            return None
        shape = self._shape[first:stop]
        breaks = first + np.flatnonzero(shape[period:] != shape[:-period])
        before, after = breaks[breaks < middle], breaks[breaks >= middle]
        found = Repeat(
            int(before[-1]) + 1 if len(before) else first,
            int(after[0]) + period if len(after) else stop,
            period,
        )
        return found if self._sampler.is_long((found.stop - found.first) // period - 1) else None
