"""Advice that follows from the critical path. Stakes are estimates, and may overlap."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from npusim.base.dtypes import Array
from npusim.base.findings import Location
from npusim.base.text import byte_size, counted
from npusim.isa.instruction import PIPES, S_LANE, Mode, Role
from npusim.soc import CoreKind, Memory
from npusim.trace.analysis.critical import RELEASE
from npusim.trace.analysis.index import Cause, physical_cores, total_by
from npusim.trace.analysis.limits import GM_BANDWIDTH, L2_BANDWIDTH
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.trace.header import Operation

LEAST_STAKE = 0.15  # Of the whole run. Tuned kernels trade smaller losses against each other.
LEAST_ROUGH_STAKE = 0.25  # For a change with costs that the trace cannot show.
SMALL_COPY_BYTES, SHORT_BURST_BYTES = 4096, 256
LEAST_REPEATS = 4  # A line that runs less often has too little to merge or to overlap.
CROWDED = 0.25  # With more of its time in contention, a kernel gains nothing from more cores.
MOST_LINES = 3


class Flaw(StrEnum):
    SINGLE_BUFFERING = "single buffering"
    SMALL_COPIES = "small copies"
    MISALIGNED_COPIES = "misaligned copies"
    BANK_CONFLICTS = "bank conflicts"
    UNEVEN_TAIL = "uneven tail"
    TOO_MANY_BLOCKS = "too many blocks"
    TOO_MANY_CORES = "too many cores"
    TOO_FEW_CORES = "too few cores"


class Advice(Struct, frozen=True):
    """`cycles` estimates what the fix can save. `locations` has the costliest line first."""

    kind: Flaw
    cycles: int
    message: str
    fix: str
    locations: tuple[Location, ...] = ()


def advise(study: Study) -> list[Advice]:
    """The largest stake comes first."""
    if study.header.launches:
        return _of_each_launch(study)
    if not study.is_work[study.path.row].any():
        return []
    path = _PathWork.of(study)
    rules = _single_buffering, _copies, _bank_conflicts, _uneven_tail, _waves, _core_count
    found = [advice for rule in rules for advice in rule(study, path)]
    worthwhile = [each for each in found if each.cycles > LEAST_STAKE * study.header.cycles]
    return sorted(worthwhile, key=lambda each: -each.cycles)


def _of_each_launch(study: Study) -> list[Advice]:
    """Launches of one kernel that share a flaw share one piece of advice."""
    alike: dict[object, dict[int, Advice]] = {}
    for number, launch in enumerate(study.launches):
        for each in advise(launch):
            alike.setdefault((launch.header.name, each.kind, each.locations), {})[number] = each
    found = []
    for pieces in alike.values():
        number, first = next(iter(pieces.items()))
        others = f" and {len(pieces) - 1:,} more" * (len(pieces) > 1)
        message = f"{study.launches[number].header.name}, launch {number}{others}: {first.message}"
        cycles = sum(each.cycles for each in pieces.values())
        found.append(Advice(first.kind, cycles, message, first.fix, first.locations))
    return sorted(found, key=lambda each: -each.cycles)


class _PathWork(NamedTuple):
    """The rows of work on the critical path, with their cycles on it.

    `repeats` is how often each one's call runs on the core that finishes last. `unavoidable` is
    its part of the latency of one pass through the kernel.
    `headroom` is what any tuning could save.
    """

    rows: Array
    cycles: Array
    held: Array
    contention: Array
    repeats: Array
    unavoidable: Array
    headroom: float

    @classmethod
    def of(cls, study: Study) -> "_PathWork":
        path, header, sites = study.path, study.header, study.columns.site
        steps = np.flatnonzero(study.is_work[path.row])
        rows, place = np.unique(path.row[steps], return_inverse=True)

        def by_row(cycles: Array) -> Array:
            return total_by(place, cycles[steps], len(rows))

        length = path.stop - path.start
        last_block = study.columns.core == study.columns.core[path.row[-1]]
        # One line can serve several tensors, whose copies could not be merged.
        tensors = np.array([_outer_buffer(study, each) for each in header.operations])
        uses = sites * np.int64(len(header.buffers) + 1) + tensors[study.columns.operation] + 1
        calls = np.bincount(uses[last_block & study.is_work], minlength=uses.max() + 1)
        visits = np.bincount(sites[rows])[sites[rows]]
        unavoidable = by_row(study.path_cycles[Cause.LATENCY]) / visits
        least = header.launch_cycles + unavoidable.sum() + max(study.limits.values(), default=0)
        return cls(
            rows,
            by_row(length),
            by_row(length * (path.event == RELEASE)),
            by_row(study.path_cycles[Cause.CONTENTION]),
            calls[uses[rows]],
            unavoidable,
            header.cycles - least,
        )


def _locations(study: Study, rows: Array, stakes: Array) -> tuple[Location, ...]:
    by_line = total_by(study.line[rows], stakes, len(study.lines))
    worst = np.argsort(-by_line, kind="stable")[:MOST_LINES]
    sites = [study.lines[at] for at in worst if by_line[at] > 0.1 * by_line.max()]
    return tuple(Location(site.file, site.line, study.source(site)) for site in sites)


def _shared_cycles(study: Study) -> int:
    return max(study.limits.get(name, 0) for name in (GM_BANDWIDTH, L2_BANDWIDTH))


def _outer_buffer(study: Study, operation: Operation) -> int:
    """The tensor in GM that an operation touches, or -1."""
    buffers = (use.buffer for use in operation.accesses)
    return next((each for each in buffers if study.header.buffers[each].memory is Memory.GM), -1)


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


def _single_buffering(study: Study, path: _PathWork) -> Iterator[Advice]:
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
        _locations(study, rows, path.cycles * refills),
    )


def _copies(study: Study, path: _PathWork) -> Iterator[Advice]:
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
            _locations(study, path.rows, wasted),
        )

    transfer = study.parts[Cause.TRANSFER][operation]
    overhead = path.held * (1 - transfer / np.maximum(study.cycles[operation], 1))
    lost = np.where(is_small, path.cycles - transfer - path.unavoidable, overhead * is_short)
    lost = np.maximum(lost - wasted, 0)
    if lost.any():
        # Contention that the bytes themselves cause will stay.
        staying = max(0, _shared_cycles(study) - (path.cycles * (nbytes > 0) - lost).sum())
        yield Advice(
            Flaw.SMALL_COPIES,
            int(min(lost.sum() - min(staying, path.contention.sum()), path.headroom)),
            f"copies of {size(lost)} spend their time on latency and overhead, not on bytes",
            "use larger tiles with longer rows, or move several rows in one copy",
            _locations(study, path.rows, lost),
        )


def _bank_conflicts(study: Study, path: _PathWork) -> Iterator[Advice]:
    lost = study.path_cycles[Cause.CONFLICT]
    if lost.any():
        worst = study.operation(study.path.row[lost.argmax()])
        buffers = (study.header.buffers[use.buffer] for use in worst.accesses)
        names = ", ".join(dict.fromkeys(repr(each.name) for each in buffers))
        # Once V is quicker, the next busiest pipe sets the pace.
        seat = study.last_seat
        others = np.delete(study.busy_cycles[seat], PIPES.index(worst.pipe)).max()
        slack = study.header.cycles - study.header.launch_cycles - others
        yield Advice(
            Flaw.BANK_CONFLICTS,
            int(min(lost.sum(), slack, path.headroom)),
            f"{worst.name} waits for banks of UB that its operands ({names}) use at once",
            "move an operand by 256 B, or pad rows so that strides are not multiples of 512 B",
            _locations(study, study.path.row, lost),
        )


def _uneven_tail(study: Study, path: _PathWork) -> Iterator[Advice]:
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


def _waves(study: Study, path: _PathWork) -> Iterator[Advice]:
    """A core's pipes drain after each block, so the next one overlaps with nothing."""
    header, kind = study.header, study.seats[study.last_seat].kind
    waves = np.count_nonzero(np.asarray(study.block_seat) == study.last_seat)
    if waves == 1:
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


def _core_count(study: Study, path: _PathWork) -> Iterator[Advice]:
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
    floor = divides if contention > CROWDED * held else min(_shared_cycles(study), divides)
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
