"""The record of one run."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from npusim.base.dtypes import Array
from npusim.base.findings import Finding
from npusim.trace import storage
from npusim.trace.analysis.overview import Analysis, analyse
from npusim.trace.analysis.study import Study
from npusim.trace.columns import Columns
from npusim.trace.export.targets import export
from npusim.trace.header import Header


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """`leases` has a line for each use of a queue slot: buffer, first row, and last row."""

    header: Header
    columns: Columns
    leases: Array

    def __len__(self) -> int:
        return len(self.columns.operation)

    def __repr__(self) -> str:
        return f"<Trace of {self.header.name} on {self.header.chip.name}, {self.cycles} cycles>"

    @property
    def cycles(self) -> int:
        return self.header.cycles

    @property
    def time_us(self) -> float:
        return self.header.cycles / self.header.chip.clock_mhz

    @property
    def findings(self) -> list[Finding]:
        return self.header.findings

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

    @cached_property
    def _study(self) -> Study:
        return Study(self.header, self.columns, self.leases)
