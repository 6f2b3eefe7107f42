"""Reads the vendor profilers' `op_summary` and `kernel_details.csv` as measurements."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from npusim.base.dtypes import is_float
from npusim.base.errors import InputError, NpuSimError
from npusim.base.files import user_path
from npusim.base.tensors import TensorSpec, parse_spec
from npusim.ops.problems import make_job
from npusim.ops.registry import builtin_operators
from npusim.soc import Soc
from npusim.validation.measurements import Measurement, Suite
from npusim.validation.replaying import Skipped

MAX_FILE_BYTES = 1 << 30
MAX_TITLE_LINES = 20

# Each column under its names in op_summary and in kernel_details.
_REQUIRED = {
    "type": ("OP Type", "Type"),
    "duration": ("Task Duration(us)", "Duration(us)"),
    "input_shapes": ("Input Shapes",),
    "input_dtypes": ("Input Data Types",),
    "output_shapes": ("Output Shapes",),
    "output_dtypes": ("Output Data Types",),
}
_OPTIONAL = {"core": ("Task Type", "Accelerator Core"), "formats": ("Input Formats",)}
_MISSING = ("N/A", "NA")
_RENAMED = {"div": "realdiv", "split": "splitv", "splitvd": "splitv", "splitd": "splitv"}

Specs = Sequence[TensorSpec]


class Profile(NamedTuple):
    """Calls with the same problem make one measurement: their median, named by the first line."""

    measurements: list[Measurement]
    skipped: list[Skipped]


def read_profile(path: Path, soc: Soc, cache: str) -> Profile:
    path = user_path(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes; keep one step of it")
        return parse_profile(path.read_text(encoding="utf-8-sig"), soc, cache, str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None


def parse_profile(text: str, soc: Soc, cache: str, name: str = "the profile") -> Profile:
    calls: dict[tuple[tuple[str, str], ...], list[tuple[str, float]]] = {}
    skipped: list[Skipped] = []
    for place, cells in _rows(text, name):
        try:
            duration_us = _duration_us(cells.pop("duration"))
        except InputError as error:
            skipped.append(Skipped(place, cells["type"], str(error)))
        else:
            calls.setdefault(tuple(cells.items()), []).append((place, duration_us))
    if not calls and not skipped:
        raise InputError(f"{name} has a header, but no rows")
    measurements = []
    for key, timed in calls.items():
        cells, places = dict(key), [place for place, _ in timed]
        try:
            op, inputs, attrs = _problem(cells, soc)
        except NpuSimError as error:
            skipped += [Skipped(place, cells["type"], str(error)) for place in places]
            continue
        median_us = median(duration_us for _, duration_us in timed)
        measurements.append(
            Measurement(
                places[0], Suite.OPERATORS, name, soc.name, op, inputs, attrs, cache, median_us
            )
        )
    return Profile(measurements, skipped)


def _squeezed(title: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", title)).lower()


def _places(header: Sequence[str]) -> dict[str, int]:
    titles = list(map(_squeezed, header))
    return {
        column: titles.index(title)
        for column, names in (_REQUIRED | _OPTIONAL).items()
        for title in map(_squeezed, reversed(names))
        if title in titles
    }


def _delimiter(text: str, name: str) -> str:
    """The one that gives a header. A spreadsheet may have changed it, and added a title."""
    best: dict[str, int] = {}
    for delimiter in ",;\t":
        for cells in islice(_reader(text, delimiter), MAX_TITLE_LINES):
            best = max(best, _places(cells), key=len)
            if _REQUIRED.keys() <= best.keys():
                return delimiter
    lacking = "; ".join(" or ".join(names) for key, names in _REQUIRED.items() if key not in best)
    raise InputError(
        f"{name} lacks the columns {lacking}. It must be an op_summary or a kernel_details.csv, "
        "from a profile at level 1 or above, which records shapes"
    )


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _rows(text: str, name: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each call's line and cells. A header may come again, as in files that were joined."""
    places: dict[str, int] = {}
    try:
        delimiter = _delimiter(text, name)
        reader = _reader(text, delimiter)
        for cells in reader:
            is_header = "inputshapes" in _squeezed("".join(cells))
            if is_header and _REQUIRED.keys() <= _places(cells).keys():
                places = _places(cells)
            elif places and "".join(cells).strip():
                cells += [""] * max(places.values())
                row = {
                    column: cells[at].strip().strip('"').strip() for column, at in places.items()
                }
                if delimiter == ";" and "." not in row["duration"]:  # Saved with decimal commas.
                    row["duration"] = row["duration"].replace(",", ".")
                yield f"line {reader.line_num}", row
    except csv.Error as error:
        raise InputError(f"{name} is not valid CSV: {error}") from None


def _duration_us(text: str) -> float:
    """Thousands may be grouped, if a decimal mark shows which sign does that."""
    number = _squeezed(text)
    if grouped := re.fullmatch(r"(\d{1,3}([.,])\d{3}(?:\2\d{3})*)(?!\2)[.,](\d+)", number):
        number = f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}"
    try:
        if 1e-6 <= float(number) < 1e15:
            return float(number)
    except ValueError:
        pass
    raise InputError(f"the duration is {text!r}, not a positive number such as 1234.5")


def _specs(shapes: str, dtypes: str) -> list[TensorSpec]:
    """An empty shape is a scalar, except at the end, where it may be an absent optional tensor."""
    if shapes in _MISSING or dtypes in (*_MISSING, ""):
        raise InputError("the profile has no shapes or data types for it")
    sizes, names = shapes.split(";"), dtypes.split(";")
    if len(sizes) != len(names):
        raise InputError(f"the shapes {shapes!r} do not pair up with the data types {dtypes!r}")
    return [
        parse_spec(f"{size}:{name}")
        for size, name in zip(sizes, names, strict=True)
        if name.strip().upper() not in ("", "UNDEFINED", "DT_UNDEFINED")
    ]


def _problem(
    cells: Mapping[str, str], soc: Soc
) -> tuple[str, tuple[TensorSpec, ...], dict[str, Any]]:
    """The built-in operator, its inputs, and attributes under which it gives the same outputs."""
    operators = {name.lower(): op for name, op in builtin_operators().items()}
    kind = cells["type"].lower()
    op = operators.get(_RENAMED.get(kind, kind)) or operators.get(re.sub(r"v\d$", "", kind))
    if op is None:
        raise InputError("there is no such built-in operator")
    if "CPU" in cells.get("core", "").upper():
        raise InputError("it ran on the AI CPU, which is not modelled")
    if "FRACTAL" in cells.get("formats", "").upper():
        raise InputError("its inputs are in a fractal format, and built-in operators take ND")
    given = _specs(cells["input_shapes"], cells["input_dtypes"])
    outputs = _specs(cells["output_shapes"], cells["output_dtypes"])
    names = op._taking(given)[0]._definition.inputs
    inputs = tuple(given[: len(names)])
    # Further integers are attributes that the vendor passes as tensors, such as an axis.
    if len(inputs) < len(names) or any(is_float(extra.dtype) for extra in given[len(names) :]):
        raise InputError(f"it has {len(given)} inputs, but {op.name} takes {', '.join(names)}")
    if not any(spec.size for spec in outputs):
        raise InputError("its output is empty")
    attrs = _ATTRIBUTES[op.name](inputs, outputs) if op.name in _ATTRIBUTES else {}
    result = make_job(op, inputs, attrs, soc, unregistered=True).outputs[0]
    if (result.size, result.dtype) != (outputs[0].size, outputs[0].dtype):
        raise InputError(f"its output is {outputs[0]}, but {op.name} would give {result}")
    return op.name, inputs, attrs


def _transposes(inputs: Specs, outputs: Specs) -> dict[str, Any]:
    """Square matrices do not show whether they were transposed, and are taken as not."""
    for first, second in product((False, True), repeat=2):
        a, b = inputs[0].shape[:: -1 if first else 1], inputs[1].shape[:: -1 if second else 1]
        if a[1:] == b[:1] and (*a[:1], *b[1:]) == outputs[0].shape:
            return {"transpose_x1": first, "transpose_x2": second}
    raise InputError(f"no product of {inputs[0]} and {inputs[1]} gives {outputs[0]}")


def _splits(inputs: Specs, outputs: Specs) -> dict[str, Any]:
    whole = inputs[0].shape
    if not whole or any(piece.ndim != len(whole) for piece in outputs):
        raise InputError(f"its outputs are not pieces of {inputs[0]}")
    axes = (axis for piece in outputs for axis, n in enumerate(piece.shape) if n != whole[axis])
    axis = next(axes, 0)
    sizes = [piece.shape[axis] for piece in outputs]
    return {"size_splits": sizes, "split_dim": axis, "num_split": len(sizes)}


# A profile has no attributes. These show in the shapes; all others keep their defaults.
_ATTRIBUTES: Mapping[str, Callable[[Specs, Specs], dict[str, Any]]] = {
    "Cast": lambda _, outputs: {"to": outputs[0].dtype.name},
    "MatMul": _transposes,
    "SplitV": _splits,
    "UpsampleBicubic2dAA": lambda _, outputs: {"output_size": list(outputs[0].shape[2:])},
}
