"""The library from Ascend C, against NumPy in float64.

A call has the least scratch that its query allows. A warning would tell if that were too little.
"""

import numpy as np
import pytest
from snippets import Snippets

from npusim.base.dtypes import as_dtype
from npusim.base.findings import Kind

SOURCE = Snippets(
    """#include "tiling/tiling_api.h"
#define S(...) TensorShape({__VA_ARGS__})
#define ROOM(bytes) ub.Alloc<uint8_t>(bytes)
#define LEAST(query, ...) ({ uint32_t most, least; query(__VA_ARGS__, most, least); ROOM(least); })
#define AS(Type, tensor) (tensor).ReinterpretCast<Type>()
#define CHIP *platform_ascendc::PlatformAscendCManager::GetInstance()
using P = QuantizePolicy;
constexpr SoftmaxConfig PACKED{true, 0, 0, SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC};
constexpr LayerNormConfig NO_BETA{true};
constexpr WelfordUpdateConfig KEEPS{true};
constexpr CumSumConfig DOWN{false, false, true};
constexpr SortConfig FALLING{SortType::MERGE_SORT, true};
constexpr TransDataConfig TO_BLOCKS{DataFormat::NCDHW, DataFormat::NDC1HWC0};
constexpr TransDataConfig TO_FRACTALS{DataFormat::NCDHW, DataFormat::FRACTAL_Z_3D};
constexpr TransDataConfig FROM_BLOCKS{DataFormat::NDC1HWC0, DataFormat::NCDHW};
constexpr QuantizeConfig FLOOR_BY_TOKEN{P::PER_TOKEN, true, RoundMode::CAST_FLOOR};
constexpr QuantizeConfig ALL_ALIKE{P::PER_TENSOR, false};
constexpr AntiQuantizeConfig ALONG{P::PER_GROUP, true, 1};
constexpr DequantizeConfig ACROSS{P::PER_GROUP, false, 0};
constexpr AscendQuantConfig NO_OFFSET{false, 1};
constexpr AscendQuantPolicy BY_GROUP = P::PER_GROUP;
"""
)
CASES = []
BOTH, FLOATS = "910b 950", ("float32", "float16")
RANDOM = np.random.default_rng(0)
NOISE, OTHER_NOISE = RANDOM.uniform(-3, 3, (2, 1024))
ULPS = 16


def case(code, expected, dtypes="float32", socs="910b", **given):
    """`expected` takes x and y, and gives the start of z, or its parts by their offsets."""
    snippet = SOURCE.in_ub(code, dtypes)
    for soc in socs.split():
        name = f"{soc}-{dtypes}-{expected.__name__}-{' '.join(code.split())[-50:]}"
        CASES.append(pytest.param(snippet, soc, expected, given, id=name))


def noisy(code, expected, socs="910b", dtypes=FLOATS, **given):
    """For each float, as `T`, on numbers that are not whole."""
    for dtype in dtypes:
        named = f"using T = {'half' if dtype == 'float16' else 'float'}; {code}"
        case(named, expected, dtype, socs, **{"x": NOISE, "y": OTHER_NOISE} | given)


def matrix(flat, *shape):
    return flat[: np.prod(shape)].reshape(shape)


def in_blocks(column, lanes=8):
    return np.repeat(column, lanes)


def padded(rows, width, filler=7):
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])], constant_values=filler)


# Mathematics.
noisy(
    "Tanh(z, x, LEAST(GetTanhMaxMinTmpSize, S(999), sizeof(T), false), 999);",
    lambda x, y: np.tanh(x[:999]),
    "910b 950 kirin",
)
noisy(
    "x.SetSize(70); Sin(z, x); Cos(z[80], x, 9);",
    lambda x, y: {0: np.sin(x[:70]), 80: np.cos(x[:9])},
)
noisy(
    "Exp<T, 10>(z, x, LEAST(GetExpMaxMinTmpSize, S(99), sizeof(T), false), 99);",
    lambda x, y: np.exp(x[:99]),
)
noisy("Abs(x, x, 99); Power(z, x, y, 99);", lambda x, y: abs(x[:99]) ** y[:99], BOTH)
noisy(
    "Power(z, x, T(3), 9); Power(z[16], T(2), y, 9);", lambda x, y: {0: x[:9] ** 3, 16: 2 ** y[:9]}
)
case(
    "Power(z, x, y, 4);", lambda x, y: [-243, 1, 0, -1], "int32", x=[-3, 0, 2, -1], y=[5, 0, -1, -3]
)
case("Fmod(z, x, y, 3);", lambda x, y: [1.5, -1.5, 2], x=[7.5, -7.5, 2], y=[2, 3, np.inf])
noisy("SwiGLU(z, x, y, 2.0f, 99);", lambda x, y: (x * y / (1 + np.exp(-2 * y)))[:99])
noisy(
    "ClampMax(z, x, T(1), 99); Axpy(z, y, T(2), ROOM(1024), 99);",
    lambda x, y: (x.clip(None, 1) + 2 * y)[:99],
)
case("Xor(z, x, y, 300);", lambda x, y: x[:300].astype(int) ^ y[:300].astype(int), "int16")
case("Arange(z, 5, 3, 70);", lambda x, y: 5 + 3 * np.arange(70), "int32")
noisy(
    "Hypot(z, x, y, 99); Fma(z[112], x, y, x, 99);",
    lambda x, y: {0: np.hypot(x, y)[:99], 112: (x * y + x)[:99]},
    "950",
)
case(
    "LogicalXor(AS(bool, z), x, y, 4);",
    lambda x, y: [0, 1, 1, 0],
    "uint8 float32",
    "950",
    x=[0, 0, 2, -1],
    y=[0, 3, 0, 5],
)
case("IsFinite(z, x, 3);", lambda x, y: [1, 0, 0], socs="950", x=[1, -np.inf, np.nan])
case(
    "Where(z, x, 2.0f, AS(bool, y), 3);",
    lambda x, y: [x[0], 2, x[2]],
    "float32 float32 uint8",
    "950",
    y=[1, 0, 1],
)


# The SoftMax family.
def softmax(x, used=None):
    top = x[:, :used].max(1, keepdims=True)
    total = np.exp(x - top)[:, :used].sum(1, keepdims=True)
    return np.exp(x - top) / total, total, top


def with_padding(x, y):
    shares, total, top = softmax(matrix(x, 5, 144), 131)
    return {0: shares, 768: in_blocks(total), 896: in_blocks(top)}


noisy(
    """SoftMax<T>(z, z[768], z[896], x, ROOM(GetSoftMaxMinTmpSize(S(5, 144), 4, false)), {},
               {5, 144, 5, 131});""",
    with_padding,
    "910b 950 kirin",
    ["float32"],
)
noisy(
    """SoftMaxTiling t; SoftMaxTilingFunc(S(3, 80), sizeof(T), 0, t);
    DataCopy(z, x, 240); SoftMax(z, z, ROOM(GetSoftMaxMinTmpSize(S(3, 80), 4, false)), t);""",
    lambda x, y: softmax(matrix(x, 3, 80))[0],
    BOTH,
)
noisy(
    """uint32_t s[] = {3, 32}, o[] = {3, 20}; x.SetShapeInfo({2, s, 2, o, DataFormat::ND});
    auto sums = ub.Alloc<float>(24), tops = ub.Alloc<float>(24);
    SoftMax<T>(y, sums, tops, x, {}); SimpleSoftMax<T>(z, sums, tops, x, {});""",
    lambda x, y: softmax(matrix(x, 3, 32), 20)[0],
)


def in_fractals(x, y):
    rows = matrix(x, 3, 16, 16).transpose(1, 0, 2).reshape(16, 48)
    return softmax(rows)[0].reshape(16, 3, 16).transpose(1, 0, 2)


noisy(
    """SoftMax<T, false, false, true>(z, y, y[256], x,
        ROOM(GetSoftMaxMinTmpSize(S(16, 48), sizeof(T), false)), {}, {16, 48, 16, 48});""",
    in_fractals,
    BOTH,
)
noisy(
    """LogSoftMax(z, y, y[256], x, ROOM(GetLogSoftMaxMinTmpSize(S(4, 96), sizeof(T), false)), {},
                  {4, 96, 4, 96});""",
    lambda x, y: np.log10(softmax(matrix(x, 4, 96))[0]),
)


def two_halves_make_the_whole(x, y):
    _, total, top = softmax(np.hstack([first := matrix(x, 5, 80), second := matrix(y, 5, 80)]))
    factor = np.exp(first.max(1, keepdims=True) - top)
    return np.exp(second - top), total, top, factor, second.max(1)


def flash_in_blocks(x, y):
    powers, *statistics, _ = two_halves_make_the_whole(x, y)
    return {0: powers, **dict(zip((512, 640, 768), map(in_blocks, statistics), strict=True))}


def flash_packed(x, y):
    return dict(zip((0, 512, 640, 768, 896), two_halves_make_the_whole(x, y), strict=True))


def flash_divided(x, y):
    powers, total, top, factor, _ = two_halves_make_the_whole(x, y)
    earlier = softmax(matrix(x, 5, 80))[1] * factor / total
    return {0: powers / total, 512: in_blocks(total), 640: in_blocks(top), 768: in_blocks(earlier)}


FLASH = """auto sums = z[512], tops = z[640], factors = z[768]; SoftMaxShapeInfo s{5, 80, 5, 80};
auto room = ROOM(GetSoftMaxFlashV2MinTmpSize(S(5, 80), sizeof(T), sizeof(T), true));
constexpr SoftMaxTiling t = SoftMaxFlashV2TilingFunc({5, 80, 5, 80}, 4, 4, 0);
"""
noisy(
    FLASH
    + """SoftmaxFlashV2<T>(x, sums, tops, x, factors, sums, tops, room, t, s);
    SoftmaxFlashV2<T, true>(z, sums, tops, y, factors, sums, tops, room, t, s);""",
    flash_in_blocks,
    BOTH,
    ["float32"],
)
noisy(
    FLASH
    + """SoftmaxFlashV2<T, false, false, false, false, PACKED>(x, sums, tops, x, factors, sums,
        tops, room, t);
    SoftmaxFlashV2<T, true, false, false, false, PACKED>(z, z[896], sums, tops, y, factors, sums,
        tops, room, t);""",
    flash_packed,
    BOTH,
)
noisy(
    FLASH
    + """SoftmaxFlash(x, sums, tops, x, factors, sums, tops, room, t, false, s);
    SoftmaxFlash(z, sums, tops, y, factors, sums, tops, room, t, true, s);""",
    flash_divided,
    dtypes=["float32"],
)


def centred_flash(x, y):
    """On rows of 512, the parts are plain eighths. With alpha = 0.5, a part's weight is 1."""
    rows = [matrix(each, 2, 8, 64) for each in (x, y)]
    means = [each.mean((1, 2), keepdims=True) for each in rows]
    mean = (means[0] + means[1]) / 2
    first, second = (each + each.mean(2, keepdims=True) - mean for each in rows)
    top = np.maximum(*(each.max((1, 2), keepdims=True) for each in (first, second)))
    total = sum(np.exp(each - top).sum((1, 2)) for each in (first, second))
    return {0: np.exp(second - top), 1024: in_blocks(total), 1040: in_blocks(mean)}


noisy(
    """auto f = ub.Alloc<float>(48); SoftMaxParams p{2, 512, 2, 512, 1, 8, 0.5f};
    uint32_t most, least; GetSoftMaxFlashV3MaxMinTmpSize(S(2, 512), 2, 4, most, least, true);
    auto room = ROOM(least); auto factors = ub.Alloc<half>(32);
    SoftmaxFlashV3<T, float>(x, f[16], f, f[32], x, factors, f[16], f, f[32], room, {}, p);
    p.loopCnt = 2;
    SoftmaxFlashV3<T, float, true>(z, f[16], f, f[32], y, factors, f[16], f, f[32], room, {}, p);
    Cast(z[1024], f, RoundMode::CAST_RINT, 32);""",
    centred_flash,
    BOTH,
    ["float16"],
)


def gradient(x, y):
    grad, shares = matrix(x, 4, 80), matrix(y, 4, 80)
    total = (grad * shares).sum(1, keepdims=True)
    return {0: (grad - total) * shares, 512: in_blocks(total)}


noisy(
    """auto room = ROOM(GetSoftMaxGradMinTmpSize(S(4, 80), 4, false, false));
    DataCopy(z, y, 320); SoftmaxGrad(z, x, z, room, {}, false, {4, 80, 4, 80});
    SoftmaxGradFront(z[512], x, y, room, {}, {4, 80, 4, 80});""",
    gradient,
    BOTH,
    ["float32"],
)
case(
    """DataCopy(z, x, 48); z.SetValue(48, AdjustSoftMaxRes(z, y, 0x3f800000, -1.0f, {3, 16, 3,
        16}));
    z.SetValue(49, AdjustSoftMaxRes(z, y, 0x40a00000, -2.0f, {3, 16, 3, 16}));""",
    lambda x, y: [*x[:16], *[-1] * 16, *x[32:48], 1, 0],
    socs=BOTH,
    y=in_blocks([2, 1, 3]),
)


# Norms.
def normal(x, axis=-1, epsilon=0.125):
    mean, variance = x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
    return (x - mean) / np.sqrt(variance + epsilon), mean, variance


def rms(x, y):
    rows = matrix(x, 6, 112)
    return rows / np.sqrt((rows[:, :100] ** 2).mean(1, keepdims=True) + 0.125) * y[:112]


noisy(
    """RmsNormTiling t; GetRmsNormTilingInfo(S(2, 3, 112), S(2, 3, 100), 0, sizeof(T), t);
    RmsNorm(z, x, y, LEAST(GetRmsNormMaxMinTmpSize, S(2, 3, 112), sizeof(T)), T(0.125), t);""",
    rms,
    "910b 950 kirin",
)


def layer(x, y):
    rows, mean, variance = normal(matrix(x, 9, 80))
    return {0: rows * y[:80] + y[80:160], 768: mean, 896: variance}


noisy(
    """LayerNormTiling t; GetLayerNormNDTilingInfo(S(3, 3, 80, 80), 0, sizeof(T), false, t);
    LayerNorm(z, z[768], z[896], x, y, y[80],
              LEAST(GetLayerNormMaxMinTmpSize, S(3, 3, 80, 80), sizeof(T), false), T(0.125), t);""",
    layer,
    BOTH,
)


def ragged_layer(x, y):
    rows, mean, variance = normal(matrix(x, 5, 72)[:, :67])
    return {0: padded(rows * y[:67], 72), 768: mean, 896: (variance + 0.125) ** -0.5}


noisy(
    """LayerNorm<T, T, false, NO_BETA>(z, z[768], z[896], x, y, y, 0.125f,
        LEAST(GetLayerNormMaxMinTmpSize, S(5, 67), 4, false, true, false), {5, 67, 72}, {});""",
    ragged_layer,
    BOTH,
    ["float32"],
)


def normalised(x, y):
    rstd = (y[32:52, None] ** 2 + 0.125) ** -0.5
    rows = (matrix(x, 20, 24)[:, :21] - y[:20, None]) * rstd * y[64:85] + y[96:117]
    return {0: padded(rows, 24), 768: rstd}


noisy(
    """Mul(y[32], y[32], y[32], 20); Normalize(z, z[768], y, y[32], x, y[64], y[96],
        LEAST(GetNormalizeMaxMinTmpSize, S(20, 21), 4, 4, false, true, false), 0.125f, {20, 21,
            24});""",
    normalised,
    dtypes=["float32"],
)


def deep(x, y):
    rows, mean, variance = normal(2 * matrix(x, 4, 80) + matrix(y, 4, 80))
    return {0: rows * y[592:672] + y[512:592], 768: mean, 896: variance}


noisy(
    """DeepNormTiling t; GetDeepNormTilingInfo(S(1, 4, 80), S(1, 4, 80), 0, sizeof(T), false,
        false, t);
    DeepNorm(z, z[768], z[896], x, y, y[512], y[592],
        LEAST(GetDeepNormMaxMinTmpSize, S(1, 4, 80), sizeof(T), false, false), T(2), T(0.125),
            t);""",
    deep,
)


def batch(x, y):
    rows, mean, variance = normal(matrix(x, 7, 96), 0)
    return {0: rows * y[:7, None] + y[16:23, None], 768: mean, 896: variance}


noisy(
    """BatchNormTiling t; GetBatchNormNDTilingInfo(S(7, 6, 16), S(7, 6, 16), 0, sizeof(T), false,
        t);
    BatchNorm(z, z[768], z[896], x, y, y[16],
        LEAST(GetBatchNormMaxMinTmpSize, S(7, 6, 16), S(7, 6, 16), sizeof(T), false), T(0.125),
            t);""",
    batch,
    BOTH,
)


def group(x, y):
    groups, mean, variance = normal(matrix(x, 12, 16)[:, :15].reshape(4, 45))
    channels = groups.reshape(2, 6, 15) * y[:6, None] + y[16:22, None]
    return {0: padded(channels.reshape(12, 15), 16), 768: mean, 896: variance}


noisy(
    """GroupNormTiling t; GetGroupNormNDTilingInfo(S(2, 6, 3, 5), 0, sizeof(T), false, 2, t);
    GroupNorm(z, z[768], z[896], x, y, y[16],
        LEAST(GetGroupNormMaxMinTmpSize, S(2, 6, 3, 5), sizeof(T), false, 2), T(0.125), t);""",
    group,
    BOTH,
)


def by_differences(x, y):
    """The gradient of sum(dy * gamma * normal(x)), by central differences."""
    rows, dy, gamma = matrix(x, 3, 80), matrix(y, 3, 80), y[512:592]
    moved = (rows[:, None] + sign * 1e-6 * np.eye(80) for sign in (1, -1))
    above, below = ((normal(each)[0] * (dy * gamma)[:, None]).sum(2) for each in moved)
    return {0: (above - below) / 2e-6, 768: (dy * normal(rows)[0]).sum(0), 896: dy.sum(0)}


noisy(
    """auto s = S(1, 3, 80, 80); auto f = ub.Alloc<T>(512);
    LayerNormTiling a; GetLayerNormNDTilingInfo(s, 0, sizeof(T), false, a);
    LayerNormGradTiling b; GetLayerNormGradNDTilingInfo(s, 0, sizeof(T), false, b);
    LayerNormGradBetaTiling c; GetLayerNormGradBetaNDTilingInfo(s, 0, sizeof(T), false, c);
    LayerNorm(f, f[256], f[272], x, y, y, T(0.125), a);
    LayerNormGrad(z, f, y, x, f[272], f[256], y[512],
                  LEAST(GetLayerNormGradMaxMinTmpSize, s, sizeof(T), false), T(0.125), b);
    LayerNormGradBeta(z[768], z[896], f, y,
                      LEAST(GetLayerNormGradBetaMaxMinTmpSize, s, sizeof(T), false), c);""",
    by_differences,
    BOTH,
)
WELFORD = """auto means = y, squares = y[128]; Duplicate(y, 0.0f, 256);
auto room = LEAST(GetWelfordUpdateMaxMinTmpSize, S(1, 80), 4, 4, false, true);
for (uint32_t at = 0; at < 4; ++at) WelfordUpdate<float, float, false, KEEPS>(means, squares, means,
    squares, x[80 * at], room, {1, 80, std::min(80u, COUNT - 80 * at), 1.0f / (at + 1)});
auto more = LEAST(GetWelfordFinalizeMaxMinTmpSize, S(80), 4, false);
"""
for count, call in (
    (
        320,
        """WelfordFinalize(z, z[8], means, squares, more, {4, 80, 4, 80, 0, 0, 1.f / 80,
            1.f / 320});""",
    ),
    (
        253,
        """WelfordFinalize(z, z[8], means, squares, more, {4, 80, 4, 13, 3, 67, 1.f / 80,
            1.f / 253});""",
    ),
    (
        253,
        """auto n = ub.Alloc<int32_t>(80); Duplicate(n, 3, 80); Duplicate(n, 4, 13);
        WelfordFinalize(z, z[8], means, squares, n, more, {4, 80, 0, 0, 0, 0, 0, 1.f / 253});""",
    ),
):
    case(
        WELFORD.replace("COUNT", str(count)) + call,
        lambda x, y, count=count: {0: x[:count].mean(), 8: x[:count].var()},
        socs=BOTH,
        x=NOISE + 5,
    )

# Quantisation. Inputs are whole and factors are powers of 2, so that only the last step rounds.
TWOS = 2.0 ** RANDOM.integers(-2, 3, 1024)
HALVES, BYTES = "int8 float16", "float16 int8 float16"


def as_bytes(x, rounding=np.rint):
    return rounding(x).clip(-128, 127)


case(
    "AscendQuant(z, x, LEAST(GetAscendQuantMaxMinTmpSize, S(999), 4), 8.5f, 1.0f, 999);",
    lambda x, y: as_bytes(x[:999] * 8.5 + 1),
    "int8 float32",
    "910b 950 kirin",
)
case(
    "AscendQuant(z, x, y, y[64], 64, 64, 192);",
    lambda x, y: as_bytes(matrix(x, 3, 64) * y[:64] + y[64:128]),
    HALVES,
    BOTH,
    y=TWOS,
)
case(
    "x.SetSize(96); y.SetSize(32); AscendQuant<half>(z, x, y, half(2));",
    lambda x, y: as_bytes(matrix(x, 3, 32) * y[:32] + 2),
    HALVES,
    y=TWOS,
)
case(
    "Quantize<FLOOR_BY_TOKEN>(z, x, y, y[8], {5, 64});",
    lambda x, y: as_bytes(matrix(x, 5, 64) * y[:5, None] + y[8:13, None], np.floor),
    "int8 float32",
    "950",
    x=[0.99999 / TWOS[0] - TWOS[8] / TWOS[0]],
    y=TWOS,
)
case(
    "Quantize<ALL_ALIKE>(AS(fp8_e4m3fn_t, z), x, 2.0f, 0.0f, {1, 32});",
    lambda x, y: (2 * x[:32]).clip(-448, 448).astype(as_dtype("float8_e4m3fn")).view(np.uint8),
    "uint8 float32",
    "950",
    x=[1000, -1000, 0.3],
)
case(
    "AscendQuant<int8_t, half, half, false, NO_OFFSET, BY_GROUP>(z, x, y, y, {3, 96, 288, 64});",
    lambda x, y: as_bytes(matrix(x, 3, 96) * matrix(y, 3, 2).repeat(64, 1)[:, :96]),
    HALVES,
    "950",
    y=TWOS,
)
case(
    "AscendDequant(z, x, y, LEAST(GetAscendDequantMaxMinTmpSize, S(3, 24), 4), {3, 24, 20});",
    lambda x, y: padded(matrix(x, 3, 24)[:, :20] * y[:20], 32),
    "bfloat16 int32 float32",
    BOTH,
    y=TWOS,
)
case(
    "AscendDequant(z, x, AS(uint64_t, y), {1, 48, 16});",
    lambda x, y: matrix(x, 3, 16) * y[:32:2],
    "float16 int32 float32",
    y=TWOS,
)
case("AscendDequant(z, x, 0.5f, {2, 8, 8});", lambda x, y: x[:16] / 2, "float32 int32")
case(
    "x.SetSize(64); y.SetSize(16); AscendDequant(z, x, y);",
    lambda x, y: matrix(x, 4, 16) * y[:16],
    "float32 int32 float32",
)
case(
    "Dequantize<ACROSS>(z, x, y, 0, {40, 16, 32});",
    lambda x, y: matrix(x, 40, 16) * matrix(y, 2, 16).repeat(32, 0)[:40],
    "float32 int32 float32",
    "950",
)


def restored(shape, table, axis):
    def by_groups(x, y):
        offset, scale = (
            matrix(y[at:], *table).repeat(shape[axis] // table[axis], axis) for at in (0, 256)
        )
        return (matrix(x, *shape) + offset) * scale

    return by_groups


case(
    """x.SetSize(512); AscendAntiQuant<int8_t, half, false>(z, x, y, y[256], LEAST(
    GetAscendAntiQuantMaxMinTmpSize, S(8, 64), S(2, 64), false, ge::DT_INT8, ge::DT_FLOAT16), 8,
        {2, 64, 2, 64});""",
    restored((8, 64), (2, 64), 0),
    BYTES,
    "910b 950 kirin",
    y=TWOS,
)
case(
    """x.SetSize(640); AscendAntiQuant<int8_t, half, true>(z, x, y, y[256], LEAST(
    GetAscendAntiQuantMaxMinTmpSize, S(10, 64), S(10, 2), true, ge::DT_INT8, ge::DT_FLOAT16), 64,
        {10, 2, 10, 2});""",
    restored((10, 64), (10, 2), 1),
    BYTES,
    y=TWOS,
)
case(
    "AntiQuantize<ALONG>(z, x, y[256], y, {5, 96, 32});",
    restored((5, 96), (5, 3), 1),
    BYTES,
    "950",
    y=TWOS,
)
case(
    """x.SetSize(32); AscendAntiQuant<int4b_t, bfloat16_t, false>(z, AS(int4b_t, x),
        bfloat16_t(0.5f), 1);""",
    lambda x, y: np.tile([0.5, -1], 32),
    "bfloat16 uint8",
    x=[0xE1] * 32,
)

# Masks.
COINS = RANDOM.integers(0, 2, 1024)
COIN_BITS = np.unpackbits(MASK := RANDOM.integers(0, 256, 256, np.uint8), bitorder="little")
case(
    "DropOut(z, x, y, LEAST(GetDropOutMaxMinTmpSize, S(3, 80), 4, false), 0.25f, {3, 80, 96});",
    lambda x, y: 4 * matrix(x, 3, 80) * matrix(y, 3, 96)[:, :80],
    "float32 float32 uint8",
    "910b 950 kirin",
    y=COINS,
)
case(
    "DropOut(z, x, y, 0.5f, {3, 80, 10});",
    lambda x, y: 2 * x[:240] * COIN_BITS[:240],
    "float16 float16 uint8",
    y=MASK,
)
case(
    "DropOut(z, x, y, 0.5f, {3, 80, 32});",
    lambda x, y: 2 * matrix(x, 3, 80) * matrix(COIN_BITS, 3, 256)[:, :80],
    "float32 float32 uint8",
    BOTH,
    y=MASK,
)
for mask_type in ("int8", "uint16", "uint32"):
    case(
        """auto room = LEAST(GetSelectMaxMinTmpSize, S(3, 16), S(1), 2, S(3, 32), 1, false);
        Select(z, x, half(9), y, room, {3, 16, 32});
        Select(z[48], half(9), x, y, room, {1, 16, 32});""",
        lambda x, y: [
            *np.where(matrix(y, 3, 32)[:, :16].ravel(), 9, x[:48]),
            *np.where(y[:16], x[:16], 9),
        ],
        f"float16 float16 {mask_type}",
        BOTH,
        y=COINS[:96] * -1,
    )

# Reductions and sorts.
for name, oracle in (("Sum", np.sum), ("Mean", np.mean), ("Prod", np.prod), ("Max", np.max)):
    case(
        f"""uint32_t s[] = {{5, 75}};
        Reduce{name}<float, Pattern::Reduce::AR>(z, x, LEAST(GetReduce{name}MaxMinTmpSize, S(5, 75),
            ge::DT_FLOAT, ReducePattern::AR, true, false), s, true);
        Reduce{name}<float, Pattern::Reduce::RA>(z[8], x, LEAST(GetReduce{name}MaxMinTmpSize, S(5,
            75),
            ge::DT_FLOAT, ReducePattern::RA, true, false), s, true);""",
        lambda x, y, f=oracle: {
            0: f(matrix(x, 5, 80)[:, :75], 1),
            8: f(matrix(x, 5, 80)[:, :75], 0),
        },
        socs=BOTH,
        x=1 + NOISE / 30,
    )
case(
    "uint32_t s[] = {3, 32}; ReduceAny<uint8_t, Pattern::Reduce::AR>(z, x, s, true);",
    lambda x, y: [0, 1, 0],
    "uint8",
    x=np.arange(96) == 40,
)
noisy(
    """Sum(z, x, LEAST(GetSumMaxMinTmpSize, 150, sizeof(T), false), {3, 160, 150});
    Mean<T, float>(z[16], x, LEAST(GetMeanMaxMinTmpSize, 150, sizeof(T), 4, false), {3, 160,
        150});""",
    lambda x, y: {0: matrix(x, 3, 160)[:, :150].sum(1), 16: matrix(x, 3, 160)[:, :150].mean(1)},
)
for dtype in FLOATS:
    case(
        """CumSum(z, y, x, LEAST(GetCumSumMaxMinTmpSize, S(19, 16), 4, true, false), {19, 16});
        CumSum<decltype(x.GetValue(0)), DOWN>(z[512], z[896], x, {19, 16});""",
        lambda x, y: {
            0: matrix(x, 19, 16).cumsum(1),
            512: matrix(x, 19, 16).cumsum(0),
            896: matrix(x, 19, 16).sum(0),
        },
        dtype,
        BOTH,
    )


def largest(x, y):
    order = np.argsort(-matrix(x, 2, 160), kind="stable")[:, :8]
    return {0: np.take_along_axis(matrix(x, 2, 160), order, 1), 16: order}


case(
    """auto at = ub.Alloc<int32_t>(16); TopK(z, at, x, at, AS(bool, y), LEAST(GetTopKMaxMinTmpSize,
        CHIP, 160, 2, false, false, TopKMode::TOPK_NORMAL, true, 4), 8, {}, {2, 160, 160});
    Cast(z[16], at, RoundMode::CAST_RINT, 16);""",
    largest,
    socs=BOTH,
)
case(
    """auto at = AS(uint32_t, y); CreateVecIndex(AS(int32_t, y), 0, 160);
    auto records = ub.Alloc<float>(320);
    Sort<float, true>(records, x, at, AS(float, ROOM(GetSortTmpSize(CHIP, 160, 4))), 5);
    Extract(z, at, records, 5); Cast(z[160], AS(int32_t, y), RoundMode::CAST_RINT, 160);""",
    lambda x, y: [*-np.sort(-x[:160]), *np.argsort(-x[:160], kind="stable")],
)
WIDE = RANDOM.integers(-4, 4, 150) * 30011 * RANDOM.integers(1, 3, 150)
for dtype, numbers in (
    ("int32", WIDE),
    ("uint32", WIDE),
    ("int64", WIDE << 20),
    ("int8", ()),
    ("float16", ()),
):
    case(
        """auto at = ub.Alloc<uint32_t>(160);
        Sort(z, at, x, LEAST(GetSortMaxMinTmpSize, S(150), ge::DT_INT32, ge::DT_UINT32, false,
            {}), 150);
        z.SetValue(150, at.GetValue(9) % 100);
        Sort<decltype(x.GetValue(0)), false, FALLING>(z[256], x, 150);""",
        lambda x, y: {
            0: np.sort(x[:150]),
            150: np.argsort(x[:150], kind="stable")[9] % 100,
            256: -np.sort(-x[:150]),
        },
        dtype,
        "950",
        x=numbers,
    )

# Rearranging.
for dtype, size in (("float32", 4), ("int8", 1)):
    case(
        f"""using T = decltype(x.GetValue(0));
        uint32_t d[] = {{5, 37}}, row[] = {{1, 37}}, column[] = {{5, 1}};
        Broadcast<T, 2, 0>(z, x, d, row, LEAST(GetBroadCastMaxMinTmpSize, CHIP, S(1, 37), S(5,
            37), {size}, false));
        BroadCast<T, 2, 1>(z[512], x, d, column, LEAST(GetBroadCastMaxMinTmpSize, CHIP, S(5, 1),
            S(5, 37), {size}, false));""",
        lambda x, y: {0: np.tile(x[:37], 5), 512: x[:5].repeat(37)},
        dtype,
        BOTH,
    )
case(
    """PadTiling t; PadTilingFunc(S(3, 13), S(3, 13), 0, 2, t);
    Pad(z, x, {2, 1, -5}, LEAST(GetPadMaxMinTmpSize, S(3, 13), 2), t);""",
    lambda x, y: np.pad(matrix(x, 3, 13), [(0, 0), (2, 1)], constant_values=-5),
    "float16",
)
case(
    """UnPadTiling t; UnPadTilingFunc(S(3, 16), 0, 4, t);
    UnPad(z, x, {0, 3}, LEAST(GetUnPadMaxMinTmpSize, CHIP, S(3, 16), 4), t);""",
    lambda x, y: matrix(x, 3, 16)[:, :13],
)
case(
    """ConfusionTransposeTiling t; GetTransposeTilingInfo(S(32, 48), 0, 2, 7, t);
    Transpose(z, x, TransposeType::TRANSPOSE_ND2ND_ONLY, t);""",
    lambda x, y: matrix(x, 32, 48).T,
    "float16",
)


def channels_last(x):
    """(N, C, D, HW) = (2, 19, 1, 6), in rows of 16, as (N, C1, HW, 16)."""
    filled = np.pad(matrix(x, 2, 19, 16)[..., :6], [(0, 0), (0, 13), (0, 0)])
    return filled.reshape(2, 2, 16, 6).swapaxes(2, 3)


LAYOUTS = """auto plain = MakeLayout(MakeShape(2, 19, 1, 2, 3), MakeStride());
auto other = MakeLayout(MakeShape(0), MakeStride()); using A = decltype(plain);
using B = decltype(other);
auto room = LEAST(GetTransDataMaxMinTmpSize, CHIP, S(2, 19, 1, 2, 3), S(0), ge::DT_FLOAT16,
    TO_BLOCKS);
"""
case(
    LAYOUTS + "TransData<TO_BLOCKS>(z, x, room, TransDataParams<A, B>{plain, other});",
    lambda x, y: channels_last(x),
    "float16",
    BOTH,
)
case(
    LAYOUTS
    + """TransData<TO_BLOCKS>(y, x, TransDataParams<A, B>{plain, other});
    TransData<FROM_BLOCKS>(z, y, room, TransDataParams<B, A>{other, plain});""",
    lambda x, y: padded(matrix(x, 38, 16)[:, :6], 16),
    "int16",
)
case(
    LAYOUTS
    + """auto all = ub.Alloc<half>(3072);
    TransData<TO_FRACTALS>(all, x, room, TransDataParams<A, B>{plain, other});
    DataCopy(z, all[1024], 2048);""",
    lambda x, y: (
        np.pad(channels_last(x), [(0, 14), *[(0, 0)] * 3]).transpose(1, 2, 0, 3).ravel()[1024:]
    ),
    "float16",
)
case(
    """auto nested = MakeLayout(MakeShape(MakeShape(2, 6), MakeShape(3, 5)),
        MakeStride(MakeStride(3, 6), MakeStride(1, 36)));
    z.SetValue(0, nested(MakeCoord(11, 13)));
    z.SetValue(1, Crd2Idx(MakeCoord(1, 2), MakeShape(4, 5), MakeStride(5, 1)));""",
    lambda x, y: [1 * 3 + 5 * 6 + 1 * 1 + 4 * 36, 7],
    "int32",
)

# Random numbers. The first two are known answers of Random123, the authors' library.
case(
    "PhiloxRandom<10>(z, {0, 0}, {0, 0, 0, 0}, 4);",
    lambda x, y: [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
    "uint32",
    "950",
)
case(
    """PhiloxRandom<10>(y, {~0u, ~0u}, {~0u - 7, ~0u, ~0u, ~0u}, {12, 3, 8}); Adds(z, y[16], 0u, 8);
    PhiloxRandom<10>(y, {0, 0}, {~0u - 1, ~0u, ~0u, ~0u}, 12); Adds(z, y[8], 0u, 4);""",
    lambda x, y: [
        0x6627E8D5,
        0xE169C58D,
        0xBC57AC4C,
        0x9B00DBD8,
        0x408F276D,
        0x41C83B0E,
        0xA20BC7C6,
        0x6D5451FD,
    ],
    "uint32",
    "950",
)
case("PhiloxRandom<10>(z, {0, 0}, {0, 0, 0, 0}, 1);", lambda x, y: [0x27E8D5 / 2**23], socs="950")


@pytest.mark.parametrize(("snippet", "soc", "expected", "given"), CASES)
def test_values(snippet, soc, expected, given):
    _, x, y = (each.astype(np.float64) for each in snippet.arrays(**given))
    z = snippet(soc, **given)[0]
    parts = expected(x, y)
    rest = np.ones(z.size, bool)
    for offset, part in (parts if isinstance(parts, dict) else {0: parts}).items():
        part = np.ravel(part).astype(np.float64)
        rest[offset : offset + part.size] = False
        unit = {"float32": ULPS * 2.0**-24, "float16": 2.0**-9}.get(z.dtype.name, 0)
        got = z[offset : offset + part.size].astype(np.float64)
        np.testing.assert_allclose(
            got, part, unit, unit * np.median(abs(part)), err_msg=f"at {offset}"
        )
    np.testing.assert_array_equal(z[rest], z.dtype.type(7))


FAULTS = [
    ("Hypot(z, x, y, 8);", Kind.UNSUPPORTED, "Hypot"),
    ("Tanh(AS(int32_t, z), AS(int32_t, x), 8);", Kind.UNSUPPORTED, "Tanh of int32"),
    ("Tanh(z[1], x, 8);", Kind.ALIGNMENT, "in Tanh"),
    ("Tanh(z, x, 1 << 20);", Kind.RANGE, "passes the end of UB"),
    ("SoftMax(z, x, SoftMaxTiling(), {2, 12, 2, 12});", Kind.RANGE, "blocks of 32 B"),
    ("SoftMax(z, x, SoftMaxTiling());", Kind.RANGE, "oriSrcK"),
    ("RmsNorm(z, x, y, 0.1f, {});", Kind.RANGE, "originalHLength"),
    ("GroupNorm(z, z, z, x, y, y, 0.1f, {});", Kind.RANGE, "multiple of the groups"),
    ("AscendQuant(AS(int8_t, z), x, y, 0.0f, 32, 40);", Kind.RANGE, "number of scales"),
]
WARNINGS = [
    ("Tanh(z, x, ROOM(64), 512);", Kind.OVERFLOW, "the vendor's may need less"),
    ("Tanh(x, x, 512);", Kind.OVERLAP, "does not let the destination of Tanh overlap"),
    ("Tanh(z, x, 1032);", Kind.RANGE, "which has 4,096 B"),
]


def with_snippets(rows):
    return [pytest.param(SOURCE.in_ub(code), *rest, id=code) for code, *rest in rows]


@pytest.mark.parametrize(("snippet", "kind", "words"), with_snippets(FAULTS))
def test_faults(snippet, kind, words):
    finding = snippet.fault()
    assert finding.kind is kind
    assert words in finding.message


@pytest.mark.parametrize(("snippet", "kind", "words"), with_snippets(WARNINGS))
def test_warnings(snippet, kind, words):
    warnings = snippet.launch(snippet.arrays()).warnings
    assert any(each.kind is kind and words in each.message for each in warnings)
