import sys
import types

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import InputError, TensorSpec
from npusim.base.tensors import as_tensor, parse_spec


@pytest.mark.parametrize(
    ("spellings", "dtype"),
    [
        (["fp16", "half", "FLOAT16", " torch.float16", np.float16, np.dtype(">f2")], np.float16),
        (["bf16", "DT_BF16", "bfloat16_t", ml_dtypes.bfloat16], ml_dtypes.bfloat16),
        (["float", "fp32", "FLOAT"], np.float32),
        (["FLOAT8_143"], ml_dtypes.float8_e4m3fnuz),
        (["int32_t", "INT32"], np.int32),
    ],
)
def test_dtype_spellings(spellings, dtype):
    assert {TensorSpec(1, each).dtype for each in spellings} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("4x5:fp16", (4, 5)),
        (" 4 X 5 : fp16", (4, 5)),
        ("(4, 5):fp16", (4, 5)),
        ("[4]:fp16", (4,)),
        ("0x10:fp16", (0, 10)),
        ("scalar:fp16", ()),
    ],
)
def test_specs_as_people_type_them(text, shape):
    assert parse_spec(text) == TensorSpec(shape, "float16")


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [
        (-1, "fp16", "negative"),
        (1.5, "fp16", "whole numbers"),
        ((2**40, 2**40), "fp16", "larger than any memory"),
        (4, "flaot16", "did you mean float16"),
        (4, np.complex64, "not supported"),
    ],
)
def test_bad_specs(shape, dtype, message):
    with pytest.raises(InputError, match=message):
        TensorSpec(shape, dtype)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0129x,:-. ()", "\N{SUPERSCRIPT TWO}", "fp16", "9" * 30])))
def test_any_text_is_a_spec_or_an_input_error(pieces):
    try:
        spec = parse_spec("".join(pieces))
    except InputError:
        return
    assert parse_spec(str(spec)) == spec


@pytest.mark.parametrize("value", [None, "x", [[1], [1, 2]], np.array([object()])])
def test_what_is_not_an_array_is_refused(value):
    with pytest.raises(InputError, match="x1 must be an array of numbers"):
        as_tensor(value, "x1")


def test_a_bfloat16_torch_tensor_is_shared_through_its_bits(monkeypatch):
    class Tensor:
        """As torch behaves: `numpy()` refuses bfloat16."""

        def __init__(self, bits, dtype):
            self.bits, self.dtype = bits, dtype

        def detach(self):
            return self

        def view(self, dtype):
            return Tensor(self.bits, dtype)

        def numpy(self):
            if self.dtype != "torch.int16":
                raise TypeError("Got unsupported ScalarType BFloat16")
            return self.bits

    torch = types.SimpleNamespace(Tensor=Tensor, int16="torch.int16")
    monkeypatch.setitem(sys.modules, "torch", torch)
    bits = np.array([0x3F80, 0x4040], np.int16)
    array = as_tensor(Tensor(bits, "torch.bfloat16"), "x")
    assert (array.dtype, array.tolist()) == (ml_dtypes.bfloat16, [1, 3])
    assert np.shares_memory(array, bits)
