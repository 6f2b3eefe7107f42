"""Fits chips' figures to the published timings. Usage: python -m benchmarks.fit [STAGE ...]

A stage starts from the figures in configs/ and prints better ones, for you to copy there. It sees
only rows that are marked as fitted. docs/timing-model.md describes the method.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

import npusim
from npusim.program.program import Program
from npusim.soc.loading import figures_of
from npusim.validation.measurements import Measurement, Suite, published
from npusim.validation.replaying import effort, program_of, time_us

ROUNDS = 2
PROBE = 0.05  # The step of a finite difference, as a log ratio.
DAMPING = 2  # Keeps a figure near its start if the rows say little about it.
TYPICAL_ERROR = 0.08  # Far larger errors hardly count: a slow stock kernel says little of a chip.
PRICED_ON_EXECUTION = ("paths.", "bursts.misaligned", "bursts.short")


class Stage(NamedTuple):
    """Figures that `chips` share, which are kept in `file`."""

    file: str
    chips: tuple[str, ...]
    uses: Callable[[Measurement], bool]
    keys: tuple[str, ...]


# Rows of more effort are too slow to simulate many times.
def is_study(row: Measurement) -> bool:
    return row.suite is Suite.STUDIES and effort(row) < 60_000


def is_stock(row: Measurement) -> bool:
    return row.suite is Suite.OPERATORS and effort(row) < 10_000


def is_beyond_l2(row: Measurement) -> bool:
    return row.suite is Suite.OPERATORS and row.measured_us > 500 and effort(row) < 30_000


def is_short(row: Measurement) -> bool:
    return is_stock(row) and row.measured_us < 20


def is_warm(row: Measurement) -> bool:
    return is_stock(row) and row.cache == "warm" and row.op != "MatMul"


def is_matmul(row: Measurement) -> bool:
    return row.suite is Suite.OPERATORS and row.op == "MatMul" and effort(row) < 30_000


MEMORY = (
    "gm.tb_per_s",
    "gm.latency_cycles",
    "gm.copy_overhead_bytes",
    "l2.tb_per_s",
    "l2.usable_share",
    "l2.write_back_weight",
    "bursts.misaligned_extra_bytes",
    "paths.GM_L1.bytes_per_cycle",
    "paths.GM_L1.burst_cycles",
)
LAUNCH = ("launch.fixed_us", "launch.per_core_us")
ALL_910B = ("Ascend910B1", "Ascend910B2", "Ascend910B4")
STAGES = {
    "910b-memory": Stage(
        "families/ascend910b.toml",
        ("Ascend910B1",),
        is_study,
        (*MEMORY, "bursts.short_factor", "bursts.same_address_cycles_per_core"),
    ),
    "950-memory": Stage(
        "families/ascend950.toml",
        ("Ascend950PR_9589",),
        is_study,
        (*MEMORY, "bursts.same_address_cycles"),
    ),
    "910b-launch": Stage("families/ascend910b.toml", ALL_910B, is_short, LAUNCH),
    "910b-gap": Stage(
        "families/ascend910b.toml", ALL_910B, is_matmul, ("paths.GM_L1.burst_gap_cycles",)
    ),
    "910b-warm": Stage("families/ascend910b.toml", ALL_910B, is_warm, ("l2.warm_dirty_share",)),
    "910b2": Stage("Ascend910B2.toml", ("Ascend910B2",), is_stock, ("gm.tb_per_s",)),
    "910b4": Stage("Ascend910B4.toml", ("Ascend910B4",), is_beyond_l2, ("gm.tb_per_s",)),
    "950-launch": Stage("families/ascend950.toml", ("Ascend950PR_957b",), is_short, LAUNCH[:1]),
    "957b": Stage("Ascend950PR_957b.toml", ("Ascend950PR_957b",), is_stock, ("gm.tb_per_s",)),
    "950dt": Stage(
        "Ascend950DT_9581.toml", ("Ascend950DT_9581",), is_stock, ("gm.tb_per_s", LAUNCH[0])
    ),
}


def errors_of(rows: Sequence[Measurement]) -> Callable[[dict[str, float]], np.ndarray]:
    """Most figures need only the timing again, not the execution."""

    def chips(figures: dict[str, float]) -> dict[str, npusim.Soc]:
        return {name: npusim.load_soc(name, figures) for name in {row.soc for row in rows}}

    @lru_cache(maxsize=1)
    def programs(priced: tuple[tuple[str, float], ...]) -> list[Program]:
        socs = chips(dict(priced))
        return [program_of(row, socs[row.soc]) for row in rows]

    def errors(figures: dict[str, float]) -> np.ndarray:
        socs = chips(figures)
        priced = tuple(each for each in figures.items() if each[0].startswith(PRICED_ON_EXECUTION))
        ratios = [
            time_us(replace(program, soc=socs[row.soc]), row.cache) / row.measured_us
            for row, program in zip(rows, programs(priced), strict=True)
        ]
        return np.array(ratios) - 1

    return errors


def loss(error: np.ndarray) -> float:
    return float(np.log1p((error / TYPICAL_ERROR) ** 2).mean())


def moved(figures: dict[str, float], log_ratios: np.ndarray) -> dict[str, float]:
    """To three digits, and whole where the figure is."""
    values = {
        key: type(value)(float(f"{value * ratio:.3g}"))
        for (key, value), ratio in zip(figures.items(), np.exp(log_ratios), strict=True)
    }
    return {
        key: min(value, 1.0) if key.endswith("share") else value for key, value in values.items()
    }


def best_step(error: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Minimises the loss of the linearised errors, by reweighted least squares."""
    step = np.zeros(slopes.shape[1])
    for _ in range(50):
        weighted = slopes.T / ((error + slopes @ step) ** 2 + TYPICAL_ERROR**2)
        step = np.linalg.solve(weighted @ slopes + DAMPING * np.eye(len(step)), -weighted @ error)
    return step


def fit(name: str, stage: Stage) -> None:
    rows = [row for row in published() if row.fitted and row.soc in stage.chips and stage.uses(row)]
    known = figures_of(npusim.load_soc(stage.chips[0]))
    start = figures = {key: known[key].value for key in stage.keys}
    errors = errors_of(rows)
    before = error = errors(figures)
    for _ in range(ROUNDS):
        probes = [errors(moved(figures, each)) for each in PROBE * np.eye(len(figures))]
        trial = moved(figures, best_step(error, (np.array(probes) - error).T / PROBE))
        trial_error = errors(trial)
        if loss(trial_error) >= loss(error):
            break
        figures, error = trial, trial_error
    print(f"{name}: configs/{stage.file}, {len(rows)} rows")
    for label, each in (("before", abs(before)), ("after", abs(error))):
        print(f"  {label}: median error {np.median(each):.1%}, worst {each.max():.1%}")
    for key, value in figures.items():
        print(f"  {key} = {value}  # was {start[key]}", flush=True)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - STAGES.keys():
        sys.exit(f"unknown stage {', '.join(unknown)}; choose from {', '.join(STAGES)}")
    for stage_name in sys.argv[1:] or STAGES:
        fit(stage_name, STAGES[stage_name])
