"""Rearranging."""

import numpy as np

from library_cases.source import (
    BOTH,
    case,
    matrix,
    padded,
)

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
