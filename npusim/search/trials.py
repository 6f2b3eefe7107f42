"""Simulates one tiling for its time, and says why one failed."""

import traceback
from dataclasses import replace
from pathlib import Path

from npusim.base.errors import InputError, KernelError, NpuSimError
from npusim.base.findings import Finding, Kind
from npusim.runtime.bounding import OutrankedError
from npusim.runtime.checking import UNCHECKED
from npusim.search.problem import Problem
from npusim.search.records import Failure, NeedsValues, Outcome, Outranked, Tiling, Trial, Unfit
from npusim.search.space import shortage
from npusim.trace.summary import summarise


def simulate(problem: Problem, tiling: Tiling, rival_cycles: float | None = None) -> Outcome:
    """With a rival to beat, which may be infinitely slow, an estimate will do."""
    checks = replace(UNCHECKED, estimate=rival_cycles is not None, rival_cycles=rival_cycles)
    try:
        run = problem.run(tiling, checks)
        guessed = [each for each in run.warnings if each.kind is Kind.UNKNOWN]
        if guessed or run.findings:
            raise KernelError(*guessed, *run.findings)
    except OutrankedError as bound:
        return Outranked(tiling, "it is slower than the best", least_cycles=bound.least_cycles)
    except InputError as error:  # A compiler's message goes on to quote the source.
        return Unfit(tiling, str(error).partition("\n")[0], retry=True)
    except Exception as error:
        return Unfit(tiling, why) if (why := shortage(error)) else failure_of(tiling, error)
    summary, estimate = summarise(run.trace), run.estimate
    share = estimate.simulated_share if estimate else 1.0
    return Trial(
        tiling,
        run.cycles,
        run.time_us,
        len({core.seat for core in run.trace.header.cores}),
        {str(memory): nbytes for memory, nbytes in summary.peak_bytes.items()},
        summary.bottleneck,
        round(summary.limit_cycles / share),
        estimate.instructions if estimate else len(run.trace),
        share,
    )


def _places(finding: Finding) -> str:
    places = ", ".join(f"{Path(at.file).name}:{at.line}" for at in finding.locations)
    return f" ({places})" * bool(places)


def failure_of(tiling: Tiling, error: Exception) -> Failure:
    if isinstance(error, KernelError):
        first = error.findings[0]
        if first.kind is Kind.UNKNOWN:
            reason = f"the kernel's steps may depend on a value that it reads{_places(first)}"
            return NeedsValues(tiling, f"{reason}; a TensorSpec has none, so give arrays", True)
        reason = f"{first.kind}: {first.message}{_places(first)}"
        too_long = first.kind is Kind.LIMIT
        return Failure(tiling, reason + f"; {first.fix}" * too_long, retry=too_long)
    if isinstance(error, NpuSimError):
        return Failure(tiling, str(error), retry=True)
    at = traceback.extract_tb(error.__traceback__)[-1]
    reason = f"{type(error).__name__}: {error} ({Path(at.filename).name}:{at.lineno})"
    return Failure(tiling, reason, retry=isinstance(error, MemoryError | OSError))
