"""Says how and where a C++ program died."""

import signal
from collections.abc import Sequence

from npusim.ascendc.quoting import quotable
from npusim.ascendc.stacks import Line
from npusim.base import limits
from npusim.base.errors import MOST_CALLERS, KernelError
from npusim.base.findings import Finding, Kind, Location, locate

_CAUSES = {
    "SIGSEGV": "an access through a bad pointer, or a stack overflow",
    "SIGBUS": "an access through a bad pointer",
    "SIGFPE": "an integer division by zero",
    "SIGILL": "a trap, or a function that ends without returning its value",
    "SIGTRAP": "a trap, or a function that ends without returning its value",
    "SIGABRT": "abort(), a failed assertion, or an exception that nothing caught",
    "SIGKILL": "perhaps this machine ran out of memory",
}


def ended(who: str, status: int, places: Sequence[Location]) -> KernelError:
    """`status` is an exit status, or minus a signal's number."""
    if status == -signal.SIGPROF:
        message = (
            f"{who} has run for {limits.SILENT_SECONDS.value} s without a call, and may never end"
        )
        fix = f"check the loop round this line; {limits.SILENT_SECONDS.advice}"
        return KernelError(Finding(Kind.LIMIT, message, tuple(places), fix))
    if status >= 0:
        message = f"{who} ended the program, with status {status}"
    else:
        name = {int(each): each.name for each in signal.Signals}.get(-status, f"signal {-status}")
        message = f"{who} was stopped by {name}" + (f": {_CAUSES[name]}" if name in _CAUSES else "")
    return KernelError(Finding(Kind.CRASH, message, tuple(places)))


def place_of(lines: Sequence[Line], in_kernel: bool) -> Location | None:
    """From the user's lines on the stack. A kernel's last is what rewriting.py wraps it in."""
    if not lines:
        return None
    (file, line), *callers = [(quotable(file), line) for file, line in lines]
    return locate(file, line, "it was here", callers[: -1 if in_kernel else None][:MOST_CALLERS])
