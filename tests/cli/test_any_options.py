"""Whatever an option says, the command ends with a status, and never with a traceback."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, spoilt

import npusim.cli

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = st.randoms(use_true_random=True)
ROOT = Path(__file__).parents[2]
PROJECT = f"run {ROOT / 'docs/examples/scale_add'} -i x=64:fp16 -i y=64:fp16"
STRAY = [*",=:.%-~ '\"\\\n[(", "", "0", "9" * 30, "1e999", "nan", "\N{ARABIC-INDIC DIGIT TWO}"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests/trace/format-1/vector.npz", "trace.npz")
    np.save("z.npy", np.ones(64, np.float16))
    np.savez("z.npz", z=np.ones(64, np.float16))
    np.ones(64, np.float16).tofile("z.bin")
    Path("my.asc").write_text("int main() {}")


def spoilt_text(rng, text):
    return "".join(spoilt(rng, re.findall(r"\w+|\W", text), STRAY))


@pytest.mark.parametrize(
    ("line", "right"),
    [
        ("run Add -i x1=64:fp32 -i x2=64:fp32 --cache", "x1=warm,x2=cold"),
        ("run Add -i x1=64:fp32 -i x2=64:fp32 --trap", "nan,inf"),
        ("diff trace.npz trace.npz --fail-over", "2.5%"),
        (f"{PROJECT} --expect", "z=z.npy z=z.npz:z z=z.bin z=z.bin:64:fp16"),
        (f"{PROJECT} -o", "z=64:float16 z=x"),
        (f"{PROJECT} -a", "alpha=1.5"),
        (f"{PROJECT} -t", "tileLength=32 alpha=0.5 blocks=2 platform.cores=4 tiling_key=0"),
    ],
    ids=lambda text: text.split()[-1],
)
@settings(max_examples=12)
@given(rng=RANDOM)
def test_any_value_of_an_option(capsys, line, right, rng):
    status, out, err = cli(capsys, *line.split(), spoilt_text(rng, rng.choice(right.split())))
    assert status in (0, 1, 2)
    assert err.startswith("error: ") if status == 2 else out or err


@settings(max_examples=50)
@given(rng=RANDOM)
def test_any_npusim_options_start_a_build_or_are_refused(capsys, monkeypatch, rng):
    def build(sources, architecture):
        assert all(re.fullmatch(r"-D[A-Za-z_].*=.*", each) for each in sources.options)
        raise npusim.InputError("no build")

    right = "-D 'TWICE(x)=2 * x' -DFAST --trap nan,inf --set cores.vector=8 --check warn"
    monkeypatch.setenv("NPUSIM_OPTIONS", spoilt_text(rng, right))
    monkeypatch.setattr("npusim.cli.exec.build_program", build)
    monkeypatch.setattr(sys, "argv", ["built", "my.asc"])
    monkeypatch.setattr("npusim.cli.process.main", lambda main=npusim.cli.main: main(sys.argv[1:]))
    with pytest.raises(SystemExit) as caught:
        runpy.run_module("npusim.cli.built", run_name="__main__")
    assert caught.value.code == 2
    assert "error: " in capsys.readouterr().err.lower()
