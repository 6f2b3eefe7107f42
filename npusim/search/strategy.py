"""Chooses which tilings to simulate: Bayesian optimisation over a finite space.

A Gaussian process, fitted to the trials so far, says which tilings are likeliest to beat the
best. Each batch depends only on the seed and on the batches before it, never on who ran them.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.search.records import Outcome, Setting, Trial
from npusim.search.space import Space

LEAST_TRIALS = 20
MOST_TRIALS = 64
ENOUGH_INSTRUCTIONS = 2_000_000
LEAST_ESTIMATES, ENOUGH_WITH_ESTIMATES = 12, 100_000
LEAST_GAIN = 0.01
_LEAST_BATCH = 4
_BATCHES = 8
_FITTED_TRIALS = 200
_FITTING_STEPS = 120
_GAP_FLOOR = 0.1
_NOISE = 1e-3


def usual_trials(legal: int) -> int:
    return min(legal, max(LEAST_TRIALS, min(legal // 4, MOST_TRIALS)))


def has_done_enough(outcomes: Collection[Outcome], is_estimating: bool, last_gain: float) -> bool:
    """Ends the usual search of a large problem early. Unlike seconds, instructions repeat.

    `last_gain` is the share of the best time that the last batch saved.
    """
    simulated = sum(x.instructions * x.simulated_share for x in outcomes if isinstance(x, Trial))
    if is_estimating and last_gain < LEAST_GAIN:
        return len(outcomes) >= LEAST_ESTIMATES and simulated >= ENOUGH_WITH_ESTIMATES
    return len(outcomes) >= LEAST_TRIALS and simulated >= ENOUGH_INSTRUCTIONS


def _axis(values: Sequence[Setting | None]) -> Array:
    """Coordinates for one parameter. Sizes lie on a log scale, and words equally far apart."""
    sizes = np.array([each if type(each) is int else np.nan for each in values], np.float64)
    words = list(dict.fromkeys(each for each in values if type(each) is not int))
    columns = [np.array([each == word for each in values]) * math.sqrt(0.5) for word in words]
    if (known := ~np.isnan(sizes)).any():
        sizes -= min(0, sizes[known].min())
        scale = np.log(np.maximum(sizes, sizes[sizes > 0].min(initial=2**62) / 2))
        scale = (scale - scale[known].min()) / (np.ptp(scale[known]) or 1)
        columns.append(np.where(known, scale, 0.5))
    return np.stack(columns, axis=1)


class Strategy:
    def __init__(self, space: Space, seed: int) -> None:
        names = dict.fromkeys(name for tiling in space.tilings for name in tiling)
        axes = [_axis([tiling.get(name) for tiling in space.tilings]) for name in names]
        axes.append(_axis([nbytes or None for nbytes in space.buffer_bytes]))
        self._points = np.concatenate(axes, axis=1)
        self._axis_of_column = np.repeat(range(len(axes)), [axis.shape[1] for axis in axes])
        self._rng = np.random.default_rng(seed)
        self._log_weights = np.zeros(len(axes))
        self._batch = max(_LEAST_BATCH, usual_trials(len(space.tilings)) // _BATCHES)

    def next_batch(self, cycles: Mapping[int, int | None]) -> list[int]:
        """From the cycles of the tilings tried, by their number. None stands for a failure."""
        count = min(self._batch, len(self._points) - len(cycles))
        timed = [each for each in cycles.values() if each is not None]
        if len(timed) < _LEAST_BATCH:
            return self._scattered(sorted(cycles), count)
        ranked = sorted(cycles, key=lambda at: (cycles[at] or math.inf, at))[:_FITTED_TRIALS]
        times = np.array([cycles[at] or max(timed) for at in ranked], np.float64)
        # Gaps on a log scale: one hopeless tiling must not hide the differences among good ones.
        gaps = np.log(np.log(times / times.min()) + _GAP_FLOOR)
        gaps = (gaps - gaps.mean()) / (gaps.std() or 1)
        self._fit(ranked, gaps)
        return self._promising(ranked, gaps, list(cycles), count)

    def _scattered(self, tried: list[int], count: int) -> list[int]:
        """The default first, and then tilings at random."""
        others = self._rng.permutation(np.arange(1, len(self._points))).tolist()
        return [at for at in (0, *others) if at not in tried][:count]

    def _covariance(self, log_weights: Array, rows: Array, columns: Array) -> Array:
        """Matern 3/2, with a length scale for each parameter."""
        scale = np.exp(log_weights)[self._axis_of_column]
        a, b = rows * scale, columns * scale
        squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
        distance = np.sqrt(np.maximum(squares, 0))
        covariance: Array = (1 + distance) * np.exp(-distance)
        return covariance

    def _factor(self, log_weights: Array, tried: list[int]) -> Array:
        points = self._points[tried]
        covariance = self._covariance(log_weights, points, points)
        return np.linalg.cholesky(covariance + _NOISE * np.eye(len(tried)))

    def _fit(self, tried: list[int], gaps: Array) -> None:
        """Climbs to the likeliest length scales, one at a time."""

        def surprise(log_weights: Array) -> float:
            factor = self._factor(log_weights, tried)
            misfit = np.square(np.linalg.solve(factor, gaps)).mean() + 1e-9
            prior = np.square(log_weights).sum() / 2
            return float(len(tried) / 2 * np.log(misfit) + np.log(factor.diagonal()).sum() + prior)

        least = surprise(self._log_weights)
        for step in range(_FITTING_STEPS):
            moved = self._log_weights.copy()
            moved[step % len(moved)] += self._rng.normal(0, 0.7)
            if (value := surprise(moved)) < least:
                least, self._log_weights = value, moved

    def _promising(self, fitted: list[int], gaps: Array, tried: list[int], count: int) -> list[int]:
        """By expected improvement. Each pick counts as measured, so the next looks elsewhere."""
        weights, points = self._log_weights, self._points
        factor = self._factor(weights, fitted)
        basis = np.linalg.solve(factor, self._covariance(weights, points[fitted], points))
        whitened = np.linalg.solve(factor, gaps)
        mean, signal = whitened @ basis, np.square(whitened).mean() + 1e-9
        target, picks = gaps.min(), list[int]()
        for _ in range(count):
            variance = np.maximum(1 - np.square(basis).sum(axis=0), 0) + _NOISE
            promise = _expected_improvement(target - mean, np.sqrt(signal * variance))
            promise[tried + picks] = -np.inf
            picks.append(pick := int(promise.argmax()))
            shared = self._covariance(weights, points[[pick]], points) - basis[:, pick] @ basis
            basis = np.concatenate([basis, shared / math.sqrt(variance[pick])])
            target = min(target, mean[pick])
        return picks


def _expected_improvement(lead: Array, deviation: Array) -> Array:
    z = lead / deviation
    below = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in z])
    improvement: Array = lead * below + deviation * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return improvement
