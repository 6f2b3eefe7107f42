"""Advice on waits that the data does not call for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.isa.instruction import Mode, Role
from npusim.soc import CoreKind, Memory
from npusim.trace.analysis.advice.stakes import (
    LEAST_REPEATS,
    Advice,
    Flaw,
    PathWork,
    locations,
)
from npusim.trace.analysis.critical import RELEASE
from npusim.trace.analysis.study import Study

MOST_BARRIERS = 16  # So many of a line's barriers stand for all of them.
NEAR_ROWS = 96  # How far from a barrier to look for work that needs it.


def taking_turns(study: Study, path: PathWork) -> Iterator[Advice]:
    """The critical path goes to and fro between cube and vector cores, round after round."""
    steps = study.path
    on_cube = np.array([each.kind is CoreKind.CUBE for each in study.seats])[study.seat[steps.row]]
    handovers = np.flatnonzero(on_cube[1:] != on_cube[:-1]) + 1
    # Phases that each run once have no next round to work on.
    lines = study.line[steps.row[handovers]]
    handovers = handovers[np.bincount(lines)[lines] >= LEAST_REPEATS - 1]
    if (rounds := len(handovers) // 2) < LEAST_REPEATS - 1:
        return
    length = steps.stop - steps.start
    length[: handovers[0]] = length[handovers[-1] :] = 0
    cube, vector = int(length[on_cube].sum()), int(length[~on_cube].sum())
    # Overlap hides the shorter side behind the longer.
    hidden = length * (on_cube if cube < vector else ~on_cube)
    waits = steps.row[handovers]
    yield Advice(
        Flaw.TAKING_TURNS,
        int(study.savings.of_steps(hidden)),
        f"cube and vector cores wait for each other {len(handovers):,} times: a round is "
        f"{cube // rounds:,} cycles on the cube and then {vector // rounds:,} on the vector cores",
        "start the next round before waiting for this one, with a workspace for each round",
        locations(study, waits, study.columns.release[waits] - study.columns.start[waits]),
    )


def needless_barriers(study: Study, path: PathWork) -> Iterator[Advice]:
    """The work after a barrier could start sooner, and still follow all that it depends on."""
    steps, columns = study.path, study.columns
    stalls = study.has_role(Role.BARRIER, Role.DRAIN) & (columns.release > columns.start)
    places = np.flatnonzero(stalls[steps.row] & (steps.event == RELEASE))
    sites = columns.site[steps.row[places]]
    early = np.zeros(len(steps.row))
    for site in np.flatnonzero(np.bincount(sites) >= LEAST_REPEATS):
        own = places[sites == site]
        sample = own[np.linspace(0, len(own) - 1, min(len(own), MOST_BARRIERS)).astype(int)]
        early[own] = np.mean([_slack(study, row) for row in steps.row[sample].tolist()])
    if not early.any():
        return
    worst = study.operation(steps.row[early.argmax()])
    yield Advice(
        Flaw.NEEDLESS_BARRIERS,
        int(min(study.savings.of_steps(early), path.headroom)),
        f"{np.count_nonzero(early):,} barriers hold up work that does not need what they wait "
        f"for: those on {worst.detail} by {early.max():,.0f} cycles each",
        "remove them, and leave the order to queues, or to flags between pipes that share data",
        locations(study, steps.row, early),
    )


def _slack(study: Study, barrier: int) -> int:
    """How much sooner all the work up to the next barrier could start, were this one gone."""
    columns, core = study.columns, study.header.cores[study.columns.core[barrier]]
    before = _stretch(study, barrier, range(barrier - 1, core.first_row - 1, -1))
    after = _stretch(study, barrier, range(barrier + 1, core.stop_row))
    if not (before and after):
        return 0
    # The barriers on either side stay, so the overlap is at most the shorter stretch.
    slack = min(np.ptp(np.r_[columns.start[rows], columns.end[rows]]) for rows in (before, after))
    uses = {row: _ranges(study, row) for row in (*before, *after)}
    for later in after:
        for earlier in before:
            if columns.start[later] - columns.end[earlier] >= slack:
                continue
            if _clash(uses[later], uses[earlier]):
                slack = columns.start[later] - columns.end[earlier]
            elif study.lane[later] == study.lane[earlier]:
                slack = min(slack, columns.start[later] - columns.release[earlier])
    return max(int(slack), 0)


def _stretch(study: Study, barrier: int, rows: range) -> list[int]:
    """The work that a barrier orders, on one side of it. None if another core may rely on it."""
    own, work = study.operation(barrier), list[int]()
    for row in rows[:NEAR_ROWS]:
        each = study.operation(row)
        if each.role is Role.CROSS_SET and row > barrier and not work:
            return []
        if each.role is Role.DRAIN or (each.role, each.pipe) == (own.role, own.pipe):
            break
        # What follows on other pipes may rely on a pipe's barrier only through that pipe's flags.
        if each.role is Role.WORK and (own.role is Role.DRAIN or each.pipe is own.pipe):
            work.append(row)
    return work


class _Range(NamedTuple):
    memory: Memory
    begin: int
    end: int
    writes: bool


def _ranges(study: Study, row: int) -> list[_Range]:
    """From the first to the last byte of each operand."""
    found = []
    for use in study.operation(row).accesses:
        memory = study.header.buffers[use.buffer].memory
        begin = int(study.columns.address[row]) if memory is Memory.GM else use.address
        span = use.burst_bytes + sum((count - 1) * stride for count, stride in use.loops)
        found.append(_Range(memory, begin, begin + span, use.mode is not Mode.READ))
    return found


def _clash(ours: list[_Range], theirs: list[_Range]) -> bool:
    return any(
        a.memory is b.memory and (a.writes or b.writes) and a.begin < b.end and b.begin < a.end
        for a in ours
        for b in theirs
    )
