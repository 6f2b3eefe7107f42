"""The steps of a register function, as plain data, and what their opcodes have in common."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

import numpy as np

from npusim.base.dtypes import Array, DType, bits_of
from npusim.soc import REPEAT_BYTES, Soc

REGISTER_BYTES = REPEAT_BYTES
FIRST_VALUE = 2  # Those below stand for a register, or a pair, that nothing has written.
NO_SCALAR = -1


class Register(NamedTuple):
    """An operand's type. A mask has a truth value for each byte of a register."""

    dtype: DType
    parts: int = 1  # A pair has 2.

    @property
    def lanes(self) -> int:
        return self.parts * REGISTER_BYTES // self.dtype.itemsize

    @property
    def as_bits(self) -> "Register":
        return Register(bits_of(self.dtype), self.parts)


MASK = Register(np.dtype(np.bool_))


class Form(NamedTuple):
    """What the steps of one line have in common. A mask that governs a step is its last source."""

    opcode: str
    results: tuple[Register, ...]
    sources: tuple[Register, ...]
    options: tuple[str, ...] = ()

    def number(self, name: str) -> int:
        """Of an option such as "size=2"; 0 if it is left out."""
        found = (each.partition("=") for each in self.options)
        return next((int(value) for key, _, value in found if key == name), 0)


class Step(NamedTuple):
    """One executed instruction.

    Each register that it writes gets a new value: `result`, and the numbers after it. `sources`
    are earlier values. `address` is in UB, and each opcode says what `count` is. `scalar` is a
    place in the list that each call of the function brings. `variable` tells apart the registers
    that the source names.
    """

    form: Form
    site: int
    result: int
    sources: tuple[int, ...]
    address: int = 0
    count: int = 0  # type: ignore[assignment]
    scalar: int = NO_SCALAR
    variable: int = 0


class Unit(Enum):
    COMPUTE = auto()
    LOAD = auto()
    STORE = auto()
    BARRIER = auto()


Compute: TypeAlias = Callable[..., Sequence[Array]]
"""Takes each source with a row for each step, and then the scalars or counts as a column."""
Spread: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]
"""Gives the results' shadows, from the sources' shadows and the arguments of `Compute`."""


@dataclass(frozen=True, eq=False)
class RegisterOpcode:
    """`row` is the entry of `vector.ops` that prices it, unless `registers.slot_cycles` does."""

    name: str
    _: KW_ONLY
    row: str = ""
    takes_count: bool = False

    @property
    def unit(self) -> Unit:
        return Unit.COMPUTE

    def require(self, soc: Soc, form: Form) -> None:
        """Raises KernelError if the chip has no such step."""

    def chip_row(self, form: Form) -> str:
        return self.row or self.name

    def compute(self, soc: Soc, form: Form) -> Compute:
        raise NotImplementedError

    def spread(self, soc: Soc, form: Form) -> Spread:
        raise NotImplementedError

    def scalar_dtype(self, form: Form) -> DType:
        return next(each.dtype for each in (*form.sources, *form.results) if each != MASK)

    def needed(self, wanted: int, enabled: int) -> int:
        """How far into its sources it looks, in 256ths of a register.

        Later steps look at the first `wanted` of its results, and its mask ends after `enabled`.
        """
        return REGISTER_BYTES


def active(mask: Array, lanes: int, first_byte: int = 0) -> Array:
    """Only the mask's bit for a lane's first byte counts."""
    return mask[..., first_byte :: REGISTER_BYTES // lanes]


def marked(undefined: Array, kind: Register) -> Array:
    """The shadow of lanes that are wholly undefined, or not at all."""
    bits = kind.as_bits.dtype
    return np.asarray(undefined * ~np.zeros((), bits))
