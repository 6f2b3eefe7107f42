"""The value that `core.get` gives for data derived from a TensorSpec."""

from typing import Any, NoReturn

from npusim.base.errors import fault
from npusim.base.findings import Kind


class Unknown:
    """It survives arithmetic and can be a scalar operand, but it cannot steer the kernel."""

    __slots__ = ()

    def _stay(self, *_: object, **__: object) -> Any:
        return self

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise fault(
            Kind.UNKNOWN,
            "the kernel branches or indexes on a value that a timing-only run does not have",
            "decide with compare and select, or pass the tensor that steers it as an array",
        )

    def _refuse_conversion(self) -> NoReturn:
        raise fault(
            Kind.UNKNOWN,
            "a timing-only run does not have this value, so it cannot become a Python number",
            "keep it as `get` returned it, with NumPy's functions and .astype(dtype)",
        )

    def __divmod__(self, _: object) -> tuple["Unknown", "Unknown"]:
        return self, self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _stay
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _stay
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = _stay
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __neg__ = __pos__ = __abs__ = _stay
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _stay
    __round__ = __floor__ = __ceil__ = __trunc__ = _stay
    __array_ufunc__ = __array_function__ = astype = view = item = _stay
    __bool__ = __index__ = __hash__ = _refuse
    __int__ = __float__ = _refuse_conversion

    def __repr__(self) -> str:
        return "<unknown>"

    def __format__(self, _: str) -> str:
        return repr(self)


UNKNOWN = Unknown()
