"""Built files, kept by a digest of all that goes into them."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.files import user_path

VARIABLE = "NPUSIM_CACHE"
KEPT_SECONDS = 30 * 24 * 3600


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return user_path(os.environ.get(VARIABLE) or f"{shared}/npusim").absolute()


def digest(parts: Iterable[bytes | str]) -> str:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(os.fsencode(part)).digest())
    return whole.hexdigest()[:32]


def cached(name: str | Path, make: Callable[[Path], object]) -> Path:
    """`make` writes the file at the path that it is given, in a scratch folder of its own.

    The file gets its name only when it is whole, so runs at once need no lock.
    """
    target = cache_folder() / name
    try:
        if target.is_file():
            with suppress(OSError):  # A cache that cannot be written can still be read.
                os.utime(target)
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            make(draft)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(
            f"cannot write the build cache {cache_folder()}: {error.strerror}; "
            f"{VARIABLE} names another folder"
        ) from None
    return target


def cached_text(name: str | Path, text: str) -> Path:
    return cached(name, lambda draft: draft.write_bytes(os.fsencode(text)))


def forget_unused(pattern: str) -> None:
    for path in cache_folder().glob(pattern):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                path.unlink()
