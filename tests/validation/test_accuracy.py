"""Guards the published errors on the rows that are quick to simulate."""

from collections import Counter
from dataclasses import astuple, replace

import pytest

from npusim import load_soc
from npusim.hardware.accuracy import PUBLISHED_ERROR
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.validation.measurements import Suite, published, publishers
from npusim.validation.replaying import Replayed, effort, replay_one
from npusim.validation.scores import published_scores, score, study_order

ROWS = published()


def replayed(rows):
    outcomes = [replay_one(row, load_soc(row.soc)) for row in rows]
    assert all(isinstance(each, Replayed) for each in outcomes), outcomes
    return outcomes


def test_every_row_ships_credited_and_is_a_valid_problem():
    assert Counter(row.suite for row in ROWS) == {"studies": 41, "tuned": 2, "operators": 289}
    assert len({row.id for row in ROWS}) == len(ROWS)
    assert {row.source for row in ROWS} == publishers().keys()
    for row in ROWS:
        if row.suite is not Suite.STUDIES:
            job = make_job(find_operator(row.op), row.inputs, row.attrs, load_soc(row.soc))
            assert job.outputs[0].size


def test_the_studies_are_met_and_in_order():
    points = replayed(row for row in ROWS if row.suite is Suite.STUDIES and effort(row) < 20_000)
    errors, pairs = score(points), study_order(points)
    assert errors.rows == 31
    assert errors.median == pytest.approx(PUBLISHED_ERROR, abs=0.005)
    assert errors.worst <= 0.10
    assert pairs
    assert all(pairs)


def test_operators_that_were_not_fitted_beat_the_roofline():
    unseen = [row for row in ROWS if row.suite is Suite.OPERATORS and not row.fitted]
    scores = published_scores(replayed([row for row in unseen if effort(row) < 600]))
    # Small problems are the harder ones, for the roofline too.
    errors = scores["operators"]
    assert errors.rows > 50
    assert errors.median <= errors.roofline_median
    assert errors.mean <= 0.85 * errors.roofline_mean
    assert scores["operators, cold element-wise"].median <= 0.11


def test_the_cube_waits_for_its_loads_as_on_the_chip():
    (product,) = replayed(row for row in ROWS if row.problem == "2048x2048 2048x2048 float16")
    assert abs(product.error) <= 0.12


def test_scores_and_order_by_hand():
    first = ROWS[0]
    times = [(100, 90, 150), (200, 260, 200), (110, 132, None), (400, 240, 100)]
    rows = [
        Replayed(replace(first, measured_us=measured_us), simulated_us, roofline_us)
        for measured_us, simulated_us, roofline_us in times
    ]
    assert astuple(score(rows)) == pytest.approx((4, 0.25, 0.25, 0.4, 0.5, 1.25 / 3))
    assert sorted(study_order(rows)) == [False, True, True, True, True]
