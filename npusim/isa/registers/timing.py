"""The time of a register function, from its own instructions.

They run out of order, the oldest first, within a window. Each waits for its sources, and then for
an issue slot or a port to UB. A slow one, such as exp, leaves its slot after a cycle, and goes on
in a unit of its own behind that slot.

Left out: a shortage of registers, the instruction cache, and bank conflicts between instructions.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from npusim.isa.registers.steps import Unit
from npusim.soc.schema import Registers

LONGEST_IN_SLOT_CYCLES = 2


class Engine(NamedTuple):
    """What instructions compete for."""

    issue_width: int
    ports: int
    window: int

    @classmethod
    def of(cls, registers: Registers) -> "Engine":
        return cls(registers.issue_width, registers.ports, registers.window)


class Work(NamedTuple):
    """One instruction. It reads the results of those at the places `after`.

    At a barrier, the later work of the units in `holds` waits for the earlier of `awaits`.
    """

    unit: Unit
    cycles: int = 0
    latency_cycles: int = 0
    after: tuple[int, ...] = ()
    awaits: tuple[Unit, ...] = ()
    holds: tuple[Unit, ...] = ()


def priced(registers: Registers, unit: Unit, name: str, slot_cycles: float) -> Work:
    """`name` is its key in the chip's table of latencies."""
    cycles = math.ceil(slot_cycles - 1e-9)
    usual = registers.latency_cycles + max(0, cycles - LONGEST_IN_SLOT_CYCLES)
    return Work(unit, cycles, max(cycles, registers.latencies.get(name, usual)))


def body_cycles(engine: Engine, works: Sequence[Work]) -> int:
    """From the first instruction's issue to the last one's end."""
    longest = 1 + sum(work.cycles + work.latency_cycles for work in works)
    slots, slow_units, ports = (
        [bytearray(longest) for _ in range(count)]
        for count in (engine.issue_width, engine.issue_width, engine.ports)
    )
    # Only one port can store. Loads try it last.
    calendars = {Unit.COMPUTE: slots, Unit.LOAD: ports, Unit.STORE: ports[-1:]}
    ends: list[int] = []
    retired = [0] * engine.window
    last_end, held_until = dict.fromkeys(Unit, 0), dict.fromkeys(Unit, 0)
    for at, (unit, cycles, latency_cycles, after, awaits, holds) in enumerate(works):
        start = max(retired[at], held_until[unit], *map(ends.__getitem__, after))
        for held in holds:
            held_until[held] = max(held_until[held], *map(last_end.__getitem__, awaits))
        if unit is Unit.COMPUTE and cycles > LONGEST_IN_SLOT_CYCLES:
            start = _book(slow_units, _book(slots, start, 1), cycles)
        elif cycles:
            start = _book(calendars[unit], start, cycles)
        ends.append(start + latency_cycles)
        last_end[unit] = max(last_end[unit], ends[-1])
        retired.append(max(retired[-1], ends[-1]))
    return retired[-1]


def _book(calendars: Sequence[bytearray], earliest: int, cycles: int) -> int:
    """Takes the first gap that any of them has. A calendar has a byte for each cycle."""
    starts = [calendar.find(bytes(cycles), earliest) for calendar in calendars]
    start = min(starts)
    calendars[starts.index(start)][start : start + cycles] = b"\1" * cycles
    return start
