"""Trace.save and Trace.load."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from support import add

import npusim
from npusim import InputError, Trace
from npusim.ui.comparison import compare
from npusim.ui.drawing import Page
from npusim.ui.instructions import details
from npusim.ui.report import run_report
from npusim.ui.scope import Scope
from npusim.ui.views import View, draw

STORED = Path(__file__).parent / "format-1"
JOINED = Path(__file__).parent / "format-2" / "layer.npz"


@pytest.fixture(scope="module")
def trace():
    specs = [npusim.TensorSpec((3000,), "float16")] * 3
    return npusim.launch(add, specs, soc="910b", cores=2, params={"tile": 1024}).trace


@pytest.fixture(scope="module")
def saved(trace, tmp_path_factory):
    path = tmp_path_factory.mktemp("storage") / "add.npz"
    trace.save(path)
    return path


def unpacked(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def packed(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return path


def test_round_trip(trace, saved, tmp_path):
    loaded = Trace.load(saved)
    assert loaded.header == trace.header
    for column, original in zip(loaded.columns, trace.columns, strict=True):
        np.testing.assert_array_equal(column, original)
    np.testing.assert_array_equal(loaded.leases, trace.leases)
    assert loaded.analyse() == trace.analyse()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_trace_of_format_1_is_read_for_good():
    """Never rebuild this file. NumPy and JSON alone give the expected values."""
    header, arrays = unpacked(STORED / "vector.npz")
    loaded = Trace.load(STORED / "vector.npz")
    assert header["format"] == 1
    assert (loaded.cycles, len(loaded)) == (arrays["end"].max(), len(arrays["end"]))
    assert sum(loaded.analyse().critical_path.by_line.values()) == header["cycles"]


def test_a_trace_of_format_2_is_read_for_good():
    """Never rebuild this file either."""
    header, arrays = unpacked(JOINED)
    loaded = Trace.load(JOINED)
    assert header["format"] == 2
    assert [each.header.name for each in loaded.launches] == ["RmsNorm", "MatMul", "Gelu"]
    assert sum(each.cycles for each in loaded.launches) == arrays["end"].max()
    assert sum(map(len, loaded.launches)) == len(arrays["end"])


def test_an_estimate_in_format_2_stays_readable():
    """Never rebuild this file either."""
    header, arrays = unpacked(path := JOINED.with_name("estimate.npz"))
    loaded = Trace.load(path)
    assert header["format"] == 2
    assert loaded.cycles == header["estimate"]["cycles"] > 6 * arrays["end"].max()
    assert loaded.header.estimate.simulated_instructions == len(arrays["end"])


@pytest.mark.parametrize("place", ["cycle", "row", "lease", "core", "buffer", "operation"])
def test_a_launch_that_starts_at_the_wrong_place_is_refused(tmp_path, place):
    header, arrays = unpacked(JOINED)
    header["launches"][1]["first"][place] += 1
    with pytest.raises(InputError, match=r"is damaged: .* out of range"):
        Trace.load(packed(tmp_path / "bad.npz", header, arrays))


def test_a_newer_format_is_refused(tmp_path):
    path = packed(tmp_path / "new.npz", {"format": 3, "cycles": "of another shape"}, {})
    with pytest.raises(InputError, match=r"format 3, newer than the format 2.*upgrade npusim"):
        Trace.load(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*nothing.npz: No such file"):
        Trace.load(tmp_path / "nothing.npz")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"some text",
        lambda data: data[: len(data) // 2],
        lambda data: data[:200] + bytes(40) + data[240:],
    ],
)
def test_damaged_bytes_are_refused(saved, tmp_path, damage):
    (tmp_path / "bad.npz").write_bytes(damage(saved.read_bytes()))
    with pytest.raises(InputError, match=r"bad.npz is not an npusim trace, or is damaged"):
        Trace.load(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("operation", lambda values: values + 1000, "operation out of range"),
        ("start", lambda values: values[:-1], "the length of start"),
        ("release", lambda values: values * 0, "times out of range"),
        ("end", lambda values: values.astype(float), "the type of end"),
        ("site", lambda values: values.astype(object), "allow_pickle"),
    ],
)
def test_damaged_columns_are_refused(saved, tmp_path, column, change, words):
    header, arrays = unpacked(saved)
    path = packed(tmp_path / "bad.npz", header, arrays | {column: change(arrays[column])})
    with pytest.raises(InputError, match=f"is damaged: .*{words}"):
        Trace.load(path)


def test_the_unpacked_size_is_limited(saved, monkeypatch):
    with zipfile.ZipFile(saved) as archive:
        nbytes = sum(member.file_size for member in archive.infolist())
    monkeypatch.setenv("NPUSIM_MAX_TRACE_BYTES", str(nbytes))
    Trace.load(saved)
    monkeypatch.setenv("NPUSIM_MAX_TRACE_BYTES", str(nbytes - 1))
    with pytest.raises(InputError, match=f"unpacks to {nbytes:,} bytes.*NPUSIM_MAX_TRACE_BYTES"):
        Trace.load(saved)


def test_saving_into_no_folder(trace, tmp_path):
    with pytest.raises(InputError, match=r"cannot write .*: there is no folder"):
        trace.save(tmp_path / "no" / "add.npz")


def leaves(value):
    """Each container and key that holds a plain value."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(inner) if isinstance(inner, dict | list) else [(value, key)]


def mutate(rng, header, arrays):
    if rng.random() < 0.4:
        column = arrays[rng.choice(sorted(arrays))].reshape(-1)
        at = rng.randrange(len(column))
        column[at] = rng.choice(
            [-1, 0, at, column[at] + 1, column[at - 1], column.max(), 2**31 - 1]
        )
        return
    part = rng.choice([name for name, value in header.items() if value or value == 0])
    is_nested = isinstance(header[part], dict | list)
    holder, key = rng.choice(list(leaves(header[part]))) if is_nested else (header, part)
    others = ["", "\x1b[2J[bold]\n", "S", "M", "L1", "GM", "cube", "wait", "work", "UB_GM", None]
    numbers = [0, 1, 3, 2**20, 2**47, 2**61, 1e-9, 1e18, 1e308, None]
    holder[key] = rng.choice(others if isinstance(holder[key], str) else numbers)


def newer_parts(rng, header, arrays):
    """An estimate and callers, with one change."""
    estimate = {"cycles": 10**6, "instructions": 9000, "simulated_instructions": 90, "doubt": 0.01}
    estimate |= {"not_checked": ["races"], "exact_because": ""}
    parts = {"estimate": estimate, "callers": [[list(site)] for site in header["sites"]]}
    mutate(rng, parts, arrays)
    return parts


def use_in_every_way(trace, original, folder):
    study, console = trace._study, Console(file=io.StringIO(), width=80)
    scope = Scope(Scope.whole(study).window, limit=6)
    console.print(run_report(trace), Page(lambda width: compare(original, trace, width)))
    for view in View:
        console.print(Page(lambda width, view=view: draw(study, view, scope, width)))
    console.print(
        Page(lambda _: (s for row in range(0, len(trace), 9) for s in details(study, row)))
    )
    for to in ("chrome", "msprof", "csv"):
        trace.export(folder / to, to)
    return console.file.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["single", "several", "estimate"])
@settings(max_examples=40)
@given(rng=st.randoms(use_true_random=True))
def test_a_mutated_file_is_shown_or_refused(trace, saved, kind, rng):
    header, arrays = unpacked(JOINED if kind == "several" else saved)
    if kind == "estimate":
        header |= {"format": 2} | newer_parts(rng, header, arrays)
    else:
        mutate(rng, header, arrays)
    try:
        mutated = Trace.load(packed(saved.with_name("mutated.npz"), header, arrays))
    except npusim.NpuSimError:
        return
    assert "\x1b" not in use_in_every_way(mutated, trace, saved.parent)
