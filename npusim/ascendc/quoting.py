"""Lets findings and traces quote C++ sources."""

import linecache
import os
from contextlib import suppress

from npusim.base.findings import Location, locate


def quotable(file: str) -> str:
    """Reads a source as it is now, and returns the name to quote it by.

    Left to itself, `linecache` reads as Python does, and has nothing of a file with GBK comments.
    """
    name = os.path.normpath(file)
    with suppress(OSError), open(name, encoding="utf-8-sig", errors="replace") as text:  # noqa: PTH123
        linecache.cache[name] = 0, None, text.readlines(), name
    return name


def quote(file: str, line: int, label: str = "") -> Location:
    return locate(quotable(file), line, label)
