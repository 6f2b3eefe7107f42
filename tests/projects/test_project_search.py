import json
import pickle
import shutil
from functools import partial

import numpy as np
import pytest
from support import cli, local_cluster

import npusim

TILES = {"platform.cores": 2, "share.tile": [256, 1024, 2048]}
explore = partial(npusim.explore, soc="910b", workers=1, exhaustive=True)


def test_with_nothing_named_the_platform_is_varied(mix, terms):
    found = explore(mix, terms, exhaustive=False, trials=4)
    assert found.default.tiling == {"platform.ub_bytes": 196_352, "platform.cores": 48}
    assert npusim.run(mix, terms, soc="910b", tiling=found.best.tiling).cycles == found.best.cycles
    assert len({trial.cycles for trial in found.trials}) > 1


def test_tilings_that_fault_or_skip_work_do_not_win(mix, terms):
    tiling = {"blocks": 2, "share.length": [1024, 2048, 4096], "share.tile": [1024, 65536]}
    found = explore(mix, terms, tiling=tiling)
    assert found.best.tiling == {"blocks": 2, "share.length": 2048, "share.tile": 1024}
    assert found.ruled_out == {"does not fit in UB": 3}
    (failure,), (rejected,) = found.failures, found.rejected
    assert failure.tiling["share.length"] == 4096
    assert "mix.cpp:34" in failure.reason
    assert rejected.tiling["share.length"] == 1024


def test_the_winner_is_held_to_the_projects_own_tiling_or_a_reference(mix, mix_folder, terms):
    tiling = {"platform.cores": 2, "terms": [2, 3]}
    found = explore(mix, terms, tiling=tiling)
    assert found.best.tiling["terms"] == 3
    assert "the result of the project's own tiling" in found.rejected[0].reason

    def first_two(x, bias, weights):
        return weights[0] * x[0] + weights[1] * x[1]

    judged = npusim.project(f"{mix_folder}:Mix", outputs={"y": "x0"}, reference=first_two)
    assert explore(judged, terms, tiling=tiling).best.tiling["terms"] == 2


def test_a_reference_may_work_in_place(scale_add):
    def reference(x, y, alpha):
        y += alpha * x
        return y

    x, y = np.ones((2, 512), np.float16)
    op = npusim.project(scale_add, reference=reference)
    assert explore(op, [x, y], tiling={"tileLength": [128, 256]}).best
    assert (y == 1).all()


def test_an_own_tiling_that_fails_cannot_be_the_measure(mix, terms):
    with pytest.raises(npusim.InputError, match="sets no blocks"):
        explore(mix, terms, {"trouble": "idle"}, tiling={"blocks": [16, 32]})


def test_a_kernel_that_branches_on_values_is_timed_with_them(mix, terms):
    inputs = terms | {"bias": np.ones(10_000, np.float32)}
    best = explore(mix, inputs, tiling=TILES).best
    timed = partial(npusim.run, mix, soc="910b", tiling=best.tiling)
    assert best.cycles == timed(inputs).cycles > timed(inputs | {"bias": 0 * inputs["bias"]}).cycles


def test_workers_and_dask_give_the_serial_answer(mix, terms, tmp_path):
    serial = explore(mix, terms, tiling=TILES).trials
    assert len(serial) == 3
    assert explore(mix, terms, tiling=TILES, workers=2).trials == serial
    with local_cluster(tmp_path, n_workers=1) as cluster:
        address = cluster.scheduler_address
        assert explore(mix, terms, tiling=TILES, workers=None, scheduler=address).trials == serial


def test_a_define_is_varied(capsys, scale_add):
    shapes = "-i", "x=8192:float16", "-i", "y=8192:float16", "-t", "blocks=1"
    status, text, _ = cli(
        capsys, "explore", scale_add, *shapes, "-D", "BUFFERS=1,2", "--workers", "1", "--json"
    )
    assert status == 0
    assert json.loads(text)[0]["best"]["tiling"] == {"define.BUFFERS": 2, "blocks": 1}


def test_stored_trials_last_until_a_source_changes(scale_add, tmp_path):
    folder = shutil.copytree(scale_add, tmp_path / "project")
    kernel, header = folder / "op_kernel/scale_add.cpp", tmp_path / "shared.h"
    kernel.write_text(f'#include "../../shared.h"\n{kernel.read_text()}')
    header.write_text("#define BUFFERS 1\n")
    inputs = [np.ones(8192, np.float16)] * 2
    search = partial(explore, inputs=inputs, tiling={"blocks": [1, 2]}, results=tmp_path / "kept")
    first, sent = search(folder), pickle.dumps(npusim.project(folder))
    assert (first._resumed, search(folder)._resumed) == (0, 2)
    header.write_text("#define BUFFERS 2\n")
    second = search(folder)
    assert second._resumed == 0
    assert second.best.cycles < first.best.cycles

    shutil.rmtree(folder)  # A worker on another machine has none of the files.
    remote = npusim.run(pickle.loads(sent), inputs, soc="910b", tiling=first.best.tiling)
    assert remote.cycles == first.best.cycles
