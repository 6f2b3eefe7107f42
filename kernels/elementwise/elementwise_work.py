"""An element-wise problem, as far as its tiling is concerned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from npusim import TensorSpec

from .broadcasting import Shape

DType: TypeAlias = np.dtype[Any]


@dataclass(frozen=True)
class Work:
    """The names end with the output's.

    Inputs are widened from `input` to `operand`, and `result` is narrowed to `output`. A mask is
    turned into bytes by selecting in `result`. With no `vector_cycles`, the input is only moved.
    """

    names: tuple[str, ...]
    shapes: tuple[Shape, ...]
    input: DType
    operand: DType
    result: DType
    output: DType
    gives_mask: bool
    scratch: tuple[str, ...]
    vector_cycles: float
    scalars: tuple[tuple[str, TensorSpec], ...] = ()
    compute: Callable[..., None] | None = field(default=None, hash=False)
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)
    cache: Mapping[str, str] = field(default_factory=dict, hash=False)
