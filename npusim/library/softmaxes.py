"""Softmax along the rows of a matrix, its running forms for attention, and its gradient.

Only the first `columns` of a row count, if that is given. With `nz`, matrices are in fractals.
"""

import math
from collections.abc import Sequence
from typing import Any

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import ceil_div
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need, as_matrix, counted_columns
from npusim.library.functions import ASCEND, Vendor, function
from npusim.library.steps import Steps, strided
from npusim.library.values import (
    BYTE,
    FLOAT,
    Number,
    PerRow,
    PerRowIfAny,
    Value,
    across,
    blocks,
    by_row,
    exp,
    ln,
    maximum,
    where,
)
from npusim.soc import BLOCK_BYTES
from npusim.soc.terms import FRACTAL_ROWS

_ROW_OUT_OF_FRACTALS = Need(column_bits=32)
_PARTS, _LANES = 8, 64  # SoftmaxFlashV3 centres each eighth of a row, and sums it by repeats.


def _in_band(operands: Sequence[Any], band: slice) -> list[Any]:
    return [each[band] if isinstance(each, Tensor) else each for each in operands]


def _apply(
    formula: Formula, steps: Steps, *operands: Any, nz: bool = False, **options: Any
) -> None:
    """Fractals are turned into rows in scratch, where the result then replaces the first source."""
    count = len(operands) - len(formula.extents)
    rows, columns = shape = as_matrix(operands[count]).shape
    if not nz or columns <= FRACTAL_ROWS:
        formula(steps, *operands, **options)
        return
    if columns % FRACTAL_ROWS:
        raise fault(Kind.RANGE, f"rows of {columns} elements do not fill fractals of 16")
    dtype, groups = operands[count].dtype, columns // FRACTAL_ROWS
    steps_bytes = [dtype.itemsize * n for n in (FRACTAL_ROWS, rows * FRACTAL_ROWS, 1)]
    fractals = {
        at: strided(each, (rows, groups, FRACTAL_ROWS), steps_bytes)
        for at, each in enumerate(operands)
        if isinstance(each, Tensor) and each.shape == shape
    }
    sources = [at for at in fractals if at >= count]
    row_bytes = len(sources) * columns * dtype.itemsize + formula.need(dtype).bytes_for_row(columns)
    for band in steps.in_bands(rows, row_bytes):
        parts = _in_band(operands, band)
        for at in sources:
            parts[at] = steps.take(parts[at].shape, dtype)
            steps.copy(parts[at].reshape(-1, groups, FRACTAL_ROWS), fractals[at][band])
        if 0 in fractals:
            parts[0] = parts[count]
        formula(steps, *parts, **options)
        if 0 in fractals:
            steps.copy(fractals[0][band], parts[0].reshape(-1, groups, FRACTAL_ROWS))


@Formula
def _softmax(x: Value, *, columns: int | None = None) -> tuple[Value, ...]:
    top = by_row("max", x, columns)
    total = by_row("sum", powers := exp(x - top), columns)
    return powers / total, total, top


# The query is told only the dtype of the sums, which may be wider than the source's.
@function(Vendor("SoftMax", apart=False), _softmax, _ROW_OUT_OF_FRACTALS, Need(0, 16, 128))
def softmax(
    steps: Steps,
    dst: Tensor,
    src: Tensor,
    sums: Tensor | None = None,
    maxima: Tensor | None = None,
    *,
    columns: int | None = None,
    nz: bool = False,
) -> None:
    _apply(_softmax, steps, dst, sums, maxima, src, columns=counted_columns(src, columns), nz=nz)


@Formula
def _log_softmax(x: Value, *, columns: int | None = None) -> tuple[Value, ...]:
    """The manual's logarithm is to base 10."""
    shares, total, top = _softmax.body(x, columns=columns)
    return ln(shares) * (1 / math.log(10)), total, top


@function(Vendor("LogSoftMax", ASCEND), _log_softmax, _ROW_OUT_OF_FRACTALS)
def log_softmax(steps: Steps, *operands: Tensor, **options: Any) -> None:
    _apply(_log_softmax, steps, *operands, **options)


@Formula
def _simple(x: Value, total: PerRow, top: PerRow) -> Value:
    return exp(x - top) / total


@function(Vendor("SimpleSoftMax", ASCEND, apart=False), _simple, _ROW_OUT_OF_FRACTALS)
def simple_softmax(steps: Steps, *operands: Tensor, nz: bool) -> None:
    _apply(_simple, steps, *operands, nz=nz)


@Formula
def _flash(
    x: Value,
    old_total: PerRowIfAny,
    old_top: PerRowIfAny,
    *,
    columns: int | None = None,
    divides: bool = False,
) -> tuple[Value, ...]:
    """Also the factor for earlier results, and the largest of `x` alone, if there are any."""
    own_top = by_row("max", x, columns)
    top = own_top if old_top is None else maximum(own_top, old_top)
    total = by_row("sum", powers := exp(x - top), columns)
    if old_total is None or old_top is None:
        return powers / total if divides else powers, total, top
    earlier = (factor := exp(old_top - top)) * old_total
    total = earlier + total
    if divides:
        return powers / total, total, top, earlier / total
    return powers, total, top, factor, own_top


_FOR_FLASH = _flash, _ROW_OUT_OF_FRACTALS, Need(row_bytes=4 * BLOCK_BYTES)


@function(Vendor("SoftmaxFlash", apart=False), *_FOR_FLASH)
def softmax_flash(steps: Steps, *operands: Tensor | None, columns: int) -> None:
    _flash(steps, *operands, columns=columns, divides=True)


@function(Vendor("SoftmaxFlashV2", apart=False), *_FOR_FLASH)
def softmax_flash_v2(steps: Steps, *operands: Tensor | None, **options: Any) -> None:
    _apply(_flash, steps, *operands, **options)


@Formula
def _centres(sums: Value, *, length: int, weight: float) -> tuple[Value, Value]:
    """From the sums of a row's parts: what each part is to lose, and the row's mean."""
    mean = by_row("sum", means := sums * (1 / length)) * (1 / _PARTS)
    return (means - mean) * -weight, mean


@Formula
def _less(x: Value, amount: PerRow) -> Value:
    return x - amount


@Formula
def _shifted_flash(
    x: Value,
    own_mean: PerRow,
    old_mean: PerRowIfAny,
    old_total: PerRowIfAny,
    old_top: PerRowIfAny,
    *,
    turn: int = 2,
    weight: float = 1,
) -> tuple[Value, ...]:
    if old_mean is None or old_total is None or old_top is None:
        return *_flash.body(x, None, None), own_mean
    mean = (old_mean * (turn - 1) + own_mean) * (1 / turn)
    shift, old_top = (own_mean - mean) * weight, (old_mean - mean) * weight + old_top
    top = maximum(shift + by_row("max", x), old_top)
    powers, factor = exp(x - (top - shift)), exp(old_top - top)
    return powers, factor * old_total + blocks(by_row("sum", powers)), top, mean, factor


_FOR_CENTRING = Need(32, 0, 4 * _LANES + (6 + _PARTS) * BLOCK_BYTES)


@function(Vendor("SoftmaxFlashV3", ASCEND, apart=False), _shifted_flash, _FOR_CENTRING)
def softmax_flash_v3(steps: Steps, alpha: Any, *operands: Any, turn: int) -> None:
    """The operands are the results of `_shifted_flash`, the source, and the three earlier ones."""
    rows, columns = operands[-4].shape
    if columns < _PARTS * _LANES or columns % _LANES or not (turn >= 1 and alpha != 1):
        message = "rows must be multiples of 64 from 512 on, loopCnt at least 1, and alpha not 1"
        raise fault(Kind.RANGE, message)
    weight = float(alpha / (1 - alpha))
    needs = _FOR_CENTRING, _shifted_flash.need(operands[-4].dtype)
    for band in steps.in_bands(rows, sum(each.bytes_for_row(columns) for each in needs)):
        *results, src, old_mean, old_total, old_top = _in_band(operands, band)
        height = band.stop - band.start
        x = steps.take((height, columns), FLOAT)
        sums, amounts, mean = (steps.take((height, _PARTS), FLOAT) for _ in range(3))
        steps.cast(x, src)
        _sum_parts(steps, sums, x)
        _centres(steps, amounts, mean, sums, length=columns // _PARTS, weight=weight)
        parts = x.reshape(height * _PARTS, -1)
        _less(steps, parts, parts, amounts.reshape(-1))
        _shifted_flash(
            steps, *results, x, mean, old_mean, old_total, old_top, turn=turn, weight=weight
        )


def _sum_parts(steps: Steps, sums: Tensor, x: Tensor) -> None:
    """As the manual has it: past the first 512 elements, the parts take turns block by block."""
    with steps.frame():
        lanes = steps.take((len(x), _LANES), FLOAT)
        steps.block_reduce_sum(lanes, x[:, : _PARTS * _LANES])
        for left in range(_PARTS * _LANES, x.shape[1], _LANES):
            steps.add(lanes, lanes, x[:, left : left + _LANES])
        steps.block_reduce_sum(sums, lanes)


@Formula
def _gradient(grad: Value, y: Value, *, columns: int | None = None, front: bool = False) -> Value:
    total = by_row("sum", grad * y, columns)
    return total if front else (grad - total) * y


_FOR_GRADIENT = _gradient, Need(column_bits=2 * 32, row_bytes=2 * BLOCK_BYTES)


@function(Vendor("SoftmaxGrad", ASCEND, apart=False), *_FOR_GRADIENT)
@function(Vendor("SoftmaxGradFront", ASCEND, apart=False), name="softmax_grad_front")
def softmax_grad(steps: Steps, *operands: Tensor, **options: Any) -> None:
    _apply(_gradient, steps, *operands, **options)


def _replace_rows(x: Value, top: PerRow, sought: Number, filler: Number) -> Value:
    return where(across(top).equals(sought), filler, x)


@function(Vendor("AdjustSoftMaxRes", apart=False))
def adjust_softmax(
    steps: Steps, x: Tensor, maxima: Tensor, sought: Any, filler: Any, *, nz: bool
) -> None:
    _apply(Formula(_replace_rows), steps, x, x, maxima, sought, filler, nz=nz)
    flat = maxima.reshape(-1)
    bits = steps.take((ceil_div(flat.size, 8),), BYTE)
    steps.compare_scalar(bits, flat, sought, "EQ")
    steps.count_set(steps.take(flat.shape, flat.dtype), flat, bits)
