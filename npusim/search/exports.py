"""Searches as JSON and as CSV."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from npusim.base.errors import NpuSimError
from npusim.base.text import setting_text
from npusim.hardware.accuracy import TIE_MARGIN
from npusim.search.analysis import RESOURCES, influences, trade_off
from npusim.search.records import NOT_COMPARED, Exploration, Outcome, Trial
from npusim.soc import Soc


class Point(NamedTuple):
    """One problem of a sweep, and what was found. `command` repeats the winner."""

    op: str
    soc: Soc
    overrides: dict[str, str]
    inputs: dict[str, str]
    attrs: dict[str, Any]
    found: Exploration | NpuSimError
    command: str | None


def _trial(found: Exploration, trial: Trial) -> dict[str, Any]:
    return {**msgspec.structs.asdict(trial), "gain": found.gain(trial), "tie": found.is_tie(trial)}


def as_record(point: Point) -> dict[str, Any]:
    found = point.found
    problem = {
        "op": point.op,
        "soc": point.soc.name,
        "caveat": point.soc.caveat or None,
        "overrides": point.overrides,
        "inputs": point.inputs,
        "attrs": point.attrs,
    }
    if isinstance(found, NpuSimError):
        return {**problem, "error": str(found), "best": None}
    return {
        **problem,
        "error": None,
        "best": _trial(found, found.best),
        "default": found.default and _trial(found, found.default),
        "verdict": found._verdict.word,
        "command": point.command,
        "published_error": TIE_MARGIN,
        "legal": found.legal,
        "ruled_out": found.ruled_out,
        "outranked": found.outranked,
        "resumed": found._resumed,
        "influence": {each.parameter: each.slowdown for each in influences(found.trials)},
        "trade_offs": {
            resource: list(map(found.trials.index, trade_off(found.trials, resource)))
            for resource in RESOURCES
        },
        "trials": [_trial(found, trial) for trial in found.trials],
        **{
            name: [{"tiling": each.tiling, "reason": each.reason} for each in failures]
            for name, failures in (("failures", found.failures), ("rejected", found.rejected))
        },
    }


_PARTS = {"overrides": "set", "inputs": "input", "attrs": "attr"}


def _plain(value: object) -> object:
    return setting_text(value) if isinstance(value, bool | list | tuple) else value


def _rows(point: Point) -> Iterator[dict[str, object]]:
    found = point.found
    problem: dict[str, object] = {"op": point.op, "soc": point.soc.name}
    for name, prefix in _PARTS.items():
        values = getattr(point, name).items()
        problem[name] = " ".join(f"{key}={value}" for key, value in values)
        problem |= {f"{prefix}.{key}": _plain(value) for key, value in values}
    problem["caveat"] = point.soc.caveat
    if isinstance(found, NpuSimError):
        yield {**problem, "failure": str(found)}
        return
    outcomes: list[Outcome] = [*found.trials, *found.rejected, *found.failures]
    for rank, outcome in enumerate(outcomes, 1):
        tiling = {f"tiling.{name}": _plain(value) for name, value in outcome.tiling.items()}
        if isinstance(outcome, Trial):
            figures = _trial(found, outcome)
            figures |= {"buffer_bytes": outcome.total_buffer_bytes, "rank": rank}
            figures["verdict"] = (found._verdict if rank == 1 else NOT_COMPARED).word
            yield {**problem, **figures, **tiling, "tie": setting_text(figures["tie"])}
        else:
            yield {**problem, **tiling, "failure": outcome.reason}


_COLUMNS = (
    *("op", "soc", "overrides", "inputs", "attrs", "rank", "cycles", "time_us", "gain", "tie"),
    *("cores", "buffer_bytes", "bottleneck", "limit_cycles", "instructions", "failure", "caveat"),
)


def as_table(points: Sequence[Point], only_best: bool = False) -> list[Sequence[object]]:
    """A heading, then a row for each tiling that was tried."""
    rows = [row for point in points for row in islice(_rows(point), only_best or None)]
    names = dict.fromkeys(name for row in rows for name in row if "." in name)
    tiling = [name for name in names if name.startswith("tiling.")]
    heading = [*dict.fromkeys([*_COLUMNS, *tiling, "verdict", *names, "simulated_share"])]
    return [heading, *([row.get(name) for name in heading] for row in rows)]
