import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import FAMILIES, chips, draw_tiling, specs

import npusim
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator

OP = "UpsampleBicubic2dAA"
STRATEGIES = [
    ("910b", "cube"),
    ("910b", "vector"),
    ("950", "cube"),
    ("950", "vector"),
    ("kirin", "vector"),
]
every_strategy = pytest.mark.parametrize(("soc", "strategy"), STRATEGIES)


def image(shape, dtype="float32"):
    if dtype == "bfloat16":
        from ml_dtypes import bfloat16 as dtype
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)


def resize(x, size, soc="910b", tiling=None, **attrs):
    return npusim.run(OP, [x], {"output_size": size, **attrs}, soc=soc, tiling=tiling)


def pillow(x, size, box=None):
    planes = x.astype(np.float32).reshape(-1, *x.shape[2:])
    resized = [Image.fromarray(p).resize(size[::-1], Image.Resampling.BICUBIC, box) for p in planes]
    return np.reshape([np.asarray(plane) for plane in resized], (*x.shape[:2], *size))


def assert_like_pillow(run, x, box=None):
    """Within one rounding, which 16-bit weights or a 16-bit middle image would miss."""
    (y,) = run.outputs
    assert y.dtype == x.dtype
    half_ulp = float(np.spacing(x.dtype.type(1))) / 2
    expected = pillow(x, y.shape[2:], box)
    np.testing.assert_allclose(y.astype(np.float32), expected, rtol=half_ulp, atol=3e-6)


def matrix(inputs, outputs, soc, strategy, **attrs):
    """The weights of the height axis, which the identity matrix brings out."""
    x = np.eye(inputs, dtype=np.float32)[None, None]
    return resize(x, (outputs, inputs), soc, {"strategy": strategy}, **attrs).outputs[0][0, 0]


@every_strategy
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((1, 2, 97, 131), (23, 40)),
        ((2, 1, 13, 9), (65, 33)),
        ((1, 1, 60, 7), (11, 50)),
        ((1, 2, 9, 64), (9, 13)),
        ((1, 2, 30, 5), (17, 5)),
        ((1, 1, 100, 250), (2, 5)),
        ((1, 3, 1, 1), (5, 3)),
        ((1, 1, 4, 4), (3, 1)),
    ],
    ids=["down", "up", "both", "width", "height", "ratio 50", "from 1x1", "to one column"],
)
def test_matches_pillow(soc, strategy, shape, size):
    x = image(shape)
    assert_like_pillow(resize(x, size, soc, {"strategy": strategy}), x)


@every_strategy
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_uneven_cores_and_tiles(soc, strategy, dtype):
    x = image((1, 3, 41, 70), dtype)
    tiling = {"strategy": strategy, "tile_h": 7, "lanes_h": 20, "tile_w": 19, "lanes_w": 40}
    run = resize(x, (53, 45), soc, tiling if soc == "kirin" else {**tiling, "cores": 5})
    assert_like_pillow(run, x)


@pytest.mark.parametrize(("soc", "strategy"), STRATEGIES[:4])
def test_bfloat16_is_rounded_once(soc, strategy):
    x = image((1, 2, 20, 33), "bfloat16")
    assert_like_pillow(resize(x, (36, 5), soc, {"strategy": strategy}), x)


def by_definition(inputs, outputs, align_corners, scale):
    """An axis's whole matrix of weights, since Pillow has neither attribute."""
    if inputs == outputs:
        return np.eye(inputs)
    ratio = 1 / scale if scale else inputs / outputs
    if align_corners:
        ratio = (inputs - 1) / (outputs - 1) if outputs > 1 else 0
    centres = ratio * (np.arange(outputs)[:, None] + 0.5)
    d = abs(np.arange(inputs) + 0.5 - centres) / max(ratio, 1)
    near, far = (d - 1) * (1.5 * d**2 - d - 1), -0.5 * (d - 1) * (d - 2) ** 2
    weights = np.select([d < 1, d < 2], [near, far])
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals, totals, 1)


def assert_as_defined(run, x, align_corners=False, scales_h=0, scales_w=0):
    (y,) = run.outputs
    height, width = (
        by_definition(x.shape[axis], y.shape[axis], align_corners, scale)
        for axis, scale in ((2, scales_h), (3, scales_w))
    )
    gain = max(1, abs(height).sum(axis=1).max() * abs(width).sum(axis=1).max())
    expected, half_ulp = height @ x.astype(float) @ width.T, float(np.spacing(x.dtype.type(1))) / 2
    np.testing.assert_allclose(y.astype(float), expected, rtol=half_ulp, atol=3e-6 * gain)


@st.composite
def axes(draw, longest):
    """Inputs, outputs and a scale, with ratios up to the limit of 50 either way."""
    short = draw(st.sampled_from([5, 7, 3, 2, 1]))
    long = min(longest, short * draw(st.sampled_from([49, 36, 9, 2, 1])) + draw(st.integers(0, 1)))
    inputs, outputs = draw(st.sampled_from([(long, short), (long, short), (short, long)]))
    # Irrational, since weights that all but vanish on a tie would be divided by their own noise.
    scale = outputs / inputs * draw(st.sampled_from([0, 0, 1 / np.e, np.pi / 3, np.pi**2]))
    return inputs, outputs, scale and max(scale, 0.02)


@pytest.mark.parametrize(("family", "strategy"), STRATEGIES)
@settings(max_examples=15)
@given(data=st.data(), corners=st.booleans(), dtype=st.sampled_from(["float16", "float32"]))
def test_any_ratio_scale_chip_and_tiling(family, strategy, data, corners, dtype):
    soc, planes = data.draw(chips(family)), data.draw(st.sampled_from([(1, 1), (2, 3)]))
    both = data.draw(st.permutations([data.draw(axes(350)), data.draw(axes(40))]))
    shape, size, scales = zip(*both, strict=True)
    x = image((*planes, *shape), dtype)
    attrs = {"align_corners": corners, "scales_h": scales[0], "scales_w": scales[1]}
    pinned = {"strategy": strategy}
    if data.draw(st.booleans(), label="slices of one output, whose windows are cut into pieces"):
        pinned |= {f"tile_{name}": 1 for name, n, m in zip("hw", shape, size, strict=True) if n > m}
    tiling = draw_tiling(data, OP, [x], {"output_size": size, **attrs}, soc, pinned)
    run = resize(x, size, soc, tiling, **attrs)
    assert_as_defined(run, x, **attrs)
    assert resize(specs([x])[0], size, soc, tiling, **attrs).cycles == run.cycles


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("attrs", [{"align_corners": True}, {"scales_h": 0.02, "scales_w": 0.02}])
def test_a_piece_of_a_window_may_lie_past_the_image(soc, attrs):
    x, tiling = image((1, 1, 224, 224), "float16"), {"strategy": "vector", "tile_h": 1, "tile_w": 1}
    assert_as_defined(resize(x, (5, 6), soc, tiling, **attrs), x, **attrs)


@pytest.mark.parametrize("vectors", [8, 32, 47, 64])
def test_any_number_of_vector_cores_can_widen_for_the_cubes(vectors):
    x, soc = image((1, 2, 40, 50), "float16"), npusim.load_soc("910b", {"cores.vector": vectors})
    assert_like_pillow(resize(x, (60, 30), soc, {"strategy": "cube", "cores": 24}), x)


@every_strategy
def test_align_corners_changes_only_the_ratio(soc, strategy):
    # The ratio is 0, so the centre is 0 and the taps lie at 1/2 and 3/2: 9/16 and -1/16.
    got = matrix(4, 1, soc, strategy, align_corners=True, scales_h=0.25)
    np.testing.assert_allclose(got, [[9 / 8, -1 / 8, 0, 0]], atol=1e-7)
    # The ratio is 1/2 and the first centre 1/4, with taps at 1/4 and 5/4: 111/128 and -9/128.
    got = matrix(3, 5, soc, strategy, align_corners=True)
    np.testing.assert_allclose(got[0], [111 / 102, -9 / 102, 0], atol=1e-7)
    # The last centre is 9/4, with taps at 7/4, 3/4 and 1/4: -3/128, 29/128 and 111/128.
    np.testing.assert_allclose(got[4], [-3 / 137, 29 / 137, 111 / 137], atol=1e-7)


@every_strategy
def test_scales_multiply_the_input_size(soc, strategy):
    # Pillow's box is the part of the input that the output covers: its size over the scale.
    x = image((1, 2, 21, 13))
    run = resize(x, (5, 20), soc, {"strategy": strategy}, scales_h=0.25, scales_w=1.6)
    assert_like_pillow(run, x, box=(0, 0, 12.5, 20))


@every_strategy
def test_outputs_beyond_the_image_are_zero(soc, strategy):
    # With a ratio of 1 the centres fall on the inputs, and then run off the end.
    np.testing.assert_array_equal(matrix(3, 9, soc, strategy, scales_h=1.0), np.eye(9, 3))


@every_strategy
def test_an_axis_that_keeps_its_length_ignores_its_scale(soc, strategy):
    x = image((3, 2, 5, 7))
    run = resize(x, (5, 7), soc, {"strategy": strategy}, scales_h=1.1, scales_w=0.001)
    np.testing.assert_array_equal(run.outputs[0], x)


@every_strategy
def test_an_overshoot_past_float16_is_infinite(soc, strategy):
    x = np.array([65504, 0, 0, 0], np.float16).reshape(1, 1, 1, 4)
    assert resize(x, (1, 8), soc, {"strategy": strategy}).outputs[0][0, 0, 0, 0] == np.inf


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize(
    ("shape", "size"), [((1, 1, 1, 70_000), (1, 9001)), ((1, 1, 70_000, 2), (9001, 2))]
)
def test_one_long_axis(soc, shape, size):
    x = image(shape)
    assert_like_pillow(resize(x, size, soc), x)


@pytest.mark.parametrize("strategy", ["cube", "vector"])
@pytest.mark.parametrize(
    ("shape", "size"), [((1, 1, 2, 20_000), (2, 2)), ((1, 1, 20_000, 3), (1, 2))]
)
def test_a_window_larger_than_any_buffer(strategy, shape, size):
    x = image(shape)
    assert_like_pillow(resize(x, size, "950", {"strategy": strategy}), x)


@every_strategy
def test_small_buffers(soc, strategy):
    sizes = {"UB": 65_536, "L1": 65_536, "L0A": 8192, "L0B": 8192, "L0C": 8192}
    chip = npusim.load_soc(soc, {f"memories.{name}.bytes": size for name, size in sizes.items()})
    x = image((1, 1, 300, 200), "float16")
    assert_like_pillow(resize(x, (6, 210), chip, {"strategy": strategy}), x)


@pytest.mark.parametrize("strategy", ["cube", "vector"])
def test_planes_go_in_batches_and_past_l2_when_it_is_full(strategy):
    chip = npusim.load_soc("910b", {"l2.bytes": 131_072})
    x = image((1, 7, 20, 24), "float16")
    run = resize(x, (90, 100), chip, {"strategy": strategy, "cores": 3, "planes": 3})
    assert_like_pillow(run, x)
    assert run.tiling["bypass_l2"]
    assert any("l2=off" in each.detail for each in run.trace.header.operations)


@pytest.mark.parametrize("soc", FAMILIES)
def test_small_planes_share_instructions(soc):
    x = image((500, 4, 4, 6))
    run = resize(x, (7, 3), soc, {"lanes_h": 128, "lanes_w": 128})
    assert_like_pillow(run, x)
    assert len(run.trace.columns.core) < 2 * 2000


def test_an_empty_batch_launches_nothing():
    run = resize(image((0, 3, 4, 4)), (2, 5))
    assert (run.outputs[0].shape, run.cycles) == ((0, 3, 2, 5), 0)


def test_the_reference_matches_pillow_and_tells_a_wrong_result():
    operator, x = find_operator(OP), image((1, 2, 150, 31))
    job = make_job(operator, [x], {"output_size": (70, 140)}, npusim.load_soc("910b"))
    y = pillow(x, (70, 140))
    assert operator._definition.compare(job, [y]) is None
    y[0, 1, 69, 3] += 1e-4
    assert "y[0, 1, 69, 3]" in operator._definition.compare(job, [y])


@pytest.mark.parametrize(
    ("shape", "size", "options", "message"),
    [
        ((3, 4, 4), (2, 2), {}, "must have the four axes N, C, H and W"),
        ((1, 1, 4, 4), (2, 2, 2), {}, "must be a height and a width"),
        ((1, 0, 4, 4), (2, 2), {}, "only N may be 0"),
        ((1, 1, 4, 4), (2, 0), {}, "must lie between 1 and 4,194,304"),
        ((1, 1, 101, 4), (2, 2), {}, "from 101 to 2 shrinks an axis 50.5 times"),
        ((1, 1, 4, 4), (2, 2), {"scales_w": 0.01, "soc": "kirin"}, "scales_w=0.01 shrinks"),
        (
            (1, 1, 4, 4),
            (2, 2),
            {"soc": "kirin", "tiling": {"strategy": "cube"}},
            "cannot be 'cube'",
        ),
        ((1, 1, 4, 4), (2, 2), {"tiling": {"cores": 49}}, "must all run at once"),
        (
            (1, 1, 99, 9999),
            (500, 9999),
            {"tiling": {"strategy": "vector", "tile_h": 500, "lanes_h": 9999}},
            "B of UB, which has 188,416 B",
        ),
        (
            (1, 1, 99, 9999),
            (500, 9999),
            {"tiling": {"strategy": "cube", "tile_h": 500, "lanes_h": 9999}},
            "B of L0C, which has 131,072 B",
        ),
    ],
)
def test_refusals(shape, size, options, message):
    with pytest.raises(npusim.InputError, match=message):
        resize(npusim.TensorSpec(shape, "float32"), size, **options)


def test_kirin_refuses_bfloat16():
    with pytest.raises(npusim.InputError, match="has no bfloat16"):
        resize(image((1, 1, 4, 4), "bfloat16"), (2, 2), "kirin")
