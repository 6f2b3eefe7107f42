import json
import re

import numpy as np
import pytest
from support import cli

import npusim
from npusim.projects.layout import host_sources

X, Y = np.random.default_rng(1).integers(-99, 99, (2, 1003)).astype(np.float16)
SHAPES = "-i", "x=1003:float16", "-i", "y=1003:float16"
SMALL = {"platform.cores": 4}


def test_the_host_code_gives_the_shape_the_tiling_and_the_default(scale_add):
    run = npusim.run(scale_add, {"x": X, "y": Y}, soc="910b")
    np.testing.assert_array_equal(run.outputs[0], 2 * X + Y, strict=True)
    launch = {"blocks": 4, "tiling_key": 0, "workspace_bytes": 0}
    assert run.tiling == launch | {"totalLength": 1003, "tileLength": 256, "alpha": 2.0}
    assert not run.warnings
    specs = [npusim.TensorSpec(1003, "float16")] * 2
    assert npusim.run(scale_add, specs, soc="910b").cycles == run.cycles


def test_attributes_fields_and_blocks_reach_the_kernel(scale_add):
    tiling = {"tileLength": 64, "blocks": 3}
    run = npusim.run(scale_add, [X, Y], {"alpha": -3}, soc="910b", tiling=tiling)
    np.testing.assert_array_equal(run.outputs[0], Y - 3 * X)
    assert len(run.trace.header.cores) == 3
    assert {each.nbytes for each in run.trace.header.buffers if each.memory == "UB"} == {128}


def test_a_device_keeps_a_projects_outputs(scale_add):
    device = npusim.Device("910b")
    (once,) = device.run(scale_add, [X, Y]).outputs
    (twice,) = device.run(scale_add, [once, Y]).outputs
    np.testing.assert_array_equal(twice, 4 * X + 3 * Y)


def test_ops_describes_the_definition(capsys, scale_add):
    status, text, _ = cli(capsys, "ops", scale_add)
    assert status == 0
    for row in ("inputs +x, y", "alpha +float +default 2.0", "float32, float32 -> float32"):
        assert re.search(row, text)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"soc": "kirin"}, "registered on ascend910b, ascend950 only"),
        ({"inputs": [X.astype(np.int16)] * 2}, "int16"),
        ({"inputs": [X, Y[:5]]}, "shape inference failed, and logged nothing"),
        ({"inputs": [X, Y, X]}, "takes the inputs x, y, but got 3"),
        ({"attrs": {"alfa": 1}}, "alpha"),
        ({"tiling": {"tilelength": 8}}, "no tiling parameter 'tilelength'.*tileLength"),
        ({"tiling": {"tileLength": -1}}, "tiling tileLength"),
        ({"tiling": {"blocks": 0}}, "blocks must be a whole number from 1"),
    ],
)
def test_bad_calls(scale_add, change, complaint):
    with pytest.raises(npusim.InputError, match=complaint):
        npusim.run(scale_add, **{"inputs": [X, Y], "soc": "910b"} | change)


@pytest.mark.parametrize("bias", [None, np.float32([5])])
def test_a_list_an_optional_input_and_values_for_the_tiling(mix, terms, bias):
    run = npusim.run(mix, terms | {"bias": bias}, soc="910b", tiling=SMALL)
    a, b, c = terms["x"]
    np.testing.assert_array_equal(run.outputs[0], a - 2 * b + c / 2 + (0 if bias is None else 5))
    assert run.tiling["weights"] == [1, -2, 0.5, 0]


def test_the_tiling_function_sees_the_chip_or_what_it_is_told(mix, terms):
    def tiled(**options):
        tiling = npusim.run(mix, terms, **{"soc": "910b"} | options).tiling
        return tiling["blocks"], tiling["share.tile"]

    assert tiled(soc=npusim.load_soc("910b", {"cores.vector": 10})) == (8, 512)
    assert tiled(tiling={"platform.cores": 2, "platform.ub_bytes": 4096}) == (2, 512)
    small = {"cores.vector": 2, "cores.cube": 1, "memories.UB.bytes": 16_384}
    small["memories.UB.reserved_bytes"] = 0
    assert tiled(soc=npusim.load_soc("910b", small)) == (2, 1024)  # It is told 256 B less.


def test_an_element_of_a_field_can_be_set(mix, terms):
    run = npusim.run(mix, terms, soc="910b", tiling=SMALL | {"weights[1]": 0, "terms": 2})
    np.testing.assert_array_equal(run.outputs[0], terms["x"][0])


def test_values_that_the_tiling_reads_cannot_be_left_out(mix, terms):
    with pytest.raises(npusim.InputError, match="host code reads the values of weights"):
        npusim.run(mix, terms | {"weights": npusim.TensorSpec(3, "float32")}, soc="910b")


def test_a_list_of_outputs_a_workspace_and_a_plain_key(mix_folder):
    x = np.arange(96, dtype=np.int32)
    run = npusim.run(f"{mix_folder}:Chunks", [x], soc="910b")  # Its prototype says 3.
    np.testing.assert_array_equal(run.outputs, x.reshape(3, 32), strict=True)
    assert (run.tiling["length"], run.tiling["tiling_key"], run.warnings) == (32, 7, [])


def test_a_variant_is_built_only_when_it_is_needed(mix, terms):
    halves = terms | {"x": [each.astype(np.float16) for each in terms["x"]]}
    with pytest.raises(npusim.InputError, match=r"mix\.cpp:10(?s:.*)this variant is broken"):
        npusim.run(mix, halves, soc="910b")
    with pytest.raises(npusim.InputError, match="invalid tiling key; it logged"):
        npusim.run(mix, terms | {"x": np.int8(terms["x"][0])}, soc="910b")


def test_a_tiling_function_that_fails_shows_its_log(mix, terms):
    with pytest.raises(npusim.InputError) as caught:
        npusim.run(mix, terms | {"x": terms["x"][0][:13]}, soc="910b")
    assert str(caught.value).startswith("the tiling function of Mix failed; it logged:")
    assert re.search(r"functions\.cpp:29: error: 13 is ragged", str(caught.value))
    with pytest.raises(npusim.InputError, match="sets no blocks; call SetBlockDim"):
        npusim.run(mix, terms, {"trouble": "idle"}, soc="910b")


@pytest.mark.parametrize("trouble", ["crash", "throw", "exit"])
def test_a_tiling_function_that_crashes_shows_its_log(mix, terms, trouble):
    with pytest.raises(npusim.KernelError, match="the tiling function of Mix") as caught:
        npusim.run(mix, terms, {"trouble": trouble}, soc="910b")
    assert f"warning: the trouble is {trouble}" in str(caught.value)


def test_without_inference_the_shape_is_asked_for(capsys, mix_folder):
    command = "run", f"{mix_folder}:Mix", "-i", "x0=64:float32", "-i", "weights=float32([3])"
    status, _, errors = cli(capsys, *command)
    assert status == 2
    assert "no shape inference gives the shape of y" in errors
    for shape in ("x0", "64", "64:float32"):
        assert cli(capsys, *command, "-o", f"y={shape}")[0] == 0


def test_a_folder_with_two_operators_needs_a_name(mix_folder):
    with pytest.raises(npusim.InputError, match=r"defines Mix, Chunks; name one: \S*mix:Mix"):
        npusim.project(mix_folder)
    with pytest.raises(npusim.InputError, match=r"has no operator 'Chunk'.*Chunks"):
        npusim.project(f"{mix_folder}:Chunk")


def test_a_folder_that_is_no_project_says_what_was_looked_for(tmp_path, scale_add):
    def complaint(folder):
        with pytest.raises(npusim.InputError) as caught:
            npusim.run(folder, [X], soc="910b")
        return str(caught.value)

    assert "has no op_host/ and no op_kernel/" in complaint(tmp_path)
    for near in (scale_add.parent, scale_add / "op_host"):
        assert re.search(r"try \S*scale_add$", complaint(near))
    (tmp_path / "op_host").mkdir()
    assert "has no op_kernel/" in complaint(tmp_path)
    (tmp_path / "op_kernel").mkdir()
    assert "op_host has no .cpp file" in complaint(tmp_path)
    (tmp_path / "op_host/empty.cpp").touch()
    assert "no .cpp file in op_host/ has OP_ADD" in complaint(tmp_path)


def verdict(capsys, *arguments):
    status, text, _ = cli(capsys, "run", *arguments, "--json")
    (record,) = json.loads(text)
    assert status == (record["verdict"] == "wrong")
    return record


def test_a_reference_function_gives_a_verdict(capsys, scale_add):
    command = scale_add, *SHAPES, "--reference", f"{scale_add}/reference.py:scale_add"
    assert verdict(capsys, *command, "-a", "alpha=0.5")["verdict"] == "correct"
    assert "elements of z differ" in verdict(capsys, *command, "-t", "alpha=2.1")["mismatch"]
    assert verdict(capsys, *command, "-t", "alpha=2.1", "--atol", "1")["verdict"] == "correct"


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        ("lambda x, y: None", "returns None; return an array"),
        ("lambda x, y: {'z': x}", "returns a mapping"),
        ("lambda x, y, scale: x", "2 inputs, and by name any of alpha: missing"),
    ],
)
def test_a_reference_of_the_wrong_form(capsys, scale_add, tmp_path, function, complaint):
    (file := tmp_path / "golden.py").write_text(f"golden = {function}")
    status, _, errors = cli(capsys, "run", scale_add, *SHAPES, "--reference", f"{file}:golden")
    assert (status, complaint in " ".join(errors.split())) == (2, True), errors


def test_a_golden_file_gives_a_verdict(capsys, scale_add, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", x=X, y=Y)
    command = scale_add, "-i", "x=in.npz:x", "-i", "y=in.npz:y", "--expect", "z=golden.bin"
    golden = 2 * X + Y
    golden.tofile("golden.bin")
    assert verdict(capsys, *command)["verdict"] == "correct"
    golden[1002] += 7
    golden.tofile("golden.bin")
    assert re.match(r"1 of 1,003 .* z\[1002\]", verdict(capsys, *command)["mismatch"])
    golden[1:].tofile("golden.bin")
    status, _, errors = cli(capsys, "run", *command)
    assert status == 2
    assert "2,004 bytes are expected of z" in errors


def test_a_built_in_lends_its_reference_and_its_time(capsys, scale_add):
    command = scale_add, *SHAPES, "--like", "Add"
    record = verdict(capsys, *command, "-a", "alpha=1")
    assert record["verdict"] == "correct"
    assert record["like"]["cycles"] == npusim.run("Add", [X, Y], soc="910b").cycles
    assert verdict(capsys, *command)["verdict"] == "wrong"
    assert f"{record['like']['cycles']:,}" in cli(capsys, "run", *command)[1]


def test_a_shared_header_brings_its_source(tmp_path):
    host, shared = tmp_path / "image/resize/op_host", tmp_path / "common/src/op_host"
    for folder in (host, shared):
        folder.mkdir(parents=True)
    (host / "tiling.cpp").write_text('#include "op_host/used.h"\n#include "op_host/inline.h"\n')
    for name in ("used", "unused"):
        (shared / f"{name}.cpp").touch()
    assert host_sources(host.parent, None) == [host / "tiling.cpp", shared / "used.cpp"]
