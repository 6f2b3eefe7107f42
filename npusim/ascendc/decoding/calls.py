"""A call of the vector unit as a record gives it, and the table of what each lowers to."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

from npusim.ascendc.decoding.core import EVERY_LANE, WORD, Core, Doubt, Fields, Scratch, Table
from npusim.ascendc.headers import OLDER_NAMES
from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import ALL_LANES, Operand, Vector
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES

_OWN_FIELDS, _OPERAND_FIELDS = 7, 5
_MASK_BITS = EVERY_LANE.bit_length()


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
    doubts: list[Doubt] = field(default_factory=list)

    @classmethod
    def of(cls, core: Core, name: str, fields: Fields) -> Self:
        _, span, low, high, repeats, first, second = fields[:_OWN_FIELDS]
        given = (high & WORD) << 64 | low & WORD if span == Span.BITS else low
        operands, types = [], []
        for at in range(_OWN_FIELDS, len(fields), _OPERAND_FIELDS):
            place, address, text, *strides = fields[at : at + _OPERAND_FIELDS]
            operands.append(core.places.operand(place, address, core.places.dtype(text), *strides))
            types.append(core.context.texts[text])
        if "int4" in types and name != "Cast":
            raise fault(Kind.UNSUPPORTED, f"{name} does not take int4b_t", "cast it to half first")
        name = OLDER_NAMES.get(name, name)
        return cls(core, name, Span(span), given, repeats, first, second, operands, types)

    @property
    def lanes(self) -> int:
        return REPEAT_BYTES // max(operand.dtype.itemsize for operand in self.operands)

    @property
    def is_counted(self) -> bool:
        return self.span in (Span.COUNT, Span.COUNT_IN_REGISTER)

    @property
    def mask_left(self) -> int | None:
        """What the call leaves in the mask register, if it sets that."""
        if self.span is Span.COUNT:
            return EVERY_LANE
        if self.span is Span.LANES and self.core.counting is None:
            return (1 << min(self.given & WORD, _MASK_BITS)) - 1
        return self.given if self.span in (Span.LANES, Span.BITS) else None

    def form(self, opcode: str, *options: Hashable, lanes: int = 0) -> Vector:
        """The operands of a call by count follow on, whatever their widths."""
        lanes, operands = lanes or self.lanes, tuple(self.operands)
        if self.span is Span.REPEATS:
            return Vector(opcode, operands, self.repeats, options=options)
        if self.is_counted:
            operands = tuple(following_on(each, lanes) for each in operands)
        if self.span is Span.COUNT:
            return Vector(opcode, operands, count=self.given, options=options)
        mask = self.core.mask if self.mask_left is None else self.mask_left
        if self.core.counting is not None:
            return Vector(opcode, operands, count=mask & WORD, options=options)
        if self.span is Span.LANES and not 0 <= self.given <= lanes:
            message = f"the mask of {self.name} is {self.given}, but a repeat has {lanes} lanes"
            fix = "a mask counts the lanes of one repeat; for more, raise the repeats"
            self.doubts.append(Doubt(Kind.RANGE, message, fix))
        if lanes > _MASK_BITS and mask == EVERY_LANE:
            mask = ALL_LANES
        return Vector(opcode, operands, self.repeats, mask, options=options)

    def retype(self, position: int, dtype: DType) -> None:
        self.operands[position] = self.operands[position]._replace(dtype=dtype)


def following_on(operand: Operand, lanes: int) -> Operand:
    return operand._replace(repeat_stride=lanes * operand.dtype.itemsize // BLOCK_BYTES)


class Lowered(NamedTuple):
    """`result` names the call that reads what it leaves in a register.

    With `stalls`, the scalar unit has a part in it, and so waits for it. With `rests_on_data`,
    the form holds for this use alone. `foreseen` is a result that no values decide.
    """

    form: Vector
    scalar_dtype: DType | None = None
    result: str = ""
    stalls: bool = False
    scratch: Scratch | None = None
    rests_on_data: bool = False
    foreseen: int | None = None


class Lowerings(Table[Callable[[Call], Lowered]]):
    pass
