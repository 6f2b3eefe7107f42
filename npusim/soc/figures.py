"""A chip file as a flat table of figures, each with its origin."""

import typing
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from npusim.base.errors import ConfigError, suggest
from npusim.soc.schema import Origin, Soc

_BASES = typing.get_args(Origin.__annotations__["basis"])


class Figure(NamedTuple):
    value: Any
    origin: Origin


def parse_origin(text: object) -> Origin:
    basis, _, source = str(text).partition(":")
    if basis.strip() not in _BASES:
        raise ConfigError(f"origin {text!r} must read 'BASIS: source'; {suggest(basis, _BASES)}")
    return msgspec.convert({"basis": basis.strip(), "source": source.strip()}, Origin)


def flatten(
    table: Mapping[str, Any], origin: Origin, prefix: str = ""
) -> Iterator[tuple[str, Figure]]:
    """A table's `origin` covers the values in it, and `{value, origin}` marks a single one."""
    if "origin" in table:
        origin = parse_origin(table["origin"])
    for name, value in table.items():
        if name == "value" and prefix:
            yield prefix[:-1], Figure(value, origin)
        elif isinstance(value, dict):
            yield from flatten(value, origin, f"{prefix}{name}.")
        elif name != "origin":
            yield prefix + name, Figure(value, origin)


def overlay(figures: dict[str, Figure], key: str, figure: Figure) -> None:
    """Sets one figure. `false` in place of a table removes the table."""
    if "." in key and key.split(".")[0] not in _fields(Soc):
        for whole in figures:
            if whole.lower().endswith(f".{key.lower()}"):
                raise ConfigError(f"unknown key {key}; did you mean {whole}?")
    expected = _type_at(key)
    if not (_fields(expected) or typing.get_origin(expected) is dict):
        try:
            msgspec.convert(figure.value, expected, strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{key} = {figure.value!r}: {error}") from None
        figures[key] = figure
    elif figure.value is False:
        removed = [inner for inner in figures if inner.startswith(f"{key}.")]
        if not removed and typing.get_origin(_type_at(key.rpartition(".")[0])) is dict:
            raise ConfigError(f"there is no {key} to remove; {_suggest_entry(key, figures)}")
        for inner in removed:
            del figures[inner]
    else:
        raise ConfigError(f"{key} is a table: set one of its keys, or set it to false to remove it")


def check_complete(figures: Mapping[str, Figure]) -> None:
    """Every table that is there has all the keys that it needs."""
    tables = {
        key.rsplit(".", depth)[0] for key in figures for depth in range(1, key.count(".") + 1)
    }
    for table in sorted({"", *tables}):
        for name, field in _fields(_type_at(table)).items():
            key = f"{table}.{name}".lstrip(".")
            if field.required and key not in figures and key not in tables:
                hint = 'to start from a known chip, add a line such as extends = "910b"'
                if typing.get_origin(_type_at(table.rpartition(".")[0])) is dict:
                    hint = _suggest_entry(table, figures)
                raise ConfigError(f"{key} is missing; {hint}")


def _suggest_entry(key: str, figures: Mapping[str, Figure]) -> str:
    table, _, name = key.rpartition(".")
    inside = (each.removeprefix(f"{table}.") for each in figures if each.startswith(f"{table}."))
    return suggest(name, [other for each in inside if (other := each.partition(".")[0]) != name])


def nest(figures: Mapping[str, Figure]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, figure in figures.items():
        *tables, name = key.split(".")
        node = tree
        for table in tables:
            node = node.setdefault(table, {})
        node[name] = figure.value
    return tree


@cache
def _fields(kind: Any) -> dict[str, msgspec.structs.FieldInfo]:
    is_section = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    fields = msgspec.structs.fields(kind) if is_section else ()
    return {field.name: field for field in fields if field.name != "origins"}


@lru_cache(maxsize=4096)
def _type_at(key: str) -> Any:
    """The type that the schema expects under a dotted key."""
    if not key:
        return Soc
    if "" in key.split("."):
        raise ConfigError(f"the key {key!r} has an empty part")
    table, _, name = key.rpartition(".")
    outer = _type_at(table)
    inner = {known: field.type for known, field in _fields(outer).items()}
    if typing.get_origin(outer) is dict:
        keys, values = typing.get_args(outer)
        inner = dict.fromkeys([name] if keys is str else map(str, keys), values)
    if name not in inner:
        siblings = [f"{table}.{each}".lstrip(".") for each in inner]
        raise ConfigError(f"unknown key {key}; {suggest(key, siblings or [table])}")
    options = typing.get_args(inner[name])
    return options[0] if type(None) in options else inner[name]
