"""Files that the first release wrote or shipped still open whole. Never rebuild `data/`."""

import json
import shutil
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support import cli

import npusim
from npusim.search.store import Store

DATA = Path(__file__).parent / "data"
TRACES = [*sorted(DATA.glob("*.npz")), *sorted((DATA.parents[1] / "trace/format-1").glob("*.npz"))]
CHIPS = sorted(DATA.glob("*.toml"))
OPERATORS = ["IFMR", "IsClose", "Pow2ScaleThenCast", "SplitV", "UpsampleBicubic2dAA", "double.py"]


def assert_holds(loaded, stored, key=""):
    """Everything that was stored is there. Keys that are new do no harm."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_holds(loaded[name], value, f"{key}.{name}")
    elif isinstance(stored, list):
        for at, pair in enumerate(zip(loaded, stored, strict=True)):
            assert_holds(*pair, f"{key}[{at}]")
    else:
        assert loaded == stored, key


def as_json(record):
    return json.loads(msgspec.json.encode(record))


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_a_trace_opens_whole_and_can_be_saved_again(path, tmp_path):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    assert header.pop("format") == 1
    npusim.Trace.load(path).save(tmp_path / "again.npz")
    for trace in map(npusim.Trace.load, (path, tmp_path / "again.npz")):
        assert_holds(as_json(trace.header), header)
        columns = {**trace.columns._asdict(), "leases": trace.leases}
        for name, column in arrays.items():
            np.testing.assert_array_equal(columns[name], column, name)


@pytest.mark.parametrize("path", TRACES[:2], ids=lambda path: path.stem)
def test_every_command_reads_a_trace(path, tmp_path, capsys):
    exports = [("export", "--to", to, "-o", tmp_path / to) for to in ("chrome", "csv", "msprof")]
    for name, *options in [("show",), ("show", "--json"), ("diff", TRACES[-1]), *exports]:
        assert cli(capsys, name, path, *options)[0] == 0


def test_stored_findings_are_shown(capsys):
    findings = npusim.Trace.load(DATA / "findings.npz").findings
    assert {each.kind for each in findings} == {"race", "cache-line", "flag", "undefined"}
    assert "is left raised at exit" in cli(capsys, "show", DATA / "findings.npz")[1]


def without_origins(table):
    if not isinstance(table, dict):
        return table
    if "value" in table:
        return table["value"]
    return {key: without_origins(value) for key, value in table.items() if key != "origin"}


@pytest.mark.parametrize("path", CHIPS[:2], ids=lambda path: path.stem)
def test_a_chip_file_that_extends_no_built_in_keeps_every_figure(path):
    part = tomllib.loads(path.read_text())
    family = tomllib.loads((DATA / part.pop("extends")).read_text())
    stored = without_origins(family | part | {"cores": family["cores"] | part["cores"]})
    del stored["format"]
    assert_holds(as_json(npusim.load_soc(path)), stored)


@pytest.mark.parametrize("path", CHIPS, ids=lambda path: path.stem)
@pytest.mark.parametrize("name", OPERATORS)
def test_operators_run_on_such_a_file_as_on_the_built_in_chip(name, path, capsys):
    op = [DATA / name, "-i", "x=5000:float32"] if name.endswith(".py") else [name]
    built_in = cli(capsys, "run", *op, "--soc", path.stem, "--timing-only")[0]
    assert cli(capsys, "run", *op, "--soc", path)[0] == built_in


def test_results_open_whole_and_a_search_adds_to_them(tmp_path):
    path, stored = tmp_path / "results.jsonl", (DATA / "results.jsonl").read_text()
    shutil.copy(DATA / "results.jsonl", path)
    x = npusim.TensorSpec(100_000, "float32")
    npusim.explore(DATA / "double.py", [x], soc="910b", results=path, workers=1)
    assert path.read_text().startswith(stored)
    for line in map(json.loads, stored.splitlines()[1:]):
        outcome = line.get("trial") or line["failure"]
        assert_holds(as_json(Store(path).get(line["problem"], outcome["tiling"])), outcome)
