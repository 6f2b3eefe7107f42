"""Instructions in the chip's own form, against a lane-by-lane reading of their fields."""

import random

import numpy as np
import pytest
from support import fault_of, on_one_core

import npusim
from npusim.isa.machine import Copy, Filler, FractalLoad, Mmad, Operand, Switch, Vector
from npusim.isa.opcodes import build
from npusim.isa.views import Axis, Buffer
from npusim.soc import Memory

F16, F32, U8 = map(np.dtype, ("float16", "float32", "uint8"))
REGION = 8192  # Elements of float32 for each operand.
SOC = npusim.load_soc("910b")
UB = Buffer("ub", Memory.UB, 0, SOC.memories["UB"].bytes)


def issue(core, form, *scalars, address=0):
    core.barrier()
    stream = core._stream
    stream.execute(stream.recorder.add(build(core.soc, form)), core._caller(), address, scalars)
    core.barrier()


def at(tensor, *strides):
    return Operand(tensor._buffer, tensor.address, tensor.dtype, *strides)


def after(make_form, start, soc="950"):
    """UB's contents, once one instruction has run on `start`."""

    def body(core, memory):
        local = core.buffer("ub", memory.shape, memory.dtype)
        core.copy(local, memory)
        issue(core, make_form(local))
        core.copy(memory, local)

    return on_one_core(body, [start.copy()], soc=soc).outputs[0]


def random_lanes(rng):
    """Repeats, mask and count, and the active (repeat, lane) pairs that they mean for float32."""
    if rng.random() < 0.3:
        count = rng.randint(1, 300)
        return (1, -1, count), [divmod(index, 64) for index in range(count)]
    patterns = [
        2 ** rng.randint(1, 64) - 1,
        rng.getrandbits(64) | 1,
        0x5555 << 7,
        0x0F * (2**64 // 255),
    ]
    repeats, mask = rng.randint(1, 5), rng.choice(patterns)
    return (repeats, mask, None), [
        (r, i) for r in range(repeats) for i in range(64) if mask >> i & 1
    ]


def place(strides, repeat, lane):
    block_stride, repeat_stride = strides
    return 8 * (repeat * repeat_stride + lane // 8 * block_stride) + lane % 8


@pytest.mark.parametrize("seed", range(60))
def test_masks_and_strides_choose_the_lanes(seed):
    rng = random.Random(seed)
    fields, active = random_lanes(rng)
    strides = [(rng.choice([1, 1, 2, 5]), rng.choice([8, 8, 40, 41, 0]))]
    strides += [(rng.choice([0, 1, 1, 3]), rng.choice([0, 1, 8, 8, 17])) for _ in "ab"]
    start = np.arange(3 * REGION, dtype=F32).reshape(3, REGION) ** 0.5
    expected = start.copy()
    for repeat, lane in active:
        dst, a, b = (place(each, repeat, lane) for each in strides)
        expected[0, dst] = start[1, a] - start[2, b]

    def form(ub):
        return Vector("sub", tuple(at(ub[i], *strides[i]) for i in range(3)), *fields)

    np.testing.assert_array_equal(after(form, start), expected)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(("opcode", "group"), [("whole_reduce_max", 64), ("reduce_max", 10**6)])
def test_reductions_take_the_active_lanes(opcode, group, seed):
    rng = random.Random(seed)
    fields, active = random_lanes(rng)
    strides, step = (rng.choice([1, 2]), rng.choice([8, 3, 20])), rng.choice([1, 3]) * (group == 64)
    start = np.random.default_rng(seed).normal(-9, 1, (2, REGION)).astype(F32)
    expected, results = start.copy(), {}
    for repeat, lane in active:
        results.setdefault(repeat * step, []).append(start[1, place(strides, repeat, lane)])
    for index, values in results.items():
        expected[0, index] = max(values)

    def form(ub):
        return Vector(opcode, (at(ub[0], 1, step), at(ub[1], *strides)), *fields)

    np.testing.assert_array_equal(after(form, start), expected)


@pytest.mark.parametrize("seed", range(20))
def test_select_takes_a_bit_for_each_lane_of_each_repeat(seed):
    rng = random.Random(seed)
    (fields, active), advances = random_lanes(rng), rng.choice([0, 8])
    start = np.random.default_rng(seed).normal(size=(4, REGION)).astype(F32)
    bits, expected = np.unpackbits(start[1].view(U8), bitorder="little"), start.copy()
    for repeat, lane in active:
        source = 2 if bits[64 * repeat * bool(advances) + lane] else 3
        expected[0, place((2, 16), repeat, lane)] = start[source, place((1, 9), repeat, lane)]

    def form(ub):
        operands = (
            at(ub[0], 2, 16),
            at(ub[1].view(U8), 1, advances),
            at(ub[2], 1, 9),
            at(ub[3], 1, 9),
        )
        return Vector("select", operands, *fields)

    np.testing.assert_array_equal(after(form, start), expected)


def test_a_destination_that_stands_still_accumulates():
    start = np.arange(5 * 64, dtype=F32).reshape(5, 64)
    got = after(lambda ub: Vector("add", (at(ub, 1, 0), at(ub[1]), at(ub, 1, 0)), 4), start)
    np.testing.assert_array_equal(got[0], start.sum(axis=0))


def add(repeats=1, mask=-1, dst=0, src=65536, strides=(), **fields):
    sources = [Operand(UB, src + at, F16, *strides) for at in (0, 32768 + 256)]
    return build(
        SOC, Vector("add", (Operand(UB, dst, F16, *strides), *sources), repeats, mask, **fields)
    )


def test_a_narrow_mask_pays_for_every_repeat():
    narrow, packed = add(64, 2**16 - 1, strides=(1, 1)), add(8)
    assert (narrow.repeats, packed.repeats) == (64, 8)
    assert narrow.accesses[0].footprint == packed.accesses[0].footprint
    assert narrow.cycles - narrow.startup_cycles >= 64 * SOC.vector.ops["add"].repeat_cycles


def test_no_repeats_or_no_lanes_is_no_instruction():
    assert add(0) is add(3, 0) is add(count=0) is None


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: add(256), "range", "repeat count of add is 256"),
        (lambda: add(2, strides=(1, 256)), "range", "repeat stride of add is 256"),
        (lambda: add(2, dst=UB.nbytes - 256), "range", "but UB has"),
        (lambda: add(dst=-32), "range", "bytes -32 to"),
        (lambda: add(dst=16), "alignment", "16 B into"),
        (lambda: add(2, dst=65536 + 256), "overlap", "overlaps its source"),
        (lambda: add(dst=65536 + 32), "overlap", "overlaps its source"),
    ],
)
def test_fields_and_bounds_are_checked(make, kind, words):
    with pytest.raises(npusim.KernelError, match=words) as caught:
        make()
    assert caught.value.findings[0].kind == kind


def test_bursts_have_gaps_and_padding():
    def body(core, x, y):
        t = core.buffer("t", 48, "float32")
        core.duplicate(t, 0)
        issue(core, Copy(at(t), at(x), 12, 2, 64, 4, 8, 4, Filler.SCALAR), -1, address=x.address)
        core.copy(y, t)

    got = on_one_core(body, [np.arange(1, 9, dtype=F32), np.zeros(48, F32)]).outputs[0]
    pad, gap = [-1, -1], [0] * 16
    assert got.tolist() == [*pad, 1, 2, 3, -1, *pad, *gap, *pad, 5, 6, 7, -1, *pad, *gap]


def test_a_burst_count_has_twelve_bits():
    gm = Operand(Buffer("x", Memory.GM, 0, 2**20), 0, F16)
    with pytest.raises(npusim.KernelError, match="burst count of copy is 4,096"):
        build(SOC, Copy(Operand(UB, 0, F16), gm, 32, 4096))


def fractals(matrix):
    """[row of fractals, column of fractals, row, column]"""
    rows, columns = matrix.shape
    return matrix.reshape(rows // 16, 16, columns // 16, 16).swapaxes(1, 2)


def test_l1_holds_a_matrix_column_of_fractals_by_column():
    def body(core, x, y):
        t = core.buffer("t", x.shape, x.dtype, "L1")
        core.copy(t, x)
        issue(core, Copy(at(y), at(t), y.nbytes), address=y.address)

    x = np.arange(32 * 48, dtype=F16).reshape(32, 48)
    got = on_one_core(body, [x, np.zeros(x.size, F16)], kind="cube").outputs[0]
    np.testing.assert_array_equal(got, fractals(x).swapaxes(0, 1).ravel())


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize("reorders_a", [True, False])
def test_a_wrong_load_gives_the_chips_wrong_product(soc, reorders_a):
    """L1 is Nz. So is L0A on the 950, but on the 910B a load must reorder fractals into Zz."""

    def body(core, x, w, y):
        a1, b1 = (core.buffer(name, (32, 32), "float16", "L1") for name in ("a1", "b1"))
        a, b = core.buffer("a", (32, 32), F16, "L0A"), core.buffer("b", (32, 32), F16, "L0B")
        c = core.buffer("c", (32, 32), F32, "L0C")
        core.copy(a1, x)
        core.copy(b1, w)
        for row in range(2):
            stride, first = (2, row) if reorders_a else (1, 2 * row)
            to, source = at(a)._replace(address=1024 * row), at(a1)._replace(address=512 * first)
            issue(core, FractalLoad(to, source, (Axis(2, (1, stride)),)))
            source = at(b1)._replace(address=b1.address + 512 * row)
            to = at(b)._replace(address=1024 * row)
            issue(core, FractalLoad(to, source, (Axis(2, (1, 2)),), square=(1, 1)))
        issue(core, Mmad(at(c), at(a), at(b), 32, 32, 32))
        core.fixpipe(y, c)

    x, w = np.random.default_rng(0).integers(-4, 4, (2, 32, 32)).astype(F16)
    got = on_one_core(body, [x, w, np.zeros((32, 32), F32)], soc, "cube").outputs[0]
    if reorders_a != (soc == "910b"):
        x = fractals(x).swapaxes(0, 1).swapaxes(1, 2).reshape(32, 32)
    np.testing.assert_array_equal(got, x.astype(F32) @ w.astype(F32))


def test_a_load_of_fractals_is_charged_its_own_bytes():
    l1, l0 = (Operand(Buffer("t", Memory(name), 0, 8192), 0, F16) for name in ("L1", "L0A"))
    assert build(SOC, FractalLoad(l0, l1, (Axis(16, (1, 1)),))).transfer.charged_bytes == 8192


def test_loops_stand_for_several_instructions():
    looped = add(2, loops=(Axis(3, (1024, 512, 0)),))
    assert (looped.count, looped.repeats) == (3, 6)
    assert looped.issue_cycles == 3 * SOC.scalar.issue_cycles


def test_the_padding_of_a_product_is_undefined():
    def body(core, x, y):
        staged = core.buffer("staged", (16, 16), F16, "L1")
        a, b = core.buffer("a", (16, 16), F16, "L0A"), core.buffer("b", (16, 16), F16, "L0B")
        c = core.buffer("c", (16, 16), F32, "L0C")
        steps = [(core.copy, staged, x), (core.copy, a, staged), (core.copy, b, staged)]
        steps += [(core.mmad, c, a, b), (core.mmad, c[:5], a[:5], b), (core.fixpipe, y, c)]
        for call, *operands in steps:
            call(*operands)
            core.barrier()

    finding = fault_of(body, [np.ones((16, 16), F16), np.zeros((16, 16), F32)], kind="cube")
    assert (finding.kind, finding.elements) == ("undefined", (80, 255))


@pytest.mark.parametrize(("soc", "idle"), [("910b", None), ("950", 0)])
@pytest.mark.parametrize(("name", "group"), [("block_reduce_sum", 8), ("pair_reduce_sum", 2)])
def test_groups_that_a_mask_leaves_out(name, group, soc, idle):
    mask, results = 0x00FF_0100_0300, 64 // group
    start = np.arange(256, dtype=F32)
    expected = start.copy()
    for repeat, result in np.ndindex(2, results):
        lanes = [lane for lane in range(result * group, (result + 1) * group) if mask >> lane & 1]
        if lanes or idle is not None:
            expected[repeat * results + result] = sum(128 + 64 * repeat + lane for lane in lanes)
    got = after(lambda t: Vector(name, (at(t, 1, results), at(t[128:])), 2, mask), start, soc)
    assert got.tolist() == expected.tolist()


def test_the_910b_sums_repeats_as_a_tree_unless_it_is_given_a_count():
    start = np.zeros(17 * 128, F16)
    start[128::128] = [2048] + [1] * 15

    def total(**extent):
        return after(
            lambda t: Vector("reduce_sum", (at(t, 1, 0), at(t[128:])), **extent), start, "910b"
        )[0]

    assert (total(repeats=16), total(count=2048)) == (2062, 2048)


@pytest.mark.parametrize(("soc", "wanted"), [("910b", 0), ("950", 24496)])
def test_the_saturation_flag_holds_at_each_rounding(soc, wanted):
    """300 * 300 - 65504, where the product alone is too large for float16."""
    start = np.repeat(np.float16([-65504, 300]), 128)

    def form(t):
        return Vector("mul_add_dst", (at(t), at(t[128:]), at(t[128:])), options=(Switch.SATURATE,))

    assert after(form, start, soc)[0] == wanted


def test_a_compact_load_pads_only_its_last_burst():
    def body(core, y, x):
        t = core.buffer("t", 16, "float32")
        form = Copy(at(t), at(x), 12, 3, src_gap_bytes=4, filler=Filler.SCALAR, compact=True)
        issue(core, form, np.float32(-1), address=x.address)
        core.copy(y, t)

    y = np.zeros(16, F32)
    on_one_core(body, [y, np.arange(12, dtype=F32)], "950")
    assert y.tolist() == [0, 1, 2, 4, 5, 6, 8, 9, 10] + [-1] * 7


def test_instructions_with_two_results():
    start = np.zeros((4, 8), np.int32)
    start[2:, :2] = [[2**30, -3], [12, 5]]

    def results(name):
        return after(lambda t: Vector(name, tuple(map(at, t)), count=2), start)[:2, :2].tolist()

    assert results("mull") == [[0, -15], [3, -1]]
    assert results("interleave") == [[2**30, 12], [-3, 5]]


@pytest.mark.parametrize(("name", "wanted"), [("sum", 14), ("max", 0)])
def test_a_nan_in_a_saturated_reduction(name, wanted):
    start = np.float16([1] * 31 + [np.nan])

    def form(t):
        return Vector(
            f"block_reduce_{name}", (at(t), at(t[16:])), count=16, options=(Switch.SATURATE,)
        )

    assert after(form, start, "910b")[0] == wanted
