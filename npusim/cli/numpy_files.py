"""Reads NumPy's files, and says what is wrong with a damaged one."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import InputError, suggest

_ZIP_MAGIC = b"PK"


def read_npy(path: Path) -> Array:
    """Mapped, so that a timing-only run or a refusal reads no more than the header."""
    with path.open("rb") as file:
        _check_array(file, path.stat().st_size, str(path))
    array: Array = np.lib.format.open_memmap(path, mode="r")
    return array


def read_npz(path: Path, key: str) -> Array:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            file.seek(0)
            raise InputError(f"{path} {_fault_of_start(file.read(8), '.npz')}")
        try:
            return _read_member(zipfile.ZipFile(file), key, path)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is damaged: {error}") from None


def _read_member(archive: zipfile.ZipFile, key: str, path: Path) -> Array:
    members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
    if key not in members:
        raise InputError(f"{path} has no array {key!r}; {suggest(key, members)} ({path}:KEY)")
    limits.check_value_bytes(members[key].file_size)
    with archive.open(members[key]) as file:
        _check_array(file, members[key].file_size, f"{key!r} in {path}")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _fault_of_start(start: bytes, suffix: str) -> str:
    """Of a file that cannot be opened as its suffix says."""
    if not start:
        return "is empty"
    for kind, magic in ((".npy", np.lib.format.MAGIC_PREFIX), (".npz", _ZIP_MAGIC)):
        if start[: len(magic)] == magic[: len(start)]:
            return "is cut short or damaged" if kind == suffix else f"is a {kind} file; rename it"
    return f"is not a {suffix} file; give raw values as x.bin:SHAPE:DTYPE"


def _check_array(file: IO[bytes], nbytes: int, name: str) -> None:
    formats = np.lib.format
    try:
        is_first = formats.read_magic(file) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except Exception:  # NumPy lets the errors of Python's own parser through.
        file.seek(0)
        raise InputError(f"{name} {_fault_of_start(file.read(8), '.npy')}") from None
    if dtype.hasobject:
        raise InputError(f"{name} holds Python objects, which are never unpickled")
    needed = file.tell() + math.prod(shape) * dtype.itemsize
    if nbytes < needed:
        raise InputError(
            f"{name} is cut short: it has {nbytes:,} bytes, but its {dtype.name} array "
            f"of shape {shape} needs {needed:,}"
        )
