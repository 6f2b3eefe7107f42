"""The price of a chain of vector instructions that run as one register function."""

import math
from collections.abc import Sequence
from dataclasses import replace

from npusim.isa.instruction import Instruction, Mode, Sweep
from npusim.isa.vector import port_cycles
from npusim.soc import REPEAT_BYTES
from npusim.soc.schema import Registers


def fuse(registers: Registers, chain: Sequence[Instruction]) -> list[Instruction]:
    """A chain as one function: one start-up, one load per input and one store per result.

    The function's time is shared out among its calls, so that each keeps its line in the trace.
    A call whose sources all come from UB still meets its bank conflicts, which others may hide.
    """
    loads: dict[object, int] = {}
    stores: dict[object, int] = {}
    from_ub = []
    for step in chain:
        reads = (use for use in step.accesses if use.mode is Mode.READ)
        if all((use.address, use.footprint) not in stores for use in reads):
            from_ub.append(step)
        for use in reversed(step.accesses):
            place = use.address, use.footprint
            registers_moved = math.ceil(
                use.footprint.bursts * use.footprint.burst_bytes / REPEAT_BYTES
            )
            if use.mode is Mode.WRITE:
                stores[place] = max(registers_moved, stores.get(place, 0))
            elif place not in stores:
                loads[place] = registers_moved
    slot_cycles = sum(step.slot_cycles for step in chain)
    body_cycles = max(
        slot_cycles / registers.issue_width,
        port_cycles(registers, sum(loads.values()), sum(stores.values())),
    )
    startup_cycles = max(step.startup_cycles // step.count for step in chain)
    sweeps: list[Sweep] = []
    fused: list[Instruction] = []
    slots_so_far, cycles_so_far = 0.0, 0
    for step in chain:
        slots_so_far += step.slot_cycles
        cycles = math.ceil(body_cycles * slots_so_far / (slot_cycles or 1) - 1e-9) - cycles_so_far
        cycles_so_far += cycles
        startup = 0 if fused else startup_cycles
        sweep = None
        if step.sweep and step in from_ub:
            hidden_cycles = max(step.sweep.hidden_cycles, math.ceil(body_cycles))
            sweep = step.sweep._replace(hidden_cycles=hidden_cycles, beside=tuple(sweeps))
            sweeps.append(step.sweep)
        fused.append(
            replace(
                step,
                detail=f"{step.detail} fused",
                issue_cycles=0 if fused else step.issue_cycles // step.count,
                cycles=startup + cycles,
                startup_cycles=startup,
                sweep=sweep,
            )
        )
    return fused
