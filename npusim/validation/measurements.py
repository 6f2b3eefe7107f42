"""Timings from real chips. The published ones ship in `data/`; `sources.csv` credits them."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from importlib import resources
from typing import Any

from npusim.base.tensors import TensorSpec, parse_spec
from npusim.base.text import parse_value


class Suite(StrEnum):
    """What is known of the kernel that was measured."""

    STUDIES = "studies"  # Its source is public, and `studies.py` does the same.
    TUNED = "tuned"  # The vendor's best effort at one problem.
    OPERATORS = "operators"  # A stock kernel, for which the built-in operator stands in.


@dataclass(frozen=True)
class Measurement:
    """`fitted` says that figures of the chip were fitted to this row, among others."""

    id: str
    suite: Suite
    source: str
    soc: str
    op: str
    inputs: tuple[TensorSpec, ...]
    attrs: Mapping[str, Any]
    cache: str
    measured_us: float
    roofline_us: float | None = None
    fitted: bool = False

    @property
    def problem(self) -> str:
        attrs = (f"{name}={value}".replace(" ", "") for name, value in self.attrs.items())
        shapes, dtypes = zip(*(str(spec).split(":") for spec in self.inputs), strict=True)
        return " ".join([*shapes, *dict.fromkeys(dtypes), *attrs])


def _table(name: str) -> list[dict[str, str]]:
    text = (resources.files(__package__) / "data" / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def published() -> list[Measurement]:
    return [_measurement(suite, row) for suite in Suite for row in _table(suite)]


def publishers() -> dict[str, str]:
    """Who published each source, and where on GitHub."""
    return {row["source"]: f"{row['publisher']}: {row['place']}" for row in _table("sources")}


def _value(text: str) -> object:
    return list(map(parse_value, text.split(","))) if "," in text else parse_value(text)


def _measurement(suite: Suite, row: Mapping[str, str]) -> Measurement:
    attrs = (each.split("=") for each in row["attrs"].split())
    return Measurement(
        id=row["id"],
        suite=suite,
        source=row["source"],
        soc=row["soc"],
        op=row["op"],
        inputs=tuple(map(parse_spec, row["inputs"].split())),
        attrs={name: _value(text) for name, text in attrs},
        cache=row["cache"],
        measured_us=float(row["measured_us"]),
        roofline_us=float(row["roofline_us"]) if row["roofline_us"] else None,
        fitted=row["fitted"] == "yes",
    )
