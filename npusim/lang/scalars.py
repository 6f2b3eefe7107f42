"""Scalar operands."""

from typing import Any

import numpy as np

from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.fixpipe import OFFSETS, quantisation_word
from npusim.isa.views import View
from npusim.program.unknown import UNKNOWN

_NO_NUMBERS = str, View


def as_scalar(value: Any, dtype: DType) -> Any:
    """A number in the instruction's dtype. Floats are rounded; integers must be exact."""
    if value is UNKNOWN:
        return value
    try:
        if not isinstance(value, _NO_NUMBERS):
            if dtype.kind not in "iu":
                return dtype.type(float(value))
            if int(value) == value:
                return dtype.type(int(value))
    except (TypeError, ValueError, OverflowError):
        pass
    fix = "read one element with core.get" if isinstance(value, View) else ""
    raise fault(Kind.OPERAND, f"the scalar operand {value!r} is not a valid {dtype}", fix)


def as_quantisation(dst: Any, scale: Any, offset: Any) -> tuple[Any, ...]:
    """The scalars of a store: one word, if `scale` is a number."""
    is_number = scale is not None and not isinstance(scale, View) and isinstance(dst, View)
    if offset and not (is_number and dst.dtype.kind in "iu" and offset in OFFSETS):
        message = f"fixpipe cannot add the offset {offset!r} here"
        fix = f"an 8-bit result with one scale takes {OFFSETS[0]} to {OFFSETS[-1]}"
        raise fault(Kind.OPERAND, message, fix)
    if not is_number:
        return ()
    scale = as_scalar(scale, np.dtype(np.float32))
    return (scale if scale is UNKNOWN else quantisation_word(scale, int(offset), dst.dtype),)
