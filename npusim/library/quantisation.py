"""Conversions to and from narrow numbers, with a scale and an offset.

Each of those two is a number, or has an element for each column, or else has two axes. Then one
axis is the matrix's own, and the other has an element for each `group` of rows or columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes

from npusim.base.dtypes import DType, is_float
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import ceil_div
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need, as_matrix
from npusim.library.functions import FLOATS, ONLY_950, Vendor, function
from npusim.library.rearranging import aligned_copy
from npusim.library.steps import Steps
from npusim.library.values import FLOAT, HALF, Extent, Value, clip, converted, whole
from npusim.soc import BLOCK_BYTES

_MODES = "rint", "rint", "floor", "ceil", "round", "trunc"  # In the order of RoundMode.
_NEED = Need(2 * 32 + 16, 2 * 32, 12 * BLOCK_BYTES, 2 * BLOCK_BYTES)


def _by_groups(
    body: Callable[..., Value], steps: Steps, dst: Tensor, src: Tensor, *factors: Any, group: int
) -> None:
    rows, columns = as_matrix(src).shape
    if as_matrix(dst).shape != src.shape:
        raise fault(Kind.OPERAND, f"{dst} and {src} differ in shape", buffer=dst.name)
    tables = [each for each in factors if isinstance(each, Tensor)]
    if len({each.shape for each in tables}) > 1:
        raise fault(Kind.OPERAND, f"the scale {tables[0]} and offset {tables[1]} differ in shape")
    if not src.size:
        return
    shape = (1, 1, *tables[0].shape)[-2:] if tables else (1, columns)
    down = shape[1] == columns
    count, length = (shape[0], rows) if down else (shape[1], columns)
    group = group or ceil_div(length, max(count, 1))
    if ceil_div(length, group) != count or not (down or shape[0] == rows):
        message = f"{tables[0]} has no element for each row, column or group of {src}"
        raise fault(Kind.OPERAND, message, buffer=tables[0].name)

    def by_group(table: Tensor) -> Tensor:
        table = table.reshape(shape) if down else table.reshape(shape).T
        is_packed = table.shape[1] == 1 or table.strides[1] == table.dtype.itemsize
        is_aligned = count == 1 or not table.strides[0] % BLOCK_BYTES
        return table if is_packed and is_aligned else aligned_copy(steps, table)

    factors = tuple(by_group(each) if isinstance(each, Tensor) else each for each in factors)
    extent = Extent.COLUMNS if down else Extent.BLOCKS
    formula = Formula(body, True, (Extent.FULL, *[extent] * len(factors)))
    for at in range(count):
        part = (slice(None),) * (not down) + (slice(at * group, (at + 1) * group),)
        own = (each[at] if isinstance(each, Tensor) else each for each in factors)
        formula(steps, dst[part], src[part], *own)


def _quantized(
    x: Value, scale: Value, offset: Value | None, *, to: DType, within: DType, mode: str
) -> Value:
    x = converted(x, within) * converted(scale, within)
    x = x if offset is None else x + converted(offset, within)
    if is_float(to):
        largest = float(ml_dtypes.finfo(to).max)  # type: ignore[no-untyped-call]
        return clip(x, -largest, largest)
    # Bytes go by way of float16, which must not round first.
    return converted(x if within == HALF else whole(x, mode), to, mode)


def _quantize(
    steps: Steps,
    dst: Tensor,
    src: Tensor,
    scale: Any,
    offset: Any = None,
    *,
    group: int = 0,
    mode: int = 0,
    in_half: bool = False,
) -> None:
    """src * scale + offset."""
    rounding = _MODES[mode] if mode < len(_MODES) else "rint"
    to, within = as_matrix(dst).dtype, HALF if in_half else FLOAT
    body = partial(_quantized, to=to, within=within, mode=rounding)
    _by_groups(body, steps, dst, src, scale, offset, group=group)


def _restored(x: Value, scale: Value, offset: Value | None, *, within: DType) -> Value:
    x = converted(x, within, "rint" if x.dtype.kind == "i" and x.dtype.itemsize > 1 else None)
    return (x if offset is None else x + converted(offset, within)) * converted(scale, within)


def _restore(
    steps: Steps,
    dst: Tensor,
    src: Tensor,
    scale: Any,
    offset: Any = None,
    *,
    group: int = 0,
    in_half: bool = False,
    from_int4: bool = False,
) -> None:
    """(src + offset) * scale."""
    if from_int4:
        steps.unpack_int4(dst.view(HALF), src)
        src = dst.view(HALF)
    body = partial(_restored, within=HALF if in_half else FLOAT)
    _by_groups(body, steps, dst, src, scale, offset, group=group)


_WIDE, _FLOAT8 = f"{FLOATS} bfloat16", "float8_e4m3fn float8_e5m2"
for _name, _body, _vendor in (
    ("ascend_quant", _quantize, Vendor("AscendQuant", dtypes=f"{FLOATS} int8", apart=False)),
    ("ascend_dequant", _restore, Vendor("AscendDequant", dtypes=f"{_WIDE} int32")),
    ("ascend_anti_quant", _restore, Vendor("AscendAntiQuant", dtypes=f"{_WIDE} int8 uint8")),
    ("quantize", _quantize, Vendor("Quantize", ONLY_950, f"{_WIDE} int8")),
    ("dequantize", _restore, Vendor("Dequantize", ONLY_950, f"{_WIDE} int32")),
    ("anti_quantize", _restore, Vendor("AntiQuantize", ONLY_950, f"{_WIDE} int8")),
):
    function(_vendor._replace(more=f"bfloat16 {_FLOAT8}"), _NEED, name=_name)(_body)
