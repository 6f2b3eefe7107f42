import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import FAMILIES, draw_tiling, specs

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


@pytest.mark.parametrize("soc", FAMILIES)
@settings(max_examples=15)
@given(data=st.data())
def test_random_shapes_and_tilings(soc, data):
    lengths = st.integers(1, 50)
    shape = data.draw(st.tuples(st.integers(1, 2), st.integers(1, 3), lengths, lengths))
    size = data.draw(st.tuples(lengths, lengths))
    x = image(shape, data.draw(st.sampled_from(["float32", "float16"])))
    tiling = draw_tiling(data, OP, [x], {"output_size": size}, soc)
    run = resize(x, size, soc, tiling)
    assert_like_pillow(run, x)
    assert resize(specs([x])[0], size, soc, tiling).cycles == run.cycles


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
    run = resize(x, (7, 3), soc)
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
