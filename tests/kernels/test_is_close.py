import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILIES, chips, draw_tiling

import npusim
from npusim import InputError, TensorSpec
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.ops.samples import with_random_values

SPECIALS = [0.0, -0.0, 1e-8, 1.0, 1.5, -1.0, 6e4, -6e4, 3e38, -3e38, math.inf, -math.inf, math.nan]


def check(x1, x2, soc, tiling=None, **attrs):
    run = npusim.run("IsClose", [x1, x2], attrs, soc=soc, tiling=tiling, unregistered=True)
    with np.errstate(all="ignore"):
        expected = np.isclose(x1.astype(np.float32), x2.astype(np.float32), **attrs)
    assert run.outputs[0].shape == expected.shape
    assert run.outputs[0].tobytes() == expected.tobytes()
    operator = find_operator("IsClose")
    job = make_job(operator, [x1, x2], attrs, npusim.load_soc("950"))
    assert operator._definition.compare(job, [expected]) is None
    return expected


@pytest.mark.filterwarnings("ignore:One of rtol or atol is not valid")
@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"equal_nan": True},
        {"rtol": 0.5, "atol": 0.5},
        {"rtol": 2.0, "atol": 0.0},
        {"rtol": math.inf},
        {"atol": math.inf},
    ],
)
def test_every_pair_of_special_values(attrs, soc):
    values = np.float32(SPECIALS)
    check(values[:, None], values, soc, **attrs)


@pytest.mark.parametrize(
    ("soc", "dtype"), [("950", "bfloat16"), *((soc, "float16") for soc in FAMILIES)]
)
def test_16_bit_values_are_compared_in_float32(soc, dtype):
    bits = np.arange(1 << 16, dtype=np.uint16)
    near = bits + np.random.default_rng(0).integers(0, 24, bits.size, np.uint16)
    dtype = TensorSpec((), dtype).dtype
    close = check(bits.view(dtype), near.view(dtype), soc, rtol=0.01, atol=0.001, equal_nan=True)
    assert 0.1 < close.mean() < 0.9


@given(
    data=st.data(),
    soc=st.sampled_from(FAMILIES).flatmap(chips),
    shapes=st.sampled_from(
        [[(), ()], [(4099,), ()], [(1, 2001), (3, 1)], [(701, 1), (3,)], [(5, 1, 67), (9, 1)]]
    ).flatmap(st.permutations),
    dtype=st.sampled_from(["float16", "float32"]),
    rtol=st.sampled_from([0.0, 2.0**-100, 0.5, 2.0**100]),
    atol=st.sampled_from([0.0, 0.5, 2.0**100]),
    equal_nan=st.booleans(),
)
def test_any_tolerance_broadcast_chip_and_tiling(data, soc, shapes, dtype, rtol, atol, equal_nan):
    rng, attrs = np.random.default_rng(0), {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    with np.errstate(over="ignore"):
        inputs = [np.asarray(rng.choice(SPECIALS, shape), dtype) for shape in shapes]
    check(*inputs, soc, draw_tiling(data, "IsClose", inputs, attrs, soc), **attrs)


@pytest.mark.parametrize("soc", FAMILIES)
def test_int32_is_rounded_and_never_wraps(soc):
    x1, x2 = np.int32([2**24 + 1, 2**31 - 1, 7]), np.int32([2**24, -(2**31), 9])
    assert check(x1, x2, soc, rtol=0.0, atol=1.0).tolist() == [True, False, False]


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_random_inputs_give_both_answers(dtype):
    operator = find_operator("IsClose")
    job = make_job(operator, [TensorSpec(1000, dtype)] * 2, {}, npusim.load_soc("950"))
    assert 0.1 < check(*with_random_values(operator, job, 0).arrays, "950").mean() < 0.9


@pytest.mark.parametrize(
    ("soc", "attrs", "message"),
    [
        ("910b", {}, "registered on ascend950 only.*--unregistered"),
        ("950", {"rtol": -1}, "rtol must be 0 or more, not -1"),
        ("950", {"atol": -1e-9}, "atol must be 0 or more"),
    ],
)
def test_refusals(soc, attrs, message):
    with pytest.raises(InputError, match=message):
        npusim.run("IsClose", [TensorSpec(4, "float32")] * 2, attrs, soc=soc)
