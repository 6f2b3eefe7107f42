"""Tensors on the host's side: descriptions, and arrays as people have them."""

import math
import operator
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.base.dtypes import EXTENDED, Array, DType, as_dtype
from npusim.base.errors import InputError
from npusim.base.text import refuse_grouped_digits

MAX_RANK = 32


def as_shape(shape: Any) -> tuple[int, ...]:
    try:
        dims = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise InputError(f"a shape is made of whole numbers, not {shape!r}") from None
    if any(dim < 0 for dim in dims):
        raise InputError(f"shape {dims} has a negative size")
    if len(dims) > MAX_RANK:
        raise InputError(f"a shape has at most {MAX_RANK} axes, not {len(dims)}")
    if math.prod(filter(None, dims)) >= 2**56:
        raise InputError(f"shape {dims} is larger than any memory")
    return dims


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """A shape and a dtype. In place of an array, it asks for timing alone."""

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: int | Iterable[int], dtype: object) -> None:
        object.__setattr__(self, "shape", as_shape(shape))
        object.__setattr__(self, "dtype", as_dtype(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape}, {self.dtype.name!r})"

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape)) or 'scalar'}:{self.dtype.name}"


class Workspace(TensorSpec):
    """Scratch in global memory. It starts undefined, and nothing is returned from it."""


def parse_spec(text: str) -> TensorSpec:
    """Reads `4096x4096:float16` or `scalar:int8`, as `str(spec)` writes them."""
    dims, colon, dtype = text.strip().rpartition(":")
    dims = dims.strip().strip("()[]").strip().rstrip(",").lower()
    sizes = [] if dims in ("", "scalar") else re.split(r"\s*[x,*\N{MULTIPLICATION SIGN}]\s*", dims)
    if not colon or not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise InputError(f"{text!r} is not a shape and dtype such as 4096x4096:float16")
    if re.search(r"\d,\d{3}(?!\d)", dims) and re.search(r"[^\d,\s]", dims):
        raise InputError(
            f"the comma in {text!r} may group thousands or separate axes; "
            "write thousands with no comma, and x between all axes"
        )
    refuse_grouped_digits(dims)
    return TensorSpec(map(int, sizes), dtype)


def spec_of(tensor: Array | TensorSpec) -> TensorSpec:
    return tensor if isinstance(tensor, TensorSpec) else TensorSpec(tensor.shape, tensor.dtype)


def as_tensor(value: Any, name: str) -> Array | TensorSpec:
    """A spec as it is; anything else as an array that shares the value's memory."""
    if isinstance(value, TensorSpec):
        return value
    try:
        array = _from_torch(value) if _is_torch(value) else np.asarray(value)
        as_dtype(array.dtype)
    except (InputError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers or a TensorSpec: {error}") from None
    return array


def _is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _from_torch(tensor: Any) -> Array:
    dtype = as_dtype(tensor.dtype)
    tensor = tensor.detach()
    if dtype.name in EXTENDED:  # torch hands NumPy only the types that NumPy has built in.
        tensor = tensor.view(getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}"))
    return np.asarray(tensor.numpy()).view(dtype)
