"""Stops a Python kernel early if its loop is bound to pass the limit on instructions.

The limit alone would take most of a minute to reach. Whatever is in doubt is left to it.
"""

import ast
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from npusim.base import limits
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind, locate
from npusim.base.text import byte_size
from npusim.isa.instruction import Mode
from npusim.lang.loops import Loop, current_loops
from npusim.program.recorder import ESTIMATE_ADVICE
from npusim.program.stream import ROW_WIDTH, Stream

LOOKS = 10  # The pace of a `for` loop is taken from this many looks at one core.
OUTPUT_LOOKS = 4  # And the pace of an operator's stores from this many.
PACED_TILES = 64
PACED_SHARE = 0.02  # Of the limit: a run may always issue this much.
MARGIN = 2  # The rounds of a `range` need not be as alike as tiles are.


class _Sighting(NamedTuple):
    rows_left: int
    place: int
    span: range


class Lookout:
    def __init__(self, stream: Stream, blocks: int) -> None:
        self._blocks = blocks
        self._stream = stream
        self._sightings: dict[ast.AST, deque[_Sighting]] = {}
        self._tried: set[ast.AST] = set()
        self._rows_seen = 0
        self._stored_bytes_per_row: deque[float] = deque(maxlen=OUTPUT_LOOKS)

    def tiles(self, starts: range, chosen: Iterable[int], tiles_in_launch: int) -> Iterator[slice]:
        """Yields the chosen tiles, unless the launch's tiles cannot fit at the least cost seen."""
        stream, recorder, stop, tile = self._stream, self._stream.recorder, starts.stop, starts.step
        allowed, least = recorder.max_rows / max(tiles_in_launch, 1), math.inf
        for start in chosen:
            first_row = stream.rows
            yield slice(start, start + tile if start + tile < stop else stop)
            if least > allowed and not self._may_skip():
                least = min(least, stream.rows - first_row)
                is_settled = start >= starts.start + PACED_TILES * tile and least > allowed
                if is_settled and recorder.rows_left < recorder.max_rows * (1 - PACED_SHARE):
                    if all(loop.is_even for loop in current_loops()[-1:]):
                        raise _too_many(f"{tiles_in_launch:,} tiles", least * tiles_in_launch)
                    allowed = math.inf

    def look(self) -> None:
        """Raises KernelError if the kernel is in a loop that cannot end within the limit."""
        rows_left, earlier, self._sightings = self._stream.recorder.rows_left, self._sightings, {}
        for loop in current_loops():
            if loop.is_even and (position := loop.position()):
                seen = self._sightings[loop.node] = earlier.get(loop.node, deque(maxlen=LOOKS))
                seen.append(_Sighting(rows_left, *position))
                self._check_pace(loop, seen)
            elif loop.node not in self._tried:
                self._tried.add(loop.node)
                if loop.outlasts(rows_left):
                    raise _endless(loop)
        recorder = self._stream.recorder
        if recorder.outputs and not (recorder.sampler and recorder.sampler.loops):
            self._check_stores()

    def _may_skip(self) -> bool:
        sampler = self._stream.recorder.sampler
        return bool(sampler and not sampler.obstacle)

    def _check_stores(self) -> None:
        """Whatever its loops look like, an operator has not finished until its outputs are full."""
        stream, recorder, paces = self._stream, self._stream.recorder, self._stored_bytes_per_row
        counts = Counter(stream.cells[self._rows_seen * ROW_WIDTH :: ROW_WIDTH])
        self._rows_seen = stream.rows
        stored_bytes = sum(
            count * use.footprint.bursts * use.footprint.burst_bytes
            for number, count in counts.items()
            if (use := recorder.instructions[number].gm)
            and use.mode is not Mode.READ
            and use.buffer in recorder.outputs
        )
        paces.append(stored_bytes / max(counts.total(), 1))
        if len(paces) == OUTPUT_LOOKS and all(paces):
            nbytes = sum(each.nbytes for each in recorder.outputs)
            if (needed := nbytes / max(paces)) > MARGIN * recorder.max_rows:
                raise _too_many(f"the stores of {byte_size(nbytes)} of outputs", needed)

    def _check_pace(self, loop: Loop, seen: deque[_Sighting]) -> None:
        span, stream = seen[0].span, self._stream
        if len(seen) < LOOKS or any(each.span != span for each in seen):
            return
        rounds = [(b.place - a.place) // span.step for a, b in pairwise(seen)]
        if min(rounds) <= 0:
            return
        issued = [a.rows_left - b.rows_left for a, b in pairwise(seen)]
        length = -((span.start - span.stop) // span.step)
        if self._blocks > 1 and (span.start, span.step) == (stream.block.number, self._blocks):
            length = span.stop  # The cores take turns at one range.
        needed = min(issued) / (max(rounds) + 1) * length
        if needed > MARGIN * stream.recorder.max_rows:
            raise _too_many(f"{length:,} rounds of the loop at line {loop.node.lineno}", needed)


def _endless(loop: Loop) -> KernelError:
    message = "this loop does not end within the limit on instructions"
    place = locate(loop.frame.f_code.co_filename, loop.node.lineno)
    fix = f"check its test, and what its body changes; {limits.INSTRUCTIONS.advice}"
    return KernelError(Finding(Kind.LIMIT, message, (place,), fix))


def _too_many(what: str, needed: float) -> KernelError:
    message = f"at their pace so far, {what} need at least {round(needed):,} instructions"
    return fault(
        Kind.LIMIT, message, f"use larger tiles; {ESTIMATE_ADVICE}; {limits.INSTRUCTIONS.advice}"
    )
