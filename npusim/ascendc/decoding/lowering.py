"""The machine instruction that each of the vector unit's calls stands for."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npusim.ascendc.decoding.chips import require
from npusim.ascendc.decoding.core import EVERY_LANE, Core, Doubt, Fields
from npusim.ascendc.headers import LANEWISE, OLDER_NAMES
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import ALL_LANES, BLOCKS_PER_REPEAT, MAX_REPEATS, Operand, Vector
from npusim.isa.rules import require_range
from npusim.isa.views import Axis, ceil_div
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, RoundMode

OPERAND_FIELDS = 5
_WORD = 2**64 - 1
_BYTE = np.dtype("uint8")
_SCALAR_FIRST, _FROM_TENSOR = 1, 2  # `Placing` in vector.h.
_COMPARISONS = "LT", "GT", "EQ", "LE", "GE", "NE"
_MIRRORED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}
_REDUCTIONS = "sum", "max", "min"
_ORDERS = "value_index", "index_value", None, "index"


class Span(IntEnum):
    """How a call says which elements it works on, as in vector.h."""

    COUNT = 0
    LANES = 1
    BITS = 2
    REGISTER = 3
    COUNT_IN_REGISTER = 4
    REPEATS = 5


@dataclass
class Call:
    """`given` is the count, the number of lanes or the bits. `first` and `second` are options."""

    core: Core
    name: str
    span: Span
    given: int
    repeats: int
    first: int
    second: int
    operands: list[Operand]
    types: list[str]
    table_bytes: int
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def lanes(self) -> int:
        return REPEAT_BYTES // max(operand.dtype.itemsize for operand in self.operands)

    @property
    def mask_left(self) -> int | None:
        """What the call leaves in the mask register, if it sets that."""
        if self.span is Span.LANES and self.core.counting is None:
            return (1 << min(self.given & _WORD, 128)) - 1
        return {Span.COUNT: EVERY_LANE, Span.LANES: self.given, Span.BITS: self.given}.get(
            self.span
        )

    def form(self, opcode: str, *options: Hashable, lanes: int = 0) -> Vector:
        """The operands of a call by count follow on, whatever their widths."""
        lanes, operands = lanes or self.lanes, tuple(self.operands)
        if self.span is Span.REPEATS:
            return Vector(opcode, operands, self.repeats, options=options)
        if self.span in (Span.COUNT, Span.COUNT_IN_REGISTER):
            operands = tuple(_following_on(each, lanes) for each in operands)
        if self.span is Span.COUNT:
            return Vector(opcode, operands, count=self.given, options=options)
        mask = self.core.mask if self.mask_left is None else self.mask_left
        if self.core.counting is not None:
            return Vector(opcode, operands, count=mask & _WORD, options=options)
        if self.span is Span.LANES and not 0 <= self.given <= lanes:
            message = f"the mask of {self.name} is {self.given}, but a repeat has {lanes} lanes"
            fix = "a mask counts the lanes of one repeat; for more, raise the repeats"
            self.doubts.append(Doubt(Kind.RANGE, message, fix))
        if lanes > 128 and mask == EVERY_LANE:
            mask = ALL_LANES
        return Vector(opcode, operands, self.repeats, mask, options=options)

    def retype(self, position: int, dtype: DType) -> None:
        self.operands[position] = self.operands[position]._replace(dtype=dtype)


def _following_on(operand: Operand, lanes: int) -> Operand:
    return operand._replace(repeat_stride=lanes * operand.dtype.itemsize // BLOCK_BYTES)


def call_of(core: Core, name: str, fields: Fields, table_bytes: int) -> Call:
    _, span, low, high, repeats, first, second = fields[:7]
    given = (high & _WORD) << 64 | low & _WORD if span == Span.BITS else low
    operands, types = [], []
    for at in range(7, len(fields), OPERAND_FIELDS):
        place, address, text, *strides = fields[at : at + OPERAND_FIELDS]
        operands.append(core.places.operand(place, address, core.places.dtype(text), *strides))
        types.append(core.context.texts[text])
    if "int4" in types and name != "Cast":
        raise fault(Kind.UNSUPPORTED, f"{name} does not take int4b_t", "cast it to half first")
    name = OLDER_NAMES.get(name, name)
    return Call(core, name, Span(span), given, repeats, first, second, operands, types, table_bytes)


class Lowered(NamedTuple):
    """`result` names the call that reads what it leaves in a register.

    With `stalls`, the scalar unit has a part in it, and so waits for it.
    """

    form: Vector
    scalar_dtype: DType | None = None
    result: str = ""
    stalls: bool = False


LOWER: dict[str, Callable[[Call], Lowered]] = {}


def _lowers(*names: str) -> Callable[[Callable[[Call], Lowered]], Callable[[Call], Lowered]]:
    def register(lower: Callable[[Call], Lowered]) -> Callable[[Call], Lowered]:
        LOWER.update(dict.fromkeys(names, lower))
        return lower

    return register


def _scalar_is_first(call: Call) -> bool:
    if call.second:
        what = f"{call.name} with its scalar first, or taken from a tensor"
        require(call.core.soc, what, lambda soc: soc.vector.registers is not None)
    return bool(call.second & _SCALAR_FIRST)


@_lowers(*LANEWISE, *OLDER_NAMES)
def _lanewise(call: Call) -> Lowered:
    opcode = LANEWISE[call.name]
    if _scalar_is_first(call) and opcode.name not in (
        "adds",
        "muls",
        "maxs",
        "mins",
        "ands",
        "ors",
        "muls_cast",
    ):
        raise lacked(f"{call.name} with its scalar first")
    return Lowered(call.form(opcode.name), call.operands[-1].dtype if opcode.takes_scalar else None)


@_lowers("ShiftLeft", "ShiftRight")
def _shift(call: Call) -> Lowered:
    opcode = LANEWISE[call.name].name
    if len(call.operands) == 3:
        return Lowered(call.form(f"{opcode}_each"))
    if call.first and call.operands[0].dtype.kind == "i":
        return Lowered(call.form(f"{opcode}_rounded"), call.operands[0].dtype)
    return _lanewise(call)


@_lowers("AddDeqRelu")
def _add_dequantize(call: Call) -> Lowered:
    return Lowered(call.form("add_deq_relu"), call.operands[0].dtype)


@_lowers("Mull", "Interleave", "DeInterleave", "Brcb")
def _plain(call: Call) -> Lowered:
    return Lowered(call.form(call.name.lower()))


@_lowers("Copy")
def _masked_copy(call: Call) -> Lowered:
    """In counter mode, each repeat moves the whole count."""
    form = call.form("copy")
    if form.count is None or call.span in (Span.COUNT, Span.COUNT_IN_REGISTER):
        return Lowered(form)
    require_range("Copy", "repeat count", call.repeats, MAX_REPEATS)
    steps = tuple(each.repeat_stride * BLOCK_BYTES for each in form.operands)
    operands = tuple(
        each._replace(repeat_stride=each.block_stride * BLOCKS_PER_REPEAT) for each in form.operands
    )
    return Lowered(form._replace(operands=operands, loops=(Axis(call.repeats, steps),)))


def rounding_mode(number: int) -> RoundMode:
    if number >= len(RoundMode):
        raise lacked("CAST_HYBRID")
    return list(RoundMode)[number]


@_lowers("Cast")
def _cast(call: Call) -> Lowered:
    mode = rounding_mode(call.first)
    if call.types == ["float16", "int32"]:
        return Lowered(call.form("dequantize"), call.operands[0].dtype)
    if "int4" not in call.types:
        return Lowered(call.form("cast", mode, True))
    narrow = call.types.index("int4")
    form = call.form("unpack_int4") if narrow else call.form("pack_int4", mode)
    if call.span is Span.COUNT:
        operands = list(form.operands)
        operands[narrow] = _following_on(operands[narrow], call.lanes // 2)
        form = form._replace(operands=tuple(operands))
    return Lowered(form)


@_lowers("CastDequant")
def _dequantize(call: Call) -> Lowered:
    dst = call.operands[0]
    if dst.dtype.itemsize > 1:
        return Lowered(call.form("dequantize"), dst.dtype)
    form = call.form("requantize", bool(call.first), lanes=REPEAT_BYTES // 2)
    if call.span is Span.COUNT:  # Each block of results is half empty.
        form = form._replace(operands=(dst, *form.operands[1:]))
    return Lowered(form, np.dtype("uint64") if len(call.operands) == 2 else None)


@_lowers("Compare", "Compares")
def _compare(call: Call) -> Lowered:
    call.retype(0, _BYTE)
    mode, has_scalar = _COMPARISONS[call.first], call.name == "Compares"
    if _scalar_is_first(call):
        mode = _MIRRORED.get(mode, mode)
    form = call.form("compare_scalar" if has_scalar else "compare", mode)
    bits = form.operands[0]._replace(block_stride=1, repeat_stride=1)
    form = form._replace(operands=(bits, *form.operands[1:]))
    if call.core.soc.vector.compares_whole_repeats:
        form = form._replace(mask=ALL_LANES)
        if form.count and form.count % call.lanes:
            message = f"{call.name} needs a multiple of {call.lanes} elements, and has {form.count}"
            fix = "round the count up: the manual promises nothing for the last, partial repeat"
            call.doubts.append(Doubt(Kind.ALIGNMENT, message, fix))
    return Lowered(form, call.operands[1].dtype if has_scalar else None)


@_lowers("GetCmpMask", "SetCmpMask")
def _move_comparison(call: Call) -> Lowered:
    words = tuple(each._replace(dtype=np.dtype("uint16")) for each in call.operands)
    return Lowered(Vector("copy", words, count=call.first // 2))


@_lowers("Select")
def _select(call: Call) -> Lowered:
    """In mode 0, every repeat takes the same bits."""
    call.retype(1, _BYTE)
    has_scalar = len(call.operands) == 3
    if _scalar_is_first(call):
        raise lacked("Select with its scalar first")
    if has_scalar and call.first != 1:
        raise fault(Kind.OPERAND, "Select with a scalar needs VSEL_TENSOR_SCALAR_MODE")
    form = call.form("select")
    dst, bits, *sources = form.operands
    form = form._replace(operands=(dst, bits._replace(repeat_stride=min(call.first, 1)), *sources))
    if not call.first and (form.count or 0) > call.lanes:
        message = f"VSEL_CMPMASK_SPR uses the first {call.lanes} bits again for every repeat"
        call.doubts.append(Doubt(Kind.OPERAND, message, "use VSEL_TENSOR_TENSOR_MODE"))
    return Lowered(form, dst.dtype if has_scalar else None)


def _reducing(call: Call, opcode: str, stride: int, *options: Hashable) -> Vector:
    form = call.form(opcode, *options, lanes=REPEAT_BYTES // call.operands[1].dtype.itemsize)
    return form._replace(
        operands=(form.operands[0]._replace(repeat_stride=stride), form.operands[1])
    )


@_lowers("ReduceRepeat")
def _reduce_repeats(call: Call) -> Lowered:
    opcode, stride = f"whole_reduce_{_REDUCTIONS[call.first]}", call.operands[0].repeat_stride
    if call.first and (order := _ORDERS[call.second]):
        form = _reducing(call, f"{opcode}_index", stride, order)
        return Lowered(form, result="GetReduceRepeatMaxMinSpr")
    return Lowered(_reducing(call, opcode, stride))


@_lowers("ReduceDataBlock", "ReducePairElem")
def _reduce_parts(call: Call) -> Lowered:
    """Their stride counts the results of whole repeats."""
    group, results = (
        ("block", BLOCKS_PER_REPEAT) if "Block" in call.name else ("pair", call.lanes // 2)
    )
    if group == "pair" and call.first:
        raise fault(Kind.UNSUPPORTED, "ReducePairElem only adds")
    opcode = f"{group}_reduce_{_REDUCTIONS[call.first]}"
    return Lowered(_reducing(call, opcode, call.operands[0].repeat_stride * results))


@_lowers("ReduceSum", "ReduceMax", "ReduceMin")
def _reduce_all(call: Call) -> Lowered:
    """The work tensor stays as it is."""
    opcode = f"reduce_{call.name.removeprefix('Reduce').lower()}" + "_index" * call.first
    form = _reducing(call, opcode, 0)
    form = form._replace(pieces=max(1, ceil_div(form.repeats, MAX_REPEATS)))
    if call.name != "ReduceSum":
        return Lowered(form)
    stalls = (form.count or 0) > call.lanes and not call.core.soc.vector.registers
    return Lowered(form, result="GetReduceRepeatSumSpr", stalls=stalls)


def _from_base(call: Call, position: int) -> None:
    operand = call.operands[position]
    call.operands[position] = operand._replace(address=operand.address + call.first)


@_lowers("Gather")
def _gather(call: Call) -> Lowered:
    _from_base(call, 1)
    dst, table, offsets = call.operands
    lanes = REPEAT_BYTES // dst.dtype.itemsize
    call.operands[2] = _following_on(offsets, lanes)
    return Lowered(call.form("gather", call.table_bytes // table.dtype.itemsize, lanes=lanes))


@_lowers("Scatter")
def _scatter(call: Call) -> Lowered:
    _from_base(call, 0)
    lanes = REPEAT_BYTES // call.operands[0].dtype.itemsize
    call.operands[2] = _following_on(call.operands[2], lanes)
    return Lowered(call.form("scatter", lanes=lanes))


@_lowers("Gatherb")
def _gather_blocks(call: Call) -> Lowered:
    call.operands[0] = call.operands[0]._replace(block_stride=call.operands[0].block_stride or 1)
    return Lowered(call.form("gather_blocks"))


@_lowers("GatherMask")
def _compress(call: Call) -> Lowered:
    lanes = None if call.first < 0 else call.first
    pattern = (call.second,) if len(call.operands) == 2 else ()
    return Lowered(call.form("compress", lanes, *pattern), result="kept")


@_lowers("Transpose")
def _transpose(call: Call) -> Lowered:
    if call.operands[0].dtype.itemsize != 2:
        message = f"Transpose takes elements of 16 bits, not {call.operands[0].dtype}"
        raise fault(Kind.UNSUPPORTED, message, "use TransDataTo5HD")
    return Lowered(call.form("transpose"))


@_lowers("TransDataTo5HD")
def _transpose_blocks(call: Call) -> Lowered:
    return Lowered(call.form("transpose_blocks", bool(call.first), bool(call.second)))


@_lowers("Sort32")
def _sort(call: Call) -> Lowered:
    return Lowered(call.form("sort32"))


@_lowers("MrgSort")
def _merge(call: Call) -> Lowered:
    if call.first not in (0b11, 0b111, 0b1111):
        raise fault(Kind.OPERAND, f"the validBit of MrgSort is {call.first}", "use 3, 7 or 15")
    lengths = tuple(each.block_stride for each in call.operands[1:])
    call.operands = [each._replace(block_stride=1) for each in call.operands]
    return Lowered(call.form("merge_sort", lengths, bool(call.second)), result="GetMrgSortResult")
