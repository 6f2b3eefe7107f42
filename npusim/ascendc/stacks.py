"""Turns the addresses of a C++ program's calls into the user's lines, if binutils are there."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from npusim.ascendc.diagnostics import is_users

SEPARATOR = "\x1f"  # Before each address in a site's text, as runtime/stacks.cpp writes it.
_KEPT_PROGRAMS = 64

Line = tuple[str, int]


@lru_cache(maxsize=_KEPT_PROGRAMS)
def _known_lines(executable: Path, modified_ns: int) -> dict[int, list[Line]]:
    """Lasts from one launch to the next, so that most need no addr2line."""
    return {}


class Lines:
    """Addresses come one by one as the kernel runs, so one addr2line stays to answer them all."""

    def __init__(self, executable: Path) -> None:
        self._executable, self._is_users = executable, cache(is_users)
        self._known = _known_lines(executable, executable.stat().st_mtime_ns)
        self._tool: subprocess.Popen[bytes] | None = None

    def of(self, addresses: Iterable[int]) -> list[Line]:
        """Those in the user's code. A call in an inlined function has several, innermost first."""
        addresses = [each for each in addresses if 0 < each < 1 << 63]
        for address in addresses:
            if address not in self._known:
                self._known[address] = self._ask(address)
        return [line for address in addresses for line in self._known[address]]

    def close(self) -> None:
        if tool := self._tool:
            self._tool = None
            with tool:
                tool.kill()

    def _ask(self, address: int) -> list[Line]:
        if not self._tool:
            if not (path := shutil.which("addr2line")):
                return []
            pipe, command = subprocess.PIPE, [path, "-a", "-i", "-e", str(self._executable)]
            self._tool = subprocess.Popen(
                command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            )
        assert self._tool.stdin
        assert self._tool.stdout
        answer = b""
        try:
            self._tool.stdin.write(b"%#x\n0\n" % address)  # The answer for 0 marks the end.
        except BrokenPipeError:
            return []
        while not re.search(rb"\n0x0+\n.*\n", answer) and (more := self._tool.stdout.read(1 << 16)):
            answer += more
        found = re.findall(r"^(.+):([1-9]\d*)", os.fsdecode(answer), re.MULTILINE)
        return [(file, int(line)) for file, line in found if self._is_users(file)]
