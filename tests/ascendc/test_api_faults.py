"""Planted bugs. Each finding must cite the lines that end in a numbered comment, and no others."""

import re

import numpy as np
import pytest
from snippets import Snippets, marks_of

from npusim.ascendc.supported import GROUPS

# The source compiles only if the headers declare every name that the docs list.
LISTED = [call.partition(":")[0] for calls in GROUPS.values() for call in calls.split()]
SOURCE = Snippets(
    '#include "lib/matmul_intf.h"\n'
    "constexpr ExpConfig KEEPS{ExpAlgo::PRECISION_1ULP_FTZ_FALSE};\n"
    f"namespace listed {{ using {', '.join(f'AscendC::{name}' for name in LISTED)}; }}"
)
FAULTS, WARNINGS = [], []
QUEUE = "TPipe pipe; TQue<TPosition::VECIN, 1> in; pipe.InitBuffer(in, 2, 256);\n"
PLAIN = "LocalTensor<float> a(TPosition::VECCALC, 0, 64);\n"


def planted(table, kind, words, code, dtypes="float32", **options):
    """One line of code is the line to cite."""
    code += " // 1" * ("//" not in code)
    staged = not (code.startswith(("TPipe", PLAIN)) or "zg" in code)
    snippet = (SOURCE.in_ub if staged else SOURCE.in_gm)(code, dtypes)
    marks = sorted(re.findall(r"// (\d)", code))
    table.append(pytest.param(snippet, kind, words, marks, options, id=words))


def fault(*arguments, **options):
    planted(FAULTS, *arguments, **options)


def warning(*arguments, **options):
    planted(WARNINGS, *arguments, **options)


# Order.
fault("race", "read after write on 'a'", PLAIN + "DataCopy(a, xg, 64); // 1\nAbs(a, a, 64); // 2")
fault(
    "race",
    "write after read on 'a'",
    PLAIN
    + "Duplicate(a, 1.0f, 64); set_flag(PIPE_V, PIPE_MTE3, 0); wait_flag(PIPE_V, PIPE_MTE3, 0);\n"
    "DataCopy(zg, a, 64); // 1\nDuplicate(a, 2.0f, 64); // 2",
)
fault(
    "race",
    "read after write on 'in",
    QUEUE + "auto a = in.AllocTensor<float>();\nDataCopy(a, xg, 64); // 1\nAbs(a, a, 64); // 2",
)
fault(
    "race", "read after write on 'y'", "Abs(y, x, 64); // 1\nAbs(z, y, 64); // 2", auto_sync=False
)
fault(
    "race", "read after write on 'x'", "Abs(x, y, 64); // 1\nx.GetValue(3); // 2", auto_sync=False
)
fault("cache-line", "whole 64 B line", "zg(GetBlockIdx()) = 1; // 1 \n", cores=2)
fault(
    "deadlock",
    "MTE2_V id 1",
    "SetFlag<HardEvent::MTE2_V>(0);\nWaitFlag<HardEvent::MTE2_V>(1); // 1",
)
fault("deadlock", "will never arrive", "if (GetBlockIdx()) return;\nSyncAll(); // 1", cores=2)
fault("flag", "left raised", "SetFlag<HardEvent::V_MTE3>(EVENT_ID2);")
fault("flag", "flag id 8 does not exist", "SetFlag<HardEvent::V_S>(8);")
fault("flag", "mutex 2, which is not locked", "Mutex::Unlock<PIPE_V>(2);", soc="950")
fault(
    "race",
    "write after write on 'a'",
    PLAIN + "Mutex::Lock<PIPE_MTE2>(0); DataCopy(a, xg, 64); Mutex::Unlock<PIPE_MTE2>(0); // 1\n"
    "Mutex::Lock<PIPE_V>(1); Duplicate(a, 0.0f, 64); Mutex::Unlock<PIPE_V>(1); // 2",
    soc="950",
)

# Queues and buffers.
ALLOC = "auto a = in.AllocTensor<float>();\n"
fault("queue", "queue 'in' is empty", QUEUE + "in.DeQue<float>(); // 1")
fault("queue", "no free slot", QUEUE + "for (;;) in.AllocTensor<float>(); // 1")
fault("queue", "is full", QUEUE + "for (;;) in.EnQue(in.AllocTensor<float>()); // 1")
fault("queue", "free already", QUEUE + ALLOC + "in.FreeTensor(a);\nin.FreeTensor(a); // 1")
fault("queue", "never dequeued", QUEUE + ALLOC + "in.EnQue(a); // 1")
fault("queue", "not a slot", QUEUE + PLAIN + "in.EnQue(a); // 1")
fault("queue", "has no memory", "TBuf<> none; none.Get<float>();")
fault("operand", "never given any memory", "LocalTensor<float> none; Abs(z, none, 8);")
BIG = QUEUE + "TBuf<> big;\npipe.InitBuffer(big, 196608); // 1\n"
fault("overflow", "'big' does not fit", BIG + "Duplicate(big.Get<float>(), 0.0f, 8);")
fault("overflow", "'big' does not fit", BIG + "big.Get<float>().SetValue(0, 1);")
fault("overflow", "'big' does not fit", BIG.replace("196608", "196640"))
warning("overflow", "nothing uses it", BIG)

# Bounds, alignment and undefined data.
fault("range", "which has 4,096", PLAIN + "DataCopy(zg[1000], a, 64); // 1")
fault("range", "of UB through 'z'", "Abs(z, x, 60000);")
fault("range", "gather offset 4000000", "Gather(z, x, y, 0, 1);", "uint32", y=[4_000_000])
fault("alignment", "byte offset 4", "Abs(z[1], x, 8);")
fault("alignment", "of 'x' starts", "Gather(z, x[1], y, 0, 1);", "uint32", y=[0])
fault("overlap", "overlaps its source", "Abs(z[8], z, 128);")
fault("overlap", "of cast", "Cast(z, z.ReinterpretCast<half>()[48], RoundMode::CAST_NONE, 64);")
fault(
    "undefined",
    "'z'",
    PLAIN + "Abs(a, a, 8); PipeBarrier<PIPE_ALL>(); // 1\nDataCopy(zg, a, 8); // 2",
)
fault(
    "undefined",
    "reach 'z', elements 0 to 3",
    PLAIN + "LocalTensor<float> b(TPosition::VECCALC, 256, 128); Duplicate(b, 1.0f, 128);\n"
    "ReduceMax(a, b, b, 128); PipeBarrier<PIPE_ALL>(); // 1\nDataCopy(zg, b, 8); // 2",
)
fault("assertion", "x(0) > 5: got 2", 'ascendc_assert(x(0) > 5, "got %d", x(0));', "int32", x=[2])
fault("assertion", "calls Trap", "Trap();")

# Values that overflow their fields.
fault("range", "repeat count of add is 256", "Add(z, x, y, 1, 256, {1, 1, 1, 0, 0, 0});")
fault("range", "repeat stride of abs is 256", "Abs(z, x, 1, 2, {1, 1, 8, 256});")
fault("range", "block stride of Add is 256", "Add(z, x, y, 1, 1, {1, 256, 1, 8, 8, 8});")
fault("range", "count of abs is -8", "Abs(z, x, -8);")
fault("range", "burst count of copy is 4,096", "DataCopyPad(z, xg, {4096, 4, 0, 0, 0}, {});")
fault("range", "blockLen of DataCopyParams is 65,536", "DataCopyPad(z, xg, {1, 65536, 0, 0}, {});")
fault("range", "padding of copy is 256", "DataCopyPad(z, xg, {1, 4, 0, 0}, {true, 256, 0, 0});")
fault("range", "gap in bytes of copy is -32", "DataCopyPad(z, xg, {2, 32, -32, 0, 0}, {});")

fault("range", "mode of Compare is 9", "Compare(z, x, y, CMPMODE(9), 64);")

# What npusim lacks.
fault("unsupported", "lacks CAST_HYBRID", "Cast(z, x, RoundMode::CAST_HYBRID, 8);")
fault(
    "unsupported",
    "lacks repeatStrideMode",
    "UnaryRepeatParams p; p.strideSizeMode = true; Abs(z, x, 8, 1, p);",
)
fault("unsupported", "lacks the bits of the control", "SetCtrlSpr<6, 8>(1);", soc="950")

warning("operand", "left in counter mode", "SetMaskCount();")
warning("operand", "left atomic", PLAIN + "SetAtomicAdd<float>(); // 1")
warning(
    "operand", "left in loop mode", "SetLoopModePara({1, 1}, DataCopyMVType::OUT_TO_UB);", soc="950"
)
warning("cache-line", "never flushed", "zg.SetValue(0, 1);")
warning("flag", "never unlocks mutex 3", "Mutex::Lock<PIPE_V>(3);", soc="950")
warning("range", "bytes 0 to 4,127 of 'x'", "Duplicate(x, 0.0f, 1032);")
warning("range", "bytes 4,096 to 4,099 of 'x'", "x.GetValue(1024);")
warning("range", "gather reads bytes 0 to 4,127", "Gather(z, x, y, 0, 1);", "uint32", y=[4100])
warning(
    "range",
    "of 'small', which has 32 B",
    "auto small = ub.Alloc<float>(8);\nReduceMax(z, x, small, 1024); // 1",
)
warning("range", "a repeat has 64 lanes", "Abs(z, x, 128, 1, {});")
warning("range", "pads with 36 B", "DataCopyPad(z, xg, {1, 4, 0, 0}, {true, 9, 0, 0});")
warning("alignment", "leaves out 8 of these 40 B", "DataCopy(z, xg, 10);")
warning("alignment", "a multiple of 64 elements", "Compare(y, x, z, CMPMODE::LT, 70);")
warning("operand", "counts 16-bit words", "And(z, x, y, 8);", "int32")
warning("operand", "has not set", "Cast(z, x, RoundMode::CAST_NONE, 8);", "float16 int32")
warning(
    "operand",
    "the first 64 bits again",
    "Compare(y, x, z, CMPMODE::LT, 128);\nSelect(z, y, x, z, SELMODE::VSEL_CMPMASK_SPR, 128); // 1",
)
warning(
    "overflow",
    "end of its buffer pool",
    "TPipe pipe; TBufPool<TPosition::VECCALC> pool; TBuf<> b;"
    "pipe.InitBufPool(pool, 32);\npool.InitBuffer(b, 64); // 1",
)

warning(
    "overflow",
    "where 'rest' lies",
    "auto rest = ub.Alloc<uint8_t>(180 * 1024);\n"
    "Select(z, y, x, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64); // 1",
)

ONLY_ON_950 = {
    code: SOURCE.in_ub(code)
    for code in (
        "Neg(z, x, 8);",
        "Adds(z, 1.0f, x, 8);",
        "Adds(z, x, y, 8);",
        "Duplicate(z, x, 8);",
        "Copy(z, x, 8);",
        "Exp<float, KEEPS>(z, x, 8);",
        "Truncate<float, RoundMode::CAST_RINT>(z, x, 8);",
        "Abs(z.ReinterpretCast<int32_t>(), x.ReinterpretCast<int32_t>(), 8);",
        "Mutex::Lock<PIPE_V>(0);",
        "AtomicAdd(xg.GetPhyAddr(), 1);",
        "DataCopy<float, 1>(z, xg, {{{1}, {1}, {8}}, 0});",
        "DataCopyPad<float, PaddingMode::Compact>(z, xg, {2, 4, 0, 0, 0}, {});",
    )
}
HISTOGRAM = SOURCE.in_ub(
    """auto bins = ub.Alloc<int32_t>(64);
    for (int at = 0; at < 41; ++at) if (at != y(0)) bins(at * 17 % 41) = 0;
    for (int at = 0; at < 1000; ++at) bins(x(at) + 20) += 1; // 1
    for (int at = 0; at < 41; ++at) z(at) = bins(at);""",
    "int32",
)
UNREAD = SOURCE.in_ub('ASSERT(undeclared != 0 && "the chip\'s build never reads this")')


def check(finding, kind, words, marks):
    assert (finding.kind, sorted(set(marks_of(finding)))) == (kind, marks), str(finding)
    assert words in finding.message


@pytest.mark.parametrize(("snippet", "kind", "words", "marks", "options"), FAULTS)
def test_a_fault_is_named_by_its_lines(snippet, kind, words, marks, options):
    check(snippet.fault(**options), kind, words, marks)


@pytest.mark.parametrize(("snippet", "kind", "words", "marks", "options"), WARNINGS)
def test_a_warning_is_named_by_its_lines(snippet, kind, words, marks, options):
    check(snippet.warning(**options), kind, words, marks)


@pytest.mark.parametrize("code", ONLY_ON_950)
def test_what_a_chip_lacks_is_refused_with_the_chips_that_have_it(code):
    finding = ONLY_ON_950[code].fault()
    assert (finding.kind, finding.notes[-1]) == ("unsupported", "chips that have it: ascend950")
    assert code in finding.locations[0].source


def test_the_remedy_for_a_race_is_in_the_kernels_language():
    assert FAULTS[0].values[0].fault().fix.endswith("SetFlag and WaitFlag with HardEvent::MTE2_V")


def test_assert_in_capitals_is_dropped_unread():
    assert (UNREAD()[0] == 7).all()


def test_scattered_scalar_accesses_are_all_timed_in_a_few_instructions():
    z, x, _ = arrays = HISTOGRAM.arrays(y=[-1])
    run = HISTOGRAM.launch(arrays)
    assert z[:41].tolist() == np.bincount(x[:1000] + 20).tolist()
    assert run.warnings == []
    operations = [run.trace.header.operations[number] for number in run.trace.columns.operation]
    reads = [each.count for each in operations if each.name == "get"]
    assert sum(reads) == 41 + 2 * 1000 + 41
    assert len(reads) < 20


def test_one_unwritten_element_among_scattered_accesses_is_found():
    warnings = HISTOGRAM.launch(HISTOGRAM.arrays(y=[0], x=[0, -20])).warnings
    assert [(each.kind, marks_of(each)) for each in warnings] == [("undefined", ["1"])]
