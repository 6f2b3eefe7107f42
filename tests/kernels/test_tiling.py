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


EMPTY = {
    "Add": ([spec(0, 3), spec(3)], {}, {"broadcast": "gather"}),
    "Softmax": ([spec(4, 0)], {}, {"tile_rows": 2}),
    "MatMul": ([spec(0, 4), spec(4, 4)], {}, {"band": 2}),
    "SplitV": (
        [spec(4, 0)],
        {"size_splits": [0, 0], "split_dim": 1, "num_split": 2},
        {"band_bytes": 128},
    ),
    "UpsampleBicubic2dAA": ([spec(0, 1, 4, 4)], {"output_size": [7, 3]}, {"planes": 2}),
}


@pytest.mark.parametrize("op", EMPTY)
def test_empty_outputs_take_true_parameters_and_refuse_misspelt_ones(op):
    inputs, attrs, tiling = EMPTY[op]
    assert npusim.run(op, inputs, attrs, soc="910b", tiling=tiling).cycles == 0
    for call in (npusim.run, npusim.explore):
        with pytest.raises(InputError, match=r"no tiling parameter 'bufers'.*buffers"):
            call(op, inputs, attrs, soc="910b", tiling={"bufers": 2})


def test_an_output_larger_than_the_chip_is_refused_before_it_is_tiled():
    @npusim.operator
    class Huge:
        inputs, outputs, dtypes, kernel, reference = ["x"], ["y"], ["float16"], None, None

        def infer(self, job):
            return [spec(2**44)]

        def tiling(self, job, choose):
            pytest.fail("it was tiled")

    with pytest.raises(InputError, match="the tensors take 35,184,372,088,834 B, but"):
        npusim.run(Huge, [spec(1)], soc="910b")
