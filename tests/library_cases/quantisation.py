"""Quantisation. Inputs are whole and factors are powers of 2, so that only the last step rounds."""

import numpy as np

from library_cases.source import (
    BOTH,
    case,
    matrix,
    padded,
)
from npusim.base.dtypes import as_dtype

RANDOM = np.random.default_rng(0)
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
