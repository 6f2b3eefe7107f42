"""Compilers, their errors, the cache, and sources as users save them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import cli, lines_of

import npusim
from npusim.ascendc.compiler import Compiler, find_compiler

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "leaky_relu.asc"
KERNEL = """#include "kernel_operator.h"
// 向量
template <class T> __aicore__ void step(AscendC::LocalTensor<T> local) {
  STEP;
}
__global__ __aicore__ void one(GM_ADDR out) {
  AscendC::LocalTensor<float> local(AscendC::TPosition::VECCALC, 0, 64);
  AscendC::Duplicate(local, 2.0F, 64);
  step(local);
  *(float*)out = local.GetValue(0);
}
"""


def result_of(path, step="", encoding="utf-8", newline="\n"):
    path.write_text(KERNEL.replace("STEP", step), encoding, newline=newline)
    out = np.zeros(1, np.float32)
    npusim.launch(npusim.compile(path), [out], soc="910b", cores=1)
    return out[0]


@pytest.fixture(params=["g++", "clang++"])
def compiler(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"there is no {request.param}")
    monkeypatch.setenv("CXX", request.param)


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("int x = missing", "missing"),
        ("AscendC::Add(local, local, 1, 64)", "no matching function for call to 'Add"),
        ("local.SetValue(0, local)", "LocalTensor<float>"),  # This fails within our header.
        ("AscendC::Addd(local)", "npusim has no AscendC::Addd"),
        ("AscendC::MrgSort4(local)", "MrgSort4 belongs to calls of older chips"),
        ("vadd(0, 0, 0)", "vadd belongs to the compiler's intrinsics"),
        ("} __global__ __launch_bounds__(8) void simt() {", "__launch_bounds__ belongs to SIMT"),
        ("vector_float lanes", "vector_float belongs to the C API"),
        ("using namespace AscendC::Te", "Te belongs to the tensor API"),
        ("aclrtFree(nullptr)", 'aclrtFree needs #include "acl/acl.h"'),
        ("GET_TILING_DATA(tiling, 0)", "GET_TILING_DATA needs the tiling's struct"),
        ("DTYPE_X x", "DTYPE_X comes from the build of an operator project"),
        ('#include "absent.h"\n', "there is no header absent.h"),
    ],
)
def test_a_compile_error_is_short_and_starts_at_the_users_line(step, message, tmp_path):
    with pytest.raises(npusim.InputError, match=message) as caught:
        result_of(tmp_path / "bad.cpp", step)
    first, _, quoted = str(caught.value).splitlines()
    assert first.startswith(f"{tmp_path / 'bad.cpp'}:4: ")
    assert step.strip() in quoted


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("arguments", ["nullptr", "nullptr,\n nullptr"], ids=["count", "type"])
def test_a_launch_with_wrong_arguments_shows_the_signature(arguments, tmp_path, capfd):
    source = tmp_path / "launch.cpp"
    source.write_text(
        "__global__ __aicore__ void scale(GM_ADDR x, float by);\n"
        f"int main() {{ scale<<<1>>>({arguments}); }}"
    )
    status, _, errors = cli(capfd, "exec", source)
    assert status == 2
    assert errors.endswith("in scale(uint8_t* x, float by)\n")


def test_code_for_the_vector_core_alone_is_compiled(tmp_path):
    step = "\n#ifdef __DAV_C220_VEC__\nAscendC::Adds(local, local, 1.0F, 64);\n#endif\n"
    assert result_of(tmp_path / "guarded.cpp", step) == 3


def test_a_loose_launch_converts_its_numbers(tmp_path, capfd):
    source = tmp_path / "loose.cpp"
    source.write_text(
        '#include "aclrtlaunch_show.h"\n'
        '__global__ __aicore__ void show(GM_ADDR x, half by) { printf("%d %.1f", !x, by); }\n'
        "int main() { ACLRT_LAUNCH_KERNEL(show)(1, nullptr, NULL, 2.5F); }"
    )
    assert cli(capfd, "exec", source)[:2] == (0, "1 2.5")


@pytest.mark.usefixtures("compiler")
def test_a_template_is_found_in_the_namespace_of_its_arguments(tmp_path):
    assert result_of(tmp_path / "a.cpp", "Adds<float>(local, local, 3.0F, 64)") == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void f() {}", "the program has no main()"),
        ("void f(); int main() { f(); }", "f() is used, but no source defines it"),
    ],
)
def test_a_link_error_says_what_is_missing(text, message, tmp_path, capfd):
    (tmp_path / "a.cpp").write_text(text)
    status, _, errors = cli(capfd, "exec", tmp_path / "a.cpp")
    assert status == 2
    assert message in errors


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_a_source_saved_on_windows_runs_and_is_quoted(encoding, tmp_path):
    path = tmp_path / "我的 算子" / "核 (1).cpp"
    path.parent.mkdir()
    with pytest.raises(npusim.KernelError, match="'local'") as caught:
        result_of(path, "AscendC::Abs(local[1], local, 8)", encoding, "\r\n")
    (finding,) = caught.value.findings
    assert str(finding.locations[0]) == f"{path}:4"
    assert lines_of(finding) == ["AscendC::Abs(local[1], local, 8);"]


def test_only_an_edit_is_built_again(tmp_path, monkeypatch):
    header, step = tmp_path / "value.h", '#include "value.h"\n'
    header.write_text("local.SetValue(0, 3)")
    assert result_of(tmp_path / "a.cpp", step) == 3
    header.write_text("local.SetValue(0, 4)")
    assert result_of(tmp_path / "a.cpp", step) == 4
    calls, run = [], Compiler.run
    monkeypatch.setattr(Compiler, "run", lambda it, words: calls.append(words) or run(it, words))
    assert result_of(tmp_path / "a.cpp", step) == 4
    assert [words[0] for words in calls] == ["-E"]


def test_runs_at_once_share_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSIM_CACHE", str(tmp_path))
    command = [sys.executable, "-m", "npusim", "exec", EXAMPLE]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [each.communicate()[0] for each in runs] == ["0 of 200000 elements are wrong\n"] * 2
    assert sorted(each.suffix for each in (tmp_path / "builds").iterdir()) == ["", ".o"]


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NPUSIM_CACHE", str(tmp_path / "file"))
    with pytest.raises(npusim.InputError, match=r"cannot write the build cache .*NPUSIM_CACHE"):
        result_of(tmp_path / "a.cpp")


def test_both_compilers_give_the_same_cycles(tmp_path, monkeypatch, capfd):
    if not (shutil.which("g++") and shutil.which("clang++")):
        pytest.skip("this needs g++ and clang++")
    for name in ("g++", "clang++"):
        monkeypatch.setenv("CXX", name)
        assert cli(capfd, "exec", EXAMPLE, "--trace", tmp_path / f"{name}.npz")[0] == 0
    first, second = (npusim.Trace.load(each) for each in tmp_path.iterdir())
    assert first.cycles == second.cycles
    assert np.array_equal(first.columns.end, second.columns.end)


def test_without_a_compiler_the_message_says_what_to_install(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    for chosen, cause in [("", "needs a C++ compiler"), ("c--", "CXX is 'c--', which is not")]:
        monkeypatch.setenv("CXX", chosen)
        status, _, errors = cli(capfd, "exec", EXAMPLE)
        assert status == 2
        assert cause in errors
        assert "install g++ or clang, or `pip install 'npusim[compiler]'`" in errors
    assert cli(capfd, "run", "SplitV")[0] == 0


def test_the_extra_is_the_last_choice(tmp_path, monkeypatch):
    (tmp_path / "ziglang.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("CXX", raising=False)
    assert "ziglang" not in find_compiler().command
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_compiler().command == (sys.executable, "-m", "ziglang", "c++")
