"""Timings from real chips. The published ones ship in `data/`; `sources.csv` credits them."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from importlib import resources
from typing import Any

from npusim.base.tensors import TensorSpec, parse_spec
from npusim.base.text import parse_value


class Suite(StrEnum):
    """What is known of the kernel that was measured."""

    STUDIES = (
        "studies"  # The tutorials on Add and on copies. `studies/` does what their sources do.
    )
    SAMPLES = "samples"  # Likewise, for all other kernels whose source is public.
    TUNED = "tuned"  # The vendor's best effort at one problem.
    OPERATORS = "operators"  # A stock kernel, for which the built-in operator stands in.


@dataclass(frozen=True)
class Measurement:
    """`fitted` says that figures of the chip were fitted to this row, among others.

    A known kernel belongs to a `sample`: the variants of one source. `pipe_us` has busy times, by
    keys such as `vector.MTE2`. A kernel that `has_run` before finds its code in the caches.
    """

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
    sample: str = ""
    pipe_us: Mapping[str, float] = field(default_factory=dict)
    has_run: bool = False

    @property
    def problem(self) -> str:
        attrs = (f"{name}={value}".replace(" ", "") for name, value in self.attrs.items())
        shapes, dtypes = zip(*(str(spec).split(":") for spec in self.inputs), strict=True)
        return " ".join([*shapes, *dict.fromkeys(dtypes), *attrs])


def _text(name: str) -> str:
    return (resources.files(__package__) / "data" / name).read_text(encoding="utf-8")


def _table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(_text(f"{name}.csv").splitlines()))


def published() -> list[Measurement]:
    sources = {row["source"]: row for row in _table("sources")}
    rows = ((suite, row) for suite in Suite for row in _table(suite))
    return [_measurement(suite, sources[row["source"]] | row) for suite, row in rows]


def figures_without(row: Measurement) -> dict[str, Any]:
    """What its chip's figures come to if its whole sample is left out of the fit."""
    figures: dict[str, Any] = json.loads(_text("left_out.json"))[row.sample][row.soc]
    return figures


def publishers() -> dict[str, str]:
    """Who published each source, and where on GitHub."""
    return {row["source"]: f"{row['publisher']}: {row['place']}" for row in _table("sources")}


def _value(text: str) -> object:
    return list(map(parse_value, text.split(","))) if "," in text else parse_value(text)


def _measurement(suite: Suite, row: Mapping[str, str]) -> Measurement:
    attrs = (each.split("=") for each in row["attrs"].split())
    pipes = (each.split("=") for each in row.get("pipe_us", "").split())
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
        roofline_us=float(row["roofline_us"]) if row.get("roofline_us") else None,
        fitted=row.get("fitted", "yes") == "yes",
        sample=row.get("sample", ""),
        pipe_us={name: float(text) for name, text in pipes},
        has_run=row["has_run"] == "yes",
    )
