"""`show`, `diff` and the viewer's moves, on a trace of several launches."""

import json
import re
from pathlib import Path

from support import cli

from npusim import Device, Trace
from npusim.trace.trace import joined
from npusim.ui.navigation import Navigator

LAYER = Path(__file__).parent.parent / "trace" / "format-2" / "layer.npz"
NAMES = "RmsNorm", "MatMul", "Gelu"


def test_show_has_a_line_for_each_launch_and_a_lane_of_them(capsys):
    status, out, _ = cli(capsys, "show", LAYER, "-v", "all")
    assert status == 0
    for number, launch in enumerate(Trace.load(LAYER).launches):
        assert re.search(rf"^ +{number} +{NAMES[number]} .* {launch.time_us:.2f} ", out, re.M)
    assert re.search("^launch +▏0 RmsNorm +▏1 MatMul +▏2 Gelu$", out, re.M)


def test_one_launch_is_shown_as_if_it_had_been_saved_alone(capsys, tmp_path):
    Trace.load(LAYER).launches[1].save(tmp_path / "alone.npz")
    alone = cli(capsys, "show", tmp_path / "alone.npz", "-v", "all")
    assert cli(capsys, "show", LAYER, "--launch", 1, "-v", "all") == alone
    assert "x1=warm" in alone[1]
    status, _, errors = cli(capsys, "show", LAYER, "--launch", 3)
    assert status == 2
    assert "--launch 3 names no launch" in errors
    lines = json.loads(cli(capsys, "show", LAYER, "--json")[1])["launches"]
    assert tuple(line["name"] for line in lines) == NAMES


def test_diff_pairs_launches_by_name(capsys, tmp_path):
    first, second, third = Trace.load(LAYER).launches
    joined([first, third]).save(tmp_path / "fewer.npz")
    _, out, _ = cli(capsys, "diff", LAYER, tmp_path / "fewer.npz")
    assert re.search(rf"^MatMul +{second.time_us:.2f} +- ", out, re.M)
    assert re.search(rf"^Gelu +{third.time_us:.2f} +{third.time_us:.2f} +\+0.0%", out, re.M)


def test_the_viewer_steps_from_launch_to_launch():
    trace = Trace.load(LAYER)
    at, (first, second, _) = Navigator(trace._study), trace.launches
    at.change_launch(1)
    assert at.window == (0, first.cycles)
    at.change_launch(1)
    assert at.window == (first.cycles, first.cycles + second.cycles)
    assert at.study.seats[at.seat].kind == "cube"
    at.reset()
    at.change_launch(-1)
    assert at.window == (first.cycles + second.cycles, trace.cycles)


def test_a_trace_of_no_launch_has_no_critical_path(capsys, tmp_path):
    Device("910b").trace.save(tmp_path / "idle.npz")
    status, out, _ = cli(capsys, "show", tmp_path / "idle.npz")
    assert (status, "Critical" in out) == (0, False)
