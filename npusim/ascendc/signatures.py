"""A kernel's parameters as its compiler describes them, and Python's values in that form."""

import numbers
import subprocess
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import msgspec
import numpy as np

from npusim.ascendc.entries import Keys
from npusim.base.errors import InputError, suggest

_BYTES = bytes | bytearray | memoryview


class CType(msgspec.Struct):
    """What include/npusim/entry.h prints. A field is a name, an offset and a type."""

    spelling: str
    bytes: int
    kind: str
    element: "CType | None" = None
    fields: "list[tuple[str, int, CType] | None]" = []

    @property
    def name(self) -> str:
        return self.spelling.partition("T = ")[2].removesuffix("]")

    @property
    def is_record(self) -> bool:
        return self.kind in ("struct", "union")

    @property
    def is_real(self) -> bool:
        return self.kind == "float" or self.name.rpartition("::")[2] in ("half", "bfloat16_t")

    @property
    def is_number(self) -> bool:
        return self.is_real or self.kind in ("int", "uint")


class Signature(NamedTuple):
    kernel: str
    parameters: list[tuple[str, CType]]

    def __str__(self) -> str:
        return f"{self.kernel}({', '.join(f'{t.name} {name}' for name, t in self.parameters)})"

    def keys_without_struct(self, arguments: Sequence[Any]) -> Keys:
        """Of the mappings for pointers such as a `GM_ADDR`, whose type does not name a struct."""
        return tuple(
            (at, tuple(sorted(map(str, value))))
            for at, ((_, ctype), value) in enumerate(zip(self.parameters, arguments, strict=False))
            if isinstance(value, Mapping)
            and ctype.kind == "pointer"
            and not (ctype.element and ctype.element.is_record)
        )

    def split(self, arguments: Sequence[Any]) -> list[Any]:
        """Bytes for each argument that is passed by value. A pointer's is a tensor, or None."""
        if len(arguments) != len(self.parameters):
            raise InputError(
                f"{self} takes {len(self.parameters)} arguments, but {len(arguments)} are given"
            )
        try:
            return [
                (_pointee if ctype.kind == "pointer" else packed)(ctype, value, name)
                for (name, ctype), value in zip(self.parameters, arguments, strict=True)
            ]
        except InputError as error:
            raise InputError(f"{error}\n  in {self}") from None


def read_signature(executable: Path) -> Signature:
    done = subprocess.run([executable, "describe"], stdin=subprocess.DEVNULL, capture_output=True)
    try:
        kernel, names, types = msgspec.json.decode(
            done.stdout.rpartition(b"\0")[2].partition(b"\n")[0],
            type=tuple[str, str, list[CType | None]],
        )
    except msgspec.DecodeError:
        raise InputError(
            "the source ends the program before its kernel can start, with status "
            f"{done.returncode}; look at the constructors of its global objects"
        ) from None
    named = zip(names.split(","), filter(None, types), strict=False)
    return Signature(kernel, [(name or f"argument{at}", t) for at, (name, t) in enumerate(named)])


def _pointee(ctype: CType, value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        if not (ctype.element and ctype.element.is_record):
            raise InputError(
                f"{name} points to no struct with such fields; pass an array, or bytes"
            )
        value = packed(ctype.element, value, name)
    if isinstance(value, _BYTES):
        return np.frombuffer(value if isinstance(value, bytearray) else bytes(value), np.uint8)
    if isinstance(value, numbers.Number | str):
        raise InputError(f"{name} is a pointer, and takes an array or a TensorSpec, not {value!r}")
    # Bytes may stand for anything, and whole numbers for the bits of a type that NumPy lacks.
    element, dtype = ctype.element, getattr(value, "dtype", None)
    if (
        element
        and element.is_number
        and element.bytes > 1
        and getattr(dtype, "itemsize", 1) not in (1, element.bytes)
    ):
        raise InputError(f"{name} points to {element.name}, but is given {dtype}")
    return value


def packed(ctype: CType, value: Any, name: str) -> bytes:
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        value = value.tobytes()
    if isinstance(value, _BYTES):
        if len(raw := bytes(value)) != ctype.bytes:
            raise InputError(f"{name} takes {ctype.bytes} bytes, not {len(raw)}")
        return raw
    if ctype.is_real:
        return _real(ctype, value, name)
    if ctype.is_record:
        return _record(ctype, value, name)
    if ctype.kind == "array":
        return _array(ctype, value, name)
    if ctype.kind == "pointer":
        raise InputError(f"{name} is a pointer in a struct, which only host code in C++ can fill")
    return _whole(ctype, value, name)


def _shown(value: object) -> str:
    return (
        repr(value)
        if isinstance(value, numbers.Number | str | None)
        else f"a {type(value).__name__}"
    )


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value


def _real(ctype: CType, value: Any, name: str) -> bytes:
    if not isinstance(number := _scalar(value), numbers.Real):
        raise InputError(f"{name} takes a number, not {_shown(value)}")
    dtype = np.dtype(ml_dtypes.bfloat16 if "bfloat16" in ctype.name else f"f{ctype.bytes}")
    try:
        with np.errstate(over="raise"):
            return np.array(float(number)).astype(dtype).tobytes()
    except (OverflowError, FloatingPointError):
        raise InputError(f"{name} is {number}, which does not fit {ctype.name}") from None


def _whole(ctype: CType, value: Any, name: str) -> bytes:
    if not isinstance(number := _scalar(value), int):
        raise InputError(f"{name} takes a whole number, not {_shown(value)}")
    bits, signed = 1 if ctype.kind == "bool" else 8 * ctype.bytes, ctype.kind == "int"
    least = -(1 << bits - 1) if signed else 0
    if not least <= number < least + (1 << bits):
        raise InputError(f"{name} takes {least:,} to {least + (1 << bits) - 1:,}, not {number:,}")
    return number.to_bytes(ctype.bytes, "little", signed=signed)


def _array(ctype: CType, value: Any, name: str) -> bytes:
    """Elements that are left out are zero, as in a C++ initialiser."""
    assert ctype.element
    room = ctype.bytes // ctype.element.bytes
    if (
        isinstance(value, str | Mapping)
        or not np.iterable(value)
        or len(value := list(islice(value, room + 1))) > room
    ):
        raise InputError(f"{name} takes a list of up to {room} elements")
    parts = [packed(ctype.element, each, f"{name}[{at}]") for at, each in enumerate(value)]
    return b"".join(parts).ljust(ctype.bytes, b"\0")


def _record(ctype: CType, value: Any, name: str) -> bytes:
    fields = {each[0]: each[1:] for each in sorted(filter(None, ctype.fields), key=lambda f: f[1])}
    if not isinstance(value, Mapping):
        listed = ", ".join(fields)
        raise InputError(f"{name} takes a mapping of {listed}, or bytes, not {_shown(value)}")
    for key in value.keys() - fields.keys():
        raise InputError(f"{name} has no field {key!r}; {suggest(key, fields)}")
    if ctype.kind == "struct" and (missing := [key for key in fields if key not in value]):
        raise InputError(f"{name} lacks a value for {', '.join(missing)}")
    raw = bytearray(ctype.bytes)
    for key, given in value.items():
        offset, inner = fields[key]
        raw[offset : offset + inner.bytes] = packed(inner, given, f"{name}.{key}")
    return bytes(raw)
