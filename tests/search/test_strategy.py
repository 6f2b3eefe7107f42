import itertools
import math

import pytest

from npusim.search.space import Space
from npusim.search.strategy import Strategy, usual_trials

TILINGS = [
    {"way": way, "tile": 256 << power, "cores": cores, "pad": pad}
    for way, power, cores, pad in itertools.product(
        "ab", range(8), (1, 2, 4, 8, 16, 32, 48), (0, 32)
    )
]


def cycles_of(way, tile, cores, pad):
    """A narrow valley, far from the first tiling. Large tiles fail on one branch."""
    if way == "a" and tile > 8192:
        return None
    work = 1e6 / cores * (1 + 2000 / tile) * (1.3 if way == "a" else 1) * (1 if pad else 1.1)
    return round(work + 4 * tile + 3000 * cores)


def search(seed):
    strategy, cycles = Strategy(Space(TILINGS, [0] * len(TILINGS), {}, None), seed), {}
    while len(cycles) < usual_trials(len(TILINGS)):
        batch = strategy.next_batch(cycles)
        assert not cycles.keys() & batch
        cycles |= {at: cycles_of(**TILINGS[at]) for at in batch}
    return cycles


@pytest.mark.parametrize("seed", range(3))
def test_a_quarter_of_the_trials_finds_a_lone_optimum(seed):
    best, second = sorted(cycles_of(**tiling) or math.inf for tiling in TILINGS)[:2]
    assert second > best
    cycles = search(seed)
    assert next(iter(cycles)) == 0
    assert best in cycles.values()


@pytest.mark.parametrize(("legal", "trials"), [(7, 7), (40, 20), (83, 20), (203, 50), (5000, 64)])
def test_the_usual_budget(legal, trials):
    assert usual_trials(legal) == trials
