"""The template: broadcasting, tiling and users' own operators."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAMILIES, chips, draw_tiling, specs

import npusim
from npusim import InputError, TensorSpec
from npusim.kernels.elementwise import Elementwise
from npusim.ops.problems import choose_tiling, make_job
from npusim.ops.registry import find_operator

ORACLES = {"Sub": np.subtract, "Less": np.less, "IsClose": np.isclose}
PATTERNS = {
    "scalar": [(40_003,), ()],
    "row": [(64, 1024), (1024,)],
    "odd row": [(129, 513), (1, 513)],
    "long row": [(5, 20_001), (20_001,)],
    "short row": [(20_001, 3), (3,)],
    "column": [(40, 1600), (40, 1)],
    "long column": [(3, 30_001), (3, 1)],
    "short column": [(9001, 7), (9001, 1)],
    "outer product": [(1024, 1), (64,)],
    "middle axis": [(3, 2, 300, 37), (300, 1)],
    "channels": [(4, 16, 28, 28), (16, 1, 1)],
    "rank 8": [(4, 1, 4, 1, 4, 1, 4, 1), (1, 3, 1, 3, 1, 3, 1, 5)],
}


def small_numbers(shapes, dtype):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.integers(-9, 10, shape)).astype(dtype) for shape in shapes]


def timed(op, shapes, soc, dtype="float32", **tiling):
    inputs = [TensorSpec(shape, dtype) for shape in shapes]
    return npusim.run(op, inputs, soc=soc, tiling=tiling, check="off")


def space(operator, job, pinned):
    options = choose_tiling(operator, job, pinned)._options
    name = next((name for name in options if name not in pinned), None)
    if name is None:
        return [pinned]
    return [each for v in options[name] for each in space(operator, job, {**pinned, name: v})]


@st.composite
def shape_pairs(draw):
    shape, room = [], 6000
    for _ in range(draw(st.integers(0, 8))):
        sizes = [size for size in (1, 2, 3, 8, 17, 64, 100, 1031) if size <= room]
        shape.append(draw(st.sampled_from(sizes)))
        room //= shape[-1]
    kept = [draw(st.sampled_from([(1, 1), (1, 0), (0, 1)])) for _ in shape]
    pair = [[n if has[side] else 1 for n, has in zip(shape, kept, strict=True)] for side in (0, 1)]
    return [pair[0], pair[1][draw(st.integers(0, 1)) :]]


@settings(max_examples=60)
@given(st.data(), shape_pairs(), st.sampled_from(FAMILIES), st.sampled_from(list(ORACLES)))
def test_any_broadcast_and_tiling_agrees_with_numpy(data, shapes, family, op):
    soc = data.draw(chips(family))
    dtypes = ["float16", "float32"] + ["bfloat16"] * (family != "kirin")
    inputs = small_numbers(shapes, TensorSpec((), data.draw(st.sampled_from(dtypes))).dtype)
    expected = ORACLES[op](*(each.astype(np.float32) for each in inputs))
    tiling = draw_tiling(data, op, inputs, {}, soc)
    if data.draw(st.booleans(), label="a tile that is not on offer"):
        tiling["tile"] = data.draw(st.integers(1 + expected.size // 40, 300))
    options = {"soc": soc, "tiling": tiling, "unregistered": True}
    run = npusim.run(op, inputs, **options)
    np.testing.assert_array_equal(run.outputs[0].astype(expected.dtype), expected, strict=True)
    assert npusim.run(op, specs(inputs), **options, check="off").cycles == run.cycles


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_broadcasting_is_right_and_costs_little_more_than_full_inputs(pattern, soc):
    x1, x2 = small_numbers(PATTERNS[pattern], np.float32)
    run = npusim.run("Sub", [x2, x1], soc=soc)
    np.testing.assert_array_equal(run.outputs[0], x2 - x1, strict=True)
    assert run.cycles < 1.35 * timed("Sub", [run.outputs[0].shape] * 2, soc).cycles


def test_a_row_is_loaded_once_however_many_tiles_use_it(monkeypatch):
    loaded, copy = [], npusim.Core.copy

    def counting_copy(core, dst, src, **options):
        loaded.append(src.size * (src.name == "x2" and src.memory == "GM"))
        copy(core, dst, src, **options)

    timed("Add", [(8, 5000), (5000,)], "kirin", tile=2048)  # Pricing tiles copies too, once.
    monkeypatch.setattr(npusim.Core, "copy", counting_copy)
    timed("Add", [(8, 5000), (5000,)], "kirin", tile=2048)
    assert sum(loaded) == 5000


def test_a_small_unified_buffer_gets_smaller_tiles():
    x1, x2 = small_numbers(PATTERNS["middle axis"], np.float16)
    soc = npusim.load_soc("910b", {"memories.UB.bytes": 32_768})
    run = npusim.run("IsClose", [x1, x2], soc=soc, unregistered=True)
    np.testing.assert_array_equal(run.outputs[0], x1 == x2)


@pytest.mark.parametrize("soc", FAMILIES)
def test_cores_grow_with_the_problem(soc):
    cores = [timed("Exp", [(size,)], soc).tiling["cores"] for size in (1, 1 << 14, 1 << 20)]
    assert cores[0] == 1
    assert cores == sorted(set(cores)) or soc == "kirin"


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize(
    ("op", "shapes"),
    [("Add", [(1024, 4096), (4096,)]), ("IsClose", [(1 << 22,)] * 2), ("TensorMove", [(1 << 22,)])],
)
def test_the_space_is_real_but_not_vast(op, shapes, soc):
    operator, inputs = find_operator(op), [TensorSpec(shape, "float16") for shape in shapes]
    job = make_job(operator, inputs, {}, npusim.load_soc(soc), unregistered=True)
    assert 40 <= len(space(operator, job, {})) <= 400


def test_padding_avoids_bank_conflicts():
    padded, packed = (timed("Gelu", [(8192,)], "910b", cores=1, pad_banks=on) for on in (1, 0))
    assert padded.cycles < 0.95 * packed.cycles


def test_l2_is_bypassed_only_for_tensors_that_overflow_it():
    soc, shapes = npusim.load_soc("910b", {"l2.bytes": 4 << 20}), [(1 << 20,)] * 2
    default = timed("Add", shapes, soc)
    assert default.tiling["bypass_l2"]
    assert default.cycles < 0.95 * timed("Add", shapes, soc, bypass_l2=False).cycles
    assert not timed("Add", shapes, "910b").tiling["bypass_l2"]


@pytest.mark.parametrize(
    ("tiling", "message"),
    [
        ({"tile": 1 << 19}, r"need [\d,]+ B of UB, but KirinX90 has 120,832 B; tile=\d+ fits"),
        ({"buffers": 3}, "buffers is at most 2 here, not 3: each slot takes a flag"),
        ({"out_buffers": 5}, "out_buffers is at most 4"),
        ({"bypass_l2": True}, "no tiling parameter 'bypass_l2' here"),
    ],
)
def test_a_tiling_that_the_chip_cannot_run_is_refused(tiling, message):
    with pytest.raises(InputError, match=message):
        timed("Add", [(1 << 20,)] * 2, "kirin", **tiling)


@pytest.mark.parametrize("tiling", [{"tile": 1}, {"tile": 10**15}, {"cores": 100}])
def test_extreme_tilings_still_give_the_result(tiling):
    x1, x2 = small_numbers([(5, 7), (5, 1)], np.float16)
    run = npusim.run("Less", [x1, x2], soc="910b", tiling=tiling)
    np.testing.assert_array_equal(run.outputs[0], x1 < x2)


@pytest.mark.parametrize(
    ("x1", "x2", "message"),
    [
        (((2, 3), "f32"), ((2, 4), "f32"), "do not broadcast: along axis -1 they have 3 and 4"),
        (((0,), "f32"), ((2,), "f32"), "do not broadcast"),
        (((1,) * 9, "f32"), ((), "f32"), "at most 8 axes, not 9"),
        (((2,), "f32"), ((2,), "f16"), "one dtype, not float32 and float16"),
        (((2,), "int32"), ((2,), "int32"), "has no compare for int32"),
        (((2,), "float64"), ((2,), "float64"), "no cast from float64 to float32"),
    ],
)
def test_bad_inputs_are_refused(x1, x2, message):
    with pytest.raises(InputError, match=message):
        npusim.run("Less", [TensorSpec(*x1), TensorSpec(*x2)], soc="910b", unregistered=True)


def test_an_empty_input_gives_an_empty_output():
    run = npusim.run("Add", small_numbers([(0, 1), (5,)], np.float16), soc="950")
    assert (run.outputs[0].shape, run.cycles) == ((0, 5), 0)


@npusim.operator
class Lerp(Elementwise):
    inputs = ("start", "end", "weight")

    def compute(self, core, y, start, end, weight):
        core.sub(y, end, start)
        core.fused_mul_add(y, weight, start)

    def reference(self, start, end, weight):
        return start + (end - start) * weight


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("broadcast", ["rows", "gather"])
def test_a_users_operator_may_have_three_inputs(broadcast, soc):
    start, end, weight = small_numbers([(40, 1, 5), (30, 5), (40, 30, 1)], np.float16)
    run = npusim.run(Lerp, [start, end, weight], soc=soc, tiling={"broadcast": broadcast})
    np.testing.assert_array_equal(run.outputs[0], start + (end - start) * weight, strict=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("x", "operator Lazy must define compute"), ("y", "'y' names both an input and the output")],
)
def test_a_faulty_definition_is_refused(name, message):
    lazy = npusim.operator(type("Lazy", (Elementwise,), {"inputs": (name,), "reference": np.abs}))
    with pytest.raises(InputError, match=message):
        timed(lazy, [(4,)], "910b")
