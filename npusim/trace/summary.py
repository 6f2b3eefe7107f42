"""The headline numbers of a trace."""

from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE
from npusim.soc import CoreKind, Memory, Pipe
from npusim.trace.trace import Trace


@dataclass(frozen=True)
class Summary:
    """`busy_share` is a mean over the physical cores of a kind, and a share of the whole run."""

    busy_share: dict[tuple[CoreKind, Pipe], float]
    path_bytes: dict[str, int]
    peak_bytes: dict[Memory, int]


def busy_cycles(trace: Trace) -> Array:
    """By block and lane. A copy's latency counts, as it does in the vendor's profiler."""
    columns, lanes = trace.columns, len(PIPES)
    busy = np.zeros((len(trace.header.cores), lanes), np.int64)
    for lane in range(lanes):
        rows = np.flatnonzero(trace._is_work & (trace._lane == lane))
        core, start, end = columns.core[rows], columns.start[rows], columns.end[rows]
        # Work on one pipe ends in order, so only the previous row can overlap.
        start[1:] = np.where(core[1:] == core[:-1], np.maximum(start[1:], end[:-1]), start[1:])
        np.add.at(busy[:, lane], core, end - start)
    np.add.at(busy[:, S_LANE], columns.core, trace._per_row(lambda each: each.issue_cycles))
    return busy


def summarise(trace: Trace) -> Summary:
    header, busy = trace.header, busy_cycles(trace)
    busy_share = {}
    for kind in dict.fromkeys(core.kind for core in header.cores):
        seats = len({core.seat for core in header.cores if core.kind is kind})
        totals = busy[[core.kind is kind for core in header.cores]].sum(axis=0)
        for pipe, total in zip(PIPES, totals, strict=True):
            if total:
                busy_share[kind, pipe] = float(total / seats / max(header.cycles, 1))
    path_bytes: dict[str, int] = {}
    uses = np.bincount(trace.columns.operation, minlength=len(header.operations))
    for operation, count in zip(header.operations, uses.tolist(), strict=True):
        if count and (transfer := operation.transfer):
            path_bytes[transfer.path] = path_bytes.get(transfer.path, 0) + count * transfer.nbytes
    peak_bytes: dict[Memory, int] = {}
    for buffer in header.buffers:
        if buffer.memory is not Memory.GM:
            top = buffer.address + buffer.nbytes
            peak_bytes[buffer.memory] = max(peak_bytes.get(buffer.memory, 0), top)
    return Summary(busy_share, path_bytes, peak_bytes)
