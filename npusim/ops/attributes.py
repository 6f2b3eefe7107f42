"""An operator's attributes: their declaration, and values as people give them."""

import math
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from npusim.base.errors import InputError, suggest
from npusim.base.text import parse_value, refuse_grouped_digits

REQUIRED = msgspec.NODEFAULT


@dataclass(frozen=True)
class Attribute:
    name: str
    type: Any
    default: Any

    @property
    def choices(self) -> tuple[Any, ...]:
        return typing.get_args(self.type) if typing.get_origin(self.type) is Literal else ()

    @property
    def type_name(self) -> str:
        if self.choices:
            return " | ".join(map(str, self.choices))
        return self.type.__name__ if type(self.type) is type else str(self.type)

    def convert(self, value: object) -> Any:
        """Takes a value of the type, its NumPy twin, or its text from a command line."""
        plain = _plain(value)
        if isinstance(plain, str):
            plain = self._parse(plain.strip())
        try:
            converted = msgspec.convert(plain, self.type, strict=False)
        except msgspec.ValidationError:
            hint = f"; {suggest(value, map(str, self.choices))}" if self.choices else ""
            message = f"attribute {self.name} must be {self.type_name}, not {value!r}{hint}"
            raise InputError(message) from None
        if isinstance(converted, float) and math.isnan(converted):
            raise InputError(f"attribute {self.name} must be a number, not NaN")
        return converted

    def _parse(self, text: str) -> object:
        if self.choices or self.type is str:
            return next((each for each in self.choices if str(each).lower() == text.lower()), text)
        if self.type == list[list[int]]:
            rows = text.strip("[] ").split("]")
            return [list(map(parse_value, re.split(r"[\s,]+", row.strip("[, ")))) for row in rows]
        if typing.get_origin(self.type) in (list, tuple):
            refuse_grouped_digits(text)
            return list(map(parse_value, text.strip("[]()").replace(",", " ").split()))
        return parse_value(text)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def declared_attributes(declaration: type | None) -> dict[str, Attribute]:
    """From a class of annotated names, in which one without a value is required."""
    hints = typing.get_type_hints(declaration) if declaration else {}
    return {
        name: Attribute(name, hint, getattr(declaration, name, REQUIRED))
        for name, hint in hints.items()
    }


def resolve_attributes(
    op_name: str, declared: Mapping[str, Attribute], given: Mapping[str, object]
) -> dict[str, Any]:
    for name in given:
        if name not in declared:
            hint = suggest(name, declared)
            if not hint.endswith("?"):
                hint += " (tiling parameters are given apart, with -t)"
            raise InputError(f"{op_name} has no attribute {name!r}; {hint}")
    for name, each in declared.items():
        if name not in given and each.default is REQUIRED:
            raise InputError(f"{op_name} needs the attribute {name} ({each.type_name})")
    return {name: each.convert(given.get(name, each.default)) for name, each in declared.items()}
