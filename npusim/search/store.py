"""The results file: JSON lines, appended as trials finish. `docs/exploring.md` has the format."""

import os
from collections import defaultdict
from contextlib import suppress
from typing import BinaryIO, Literal

import msgspec

from npusim.base.errors import InputError
from npusim.base.files import user_path
from npusim.search.records import (
    Failure,
    Outcome,
    Outranked,
    Tiling,
    TilingKey,
    Trial,
    Unfit,
    key_of,
)

FORMAT_VERSION = 1
_MAX_HEADER_BYTES = 4096


class _Header(msgspec.Struct):
    npusim: Literal["results"]
    format: int


class _Line(msgspec.Struct, omit_defaults=True):
    problem: str
    trial: Trial | None = None
    failure: Failure | None = None
    unfit: Unfit | None = None
    outranked: Outranked | None = None


_HEADER = msgspec.json.encode(_Header("results", FORMAT_VERSION)) + b"\n"


class Store:
    """Nothing is ever rewritten, so a kill can only tear the last line, which is then skipped."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = user_path(path)
        self._known: dict[str, dict[TilingKey, Outcome]] = defaultdict(dict)
        try:
            if self._path.exists() and not self._path.is_file():
                raise InputError(f"cannot keep results in {path}: it is not a file")
            with self._path.open("a+b") as file:
                file.seek(0)
                missing = self._read(file)
                file.write(missing)
        except OSError as error:
            raise self._refusal(error) from None

    def _read(self, file: BinaryIO) -> bytes:
        """Returns what the file lacks before another line can follow."""
        text = file.readline(_MAX_HEADER_BYTES)
        if _HEADER.startswith(text):
            missing = _HEADER[len(text) :]
        else:
            self._check_header(text)
            missing = b"" if text.endswith(b"\n") else b"\n"
        for text in file:
            missing = b"" if text.endswith(b"\n") else b"\n"
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                line = msgspec.json.decode(text, type=_Line)
                if outcome := line.trial or line.failure or line.unfit or line.outranked:
                    self._known[line.problem][key_of(outcome.tiling)] = outcome
        return missing

    def _check_header(self, text: bytes) -> None:
        try:
            header = msgspec.json.decode(text, type=_Header)
        except (ValueError, msgspec.DecodeError, RecursionError):
            message = f"{self._path} is not a results file of npusim; name another, or a new one"
            raise InputError(message) from None
        if header.format != FORMAT_VERSION:
            raise InputError(
                f"{self._path} has format {header.format}, but this npusim reads "
                f"{FORMAT_VERSION}; upgrade npusim, or name another file"
            )

    def _refusal(self, error: OSError) -> InputError:
        return InputError(f"cannot keep results in {self._path}: {error.strerror or error}")

    def get(self, problem: str, tiling: Tiling) -> Outcome | None:
        outcome = self._known[problem].get(key_of(tiling))
        return None if isinstance(outcome, Failure) and outcome.retry else outcome

    def add(self, problem: str, outcome: Outcome) -> None:
        kind = {Trial: "trial", Unfit: "unfit", Outranked: "outranked"}.get(
            type(outcome), "failure"
        )
        line = msgspec.json.encode({"problem": problem, kind: outcome})
        try:
            with self._path.open("ab") as file:
                file.write(line + b"\n")
        except OSError as error:
            raise self._refusal(error) from None
