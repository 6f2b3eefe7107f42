import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILIES, chips, draw_tiling, specs

import npusim
from npusim import InputError, KernelError, TensorSpec
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator

DTYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32"),
)


def random_bits(shape, dtype):
    """Any bit pattern, so floats include NaN payloads, -0 and subnormals."""
    count = np.prod(shape) * np.dtype(dtype).itemsize
    bits = np.random.default_rng(count).integers(0, 2 if dtype == "bool" else 256, count, np.uint8)
    return bits.view(dtype).reshape(shape)


def attributes(sizes, axis=-1):
    return {"size_splits": sizes, "split_dim": axis, "num_split": len(sizes)}


def split_exactly(x, sizes, axis=-1, soc="910b", **tiling):
    run = npusim.run("SplitV", [x], attributes(sizes, axis), soc=soc, tiling=tiling)
    assert len(run.outputs) == len(sizes)
    start = 0
    for got, size in zip(run.outputs, sizes, strict=True):
        stop = start + (x.shape[axis] - sum(sizes) - 1 if size == -1 else size)
        expected = x.take(np.arange(start, stop), axis)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        assert got.tobytes() == expected.tobytes()
        start = stop
    return run


def timed(rows, sizes, soc="910b", dtype="float32", **tiling):
    x = TensorSpec((rows, sum(sizes)), dtype)
    return npusim.run("SplitV", [x], attributes(sizes), soc=soc, tiling=tiling, check="off")


def launch_of(rows, sizes):
    operator = find_operator("SplitV")
    x = TensorSpec((rows, sum(sizes)), "float32")
    job = make_job(operator, [x], attributes(sizes), npusim.load_soc("910b"))
    tiling = {"strategy": "repack", "band_bytes": 512, "cores": 1}
    return operator._definition.launch(job, tiling)


@pytest.mark.parametrize("family", FAMILIES)
@given(
    data=st.data(),
    dtype=st.sampled_from(DTYPES),
    before=st.sampled_from([(), (1,), (2,), (3, 11), (130,)]),
    after=st.sampled_from([(), (), (3,), (2, 2)]),
    sizes=st.lists(st.sampled_from([0, 1, 2, 3, 8, 16, 45, 301, 2049]), min_size=1, max_size=6),
)
def test_any_tiling_is_exact_and_timed_the_same_without_values(
    family, data, dtype, before, after, sizes
):
    soc = data.draw(chips(family))
    x, sizes = random_bits((*before, sum(sizes) + 1, *after), dtype), [*sizes, -1]
    attrs = attributes(sizes, len(before))
    tiling = draw_tiling(data, "SplitV", [x], attrs, soc)
    run = split_exactly(x, sizes, len(before), soc, **tiling)
    assert npusim.run("SplitV", specs([x]), attrs, soc=soc, tiling=tiling).cycles == run.cycles


@pytest.mark.parametrize("soc", [*FAMILIES, "kirin9030"])
@pytest.mark.parametrize(
    ("shape", "dtype", "sizes"),
    [
        ((5001, 2), "uint8", [1, 1]),
        ((3001, 9), "float16", [1, 3, 5]),
        ((3, 80_003), "float32", [2, 70_001, 1, 3, -1]),
        ((37, 300), "int8", [1] * 300),
        ((40, 128), "uint8", [67, 2, 4, 6, -1]),
    ],
)
def test_default_tilings_are_exact(soc, shape, dtype, sizes):
    split_exactly(random_bits(shape, dtype), sizes, soc=soc)


@pytest.mark.parametrize("ub_bytes", [16_384, 65_536])
@pytest.mark.parametrize("sizes", [[1, 126], [1] * 200, [1, 2, 3000, 900, 901]])
def test_a_small_buffer_is_enough(ub_bytes, sizes):
    soc = npusim.load_soc("910b", {"memories.UB.bytes": ub_bytes})
    split_exactly(random_bits((70, sum(sizes)), "uint8"), sizes, soc=soc)


@pytest.mark.parametrize(
    "tiling",
    [
        {"tile_bytes": 1},
        {"tile_bytes": 1001, "buffers": 5},
        {"cores": 100},
        {"strategy": "repack", "band_bytes": 1},
        {"strategy": "repack", "band_bytes": 10**9},
        {"strategy": "direct", "tile_bytes": 33},
    ],
)
def test_values_outside_the_options_are_exact_too(tiling):
    split_exactly(random_bits((41, 120), "float16"), [1, 2, 100, 17], **tiling)


def test_tilings_that_cannot_fit_say_why():
    with pytest.raises(KernelError, match="'direct' does not fit in UB"):
        timed(64, [4096, 4096], tile_bytes=1 << 20)
    with pytest.raises(InputError, match="buffers is at most 3 here, not 4"):
        timed(64, [1, 1], "kirin", strategy="repack", buffers=4)


@pytest.mark.parametrize(
    ("shape", "sizes"), [((0, 5), [2, -1]), ((4, 0), [0, 0]), ((4, 5), [0, 5])]
)
def test_empty_pieces_are_outputs_too(shape, sizes):
    split_exactly(np.ones(shape, np.int32), sizes)


def test_nhwc_is_only_a_label():
    x = random_bits((2, 3, 4, 5), "float16")
    run = npusim.run("SplitV", [x], attributes([2, 3], 3), soc="950", format="NHWC")
    assert run.outputs[1].tobytes() == x[..., 2:].tobytes()


@pytest.mark.parametrize(
    ("shape", "attrs", "message"),
    [
        ((), attributes([1]), "no axis to split"),
        ((4, 6), attributes([6], 2), "split_dim is 2, but the axes of x are -2 to 1"),
        ((4, 6), attributes([4], -3), "split_dim is -3"),
        ((4, 6), attributes([]), "num_split must be at least 1"),
        ((4, 6), {**attributes([3, 3]), "num_split": 3}, "size_splits has a length of 2"),
        ((4, 6), attributes([8, -2]), "holds -2"),
        ((4, 6), attributes([-1, -1]), "-1 more than once"),
        ((4, 6), attributes([2, 3]), "add up to 5, .* length 6; give one as -1"),
        ((4, 6), attributes([7, -1]), "add up to 7, .* make them smaller"),
    ],
)
def test_bad_attributes_are_refused(shape, attrs, message):
    with pytest.raises(InputError, match=message):
        npusim.run("SplitV", [TensorSpec(shape, "float32")], attrs, soc="910b")


def test_the_comparison_is_bit_for_bit():
    operator, x = find_operator("SplitV"), np.zeros(2, np.float32)
    job = make_job(operator, [x], attributes([1, 1]), npusim.load_soc("910b"))
    assert operator._definition.compare(job, [x[:1], x[1:]]) is None
    assert "y1[0] is -0.0" in operator._definition.compare(job, [x[:1], -x[1:]])


@pytest.mark.parametrize("soc", FAMILIES)
def test_narrow_pieces_are_repacked_and_that_pays(soc):
    default = timed(100_000, [1, 3, 5], soc)
    assert default.tiling["strategy"] == "repack"
    assert default.cycles < timed(100_000, [1, 3, 5], soc, strategy="direct").cycles / 2


def test_the_table_grows_with_neither_rows_nor_repeated_pieces():
    (table,) = launch_of(1000, [4] * 64).extras
    assert table.nbytes <= 8192
    assert launch_of(10**6, [4] * 1024).extras[0].nbytes == table.nbytes


def test_wide_pieces_beside_narrow_ones_stay_direct():
    plan = launch_of(1000, [1, 3, 4000, 2, 2]).params["plan"]
    assert [piece.output for piece in plan.direct] == [2]
    assert [[piece.output for piece in band.pieces] for band in plan.bands] == [[0, 1], [3, 4]]


def test_many_narrow_pieces_of_a_large_input_are_repacked():
    """Copied one by one, they would have every core read the same lines in step."""
    x = TensorSpec((163_840, 1024), "float32")
    run = npusim.run("SplitV", [x], attributes([4] * 256), soc="910b", check="off")
    assert run.tiling["strategy"] == "repack"
