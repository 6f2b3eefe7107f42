"""Lowers the vector calls whose operands have one shape, and the masks that go with them."""

import math
from collections.abc import Hashable, Sequence

from npusim.base.dtypes import as_dtype
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction
from npusim.isa.machine import Operand, Vector
from npusim.isa.opcodes import VECTOR_OPCODES, build
from npusim.isa.rules import require_aligned
from npusim.isa.vector import VectorOpcode
from npusim.isa.views import Axis, View, axes_of, ceil_div, merged, restrided, runs
from npusim.lang.lowering.repeats import Packed, Repeats
from npusim.lang.lowering.shapes import require_distinct_elements, stretched
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Soc


def lanewise(
    opcode: VectorOpcode, soc: Soc, dst: View, *rest: View | Hashable
) -> Instruction | None:
    """`rest` is the sources, and then the options."""
    sources, options = _split(rest)
    opcode.require_operands(soc, (dst, *sources), options)
    views = dst, *(stretched(opcode.name, source, dst) for source in sources)
    if dst.size == 0:
        return None
    accumulates = getattr(opcode, "accumulates", False) and views[-1].address == dst.address
    require_distinct_elements(opcode.name, dst, first_axis=int(accumulates))
    return build(soc, *Repeats(opcode, views, *runs(*views)).forms(options), label=str(dst))


def compare(soc: Soc, mask: View, a: View, *rest: View | Hashable) -> Instruction | None:
    """`rest` is the second source, unless that is a scalar, and then the comparison."""
    others, options = _split(rest)
    opcode = VECTOR_OPCODES["compare" if others else "compare_scalar"]
    opcode.require_operands(soc, (mask, a, *others), options)
    views = [a, *(stretched("compare", view, a) for view in others)]
    if a.size == 0:
        return None
    bits = _used_bytes(mask, a)
    require_distinct_elements("compare", bits)
    return build(soc, *_with_bits(opcode, bits, 0, views, options), label=str(bits))


def select(soc: Soc, dst: View, mask: View, *sources: View) -> Instruction | None:
    """With one source, the other side is a scalar."""
    opcode = VECTOR_OPCODES["select"]
    opcode.require_operands(soc, (dst, mask, *sources))
    views = [dst, *(stretched("select", source, dst) for source in sources)]
    if dst.size == 0:
        return None
    require_distinct_elements("select", dst)
    return build(soc, *_with_bits(opcode, _used_bytes(mask, dst), 1, views), label=str(dst))


def _split(arguments: Sequence[View | Hashable]) -> tuple[list[View], tuple[Hashable, ...]]:
    views = [each for each in arguments if isinstance(each, View)]
    return views, tuple(arguments[len(views) :])


def _used_bytes(mask: View, data: View) -> View:
    """One run of bits, or one run for each row."""
    require_aligned(Operand.at(mask))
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
    strides = *mask.strides[:-1], mask.strides[-1] // mask.dtype.itemsize
    return restrided(mask, (*rows, needed_bytes), strides, as_dtype("uint8"))


def _with_bits(
    opcode: VectorOpcode,
    bits: View,
    position: int,
    views: Sequence[View],
    options: tuple[Hashable, ...] = (),
) -> list[Vector]:
    data, rows, lanes = views[0], bits.ndim - 1, opcode.lanes(views)
    block_lanes = BLOCK_BYTES // data.dtype.itemsize
    bit_steps = [8 * step for step in bits.strides[:-1]]
    bit_steps += [math.prod(data.shape[axis + 1 :]) for axis in range(rows, data.ndim)]
    element = Axis(1, (*(view.dtype.itemsize for view in views), 1))
    axes = zip(axes_of(*views), bit_steps, strict=True)
    *in_bits, (run, _) = merged([*(Axis(n, (*steps, bit)) for (n, steps), bit in axes), element])
    loops = [
        Axis(length, (*steps[:position], steps[-1] // 8, *steps[position:-1]))
        for length, steps in in_bits
    ]
    packed = Packed(position, lambda count: count // 8, run == block_lanes >= 8, run == lanes)
    forms = Repeats(opcode, [*views[:position], bits, *views[position:]], loops, run, packed).forms(
        options
    )
    # Bits are used a whole repeat at a time, so rows can share a run only if they fill theirs.
    is_gapless = run % lanes == 0 or (
        len(forms) == 1 and forms[0].mask.bit_count() == lanes and not forms[0].count
    )
    if (
        bits.strides[-1] != 1
        or any(
            n > 1 and step % BLOCK_BYTES
            for n, step in zip(bits.shape[:-1], bits.strides, strict=False)
        )
        or not (is_gapless or math.prod(data.shape[rows:]) <= run)
    ):
        raise fault(
            Kind.ALIGNMENT,
            f"{opcode.name} cannot line up the bits of {bits} with the rows of {data}",
            f"give the mask a row for each row, or make the rows multiples of {REPEAT_BYTES} B",
            buffer=bits.name,
        )
    return forms
