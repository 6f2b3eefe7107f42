"""The cube's store, and what it does to the values on the way."""

from dataclasses import replace

import numpy as np

from npusim.base.dtypes import Array, DType, is_float, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.cube import as_unit_flag
from npusim.isa.instruction import Instruction
from npusim.isa.machine import MatrixCopy
from npusim.isa.matrix_copies import matrix_transfer
from npusim.isa.rules import Placed, require_aligned, require_memory, window
from npusim.isa.views import View, ceil_div
from npusim.soc import Memory, Soc

# The fields of a quantisation word. The low 32 bits are a float32, of which the top 19 count.
_SCALE_MASK = 0xFFFF_E000
_SHIFT_BIT, _SHIFTS_BIT, _OFFSET_BIT, _SIGNED_BIT = 32, 36, 37, 46
OFFSETS = range(-256, 256)


def quantisation_word(scale: Array | float, offset: int, dtype: DType) -> Array:
    """What a store into `dtype` takes, as its scalar or for each column."""
    flags = (offset & 0x1FF) << _OFFSET_BIT | (dtype == np.int8) << _SIGNED_BIT
    return np.asarray(scale, np.float32).view(np.uint32).astype(np.uint64) | np.uint64(flags)


def fixpipe(soc: Soc, op: MatrixCopy, label: str = "") -> Instruction | None:
    dtype, quantises = op.dst.start.dtype, op.quantises or op.scales is not None
    require_store(soc, op.dst.start, op.src.start, quantises)
    unit_flag = as_unit_flag("fixpipe", op.unit_flag)

    def convert(values: Array, words: Array | None = None) -> Array:
        values = np.abs(np.maximum(values, 0)) if op.relu else values
        if words is None:
            return values.astype(dtype)
        return _quantised(soc, values, np.asarray(words, np.uint64), dtype)

    store = matrix_transfer(soc, "fixpipe", op, label, convert, _scales(soc, op))
    if not store:
        return None
    notes = " quantised" * quantises + f" unit_flag={unit_flag}" * bool(unit_flag)
    cycles = ceil_div(store.cycles, 1 + op.is_half)
    return replace(store, detail=store.detail + notes, cycles=cycles, unit_flag=unit_flag)


def require_store(soc: Soc, dst: Placed, src: Placed, quantises: bool = False) -> None:
    require_memory("fixpipe", src, Memory.L0C)
    source, target = name_of(src.dtype), name_of(dst.dtype)
    scaled = soc.cube.quantised_stores.get(source, ())
    targets = scaled if quantises else (source, *soc.cube.store_casts.get(source, ()))
    if target not in targets:
        verb, taken = ("quantises" if quantises else "stores"), ", ".join(targets) or "nothing"
        raise fault(
            Kind.UNSUPPORTED,
            f"fixpipe on {soc.name} {verb} {source} as {taken}, but not as {target}",
            "that takes a scale" * (target in scaled),
        )


def _scales(soc: Soc, op: MatrixCopy) -> tuple[View, ...]:
    """A word for each column of L0C, shaped to broadcast over the result."""
    if not (start := op.scales):
        return ()
    require_memory("the scales of fixpipe", start, Memory.FB)
    require_aligned(start, soc.memories[Memory.FB].align_bytes)
    if start.dtype != np.uint64:
        fix = "put the bits of each float32 scale in the low half of a uint64"
        raise fault(Kind.OPERAND, f"the scales of fixpipe are uint64, not {start}", fix)
    shape = (op.rows, 1) if op.transposes else (1, op.columns)
    return (window(soc, start, start.address, shape, (start.dtype.itemsize,) * 2),)


def _quantised(soc: Soc, values: Array, words: Array, dtype: DType) -> Array:
    def field(first_bit: int, bits: int) -> Array:
        return (words >> first_bit & (1 << bits) - 1).astype(np.int16)

    if soc.cube.quantisation_shifts and not is_float(values.dtype) and field(_SHIFTS_BIT, 1).any():
        shifted = np.clip(values >> field(_SHIFT_BIT, 4) + 1, -(2**15), 2**15 - 1)
        values = np.where(field(_SHIFTS_BIT, 1), shifted, values)
    scaled = values.astype(np.float32) * (words & _SCALE_MASK).astype(np.uint32).view(np.float32)
    if is_float(dtype):
        return np.asarray(scaled).astype(dtype)
    whole = np.rint(np.clip(np.nan_to_num(scaled), OFFSETS[0], OFFSETS[-1])).astype(np.int16)
    offset, least = (field(_OFFSET_BIT, 9) ^ 0x100) - 0x100, field(_SIGNED_BIT, 1) * -128
    return np.asarray(np.clip(whole + offset, least, least + 255)).astype(dtype)
