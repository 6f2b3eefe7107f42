"""Finds chips by name or path, and follows `extends`."""

import os
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from npusim.base.errors import ConfigError, suggest
from npusim.soc.consistency import check_consistency
from npusim.soc.figures import Figure, check_complete, flatten, nest, overlay, parse_origin
from npusim.soc.schema import Origin, Soc

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
MAX_EXTENDS = 32

# What a chip has whose file does not speak of these.
_DEFAULT_MEMORIES = {
    "BT": {"bytes": 1024, "align_bytes": 64},
    "FB": {"bytes": 2048, "align_bytes": 128},
    "L0X": {"bytes": 16_384, "align_bytes": 32},
}
_BY_DEFAULT = Origin(basis="assumed", source="the key's default")

SocLike: TypeAlias = str | os.PathLike[str] | Soc


def load_soc(soc: SocLike, overrides: Mapping[str, object] | None = None) -> Soc:
    """The chip that a name or a TOML path stands for, with dotted keys overridden.

    Raises ConfigError if there is no such chip, or if its description is not valid.
    """
    if not isinstance(soc, Soc):
        if not isinstance(soc, str | os.PathLike):
            raise ConfigError(f"soc must be a name, a path or a Soc, not {soc!r}")
        path = _find(os.fspath(soc), Path())
        soc = _load_shipped(path) if path.parent == _configs() else _load(path)
    if not overrides:
        return soc
    figures = figures_of(soc)
    for key, figure in flatten(overrides, Origin(basis="user", source="override")):
        overlay(figures, key, figure)
    return _build(figures)


def part_names() -> list[str]:
    """The chips that ship with npusim."""
    return sorted({path.stem for path in _parts().values()})


def figures_of(soc: Soc) -> dict[str, Figure]:
    """Every value of a chip, by dotted key."""
    tree = msgspec.to_builtins(msgspec.structs.replace(soc, origins={}))
    return {
        key: Figure(figure.value, soc.origins.get(key, _BY_DEFAULT))
        for key, figure in flatten(tree, _BY_DEFAULT)
        if figure.value is not None
    }


@cache
def _configs() -> Path:
    return Path(str(resources.files("npusim.configs")))


@cache
def _parts() -> dict[str, Path]:
    """Each shipped part under its own name and its aliases."""
    return {
        name: path
        for path in sorted(_configs().glob("*.toml"))
        for name in (path.stem, *_read(path).get("aliases", ()))
    }


def _find(name: str, folder: Path) -> Path:
    name = name.strip()
    if name.lower().endswith(".toml"):
        return folder / os.path.expanduser(name)  # noqa: PTH111 - Path's raises for ~nobody
    for known, path in _parts().items():
        if name.lower() in (known.lower(), known.lower().removeprefix("ascend")):
            return path
    raise ConfigError(f"unknown chip {name!r}; {suggest(name, _parts())} (see `npusim socs`)")


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a chip file")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8, as TOML requires") from None
    except (ValueError, RecursionError) as error:
        # Quoting the line in ASCII shows up a no-break space or a curly quote.
        at = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(at[1]) - 1][:100]) if at else ""
        raise ConfigError(f"{path} is not valid TOML: {error}{line}") from None


def _lineage(path: Path) -> list[tuple[Path, dict[str, Any]]]:
    """The file and those it extends, the most basic first."""
    files = [(path, _read(path))]
    while (base := files[-1][1].pop("extends", None)) is not None:
        if not isinstance(base, str):
            raise ConfigError(f"{path}: extends must be a chip's name or a path, not {base!r}")
        path = _find(base, path.parent)
        table = _read(path)
        if len(files) > MAX_EXTENDS or any(path.samefile(seen) for seen, _ in files):
            chain = " -> ".join([*(seen.name for seen, _ in files), path.name])
            raise ConfigError(f"extends forms a cycle, or is over {MAX_EXTENDS} deep: {chain}")
        files.append((path, table))
    return files[::-1]


def _apply(figures: dict[str, Figure], table: dict[str, Any], path: Path) -> None:
    version = table.pop("format", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise ConfigError(f"format is {version!r}, but this npusim reads {FORMAT_VERSION}")
    if "inherited_origin" in table:
        origin = parse_origin(table.pop("inherited_origin"))
        figures.update({key: Figure(figure.value, origin) for key, figure in figures.items()})
    own = {"name": path.stem, "aliases": [], **table}
    for key, figure in flatten(own, Origin(basis="user", source=path.name)):
        overlay(figures, key, figure)


def _load(path: Path) -> Soc:
    figures: dict[str, Figure] = {}
    lineage = _lineage(path)
    try:
        for path, table in lineage:
            _apply(figures, table, path)
        return _build(figures)
    except (ConfigError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None


_load_shipped = cache(_load)


def _build(figures: Mapping[str, Figure]) -> Soc:
    defaults = flatten(_DEFAULT_MEMORIES, _BY_DEFAULT, "memories.")
    figures = {**figures, **{key: figure for key, figure in defaults if key not in figures}}
    check_complete(figures)
    soc = msgspec.convert(nest(figures), Soc, strict=False)
    check_consistency(soc)
    origins = {key: figure.origin for key, figure in figures.items()}
    return msgspec.structs.replace(soc, origins=origins)
