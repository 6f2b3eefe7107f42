"""Ascend C sources whose macros are searched."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from npusim.ascendc.building import Sources, compiler_options
from npusim.base.errors import InputError, suggest
from npusim.projects import shipping
from npusim.projects.building import toolkit_options
from npusim.search.records import Setting, Tiling

_TESTED = re.compile(r"(?:#\s*ifn?def\s+|\bdefined\b[\s(]*)(\w+)")
_DEFINED = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)


def macro_value(text: str) -> Setting:
    """A whole number if that is written the same, so that a search can order the values."""
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text


@dataclass(frozen=True)
class Code:
    """`texts` holds the files and the headers that they include, by path."""

    files: Sequence[Path]
    include_dirs: Sequence[Path]
    defines: Tiling
    texts: Mapping[str, bytes]

    @classmethod
    def of(cls, given: Sources, macros: Mapping[str, Sequence[Setting]], architecture: int) -> Self:
        """Raises InputError for a macro whose value cannot reach the code."""
        folders = [Path(each[2:]) for each in given.options if each.startswith("-I")]
        pairs = (each[2:].partition("=") for each in given.options if each.startswith("-D"))
        defines = {name: macro_value(text) for name, _, text in pairs}
        first = {name: values[0] for name, values in macros.items()}
        changes = [{}, *({name: value} for name, each in macros.items() for value in each[1:])]
        toolkit = [*toolkit_options(), f"-D__NPU_ARCH__={architecture}"]
        texts: dict[str, bytes] = {}
        for change in changes:  # A value may decide which header is included.
            options = [*toolkit, *compiler_options(defines | first | change, folders)]
            texts |= shipping.with_included(given.files, given.files, options)
        code = cls(given.files, folders, defines, dict(sorted(texts.items())))
        code._check_macros(list(macros))
        return code

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on another machine builds from copies."""
        return _unpacked, (self.files, self.include_dirs, self.defines, self.texts)

    @property
    def name(self) -> str:
        return self.files[0].stem

    def sources(self, defines: Tiling) -> Sources:
        return Sources.of(self.files, self.defines | defines, self.include_dirs)

    def _check_macros(self, names: Sequence[str]) -> None:
        text = b"\n".join(self.texts.values()).decode("latin-1").replace("\xef\xbb\xbf", "")
        words = {*re.findall(r"\w+", " ".join([text, *map(str, self.defines.values())]))}
        tested, shown = _TESTED.findall(text), self.sources({})
        for name in names:
            if name not in words:
                known = [each for each in (*tested, *self.defines) if each[0] != "_"]
                hint = f"; {suggest(name, known)}" * bool(known)
                raise InputError(f"{shown} uses no macro {name!r}{hint}")
            if name in _DEFINED.findall(text) and name not in tested:
                raise InputError(
                    f"{shown} defines {name} itself, so every value would give the same code; "
                    f"put `#ifndef {name}` around that line"
                )


def _unpacked(
    files: Sequence[Path], include_dirs: Sequence[Path], defines: Tiling, texts: Mapping[str, bytes]
) -> Code:
    folders = shipping.placed(texts, [*(each.parent for each in files), *include_dirs])
    placed = [folder / file.name for folder, file in zip(folders, files, strict=False)]
    return Code(placed, folders[len(files) :], defines, texts)
