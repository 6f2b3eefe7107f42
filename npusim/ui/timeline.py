"""Pipes against time: a lane for each, and a heat map of all cores."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich.text import Text

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES
from npusim.trace.study import Study
from npusim.ui.drawing import LEVELS, PIPE_STYLES, Window, levels, painted, percent

MARGIN, SHARE_WIDTH = 9, 5
_WAITS = ("▒", "red"), ("░", ""), ("·", "dim"), ("x", "dim red"), ("~", "dim")
LEGEND = Text("▁▄█ working  ▒ contention  ░ latency  · flag  x barrier  ~ launch", "dim")


def lane_cells(study: Study, seat: int, number: int, edges: Array) -> list[tuple[str, str]]:
    """The height of a cell is its share of work. With little work, it shows the wait."""
    lane, style = study.lanes[number], PIPE_STYLES[PIPES[number]]
    spans = lane.work, lane.contention, lane.latency, lane.flag, lane.barrier
    launch = np.diff(np.minimum(edges, study.header.launch_cycles))
    work, *rest = np.array([*(s.between([seat], edges)[0] for s in spans), launch]) / np.diff(edges)
    waits = np.array(rest)
    longest, height = waits.argmax(axis=0), levels(work)
    # Contention and latency are busy time, so they may hide work. Idle time may not.
    shown = np.where(longest < 2, waits.max(axis=0) > work, (height == 0) & (waits.max(axis=0) > 0))
    return [
        (_WAITS[wait][0], _WAITS[wait][1] or style) if waiting else (LEVELS[level], style)
        for level, wait, waiting in zip(height.tolist(), longest.tolist(), shown, strict=True)
    ]


def compact_lanes(study: Study, seats: Sequence[int], window: Window, width: int) -> Iterator[Text]:
    """Each lane ends with its busy share of the window."""
    edges = window.edges(width - MARGIN - SHARE_WIDTH)
    for seat in seats:
        for at, number in enumerate(study.used_lanes[seat]):
            busy = study.lanes[number].busy([seat], edges[[0, -1]]).sum()
            yield Text.assemble(
                (f"{'' if at else str(study.seats[seat]):<4}", "bold"),
                f"{PIPES[number]:<5}",
                painted(lane_cells(study, seat, number, edges)),
                percent(busy, window.cycles).rjust(SHARE_WIDTH),
            )
