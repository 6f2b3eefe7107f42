"""One problem, as a project's host code is told it. runtime/main.cpp reads these bytes."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc.graph_types import DTYPES, FORMATS
from npusim.base.dtypes import Array
from npusim.base.errors import InputError

_ELEMENTS = {"bool": np.bool_, "int": np.int64, "float": np.float32}
MAX_RANK = 25


class Slot(NamedTuple):
    """One tensor. It has `values` only if the host code depends on them."""

    name: str
    shape: tuple[int, ...] = ()
    dtype: str = "undefined"
    format: str = "ND"
    values: Array | None = None


class Node(NamedTuple):
    """Each declared input and output has a list of tensors, which is empty if it is left out.

    An attribute is its name, its type and its value. If it `is_open`, the last output is a list
    whose length the inference decides.
    """

    name: str
    inputs: Sequence[Sequence[Slot]]
    outputs: Sequence[Sequence[Slot]]
    attributes: Sequence[tuple[str, str, Any]]
    is_open: bool = False

    def encoded(self) -> bytes:
        parts = [_sized(self.name.encode())]
        for side in (self.inputs, self.outputs):
            parts.append(_words(len(side)))
            for slots in side:
                parts += [_words(len(slots)), *map(_slot, slots)]
        parts.append(_words(self.is_open, len(self.attributes)))
        for name, kind, value in self.attributes:
            try:
                parts.append(_value(kind, value))
            except OverflowError:
                raise InputError(f"attribute {name} does not fit in 64 bits: {value}") from None
        return b"".join(parts)


def _words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def _sized(data: bytes) -> bytes:
    return _words(len(data)) + data


def _slot(slot: Slot) -> bytes:
    if slot.dtype not in DTYPES:
        raise InputError(f"{slot.name} is {slot.dtype}, which host code has no name for")
    if len(slot.shape) > MAX_RANK:
        raise InputError(f"{slot.name} has {len(slot.shape)} axes, but host code takes {MAX_RANK}")
    numbers = DTYPES[slot.dtype].number, FORMATS[slot.format], len(slot.shape), *slot.shape
    values = _words(-1) if slot.values is None else _sized(slot.values.tobytes())
    return _sized(slot.name.encode()) + _words(*numbers) + values


def _value(kind: str, value: Any) -> bytes:
    depth, element = kind.count("["), kind.rstrip("]").rpartition("[")[2]
    if depth == 2:
        return _words(2, len(value)) + b"".join(_value(f"list[{element}]", row) for row in value)
    with np.errstate(over="ignore"):
        data = value.encode() if kind == "str" else np.array(value, _ELEMENTS[element]).tobytes()
    return (_words(1, len(value)) if depth else _words(0)) + _sized(data)
