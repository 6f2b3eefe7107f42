"""Faults in a kernel, as data and as text."""

import linecache
from collections.abc import Hashable, Iterable, Iterator
from enum import StrEnum
from itertools import groupby, starmap
from pathlib import Path

import msgspec

EVENT_IDS = "event ids"


class Kind(StrEnum):
    """What a finding is about. `docs/findings.md` has an example of each."""

    RACE = "race"
    CACHE_LINE = "cache-line"
    DEADLOCK = "deadlock"
    FLAG = "flag"
    QUEUE = "queue"
    OVERFLOW = "overflow"
    ALIGNMENT = "alignment"
    RANGE = "range"
    OVERLAP = "overlap"
    UNDEFINED = "undefined"
    UNWRITTEN = "unwritten"
    UNSUPPORTED = "unsupported"
    OPERAND = "operand"
    UNKNOWN = "unknown-value"
    LIMIT = "limit"
    ASSERTION = "assertion"
    CRASH = "crash"
    TRAP = "trap"
    # These are only ever warnings.
    OVERWRITTEN = "overwritten"
    INPUT_WRITTEN = "input-written"
    APPROXIMATE = "approximate"


class Location(msgspec.Struct, frozen=True):
    """A line of a kernel, and what happened there. `callers` led to it, innermost first."""

    file: str
    line: int
    source: str
    label: str = ""
    callers: tuple["Location", ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def excerpt(self) -> str:
        heading = f"  --> {self}  {self.label}".rstrip()
        lines = [heading, f"  {self.line:>5} | {self.source}"] if self.source else [heading]
        for caller, repeats in groupby(self.callers):
            times = f" ({count} times)" if (count := len([*repeats])) > 1 else ""
            lines.append(f"      called from {caller}{times}  {caller.source}".rstrip())
        return "\n".join(lines)


class Finding(msgspec.Struct, frozen=True):
    """One fault, however often it recurs. `elements` holds the first and last index.

    `exhausted` names what a core has too little of: a memory, or EVENT_IDS.
    """

    kind: Kind
    message: str
    locations: tuple[Location, ...] = ()
    fix: str = ""
    count: int = 1
    buffer: str | None = None
    elements: tuple[int, int] | None = None
    cores: tuple[str, ...] = ()
    pipes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    exhausted: str | None = None

    def __str__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        lines = [f"{self.kind}: {self.message}{times}"]
        lines += [at.excerpt() for at in self.locations]
        lines += [f"  {note}" for note in self.notes]
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)


class Tally:
    """Findings in the order of their discovery. The same one again only adds to its count."""

    def __init__(self) -> None:
        self._noted: dict[Hashable, Finding] = {}

    def add(self, finding: Finding) -> None:
        places = tuple((str(each), each.callers) for each in finding.locations)
        # One line can use several unsupported things, and each must be named.
        named = finding.message if finding.kind is Kind.UNSUPPORTED else ""
        key = finding.kind, finding.buffer, finding.pipes, finding.fix, places, named
        if first := self._noted.get(key):
            finding = msgspec.structs.replace(first, count=first.count + finding.count)
        self._noted[key] = finding

    def update(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.add(finding)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._noted.values())


def short_path(file: str) -> str:
    """The path from the working directory, if the file is below it."""
    path, here = Path(file), Path.cwd()
    return path.relative_to(here).as_posix() if path.is_relative_to(here) else file


def locate(
    file: str, line: int, label: str = "", callers: Iterable[tuple[str, int]] = ()
) -> Location:
    source, outer = linecache.getline(file, line).strip(), tuple(starmap(locate, callers))
    return Location(short_path(file), line, source, label, outer)


def element_range(first: int, last: int) -> str:
    return f"element {first}" if first == last else f"elements {first} to {last}"
