import numpy as np
import pytest
from support import FAMILIES, fault_of, lines_of, on_one_core

import npusim
from npusim import TensorSpec, Workspace


def test_buffers_are_real_bytes_at_real_addresses():
    seen = []

    def body(core, x):
        first, rows = core.buffer("first", 3, "uint8"), core.buffer("rows", (2, 9), "float32")
        alias = core.buffer("alias", 8, "uint32", at=96)
        core.duplicate(rows, 1.0)
        seen.extend([x.address, first.address, rows.address, rows.strides, core.get(alias, 0)])

    on_one_core(lambda core, _, x: body(core, x), [TensorSpec(1, "int8")] * 2)
    assert seen == [512, 0, 32, (64, 4), 0x3F800000]
    assert seen[-1].dtype == np.uint32


def test_scalar_access_synchronises_itself():
    def body(core, x, y):
        t = core.buffer("t", 8, x.dtype)
        core.copy(t, x)
        core.set(t, 0, core.get(t, 7) * 2)
        core.adds(t, t, 1)
        core.set(y, (1, 0), core.get(t, 0))

    y = np.zeros((2, 2), np.int32)
    on_one_core(body, [np.arange(8, dtype=np.int32), y])
    assert y.tolist() == [[0, 0], [15, 0]]


def steered(core, count, x, y):
    t = core.buffer("t", 8, x.dtype)
    steps = core.buffer("steps", 1, count.dtype)
    core.copy(t, x)
    core.copy(steps, count)
    for _ in range(core.get(steps, 0)):
        core.muls(t, t, np.sqrt(-core.get(t, 1) + 13).astype(np.float32))
    core.barrier()
    core.copy(y, t)


def test_small_arrays_steer_a_timing_only_run():
    x, y, spec = np.full(8, 4, np.float32), np.zeros(8, np.float32), TensorSpec(8, "float32")
    with_values = on_one_core(steered, [np.int32([2]), x, y])
    timed = on_one_core(steered, [np.int32([2]), spec, spec])
    assert y.tolist() == [12] * 8
    assert timed.cycles == with_values.cycles
    assert timed.outputs == [spec]


def test_branching_on_unknown_data_is_an_error():
    finding = fault_of(steered, [TensorSpec(1, "int32"), *[TensorSpec(8, "float32")] * 2])
    assert finding.kind == "unknown-value"
    assert lines_of(finding) == ["for _ in range(core.get(steps, 0)):"]


def test_cores_meet_at_sync_all():
    def body(core, total, partial):
        t = core.buffer("t", 8 * core.count, "float32")
        core.duplicate(t[:8], core.index + 1)
        core.barrier()
        core.copy(partial[8 * core.index :][:8], t[:8])
        core.sync_all()
        if core.index == 0:
            core.copy(t, partial)
            core.barrier()
            core.reduce_sum(t[:1], t)
            core.set(total, 0, core.get(t, 0))

    total = np.zeros(1, np.float32)
    run = on_one_core(body, [total, Workspace(40, "float32")], cores=5)
    assert total == 8 * 15
    assert [each is total for each in run.outputs] == [True]


@npusim.kernel(kind="mix")
def doubled_square(core, x, y, square):
    """The cube squares a matrix, and its vector cores double the result."""
    if core.has_cube:
        l1, a, b = (core.buffer(at, x.shape, x.dtype, at) for at in ("L1", "L0A", "L0B"))
        c = core.buffer("c", x.shape, core.soc.cube.dtypes["float16"].accumulator, "L0C")
        core.copy(l1, x)
        core.barrier()
        core.copy(a, l1)
        core.copy(b, l1)
        core.barrier()
        core.mmad(c, a, b)
        core.barrier()
        core.fixpipe(square, c)
        core.cross_core_set_flag(0, "FIX")
    if core.has_vector:
        core.cross_core_wait_flag(0)
        for rows in core.tiles(16, 8):
            t = core.buffer("t", (8, 16), x.dtype)
            core.copy(t, square[rows])
            core.barrier()
            core.muls(t, t, 2)
            core.barrier()
            core.copy(y[rows], t)


@pytest.mark.parametrize("soc", FAMILIES)
def test_a_mixed_kernel_hands_over_through_workspace(soc):
    x = np.random.default_rng(0).integers(-3, 4, (16, 16))
    y = np.zeros((16, 16), np.float16)
    tensors = [x.astype(np.float16), y, Workspace((16, 16), "float16")]
    run = npusim.launch(doubled_square, tensors, soc=soc, cores=1)
    np.testing.assert_array_equal(y, 2 * x @ x)
    kinds = [core.kind for core in run.trace.header.cores]
    assert kinds == (["mix"] if soc == "kirin" else ["cube", "vector", "vector"])


def test_an_endless_kernel_stops_at_its_line(monkeypatch):
    def body(core):
        while True:
            core.scalar_ops(1)

    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "1000")
    finding = fault_of(body)
    assert (finding.kind, lines_of(finding)) == ("limit", ["core.scalar_ops(1)"])
    assert "NPUSIM_MAX_INSTRUCTIONS" in finding.fix


def test_a_kernels_own_exception_passes_through():
    def body(core):
        core.sync_all()
        raise ZeroDivisionError(core.index)

    with pytest.raises(ZeroDivisionError):
        on_one_core(body, cores=3)


def test_reset_hands_all_memory_and_flag_ids_to_the_next_phase():
    def body(core, x, y):
        for half in (slice(0, 7000), slice(7000, None)):
            # Four slots take all of this chip's ids, and nearly all of its UB.
            slots = core.queue("slots", 7000, x.dtype, 4, pipes="MTE2_MTE3")
            slots.store(y[half], slots.load(x[half]))
            core.reset()

    x, y = np.arange(14_000, dtype=np.float32), np.zeros(14_000, np.float32)
    on_one_core(body, [x, y], "kirin")
    np.testing.assert_array_equal(y, x)


def test_buffers_are_undefined_again_after_reset():
    def body(core, y):
        core.duplicate(core.buffer("before", 8, y.dtype), 1)
        core.reset()
        core.copy(y, core.buffer("after", 8, y.dtype))

    assert "undefined bytes reach 'y'" in fault_of(body, [np.zeros(8, np.float32)]).message


@pytest.mark.parametrize(
    ("vectors", "cores", "expected"), [(32, 24, 32), (32, 4, 8), (32, 10, 18), (64, 24, 64)]
)
def test_a_mixed_kernel_on_vector_cores_that_do_not_divide_evenly(vectors, cores, expected):
    counts = {}

    @npusim.kernel(kind="mix")
    def meet(core):
        counts[core.kind] = core.count
        core.cross_core_set_flag(0, "FIX" if core.has_cube else "MTE3")
        core.cross_core_wait_flag(0)
        core.sync_all()

    npusim.launch(meet, [], soc=npusim.load_soc("910b", {"cores.vector": vectors}), cores=cores)
    assert counts == {"cube": cores, "vector": expected}


def test_a_cube_without_a_vector_core_cannot_signal_one():
    soc = npusim.load_soc("910b", {"cores.vector": 8})
    signal = npusim.kernel(kind="mix")(lambda core: core.cross_core_set_flag(0, "MTE2"))
    with pytest.raises(npusim.KernelError, match="cube core 8 has no vector core beside it"):
        npusim.launch(signal, [], soc=soc)
