"""Values that differ by chip, or from NumPy's. The rules are those of the vendor's manual."""

import math
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import in_ub, on_one_core

from npusim import TensorSpec, load_soc

INF, NAN = math.inf, math.nan


def array(values, dtype):
    return np.array(values, TensorSpec(1, dtype).dtype)


def call(name, dtype, *sources, scalar=(), soc="910b", **options):
    arrays = [array(values, dtype) for values in sources]

    def body(core, *views):
        getattr(core, name)(*views, *scalar, **options)

    return in_ub(body, arrays[0], *arrays, soc=soc)


def spelt(values):
    """So that -0 differs from +0, and NaN equals NaN."""
    return [repr(float(value)) for value in values]


def multiply_add(name, a, b, c, soc):
    """`a * b + c` by one of the three instructions."""

    def body(core, out, x, y, z):
        core.copy(out, x if name == "fused_mul_add" else z)
        rest = {"axpy": (x, b[0]), "mul_add_dst": (x, y), "fused_mul_add": (y, z)}[name]
        getattr(core, name)(out, *rest)

    return in_ub(body, c, a, b, c, soc=soc)


@pytest.mark.parametrize(("soc", "bits"), [("910b", 0b0001), ("910_93", 0b0001), ("950", 0b1101)])
def test_ne_with_a_nan(soc, bits):
    a, b = np.float32([1, 2, NAN, 2] * 16), np.float32([2, 2, 2, NAN] * 16)
    mask = TensorSpec(8, "uint8")
    got = in_ub(lambda core, m, x, y: core.compare(m, x, y, "NE"), mask, a, b, soc=soc)
    assert got.tolist() == [bits * 0x11] * 8


@pytest.mark.parametrize("name", ["axpy", "mul_add_dst", "fused_mul_add"])
@pytest.mark.parametrize(
    ("a", "c", "fused", "in_two_steps"),
    [(300, -60000, 30000, INF), (1 + 2**-10, -1 - 2**-9, 2**-20, 0), (65504, -INF, -INF, NAN)],
)
def test_multiply_adds_round_once_on_950_and_twice_on_910b(name, a, c, fused, in_two_steps):
    a, c = np.float16([a]), np.float16([c])
    got = [multiply_add(name, a, a, c, soc)[0] for soc in ("950", "910b")]
    assert spelt(got) == spelt([fused, in_two_steps])


def nearest(exact, dtype):
    info = ml_dtypes.finfo(dtype)
    power = max(math.frexp(exact)[1] - 1, info.minexp)
    step = Fraction(2) ** (power - info.nmant)
    return float(round(exact / step) * step)  # Python rounds ties to even.


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_fused_multiply_add_is_exact_beside_a_tie(dtype):
    """Half of the products are ties, and the addend is too small for a float64 sum to keep."""
    rng, info = np.random.default_rng(1), ml_dtypes.finfo(dtype)
    a = array(1 + rng.integers(0, 300, 400) * float(info.eps), dtype)
    b = array(rng.choice([1.5, -1.5], 400), dtype)
    c = array(rng.choice([-1, 0, 1], 400) * max(2.0**-80, float(info.smallest_subnormal)), dtype)
    exact = [math.prod(map(Fraction, map(float, each))) for each in zip(a, b, strict=True)]
    wanted = [nearest(p + Fraction(float(z)), dtype) for p, z in zip(exact, c, strict=True)]
    assert spelt(multiply_add("fused_mul_add", a, b, c, "950")) == spelt(wanted)


@pytest.mark.parametrize("soc", ["910b", "950", "kirin"])
@pytest.mark.parametrize("name", ["axpy", "mul_add_dst"])
def test_float16_products_are_added_to_float32_whole(name, soc):
    a, c = np.float16([65504] * 100), np.arange(100, dtype=np.float32) * 1024
    assert multiply_add(name, a, a, c, soc).tolist() == [65504**2 + 1024 * n for n in range(100)]


def test_a_64_bit_multiply_add_is_exact_and_wraps():
    a, c = np.int64([2**31 + 1, 2**32]), np.int64([1, 5])
    assert multiply_add("mul_add_dst", a, a, c, "950").tolist() == [2**62 + 2**32 + 2, 5]


@pytest.mark.parametrize(
    ("name", "dtype", "sources", "flushed", "kept"),
    [
        ("exp", "float16", [-10], 0, 762 * 2.0**-24),
        ("div", "float16", [-1, 2**15], -0.0, -(2.0**-15)),
        ("div", "float32", [1, -(2.0**-127)], -INF, -(2.0**127)),
        ("div", "float32", [2.0**-129, 2.0**-127], NAN, 0.25),
        ("ln", "float16", [2.0**-16], -INF, -11.09375),
        ("sqrt", "float32", [2.0**-128], 0, 2.0**-64),
        ("rsqrt", "float16", [2.0**-16], INF, 256),
        ("reciprocal", "float32", [2.0**127], 0, 2.0**-127),
        ("sqrt", "float16", [2.0**-14], 2.0**-7, 2.0**-7),
    ],
)
def test_the_950_flushes_subnormals_unless_asked_to_keep_them(name, dtype, sources, flushed, kept):
    sources = [[value] for value in sources]
    assert spelt(call(name, dtype, *sources, soc="950")) == spelt([flushed])
    assert spelt(call(name, dtype, *sources, soc="950", subnormals=True)) == spelt([kept])
    assert spelt(call(name, dtype, *sources, soc="910b")) == spelt([kept])


def test_the_950_keeps_subnormals_in_products():
    assert call("mul", "float16", [2.0**-20], [0.5], soc="950") == 2.0**-21


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("name", "sources", "scalar", "wanted"),
    [
        ("max", ([0.0, -0.0, -0.0, NAN], [-0.0, 0.0, -0.0, 0.0]), (), [0.0, 0.0, -0.0, NAN]),
        ("min", ([0.0, -0.0, 0.0, 3], [-0.0, 0.0, 0.0, 3]), (), [-0.0, -0.0, 0.0, 3]),
        ("maxs", ([0.0, -0.0, -1],), (-0.0,), [0.0, -0.0, -0.0]),
        ("mins", ([0.0, -0.0, 1],), (0.0,), [0.0, -0.0, 0.0]),
        ("relu", ([-0.0, -1, NAN, 2],), (), [0.0, 0.0, NAN, 2]),
        ("leaky_relu", ([-0.0, 0.0, -2],), (-1,), [0.0, 0.0, 2]),
        ("leaky_relu", ([-0.0, 0.0],), (INF,), [NAN, 0.0]),
    ],
)
def test_signed_zeros(name, sources, scalar, wanted, dtype):
    assert spelt(call(name, dtype, *sources, scalar=scalar)) == spelt(wanted)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("group", ["", "whole_", "block_"])
def test_signed_zeros_in_reductions(group, dtype):
    def extreme(name, values):
        def body(core, out, x):
            getattr(core, f"{group}reduce_{name}")(out, x)

        return in_ub(body, TensorSpec(1, dtype), array(values, dtype))[0]

    for zeros in ([0.0, -0.0], [-0.0, 0.0]):
        assert spelt([extreme("max", zeros), extreme("min", zeros)]) == spelt([0.0, -0.0])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("atomic", "wanted"), [("max", 0.0), ("min", -0.0)])
def test_signed_zeros_in_atomic_stores(atomic, wanted, dtype):
    def body(core, y, x):
        t = core.buffer("t", 2, dtype)
        core.copy(t, x)
        core.barrier()
        core.copy(y, t, atomic=atomic)

    y = array([0.0, -0.0], dtype)
    on_one_core(body, [y, y[::-1].copy()])
    assert spelt(y) == spelt([wanted] * 2)


def test_rounding_to_a_whole_float_loses_the_sign_of_zero():
    assert spelt(call("cast", "float32", [-0.0, -1.5])) == spelt([0.0, -2])


@pytest.mark.parametrize(
    ("soc", "src", "dst", "value", "wanted"),
    [
        ("950", "int16", "uint32", -5, 0),
        ("950", "float16", "int16", 65504, 32767),
        ("950", "float16", "int8", 65504, -32),
        ("910b", "float16", "int16", 65504, -32),
    ],
)
def test_casts_that_saturate_unasked(soc, src, dst, value, wanted):
    def body(core, out, x):
        core.cast(out, x, saturate=False)

    assert in_ub(body, TensorSpec(1, dst), array([value], src), soc=soc) == wanted


def test_float64_is_rounded_once_on_its_way_to_bfloat16():
    x = np.float64([1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40])
    got = in_ub(lambda core, out, a: core.cast(out, a), TensorSpec(2, "bfloat16"), x, soc="950")
    assert got.tolist() == [1 + 2**-7] * 2


@pytest.mark.parametrize("soc", ["910b", "950"])
def test_a_signed_left_shift_keeps_the_sign_bit(soc):
    x = np.uint16([0xAAAA, 0x4001]).view(np.int16)
    assert call("shift_left", "int16", x, scalar=(1,), soc=soc).view("u2").tolist() == [0xD554, 2]


def test_shifts_past_the_width_on_950():
    assert call("shift_left", "int16", [-1, 1], scalar=(17,), soc="950").tolist() == [0, 0]
    assert call("shift_right", "int16", [-9, 9], scalar=(17,), soc="950").tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("soc", "repeats", "wanted"),
    [("910b", 16, 2048), ("950", 16, 2062), ("kirin", 16, 2062), ("kirin9030", 4, 2050)],
)
def test_the_order_in_which_repeats_are_summed(soc, repeats, wanted):
    """In float16, 2048 + 1 is 2048, so only ones that meet each other first count."""
    x = np.zeros(repeats * 128, np.float16)
    x[::128] = [2048] + [1] * (repeats - 1)
    one = TensorSpec(1, "float16")
    assert in_ub(lambda core, out, a: core.reduce_sum(out, a), one, x, soc=soc) == wanted


@pytest.mark.parametrize(("size", "wanted"), [(130, 2050), (512, 2050), (513, 2048)])
def test_the_950_folds_a_short_row_before_it_sums_it(size, wanted):
    x = np.zeros(size, np.float16)
    x[[0, 1, 129]] = 2048, 1, 1
    one = TensorSpec(1, "float16")
    assert in_ub(lambda core, out, a: core.reduce_sum(out, a), one, x, soc="950") == wanted


def test_the_950_sums_16_bit_integers_in_32_bits():
    x, one = np.full(128, 30000, np.int16), TensorSpec(1, "int32")
    got = in_ub(lambda core, out, a: core.whole_reduce_sum(out, a), one, x, soc="950")
    assert got == 128 * 30000


def test_a_chip_file_that_has_none_of_these_keys_gets_their_defaults(tmp_path):
    family = Path(__file__).parents[2] / "configs/families/ascend910b.toml"
    head, _, rest = family.read_text().partition("[arithmetic]")
    text = head + rest[rest.index("[vector.banks]") :]
    text = "clock_mhz = 1000\n" + text.replace("[cores]", "[cores]\nvector = 2\ncube = 1")
    (tmp_path / "own.toml").write_text(text)
    soc = load_soc(tmp_path / "own.toml")
    a, c = np.float16([300]), np.float16([-60000])
    got = [multiply_add(name, a, a, c, soc)[0] for name in ("axpy", "fused_mul_add")]
    assert got == [INF, 30000]


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.float16([0.5, 1.5, -2.75]), np.int8([0, 2, -3])),
        (np.float16([0.5, 1.5, 2.75]), np.uint8([0, 2, 3])),
        (np.int16([2049, 2051]), np.float16([2048, 2052])),
        (np.int32([2**24 + 1, 2**24 + 3]), np.float32([2**24, 2**24 + 4])),
    ],
)
def test_a_lossy_cast_in_mode_none_rounds_to_even(soc, given, expected):
    result = in_ub(lambda core, out, x: core.cast(out, x, "none"), expected * 0, given, soc=soc)
    np.testing.assert_array_equal(result, expected)
