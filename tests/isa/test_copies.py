import ml_dtypes
import numpy as np
import pytest
from support import fault_of, on_one_core

from npusim import TensorSpec

X = np.arange(1, 61, dtype=np.float32).reshape(6, 10)


def test_pad_fills_the_rest_of_each_rows_last_block():
    def body(core, x, y):
        t = core.buffer("t", (2, 16), x.dtype)
        core.duplicate(t, 0)
        core.barrier()
        core.copy(t[:, :3], x[1:3, 4:7], pad=-1)
        core.barrier()
        core.copy(y, t)

    y = np.ones((2, 16), np.float32)
    on_one_core(body, [X, y])
    assert y.tolist() == [[*row, *[-1] * 5, *[0] * 8] for row in ([15, 16, 17], [25, 26, 27])]


def test_global_memory_gets_exact_bytes():
    def body(core, y):
        t = core.buffer("t", (2, 3), "uint8")
        core.copy(t, y[:2, :3])
        core.barrier()
        core.copy(y[2:4, 1:4], t)

    y = np.arange(25, dtype=np.uint8).reshape(5, 5)
    wanted = y.copy()
    wanted[2:4, 1:4] = y[:2, :3]
    on_one_core(body, [y])
    np.testing.assert_array_equal(y, wanted)


def through_ub(core, x, y, *, view):
    t = core.buffer("t", y.shape, y.dtype)
    core.copy(t, view(x))
    core.barrier()
    core.copy(y, t)


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[:, ::3], lambda x: x[:, 4]])
def test_only_the_950_loads_element_by_element(view):
    y = np.zeros_like(view(X))
    on_one_core(through_ub, [X, y], "950", params={"view": view})
    np.testing.assert_array_equal(y, view(X))
    assert fault_of(through_ub, [X, y], params={"view": view}).kind == "alignment"


@pytest.mark.parametrize(
    ("memory", "shape", "view", "instructions"),
    [
        ("UB", (4095, 32), lambda x: x[:, :16], 1),
        ("UB", (4096, 32), lambda x: x[:, :16], 2),  # The burst count has 12 bits.
        ("UB", (3, 5, 32), lambda x: x[:, :4, :16], 3),
        ("UB", (16,), lambda x: x.broadcast_to((7, 16)), 7),  # A gap cannot be negative.
        ("L1", (9, 65_535), lambda x: x[:, :16], 1),
        ("L1", (9, 65_536), lambda x: x[:, :16], 9),  # The pitch has 16 bits.
    ],
)
def test_copies_split_where_a_field_would_overflow(memory, shape, view, instructions):
    def body(core, x):
        core.copy(core.buffer("t", view(x).shape, x.dtype, memory), view(x))

    kind = "vector" if memory == "UB" else "cube"
    run = on_one_core(body, [TensorSpec(shape, "float16")], kind=kind)
    assert [each.count for each in run.trace.header.operations] == [instructions]


def update(core, y, *, how):
    t = core.buffer("t", 4, y.dtype)
    core.duplicate(t, core.index + 1)
    core.barrier()
    core.copy(y, t, atomic=how)


@pytest.mark.parametrize(("how", "wanted"), [("add", 12), ("max", 4), ("min", 1)])
def test_atomic_stores(how, wanted):
    y = np.full(4, 2, np.int32)
    on_one_core(update, [y], cores=4, params={"how": how})
    assert y.tolist() == [wanted] * 4
    assert "no atomic stores" in fault_of(update, [y], soc="kirin", params={"how": how}).message


def product(core, a, b, c, *, accumulator="float32", relu=False, passes=1):
    """c = a @ b.T, a given number of times over."""
    a1, b1 = (core.buffer(t.name + "1", t.shape, t.dtype, "L1") for t in (a, b))
    a2 = core.buffer("a2", a.shape, a.dtype, "L0A")
    b2 = core.buffer("b2", b.T.shape, b.dtype, "L0B")
    c1 = core.buffer("c1", c.shape, accumulator, "L0C")
    core.copy(a1, a)
    core.copy(b1, b)
    core.barrier()
    core.copy(a2, a1)
    core.copy(b2, b1.T)
    for at in range(passes):
        core.barrier()
        core.mmad(c1, a2, b2, accumulate=at > 0)
    core.barrier()
    core.fixpipe(c, c1, relu=relu)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_mmad_accumulates_and_fixpipe_casts(dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (17, 21)), rng.integers(-9, 9, (33, 21))
    c = np.zeros((17, 33), dtype)
    arrays = [a.astype(dtype), b.astype(dtype), c]
    on_one_core(product, arrays, kind="cube", params={"relu": True, "passes": 3})
    np.testing.assert_array_equal(c, np.maximum(3 * a @ b.T, 0).astype(dtype))


@pytest.mark.parametrize(
    ("soc", "accumulator", "wanted"), [("910b", "float32", 2050), ("kirin", "float16", 2048)]
)
def test_kirin_accumulates_in_float16(soc, accumulator, wanted):
    a, c = np.zeros((1, 48), np.float16), np.zeros((1, 1), np.float16)
    a[0, ::16] = 2048, 1, 1
    params = {"accumulator": accumulator}
    on_one_core(product, [a, np.ones_like(a), c], soc, kind="cube", params=params)
    assert c == wanted


@pytest.mark.parametrize(("soc", "slowdown"), [("910b", 4), ("950", 16)])
def test_cube_rates(soc, slowdown):
    def mmad_cycles(dtype):
        tensors = [TensorSpec(shape, dtype) for shape in ((33, 64), (48, 64), (33, 48))]
        operations = on_one_core(product, tensors, soc, kind="cube").trace.header.operations
        return next(op.cycles - op.startup_cycles for op in operations if op.name == "mmad")

    assert mmad_cycles("float16") == 3 * 3 * 4  # Whole fractals of 16 cubed, one a cycle.
    assert mmad_cycles("float32") == 3 * 3 * 4 * slowdown


@pytest.mark.parametrize(
    ("soc", "kind", "dtype", "message"),
    [
        ("kirin", "cube", "float32", "takes float16, int8, but not float32"),
        ("kirin", "cube", "float16", "accumulates float16 products in float16"),
        ("kirin", "cube", "bfloat16", "KirinX90 has no bfloat16"),
        ("910b", "vector", "float16", "a vector core has no L1"),
    ],
)
def test_what_a_cube_lacks(soc, kind, dtype, message):
    finding = fault_of(product, [TensorSpec((16, 16), dtype)] * 3, soc=soc, kind=kind)
    assert (finding.kind, message in finding.message) == ("unsupported", True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda core, x, l1, l0: core.copy(l0, x), "has no copy from GM to L0A"),
        (lambda core, x, l1, l0: core.copy(x, x), "has no copy from GM to GM"),
        (lambda core, x, l1, l0: core.copy(l1[:, :16], x[:, ::2]), "needs contiguous rows"),
        (lambda core, x, l1, l0: core.copy(l0[:16], l1[8:24]), "row 8, column 0, inside a fractal"),
        (lambda core, x, l1, l0: l1.reshape(-1), "must keep the length of its rows"),
        (lambda core, x, l1, l0: core.get(l1, 0), "reaches UB and GM"),
        (lambda core, x, l1, l0: core.buffer("big", (17, 1040), "float16", "L0B"), "66,560 B"),
    ],
)
def test_rules_of_the_cubes_memories(call, message):
    def body(core, x):
        call(core, x, *(core.buffer(name, x.shape, x.dtype, name) for name in ("L1", "L0A")))

    assert message in str(fault_of(body, [TensorSpec((32, 32), "float16")], soc="950", kind="cube"))
