"""One problem's search: what is known so far, what to try next, and who wins."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeAlias

from npusim.base import limits
from npusim.base.errors import InputError, KernelError, NpuSimError
from npusim.base.text import settings_text
from npusim.hardware.accuracy import TIE_MARGIN
from npusim.runtime.checking import Checks
from npusim.search.plan import Plan
from npusim.search.problem import BadResultError, Problem
from npusim.search.records import (
    NOT_COMPARED,
    Exploration,
    Failure,
    NeedsValues,
    Outcome,
    Outranked,
    Tiling,
    TilingKey,
    Trial,
    Unfit,
    Verdict,
    key_of,
)
from npusim.search.space import grouped
from npusim.search.store import Store
from npusim.search.strategy import Strategy, has_done_enough, usual_trials
from npusim.search.trials import failure_of
from npusim.search.user_code import fingerprint

MAX_FAILURES = 20
LARGE_BYTES = 4 << 20  # A problem with such tensors is searched by estimates.
CONFIRMED_TRIALS = 3
MOST_RUNNER_UP_INSTRUCTIONS = 1_000_000

Batch: TypeAlias = list[tuple[Tiling, float | None]]
"""Tilings, each with the cycles of its rival if an estimate will do."""


class NoWinnerError(KernelError):
    """Every tiling that was tried failed. Its one argument says how."""

    def __init__(self, message: str) -> None:
        super().__init__()
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


class Search:
    def __init__(self, whole: Problem, with_values: bool, plan: Plan, store: Store | None) -> None:
        self.problem = whole.for_trials(with_values)
        self._whole, self._judged = whole, self.problem if with_values else whole
        self._can_add_values = not with_values and whole.can_add_values
        self.needs_values = False
        self._checks, self._seed, self._store = Checks(auto_sync=plan.auto_sync), plan.seed, store
        self._digest = fingerprint(self.problem) if store else ""
        self._space = self.problem.space(plan.tiling)
        self._numbers = {key_of(tiling): at for at, tiling in enumerate(self._space.tilings)}
        self._outcomes: dict[TilingKey, Outcome] = {}
        self._resumed, self._drops = 0, plan.drops_by_bound
        self.best: Trial | None = None  # So far, and perhaps by an estimate.
        self._is_estimating = (
            not (plan.exhaustive or with_values) and whole.tensor_bytes >= LARGE_BYTES
        )
        legal = len(self._space.tilings)
        self._is_usual = not (plan.exhaustive or plan.seconds or plan.trials)
        self.budget = usual_trials(legal) if self._is_usual else min(legal, plan.trials or legal)
        self.done = 0
        self._takes_all = plan.exhaustive or (self.budget == legal and not plan.seconds)

    @property
    def outranked(self) -> int:
        return sum(isinstance(each, Outranked) for each in self._outcomes.values())

    @property
    def can_stop(self) -> bool:
        """Whether there is a trial to show and the baseline for it, or little hope of one."""
        if self.best is None:
            return self.done >= min(self.budget, MAX_FAILURES)
        return self._space.default is None or key_of(self._space.default) in self._outcomes

    def batches(self) -> Iterator[Batch]:
        """The tilings that must be simulated and recorded before the next batch is asked for."""
        tilings, default = self._space.tilings, self._space.default
        if not tilings:
            return
        baseline = [] if default is None or key_of(default) in self._numbers else [default]
        strategy = Strategy(self._space, self._seed)
        while self.done < self.budget:
            cycles = {at: _cycles_of(each) for at, each in self._tried().items()}
            picks = range(self.budget) if self._takes_all else strategy.next_batch(cycles)
            batch = [tilings[at] for at in picks[: self.budget - self.done]]
            if self._is_estimating and not self.done:  # The others need a rival.
                yield self._unknown([*baseline, batch.pop(0)])
                baseline = []
            before = self.best
            yield self._unknown(baseline + batch)
            baseline, tried = [], self._tried().values()
            gain = 1 - self.best.cycles / max(1, before.cycles) if before and self.best else 1
            if self._is_usual and has_done_enough(tried, self._is_estimating, gain):
                self.budget = self.done

    def confirmations(self) -> Iterator[Batch]:
        """The estimates that are to be simulated whole, until the best is none."""
        self._is_estimating, asked = False, set[TilingKey]()
        default = self._space.default
        runners_up = [
            *self._ranked()[:CONFIRMED_TRIALS],
            default and self._outcomes.get(key_of(default)),
        ]
        wanted = [
            x
            for x in runners_up
            if isinstance(x, Trial) and x.instructions <= MOST_RUNNER_UP_INSTRUCTIONS
        ]
        while batch := {
            key_of(each.tiling): each.tiling
            for each in (*self._ranked()[:1], *wanted)
            if each.is_estimate and _can_run_whole(each) and key_of(each.tiling) not in asked
        }:
            asked.update(batch)
            yield self._unknown(list(batch.values()))

    def _unknown(self, tilings: Sequence[Tiling]) -> Batch:
        """Those that the results file lacks. All have one rival, whoever finishes first."""
        rival_cycles = None
        if self._is_estimating:
            rival_cycles = (
                self.best.cycles * (1 + TIE_MARGIN) if self.best and self._drops else math.inf
            )
        return [
            (tiling, rival_cycles) for tiling in tilings if not self._recall(tiling, rival_cycles)
        ]

    def _ranked(self) -> list[Trial]:
        trials = [each for each in self._tried().values() if isinstance(each, Trial)]
        return sorted(trials, key=lambda each: (each.cycles, each.cores, each.total_buffer_bytes))

    def _tried(self) -> dict[int, Outcome]:
        """By number, and in that order, whatever the order in which they finished."""
        return {
            at: self._outcomes[key] for key, at in self._numbers.items() if key in self._outcomes
        }

    @property
    def _key(self) -> str:
        """Estimates are kept apart, so that a search that carries on sees what it saw before."""
        return self._digest + "~" * self._is_estimating

    def _recall(self, tiling: Tiling, rival_cycles: float | None) -> bool:
        outcome = self._store.get(self._key, tiling) if self._store else None
        if isinstance(outcome, Outranked) and outcome.least_cycles <= (rival_cycles or math.inf):
            return False
        if outcome:
            self._resumed += (key := key_of(tiling)) in self._numbers and key not in self._outcomes
            self._note(outcome)
        return outcome is not None

    def record(self, outcome: Outcome) -> None:
        if self._store:
            self._store.add(self._key, outcome)
        self._note(outcome)

    def _note(self, outcome: Outcome) -> None:
        key = key_of(outcome.tiling)
        self.done += key in self._numbers and key not in self._outcomes
        self._outcomes[key] = outcome
        self.needs_values |= self._can_add_values and self._may_lack_values(outcome)
        if isinstance(outcome, Trial) and key in self._numbers:
            self.best = min(self.best or outcome, outcome, key=attrgetter("cycles"))

    def _may_lack_values(self, outcome: Outcome) -> bool:
        """C++ reads a value that it lacks as 0, which may be why even its default fails."""
        is_fault = type(outcome) is Failure and not outcome.retry
        is_suspect = is_fault and not self.problem.module and outcome.tiling == self._space.default
        return is_suspect or isinstance(outcome, NeedsValues)

    def _verify(self, trial: Trial, baseline: Tiling, compares: bool) -> Verdict | Failure:
        tiling, checks = trial.tiling, self._checks
        try:
            if not _can_run_whole(trial):
                self.problem.run(tiling, replace(checks, estimate=True, rival_cycles=math.inf))
                return NOT_COMPARED._replace(text=f"only a part was checked; {NOT_COMPARED.text}")
            if compares:
                return self._judged.judge(tiling, checks, baseline)
            self.problem.run(tiling, checks)
        except (KernelError, BadResultError) as error:
            return failure_of(tiling, error)
        return NOT_COMPARED

    def finish(self, compares: bool) -> Exploration | NpuSimError:
        """The fastest tiling that passes its checks wins. If it `compares`, values are one."""
        problem, space, tried = self._whole, self._space, self._tried().values()
        where = f"{problem.name} on {problem.soc.name}"
        trials = self._ranked()
        unfit = [each for each in tried if isinstance(each, Unfit)]
        failures = [each for each in tried if not isinstance(each, Trial | Unfit | Outranked)]
        ruled_out = dict(Counter(space.ruled_out) + Counter(grouped(e.reason for e in unfit)))
        legal = len(space.tilings) - len(unfit)
        if not trials and not failures:
            reasons = "; ".join(f"{reason} ({count})" for reason, count in ruled_out.items())
            which = " that was tried" * bool(legal)
            return InputError(f"no tiling of {where}{which} is legal: {reasons}")
        if not trials:
            return _no_winner(f"every trial of {where} failed", failures[0])
        outcome = None if space.default is None else self._outcomes.get(key_of(space.default))
        default = outcome if isinstance(outcome, Trial) else None
        baseline = (default or trials[-1]).tiling  # The slowest is the least likely to skip work.
        rejected: list[Failure] = []
        while isinstance(verdict := self._verify(trials[0], baseline, compares), Failure):
            rejected.append(verdict)
            del trials[0]
            if not trials or len(rejected) == MAX_FAILURES:
                which = f"the {len(rejected)} fastest" if trials else "all"
                return _no_winner(f"{which} trials of {where} fail their checks", rejected[0])
        if any(each.tiling == space.default for each in rejected):
            default = None
        about = problem.name, problem.soc, self._resumed, verdict, problem.inputs, self.outranked
        return Exploration(trials, default, failures, rejected, legal, ruled_out, *about)


def _cycles_of(outcome: Outcome) -> int | None:
    if isinstance(outcome, Trial):
        return outcome.cycles
    return outcome.least_cycles if isinstance(outcome, Outranked) else None


def _can_run_whole(trial: Trial) -> bool:
    return trial.instructions <= limits.INSTRUCTIONS.value


def _no_winner(summary: str, first: Failure) -> NoWinnerError:
    return NoWinnerError(
        f"{summary}; with {settings_text(first.tiling) or 'its one'}: {first.reason}"
    )
