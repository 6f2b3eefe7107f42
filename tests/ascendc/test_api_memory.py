"""Copies, queues and pools, and what cores do together."""

import numpy as np
import pytest
from snippets import Snippets, marks_of, starts_with

import npusim

SOURCE = Snippets(
    """
struct Pair { int32_t a, b; };
constexpr NdDmaConfig EDGES{true};
template <class T> __aicore__ void bump(const GlobalTensor<T>& tensor, int by) {
  tensor(0) += by;
  DataCacheCleanAndInvalid<T, CacheLine::SINGLE_CACHE_LINE>(tensor);
}
"""
)
CASES = []
ALL = "910b 950 kirin"


def case(snippet, expected, socs="910b", cores=1):
    """`expected` takes x and y, and gives the start of z."""
    for soc in socs.split():
        CASES.append(pytest.param(snippet, soc, cores, expected, id=f"{soc}-{snippet.number}"))


def load(code, expected, socs="910b"):
    case(SOURCE.in_ub(code), expected, socs)


def store(code, expected, socs="910b", cores=1):
    """The code has x and y in UB."""
    staging = """LocalMemAllocator<> ub;
        auto x = ub.Alloc<float, 1024>(), y = ub.Alloc<float, 1024>();
        DataCopy(x, xg, 1024); DataCopy(y, yg, 1024); PipeBarrier<PIPE_ALL>();
        int core = GetBlockIdx();"""
    case(SOURCE.in_gm(f"{staging}\n{code}"), expected, socs, cores)


def rows(values, count, width, pitch):
    return np.array([values[at * pitch :][:width] for at in range(count)])


def padded(values, before, after, filler=7):
    return np.pad(values, ((0, 0), (before, after)), constant_values=filler)


load("DataCopy(z, xg[3], 16);", lambda x, y: x[3:19], ALL)
load("DataCopy(z, xg, {3, 2, 1, 2});", lambda x, y: padded(rows(x, 3, 16, 24), 0, 16), ALL)
load(
    "DataCopy(z, x, 16); DataCopy(z[16], y, {2, 1, 3, 0});",
    lambda x, y: [*x[:16], *y[:8], *y[32:40]],
)
load(
    "DataCopyPad(z, xg, DataCopyExtParams{2, 12, 8, 1, 0}, {true, 1, 2, 0.5f});",
    lambda x, y: padded(padded(rows(x, 2, 3, 5), 1, 4, 0.5), 0, 8),
    ALL,
)
load("DataCopyPad(z, xg, {1, 20, 0, 0}, {false, 0, 0, 0});", lambda x, y: [*x[:5], *[x[0]] * 3])
load(
    "SetPadValue(2.5f); DataCopyPad(z, xg, {1, 20, 0, 0, 0}, {false, 0, 3, 0});",
    lambda x, y: [*x[:5], *[2.5] * 3],
)
load(
    "DataCopyPad<float, PaddingMode::Compact>(z, xg, {3, 20, 4, 0, 0}, {true, 0, 0, 0.5f});",
    lambda x, y: [*rows(x, 3, 5, 6).flat, 0.5],
    "950",
)
load(
    "DataCopyPad(z, xg, {1, 20, 0, 0, 0}, {true, 0, 0, 0.5f});",
    lambda x, y: [*x[:5], *[0.5] * 3],
    "950",
)
load("DataCopyPad(z, xg, {3, 32, -32, 0, 0}, {});", lambda x, y: [x[:8]] * 3, "950")
load(
    "SliceInfo from[] = {{8, 31, 8, 1, 40}, {1, 3, 1, 1, 4}},"
    "to[] = {{0, 15, 0, 1, 16}, {0, 1, 0, 1, 2}};"
    "DataCopy(z, xg, to, from, 2);",
    lambda x, y: x[:160].reshape(4, 5, 8)[1::2, 1:4:2],
)
load(
    "DataCopy(z, xg, Nd2NzParams{1, 4, 12, 0, 20, 4, 1, 0});",
    lambda x, y: padded(rows(x, 4, 12, 20), 0, 4, 0).reshape(4, 2, 8).swapaxes(0, 1),
)
load(
    "SetLoopModePara({2, 2, 64, 32, 256, 64}, DataCopyMVType::OUT_TO_UB); DataCopy(z, xg, 8);"
    "ResetLoopModePara(DataCopyMVType::OUT_TO_UB); DataCopy(z[32], yg, 8);",
    lambda x, y: [x[:8], x[16:24], x[64:72], x[80:88], y[:8]],
    "950",
)
load(
    "NdDmaDci(); DataCopy<float, 2>(z, xg, {{{5, 1}, {1, 8}, {8, 5}}, 0});",
    lambda x, y: x[:40].reshape(8, 5).T,
    "950",
)
AXES = "{{1, 5}, {1, 8}, {5, 2}, {1, 2}, {2, 1}}"
load(
    f"DataCopy<float, 2>(z, xg, {{{AXES}, 0.5f}});",
    lambda x, y: np.pad(x[:10].reshape(2, 5), ((2, 1), (1, 2)), constant_values=0.5),
    "950",
)
load(
    f"DataCopy<float, 2, EDGES>(z, xg, {{{AXES}, 0}});",
    lambda x, y: np.pad(x[:10].reshape(2, 5), ((2, 1), (1, 2)), "edge"),
    "950",
)

store("DataCopy(zg, x, {2, 1, 1, 2});", lambda x, y: padded(rows(x, 2, 8, 16), 0, 16), ALL)
store("DataCopyPad(zg[1], x, {2, 12, 1, 4, 0});", lambda x, y: padded(rows(x, 2, 3, 16), 1, 0), ALL)
store(
    "DataCopyPad<float, PaddingMode::Compact>(zg, x, {3, 20, 0, 4, 0});",
    lambda x, y: padded(x[:15].reshape(3, 5), 0, 1),
    "950",
)
store(
    "DataCopy(zg, x, Nz2NdParamsFull{1, 4, 32, 1, 4, 32, 1});",
    lambda x, y: x[:128].reshape(2, 4, 16).swapaxes(0, 1),
)
store(
    "SetAtomicAdd<float>(); DataCopy(zg, x[8 * core], 8); SetAtomicNone();",
    lambda x, y: 7 + x[:24].reshape(3, 8).sum(0),
    "910b 950",
    cores=3,
)
store(
    "SetAtomicMin<float>(); DataCopyPad(zg, x, {1, 20, 0, 0, 0}); DisableDmaAtomic();",
    lambda x, y: np.minimum(x[:5], 7),
)
case(SOURCE.in_gm("TPipe pipe; Fill(zg, 37, 2);", "int16"), lambda x, y: [2] * 37)

# Queues and pools.
PIPELINE = """
    for (int at = 0; at < 320; at += 64) {
      auto a = in.AllocTensor<float>(); DataCopy(a, xg[at], 64); in.EnQue(a);
      a = in.DeQue<float>(); auto b = out.AllocTensor<float>(); Muls(b, a, 2.0f, 64);
      in.FreeTensor(a); out.EnQue(b);
      b = out.DeQue<float>(); DataCopy(zg[at], b, 64); out.FreeTensor(b);
    }"""
QUEUES = "TPipe pipe; TQue<QuePosition::VECIN, 1> in; TQue<QuePosition::VECOUT, 1> out;"
PIPELINES = [
    SOURCE.in_gm(
        f"{QUEUES} pipe.InitBuffer(in, {n}, 256); pipe.InitBuffer(out, {n}, 256); {PIPELINE}"
    )
    for n in (1, 2)
]
case(PIPELINES[1], lambda x, y: 2 * x[:320], ALL)
case(
    SOURCE.in_gm(
        f"""{QUEUES} TBufPool<TPosition::VECCALC> first, second; TBuf<> all;
        pipe.InitBufPool(first, 544); pipe.InitBufPool(second, 512, first);
        first.InitBuffer(all, 544); Duplicate(all.Get<float>(), 1.0f, 136); first.Reset();
        second.InitBuffer(in, 1, 256); second.InitBuffer(out, 1, 256); {PIPELINE}
        second.Reset(); DataCopy(zg[320], all.GetWithOffset<float>(8, 512), 8);"""
    ),
    lambda x, y: [*2 * x[:320], *[1] * 8],
)
case(
    SOURCE.in_gm(
        """TPipe pipe; TQueBind<TPosition::VECIN, TPosition::VECOUT, 2> both;
        pipe.InitBuffer(both, 2, 32);
        for (int at = 0; at < 4; ++at) {
          while (both.HasIdleBuffer() && at + both.GetTensorCountInQue() < 4) {
            auto a = both.AllocTensor<float>();
            DataCopy(a, xg[16 * (at + both.GetTensorCountInQue())], 8); both.EnQue(a);
          }
          auto a = both.DeQue<float>(); DataCopy(zg[8 * at], a, 8); both.FreeTensor(a);
        }"""
    ),
    lambda x, y: rows(x, 4, 8, 16),
)
case(
    SOURCE.in_gm(
        """TPipe pipe; TBuf<> big; pipe.InitBuffer(big, 100000); pipe.Reset();
        pipe.InitBuffer(big, 100000); LocalTensor<float> rest;
        PopStackBuffer<float, TPosition::LCM>(rest);
        auto id = pipe.AllocEventID<HardEvent::MTE2_MTE3>();
        DataCopy(rest, xg, 8); rest(1) = pipe.FetchEventID(HardEvent::MTE2_MTE3) - id;
        SetFlag<HardEvent::MTE2_MTE3>(id); WaitFlag<HardEvent::MTE2_MTE3>(id);
        DataCopy(zg, rest, 8);"""
    ),
    lambda x, y: [x[0], 1, *x[2:8]],
)
case(
    SOURCE.in_gm(
        """LocalTensor<float> a(TPosition::VECCALC, 0, 64); MutexID id = AllocMutexID();
        for (int at = 0; at < 192; at += 64) {
          Mutex::Lock<PIPE_MTE2>(id); DataCopy(a, xg[at], 64); Mutex::Unlock<PIPE_MTE2>(id);
          Mutex::Lock<PIPE_V>(id); Abs(a, a, 64); Mutex::Unlock<PIPE_V>(id);
          Mutex::Lock<PIPE_MTE3>(id); DataCopy(zg[at], a, 64); Mutex::Unlock<PIPE_MTE3>(id);
        }"""
    ),
    lambda x, y: abs(x[:192]),
    "950",
)

case(
    SOURCE.in_gm(
        """struct Tiling { Pair pair; int32_t more[2]; }; TPipe pipe; TBuf<> plain;
        GET_TILING_DATA_PTR_WITH_STRUCT(Tiling, tiling, xp);
        COPY_TILING_WITH_STRUCT(Pair, tiling->pair, pair);
        COPY_TILING_WITH_ARRAY(int32_t, 2, tiling->more, more);
        pipe.InitBuffer(plain, 1, 32); auto a = plain.AllocTensor<int32_t>();
        a(0) = pair->b, a(1) = (*more)[1]; plain.EnQue(a);
        DataCopyPad(zg, plain.DeQue<int32_t>(), {1, 8, 0, 0, 0});""",
        "int32",
    ),
    lambda x, y: x[1:4:2],
)

# Each core passes a block to the one before it, through y.
WORDS = "auto words = xg.ReinterpretCast<int32_t>(); auto local = y.ReinterpretCast<int32_t>();"
for meeting in (
    "SyncAll();",
    "SyncAll(words, local);",
    "CrossCoreSetFlag<0, PIPE_MTE3>(3); CrossCoreWaitFlag(3);",
    "IBSet(words, local, core, 0); IBWait(words, local, (core + 1) % 3, 0);",
    "GroupBarrier<PipeMode::MTE3_MODE> all(xp, 3, 3); all.Arrive(core); all.Wait(core);",
):
    store(
        f"""{WORDS} DataCopy(zg[32 + 8 * core], x[8 * core], 8); {meeting}
        DataCopy(y, zg[32 + (core + 1) % 3 * 8], 8); PipeBarrier<PIPE_ALL>();
        DataCopy(zg[8 * core], y, 8);""",
        lambda x, y: [*np.roll(x[:24], -8), *[7] * 8, *x[:24]],
        cores=3,
    )
store(
    f"{WORDS} WaitPreBlock(words, local); bump(zg, core + 1); NotifyNextBlock(words, local);",
    lambda x, y: [13],
    cores=3,
)
case(
    SOURCE.in_gm(
        """auto words = zg.GetPhyAddr();
        if (GetBlockIdx() == 1) WriteGmByPassDCache(words, 3);
        else { while (ReadGmByPassDCache(words) != 3) {} WriteGmByPassDCache(words + 1, 4); }""",
        "int32",
    ),
    lambda x, y: [3, 4],
    cores=2,
)
case(
    SOURCE.in_gm(
        """auto words = zg.GetPhyAddr(); AtomicAdd(words, 2);
        AtomicMax(words + 1, GetBlockIdx() + 7);
        if (AtomicCas(words + 2, 7, 1) == 7) AtomicExch(words + 3, AtomicMin(words + 4, 5) + 1);""",
        "uint32",
    ),
    lambda x, y: [13, 9, 1, 8, 5],
    "950",
    cores=3,
)
case(
    SOURCE.in_gm(
        """zg(0) = GetBlockNum(); zg(1) = zg[3].GetSize(); zg(2) = xg[2].GetValue(1);
        Async<EngineType::AIV, bump<int32_t>>(zg, 10);
        Async<EngineType::AIC, bump<int32_t>>(zg, 5);""",
        "int32",
    ),
    lambda x, y: [11, 0, x[3]],
)


@pytest.mark.parametrize(("snippet", "soc", "cores", "expected"), CASES)
def test_values(snippet, soc, cores, expected):
    z, x, y = snippet(soc, cores)
    starts_with(z, expected(x, y))


def test_a_second_slot_lets_the_pipes_overlap():
    single, double = (each.launch(each.arrays()).cycles for each in PIPELINES)
    assert double < single


def test_timing_alone_takes_the_same_cycles():
    arrays = PIPELINES[1].arrays()
    specs = [npusim.TensorSpec(each.shape, each.dtype) for each in arrays]
    assert PIPELINES[1].launch(specs).cycles == PIPELINES[1].launch(arrays).cycles


EVENS = SOURCE.in_ub("uint64_t n; GatherMask(y, x, 1, false, 0, {1, 16, 8, 0}, n); Exp(z, y, n);")


def test_timing_alone_knows_what_a_fixed_pattern_keeps():
    arrays = EVENS.arrays()
    alone = EVENS.launch([npusim.TensorSpec(each.shape, each.dtype) for each in arrays])
    assert (alone.cycles, alone.warnings) == (EVENS.launch(arrays).cycles, [])


PAST_L2 = SOURCE.in_ub(
    """xg.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE); DataCopy(x, xg, 8);
    yg.SetL2CacheHint<CacheRwMode::WRITE>(CacheMode::CACHE_MODE_DISABLE); DataCopy(y, yg, 8);
    zg.SetL2CacheHint<CacheRwMode::WRITE>(CacheMode::CACHE_MODE_DISABLE);"""
)


def test_a_cache_hint_holds_for_the_accesses_that_it_names():
    trace = PAST_L2.launch(PAST_L2.arrays()).trace
    details = [each.detail for each in trace.header.operations if "l2=off" in each.detail]
    assert [detail.split("'")[1] for detail in details] == ["x", "z"]


NIBBLES = SOURCE.in_ub("DataCopy(z.ReinterpretCast<int4b_t>(), xg.ReinterpretCast<int4b_t>(), 32);")


def test_a_count_of_int4_moves_as_many_bytes_with_a_warning():
    z, x, _ = arrays = NIBBLES.arrays()
    (warning,) = NIBBLES.launch(arrays).warnings
    assert "int4b_t" in warning.message
    starts_with(z, x[:8])


PRINTS = SOURCE.in_ub(
    """printf("%d %.1f\\n", 3, x(1)); Adds(x, x, half(1), 4);
    uint32_t shape[] = {2, 2}; DumpTensor(x, 5, 4, ShapeInfo(2, shape));""",
    "float16",
)


def test_printing_shows_the_values_at_that_line(capfd):
    PRINTS(x=[1, 2.5, 3, 4])
    first, heading, *values = capfd.readouterr().out.splitlines()
    assert first == "3 2.5"
    assert "desc=5" in heading
    assert values == ["[[2.000000,3.500000],", "[4.000000,5.000000]]"]


POINTED = SOURCE.in_ub(
    """Adds(x, x, 1.0f, 1024);
    const float first = *(__ubuf__ float*)x.GetPhyAddr();  // reads
    Duplicate(z, first, 8);
    ((__ubuf__ float*)y.GetPhyAddr())[3] = 5;  // writes
    Adds(z[8], y, 0.0f, 8);"""
)


def test_an_access_through_a_raw_pointer_waits_for_the_vector_unit():
    z, x, y = arrays = POINTED.arrays()
    trace = POINTED.launch(arrays).trace
    starts_with(z, [*[x[0] + 1] * 8, *y[:3], 5, *y[4:8]])
    names = [trace.header.operations[at].name for at in trace.columns.operation]
    assert [name for name in names if name in ("get", "set")] == ["get", "set"]
    assert trace.columns.release[names.index("get")] > trace.columns.end[names.index("adds")]


def test_without_automatic_flags_such_an_access_is_a_race():
    assert "reads" in marks_of(POINTED.fault(auto_sync=False))
