"""The record of one launch, or of several."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from npusim.base.dtypes import Array
from npusim.base.findings import Finding
from npusim.trace import storage
from npusim.trace.analysis.joined import JoinedStudy
from npusim.trace.analysis.overview import Analysis, analyse
from npusim.trace.analysis.study import Study
from npusim.trace.columns import Columns, Tables
from npusim.trace.export.targets import export
from npusim.trace.header import Header
from npusim.trace.launches import join, split


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """`leases` has a line for each use of a queue slot: buffer, first row, and last row."""

    header: Header
    columns: Columns
    leases: Array

    def __len__(self) -> int:
        return len(self.columns.operation)

    def __repr__(self) -> str:
        return f"<Trace of {self.header.name} on {self.header.chip.name}, {self._time}>"

    @property
    def _time(self) -> str:
        return f"{'an estimated ' * self.header.is_projected}{self.cycles} cycles"

    @property
    def cycles(self) -> int:
        """For an estimate those of the whole run, of which the rows are only a part."""
        return self.header.whole_cycles

    @property
    def time_us(self) -> float:
        return self.cycles / self.header.chip.clock_mhz

    @property
    def findings(self) -> list[Finding]:
        return self.header.findings

    @property
    def warnings(self) -> list[Finding]:
        return self.header.warnings

    @cached_property
    def launches(self) -> list["Trace"]:
        """A trace of each launch alone, with its times from its own start."""
        return [Trace(*each) for each in split(self._tables)]

    def analyse(self) -> Analysis:
        """Where the time went, and what to change."""
        return analyse(self._study)

    def export(self, path: str | os.PathLike[str], to: str) -> list[Path]:
        """Writes a `chrome` file, or a folder of `msprof` or `csv` files, and lists what it wrote.

        Raises InputError for another format, or if it cannot write.
        """
        return export(self._study, path, to)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Raises InputError, and leaves an older file whole, if it cannot be written."""
        storage.write(path, self.header, self.columns, self.leases)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        """Raises InputError if the file is missing, damaged, too large or of a newer format."""
        return cls(*storage.read(path))

    @property
    def _tables(self) -> Tables:
        return Tables(self.header, self.columns, self.leases)

    @cached_property
    def _study(self) -> Study:
        return (JoinedStudy if self.header.launches else Study)(*self._tables)


def joined(launches: Sequence[Trace]) -> Trace:
    return Trace(*join([each._tables for each in launches]))
