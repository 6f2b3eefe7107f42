"""A trace of several launches: how it is joined from theirs, and split again."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from operator import add

import numpy as np
from msgspec.structs import astuple, replace

from npusim.base.dtypes import Array
from npusim.trace.columns import NO_ROW, Columns, Tables
from npusim.trace.header import Estimate, Launch, Offsets, format_for

_MOST_NAMES = 4
_LISTS = "cores", "buffers", "operations", "sites", "findings", "warnings"
START = Offsets(0, 0, 0, 0, 0, 0, 0, 0, 0)


def lengths(tables: Tables) -> Offsets:
    header, columns, leases = tables
    lists = (len(getattr(header, name)) for name in _LISTS)
    return Offsets(header.cycles, len(columns.core), len(leases), *lists)


def _moved(tables: Tables, by: Offsets, sign: int) -> Tables:
    """With every cycle, and every reference to a row or a table, moved forward or back."""
    header, columns, leases = tables
    cycles, rows, buffers = sign * by.cycle, sign * by.row, sign * by.buffer

    def link(column: Array) -> Array:
        return np.where(column == NO_ROW, column, column + rows)

    cores = [
        replace(
            each,
            first_row=each.first_row + rows,
            stop_row=each.stop_row + rows,
            start_cycle=each.start_cycle + cycles,
            end_cycle=each.end_cycle + cycles,
        )
        for each in header.cores
    ]
    operations = [
        replace(each, accesses=tuple(replace(a, buffer=a.buffer + buffers) for a in each.accesses))
        for each in header.operations
    ]
    columns = columns._replace(
        core=columns.core + sign * by.core,
        operation=columns.operation + sign * by.operation,
        site=columns.site + sign * by.site,
        issue=columns.issue + cycles,
        start=columns.start + cycles,
        release=columns.release + cycles,
        end=columns.end + cycles,
        waited_for=link(columns.waited_for),
        held_by=link(columns.held_by),
    )
    leases = leases + np.array([buffers, rows, rows])
    return Tables(replace(header, cores=cores, operations=operations), columns, leases)


def join(parts: Sequence[Tables]) -> Tables:
    """Lays single launches on one chip end to end."""
    if len(parts) == 1:
        return parts[0]
    *firsts, total = accumulate(
        map(lengths, parts),
        lambda a, b: Offsets(*map(add, astuple(a), astuple(b))),
        initial=START,
    )
    moved = [_moved(part, first, 1) for part, first in zip(parts, firsts, strict=True)]
    headers = [part.header for part in moved]
    names = [each.name for each in headers]
    callers = [path[1:] for each in headers for path in each.call_paths]
    header = replace(
        headers[0],
        format=format_for(None, has_launches=True),
        estimate=_joined_estimate(parts),
        name=", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names):,} launches",
        tensors={},
        attrs={},
        tiling={},
        cycles=total.cycle,
        launch_cycles=sum(each.launch_cycles for each in headers),
        sources={file: text for each in headers for file, text in each.sources.items()},
        callers=callers if any(callers) else [],
        launches=[
            Launch(
                h.name,
                h.tensors,
                h.attrs,
                h.tiling,
                h.cache,
                h.cycles,
                h.launch_cycles,
                first,
                h.estimate,
            )
            for h, first in zip(headers, firsts, strict=True)
        ],
        **{name: [entry for each in headers for entry in getattr(each, name)] for name in _LISTS},
    )
    columns = Columns(*map(np.concatenate, zip(*(part.columns for part in moved), strict=True)))
    return Tables(header, columns, np.concatenate([part.leases for part in moved]))


def _joined_estimate(parts: Sequence[Tables]) -> Estimate | None:
    if not (asked := [part.header.estimate for part in parts if part.header.estimate]):
        return None
    cycles = sum(part.header.whole_cycles for part in parts)
    rows = sum(len(part.columns.core) for part in parts)
    reasons = dict.fromkeys(each.exact_because for each in asked)
    return Estimate(
        cycles,
        rows + sum(each.instructions - each.simulated_instructions for each in asked),
        rows,
        sum(each.doubt * each.cycles for each in asked) / max(cycles, 1),
        tuple(dict.fromkeys(what for each in asked for what in each.not_checked)),
        "; ".join(reasons) * all(reasons),
    )


def split(whole: Tables) -> Iterator[Tables]:
    """Each launch as it was before it was joined."""
    header, columns, leases = whole
    if not header.launches:
        yield whole
        return
    stops = [*(each.first for each in header.launches[1:]), lengths(whole)]
    for launch, stop in zip(header.launches, stops, strict=True):
        first = launch.first
        sites = header.sites[first.site : stop.site]
        callers = header.callers[first.site : stop.site]
        files = {site.file for site in chain(sites, *callers)}
        own = replace(
            header,
            format=format_for(launch.estimate),
            estimate=launch.estimate,
            name=launch.name,
            tensors=launch.tensors,
            attrs=launch.attrs,
            tiling=launch.tiling,
            cache=launch.cache,
            cycles=launch.cycles,
            launch_cycles=launch.launch_cycles,
            cores=header.cores[first.core : stop.core],
            buffers=header.buffers[first.buffer : stop.buffer],
            operations=header.operations[first.operation : stop.operation],
            sites=sites,
            callers=callers if any(callers) else [],
            sources={file: text for file, text in header.sources.items() if file in files},
            findings=header.findings[first.finding : stop.finding],
            warnings=header.warnings[first.warning : stop.warning],
            launches=[],
        )
        rows = Columns(*(column[first.row : stop.row] for column in columns))
        yield _moved(Tables(own, rows, leases[first.lease : stop.lease]), first, -1)
