"""The part of a trace that a view shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.text import number_ranges
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.ui.drawing import Window


@dataclass(frozen=True)
class Scope:
    """With no `seats`, each view picks its own. `height` is the lines that a screen has for it.

    Lists show about `limit` lines of what matches `words`, with the selected `row` in sight.
    `focus` is the one of `seats` on which the viewer's keys act.
    """

    window: Window
    seats: Sequence[int] = ()
    words: str = ""
    limit: int = 0
    row: int = NO_ROW
    height: int | None = None
    focus: int | None = None

    @classmethod
    def whole(cls, study: Study) -> "Scope":
        return cls(Window(0, study.header.cycles))

    def chosen(self, study: Study) -> Sequence[int]:
        return self.seats or study.last_seats

    def every(self, study: Study) -> Sequence[int]:
        return self.seats or range(len(study.seats))

    def holds(self, study: Study) -> Array:
        """For each row, whether it is on a chosen core and reaches into the window."""
        columns, is_chosen = study.columns, np.zeros(len(study.seats), np.bool_)
        is_chosen[list(self.chosen(study))] = True
        inside: Array = (columns.end >= self.window.start) & (columns.start <= self.window.stop)
        inside &= is_chosen.take(study.seat)
        return inside

    def caption(self, study: Study, seats: Sequence[int]) -> str:
        """Such as `vector cores 0-3, cycles 100 to 900`."""
        parts = []
        for kind in study.kinds:
            if numbers := [study.seats[at].number for at in seats if study.seats[at].kind is kind]:
                parts.append(f"{kind} core{'s' * (len(numbers) > 1)} {number_ranges(numbers)}")
        if list(seats) == study.last_seats and len(seats) < len(study.seats):
            parts[-1] += " (last to finish)"
        if self.window != (0, study.header.cycles):
            parts.append(f"cycles {self.window.start:,} to {self.window.stop:,}")
        return ", ".join(parts)
