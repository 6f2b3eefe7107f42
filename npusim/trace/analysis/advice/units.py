"""Advice on the use of the vector and scalar units."""

from collections.abc import Iterator

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.text import counted
from npusim.isa.instruction import PIPES, S_LANE, Mode, Role
from npusim.soc import Memory, Pipe
from npusim.trace.analysis.advice.stakes import (
    LEAST_REPEATS,
    Advice,
    Flaw,
    PathWork,
    locations,
)
from npusim.trace.analysis.index import Cause
from npusim.trace.analysis.study import Study
from npusim.trace.header import Operation

LEAST_SCALAR_STEPS = 32  # Fewer make no loop that vector instructions could replace.


def bank_conflicts(study: Study, path: PathWork) -> Iterator[Advice]:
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
            locations(study, study.path.row, lost),
        )


def _costliest(study: Study, rows: Array, stakes: Array) -> Operation:
    """The operation with the most at stake, among those of the costliest line."""
    lines = study.line[rows]
    stakes = stakes * (lines == np.bincount(lines, stakes).argmax())
    return study.header.operations[np.bincount(study.columns.operation[rows], stakes).argmax()]


def short_vectors(study: Study, path: PathWork) -> Iterator[Advice]:
    """Instructions that take longer to start than to compute, and recur, could be fewer."""
    operation, savings = study.columns.operation, study.savings
    start_up = study.parts[Cause.START_UP] * study.table(lambda each: each.pipe is Pipe.V)
    is_short = start_up > study.cycles - start_up
    count = study.table(lambda each: each.count)[operation]
    # Even the longest form of a call starts once on each core.
    calls = study.seat.astype(np.int64) * len(study.header.sites) + study.columns.site
    times = np.bincount(calls, count * is_short[operation])[calls]
    merged = is_short[operation] * (times >= LEAST_REPEATS) * (1 - 1 / np.maximum(times, 1))
    lost = start_up[operation] * merged
    if not (on_path := lost[path.rows]).any():
        return
    worst = _costliest(study, path.rows, on_path)
    each = max(worst.count, 1)
    yield Advice(
        Flaw.SHORT_VECTORS,
        int(savings.of_rows(lost, savings.issuing * merged)),
        f"{count[path.rows][on_path > 0].sum():,} vector instructions take longer to start than to "
        f"compute: {worst.name} takes {worst.startup_cycles / each:,.0f} of its "
        f"{worst.cycles / each:,.0f} cycles to start",
        "give each call more: many rows at once, or a larger tile",
        locations(study, path.rows, on_path),
    )


def unfused_chains(study: Study, path: PathWork) -> Iterator[Advice]:
    """A vector call reads just what the one before it wrote, with no flag between them."""
    operations, operation = study.header.operations, study.columns.operation
    fused = study.table(lambda each: each.fused_cycles * (not each.stand_in))
    if not fused.any():
        return
    rows = study.lane_rows[PIPES.index(Pipe.V)]
    rows = rows[~study.has_role(Role.BARRIER)[rows]]
    numbers = operation[rows].astype(np.int64)
    pairs, inverse = np.unique(numbers[:-1] * len(fused) + numbers[1:], return_inverse=True)

    def places(number: int, mode: Mode) -> set[object]:
        uses = operations[number].accesses if fused[number] else ()
        return {(use.address, use.burst_bytes, use.loops) for use in uses if use.mode is mode}

    is_fed = [
        bool(places(first, Mode.WRITE) & places(second, Mode.READ))
        for first, second in (divmod(pair, len(fused)) for pair in pairs.tolist())
    ]
    joins = np.zeros(len(operation), np.bool_)
    joins[rows[1:]] = np.array(is_fed, np.bool_)[inverse]
    lost = np.maximum(study.cycles - fused, 0)[operation] * joins
    if not (on_path := lost[path.rows]).any():
        return
    yield Advice(
        Flaw.UNFUSED_CHAINS,
        int(study.savings.of_rows(lost, study.savings.issuing * joins)),
        f"{counted(int(np.count_nonzero(on_path)), 'vector call')}, such as "
        f"{_costliest(study, path.rows, on_path).name}, load from UB what the call before has "
        "just stored",
        "make each chain one register function: `with core.fused():`, or __simd_vf__ in Ascend C",
        locations(study, path.rows, on_path),
    )


def scalar_loops(study: Study, path: PathWork) -> Iterator[Advice]:
    operation = study.columns.operation
    is_scalar = study.is_work & (study.lane == S_LANE)
    steps = study.table(lambda each: each.count * bool(each.accesses))[operation] * is_scalar
    sites = study.columns.site
    on_path = np.bincount(sites[path.rows], steps[path.rows], len(study.header.sites))
    loops = (steps > 0) & (on_path >= LEAST_SCALAR_STEPS)[sites]
    lost = study.cycles[operation] * loops
    if not lost[path.rows].any():
        return
    worst = _costliest(study, path.rows, lost[path.rows])
    buffer = study.header.buffers[worst.accesses[0].buffer]
    yield Advice(
        Flaw.SCALAR_LOOPS,
        int(study.savings.of_rows(lost)),
        f"the scalar unit reads or writes {(steps * loops)[path.rows].sum():,} elements one by "
        f"one, at {worst.cycles / max(worst.count, 1):,.0f} cycles for each of {buffer.name!r}",
        "copy whole tiles between GM and UB, and work on them there"
        if buffer.memory is Memory.GM
        else "use vector instructions: compare and select for a branch, gather for a lookup",
        locations(study, path.rows, lost[path.rows]),
    )
