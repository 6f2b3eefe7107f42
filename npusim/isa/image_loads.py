"""The 3-D `LoadData`: it unfolds an image in L1 into the matrix of a convolution.

That matrix has a row for each position of the filter. Its columns go through the image's planes of
32 B of channels, and within each plane through the filter's taps.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.fractals import FRACTAL_BYTES, order_in, require_placed
from npusim.isa.instruction import Effect, Instruction
from npusim.isa.machine import ImageLoad, Slide
from npusim.isa.rules import require_memory, require_same_dtype, window
from npusim.isa.transfers import Work, path_between, transfer
from npusim.isa.views import View, ceil_div, round_up
from npusim.soc import BLOCK_BYTES, Memory, Soc
from npusim.soc.terms import FRACTAL_ROWS, Order

_PADDING = -1
_FAST_STRIDES = (2, 4, 8)
_LEAST_READ_CYCLES = 2  # For a fractal. The manual's table of rates has the rest.


def load_image(soc: Soc, op: ImageLoad, label: str = "") -> Instruction | None:
    """Each use brings the value of the padding."""
    path = path_between(soc, op.dst, op.src)
    require_memory("the 3-D LoadData", op.src, Memory.L1)
    require_same_dtype("LoadData", op.dst, op.src)
    require_placed(op.dst, op.src)
    sizes = op.channels, op.down.length, op.across.length, op.down.taps, op.across.taps
    if not all((*sizes, op.rows.length, op.rows.repeats, op.columns.length, op.columns.repeats)):
        return None
    line = BLOCK_BYTES // op.src.dtype.itemsize
    transposes = op.transposes or op.dst.memory is Memory.L0B
    is_zz = order_in(soc, op.dst.memory) is Order.ZZ
    rows = op.rows.indices(max(line, FRACTAL_ROWS * is_zz) if transposes else FRACTAL_ROWS)
    columns = op.columns.indices(FRACTAL_ROWS if transposes else line)
    dst = _tiles(soc, op, *((len(columns), len(rows)) if transposes else (len(rows), len(columns))))
    pixels = _pixels(op, rows)
    src, first = _source(soc, op, pixels, columns)

    @cache
    def places() -> Array:
        """Of each element of dst in src. Padding is what follows the last."""
        found = _elements(op, pixels, columns)
        if op.boundary_bytes:
            wrapped = (found + op.src.address // src.dtype.itemsize) % src.size
            found = np.where(found == _PADDING, found, wrapped)
        elif len(src.shape) > 1:
            plane, within = np.divmod(found - first, src.strides[0] // src.dtype.itemsize)
            found = np.where(found == _PADDING, found, plane * src.shape[1] + within)
        return (found.T if transposes else found).reshape(dst.shape).astype(np.int32)

    def move(out: Array, image: Array, padding: Array | int = 0) -> None:
        out[...] = np.append(image, np.asarray(padding, image.dtype)).take(places())

    def compute(*arrays: Array) -> None:
        move(*(np.asarray(each).view(bits_of(dst.dtype)) for each in arrays))

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        move(*shadows)

    fractals = dst.nbytes // FRACTAL_BYTES
    effect = Effect((dst,), (src,), compute, spread)
    load = transfer(soc, "copy", effect, Work(1, fractals, FRACTAL_BYTES), label)
    extra_cycles = round(fractals * _extra_cycles(op.across, rows))
    cycles = max(path.min_cycles, round(dst.nbytes / path.bytes_per_cycle) + extra_cycles)
    return replace(load, detail=f"{load.detail} unfolded", cycles=cycles)


def _positions(slide: Slide) -> int:
    room = slide.before + slide.length + slide.after - (slide.taps - 1) * slide.dilation
    if room < 1:
        message = f"a filter of {slide.taps} taps does not fit an image of {slide.length}"
        raise fault(Kind.RANGE, message, "check the sizes, the dilation and the padding")
    return ceil_div(room, slide.stride or room)


def _pixels(op: ImageLoad, rows: Array) -> Array:
    """For each row and tap."""

    def reached(slide: Slide, position: Array) -> Array:
        at = (
            position[:, None] * slide.stride + np.arange(slide.taps) * slide.dilation - slide.before
        )
        return np.where((at >= 0) & (at < slide.length), at, _PADDING)

    down, across = np.divmod(rows, _positions(op.across))
    y, x = reached(op.down, down)[:, :, None], reached(op.across, across)[:, None, :]
    is_real = ((rows >= 0) & (down < _positions(op.down)))[:, None, None] & (y >= 0) & (x >= 0)
    return np.where(is_real, y * op.across.length + x, _PADDING).reshape(len(rows), -1)


def _elements(op: ImageLoad, pixels: Array, columns: Array) -> Array:
    """For each row and column, from the image's start. A last plane that is narrow lies packed."""
    line, taps = BLOCK_BYTES // op.src.dtype.itemsize, pixels.shape[1]
    plane, within = np.divmod(columns, taps * line)
    width = np.clip(op.channels - plane * line, 1, line)
    tap, channel = np.divmod(within, width)
    pixel = pixels[:, tap % taps]
    is_real = (pixel >= 0) & (columns >= 0) & (columns < taps * op.channels)
    plane_start = plane * op.down.length * op.across.length * line
    return np.where(is_real, plane_start + pixel * width + channel, _PADDING)


def _source(soc: Soc, op: ImageLoad, pixels: Array, columns: Array) -> tuple[View, int]:
    """What it reads, and how many elements into the image that starts."""
    size, area = op.src.dtype.itemsize, op.down.length * op.across.length
    line = BLOCK_BYTES // size
    if op.boundary_bytes:
        return window(soc, op.src, 0, [op.boundary_bytes // size], [size]), 0
    if op.channels % line:
        return window(soc, op.src, op.src.address, [area * op.channels], [size]), 0
    planes = np.minimum(columns[columns >= 0] // (pixels.shape[1] * line), op.channels // line - 1)
    used = pixels[pixels >= 0] if pixels.max() >= 0 else np.zeros(1, int)
    first = int(planes.min() * area + used.min()) * line
    shape = int(np.ptp(planes)) + 1, (int(np.ptp(used)) + 1) * line
    return window(
        soc, op.src, op.src.address + first * size, shape, (area * BLOCK_BYTES, size)
    ), first


def _tiles(soc: Soc, op: ImageLoad, lines: int, length: int) -> View:
    """A matrix whose lines run along k, as both operands of the cube have them."""
    size = op.dst.dtype.itemsize
    down, across = lines // FRACTAL_ROWS, length * size // BLOCK_BYTES
    below, beside = (1, op.dst_stride or down)
    if order_in(soc, op.dst.memory) is Order.ZZ:
        below, beside = across, 1
    shape = down, FRACTAL_ROWS, across, BLOCK_BYTES // size
    strides = below * FRACTAL_BYTES, BLOCK_BYTES, beside * FRACTAL_BYTES, size
    return window(soc, op.dst, op.dst.address, shape, strides)


def _extra_cycles(across: Slide, rows: Array) -> float:
    """For each fractal, on average: strides and new rows of the image slow the reading."""
    real = rows[rows >= 0] // _positions(across)
    groups = np.pad(real, (0, round_up(len(real), FRACTAL_ROWS) - len(real)), "edge")
    image_rows = np.ptp(groups.reshape(-1, FRACTAL_ROWS), axis=1) + 1
    cycles = _LEAST_READ_CYCLES * across.stride + image_rows * (image_rows > 1)
    is_fast = across.stride in (1, *_FAST_STRIDES)
    return (
        float(np.where(is_fast, cycles, FRACTAL_ROWS).clip(max=FRACTAL_ROWS).mean())
        - _LEAST_READ_CYCLES
    )
