"""Where the viewer is in a trace, and the moves that its keys make."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from npusim.trace.analysis.critical import ISSUE, blocker
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.ui import timeline
from npusim.ui.drawing import Window
from npusim.ui.instructions import listed_rows
from npusim.ui.scope import Scope
from npusim.ui.views import View

LEAST_CYCLES = 16
LISTS = View.INSTRUCTIONS, View.ACCESSES
OF_ALL_CORES = View.CORES, View.BANDWIDTH
FILLED = View.SUMMARY, View.TIMELINE, View.BUFFERS


class Navigator:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.view = View.SUMMARY
        self.window = Window(0, study.header.cycles)
        self.seat = study.last_seat
        self.row = NO_ROW
        self.words = ""
        self._shown: list[int] = []
        self._history: list[int] = []
        path = study.path
        rows = path.row[(path.event != ISSUE) & study.is_work[path.row]]
        self._critical = rows[np.diff(rows, prepend=NO_ROW) != 0]

    def scope(self, height: int | None = None) -> Scope:
        seats = () if self.view in OF_ALL_CORES or not self.study.seats else (self.seat,)
        limit = max(1, (height or 0) - 3 - 2 * (self.view is View.ACCESSES))
        return Scope(self.window, seats, self.words, limit, self.row, height)

    def filled(self, height: int, lines: Callable[[Scope], int]) -> Scope:
        """The scope with as many whole AI Cores as fit, and at least that of the chosen core.

        They turn like pages, so a change of core moves nothing while that core is in sight.
        """
        scope, groups = self.scope(height), self.study.ai_cores
        if self.view not in FILLED or not groups:
            return scope
        chosen = next(at for at, group in enumerate(groups) if self.seat in group)

        def page(count: int) -> Scope:
            first = min(chosen - chosen % count, len(groups) - count)
            seats = [seat for group in groups[first : first + count] for seat in group]
            return replace(scope, seats=seats, focus=self.seat)

        count, one = 1, lines(page(1))
        if one < height and groups[1:]:
            count = min(len(groups), 1 + (height - one) // max(1, lines(page(2)) - one))
        while count > 1 and lines(page(count)) > height:  # Some cores use more pipes than others.
            count -= 1
        self._shown = list(page(count).seats)
        return page(count)

    def _lanes(self) -> list[tuple[int, int]]:
        """The timeline's seats and pipes, from the top."""
        seats = self._shown if self.seat in self._shown else [self.seat]
        return [(seat, lane) for seat in seats for lane in self.study.used_lanes[seat]]

    def _show(self, start: float, cycles: float) -> None:
        total = self.study.header.cycles
        length = min(total, max(LEAST_CYCLES, round(cycles)))
        first = min(max(0, round(start)), total - length)
        self.window = Window(first, first + length)

    def _focus(self) -> float:
        """The selected instruction's start if it is in sight, and else the window's middle."""
        first, last = self.window
        if self.row != NO_ROW and first <= self.study.columns.start[self.row] <= last:
            return float(self.study.columns.start[self.row])
        return (first + last) / 2

    def zoom(self, factor: float) -> None:
        """Keeps the focus where it is on the screen."""
        focus, cycles = self._focus(), max(LEAST_CYCLES, self.window.cycles * factor)
        self._show(focus - (focus - self.window.start) * cycles / self.window.cycles, cycles)

    def pan(self, share: float) -> None:
        self._show(self.window.start + share * self.window.cycles, self.window.cycles)

    def reset(self) -> None:
        self.window, self.row, self.words = Window(0, self.study.header.cycles), NO_ROW, ""

    def change_launch(self, step: int) -> None:
        """Fills the window with the next or previous launch, on the core that finishes it."""
        study = self.study
        spans = {
            Window(each.first.cycle, each.first.cycle + each.cycles): number
            for number, each in enumerate(study.header.launches)
            if each.cycles
        }
        if not spans:
            return
        windows = list(spans)
        if self.window in spans:
            at = windows.index(self.window) + step
        else:  # The launch at that edge of the window from which the step leads inward.
            edge = self.window.start if step > 0 else self.window.stop - 1
            at = sum(each.stop <= edge for each in windows)
        self.window, self.row = windows[at % len(windows)], NO_ROW
        blocks = np.flatnonzero(study.block_launch == spans[self.window]).tolist()
        last = max(blocks, key=lambda block: study.header.cores[block].end_cycle)
        self.seat = int(study.block_seat[last])
        self._leave(View.SUMMARY)

    def change_core(self, step: int) -> None:
        seats = [seat for group in self.study.ai_cores for seat in group] or [self.seat]
        self.seat, self.row = seats[(seats.index(self.seat) + step) % len(seats)], NO_ROW
        self._leave(*OF_ALL_CORES)

    def _leave(self, *views: View) -> None:
        """For the timeline, from views that cannot show what has just been chosen."""
        if self.view in views:
            self.view = View.TIMELINE

    def select(self, row: int) -> None:
        """Follows it to its core and its time."""
        if row == NO_ROW:
            return
        self.row, self.seat = int(row), int(self.study.seat[row])
        start = int(self.study.columns.start[row])
        if not self.window.start <= start < self.window.stop:
            self._show(start - self.window.cycles / 2, self.window.cycles)
        self._leave(View.SUMMARY, *OF_ALL_CORES)

    def along_pipe(self, step: int) -> None:
        if self.row == NO_ROW:
            self.across_pipes(1)
            return
        rows = self.study.lanes[self.study.lane[self.row]].rows_of(self.seat)
        at = np.searchsorted(rows, self.row, "right" if step > 0 else "left") - (step < 0)
        if 0 <= at < len(rows):
            self.select(rows[at])

    def across_pipes(self, step: int) -> None:
        if not self.study.seats:
            return
        lanes = self._lanes()[::step]
        if self.row != NO_ROW and (here := (self.seat, int(self.study.lane[self.row]))) in lanes:
            lanes = lanes[lanes.index(here) + 1 :]
        else:
            lanes = [(seat, lane) for seat, lane in lanes if seat == self.seat]
        rows = (timeline.row_at(self.study, seat, lane, self._focus()) for seat, lane in lanes)
        self.select(next((row for row in rows if row != NO_ROW), NO_ROW))

    def along_list(self, step: int) -> None:
        rows = listed_rows(self.study, self.scope(), self.view is View.ACCESSES)
        if len(rows):
            found = np.flatnonzero(rows == self.row)
            self.row = int(rows[np.clip(found[0] + step, 0, len(rows) - 1) if len(found) else 0])

    def along_path(self, step: int) -> None:
        """From off the path, to where it is at the time of the selection or the window's edge."""
        rows, starts = self._critical, self.study.columns.start
        if not len(rows):
            return
        if len(found := np.flatnonzero(rows == self.row)):
            at = found[0] + step
        else:
            edge = self.window.start if step > 0 else self.window.stop
            at = np.count_nonzero(starts[rows] < (edge if self.row == NO_ROW else starts[self.row]))
            at -= step < 0
        self.select(rows[np.clip(at, 0, len(rows) - 1)])

    def jump(self) -> None:
        """To what the selected instruction waited for."""
        if self.row != NO_ROW and (row := blocker(self.study, self.study.links, self.row)[1]) >= 0:
            self._history.append(self.row)
            self.select(row)

    def back(self) -> None:
        if self._history:
            self.select(self._history.pop())

    def point(self, line: int, column: int, width: int) -> None:
        """Selects what is at a place in the timeline."""
        cell, cells = column - timeline.MARGIN, timeline.lane_width(width)
        if self.view is View.TIMELINE and self.study.seats and 0 <= cell < cells:
            cycle = self.window.start + (cell + 0.5) * self.window.cycles / cells
            for seat, lane in self._lanes()[line - 1 : line]:
                self.select(timeline.row_at(self.study, seat, lane, cycle))
