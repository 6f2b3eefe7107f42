"""Activation functions, and their gated forms."""

import math
from typing import Any

from npusim.library.functions import ASCEND, FLOATS, lanewise
from npusim.library.values import Value, exp, maximum, minimum

_GELU: dict[str, Any] = {
    "apart": False,
    "template": "T, unused highPrecision, unused highPerformance",
    "parameters": "T[] dst, T[] src, scratch?, count",
}


@lanewise("Sigmoid")
def sigmoid(x: Value) -> Value:
    return 1 / (exp(-x) + 1)


@lanewise("Swish", ASCEND, parameters="T[] dst, T[] src, count, T beta")
def swish(x: Value, beta: Value | float) -> Value:
    return x / (exp(-(x * beta)) + 1)


@lanewise("Silu", parameters="T[] dst, T[] src, count")
def silu(x: Value) -> Value:
    return x / (exp(-x) + 1)


@lanewise("Gelu", **_GELU)
def gelu(x: Value) -> Value:
    """The approximation by tanh."""
    return x / (exp((x * x * 0.044715 + 1) * x * -math.sqrt(8 / math.pi)) + 1)


@lanewise("FasterGelu", **_GELU)
def faster_gelu(x: Value) -> Value:
    return x / (exp(x * -1.702) + 1)


@lanewise("FasterGeluV2", ASCEND, **_GELU)
def faster_gelu_v2(x: Value) -> Value:
    """A parabola stands for erf."""
    short = minimum(abs(x) * 0.7071, 1.769) - 1.769
    return abs(x) * (short * short * -0.1444 + 0.5) + x * 0.5


@lanewise("GeGLU")
def geglu(x: Value, gate: Value) -> Value:
    return x * gelu(gate)


@lanewise("ReGlu", dtypes=f"{FLOATS} bfloat16")
def reglu(x: Value, gate: Value) -> Value:
    return x * maximum(gate, 0)


@lanewise("SwiGLU", parameters="T[] dst, T[] src0, T[] src1, float beta, scratch?, count?")
def swiglu(x: Value, gate: Value, beta: Value) -> Value:
    return x * swish(gate, beta)
