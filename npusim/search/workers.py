"""Where trials run: in this process, in a pool of local ones, or on a Dask cluster."""

import functools
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any, TypeAlias

from npusim.base.errors import InputError
from npusim.search.records import Failure, Outcome, Tiling
from npusim.search.trials import Problem, simulate
from npusim.search.user_code import pack, simulator_version

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
_POLL_SECONDS = 0.2
_LOST = "the worker process died while it ran this tiling"

Task: TypeAlias = tuple[int, Tiling]
"""The number of a problem, and a tiling for it."""

Outcomes: TypeAlias = Iterator[tuple[int, Outcome]]
Stop: TypeAlias = Callable[[], bool]


class Workers:
    """Runs trials one after another, in this process."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._problems = problems

    def run(self, tasks: Sequence[Task], stop: Stop) -> Outcomes:
        """Yields each outcome as it comes, with its problem's number, until `stop` says so."""
        for number, tiling in tasks:
            if stop():
                return
            yield number, simulate(self._problems[number], tiling)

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


def _simulate_packed(packed: bytes, version: str, tiling: Tiling) -> Outcome:
    return simulate(_unpack(packed, version), tiling)


class _Elsewhere(Workers):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self._packed = list(map(pack, problems))

    def _completed(
        self, executor: futures.Executor, tasks: Sequence[Task], stop: Stop
    ) -> Iterator[tuple[Task, futures.Future[Outcome]]]:
        finished: queue.SimpleQueue[futures.Future[Outcome]] = queue.SimpleQueue()
        pending = {}
        for number, tiling in tasks:
            arguments = self._packed[number], simulator_version(), tiling
            future = executor.submit(_simulate_packed, *arguments)
            future.add_done_callback(finished.put)
            pending[future] = number, tiling
        while pending and not stop():
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            yield pending.pop(future), future


def _serve_while_alive(parent: int) -> None:
    """Ctrl-C is for the parent to handle, and a parent that is killed leaves no worker behind."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Pool(_Elsewhere):
    """loky's processes, unlike multiprocessing's, neither fork nor run the caller's script."""

    def __init__(self, problems: Sequence[Problem], size: int) -> None:
        super().__init__(problems)
        self._size = size
        self._executor: Any = None

    def run(self, tasks: Sequence[Task], stop: Stop, last_try: bool = False) -> Outcomes:
        """A death breaks the whole pool, so the trials that it took along are run one by one."""
        import loky

        unfinished = list(tasks)
        while unfinished and not stop():
            self._executor = self._executor or loky.ProcessPoolExecutor(
                self._size,
                initializer=_serve_while_alive,
                initargs=(os.getpid(),),
                env={"OPENBLAS_NUM_THREADS": "1"},
            )
            try:
                for task, future in self._completed(self._executor, unfinished, stop):
                    yield task[0], future.result()
                    unfinished.remove(task)
            except futures.BrokenExecutor:
                self.close()
                if last_try:
                    yield tasks[0][0], Failure(tasks[0][1], _LOST, retry=True)
                    return
                suspects, unfinished = unfinished[: self._size], unfinished[self._size :]
                for task in suspects:
                    yield from self.run([task], stop, last_try=True)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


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
            for (number, tiling), future in self._completed(executor, tasks, stop_or_give_up):
                if isinstance(future.exception(), KilledWorker):
                    yield number, Failure(tiling, _LOST, retry=True)
                else:
                    yield number, future.result()
        except (OSError, futures.CancelledError, ClosedClientError):
            raise InputError(gone) from None

    def close(self) -> None:
        self._client.close()


def open_workers(
    problems: Sequence[Problem], workers: int | None, scheduler: str | None, most_trials: int
) -> Workers:
    if scheduler is not None:
        return Cluster(problems, scheduler)
    if workers != 1 and most_trials > 1:
        import loky

        if (size := min(workers or loky.cpu_count(), most_trials)) > 1:
            return Pool(problems, size)
    return Workers(problems)
