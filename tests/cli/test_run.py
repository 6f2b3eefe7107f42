import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli

import npusim
from npusim.cli.inputs import read_input
from npusim.ops.registry import builtin_operators

SCALE = Path(__file__).parents[1] / "ops" / "scale_op.py"
X = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def edited(old, new):
    Path("my_op.py").write_text(SCALE.read_text().replace(old, new))
    return "my_op.py"


def as_json(capsys, *arguments):
    status, out, _ = cli(capsys, *arguments, "--json")
    return status, json.loads(out)


@pytest.mark.parametrize("name", builtin_operators())
def test_every_example_is_correct(capsys, name):
    status, (record,) = as_json(capsys, "run", name.lower())
    assert (status, record["op"], record["verdict"]) == (0, name, "correct")
    assert as_json(capsys, "run", name, "--timing-only")[1][0]["cycles"] == record["cycles"]


def test_the_report(capsys):
    status, out, err = cli(capsys, "run", SCALE, "--soc", "kirin", "-t", "tile=1024")
    run = npusim.run(
        SCALE, [npusim.TensorSpec((100, 300), "fp32")], soc="kirin", tiling={"tile": 1024}
    )
    assert (status, err) == (0, "")
    for words in ("correct", f"{run.cycles:,} cycles", "tile=1024", "assumed", "MTE2"):
        assert words in out
    assert max(map(len, out.splitlines())) <= 80


def test_several_chips_give_one_table_and_a_trace_each(capsys):
    status, out, _ = cli(capsys, "run", SCALE, "--soc", "910b,950,kirin", "--trace", "t.npz")
    assert (status, out.count("correct"), "assumed" in out) == (0, 3, True)
    assert f"{npusim.Trace.load('t-KirinX90.npz').cycles:,}" in out


def test_set_overrides_a_figure(capsys):
    _, (plain,) = as_json(capsys, "run", SCALE)
    _, (slow,) = as_json(capsys, "run", SCALE, "--set", "paths.GM_UB.bytes_per_cycle=1")
    _, (warm,) = as_json(capsys, "run", SCALE, "--cache", "warm")
    assert warm["cycles"] < plain["cycles"] < 100 * 300 * 4 / 4 < slow["cycles"]


def test_the_seed_chooses_the_inputs(capsys):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(capsys, "run", SCALE, "--seed", seed, "--save", f"{name}.bin")
    a, b, c = (Path(f"{name}.bin").read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("write", "source"),
    [
        (lambda: np.save("x.npy", np.asfortranarray(X.astype(">f4"))), "x.npy"),
        (lambda: np.savez("all.npz", x=X), "all.npz"),
        (lambda: np.savez("all.npz", X), "all.npz:arr_0"),
        (lambda: X.tofile("my x.bin"), "my x.bin:4x6:fp32"),
    ],
)
def test_files_in_and_out(capsys, write, source):
    write()
    status, *_ = cli(capsys, "run", SCALE, "-i", f"x={source}", "-a", "factor=3", "--save", "o.npz")
    assert status == 0
    np.testing.assert_array_equal(np.load("o.npz")["y"], 3 * X)


@pytest.mark.parametrize("stored", [ml_dtypes.bfloat16, np.uint16])
def test_bfloat16_and_float8_in_and_out_of_files(capsys, stored):
    np.save("x.npy", X.astype(ml_dtypes.bfloat16).view(stored))
    cli(capsys, "run", "TensorMove", "-i", "x=x.npy:bf16", "--save", "y.npy")
    np.testing.assert_array_equal(read_input("y", "y.npy:bfloat16"), X)
    inputs = ["-i", "input=float32([0.75])", "-i", "metadata=int8(1)", "-a", "to=FLOAT8_143"]
    cli(capsys, "run", "Pow2ScaleThenCast", *inputs, "--save", "z.npz")
    assert read_input("z", "z.npz:output:float8_e4m3fnuz").tolist() == [1.5]


def test_json_stays_alone_when_a_kernel_prints(capsys):
    status, out, err = cli(capsys, "run", edited("xs.free(a)", "print('hi'); xs.free(a)"), "--json")
    assert (status, len(json.loads(out)), err[:3]) == (0, 1, "hi\n")


def test_a_copy_of_a_built_in_uses_the_modules_beside_it(capsys):
    kernels = Path(__file__).parents[2] / "kernels" / "split_v"
    for name in ("split_v.py", "split_v_kernel.py"):
        Path(name).write_text((kernels / name).read_text())
    assert cli(capsys, "run", "split_v.py", "--trace", "t.npz")[0] == 0
    assert list(npusim.Trace.load("t.npz").header.sources) == ["split_v_kernel.py"]
    assert cli(capsys, "explore", "split_v.py", "--trials", 4, "--workers", 2)[0] == 0


def test_buffer_use_leaves_out_gaps(capsys):
    op = edited("    for part", '    core.buffer("far", 8, "float32", at=100_000)\n    for part')
    assert as_json(capsys, "run", op)[1][0]["peak_bytes"] == {"UB": 4 * 2048 * 4 + 32}


def test_a_wrong_result_is_status_1(capsys):
    status, out, _ = cli(capsys, "run", edited("return x * factor", "return x"))
    assert (status, "WRONG" in out) == (1, True)


def test_a_fault_is_status_1_and_data_too(capsys):
    op = edited("xs.free(a)", "xs.free(a); core.set_flag('V_S', 0)")
    status, out, err = cli(capsys, "run", op)
    assert (status, out, "my_op.py:15" in err) == (1, "", True)
    for check in ("error", "warn"):
        status, (record,) = as_json(capsys, "run", op, "--check", check)
        assert (status, record["verdict"], record["cycles"] is None) == (
            1,
            "fault",
            check == "error",
        )
        assert record["findings"][0]["locations"][0]["line"] == 15


def test_a_users_exception_names_their_line(capsys):
    status, _, err = cli(capsys, "run", edited("core.muls", "core.mulls"))
    assert (status, "my_op.py:14" in err, "Traceback" in err) == (1, True, False)
    assert "did you mean muls?" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--soc", "905"], "unknown chip '905'"),
        (["--set", "clock_mzh=1"], "did you mean clock_mhz"),
        (["-a", "factor"], "-a takes NAME=VALUE"),
        (["-t", "tile=8", "-t", "tile=16"], "given twice"),
        (["-i", "x=4x4"], "such as 4096x4096:float16"),
        (["-i", "x=gone.npy"], "cannot read gone.npy"),
        (["-i", "x=raw.bin"], "needs its shape and dtype"),
        (["-i", "x=raw.bin:5x5:fp32"], "has 96 bytes, but 5x5:float32 takes 100"),
        (["-i", "x=pickled.npy"], "Python objects"),
        (["-i", "x=void.npy"], "does not name its dtype"),
        (["-i", "x=100000x50000:fp32"], "--timing-only"),
        (["--timing-only", "--save", "y.npz"], "--save needs values"),
        (["-i", "x=raw.bin:4x6:fp32", "--trace", "./raw.bin"], "is read by this command"),
        (["--set", "UB.bytes=65536"], "did you mean memories.UB.bytes"),
        (["-a", "tile=256"], "given apart, with -t"),
        (["--trace", "no/t.npz"], "there is no folder no"),
        (["-i", "x=[red]\x1b[2J"], "[red]\\x1b[2J"),
    ],
)
def test_bad_input_gets_one_message(capsys, arguments, message):
    X.tofile("raw.bin")
    np.save("pickled.npy", np.array([{}]))
    np.save("void.npy", X.astype(ml_dtypes.bfloat16))
    status, out, err = cli(capsys, "run", SCALE, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*"4x:,()[]~-\0", "x.npy", "x.npz", "x.bin", "int8", "1e9", "300"]),
        max_size=6,
    )
)
def test_any_source_is_a_tensor_or_an_input_error(pieces):
    Path("x.npy").write_bytes(b"\x93NUMPY\x01\x00\x04\x00{}  ")
    Path("x.bin").write_bytes(b"1234")
    try:
        tensor = read_input("x", "".join(pieces))
    except npusim.InputError:
        return
    assert tensor.dtype == np.int8


def test_ops_shows_the_registration(capsys):
    assert all(name in cli(capsys, "ops")[1] for name in builtin_operators())
    page = cli(capsys, "ops", "splitv")[1]
    for words in ("size_splits", "required", "NHWC", "uint64", "ELEMWISE", "any number"):
        assert words in page
    _, facts = as_json(capsys, "ops", "IsClose")
    assert [family for family, dtypes in facts["dtypes"].items() if dtypes] == ["ascend950"]
    assert facts["attrs"]["rtol"] == {"type": "float", "required": False, "default": 1e-5}


def test_socs_prints_a_chip_file(capsys):
    assert "Kirin9030" in cli(capsys, "socs")[1]
    page = cli(capsys, "socs", "950", "--set", "cores.vector=8")[1]
    Path("copy.toml").write_text(f'family = "ascend950"\n{page}')
    copy, original = npusim.load_soc("copy.toml"), npusim.load_soc("950")
    assert (copy.cores.vector, copy.vector, copy.paths) == (8, original.vector, original.paths)
    assert as_json(capsys, "socs", "950")[1]["clock_mhz"]["origin"]["basis"] == "vendor"


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-i", "x=40000x40000:fp32"], 2, "NPUSIM_MAX_VALUE_BYTES"),
        (["--set", "memories.UB.bytes=100000000000"], 2, "NPUSIM_MAX_CHIP_BUFFER_BYTES"),
        (["-i", "x=40000x40000:fp32", "--timing-only", "-t", "tile=8"], 1, "scale_op.py:"),
    ],
)
def test_limits_refuse_under_a_memory_cap(arguments, status, message):
    capped = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)); "
        "runpy.run_module('npusim', run_name='__main__')"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "NPUSIM_MAX_INSTRUCTIONS": "50000"}
    command = [sys.executable, "-c", capped, "run", SCALE, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_reference_that_is_no_function_is_bad_input(capsys):
    path = edited("def reference(", "reference = None\n\n    def _unused(")
    status, _, errors = cli(capsys, "run", path)
    assert (status, "reference of operator Scale must be a function" in errors) == (2, True)
