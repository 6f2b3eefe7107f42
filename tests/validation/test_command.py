import json

import pytest
from support import cli

import npusim
from npusim import TensorSpec

PROFILE = """\
Type,Duration(us),Input Shapes,Input Data Types,Output Shapes,Output Data Types
Exp,10,4096,FLOAT,4096,FLOAT
[bold]Conv\x1b,3,4,FLOAT,4,FLOAT
Sigmoid,2,512,FLOAT16,512,FLOAT16
"""


@pytest.fixture
def profile(tmp_path):
    path = tmp_path / "kernel_details.csv"
    path.write_text(PROFILE)
    return path


def facts(capsys, *arguments):
    status, out, _ = cli(capsys, "validate", "--json", "--workers", 1, *arguments)
    assert status == 0
    return json.loads(out)


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_profile_is_replayed_as_run_would(capsys, profile, cache):
    found = facts(capsys, profile, "--soc", "950", "--cache", cache, "--op", "exp")
    (row,) = found["rows"]
    run = npusim.run("Exp", [TensorSpec(4096, "float32")], soc="950", cache=cache)
    soc = npusim.load_soc("950")
    assert row["simulated_us"] == run.time_us
    assert row["error"] == pytest.approx(run.time_us / 10 - 1)
    assert row["roofline_us"] == pytest.approx(soc.launch.fixed_us + 0.032768 / soc.gm.tb_per_s)
    assert found["totals"]["all"]["median"] == abs(row["error"])


def test_the_roofline_of_a_product_is_the_peak_of_the_cubes(capsys, profile):
    profile.write_text(PROFILE + 'MatMulV2,9,"512,512;512,512",FLOAT;FLOAT,"512,512",FLOAT\n')
    (row,) = facts(capsys, profile, "--soc", "950", "--op", "MatMul")["rows"]
    cube_us = 512**3 / (16 * 16 * 32) / 1650  # A fractal a cycle for each k, on 32 cubes.
    assert row["roofline_us"] == pytest.approx(npusim.load_soc("950").launch.fixed_us + cube_us)


def test_the_report_lists_what_was_not_replayed_as_plain_text(capsys, profile):
    status, out, _ = cli(capsys, "validate", profile, "--soc", "kirin", "--workers", 1)
    assert status == 0
    assert "Not replayed: 1 row" in out
    assert "line 3  [bold]Conv\\x1b  there is no such built-in operator" in out
    assert "Simulated against measured time" in out
    assert "Kirin's timing is all assumed" in out


def test_published_rows_are_filtered_credited_and_the_same_in_parallel(capsys):
    arguments = "--soc", "910b1", "--op", "less,GreaterEqual"
    found = facts(capsys, *arguments)
    groups = [(each["soc"], each["op"], each["rows"]) for each in found["groups"]]
    assert groups == [("Ascend910B1", "GreaterEqual", 1), ("Ascend910B1", "Less", 2)]
    assert found["sources"]["msprof-analyze"].startswith("Huawei")
    assert facts(capsys, *arguments, "--workers", 2) == found


def test_a_changed_figure_moves_the_result(capsys):
    arguments = "--soc", "910b1", "--op", "GreaterEqual", "--set"
    (quick,), (slow,) = (
        facts(capsys, *arguments, f"launch.fixed_us={us}")["rows"] for us in (1, 6)
    )
    assert slow["simulated_us"] - quick["simulated_us"] == pytest.approx(5, abs=0.2)


def test_a_sample_that_is_left_out_loses_what_only_it_showed(capsys):
    fitted, left_out = (
        facts(capsys, "--op", "DivideStudy", *flag) for flag in ([], ["--left-out"])
    )
    assert left_out["totals"]["known kernels, left out"]["rows"] == 2
    # Its 64-bit division is then priced as that of float32.
    assert left_out["rows"][1]["simulated_us"] < fitted["rows"][1]["simulated_us"] / 5


def test_stock_rows_go_through_l2_unless_asked(capsys, profile):
    profile.write_text(PROFILE + "TensorMove,9,2097152,FLOAT,2097152,FLOAT\n")
    arguments = profile, "--soc", "910b", "--op", "TensorMove", "--cache", "cold"
    small_l2 = "--set", "l2.bytes=10_000_000"
    (stock,) = facts(capsys, *arguments, *small_l2)["rows"]
    (bypassing,) = facts(capsys, *arguments, *small_l2, "--may-bypass")["rows"]
    assert bypassing["simulated_us"] < stock["simulated_us"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--soc", "kirin"], "no timing is published for KirinX90, only for Ascend910B1"),
        (["--op", "Sofmax"], "there is no row of 'Sofmax'; did you mean Softmax?"),
        (["--cache", "warm"], "--cache is for a FILE"),
        (["--left-out", "--soc", "910b4"], "--left-out is for known kernels"),
        (["a.csv", "--left-out"], "no fit has seen your FILE"),
        (["a.csv"], "a profile does not name its chip"),
        (["a.csv", "--soc", "910b", "--cache", "hot"], "cache cannot be 'hot'"),
        (["a.csv", "--soc", "910b"], "cannot read a.csv"),
    ],
)
def test_bad_input_is_explained(capsys, arguments, message):
    status, out, errors = cli(capsys, "validate", *arguments)
    assert (status, out) == (2, "")
    assert message in errors
