"""Writes a trace in other tools' formats."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.files import replacing, user_path
from npusim.trace.analysis.study import Study
from npusim.trace.export.chrome import write_chrome
from npusim.trace.export.spreadsheets import csv_tables, msprof_tables, write_table


class Target(StrEnum):
    CHROME = "chrome"
    MSPROF = "msprof"
    CSV = "csv"


def export(study: Study, path: str | os.PathLike[str], to: str) -> list[Path]:
    if to not in list(Target):
        raise InputError(f"cannot export to {to!r}; choose from {', '.join(Target)}")
    place = user_path(path)
    if to == Target.CHROME:
        with replacing(place) as file:
            write_chrome(study, file)
        return [place]
    tables = csv_tables(study) if to == Target.CSV else msprof_tables(study)
    with ExitStack() as stack:  # No file is replaced until all are whole.
        try:
            stack.enter_context(_folder(place))
        except OSError as error:
            message = f"a {to} export is a folder of files, and {path} cannot be made one"
            raise InputError(f"{message}: {error.strerror}") from None
        for name, table in tables.items():
            write_table(table, stack.enter_context(replacing(place / name)))
    return [place / name for name in tables]


@contextmanager
def _folder(place: Path) -> Iterator[None]:
    """A new one is removed again if nothing comes of it."""
    is_new = not place.is_dir()
    try:
        place.mkdir(exist_ok=True)
        yield
    finally:
        if is_new:
            with suppress(OSError):  # It has files.
                place.rmdir()
