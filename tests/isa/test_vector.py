import math

import ml_dtypes
import numpy as np
import pytest
from support import fault_of, in_ub, lines_of, on_one_core

from npusim import TensorSpec, load_soc

RNG = np.random.default_rng(0)
A, B = (RNG.uniform(0.25, 4, (3, 75)).astype(np.float32) for _ in range(2))
I16, J16 = (RNG.integers(-200, 200, 150).astype(np.int16) for _ in range(2))


def each(function, *arrays):
    """Python's own arithmetic, rounded once to the arrays' dtype."""
    flat = [function(*values) for values in zip(*(a.ravel().tolist() for a in arrays), strict=True)]
    return np.array(flat).astype(arrays[0].dtype).reshape(arrays[0].shape)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("name", "meaning", "arity", "scalar"),
    [
        ("add", lambda a, b: a + b, 2, ()),
        ("sub", lambda a, b: a - b, 2, ()),
        ("mul", lambda a, b: a * b, 2, ()),
        ("div", lambda a, b: a / b, 2, ()),
        ("max", max, 2, ()),
        ("min", min, 2, ()),
        ("adds", lambda a: a + 1.5, 1, (1.5,)),
        ("subs", lambda a: a - 1.5, 1, (1.5,)),
        ("muls", lambda a: a * 1.5, 1, (1.5,)),
        ("divs", lambda a: a / 1.5, 1, (1.5,)),
        ("maxs", lambda a: max(a, 1.5), 1, (1.5,)),
        ("mins", lambda a: min(a, 1.5), 1, (1.5,)),
        ("exp", math.exp, 1, ()),
        ("ln", math.log, 1, ()),
        ("sqrt", math.sqrt, 1, ()),
        ("rsqrt", lambda a: a**-0.5, 1, ()),
        ("reciprocal", lambda a: 1 / a, 1, ()),
        ("neg", lambda a: -a, 1, ()),
    ],
)
def test_float_arithmetic_is_rounded_once(name, meaning, arity, scalar, dtype):
    arrays = [A.astype(dtype), B.astype(dtype)][:arity]
    got = in_ub(
        lambda core, *views: getattr(core, name)(*views, *scalar), arrays[0], *arrays, soc="950"
    )
    np.testing.assert_array_equal(got, each(meaning, *arrays))


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        (lambda core, out, a, b: core.and_(out, a, b), lambda a, b: a & b),
        (lambda core, out, a, b: core.or_(out, a, b), lambda a, b: a | b),
        (lambda core, out, a, b: core.xor(out, a, b), lambda a, b: a ^ b),
        (lambda core, out, a, b: core.not_(out, a), lambda a, b: ~a),
        (lambda core, out, a, b: core.abs(out, a), lambda a, b: abs(a)),
        (lambda core, out, a, b: core.mul(out, a, b), lambda a, b: a * b),  # It wraps.
        (lambda core, out, a, b: core.divs(out, a, 7), lambda a, b: int(a / 7)),
        (
            lambda core, out, a, b: core.shift_left(out, a, 9),
            lambda a, b: a << 9 & 0x7FFF | a & ~0x7FFF,
        ),
        (lambda core, out, a, b: core.shift_right(out, a, 3), lambda a, b: a >> 3),
        (
            lambda core, out, a, b: core.shift_right(out.view("uint16"), a.view("uint16"), 3),
            lambda a, b: a % 65536 >> 3,
        ),
    ],
)
def test_integer_instructions(body, meaning):
    np.testing.assert_array_equal(in_ub(body, I16, I16, J16, soc="950"), each(meaning, I16, J16))


@pytest.mark.parametrize(
    ("step", "wanted"),
    [
        (lambda core, d, a, b: core.axpy(d, a, 3), [-4, 8]),
        (lambda core, d, a, b: core.fused_mul_add(d, a, b), [1, 11]),
        (lambda core, d, a, b: core.mul_add_dst(d, a, b), [-8, 16]),
        (lambda core, d, a, b: core.relu(d, a), [0, 2]),
        (lambda core, d, a, b: core.leaky_relu(d, a, 0.25), [-0.5, 2]),
        (lambda core, d, a, b: core.create_vec_index(d, 4), [4, 5]),
        (lambda core, d, a, b: core.copy(d, b), [5, 7]),
    ],
)
def test_worked_values(step, wanted):
    def body(core, d, a, b):
        core.duplicate(d, 2)
        step(core, d, a, b)

    a, b = np.float32([-2, 2]), np.float32([5, 7])
    assert in_ub(body, a, a, b).tolist() == wanted


def test_bfloat16_adds_on_950():
    x = np.array([256, 258], ml_dtypes.bfloat16)
    got = in_ub(lambda core, out, a: core.adds(out, a, 1), x, x, soc="950")
    assert got.tolist() == [256, 260]  # Both are ties, and go to the even neighbour.


@pytest.mark.parametrize(
    ("mode", "bits"),
    [("LT", 0b0001), ("le", 0b0011), ("GT", 0b0100), ("GE", 0b0110), ("EQ", 0b10), ("NE", 0b1101)],
)
def test_compare_packs_bits_lowest_first(mode, bits):
    x = np.float32([0, 1, 2, math.nan] * 4)
    got = in_ub(
        lambda core, m, a: core.compare_scalar(m, a, 1, mode), TensorSpec(2, "uint8"), x, soc="950"
    )
    assert got.tolist() == [bits * 0x11] * 2


def test_select_by_rows_of_bits_and_with_a_scalar():
    def body(core, out, a, b):
        mask = core.buffer("mask", (3, 10), "uint8")
        core.compare(mask, a, b, "GT")
        core.select(out, mask, a, b)
        core.select(out, mask, out, -1)

    np.testing.assert_array_equal(in_ub(body, A, A, B), np.where(A > B, A, -1))


def test_sums_are_trees_that_round_at_each_level():
    x = np.zeros(128, np.float16)
    x[:4] = 2048, 1, 1, 1  # 2048 + 1 rounds to 2048, and 1 + 1 is then added whole.
    one = TensorSpec(1, "float16")
    assert in_ub(lambda core, out, a: core.whole_reduce_sum(out, a), one, x) == 2050


def test_a_long_sum_takes_its_repeats_one_after_another():
    x = np.zeros(512, np.float16)
    x[::128] = 2048, 1, 1, 1
    assert in_ub(lambda core, out, a: core.reduce_sum(out, a), TensorSpec(1, "float16"), x) == 2048


@pytest.mark.parametrize(
    ("name", "lanes", "function"),
    [
        ("reduce_sum", 999, sum),
        ("reduce_max", 999, max),
        ("reduce_min", 999, min),
        ("whole_reduce_max", 64, max),
        ("whole_reduce_sum", 64, sum),
        ("block_reduce_min", 8, min),
        ("block_reduce_sum", 8, sum),
        ("pair_reduce_sum", 2, sum),
    ],
)
def test_reductions_group_each_row(name, lanes, function):
    x = np.round(A * 8)
    wanted = [function(row[at : at + lanes]) for row in x.tolist() for at in range(0, 75, lanes)]
    result = TensorSpec(len(wanted), "float32")
    assert in_ub(lambda core, *views: getattr(core, name)(*views), result, x).tolist() == wanted


def test_brcb_and_a_broadcast_view_subtract_by_row():
    def body(core, out, x, column):
        blocks = core.buffer("blocks", (3, 8), "float32")
        core.brcb(blocks, column)
        core.sub(out.reshape(3, 9, 8), x.reshape(3, 9, 8), blocks[:, None])

    x, column = A[:, :72], B[:, 0]
    np.testing.assert_array_equal(in_ub(body, x, x, column), x - column[:, None])


def test_a_destination_that_stands_still_accumulates():
    def body(core, out, x):
        core.duplicate(out, 0)
        core.add(out.broadcast_to(x.shape), x, out)

    x = np.round(A[:, :64])
    np.testing.assert_array_equal(in_ub(body, x[0], x), x[0] + x[1] + x[2])


def test_gather_takes_byte_offsets():
    offsets = np.uint32([8, 0, 8, 296])
    got = in_ub(lambda core, *views: core.gather(*views), A[0, :4], A[0], offsets)
    np.testing.assert_array_equal(got, A[0, [2, 0, 2, 74]])


@pytest.mark.parametrize(("pattern", "kept"), [(2, slice(1, None, 2)), (5, slice(2, None, 4))])
def test_gather_mask(pattern, kept):
    got = in_ub(lambda core, out, x: core.gather_mask(out, x, pattern), I16[kept], I16)
    np.testing.assert_array_equal(got, I16[kept])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32"])
def test_transpose(dtype):
    x = RNG.integers(0, 200, (32, 64)).astype(dtype)
    np.testing.assert_array_equal(in_ub(lambda core, *views: core.transpose(*views), x.T, x), x.T)


def only_operation(body, soc="910b"):
    (operation,) = on_one_core(body, soc=soc, check="off").trace.header.operations
    return operation


@pytest.mark.parametrize(
    ("shape", "part", "instructions", "repeats"),
    [
        ((20_000,), np.s_[:], 1, 313),  # The counter mode has no limit.
        ((255, 72), np.s_[:, :64], 1, 255),
        ((256, 72), np.s_[:, :64], 2, 256),  # 256 does not fit the 8-bit repeat field.
        ((100, 136), np.s_[:, :130], 3, 300),  # One instruction for each column of repeats.
        ((3, 4096), np.s_[:, :64], 3, 3),  # The pitch does not fit the stride field.
        ((64, 8), np.s_[:, :5], 1, 8),  # Eight short rows to a repeat.
    ],
)
def test_shaped_calls_are_charged_as_the_chips_instructions(shape, part, instructions, repeats):
    operation = only_operation(
        lambda core: core.duplicate(core.buffer("t", shape, "float32")[part], 0)
    )
    soc = load_soc("910b")
    assert operation.count == instructions
    assert operation.issue_cycles == instructions * soc.scalar.issue_cycles
    startup_cycles = soc.vector.ops["duplicate"].startup_cycles  # Theirs overlap.
    assert operation.cycles - operation.conflict_cycles == startup_cycles + repeats


def test_an_empty_call_is_no_instruction():
    run = on_one_core(lambda core: core.duplicate(core.buffer("t", 8, "float32")[:0], 0))
    assert len(run.trace) == 0


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda core, f, h: core.neg(f, f), "unsupported", "Ascend910B1 has no neg instruction"),
        (lambda core, f, h: core.add(f, f, h), "operand", "needs one dtype"),
        (lambda core, f, h: core.add(f, f, 1.0), "operand", "scalar form, such as adds"),
        (lambda core, f, h: core.add(f[:8], f[:8], f[:9]), "operand", "needs equal shapes"),
        (lambda core, f, h: core.abs(f[::2], f[::2]), "alignment", "cannot address 'f'"),
        (lambda core, f, h: core.cast(f, h, "floor"), "unsupported", "has no mode floor"),
        (lambda core, f, h: core.cast(h, f, "nearest"), "operand", "not a rounding mode"),
        (lambda core, f, h: core.compare(h, f, f, "LT"), "operand", "cannot hold one bit"),
        (lambda core, f, h: core.adds(f.view("int32"), f.view("int32"), 0.5), "operand", "int32"),
        (lambda core, f, h: core.reduce_sum(f[:2], f), "operand", "has 1 results"),
        (lambda core, f, h: core.transpose(h.reshape(16, 8), h.reshape(8, 16)), "alignment", "16"),
    ],
)
def test_what_the_chip_cannot_do_names_the_line(call, kind, message):
    def body(core):
        call(core, core.buffer("f", 128, "float32"), core.buffer("h", 128, "float16"))

    finding = fault_of(body, check="off")
    assert finding.kind == kind
    assert message in str(finding)
    assert lines_of(finding)[0].startswith("(lambda core, f, h: core.")


def test_a_fused_function_holds_only_vector_calls():
    def body(core, x):
        t = core.buffer("t", 8, x.dtype)
        with core.fused():
            core.copy(t, x)

    assert lines_of(fault_of(body, [TensorSpec(8, "float32")])) == ["core.copy(t, x)"]
