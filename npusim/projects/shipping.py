"""A project's sources as data: to tell whether they have changed, and to build them elsewhere."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from npusim.ascendc.cache import cache_folder, cached, digest
from npusim.ascendc.compiler import find_compiler
from npusim.ascendc.diagnostics import CompileError
from npusim.projects.layout import PARTS, shared_sources

_TEXTS = (".h", ".hh", ".hpp", ".inc", ".inl", ".cpp", ".cc", ".cxx", ".asc")
_PATH = re.compile(r"(?:\\[ #]|\S)+")


def files_of(folder: Path, options: Sequence[str]) -> dict[str, bytes]:
    """By path: the C++ in the project's two folders, and the user's files that it includes."""
    own = [file for part in PARTS for file in (folder / part).rglob("*") if file.suffix in _TEXTS]
    own += shared_sources(folder, own)
    return with_included(own, [f for f in own if f.suffix.startswith((".c", ".a"))], options)


def with_included(
    own: Sequence[Path], sources: Sequence[Path], options: Sequence[str]
) -> dict[str, bytes]:
    """By path: the files in `own`, and the user's files that the `sources` include."""
    paths = set(own)
    for source in sources:
        with suppress(CompileError):  # It may be for another chip. If not, its build will tell.
            command = [
                *options,
                "-MM",
                "-MG",
                "-include",
                "npusim/language.h",
                "-xc++",
                str(source),
            ]
            rule = os.fsdecode(find_compiler().run(command)).replace("$$", "$")
            paths |= {Path(re.sub(r"\\([ #])", r"\1", each)) for each in _PATH.findall(rule)}
    found = sorted(
        os.path.normpath(each) for each in paths if each.is_absolute() and each.is_file()
    )
    return {name: Path(name).read_bytes() for name in found}


def placed(files: Mapping[str, bytes], folders: Sequence[Path]) -> list[Path]:
    """The folders themselves if the files are here as they were sent, and otherwise copies."""
    with suppress(OSError):
        if all(Path(name).read_bytes() == text for name, text in files.items()):
            return list(folders)
    root = cache_folder() / "sources"
    root /= digest(part for pair in files.items() for part in pair)
    for name, text in files.items():
        cached(f"{root}{name}", lambda draft, text=text: draft.write_bytes(text))  # type: ignore[misc]
    copies = [Path(f"{root}{folder}") for folder in folders]
    for copy in copies:
        copy.mkdir(parents=True, exist_ok=True)
    return copies
