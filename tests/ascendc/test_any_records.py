"""Whatever a kernel that compiles passes to a call, the outcome is a result or an NpuSimError."""

from contextlib import suppress

import cube_steps
import numpy as np
import pytest
import slips
from hypothesis import given, settings
from hypothesis import strategies as st
from snippets import Snippets

import npusim
from npusim.base.findings import Kind

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = st.randoms(use_true_random=True)
SOURCE = Snippets(slips.PRELUDE)
KERNELS = {
    "copies": """DataCopy(z, xg, {3, 2, 1, 2}); DataCopy(z[128], y, 16);
        DataCopyPad(z[256], xg, DataCopyExtParams{2, 12, 8, 1, 0}, {true, 1, 2, 0.5f});
        DataCopy(z[512], xg, Nd2NzParams{1, 4, 16, 0, 20, 4, 1, 0});
        DataCopy(yg, x, Nz2NdParamsFull{2, 4, 32, 1, 4, 32, 256});""",
    "vector": """Add(z, x, y, 100); Adds(z, x, 1.0f, 24, 2, {2, 3, 16, 1});
        Cast(z, x, RoundMode::CAST_RINT, 64); Brcb(z, x, 2, {1, 8});
        Select(z, y, x, x[512], SELMODE::VSEL_TENSOR_TENSOR_MODE, 200);
        SetMaskCount(); Abs(z, x, 130, 1, {}); SetMaskNorm();""",
    "reductions": """ReduceMax(z, x, y, 999, true); BlockReduceSum(z, x, 2, 64, 1, 1, 8);
        WholeReduceMin(z, x, 64, 3, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);""",
    "sync": """GroupBarrier<PipeMode::MTE3_MODE> all(xp, 1, 1); all.Arrive(0); all.Wait(0);
        SetFlag<HardEvent::V_MTE3>(1); WaitFlag<HardEvent::V_MTE3>(1); SyncAll();
        CrossCoreSetFlag<0, PIPE_MTE3>(2); CrossCoreWaitFlag(2);""",
    "library": """Tanh(z, x, 72); SoftMax(z, x, SoftMaxTiling(), {2, 16, 2, 12});
        Sum(z, x, SumParams{2, 16, 12});""",
    "prints": """uint32_t shape[] = {2, 2}; DumpTensor(x, 5, 4, ShapeInfo(2, shape));
        printf("%f\\n", x.GetValue(1)); z.SetValue(3, xg.GetValue(2));""",
    "registers": """auto *zp = (float*)z.GetPhyAddr(), *xp = (float*)x.GetPhyAddr();
        using namespace Reg; __VEC_SCOPE__ { RegTensor<float> a; uint32_t left{100};
        for (int at = 0; at < 128; at += 64) { auto some = UpdateMask<float>(left);
        LoadAlign(a, xp + at); Muls(a, a, 2.0f, some); StoreAlign(zp + at, a, some); } }""",
}
QUEUES = """TPipe pipe; TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    LocalTensor<float> z; pipe.InitBuffer(queue, 2, 256); for (int at : {0, 64, 128}) {
    z = queue.AllocTensor<float>(); DataCopy(z, xg[at], 64); queue.EnQue(z); queue.DeQue<float>();
    DataCopy(zg[at], z, 64); queue.FreeTensor(z); }"""


def with_sites(add, code):
    code, sites = slips.planted(code)
    return add(code), sites


PLANTED = {family: with_sites(SOURCE.in_ub, code) for family, code in KERNELS.items()}
PLANTED["queues"] = with_sites(SOURCE.in_gm, QUEUES)


@pytest.fixture(autouse=True)
def _no_slips_and_short_limits(monkeypatch):
    monkeypatch.setenv("SLIPS", "")
    monkeypatch.setenv("NPUSIM_MAX_INSTRUCTIONS", "20000")
    monkeypatch.setenv("NPUSIM_MAX_SILENT_SECONDS", "1")


@pytest.mark.parametrize("family", PLANTED)
def test_the_kernels_are_right_until_they_slip(family):
    PLANTED[family][0]("950")


@pytest.mark.parametrize("family", PLANTED)
@settings(max_examples=20)
@given(rng=RANDOM)
def test_a_kernel_with_slips_runs_or_is_refused(monkeypatch, family, rng):
    snippet, sites = PLANTED[family]
    monkeypatch.setenv("SLIPS", slips.some_slips(rng, sites))
    arrays = snippet.arrays()
    if rng.random() < 0.3:
        arrays = [npusim.TensorSpec(each.shape, each.dtype) for each in arrays]
    with suppress(npusim.KernelError):
        soc = "950" if family == "registers" else rng.choice(["910b", "950"])
        assert snippet.launch(arrays, soc).cycles > 0


@pytest.mark.parametrize("soc", ["910b", "950"])
@settings(max_examples=20)
@given(rng=RANDOM)
def test_a_product_with_slips_runs_or_is_refused(soc, rng):
    dtype = rng.choice(["float16", "float32", "int8"])
    steps = cube_steps.operands(dtype, 20, 40, 32, soc) + cube_steps.product(dtype, 20, 40, 32)
    step = rng.choice(steps)
    step[rng.choice([3, 5, *range(6, 14)])] = rng.choice(slips.NUMBERS)  # An offset, or a field.
    z, x, y = np.ones((3, 2048), np.float32)
    with suppress(npusim.KernelError):
        assert cube_steps.launch(steps, z, x, y, soc=soc).cycles > 0


FAULTS = {
    "DataCopy(zg, x, Nz2NdParamsFull{1, 4, 32, 1, -4, 32, 1});": "'x' with a stride of -256 B",
    "DataCopy(zg, x, Nz2NdParamsFull{-1, 4, 32, 1, 4, 32, 1});": "with a count of -1",
    "ReduceMax(z, x, LocalTensor<float>(TPosition::A2, 0, 64), 999);": "in UB, but it is in L0A",
    "WholeReduceMin(z, x, 64, 3, 1, 1, 8, ReduceOrder(4));": "order of ReduceRepeat is 4",
    "Cast(z, x, RoundMode(99), 64);": "rounding mode of Cast is 99",
    "Select(z, y, x, x, SELMODE(3), 64);": "mode of Select is 3",
    "GroupBarrier<PipeMode::MTE3_MODE>(xp, -1, 1).Wait(0);": "4,294,967,295 cores, but the launch",
    "auto w = y.ReinterpretCast<int>(); SyncAll(xg.ReinterpretCast<int>(), w, -9);": "for -9 cores",
}
BEFORE_UB = SOURCE.in_ub("""auto* zp = (float*)z.GetPhyAddr(); __VEC_SCOPE__ {
    Reg::RegTensor<float> a; auto all = Reg::CreateMask<float>();
    Reg::LoadAlign(a, zp - 64); Reg::StoreAlign(zp, a, all); }""")
DUMP = SOURCE.in_ub("uint32_t shape[] = {2, ~0u}; DumpTensor(z, 5, 2, ShapeInfo(2, shape));")


@pytest.mark.parametrize(
    ("snippet", "words"), [pytest.param(SOURCE.in_ub(c), w, id=w) for c, w in FAULTS.items()]
)
def test_the_error_names_the_cause(snippet, words):
    assert words in snippet.fault().message


def test_a_load_from_before_ub():
    assert "touches bytes -256 to -1 of UB" in BEFORE_UB.fault("950").message


def test_a_dump_of_an_absurd_shape_is_flat(capfd):
    assert DUMP.warning().kind is Kind.RANGE
    assert capfd.readouterr().out.endswith("dump_size=2\n[7.000000,7.000000]\n")
