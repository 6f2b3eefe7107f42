"""Where trials run: in this process, in a pool of local ones, or on a Dask cluster."""

import functools
import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any, TypeAlias

from npusim.base.errors import InputError
from npusim.base.processes import ProcessPool, Stop, completed, pool_size
from npusim.search.problem import Problem
from npusim.search.records import Failure, Outcome, Tiling
from npusim.search.trials import simulate
from npusim.search.user_code import pack, simulator_version

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
_LOST = "the worker process died while it ran this tiling"

Task: TypeAlias = tuple[int, Tiling, float | None]
"""The number of a problem, a tiling for it, and the cycles of its rival, as for `simulate`."""

Outcomes: TypeAlias = Iterator[tuple[int, Outcome]]


class Workers:
    """Runs trials one after another, in this process."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._problems = problems

    def run(self, tasks: Sequence[Task], stop: Stop) -> Outcomes:
        """Yields each outcome as it comes, with its problem's number, until `stop` says so."""
        for number, tiling, rival_cycles in tasks:
            if stop():
                return
            yield number, simulate(self._problems[number], tiling, rival_cycles)

    def close(self) -> None:
        """Abandons what is still running."""


@functools.lru_cache(maxsize=32)
def _unpack(packed: bytes, version: str) -> Problem:
    if version != simulator_version():
        raise InputError(
            f"a worker has npusim {simulator_version()}, but this is {version}; "
            "install the same one everywhere, and restart the workers"
        )
    try:
        problem: Problem = pickle.loads(packed)
    except Exception as error:
        raise InputError(f"a worker cannot load the operator: {error}") from None
    return problem


def _simulate_packed(packed: bytes, version: str, *trial: Any) -> Outcome:
    return simulate(_unpack(packed, version), *trial)


class _Elsewhere(Workers):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self._packed = list(map(pack, problems))

    def _calls(self, tasks: Sequence[Task]) -> dict[int, tuple[Any, ...]]:
        """The arguments of `_simulate_packed`, by each task's position."""
        return {
            at: (self._packed[number], simulator_version(), *trial)
            for at, (number, *trial) in enumerate(tasks)
        }


def _outcome(task: Task, outcome: Outcome | None) -> tuple[int, Outcome]:
    number, tiling, _ = task
    return number, outcome or Failure(tiling, _LOST, retry=True)


class Pool(_Elsewhere):
    def __init__(self, problems: Sequence[Problem], size: int) -> None:
        super().__init__(problems)
        self._pool = ProcessPool(size)

    def run(self, tasks: Sequence[Task], stop: Stop) -> Outcomes:
        for at, outcome in self._pool.run(_simulate_packed, self._calls(tasks), stop):
            yield _outcome(tasks[at], outcome)

    def close(self) -> None:
        self._pool.close()


class Cluster(_Elsewhere):
    """Dask itself moves the trials of a lost worker to the others."""

    def __init__(self, problems: Sequence[Problem], address: str) -> None:
        super().__init__(problems)
        try:
            import distributed
        except ImportError:
            raise InputError("a scheduler needs Dask: pip install 'npusim[dask]'") from None
        self._address = address
        try:
            self._client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def run(self, tasks: Sequence[Task], stop: Stop) -> Outcomes:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        gone = f"lost the Dask scheduler at {self._address}"
        staffed_at = asked_at = time.monotonic()

        def stop_or_give_up() -> bool:
            nonlocal staffed_at, asked_at
            if time.monotonic() - asked_at > 1:
                asked_at = time.monotonic()
                if self._client.status != "running":
                    raise InputError(gone)
                if self._client.nthreads():
                    staffed_at = asked_at
                elif asked_at - staffed_at > NO_WORKER_SECONDS:
                    raise InputError(
                        f"the Dask scheduler has had no worker for {NO_WORKER_SECONDS} s; "
                        f"start one with: dask worker {self._address}"
                    )
            return stop()

        try:
            executor = self._client.get_executor(pure=False)
            calls = self._calls(tasks).items()
            submitted = {executor.submit(_simulate_packed, *call): at for at, call in calls}
            for at, future in completed(submitted, stop_or_give_up):
                is_lost = isinstance(future.exception(), KilledWorker)
                yield _outcome(tasks[at], None if is_lost else future.result())
        except (OSError, futures.CancelledError, ClosedClientError):
            raise InputError(gone) from None

    def close(self) -> None:
        self._client.close()


def open_workers(
    problems: Sequence[Problem], workers: int | None, scheduler: str | None, most_trials: int
) -> Workers:
    if scheduler is not None:
        return Cluster(problems, scheduler)
    size = pool_size(workers, most_trials)
    return Pool(problems, size) if size > 1 else Workers(problems)
