"""Bits, truth values and tests. A truth value is 1 or 0."""

import math
from typing import Any

from npusim.lang.tensor import Tensor
from npusim.library.functions import (
    ASCEND,
    FLOATS,
    FUNCTIONS,
    INTEGERS,
    NUMBERS,
    ONLY_950,
    Vendor,
    function,
    lanewise,
)
from npusim.library.rearranging import rearrange
from npusim.library.rounding import is_infinite
from npusim.library.steps import Steps
from npusim.library.values import BYTE, Value, bitwise, maximum, minimum, where

_ON_BITS: dict[str, Any] = {"on": ONLY_950, "dtypes": INTEGERS, "template": "config, T"}
_ON_TRUTHS: dict[str, Any] = {
    "on": ONLY_950,
    "dtypes": f"bool {NUMBERS}",
    "exact": True,
    "template": "config, T, U",
}
_ON_TWO_TRUTHS: dict[str, Any] = _ON_TRUTHS | {"parameters": "T[] dst, U[] src0, U[] src1, count"}
_WITH_SCALAR = Vendor(
    "",
    ONLY_950,
    f"bool {NUMBERS}",
    template="config, T, U, S",
    parameters="T[] dst, U& src0, S& src1, count",
    setting="int8_t scalarTensorIndex = 1",
)
_TESTS: dict[str, Any] = {
    "on": ONLY_950,
    "dtypes": f"bool {FLOATS}",
    "template": "config, T, U",
    "parameters": "T[] dst, U[] src, scratch?, count",
}


@lanewise("Xor", ASCEND, "int16 uint16")
def xor(a: Value, b: Value) -> Value:
    return bitwise("and", bitwise("or", a, b), bitwise("not", bitwise("and", a, b)))


@lanewise("BitwiseAnd", **_ON_BITS)
def bitwise_and(a: Value, b: Value) -> Value:
    return bitwise("and", a, b)


@lanewise("BitwiseOr", **_ON_BITS)
def bitwise_or(a: Value, b: Value) -> Value:
    return bitwise("or", a, b)


@lanewise("BitwiseXor", **_ON_BITS)
def bitwise_xor(a: Value, b: Value) -> Value:
    return xor(a, b)


@lanewise("BitwiseNot", **_ON_BITS)
def bitwise_not(x: Value) -> Value:
    return bitwise("not", x)


def _truth(x: Value) -> Value:
    return where(x.equals(0), 0, 1, BYTE)


@lanewise("LogicalAnd", **_ON_TWO_TRUTHS)
def logical_and(a: Value, b: Value) -> Value:
    return minimum(_truth(a), _truth(b))


@lanewise("LogicalOr", **_ON_TWO_TRUTHS)
def logical_or(a: Value, b: Value) -> Value:
    return maximum(_truth(a), _truth(b))


@lanewise("LogicalXor", **_ON_TWO_TRUTHS)
def logical_xor(a: Value, b: Value) -> Value:
    return xor(_truth(a), _truth(b))


@lanewise("LogicalNot", **_ON_TRUTHS, parameters="T[] dst, U[] src, count")
def logical_not(x: Value) -> Value:
    return where(x.equals(0), 1, 0, BYTE)


def _with_scalar(
    name: str, steps: Steps, dst: Tensor, sides: list[Any], scalar_tensor_index: int
) -> None:
    """Of two tensors, one stands for its first element."""
    if all(isinstance(each, Tensor) for each in sides):
        first = sides[scalar_tensor_index][:1]
        sides[scalar_tensor_index] = steps.take(dst.shape, first.dtype)
        rearrange(steps, sides[scalar_tensor_index], first.broadcast_to(dst.shape))
    sides = [each if isinstance(each, Tensor) else int(each != 0) for each in sides]
    FUNCTIONS[name].body(steps, dst, *sides)


@function(_WITH_SCALAR._replace(name="LogicalAnds"))
def logical_ands(steps: Steps, dst: Tensor, a: Any, b: Any, *, scalar_tensor_index: int) -> None:
    _with_scalar("logical_and", steps, dst, [a, b], scalar_tensor_index)


@function(_WITH_SCALAR._replace(name="LogicalOrs"))
def logical_ors(steps: Steps, dst: Tensor, a: Any, b: Any, *, scalar_tensor_index: int) -> None:
    _with_scalar("logical_or", steps, dst, [a, b], scalar_tensor_index)


@lanewise("IsNan", **_TESTS)
def is_nan(x: Value) -> Value:
    return where(x.equals(x), 0, 1)


@lanewise("IsInf", **_TESTS)
def is_inf(x: Value) -> Value:
    return where(is_infinite(x), 1, 0)


@lanewise(
    "IsFinite",
    ONLY_950,
    f"bool bfloat16 {FLOATS}",
    template="T, U",
    parameters="U[] dst, T[] src, count",
)
def is_finite(x: Value) -> Value:
    return where(abs(x) < math.inf, 1, 0)


@lanewise(
    "Where",
    ONLY_950,
    f"bool {NUMBERS}",
    exact=True,
    template="T, U, S, V",
    parameters="T[] dst, U& src0, S& src1, V[] condition, count",
)
def choose(a: Value, b: Value, condition: Value) -> Value:
    return where(condition > 0, a, b)
