"""Runs searches: lists the space, simulates batch after batch, and checks the winner."""

import inspect
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from npusim.base.errors import InputError, KernelError, NpuSimError
from npusim.ops.problems import Inputs, make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.runtime.caching import Cache
from npusim.runtime.executing import Compiled, Launchable
from npusim.search.operators import OperatorProblem
from npusim.search.plan import Plan
from npusim.search.problem import Problem
from npusim.search.records import (
    Exploration,
    Trial,
)
from npusim.search.search import Batch, Search
from npusim.search.store import Store
from npusim.search.workers import open_workers
from npusim.soc import SocLike, load_soc


class Status(NamedTuple):
    """How far the searches are. `best` belongs to the one that moved last."""

    stage: str
    done: int
    total: int
    best: Trial | None


Watcher: TypeAlias = Callable[[Status], None]


def _status(stage: str, searches: Sequence[Search], best: Trial | None) -> Status:
    done, total = sum(each.done for each in searches), sum(each.budget for each in searches)
    return Status(stage, done, total, best)


def _advance(searches: Sequence[Search], plan: Plan, deadline: float, watch: Watcher) -> None:
    """The searches advance together, which keeps many workers busy."""

    def lacks_values() -> bool:
        return any(search.needs_values for search in searches)

    def must_stop() -> bool:
        is_late = time.monotonic() > deadline and all(search.can_stop for search in searches)
        return is_late or lacks_values()

    def run(stage: str, rounds: Sequence[Iterator[Batch]], stop: Callable[[], bool]) -> None:
        while not stop():
            batches = [next(each, None) for each in rounds]
            if all(batch is None for batch in batches):
                return
            places = [
                (place, number, *trial)
                for number, batch in enumerate(batches)
                for place, trial in enumerate(batch or ())
            ]
            for number, outcome in workers.run([each[1:] for each in sorted(places)], stop):
                searches[number].record(outcome)
                watch(_status(stage, searches, searches[number].best))

    problems, start = [search.problem for search in searches], _status("searching", searches, None)
    with closing(open_workers(problems, plan.workers, plan.scheduler, start.total)) as workers:
        watch(start)
        run("searching", [search.batches() for search in searches], must_stop)
        run("confirming", [search.confirmations() for search in searches], lacks_values)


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
        searches = [Search(each, with_values, plan, store) for each in (*problems, *baselines)]
        _advance(searches, plan, deadline, watch)
        if not any(search.needs_values for search in searches):
            break
    found: list[Exploration | NpuSimError] = []
    for at, search in enumerate(searches):
        watch(_status("checking the winner", searches, search.best))
        # A baseline's values are worth a check only once some tiling has been rejected.
        found.append(search.finish(compares=at < len(problems) or any(map(has_faults, found))))
    if any(search.outranked and has_faults(x) for search, x in zip(searches, found, strict=True)):
        # They lost to a tiling that has turned out to be wrong.
        return explore_problems(problems, replace(plan, drops_by_bound=False), watch, baselines)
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
