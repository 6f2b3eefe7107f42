"""Without automatic sync, V after V and scalar accesses need flags like all else."""

import numpy as np
import pytest
from support import fault_of, on_one_core

X = np.ones(64, "float32")
CALLS = {
    "V": lambda core, x, t: core.duplicate(t, 1),
    "MTE2": lambda core, x, t: core.copy(t, x),
    "MTE3": lambda core, x, t: core.copy(x, t),
    "S": lambda core, x, t: core.set(t, 0, 1),
}


def one_after_another(first, second, between=lambda core: None):
    def body(core, x):
        t = core.buffer("t", x.shape, x.dtype)
        core.duplicate(t, 0)
        core.barrier()
        CALLS[first](core, x, t)
        between(core)
        CALLS[second](core, x, t)

    return body


@pytest.mark.parametrize("soc", ["910b", "950", "kirin"])
@pytest.mark.parametrize("event", ["V_S", "S_V", "MTE2_S", "S_MTE2", "MTE3_S", "S_MTE3"])
def test_a_scalar_access_needs_its_flag(event, soc):
    def flag(core):
        core.set_flag(event)
        core.wait_flag(event)

    pipes = event.split("_")
    on_one_core(one_after_another(*pipes), [X.copy()], soc)
    finding = fault_of(one_after_another(*pipes), [X.copy()], soc=soc, auto_sync=False)
    assert (finding.kind, f'"{event}"' in finding.fix) == ("race", True)
    for fix in (flag, lambda core: core.barrier()):
        on_one_core(one_after_another(*pipes, fix), [X.copy()], soc, auto_sync=False)


def test_vector_after_vector_needs_a_barrier_unless_the_chip_orders_it():
    body = one_after_another("V", "V")
    assert 'core.barrier("V")' in fault_of(body, [X], auto_sync=False).fix
    on_one_core(one_after_another("V", "V", lambda core: core.barrier("V")), [X], auto_sync=False)
    on_one_core(body, [X], "950", auto_sync=False)


def fused_steps(with_barrier):
    def body(core):
        t = core.buffer("t", 64, "float32")
        with core.fused():
            core.duplicate(t, 1)
            if with_barrier:
                core.barrier("V")
            core.abs(t, t)

    return body


def test_a_fused_block_needs_its_barriers_where_it_is_no_function():
    assert 'core.barrier("V")' in fault_of(fused_steps(False), auto_sync=False).fix
    assert on_one_core(fused_steps(True), auto_sync=False).findings == []


@pytest.mark.parametrize(("soc", "auto_sync"), [("950", False), ("950", True), ("910b", True)])
def test_a_fused_block_drops_a_barrier_that_it_does_not_need(soc, auto_sync):
    runs = [on_one_core(fused_steps(each), soc=soc, auto_sync=auto_sync) for each in (False, True)]
    assert runs[0].cycles == runs[1].cycles


def test_work_in_place_must_wait_for_an_earlier_read():
    def body(core):
        t, out = (core.buffer(name, 64, "float32") for name in ("t", "out"))
        core.abs(out, t)
        core.add(t, t, t)

    assert "write after read on 't'" in fault_of(body, auto_sync=False).message


def test_the_scalar_unit_still_orders_itself():
    on_one_core(one_after_another("S", "S"), [X], auto_sync=False)


def test_a_cube_core_has_no_automatic_sync_to_lose():
    def body(core, x):
        core.set(x, (0, 0), 2)
        core.copy(core.buffer("t", x.shape, x.dtype, "L1"), x)

    on_one_core(body, [np.ones((16, 16), "float16")], kind="cube", auto_sync=False)
