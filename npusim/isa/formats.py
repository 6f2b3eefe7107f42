"""The numbers that the cube takes, and that NumPy has no type for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.soc import Soc

_FLOAT32_MANTISSA_BITS = 23


class Format(NamedTuple):
    """`value` takes the codes, one to an element. Of two in a byte, the first has the low bits."""

    value: Callable[[Soc, Array], Array]
    per_element: int = 1

    def codes(self, stored: Array) -> Array:
        """Splits the last axis."""
        if self.per_element == 1:
            return stored
        pairs = stored.view(np.uint8)
        return np.stack([pairs & 0xF, pairs >> 4], -1).reshape(*stored.shape[:-1], -1)


def _hf32(soc: Soc, values: Array, ties_to_even: bool) -> Array:
    dropped = _FLOAT32_MANTISSA_BITS - soc.cube.hf32_mantissa_bits
    bits = values.view(np.uint32)
    bits = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1 if ties_to_even else 0)
    return np.where(np.isfinite(values), (bits >> dropped << dropped).view(np.float32), values)


PLAIN = Format(lambda _, values: values)
FORMATS = {
    "int4": Format(lambda _, codes: (codes.astype(np.int8) ^ 8) - 8, 2),
    "hf32": Format(lambda soc, values: _hf32(soc, values, ties_to_even=True)),
    "hf32 ties to zero": Format(lambda soc, values: _hf32(soc, values, ties_to_even=False)),
}
