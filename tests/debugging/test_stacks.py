"""Findings, traces and views keep the calls that led to a line."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import cli, fault_of

import npusim
from npusim.program import sites


def square(core, t):
    core.mul(t, t, t)


def twice(core, t):
    square(core, t)


@npusim.kernel
def powers(core, x):
    t = core.buffer("t", 4096, "float32")
    core.copy(t, x)
    core.barrier()
    square(core, t[:64])  # short
    for _ in range(3):
        twice(core, t)  # long


def place_of(text):
    lines = Path(__file__).read_text().split("\n")
    return 1 + next(at for at, line in enumerate(lines) if line.strip() == text)


MUL, INNER = place_of("core.mul(t, t, t)"), place_of("square(core, t)")
SHORT, LONG = place_of("square(core, t[:64])  # short"), place_of("twice(core, t)  # long")


def paths_of(trace, name):
    """The lines of each row of that instruction."""
    header, columns = trace.header, trace.columns
    return [
        [each.line for each in header.call_paths[site]]
        for site, operation in zip(columns.site, columns.operation, strict=True)
        if header.operations[operation].name == name
    ]


def launched(kernel, cores=1):
    return npusim.launch(kernel, [np.ones(4096, "f4")], soc="910b", cores=cores)


def test_each_row_has_its_path_also_when_joined_and_stored(tmp_path):
    device = npusim.Device("910b")
    device.launch(npusim.kernel(lambda core: core.barrier()), [], cores=1)
    device.launch(powers, [np.ones(4096, "f4")], cores=2)
    device.trace.save(tmp_path / "t.npz")
    expected = [[MUL, SHORT], *[[MUL, INNER, LONG]] * 3] * 2
    assert paths_of(npusim.Trace.load(tmp_path / "t.npz"), "mul") == expected


def test_the_analysis_and_the_source_view_split_a_line(tmp_path, capsys):
    trace = launched(powers).trace
    path = trace.analyse().critical_path
    file = trace.header.sites[0].file
    short = path.by_call_path[f"{file}:{MUL} < {file}:{SHORT}"]
    long = path.by_call_path[f"{file}:{MUL} < {file}:{INNER} < {file}:{LONG}"]
    assert long >= 3 * 64 > short > 0  # 64 repeats, three times.
    assert path.by_line[f"{file}:{MUL}"] == short + long
    trace.save(tmp_path / "t.npz")
    _, shown, _ = cli(capsys, "show", tmp_path / "t.npz", "--view", "source")
    assert f"└ from {SHORT}  square(core, t[:64])" in shown
    assert f"└ from {INNER} < {LONG}  square(core, t)" in shown


def test_the_source_view_leaves_out_callers_that_cost_nothing(tmp_path, capsys):
    def scratch(core):
        return core.buffer("t", 64, "float32")

    def settle(core):
        core.barrier("V")

    def body(core, _):
        settle(core)
        core.duplicate(scratch(core), 0)
        core.duplicate(scratch(core), 0)
        settle(core)  # Its issue hides behind the work.

    launched(npusim.kernel(body)).trace.save(tmp_path / "t.npz")
    _, shown, _ = cli(capsys, "show", tmp_path / "t.npz", "--view", "source")
    splits = [
        line.partition("└ from")[2].split() for line in shown.splitlines() if "└ from" in line
    ]
    assert splits == [[str(body.__code__.co_firstlineno + 1), "settle(core)"]]


def test_a_race_is_told_once_for_each_path():
    def body(core, x):
        a, b = core.buffer("t", (2, 64), "float32")
        core.copy(a, x)
        core.copy(b, x)
        square(core, a)
        twice(core, b)

    run = npusim.launch(npusim.kernel(body), [np.ones(64, "f4")], soc="910b", cores=1, check="warn")
    cited = [at for each in run.findings for at in each.locations if at.line == MUL]
    assert {tuple(each.source for each in at.callers) for at in cited} == {
        ("square(core, a)",),
        ("square(core, t)", "twice(core, b)"),
    }


def test_a_fault_that_stops_the_kernel_has_its_callers():
    finding = fault_of(lambda core, x: twice(core, x), [np.ones(64, "f4")])
    assert [each.line for each in finding.locations[0].callers][:1] == [INNER]
    assert len(finding.locations[0].callers) == 2
    assert f"test_stacks.py:{INNER}  square(core, t)" in str(finding)


def test_a_generator_follows_whoever_resumes_it():
    def steps(core, t):
        while True:
            yield core.abs(t, t)

    def body(core, _):
        work = steps(core, core.buffer("t", 64, "float32"))
        next(work)
        next(work)

    first, second = paths_of(launched(npusim.kernel(body)).trace, "abs")
    assert second == [first[0], first[1] + 1]


@pytest.mark.parametrize("most", [20, sites.MOST_PATHS])
def test_recursion_is_bounded(most, monkeypatch):
    def tree(core, t, depth):
        if depth:
            tree(core, t, depth - 1)
            tree(core, t, depth - 1)
        else:
            core.abs(t, t)

    monkeypatch.setattr(sites, "MOST_PATHS", most)
    kernel = npusim.kernel(lambda core, _: tree(core, core.buffer("t", 64, "float32"), 10))
    paths = paths_of(launched(kernel).trace, "abs")
    assert (len(paths), max(map(len, paths))) == (1024, 9)
    assert len(set(map(tuple, paths))) == min(most + 1, 2**8)


PROGRAM = """#include "kernel_operator.h"
using namespace AscendC;
template <class T> __aicore__ inline void square(LocalTensor<T> t) {
  Mul(t, t, t, 64);
  t.SetValue(0, 1);
}
__attribute__((always_inline)) inline void twice(LocalTensor<float> t) {
  square(t);
}
__global__ __vector__ void powers() {
  auto t = LocalMemAllocator<>().Alloc<float>(64);
  Duplicate(t, 2.0f, 64);
  square(t);
  for (int i = 0; i < 2; ++i)
    twice(t);
}
int main() { powers<<<1, nullptr, nullptr>>>(); }
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_ascend_c_has_the_same_paths_under_each_compiler(compiler, tmp_path, monkeypatch, capfd):
    if not (shutil.which(compiler) and shutil.which("addr2line")):
        pytest.skip(f"needs {compiler} and addr2line")
    monkeypatch.setenv("CXX", compiler)
    (tmp_path / "powers.asc").write_text(PROGRAM)
    assert cli(capfd, "exec", tmp_path / "powers.asc", "--trace", tmp_path / "t.npz")[0] == 0
    trace = npusim.Trace.load(tmp_path / "t.npz")
    assert paths_of(trace, "duplicate") == [[12]]
    assert {site.line for site in trace._study.forks} == {4, 5}
    assert paths_of(trace, "mul") == [[4, 13], [4, 8, 15], [4, 8, 15]]
    assert [x for x in paths_of(trace, "set") if x[0] == 5][:2] == [[5, 13], [5, 8, 15]]
