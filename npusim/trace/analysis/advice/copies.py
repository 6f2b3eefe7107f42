"""Advice on copies and the buffers that they fill."""

from collections.abc import Iterator

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.text import byte_size
from npusim.isa.instruction import PIPES, S_LANE, Mode
from npusim.soc import Memory
from npusim.trace.analysis.advice.stakes import (
    LEAST_REPEATS,
    LEAST_ROUGH_STAKE,
    Advice,
    Flaw,
    PathWork,
    locations,
    shared_cycles,
)
from npusim.trace.analysis.index import Cause
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.trace.header import Operation

SMALL_COPY_BYTES, SHORT_BURST_BYTES = 4096, 256


def _local_target(study: Study, operation: Operation) -> int:
    """The buffer of the core that an operation writes, or -1."""
    for use in operation.accesses:
        if use.mode is Mode.WRITE and study.header.buffers[use.buffer].memory is not Memory.GM:
            return use.buffer
    return -1


def _is_fed(study: Study, rows: Array, target: Array) -> Array:
    """Whether each row reads what the one before it wrote, so that it had to wait for it."""
    operations, numbers = study.header.operations, study.columns.operation[rows]
    written = np.r_[-1, target[numbers[:-1]]]
    pairs, inverse = np.unique((written + 1) * len(operations) + numbers, return_inverse=True)
    fed = [
        any(use.buffer + 1 == buffer and use.mode is Mode.READ for use in operations[at].accesses)
        for buffer, at in (divmod(pair, len(operations)) for pair in pairs.tolist())
    ]
    return np.array(fed, np.bool_)[inverse]


def single_buffering(study: Study, path: PathWork) -> Iterator[Advice]:
    """A pipe stands idle before it refills a buffer that another pipe empties, and has no twin."""
    header, columns, rows = study.header, study.columns, path.rows
    target = study.table(lambda each: _local_target(study, each))
    readers = np.zeros(len(header.buffers) + 1, np.int64)
    for operation in header.operations:
        for use in operation.accesses:
            readers[use.buffer] |= (use.mode is Mode.READ) << PIPES.index(operation.pipe)
    # Outside a queue, a call takes turns between twins if it writes at several addresses.
    place = study.table(lambda each: each.accesses[0].address if each.accesses else 0)
    own = np.flatnonzero(study.is_work & (columns.core == columns.core[rows[-1]]))
    calls = np.unique(columns.site[own].astype(np.int64) * len(target) + columns.operation[own])
    site, operation_number = np.divmod(calls, len(target))
    places = np.unique([site, place[operation_number]], axis=1)[0]
    is_fixed = np.bincount(places, minlength=len(header.sites)) == 1
    has_twin = {each.name for each in header.buffers if each.slot}
    is_single = np.array([each.name not in has_twin for each in header.buffers] + [False])
    is_slot = np.array([each.slot is not None for each in header.buffers] + [False])

    buffer, lane = target[columns.operation[rows]], study.lane[rows].astype(np.int64)
    handed_on = (readers[buffer] & ~(1 << lane | 1 << S_LANE) != 0) & (lane != S_LANE)
    refills = is_single[buffer] & (is_slot[buffer] | is_fixed[columns.site[rows]])
    refills &= handed_on & (path.repeats >= LEAST_REPEATS)
    before = study.previous_work[rows]
    stalls = refills & (before != NO_ROW) & ~_is_fed(study, rows, target)
    idle = (columns.start[rows] - columns.release[before]) * stalls
    # Overlap can hide no more than the shorter of the two sides.
    stake = min(idle.sum(), (path.cycles * refills).sum(), path.headroom)
    if stake <= 0:
        return
    singles = [header.buffers[at] for at in np.unique(buffer[refills]).tolist()]
    names = ", ".join(dict.fromkeys(repr(each.name) for each in singles))
    pipe = PIPES[int(np.bincount(lane, idle).argmax())]
    fits = all(
        peak + sum(each.nbytes for each in singles if each.memory is memory)
        <= header.chip.capacity_bytes[memory]
        for memory, peak in study.peak_bytes.items()
    )
    if not fits and stake <= LEAST_ROUGH_STAKE * header.cycles:
        return
    yield Advice(
        Flaw.SINGLE_BUFFERING,
        int(stake),
        f"{pipe} stands idle until its last tile has been used: there is one buffer for {names}",
        "use two buffers in turn (buffers=2)" + ", with smaller tiles to make room" * (not fits),
        locations(study, rows, path.cycles * refills),
    )


def awkward_copies(study: Study, path: PathWork) -> Iterator[Advice]:
    chip, operation = study.header.chip, study.columns.operation[path.rows]
    table = [
        (each.nbytes, each.charged_bytes, each.bursts, each.misaligned)
        if each and Memory.GM in each.path
        else (0, 0, 0, 0)
        for each in (operation.transfer for operation in study.header.operations)
    ]
    nbytes, charged, bursts, misaligned = np.array(table, float)[operation].T

    def size(stakes: Array) -> str:
        """Of the copy with the most at stake."""
        at = int(np.bincount(operation, stakes)[operation].argmax())
        several = f"{bursts[at]:,.0f} bursts of " * bool(bursts[at] > 1)
        return several + byte_size(nbytes[at] / max(bursts[at], 1))

    is_small = (nbytes > 0) & (nbytes < SMALL_COPY_BYTES) & (path.repeats >= LEAST_REPEATS)
    is_short = ((bursts > 1) | is_small) & (nbytes < bursts * SHORT_BURST_BYTES)
    # Each burst pays for misalignment, so where they are short, the cure is to have fewer.
    wasted = path.held * misaligned * ~is_short * (1 - nbytes / np.maximum(charged, 1))
    if wasted.any():
        yield Advice(
            Flaw.MISALIGNED_COPIES,
            int(min(wasted.sum(), path.headroom)),
            f"copies of {size(wasted)} do not start on {chip.burst_align_bytes} B in GM",
            f"make offsets and row pitches in GM multiples of {chip.burst_align_bytes} B",
            locations(study, path.rows, wasted),
        )

    transfer = study.parts[Cause.TRANSFER][operation]
    overhead = path.held * (1 - transfer / np.maximum(study.cycles[operation], 1))
    lost = np.where(is_small, path.cycles - transfer - path.unavoidable, overhead * is_short)
    lost = np.maximum(lost - wasted, 0)
    if lost.any():
        # Contention that the bytes themselves cause will stay.
        staying = max(0, shared_cycles(study) - (path.cycles * (nbytes > 0) - lost).sum())
        yield Advice(
            Flaw.SMALL_COPIES,
            int(min(lost.sum() - min(staying, path.contention.sum()), path.headroom)),
            f"copies of {size(lost)} spend their time on latency and overhead, not on bytes",
            "use larger tiles with longer rows, or move several rows in one copy",
            locations(study, path.rows, lost),
        )
