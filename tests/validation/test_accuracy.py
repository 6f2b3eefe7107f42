"""Guards the published errors on the rows that are quick to simulate."""

from collections import Counter
from dataclasses import astuple, replace

import pytest

from npusim import load_soc
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.validation.measurements import Suite, figures_without, published, publishers
from npusim.validation.replaying import Replayed, effort, replay_one
from npusim.validation.scores import order_by_gap, pipe_scores, published_scores, score, study_order

ROWS = published()


def replayed(rows):
    outcomes = [replay_one(row, load_soc(row.soc)) for row in rows]
    assert all(isinstance(each, Replayed) for each in outcomes), outcomes
    return outcomes


def test_every_row_ships_credited_and_is_a_valid_problem():
    counts = {"studies": 41, "samples": 71, "tuned": 2, "operators": 289}
    assert Counter(row.suite for row in ROWS) == counts
    assert len({row.id for row in ROWS}) == len(ROWS)
    assert {row.source for row in ROWS} == publishers().keys()
    for row in ROWS:
        if not row.sample:
            job = make_job(find_operator(row.op), row.inputs, row.attrs, load_soc(row.soc))
            assert job.outputs[0].size


def test_the_studies_are_met_and_in_order():
    points = replayed(row for row in ROWS if row.suite is Suite.STUDIES and effort(row) < 20_000)
    errors, pairs = score(points), study_order(points)
    assert errors.rows == 31
    assert errors.median <= 0.03
    assert errors.worst <= 0.15
    assert sum(pairs) > 0.97 * len(pairs)


def test_the_samples_are_met_pipe_by_pipe():
    points = replayed(row for row in ROWS if row.suite is Suite.SAMPLES and effort(row) < 10_000)
    assert len({row.measurement.sample for row in points}) == 6
    assert score(points).median <= 0.08
    assert pipe_scores(points)["all"].median <= 0.15


@pytest.mark.parametrize(
    "name", ["gelu-tail-950-3", "modulo-950-1", "strided-910b-1", "mx-950-3", "mmad-gelu-950-3"]
)
def test_a_long_sample_keeps_the_pace_of_its_original(name):
    (row,) = [row for row in ROWS if row.id == name]
    if "base" in row.attrs:
        row = replace(row, attrs={**row.attrs, "part": 8})
    assert abs(replayed([row])[0].error) <= 0.15


def test_cube_and_vector_cores_are_as_busy_as_in_the_grouped_product():
    (row,) = [row for row in ROWS if row.id == "grouped-910b-2"]
    (point,) = replayed([replace(row, attrs={**row.attrs, "part": 2})])
    for pipe in ("cube.M", "cube.MTE1", "vector.V", "vector.S"):
        assert point.pipe_us[pipe] == pytest.approx(row.pipe_us[pipe], rel=0.2), pipe


def test_each_sample_has_figures_that_were_fitted_without_it():
    for row in {(row.sample, row.soc): row for row in ROWS if row.sample}.values():
        assert load_soc(row.soc, figures_without(row)) != load_soc(row.soc)
    # Only this sample shows what a 64-bit division costs.
    (row,) = [row for row in ROWS if row.id == "divide-950-2"]
    soc = load_soc(row.soc)
    assert replay_one(row, soc, left_out=True).error < -0.8 < -0.1 < replay_one(row, soc).error


def test_no_stock_problem_is_on_both_sides_of_the_fit():
    sides = {}
    for row in ROWS:
        if row.suite is Suite.OPERATORS:
            problem = row.soc, row.op, tuple(spec.shape for spec in row.inputs)
            assert sides.setdefault(problem, row.fitted) == row.fitted


def test_small_stock_problems_that_were_not_fitted_stay_close():
    unseen = [row for row in ROWS if row.suite is Suite.OPERATORS and not row.fitted]
    scores = published_scores(replayed([row for row in unseen if effort(row) < 600]))
    # These are the hardest: a roofline that was fitted to them does as well.
    errors = scores["operators"]
    assert errors.rows > 50
    assert errors.median <= 0.15
    assert errors.mean <= 0.23
    assert scores["operators, cold element-wise"].median <= 0.11


def test_the_cube_waits_for_its_loads_as_on_the_chip():
    (product,) = replayed(row for row in ROWS if row.problem == "2048x2048 2048x2048 float16")
    assert abs(product.error) <= 0.15


def test_scores_and_order_by_hand():
    first = ROWS[0]
    times = [(100, 90, 150), (200, 260, 200), (110, 132, None), (400, 240, 100)]
    rows = [
        Replayed(replace(first, measured_us=measured_us), simulated_us, roofline_us)
        for measured_us, simulated_us, roofline_us in times
    ]
    assert astuple(score(rows)) == pytest.approx((4, 0.25, 0.25, 0.4, 0.5, 1.25 / 3))
    assert sorted(study_order(rows)) == [False, True, True, True, True]
    # Simulated, the pairs are 8%, 47%, 82%, 97%, 167% and 189% apart. Only the closest is wrong.
    assert order_by_gap(rows) == [(0.05, 1, 0), (0.15, 5, 5)]


def test_only_pipes_that_were_busy_for_long_are_scored():
    row = replace(
        ROWS[0], measured_us=90, pipe_us={"vector.V": 40, "vector.MTE2": 80, "vector.S": 30}
    )
    scores = pipe_scores(
        [Replayed(row, 90, None, {"vector.V": 50, "vector.MTE2": 76, "vector.S": 1})]
    )
    medians = {pipe: each.median for pipe, each in scores.items()}
    assert medians == pytest.approx({"vector.MTE2": 0.05, "vector.V": 0.25, "all": 0.15})
