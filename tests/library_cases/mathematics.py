"""Mathematics."""

import numpy as np

from library_cases.source import (
    BOTH,
    case,
    noisy,
)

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
