"""Simulates one tiling for its time, or once more to check it."""

import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from npusim.base.errors import KernelError, NpuSimError
from npusim.base.findings import Kind
from npusim.ops.definition import Operator
from npusim.ops.job import Job
from npusim.ops.running import has_values, run_job
from npusim.runtime.checking import UNCHECKED, Checks
from npusim.search.records import Failure, Outcome, Tiling, Trial
from npusim.trace.summary import summarise


class Problem(NamedTuple):
    """All that a trial depends on, besides its tiling."""

    op: Operator
    job: Job


def simulate(problem: Problem, tiling: Tiling) -> Outcome:
    try:
        run = run_job(problem.op, problem.job, tiling, UNCHECKED)
        if run.findings:
            raise KernelError(*run.findings)
    except Exception as error:
        return _failure(tiling, error)
    summary = summarise(run.trace)
    return Trial(
        tiling,
        run.cycles,
        run.time_us,
        len({core.seat for core in run.trace.header.cores}),
        {str(memory): nbytes for memory, nbytes in summary.peak_bytes.items()},
        summary.bottleneck,
        summary.limit_cycles,
        len(run.trace),
    )


def with_needed_values(problem: Problem, whole: Job) -> Problem:
    """Takes the values of `whole` if the default tiling's kernel reads one that was left out.

    If that tiling fails even so, its error is raised, unless a reference can judge the others.
    """
    op, job = problem
    valued = replace(job, arrays=whole.arrays)
    with suppress(NpuSimError):  # The 0 that it was given may be the cause.
        warnings = run_job(op, job, None, UNCHECKED).warnings
        return Problem(op, valued if any(each.kind is Kind.UNKNOWN for each in warnings) else job)
    if not op._has_reference:
        run_job(op, valued, None, UNCHECKED)
    return Problem(op, valued)


def verify(problem: Problem, tiling: Tiling, checks: Checks) -> Failure | None:
    """Runs with checks on, and compares with the reference if the job has values."""
    op, job = problem
    try:
        run = run_job(op, job, tiling, checks)
    except KernelError as error:
        return _failure(tiling, error)
    mismatch = op._definition.compare(job, run.outputs) if has_values(job) else None
    return Failure(tiling, f"wrong result: {mismatch}") if mismatch else None


def _failure(tiling: Tiling, error: Exception) -> Failure:
    if isinstance(error, KernelError):
        first = error.findings[0]
        places = ", ".join(f"{Path(at.file).name}:{at.line}" for at in first.locations)
        reason = f"{first.kind}: {first.message}" + f" ({places})" * bool(places)
        too_long = first.kind is Kind.LIMIT
        return Failure(tiling, reason + f"; {first.fix}" * too_long, retry=too_long)
    if isinstance(error, NpuSimError):
        return Failure(tiling, str(error), retry=True)
    at = traceback.extract_tb(error.__traceback__)[-1]
    reason = f"{type(error).__name__}: {error} ({Path(at.filename).name}:{at.lineno})"
    return Failure(tiling, reason, retry=isinstance(error, MemoryError | OSError))
