"""The pool of local processes that searches and validations run in."""

import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

_POLL_SECONDS = 0.2
_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

Stop: TypeAlias = Callable[[], bool]


def pool_size(workers: int | None, calls: int) -> int:
    """By default a process for each core that this one may use, and never more than the calls."""
    if workers == 1 or calls <= 1:
        return 1
    import loky

    return min(workers or loky.cpu_count(), calls)


def completed(
    submitted: Mapping[futures.Future[_Result], _Key], stop: Stop
) -> Iterator[tuple[_Key, futures.Future[_Result]]]:
    """Each future as it finishes, until `stop` says so."""
    finished: queue.SimpleQueue[futures.Future[_Result]] = queue.SimpleQueue()
    pending = dict(submitted)
    for future in submitted:
        future.add_done_callback(finished.put)
    while pending and not stop():
        try:
            future = finished.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        yield pending.pop(future), future


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """A process that starts here inherits the mask, so Ctrl-C cannot catch it half started."""
    if os.name != "posix":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Its first start clears the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve_while_alive(parent: int) -> None:
    """Ctrl-C is for the parent to handle, and a parent that is killed leaves no worker behind."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class ProcessPool:
    """loky's processes, unlike multiprocessing's, neither fork nor run the caller's script."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._executor: Any = None

    def run(
        self,
        function: Callable[..., _Result],
        calls: Mapping[_Key, tuple[Any, ...]],
        stop: Stop = lambda: False,
    ) -> Iterator[tuple[_Key, _Result | None]]:
        """Yields each call's result as it comes, or None if the call kills its process.

        A death breaks the whole pool, so the calls that it took along are tried again one by one.
        """
        unfinished = dict(calls)
        suspects: list[_Key] = []
        while unfinished and not stop():
            alone = suspects[:1]
            del suspects[:1]
            try:
                batch = {key: unfinished[key] for key in alone or unfinished}
                for key, future in completed(self._submit(function, batch), stop):
                    yield key, future.result()
                    del unfinished[key]
            except futures.BrokenExecutor:
                self.close()
                if alone:
                    yield alone[0], None
                    del unfinished[alone[0]]
                else:
                    suspects = list(unfinished)[: self._size]

    def _submit(
        self, function: Callable[..., _Result], calls: Mapping[_Key, tuple[Any, ...]]
    ) -> dict[futures.Future[_Result], _Key]:
        import loky

        self._executor = self._executor or loky.ProcessPoolExecutor(
            self._size,
            initializer=_serve_while_alive,
            initargs=(os.getpid(),),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
        with _interrupts_deferred():
            return {self._executor.submit(function, *call): key for key, call in calls.items()}

    def close(self) -> None:
        """Abandons what is still running."""
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None
