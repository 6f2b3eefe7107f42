"""The error of the model over sets of replayed rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations
from statistics import fmean, median
from typing import NamedTuple

from npusim.validation.measurements import Measurement, Suite
from npusim.validation.replaying import Replayed

CLEARLY_SLOWER = 1.15
MAIN_PIPE_SHARE = 1 / 3
GAPS = 0, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15
_NOT_ELEMENTWISE = ("MatMul", "RmsNorm", "Softmax", "SplitV")

_PUBLISHED_SETS: Mapping[str, Callable[[Measurement], bool]] = {
    "known kernels": lambda row: bool(row.sample),
    "samples": lambda row: row.suite is Suite.SAMPLES,
    "studies (all fitted)": lambda row: row.suite is Suite.STUDIES,
    "tuned MatMul (not fitted)": lambda row: row.suite is Suite.TUNED,
    "operators": lambda row: row.suite is Suite.OPERATORS,
    "operators, fitted": lambda row: row.suite is Suite.OPERATORS and row.fitted,
    "operators, not fitted": lambda row: row.suite is Suite.OPERATORS and not row.fitted,
    "operators, warm": lambda row: row.suite is Suite.OPERATORS and row.cache == "warm",
    "operators, cold": lambda row: row.suite is Suite.OPERATORS and row.cache == "cold",
    "operators, cold element-wise": lambda row: (
        row.cache == "cold" and row.suite is Suite.OPERATORS and row.op not in _NOT_ELEMENTWISE
    ),
}


@dataclass(frozen=True)
class Score:
    """Absolute errors, as fractions. The roofline has none where it does not apply."""

    rows: int
    median: float
    mean: float
    worst: float
    roofline_median: float | None
    roofline_mean: float | None


def score(rows: Sequence[Replayed]) -> Score:
    errors = [abs(row.error) for row in rows]
    baseline = [
        abs(row.roofline_us / row.measurement.measured_us - 1) for row in rows if row.roofline_us
    ]
    roofline = (median(baseline), fmean(baseline)) if baseline else (None, None)
    return Score(len(rows), median(errors), fmean(errors), max(errors), *roofline)


def published_scores(rows: Sequence[Replayed], left_out: bool = False) -> dict[str, Score]:
    sets = {
        (f"{name.partition(' (')[0]}, left out" if left_out else name): [
            row for row in rows if belongs(row.measurement)
        ]
        for name, belongs in _PUBLISHED_SETS.items()
    }
    return {name: score(members) for name, members in sets.items() if members}


def by_chip_and_operator(rows: Sequence[Replayed]) -> dict[tuple[str, str], list[Replayed]]:
    groups: dict[tuple[str, str], list[Replayed]] = {}
    for row in rows:
        groups.setdefault((row.measurement.soc, row.measurement.op), []).append(row)
    return dict(sorted(groups.items()))


def study_order(rows: Sequence[Replayed]) -> list[bool]:
    """For each pair of one study's points that clearly differ, whether the model agrees."""
    studies = by_chip_and_operator([row for row in rows if row.measurement.suite is Suite.STUDIES])
    return [
        slow.simulated_us > fast.simulated_us
        for points in studies.values()
        for slow, fast in permutations(points, 2)
        if slow.measurement.measured_us > CLEARLY_SLOWER * fast.measurement.measured_us
    ]


class Order(NamedTuple):
    """Of the pairs whose simulated times differ by over `gap`, up to the next of `GAPS`."""

    gap: float
    pairs: int
    in_order: int


def order_by_gap(rows: Sequence[Replayed]) -> list[Order]:
    """How often the variant of a sample that is simulated as faster was measured so too."""
    pairs = [
        sorted(pair, key=lambda row: row.simulated_us)
        for pair in combinations([row for row in rows if row.measurement.sample], 2)
        if len({(row.measurement.sample, row.measurement.soc, row.measurement.op) for row in pair})
        == 1
    ]
    verdicts = [
        (
            slow.simulated_us / fast.simulated_us - 1,
            slow.measurement.measured_us > fast.measurement.measured_us,
        )
        for fast, slow in pairs
    ]
    bands = (
        (gap, [is_right for apart, is_right in verdicts if gap < apart <= next_gap])
        for gap, next_gap in pairwise([*GAPS, math.inf])
    )
    return [Order(gap, len(each), sum(each)) for gap, each in bands if each]


def pipe_scores(rows: Sequence[Replayed]) -> dict[str, Score]:
    """Of the pipes that were busy for over a third of their run: each, and then `all`."""
    errors: dict[str, list[float]] = {}
    for row in rows:
        for pipe, measured_us in row.measurement.pipe_us.items():
            if measured_us > MAIN_PIPE_SHARE * row.measurement.measured_us:
                errors.setdefault(pipe, []).append(abs(row.pipe_us[pipe] / measured_us - 1))
    ordered = dict(sorted(errors.items()))
    if errors:
        ordered["all"] = [error for each in errors.values() for error in each]
    return {
        pipe: Score(len(each), median(each), fmean(each), max(each), None, None)
        for pipe, each in ordered.items()
    }
