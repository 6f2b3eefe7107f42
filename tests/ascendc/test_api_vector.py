"""The values of the vector unit's calls, in each way of calling them."""

import numpy as np
import pytest
from snippets import Snippets, starts_with

SOURCE = Snippets(
    "constexpr BinaryConfig FIRST{0};\n"
    "constexpr DivConfig KEEPS{DivAlgo::PRECISION_0ULP_FTZ_FALSE};\n"
)
CASES = []
LANE = np.arange(4096)
TINY = np.float32(2**-140)


def case(code, expected, dtypes="float32", socs="910b", **given):
    """`expected` takes x and y, and gives the start of z."""
    snippet = SOURCE.in_ub(code, dtypes)
    for soc in socs.split():
        name = f"{soc}-{' '.join(code.split())[:60]}"
        CASES.append(pytest.param(snippet, soc, expected, given, id=name))


def bits(flags):
    return np.packbits(flags, bitorder="little")


def flags(packed, count):
    return np.unpackbits(packed.view(np.uint8), count=count, bitorder="little").astype(bool)


def blocks(values, chosen):
    return values.reshape(-1, 32 // values.itemsize)[chosen]


def in_blocks(values, chosen):
    spread = np.full((max(chosen) + 1, 32 // values.itemsize), 7, values.dtype)
    spread[chosen] = values.reshape(len(chosen), -1)
    return spread


def relu(values):
    return np.maximum(values, 0)


def with_index(values, choose):
    at = choose(values)
    return [values[at], np.array(at, f"u{values.itemsize}").view(values.dtype)]


# Each lane-by-lane call, by count.
ALL = "910b 950 kirin"
case(
    "auto upper = z.ReinterpretCast<half>()[176]; Adds(upper, x, half(1), 176);"
    "Cast(z, upper, RoundMode::CAST_NONE, 176);",
    lambda x, y: x[:176] + 1,
    "float32 float16",
)
case("Add(z, x, y, 100);", lambda x, y: (x + y)[:100], socs=ALL)
case("Sub<int16_t>(z, x, y, 300);", lambda x, y: (x - y)[:300], "int16", ALL)
case("Mul(z, x, y, 70);", lambda x, y: (x * y)[:70], "int32")
case("Div(z, x, y, 2);", lambda x, y: [0.75, -4], "float16", x=[3, 8], y=[4, -2])
case("Max(z, x, y, 9); Min(z[16], x, y, 0);", lambda x, y: np.maximum(x, y)[:9])
case("Min(z, x, y, 9);", lambda x, y: np.minimum(x, y)[:9])
case("Adds(z, x, 2.5f, 65); Muls(z, z, 2.0f, 65);", lambda x, y: 2 * x[:65] + 5, socs=ALL)
case("Maxs(z, x, -3, 65); Mins(z, z, 4, 65);", lambda x, y: x[:65].clip(-3, 4), "int32")
case("LeakyRelu(z, x, half(0.5), 99);", lambda x, y: np.where(x < 0, x / 2, x)[:99], "float16")
case("Abs(z, x, 80); Sqrt(z, z, 80);", lambda x, y: np.sqrt(abs(x[:80])), socs=ALL)
case("Exp(z, x, 2); Ln(z, z, 1);", lambda x, y: [0, np.e], x=[0, 1])
case("Relu(z, x, 80);", lambda x, y: relu(x[:80]))
case("Rsqrt(z, x, 1); Reciprocal(z, z, 1);", lambda x, y: [4], socs="950", x=[16])
case("And(z, x, y, 99); Not(z, z, 99); Or(z, z, x, 99);", lambda x, y: (~(x & y) | x)[:99], "int16")
case("ShiftLeft(z, x, 3u, 9); ShiftRight(z, z, 1u, 9);", lambda x, y: x[:9] * 4, "uint32")
case("ShiftRight(z, x, 2, 3, 1, {}, true);", lambda x, y: [1, 2, -1], "int32", x=[5, 6, -6])
case("Axpy(z, x, half(2), 99);", lambda x, y: 7 + 2 * x[:99], "float32 float16")
case("MulAddDst(z, x, y, 99);", lambda x, y: (7 + x * y)[:99], "float32 float16")
case("FusedMulAdd(z, x, y, 99);", lambda x, y: (7 * x + y)[:99])
case("FusedMulAddRelu(z, x, y, 99);", lambda x, y: relu(7 * x + y)[:99])
case("AddRelu(z, x, y, 9); SubRelu(z, z, y, 9);", lambda x, y: relu(relu(x + y) - y)[:9])
case("AddReluCast(z, x, y, 99);", lambda x, y: relu(x + y)[:99], "float16 float32")
case("SubReluCast(z, x, y, 200);", lambda x, y: relu(x - y)[:200], "int8 float16")
case("MulCast(z, x, y, 200);", lambda x, y: (x * y)[:200].clip(-128, 127), "int8 float16")
case("Duplicate(z, 1.5, 33);", lambda x, y: [1.5] * 33, "bfloat16")
case("CreateVecIndex(z, 5, 200);", lambda x, y: 5 + LANE[:200], "int32")
case("z.SetSize(64); z = x * y; z.SetSize(1024);", lambda x, y: (x * y)[:64])

# The 950's own.
case("Neg(z, x, 9); AbsSub(z, z, y, 9);", lambda x, y: abs(x + y)[:9], socs="950")
case("Prelu(z, x, y, 9);", lambda x, y: np.where(x < 0, x * y, x)[:9], socs="950")
case("ExpSub(z, x, y, 1);", lambda x, y: [np.e], "float32 float16", "950", x=[3], y=[2])
case("Subs(z, 3.0f, x, 70); Subs(z, z, 1.0f, 70);", lambda x, y: 2 - x[:70], socs="950")
case("Divs(z, 3.0f, x, 1);", lambda x, y: [0.75], socs="950", x=[4])
case("Subs(z, x, y[3], 9);", lambda x, y: x[:9] - y[3], socs="950")
case("Subs<float, true, FIRST>(z, x[3], y, 9);", lambda x, y: x[3] - y[:9], socs="950")
case("Ands(z, x, 6, 9); Ors(z, 1, z, 9);", lambda x, y: x[:9] & 6 | 1, "int16", "950")
case("ShiftLeft(z, x, y, 2);", lambda x, y: [12, 5], "int32", "950", x=[3, 5], y=[2, 0])
case("Mull(y, z, x, x, 1);", lambda x, y: [9], "uint32", "950", x=[3 << 16])
case("MulsCast(z, x, 0.5f, 99);", lambda x, y: x[:99] / 2, "float16 float32", "950")
case("Add(z, x, y, 40);", lambda x, y: (x + y)[:40], "int64", "950")
case("Add(z, x, y, 300);", lambda x, y: (x + y)[:300], "int8", "950")
case("Duplicate(z, x[8], 9); Copy(z, y, 3);", lambda x, y: [*y[:3], *[x[8]] * 6], socs="950")
case("Div<float, KEEPS>(z, x, y, 1);", lambda x, y: [TINY], socs="950", x=[TINY], y=[1])
case("Truncate<float, RoundMode::CAST_CEIL>(z, x, 1);", lambda x, y: [2], socs="950", x=[1.2])

# Masks, repeats and strides.
case(
    "AscendCUtils::SetMask<float>(3); Adds<float, float, false>(z, x, 1, MASK_PLACEHOLDER, 1, {});",
    lambda x, y: x[:3] + 1,
)
case("Muls<float, float>(z, x, 2, 9);", lambda x, y: x[:9] * 2)
case(
    "Add(z, x, y, 5, 3, {});", lambda x, y: np.where(LANE[:1024] % 64 < 5, x + y, 7)[:192], socs=ALL
)
case(
    "uint64_t m[2] = {1, 2}; Abs(z, x, m, 1, {});",
    lambda x, y: np.where(np.isin(LANE[:128], (0, 65)), abs(x[:128]), 7),
    "float16",
)
case(
    "Adds(z, x, 1.0f, 24, 2, {2, 3, 16, 1});",
    lambda x, y: in_blocks(blocks(x, [0, 3, 6, 1, 4, 7]) + 1, [0, 2, 4, 16, 18, 20]),
)
case(
    "Sub(z, x, y, 64, 2, {1, 1, 0, 8, 8, 1});",
    lambda x, y: blocks(x, slice(16)) - blocks(y, [0] * 8 + [1] * 8),
)
case("Add(z, x, z, 64, 4, {1, 1, 1, 0, 8, 0});", lambda x, y: 7 + x[:256].reshape(4, 64).sum(0))
case("Duplicate(z, 0.0f, 8, 2, 1, 3);", lambda x, y: in_blocks(np.zeros(16, "f4"), [0, 3]))
case("Copy(z, x, 16, 2, {1, 2, 2, 8});", lambda x, y: blocks(x, [0, 2, 8, 10]))
case(
    "SetVectorMask<float>(0, 0b101); Muls<float, false>(z, x, 2.0f, MASK_PLACEHOLDER, 1, {});"
    "ResetMask(); Abs<float, false>(z[64], x, MASK_PLACEHOLDER, 1, {});",
    lambda x, y: [2 * x[0], 7, 2 * x[2], *[7] * 61, *abs(x[:64])],
)
case(
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(70);"
    "Add<float, false>(z, x, y, MASK_PLACEHOLDER, 1, {}); Adds<float, false>(z, z, 1.0f, 1);"
    "SetMaskNorm();",
    lambda x, y: (x + y + 1)[:70],
)
case("SetMaskCount(); Abs(z, x, 130, 1, {}); SetMaskNorm();", lambda x, y: abs(x[:130]), socs=ALL)
case(
    "SetMaskCount(); Copy(z, x, 80, 2, {1, 1, 10, 20}); SetMaskNorm();",
    lambda x, y: [x[:80], x[160:240]],
)

# Casts, and saturation.
TIES = [0.5, 1.5, -2.5, 2.7]
for mode, rounded in {
    "RINT": [0, 2, -2, 3],
    "FLOOR": [0, 1, -3, 2],
    "CEIL": [1, 2, -2, 3],
    "ROUND": [1, 2, -3, 3],
    "TRUNC": [0, 1, -2, 2],
}.items():
    case(
        f"Cast(z, x, RoundMode::CAST_{mode}, 4);", lambda *_, r=rounded: r, "int32 float32", x=TIES
    )
case("Cast(z, x, RoundMode::CAST_NONE, 300);", lambda x, y: x[:300], "float16 int8", ALL)
case(
    "Cast(z, x, RoundMode::CAST_RINT, 64, 3, {1, 1, 4, 8});",
    lambda x, y: x[:192],
    "bfloat16 float32",
)
case("Cast(z, x, RoundMode::CAST_NONE, 99);", lambda x, y: x[:99], "int64 int32")
case(
    "auto packed = y.ReinterpretCast<int4b_t>();"
    "Cast(packed, x, RoundMode::CAST_RINT, 300); Cast(z, packed, RoundMode::CAST_NONE, 300);",
    lambda x, y: x[:300].clip(-8, 7),
    "float16",
)
case(
    "SetDeqScale(half(0.5)); Cast(z, x, RoundMode::CAST_NONE, 99);",
    lambda x, y: x[:99] / 2,
    "float16 int32",
)
case(
    "SetDeqScale(half(2)); AddDeqRelu(z, x, y, 99);",
    lambda x, y: relu(x + y)[:99] * 2,
    "float16 int32",
)
case(
    "SetDeqScale(2.0f, 3, true); CastDeq<int8_t, int16_t, false, false>(z, x, 32);",
    lambda x, y: [x[:16] * 2 + 3, [7] * 16, x[16:32] * 2 + 3],
    "int8 int16",
)
case("Cast(z, x, RoundMode::CAST_NONE, 1);", lambda x, y: [2**15 - 1], "int16 int32", x=[65541])
case(
    "SetSaturationFlag<SaturationMode::CAST>(false); Cast(z, x, RoundMode::CAST_NONE, 1);",
    lambda x, y: [5],
    "int16 int32",
    x=[65541],
)
case(
    "Add(z, x, x, 8); SetSaturationFlag<SaturationMode::FLOAT>(true); Add(z, x, x, 1);",
    lambda x, y: [65504] + [np.inf] * 7,
    "float16",
    x=[6e4] * 8,
)
case(
    "SetCtrlSpr<53, 53>(1); Add(z, x, x, 2); z(2) = GetCtrlSpr<52, 53>();"
    "ResetCtrlSpr<53, 53>(); Add(z, x, x, 1);",
    lambda x, y: [-2, 2**15 - 1, 2],
    "int16",
    "950",
    x=[2**15 - 1] * 2,
)

# Comparisons and Select.
TESTS = {"LT": np.less, "GT": np.greater, "EQ": np.equal}
TESTS |= {"LE": np.less_equal, "GE": np.greater_equal, "NE": np.not_equal}
for mode, holds in TESTS.items():
    case(
        f"Compare(z, x, y, CMPMODE::{mode}, 256); Compares(z[32], x, 3.0f, CMPMODE::{mode}, 64);",
        lambda x, y, holds=holds: [*bits(holds(x, y)[:256]), *bits(holds(x, 3)[:64])],
        "uint8 float32",
    )
case(
    "Compares(z, 3.0f, x, CMPMODE::LT, 64);", lambda x, y: bits(x[:64] > 3), "uint8 float32", "950"
)
case(
    "CompareScalar(z, x, half(0), CMPMODE::GT, 128, 2, {1, 1, 8, 16});",
    lambda x, y: bits(np.r_[x[:128], x[256:384]] > 0),
    "uint8 float16",
)
case(
    "Compare(x, y, CMPMODE::LT, 64, {}); GetCmpMask(z);",
    lambda x, y: bits((x < y)[:64]),
    "uint8 float32",
)
case(
    "Select(z, y, x, x[512], SELMODE::VSEL_TENSOR_TENSOR_MODE, 200);",
    lambda x, y: np.where(flags(y, 200), x[:200], x[512:712]),
    "float32 float32 uint8",
    ALL,
)
case(
    "Select(z, y, x, 0.5f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64, 2, {});",
    lambda x, y: np.where(flags(y, 128), x[:128], 0.5),
    "float32 float32 uint16",
)
case(
    "Select(z, y, 0.5f, x, SELMODE::VSEL_TENSOR_SCALAR_MODE, 99);",
    lambda x, y: np.where(flags(y, 99), 0.5, x[:99]),
    "float32 float32 uint8",
    "950",
)
case(
    "SetCmpMask(y); Select<float, SELMODE::VSEL_CMPMASK_SPR>(z, x, z, 2, {});",
    lambda x, y: np.where(np.tile(flags(y, 64), 2), x[:128], 7),
    "float32 float32 uint8",
)

# Reductions.
case("ReduceMax(z, x, y, 9, 1, 0);", lambda x, y: [x[:9].max()])
case("ReduceSum(z, x, y, 300);", lambda x, y: [x[:300].sum()], socs=ALL)
case("ReduceSum(z, x, y, 9, 3, 16);", lambda x, y: [x.reshape(-1, 128)[:3, :9].sum()], socs=ALL)
case("ReduceSum(y, x, y, 300); z(0) = GetAccVal<float>();", lambda x, y: [x[:300].sum()])
case("ReduceMax(z, x, x, 300);", lambda x, y: [x[:300].max()])
case("ReduceMin(z, x, y, 999, true);", lambda x, y: with_index(x[:999], np.argmin), "float16", ALL)
case("WholeReduceSum(z, x, 50, 3, 1, 1, 8);", lambda x, y: x.reshape(-1, 64)[:3, :50].sum(1))
case(
    "ReduceRepeat<ReduceType::MAX>(z, x, 64, 2, 1, 1, 8);",
    lambda x, y: [with_index(row, np.argmax) for row in x.reshape(-1, 64)[:2]],
)
case(
    "WholeReduceMin(z, x, 64, 3, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);",
    lambda x, y: x.reshape(-1, 64)[:3].min(1),
)
case(
    "WholeReduceMax(y, x, 64, 3, 1, 1, 8); float v, i; GetReduceRepeatMaxMinSpr(v, i);"
    "z(0) = v; z(1) = i;",
    lambda x, y: with_index(x[:192], np.argmax),
)
case("BlockReduceSum(z, x, 2, 64, 1, 1, 8);", lambda x, y: blocks(x, slice(16)).sum(1))
case(
    "ReduceDataBlock<ReduceType::MAX>(z, x, 128, 2, 1, 1, 8);",
    lambda x, y: blocks(x, slice(16)).max(1),
    "float16",
)
case("PairReduceSum(z, x, 2, 64, 1, 1, 8);", lambda x, y: x[:128].reshape(-1, 2).sum(1))

# Calls that move elements.
OFFSETS = "float32 float32 uint32"
case("Brcb(z, x, 2, {1, 8});", lambda x, y: x[:16].repeat(8), socs=ALL)
case("Gather(z, x, y, 4, 3);", lambda x, y: x[[1023, 1, 3]], OFFSETS, y=[4088, 0, 8])
case("Gather(z, x, y, 0, 2, 1, 8);", lambda x, y: x[[5, 2]], OFFSETS, y=[20, 8, 9000])
case(
    "Gatherb(z, x, y, 1, {1, 8});",
    lambda x, y: blocks(x, LANE[7::-1]),
    "uint32",
    y=LANE[7::-1] * 32,
)
case("Scatter(z, x, y, 4, 2);", lambda x, y: [7, x[1], 7, x[0]], OFFSETS, "950", y=[8, 0])
case(
    "uint64_t n; GatherMask(z, x, 2, false, 0, {1, 2, 8, 0}, n); z(n) = 0.5f;",
    lambda x, y: [*x[1:128:2], 0.5],
)
case(
    "uint64_t n; GatherMask(z, x, y, true, 200, {1, 1, 8, 8}, n); z(n) = 0.5f;",
    lambda x, y: [*x[:200][flags(y, 200)], 0.5],
    OFFSETS,
)
case("Transpose(z, x);", lambda x, y: x[:256].reshape(16, 16).T, "float16", ALL)
case(
    "uint64_t to[16], from[16];"
    "for (int i = 0; i < 16; ++i) to[i] = z[16 * i].GetPhyAddr(), from[i] = x[32 * i].GetPhyAddr();"
    "TransDataTo5HD<half>(to, from, {false, false, 2, 16, 1});",
    lambda x, y: x[:512].reshape(16, 32).T,
    "float16",
)
for way, shape in {"NCHW2NHWC": (2, 3, 16), "NHWC2NCHW": (2, 16, 3)}.items():
    case(
        f"Transpose(z, x, y, {{2, 3, 2, 8, TransposeType::TRANSPOSE_{way}}});",
        lambda x, y, shape=shape: x[:96].reshape(shape).swapaxes(1, 2),
        "float32 float32 uint8",
    )
case("Interleave(z, z[64], x, y, 64);", lambda x, y: np.c_[x, y][:64], socs="950")
case("DeInterleave(z, z[64], x, 128);", lambda x, y: x[:128].reshape(-1, 2).T, socs="950")
case(
    "auto runs = ub.Alloc<float>(128); Sort32(runs, x, y, 2); uint16_t n[4] = {32, 32};"
    "MrgSort(z, {runs, runs[64], runs, runs}, {n, false, 3, 1});",
    lambda x, y: np.c_[x, y.view("f4")][np.argsort(-x[:64], kind="stable")],
    OFFSETS,
    y=LANE[:64],
)
case(
    "auto offsets = ub.Alloc<uint32_t>(32); auto work = ub.Alloc<uint8_t>(4096);"
    "for (int i = 0; i < 32; ++i) offsets(i) = 32 * (31 - i);"
    "BilinearInterpolation(z, x, offsets, y, 128, 2, true, 1, 128, 2, work);",
    lambda x, y: (blocks(x, LANE[31::-1]) * y[:32, None]).reshape(2, 2, 128).sum(1),
    "float16",
    "910b 950",
)

# The scalar unit's own.
case(
    "z(0) = ScalarCast<float, int32_t, RoundMode::CAST_ROUND>(2.5f); z(1) = GetBitCount<1>(0b1011);"
    "z(2) = GetSFFValue<0>(0b0111); z(3) = CountLeadingZero(4); z(4) = CeilDivision(9, 4);"
    "z(5) = CountBitsCntSameAsSignBit(-8); z(6) = NumericLimits<int16_t>::Lowest();"
    "z(7)++; z(8) += x(3);",
    lambda x, y: [3, 3, 3, 61, 3, 60, -32768, 8, 7 + x[3]],
    "int32",
)
case(
    "z(0) = NumericLimits<half>::Max(); z(1) = NumericLimits<half>::Min(); z(2) = 1 / 3.0;",
    lambda x, y: [65504, 2**-14, 1 / 3],
    "float16",
)


@pytest.mark.parametrize(("snippet", "soc", "expected", "given"), CASES)
def test_values(snippet, soc, expected, given):
    z, x, y = snippet(soc, **given)
    starts_with(z, expected(x, y))
