"""The command as a process: signals, and output that cannot be written.

Nothing slow is imported until the signals are handled.
"""

import gc
import os
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_CLEAN_UP_SECONDS = 1


class _Stopper:
    """Turns each signal into KeyboardInterrupt, so that drafts and child processes are removed."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._deaf_until = 0.0
        for each in _STOPPING:
            if signal.getsignal(each) is not signal.SIG_IGN:  # As under nohup.
                signal.signal(each, self._stop)

    def _stop(self, number: int, frame: object) -> None:
        # `timeout` sends its signal twice, and the second must not cut the clean-up short.
        if time.monotonic() >= self._deaf_until:
            self._deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            self.received = signal.Signals(number)
            raise KeyboardInterrupt


def _leave(message: str, status: int) -> NoReturn:
    """Output that is still buffered is dropped, or Python would complain of it as it exits."""
    with suppress(OSError):
        if message:
            print(message, file=sys.stderr, flush=True)
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.exit(status)


def _run() -> None:
    from npusim.cli.app import dispatch

    gc.freeze()  # The collector need not walk all that was imported, again and again.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")  # Not every terminal has the characters of the charts.
    try:
        dispatch(sys.argv[1:])
    finally:
        if sys.stdout:
            sys.stdout.flush()


def main(arguments: list[str] | None = None) -> None:
    """With arguments, it runs in another program, whose signals and streams it leaves alone."""
    if arguments is not None:
        from npusim.cli.app import dispatch

        return dispatch(arguments)
    stopper = _Stopper()
    try:
        return _run()
    except BaseException as error:  # An interrupted import, or Typer, may raise another kind.
        if stopper.received:
            _leave(f"npusim: stopped by {stopper.received.name}", 128 + stopper.received)
        if isinstance(error, BrokenPipeError):  # The reader has all that it wants.
            _leave("", 1)
        if isinstance(error, OSError) and error.strerror:
            place = ascii(error.filename) if error.filename else "input or output failed"
            _leave(f"error: {place}: {error.strerror}", 2)
        raise
