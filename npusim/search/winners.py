"""The best tiling of each problem, as a file to ship."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.spreadsheet import csv_bytes
from npusim.base.strict_json import json_text
from npusim.search.exports import Point, as_record, as_table
from npusim.search.records import Exploration, Setting

_KEYS = "op", "soc", "caveat", "overrides", "inputs", "attrs", "error", "best", "verdict", "command"


def _csv(points: Sequence[Point]) -> bytes:
    return csv_bytes(as_table(points, only_best=True))


def _json(points: Sequence[Point]) -> bytes:
    records = [{key: record.get(key) for key in _KEYS} for record in map(as_record, points)]
    return f"{json_text(records)}\n".encode()


def _identifier(name: str) -> str:
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)


def _string(text: str) -> str:
    """Octal escapes, unlike hexadecimal ones, cannot run on into the next character."""
    is_plain = re.compile(rb"[ !#->@-\[\]-~]").match
    parts = (chr(byte) if is_plain(bytes([byte])) else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(parts)}"'


def _column(values: Sequence[Setting | None]) -> tuple[str, list[str]]:
    """Its C++ type and literals. None stands for a parameter that a tiling lacks."""
    numbers = [each for each in values if isinstance(each, int | None)]
    if len(numbers) < len(values):
        return "const char*", [_string("" if each is None else str(each)) for each in values]
    if all(isinstance(each, bool | None) for each in values):
        return "bool", [str(bool(each)).lower() for each in values]
    return "int64_t", [str(int(each or 0)) for each in numbers]


def _header(points: Sequence[Point]) -> bytes:
    won = [(point, point.found) for point in points if isinstance(point.found, Exploration)]
    if not won:
        raise InputError("no problem has a winner, so there is no header to write")
    fields: dict[str, tuple[str, list[str]]] = {"soc": _column([p.soc.name for p, _ in won])}
    for name in ("overrides", "attrs"):
        texts = [" ".join(f"{k}={v}" for k, v in getattr(p, name).items()) for p, _ in won]
        fields[name] = _column(texts)
    for name in won[0][0].inputs:
        specs = [found._inputs[name] for _, found in won]
        shapes = [f"{{{len(each.shape)}, {{{', '.join(map(str, each.shape))}}}}}" for each in specs]
        fields[f"{name}_shape"] = "Shape", shapes
        fields[f"{name}_dtype"] = _column([str(each.dtype) for each in specs])
    for name in dict.fromkeys(name for _, found in won for name in found.best.tiling):
        fields[f"tiling_{name}"] = _column([found.best.tiling.get(name) for _, found in won])
    fields["values_checked"] = _column([found._is_compared for _, found in won])
    fields["cycles"] = _column([found.best.cycles for _, found in won])
    fields["cycles_are_estimated"] = _column([found.best.is_estimate for _, found in won])
    rank = max([1, *(len(each.shape) for _, found in won for each in found._inputs.values())])
    rows = zip(*(literals for _, literals in fields.values()), strict=True)
    lines = [
        "// The best tilings that `npusim explore` found, one for each problem.",
        "#pragma once\n\n#include <stdint.h>\n",
        f"namespace best_{_identifier(points[0].op)} {{\n",
        f"struct Shape {{\n  int rank;\n  int64_t dims[{rank}];\n}};\n\nstruct Row {{",
        *(f"  {kind} {_identifier(name)};" for name, (kind, _) in fields.items()),
        "};\n\nconstexpr Row ROWS[] = {",
        *(f"    {{{', '.join(row)}}}," for row in rows),
        "};\n\n}\n",
    ]
    return "\n".join(lines).encode()


_WRITERS = {".csv": _csv, ".json": _json, ".h": _header, ".hpp": _header}


def writer_for(path: Path) -> Callable[[Sequence[Point]], bytes]:
    if (suffix := path.suffix.lower()) not in _WRITERS:
        raise InputError(f"--best takes a name that ends in {', '.join(_WRITERS)}, not {path}")
    return _WRITERS[suffix]
