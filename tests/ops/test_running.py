import shutil
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim import InputError, TensorSpec
from npusim.ops.attributes import REQUIRED, Attribute
from npusim.ops.comparing import mismatch
from npusim.ops.registry import find_operator

SCALE = Path(__file__).with_name("scale_op.py")
X = np.arange(5000, dtype=np.float32)


def variant(**members):
    return npusim.operator(type("Variant", (find_operator(SCALE)._declaration,), members))


@pytest.mark.parametrize("inputs", [[X], {"x": X}, [X.astype(">f4")]])
def test_a_users_operator_runs_from_its_file(inputs):
    run = npusim.run(SCALE, inputs, {"factor": np.float32(3)}, soc="950")
    assert [each.tolist() for each in run.outputs] == [list(range(0, 15_000, 3))]
    assert run.tiling == {"cores": 4, "buffers": 2, "tile": 2048}


def test_a_spec_gives_timing_alone():
    timed = npusim.run(SCALE, [TensorSpec(X.shape, "fp32")], soc="950")
    assert timed.outputs == [TensorSpec(X.shape, "fp32")]
    assert timed.cycles == npusim.run(SCALE, [X], soc="950").cycles


def test_defaults_follow_what_is_pinned():
    assert npusim.run(SCALE, [X], soc="kirin", tiling={"buffers": "1"}).tiling["tile"] == 4096


def test_nothing_is_launched_for_empty_outputs():
    run = npusim.run(SCALE, [X[:0].reshape(0, 3)], soc="910b")
    assert (run.cycles, run.outputs[0].shape) == (0, (0, 3))


def test_inputs_are_never_modified():
    @npusim.kernel
    def vandal(core, x, y, **_):
        if core.index == 0:
            core.set(x, 0, 9)
            core.set(y, 0, core.get(x, 0))

    x = np.zeros(1, np.float32)
    assert npusim.run(variant(kernel=vandal), [x], soc="910b").outputs == [9]
    assert x == 0


def test_registration_by_chip():
    op = variant(dtypes={"ascend950": ("float32",)})
    with pytest.raises(InputError, match=r"registered on ascend950 only.*--unregistered"):
        npusim.run(op, [X], soc="910b")
    assert npusim.run(op, [X], soc="910b", unregistered=True).outputs[0][1] == 2
    with pytest.raises(InputError, match="KirinX90, which has no bfloat16"):
        npusim.run(op, [TensorSpec(8, "bf16")], soc="kirin", unregistered=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"op": "IsClsoe"}, "did you mean IsClose"),
        ({"op": "missing.py"}, "cannot read"),
        ({"op": f"{SCALE}:Scael"}, "did you mean Scale"),
        ({"inputs": {"xx": X}}, "no input 'xx'; did you mean x"),
        ({"inputs": [X, X]}, "takes the inputs x, but got 2"),
        ({"inputs": X}, "in a list or a mapping"),
        ({"inputs": [X.astype(np.float64)]}, r"takes \(float16\); \(float32\); but not \(float64"),
        ({"attrs": {"facter": 1}}, "did you mean factor"),
        ({"attrs": {"factor": "two"}}, "factor must be float, not 'two'"),
        ({"tiling": {"tiles": 1}}, "did you mean tile"),
        ({"tiling": {"tile": 0}}, "tile must be a whole number of at least 1"),
        ({"tiling": {"tile": 1.5}}, "tile must be a whole number"),
        ({"format": "NHWC"}, "no format 'NHWC'"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(InputError, match=message):
        npusim.run(**{"op": SCALE, "inputs": [X], "soc": "910b"} | change)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"tilling": None}, "unknown member 'tilling'; did you mean tiling"),
        ({"inputs": "x"}, "must be a list of names"),
        ({"dtypes": ["float16, float16"]}, "has 1 inputs"),
    ],
)
def test_bad_definitions(members, message):
    with pytest.raises(InputError, match=message):
        variant(**members)


def test_a_parameter_of_another_strategy_implies_it():
    def tiling(self, job, choose):
        if choose("strategy", "plain", ["odd", "banded"]) == "banded":
            choose("band", 4)

    idle = npusim.Launch(npusim.kernel(lambda core, x, y: None), 1)
    op, x = variant(tiling=tiling, launch=lambda *_: idle), TensorSpec(8, "float32")
    run = npusim.run(op, [x], soc="910b", tiling={"band": 8})
    assert run.tiling == {"strategy": "banded", "band": 8}
    with pytest.raises(InputError, match="no tiling parameter 'band' here"):
        npusim.run(op, [x], soc="910b", tiling={"strategy": "plain", "band": 8})


def test_an_edited_file_is_read_again(tmp_path):
    path = tmp_path / "op.py"
    for factor in (5, 6):
        path.write_text(
            SCALE.read_text().replace("2.0", f"{factor}.0"), "utf-8-sig", newline="\r\n"
        )
        assert npusim.run(path, [X], soc="kirin").outputs[0][1] == factor


@pytest.mark.parametrize(
    ("kind", "values", "wanted"),
    [
        (
            list[int],
            ["2,4", "[2, 4]", "(2 4)", (2, 4), np.array([2, 4]), [np.int8(2), 4.0]],
            [2, 4],
        ),
        (list[int], ["7", "[7,]"], [7]),
        (bool, ["true", "True", "1", np.True_, 1], True),
        (float, ["1e-3", " .001", "+0.001"], 0.001),
        (Literal["FLOAT8_143"], ["float8_143"], "FLOAT8_143"),
    ],
)
def test_attributes_as_people_give_them(kind, values, wanted):
    for value in values:
        got = Attribute("a", kind, REQUIRED).convert(value)
        assert (got, type(got)) == (wanted, type(wanted))


@settings(max_examples=300)
@given(
    st.sampled_from([int, float, bool, list[int], tuple[float, float], Literal["a"]]),
    st.lists(st.sampled_from([*"01-.,e[]( a\0", "nan", "inf", "true", "9" * 400])).map("".join),
)
def test_any_text_is_an_attribute_or_an_input_error(kind, text):
    attribute = Attribute("a", kind, REQUIRED)
    try:
        value = attribute.convert(text)
    except InputError:
        return
    assert attribute.convert(value) == value


def test_a_mismatch_names_the_first_wrong_element():
    got, wanted = np.float32([[0, np.nan], [1, 2]]), np.float32([[-0.0, np.nan], [1.5, 2]])
    assert mismatch("y", got, wanted, 0.5, 0) is None
    assert mismatch("y", got, wanted, 0.1, 0).endswith("y[1, 0] is 1.0, not 1.5")
    assert mismatch("y", got, wanted, 0, 0).startswith("2 of 4 elements")


def test_a_file_may_have_its_extension_in_capitals(tmp_path):
    path = shutil.copy(Path(__file__).with_name("scale_op.py"), tmp_path / "SCALE.PY")
    assert npusim.run(path, [X], soc="910b").cycles == npusim.run(SCALE, [X], soc="910b").cycles
