import re
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import spoilt

import npusim
from npusim.search import workers
from npusim.search.records import Failure, Trial
from npusim.search.store import Store

SAMPLE = Path(__file__).parent / "data" / "results-format-1.jsonl"
KEY = "3f6c0d1e5a7b49c2880e1d2f4a6b8c9d"
TRIAL = Trial({"cores": 4, "way": "cube", "l2": True}, 5400, 3.0, 4, {"UB": 49152}, "MTE2", 540, 99)


@pytest.fixture
def simulated(monkeypatch):
    """The tilings that are really simulated."""
    tilings, simulate = [], workers.simulate
    monkeypatch.setattr(
        workers,
        "simulate",
        lambda problem, tiling, rival: tilings.append(tiling) or simulate(problem, tiling, rival),
    )
    return tilings


def test_format_1_stays_readable(tmp_path):
    store = Store(shutil.copy(SAMPLE, tmp_path))
    assert store.get(KEY, {"l2": True, "cores": 4, "way": "cube"}) == TRIAL
    assert store.get(KEY, {"cores": 3}).reason.startswith("ZeroDivisionError")
    assert store.get(KEY, {"cores": 2}) is None
    assert store.get("another problem", TRIAL.tiling) is None


def test_a_file_cut_in_mid_line_keeps_its_whole_lines_and_takes_more(tmp_path):
    path, text = tmp_path / "results", SAMPLE.read_bytes()
    trial_end = text.index(b"99}}") + 4
    later = Failure({"cores": 9}, "a reason\nof two lines")
    for size in (*range(40), *range(trial_end - 20, trial_end + 20)):
        path.write_bytes(text[:size])
        Store(path).add(KEY, later)
        store = Store(path)
        assert store.get(KEY, later.tiling) == later
        assert store.get(KEY, TRIAL.tiling) == (TRIAL if size >= trial_end else None)
        assert path.read_bytes().startswith(text[:size])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"npusim":"results","format":2,"more":1}\n', "has format 2, but this npusim reads 1"),
        (b"import npusim\n", "is not a results file"),
        (b"\nnotes", "is not a results file"),
        (b'{"format":1}\n', "is not a results file"),
        (b"\xff\x00" * 10000, "is not a results file"),
    ],
    ids=["newer", "code", "blank line", "other json", "binary"],
)
def test_a_foreign_file_is_refused_and_left_alone(explore, tmp_path, content, message):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(npusim.InputError, match=message):
        explore(results=path)
    assert path.read_bytes() == content


def test_a_place_that_cannot_hold_results_is_refused(tmp_path):
    with pytest.raises(npusim.InputError, match="it is not a file"):
        Store(tmp_path)
    with pytest.raises(npusim.InputError, match=r"cannot keep results in .*No such file"):
        Store(tmp_path / "missing" / "results")


def test_a_search_carries_on_to_the_same_answer(explore, searched, simulated, tmp_path):
    explore(seed=3, trials=7, results=tmp_path / "results")
    assert explore(seed=3, results=tmp_path / "results").trials == searched.trials
    assert len(simulated) == 20


@pytest.mark.parametrize(
    "change",
    [
        {"soc": "950"},
        {"soc": npusim.load_soc("910b", {"gm.latency_cycles": 1})},
        {"inputs": [npusim.TensorSpec(40001, "float32")] * 2},
        {"attrs": {"bad_tile": 1}},
        {"cache": "warm"},
    ],
)
def test_another_problem_shares_the_file_but_no_trial(explore, simulated, tmp_path, change):
    for arguments in ({}, change, {}, change):
        explore(trials=1, results=tmp_path / "results", **arguments)
    assert len(simulated) == 2


@pytest.mark.filterwarnings("error")
@settings(max_examples=15)
@given(rng=st.randoms(use_true_random=True))
def test_a_search_resumes_from_any_edit_of_its_file_or_refuses_it(explore, tmp_path, rng):
    search = partial(explore, tiling={"cores": 2, "buffers": 2, "tile": [2048, 4096]})
    (path := tmp_path / "results").unlink(missing_ok=True)
    search(results=path)
    pieces = re.findall(r'"[^"]*"|[\d.]+|\W', path.read_text())
    values = [at for at in range(1, len(pieces)) if pieces[at - 1] == ":" and pieces[at] != "{"]
    pieces[rng.choice(values)] = rng.choice(["0", "-1", "1e308", "9" * 18, "null", '""', "[1]"])
    path.write_text("".join(spoilt(rng, pieces) if rng.random() < 0.3 else pieces))
    with suppress(npusim.InputError):
        assert "cycles" in repr(search(results=path))
