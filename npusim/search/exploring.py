"""Runs searches: lists the space, simulates batch after batch, and checks the winner."""

import inspect
import math
import numbers
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from npusim.base.errors import InputError, KernelError, NpuSimError
from npusim.base.text import settings_text
from npusim.ops.problems import Inputs, make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.runtime.caching import Cache
from npusim.runtime.checking import Checks
from npusim.runtime.executing import Compiled, Launchable
from npusim.search.operators import OperatorProblem
from npusim.search.problem import BadResultError, Problem
from npusim.search.records import (
    NOT_COMPARED,
    Exploration,
    Failure,
    NeedsValues,
    Outcome,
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
from npusim.search.workers import open_workers
from npusim.soc import SocLike, load_soc

MAX_FAILURES = 20


class NoWinnerError(KernelError):
    """Every tiling that was tried failed. Its one argument says how."""

    def __init__(self, message: str) -> None:
        super().__init__()
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Plan:
    """How to search. The fields are the arguments of `explore`."""

    exhaustive: bool = False
    tiling: Mapping[str, Any] | None = None
    trials: int | None = None
    seconds: float | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    results: str | os.PathLike[str] | None = None
    auto_sync: bool = True

    def __post_init__(self) -> None:
        for name, least in (("trials", 1), ("workers", 1), ("seed", 0)):
            value = getattr(self, name)
            omitted = value is None and name != "seed"
            if not omitted and not (isinstance(value, numbers.Integral) and int(value) >= least):
                raise InputError(
                    f"{name} must be a whole number of at least {least}, not {value!r}"
                )
        if self.seconds is not None and not (
            isinstance(self.seconds, numbers.Real) and float(self.seconds) > 0
        ):
            raise InputError(f"seconds must be a number above 0, not {self.seconds!r}")
        if self.exhaustive and self.trials is not None:
            raise InputError("an exhaustive search takes no budget of trials; drop one of the two")
        if self.workers is not None and self.scheduler is not None:
            raise InputError("workers counts local processes, which a scheduler does not use")


class Status(NamedTuple):
    """How far the searches are. `best` belongs to the one that moved last."""

    stage: str
    done: int
    total: int
    best: Trial | None


Watcher: TypeAlias = Callable[[Status], None]


class _Search:
    """One problem's search: what is known so far, and what to try next."""

    def __init__(self, whole: Problem, with_values: bool, plan: Plan, store: Store | None) -> None:
        self.problem = whole.for_trials(with_values)
        self._whole, self._judged = whole, self.problem if with_values else whole
        self._can_add_values = not with_values and whole.can_add_values
        self.needs_values = False
        self._checks, self._seed, self._store = Checks(auto_sync=plan.auto_sync), plan.seed, store
        self._key = fingerprint(self.problem) if store else ""
        self._space = self.problem.space(plan.tiling)
        self._numbers = {key_of(tiling): at for at, tiling in enumerate(self._space.tilings)}
        self._outcomes: dict[TilingKey, Outcome] = {}
        self._resumed = 0
        self.best: Trial | None = None
        legal = len(self._space.tilings)
        self._is_usual = not (plan.exhaustive or plan.seconds or plan.trials)
        self.budget = usual_trials(legal) if self._is_usual else min(legal, plan.trials or legal)
        self.done = 0
        self._takes_all = plan.exhaustive or (self.budget == legal and not plan.seconds)

    @property
    def can_stop(self) -> bool:
        """Whether there is a trial to show and the baseline for it, or little hope of one."""
        if self.best is None:
            return self.done >= min(self.budget, MAX_FAILURES)
        return self._space.default is None or key_of(self._space.default) in self._outcomes

    def batches(self) -> Iterator[list[Tiling]]:
        """The tilings that must be simulated and recorded before the next batch is asked for."""
        tilings, default = self._space.tilings, self._space.default
        if not tilings:
            return
        baseline = [] if default is None or key_of(default) in self._numbers else [default]
        strategy = Strategy(self._space, self._seed)
        while self.done < self.budget:
            cycles = {at: getattr(each, "cycles", None) for at, each in self._tried().items()}
            picks = range(self.budget) if self._takes_all else strategy.next_batch(cycles)
            batch = [tilings[at] for at in picks[: self.budget - self.done]]
            yield [tiling for tiling in baseline + batch if not self._recall(tiling)]
            baseline = []
            if self._is_usual and has_done_enough(self._tried().values()):
                self.budget = self.done

    def _tried(self) -> dict[int, Outcome]:
        """By number, and in that order, whatever the order in which they finished."""
        return {
            at: self._outcomes[key] for key, at in self._numbers.items() if key in self._outcomes
        }

    def _recall(self, tiling: Tiling) -> bool:
        outcome = self._store.get(self._key, tiling) if self._store else None
        if outcome:
            self._resumed += key_of(tiling) in self._numbers
            self._note(outcome)
        return outcome is not None

    def record(self, outcome: Outcome) -> None:
        if self._store:
            self._store.add(self._key, outcome)
        self._note(outcome)

    def _note(self, outcome: Outcome) -> None:
        self._outcomes[key := key_of(outcome.tiling)] = outcome
        self.needs_values |= self._can_add_values and self._may_lack_values(outcome)
        if key in self._numbers:
            self.done += 1
            if isinstance(outcome, Trial) and not (
                self.best and self.best.cycles <= outcome.cycles
            ):
                self.best = outcome

    def _may_lack_values(self, outcome: Outcome) -> bool:
        """C++ reads a value that it lacks as 0, which may be why even its default fails."""
        is_fault = type(outcome) is Failure and not outcome.retry
        is_suspect = is_fault and not self.problem.module and outcome.tiling == self._space.default
        return is_suspect or isinstance(outcome, NeedsValues)

    def _verify(self, tiling: Tiling, baseline: Tiling, compares: bool) -> Verdict | Failure:
        try:
            if compares:
                return self._judged.judge(tiling, self._checks, baseline)
            self.problem.run(tiling, self._checks)
        except (KernelError, BadResultError) as error:
            return failure_of(tiling, error)
        return NOT_COMPARED

    def finish(self, compares: bool) -> Exploration | NpuSimError:
        """The fastest tiling that passes its checks wins. If it `compares`, values are one."""
        problem, space, tried = self._whole, self._space, self._tried().values()
        where = f"{problem.name} on {problem.soc.name}"
        trials = [each for each in tried if isinstance(each, Trial)]
        trials.sort(key=lambda each: (each.cycles, each.cores, each.total_buffer_bytes))
        unfit = [each for each in tried if isinstance(each, Unfit)]
        failures = [each for each in tried if not isinstance(each, Trial | Unfit)]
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
        while isinstance(verdict := self._verify(trials[0].tiling, baseline, compares), Failure):
            rejected.append(verdict)
            del trials[0]
            if not trials or len(rejected) == MAX_FAILURES:
                which = f"the {len(rejected)} fastest" if trials else "all"
                return _no_winner(f"{which} trials of {where} fail their checks", rejected[0])
        if any(each.tiling == space.default for each in rejected):
            default = None
        about = problem.name, problem.soc, self._resumed, verdict, problem.inputs
        return Exploration(trials, default, failures, rejected, legal, ruled_out, *about)


def _no_winner(summary: str, first: Failure) -> NoWinnerError:
    return NoWinnerError(
        f"{summary}; with {settings_text(first.tiling) or 'its one'}: {first.reason}"
    )


def _status(stage: str, searches: Sequence[_Search], best: Trial | None) -> Status:
    done, total = sum(each.done for each in searches), sum(each.budget for each in searches)
    return Status(stage, done, total, best)


def _advance(searches: Sequence[_Search], plan: Plan, deadline: float, watch: Watcher) -> None:
    """The searches advance together, which keeps many workers busy."""

    def must_stop() -> bool:
        is_late = time.monotonic() > deadline and all(search.can_stop for search in searches)
        return is_late or any(search.needs_values for search in searches)

    rounds = [search.batches() for search in searches]
    problems, start = [search.problem for search in searches], _status("searching", searches, None)
    with closing(open_workers(problems, plan.workers, plan.scheduler, start.total)) as workers:
        watch(start)
        while not must_stop() and any(search.done < search.budget for search in searches):
            places = [
                (place, number, tiling)
                for number, batches in enumerate(rounds)
                for place, tiling in enumerate(next(batches, []))
            ]
            tasks = [(number, tiling) for _, number, tiling in sorted(places)]
            for number, outcome in workers.run(tasks, must_stop):
                searches[number].record(outcome)
                watch(_status("searching", searches, searches[number].best))


def has_faults(found: Exploration | NpuSimError) -> bool:
    """Whether a winner was rejected, or no trial ran."""
    return (
        bool(found.rejected) if isinstance(found, Exploration) else isinstance(found, KernelError)
    )


def explore_problems(
    problems: Sequence[Problem],
    plan: Plan,
    watch: Watcher = lambda _: None,
    baselines: Sequence[Problem] = (),
) -> list[Exploration | NpuSimError]:
    """A result for each problem, and then for each baseline, of which only the time is wanted.

    One may fail by itself. If a kernel reads a value that trials lack, all start again with values.
    """
    deadline = time.monotonic() + (plan.seconds or math.inf)
    store = None if plan.results is None else Store(plan.results)
    for with_values in (False, True):
        watch(Status("listing tilings", 0, 0, None))
        searches = [_Search(each, with_values, plan, store) for each in (*problems, *baselines)]
        _advance(searches, plan, deadline, watch)
        if not any(search.needs_values for search in searches):
            break
    found: list[Exploration | NpuSimError] = []
    for at, search in enumerate(searches):
        watch(_status("checking the winner", searches, search.best))
        # A baseline's values are worth a check only once some tiling has been rejected.
        found.append(search.finish(compares=at < len(problems) or any(map(has_faults, found))))
    return found


def explore(
    op: OpLike | Launchable | Compiled,
    inputs: Inputs,
    attrs: Mapping[str, Any] | None = None,
    *,
    soc: SocLike,
    exhaustive: bool = False,
    tiling: Mapping[str, Any] | None = None,
    space: Mapping[str, Any] | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    results: str | os.PathLike[str] | None = None,
    cache: Cache = "cold",
    auto_sync: bool = True,
    unregistered: bool = False,
    cores: int | None = None,
    params: Mapping[str, Any] | None = None,
    claim_reserve: bool = False,
) -> Exploration:
    """Finds the fastest tiling of an operator, given as to `run`, or a kernel, as to `launch`.

    `tiling` pins an operator's parameter to a value, or to a list of them. `space` does the same
    for a kernel's keyword parameters, a compiled kernel's defines, and "cores". The search stops
    after `trials` or `seconds`; with neither, after at most a quarter of the legal tilings, or 20.
    Trials run in `workers` processes, by default one for each core, or on the Dask cluster of
    `scheduler`. They are kept in the file `results`, from which a later call carries on.

    The winner is run again with checks on. If inputs are arrays, which are never modified, it is
    compared with the reference, or for a kernel with its default tiling. A project's winner always
    is compared. The result's repr says what was done.

    Raises InputError or ConfigError for bad arguments or if no tiling fits, and KernelError if
    none runs and passes its checks.
    """
    if space is not None and tiling is not None:
        raise InputError("space and tiling both list the values to try; give one of the two")
    listed, chip = tiling if space is None else space, load_soc(soc)
    plan = Plan(exhaustive, listed, trials, seconds, seed, workers, scheduler, results, auto_sync)
    if isinstance(op, Launchable | Compiled) or inspect.isfunction(op):
        from npusim.search.kernels import kernel_problem  # Most do without the C++ front end.

        if attrs:
            raise InputError("a bare kernel has no attributes; give fixed values as params=")
        problem = kernel_problem(op, inputs, listed, chip, cores, params, cache, claim_reserve)
    else:
        if cores is not None or params or claim_reserve:
            raise InputError(
                "cores, params and claim_reserve are for a bare kernel; an operator sets its own, "
                'so pin its parameters, as in tiling={"cores": 8}'
            )
        operator, inputs = find_operator(op)._taking(inputs)
        job = make_job(operator, inputs, attrs, chip, unregistered)
        problem = OperatorProblem.of(operator, job, cache, seed, invents_values=False)
    (found,) = explore_problems([problem], plan)
    if isinstance(found, NpuSimError):
        raise found
    return found
