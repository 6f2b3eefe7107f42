"""The static views, through the commands. Golden text is drawn from stored traces."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from rich.cells import cell_len
from rich.text import Text
from support import cli, on_one_core

import npusim
from npusim import Trace
from npusim.ui.drawing import Window, axis
from npusim.ui.report import run_report
from npusim.ui.terminal import console

HERE = Path(__file__).parent
STORED = HERE.parent / "trace" / "format-1"
VECTOR, CUBE, KIRIN = (STORED / f"{name}.npz" for name in ("vector", "cube", "kirin"))
EXAMPLES = sorted((HERE.parent.parent / "traces").glob("example-*.npz"))


@pytest.fixture(autouse=True)
def _plain_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def golden(request):
    def check(name, text):
        path = HERE / "golden" / f"{name}.txt"
        if request.config.getoption("--update-golden"):
            path.write_text(text, "utf-8")
        assert text == path.read_text("utf-8")

    return check


@pytest.fixture
def output(capsys):
    def run(*arguments):
        status, out, err = cli(capsys, *arguments)
        assert (status, err) == (0, "")
        return out

    return run


@pytest.mark.parametrize("path", [VECTOR, CUBE, KIRIN], ids=lambda path: path.stem)
def test_all_views(path, output, golden):
    golden(f"show-{path.stem}", output("show", path, "--view", "all"))


def test_a_wide_screen_with_a_window_and_cores(output, golden, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    options = "--view", "timeline,source", "--cores", "0,2", "--window", "3,000:6000"
    text = output("show", VECTOR, *options)
    assert max(map(cell_len, text.splitlines())) == 140
    golden("show-wide", text)


def test_run_report(golden, capsys):
    console().print(run_report(Trace.load(KIRIN), Text("correct")))
    text = capsys.readouterr().out
    assert len(text.splitlines()) <= 24
    golden("report", text)


def test_diff(output, golden):
    golden("diff", output("diff", VECTOR, KIRIN))
    assert "Nothing changed." in output("diff", CUBE, CUBE)


def test_diff_fails_only_over_the_allowed_slowdown(capsys, tmp_path):
    for name, mhz in (("old", 1020), ("new", 1000)):  # The same cycles take exactly 2% longer.
        soc = npusim.load_soc("910b", {"clock_mhz": mhz, "launch.fixed_us": 0})
        run = npusim.launch(npusim.kernel(lambda core: core.scalar_ops(900)), [], soc=soc, cores=1)
        run.trace.save(tmp_path / name)
    old, new = tmp_path / "old", tmp_path / "new"
    status, out, _ = cli(capsys, "diff", old, new, "--fail-over", "1.9%")
    assert status == 1
    assert re.match(r"FAILED: .*\(\+2.00%\) is over the 1.9% allowed", out.splitlines()[-1])
    assert cli(capsys, "diff", old, new, "--fail-over", "2%")[0] == 0
    assert cli(capsys, "diff", new, old, "--fail-over", "0")[0] == 0
    assert cli(capsys, "diff", old, new)[0] == 0
    for text in ("0.02", "-2%", "nan%", ""):
        status, out, err = cli(capsys, "diff", old, new, "--fail-over", text)
        assert (status, out) == (2, "")
        assert "takes a percentage" in err


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ("Softmax -i x=64x64:float16 -t cores=2", None),
        ("Exp -i x=64x64:float16", "kernels"),
        ("Softmax -i x=32x64:float16", "tensors"),
        ("Softmax -i x=64x64:float16 --soc 950", "chips"),
    ],
)
def test_diff_says_when_it_judges_unlike_work(change, note, output, tmp_path):
    for name, problem in (("old", "Softmax -i x=64x64:float16"), ("new", change)):
        output("run", *problem.split(), "--timing-only", "--trace", tmp_path / name)
    text = output("diff", tmp_path / "old", tmp_path / "new", "--fail-over", "900%")
    told = text.splitlines()[-2]
    assert told.startswith(f"Note: A and B differ in their {note}") if note else not told


@pytest.mark.parametrize("view", ["timeline", "cores"])
def test_a_change_of_block_is_drawn_as_launch(view, output, tmp_path):
    kernel = npusim.kernel(lambda core: core.scalar_ops(2000))
    npusim.launch(kernel, [], soc="910b", cores=3 * 48).trace.save(tmp_path / "t")
    text = output("show", tmp_path / "t", "--view", view, "--cores", "47")
    lane = next(line for line in text.splitlines() if line.startswith("v47"))
    assert len(re.findall("~+", lane)) == 3


def test_diff_draws_both_on_one_scale(output, tmp_path):
    for name, count in (("long", 90_000), ("short", 45_000)):
        on_one_core(lambda core, n=count: core.scalar_ops(n)).trace.save(tmp_path / name)
    text = output("diff", tmp_path / "long", tmp_path / "short")
    long, short = (line.count("█") for line in text.splitlines() if line.startswith("v0"))
    assert short == pytest.approx(long / 2, abs=1.5)
    assert "-45,000" in text


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_fit_80_columns_and_hold_no_absolute_path(path, output):
    assert max(map(cell_len, output("show", path, "--view", "all").splitlines())) <= 80
    assert not any(Path(file).is_absolute() for file in Trace.load(path).header.sources)


@pytest.mark.parametrize(
    ("words", "count"),
    [("add", 5), ("mte2 copy", 10), ("COPY z[1] gm", 2), ("v wait_flag 'y'", 5), ("nothing", 0)],
)
def test_filter(words, count, output):
    """40,000 elements make five tiles."""
    assert f"\n{count} instructions" in output("show", KIRIN, "--filter", words, "--limit", "0")


def test_filter_by_line_and_path(output):
    trace = Trace.load(KIRIN)
    source = next(iter(trace.header.sources.values())).splitlines()
    line = source.index("        core.add(c, a, b)") + 1
    assert "\n5 instructions" in output("show", KIRIN, "--filter", f"support.py:{line}")
    rows = output("show", KIRIN, "--filter", "critical", "--limit", "0").splitlines()[4:-1]
    assert {row[0] for row in rows} == {"*"}


def test_accesses_leave_out_operands_that_do_not_match(output):
    lines = output("show", KIRIN, "-v", "accesses", "--filter", "gm", "--limit", "0").splitlines()
    assert [line.split()[-2] for line in lines[4:-1]] == ["GM"] * 15


def test_json(output):
    analysis = json.loads(output("show", VECTOR, "--json"))
    assert sum(analysis["critical_path"]["by_pipe"].values()) == analysis["cycles"]
    assert "single buffering" in [each["kind"] for each in analysis["advice"]]
    assert set(analysis["pipes"]) == {"v0", "v1", "v2"}


def test_names_stay_text(output, tmp_path):
    name = "[red]\x1b[2J\n界"

    def kernel(core):
        core.duplicate(core.buffer(name, 4096, "float32"), 0)  # [bold]

    kernel.__name__ = name
    on_one_core(kernel).trace.save(tmp_path / "odd")
    for text in (
        output("show", tmp_path / "odd", "-v", "all"),
        output("diff", *[tmp_path / "odd"] * 2),
    ):
        assert r"[red]\x1b[2J\n界 on" in text
        assert "\x1b" not in text
        assert max(map(cell_len, text.splitlines())) <= 80


def test_source_keeps_the_file_name_and_marks_skipped_lines(output, tmp_path):
    path = tmp_path / ("long" * 20) / "mine.py"
    path.parent.mkdir()
    call = "    core.scalar_ops(9)\n"
    path.write_text("def kernel(core):\n" + call + "    pass\n" * 9 + call)
    on_one_core(runpy.run_path(str(path))["kernel"]).trace.save(tmp_path / "trace")
    _, file, *lines = output("show", tmp_path / "trace", "-v", "source").splitlines()[-11:-1]
    assert re.fullmatch(r" +…[long]+.mine\.py", file)
    assert [re.search(r"⋮|\d+(?= +[dcp])", line)[0] for line in lines] == [
        *"1234⋮",
        *("10", "11", "12"),
    ]


def test_a_gap_between_buffers_is_not_taken(output, tmp_path):
    def kernel(core):
        for name, at in (("low", 0), ("high", 100 << 10)):
            core.duplicate(core.buffer(name, 256, "float32", at=at), 0)

    on_one_core(kernel).trace.save(tmp_path / "trace")
    assert "UB  2 KiB of " in output("show", tmp_path / "trace", "-v", "buffers")


@pytest.mark.parametrize(
    ("window", "labels"),
    [((0, 12_000), ["0", "12,000"]), ((1_000_000, 1_000_900), ["1,000,900"])],
)
def test_a_short_axis_names_its_ends(window, labels):
    assert axis(Window(*window), 6, 14)[1].plain.split() == ["cycle", *labels]


def test_booleans_are_in_lower_case(output, tmp_path):
    for name in ("true", "false"):
        inputs = [npusim.TensorSpec((64,), "float32")] * 2
        npusim.run("Add", inputs, soc="910b", tiling={"pad_banks": name}).trace.save(
            tmp_path / name
        )
    assert "pad_banks=true" in output("show", tmp_path / "true")
    assert re.search(
        "pad_banks +true +false", output("diff", tmp_path / "true", tmp_path / "false")
    )


def test_a_small_run_says_that_the_launch_dominates(output, tmp_path):
    on_one_core(lambda core: core.scalar_ops(1)).trace.save(tmp_path / "idle")
    assert "Advice     the launch dominates" in output("show", tmp_path / "idle")


def test_a_run_with_nothing_to_do(output, tmp_path):
    empty = [npusim.TensorSpec((0,), "float32")] * 2
    npusim.run("IsClose", empty, soc="950").trace.save(tmp_path / "none")
    on_one_core(lambda core: None).trace.save(tmp_path / "idle")
    for name in ("none", "idle"):
        assert "Bottleneck launch" in output("show", tmp_path / name, "--view", "all")
        for to in ("chrome", "msprof", "csv"):
            assert Trace.load(tmp_path / name).export(tmp_path / to, to)
    assert "cycles" in output("diff", tmp_path / "none", tmp_path / "idle")


def test_the_report_lists_findings(capsys):
    trace = on_one_core(lambda core: core.set_flag("V_MTE3"), check="warn").trace
    console().print(run_report(trace))
    assert "flag V_MTE3 id 0 is left raised" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("show", VECTOR, "--view", "heat"), "no view 'heat'; choose from summary, timeline"),
        (("show", VECTOR, "--cores", "7"), "'7' names no core; this run has v0-2"),
        (("show", VECTOR, "--cores", "c0"), "'c0' names no core"),
        (("show", VECTOR, "--window", "12"), "FROM:TO"),
        (("show", VECTOR, "--window", "99999999:"), "holds none of the run, which is cycles 0:"),
        (("show", VECTOR, "--json", "--cores", "0"), "--json analyses the whole run"),
        (("show", __file__), "is not an npusim trace"),
        (("view", __file__), "is not an npusim trace"),
        (("view", VECTOR), "needs a terminal; `npusim show`"),
        (("diff", VECTOR, "missing.npz"), "cannot read missing.npz"),
    ],
)
def test_bad_input(arguments, words, capsys):
    status, out, err = cli(capsys, *arguments)
    assert (status, out) == (2, "")
    assert words in err


def test_export(capsys, tmp_path):
    trace = shutil.copy(KIRIN, tmp_path)
    status, _, err = cli(capsys, "export", trace, "--to", "msprof", "-o", tmp_path / "out")
    assert (status, err.count("Saved"), len(list((tmp_path / "out").iterdir()))) == (0, 3, 3)
    status, _, err = cli(capsys, "export", trace, "--to", "chrome", "-o", trace)
    assert (status, "would overwrite the trace" in err) == (2, True)
    assert Path(trace).read_bytes() == KIRIN.read_bytes()
