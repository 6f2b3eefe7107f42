"""Broadcasts, padding, transposes and progressions."""

import math
from collections.abc import Sequence
from typing import Any

from npusim.base.dtypes import bits_of, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.transposes import tile_shape
from npusim.isa.views import Axis, ceil_div, round_up, runs
from npusim.lang.lowering.shapes import require_distinct_elements, stretched
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need
from npusim.library.functions import ASCEND, FLOATS, NUMBERS, Vendor, function
from npusim.library.rounding import floor
from npusim.library.steps import Steps, end_of, overlap, strided
from npusim.library.values import (
    FLOAT,
    HALF,
    INT,
    PerRow,
    Value,
    across,
    clip,
    column_numbers,
    converted,
    taken,
    where,
)
from npusim.soc import BLOCK_BYTES

_WORDS = f"{FLOATS} int16 uint16 int32 uint32"
_FOR_OFFSETS = Need(0, 5 * 32, 6 * BLOCK_BYTES)
_CHANNELS = 16


def _digits(lengths: Sequence[int]) -> list[Value]:
    """Each element's index along each axis, in row-major order."""
    rest, digits = column_numbers(FLOAT), []
    for length in reversed(lengths[1:]):
        higher = floor((rest + 0.5) * (1 / length))
        digits.append(rest - higher * length)
        rest = higher
    return [rest, *reversed(digits)]


@Formula
def _gathered(*, table: Tensor, axes: Sequence[Axis], kept: range, filler: Any = None) -> Value:
    """The last axis has elements only at `kept`. Elsewhere is `filler`, or the nearest of them."""
    *digits, last = _digits([axis.length for axis in axes])
    inside = last if len(kept) == axes[-1].length else clip(last, kept[0], kept[-1])
    digits.append(inside - kept[0] if kept[0] else inside)
    terms = [digit * axis.strides[0] for digit, axis in zip(digits, axes, strict=True)]
    terms = [term for term, axis in zip(terms, axes, strict=True) if axis.strides[0]] or terms
    elements = taken(table, converted(sum(terms[1:], terms[0]), INT, "rint"))
    return elements if filler is None else where(inside.equals(last), elements, filler)


def _span(view: Tensor) -> Tensor:
    """All from its first element to its last."""
    size = view.dtype.itemsize
    return strided(view, [(end_of(view) - view.address) // size], [size])


def _gather(steps: Steps, dst: Tensor, src: Tensor, first: int = 0, filler: Any = None) -> None:
    """Into a destination with no gaps, whose rows may be longer."""
    if src.dtype.itemsize == 1 and not steps.soc.supports("gather", name_of(src.dtype)):
        table, wide = (steps.take(_span(each).shape, HALF) for each in (src, dst))
        steps.cast(table, _span(src))
        doubled = strided(table, src.shape, [2 * step for step in src.strides])
        _gather(steps, wide.reshape(dst.shape), doubled)
        steps.cast(_span(dst), wide)
        return
    *outer, last = map(Axis, dst.shape, zip(src.strides, strict=True))
    axes, kept = [*(x for x in outer if x.length > 1), last], range(first, first + src.shape[-1])
    _gathered(steps, _span(dst)[None], table=_span(src), axes=axes, kept=kept, filler=filler)


def _rows_start_on_blocks(*views: Tensor) -> bool:
    steps = [step for loop in runs(*views)[0] for step in loop.strides]
    return not any(each % BLOCK_BYTES for each in (*steps, *(view.address for view in views)))


def _is_turned(dst: Tensor, src: Tensor) -> bool:
    """Whether the source's columns could be the rows of tiles, and fill most of them."""
    if src.ndim < 2 or src.dtype.itemsize > 4 or src.strides[-2] != src.dtype.itemsize:
        return False
    is_dense = dst.strides[-1] == dst.dtype.itemsize and min(src.shape[-2:]) > 1
    steps = [
        step
        for view in (dst, src.swapaxes(-1, -2))
        for length, step in (*zip(view.shape[:-1], view.strides, strict=False), (2, view.address))
        if length > 1
    ]
    return is_dense and not any(step % BLOCK_BYTES for step in steps)


def _turn(steps: Steps, dst: Tensor, src: Tensor) -> None:
    """Swaps the last two axes."""
    tile = tile_shape(src.dtype)
    rows, columns = (n - n % side for n, side in zip(src.shape[-2:], tile, strict=True))
    if rows and columns:
        steps.transpose(dst[..., :columns, :rows], src[..., :rows, :columns])
    _turn_padded(steps, dst[..., columns:, :rows], src[..., :rows, columns:])
    _turn_padded(steps, dst[..., rows:], src[..., rows:, :])


def _turn_padded(steps: Steps, dst: Tensor, src: Tensor) -> None:
    """By way of whole tiles in scratch, in halves if they do not fit."""
    if not src.size:
        return
    units = [1] * (src.ndim - 2) + list(tile_shape(src.dtype))
    counts = list(map(ceil_div, src.shape, units))
    *outer, rows, columns = shape = tuple(map(round_up, src.shape, units))
    # Whole rows of tiles can be read where they are, to the end of their last block.
    is_short = rows > src.shape[-2]
    if (
        max(counts) > 1
        and (1 + is_short) * math.prod(shape) * src.dtype.itemsize > steps.free_bytes
    ):
        axis = counts.index(max(counts))
        middle = counts[axis] // 2 * units[axis]
        for half in (slice(middle), slice(middle, None)):
            part = (*[slice(None)] * axis, half)
            _turn_padded(steps, dst.swapaxes(-1, -2)[part].swapaxes(-1, -2), src[part])
        return
    with steps.frame():
        before = steps.take(shape, src.dtype) if is_short else strided(src, shape, src.strides)
        if is_short:
            steps.copy(before[..., : src.shape[-2], : src.shape[-1]], src)
        steps.transpose(after := steps.take((*outer, columns, rows), src.dtype), before)
        steps.copy(dst, after[..., : dst.shape[-2], : dst.shape[-1]])


def rearrange(steps: Steps, dst: Tensor, src: Tensor) -> None:
    """Copies between views of one shape. The source may have any strides."""
    if not dst.size:
        return
    dst, src = (each.view(bits_of(each.dtype))[None] for each in (dst, src))
    with steps.frame():
        if overlap(dst, src):
            steps.copy(spare := steps.take(_span(src).shape, src.dtype), _span(src))
            src = strided(spare, src.shape, src.strides)
        if _rows_start_on_blocks(dst, src):
            steps.copy(dst, src)
        elif _is_turned(dst, src):
            _turn(steps, dst, src.swapaxes(-1, -2))
        elif not runs(dst)[0]:
            _gather(steps, dst, src)
        else:
            steps.copy(dst, aligned_copy(steps, src))


def aligned_copy(steps: Steps, src: Tensor) -> Tensor:
    """A copy in scratch, whose rows start on a block."""
    *outer, width = src.shape
    whole = steps.take((*outer, round_up(width, BLOCK_BYTES // src.dtype.itemsize)), src.dtype)
    with steps.frame():
        if whole.shape == src.shape or _is_turned(whole[..., :width], src):
            rearrange(steps, whole[..., :width], src)
        else:
            _gather(steps, whole, src)
    return whole[..., :width]


def _spread_rows(x: PerRow) -> Value:
    return across(x)


@function(
    Vendor("Broadcast", dtypes=f"{FLOATS} int8 uint8", more=f"bool {NUMBERS}"),
    Need(32, 5 * 32, 6 * BLOCK_BYTES),
)
def broadcast(steps: Steps, dst: Tensor, src: Tensor) -> None:
    if not (isinstance(dst, Tensor) and isinstance(src, Tensor) and dst.dtype == src.dtype):
        raise fault(Kind.OPERAND, "it takes two tensors of one dtype")
    require_distinct_elements("it", dst)
    stretched("it", src, dst)
    src = src.broadcast_to(dst.shape)
    if dst.size and dst.ndim in (1, 2) and not src.strides[-1]:
        rows, column = (each if dst.ndim == 2 else each[None] for each in (dst, src[..., 0]))
        is_packed = not runs(column)[0] and not overlap(dst, src)
        has_brcb = steps.soc.supports("brcb", name_of(dst.dtype))
        if has_brcb and is_packed and (len(rows) == 1 or not rows.strides[0] % BLOCK_BYTES):
            Formula(_spread_rows, exact=True)(steps, rows, column)
            return
    rearrange(steps, dst, src)


@function(Vendor("Pad", ASCEND, _WORDS), _FOR_OFFSETS)
def pad(steps: Steps, dst: Tensor, src: Tensor, filler: Any, *, left: int) -> None:
    as_floats = HALF if dst.dtype.itemsize == 2 else FLOAT  # Select takes only those.
    if dst.size and src.size:
        _gather(steps, dst.view(as_floats), src.view(as_floats), left, filler.view(as_floats))


@function(Vendor("UnPad", ASCEND, _WORDS, apart=False), _FOR_OFFSETS)
def unpad(steps: Steps, dst: Tensor, src: Tensor) -> None:
    rearrange(steps, dst, src)


@function(Vendor("Transpose", ASCEND, _WORDS, "int8 uint8 bfloat16", apart=False), _FOR_OFFSETS)
def transpose(steps: Steps, dst: Tensor, src: Tensor) -> None:
    rearrange(steps, dst, src)


@function(Vendor("TransData", ASCEND, "int16 uint16 float16 bfloat16"), Need(32, 0, 1024))
def trans_data(steps: Steps, dst: Tensor, src: Tensor) -> None:
    """Between (N, D, C, HW) and (N, D, C1, HW, 16), whose N and C may be padded with zeros."""
    plain, blocked = (src, dst) if dst.ndim > src.ndim else (dst, src)
    if blocked is dst and dst.size > src.size:
        steps.duplicate(_span(dst), 0)
    if not plain.size:
        return
    for group, first in enumerate(range(0, plain.shape[2], _CHANNELS)):
        channels = plain[:, :, first : first + _CHANNELS]
        lanes = blocked[: len(plain), :, group, :, : channels.shape[2]]
        sides = (lanes, channels) if blocked is dst else (channels, lanes)
        _turn(steps, *(each.view(bits_of(each.dtype)) for each in sides))


@Formula
def _progression(first: Value, step: Value) -> Value:
    return column_numbers(first.dtype) * step + first


@function(Vendor("Arange", ASCEND, f"{FLOATS} int16 int32", "int64"))
def arange(steps: Steps, dst: Tensor, first: Any, step: Any) -> None:
    if not isinstance(dst, Tensor) or dst.ndim != 1 or Tensor in (type(first), type(step)):
        raise fault(Kind.OPERAND, "it takes a tensor with one axis, and two numbers")
    _progression(steps, dst[None], first, step)
