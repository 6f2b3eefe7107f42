"""Runs searches: lists the space, simulates batch after batch, and checks the winner."""

import math
import numbers
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import msgspec

from npusim.base import limits
from npusim.base.errors import InputError, KernelError, NpuSimError
from npusim.base.tensors import TensorSpec
from npusim.base.text import settings_text
from npusim.ops.definition import Operator
from npusim.ops.job import Job
from npusim.ops.problems import Inputs, make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.ops.running import has_values, with_cache
from npusim.ops.samples import with_random_values, without_values
from npusim.runtime.caching import Cache
from npusim.runtime.checking import Checks
from npusim.search.records import Exploration, Failure, Outcome, Tiling, TilingKey, Trial, key_of
from npusim.search.space import list_space
from npusim.search.store import Store
from npusim.search.strategy import Strategy, has_done_enough, usual_trials
from npusim.search.trials import Problem, verify, with_needed_values
from npusim.search.user_code import fingerprint
from npusim.search.workers import open_workers
from npusim.soc import SocLike, load_soc

MAX_FAILURES = 20
MOST_INVENTED_BYTES = 64 << 20  # Keeps the winner's check to seconds.


class NoWinnerError(KernelError):
    """Every tiling that was tried failed. Its one argument says how."""

    def __init__(self, message: str) -> None:
        super().__init__()
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Plan:
    """How to search. The fields are the arguments of `explore`.

    If it `invents_values`, the winner of a small problem of shapes is checked on random ones.
    """

    exhaustive: bool = False
    tiling: Mapping[str, Any] | None = None
    trials: int | None = None
    seconds: float | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    results: str | os.PathLike[str] | None = None
    cache: Cache = "cold"
    auto_sync: bool = True
    invents_values: bool = False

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


def _for_timing(op: Operator, job: Job) -> Job:
    """Without the values, and without the notes on the chip's figures: neither affects time."""
    given = [
        spec if each is None else each for spec, each in zip(job.inputs, job.arrays, strict=True)
    ]
    kept = without_values(op, dict(zip(op._definition.inputs, given, strict=True))).values()
    arrays = [None if isinstance(each, TensorSpec) else each for each in kept]
    return replace(job, arrays=arrays, soc=msgspec.structs.replace(job.soc, origins={}))


class _Search:
    """One problem's search: what is known so far, and what to try next."""

    def __init__(self, op: Operator, job: Job, plan: Plan, store: Store | None) -> None:
        nbytes = sum(spec.nbytes for spec in (*job.inputs, *job.outputs))
        if has_values(job):
            limits.check_value_bytes(nbytes)
        job, self._checks = with_cache(op, job, plan.cache), Checks(auto_sync=plan.auto_sync)
        self.problem = Problem(op, _for_timing(op, job))
        if op._is_compiled:
            job = with_random_values(op, job, plan.seed)
            self.problem = with_needed_values(self.problem, job)
        elif plan.invents_values and op._has_reference and nbytes <= MOST_INVENTED_BYTES:
            job = with_random_values(op, job, seed=0)  # As `npusim run` does.
        self._job, self._seed, self._store = job, plan.seed, store
        self._key = fingerprint(self.problem) if store else ""
        self._space = list_space(op, self.problem.job, plan.tiling)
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
        if key in self._numbers:
            self.done += 1
            if isinstance(outcome, Trial) and not (
                self.best and self.best.cycles <= outcome.cycles
            ):
                self.best = outcome

    def finish(self) -> Exploration | NpuSimError:
        """The fastest tiling that passes its checks wins."""
        op, space, tried = self.problem.op, self._space, self._tried().values()
        where = f"{op.name} on {self._job.soc.name}"
        if not space.tilings:
            reasons = "; ".join(f"{reason} ({count})" for reason, count in space.ruled_out.items())
            return InputError(f"no tiling of {where} is legal: {reasons}")
        failures = [each for each in tried if isinstance(each, Failure)]
        trials = [each for each in tried if isinstance(each, Trial)]
        trials.sort(key=lambda each: (each.cycles, each.cores, each.total_buffer_bytes))
        if not trials:
            return _no_winner(f"every trial of {where} failed", failures[0])
        rejected: list[Failure] = []
        while failure := verify(
            self.problem._replace(job=self._job), trials[0].tiling, self._checks
        ):
            rejected.append(failure)
            del trials[0]
            if not trials or len(rejected) == MAX_FAILURES:
                which = f"the {len(rejected)} fastest" if trials else "all"
                return _no_winner(f"{which} trials of {where} fail their checks", rejected[0])
        default = None if space.default is None else self._outcomes.get(key_of(space.default))
        if any(each.tiling == space.default for each in rejected):
            default = None
        return Exploration(
            trials,
            default if isinstance(default, Trial) else None,
            failures,
            rejected,
            len(space.tilings),
            space.ruled_out,
            op.name,
            self._job,
            self._resumed,
            "the reference" if op._has_reference else "those of the default tiling",
        )


def _no_winner(summary: str, first: Failure) -> NoWinnerError:
    return NoWinnerError(
        f"{summary}; with {settings_text(first.tiling) or 'its one'}: {first.reason}"
    )


def explore_jobs(
    op: Operator, jobs: Sequence[Job], plan: Plan, watch: Watcher = lambda _: None
) -> list[Exploration | NpuSimError]:
    """The searches advance together, which keeps many workers busy. One may fail by itself."""
    deadline = time.monotonic() + (plan.seconds or math.inf)
    store = None if plan.results is None else Store(plan.results)
    watch(Status("listing tilings", 0, 0, None))
    searches = [_Search(op, job, plan, store) for job in jobs]

    def total() -> int:
        return sum(search.budget for search in searches)

    def report(stage: str, best: Trial | None) -> None:
        watch(Status(stage, sum(search.done for search in searches), total(), best))

    def is_late() -> bool:
        return time.monotonic() > deadline and all(search.can_stop for search in searches)

    rounds = [search.batches() for search in searches]
    problems = [search.problem for search in searches]
    with closing(open_workers(problems, plan.workers, plan.scheduler, total())) as workers:
        report("searching", None)
        while not is_late() and any(search.done < search.budget for search in searches):
            places = [
                (place, number, tiling)
                for number, batches in enumerate(rounds)
                for place, tiling in enumerate(next(batches, []))
            ]
            tasks = [(number, tiling) for _, number, tiling in sorted(places)]
            for number, outcome in workers.run(tasks, is_late):
                searches[number].record(outcome)
                report("searching", searches[number].best)
    found = []
    for search in searches:
        report("checking the winner", search.best)
        found.append(search.finish())
    return found


def explore(
    op: OpLike,
    inputs: Inputs,
    attrs: Mapping[str, Any] | None = None,
    *,
    soc: SocLike,
    exhaustive: bool = False,
    tiling: Mapping[str, Any] | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    results: str | os.PathLike[str] | None = None,
    cache: Cache = "cold",
    auto_sync: bool = True,
    unregistered: bool = False,
) -> Exploration:
    """Finds an operator's fastest tiling. The first arguments are those of `run`.

    `tiling` pins a parameter to a value, or to a list of them. The search stops after `trials` or
    `seconds`; with neither, after at most a quarter of the legal tilings, or 20.
    Trials run in `workers` processes, by default one for each core, or on the Dask cluster of
    `scheduler`. They are kept in the file `results`, from which a later call carries on.

    The winner is run again with checks on, and compared with the reference if inputs are arrays. A
    project's winner always is, and with no reference it is held to the project's own tiling.

    Raises InputError or ConfigError for bad arguments or if no tiling fits, and KernelError if
    none runs and passes its checks.
    """
    plan = Plan(
        exhaustive, tiling, trials, seconds, seed, workers, scheduler, results, cache, auto_sync
    )
    operator, inputs = find_operator(op)._taking(inputs)
    job = make_job(operator, inputs, attrs, load_soc(soc), unregistered)
    (found,) = explore_jobs(operator, [job], plan)
    if isinstance(found, NpuSimError):
        raise found
    return found
