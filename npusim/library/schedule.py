"""Puts a formula's values in order, and shares out the scratch space between them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.isa.views import ceil_div, round_up
from npusim.library.values import BIT, Extent, Value
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES

_NEVER_IN_PLACE = ("multiply_add", "take")


class Size(NamedTuple):
    """Values of one size can take turns in one register."""

    extent: Extent
    bits: int

    @classmethod
    def of(cls, value: Value) -> "Size":
        return cls(value.extent, 1 if value.dtype == BIT else 8 * value.dtype.itemsize)

    def shape(self, rows: int, columns: int) -> tuple[int, int]:
        """Its rows, and their lanes."""
        return {
            Extent.FULL: (rows, columns),
            Extent.COLUMNS: (1, columns),
            Extent.BLOCKS: (rows, BLOCK_BYTES // 4 if self.bits == 1 else 256 // self.bits),
            Extent.PACKED: (1, rows),
        }[self.extent]

    def pitch_bytes(self, rows: int, columns: int) -> int:
        return round_up(ceil_div(self.shape(rows, columns)[1] * self.bits, 8), BLOCK_BYTES)

    def nbytes(self, rows: int, columns: int) -> int:
        return self.shape(rows, columns)[0] * self.pitch_bytes(rows, columns)


PARTIALS = Size(Extent.FULL, 4)
"""Holds a result for each block of a long row of float32, while that is reduced."""


class Given(NamedTuple):
    """An operand of the call, by its position."""

    position: int


@dataclass
class Schedule:
    """A value's home is an operand, or the number of a register."""

    order: list[Value] = field(default_factory=list)
    homes: dict[Value, Given | int] = field(default_factory=dict)
    registers: list[Size] = field(default_factory=list)

    def has(self, op: str) -> bool:
        return any(value.op == op for value in self.order)

    def sizes(self, columns: int) -> list[Size]:
        """The registers, and last of all any room for partial results."""
        widths = [each.dtype.itemsize for each in self.order if each.op == "by_row"]
        if not any(columns * size > REPEAT_BYTES for size in widths):
            return self.registers
        return [*self.registers, PARTIALS]


def schedule(
    results: Mapping[int, Value],
    inputs: Mapping[Value, int],
    overlaps: Mapping[int, Collection[Value]] | None = None,
    borrowable: Mapping[int, Size] | None = None,
    expendable: Collection[Value] = (),
) -> Schedule:
    """`results` and `inputs` go by their positions among the operands.

    `overlaps` has the inputs that each result's memory shares. A `borrowable` one serves as a
    register until its own value is due, and so does an `expendable` input after its last use.
    An input that a result replaces in place has that result's position.
    """
    finals = dict(results)
    order = _in_order(list(results.values()))
    for position, value in results.items():
        last_use = _last_uses(order)
        due = order.index(value.stored)
        is_early = any(last_use.get(each, -1) > due for each in (overlaps or {}).get(position, ()))
        is_taken = value in inputs or list(finals.values()).count(value) > 1
        if is_early or is_taken or value.op == "view":
            finals[position] = Value("copy", value.dtype, value.extent, (value,))
            order.append(finals[position])
    plan = Schedule([value for value in order if value not in inputs])
    plan.homes = {value: Given(at) for value, at in inputs.items()}
    plan.homes |= {value: Given(at) for at, value in finals.items()}
    _give_registers(plan, finals, borrowable or {}, expendable)
    return plan


def _give_registers(
    plan: Schedule,
    finals: Mapping[int, Value],
    borrowable: Mapping[int, Size],
    expendable: Collection[Value],
) -> None:
    last_use = _last_uses(plan.order)
    due = {Given(at): plan.order.index(value) for at, value in finals.items()}
    free: defaultdict[Size, list[Given | int]] = defaultdict(list)
    for at, size in borrowable.items():
        free[size].append(Given(at))
    lent = set(expendable)

    def release(step: int, value: Value) -> None:
        for source in dict.fromkeys(each.stored for each in value.sources):
            if last_use[source] == step and source in lent:
                free[Size.of(source)].append(plan.homes[source])

    def suits(home: Given | int, value: Value) -> bool:
        if not isinstance(home, Given) or home not in due:
            return True
        return last_use[value] + (plan.order[due[home]].op in _NEVER_IN_PLACE) <= due[home]

    for step, value in enumerate(plan.order):
        if value.op not in _NEVER_IN_PLACE:
            release(step, value)
        if value not in plan.homes:
            size = Size.of(value)
            home = next((each for each in free[size] if suits(each, value)), len(plan.registers))
            if home in free[size]:
                free[size].remove(home)
            else:
                plan.registers.append(size)
            plan.homes[value] = home
            lent.add(value)
        if value.op in _NEVER_IN_PLACE:
            release(step, value)


def _in_order(results: Sequence[Value]) -> list[Value]:
    order: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in order:
            # The longest chain goes first, so that few values wait for it.
            for source in sorted(value.sources, key=lambda each: -each.depth):
                visit(source.stored)
            order[value] = None

    for result in results:
        visit(result.stored)
    return list(order)


def _last_uses(order: Sequence[Value]) -> dict[Value, int]:
    return {each.stored: step for step, value in enumerate(order) for each in value.sources}
