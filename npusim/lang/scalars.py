"""Scalar operands."""

from typing import Any

from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import View
from npusim.program.unknown import UNKNOWN


def as_scalar(value: Any, dtype: DType) -> Any:
    """A number in the instruction's dtype. Floats are rounded; integers must be exact."""
    if value is UNKNOWN:
        return value
    try:
        if not isinstance(value, str | View):
            if dtype.kind not in "iu":
                return dtype.type(float(value))
            if int(value) == value:
                return dtype.type(int(value))
    except (TypeError, ValueError, OverflowError):
        pass
    fix = "read one element with core.get" if isinstance(value, View) else ""
    raise fault(Kind.OPERAND, f"the scalar operand {value!r} is not a valid {dtype}", fix)
