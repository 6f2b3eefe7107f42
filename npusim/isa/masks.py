"""Compare and select, and the packed bits that pass between them."""

import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from npusim.base.dtypes import Array, as_dtype
from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction
from npusim.isa.repeats import Repeats, lower
from npusim.isa.rules import require_aligned, require_apart, require_same_dtype, stretched
from npusim.isa.vector import require_legal_overlap, require_support, vector_instruction
from npusim.isa.views import View, ceil_div, restrided, runs
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc


class Comparison(StrEnum):
    LT = "LT"
    LE = "LE"
    GT = "GT"
    GE = "GE"
    EQ = "EQ"
    NE = "NE"


_TESTS = {
    Comparison.LT: np.less,
    Comparison.LE: np.less_equal,
    Comparison.GT: np.greater,
    Comparison.GE: np.greater_equal,
    Comparison.EQ: np.equal,
    Comparison.NE: np.not_equal,
}


def compare(soc: Soc, mask: View, a: View, *rest: View | str) -> Instruction | None:
    """`rest` is the second source, unless that is a scalar, and then the comparison."""
    *others, mode = rest
    test = member(Comparison, mode, "comparison")
    table_row = "compare_eq" if test is Comparison.EQ else "compare"
    views = [other for other in others if isinstance(other, View)]
    require_support(soc, table_row, a.dtype, mask, a, *views)
    require_same_dtype("compare", a, *views)
    sources = (a, *(stretched("compare", view, a) for view in views))
    if a.size == 0:
        return None
    bits, form = _lower("compare", mask, sources)
    require_legal_overlap("compare", bits, *sources)

    def compute(out: Array, *inputs: Array) -> None:
        out[...] = _pack(_TESTS[test](*inputs), out)

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        shadows[0][...] = _pack((shadows[1] | shadows[-1]) != 0, shadows[0])

    # The mask is too small to meet the sources in a bank, so it has no walk of its own.
    form = form._replace(walks=(form.walks[0]._replace(blocks=0), *form.walks))
    name = "compare" if views else "compare_scalar"
    return vector_instruction(
        soc, name, form, (bits, *sources), compute, spread, priced_as=table_row, option=test
    )


def select(soc: Soc, dst: View, mask: View, *sources: View) -> Instruction | None:
    """With one source, the other side is a scalar."""
    require_support(soc, "select", dst.dtype, dst, mask, *sources)
    require_same_dtype("select", dst, *sources)
    sources = tuple(stretched("select", source, dst) for source in sources)
    if dst.size == 0:
        return None
    bits, form = _lower("select", mask, (dst, *sources))
    require_legal_overlap("select", dst, *sources)
    require_apart("select", dst, bits)

    def compute(out: Array, packed: Array, ones: Array, zeros: Array) -> None:
        out[...] = np.where(_unpack(packed, out), ones, zeros)

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        out, unsure, ones, *zeros = shadows
        chosen = np.where(_unpack(values[1], out), ones, zeros[0] if zeros else 0)
        out[...] = np.where(_unpack(unsure, out), ~out.dtype.type(0), chosen)

    return vector_instruction(soc, "select", form, (dst, bits, *sources), compute, spread)


def _pack(lanes: Array, like: Array) -> Array:
    return np.packbits(lanes.reshape(*like.shape[:-1], -1), axis=-1, bitorder="little")


def _unpack(packed: Array, like: Array) -> Array:
    count = like.size // math.prod(packed.shape[:-1])
    lanes = np.unpackbits(packed, axis=-1, count=count, bitorder="little")
    return lanes.view(np.bool_).reshape(like.shape)


def _lower(name: str, mask: View, views: Sequence[View]) -> tuple[View, Repeats]:
    """The bytes of the mask that are used: one run of bits, or one run for each row."""
    data = views[0]
    require_aligned(mask)
    form = lower(name, *views)
    rows = mask.shape[:-1]
    lanes = data.size // math.prod(rows) if rows == data.shape[: len(rows)] else 0
    needed_bytes = ceil_div(lanes, 8)
    held_bytes = mask.shape[-1] * mask.dtype.itemsize if mask.ndim else 0
    if mask.dtype.kind not in "iu" or not 0 < needed_bytes <= held_bytes:
        raise fault(
            Kind.RANGE if needed_bytes > held_bytes else Kind.OPERAND,
            f"the mask {mask} cannot hold one bit for each element of {data}",
            f"use {ceil_div(data.size, 8)} uint8 or more, or a row of bytes for each row",
            buffer=mask.name,
        )
    # Bits are used a whole repeat at a time, so rows can share a run only if they fill theirs.
    loops, run = runs(*views)
    gapless = not loops or form.repeats * REPEAT_BYTES == data.size * data.dtype.itemsize
    if (
        mask.strides[-1] != mask.dtype.itemsize
        or any(n > 1 and step % BLOCK_BYTES for n, step in zip(rows, mask.strides, strict=False))
        or not (gapless or lanes <= run)
    ):
        raise fault(
            Kind.ALIGNMENT,
            f"{name} cannot line up the bits of {mask} with the rows of {data}",
            f"give the mask a row for each row, or make the rows multiples of {REPEAT_BYTES} B",
            buffer=mask.name,
        )
    bits = restrided(mask, (*rows, needed_bytes), (*mask.strides[:-1], 1), as_dtype("uint8"))
    return bits, form._replace(instructions=max(form.instructions, math.prod(rows)))
