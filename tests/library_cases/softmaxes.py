"""The SoftMax family."""

import numpy as np

from library_cases.source import (
    BOTH,
    case,
    in_blocks,
    matrix,
    noisy,
)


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
