from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAMILIES, chips, draw_tiling, specs

import npusim
from npusim import InputError, TensorSpec
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.ops.samples import complete_inputs, with_random_values
from npusim.trace.summary import summarise

CHIPS = (*FAMILIES, "kirin9030")
COARSE = {"search_range": (0.5, 1.5), "search_step": 0.125}


def with_histogram(data, bins=64):
    least, greatest = data.min(), data.max()
    counts, _ = np.histogram(data.astype(np.float64), bins, (float(least), float(greatest)))
    return [data, np.array([least]), np.array([greatest]), counts.cumsum().astype(np.int32)]


def skewed(size, dtype="float32"):
    return (np.random.default_rng(size).gamma(2, size=size) - 1).astype(dtype)


def loss(data, scale, offset):
    """The squared distance from each value to the nearest of the 256 that int8 can stand for."""
    levels = (np.arange(-128, 128) - offset) * scale
    values = data.astype(np.float64).ravel()
    nearest = levels[np.searchsorted((levels[:-1] + levels[1:]) / 2, values)]
    return np.sum((nearest - values) ** 2)


def candidates(inputs, attrs):
    data, (least,), (greatest,), cumsum = inputs
    edges = np.linspace(float(least), float(greatest), len(cumsum) + 1)
    share = Fraction(attrs.get("max_percentile", 0.999999))
    low, high = (
        edges[sum(int(n) < each * data.size for n in cumsum)] for each in (1 - share, share)
    )
    first, last = attrs["search_range"]
    for factor in np.linspace(first, last, round((last - first) / attrs["search_step"]) + 1):
        if attrs.get("with_offset", True):
            scale = (factor * max(high, 0) - min(low, 0)) / 255
            yield scale, -128 - round(min(low, 0) / scale)
        else:
            yield factor * max(abs(low), abs(high)) / 127, 0


def assert_best(run, inputs, attrs):
    data, (scale, offset) = inputs[0], np.concatenate(run.outputs)
    assert [(each.shape, each.dtype) for each in run.outputs] == [((1,), data.dtype)] * 2
    losses = {pair: loss(data, *pair) for pair in candidates(inputs, attrs)}
    good = [pair for pair in losses if losses[pair] <= min(losses.values()) * 1.001 + 1e-12]
    rtol = 1e-3 if data.dtype == np.float16 else 1e-5
    assert any(np.isclose(s, float(scale), rtol, 0) and o == offset for s, o in good), good


def result(inputs, attrs=COARSE, soc="910b", **tiling):
    return np.concatenate(npusim.run("IFMR", inputs, attrs, soc=soc, tiling=tiling).outputs)


def by_hand(data, least, greatest, cumsum=(0,)):
    """With a histogram that never fills, both percentiles are `greatest`."""
    return [*(np.array(each, np.float32) for each in (data, [least], [greatest])), np.int32(cumsum)]


@pytest.mark.parametrize("family", CHIPS)
@settings(max_examples=10)
@given(
    data=st.data(),
    size=st.sampled_from([7, 255, 256, 257, 1001, 4099]),
    dtype=st.sampled_from(["float16", "float32"]),
    bins=st.sampled_from([3, 65, 1000, 8192]),
    spread=st.sampled_from([1, 2**-6, 2**9]),
    share=st.sampled_from([0.999999, 31 / 32]),
    with_offset=st.booleans(),
)
def test_any_tiling_finds_the_least_loss(
    family, data, size, dtype, bins, spread, share, with_offset
):
    soc = data.draw(chips(family))
    inputs = with_histogram(skewed(size, dtype) * spread, bins)
    attrs = {**COARSE, "min_percentile": share, "max_percentile": share, "with_offset": with_offset}
    tiling = draw_tiling(data, "IFMR", inputs, attrs, soc)
    run = npusim.run("IFMR", inputs, attrs, soc=soc, tiling=tiling)
    assert_best(run, inputs, attrs)
    assert npusim.run("IFMR", specs(inputs), attrs, soc=soc, tiling=tiling).cycles == run.cycles


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("place", [0, 767, 768, 1535, 3000, 3332])
def test_every_element_counts_with_uneven_cores_and_tiles(dtype, place):
    """Ones are exact at a scale of 1, and a single 254 among them makes the scale 2 win."""
    data = np.zeros(3333, dtype)
    data[1::2], data[place] = 1, 254
    inputs = [data, np.zeros(1, dtype), np.full(1, 127, dtype), np.int32([0])]
    attrs = {"search_range": (1, 2), "search_step": 1, "with_offset": False}
    assert list(result(inputs, attrs, cores=3, tile=768)) == [2, 0]
    data[place] = 1
    assert list(result(inputs, attrs, cores=3, tile=768)) == [1, 0]


def test_cores_without_data_add_nothing():
    inputs = with_histogram(skewed(300))
    assert_best(npusim.run("IFMR", inputs, COARSE, soc="950", tiling={"cores": 7}), inputs, COARSE)


def test_the_most_bins_and_candidates_in_a_small_buffer():
    soc = npusim.load_soc("910b", {"memories.UB.bytes": 65_536})
    inputs = with_histogram(skewed(300), 8192)
    attrs = {"search_range": (0.25, 0.25 + 4095 / 4096), "search_step": 1 / 4096}
    assert_best(npusim.run("IFMR", inputs, attrs, soc=soc, tiling={"cores": 2}), inputs, attrs)


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_longest_tile_fits(soc, dtype):
    inputs = with_histogram(skewed(50_000, dtype))
    assert_best(npusim.run("IFMR", inputs, COARSE, soc=soc, tiling={"cores": 1}), inputs, COARSE)


def test_the_first_of_equal_losses_wins():
    """Of the scales 1 to 70, those from 2 on reach 210, and 2, 3, 5, 6, ... hold it exactly."""
    attrs = {"search_range": (1, 70), "search_step": 1, "with_offset": False}
    assert list(result(by_hand([210] * 600, 0, 127), attrs, cores=3)) == [2, 0]


def test_a_nan_loss_never_wins():
    """The first scale underflows to 0, and the second is 2."""
    attrs = {"search_range": (1e-45, 254), "search_step": 254, "with_offset": False}
    assert list(result(by_hand([0, 4], 0, 1), attrs)) == [2, 0]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_first_candidate_stands_when_no_loss_is_finite(bad):
    attrs = {**COARSE, "with_offset": False}
    assert list(result(by_hand([1, bad], 0, 127), attrs)) == [0.5, 0]


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize(("with_offset", "offset"), [(True, -128), (False, 0)])
@pytest.mark.parametrize("value", [0, 1e-6])
def test_a_vanishing_scale_becomes_1(soc, with_offset, offset, value):
    attrs = {**COARSE, "with_offset": with_offset}
    assert list(result(by_hand([value] * 9, 0, value), attrs, soc)) == [1, offset]


def test_the_percentile_test_is_strict():
    """Half of the data is reached in bin 1, not after it, so the range ends at that bin's left."""
    attrs = {"max_percentile": 0.5, "search_range": (1, 1.25), "search_step": 1}
    assert list(result(by_hand([0] * 4, 0, 1020, [1, 2, 3, 4]), attrs)) == [1, -128]
    assert list(result(by_hand([0] * 4, 0, 1020, [1, 1, 3, 4]), attrs)) == [2, -128]


def test_the_data_is_read_once():
    size, extreme = 100_000, TensorSpec((1,), "float32")
    inputs = [TensorSpec((size,), "float32"), extreme, extreme, TensorSpec((8,), "int32")]
    run = npusim.run("IFMR", inputs, COARSE, soc="910b", tiling={"cores": 4})
    histograms, partial_losses = 4 * 8, 3 * 9
    assert summarise(run.trace).path_bytes["GM_UB"] == 4 * (size + histograms + partial_losses)


@pytest.mark.parametrize("data", [TensorSpec((30, 40), "float16"), skewed(999), np.float32(3)])
def test_data_alone_implies_a_true_histogram(data):
    operator = find_operator("IFMR")
    inputs, _ = complete_inputs(operator, {"data": data}, {})
    job = with_random_values(operator, make_job(operator, inputs, {}, npusim.load_soc("950")), 0)
    values, least, greatest, cumsum = job.arrays
    assert (least, greatest, cumsum[-1]) == (values.min(), values.max(), values.size)
    if values.size > 1:
        np.testing.assert_array_equal(cumsum, with_histogram(values, len(cumsum))[3])


def test_results_are_compared_by_loss():
    operator, attrs = find_operator("IFMR"), {"search_range": (1, 4), "search_step": 1}
    job = make_job(operator, by_hand([6], 0, 255), attrs, npusim.load_soc("910b"))

    def complaint(scale, offset=-128):
        return operator._definition.compare(job, [np.float32([scale]), np.float32([offset])])

    assert [complaint(scale) for scale in (1, 2, 3)] == [None] * 3
    assert "has a loss of 4, but scale 1.0 with offset -128.0 has 0" in complaint(4)
    assert "is not one of the candidates" in complaint(1.5)
    assert "is not one of the candidates" in complaint(1, -127)


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"data": TensorSpec((0,), "float32")}, "data must have 1 to 2,147,483,648 elements"),
        ({"data": TensorSpec((2**31 + 1,), "float32")}, "not 2,147,483,649"),
        ({"data_min": TensorSpec((), "float32")}, r"data_min must be float32 of the shape \(1,\)"),
        ({"cumsum": TensorSpec((8193,), "int32")}, "cumsum must be a vector of 1 to 8,192"),
        ({"cumsum": TensorSpec((2, 2), "int32")}, "cumsum must be a vector"),
        ({"min_percentile": 1.5}, "min_percentile must be a share from 0 to 1"),
        ({"search_range": (1, 1)}, "0 < first < last"),
        ({"search_range": (0, 1)}, "0 < first < last"),
        ({"search_range": (1, 1e39)}, "finite float32"),
        ({"search_range": (1, 2, 3)}, "attribute search_range must be"),
        ({"search_step": 0}, "search_step must be positive"),
        ({"search_range": (1, 2), "search_step": 1 / 4096}, "give 4,097 candidates"),
        ({"cores": 49}, "sync_all can join only the 48 vector cores"),
        ({"tile": 1000}, "tile must be a multiple of 256"),
        ({"group": 5}, "group must be a multiple of 8"),
    ],
)
def test_bad_problems_are_refused(changes, text):
    inputs = dict(zip(("data", "data_min", "data_max", "cumsum"), by_hand([1], 0, 1), strict=True))
    attrs, tiling = {}, {}
    for name, value in changes.items():
        kind = inputs if name in inputs else tiling if name in ("cores", "tile", "group") else attrs
        kind[name] = value
    with pytest.raises(InputError, match=text):
        npusim.run("IFMR", inputs, attrs, soc="910b", tiling=tiling)
