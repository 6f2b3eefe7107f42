"""Compares an operator's outputs with its reference."""

from typing import Any, Self

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of, float_info, is_float
from npusim.trace import Trace
from npusim.trace.stores import Blame, blame

_CHUNK_ELEMENTS = 1 << 20


class Mismatch(str):
    """How an output differs, in words. `wrong` marks the elements of `tensor` that do."""

    tensor: str
    wrong: Array

    def __new__(cls, text: str, tensor: str, wrong: Array) -> Self:
        made = super().__new__(cls, text)
        made.tensor, made.wrong = tensor, wrong
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def blame_for(difference: str | None, trace: Trace) -> Blame | None:
    """An operator's own `compare` gives only words, which name no elements."""
    if not isinstance(difference, Mismatch):
        return None
    return blame(trace, difference.tensor, difference.wrong)


def with_blame(difference: str, trace: Trace) -> str:
    """In one line."""
    found = blame_for(difference, trace)
    return f"{difference}; {found.in_one_line()}" if found else difference


def default_tolerance(dtype: DType) -> tuple[float, float]:
    """(rtol, atol): a few units in the last place for floats, and otherwise exact."""
    if not is_float(dtype):
        return 0.0, 0.0
    slack = max(2 * float(float_info(dtype).eps), 1e-5)
    return slack, slack


def mismatch(
    name: str, got: Array, expected: Array, rtol: float, atol: float, source: str = "the reference"
) -> str | None:
    """How an output differs from the reference. With no tolerance, the bits must be equal."""
    if got.shape != expected.shape:
        return f"{name} has the shape {got.shape}, but {source} has {expected.shape}"
    with np.errstate(all="ignore"):
        ours, theirs = got.ravel(), expected.astype(got.dtype).ravel()
        wrong = ours.view(bits_of(got.dtype)) != theirs.view(bits_of(got.dtype))
        for start in range(0, ours.size if rtol or atol else 0, _CHUNK_ELEMENTS):
            part = slice(start, start + _CHUNK_ELEMENTS)
            if wrong[part].any():
                wide = ours[part].astype(np.float64), theirs[part].astype(np.float64)
                wrong[part] = ~np.isclose(*wide, rtol, atol, equal_nan=True)
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    index = ", ".join(map(str, np.unravel_index(first, got.shape or (1,))))
    text = (
        f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements of {name} differ from "
        f"{source}; {name}[{index}] is {ours[first]}, not {theirs[first]}"
    )
    return Mismatch(text, name, wrong.reshape(got.shape))
