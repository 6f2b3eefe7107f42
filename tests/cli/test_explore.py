import csv
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import cli

import npusim
from npusim.cli import sweeps
from npusim.search.operators import OperatorProblem

OP = Path(__file__).parents[1] / "search" / "data" / "tiled_add.py"
FEW = ("-t", "cores=1,2", "-t", "buffers=1", "-t", "tile=2048,8192")


@pytest.fixture
def explore(capsys):
    return lambda *arguments: cli(capsys, "explore", OP, "--workers", 1, *arguments)


@pytest.fixture
def files(tmp_path):
    np.save(path := tmp_path / "my x.npy", np.arange(20000, dtype=np.float32))
    np.save(other := tmp_path / "y.npy", np.ones(20000, np.float32))
    return "-i", f"x={path}", "-i", f"y={other}"


def test_the_report_has_every_part_and_fits_a_narrow_terminal(explore, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    arguments = "--exhaustive", "-t", "cores=1,4", "--top", 3, "--heat-map", "buffers,tile"
    (record,) = json.loads(explore(*arguments, "--json")[1])
    status, out, _ = explore(*arguments)
    assert status == 0
    best, default = record["best"], record["default"]
    assert f"{best['time_us']:,.2f} us, {best['cycles']:,} cycles, bound by" in out
    assert f"the best takes {best['cycles'] / best['limit_cycles']:.2f} times that" in out
    assert f"the best is {default['cycles'] / best['cycles']:.2f}x as fast" in " ".join(out.split())
    assert f"{30 - record['legal']}: does not fit in UB" in out
    ranking = out.partition("Ranking")[2].partition("buffers against tile")[0]
    last = record["trials"].index(default) + 1
    assert re.findall(r"^ *=?(\d+) +\d+\.\d\d ", ranking, re.M) == ["1", "2", "3", str(last)]
    assert re.search(r"buffers \\ tile +2048 +3072 +4096 +8192", out)
    assert re.search(r"^cores +4 +1 +\+\d+", out.partition("What matters")[2], re.M)
    assert re.search(r"^cores .* 1 .*cores=1", out.partition("Trade-offs")[2], re.M)
    *report, command = out.splitlines()
    assert command == record["command"]
    assert max(map(len, report)) <= 80
    assert "…" not in out


def test_the_printed_line_repeats_the_winner(explore, capsys, files):
    options = "--soc", "950", "--set", "gm.latency_cycles=77", "--cache", "warm", "-a", "bad_tile=5"
    (record,) = json.loads(explore(*files, *options, *FEW, "--unregistered", "--json")[1])
    assert record["verdict"] == "correct"
    assert "--unregistered" in record["command"]
    (run,) = json.loads(cli(capsys, *shlex.split(record["command"])[1:], "--json")[1])
    assert (run["cycles"], run["tiling"]) == (record["best"]["cycles"], record["best"]["tiling"])
    assert run["attrs"] == record["attrs"]


def test_budget_and_seed_are_those_of_the_library(explore):
    (record,) = json.loads(explore("--trials", 5, "--seed", 9, "--json")[1])
    inputs = [npusim.TensorSpec(40000, "float32")] * 2
    found = npusim.explore(OP, inputs, soc="910b", trials=5, seed=9, workers=1)
    assert [each["tiling"] for each in record["trials"]] == [each.tiling for each in found.trials]
    assert len(json.loads(explore("--seconds", 1e-6, "--json")[1])[0]["trials"]) == 1


def test_csv_has_a_row_for_each_tiling_and_text_stays_text(explore, tmp_path):
    path = tmp_path / "trials.csv"
    options = "--set", 'name="=1+1"', "-a", "trouble=raise", "-a", "bad_tile=8192"
    status, out, _ = explore(*FEW, *options, "--csv", path, "--json")
    rows, (record,) = list(csv.DictReader(path.read_text().splitlines())), json.loads(out)
    assert status == 0
    assert {row["soc"] for row in rows} == {"'=1+1"}
    assert [(row["rank"], row["tiling.tile"]) for row in rows] == [
        *(("1", "2048"), ("2", "2048")),
        *(("", "8192"), ("", "8192")),
    ]
    assert [int(row["cycles"]) for row in rows[:2]] == [each["cycles"] for each in record["trials"]]
    assert rows[0]["buffer_bytes"] == str(3 * 2048 * 4)
    assert "a slip in the kernel" in rows[3]["failure"]


def test_a_sweep_gives_the_best_for_each_shape_chip_and_override(explore, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shapes = "3000:float32,9001:float32"
    arguments = (
        *("-i", f"x={shapes}", "-i", f"y={shapes}", "--soc", "910b,kirin"),
        *("--set", "memories.UB.bytes=16384,131072", "--set", "memories.UB.reserved_bytes=0"),
        *("-t", "buffers=1", "-t", "cores=1"),
    )
    records = json.loads(explore(*arguments, "--json")[1])
    problems = [
        (size, chip, nbytes)
        for size in (3000, 9001)
        for chip in ("910b", "kirin")
        for nbytes in (16384, 131072)
    ]
    for record, (size, chip, nbytes) in zip(records, problems, strict=True):
        if nbytes == 16384:
            assert "does not fit in UB" in record["error"]
            continue
        inputs = [npusim.TensorSpec(size, "float32")] * 2
        soc = npusim.load_soc(chip, {"memories.UB.bytes": nbytes})
        assert record["best"]["cycles"] == min(
            npusim.run(OP, inputs, soc=soc, tiling={"tile": tile}).cycles
            for tile in (2048, 3072, 4096, 8192)
        )
    status, out, _ = explore(*arguments)
    assert status == 0
    time_us = records[-1]["best"]["time_us"]
    assert re.search(rf"8 +Kirin.* x=9001:float32 .*UB.bytes=131072 +{time_us:.2f} ", out)
    assert "#7: no tiling of TiledAdd" in out
    assert npusim.load_soc("kirin").caveat[:60] in out


def test_a_chips_caveat_is_shown_and_markup_is_not_obeyed(explore):
    out = explore("--soc", "kirin", "--trials", 2, "--set", 'name="[red]mine\\u001b"')[1]
    assert "TiledAdd on [red]mine\\x1b" in out
    assert " ".join(npusim.load_soc("kirin").caveat.split()) in " ".join(out.split())


def test_a_wrong_winner_is_reported_with_status_1(explore, files):
    status, out, _ = explore(*files, *FEW, "-t", "tile=64", "-a", "trouble=wrong")
    assert (status, out) == (1, "")
    slow = "-t", "cores=1", "-t", "buffers=1", "-t", "tile=64,8192"
    status, out, _ = explore(*files, *slow, "-a", "trouble=wrong", "-a", "bad_tile=8192")
    assert status == 1
    assert "1 tiling faster, but REJECTED by the checks" in out
    assert "tile=8192: wrong result" in out


def test_a_misspelt_heat_map_does_not_cost_the_report(explore):
    status, out, err = explore(*FEW, "--heat-map", "tlie,cores")
    assert status == 0
    assert "did you mean tile?" in err
    assert "Ranking" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-t", "tile"], "-t takes NAME=VALUE"),
        (["-t", "tile="], "tiling tile must be a whole number"),
        (["-t", "tile=999999"], "no tiling of TiledAdd on Ascend910B1 is legal"),
        (["-i", "x=1:float32,2:float32", "-i", "y=1:int8,2:int8,3:int8"], "2 for x, 3 for y"),
        (["--heat-map", "tile"], "--heat-map takes two parameters"),
        (["--csv", "missing/out.csv"], "there is no folder missing"),
        (["--csv", "same", "--results", "./same"], "give each its own file"),
        (["--scheduler", "tcp://127.0.0.1:1"], "which a scheduler does not use"),
        (["--set", f"clock_mhz={','.join(['1'] * 1001)}"], "the sweep has too many problems"),
    ],
)
def test_bad_input(explore, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = explore(*arguments)
    assert (status, out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in err


@pytest.mark.parametrize("values", [["clock_mhz=900,1800"], ["clock_mhz=900", "clock_mhz=1800"]])
def test_run_points_to_explore_for_several_values_of_a_figure(capsys, values):
    status, _, err = cli(capsys, "run", OP, *(word for each in values for word in ("--set", each)))
    assert status == 2
    assert re.search("clock_mhz has several values.*`npusim explore`", err)
    assert cli(capsys, "run", OP, "--set", "name=one,chip")[0] == 0


def test_only_some_commas_separate_values():
    inputs = ["x=(2,3):int8, 4x4:float16", "x=a,b.npy", "s=float32([1,2])"]
    found = list(sweeps.sweep(inputs, ["n=1,2"], ["950"], ['k=["a","b"]']))
    assert [each.inputs["x"] for each in found] == ["(2,3):int8", "4x4:float16", "a,b.npy"]
    assert {(each.inputs["s"], each.attrs["n"], each.settings["k"]) for each in found} == {
        ("float32([1,2])", "1,2", '["a","b"]')
    }


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
def test_a_search_that_is_stopped_carries_on(explore, tmp_path, how):
    results, marker = tmp_path / "results.jsonl", tmp_path / "stall"
    marker.touch()
    arguments = (
        *("-t", "cores=1,2", "-t", "buffers=1", "-t", "tile=2048,4096,8192"),
        *("-a", "trouble=stall", "-a", "bad_tile=8192", "-a", f"marker={marker}", "--json"),
    )
    command = [sys.executable, "-m", "npusim", "explore", OP, *arguments, "--results", results]
    with subprocess.Popen(
        [*command, "--workers", "2"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as search:
        try:
            wait_until(lambda: results.exists() and results.read_text().count("\n") == 1 + 4)
            workers = psutil.Process(search.pid).children()
            if how == "kill":
                search.kill()
            else:
                os.killpg(search.pid, signal.SIGINT)
            err = search.communicate(timeout=120)[1]
            wait_until(lambda: all(map(has_ended, workers)))
        finally:
            marker.unlink()
    if how == "ctrl-c":
        assert search.returncode == 130
        assert "the same command carries on" in err
        assert "Traceback" not in err
    (resumed,) = json.loads(explore(*arguments, "--results", results)[1])
    (afresh,) = json.loads(explore(*arguments)[1])
    assert resumed == {**afresh, "resumed": 4}
    assert results.read_text().count("\n") == 1 + 6


SHAPES = "-i", "x=5000:float32,20000:float32", "-i", "y=5000:float32,20000:float32"


def test_a_wrong_winner_is_found_from_shapes_alone(explore):
    status, out, _ = explore(
        *FEW[2:], "-t", "cores=1", "-a", "trouble=wrong", "-a", "bad_tile=8192", "--json"
    )
    (record,) = json.loads(out)
    assert status == 1
    assert [each["tiling"]["tile"] for each in record["rejected"]] == [8192]
    assert (record["best"]["tiling"]["tile"], record["verdict"]) == (2048, "correct")


def test_every_output_says_when_values_were_not_compared(explore, tmp_path, monkeypatch):
    monkeypatch.setattr("npusim.search.operators.MOST_INVENTED_BYTES", 3 * 4 * 5000)
    files = "--csv", tmp_path / "all.csv", "--best", tmp_path / "best.json"
    assert "values not compared in #2" in explore(*SHAPES, *FEW, *files)[1]
    winners = json.loads((tmp_path / "best.json").read_text())
    assert [each["verdict"] for each in winners] == ["correct", "not compared"]
    rows = csv.DictReader((tmp_path / "all.csv").read_text().splitlines())
    assert [row["verdict"] for row in rows if row["rank"] == "1"] == ["correct", "not compared"]


def test_only_the_winners_that_are_shown_are_compared(explore, monkeypatch):
    clocks, judge = [], OperatorProblem.judge
    monkeypatch.setattr(
        OperatorProblem,
        "judge",
        lambda it, *rest: clocks.append(it.soc.clock_mhz) or judge(it, *rest),
    )
    assert "unchanged" in explore(*FEW, "--set", "clock_mhz=900,1000")[1]
    assert clocks == [900, 1000]


def test_a_wrong_tiling_is_not_the_unchanged_chips_best_either(explore):
    wrong = "-a", "trouble=wrong", "-a", "bad_tile=8192"
    own = npusim.load_soc("910b").clock_mhz
    status, out, _ = explore(*FEW, *wrong, "--set", f"clock_mhz=900,{own:g}")
    assert status == 1
    assert re.search(rf"{own:g}  #+ +1\.00x", out)


def test_the_winners_as_a_table_have_a_column_for_each_part(explore, tmp_path):
    arguments = *SHAPES, *FEW, "--set", "clock_mhz=900,1800", "--json", "--best", tmp_path / "b.csv"
    records = json.loads(explore(*arguments)[1])
    rows = list(csv.DictReader((tmp_path / "b.csv").read_text().splitlines()))
    assert [(row["input.x"], row["set.clock_mhz"]) for row in rows] == [
        (f"{n}:float32", mhz) for n in (5000, 20000) for mhz in ("900", "1800")
    ]
    assert [int(row["cycles"]) for row in rows] == [each["best"]["cycles"] for each in records]


def test_the_winners_as_a_header_compile(explore, tmp_path):
    name = 'name=a"b\\??/é'
    arguments = *SHAPES, *FEW, "--set", name, "--json", "--best", tmp_path / "best.h"
    records = json.loads(explore(*arguments)[1])
    (tmp_path / "main.cpp").write_text(
        f"""#include <stdio.h>
        #include "best.h"
        int main() {{
          for (const auto& row : best_{records[0]["op"]}::ROWS) {{
            printf("%s %d %d\\n", row.soc, int(row.x_shape.dims[0]), int(row.tiling_tile));
          }}
        }}"""
    )
    subprocess.run(["c++", "-std=c++11", "-Wall", "-Werror", "main.cpp"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], encoding="utf-8").splitlines() == [
        f"{name[5:]} {count} {each['best']['tiling']['tile']}"
        for count, each in zip((5000, 20000), records, strict=True)
    ]


def test_the_winners_file_needs_a_known_ending_and_a_name_of_its_own(explore, tmp_path):
    assert "ends in .csv, .json, .h" in explore("--best", tmp_path / "best.txt")[2]
    assert "both name" in explore("--best", tmp_path / "a.csv", "--csv", tmp_path / "a.csv")[2]


def test_a_sweep_of_a_figure_is_plotted_against_the_unchanged_chip(explore):
    def best_us(*settings):
        return json.loads(explore(*FEW, *settings, "--json")[1])[0]["best"]["time_us"]

    unchanged = best_us()
    fixed_us = npusim.load_soc("910b").launch.fixed_us
    values = f"{fixed_us},{fixed_us + unchanged}"  # The second doubles the time.
    plot = explore(*FEW, "--set", f"launch.fixed_us={values}")[1].partition("Time against")[2]
    bars = re.findall(r"(#+) +(\d\.\d\d)x", plot)
    assert [(len(bar), ratio) for bar, ratio in bars] == [(18, "1.00"), (18, "1.00"), (36, "2.00")]
