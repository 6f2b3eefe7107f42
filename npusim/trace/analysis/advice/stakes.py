"""What every rule of advice starts from, and what it gives."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from npusim.base.dtypes import Array
from npusim.base.findings import Location
from npusim.soc import Memory
from npusim.trace.analysis.critical import RELEASE
from npusim.trace.analysis.index import Cause, total_by
from npusim.trace.analysis.limits import GM_BANDWIDTH, L2_BANDWIDTH
from npusim.trace.analysis.study import Study
from npusim.trace.header import Operation

LEAST_ROUGH_STAKE = 0.25  # For a change with costs that the trace cannot show.
LEAST_REPEATS = 4  # A line that runs less often has too little to merge or to overlap.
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
    SHORT_VECTORS = "short vector instructions"
    UNFUSED_CHAINS = "unfused chains"
    SCALAR_LOOPS = "scalar loops"
    TAKING_TURNS = "cores take turns"
    NEEDLESS_BARRIERS = "needless barriers"


class Advice(Struct, frozen=True):
    """`cycles` estimates what the fix can save. `locations` has the costliest line first."""

    kind: Flaw
    cycles: int
    message: str
    fix: str
    locations: tuple[Location, ...] = ()


class PathWork(NamedTuple):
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
    def of(cls, study: Study) -> "PathWork":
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


def _outer_buffer(study: Study, operation: Operation) -> int:
    """The tensor in GM that an operation touches, or -1."""
    buffers = (use.buffer for use in operation.accesses)
    return next((each for each in buffers if study.header.buffers[each].memory is Memory.GM), -1)


def locations(study: Study, rows: Array, stakes: Array) -> tuple[Location, ...]:
    by_line = total_by(study.line[rows], stakes, len(study.lines))
    worst = np.argsort(-by_line, kind="stable")[:MOST_LINES]
    sites = [study.lines[at] for at in worst if by_line[at] > 0.1 * by_line.max()]
    return tuple(Location(site.file, site.line, study.source(site)) for site in sites)


def shared_cycles(study: Study) -> int:
    return max(study.limits.get(name, 0) for name in (GM_BANDWIDTH, L2_BANDWIDTH))
