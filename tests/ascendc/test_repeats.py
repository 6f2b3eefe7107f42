"""Estimates of Ascend C, from the repeats in its records."""

import json
from pathlib import Path

import pytest
from support import cli

import npusim

SOURCE = Path(__file__).parent / "sources" / "loops.asc"
KERNEL = npusim.compile(SOURCE, "loops")
TILE = 512
PLAIN, NESTED, TWO_HALVES, ODD_MIDDLE, READS, MEETS, ENDLESS, RING = range(8)


def launch(shape, tiles, **options):
    x = npusim.TensorSpec(tiles * TILE, "float32")
    return npusim.launch(KERNEL, [x, x, tiles, shape], soc="910b", cores=2, **options)


@pytest.mark.parametrize("shape", [PLAIN, NESTED, TWO_HALVES, ODD_MIDDLE])
def test_loops_are_found_whatever_their_shape(shape):
    estimate, exact = launch(shape, 3001, estimate=True), launch(shape, 3001)
    assert estimate.cycles == pytest.approx(exact.cycles, rel=0.01)
    assert estimate.estimate.instructions == pytest.approx(len(exact.trace), rel=0.001)
    assert estimate.estimate.simulated_share < 0.25


@pytest.mark.parametrize("shape", [READS, MEETS])
def test_a_loop_that_waits_for_answers_runs_whole(shape):
    estimate = launch(shape, 200, estimate=True)
    assert "keeps waiting" in estimate.estimate.exact_because
    assert estimate.cycles == launch(shape, 200).cycles


def test_a_race_that_only_the_gap_makes_is_not_reported():
    runs = {tiles: launch(RING, tiles, estimate=True) for tiles in range(600, 620, 4)}
    assert any("rounds left out" in run.estimate.exact_because for run in runs.values())
    for tiles, run in runs.items():
        if run.estimate.exact_because:
            (race,) = launch(RING, tiles, estimate=True, check="warn").findings
            assert "left out may be the cause" in race.fix


def test_an_endless_loop_still_meets_the_limit(monkeypatch):
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "10000")
    with pytest.raises(npusim.KernelError, match="too many instructions"):
        launch(ENDLESS, 2, estimate=True)


def test_a_program_can_sample_a_launch_again(capsys, tmp_path, monkeypatch):
    def report(option):
        status, _, errors = cli(capsys, "exec", SOURCE, option, "--json", tmp_path / "run.json")
        assert status == 0
        return json.loads((tmp_path / "run.json").read_text()), errors

    (first, errors), (exact, _) = report("--estimate"), report("--timing-only")
    assert "an estimated" in errors
    assert first["cycles"] == pytest.approx(exact["cycles"], rel=0.01)
    assert [each["estimate"]["simulated_share"] < 0.1 for each in first["launches"]] == [True] * 2
    monkeypatch.setattr("npusim.runtime.estimating.TOLERANCE", -1)  # No sample will do.
    whole, _ = report("--estimate")
    assert whole["cycles"] == exact["cycles"]
    assert "does not show the pace" in whole["estimate"]["exact_because"]
