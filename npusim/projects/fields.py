"""The fields of tiling data, by the names that a user gives: `tile`, `inner.rows`, `shape[2]`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from npusim.ascendc.signatures import CType, packed
from npusim.base.dtypes import as_dtype
from npusim.base.text import parse_value

_ELEMENT = re.compile(r"(.*)\[(\d+)\]")
_NARROW_FLOATS = {"half": "float16", "bfloat16_t": "bfloat16"}


def members(struct: CType) -> list[tuple[str, int, CType]]:
    return sorted(filter(None, struct.fields), key=lambda member: member[1])


def _leaves(ctype: CType, name: str, offset: int) -> Iterator[tuple[str, tuple[int, CType]]]:
    if ctype.element and ctype.kind == "array" and _is_compound(ctype.element):
        for at in range(ctype.bytes // ctype.element.bytes):
            yield from _leaves(ctype.element, f"{name}[{at}]", offset + at * ctype.element.bytes)
    elif ctype.is_record and _is_compound(ctype):
        for member, start, inner in members(ctype):
            yield from _leaves(inner, f"{name}.{member}".removeprefix("."), offset + start)
    elif name and ctype.kind != "pointer":
        yield name, (offset, ctype)


def _is_compound(ctype: CType) -> bool:
    return ctype.kind == "array" or (ctype.is_record and ctype.name not in _NARROW_FLOATS)


class Fields:
    """Each is a number, or a list of numbers. `taken` names go by `data.NAME`."""

    def __init__(self, struct: CType | None, data: bytes, taken: tuple[str, ...] = ()) -> None:
        leaves = _leaves(struct, "", 0) if struct else ()
        self._places = {"data." * (name in taken) + name: place for name, place in leaves}
        self.data = bytearray(data.ljust(struct.bytes if struct else 0, b"\0"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, name: str) -> bool:
        return self._place(name) is not None

    def __getitem__(self, name: str) -> Any:
        place = self._place(name)
        assert place
        return self._read(*place)

    def update(self, values: Mapping[str, object]) -> None:
        """Takes values or their text. Raises InputError for one that does not fit its field."""
        for name, value in values.items():
            place = self._place(name)
            assert place
            offset, ctype = place
            if isinstance(value, str):
                numbers = [parse_value(each) for each in value.strip("[] ").split(",")]
                value = numbers if ctype.kind == "array" or numbers[1:] else numbers[0]
            self.data[offset : offset + ctype.bytes] = packed(ctype, value, f"tiling {name}")

    def _place(self, name: str) -> tuple[int, CType] | None:
        if name in self._places:
            return self._places[name]
        if (indexed := _ELEMENT.fullmatch(name)) and indexed[1] in self._places:
            offset, array = self._places[indexed[1]]
            if array.element and (start := int(indexed[2]) * array.element.bytes) < array.bytes:
                return offset + start, array.element
        return None

    def _read(self, offset: int, ctype: CType) -> Any:
        if ctype.element:
            starts = range(offset, offset + ctype.bytes, ctype.element.bytes)
            return [self._read(start, ctype.element) for start in starts]
        name = "bool" if ctype.kind == "bool" else f"{ctype.kind}{8 * ctype.bytes}"
        value = np.frombuffer(self.data, as_dtype(_NARROW_FLOATS.get(ctype.name, name)), 1, offset)
        # By way of its text, a float keeps the few digits that it was written with.
        return float(str(value[0])) if ctype.kind in ("float", "struct") else value.item()
