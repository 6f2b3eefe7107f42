"""The instructions that arithmetic, casts, comparisons and Select stand for."""

from collections.abc import Hashable, Iterator

import numpy as np

from npusim.ascendc.decoding.calls import Call, Lowered, Lowerings, Span, following_on
from npusim.ascendc.decoding.core import Doubt
from npusim.ascendc.headers import LANEWISE, OLDER_NAMES
from npusim.ascendc.lacking import lacked
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import (
    ALL_LANES,
    BLOCKS_PER_REPEAT,
    MAX_REPEATS,
    MAX_STRIDE_BLOCKS,
    Switch,
    Vector,
)
from npusim.isa.rules import require_range
from npusim.isa.views import Axis
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Memory, RoundMode

LOWER = Lowerings()
_BYTE, _WORD = np.dtype("uint8"), np.dtype("uint16")
_COMPARISONS = "LT", "GT", "EQ", "LE", "GE", "NE"
_MIRRORED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}

_ALGORITHM_BITS = Switch.SUBNORMALS, Switch.EXACT  # As `precision_of` in vector.h sets them.


def _arithmetic(call: Call, opcode: str, *switches: Hashable) -> Vector:
    if len(call.operands) == 3:  # BinaryRepeatParams has narrower fields than the others.
        for operand in call.operands:
            require_range(call.name, "block stride", operand.block_stride, MAX_STRIDE_BLOCKS)
    return call.form(opcode, *switches, *call.core.saturation.switches(call.operands[0].dtype))


@LOWER.named(*LANEWISE, *OLDER_NAMES)
def _lanewise(call: Call) -> Lowered:
    """`first` has the bits of its algorithm, and `second` says that its scalar comes first."""
    opcode = LANEWISE[call.name]
    switches = [each for bit, each in enumerate(_ALGORITHM_BITS) if call.first >> bit & 1]
    switches += [Switch.SCALAR_FIRST] * call.second
    scalar_dtype = opcode.scalar_dtype(call.operands) if opcode.takes_scalar else None
    return Lowered(_arithmetic(call, opcode.name, *switches), scalar_dtype)


@LOWER.named("And", "Or")
def _bitwise(call: Call) -> Lowered:
    """By count, the vendor lets 32-bit integers through to a unit that has only 16-bit ones."""
    dtype, opcode = call.operands[0].dtype, LANEWISE[call.name].name
    is_wide = dtype in (np.int32, np.uint32) and not call.core.soc.supports(opcode, dtype)
    if is_wide and call.span is Span.COUNT:
        message = f"{call.name} counts 16-bit words here, so it covers half as many of {dtype}"
        call.doubts.append(Doubt(Kind.OPERAND, message, "say so with ReinterpretCast<uint16_t>"))
        for position in range(len(call.operands)):
            call.retype(position, _WORD)
    return Lowered(_arithmetic(call, opcode))


@LOWER.named("ShiftLeft", "ShiftRight")
def _shift(call: Call) -> Lowered:
    opcode, dtype = LANEWISE[call.name].name, call.operands[0].dtype
    if len(call.operands) == 3:
        return Lowered(call.form(f"{opcode}_each"))
    if call.second:
        raise fault(Kind.UNSUPPORTED, f"{call.name} shifts a tensor, not a scalar")
    return Lowered(call.form(opcode + "_rounded" * (call.first and dtype.kind == "i")), dtype)


@LOWER.named("Mull")
def _long_multiply(call: Call) -> Lowered:
    return Lowered(call.form("mull"))


@LOWER.named("Copy")
def _masked_copy(call: Call) -> Lowered:
    """In counter mode, each repeat moves the whole count."""
    form = call.form("copy")
    if form.count is None or call.is_counted:
        return Lowered(form)
    require_range("Copy", "repeat count", call.repeats, MAX_REPEATS)
    steps = tuple(each.repeat_stride * BLOCK_BYTES for each in form.operands)
    operands = tuple(
        each._replace(repeat_stride=each.block_stride * BLOCKS_PER_REPEAT) for each in form.operands
    )
    return Lowered(form._replace(operands=operands, loops=(Axis(call.repeats, steps),)))


def rounding_mode(number: int) -> RoundMode:
    require_range("Cast", "rounding mode", number, len(RoundMode))
    if number == len(RoundMode):
        raise lacked("CAST_HYBRID")
    return list(RoundMode)[number]


@LOWER.named("Cast")
def _cast(call: Call) -> Lowered:
    mode = rounding_mode(call.first)
    if call.types == ["float16", "int32"]:
        return Lowered(call.form("dequantize"), call.operands[0].dtype)
    if "int4" not in call.types:
        saturates = call.core.saturation.in_casts_to(call.operands[0].dtype)
        return Lowered(call.form("cast", mode, saturates))
    narrow = call.types.index("int4")
    form = call.form("unpack_int4") if narrow else call.form("pack_int4", mode)
    if call.span is Span.COUNT:
        operands = list(form.operands)
        operands[narrow] = following_on(operands[narrow], call.lanes // 2)
        form = form._replace(operands=tuple(operands))
    return Lowered(form)


@LOWER.named("CastDequant")
def _dequantize(call: Call) -> Lowered:
    dst = call.operands[0]
    if dst.dtype.itemsize > 1:
        return Lowered(call.form("dequantize"), dst.dtype)
    form = call.form("requantize", bool(call.first), lanes=REPEAT_BYTES // 2)
    if call.span is Span.COUNT:  # Each block of results is half empty.
        form = form._replace(operands=(dst, *form.operands[1:]))
    return Lowered(form, np.dtype("uint64") if len(call.operands) == 2 else None)


@LOWER.named("Compare", "Compares")
def _compare(call: Call) -> Lowered:
    require_range(call.name, "mode", call.first, len(_COMPARISONS) - 1)
    call.retype(0, _BYTE)
    mode, has_scalar = _COMPARISONS[call.first], call.name == "Compares"
    if call.second:
        mode = _MIRRORED.get(mode, mode)
    form = call.form("compare_scalar" if has_scalar else "compare", mode)
    bits = form.operands[0]._replace(block_stride=1, repeat_stride=1)
    form = form._replace(operands=(bits, *form.operands[1:]))
    if form.repeats > 1 or (form.count or 0) > call.lanes:
        call.core.long_comparisons.add(bits.address)
    if call.core.soc.vector.compares_whole_repeats:
        form = form._replace(mask=ALL_LANES)
        if form.count and form.count % call.lanes:
            message = f"{call.name} needs a multiple of {call.lanes} elements, and has {form.count}"
            fix = "round the count up: the manual promises nothing for the last, partial repeat"
            call.doubts.append(Doubt(Kind.ALIGNMENT, message, fix))
    return Lowered(form, call.operands[1].dtype if has_scalar else None)


@LOWER.named("GetCmpMask", "SetCmpMask")
def _move_comparison(call: Call) -> Lowered:
    words = tuple(each._replace(dtype=_WORD) for each in call.operands)
    return Lowered(Vector("copy", words, count=call.first // 2))


@LOWER.named("Select")
def _select(call: Call) -> Lowered:
    """In mode 0, every repeat takes the same bits."""
    require_range("Select", "mode", call.first, 2)
    call.retype(1, _BYTE)
    has_scalar = len(call.operands) == 3
    if has_scalar and call.first != 1:
        raise fault(Kind.OPERAND, "Select with a scalar needs VSEL_TENSOR_SCALAR_MODE")
    form = call.form("select", *(Switch.SCALAR_FIRST,) * call.second)
    dst, bits, *sources = form.operands
    form = form._replace(operands=(dst, bits._replace(repeat_stride=min(call.first, 1)), *sources))
    repeats = form.repeats > 1 or (form.count or 0) > call.lanes
    if not call.first and repeats and bits.address in call.core.long_comparisons:
        message = f"VSEL_CMPMASK_SPR uses the first {call.lanes} bits again for every repeat"
        call.doubts.append(Doubt(Kind.OPERAND, message, "use VSEL_TENSOR_TENSOR_MODE"))
    if call.first and not call.core.soc.vector.registers:
        call.doubts += _in_reserve(call)
    return Lowered(form, dst.dtype if has_scalar else None)


def _in_reserve(call: Call) -> Iterator[Doubt]:
    usable_bytes = call.core.soc.capacity_bytes(Memory.UB)
    for buffer in call.core.places.declared.values():
        if buffer.memory is Memory.UB and buffer.address + buffer.nbytes > usable_bytes:
            message = f"Select uses UB from byte {usable_bytes:,} on, where {buffer.name!r} lies"
            yield Doubt(Kind.OVERFLOW, message, "keep the buffers below that", buffer.name)
