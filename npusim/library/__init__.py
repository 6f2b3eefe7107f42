"""The vendor's high-level functions, made of simulated instructions. See docs/library.md.

Each is an entry of `FUNCTIONS`, which Ascend C reaches too. Python kernels have those in `__all__`.
"""

from dataclasses import replace
from functools import cache

from npusim.library import (  # noqa: F401 - each adds to the table
    activations,
    filters,
    logic,
    normalisation,
    philox,
    powers,
    quantisation,
    rearranging,
    reductions,
    rounding,
    softmaxes,
    sorting,
    special,
    trigonometry,
)
from npusim.library.functions import FUNCTIONS, Function
from npusim.library.multiplying.views import matmul

__all__ = [
    "acos",
    "acosh",
    "arange",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "broadcast",
    "ceil",
    "cos",
    "cosh",
    "dequantize",
    "digamma",
    "erf",
    "erfc",
    "floor",
    "fmod",
    "frac",
    "geglu",
    "gelu",
    "hypot",
    "layer_norm",
    "lgamma",
    "log",
    "log2",
    "log10",
    "matmul",
    "power",
    "quantize",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_sum",
    "reglu",
    "rms_norm",
    "round",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softmax",
    "swiglu",
    "swish",
    "tan",
    "tanh",
    "top_k",
    "trunc",
]
# The optional parameters that Python kernels have. The others serve Ascend C alone.
_OPTIONS = {
    "beta",
    "epsilon",
    "gamma",
    "group",
    "largest",
    "maxima",
    "mean",
    "offset",
    "rstd",
    "sums",
    "variance",
}


@cache
def __getattr__(name: str) -> Function:
    if name not in __all__:
        raise AttributeError(f"npusim.library has no {name!r}; it has {', '.join(__all__)}")
    whole = FUNCTIONS[name].signature
    kept = [x for x in whole.parameters.values() if x.default is x.empty or x.name in _OPTIONS]
    return replace(FUNCTIONS[name], signature=whole.replace(parameters=kept))


def __dir__() -> list[str]:
    return __all__
