"""A chip file as a flat table of figures, each with its origin."""

import typing
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import msgspec.inspect as types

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
    expected = _type_at(key)
    if not isinstance(expected, types.StructType | types.DictType):
        figures[key] = figure
    elif figure.value is False:
        for inner in [inner for inner in figures if inner.startswith(f"{key}.")]:
            del figures[inner]
    else:
        raise ConfigError(f"{key} is a table: set one of its keys, or set it to false to remove it")


def nest(figures: Mapping[str, Figure]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, figure in figures.items():
        *tables, name = key.split(".")
        node = tree
        for table in tables:
            node = node.setdefault(table, {})
        node[name] = figure.value
    return tree


_SCHEMA = types.type_info(Soc)


def _type_at(key: str) -> types.Type:
    """The type that the schema expects under a dotted key."""
    expected = _SCHEMA
    names = key.split(".")
    for depth, name in enumerate(names):
        inner: dict[str, types.Type] = {}
        if isinstance(expected, types.StructType):
            inner = {field.name: field.type for field in expected.fields if field.name != "origins"}
        elif isinstance(expected, types.DictType):
            keys = expected.key_type
            known = list(keys.cls.__members__) if isinstance(keys, types.EnumType) else [name]
            inner = dict.fromkeys(known, expected.value_type)
        if name not in inner:
            siblings = [".".join([*names[:depth], sibling]) for sibling in inner]
            hint = suggest(".".join(names[: depth + 1]), siblings or [".".join(names[:depth])])
            raise ConfigError(f"unknown key {key}; {hint}")
        expected = inner[name]
        if isinstance(expected, types.UnionType):
            expected = expected.types[0]
    return expected
