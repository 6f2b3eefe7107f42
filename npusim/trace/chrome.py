"""The trace as Chrome's trace JSON, for Perfetto: a process for each core, a thread per pipe."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, TypeAlias

import msgspec
import numpy as np

from npusim.isa.instruction import PIPES, Role
from npusim.trace.columns import NO_ROW
from npusim.trace.study import Study

Event: TypeAlias = dict[str, Any]

# Perfetto keeps nanoseconds. Whole ones keep rounding from making neighbours overlap.
_NS_PER_US = 1000


def write_chrome(study: Study, file: BinaryIO) -> None:
    header, encode = study.header, msgspec.json.Encoder().encode
    about = {"name": header.name, "chip": header.chip.name, "cycles": header.cycles}
    file.write(b'{"displayTimeUnit":"ns","otherData":' + encode(about) + b',"traceEvents":[')
    events = chain(_names(study), _slices(study), _counters(study))
    file.writelines((b",\n" if at else b"\n") + encode(event) for at, event in enumerate(events))
    file.write(b"\n]}\n")


def _ns(study: Study, cycle: int) -> int:
    return round(cycle * _NS_PER_US / study.header.chip.clock_mhz)


def _place(seat: int, lane: int) -> Event:
    """Ids start at 1, since 0 is the idle task, and no two cores share a thread id."""
    return {"pid": seat + 1, "tid": (seat + 1) * 10 + lane}


def _span(study: Study, start: int, stop: int) -> Event:
    start, stop = _ns(study, start), _ns(study, stop)
    return {"ph": "X", "ts": start / _NS_PER_US, "dur": (stop - start) / _NS_PER_US}


def _names(study: Study) -> Iterator[Event]:
    def about(place: Event, what: str, name: str, rank: int) -> Iterator[Event]:
        yield {"ph": "M", "name": f"{what}_name", **place, "args": {"name": name}}
        yield {"ph": "M", "name": f"{what}_sort_index", **place, "args": {"sort_index": rank}}

    for at, seat in enumerate(study.seats):
        yield from about({"pid": at + 1}, "process", f"{seat.kind} core {seat.number}", at)
        yield {"name": "launch", **_span(study, 0, study.header.launch_cycles), **_place(at, 0)}
    used = np.flatnonzero(np.bincount(study.seat * len(PIPES) + study.lane)).tolist()
    for key in sorted({*used, *range(0, len(study.seats) * len(PIPES), len(PIPES))}):
        at, lane = divmod(key, len(PIPES))
        yield from about(_place(at, lane), "thread", PIPES[lane], lane)


def _slices(study: Study) -> Iterator[Event]:
    """A slice is the time for which a row holds its pipe. Waits that waited get an arrow."""
    header, columns = study.header, study.columns
    places = [f"{site.file}:{site.line}" for site in header.sites]
    for row in range(len(columns.end)):
        operation = study.operation(row)
        start, release = columns.start.item(row), columns.release.item(row)
        place, span = (
            _place(study.seat.item(row), study.lane.item(row)),
            _span(study, start, release),
        )
        details = {
            "row": row,
            "code": places[columns.site.item(row)],
            "detail": operation.detail,
            "start_cycle": start,
            "end_cycle": columns.end.item(row),
            "critical": study.on_path.item(row),
        }
        if operation.transfer:
            details["process_bytes"] = operation.transfer.nbytes
        event = {"name": operation.name, "cat": operation.role, **span, **place, "args": details}
        yield event
        sender = columns.waited_for.item(row)
        if operation.role in (Role.WAIT, Role.CROSS_WAIT) and sender != NO_ROW and release > start:
            yield from _arrow(study, sender, row)


def _arrow(study: Study, sender: int, wait: int) -> Iterator[Event]:
    """From the work behind a set, since the set itself takes no time, to the end of the wait."""
    columns = study.columns
    work = columns.waited_for.item(sender)
    source = sender if work == NO_ROW else work
    pipes = PIPES[study.lane[source]], PIPES[study.lane[wait]]
    flow = {"name": "flow", "cat": "To".join(pipes), "id": wait, "bp": "e"}
    for phase, row in (("s", source), ("f", wait)):
        start, stop = _ns(study, columns.start.item(row)), _ns(study, columns.release.item(row))
        place = _place(study.seat.item(row), study.lane.item(row))
        yield {"ph": phase, **flow, "ts": max(start, stop - 1) / _NS_PER_US, **place}


def _counters(study: Study) -> Iterator[Event]:
    for seat in range(len(study.seats)):
        for memory, (cycles, nbytes) in study.occupancy.steps(seat).items():
            counter = {"ph": "C", "name": f"{memory} in use", "pid": seat + 1}
            for cycle, used in zip(cycles.tolist(), nbytes.tolist(), strict=True):
                yield {**counter, "ts": _ns(study, cycle) / _NS_PER_US, "args": {"bytes": used}}
