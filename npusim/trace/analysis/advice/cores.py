"""Advice on how the work is shared among cores."""

from collections.abc import Iterator

import numpy as np

from npusim.base.text import counted
from npusim.isa.instruction import PIPES, Role
from npusim.soc import CoreKind
from npusim.trace.analysis.advice.stakes import (
    LEAST_ROUGH_STAKE,
    Advice,
    Flaw,
    PathWork,
    shared_cycles,
)
from npusim.trace.analysis.index import Cause, physical_cores, total_by
from npusim.trace.analysis.study import Study

CROWDED = 0.25  # With more of its time in contention, a kernel gains nothing from more cores.


def uneven_tail(study: Study, path: PathWork) -> Iterator[Advice]:
    header, last = study.header, study.seats[study.last_seat]
    seats = study.seats_of(last.kind)
    keys = study.seat * len(PIPES) + study.lane
    work = total_by(keys, study.cycles[study.columns.operation], len(study.seats) * len(PIPES))
    work = work.reshape(-1, len(PIPES)).max(axis=1)
    excess = work[study.last_seat] / max(work[seats].mean(), 1)
    if excess > 1:
        mean_end = np.mean([study.seats[at].end_cycle for at in seats])
        spread = (header.cycles - header.launch_cycles - path.unavoidable.sum()) * (1 - 1 / excess)
        blocks = sum(core.kind is last.kind for core in header.cores)
        yield Advice(
            Flaw.UNEVEN_TAIL,
            int(min(spread, header.cycles - mean_end, path.headroom)),
            f"core {last} has {excess:.1f} times the mean work, and ends "
            f"{header.cycles - mean_end:,.0f} cycles after the mean core",
            f"launch a multiple of {len(seats)} blocks, not {blocks}"
            if blocks % len(seats)
            else "share the work out in smaller units, so that all cores get the same",
        )


def _crowded_cycles(study: Study) -> int:
    """For how long some copy or other waits its turn, so that shared memory is never idle."""
    rows = np.flatnonzero(study.is_work)
    rows = rows[np.argsort(study.columns.start[rows], kind="stable")]
    start = study.columns.start[rows]
    reached = np.maximum.accumulate(start + study.held_cycles(rows)[Cause.CONTENTION])
    return int((reached - np.maximum(start, np.r_[0, reached[:-1]])).sum())


def waves(study: Study, path: PathWork) -> Iterator[Advice]:
    """A core's pipes drain after each block, so the next one overlaps with nothing."""
    header, kind = study.header, study.seats[study.last_seat].kind
    if (waves := study.waves) == 1:
        return
    own = study.seat == study.last_seat
    cycles = study.cycles[study.columns.operation[own]]
    busiest = total_by(study.lane[own], cycles, len(PIPES)).max()
    staying = path.unavoidable.sum() + path.contention.sum() + busiest
    exposed = header.cycles - header.launch_cycles - max(staying, _crowded_cycles(study))
    # A mixed launch counts its blocks in cube cores.
    kind = CoreKind.CUBE if CoreKind.CUBE in study.kinds else kind
    blocks, cores = sum(core.kind is kind for core in header.cores), len(study.seats_of(kind))
    # Blocks that each loop many times lose their overlap within, and not between them.
    drained = (waves - 1) * exposed / (waves * max(1, np.median(path.repeats)))
    yield Advice(
        Flaw.TOO_MANY_BLOCKS,
        int(min(drained, path.headroom)),
        f"{blocks:,} blocks run in {waves:,} waves on {counted(cores, 'core')}, and each core's "
        "pipes drain between one block and the next",
        f"launch {counted(cores, 'block')}, and let each loop over its share",
    )


def core_count(study: Study, path: PathWork) -> Iterator[Advice]:
    """Scales the path to each count of cores, erring on the side of the present one."""
    header, kind = study.header, study.seats[study.last_seat].kind
    used = len(study.seats_of(kind))
    counts = np.arange(1, max(used, physical_cores(header.chip, kind)) + 1)
    launch = header.chip.launch_cycles_per_core * len(study.seats) * (counts / used - 1)
    body = header.cycles - header.launch_cycles
    contention, held = path.contention.sum(), path.held.sum()
    own = body - path.unavoidable.sum() - contention
    fewer = np.maximum(body, path.unavoidable.sum() + own * used / counts)
    # Cores that meet repeat some of each other's steps, so only their work is sure to divide.
    meets = any(each.role is Role.CROSS_WAIT for each in header.operations)
    divides = held if meets else body - path.unavoidable.sum()
    floor = divides if contention > CROWDED * held else min(shared_cycles(study), divides)
    more = body - divides + np.maximum(divides * used / counts, floor)
    saved = body - np.where(counts < used, fewer, more) - launch
    # The fewest cores that get nearly all there is to get.
    best = int(counts[np.argmax(saved >= 0.98 * saved.max())])
    if saved.max() <= LEAST_ROUGH_STAKE * header.cycles:
        return
    if best < used:
        yield Advice(
            Flaw.TOO_MANY_CORES,
            int(saved[best - 1]),
            f"launching {used} cores takes {header.launch_cycles:,} cycles, and there is too "
            "little work, or bandwidth, to repay it",
            f"try {counted(best, 'core')}",
        )
    else:
        yield Advice(
            Flaw.TOO_FEW_CORES,
            int(saved[best - 1]),
            f"the work is on {used} of {len(counts)} {kind} cores, with bandwidth to spare",
            f"try {best} cores",
        )
