"""Searches over a bare kernel's parameters, and over a compiled kernel's or a program's macros."""

import copy
import json
import pickle
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import add, cli, local_cluster, specs

import npusim
from npusim.search.kernels import kernel_problem
from npusim.search.trials import simulate

DATA = Path(__file__).parent / "data"
SPACE = {"tile": [1024, 4096, 65536], "buffers": [1, 2], "cores": [1, 4]}
explore = partial(npusim.explore, soc="910b", workers=1)
launch = partial(npusim.launch, soc="910b")


@pytest.fixture
def arrays():
    x, y = np.random.default_rng(0).standard_normal((2, 16384), np.float32)
    return [x, y, np.zeros_like(x)]


@npusim.kernel
def lazy(core, x, y, z, *, share, shape=(1, 1024), scale=1.0):
    size = x.size // share
    add(core, x[:size], y[:size], z[:size], tile=shape[1])


@npusim.kernel
def steered(core, x, y, z, *, looks=False, tile=1024):
    if not looks or core.get(x[0:1]) > 0:
        core.scalar_ops(5000)
    add(core, x, y, z, tile=tile)


@npusim.operator
class Steered:
    inputs, outputs, dtypes = ("x", "y"), ("z",), ("float32",)
    kernel, reference = steered, np.add

    def tiling(self, job, choose):
        choose("cores", 2)
        choose("looks", False, [True])


def test_the_winner_goes_straight_back_to_launch(arrays):
    found = explore(add, arrays, space=SPACE)
    assert not arrays[2].any()
    assert (found.legal, found.ruled_out) == (8, {"does not fit in UB": 4})
    assert found.default is None  # In float32, its own buffers do not fit.
    for trial in found.trials:
        assert launch(add, arrays, params=trial.tiling).cycles == trial.cycles
    assert found.best.tiling["cores"] == found.best.cores == 4


def test_fixed_arguments_and_the_kernels_own_defaults(arrays):
    fixed = {"cores": 2, "cache": {"x": "warm", "y": "warm"}}
    found = explore(add, arrays, space={"tile": [256, 2048]}, params={"buffers": 1}, **fixed)
    assert found.best.tiling == {"buffers": 1, "tile": 2048}
    assert found.default.tiling == {"buffers": 1, "tile": 8192}
    assert found.best.cycles == launch(add, arrays, params=found.best.tiling, **fixed).cycles
    assert found.best.cycles < launch(add, arrays, params=found.best.tiling, cores=2).cycles
    assert "outputs match those with buffers=1 tile=8192, as there is no reference" in repr(found)
    timed = explore(add, [npusim.TensorSpec(16384, "float16")] * 3, space={"tile": 256, "cores": 2})
    assert timed.default.tiling == {"tile": 8192, "cores": 48}
    assert repr(timed).endswith("; values not compared>")
    with pytest.raises(npusim.InputError, match="cores is 2, but 3 in params"):
        launch(add, arrays, cores=2, params={"cores": 3})


def test_a_tiling_that_skips_work_does_not_win(arrays):
    found = explore(lazy, arrays, cores=1, space={"share": [2, 1]})
    assert (found.best.tiling, found.default) == ({"share": 1}, None)
    assert (
        "8,192 of 16,384 elements of z differ from those with share=1" in found.rejected[0].reason
    )
    assert "values not compared: it is the baseline itself; 1 faster REJECTED" in repr(found)


def test_workers_dask_and_stored_results_give_the_serial_answer(arrays, tmp_path):
    space = {"share": 1, "shape": [(1, 512), (1, 2048)], "scale": np.array([0.5, 1.0])}
    search = partial(explore, lazy, arrays, cores=2, space=space)
    serial = search(results=tmp_path / "kept")
    again = search(results=tmp_path / "kept")
    assert (again.trials, serial._resumed, again._resumed) == (serial.trials, 0, 4)
    assert search(results=tmp_path / "kept", cores=3)._resumed == 0
    assert search(workers=2).trials == serial.trials
    with local_cluster(tmp_path, n_workers=1) as cluster:
        assert search(workers=None, scheduler=cluster.scheduler_address).trials == serial.trials


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"tiel": [1]}}, "kernel add has no parameter 'tiel'; did you mean tile?"),
        ({"space": None}, "a bare kernel offers no tilings"),
        ({"space": {"tile": []}}, "tile lists no values"),
        ({"space": {"tile": [None]}}, "tile cannot be None; list numbers"),
        ({"space": {"tile": 1 << 20}}, r"no tiling of add .* does not fit in UB \(1\)"),
        ({"space": {"tile": range(1, 2000), "cores": range(1, 2000)}}, "too many tilings"),
        ({"tiling": SPACE}, "give one of the two"),
        ({"attrs": {"tile": 1}}, "give fixed values as params="),
        ({"cache": {"w": "warm"}}, "'w'"),
        ({"inputs": {"x": 1}}, "tensors must be a list"),
        ({"op": add.function}, "decorate it with @npusim.kernel"),
        ({"op": "Exp", "cores": 2}, "are for a bare kernel"),
    ],
)
def test_bad_arguments(arrays, arguments, message):
    with pytest.raises(npusim.InputError, match=message):
        explore(**{"op": add, "inputs": arrays, "space": SPACE, **arguments})


@pytest.mark.parametrize("is_bare", [True, False])
def test_trials_get_the_values_that_any_tiling_branches_on(arrays, tmp_path, is_bare):
    op, given = (steered, arrays) if is_bare else (Steered, arrays[:2])
    space = {"looks": [False, True], "cores": 2}
    search = partial(explore, op, space=space, results=tmp_path / "kept")
    for first, looks in ((-1, True), (1, False)):
        arrays[0][0] = first
        found = search(given)
        assert (found.best.tiling["looks"], found.failures, found._resumed) == (looks, [], 0)
        for trial in found.trials:
            assert (
                trial.cycles == launch(steered, copy.deepcopy(arrays), params=trial.tiling).cycles
            )
    assert search(given)._resumed == 2
    with pytest.raises(npusim.KernelError, match=r"kernels.py:\d+\); a TensorSpec has none"):
        search(specs(given), space={"looks": True})


def test_the_command_invents_values_for_a_kernel_that_branches(capsys):
    shapes = "-i", "x=16384:float32", "-i", "y=16384:float32"
    status, out, _ = cli(capsys, "explore", __file__, *shapes, "-t", "looks=true", "--json")
    (record,) = json.loads(out)
    assert (status, record["verdict"], record["failures"]) == (0, "correct", [])
    out = cli(capsys, *shlex.split(record["command"])[1:], "--json")[1]
    assert f'"cycles": {record["best"]["cycles"]},' in out


@pytest.fixture
def source(tmp_path):
    shutil.copy(DATA.parents[1] / "ascendc/sources/add.h", tmp_path)
    return Path(shutil.copy(DATA / "tiled_add.asc", tmp_path))


def test_a_compiled_kernels_macros(source, arrays, tmp_path):
    kernel = npusim.compile(source, defines={"BUFFERS": 1})
    space = {"TILE": [100, 2048, 65536], "cores": [1, 2]}
    search = partial(explore, kernel, [*arrays, 16384], space=space, results=tmp_path / "kept")
    found = search(cores=2)
    assert not arrays[2].any()
    assert found.best.tiling == {"BUFFERS": 1, "TILE": 2048, "cores": 2}
    assert found.default.tiling == {"BUFFERS": 1, "cores": 2}
    (reason,) = found.ruled_out.keys() - {"does not fit in UB"}
    assert "tiled_add.asc:" in reason
    assert "whole blocks" in reason
    assert (found.legal, [*found.ruled_out.values()]) == (2, [2, 2])
    best = npusim.compile(source, defines=found.best.tiling)
    assert launch(best, [*arrays, 16384]).cycles == found.best.cycles
    assert np.array_equal(arrays[2], arrays[0] + arrays[1])


def test_sources_travel_with_a_problem(source, arrays, tmp_path):
    kernel, chip = npusim.compile(source), npusim.load_soc("910b")
    problem = kernel_problem(kernel, [*arrays, 16384], {"TILE": 256}, chip, 2, None, "cold", False)
    here, sent = simulate(problem, {}), pickle.dumps(problem)
    shutil.rmtree(tmp_path)
    assert simulate(pickle.loads(sent), {}).cycles == here.cycles


@pytest.mark.parametrize(
    ("name", "message"),
    [("TIEL", "uses no macro 'TIEL'; did you mean TILE?"), ("TOTAL", "defines TOTAL itself")],
)
def test_a_macro_that_cannot_reach_the_code_is_refused(source, arrays, name, message):
    with pytest.raises(npusim.InputError, match=message):
        explore(npusim.compile(source), [*arrays, 16384], space={name: [1, 2]})


def test_a_programs_exit_status_judges_its_winner(source, capfd, tmp_path):
    files = "--results", tmp_path / "kept", "--best", tmp_path / "best.h"
    command = "explore", source, "-D", "TILE=512,2048", "--workers", 1, "--json", *files, "--"
    status, out, errors = cli(capfd, *command, "2048")
    (record,) = json.loads(out)
    assert (status, errors, record["verdict"]) == (1, "", "passed")
    assert record["best"]["tiling"] == {"TILE": 512}
    assert record["rejected"][0]["reason"] == "the program exits with status 3, after 'refused'"
    assert "int64_t tiling_TILE;" in (tmp_path / "best.h").read_text()
    status, out, errors = cli(capfd, *shlex.split(record["command"])[1:])
    assert (status, out) == (0, "accepted\n")
    assert f"{record['best']['cycles']:,} cycles" in errors
    assert json.loads(cli(capfd, *command, "2048")[1])[0]["resumed"] == 2
    header = tmp_path / "add.h"
    header.write_text(header.read_text() + "// Changed.\n")
    assert json.loads(cli(capfd, *command, "2048")[1])[0]["resumed"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((DATA / "tiled_add.asc", "-t", "TILE=1,2"), "-t is for an operator"),
        (("Exp", "-D", "TILE=1,2"), "-D is for a project or a program"),
        (("Exp", "--", "more"), "takes no argument such as 'more'"),
    ],
)
def test_options_of_the_wrong_kind(capsys, arguments, message):
    status, _, errors = cli(capsys, "explore", *arguments)
    assert status == 2
    assert message in errors
