"""A trace of several launches: its file, its analysis and its exports."""

import csv
import json
from collections import Counter
from itertools import accumulate

import numpy as np
import pytest
from support import FAMILIES, add

import npusim
from npusim import TensorSpec, Trace

FLAT = TensorSpec(6000, "float16")


def matrix(*shape):
    return TensorSpec(shape, "float16")


@pytest.fixture(scope="module", params=FAMILIES)
def chain(request):
    """The joined trace and each launch's own: on vector cores, on none, on cubes, and in waves."""
    device = npusim.Device(request.param)
    runs = [device.run("Add", [matrix(32, 64), matrix(32, 64)])]
    runs.append(device.run("Exp", [matrix(0)]))
    runs.append(device.run("MatMul", [runs[0].outputs[0], matrix(64, 48)], unregistered=True))
    waves = {"cores": device.soc.cores.vector + 2, "params": {"tile": 64, "buffers": 1}}
    runs += [device.launch(add, [FLAT] * 3, **waves) for _ in range(2)]
    return device.trace, [run.trace for run in runs]


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_saved_trace_gives_back_each_launch(chain, tmp_path):
    whole, parts = chain
    whole.save(tmp_path / "all.npz")
    loaded = Trace.load(tmp_path / "all.npz")
    assert (loaded.header.format, parts[0].header.format) == (2, 1)
    for launch, part in zip(loaded.launches, parts, strict=True):
        assert launch.header == part.header
        np.testing.assert_array_equal(launch.columns, part.columns)
        np.testing.assert_array_equal(launch.leases, part.leases)


def test_the_analysis_adds_up_those_of_the_launches(chain):
    whole, parts = chain
    analysis, each = whole.analyse(), [part.analyse() for part in parts]
    for split in ("by_cause", "by_pipe", "by_line"):
        expected = sum((Counter(getattr(one.critical_path, split)) for one in each), Counter())
        assert getattr(analysis.critical_path, split) == expected
        assert expected.total() == whole.cycles
    for pipes in analysis.pipes.values():
        for causes in pipes.values():
            assert sum(causes.values()) == whole.cycles
            assert min(causes.values()) >= 0
    for cause in ("transfer", "flag", "barrier"):
        totals = [sum(p["MTE2"][cause] for p in one.pipes.values()) for one in (analysis, *each)]
        assert totals[0] == sum(totals[1:])
    starts = [0, *accumulate(part.cycles for part in parts)]
    assert [(line.name, line.start_cycle, line.cycles) for line in analysis.launches] == [
        (part.header.name, start, part.cycles) for part, start in zip(parts, starts, strict=False)
    ]


def test_a_physical_core_is_one_core_in_all_launches(chain):
    whole, parts = chain
    chip, cubes = whole.header.chip, len(parts[2].analyse().end_cycles)
    assert len(whole.analyse().end_cycles) == chip.vector_cores + cubes * (not chip.coupled)


def test_no_core_waits_at_a_barrier_between_launches(chain):
    whole, parts = chain

    def barrier_cycles(study):
        seats, run = range(len(study.seats)), np.array([0, study.header.cycles])
        return sum(lane.barrier.between(seats, run).sum() for lane in study.lanes)

    expected = sum(barrier_cycles(part._study) for part in parts)
    assert barrier_cycles(whole._study) == pytest.approx(expected)


def test_launches_with_one_flaw_share_its_advice():
    device, spec = npusim.Device("910b"), TensorSpec(1 << 17, "float16")
    for _ in range(3):
        alone = device.launch(add, [spec] * 3, cores=1, params={"buffers": 1}).trace.analyse()
    (shared,) = (each for each in device.trace.analyse().advice if each.kind == "single buffering")
    (own,) = (each for each in alone.advice if each.kind == shared.kind)
    assert shared.message == f"add, launch 0 and 2 more: {own.message}"
    assert shared.cycles == 3 * own.cycles


def test_each_export_has_a_line_for_each_launch(chain, tmp_path):
    whole, parts = chain
    names, times_us = [part.header.name for part in parts], [part.time_us for part in parts]
    for to in ("chrome", "msprof", "csv"):
        whole.export(tmp_path / to, to)

    events = json.loads((tmp_path / "chrome").read_text())["traceEvents"]
    slices = [each for each in events if each.get("cat") == "launch"]
    assert [each["name"] for each in slices] == names
    assert [each["ts"] for each in slices] == pytest.approx(
        [0, *accumulate(times_us[:-1])], abs=1e-3
    )
    assert [each["dur"] for each in slices] == pytest.approx(times_us, abs=2e-3)

    basic = read_csv(tmp_path / "msprof" / "OpBasicInfo.csv")
    assert [row["Op Name"] for row in basic] == names
    assert [float(row["Task Duration(us)"]) for row in basic] == pytest.approx(times_us, abs=1e-6)
    blocks = Counter(row["launch"] for row in read_csv(tmp_path / "msprof" / "Memory.csv"))
    assert [blocks[str(at)] for at in range(5)] == [len(part.header.cores) for part in parts]

    lines = read_csv(tmp_path / "csv" / "launches.csv")
    assert [(row["name"], int(row["cycles"])) for row in lines] == [
        (part.header.name, part.cycles) for part in parts
    ]
    rows = Counter(row["launch"] for row in read_csv(tmp_path / "csv" / "instructions.csv"))
    assert [rows[str(at)] for at in range(5)] == list(map(len, parts))
