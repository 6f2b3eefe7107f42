import socket
import subprocess
import sys
import threading

import pytest
from support import local_cluster

import npusim
from npusim.search import workers

FEW = {"cores": 2, "buffers": 2, "tile": [2048, 3072, 4096]}
SCRIPT = """
import npusim

print("started")
SIZES = (512, 4096)

@npusim.kernel
def copy(core, x, z, *, tile):
    slots = core.queue("x", tile, x.dtype, pipes="MTE2_MTE3")
    for part in core.tiles(x.size, tile):
        slot = slots.load(x[part])
        core.copy(z[part], slot)
        slots.free(slot)

@npusim.operator
class Copy:
    inputs, outputs, dtypes, kernel = ["x"], ["z"], ["float16"], copy
    def tiling(self, job, choose):
        choose("tile", 512, SIZES)
    def reference(self, x):
        return x

found = npusim.explore(Copy, [npusim.TensorSpec(50000, "float16")], soc="kirin", workers=2)
print(len(found.trials), found.best.tiling)
"""


def test_a_pool_gives_the_serial_answer_though_a_worker_dies(explore, searched, tmp_path):
    attrs = {"trouble": "die once", "bad_tile": 2048, "marker": str(tmp_path / "died")}
    found = explore(attrs=attrs, seed=3, workers=2)
    assert (tmp_path / "died").exists()
    assert (found.trials, found.failures) == (searched.trials, [])


def test_a_tiling_that_always_kills_its_worker_is_recorded(explore, tmp_path):
    attrs = {"trouble": "die", "bad_tile": 4096, "marker": str(tmp_path / "died")}
    found = explore(attrs=attrs, tiling=FEW, workers=2)
    assert sorted(trial.tiling["tile"] for trial in found.trials) == [2048, 3072]
    (failure,) = found.failures
    assert failure.tiling["tile"] == 4096
    assert "the worker process died" in failure.reason


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("started\n2 {'tile': 4096}\n", "")


def test_dask_gives_the_serial_answer_though_a_worker_is_lost(explore, searched, tmp_path):
    (chip := tmp_path / "mine.toml").write_text('extends = "910b"')
    soc = npusim.load_soc(chip)
    chip.unlink()
    tile = next(trial.tiling["tile"] for trial in searched.trials if trial.tiling["tile"] > 2048)
    attrs = {"trouble": "die once", "bad_tile": tile, "marker": str(tmp_path / "died")}
    with local_cluster(tmp_path, n_workers=2) as cluster:
        address = cluster.scheduler_address
        found = explore(attrs=attrs, soc=soc, seed=3, workers=None, scheduler=address)
    assert (tmp_path / "died").exists()
    assert (found.trials, found.failures) == (searched.trials, [])


def test_a_cluster_without_workers_or_whose_scheduler_goes_is_given_up(
    explore, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 2)
    with local_cluster(tmp_path, n_workers=0) as cluster:
        arguments = {"tiling": FEW, "workers": None, "scheduler": cluster.scheduler_address}
        with monkeypatch.context() as patch:
            patch.setattr(workers, "NO_WORKER_SECONDS", 0)
            with pytest.raises(npusim.InputError, match="start one with: dask worker tcp://127"):
                explore(**arguments)
        closer = threading.Timer(0.5, cluster.close)
        closer.start()
        with pytest.raises(npusim.InputError, match="Dask scheduler at tcp://127"):
            explore(**arguments)
        closer.join()


def test_a_scheduler_that_does_not_answer(explore, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(npusim.InputError, match=f"cannot reach a Dask scheduler at {address}"):
            explore(tiling=FEW, workers=None, scheduler=address)


def test_without_dask_the_extra_is_named(explore, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(npusim.InputError, match=r"pip install 'npusim\[dask\]'"):
        explore(tiling=FEW, workers=None, scheduler="unused")


def test_a_worker_with_another_npusim_is_refused():
    with pytest.raises(npusim.InputError, match=r"but this is 0\.0\.1; install the same one"):
        workers._simulate_packed(b"", "0.0.1", {})
