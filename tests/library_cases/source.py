"""What all cases share: one C++ source, and the ways to add to it.

A call has the least scratch that its query allows. A warning would tell if that were too little.
"""

import numpy as np
import pytest
from snippets import Snippets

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
NOISE, OTHER_NOISE = np.random.default_rng(0).uniform(-3, 3, (2, 1024))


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
