"""Choices between elements, by a mask."""

from typing import Any

from npusim.base.dtypes import as_dtype
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need
from npusim.library.functions import ASCEND, FLOATS, Vendor, function
from npusim.library.steps import Steps
from npusim.library.values import HALF, INT, Value, converted, where
from npusim.soc import BLOCK_BYTES

_FOR_MASKS = Need(2 * 32 + 16 + 1, 0, 4 * BLOCK_BYTES)


def _by_mask(if_zero: Value, otherwise: Value, mask: Value) -> Value:
    """Not every chip compares narrow integers."""
    if mask.dtype.itemsize == 2:
        mask = converted(mask.view(as_dtype("int16")), HALF, "rint")
    mask = mask.view(INT) if mask.dtype.itemsize == 4 else converted(mask, HALF)
    return where(mask.equals(0), if_zero, otherwise)


_selected = Formula(_by_mask, exact=True)


@function(
    Vendor("Select", ASCEND, f"{FLOATS} bool int8 uint8 int16 uint16 int32 uint32", apart=False),
    _FOR_MASKS,
)
def select(steps: Steps, dst: Tensor, if_zero: Any, otherwise: Any, mask: Tensor) -> None:
    _selected.lanewise(steps, dst, if_zero, otherwise, mask)


@function(Vendor("DropOut", dtypes=f"{FLOATS} uint8", more="bfloat16", apart=False), _FOR_MASKS)
def drop_out(
    steps: Steps, dst: Tensor, src: Tensor, mask: Tensor, factor: Any, *, by_bits: bool
) -> None:
    if by_bits:
        steps.select(dst, mask, src, 0)
    else:
        _selected.lanewise(steps, dst, 0, src, mask)
    steps.muls(dst, dst, factor)
