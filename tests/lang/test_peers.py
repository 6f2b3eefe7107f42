"""The 950's direct paths between a cube core and its vector cores."""

import numpy as np
import pytest

import npusim
from npusim import KernelError, TensorSpec

RNG = np.random.default_rng(0)
X, W = RNG.integers(-5, 6, (2, 32, 32)).astype(np.float16)


@npusim.kernel(kind="mix")
def doubled_product(core, x, w, y, *, waits=True):
    """The first vector core doubles x for the cube, and each takes half of the product."""
    if core.has_vector:
        half, ub = core.buffer("half", (16, 32), "float32"), core.buffer("x", x.shape, x.dtype)
        if core.index == 0:
            core.copy(ub, x)
            core.barrier()
            core.muls(ub, ub, 2)
            core.barrier()
            core.copy(core.peer_buffer("a1", x.shape, x.dtype, at=0), ub)
            core.cross_core_set_flag(0, "MTE3", mode=4)
        if waits:
            core.cross_core_wait_flag(1)
        core.copy(y[16 * core.index :][:16], half)
        if not waits:
            core.cross_core_wait_flag(1)
        return
    a1, b1, a, b = (
        core.buffer(name, x.shape, x.dtype, name) for name in ("L1", "L1", "L0A", "L0B")
    )
    c = core.buffer("c", y.shape, y.dtype, "L0C")
    core.copy(b1, w)
    core.cross_core_wait_flag(0)
    core.barrier()
    core.copy(a, a1)
    core.copy(b, b1)
    core.barrier()
    core.mmad(c, a, b)
    core.barrier()
    for peer in range(2):
        half = core.peer_buffer("half", (16, 32), "float32", at=0, peer=peer)
        core.fixpipe(half, c[16 * peer :][:16])
    core.cross_core_set_flag(1, "FIX")


def test_nothing_goes_through_gm_between_the_cores():
    y = np.zeros((32, 32), np.float32)
    run = npusim.launch(doubled_product, [X, W, y], soc="950", cores=1)
    np.testing.assert_array_equal(y, 2 * X.astype(int) @ W.astype(int))
    specs = [TensorSpec(each.shape, each.dtype) for each in (X, W, y)]
    assert npusim.launch(doubled_product, specs, soc="950", cores=1).cycles == run.cycles


def test_reading_before_the_flag_races_with_the_other_core():
    with pytest.raises(KernelError) as caught:
        npusim.launch(
            doubled_product,
            [X, W, np.zeros((32, 32), np.float32)],
            soc="950",
            cores=1,
            params={"waits": False},
        )
    assert any(each.kind == "race" and each.buffer == "half" for each in caught.value.findings)


def test_the_910b_has_no_such_path():
    with pytest.raises(KernelError, match="no copy from UB to L1"):
        npusim.launch(doubled_product, [X, W, np.zeros((32, 32), np.float32)], soc="910b", cores=1)


@pytest.mark.parametrize(
    ("kind", "call", "message"),
    [
        ("cube", lambda core, x, theirs: theirs(), "takes a mixed kernel"),
        ("mix", lambda core, x, theirs: theirs(peer=2), "has no peer 2"),
        ("mix", lambda core, x, theirs: core.copy(theirs(), x), "reaches a peer"),
        ("mix", lambda core, x, theirs: core.copy(x, theirs()), "only to write"),
        ("mix", lambda core, x, theirs: core.duplicate(theirs(), 1), "only a copy can write"),
    ],
)
def test_only_those_copies_reach_a_peer(kind, call, message):
    @npusim.kernel(kind=kind)
    def body(core, x):
        if core.has_cube:
            call(core, x, lambda **which: core.peer_buffer("t", x.shape, x.dtype, 0, **which))

    with pytest.raises(KernelError, match=message):
        npusim.launch(body, [X.copy()], soc="950", cores=1)
