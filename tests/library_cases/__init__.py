"""Calls of the library from Ascend C, each with its result in NumPy. Each file adds its own."""

from library_cases import (
    masks,
    mathematics,
    norms,
    philox,
    quantisation,
    rearranging,
    reductions,
    softmaxes,
)

__all__ = [
    "masks",
    "mathematics",
    "norms",
    "philox",
    "quantisation",
    "rearranging",
    "reductions",
    "softmaxes",
]
