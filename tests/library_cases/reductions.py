"""Reductions and sorts."""

import numpy as np

from library_cases.source import (
    BOTH,
    FLOATS,
    NOISE,
    case,
    matrix,
    noisy,
)

RANDOM = np.random.default_rng(0)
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
