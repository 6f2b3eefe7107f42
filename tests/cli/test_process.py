"""The command as a process: signals, closed pipes and full disks."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")

EXAMPLE = str(Path(__file__).parents[1] / "trace" / "format-1" / "vector.npz")
EXPLORE = "explore Add -i x1=64:fp16 -i x2=64:fp16 --workers 1 --trials 2"
# An audit hook sends the signal at an exact moment: an import, or the renaming of a draft.
SIGNALLED = """
import runpy, signal, sys
signal.signal({number}, signal.{disposition})
def hook(event, arguments):
    if event == {event!r} and {name!r} in str(arguments[0]):
        signal.raise_signal({number})
sys.addaudithook(hook)
runpy.run_module("npusim", run_name="__main__")
"""


def command(line, folder, start=("-m", "npusim"), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    words = [EXAMPLE if word == "TRACE" else word for word in line.split()]
    return subprocess.run([sys.executable, *start, *words], cwd=folder, check=False, **options)


def signalled(how, event, name, disposition="SIG_DFL"):
    return "-c", SIGNALLED.format(number=int(how), event=event, name=name, disposition=disposition)


@pytest.mark.parametrize(
    ("line", "how", "event", "name"),
    [
        ("ops", signal.SIGINT, "import", "numpy"),
        (f"{EXPLORE} --results kept.jsonl", signal.SIGTERM, "open", "kept.jsonl"),
        ("export TRACE --to chrome -o t.json", signal.SIGTERM, "os.rename", ".npusim-"),
        ("export TRACE --to csv -o tables", signal.SIGHUP, "os.rename", ".npusim-"),
        ("run TensorMove -i x=64:fp32 --trace t.npz", signal.SIGINT, "os.rename", ".npusim-"),
    ],
)
def test_a_signal_gives_one_line_and_leaves_nothing(tmp_path, line, how, event, name):
    done = command(line, tmp_path, signalled(how, event, name))
    assert (done.returncode, done.stderr) == (128 + how, f"npusim: stopped by {how.name}\n")
    assert not list(tmp_path.iterdir())


def test_a_signal_that_the_caller_ignores_stays_ignored(tmp_path):
    start = signalled(signal.SIGHUP, "import", "numpy", "SIG_IGN")
    assert command("--version", tmp_path, start).returncode == 0


@pytest.mark.parametrize("line", ["--version", "socs --json", "show TRACE"])
def test_a_full_disk_gives_one_line(tmp_path, line):
    with Path("/dev/full").open("w") as full:
        done = command(line, tmp_path, stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left on device" in done.stderr


@pytest.mark.parametrize(
    "line", [f"{EXPLORE} --csv out.npy", "run TensorMove -i x=64:fp32 --json --save out.npy"]
)
def test_files_are_written_though_nobody_reads_the_report(tmp_path, line):
    reader, writer = os.pipe()
    os.close(reader)
    done = command(line, tmp_path, stdout=writer)
    os.close(writer)
    assert done.stderr == ""
    assert (tmp_path / "out.npy").stat().st_size


def test_a_terminal_without_block_characters_gets_the_report(tmp_path):
    done = command("show TRACE", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "MTE2" in done.stdout
