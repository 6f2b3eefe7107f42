"""Broadcasts, padding, transposes and progressions."""

from collections.abc import Sequence
from typing import Any

from npusim.base.dtypes import bits_of, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.transposes import tile_shape
from npusim.isa.views import Axis, round_up, runs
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


def _is_whole_tiles_turned(dst: Tensor, src: Tensor) -> bool:
    if src.ndim < 2 or src.dtype.itemsize > 4 or src.strides[-2] != src.dtype.itemsize:
        return False
    height, width = tile_shape(src.dtype)
    is_whole = src.shape[-1] % height == src.shape[-2] % width == 0
    return is_whole and all(map(_rows_start_on_blocks, (dst, src.swapaxes(-1, -2))))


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
        elif _is_whole_tiles_turned(dst, src):
            steps.transpose(dst, src.swapaxes(-1, -2))
        elif not runs(dst)[0]:
            _gather(steps, dst, src)
        else:
            steps.copy(dst, aligned_copy(steps, src))


def aligned_copy(steps: Steps, src: Tensor) -> Tensor:
    """A copy in scratch, whose rows start on a block."""
    *outer, width = src.shape
    whole = steps.take((*outer, round_up(width, BLOCK_BYTES // src.dtype.itemsize)), src.dtype)
    with steps.frame():
        if whole.shape == src.shape:
            rearrange(steps, whole, src)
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


@Formula
def _progression(first: Value, step: Value) -> Value:
    return column_numbers(first.dtype) * step + first


@function(Vendor("Arange", ASCEND, f"{FLOATS} int16 int32", "int64"))
def arange(steps: Steps, dst: Tensor, first: Any, step: Any) -> None:
    if not isinstance(dst, Tensor) or dst.ndim != 1 or Tensor in (type(first), type(step)):
        raise fault(Kind.OPERAND, "it takes a tensor with one axis, and two numbers")
    _progression(steps, dst[None], first, step)
