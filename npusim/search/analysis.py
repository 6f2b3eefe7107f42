"""What the trials say about the parameters, and about what time can be traded for.

Every function takes trials in the order of an Exploration's: fastest first.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from npusim.search.records import Setting, Trial

RESOURCES: dict[str, Callable[[Trial], int]] = {
    "buffer_bytes": lambda trial: trial.total_buffer_bytes,
    "cores": lambda trial: trial.cores,
}
_GOOD_TRIALS = 10


class Influence(NamedTuple):
    """Two trials that differ in a parameter, and in `other_changes` more."""

    parameter: str
    good: Setting
    bad: Setting
    slowdown: float
    other_changes: int


def slowdown(trial: Trial, best: Trial) -> float:
    """0.25 for a trial that takes a quarter longer."""
    return trial.cycles / best.cycles - 1 if best.cycles else 0.0


def parameters(trials: Iterable[Trial]) -> list[str]:
    return list(dict.fromkeys(name for trial in trials for name in trial.tiling))


def values_of(trials: Iterable[Trial], name: str) -> list[Setting]:
    values = {trial.tiling[name] for trial in trials if name in trial.tiling}
    return sorted(
        values, key=lambda value: (isinstance(value, str), isinstance(value, tuple), value)
    )


def influences(trials: Sequence[Trial]) -> list[Influence]:
    """For each parameter, the most that changing it costs a good tiling; the weightiest first.

    The pairs that differ in least else are used, so no parameter is blamed for another's harm.
    """
    pairs: dict[str, list[Influence]] = {}
    for rank, good in enumerate(trials[:_GOOD_TRIALS]):
        for bad in trials[rank + 1 :]:
            changed = [n for n, value in good.tiling.items() if bad.tiling.get(n, value) != value]
            for name in changed:
                values = good.tiling[name], bad.tiling[name]
                pair = Influence(name, *values, slowdown(bad, good), len(changed) - 1)
                pairs.setdefault(name, []).append(pair)
    found = [min(each, key=lambda it: (it.other_changes, -it.slowdown)) for each in pairs.values()]
    return sorted(found, key=lambda each: -each.slowdown)


def bands(trials: Sequence[Trial], name: str, most: int) -> list[list[Setting]]:
    """A parameter's values in order, neighbours joined until there are at most `most` groups."""
    values = values_of(trials, name)
    count = min(most, len(values))
    return [
        values[at * len(values) // count : (at + 1) * len(values) // count] for at in range(count)
    ]


def fastest_with(trials: Sequence[Trial], wanted: dict[str, list[Setting]]) -> Trial | None:
    """The fastest trial in which each named parameter has one of the wanted values."""
    for trial in trials:
        if all(trial.tiling.get(name) in values for name, values in wanted.items()):
            return trial
    return None


def trade_off(trials: Sequence[Trial], resource: str) -> list[Trial]:
    """The Pareto front: from the fastest on, each trial that needs less than all faster ones."""
    use, front = RESOURCES[resource], list[Trial]()
    for trial in sorted(trials, key=lambda trial: (trial.cycles, use(trial))):
        if not front or use(trial) < use(front[-1]):
            front.append(trial)
    return front
