"""Register functions on the 950: values against NumPy, planted bugs, and what changes the time."""

import re

import ml_dtypes
import numpy as np
import pytest
from snippets import Snippets, marks_of, starts_with

from npusim.ascendc.supported import IN_REG

# The source compiles only if the headers declare every name that the docs list.
SOURCE = Snippets(
    f"namespace listed {{ using {', '.join(f'Reg::{name}' for name in IN_REG.split())}; }}"
    """
using namespace Reg;
constexpr auto POST = PostLiteral::POST_MODE_UPDATE;
constexpr auto BLOCKS = DataCopyMode::DATA_BLOCK_COPY;
constexpr auto MERGING = MaskMergeMode::MERGING;
constexpr CastTrait EVEN{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING,
                         RoundMode::CAST_FLOOR};
constexpr CastTrait ODD{RegLayout::ONE, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
constexpr CastTrait AWAY{RegLayout::TWO, SatMode::SAT, MaskMergeMode::ZEROING,
                         RoundMode::CAST_ROUND};
constexpr ExpSpecificMode KEEPS{MaskMergeMode::ZEROING, ExpAlgo::PRECISION_1ULP_FTZ_FALSE};
template <class T> T* raw(const LocalTensor<T>& tensor) { return (T*)tensor.GetPhyAddr(); }
template <class T> using Lane = std::remove_pointer_t<T>;
template <class T> __simd_vf__ inline void scale(__ubuf__ T* to, __ubuf__ T* from, T by) {
  RegTensor<T> a;
  MaskReg all = CreateMask<T>();
  LoadAlign(a, from); Muls(a, a, by, all); StoreAlign(to, a, all);
}
"""
)
# In each function, `a` and `b` start with x and y, and `c` is of z's type.
START = """auto *zp = raw(z); auto *xp = raw(x); auto *yp = raw(y); using Z = Lane<decltype(zp)>;
using X = Lane<decltype(xp)>; __VEC_SCOPE__ {
RegTensor<Z> c, d; RegTensor<X> a; RegTensor<Lane<decltype(yp)>> b;
LoadAlign(a, xp); LoadAlign(b, yp);
MaskReg all = CreateMask<int8_t>(), m, five = [] { uint32_t n = 5; return UpdateMask<X>(n); }();
"""
CASES, FAULTS = [], []


def function(code, dtypes="float32", after=""):
    return SOURCE.in_ub(f"{START}{code}\n}} {after}", dtypes)


def case(code, expected, dtypes="float32", after="", **given):
    """`expected` takes x and y. Unless the code stores, `c` is stored whole."""
    whole = "" if re.search(r"Store|Scatter|DataCopy", code) else "StoreAlign(zp, c, all);"
    snippet = function(code + whole, dtypes, after)
    CASES.append(pytest.param(snippet, expected, given, id=f"{code[:50]} {dtypes}"))


def fault(kind, words, code, dtypes="float32", **given):
    code += " // 1" * ("//" not in code)
    marks = sorted(re.findall(r"// (\d)", code))
    FAULTS.append(pytest.param(function(code, dtypes), kind, words, marks, given, id=words))


def then_zeros(first, lanes=64):
    return np.pad(np.ravel(first), (0, lanes - np.size(first)))


def woven(*parts):
    return np.stack(np.broadcast_arrays(*parts), axis=1).ravel()


def bits(flags):
    return np.packbits(flags, bitorder="little")


# Arithmetic.
case("Add(c, a, b, all);", lambda x, y: (x + y)[:64])
case("Sub(c, a, b, five);", lambda x, y: then_zeros((x - y)[:5], 128), "float16")
case("c = b; Add<Z, MERGING>(c, a, a, five);", lambda x, y: np.r_[2 * x[:5], y[5:64]], "int32")
case("c = b; Axpy(c, a, 3, all);", lambda x, y: (3 * x + y)[:64])
case("c = a; MulDstAdd(c, a, b, all);", lambda x, y: (x * x + y)[:64])
case("c = a; MulAddDst(c, a, b, all);", lambda x, y: (x * y + x)[:64])
case("ShiftRights(c, a, int16_t{2}, all);", lambda x, y: x[:64] // 4, "int32")
case("Xor(c, a, a, all); Or(c, c, b, all);", lambda x, y: y[:64])
case("Log2(c, a, five);", lambda x, y: then_zeros([0, 1, 3, -2, 10]), x=[1, 2, 8, 0.25, 1024])
case("Exp(c, a, five);", lambda x, y: then_zeros([0, 1, 1, 1, 1]), x=[-100, 0, 0, 0, 0])
case(
    "Exp<Z, &KEEPS>(c, a, five);",
    lambda x, y: then_zeros([np.exp(-100.0), 1, 1, 1, 1]),
    x=[-100, 0, 0, 0, 0],
)
case(
    "ExpSub<Z, X, RegLayout::ONE>(c, a, b, all);",
    lambda x, y: np.exp((x - y)[1:128:2].astype(float)),
    "float32 float16",
)
case(
    "Mull(d, c, a, b, five);",
    lambda x, y: then_zeros([2**28, 0, -1, 0, 0]),
    "int32",
    x=[2**30, 3, -3, 0, 0],
    y=[2**30, 3, 3, 0, 0],
)
case(
    "Add(m, d, a, b, five); Duplicate(d, 0); AddC(m, c, d, d, m, five);",
    lambda x, y: then_zeros([1, 0, 1]),
    "uint32",
    x=[2**32 - 1, 1, 2**31, 0, 0],
    y=[1, 1, 2**31, 0, 0],
)
case(
    "Sub(m, d, a, b, all); Duplicate(c, 1, m);",
    lambda x, y: (x >= y)[:64],
    "uint32",
)
case(
    "RegTensor<Z, RegTraitNumTwo> p, q; uint32_t n = 50; m = UpdateMask<Z, RegTraitNumTwo>(n);"
    "LoadAlign(p, xp); LoadAlign(q, yp); Mul(p, p, q, m); StoreAlign(zp, p, m);",
    lambda x, y: (x * y)[:50],
    "int64",
)
case(
    "RegTensor<X, RegTraitNumTwo> p; LoadAlign(p, xp);"
    "Sub(c, (RegTensor<Z>&)p.reg[1], (RegTensor<Z>&)p.reg[0], all);",
    lambda x, y: (x[:64] >> 32) - x[:64],
    "int32 int64",
)
case(
    "RegTensor<Z, RegTraitNumTwo> p; Neg((RegTensor<X>&)p.reg[0], a, all);"
    "Abs((RegTensor<X>&)p.reg[1], b, all); StoreAlign(zp, p, all);",
    lambda x, y: woven(-x[:64], abs(y[:64])).view(np.int64),
    "int64 int32",
)
case("Duplicate(c, VECTOR_REG_WIDTH);", lambda x, y: [256] * 64)

# Casts.
case(
    "Cast<Z, X, EVEN>(c, a, all); StoreAlign(zp, c, CreateMask<Z, MaskPattern::VL1>());",
    lambda x, y: [3],
    "float16 float32",
    x=[3],
)
case(
    "Cast<Z, int4x2_t, ODD>(c, (RegTensor<int4x2_t>&)a, all);",
    lambda x, y: np.tile([7, -8], 64),
    "float16 uint8",
    x=[0, 0x87, 0, 0] * 64,
)
case(
    "Cast<int4x2_t, X, ODD>((RegTensor<int4x2_t>&)c, a, five);",
    lambda x, y: then_zeros([0, 0xE2, 0, 0, 0, 0x87, 0, 0, 0, 0x10], 256),
    "uint8 float16",
    x=[2.5, -1.5, 100, -100, 0, 1],
)
case(
    "RegTensor<fp4x2_e2m1_t> q; Cast<fp4x2_e2m1_t, X, EVEN>(q, a, five);"
    "Cast<Z, fp4x2_e2m1_t, EVEN>(c, q, all);",
    lambda x, y: then_zeros([2, -3, 6, -0.5, 0, 4], 128),
    "bfloat16",
    x=[2.9, -2.1, 100, -0.1, np.nan, 5],
)
case(
    "RegTensor<hifloat8_t> q; Cast<hifloat8_t, X, AWAY>(q, a, five);"
    "Cast<Z, hifloat8_t, AWAY>(c, q, all);",
    lambda x, y: then_zeros([1.125, -20, 32768, 0, 2**-22]),
    x=[1.0625, -18, 1e9, np.nan, 2**-23],
)
case(
    "Cast<fp8_e8m0_t, X, ODD>((RegTensor<fp8_e8m0_t>&)c, a, five);",
    lambda x, y: then_zeros(woven(0, [127, 130, 125, 254, 255]), 256),
    "uint8 bfloat16",
    x=[1, 8, 0.25, np.inf, np.nan],
)
case("Cast<Z, X, EVEN>(c, a, all);", lambda x, y: x[:128:2], "float32 float16")
case("Cast<Z, X, ODD>(c, a, all);", lambda x, y: x[1:128:2], "int32 int16")
case("Cast<Z, X, ODD>(c, a, all);", lambda x, y: woven(0, x[:64]), "float16 float32")
case(
    "Cast<Z, X, EVEN>(c, a, five);",
    lambda x, y: then_zeros([-2, 1]),
    "int32 float32",
    x=[-1.5, 1.5, 0, 0, 0],
)
case(
    "Truncate<Z, RoundMode::CAST_CEIL>(c, a, five);",
    lambda x, y: then_zeros([-1, 2], 128),
    "float16",
    x=[-1.5, 1.5, 0, 0, 0],
)
case(
    "Cast<Z, X, ODD>(c, a, all); StoreAlign(zp, c, all);",
    lambda x, y: woven(0, x[:64], 0, 0).astype(ml_dtypes.float8_e4m3fn),
    "float8_e4m3fn float32",
)

# Masks.
case(
    "Compare<X, CMPMODE::LT>(m, a, b, all); Select(c, a, b, m);", lambda x, y: np.minimum(x, y)[:64]
)
case(
    "Compares<X, CMPMODE::GT>(m, a, 0, all); Not(m, m, all); And(m, m, five, all);"
    "Duplicate(c, 1, m);",
    lambda x, y: then_zeros(x[:5] <= 0),
)
case("Duplicate(c, 1, CreateMask<Z, MaskPattern::M3>());", lambda x, y: np.arange(64) % 3 == 0)
case("Duplicate(c, 1, CreateMask<Z, MaskPattern::Q>());", lambda x, y: np.arange(64) < 16)
case("Pack(m, five); Duplicate(c, 1, m);", lambda x, y: np.arange(128) < 5, "int16 int32")
case("UnPack(m, five); Duplicate(c, 1, m);", lambda x, y: np.arange(64) < 5, "int32 int16")
case(
    "MaskReg high; Interleave<X>(m, high, five, CreateMask<X, MaskPattern::ALLF>());"
    "Duplicate(c, 1, m);",
    lambda x, y: np.isin(np.arange(64), [0, 2, 4, 6, 8]),
)
case(
    "LoadAlign<X, MaskDist::DIST_US>(m, xp); Duplicate(c, 1, m);",
    lambda x, y: np.unpackbits(x[:16], bitorder="little"),
    "int16 uint8",
)
case(
    "MaskGenWithRegTensor<X, 1>(m, a); Duplicate(c, 1, m);",
    lambda x, y: np.unpackbits(x[2:4].view(np.uint8), bitorder="little"),
    "int32",
)
case(
    "Compare<X, CMPMODE::GE>(m, a, b, all); StoreAlign<Z, MaskDist::DIST_PACK>(zp, m);",
    lambda x, y: bits((x >= y)[:128]),
    "uint8 float16",
)
case(
    "Compare<X, CMPMODE::GE>(m, a, b, all); UnalignRegForStore u; StoreUnAlign(zp, m, u);"
    "StoreUnAlignPost(zp, u, 0);",
    lambda x, y: bits((x >= y)[:64]).view(np.uint32),
    "uint32 float32",
)
case(
    "Duplicate(c, 0); } SetVectorMask<half>(1, 6); __VEC_SCOPE__ { RegTensor<Z> c;"
    "MaskReg all = CreateMask<Z>(); Duplicate(c, 1, MoveMask<Z>());",
    lambda x, y: np.isin(np.arange(128), [1, 2, 64]),
    "float16",
    after="ResetMask();",
)

# Across the lanes.
case("Reduce(c, a, five);", lambda x, y: then_zeros(x[:5].sum()))
case("Reduce(c, a, all);", lambda x, y: then_zeros(x[:128].sum()), "int32 int16")
case("ReduceMax(c, a, all);", lambda x, y: then_zeros([x[:64].max(), x[:64].argmax()]), "int32")
case(
    "ReduceDataBlock<ReduceType::MIN>(c, a, all);",
    lambda x, y: then_zeros(x[:64].reshape(8, 8).min(1)),
)
case("PairReduceElem(c, a, five);", lambda x, y: then_zeros([x[0] + x[1], x[2] + x[3], x[4]]))
case("Duplicate<Z, HighLowPart::HIGHEST>(c, a, five);", lambda x, y: then_zeros([x[63]] * 5))
case("Arange<Z, IndexOrder::DECREASE_ORDER>(c, 3);", lambda x, y: np.arange(66, 2, -1), "int32")
case("Interleave(d, c, a, b);", lambda x, y: woven(x[32:64], y[32:64]))
case("DeInterleave(d, c, a, b);", lambda x, y: np.r_[x[1:64:2], y[1:64:2]])
case(
    "Pack<Z, X, HighLowPart::HIGHEST>(c, a);", lambda x, y: np.r_[[0] * 64, x[:64]], "uint16 uint32"
)
case("UnPack<Z, X, HighLowPart::HIGHEST>(c, a);", lambda x, y: x[64:128], "int32 int16")
case("Gather(c, a, b);", lambda x, y: x[y[:64]], "float32 float32 uint32")
case("Unsqueeze(c, five);", lambda x, y: np.minimum(np.arange(64), 5), "int32")
case(
    "Duplicate(c, 1);"
    "Histograms<X, Z, HistogramsBinType::BIN0, HistogramsType::ACCUMULATE>(c, a, all);",
    lambda x, y: 1 + np.bincount(x[:256], minlength=128).cumsum(),
    "uint16 uint8",
)
case(
    "UnalignRegForStore u; Reg::ClearSpr<SpecialPurposeReg::AR>(); for (int i = 0; i < 3; ++i) {"
    "LoadAlign<X, POST>(a, xp, 64); Compares<X, CMPMODE::GT>(m, a, 9, all);"
    "Squeeze<Z, Reg::GatherMaskMode::STORE_REG>(c, a, m); StoreUnAlign(zp + 1, c, u); }"
    "StoreUnAlignPost(zp, u);",
    lambda x, y: np.r_[4 * (x[:192] > 9).sum(), x[:192][x[:192] > 9]],
    after="z(0) = GetSpr<SpecialPurposeReg::AR>();",
)

# Loads and stores.
for dist, expected in {
    "BRC_B16": lambda x, y: x[:1].repeat(128),
    "US_B16": lambda x, y: x[:64].repeat(2),
    "DS_B16": lambda x, y: x[:256:2],
    "UNPACK_B16": lambda x, y: woven(x[:64], 0),
    "UNPACK4_B8": lambda x, y: x.view(np.uint8)[:64].astype(np.uint32).view(np.int16),
    "BLK": lambda x, y: np.tile(x[:16], 8),
    "E2B_B16": lambda x, y: x[:8].repeat(16),
}.items():
    case(f"LoadAlign<X, LoadDist::DIST_{dist}>(c, xp);", expected, "int16")
case("LoadAlign<X, LoadDist::DIST_DINTLV_B32>(d, c, xp);", lambda x, y: x[1:128:2])
case(
    "StoreAlign<Z, StoreDist::DIST_INTLV_B32>(zp, a, b, five);", lambda x, y: woven(x[:64], y[:64])
)
case("StoreAlign<Z, StoreDist::DIST_FIRST_ELEMENT_B32>(zp + 1, a, m);", lambda x, y: [7, x[0]])
case(
    "StoreAlign<Z, StoreDist::DIST_PACK_B32>(zp, (RegTensor<Z>&)a, five);",
    lambda x, y: x[:5],
    "int16 int32",
)
case(
    "StoreAlign<Z, StoreDist::DIST_PACK4_B32>(zp, (RegTensor<Z>&)a, all);",
    lambda x, y: x[:64],
    "int8 int32",
)
case("LoadAlign<X, BLOCKS>(c, xp, 3, all);", lambda x, y: x.reshape(-1, 8)[:24:3])
case("LoadAlign<X, BLOCKS>(c, xp, 60000, five);", lambda x, y: then_zeros(x[:8]))
case(
    "StoreAlign<Z, BLOCKS>(zp, a, 2, all);",
    lambda x, y: np.c_[x[:64].reshape(8, 8), np.full((8, 8), 7)],
)
case(
    "UnalignRegForLoad in; UnalignRegForStore out; xp += 3; zp += 1; LoadUnAlignPre(in, xp);"
    "for (int i = 0; i < 4; ++i) { LoadUnAlign(c, in, xp, 50); StoreUnAlign(zp, c, out, 50); }"
    "StoreUnAlignPost(zp, out, 0);",
    lambda x, y: np.r_[7, x[3:203]],
)
case("Load(c, xp + 1); Store(zp + 2, c, 3);", lambda x, y: np.r_[7, 7, x[1:4]])
case(
    "Gather(c, xp, b, five);",
    lambda x, y: then_zeros(x[y[:5]]),
    "float32 float32 uint32",
    y=[900, 3, 3, 0, 1023],
)
case("Gather(c, xp, b, all);", lambda x, y: x[y[:128]].view(np.uint8), "int16 int8 uint16")
case(
    "GatherB(c, xp, b, five);",
    lambda x, y: then_zeros(x.reshape(-1, 8)[[2, 0, 9, 1, 1]]),
    "float32 float32 uint32",
    y=[64, 0, 288, 32, 32],
)
case(
    "Scatter(zp, a, b, five);",
    lambda x, y: [x[4], x[3], x[2], 7, x[1], x[0]],
    "float32 float32 uint32",
    y=[5, 4, 2, 1, 0],
)
case(
    "Compares<X, CMPMODE::LT>(m, a, 0, all); StoreAlign(zp, a, m);",
    lambda x, y: np.where(x < 0, x, 7)[:64],
)
case(
    "MicroAPI::DataCopy<X, POST>(c, xp, 64); MicroAPI::DataCopy(c, xp);"
    "MicroAPI::DataCopy(zp, c, five);",
    lambda x, y: x[64:69],
)

# Loops: independent turns with a tail, a running sum, and turns that meet in UB.
case(
    "uint32_t left = 1000; for (uint16_t i = 0; i < 16; ++i) { m = UpdateMask<X>(left);"
    "AddrReg at = CreateAddrReg<X>(i, 64); LoadAlign(a, xp, at); Adds(c, a, i, m);"
    "StoreAlign(zp, c, at, m); }",
    lambda x, y: (x + np.arange(1024) // 64)[:1000],
)
case(
    "Duplicate(c, 0); for (int i = 0; i < 16; ++i) { LoadAlign(a, xp + 64 * i); Add(c, c, a, all);"
    "StoreAlign(zp + 64 * i, c, all); }",
    lambda x, y: x.reshape(16, 64).cumsum(0),
)
case(
    "StoreAlign(zp, b, all); for (int i = 1; i < 4; ++i) {"
    "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>(); LoadAlign(d, zp + 64 * (i - 1));"
    "Add(c, d, a, all); StoreAlign(zp + 64 * i, c, all); }",
    lambda x, y: y[:64] + np.arange(4)[:, None] * x[:64],
)
case(
    "StoreAlign(zp, a, all); LoadAlign(a, zp); Neg(a, a, all); StoreAlign(zp, a, all);",
    lambda x, y: -x[:64],
    "int32",
)
case(
    "StoreAlign(zp, a, five);",
    lambda x, y: 6 * x[:64],
    after="asc_vf_call<scale<Z>>(zp, xp, 2.0f); asc_vf_call<scale<Z>>(zp, zp, 3.0f);",
)

fault(
    "race",
    "within one register function",
    "StoreAlign(zp, a, all); // 1\nLoadAlign(c, zp); // 2\nStoreAlign(yp, c, all);",
)
fault("alignment", "byte offset 12 of 'x'", "LoadAlign(c, xp + 3); // 1\nStoreAlign(zp, c, all);")
fault("range", "of UB, which has", "StoreAlign(zp + 70000, a, all);")
fault(
    "range",
    "touches bytes 4,096 to 404,099",
    "Gather(c, xp, b, five);",
    "float32 float32 uint32",
    y=[0, 10**5],
)
fault("unsupported", "exp on Ascend950", "Exp(c, a, all);", "int32")
fault("unsupported", "no cast from int8 to float32", "Cast<Z, X, EVEN>(c, a, all);", "float32 int8")
fault(
    "unsupported",
    "no cast from float32 to int4",
    "RegTensor<int4x2_t> q; Cast<int4x2_t, X, EVEN>(q, a, all);",
)
fault(
    "unsupported",
    "to hifloat8 has no mode floor",
    "RegTensor<hifloat8_t> q; Cast<hifloat8_t, X, EVEN>(q, a, all);",
)
fault("operand", "does not hold", "UnalignRegForLoad u; LoadUnAlign(c, u, xp + 1);")
fault("operand", "never leaves its register", "UnalignRegForStore u; StoreUnAlign(zp, a, u, 3);")
fault("operand", "belongs in a __simd_vf__ function", "} { CreateMask<float>();")

FRESH = "auto fresh = raw(ub.Alloc<float>(64));"
UNWRITTEN = function(f"{FRESH} LoadAlign(d, fresh); Select(c, a, d, five); StoreAlign(zp, c, all);")
MASKED_OUT = function(
    f"{FRESH} LoadAlign(d, fresh); Select(c, a, d, five); StoreAlign(zp, c, five);"
)
NEVER_SET = function("Add<Z, MERGING>(c, a, b, five); StoreAlign(zp, c, all);")
OUTLIVED = SOURCE.in_ub(
    "auto *zp = raw(z); RegTensor<float> a, b; __VEC_SCOPE__ { Duplicate(a, 1); } __VEC_SCOPE__ {"
    "Duplicate(b, 2); StoreAlign(zp, a, CreateMask<float>()); }"
)
# Only the first five lanes of `m`, and of the indices, are defined.
PARTLY_DEFINED = [
    function(
        f"{FRESH} LoadAlign(d, fresh); Select(d, a, d, five); Compare(m, d, d, all);"
        "And(m, m, five, all); StoreAlign(zp, a, m);"
    ),
    function(
        "RegTensor<uint32_t> unset; Arange((RegTensor<int>&)b, 0); Select(b, b, unset, five);"
        "Gather(c, a, b); StoreAlign(zp, c, five);",
        "float32 float32 uint32",
    ),
]
FAR_APART = function(
    "StoreAlign(zp, a, all); // 1\nfor (int i = 0; i < 500; ++i) Abs(b, b, all);\n"
    "LocalMemBar<MemType::VEC_LOAD, MemType::VEC_STORE>();\n"
    "LoadAlign(c, zp); // 2\nStoreAlign(yp, c, all);"
)
# By what steers it, a store and a load with room for a barrier. y has the indices.
STEERED = {
    "gather": "StoreAlign(zp, a, all); // 1\n{} Gather(c, zp, b, five); // 2\n",
    "scatter": "Scatter(zp, a, b, five); // 1\n{} LoadAlign(c, zp); // 2\n",
    "mask": "Compare(m, a, a, five); StoreAlign(zp, a, m); // 1\n{} LoadAlign(c, zp); // 2\n",
}
BARRIER = "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();"


def indexed(code):
    return function(f"{code} StoreAlign(xp, c, all);", "float32 float32 uint32")


BARE_AND_BARRED = {
    name: [indexed(code.format(between)) for between in ("", BARRIER)]
    for name, code in STEERED.items()
}
IN_THE_GAPS = indexed("Scatter(zp, a, b, five); Adds(b, b, 1, all); Gather(c, zp, b, five);")
RUNS_OVER = function("StoreAlign(xp, b, five); LoadAlign(c, zp + 1016); StoreAlign(yp, c, all);")
BEHIND_A_COPY = SOURCE.in_ub("DataCopy(x, yg, 64); // 1\nscale(raw(z), raw(x), 2.0f);")
# A load of the last five elements of z runs on into x, which a copy is writing.
PAST_THE_END = SOURCE.in_ub(
    "auto *zp = raw(z); DataCopy(x, yg, 64); __VEC_SCOPE__ { RegTensor<float> a; uint32_t n = 8;"
    "MaskReg m = UpdateMask<float>(n); LoadAlign(a, zp + 1016); Abs(a, a, m);"
    "StoreAlign(zp, a, m); LoadAlign(a, zp + 1008); Store(zp + 9, a, 16); LoadAlign(a, zp + 1000);"
    "StoreAlign<float, StoreDist::DIST_FIRST_ELEMENT_B32>(zp + 32, a, m); }"
)


def loop(*bodies, turns=16):
    """Each body is a loop of its own, between a load and a store."""
    loops = (
        f"for (int i = 0; i < {turns}; ++i) {{ LoadAlign(c, zp + i % 16 * 64); {body} "
        "StoreAlign(zp + i % 16 * 64, c, all); }"
        for body in bodies
    )
    return function("".join(loops))


ADDS = "Adds(c, c, 1, all);"
SHORT, LONGER = loop(ADDS, turns=1000), loop(ADDS, turns=2000)
DEEP, SPLIT = loop(ADDS * 120), loop(*[ADDS * 10] * 12)
SUM = "Duplicate(c, 0); d = c; for (int i = 0; i < 500; ++i) {{ {} }} Add(c, c, d, all);"
ONE_SUM = function(SUM.format("Add(c, c, a, all); Add(c, c, b, all);"))
TWO_SUMS = function(SUM.format("Add(c, c, a, all); Add(d, d, b, all);"))
STRIDES = {
    stride: function(f"for (int i = 0; i < 100; ++i) StoreAlign<Z, BLOCKS>(zp, a, {stride}, all);")
    for stride in (8, 9)
}


@pytest.mark.parametrize(("snippet", "expected", "given"), CASES)
def test_values(snippet, expected, given):
    z, x, y = snippet("950", **given)
    starts_with(z, expected(x, y))


@pytest.mark.parametrize(("snippet", "kind", "words", "marks", "given"), FAULTS)
def test_a_fault_is_named_by_its_lines(snippet, kind, words, marks, given):
    finding = snippet.fault("950", **given)
    assert (finding.kind, marks_of(finding)) == (kind, marks), str(finding)
    assert words in finding.message


def test_undefined_bytes_are_followed_lane_by_lane():
    for snippet in (UNWRITTEN, NEVER_SET):
        finding = snippet.fault("950")
        assert (finding.kind, finding.elements) == ("undefined", (5, 63))
    for snippet in (MASKED_OUT, *PARTLY_DEFINED):
        z, x, _ = snippet("950")
        starts_with(z, x[:5])


def test_a_register_ends_with_its_function():
    assert OUTLIVED.fault("950").kind == "undefined"


def test_a_function_races_with_copies_only_in_the_bytes_that_matter():
    assert "read after write on 'x'" in BEHIND_A_COPY.fault("950").message
    z, *_ = PAST_THE_END("950")
    assert (z == 7).all()


def test_a_load_that_runs_over_into_what_was_stored_is_only_a_warning():
    assert "to 4,319 of 'z'" in RUNS_OVER.warning("950").message


def test_a_barrier_the_wrong_way_round_is_a_warning_if_the_load_cannot_overtake():
    warning = FAR_APART.warning("950")
    assert (warning.kind, marks_of(warning)) == ("race", ["1", "2"])


@pytest.mark.parametrize("name", STEERED)
def test_a_steered_access_needs_its_barrier_too(name):
    bare, barred = BARE_AND_BARRED[name]
    warning = bare.warning("950", y=range(0, 10, 2))
    assert (warning.kind, marks_of(warning)) == ("race", ["1", "2"])
    barred("950", y=range(0, 10, 2))


def test_a_gather_between_scattered_elements_needs_no_barrier():
    z, x, _ = IN_THE_GAPS("950", y=range(0, 10, 2))
    starts_with(z, woven(x[:5], 7))


def cycles(snippet):
    operations = snippet.launch(snippet.arrays(), "950").trace.header.operations
    return sum(each.cycles for each in operations if each.name == "register_function")


def test_independent_turns_run_at_the_rate_of_the_ports():
    assert cycles(LONGER) - cycles(SHORT) == 1000


def test_a_chain_waits_for_each_link_so_two_sums_take_half_as_long():
    assert cycles(ONE_SUM) - cycles(TWO_SUMS) == 500 * 4


def test_a_deep_loop_is_slower_than_the_same_work_split():
    assert cycles(DEEP) > 1.5 * cycles(SPLIT)


def test_blocks_in_one_group_of_banks_take_turns():
    assert cycles(STRIDES[8]) - cycles(STRIDES[9]) == 99 * (8 - 2)  # The last hides in its latency.


def test_a_chip_without_registers_says_which_has_them():
    source = Snippets("")
    finding = source.in_ub("__VEC_SCOPE__ { Reg::CreateMask<float>(); }").fault("910b")
    assert finding.kind == "unsupported"
    assert finding.notes[0].startswith("chips that have it: ascend950")
