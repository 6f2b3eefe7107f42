"""Calls a project's host code. Each call is a process, so a crash is only an error."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from npusim.ascendc import crashes
from npusim.ascendc.child import Child, figures
from npusim.ascendc.diagnostics import is_users
from npusim.ascendc.driver import Driver
from npusim.ascendc.signatures import CType
from npusim.base.errors import InputError, KernelError
from npusim.base.findings import short_path
from npusim.projects.definition import Definition
from npusim.projects.requests import Node
from npusim.soc import Soc

_INVALID_KEY = 2**64 - 1
_SHOWN_LINES = 12
_LEVELS = {"D": "debug", "I": "info", "W": "warning", "E": "error"}


class Reply(Struct, kw_only=True):
    status: int = 0


class Contents(Reply):
    """`structs` are the kinds of tiling data, each with the name that it is registered under."""

    definitions: list[Definition]
    structs: list[tuple[str, CType]]


class Inferred(Reply):
    """Each output's shape, or None if the function left it alone, and its dtype."""

    outputs: list[tuple[list[int] | None, str]]


class Tiled(Reply):
    """`data` is in hexadecimal. `struct` is its type, if the function has let that be seen."""

    blocks: int
    key: int
    workspace_bytes: int
    data: str
    structs: list[tuple[str, CType]]
    struct: CType | None = None


_Reply = TypeVar("_Reply", bound=Reply)


class _Line(NamedTuple):
    """Of the log. One that was printed has no level."""

    level: str
    text: str


class Host:
    def __init__(self, executable: Path, folder: Path) -> None:
        self._executable, self._folder = executable, folder
        self._replies: dict[tuple[str, bytes, bytes], Any] = {}

    def contents(self, soc: Soc) -> Contents:
        who = f"the host code of {short_path(str(self._folder))}"
        return self._call("definition", b"", soc, Contents, who)

    def shapes(self, node: Node, soc: Soc) -> Inferred:
        return self._call("shapes", node.encoded(), soc, Inferred, "its shape inference")

    def dtypes(self, node: Node, soc: Soc) -> Inferred:
        return self._call("dtypes", node.encoded(), soc, Inferred, "its dtype inference")

    def tiling(self, node: Node, soc: Soc) -> Tiled:
        who = f"the tiling function of {node.name}"
        return self._call("tiling", node.encoded(), soc, Tiled, who)

    def _call(self, step: str, request: bytes, soc: Soc, kind: type[_Reply], who: str) -> _Reply:
        key = step, request, figures(soc)
        if key not in self._replies:
            text, log = self._run(step, request, soc, who)
            reply = msgspec.json.decode(text, type=kind, strict=False)
            if reply.status:
                raise InputError(f"{who} failed{_excerpt(log) or ', and logged nothing'}")
            if isinstance(reply, Tiled) and reply.key == _INVALID_KEY:
                raise InputError(f"{who} set an invalid tiling key{_excerpt(log)}")
            sys.stdout.write("".join(each.text for each in log if not each.level))
            self._replies[key] = reply
        answer: _Reply = self._replies[key]
        return answer

    def _run(self, step: str, request: bytes, soc: Soc, who: str) -> tuple[str, list[_Line]]:
        with tempfile.TemporaryDirectory(prefix="npusim") as scratch:
            asked, reply, log = files = [Path(scratch, name) for name in ("in", "out", "log")]
            for file in files:
                file.write_bytes(request * (file is asked))
            try:
                with Child(self._executable, [step, *map(str, files)], soc) as child:
                    if Driver(child, soc, who, who).next_request():
                        raise InputError(f"{who} uses the device, which only a kernel can")
                    if child.wait() or not reply.stat().st_size:
                        raise crashes.ended(who, child.wait(), ())
            except KernelError as error:
                first = error.findings[0]
                message = first.message + _excerpt(list(_lines(log)))
                raise KernelError(msgspec.structs.replace(first, message=message)) from None
            return reply.read_text("utf-8", "replace"), list(_lines(log))


def _lines(log: Path) -> Iterator[_Line]:
    for part in filter(None, log.read_text("utf-8", "replace").split("\x1e")):
        match part.split("\x1f", 3):
            case [level, file, line, text] if level in _LEVELS:
                place = f"{short_path(os.path.normpath(file))}:{line}: " * is_users(file)
                yield _Line(level, f"{place}{_LEVELS[level]}: {text}")
            case _:
                yield _Line("", part)


def _excerpt(log: list[_Line]) -> str:
    """Debugging lines are shown only if there is no other."""
    telling = [each for each in log if each.level not in ("D", "I")] or log
    lines = [line for each in telling for line in each.text.splitlines() if line.strip()]
    shown = "".join(f"\n  {line}" for line in lines[-_SHOWN_LINES:])
    return f"; it logged:{shown}" if shown else ""
