"""Small problems for every operator: aligned and ragged, in several dtypes.

An input is SHAPE:DTYPE for seeded values, or DTYPE(VALUE) for a scalar.
"""

from typing import Any

CHIPS = ("910b", "950", "kirin")

Problem = tuple[list[str], dict[str, Any]]


def _plain(*inputs: str) -> list[Problem]:
    return [(each.split(), {}) for each in inputs]


def _split(x: str, sizes: list[int], axis: int) -> Problem:
    return [x], {"size_splits": sizes, "split_dim": axis, "num_split": len(sizes)}


def _resize(x: str, *size: int, **attrs: Any) -> Problem:
    return [x], {"output_size": list(size), **attrs}


_UNARY = _plain("32x1024:float16", "7x1237:float32")
_BINARY = _plain("32x512:float16 32x512:float16", "37x203:float32 203:float32")
_BROADCASTS = _plain("5x1x67:float16 9x1:float16", "33x129:bfloat16 scalar:bfloat16")

PROBLEMS: dict[str, list[Problem]] = {
    "Add": _BINARY + _BROADCASTS,
    "Cast": [
        (["32x1024:float32"], {"to": "float16"}),
        (["7x1237:float16"], {"to": "float32"}),
        (["4099:float32"], {"to": "bfloat16"}),
    ],
    "Exp": _UNARY,
    "Gelu": [*_UNARY, (["4099:float16"], {"approximate": "tanh"})],
    "GreaterEqual": _BINARY,
    "IFMR": [
        (["8x512:float16"], {"search_step": 0.2}),
        (["3x701:float32"], {"search_step": 0.1, "with_offset": False}),
    ],
    "IsClose": [
        *_BINARY,
        *_plain("5x1x67:int32 9x1:int32"),
        (["4099:bfloat16", "4099:bfloat16"], {"rtol": 0.5, "equal_nan": True}),
    ],
    "Less": _BINARY,
    "MatMul": [
        *_plain("128x256:float16 256x128:float16", "70x133:float16 133x45:float16"),
        (["77x50:float32", "77x90:float32"], {"transpose_x1": True}),
        (["33x200:float16", "150x200:float16"], {"transpose_x2": True}),
        (["72x40:bfloat16", "56x72:bfloat16"], {"transpose_x1": True, "transpose_x2": True}),
    ],
    "Maximum": _BINARY,
    "Mul": _BINARY,
    "Pow2ScaleThenCast": [
        (["16x1024:float32", "int8(2)"], {"to": "FLOAT8_143"}),
        (["7x1237:float16", "int32(-3)"], {"to": "FLOAT8_152"}),
    ],
    "RealDiv": _BINARY,
    "RmsNorm": _plain(
        "32x512:float16 512:float16", "13x77:float32 77:float32", "2x9001:bfloat16 9001:bfloat16"
    ),
    "Sigmoid": _UNARY,
    "Softmax": _plain("32x512:float16", "13x77:float32", "2x9001:float16"),
    "SplitV": [
        _split("64x512:float16", [128, 256, -1], 1),
        _split("301x23:float32", [3, 7, 1, -1], 1),
        _split("500x10:int8", [1, 4, 5], 1),
        _split("37x5x9:int64", [10, 0, 27], 0),
    ],
    "Sub": _BINARY,
    "TensorMove": _UNARY,
    "UpsampleBicubic2dAA": [
        _resize("1x2x32x64:float32", 16, 32),
        _resize("1x3x19x23:float16", 29, 37, align_corners=True),
        _resize("2x1x45x17:bfloat16", 11, 17),
    ],
}
