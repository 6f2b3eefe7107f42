"""The critical path: the chain of events, back from the last, that each fixed the next one's time.

A row has three events: its issue, its release and its end. `columns` gives their equations.
"""

from array import array
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import S_LANE
from npusim.trace.columns import NO_ROW
from npusim.trace.index import Cause, Index

ISSUE, RELEASE, END = range(3)
EVENTS = 3
_LAUNCH = -1


class Path(NamedTuple):
    """Steps that follow each other from the end of the launch to the end of the run.

    Each is the time up to one `event` of one row. A wait that hands the path on takes none.
    """

    row: Array
    event: Array
    start: Array
    stop: Array

    def lane(self, index: Index) -> Array:
        return np.where(self.event == ISSUE, S_LANE, index.lane[self.row])

    def cycles(self, index: Index) -> dict[Cause, Array]:
        """Each step's time, by cause."""
        length, is_work = self.stop - self.start, index.is_work[self.row]
        holds, issues = is_work & (self.event == RELEASE), self.event == ISSUE
        return {cause: part * holds for cause, part in index.held_cycles(self.row).items()} | {
            Cause.LATENCY: length * (is_work & (self.event == END)),
            Cause.FLAG: length * (~is_work & ~issues),
            Cause.ISSUE: length * issues,
        }


def critical_path(index: Index) -> Path:
    columns, events = index.columns, array("q")
    if len(columns.end):
        causes = _causes(index).reshape(-1).data
        event = int(columns.end.argmax()) * EVENTS + END
        while event != _LAUNCH:
            events.append(event)
            # Cutting each link ends the walk even in a file whose links go round in a circle.
            causes[event], event = _LAUNCH, causes[event]
    row, stage = np.divmod(np.array(events[::-1], np.int64), EVENTS)
    times = np.choose(stage, [columns.issue[row], columns.release[row], columns.end[row]])
    times = np.maximum.accumulate(np.r_[index.header.launch_cycles, times])
    return Path(row, stage, times[:-1], times[1:])


def _causes(index: Index) -> Array:
    """For each event, the event that it came after."""
    columns = index.columns
    own = np.arange(len(columns.end)) * EVENTS
    causes = np.empty((len(own), EVENTS), np.int64)

    causes[1:, ISSUE] = own[:-1] + RELEASE * (index.lane[:-1] == S_LANE)
    latest: dict[int, int] = {}
    for core in index.header.cores:
        if core.first_row < core.stop_row:
            causes[core.first_row, ISSUE] = latest.get(core.seat, _LAUNCH)
            last = core.first_row + int(columns.end[core.first_row : core.stop_row].argmax())
            latest[core.seat] = last * EVENTS + END
    causes[:, RELEASE], causes[:, END] = own + ISSUE, own + RELEASE

    def link(event: int, where: Array, rows: Array, to_event: int) -> None:
        np.copyto(causes[:, event], rows * EVENTS + to_event, where=where & (rows != NO_ROW))

    waited_for, previous, work = columns.waited_for, index.previous, index.previous_work
    link(ISSUE, np.array(True), columns.held_by, RELEASE)
    link(RELEASE, columns.start > columns.issue, previous, RELEASE)
    link(RELEASE, ~index.is_work & (columns.release > columns.start), waited_for, END)
    link(END, ~index.is_work & (columns.end[waited_for] > columns.release), waited_for, END)
    link(END, (columns.end[work] == columns.end) & (columns.end > columns.release), work, END)
    return causes
