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


class Influence(NamedTuple):
    """What the worst value of a parameter costs, once the other parameters are chosen to suit."""

    parameter: str
    slowdown: float
    worst: Setting


def slowdown(trial: Trial, best: Trial) -> float:
    """0.25 for a trial that takes a quarter longer."""
    return trial.cycles / best.cycles - 1 if best.cycles else 0.0


def parameters(trials: Iterable[Trial]) -> list[str]:
    return list(dict.fromkeys(name for trial in trials for name in trial.tiling))


def fastest_by_value(trials: Sequence[Trial], name: str) -> dict[Setting, Trial]:
    """In order of the values."""
    fastest = {trial.tiling[name]: trial for trial in reversed(trials) if name in trial.tiling}
    return dict(sorted(fastest.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def influences(trials: Sequence[Trial]) -> list[Influence]:
    """For each parameter that varies, the weightiest first."""
    found = []
    for name in parameters(trials):
        if len(fastest := fastest_by_value(trials, name)) > 1:
            worst = max(fastest.values(), key=lambda trial: trial.cycles)
            first = min(fastest.values(), key=lambda trial: trial.cycles)
            found.append(Influence(name, slowdown(worst, first), worst.tiling[name]))
    return sorted(found, key=lambda each: -each.slowdown)


def bands(trials: Sequence[Trial], name: str, most: int) -> list[list[Setting]]:
    """A parameter's values in order, neighbours joined until there are at most `most` groups."""
    values = list(fastest_by_value(trials, name))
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
