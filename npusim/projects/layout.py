"""Finds a project's files, as the vendor's build scripts would."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.findings import short_path
from npusim.soc import Soc

HOST, KERNEL = PARTS = "op_host", "op_kernel"
_SOURCES = (".cpp", ".cc", ".cxx", ".asc")
_FOR_ONE_CHIP = re.compile(r"arch\d+|(ascend|kirin)x?\d\w*")
_NOT_HOST_CODE = {"op_api", "tests"}
_INCLUDE = re.compile(rb'#\s*include\s*"(op_host/\w+)\.h"')
_SHOWN_FOLDERS = 3


def is_project(folder: Path) -> bool:
    return all(os.path.isdir(folder / part) for part in PARTS)  # noqa: PTH112 - Path's can raise


def require_project(folder: Path) -> None:
    if is_project(folder):
        return
    shown = short_path(str(folder))
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"there is no folder {shown}")
    missing = " and no ".join(f"{part}/" for part in PARTS if not (folder / part).is_dir())
    message = (
        f"{shown} is no operator project: it has no {missing}. A project has its definition and "
        f"tiling in {HOST}/*.cpp, and its kernel in {KERNEL}/*.cpp"
    )
    below = (each.parent for depth in ("*", "*/*") for each in folder.glob(f"{depth}/{HOST}"))
    if near := sorted(filter(is_project, (folder.parent, *below)))[:_SHOWN_FOLDERS]:
        message += f"; try {' or '.join(short_path(str(each)) for each in near)}"
    raise InputError(message)


def include_dirs(folder: Path) -> list[Path]:
    """The project's own, and those of a repository that shares `common/inc` among its projects."""
    own = [folder / HOST, folder / KERNEL, folder]
    for depth, root in enumerate(folder.parents):
        if (common := root / "common/inc").is_dir():
            return [*own, *folder.parents[: depth + 1], common, common / HOST]
    return own


def prototype_defaults(folder: Path, op: str) -> dict[str, str]:
    """The attributes' defaults that are one number or word, as the graph's prototype has them."""
    text = "".join(each.read_text("latin-1") for each in sorted(folder.glob("op_graph/*.h")))
    own = "".join(re.findall(rf"\bREG_OP\({re.escape(op)}\)(.*?)OP_END_FACTORY_REG", text, re.S))
    return dict(re.findall(r"\.ATTR\(\s*(\w+)\s*,\s*\w+\s*,\s*([-+.\w]+?)f?\s*\)", own))


def plain(name: str) -> str:
    """`AddCustom` and `add_custom` are one name."""
    return name.lower().replace("_", "")


def _tags(soc: Soc | None) -> list[str]:
    return [f"arch{soc.architecture // 100}", soc.family] if soc else []


def _host_tags(folder: Path, soc: Soc | None) -> list[str]:
    """A CMakeLists.txt may pair each chip with the folder of its tiling."""
    scripts = (each / "CMakeLists.txt" for each in (folder, folder / HOST))
    text = "".join(each.read_text("latin-1") for each in scripts if each.is_file())
    chips, folders = (
        " ".join(re.findall(rf"^\s*set\s*\(\s*{name}\s([^)]*)", text, re.M))
        .replace('"', " ")
        .split()
        for name in ("SUPPORT_COMPUTE_UNIT", "SUPPORT_TILING_DIR")
    )
    pairs = zip(chips, folders, strict=False)
    return [name for chip, name in pairs if soc and chip == soc.family] or _tags(soc)


def _sources(folder: Path, tags: Sequence[str]) -> Iterator[Path]:
    """A folder named for a chip, as `arch35` is, counts on that chip alone."""
    for file in sorted(folder.rglob("*")):
        steps = file.relative_to(folder).parts
        is_foreign = any(_FOR_ONE_CHIP.fullmatch(s) and s not in tags for s in steps[:-1])
        is_skipped = any(step in _NOT_HOST_CODE or step.startswith(".") for step in steps)
        if file.suffix.lower() in _SOURCES and file.is_file() and not (is_foreign or is_skipped):
            yield file


def host_sources(folder: Path, soc: Soc | None) -> list[Path]:
    """With no chip, those that all chips share. The wrappers of the aclnn API are left out."""
    sources = _sources(folder / HOST, _host_tags(folder, soc))
    found = [each for each in sources if not each.name.startswith("aclnn_")]
    if not found:
        raise InputError(f"{short_path(str(folder / HOST))} has no .cpp file")
    return found + shared_sources(folder, found)


def shared_sources(folder: Path, users: Sequence[Path]) -> list[Path]:
    """Those in a repository's `common/src` whose headers in `common/inc` these files include."""
    names = {os.fsdecode(name) for file in users for name in _INCLUDE.findall(file.read_bytes())}
    return [
        source
        for root in folder.parents
        for name in sorted(names)
        if (source := root / f"common/src/{name}.cpp").is_file()
    ]


def kernel_source(folder: Path, names: Sequence[str], soc: Soc) -> Path:
    """The file that has one of the names, or the only one that there is."""
    found, where = list(_sources(folder / KERNEL, _tags(soc))), short_path(str(folder / KERNEL))
    for name in filter(None, names):
        for ending in (*_tags(soc), "", "kernel", "apt"):
            if named := [each for each in found if plain(each.stem) == plain(name + ending)]:
                return max(named, key=lambda each: len(each.parts))
    if len(found) == 1:
        return found[0]
    if not found:
        raise InputError(f"{where} has no .cpp file for {soc.name}")
    raise InputError(
        f"none of {', '.join(each.name for each in found)} in {where} is named for the operator "
        f"{names[-1]}, as add_custom.cpp is for AddCustom"
    )
