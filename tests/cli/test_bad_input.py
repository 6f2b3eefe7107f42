"""Impossible names, damaged files and ambiguous numbers each get one line that names the cause."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import cli

import npusim
from npusim.base.tensors import parse_spec

RUN = "run TensorMove -i x=64:fp32"
EXPLORE = "explore TensorMove -i x=64:fp32 --workers 1 --trials 1"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parents[1] / "trace" / "format-1" / "vector.npz", "trace.npz")


def refusal(capsys, line):
    status, out, err = cli(capsys, *line.split())
    assert (status, out, err.count("\n")) == (2, "", 1), err
    return err


@pytest.mark.parametrize(
    "line",
    [
        f"{RUN} --trace NAME.npz",
        f"{RUN} --trace t.npz --save NAME.npz",
        f"{RUN} --soc NAME.toml",
        "run NAME.py",
        "run TensorMove -i x=NAME.npy",
        "run TensorMove -i x=NAME.npz",
        f"{EXPLORE} --results NAME.npz",
        f"{EXPLORE} --csv NAME.npz",
        "show NAME.npz",
        "export trace.npz --to chrome -o NAME.npz",
        "export trace.npz --to msprof -o NAME.npz",
        "validate NAME.npz --soc 910b",
    ],
)
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("n" * 300, "File name too long"),
        ("~no-such-user/x", "~no-such-user"),
        ("loop/x", "Too many levels of symbolic links"),
        ("trace.npz/x", "Not a directory"),
    ],
    ids=["long", "home", "loop", "below a file"],
)
def test_an_impossible_file_name(capsys, line, name, cause):
    Path("loop").symlink_to("loop")
    assert cause in refusal(capsys, line.replace("NAME", name))
    assert sorted(each.name for each in Path().iterdir()) == ["loop", "trace.npz"]


@pytest.mark.parametrize("name", ["a\0b", "\ud800", None])
def test_the_library_refuses_what_is_no_name(name):
    trace = npusim.Trace.load("trace.npz")
    for call in (trace.save, npusim.Trace.load, lambda path: trace.export(path, "csv")):
        with pytest.raises(npusim.InputError, match="cannot be the name of a file"):
            call(name)


def saved(save, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


NPY, NPZ = saved(np.save, arr=np.ones(64, "float32")), saved(np.savez, x=np.ones(64, "float32"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.npy", NPY[:-9], "has 375 bytes, but its float32 array of shape (64,) needs 384"),
        ("x.npy", NPY[:40], "is cut short or damaged"),
        ("x.npy", NPY[:3], "is cut short or damaged"),
        ("x.npy", b"", "is empty"),
        ("x.npy", NPY[128:], "is not a .npy file; give raw values as x.bin:SHAPE:DTYPE"),
        ("x.npy", NPZ, "is a .npz file"),
        ("x.npz", NPZ[:-30], "is cut short or damaged"),
        ("x.npz", NPZ[:300] + b"\xff" + NPZ[301:], "is damaged"),
        ("x.npz", NPY, "is a .npy file"),
        ("x.npz", b"", "is empty"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else value[:20],
)
def test_a_damaged_array(capsys, name, content, cause):
    Path(name).write_bytes(content)
    assert cause in refusal(capsys, f"run TensorMove -i x={name}")


@pytest.mark.parametrize(
    "line",
    [
        "run TensorMove -i x=1,024x4:fp32",
        "run TensorMove -i x=4x1,280:fp32",
        "run TensorMove -i x=4,096:fp32",
        "run TensorMove -i x=float32(1,000)",
        "run UpsampleBicubic2dAA -a output_size=1,024,768",
        "explore TensorMove -i x=64:fp32,2,048:fp32",
        f"{EXPLORE} -t tile=1,024",
        f"{EXPLORE} --set l2.bytes=100,663,296,000",
    ],
)
def test_grouped_thousands_are_not_read_as_a_list(capsys, line):
    assert "write thousands with no comma" in refusal(capsys, line)


@pytest.mark.parametrize("text", ["1,128,256", "(1, 128, 256)", "1x128x256", "[1,128,256]"])
def test_commas_still_separate_axes(text):
    assert parse_spec(f"{text}:fp16").shape == (1, 128, 256)
