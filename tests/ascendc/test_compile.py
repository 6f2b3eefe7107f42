"""`npusim.compile`, and launching what it gives."""

import struct
import sys
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import FAMILIES, add, lines_of, specs

import npusim

SOURCE = Path(__file__).parent / "sources" / "kernels.asc"
TILING = {"total": 16384, "tile": 512}
NESTED = {"flag": True, "inner": {"total": 1, "tile": 2}, "lengths": [3, -(2**40)], "mode": 1}


@cache
def kernel(name):
    return npusim.compile(SOURCE, name)


def operands(size=16384, dtype=np.float16):
    x, y = np.random.default_rng(0).integers(-500, 500, (2, size)).astype(dtype)
    return [x, y, np.zeros_like(x)]


def launch(name, arguments, soc="910b", cores=4, **options):
    return npusim.launch(kernel(name), arguments, soc=soc, cores=cores, **options)


@pytest.mark.parametrize("soc", FAMILIES)
def test_arrays_are_filled_in_place_and_specs_take_the_same_time(soc):
    x, y, z = operands()
    run = launch("add", [x, y, z, TILING], soc)
    assert np.array_equal(z, x + y)
    assert [each is z for each in run.outputs] == [True]
    assert run.warnings == []
    assert launch("add", [*specs([x, y, z]), TILING], soc).cycles == run.cycles


@pytest.mark.parametrize("soc", FAMILIES)
def test_python_gives_the_same_values_and_the_same_cycles_apart_from_scalar_time(soc):
    (*inputs, ours), theirs = operands(), np.zeros(16384, np.float16)
    cpp = launch("add", [*inputs, ours, TILING], soc)
    python = npusim.launch(add, [*inputs, theirs], soc=soc, cores=4, params={"tile": 512})
    assert np.array_equal(ours, theirs)
    assert cpp.cycles == python.cycles


def test_an_array_given_twice_is_changed_in_place():
    x, y, _ = operands()
    expected, raw = x + y, bytearray(x.nbytes)
    launch("add", [x, y, raw, TILING])
    assert raw == expected.tobytes()
    run = launch("add", [x, y, x, TILING])
    assert np.array_equal(x, expected)
    assert [each is x for each in run.outputs] == [True]


def test_a_source_in_utf_16_is_named(tmp_path):
    (tmp_path / "wide.cpp").write_text("int x;", "utf-16")
    with pytest.raises(npusim.InputError, match=r"wide\.cpp is in UTF-16"):
        npusim.compile(tmp_path / "wide.cpp")


def test_a_source_given_in_place_of_a_kernel_points_to_compile():
    with pytest.raises(npusim.InputError, match=r"see npusim\.compile"):
        npusim.launch(SOURCE, [], soc="910b")
    with pytest.raises(npusim.InputError, match=r"a kernel to npusim\.compile"):
        npusim.run(str(SOURCE), [], soc="910b")


def test_a_template_takes_its_arguments_from_the_name():
    x, y, z = operands(dtype=np.int32)
    launch("generic::add_any<int32_t, 1024>", [x, y, z, x.size])
    assert np.array_equal(z, x + y)


def test_defines_and_include_folders_reach_the_compiler(tmp_path):
    (tmp_path / "one.cpp").write_text(
        '#include "add.h"\n__global__ __aicore__ void one(GM_ADDR x, GM_ADDR y, GM_ADDR z) '
        "{ add_tiles<TYPE>(x, y, z, 16384, 512); }\nint main() { abort(); }"
    )
    single = npusim.compile(
        tmp_path / "one.cpp", defines={"BUFFERS": 1, "TYPE": "half"}, include_dirs=[SOURCE.parent]
    )
    x, y, z = operands()
    run = npusim.launch(single, [x, y, z], soc="910b", cores=4)
    assert np.array_equal(z, x + y)
    assert run.cycles > launch("add", [x, y, z, TILING]).cycles


@pytest.mark.parametrize("name", ["add", "div"], ids=["by value", "behind a pointer"])
@pytest.mark.parametrize("tiling", [TILING, struct.pack("II", 16384, 512)], ids=["dict", "bytes"])
def test_a_struct_is_a_mapping_or_bytes(name, tiling):
    x, y, z = operands()
    launch(name, [x, y, z, tiling])
    assert np.array_equal(z, x + y)


def test_a_mapping_finds_the_struct_with_its_fields():
    x, y, z = operands()
    launch("planned", [x, y, z, {"total": x.size, "shift": 9}])
    assert np.array_equal(z, x + y)
    with pytest.raises(npusim.InputError, match="may point to plans::flat::Wide or Narrow; pass"):
        launch("planned", [x, y, z, {"twin": 1}])


@pytest.mark.parametrize(("optional", "total"), [(None, -1), (TILING, 16384)])
def test_each_kind_of_argument_arrives(optional, total):
    seen = np.zeros(9)
    launch("echo", [seen, np.int64(-128), 0.1, 0.1, NESTED, optional], cores=1)
    rounded = [float(np.float16(0.1)), float(np.float32(0.1))]
    assert seen.tolist() == [-128, *rounded, 1, 2, -(2**40), 0, 1, total]


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [
        (0, 3, "out is a pointer, and takes an array or a TensorSpec, not 3"),
        (0, {"a": 1}, "out points to no struct"),
        (0, np.zeros(18, np.float32), "out points to double, but is given float32"),
        (1, 128, "small takes -128 to 127, not 128"),
        (1, 1.5, "small takes a whole number, not 1.5"),
        (2, 1e6, "narrow is 1000000.0, which does not fit half"),
        (3, np.ones(2), "real takes a number, not a ndarray"),
        (4, b"1234", "nested takes 48 bytes, not 4"),
        (4, 7, "nested takes a mapping of flag, inner, lengths, mode, or bytes, not 7"),
        (4, NESTED | {"length": 1}, "nested has no field 'length'; did you mean lengths"),
        (4, NESTED | {"inner": {"total": 1}}, "nested.inner lacks a value for tile"),
        (4, NESTED | {"lengths": [1] * 4}, "nested.lengths takes a list of up to 3"),
        (5, {"total": -1, "tile": 1}, "optional.total takes 0 to 4,294,967,295, not -1"),
    ],
)
def test_a_wrong_argument_is_named_against_the_signature(at, value, message):
    arguments = [np.zeros(9), 0, 0, 0, NESTED, None]
    arguments[at] = value
    with pytest.raises(npusim.InputError, match=message) as caught:
        launch("echo", arguments)
    assert "half narrow, float real, Nested nested" in str(caught.value)


def test_so_is_a_wrong_number_of_arguments():
    with pytest.raises(npusim.InputError, match=r"Tiling tiling\) takes 4 arguments, but 3"):
        launch("add", operands())
    with pytest.raises(npusim.InputError, match="add is compiled, and takes no params"):
        launch("add", [*operands(), TILING], params={"tile": 1})


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["missing.cpp"], {}, "there is no source file missing.cpp"),
        (["int x;\nint y;"], {}, "by its path, not by its text"),
        ([sys.executable], {}, "is a binary file"),
        ([[]], {}, "no source file is given"),
        ([SOURCE, 3], {}, "kernel must be the name of a __global__ function"),
        ([SOURCE], {"defines": ["A"]}, "defines must be a mapping"),
        ([SOURCE], {"defines": {"A B": 1}}, "'A B' cannot be the name of a macro"),
        ([SOURCE], {"defines": {"A": "1\n2"}}, "the macro A must be one line"),
        ([SOURCE], {"include_dirs": ["missing"]}, "there is no folder missing"),
    ],
)
def test_bad_arguments_to_compile(arguments, options, message):
    with pytest.raises(npusim.InputError, match=message):
        npusim.compile(*arguments, **options)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (None, "several kernels; name one of add, add_any, div, planned, echo, misbehave"),
        ("ecko", "has no kernel 'ecko'; did you mean echo"),
        ("echo<half>", "echo is no template"),
        ("add_any", "add_any is a template; name it with its arguments"),
    ],
)
def test_the_kernel_must_be_named(name, message):
    with pytest.raises(npusim.InputError, match=message):
        launch(name, [])


def test_launches_on_a_device_share_tensors_and_a_clock():
    x, y, z = operands()
    device = npusim.Device("910b")
    first = device.launch(kernel("add"), [x, y, device.put(z), TILING], cores=4)
    (middle,) = first.outputs
    second = device.launch(kernel("add"), [middle, middle, z, TILING], cores=4)
    assert np.array_equal(z, 2 * (x + y))
    assert second.cycles < first.cycles  # Its input is in L2.
    assert device.cycles == first.cycles + second.cycles


@pytest.mark.parametrize(
    ("how", "kind", "message", "line"),
    [
        (1, "crash", "misbehave, on vector core 0, was stopped by SIGSEGV", "if (how == 1)"),
        (2, "crash", "SIGABRT", "if (how == 2)"),
        (3, "crash", "ended the program, with status 7", ""),
        (4, "limit", "has run for 1 s without a call", "while (how == 4)"),
        (5, "limit", "NPUSIM_MAX_INSTRUCTIONS", "while (how == 5)"),
        (6, "limit", "has run for 1 s without a call", "while (how == 6)"),
        (7, "range", "256", "if (how == 7)"),
        (11, "crash", "SIGSEGV", "if (how == 11)"),
    ],
)
def test_a_failure_is_one_finding_and_leaves_nothing_behind(how, kind, message, line, monkeypatch):
    monkeypatch.setenv("NPUSIM_MAX_SILENT_SECONDS", "1")
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "5000")
    x, y, z = operands(256)
    before = psutil.Process().children()
    with pytest.raises(npusim.KernelError, match=message) as caught:
        launch("misbehave", [x, y, z, how, 0], cores=1)
    (finding,) = caught.value.findings
    assert finding.kind == kind
    assert Path(finding.locations[0].file).parent.name == "sources"
    assert lines_of(finding)[0].startswith(line)
    assert not z.any()
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(
    ("how", "messages"), [(8, ["left in counter mode"]), (9, ["never flushed"]), (10, [])]
)
def test_what_is_only_doubtful_is_a_warning(how, messages):
    run = launch("misbehave", [*operands(256), how, 0], cores=1)
    for warning, message in zip(run.warnings, messages, strict=True):
        assert message in warning.message
        assert f"how == {how}" in lines_of(warning)[0]
