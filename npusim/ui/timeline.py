"""Pipes against time: a lane for each, and a heat map of all cores."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from rich.text import Text

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.soc import Memory
from npusim.trace.analysis.index import Cause
from npusim.trace.analysis.overview import balance
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.ui import launches
from npusim.ui.drawing import (
    LEVELS,
    PIPE_STYLES,
    SELECTED,
    Window,
    axis,
    grid,
    heading,
    levels,
    name,
    painted,
    percent,
    prose,
)
from npusim.ui.scope import Scope

Cells: TypeAlias = list[tuple[str, str]]

MARGIN, SHARE_WIDTH = 10, 5
LEGEND = "▁▄█ working  ▒ contention  ░ latency  · flag  x barrier  ~ launch  % busy"
_WAITS = ("▒", "red"), ("░", ""), ("·", "dim"), ("x", "dim red"), ("~", "dim")
_HEAT = " ░▒▓█"
_LEAST_PANEL_WIDTH = 26
_ACCOUNTS = {
    "work": (Cause.COMPUTE, Cause.START_UP, Cause.CONFLICT, Cause.TRANSFER, Cause.OVERHEAD),
    "contention": (Cause.CONTENTION,),
    "latency": (Cause.LATENCY,),
    "flag": (Cause.FLAG,),
    "barrier": (Cause.BARRIER,),
    "issue": (Cause.ISSUE,),
    "launch": (Cause.LAUNCH,),
    "finished": (Cause.FINISHED,),
}


def lane_width(width: int) -> int:
    return width - MARGIN - SHARE_WIDTH


def _launching(study: Study, seats: Sequence[int], edges: Array) -> Array:
    """By seat: the cycles before a launch's first blocks, and between a core's blocks."""
    spans = study.launching
    running = np.r_[0, np.diff(spans)[:, 0].cumsum()].repeat(2)[1:-1]
    changing = study.lanes[S_LANE].between_blocks.between(seats, edges)
    cycles: Array = (np.diff(np.interp(edges, spans.ravel(), running)) + changing).round(6)
    return cycles


def _shades(study: Study, seat: int, number: int, edges: Array) -> Cells:
    """The height of a cell is its share of work. With little work, it shows the wait."""
    lane, style = study.lanes[number], PIPE_STYLES[PIPES[number]]
    spans = lane.work, lane.contention, lane.latency, lane.flag, lane.barrier
    cycles = [
        *(each.between([seat], edges)[0] for each in spans),
        *_launching(study, [seat], edges),
    ]
    shares = (np.array(cycles) / np.diff(edges)).round(6)
    height, kind, wait = levels(shares[0]), shares[1:].argmax(axis=0), shares[1:].max(axis=0)
    # Contention and latency are busy time, so they may hide work. Idle time may not.
    shows_wait = np.where(kind < 2, wait > shares[0], (height == 0) & (wait > 0))
    return [
        (_WAITS[which][0], _WAITS[which][1] or style) if waits else (LEVELS[level], style)
        for level, which, waits in zip(height.tolist(), kind.tolist(), shows_wait, strict=True)
    ]


def row_at(study: Study, seat: int, number: int, cycle: float) -> int:
    """The last row of a pipe to start by a cycle, else its first, else NO_ROW."""
    rows = study.lanes[number].rows_of(seat)
    at = bisect_right(rows.data, cycle, key=study.columns.start.item)
    return int(rows[max(at - 1, 0)]) if len(rows) else NO_ROW


def _label(study: Study, row: int) -> str:
    operation = study.operation(row)
    if operation.role is not Role.WORK:
        return operation.detail.split(" ")[0] if operation.role is Role.WAIT else operation.name
    buffers = [study.header.buffers[use.buffer] for use in operation.accesses]
    outside = [each for each in buffers if each.memory is Memory.GM]
    return " ".join([operation.name, *(each.name for each in (outside or buffers)[:1])])


def _write_names(study: Study, seat: int, number: int, window: Window, cells: Cells) -> None:
    """Into each instruction that is wide enough."""
    edges, count = window.edges(len(cells)), len(cells)
    for row in {row_at(study, seat, number, cycle) for cycle in edges[::2].tolist()} - {NO_ROW}:
        is_work, release = study.is_work[row], study.columns.release[row]
        start = release - study.operation(row).cycles if is_work else study.columns.start[row]
        first, stop = max(0, window.cell(start, count) + 1), min(count, window.cell(release, count))
        if not is_work:  # The latency of earlier work may cover the start of a wait.
            first += sum(glyph == "░" for glyph, _ in cells[first : max(stop, 0)])
        label = name(_label(study, row)).encode("ascii", "replace").decode()
        forms = (f"▏{label}", f"▏{label.split(' ')[0]}") if is_work else (f" {label} ",)
        first += not is_work
        fitting = [each for each in forms if len(each) + (not is_work) <= stop - first]
        if fitting:
            style = f"reverse {PIPE_STYLES[PIPES[number]]}" if is_work else "dim"
            cells[first : first + len(fitting[0])] = [(glyph, style) for glyph in fitting[0]]


def _mark(study: Study, row: int, window: Window, cells: Cells) -> None:
    times = study.columns.start[row], study.columns.end[row]
    first, last = (window.cell(cycle, len(cells)) for cycle in times)
    for at in range(max(first, 0), min(max(last, first + 1), len(cells))):
        cells[at] = cells[at][0], SELECTED
    if last >= 0 and first < len(cells):
        cells[max(first, 0)] = "▶", SELECTED


def lanes(study: Study, scope: Scope, width: int, names: bool = False) -> Iterator[Text]:
    """Each lane ends with its busy share of the window."""
    window, row = scope.window, scope.row
    edges = window.edges(lane_width(width))
    for seat in scope.chosen(study):
        for at, number in enumerate(study.used_lanes[seat]):
            cells = _shades(study, seat, number, edges)
            if names:
                _write_names(study, seat, number, window, cells)
            if row != NO_ROW and (study.seat[row], study.lane[row]) == (seat, number):
                _mark(study, row, window, cells)
            busy = study.lanes[number].busy([seat], edges[[0, -1]]).sum()
            share = percent(busy, min(window.stop, study.header.cycles) - window.start)
            is_marked = seat == scope.focus and len(scope.seats) > 1 and not at
            seat_name = f"{'' if at else study.seats[seat]}{'<' * is_marked}".ljust(5)
            title = seat_name, "bold cyan" if is_marked else "bold"
            yield Text.assemble(title, f"{PIPES[number]:<5}", painted(cells), f"{share:>5}")
    if study.header.launches:
        label = Text.assemble(("launch".ljust(MARGIN), "bold"))
        yield label + launches.lane(study, window, lane_width(width))


def _path_lane(study: Study, window: Window, count: int) -> Text:
    """The pipe that the critical path is on, whichever its core."""
    path, edges = study.path, window.edges(count)
    middles = (edges[1:] + edges[:-1]) / 2
    steps = np.searchsorted(path.stop, middles.astype(np.int64), "right")
    inside = middles >= np.r_[path.start, np.inf][steps]
    pipes = np.full(count, -1)
    pipes[inside] = type(path)(*(each[steps[inside]] for each in path)).lane(study)
    line = Text.assemble(("critical".ljust(MARGIN), "bold"))
    for run in np.split(pipes, np.flatnonzero(np.diff(pipes)) + 1):
        if run[0] < 0:
            line.append(" " * len(run))
        else:
            pipe = PIPES[run[0]]
            line.append(
                (pipe if len(pipe) < len(run) else pipe.removeprefix("MTE")[0]).ljust(
                    len(run), "─"
                ),
                PIPE_STYLES[pipe],
            )
    return line


def overview(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    if study.seats:
        yield Text()
        yield heading("Timeline", scope.caption(study, scope.chosen(study)))
        yield from lanes(study, scope, width)
        yield from axis(scope.window, MARGIN, lane_width(width))
        yield Text(LEGEND, "dim")


def timeline_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    seats = scope.chosen(study)
    yield heading("Timeline", scope.caption(study, seats))
    yield from lanes(study, scope, width, names=True)
    yield _path_lane(study, scope.window, lane_width(width))
    yield from axis(scope.window, MARGIN, lane_width(width))
    yield Text(LEGEND, "dim")
    yield Text()
    yield heading("Every cycle of the run", "busy: work to latency; idle: flag to finished")
    yield from _accounts(study, seats if scope.focus is None else [scope.focus])


def _accounts(study: Study, seats: Sequence[int]) -> list[Text]:
    def cells(seat: int, lane: int) -> Iterator[str]:
        for causes in _ACCOUNTS.values():
            cycles = sum(study.accounts[lane][cause][seat] for cause in causes)
            yield percent(cycles, study.header.cycles) if cycles else "-"

    rows = [
        [f"{'' if at else study.seats[seat]!s:<5}{PIPES[lane]}", *cells(seat, lane)]
        for seat in seats
        for at, lane in enumerate(study.used_lanes[seat])
    ]
    return grid(["", *_ACCOUNTS], rows, "<" + ">" * len(_ACCOUNTS))


def cores_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    """Side by side in several panels, if that gets all cores onto the screen."""
    seats = scope.every(study)
    panels = -(-len(seats) // max(1, scope.height - 5)) if scope.height else 1
    panels = max(1, min(panels, width // _LEAST_PANEL_WIDTH))
    depth, count = -(-len(seats) // panels), (width + 1) // panels - 12
    edges = scope.window.edges(count)
    busy = np.array([lane.busy(seats, edges) for lane in study.lanes]).round(6)
    heat = np.ceil(busy.max(axis=0) / np.diff(edges) * 4 - 1e-3).clip(0, 4).astype(np.int64)
    launching = _launching(study, seats, edges) > 0
    contention = np.max([lane.contention.between(seats, edges) for lane in study.lanes], axis=0)
    colour = np.where(contention > busy.max(axis=0) / 2, len(PIPES), busy.argmax(axis=0))
    styles = [*(PIPE_STYLES[pipe] for pipe in PIPES), "red"]
    strips = []
    for at, seat in enumerate(seats):
        cells = [
            ("~", "dim") if early and not level else (_HEAT[level], styles[lane])
            for level, lane, early in zip(
                heat[at].tolist(), colour[at].tolist(), launching[at], strict=True
            )
        ]
        share = percent(busy[:, at].sum(axis=1).max(), scope.window.cycles)
        label = f"{study.seats[seat]!s:<4}{'*' if seat == study.last_seat else ' '} "
        strips.append(Text.assemble((label, "bold"), painted(cells), f"{share:>5} "))
    yield heading("Cores", f"{scope.caption(study, seats)}; balance {balance(study):.0%}")
    yield from (Text().join(strips[line::depth]) for line in range(depth))
    for line in axis(scope.window, 6, count):
        line.truncate(count + 12, pad=True)
        yield Text().join([line] * panels)
    pipes = sorted({lane for seat in seats for lane in study.used_lanes[seat]})
    yield prose(
        Text("░▒▓█ busiest pipe  * ends last  ~ launch ", "dim"),
        *(Text(f" {PIPES[lane]}", PIPE_STYLES[PIPES[lane]]) for lane in pipes),
        Text(" contention", "red"),
    )
