"""What formulas are written in. Arithmetic on a `Value` computes nothing, but notes an instruction.

A formula works on a matrix. `schedule.py` gives its values room, and `tiles.py` issues them.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, TypeAlias

import numpy as np

from npusim.base.dtypes import DType

FLOAT, HALF, INT, BYTE = map(np.dtype, ("float32", "float16", "int32", "uint8"))
BIT = np.dtype("bool")  # The result of a comparison.


class Extent(Enum):
    """How much of the matrix a value covers."""

    FULL = auto()
    COLUMNS = auto()  # One for each column.
    BLOCKS = auto()  # One for each row, repeated over a 32 B block.
    PACKED = auto()  # One for each row, side by side.
    NUMBER = auto()


@dataclass(eq=False)
class Value:
    """`op` is a call of `Steps`, or one that `tiles.py` spells. `options` follow its operands."""

    op: str
    dtype: DType
    extent: Extent
    sources: tuple["Value", ...] = ()
    options: tuple[Any, ...] = ()
    depth: int = field(init=False)
    in_blocks: "Value | None" = None  # So that a packed value is spread only once.

    def view(self, dtype: DType) -> "Value":
        """The same bits, as another dtype of their width."""
        return Value("view", dtype, self.extent, (self.stored,))

    @property
    def stored(self) -> "Value":
        return self.sources[0] if self.op == "view" else self

    def __post_init__(self) -> None:
        self.depth = 1 + max((source.depth for source in self.sources), default=0)

    def __add__(self, other: "Operand") -> "Value":
        return _combined("add", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return _combined("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Operand") -> "Value":
        return _applied("sub", self, other) if isinstance(other, Value) else self + -other

    def __rsub__(self, other: float) -> "Value":
        return -self + other

    def __neg__(self) -> "Value":
        return self * -1

    def __truediv__(self, other: "Operand") -> "Value":
        return _applied("div", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return _applied("div", other, self)

    def __abs__(self) -> "Value":
        return _applied("abs", self)

    def __rshift__(self, bits: int) -> "Value":
        return _applied("shift_right", self, options=(bits,))

    def __lt__(self, other: "Operand") -> "Value":
        return _compared("LT", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return _compared("GT", self, other)

    def equals(self, other: "Operand") -> "Value":
        return _compared("EQ", self, other)


Operand: TypeAlias = Value | float
PerRow: TypeAlias = Annotated[Value, Extent.BLOCKS]
PerColumn: TypeAlias = Annotated[Value, Extent.COLUMNS]
PerRowIfAny: TypeAlias = Annotated[Value | None, Extent.BLOCKS]
PerColumnIfAny: TypeAlias = Annotated[Value | None, Extent.COLUMNS]
Number: TypeAlias = Annotated[Value, Extent.NUMBER]


def number(value: Any, dtype: DType) -> Value:
    return Value("duplicate", dtype, Extent.NUMBER, options=(value,))


def _as_number(operand: Operand) -> tuple[Any, ...]:
    """Empty for a tensor."""
    if not isinstance(operand, Value):
        return (operand,)
    return operand.options if operand.extent is Extent.NUMBER else ()


def _in_memory(*operands: Operand) -> tuple[Extent, tuple[Value, ...]]:
    """The extent of a result, and its operands in forms that one instruction can take."""
    values = [each for each in operands if isinstance(each, Value)]
    extents = {each.extent for each in values} - {Extent.NUMBER}
    if len(extents) > 1 and Extent.PACKED in extents:
        return _in_memory(*(blocks(x) if isinstance(x, Value) else x for x in operands))
    extent = extents.pop() if len(extents) == 1 else Extent.FULL
    return extent, tuple(
        Value("duplicate", values[-1].dtype, extent, options=scalar)
        if (scalar := _as_number(each)) or not isinstance(each, Value)
        else each
        for each in operands
    )


def _applied(op: str, *operands: Operand, options: tuple[Any, ...] = ()) -> Value:
    extent, sources = _in_memory(*operands)
    return Value(op, sources[-1].dtype, extent, sources, options)


def _combined(op: str, a: Value, b: Operand) -> Value:
    """For the instructions that commute, and have a form that takes a scalar."""
    if isinstance(b, Value) and _as_number(a):
        a, b = b, a
    scalar = _as_number(b)
    return _applied(f"{op}s", a, options=scalar) if scalar else _applied(op, a, b)


def _compared(mode: str, a: Value, b: Operand) -> Value:
    scalar = _as_number(b)
    extent, sources = _in_memory(a) if scalar else _in_memory(a, b)
    return Value("compare_scalar" if scalar else "compare", BIT, extent, sources, (*scalar, mode))


def where(bits: Value, a: Operand, b: Operand, dtype: DType = FLOAT) -> Value:
    """`dtype` is for when both sides are plain numbers."""
    dtype = next((each.dtype for each in (a, b) if isinstance(each, Value)), dtype)

    def stored(side: Operand) -> Value:
        if isinstance(side, Value) and not _as_number(side):
            return side
        return Value("duplicate", dtype, bits.extent, options=_as_number(side))

    scalar = _as_number(b)
    sides = (stored(a),) if scalar else (stored(a), stored(b))
    return Value("select", dtype, bits.extent, (bits, *sides), scalar)


def maximum(a: Value, b: Operand) -> Value:
    return _combined("max", a, b)


def minimum(a: Value, b: Operand) -> Value:
    return _combined("min", a, b)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def exp(x: Value) -> Value:
    return _applied("exp", x)


def ln(x: Value) -> Value:
    return _applied("ln", x)


def sqrt(x: Value) -> Value:
    return _applied("sqrt", x)


def bitwise(op: str, *operands: Value) -> Value:
    """`op` is and, or or not."""
    return _applied(f"{op}_", *operands)


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    """Rounded once, where the chip can."""
    return _applied("multiply_add", a, b, c)


def whole(x: Value, mode: str = "rint") -> Value:
    return _applied("round_to", x, options=(mode,))


def converted(x: Value, dtype: DType, mode: str | None = None) -> Value:
    """Only an integer result saturates. Bytes go by way of float16."""
    if x.dtype == dtype:
        return x
    if x.extent is Extent.NUMBER:
        return number(x.options[0], dtype)
    if any(each.kind in "iu" and each.itemsize == 1 for each in (x.dtype, dtype)):
        x = converted(x, HALF) if HALF not in (x.dtype, dtype) else x
    return Value("round_to", dtype, x.extent, (x,), (mode,))


def widened(x: Value, dtype: str) -> Value:
    """An integer, with more bits."""
    if x.extent is Extent.NUMBER:
        return number(x.options[0], np.dtype(dtype))
    return Value("cast", np.dtype(dtype), x.extent, (x,))


def low_bytes(x: Value) -> Value:
    return Value("wrap", BYTE, x.extent, (x,))


def horner(x: Value, coefficients: list[float]) -> Value:
    """A polynomial. The constant comes first."""
    total = x * coefficients[-1]
    for each in reversed(coefficients[1:-1]):
        total = (total + each) * x
    return total + coefficients[0]


def blocks(x: Value) -> Value:
    if x.extent is not Extent.PACKED:
        return x
    x.in_blocks = x.in_blocks or Value("brcb", x.dtype, Extent.BLOCKS, (x,))
    return x.in_blocks


def across(x: Value) -> Value:
    """One value for each row or column, as one for each element."""
    return x if x.extent is Extent.FULL else Value("copy", x.dtype, Extent.FULL, (blocks(x),))


def by_row(operation: str, x: Value, columns: int | None = None) -> Value:
    """The sum, max or min of each row, or of its first `columns`."""
    return Value("by_row", x.dtype, Extent.PACKED, (x,), (operation, columns))


def by_column(operation: str, x: Value) -> Value:
    """The add, mul, max or min of each column."""
    return Value("by_column", x.dtype, Extent.COLUMNS, (x,), (operation,))


def column_numbers(dtype: DType) -> Value:
    return Value("column_numbers", dtype, Extent.COLUMNS)


def taken(table: Any, offsets: Value) -> Value:
    """Elements of a flat tensor, by their int32 offsets in bytes."""
    return Value("take", table.dtype, offsets.extent, (offsets,), (table,))
