"""The refusals that all operators share. Each test follows the advice that it is given."""

import re

import pytest

import npusim
from npusim import InputError, TensorSpec


def spec(*shape, dtype="float16"):
    return TensorSpec(shape, dtype)


def ifmr_inputs(size):
    return [spec(size), spec(1), spec(1), spec(512, dtype="int32")]


IFMR_ATTRS = {
    "min_percentile": 0.99,
    "max_percentile": 0.99,
    "search_range": [0.7, 1.3],
    "search_step": 0.1,
    "with_offset": True,
}
PROBLEMS = {
    "Add": ([spec(33), spec(33)], {}),
    "TensorMove": ([spec(33)], {}),
    "IsClose": ([spec(33), spec(1)], {}),
    "Softmax": ([spec(2, 40)], {}),
    "RmsNorm": ([spec(40, dtype="float32")] * 2, {}),
    "IFMR": (ifmr_inputs(64), IFMR_ATTRS),
    "MatMul": ([spec(16, 16)] * 2, {}),
    "UpsampleBicubic2dAA": ([spec(1, 1, 1, 65, dtype="float32")], {"output_size": [7, 3]}),
}


def run(op, soc, figures=None, **tiling):
    chip = npusim.load_soc(soc, figures or {})
    return npusim.run(op, *PROBLEMS[op], soc=chip, tiling=tiling, unregistered=True)


def refusal(pattern, *arguments, **tiling):
    with pytest.raises(InputError, match=pattern) as caught:
        run(*arguments, **tiling)
    return re.search(pattern, str(caught.value))[1]


@pytest.mark.parametrize("op", PROBLEMS)
@pytest.mark.parametrize(("soc", "flags"), [("910b", 8), ("kirin", 4), ("kirin", 2)])
def test_too_many_slots_for_the_flags(op, soc, flags):
    chip = op, soc, {"sync.flag_ids": flags}
    pattern = r"tiling buffers is at most (\d) here, not 9: each slot takes a flag"
    most = int(refusal(pattern, *chip, buffers=9))
    assert run(*chip).tiling["buffers"] <= most
    assert run(*chip, buffers=most).tiling["buffers"] == most


def test_too_few_flags_for_any_tiling():
    refusal(r"too few flags even for (buffers)=1", "MatMul", "910b", {"sync.flag_ids": 1})


@pytest.mark.parametrize("op", [op for op in PROBLEMS if op != "MatMul"])
def test_a_ub_that_is_too_small(op):
    pattern = (
        r"the UB of Kirin9030 is too small: the smallest tiling needs [\d,]+ usable bytes, and it "
        r"has 256, since its reserve of 10,240 B is not usable; "
        r"set memories.UB.bytes to at least (\d+)"
    )
    soc = "kirin9030"
    least = int(refusal(pattern, op, soc, {"memories.UB.bytes": 10_496}))
    refusal(r"(too small)", op, soc, {"memories.UB.bytes": least - 1})
    tiling = {}
    if op in ("Add", "TensorMove", "IsClose"):
        words = refusal(r"; (.*) fits", op, soc, {"memories.UB.bytes": least}, buffers=2)
        tiling = dict(word.split("=") for word in words.split())
    assert run(op, soc, {"memories.UB.bytes": least}, **tiling).cycles


@pytest.mark.parametrize(
    ("op", "nbytes", "tiling"),
    [("Softmax", 14_336, {"buffers": 8}), ("IFMR", 14_336, {"group": 64, "buffers": 2})],
)
def test_a_tiling_that_leaves_no_room_for_a_tile(op, nbytes, tiling):
    chip = op, "910b", {"memories.UB.bytes": nbytes}
    words = refusal(r"no tile fits in UB with .*; (.*) fits", *chip, **tiling)
    assert run(*chip, **dict(word.split("=") for word in words.split())).cycles
