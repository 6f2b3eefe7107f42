"""Users' file names, and writing a file so that a failure leaves the old one whole."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from npusim.base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def user_path(path: PathLike) -> Path:
    """With `~` expanded as a shell does it. Raises InputError for a name that no file can have."""
    try:
        if b"\0" not in os.fsencode(path):
            return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's raises for ~nobody
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path!r} cannot be the name of a file")


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Neither need exist yet."""
    a, b = user_path(first), user_path(second)
    try:
        return a.samefile(b)
    except OSError:
        return os.path.realpath(a) == os.path.realpath(b)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _replaceable(path: Path) -> Path | None:
    """The file behind any links, or None for a pipe or a device, which is written in place."""
    with suppress(FileNotFoundError):
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, "it is a folder")
        if not stat.S_ISREG(mode):
            return None
    target = path.resolve()
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, f"there is no folder {path.parent}")
    return target


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".npusim-{secrets.token_hex(8)}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete."""
    given = user_path(path)
    with _writing(path):
        target = _replaceable(given)
        if target is None:
            with given.open("wb") as file:
                yield file
            return
        with _draft(target) as draft:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def check_writable(path: PathLike) -> None:
    """For a file that will be written only after long work."""
    with _writing(path):
        if target := _replaceable(user_path(path)):
            with _draft(target) as draft:
                draft.touch()
