import csv
import json
from collections import defaultdict
from itertools import pairwise

import pytest
from support import add, on_one_core

import npusim
from npusim import InputError, TensorSpec

SIZE, TILE = 1 << 15, 4096


@pytest.fixture(scope="module")
def trace():
    specs = [TensorSpec((SIZE,), "float16")] * 3
    return npusim.launch(add, specs, soc="910b", cores=2, params={"tile": TILE}).trace


def tables(trace, folder, to):
    paths = trace.export(folder / "out", to)
    return {p.name: list(csv.DictReader(p.read_text().splitlines(keepends=True))) for p in paths}


def test_chrome(trace, tmp_path):
    (path,) = trace.export(tmp_path / "trace.json", "chrome")
    by_phase = defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        by_phase[event["ph"]].append(event)
    slices = defaultdict(list)
    for event in by_phase["X"]:
        start = round(event["ts"] * 1000)
        slices[event["tid"]].append((start, start + round(event["dur"] * 1000)))
    assert sum(map(len, slices.values())) == len(trace) + 2  # Each core has its launch.
    assert all(a[1] <= b[0] for lane in slices.values() for a, b in pairwise(sorted(lane)))
    assert sum(event["name"] == "add" for event in by_phase["X"]) == SIZE // TILE
    names = {event["args"].get("name") for event in by_phase["M"]}
    assert names == {None, "vector core 0", "vector core 1", "S", "MTE2", "V", "MTE3", "flags"}

    assert "MTE2ToV" in {event["cat"] for event in by_phase["s"]}
    for start, end in zip(by_phase["s"], by_phase["f"], strict=True):
        assert (start["id"], start["pid"]) == (end["id"], end["pid"])
        assert start["ts"] <= end["ts"]
        for point in (start, end):
            assert any(a <= round(point["ts"] * 1000) <= b for a, b in slices[point["tid"]])

    used = [event["args"]["bytes"] for event in by_phase["C"] if event["pid"] == 1]
    assert used[0] == used[-1] == 0
    assert 3 * 2 * TILE <= max(used) <= 6 * 2 * TILE


def test_buffers_at_one_address_count_once(tmp_path):
    def kernel(core):
        whole = core.buffer("whole", 1024, "float32")
        part = core.buffer("part", 256, "float32", at=0)
        for each in (whole, part, whole):
            core.duplicate(each, 0)

    (path,) = on_one_core(kernel).trace.export(tmp_path / "trace.json", "chrome")
    events = json.loads(path.read_text())["traceEvents"]
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") == 4096


def test_csv(trace, tmp_path):
    found = tables(trace, tmp_path, "csv")
    instructions, accesses = found["instructions.csv"], found["accesses.csv"]
    assert [int(row["end"]) for row in instructions] == trace.columns.end.tolist()
    assert sum(int(row["bytes"]) for row in instructions) == 6 * SIZE
    loads = [row for row in accesses if (row["memory"], row["buffer"]) == ("GM", "y")]
    assert [int(row["address"]) for row in loads] == list(range(2 * SIZE, 4 * SIZE, 2 * TILE))
    assert {(row["mode"], row["bytes"]) for row in loads} == {("read", str(2 * TILE))}


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1"])
def test_names_stay_text_in_a_spreadsheet(name, tmp_path):
    def kernel(core):
        core.duplicate(core.buffer(name, 64, "float32"), 0)

    kernel.__name__ = name
    trace = on_one_core(kernel).trace
    assert tables(trace, tmp_path, "csv")["accesses.csv"][0]["buffer"] == f"'{name}"
    assert tables(trace, tmp_path, "msprof")["OpBasicInfo.csv"][0]["Op Name"] == f"'{name}"


def test_msprof(trace, tmp_path):
    found, clock_mhz = tables(trace, tmp_path, "msprof"), npusim.load_soc("910b").clock_mhz
    (basic,) = found["OpBasicInfo.csv"]
    assert (basic["Op Name"], basic["Op Type"], basic["Block Dim"]) == ("add", "vector", "2")
    assert basic["Task Duration(us)"] == f"{trace.cycles / clock_mhz:.6f}"
    assert list(basic)[-1] == ""  # The trailing comma.

    core, pipes, memory = trace.header.cores[1], found["PipeUtilization.csv"], found["Memory.csv"]
    cycles = core.setup_cycles + core.end_cycle - core.start_cycle
    assert [(row["block_id"], row["sub_block_id"]) for row in pipes] == [
        ("0", "vector0"),
        ("1", "vector0"),
    ]
    assert (pipes[1]["aiv_total_cycles"], pipes[1]["aic_cube_ratio"]) == (str(cycles), "NA")
    add_cycles = next(each.cycles for each in trace.header.operations if each.name == "add")
    assert float(pipes[1]["aiv_vec_ratio"]) == pytest.approx(4 * add_cycles / cycles, abs=1e-6)
    assert memory[1]["GM_to_UB_datas(KB)"] == "64.000000"
    assert memory[1]["aiv_mte2_instructions"] == "8"
    gib_per_s = 2**-14 / (cycles / clock_mhz / 1e6)
    assert float(memory[1]["aiv_gm_to_ub_bw(GB/s)"]) == pytest.approx(gib_per_s)


def test_msprof_columns_have_the_vendors_names_and_order(trace, tmp_path):
    """As in Ascend/msopprof, metric_csv_header.h, and in a profile from CANN 8.5.2."""
    found = tables(trace, tmp_path, "msprof")
    memory, pipes = (list(found[name][0]) for name in ("Memory.csv", "PipeUtilization.csv"))
    assert memory[16:18] == ["aiv_ub_to_gm_bw(GB/s)", "aiv_gm_to_ub_bw(GB/s)"]
    assert memory[26:29] == [
        "GM_to_L1_datas(KB)",
        "GM_to_L1_bw_usage_rate(%)",
        "L1_to_GM_datas(KB)(estimate)",
    ]
    assert pipes[32:] == ["aic_mte1_active_bw(GB/s)", "aic_mte2_active_bw(GB/s)", ""]


def test_a_folder_of_tables_is_replaced_whole_or_not_at_all(trace, tmp_path):
    (tmp_path / "instructions.csv").write_text("old")
    (tmp_path / "accesses.csv").mkdir()
    with pytest.raises(InputError, match=r"accesses\.csv: it is a folder"):
        trace.export(tmp_path, "csv")
    assert (tmp_path / "instructions.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_msprof_pairs_vector_cores_with_their_cube(tmp_path):
    trace = on_one_core(lambda core: core.scalar_ops(9), kind="mix", cores=2).trace
    found = tables(trace, tmp_path, "msprof")
    (basic,) = found["OpBasicInfo.csv"]
    assert (basic["Op Type"], basic["Block Dim"], basic["Mix Block Dim"]) == ("mix", "2", "4")
    assert sorted((row["block_id"], row["sub_block_id"]) for row in found["Memory.csv"]) == [
        (block, part) for block in "01" for part in ("cube0", "vector0", "vector1")
    ]


def test_refusals(trace, tmp_path):
    with pytest.raises(InputError, match="cannot export to 'xml'; choose from chrome, msprof, csv"):
        trace.export(tmp_path / "out", "xml")
    (tmp_path / "notes").write_text("kept")
    with pytest.raises(InputError, match=r"a csv export is a folder of files, and .*notes cannot"):
        trace.export(tmp_path / "notes", "csv")
    assert (tmp_path / "notes").read_text() == "kept"
