"""Searches by estimates and lower bounds, held to exhaustive ones."""

import pytest
from support import add

import npusim
from npusim.search import strategy

CHIP = npusim.load_soc("910b", {"cores.vector": 4})
TENSORS = [npusim.TensorSpec(1_500_000, "float16")] * 3
SPACE = {"tile": [512, 1024, 2048, 4096], "buffers": [1, 2], "cores": [2, 4]}


def explore(kernel=add, tensors=TENSORS, space=SPACE, **options):
    return npusim.explore(kernel, tensors, soc=CHIP, space=space, workers=1, **options)


@pytest.fixture(scope="module")
def exact():
    found = explore(exhaustive=True)
    assert not found.outranked
    assert not any(each.is_estimate for each in found.trials)
    return {tuple(each.tiling.values()): each.cycles for each in found.trials}


def test_the_winner_is_the_true_one_and_its_time_is_exact(exact):
    found = explore(params={"tile": 4096})
    assert found.best.cycles == min(exact.values())
    assert not any(each.is_estimate for each in (found.best, found.default))
    assert found.outranked
    assert len(found.trials) + found.outranked == found.legal == len(exact)
    estimates = [each for each in found.trials if each.is_estimate]
    assert estimates
    for each in estimates:
        assert each.cycles == pytest.approx(exact[tuple(each.tiling.values())], rel=0.03)
    kept = {tuple(each.tiling.values()) for each in found.trials}
    assert all(exact[each] > 1.05 * found.best.cycles for each in exact.keys() - kept)


def test_a_search_carries_on_to_the_same_answer_but_no_estimate_passes_for_exact(exact, tmp_path):
    first, again = (explore(results=tmp_path / "kept.jsonl") for _ in range(2))
    assert (again.trials, again.outranked, again._resumed) == (first.trials, first.outranked, 16)
    space = {**SPACE, "buffers": [1], "cores": [4]}
    for each in explore(space=space, exhaustive=True, results=tmp_path / "kept.jsonl").trials:
        assert each.cycles == exact[tuple(each.tiling.values())]


def test_a_winner_beyond_the_limit_stays_an_estimate_and_says_so(exact, monkeypatch):
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "2500")
    found = explore()
    assert found.best.is_estimate
    assert found.best.cycles == pytest.approx(min(exact.values()), rel=0.03)
    assert "an estimated" in repr(found)
    assert "only a part was checked" in repr(found)


def test_tilings_that_lost_to_a_faulty_one_get_their_turn():
    @npusim.kernel
    def hasty(core, x, y, z, *, racy=True):
        if not racy:
            return add(core, x, y, z)
        t = core.buffer("t", 64, x.dtype)
        core.copy(t, x[:64])
        return core.copy(z[:64], t)

    found = explore(hasty, space={"racy": [True, False]})
    assert found.best.tiling == {"racy": False}
    assert [each.tiling for each in found.rejected] == [{"racy": True}]


def test_a_bound_does_not_take_heavy_first_rounds_for_all():
    @npusim.kernel
    def uneven(core, x, y, z, *, early=False):
        t = core.buffer("t", 2048, x.dtype)
        for at in core.rounds(range(3000)):
            for _ in range(1 + 9 * (at < 100) if early else 2):
                core.duplicate(t, 0)

    assert explore(uneven, space={"early": [False, True]}, cores=1).best.tiling == {"early": True}


@pytest.mark.parametrize(("saving", "stops_early"), [(0, True), (0.05, False)])
def test_a_search_goes_on_only_while_it_gains(saving, stops_early, monkeypatch):
    monkeypatch.setattr(strategy, "ENOUGH_WITH_ESTIMATES", 1)
    order = {}

    @npusim.kernel
    def ever_quicker(core, x, y, z, *, choice=0):
        core.scalar_ops(1)
        for _ in range(4):  # A rehearsal ends here, so only trials take a place in the order.
            core.barrier()
        core.scalar_ops(round(1e6 * (1 - saving) ** order.setdefault(choice, len(order))))

    found = explore(ever_quicker, space={"choice": range(80)}, cores=1)
    assert len(found.trials) + found.outranked == (12 if stops_early else 20)
