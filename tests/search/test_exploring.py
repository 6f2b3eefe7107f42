import subprocess
import sys

import numpy as np
import pytest

import npusim
from npusim.search import strategy

FEW = {"cores": 2, "buffers": 2, "tile": [2048, 4096]}


@pytest.fixture(scope="module")
def everything(explore):
    return explore(exhaustive=True)


@pytest.fixture(scope="module")
def arrays():
    return list(np.random.default_rng(0).standard_normal((2, 40000), np.float32))


def test_an_exhaustive_search_ranks_every_legal_tiling(everything):
    assert len(everything.trials) == everything.legal == 60 - sum(everything.ruled_out.values())
    cycles = [trial.cycles for trial in everything.trials]
    assert cycles == sorted(cycles)
    assert everything.best.cycles == cycles[0] < everything.default.cycles


def test_run_repeats_the_trials(everything, op_file, vectors, arrays):
    for trial in everything.trials[::10]:
        run = npusim.run(op_file, arrays, soc="910b", tiling=trial.tiling)
        assert (run.cycles, run.time_us) == (trial.cycles, trial.time_us)
        assert trial.instructions == len(run.trace)
        assert trial.cores == trial.tiling["cores"]
        assert trial.buffer_bytes == {"UB": 3 * 4 * trial.tiling["tile"] * trial.tiling["buffers"]}
        assert 0 < trial.limit_cycles < trial.cycles
    assert everything.default.cycles == npusim.run(op_file, vectors, soc="910b").cycles


def test_the_default_search_comes_close_in_twenty_trials(everything, searched):
    assert len(searched.trials) == 20 < everything.legal
    assert searched.best.cycles <= 1.02 * everything.best.cycles


def test_the_seed_decides_and_a_budget_cuts_the_same_search_short(explore, searched):
    short = explore(seed=3, trials=6).trials
    assert len(short) == 6
    assert all(trial in searched.trials for trial in short)
    assert explore(seed=4, trials=6).trials != short


def test_slow_trials_end_the_usual_search_early_but_not_a_budgeted_one(explore, monkeypatch):
    wide = {"cores": 1, "buffers": 1, "tile": range(1024, 1024 + 8 * 96, 8)}
    arguments = {"inputs": [npusim.TensorSpec(64, "float32")] * 2, "tiling": wide}
    assert len(explore(**arguments).trials) == 24
    monkeypatch.setattr(strategy, "ENOUGH_INSTRUCTIONS", 1)
    assert len(explore(**arguments).trials) == 20
    assert len(explore(**arguments, trials=24).trials) == 24


def test_when_time_is_up_at_once_there_is_still_an_answer(explore):
    found = explore(seconds=1e-6, exhaustive=True)
    assert found.trials == [found.default]


def test_the_default_is_the_baseline_even_if_pins_exclude_it(explore, everything):
    found = explore(tiling=FEW)
    assert sorted(trial.tiling["tile"] for trial in found.trials) == [2048, 4096]
    assert found.default == everything.default
    assert found.gain(found.best) == everything.default.cycles / found.best.cycles


def test_a_warm_cache_is_passed_on(explore, op_file, vectors):
    best = explore(tiling=FEW, cache="warm").best
    warm, cold = (
        npusim.run(op_file, vectors, soc="910b", tiling=best.tiling, cache=cache).cycles
        for cache in ("warm", "cold")
    )
    assert best.cycles == warm < cold


def test_a_failing_trial_is_recorded_and_the_search_goes_on(explore):
    found = explore(attrs={"trouble": "raise", "bad_tile": 2048}, tiling=FEW)
    assert [trial.tiling["tile"] for trial in found.trials] == [4096]
    (failure,) = found.failures
    assert failure.tiling["tile"] == 2048
    assert failure.reason.startswith("ZeroDivisionError: a slip in the kernel (tiled_add.py:")
    assert found.default is None
    assert found.gain(found.best) is None


@pytest.mark.parametrize(("trouble", "reason"), [("race", "race: "), ("wrong", "wrong result: ")])
def test_a_faulty_tiling_cannot_win(explore, arrays, trouble, reason):
    tiling = {"cores": 1, "buffers": 1, "tile": [256, 8192]}
    found = explore(inputs=arrays, attrs={"trouble": trouble, "bad_tile": 8192}, tiling=tiling)
    assert found.best.tiling["tile"] == 256
    (rejected,) = found.rejected
    assert rejected.tiling["tile"] == 8192
    assert rejected.reason.startswith(reason)
    assert repr(found).endswith("outputs match the reference; 1 faster REJECTED by the checks>")


def test_a_wrong_kernel_has_no_winner_or_is_said_to_be_unchecked(explore, arrays):
    wrong = {"attrs": {"trouble": "wrong"}, "tiling": FEW}
    with pytest.raises(npusim.KernelError, match="wrong result: "):
        explore(inputs=arrays, **wrong)
    assert repr(explore(**wrong)).endswith("; values not compared>")


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise", "every trial of TiledAdd on Ascend910B1 failed.*a slip in the kernel"),
        ("race", r"all trials of TiledAdd .* fail their checks.*race: .*tiled_add.py:\d+"),
    ],
)
def test_without_a_sound_tiling_there_is_no_winner(explore, trouble, message):
    with pytest.raises(npusim.KernelError, match=message):
        explore(attrs={"trouble": trouble}, tiling=FEW)


def test_an_empty_problem_has_one_tiling(explore):
    found = explore(inputs=[npusim.TensorSpec(0, "float32")] * 2)
    assert (found.best.tiling, found.best.cycles, found.gain(found.best)) == ({}, 0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tiling": {"tile": 1 << 20}}, r"no tiling of TiledAdd .* does not fit in UB \(12\)"),
        ({"trials": 0}, "trials must be a whole number of at least 1, not 0"),
        ({"workers": 1.5}, "workers must be a whole number"),
        ({"seed": None}, "seed must be a whole number of at least 0"),
        ({"seconds": float("nan")}, "seconds must be a number above 0"),
        ({"cache": "hot"}, "cache cannot be 'hot'"),
        ({"exhaustive": True, "trials": 3}, "exhaustive search takes no budget of trials"),
        ({"scheduler": "tcp://127.0.0.1:1"}, "which a scheduler does not use"),
    ],
)
def test_bad_arguments(explore, arguments, message):
    with pytest.raises(npusim.InputError, match=message):
        explore(**arguments)


def test_importing_npusim_loads_no_pool_cluster_or_terminal():
    heavy = "{'loky', 'cloudpickle', 'multiprocessing', 'distributed', 'rich'}"
    code = f"import sys, npusim; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
