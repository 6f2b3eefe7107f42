"""Stops a kernel at the first instruction that makes a NaN or an infinity."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from npusim.base.dtypes import Array, bits_of, is_float, name_of
from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind, Location
from npusim.isa.instruction import Effect, Instruction, Registers, mark
from npusim.isa.opcodes import REGISTER_OPCODES
from npusim.isa.registers.computing import Arithmetic
from npusim.isa.views import View, block_sets, footprint
from npusim.soc import Memory

TESTS = {"nan": np.isnan, "inf": np.isinf}
_NOUNS = {"nan": "a NaN", "inf": "an infinity"}
_FIXES = {
    "nan": "look for 0/0, inf - inf, 0 * inf, or the root or logarithm of a negative number",
    "inf": "look for an overflow, a division by 0 or the logarithm of 0; a wider dtype may help",
}

Undefined: TypeAlias = Callable[[View], Array | None]
"""The undefined bits of an operand as they are now, if they are tracked."""


def _special(value: str, values: Array, undefined: Array | None = None) -> Array | None:
    """Which elements hold that value, if any do. What padding holds is nobody's fault."""
    if not (is_float(values.dtype) and (found := np.asarray(TESTS[value](values))).any()):
        return None
    if undefined is not None:
        found = found & (undefined == 0)
    return found if found.any() else None


def _blocks(view: View) -> int:
    is_local = view.memory is not Memory.GM
    return block_sets(view._buffer, view.address, footprint(view))[0] if is_local else 0


def _reached(effect: Effect, given: Mapping[int, Array], values: Sequence[Any]) -> list[Array]:
    """The lanes of each result that those of some operands go into, as undefined ones would."""
    if not given:
        return []
    shadows = [np.zeros(view.shape, bits_of(view.dtype)) for view in effect.operands]
    for at, lanes in given.items():
        mark(shadows[at], lanes)
    effect.spread(shadows, values if effect.spreads_by_scalars else values[: len(shadows)])
    return [each != 0 for each in shadows[: len(effect.results)]]


def _finding(value: str, maker: str, place: Location, *notes: str, **details: Any) -> Finding:
    message = f"{maker} makes {_NOUNS[value]} from inputs that have none"
    return Finding(Kind.TRAP, message, (place,), _FIXES[value], notes=notes, **details)


class Trap:
    """Watches one core for one value.

    A library function may pass through the value on its way to a good result. So one that it
    makes counts only once an instruction of the kernel's own reads it.
    """

    def __init__(self, value: str, core: str, locate: Callable[[int, str], Location]) -> None:
        self._value, self._core, self._locate = value, core, locate
        self._from_library: dict[Finding, int] = {}  # The blocks that hold what each one made.

    def watch(
        self,
        instruction: Instruction,
        site: int,
        arrays: Sequence[Array],
        scalars: Sequence[Any],
        undefined: Undefined,
        offset: int,
    ) -> Callable[[], None]:
        """Call it before the instruction computes, and what it returns afterwards."""
        effect, operands = instruction.effect, instruction.operands
        count, value = len(effect.results), self._value

        def special(at: int) -> Array | None:
            if _special(value, arrays[at]) is None:  # Shadows are slow to make.
                return None
            return _special(value, arrays[at], undefined(operands[at]))

        if instruction.look_inside:
            shadows = [undefined(view) for view in operands]
            instruction.look_inside([*arrays, *scalars], shadows, self._step)
        given = {
            at: lanes for at in range(count, len(operands)) if (lanes := special(at)) is not None
        }
        makers = [self._maker_of(operands[at]) for at in given]
        if not instruction.stand_in and (maker := next(filter(None, makers), None)):
            raise KernelError(maker)
        if instruction.stand_in:  # What it makes is followed by blocks, and not by lanes.
            is_given = None in makers
        else:
            is_given = any(_special(value, np.asarray(each)) is not None for each in scalars)
        excused = _reached(effect, given, [*arrays, *scalars]) if not instruction.stand_in else None
        # A mask leaves lanes as they were, and an atomic store takes them as inputs.
        before = [None if instruction.stand_in else special(at) for at in range(count)]
        signs = [None if old is None else np.signbit(arrays[at]) for at, old in enumerate(before)]

        def after() -> None:
            for each in self._from_library:
                self._from_library[each] &= ~instruction.written_blocks
            for at, old in enumerate(() if is_given else before):
                if (found := special(at)) is None:
                    continue
                kept = np.False_ if old is None else old & (np.signbit(arrays[at]) == signs[at])
                if not (new := found & ~kept & ~(excused[at] if excused else np.False_)).any():
                    continue
                finding = next(filter(None, makers), None) or self._made(
                    instruction, site, operands[at], new, offset
                )
                if not instruction.stand_in or instruction.gm:
                    raise KernelError(finding)
                held = self._from_library.get(finding, 0)
                self._from_library[finding] = held | _blocks(operands[at])
            self._from_library = {each: held for each, held in self._from_library.items() if held}

        return after

    def _maker_of(self, view: View) -> Finding | None:
        blocks = _blocks(view)
        return next((each for each, held in self._from_library.items() if held & blocks), None)

    def _made(
        self, instruction: Instruction, site: int, view: View, new: Array, offset: int
    ) -> Finding:
        place = self._locate(site, f"{instruction.pipe} of {self._core}")
        if instruction.stand_in:
            return _finding(self._value, instruction.stand_in, place)
        start = offset if view.memory is Memory.GM else view.address - view._buffer.address
        elements = (
            start + np.argwhere(new) @ np.array(view.strides, np.int64)
        ) // view.dtype.itemsize
        first, last = int(elements.min()), int(elements.max())
        note = (
            f"in {len(elements):,} of its {new.size:,} {name_of(view.dtype)} results; "
            f"the first is element {first} of {view.name!r} in {view.memory}"
        )
        details = {"buffer": view.name, "elements": (first, last), "pipes": (instruction.pipe,)}
        return _finding(self._value, instruction.name, place, note, **details)

    def _step(
        self,
        name: str,
        locate: Callable[[int, str], Location],
        sources: Registers,
        results: Registers,
    ) -> None:
        """Watches the steps of a register function."""

        def found(registers: Registers) -> list[Array]:
            lanes = (_special(self._value, values, bits) for values, bits in registers)
            return [each for each in lanes if each is not None]

        by_lane, rows = isinstance(REGISTER_OPCODES[name], Arithmetic), set()
        for made in found(results):
            for given in found(sources):
                lines_up = by_lane and given.shape == made.shape
                made &= ~(given if lines_up else given.any(axis=1, keepdims=True))
            rows.update(made.nonzero()[0].tolist())
        if rows:
            place = locate(min(rows), f"a register function of {self._core}")
            raise KernelError(_finding(self._value, name, place))
