"""Says how and where a C++ program died."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from npusim.ascendc.diagnostics import is_users
from npusim.ascendc.quoting import quote
from npusim.base import limits
from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind, Location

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


def users_line(executable: Path, addresses: Sequence[int]) -> Location | None:
    """The innermost of these calls that is in the user's code, if binutils are there to say."""
    if not (tool := shutil.which("addr2line")):
        return None
    asked = [hex(address) for address in addresses if address >= 0]
    done = subprocess.run(
        [tool, "-e", executable, *asked], stdin=subprocess.DEVNULL, capture_output=True
    )
    for file, line in re.findall(r"^(.+):([1-9]\d*)", os.fsdecode(done.stdout), re.MULTILINE):
        if is_users(file):
            return quote(file, int(line), "it was here")
    return None
