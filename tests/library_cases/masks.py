"""Masks."""

import numpy as np

from library_cases.source import (
    BOTH,
    case,
    matrix,
)

RANDOM = np.random.default_rng(0)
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
