"""A warning reaches the run, its trace, the report and the JSON, and stops nothing."""

import json

import numpy as np
import pytest
from support import cli

import npusim
from npusim import Trace

OPERATOR = """
import npusim
from npusim.base.errors import kernel_line

@npusim.kernel
def warned(core, x, y):
    stream = core._stream
    said = f"auto_sync is {stream.recorder.auto_sync}"
    stream.warn(npusim.Finding("range", said, (kernel_line(),)))
    t = core.buffer("t", 64, "float32")
    core.copy(t, x)
    core.barrier("ALL")
    core.copy(y, t)

@npusim.operator
class Warned:
    inputs, outputs, dtypes = ["x"], ["y"], ["float32"]

    def reference(self, x):
        return x

    def launch(self, job, tiling):
        return npusim.Launch(warned, 1)
"""
X = np.ones(64, np.float32)


@pytest.fixture
def op(tmp_path):
    (tmp_path / "warned.py").write_text(OPERATOR)
    return str(tmp_path / "warned.py")


def test_a_run_and_its_saved_trace_have_it(op, tmp_path):
    run = npusim.run(op, [X], soc="910b", auto_sync=False)
    assert ([each.message for each in run.warnings], run.findings) == (["auto_sync is False"], [])
    run.trace.save(tmp_path / "t.npz")
    assert Trace.load(tmp_path / "t.npz").warnings == run.warnings


def test_the_command_tells_it_and_succeeds(op, capsys):
    command = "run", op, "-i", "x=64:float32"
    status, out, _ = cli(capsys, *command, "--json", "--no-auto-sync")
    (record,) = json.loads(out)
    assert (status, record["verdict"], record["findings"]) == (0, "correct", [])
    assert [each["message"] for each in record["warnings"]] == ["auto_sync is False"]
    for chips in ("910b", "910b,950"):
        status, out, _ = cli(capsys, *command, "--soc", chips)
        assert (status, "warning: range: auto_sync is True" in out) == (0, True)


def test_launches_that_share_one_tell_it_once(op, tmp_path, capsys):
    device = npusim.Device("910b")
    for name in (op, "Exp", op):
        device.run(name, [X], auto_sync=False)
    assert [len(each.warnings) for each in device.trace.launches] == [1, 0, 1]
    device.trace.save(tmp_path / "t.npz")
    _, out, _ = cli(capsys, "show", tmp_path / "t.npz")
    assert out.count("warning: range: auto_sync is False") == 1
    assert "in launches 0,2" in out.replace(", ", ",")
