"""Writes a trace in other tools' formats."""

import os
from enum import StrEnum
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.files import replacing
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
    place = Path(path).expanduser()
    if to == Target.CHROME:
        with replacing(place) as file:
            write_chrome(study, file)
        return [place]
    try:
        place.mkdir(exist_ok=True)
    except OSError as error:
        message = f"a {to} export is a folder of files, and {path} cannot be made one"
        raise InputError(f"{message}: {error.strerror}") from None
    tables = csv_tables(study) if to == Target.CSV else msprof_tables(study)
    for name, table in tables.items():
        with replacing(place / name) as file:
            write_table(table, file)
    return [place / name for name in tables]
