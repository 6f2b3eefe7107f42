"""The cube's basic calls, against plain NumPy products."""

import random

import ml_dtypes
import numpy as np
import pytest
from cube_steps import (
    BT,
    CUBE,
    F322F16,
    FIRST,
    L1,
    L1_B,
    L1_SIDE,
    REQ8,
    SECOND,
    SIGNED,
    UB,
    VREQ8,
    A,
    B,
    C,
    W,
    X,
    Y,
    Z,
    as_it_lies,
    fault_of,
    image,
    launch,
    line_of,
    numbers,
    operands,
    product,
    result,
    staged,
    step,
    stored,
    up,
)
from numpy.lib.stride_tricks import sliding_window_view

from npusim.base.dtypes import as_dtype


def shape_for(seed):
    return [2 * random.Random(3 * seed + side).randint(1, 40) for side in range(3)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("soc", "dtype"),
    [("910b", each) for each in ("float16", "float32", "int8", "int4")]
    + [("950", each) for each in ("float16", "float32", "int8", "float8_e4m3fn")],
)
def test_a_product_of_any_shape(soc, dtype, seed):
    m, k, n = shape_for(seed)
    x, y = numbers(seed, m, k), numbers(seed + 9, n, k)
    steps = operands(dtype, m, k, n, soc) + product(dtype, m, k, n)
    z = result(
        steps,
        (m, n),
        "int32" if "int" in dtype else "float32",
        stored(x, dtype),
        stored(y, dtype),
        soc=soc,
    )
    np.testing.assert_array_equal(z, x @ y.T)


def test_kirin_accumulates_in_float16():
    x, y = numbers(0, 20, 16), numbers(1, 24, 16)
    steps = [*operands("float16", 20, 16, 24), product("float16", 20, 16, 24)[0]]
    steps.append(step("store", "float16", Z, C, 24, 20, 32, 24, 0, 0, 0, 1))
    z = result(steps, (20, 24), "float16", x.astype("f2"), y.astype("f2"), soc="KirinX90")
    np.testing.assert_array_equal(z, x @ y.T)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int4"])
def test_squares_of_fractals_are_transposed(dtype):
    """b is one square of k by two of n, and then the same again."""
    side = max(16, line_of(dtype))
    count = max(side // 16, side // line_of(dtype))
    x, y = numbers(0, 16, side), numbers(1, side, 2 * side)
    gaps = (0, 1) if dtype == "float32" else (count - 1, 0)
    steps = [*as_it_lies(A, L1, X, dtype, 16, side), staged(L1_B, Y, dtype, side, 2 * side, side)]
    steps += [
        step("load_squares", dtype, B, L1_B, 0, 2, 1, *gaps),
        *product(dtype, 16, side, 2 * side),
    ]
    z = result(
        steps,
        (16, 2 * side),
        "int32" if "int" in dtype else "float32",
        stored(x, dtype),
        stored(y, dtype),
    )
    np.testing.assert_array_equal(z, x @ y)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_the_950_transposes_both_operands_as_it_loads_them(dtype):
    m, k, n = 64, 96, 32
    x, y = numbers(0, k, m), numbers(1, k, n)
    steps = [staged(L1, X, dtype, k, m, k), staged(L1_B, Y, dtype, k, n, k)]
    for dst, src, lines in ((A, L1, m), (B, L1_B, n)):
        fields = 0, 0, k // 16, lines // line_of(dtype), k // 16, lines // 16, True
        steps.append(step("load_matrix", dtype, dst, src, *fields))
    z = result(
        steps + product(dtype, m, k, n),
        (m, n),
        "i4" if dtype == "int8" else "f4",
        stored(x, dtype),
        stored(y, dtype),
        soc="950",
    )
    np.testing.assert_array_equal(z, x.T @ y)


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_3d_load_transposes_both_operands(soc, dtype):
    m, k, n = 40, 36, 24
    x, y = numbers(0, k, m), numbers(1, k, n)
    steps = [staged(L1, X, dtype, k, m, 48), staged(L1_B, Y, dtype, k, n, 48)]
    for dst, src, lines in ((A, L1, m), (B, L1_B, n)):
        columns = up(lines, line_of(dtype))
        steps.append(image(dst, src, dtype, 1, 48, columns, 48, columns, 0, 0, *[1] * 7))
    steps += product(dtype, m, k, n, aligns_k=True)
    z = result(steps, (m, n), "float32", stored(x, dtype), stored(y, dtype), soc=soc)
    np.testing.assert_array_equal(z, x.T @ y)


@pytest.mark.parametrize("seed", range(12))
def test_the_3d_load_unfolds_a_convolution(seed):
    rng = random.Random(seed)
    height, width, channels = rng.randint(5, 9), rng.randint(5, 9), rng.choice([4, 16, 20, 32])
    taps, strides, dilations = ([rng.randint(1, top) for _ in "yx"] for top in (3, 3, 2))
    left, right, top, bottom = (rng.randint(0, 2) for _ in range(4))
    x = numbers(seed, height, width, channels)
    padded = np.pad(x, [(top, bottom), (left, right), (0, 0)], constant_values=2)
    reach = [(count - 1) * step + 1 for count, step in zip(taps, dilations, strict=True)]
    seen = sliding_window_view(padded, reach, (0, 1))[:: strides[0], :: strides[1]]
    seen = seen[..., :: dilations[0], :: dilations[1]].transpose(0, 1, 3, 4, 2)
    planes = [slice(first, first + 16) for first in range(0, channels, 16)]
    unfolded = np.hstack([seen[..., each].reshape(seen[..., 0, 0, 0].size, -1) for each in planes])
    first = rng.randrange(len(unfolded) - 1)
    (m, k), soc = unfolded[first:].shape, rng.choice(["910b", "950"])
    lying = np.concatenate([*(x[..., each].ravel() for each in planes), np.zeros(16)]).astype("f2")
    rest = (
        0,
        first,
        *strides[::-1],
        *taps[::-1],
        *dilations[::-1],
        0,
        left,
        right,
        top,
        bottom,
        0x4000,
    )
    y = numbers(seed + 1, 16, k)
    steps = [step("copy_in", "float16", L1, X, lying.size // 16)]
    steps += [image(A, L1, "float16", height, width, channels, m, k, *rest)]
    steps += as_it_lies(B, L1_B, Y, "float16", 16, k, soc) + product("float16", m, k, 16)
    z = result(steps, (m, 16), "float32", lying, y.astype("f2"), soc=soc)
    np.testing.assert_array_equal(z, unfolded[first:] @ y.T)


@pytest.mark.parametrize("along_k", [False, True])
def test_the_3d_load_repeats(along_k):
    x = numbers(0, 64, 64)
    m, k = (16, 32) if along_k else (32, 16)
    steps = [staged(L1, X, "float16", 64, 64, 64)]
    steps += [image(A, L1, "float16", 1, 64, 64, 16, 16, repeat=(3, 2, along_k, 0))]
    y = numbers(1, 16, k)
    steps += as_it_lies(B, L1_B, Y, "float16", 16, k) + product("float16", m, k, 16)
    z = result(steps, (m, 16), "float32", x.astype("f2"), y.astype("f2"))
    taken = np.r_[:16, 48:64]
    np.testing.assert_array_equal(z, (x[:16, taken] if along_k else x[taken, :16]) @ y.T)


def test_a_stride_slows_the_3d_load_as_the_manual_says():
    def cycles(stride):
        load = image(A, L1, "float16", 1, 128 * stride, 64, 128, 64, 0, 0, stride)
        return launch([load], None).cycles

    # 32 fractals at 256, 128 and 32 B a cycle.
    assert [cycles(stride) - cycles(1) for stride in (2, 3)] == [32 * (4 - 2), 32 * (16 - 2)]


def test_one_row_lies_plain_in_l0a():
    x, y = numbers(0, 1, 256), numbers(1, 32, 256)
    steps = [step("load_gm", "float16", A, X, 0, 1, 1), *as_it_lies(B, L1_B, Y, "float16", 32, 256)]
    z = result(
        steps + product("float16", 1, 256, 32), (1, 32), "f4", x.astype("f2"), y.astype("f2")
    )
    np.testing.assert_array_equal(z, x @ y.T)


def test_fractals_load_backwards_and_fill_has_gaps():
    x = numbers(0, 5, 256).astype("f2")
    steps = [step("load_gm", "float16", L1, X, 4, 3, 2, 0, 0, 1)]
    steps += [step("fill", "float16", L1, L1, 2, 1, 2, *[0] * 15, 0x3C00)]
    z = result([*steps, step("copy_out", "float16", Z, L1, 48)], (3, 256), "f2", x)
    expected = x[::-2].copy()
    expected[0, :16] = expected[0, 48:64] = 1
    np.testing.assert_array_equal(z, expected)


def test_matrices_interleave_in_l1_and_their_last_lines_end_in_zeros():
    x = numbers(0, 2, 3, 20).astype("f2")
    steps = [step("nd2nz", "float16", L1, X, 2, 3, 20, 60, 20, 6, 2, 16)]
    z = result([*steps, step("copy_out", "float16", Z, L1, 12)], (2, 3, 2, 16), "f2", x)
    padded = np.pad(x, [(0, 0), (0, 0), (0, 12)])
    np.testing.assert_array_equal(z.transpose(2, 1, 0, 3).reshape(2, 3, 32), padded)


def test_the_950_loads_columns_as_rows():
    x, y = numbers(0, 20, 24), numbers(1, 16, 20)
    steps = operands("float16", 24, 20, 16, "950") + product("float16", 24, 20, 16)
    steps[0] = step("dn2nz", "float16", L1, X, 1, 24, 20, 0, 24, 32, 1, 0)
    z = result(steps, (24, 16), "f4", x.astype("f2"), y.astype("f2"), soc="950")
    np.testing.assert_array_equal(z, x.T @ y.T)


@pytest.mark.parametrize(("soc", "blocks"), [("910b", 1), ("950", 2)])
def test_a_bias_widens_on_its_way_to_the_table(soc, blocks):
    x, y, bias = numbers(0, 16, 16), numbers(1, 32, 16), numbers(2, 32)
    steps = [
        step("copy_in", "float16", L1_SIDE, W, 2),
        step("copy_bias", "float16", BT, L1_SIDE, blocks),
    ]
    steps += operands("float16", 16, 16, 32, soc) + product("float16", 16, 16, 32, "mmad_bias")
    z = result(steps, (16, 32), "f4", *(each.astype("f2") for each in (x, y, bias)), soc=soc)
    np.testing.assert_array_equal(z, x @ y.T + bias)


@pytest.mark.parametrize(("soc", "bits"), [("910b", 11), ("950", 10)])
@pytest.mark.parametrize("to_zero", [False, True])
def test_hf32_rounds_the_operands(soc, bits, to_zero):
    x = np.tile(1 + np.array([0.25, 0.5, 0.75, 1.5] * 2) / 2**bits, (16, 1)).astype("f4")
    steps = [step("hf32", "float32", L1, L1, to_zero), *operands("float32", 16, 8, 8, soc)]
    z = result(
        steps + product("float32", 16, 8, 8), (16, 8), "f4", x, np.eye(8, dtype="f4"), soc=soc
    )
    assert list((z[0, :4] - 1) * 2**bits) == [0, 0, 1, 1 if to_zero else 2]


def test_a_sparse_product_picks_from_a():
    rng = np.random.default_rng(0)
    x, kept = numbers(0, 16, 64), numbers(1, 32, 32)
    places = np.sort(rng.permuted(np.tile(np.arange(4), (32, 16, 1)), axis=2)[..., :2])
    whole = np.zeros((32, 16, 4), int)
    np.put_along_axis(whole, places, kept.reshape(32, 16, 2), 2)
    indices = ((places - [0, 1]).reshape(-1, 4) << [0, 2, 4, 6]).sum(1).astype("u1")
    steps = [*as_it_lies(A, L1, X, "int8", 16, 64), staged(L1_B, Y, "int8", 32, 32, 32)]
    steps += [step("copy_in", "int8", L1_SIDE, W, 8), step("load_sparse", "int8", B, L1_B, 2)]
    steps += product("int8", 16, 64, 32, "mmad_sparse")
    z = result(steps, (16, 32), "i4", x.astype("i1"), kept.astype("i1"), indices)
    np.testing.assert_array_equal(z, x @ whole.reshape(32, 64).T)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float4"])
def test_an_mx_product_scales_each_32_along_k(dtype):
    values = numbers(0, 48, 128).clip(-4, 4)
    given = values.astype(ml_dtypes.float4_e2m1fn).view("u1") if dtype == "float4" else values
    given = stored(given, "int4" if dtype == "float4" else dtype)
    powers = numbers(1, 48, 4) // 3
    scales = (powers + 127).astype("u1").reshape(3, 16, 2, 2).swapaxes(1, 2)
    steps, across = [step("copy_in", "int8", L1_SIDE, W, 6)], 128 // line_of(dtype)
    for dst, l1, src, first, down in ((A, L1, X, 0, 2), (B, L1_B, Y, 2, 1)):
        steps.append(staged(l1, src, dtype, 16 * down, 128, 16 * down))
        steps.append(
            step("load_mx", dtype, dst, l1, 0, 0, down, across, down, down, 0, first, down, 2)
        )
    steps += product(dtype, 32, 128, 16, "mmad_mx")
    z = result(steps, (32, 16), "f4", given[:32], given[32:], scales, soc="950")
    scaled = values * 2.0 ** powers.repeat(32, 1)
    np.testing.assert_array_equal(z, scaled[:32] @ scaled[32:].T)


def test_hifloat8_has_the_values_of_its_specification():
    values = {
        0x08: 1,
        0x0F: 1.875,
        0x10: 2,
        0x18: 0.5,
        0x88: -1,
        0x6E: 2**15,
        0x7E: 2**-15,
        1: 2**-22,
    }
    x, y = np.zeros((16, 32), "u1"), np.zeros((16, 32), "u1")
    x[:8, 0], y[:, 0] = list(values), 0x08
    steps = operands("hifloat8", 16, 32, 16, "950") + product("hifloat8", 16, 32, 16)
    assert list(result(steps, (16, 16), "f4", x, y, soc="950")[:8, 0]) == list(values.values())


def stored_product(dtype, last, shape, out, *more, n=48, soc="910b", before=()):
    """Returns the exact product of 24 rows too."""
    x, y = numbers(0, 24, 32), numbers(1, n, 32)
    steps = [*before, *operands(dtype, 24, 32, n, soc), product(dtype, 24, 32, n)[0], last]
    return result(steps, shape, out, stored(x, dtype), stored(y, dtype), *more, soc=soc), x @ y.T


@pytest.mark.parametrize(
    ("out", "mode", "line"), [("float32", 0, 16), ("float32", 0, 8), ("float16", F322F16, 16)]
)
def test_a_result_in_nz(out, mode, line):
    blocks = 24 * line * as_dtype(out).itemsize // 32
    last = step("store_nz", out, Z, C, 48, 24, 32, blocks, True, mode, 0, 1, 0, 0, 0, line == 8)
    z, exact = stored_product("float16", last, (48 // line, 24, line), out)
    np.testing.assert_array_equal(np.hstack(z), exact.clip(0))


def test_8_bit_results_in_nz_merge_pairs_of_fractals():
    last = step("store_nz", "int8", Z, C, 48, 24, 32, 24, 0, REQ8, 0x3F80_0000 | SIGNED, 1)
    z, exact = stored_product("int8", last, 24 * 48, "int8")
    merged = np.hstack([z[: 24 * 32].reshape(24, 32), z[24 * 32 :].reshape(24, 16)])
    np.testing.assert_array_equal(merged, exact.clip(-128, 127))


@pytest.mark.parametrize(("soc", "stride"), [("910b", 2), ("950", 32)])
def test_several_matrices_in_one_store(soc, stride):
    last = step("store", "float32", Z, C, 16, 24, 32, 16, 0, 0, 0, 3, stride, 24 * 16)
    z, exact = stored_product("float16", last, (3, 24, 16), "float32", soc=soc)
    np.testing.assert_array_equal(np.hstack(z), exact)


def test_the_950_stores_columns_as_rows():
    last = step("store_dn", "float32", Z, C, 48, 24, 32, 24)
    z, exact = stored_product("float16", last, (48, 24), "float32", soc="950")
    np.testing.assert_array_equal(z, exact.T)


@pytest.mark.parametrize(("call", "n"), [("store", 48), ("store", 320), ("copy_l0c", 48)])
def test_each_column_has_its_own_scale_and_offset(call, n):
    """FB holds 256 of them."""
    scales, offsets = np.arange(1, n + 1) / 512, np.arange(n) % 7 - 3
    words = scales.astype("f4").view("u4") | (offsets & 0x1FF) << 37 | SIGNED
    last = step(call, "int8", Z, C, n, 24, 32, n, 0, VREQ8, 0, 1)
    before = [step("copy_in", "int8", L1_SIDE, W, n // 4)]
    z, exact = stored_product("int8", last, (24, n), "int8", words, n=n, before=before)
    np.testing.assert_array_equal(z, (np.rint(exact * scales) + offsets).clip(-128, 127))


def test_the_910b_can_shift_before_it_scales():
    last = step(
        "store", "int8", Z, C, 48, 24, 32, 48, 0, REQ8, 0x3F80_0000 | SIGNED | 0x12 << 32, 1
    )
    z, exact = stored_product("int8", last, (24, 48), "int8")
    np.testing.assert_array_equal(z, exact >> 3)


def into_vector_cores(halves, sub_block, waits=True):
    rows, columns = 32 // (1 + (halves == 1)), 64 // (1 + (halves == 2))
    steps = [*operands("float16", 32, 16, 64, "950"), product("float16", 32, 16, 64)[0]]
    steps += [
        step("store_ub", "float32", UB, C, 64, 32, 32, columns, halves, sub_block),
        step("set"),
    ]
    steps += [step("wait", on=FIRST | SECOND)] * waits
    for number in (0, 1) if halves else (sub_block,):
        to = Z[0], 4 * rows * columns * number * bool(halves)
        steps.append(step("copy_out", "float32", to, UB, rows * columns // 8, on=FIRST << number))
    return steps + [step("wait", on=FIRST | SECOND)] * (not waits), (rows, columns)


@pytest.mark.parametrize(("halves", "sub_block"), [(0, 0), (0, 1), (1, 0), (2, 0)])
def test_the_950_stores_into_its_vector_cores(halves, sub_block):
    x, y = numbers(0, 32, 16), numbers(1, 64, 16)
    steps, shape = into_vector_cores(halves, sub_block)
    z = result(steps, (1 + bool(halves), *shape), "f4", x.astype("f2"), y.astype("f2"), soc="950")
    np.testing.assert_array_equal(np.hstack(z) if halves == 2 else np.vstack(z), x @ y.T)


def test_a_vector_core_that_does_not_wait_races_with_the_cube():
    ones = np.ones((64, 16), "f2")
    message = fault_of(into_vector_cores(0, 1, waits=False)[0], ones, ones, soc="950")
    assert "race" in message
    assert "vector core 1" in message


@pytest.mark.parametrize("loaded_blocks", [4, 3])
def test_data_goes_from_one_vector_core_through_l1_to_the_other(loaded_blocks):
    x = numbers(0, 64).astype("f2")
    steps = [
        step("copy_in", "float16", UB, X, loaded_blocks, on=FIRST),
        step("copy_local", "float16", L1, UB, 64, on=FIRST),
        step("set_paired", "float16", L1, L1, 3, on=FIRST),
        step("wait", "float16", L1, L1, 3),
        step("l1_to_ub", "float16", UB, L1, 64),
        step("set_paired", "float16", L1, L1, 16 + 5),
        step("wait", "float16", L1, L1, 5, on=SECOND),
        step("copy_out", "float16", Z, UB, 4, on=SECOND),
    ]
    if loaded_blocks == 4:
        np.testing.assert_array_equal(result(steps, 64, "f2", x, soc="950"), x)
    else:
        assert "undefined bytes reach 'z'" in fault_of(steps, x, soc="950")


def test_one_vector_core_is_enough_to_answer_at_1_to_1():
    steps = [step("set", on=FIRST), step("wait")]
    assert [str(core.kind) for core in launch(steps, None).trace.header.cores] == ["cube", "vector"]
    assert "deadlock" in fault_of(steps, soc="950")


@pytest.mark.parametrize("on", [CUBE, CUBE | FIRST])
def test_queues_order_the_cubes_pipes(on):
    x, z = numbers(0, 4, 4, 16, 16).astype("f2"), np.zeros((4, 16, 16), "f4")
    x[:, 2].view("f4")[...] = np.arange(128).reshape(16, 8)
    warnings = launch([step("queued", on=on)], z, x).warnings
    assert all("skips" in each.message for each in warnings)
    assert bool(warnings) == (on != CUBE)
    np.testing.assert_array_equal(z, x[:, 0].astype(int) @ x[:, 1].swapaxes(1, 2) + np.arange(16))


def test_a_barrier_on_mte1_serves_for_a_fill_with_a_warning():
    (warning,) = launch([step("fill_and_load", "float16", A, L1, True)], None).warnings
    assert "Fill of L1 runs on MTE2" in warning.message
    assert "race" in fault_of([step("fill_and_load", "float16", A, L1, False)])


def test_a_flag_that_one_vector_core_ignores_is_a_warning():
    (warning,) = launch([step("set"), step("wait", on=FIRST)], None, soc="950").warnings
    assert "only some of its vector cores" in warning.message
    assert "left raised" in fault_of([step("set")], soc="950")


def test_a_vector_core_skips_the_cubes_calls():
    (warning,) = launch([step("mmad", "float16", C, C, 16, 16, 16, on=FIRST)], None).warnings
    assert warning.message == "a vector core has no cube, so it skips Mmad"


@pytest.mark.parametrize(
    ("soc", "wrong", "message"),
    [
        ("910b", step("load", "float16", A, L1, 0, 256, 1), "repeat count of LoadData is 256"),
        ("910b", step("load", "float16", (1, 32), L1, 0, 1, 1), "32 B into a 512 B block"),
        ("910b", step("load", "float32", A, L1, 0, 1, 1, 0, True), "use LoadDataWithTranspose"),
        ("910b", step("load", "float16", A, L1, 0, 129, 1), "L0A has 65,536 B"),
        ("910b", step("load_matrix", "float16", A, L1), "chips that have it: ascend950"),
        ("950", step("load_matrix", "int8", A, L1, 0, 0, 1, 1, 1, 1, True), "multiple of 2"),
        ("910b", image(A, L1, "float16", 2, 2, 16, 1, 16, 0, 0, 1, 1, 3), "does not fit"),
        ("910b", image(A, L1, "float16", 2, 2, 32, 4, 16, 8), "inside a fractal"),
        ("950", step("fill", "float16", A, A, 1, 1), "can fill L1, but not L0A"),
        ("950", step("mmad", "int4", C, C, 16, 16, 64), "chips that have it: ascend910b"),
        ("950", step("mmad_sparse", "int8", C, C, 16, 16, 64), "has no sparse products"),
        ("950", step("mmad_mx", "float4", C, C, 16, 16, 32), "multiples of 64"),
        ("910b", step("mmad", "float16", C, C, 16, 16, 4096), "k of mmad is 4,096"),
        ("910b", step("store", "float16", Z, C, 16, 16, 16, 16, 0, 0, 0, 1), "set quantPre"),
        ("910b", step("store_nz", "int8", Z, C, 16, 16, 16, 16, 0, VREQ8), "a tensor of scales"),
        ("910b", step("store", "float32", Z, C, 16, 16, 16, 0, 0, 0, 0, 1), "must not be 0"),
        ("910b", step("store", "float32", Z, C, 16, 16, 16, 16, 0, 0, 0, 1, 0, 0, 3), "unit flag"),
        ("910b", step("set_paired"), "no cross-core mode 4"),
        ("910b", step("copy_local", "float16", L1, UB, 16, on=FIRST), "npusim lacks"),
    ],
)
def test_what_the_chip_cannot_do_is_refused(soc, wrong, message):
    assert message in fault_of([wrong], soc=soc)
