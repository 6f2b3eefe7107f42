"""Sums, extremes and products along one axis of a matrix."""

from functools import partial

from npusim.base.dtypes import name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import round_up
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need, as_matrix
from npusim.library.functions import ASCEND, FLOATS, NUMBERS, Vendor, function
from npusim.library.logic import xor
from npusim.library.rearranging import aligned_copy, rearrange
from npusim.library.steps import Steps
from npusim.library.values import FLOAT, HALF, Value, by_column, by_row, converted
from npusim.soc import BLOCK_BYTES

_TURNED_ROWS = 16
_FOR_ROWS = Need(16 + 4, 0, 4 * BLOCK_BYTES)


def _reduce(
    x: Value, *, operation: str, axis: int, divisor: int = 0, widens: bool = False
) -> Value:
    if widens or x.dtype.itemsize == 1 or name_of(x.dtype) == "bfloat16":
        x = converted(x, HALF if x.dtype.itemsize == 1 else FLOAT)
    by_axis = by_row(operation, x) if axis else by_column(operation.replace("sum", "add"), x)
    return by_axis * (1 / divisor) if divisor else by_axis


_reduced = Formula(_reduce, exact=True)


def _on_blocks(steps: Steps, src: Tensor) -> Tensor:
    """The same matrix, with rows that start on a block."""
    return aligned_copy(steps, src) if len(src) > 1 and src.strides[0] % BLOCK_BYTES else src


def _along(steps: Steps, dst: Tensor, src: Tensor, *, axis: int, operation: str) -> None:
    if axis not in (0, 1) or not as_matrix(src).shape[axis]:
        raise fault(Kind.OPERAND, f"{src} has no elements along axis {axis}", "give 0 or 1")
    if not isinstance(dst, Tensor):
        raise fault(Kind.OPERAND, f"the destination is a {type(dst).__name__}, not a tensor")
    src, divisor = _on_blocks(steps, src), src.shape[axis] * (operation == "mean")
    operation = operation.replace("mean", "sum")
    if axis and operation == "mul":
        _products(steps, dst, src)
    elif axis and (dst.dtype.itemsize == 1 or name_of(dst.dtype) == "bfloat16"):
        wide = steps.take(dst.shape, HALF if dst.dtype.itemsize == 1 else FLOAT)
        _reduced(steps, wide, src, operation=operation, axis=axis)
        steps.cast(dst, wide, saturate=False)
    else:
        _reduced(steps, dst, src, operation=operation, axis=axis, divisor=divisor)


def _products(steps: Steps, dst: Tensor, src: Tensor) -> None:
    """No instruction multiplies along a row. So each row is folded to a block, and then turned."""
    (rows, columns), lanes = src.shape, BLOCK_BYTES // src.dtype.itemsize
    folded = steps.take((rows, lanes), src.dtype)
    steps.duplicate(folded, 1)
    for left in range(0, columns, lanes):
        part = folded[:, : columns - left]
        steps.mul(part, src[:, left : left + lanes], part)
    _reduced(steps, dst, aligned_copy(steps, folded.T), operation="mul", axis=0)


for _name, _operation, _dtypes, _more in (
    ("Sum", "sum", "float32", "int32 uint32 int64 uint64"),
    ("Mean", "mean", "float32", ""),
    ("Prod", "mul", "float32", ""),
    ("Max", "max", FLOATS, NUMBERS),
    ("Min", "min", FLOATS, NUMBERS),
    ("Any", "max", "uint8 float32", ""),
    ("All", "min", "uint8 float32", ""),
):
    function(
        Vendor(f"Reduce{_name}", ASCEND, _dtypes, _more), _FOR_ROWS, name=f"reduce_{_name.lower()}"
    )(partial(_along, operation=_operation))


@function(Vendor("Sum"), Need(4, 0, BLOCK_BYTES))
def sum_(steps: Steps, dst: Tensor, src: Tensor) -> None:
    _reduced(steps, dst, src, operation="sum", axis=1)


@function(Vendor("Mean", ASCEND), Need(32 + 4, 0, 5 * BLOCK_BYTES))
def mean(steps: Steps, dst: Tensor, src: Tensor, *, widens: bool = False) -> None:
    _reduced(steps, dst, src, operation="sum", axis=1, divisor=src.shape[1], widens=widens)


@Formula
def _xor_total(a: Value, b: Value) -> Value:
    return by_row("sum", converted(xor(a, b), FLOAT))


@function(Vendor("ReduceXorSum", ASCEND, "int16"), Need(2 * 16 + 32 + 4, 0, 5 * BLOCK_BYTES))
def reduce_xor_sum(steps: Steps, dst: Tensor, a: Tensor, b: Tensor) -> None:
    _xor_total(steps, total := steps.take((1,), FLOAT), a[None], b[None])
    steps.cast(dst, total, "round")


def _run_down(steps: Steps, dst: Tensor, src: Tensor) -> None:
    """Each row is the sum of those so far, which is kept in float32."""
    if src.dtype == FLOAT:
        steps.copy(dst[0], src[0])
        for row in range(1, len(src)):
            steps.add(dst[row], dst[row - 1], src[row])
        return
    with steps.frame():
        total, term = (steps.take(src.shape[1:], FLOAT) for _ in range(2))
        for row in range(len(src)):
            steps.cast(term if row else total, src[row])
            if row:
                steps.add(total, total, term)
            steps.cast(dst[row], total, saturate=False)


@function(Vendor("CumSum", ASCEND, apart=False), Need(0, 32 * _TURNED_ROWS, 2048))
def cumsum(steps: Steps, dst: Tensor, last_row: Tensor | None, src: Tensor, *, axis: int) -> None:
    rows, columns = src.shape
    if src.size and not axis:
        _run_down(steps, dst, src)
    elif src.size:
        column_bytes = columns * src.dtype.itemsize
        fitting = (steps.free_bytes - 2048) // (column_bytes + 8) // _TURNED_ROWS * _TURNED_ROWS
        height = min(max(fitting, BLOCK_BYTES // src.dtype.itemsize), round_up(rows, _TURNED_ROWS))
        for top in range(0, rows, height):
            with steps.frame():
                turned = aligned_copy(steps, src[top : top + height].T)
                _run_down(steps, turned, turned)
                rearrange(steps, dst[top : top + height], turned.T)
    if last_row is not None and src.size:
        steps.copy(last_row, dst[rows - 1])
