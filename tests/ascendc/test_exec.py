"""`npusim exec`: whole programs, and the runtime that their host code calls."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import FAMILIES, cli

import npusim

SOURCE = Path(__file__).parent / "sources" / "program.asc"
COMMAND = [sys.executable, "-m", "npusim", "exec", SOURCE]


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """The exit status, the output and the errors of one of the program's cases."""
    monkeypatch.chdir(tmp_path)
    return lambda case, *options: cli(capfd, "exec", SOURCE, *options, "--", case)


def report():
    return json.loads(Path("report.json").read_text())


def shown(output):
    return {name: float(value) for name, value in (s.split(" = ") for s in output.splitlines())}


@pytest.mark.parametrize("soc", FAMILIES)
def test_the_program_owns_the_output_and_the_report_goes_to_errors(run, soc):
    status, output, errors = run("add", "--soc", soc, "--json", "report.json", "--trace", "t.npz")
    trace, record = npusim.Trace.load("t.npz"), report()
    assert (status, output) == (0, "8192 right\n")
    assert f"add on {npusim.load_soc(soc).name}  {trace.cycles:,} cycles" in errors
    assert (record["verdict"], record["status"], record["warnings"]) == ("passed", 0, [])
    assert [record["cycles"]] == [each["cycles"] for each in record["launches"]] == [trace.cycles]


@pytest.mark.parametrize("case", ["macro", "cpu", "deduced", "named"])
def test_each_way_to_launch(run, case):
    status, output, errors = run(case)
    assert (status, output) == (0, "8192 right\n")
    assert "4 vector cores" in errors


def test_the_status_is_the_programs(run):
    assert run("fail", "--json", "report.json")[0] == 5
    assert (report()["verdict"], report()["status"]) == ("failed", 5)


def test_timing_alone_gives_the_same_cycles_and_ignores_the_status(run):
    run("add", "--json", "report.json")
    cycles = report()["cycles"]
    status, output, _ = run("fail", "--timing-only", "--json", "report.json")
    assert (status, output) == (0, "1 right\n")
    assert (report()["verdict"], report()["cycles"]) == ("not compared", cycles)


def test_settings_change_the_chip(run):
    small = "--set", "memories.UB.bytes=4096", "--set", "memories.UB.reserved_bytes=0"
    status, _, errors = run("add", *small)
    assert status == 1
    assert "overflow" in errors


def test_arguments_input_and_errors_are_the_programs():
    command = [*COMMAND, "--", "echo", "--json", "a b", "--"]
    done = subprocess.run(command, input="typed", capture_output=True, text=True, check=True)
    assert done.stdout == "[--json][a b][--]typed"
    assert done.stderr == "to errors\nThe program launched no kernel.\n"


def test_the_host_and_its_kernels_print_in_order():
    done = subprocess.run([*COMMAND, "--", "greet"], capture_output=True, text=True, check=True)
    assert done.stdout == "before\ncore 0\ncore 1\nafter\n"


def test_files_are_read_and_written_in_the_working_folder(run):
    x = np.random.default_rng(0).standard_normal(8192, np.float32)
    x.tofile("in.bin")
    run("files")
    assert np.array_equal(np.fromfile("out.bin", np.float32), 2 * x)


@pytest.mark.parametrize(("soc", "architecture"), [("910b", 2201), ("950", 3510), ("kirin", 3003)])
def test_the_runtime_answers(run, soc, architecture):
    assert list(shown(run("runtime", "--soc", soc)[1]).values()) == [
        *(1, npusim.load_soc(soc).cores.vector, architecture),
        *(107001, 207001, 100000),  # No such device, too much memory, and too little room.
        *(0, 2),  # What was set, and what was copied.
        *(0, 1),  # Memory is freed once.
        *(0x3E00, -2.5),
    ]


def test_events_give_simulated_time_on_one_device(run):
    unrecorded, *times_us = shown(run("events", "--trace", "t.npz")[1]).values()
    cold, warm = npusim.Trace.load("t.npz").launches
    assert unrecorded == 100000
    assert times_us == pytest.approx([cold.time_us, warm.time_us], rel=1e-4)
    assert warm.cycles < cold.cycles


def test_a_graph_runs_when_it_is_replayed_and_not_when_it_is_captured(run):
    assert list(shown(run("graph")[1]).values()) == [5, 5 * 2**3, 100000]
    tasks = json.loads(Path("graph.json").read_text())
    assert [task["name"] for task in tasks] == ["named", "aclrtMemcpyAsync"]


def test_reading_back_what_nothing_wrote_is_a_warning(run):
    status, output, _ = run("half", "--json", "report.json")
    (warning,) = report()["warnings"]
    assert (status, output) == (0, "4096 right\n")
    assert "nothing wrote, 16,384 within bytes 16,384 to 32,767" in warning["message"]


@pytest.mark.parametrize(
    ("case", "message", "line"),
    [
        ("race", "read after write on 'local'", "DataCopy(local, source, 64)"),
        ("crash", "was stopped by SIGSEGV", 'is("crash")'),
        ("throw", "an exception that nothing caught", 'is("throw")'),
        ("no blocks", "greet is launched on 0 blocks", 'is("no blocks")'),
        ("no chevrons", "called without <<<blocks>>>", "void greet()"),
        ("overrun", "the host writes bytes 0 to 65,535", 'is("overrun")'),
        ("freed", "belongs to no tensor", "DataCopy(sum[at], c, tile)"),
        ("host pointer", "belongs to no tensor", "DataCopy(a, left[at], tile)"),
        ("too few", "add(x, y, z, tiling) takes 4 arguments, but 3 are given", 'is("too few")'),
    ],
)
def test_a_fault_exits_with_1_and_names_the_line(run, case, message, line):
    status, _, errors = run(case, "--json", "report.json")
    (finding,) = report()["findings"]
    assert (status, report()["verdict"]) == (1, "fault")
    assert message in finding["message"]
    assert line in finding["locations"][0]["source"]
    assert line in errors


@pytest.mark.parametrize(("check", "status"), [("warn", 1), ("off", 0)])
def test_checks_can_be_relaxed(run, check, status):
    assert run("race", "--check", check, "--trace", "t.npz")[0] == status
    assert len(npusim.Trace.load("t.npz").findings) == status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["missing.cpp"], "there is no source file missing.cpp"),
        (["--soc", "910c"], "910c"),
        (["-D", "1X"], "cannot be the name of a macro"),
        (["--trace", "kept.cpp"], "kept.cpp is a source file"),
        (["--trace", "same", "--json", "same"], "give each its own file"),
    ],
)
def test_bad_input_exits_with_2_before_the_program_starts(run, options, message):
    status, output, errors = run("add", *options)
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_program_ends_with_the_simulator(stop):
    with subprocess.Popen([*COMMAND, "--", "spin"], stdout=subprocess.PIPE) as simulator:
        program = psutil.Process(int(simulator.stdout.readline()))
        assert program.ppid() == simulator.pid
        simulator.send_signal(stop)
        simulator.communicate(timeout=10)  # The program holds the pipe for as long as it lives.
