"""The price of a chain of vector instructions that run as one register function."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from npusim.isa.instruction import Access, Instruction, Mode, Sweep
from npusim.isa.registers.steps import Unit
from npusim.isa.registers.timing import Engine, Work, body_cycles, priced
from npusim.isa.views import ceil_div
from npusim.soc import REPEAT_BYTES
from npusim.soc.schema import Registers

PRICED_TURNS = 96  # A longer loop goes on at the pace of the second half of these.
_MARK = " fused"


class _Line(NamedTuple):
    """A line of the loop, which runs in a `share` of its turns. It reads and writes places."""

    work: Work
    share: float
    reads: tuple[int, ...]
    writes: tuple[int, ...]


def fuse(registers: Registers, chain: Sequence[Instruction]) -> list[Instruction]:
    """A chain as one function: one start-up, one load per input and one store per result.

    The function's time is shared out among its calls, so that each keeps its line in the trace.
    A call whose sources all come from UB still meets its bank conflicts, which others may hide.
    """
    total_cycles = sum(
        max(
            _loop_cycles(Engine.of(registers), *_loop(registers, loop)),
            (loop[-1].cycles - loop[-1].startup_cycles) * (loop[-1].passes > 1),
        )
        for loop in _loops(chain)
    )
    slot_cycles = sum(step.slot_cycles for step in chain)
    startup_cycles = max(step.startup_cycles // step.count for step in chain)
    sweeps: list[Sweep] = []
    fused: list[Instruction] = []
    written: set[Hashable] = set()
    slots_so_far, cycles_so_far = 0.0, 0
    for step in chain:
        slots_so_far += step.slot_cycles
        cycles = math.ceil(total_cycles * slots_so_far / (slot_cycles or 1) - 1e-9) - cycles_so_far
        cycles_so_far += cycles
        startup = 0 if fused else startup_cycles
        sweep = None
        if step.sweep and written.isdisjoint(_places(step, Mode.READ)):
            hidden_cycles = max(step.sweep.hidden_cycles, total_cycles)
            sweep = step.sweep._replace(hidden_cycles=hidden_cycles, beside=tuple(sweeps))
            sweeps.append(step.sweep)
        written.update(_places(step, Mode.WRITE))
        fused.append(
            replace(
                step,
                detail=step.detail + _MARK,
                issue_cycles=0 if fused else step.issue_cycles // step.count,
                cycles=startup + cycles,
                startup_cycles=startup,
                overlap_cycles=0,
                sweep=sweep,
            )
        )
    return fused


def _loops(chain: Sequence[Instruction]) -> Iterator[Sequence[Instruction]]:
    """The reduction of a long row ends a loop, since what follows needs all of its turns."""
    stops = [at for at, step in enumerate(chain[:-1], 1) if step.passes > 1]
    return (chain[first:stop] for first, stop in pairwise([0, *stops, len(chain)]))


def fused_cycles(registers: Registers | None, step: Instruction) -> int:
    """The least that a call on its own would add to a function; 0 if it cannot join one."""
    if registers is None or step.detail.endswith(_MARK):
        return 0
    return math.ceil(step.slot_cycles / registers.issue_width)


def _places(step: Instruction, mode: Mode) -> dict[Hashable, int]:
    """Each with the number of registers that it fills."""

    def registers(use: Access) -> int:
        return ceil_div(use.footprint.bursts * use.footprint.burst_bytes, REPEAT_BYTES)

    return {(x.address, x.footprint): registers(x) for x in step.accesses if x.mode is mode}


def _loop(registers: Registers, chain: Sequence[Instruction]) -> tuple[tuple[_Line, ...], int]:
    """Its lines and its turns. Places are numbered, so that like chains give equal lines."""
    load, store = priced(registers, Unit.LOAD, "load", 1), priced(registers, Unit.STORE, "store", 1)
    lines: list[tuple[Work, int, Iterable[Hashable], Iterable[Hashable]]] = []
    numbers: dict[Hashable, int] = {}
    results: dict[Hashable, int] = {}
    for step in chain:
        reads, writes = _places(step, Mode.READ), _places(step, Mode.WRITE)
        lines += [
            (load, times, (), [place]) for place, times in reads.items() if place not in numbers
        ]
        work = priced(registers, Unit.COMPUTE, step.name, step.slot_cycles / step.repeats)
        lines.append((work, step.repeats, reads, writes))
        for place in (*reads, *writes):
            numbers.setdefault(place, len(numbers))
        results |= writes
    lines += [(store, times, [place], ()) for place, times in results.items()]
    turns = max(times for _, times, _, _ in lines)
    return tuple(
        _Line(work, times / turns, *(tuple(numbers[x] for x in side) for side in sides))
        for work, times, *sides in lines
    ), turns


def _loop_cycles(engine: Engine, lines: tuple[_Line, ...], turns: int) -> int:
    if turns <= PRICED_TURNS:
        return _cycles(engine, lines, turns)
    half, whole = (_cycles(engine, lines, count) for count in (PRICED_TURNS // 2, PRICED_TURNS))
    return math.ceil(whole + (whole - half) * (turns - PRICED_TURNS) / (PRICED_TURNS // 2))


@lru_cache(maxsize=1 << 10)
def _cycles(engine: Engine, lines: tuple[_Line, ...], turns: int) -> int:
    """A line that does not run in every turn is spread evenly over them."""
    works: list[Work] = []
    makers: dict[int, int] = {}
    for turn in range(turns):
        for work, share, reads, writes in lines:
            if math.ceil((turn + 1) * share - 1e-9) > math.ceil(turn * share - 1e-9):
                after = tuple(makers[place] for place in reads if place in makers)
                makers.update(dict.fromkeys(writes, len(works)))
                works.append(Work(work.unit, work.cycles, work.latency_cycles, after))
    return body_cycles(engine, works)
