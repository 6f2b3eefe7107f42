"""Bias, quantisation and unit flags in Python kernels."""

import numpy as np
import pytest
from support import on_one_core

from npusim import KernelError, Trace, load_soc

M, K, N = 40, 64, 48
RNG = np.random.default_rng(0)
X, W = RNG.integers(-9, 10, (M, K)), RNG.integers(-9, 10, (K, N))


def loaded(core, source, *memories, dtype=None):
    for memory in memories:
        wanted = dtype if dtype and memory == memories[-1] else source.dtype
        tile = core.buffer(memory, source.shape, wanted, memory)
        core.copy(tile, source)
        core.barrier()
        source = tile
    return source


def operands(core, x, w):
    accumulator = core.soc.cube.dtypes[str(x.dtype)].accumulator
    c = core.buffer("c", (x.shape[0], w.shape[1]), accumulator, "L0C")
    return c, loaded(core, x, "L1", "L0A"), loaded(core, w, "L1", "L0B")


def product(dtype, result, bias=None, scales=None, soc="910b", **options):
    def body(core, x, w, row, y):
        c, a, b = operands(core, x, w)
        table = None if bias is None else loaded(core, row, "L1", "BT", dtype=c.dtype)
        core.mmad(c, a, b, bias=table)
        core.barrier()
        by_column = {} if scales is None else {"scale": loaded(core, row, "L1", "FB")}
        core.fixpipe(y, c, **options, **by_column)

    row = next(each for each in (bias, scales, np.zeros(1)) if each is not None)
    tensors = [X.astype(dtype), W.astype(dtype), row, np.zeros((M, N), result)]
    return on_one_core(body, tensors, soc, "cube").outputs[0]


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize(
    ("dtype", "bias_dtype", "result"),
    [("int8", "int32", "int32"), ("float16", "float16", "float32"), ("float32",) * 3],
)
def test_a_bias_is_added_to_every_row(soc, dtype, bias_dtype, result):
    bias = np.arange(N) - 7
    y = product(dtype, result, bias.astype(bias_dtype), soc=soc)
    np.testing.assert_array_equal(y, X @ W + bias)


@pytest.mark.parametrize("soc", ["910b", "950", "KirinX90"])
def test_w8a8_needs_no_workspace(soc):
    scales = (np.arange(1, N + 1) / 64).astype(np.float32)
    y = product("int8", "float16", scales=scales.view(np.uint32).astype(np.uint64), soc=soc)
    np.testing.assert_array_equal(y, (X @ W * scales).astype(np.float16))


def test_a_scale_keeps_ten_bits_of_its_mantissa():
    y = product("int8", "float16", scale=1 + 2**-10 + 2**-11)
    np.testing.assert_array_equal(y, (X @ W * (1 + 2**-10)).astype(np.float16))


@pytest.mark.parametrize("dtype", ["int8", "float16"])
@pytest.mark.parametrize("result", ["int8", "uint8"])
@pytest.mark.parametrize("relu", [False, True])
def test_an_8_bit_result_is_scaled_rounded_shifted_and_saturated(dtype, result, relu):
    y = product(dtype, result, scale=0.5, offset=-3, relu=relu)
    whole = np.rint((np.maximum(X @ W, 0) if relu else X @ W) / 2).clip(-256, 255)
    np.testing.assert_array_equal(y, (whole - 3).clip(np.iinfo(result).min, np.iinfo(result).max))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"result": "int8"}, "stores int32 as int32, but not as int8"),
        ({"result": "int32", "scale": 2}, "quantises int32 as int8, uint8, float16, but not"),
        ({"result": "float16", "scale": 2, "offset": 1}, "cannot add the offset 1"),
        ({"result": "int8", "scale": 2, "offset": 256}, "cannot add the offset 256"),
        ({"result": "float16", "scales": np.ones(N, np.float32)}, "are uint64"),
        ({"result": "int32", "bias": np.ones(N + 1, np.int32)}, f"row of {N} elements"),
        ({"result": "int32", "unit_flag": 1}, "unit flag of fixpipe is 1"),
    ],
)
def test_what_the_store_cannot_do_is_refused(arguments, message):
    with pytest.raises(KernelError, match=message):
        product("int8", **arguments)


def two_tiles(first=2, last=3, store=3):
    def body(core, x, w, y):
        c, a, b = operands(core, x, w)
        for tile in y:
            core.mmad(c, a, b, unit_flag=first)
            core.mmad(c, a, b, accumulate=True, unit_flag=last)
            if not store:
                core.set_flag("M_FIX")
                core.wait_flag("M_FIX")
            core.fixpipe(tile, c, unit_flag=store)
            if not store:
                core.set_flag("FIX_M")
                core.wait_flag("FIX_M")

    ones = np.ones((128, 128), np.float16)
    return on_one_core(body, [ones, ones, np.zeros((2, 128, 128), np.float32)], "910b", "cube")


def test_unit_flags_order_the_cube_and_its_store_and_let_them_overlap():
    fine, coarse = two_tiles(), two_tiles(0, 0, 0)
    assert (fine.outputs[0] == 256).all()
    # The first store hides wholly, and the second behind 63 of a product's 64 fractals.
    soc = load_soc("910b")
    path = soc.paths["L0C_GM"]
    store_cycles = 128 * 128 * 4 / path.bytes_per_cycle + path.latency_cycles
    hidden_cycles = store_cycles + soc.cube.latency_cycles + 63 * 8
    assert coarse.cycles - fine.cycles == pytest.approx(hidden_cycles, abs=30)


def test_a_trace_with_unit_flags_accounts_for_every_cycle(tmp_path):
    two_tiles().trace.save(tmp_path / "t.npz")
    trace = Trace.load(tmp_path / "t.npz")
    analysis = trace.analyse()
    for causes in (analysis.critical_path.by_cause, *analysis.pipes["c0"].values()):
        assert sum(causes.values()) == trace.cycles
        assert min(causes.values()) >= 0


@pytest.mark.parametrize("has_flag", [False, True])
def test_a_cube_cores_scalar_unit_waits_for_a_store_only_by_a_flag(has_flag):
    def body(core, x, w, y):
        c, a, b = operands(core, x, w)
        core.mmad(c, a, b, unit_flag=3)
        core.fixpipe(y, c, unit_flag=3)
        if has_flag:
            core.set_flag("FIX_S")
            core.wait_flag("FIX_S")
        assert core.get(y, 0) == (X @ W)[0, 0]

    tensors = [X.astype("int8"), W.astype("int8"), np.zeros((M, N), "int32")]
    run = on_one_core(body, tensors, "910b", "cube", check="warn")
    assert [finding.kind for finding in run.findings] == ["race"] * (not has_flag)


@pytest.mark.parametrize(
    ("flags", "message"),
    [((2, 2, 3), "no mmad has filled"), ((3, 3, 3), "no fixpipe"), ((2, 3, 2), "no fixpipe")],
)
def test_a_unit_flag_that_nothing_hands_over_is_a_deadlock(flags, message):
    with pytest.raises(KernelError, match=message):
        two_tiles(*flags)
