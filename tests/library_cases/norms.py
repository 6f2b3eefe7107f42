"""Norms."""

import numpy as np

from library_cases.source import (
    BOTH,
    NOISE,
    case,
    matrix,
    noisy,
    padded,
)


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
