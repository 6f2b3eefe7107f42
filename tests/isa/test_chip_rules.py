"""What is legal on one chip and not on another, and what lands beyond the active lanes."""

import numpy as np
import pytest
from support import in_ub, on_one_core

from npusim import KernelError, TensorSpec


@pytest.mark.parametrize("name", ["shift_left", "shift_right"])
@pytest.mark.parametrize(
    ("soc", "dtype", "count"),
    [("910b", "int16", 17), ("910b", "uint32", 33), ("910b", "int32", -1), ("950", "int8", -1)],
)
def test_shift_counts_are_checked_at_every_use_and_without_values(name, soc, dtype, count):
    def body(core, x):
        t = core.buffer("t", 32, dtype)
        core.copy(t, x)
        core.barrier()
        for each in (8 * t.dtype.itemsize, count):
            getattr(core, name)(t, t, each)

    with pytest.raises(KernelError, match=f"bits, not {count}"):
        on_one_core(body, [TensorSpec(32, dtype)], soc)


@pytest.mark.parametrize(("rows", "width"), [(16, 3), (5, 1), (5000, 3), (7, 11)])
@pytest.mark.parametrize("atomic", [None, "add"])
def test_only_the_950_stores_rows_that_lie_packed(rows, width, atomic):
    def body(core, y):
        t = core.buffer("t", rows * width, "float32")
        core.create_vec_index(t, 0)
        core.barrier()
        core.copy(y[:, :width], t.reshape(rows, width), atomic=atomic)

    y = np.ones((rows, 13), np.float32)
    wanted = y.copy()
    wanted[:, :width] = np.arange(rows * width).reshape(rows, width) + bool(atomic)
    on_one_core(body, [y], "950")
    assert (y == wanted).all()
    with pytest.raises(KernelError, match="each burst starts on a new"):
        on_one_core(body, [y], "910b")


def test_a_compact_store_cannot_skip_in_ub():
    def body(core, y):
        core.copy(y, core.buffer("t", 48, "float32").reshape(16, 3)[:, :2])

    with pytest.raises(KernelError, match="each burst starts on a new"):
        on_one_core(body, [TensorSpec((16, 2), "float32")], "950")


def multiplied(core, x):
    panel = core.buffer("panel", x.shape, x.dtype, "L1")
    a, b = (core.buffer(memory, x.shape, x.dtype, memory) for memory in ("L0A", "L0B"))
    c = core.buffer("c", x.shape, "float32", "L0C")
    for dst, src in ((panel, x), (a, panel), (b, panel)):
        core.copy(dst, src)
        core.barrier()
    core.mmad(c, a, b)
    core.barrier()
    return c


def test_a_store_to_l1_must_narrow_on_910b():
    def store(soc, dtype):
        def body(core, x):
            core.fixpipe(core.buffer("back", x.shape, dtype, "L1"), multiplied(core, x))

        on_one_core(body, [TensorSpec((32, 32), "float16")], soc, "cube")

    store("910b", "bfloat16")
    store("950", "float32")
    with pytest.raises(KernelError, match="elements of at most 2 B"):
        store("910b", "float32")


def test_a_store_may_start_at_any_row_of_l0c():
    x = np.random.default_rng(0).integers(-4, 4, (32, 32)).astype(np.float16)
    y = np.zeros((27, 32), np.float32)
    on_one_core(lambda core, x, y: core.fixpipe(y, multiplied(core, x)[5:]), [x, y], kind="cube")
    assert (y == (x @ x)[5:]).all()


@pytest.mark.parametrize(("name", "filler"), [("sum", 0), ("max", -np.inf), ("min", np.inf)])
@pytest.mark.parametrize("blocks", [3, 11])
@pytest.mark.parametrize("soc", ["910b", "950"])
def test_the_950_fills_the_results_of_masked_blocks(soc, blocks, name, filler):
    x = np.arange(8 * blocks, dtype=np.float32)

    def body(core, out, t):
        core.duplicate(out, 7)
        getattr(core, f"block_reduce_{name}")(out[:blocks], t)

    wanted = getattr(x.reshape(-1, 8), name)(1).tolist() + [filler if soc == "950" else 7] * 5
    got = in_ub(body, TensorSpec(24, "float32"), x, soc=soc)
    assert got.tolist() == wanted + [7] * (24 - len(wanted))


def test_keeping_subnormals_costs_time_only_where_the_chip_flushes_them():
    def extra_cycles(soc):
        def cycles(subnormals):
            def body(core):
                t = core.buffer("t", 6400, "float32")
                core.exp(t, t, subnormals=subnormals)

            return on_one_core(body, soc=soc).cycles

        return cycles(True) - cycles(False)

    assert (extra_cycles("910b"), extra_cycles("950")) == (0, 100 * 4 // 2)


@pytest.mark.parametrize(("soc", "step"), [("910b", 1), ("950", 1), ("950", 2)])
def test_64_bit_elements_are_padded_only_with_zero(soc, step):
    def body(core, x):
        for pad in (0, 5):
            core.copy(core.buffer(f"t{pad}", 3, "int64"), x[::step], pad=pad)

    with pytest.raises(KernelError, match="only with 0, not with 5"):
        on_one_core(body, [np.ones(3 * step, np.int64)], soc)
