"""The trace as Chrome's trace JSON, for Perfetto: a process for each core, a thread per pipe."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, TypeAlias

import msgspec
import numpy as np

from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW

Event: TypeAlias = dict[str, Any]

# Perfetto keeps nanoseconds. Whole ones keep rounding from making neighbours overlap.
_NS_PER_US = 1000
# Rows that take no time have their own thread. Among the others, they would catch the arrows.
_INSTANTS = len(PIPES)


def write_chrome(study: Study, file: BinaryIO) -> None:
    header, encode = study.header, msgspec.json.Encoder().encode
    about = {"name": header.name, "chip": header.chip.name, "cycles": header.cycles}
    about |= {"estimate": msgspec.to_builtins(header.estimate)} if header.estimate else {}
    file.write(b'{"displayTimeUnit":"ns","otherData":' + encode(about) + b',"traceEvents":[')
    events = chain(_names(study), _slices(study), _arrows(study), _counters(study))
    file.writelines((b",\n" if at else b"\n") + encode(event) for at, event in enumerate(events))
    file.write(b"\n]}\n")


def _ns(study: Study, cycle: int) -> int:
    return round(cycle * _NS_PER_US / study.header.chip.clock_mhz)


def _place(seat: int, lane: int) -> Event:
    """Ids start at 1, since 0 is the idle task, and no two cores share a thread id."""
    return {"pid": seat + 1, "tid": (seat + 1) * 10 + lane}


def _span(start_ns: int, stop_ns: int) -> Event:
    return {"ph": "X", "ts": start_ns / _NS_PER_US, "dur": (stop_ns - start_ns) / _NS_PER_US}


def _names(study: Study) -> Iterator[Event]:
    def about(place: Event, what: str, name: str, rank: int) -> Iterator[Event]:
        yield {"ph": "M", "name": f"{what}_name", **place, "args": {"name": name}}
        yield {"ph": "M", "name": f"{what}_sort_index", **place, "args": {"sort_index": rank}}

    for at, seat in enumerate(study.seats):
        yield from about({"pid": at + 1}, "process", f"{seat.kind} core {seat.number}", at)
        for lane, pipe in enumerate(PIPES):
            if lane == S_LANE or len(study.lanes[lane].rows_of(at)):
                yield from about(_place(at, lane), "thread", pipe, lane)
        yield from about(_place(at, _INSTANTS), "thread", "flags", _INSTANTS)
    for number, seat_number in dict.fromkeys(study.block_place):
        span = _span(*(_ns(study, cycle) for cycle in study.launching[number].tolist()))
        yield {"name": "launch", **span, **_place(seat_number, S_LANE)}
    if study.header.launches:
        device = _place(len(study.seats), 0)
        yield from about({"pid": device["pid"]}, "process", "device", -1)
        yield from about(device, "thread", "launches", 0)
        for number, each in enumerate(study.header.launches):
            span = _span(_ns(study, each.first.cycle), _ns(study, each.first.cycle + each.cycles))
            details = {"launch": number, "cycles": each.cycles, "cache": each.cache}
            details |= {"tensors": each.tensors, "attrs": each.attrs, "tiling": each.tiling}
            yield {"name": each.name, "cat": "launch", **span, **device, "args": details}


def _locate(study: Study, row: int) -> tuple[Event, int, int]:
    """A row's thread, and the nanoseconds at which it takes its pipe and lets go of it."""
    columns = study.columns
    start, stop = _ns(study, columns.start.item(row)), _ns(study, columns.release.item(row))
    lane = study.lane.item(row) if start < stop else _INSTANTS
    return _place(study.seat.item(row), lane), start, stop


def _slices(study: Study) -> Iterator[Event]:
    header, columns = study.header, study.columns
    places = [f"{site.file}:{site.line}" for site in header.sites]
    for row in range(len(columns.end)):
        operation, (place, start, stop) = study.operation(row), _locate(study, row)
        details = {
            "row": row,
            "code": places[columns.site.item(row)],
            "detail": operation.detail,
            "start_cycle": columns.start.item(row),
            "end_cycle": columns.end.item(row),
            "critical": study.on_path.item(row),
        }
        if operation.transfer:
            details["process_bytes"] = operation.transfer.nbytes
        title = {"name": operation.name, "cat": operation.pipe}
        yield {**title, **_span(start, stop), **place, "args": details}


def _arrows(study: Study) -> Iterator[Event]:
    """For each wait that took time: from the work behind its set to the work that it held up.

    Perfetto would turn round an arrow to the wait itself, which often starts before its source.
    """
    columns = study.columns
    stalls = study.has_role(Role.WAIT, Role.CROSS_WAIT) & (columns.release > columns.start)
    for lane, pipe in enumerate(PIPES):
        waits = np.flatnonzero(stalls & (study.lane == lane) & (columns.waited_for != NO_ROW))
        held = np.flatnonzero(study.is_work & ((study.lane == lane) | (lane == S_LANE)))
        targets = np.r_[held, NO_ROW][np.searchsorted(held, waits)]
        for wait, target in zip(waits.tolist(), targets.tolist(), strict=True):
            if target == NO_ROW or columns.core[target] != columns.core[wait]:
                continue
            sender = columns.waited_for.item(wait)
            source = sender if columns.waited_for[sender] == NO_ROW else columns.waited_for[sender]
            flow = {"name": "flow", "cat": f"{PIPES[study.lane[source]]}To{pipe}", "id": wait}
            place, start, stop = _locate(study, source)
            yield {"ph": "s", **flow, "ts": max(start, stop - 1) / _NS_PER_US, **place}
            place, start, _ = _locate(study, target)
            yield {"ph": "f", "bp": "e", **flow, "ts": start / _NS_PER_US, **place}


def _counters(study: Study) -> Iterator[Event]:
    for seat in range(len(study.seats)):
        for memory, (cycles, nbytes) in study.occupancy.steps(seat).items():
            counter = {"ph": "C", "name": f"{memory} in use", "pid": seat + 1}
            for cycle, used in zip(cycles.tolist(), nbytes.tolist(), strict=True):
                yield {**counter, "ts": _ns(study, cycle) / _NS_PER_US, "args": {"bytes": used}}
