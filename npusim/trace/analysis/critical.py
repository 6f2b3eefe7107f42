"""The critical path: the chain of events, back from the last, that each fixed the next one's time.

A row has three events: its issue, its release and its end. `columns` gives their equations.
"""

from array import array
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import S_LANE
from npusim.trace.analysis.index import Cause, Index
from npusim.trace.columns import NO_ROW

ISSUE, RELEASE, END = range(3)
EVENTS = 3
_LAUNCH = -1
_LONGEST_CHAIN = 1000


class Path(NamedTuple):
    """Steps that follow each other from the end of the launch to the end of the run.

    Each is the time up to one `event` of one row. A wait that hands the path on takes none.
    There is a gap wherever a core changes to its next block.
    """

    row: Array
    event: Array
    start: Array
    stop: Array

    def launch_cycles(self, index: Index) -> int:
        """The time before the first step, and that in the gaps."""
        return index.header.cycles - int((self.stop - self.start).sum())

    def lane(self, index: Index) -> Array:
        return np.where(self.event == ISSUE, S_LANE, index.lane[self.row])

    def cycles(self, index: Index) -> dict[Cause, Array]:
        """Each step's time, by cause."""
        length, is_work = self.stop - self.start, index.is_work[self.row]
        holds, issues = is_work & (self.event == RELEASE), self.event == ISSUE
        held, left = {}, length * holds
        for cause, part in index.held_cycles(self.row).items():
            # Under a unit flag, the start of a step hides behind the one before it.
            held[cause] = np.minimum(part, left)
            left = left - held[cause]
        return held | {
            Cause.LATENCY: length * (is_work & (self.event == END)),
            Cause.FLAG: length * (~is_work & ~issues),
            Cause.ISSUE: length * issues,
        }


def critical_path(index: Index, links: Array) -> Path:
    columns, events = index.columns, array("q")
    if len(columns.end):
        causes = links.copy().data
        event = int(columns.end.argmax()) * EVENTS + END
        while event != _LAUNCH:
            events.append(event)
            # Cutting each link ends the walk even in a file whose links go round in a circle.
            causes[event], event = _LAUNCH, causes[event]
    row, stage = np.divmod(np.frombuffer(events, np.int64)[::-1], EVENTS)
    times = np.choose(stage, [columns.issue[row], columns.release[row], columns.end[row]])
    times = np.maximum.accumulate(np.r_[index.header.launch_cycles, times])
    block_starts = np.array([core.start_cycle for core in index.header.cores], np.int64)
    start = np.clip(block_starts[columns.core[row]], times[:-1], times[1:])
    return Path(row, stage, start, times[1:])


def event_links(index: Index) -> Array:
    """For each event, numbered `row * EVENTS + event`, the event that it came after."""
    columns = index.columns
    own = np.arange(len(columns.end)) * EVENTS
    causes = np.empty((len(own), EVENTS), np.int64)

    causes[1:, ISSUE] = own[:-1] + RELEASE * (index.lane[:-1] == S_LANE)
    latest: dict[tuple[int, int], int] = {}
    for core, place in zip(index.header.cores, index.block_place, strict=True):
        if core.first_row < core.stop_row:
            causes[core.first_row, ISSUE] = latest.get(place, _LAUNCH)
            last = core.first_row + int(columns.end[core.first_row : core.stop_row].argmax())
            latest[place] = last * EVENTS + END
    causes[:, RELEASE], causes[:, END] = own + ISSUE, own + RELEASE

    def link(event: int, where: Array, rows: Array, to_event: int) -> None:
        np.copyto(causes[:, event], rows * EVENTS + to_event, where=where & (rows != NO_ROW))

    waited_for, previous, work = columns.waited_for, index.previous, index.previous_work
    link(ISSUE, np.array(True), columns.held_by, RELEASE)
    link(RELEASE, columns.start > columns.issue, previous, RELEASE)
    link(RELEASE, ~index.is_work & (columns.release > columns.start), waited_for, END)
    link(END, ~index.is_work & (columns.end[waited_for] > columns.release), waited_for, END)
    link(END, (columns.end[work] == columns.end) & (columns.end > columns.release), work, END)
    return causes.reshape(-1)


def blocker(index: Index, links: Array, row: int) -> tuple[str, int]:
    """What a row waited for, and the work behind that, or NO_ROW."""
    columns, reason = index.columns, ""
    event = row * EVENTS + (RELEASE if index.is_work[row] else END)
    for _ in range(_LONGEST_CHAIN):
        other, stage = divmod(event, EVENTS)
        operation = index.operation(other)
        if stage == ISSUE:
            is_held = columns.held_by[other] != NO_ROW
            reason = reason or (f"room in the {operation.pipe} queue" if is_held else "")
        elif index.is_work[other] and other != row:
            return reason or f"pipe {operation.pipe}", other
        elif not index.is_work[other] and columns.release[other] > columns.start[other]:
            reason = reason or f"{operation.name} {operation.detail}"
        if (event := int(links[event])) == _LAUNCH:
            break
    return reason or "the scalar unit to issue it", NO_ROW
