"""An estimate: samples a launch, with longer samples until one is steady, or else runs it whole."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import msgspec

from npusim.base import limits
from npusim.base.errors import KernelError, NpuSimError
from npusim.base.findings import Finding, Kind
from npusim.hardware.residency import Residency
from npusim.hardware.what_if import Start
from npusim.program.recorder import ESTIMATE_ADVICE
from npusim.program.sampling import Sampler
from npusim.runtime.bounding import OutrankedError
from npusim.runtime.checking import Checks
from npusim.runtime.projecting import Sample
from npusim.runtime.settling import Settling
from npusim.trace.building import Times
from npusim.trace.header import Estimate

Result = TypeVar("Result")

TOLERANCE = 0.015  # Of the time: a sample that leaves more in doubt is too short.
LARGEST_SHARE = 0.3  # A larger sample saves too little.
GROWTH = 4
HEAD_ROWS, SEARCH_HEAD_ROWS = 512, 128
NO_LONG_LOOP = "no loop has enough like rounds to leave some out"
UNCONFIRMED = "the rounds that the estimate left out may be the cause, so check a smaller problem"


class _TooShortError(Exception):
    def __init__(self, growth: int) -> None:
        self.growth = growth


class _CannotProjectError(Exception):
    """It says why."""


class Projection(NamedTuple):
    """`start` and `times` are the sample's. `cycles_of` projects from other times of it."""

    estimate: Estimate
    cycles_of: Callable[[Times], float]
    start: Start
    times: Times
    left_in_l2: Residency


def attempted(launch: Callable[[Checks], Result], checks: Checks) -> Result:
    """Makes a launch as often as its estimate takes, or just once if none is asked for."""
    if not checks.estimate:
        return launch(checks)
    scale, fault = 1, None
    while True:
        sampler = Sampler(scale, HEAD_ROWS if checks.rival_cycles is None else SEARCH_HEAD_ROWS)
        try:
            return launch(replace(checks, sampler=sampler))
        except _TooShortError as short:
            scale *= short.growth
            continue
        except OutrankedError:
            raise
        except _CannotProjectError as reason:
            why = str(reason)
        except NpuSimError as error:
            # A gap brings rounds together that the whole run keeps apart, as in a ring of slots.
            is_suspect = sampler.loops and (sampler.trusts_kernel or _kind(error) is Kind.RACE)
            if _is_too_long(error) or not is_suspect:
                why = "even a part of each loop is too much" if sampler.loops else NO_LONG_LOOP
                raise _explained(error, sampler.obstacle or why) from None
            why, fault = "the kernel fails with rounds left out", error
        except Exception:
            if not (sampler.loops and sampler.trusts_kernel):
                raise
            why = "the kernel's own code fails with rounds left out"
        break
    try:
        return launch(replace(checks, why_exact=why))
    except KernelError as error:
        # Where the whole is too long to tell, the sample's fault is the best that is known.
        if isinstance(fault, KernelError) and _is_too_long(error):
            raise KernelError(*unconfirmed(fault.findings)) from None
        raise _explained(error, why) from None


def _kind(error: NpuSimError) -> Kind | None:
    return error.findings[0].kind if isinstance(error, KernelError) else None


def _is_too_long(error: NpuSimError) -> bool:
    return _kind(error) is Kind.LIMIT


def _explained(error: NpuSimError, why: str) -> NpuSimError:
    """A refusal must not suggest the estimate that was asked for."""
    if not (isinstance(error, KernelError) and _is_too_long(error)):
        return error
    first = error.findings[0]
    fix = first.fix.replace(ESTIMATE_ADVICE, f"it cannot be estimated, since {why}")
    return KernelError(msgspec.structs.replace(first, fix=fix))


def unconfirmed(findings: Iterable[Finding]) -> list[Finding]:
    """The faults of a sample, as they are to be told."""
    return [
        msgspec.structs.replace(each, fix="; ".join(filter(None, (each.fix, UNCONFIRMED))))
        for each in findings
    ]


def unprojected(checks: Checks, rows: int, cycles: int) -> Estimate:
    """The label of a launch that was to be estimated, and ran whole."""
    why = checks.why_exact or (checks.sampler and checks.sampler.obstacle) or NO_LONG_LOOP
    return Estimate(cycles, rows, rows, 0.0, _unchecked(checks, is_whole=True), why)


def project(start: Start, is_cold: bool, checks: Checks) -> Projection:
    """Times a sample. If that will not do, it raises what makes `attempted` try again."""
    sampler, program = checks.sampler, start.program
    assert sampler
    if not all(loop.is_finished for loop in sampler.loops):
        raise _CannotProjectError("the kernel leaves a loop before its last round")
    if sampler.doubt:
        raise _CannotProjectError(sampler.doubt)
    sample = Sample(program, sampler.loops)
    settling = Settling(sample, is_cold)
    timing = settling.timing(start)
    if sampler.trusts_kernel and timing.unlikeness > TOLERANCE * timing.cycles:
        raise _CannotProjectError("the rounds of a loop differ in their work")
    rows, all_rows = len(sample.weight), round(sample.weight.sum())
    # Cores in lockstep write back in bursts, whose cost depends on the very size of L2.
    is_unsettled = sample.is_in_lockstep and settling.filled_share < 1
    if (is_unsettled or timing.doubt > TOLERANCE * timing.cycles) and checks.rival_cycles is None:
        filled = max(settling.filled_share, 1 / (2 * GROWTH))
        growth = GROWTH if filled >= 1 else math.ceil(1 / filled)
        if rows * growth < min(all_rows, limits.INSTRUCTIONS.value) * LARGEST_SHARE:
            raise _TooShortError(growth)
        if all_rows <= limits.INSTRUCTIONS.value:
            raise _CannotProjectError("a short part does not show the pace of the whole")
    doubt, unchecked = float(timing.doubt / timing.cycles), _unchecked(checks, is_whole=False)
    estimate = Estimate(round(timing.cycles), all_rows, rows, doubt, unchecked)
    left_in_l2 = settling.residency(start.resident)
    return Projection(
        estimate, lambda times: sample.project(times).cycles, timing.start, timing.times, left_in_l2
    )


def _unchecked(checks: Checks, is_whole: bool) -> tuple[str, ...]:
    races = ("races",) if checks.check == "off" else ()
    return "values", "undefined data", *races, *["the rounds left out"] * (not is_whole)
