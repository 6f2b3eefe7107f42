"""Instructions that do several steps at once. The expected values are worked out by hand."""

import numpy as np
import pytest
from support import in_ub

from npusim import KernelError, TensorSpec

f16, f32, i16, i32 = np.float16, np.float32, np.int16, np.int32

# fmt: off
CASES = [
    ("910b", "add_relu", [f16([1, -3]), f16([2, 1])], (), f16([3, 0])),
    ("910b", "sub_relu", [i16([5, 1]), i16([2, 4])], (), i16([3, 0])),
    ("910b", "add_relu_cast", [f16([100, -3, 1]), f16([100, 1, 1.5])], (), np.int8([127, 0, 2])),
    ("910b", "add_relu_cast", [i16([32767]), i16([32767])], (), np.int8([127])),
    ("910b", "sub_relu_cast", [f32([2049, 1]), f32([0, 2])], (), f16([2048, 0])),
    ("910b", "mul_cast", [f16([20, -2, 1.75]), f16([20, 3, 2])], (), np.uint8([255, 0, 4])),
    ("910b", "dequantize", [i32([1_000_000, -8])], (2**-6,), f16([15624, -0.125])),
    ("910b", "add_deq_relu", [i32([70_000, -9]), i32([2000, 1])], (0.5,), f16([36000, 0])),
    ("910b", "shift_right_rounded", [i16([17, 15, -17, 32767])], (5,), i16([1, 0, -1, 1024])),
    ("910b", "pack_int4", [f16([1, -2, 9, -9])], (), np.uint8([0xE1, 0x87])),
    ("910b", "unpack_int4", [np.uint8([0xE1, 0x87])], (), f16([1, -2, 7, -8])),
    ("950", "abs_sub", [f32([1, 5]), f32([4, 3])], (), f32([3, 2])),
    ("950", "prelu", [f32([-2, 2]), f32([0.25, 0.25])], (), f32([-0.5, 2])),
    ("950", "exp_sub", [f16([3, -100]), f16([3, 0])], (), f32([1, 0])),
    ("950", "muls_cast", [f32([2049, 1])], (1,), f16([2050, 1])),
    ("950", "ands", [i16([0b1100])], (0b1010,), i16([0b1000])),
    ("950", "ors", [i16([0b1100])], (0b1010,), i16([0b1110])),
    ("950", "shift_left_each", [np.uint16([1, 1]), i16([3, 17])], (), np.uint16([8, 0])),
    ("950", "shift_right_each", [i32([-9, -9]), i32([1, 40])], (), i32([-5, -1])),
]
# fmt: on


@pytest.mark.parametrize(("soc", "name", "sources", "scalar", "wanted"), CASES)
def test_values(soc, name, sources, scalar, wanted):
    got = in_ub(
        lambda core, *views: getattr(core, name)(*views, *scalar), wanted, *sources, soc=soc
    )
    assert got.tolist() == wanted.tolist()


def test_mul_add_relu_multiplies_the_destination():
    def body(core, out, a, b):
        core.duplicate(out, 3)
        core.mul_add_relu(out, a, b)

    assert in_ub(body, f32([0, 0]), f32([2, -2]), f32([1, 1])).tolist() == [7, 0]


@pytest.mark.parametrize(
    ("name", "sources", "result", "text"),
    [
        ("mul_cast", [f32([1]), f32([1])], "int8", "converts float16 to int8 or uint8, but not"),
        ("prelu", [f32([1]), f32([1])], "float32", "has no prelu"),
        ("pack_int4", [f16([1])], "uint8", "in pairs"),
    ],
)
def test_refusals(name, sources, result, text):
    with pytest.raises(KernelError, match=text):
        in_ub(lambda core, *views: getattr(core, name)(*views), TensorSpec(1, result), *sources)
