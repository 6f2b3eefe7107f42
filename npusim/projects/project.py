"""A project's folder, with what has been built from it."""

import linecache
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from npusim.ascendc.building import Sources, compiler_options
from npusim.ascendc.compiled import CompiledKernel
from npusim.ascendc.signatures import CType
from npusim.base.errors import InputError, suggest
from npusim.base.findings import short_path
from npusim.projects import layout, shipping
from npusim.projects.building import build_host, toolkit_options
from npusim.projects.definition import Definition, Typed
from npusim.projects.host import Contents, Host
from npusim.projects.variants import Entry, prelude
from npusim.soc import Soc, load_soc, part_names


class Project:
    """Its sources are read when they are first needed, and not again. Paths are absolute.

    `wanted` names the operator, if the folder defines several.
    """

    def __init__(
        self,
        folder: Path,
        wanted: str | None = None,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[Path] = (),
    ) -> None:
        layout.require_project(folder)
        self.folder, self._wanted, self._include_dirs = folder, wanted, tuple(include_dirs)
        self._options = compiler_options(defines, [*include_dirs, *layout.include_dirs(folder)])
        self.defines = dict(defines or {})
        self._hosts: dict[tuple[Path, ...], Host] = {}
        self._kernels: dict[tuple[Sources, Entry], CompiledKernel] = {}
        self._redefined: dict[str, Project] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the sources themselves, so that it changes with them and needs no file."""
        return _unpacked, (self._files, self.folder, self._wanted, self.defines, self._include_dirs)

    @cached_property
    def _files(self) -> dict[str, bytes]:
        return shipping.files_of(self.folder, [*toolkit_options(), *self._options])

    def with_defines(self, defines: Mapping[str, object]) -> "Project":
        if (merged := {**self.defines, **defines}) == self.defines:
            return self
        if (key := repr(merged)) not in self._redefined:
            self._redefined[key] = Project(self.folder, self._wanted, merged, self._include_dirs)
        return self._redefined[key]

    def host(self, soc: Soc | None) -> Host:
        files = tuple(layout.host_sources(self.folder, soc))
        if files not in self._hosts:
            linecache.checkcache()  # Errors quote the files as they are now.
            self._hosts[files] = Host(build_host(files, self._options), self.folder)
        return self._hosts[files]

    @cached_property
    def contents(self) -> Contents:
        return self.host(None).contents(load_soc(part_names()[0]))  # Any chip serves.

    @cached_property
    def definition(self) -> Definition:
        found, shown = self.contents.definitions, short_path(str(self.folder))
        names = [each.name for each in found]
        if not found:
            raise InputError(f"{shown} defines no operator: no .cpp file in op_host/ has OP_ADD")
        if self._wanted is None and len(found) > 1:
            raise InputError(f"{shown} defines {', '.join(names)}; name one: {shown}:{names[0]}")
        for each in found:
            if self._wanted is None or layout.plain(each.name) == layout.plain(self._wanted):
                return each
        raise InputError(
            f"{shown} has no operator {self._wanted!r}; {suggest(self._wanted, names)}"
        )

    def kernel(
        self, soc: Soc, tensors: Mapping[str, Typed], key: int, structs: Sequence[tuple[str, CType]]
    ) -> CompiledKernel:
        name, config = self.definition.name, self.definition.config(soc.family)
        file = layout.kernel_source(self.folder, [config.kernel_file, name], soc)
        header = prelude(name, tensors, key, structs)
        sources = Sources((file,), (*self._toolkit, "-include", str(header), *self._options))
        entry = Entry((config.kernel_name, name, file.stem), key)
        return self._kernels.setdefault((sources, entry), CompiledKernel(sources, entry))

    @cached_property
    def _toolkit(self) -> list[str]:
        return toolkit_options()


def _unpacked(
    files: Mapping[str, bytes],
    folder: Path,
    wanted: str | None,
    defines: Mapping[str, object],
    include_dirs: Sequence[Path],
) -> Project:
    folder, *include_dirs = shipping.placed(files, [folder, *include_dirs])
    return Project(folder, wanted, defines, include_dirs)
