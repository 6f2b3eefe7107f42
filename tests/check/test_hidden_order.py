"""Order, and the lack of it, where the race check takes a short cut."""

import numpy as np
import pytest
from support import lines_of, on_one_core


def hand_over(core, event):
    core.set_flag(event, 0)
    core.wait_flag(event, 0)


@pytest.mark.parametrize("ordered", [True, False])
def test_a_wide_table_that_is_read_again_after_a_refill_is_checked_again(ordered):
    def body(core, x):
        table, out = (core.buffer(name, x.shape, x.dtype) for name in ("table", "out"))
        for row in range(len(x)):
            core.copy(table[row], x[row])
        hand_over(core, "MTE2_V")
        core.abs(out, table)
        hand_over(core, "V_MTE2")
        core.copy(table[5], x[0])
        if ordered:
            hand_over(core, "MTE2_V")
        core.relu(out, table)

    run = on_one_core(body, [np.ones((40, 64), "float32")], check="warn")
    race = ["core.copy(table[5], x[0])", "core.relu(out, table)"]
    assert [sorted(lines_of(each)) for each in run.findings] == ([] if ordered else [race])


@pytest.mark.parametrize("cubes_meet", [True, False])
def test_order_passes_through_cores_that_never_touch_the_data(cubes_meet):
    """Vector core 0 tells its cube core, which tells the other, which tells vector core 2."""

    def body(core, x):
        if core.has_cube:
            core.cross_core_wait_flag(0)
            if cubes_meet:
                core.cross_core_set_flag(1, "FIX", mode=0)
                core.cross_core_wait_flag(1)
            core.cross_core_set_flag(2, "FIX")
            return
        local = core.buffer("local", x.shape, x.dtype)
        if core.index == 0:
            core.duplicate(local, 1)
            hand_over(core, "V_MTE3")
            core.copy(x, local)
        core.cross_core_set_flag(0, "MTE3")
        core.cross_core_wait_flag(2)
        if core.index == 2:
            core.copy(local, x)

    run = on_one_core(body, [np.zeros(64, "float32")], kind="mix", cores=2, check="warn")
    race = ["core.copy(local, x)", "core.copy(x, local)"]
    assert [sorted(lines_of(each)) for each in run.findings] == ([] if cubes_meet else [race])


@pytest.mark.parametrize(
    ("updates", "message"),
    [
        (("add", "ADD", "add"), None),
        (("max", "max", "max"), None),
        (("max", "add", "add"), "atomic add after atomic max on 'y' in GM, elements 0 to 7"),
        (("min", "min", "max"), "atomic max after atomic min on 'y' in GM, elements 0 to 7"),
    ],
)
def test_atomic_updates_race_only_with_those_of_another_kind(updates, message):
    def body(core, y):
        t = core.buffer("t", 8, y.dtype)
        core.duplicate(t, 5)
        core.barrier()
        core.copy(y, t, atomic=updates[core.index])

    run = on_one_core(body, [np.zeros(8, "float32")], cores=3, check="warn")
    assert [each.message for each in run.findings] == ([message] if message else [])


def test_an_atomic_max_is_not_hidden_by_a_later_add_of_its_pipe():
    def body(core, y):
        t = core.buffer("t", 8, y.dtype)
        core.duplicate(t, 5)
        core.barrier()
        if core.index == 0:
            core.copy(y, t, atomic="max")
            core.barrier("MTE3")
        core.copy(y, t, atomic="add")

    run = on_one_core(body, [np.zeros(8, "float32")], cores=2, check="warn")
    assert [each.cores for each in run.findings] == [("vector core 0", "vector core 1")]
