"""The error of the model over sets of replayed rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean, median

from npusim.validation.measurements import Measurement, Suite
from npusim.validation.replaying import Replayed

CLEARLY_SLOWER = 1.15
_NOT_ELEMENTWISE = ("MatMul", "RmsNorm", "Softmax", "SplitV")

_PUBLISHED_SETS: Mapping[str, Callable[[Measurement], bool]] = {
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


def published_scores(rows: Sequence[Replayed]) -> dict[str, Score]:
    sets = {
        name: [row for row in rows if belongs(row.measurement)]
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
