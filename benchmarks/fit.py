"""Fits chips' figures to the published timings. Usage: python -m benchmarks.fit [FAMILY ...]

It prints better figures, for you to copy to configs/. It also fits them without each sample in
turn, and writes those for `npusim validate --left-out`. docs/timing-model.md describes the method.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import npusim
from benchmarks.figures import FAMILIES, Family, Figure
from npusim.base.processes import ProcessPool, pool_size
from npusim.ops.simulation import unchecked_program
from npusim.program.program import Program
from npusim.soc.loading import figures_of
from npusim.validation import measurements
from npusim.validation.measurements import Measurement, published
from npusim.validation.replaying import effort, launch_of, times_us

LEFT_OUT = Path(measurements.__file__).parent / "data" / "left_out.json"
PROBE = 0.1  # The step of a finite difference, as a share of the figure.
# How hard a figure is drawn to its prior, if that was published and if not.
PUBLISHED_PULL, PULL = 15, 1
TYPICAL_ERROR = 0.06  # Far larger errors hardly count: a slow stock kernel says little of a chip.
STOCK_WEIGHT = 0.25
PIPE_WEIGHT, PIPE_ERROR, LEAST_PIPE_SHARE = 0.25, 0.2, 0.1
MOST_STOCK_EFFORT, MOST_PROBED_EFFORT = 10_000, 40_000
PROBED_PART, LONG_US = 16, 500
PRICED_ON_EXECUTION = ("paths.", "bursts.misaligned", "bursts.short", "vector.")


class Evidence(NamedTuple):
    """For each measured time: its log error, weight and typical error, and a slope by figure."""

    errors: np.ndarray
    weights: np.ndarray
    scales: np.ndarray
    slopes: np.ndarray


def value_of(figure: Figure) -> Any:
    return figures_of(npusim.load_soc(figure.chips[0]))[figure.key].value


def moved(figure: Figure, step: float) -> Any:
    """By a share of its value; to three digits, and whole where the figure is."""
    value = value_of(figure)
    result = type(value)(float(f"{max(0, value * (1 + step)):.3g}"))
    return min(result, 1.0) if figure.key.endswith(("share", "hit_weight")) else result


def can_matter(figure: Figure, program: Program) -> bool:
    section, name, *_ = figure.key.split(".")
    if section == "paths":
        return any(each.transfer and each.transfer.path == name for each in program.instructions)
    return section != "vector" or any("fused" in each.detail for each in program.instructions)


def log_times(row: Measurement, program: Program) -> np.ndarray:
    time_us, pipe_us = times_us(row, program)
    return np.log([time_us, *pipe_us.values()])


def evidence_of(row: Measurement, figures: Sequence[Figure]) -> Evidence:
    """The slopes of a long product come from a part of it. Those of other long rows are 0."""
    soc, least_us = npusim.load_soc(row.soc), LEAST_PIPE_SHARE * row.measured_us
    row = replace(row, pipe_us={pipe: us for pipe, us in row.pipe_us.items() if us > least_us})
    program = unchecked_program(*launch_of(row, soc), soc)
    errors = log_times(row, program) - np.log([row.measured_us, *row.pipe_us.values()])
    if "base" in row.attrs and effort(row) > MOST_PROBED_EFFORT:
        row = replace(
            row, attrs={**row.attrs, "part": max(PROBED_PART, 4 * row.attrs.get("part", 1))}
        )
    slopes = np.zeros((len(errors), len(figures)))
    if effort(row) <= MOST_PROBED_EFFORT:
        launch = launch_of(row, soc)
        program = unchecked_program(*launch, soc)
        before = log_times(row, program)
        for at, figure in enumerate(figures):
            if row.soc in figure.chips and can_matter(figure, program):
                value = moved(figure, -PROBE)
                chip = npusim.load_soc(soc, {figure.key: value})
                probed = replace(program, soc=chip)
                if figure.key.startswith(PRICED_ON_EXECUTION):
                    probed = unchecked_program(*launch, chip)
                slopes[:, at] = (log_times(row, probed) - before) / (value / value_of(figure) - 1)
    pipes = len(row.pipe_us)
    weights = np.array([1, *[PIPE_WEIGHT] * pipes]) * (1 if row.sample else STOCK_WEIGHT)
    return Evidence(errors, weights, np.array([TYPICAL_ERROR, *[PIPE_ERROR] * pipes]), slopes)


def best_steps(evidence: Sequence[Evidence], figures: Sequence[Figure]) -> np.ndarray:
    """Minimises a Cauchy loss of the linearised errors, by reweighted least squares."""
    errors, weights, scales, slopes = map(np.concatenate, zip(*evidence, strict=True))
    priors = np.array([figure.prior / value_of(figure) - 1 for figure in figures])
    pull = np.diag([PUBLISHED_PULL if figure.is_published else PULL for figure in figures])
    steps = np.zeros(len(figures))
    for _ in range(50):
        weighted = slopes.T * weights / ((errors + slopes @ steps) ** 2 + scales**2)
        steps = np.linalg.solve(weighted @ slopes + pull, pull @ priors - weighted @ errors)
    return steps


def gather(rows: Sequence[Measurement], figures: Sequence[Figure]) -> dict[str, Evidence]:
    calls = {row.id: (row, figures) for row in sorted(rows, key=effort, reverse=True)}
    with closing(ProcessPool(pool_size(None, len(rows)))) as pool:
        return dict(pool.run(evidence_of, calls))


def is_quick(row: Measurement) -> bool:
    """Enough to simulate many times. Only long stock rows show the rate of main memory."""
    is_long = row.measured_us > LONG_US and row.op != "MatMul"
    return effort(row) < (MOST_PROBED_EFFORT if is_long else MOST_STOCK_EFFORT)


def fit(name: str, family: Family) -> dict[str, Mapping[str, Any]]:
    """Prints the best figures, and returns by sample and chip those that do without that sample."""
    figures = family.fitted
    rows = [
        row
        for row in published()
        if row.fitted and row.soc in family.chips and (row.sample or is_quick(row))
    ]
    evidence = gather(rows, figures)
    print(f"{name}: {len(rows)} rows")
    for figure, step in zip(figures, best_steps(list(evidence.values()), figures), strict=True):
        chips = "" if figure.chips == family.chips else f" on {', '.join(figure.chips)}"
        print(
            f"  {figure.key} = {moved(figure, step)}  # was {value_of(figure)}{chips}", flush=True
        )
    folds: dict[str, Any] = {}
    for sample, soc in sorted({(row.sample, row.soc) for row in rows if row.sample}):
        steps = best_steps([evidence[row.id] for row in rows if row.sample != sample], figures)
        own = {
            figure.key: moved(figure, step)
            for figure, step in zip(figures, steps, strict=True)
            if soc in figure.chips
        }
        folds.setdefault(sample, {})[soc] = own | dict(family.before.get(sample, {}))
    return folds


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - FAMILIES.keys():
        sys.exit(f"unknown family {', '.join(unknown)}; choose from {', '.join(FAMILIES)}")
    for family_name in sys.argv[1:] or FAMILIES:
        found, stored = fit(family_name, FAMILIES[family_name]), json.loads(LEFT_OUT.read_text())
        for sample_name, by_chip in found.items():
            stored.setdefault(sample_name, {}).update(by_chip)
        LEFT_OUT.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
