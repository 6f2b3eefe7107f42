"""Finds the loads of a function that can overtake its own stores, for want of a barrier."""

from collections.abc import Iterator, Mapping

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Finding, Kind
from npusim.isa.opcodes import REGISTER_OPCODES
from npusim.isa.registers.moving import Barrier
from npusim.isa.registers.planning import Plan, Setting
from npusim.isa.registers.steps import Step, Unit
from npusim.soc import Memory


def races(plan: Plan, steered: Mapping[Step, Array]) -> tuple[list[Finding], list[Finding]]:
    """The faults and the warnings, one for each pair of lines. `steered` has the bytes of a run.

    A steered access may bring lanes that nothing looks at, so its race is only a warning.
    """
    steps, registers = plan.steps, plan.setting.soc.vector.registers
    assert registers
    faults: dict[tuple[int, int], Finding] = {}
    warnings: dict[tuple[int, int], Finding] = {}
    for first, second in _unordered(plan, steered):
        store, load = steps[first], steps[second]
        # An instruction cannot overtake one that is a whole window before it.
        is_near = second - first < registers.window
        found = faults if is_near and plan.moves[first] and plan.moves[second] else warnings
        if (store.site, load.site) not in found:
            found[store.site, load.site] = _race(plan.setting, store, load, is_near)
    return list(faults.values()), list(warnings.values())


def _unordered(plan: Plan, steered: Mapping[Step, Array]) -> Iterator[tuple[int, int]]:
    """The numbers of a store and of a later load of its bytes, into another register."""
    last_store = np.full(plan.setting.soc.memories[Memory.UB].bytes, -1, np.int32)
    last_barrier = -1
    for number, (step, moved) in enumerate(zip(plan.steps, plan.moves, strict=True)):
        unit = REGISTER_OPCODES[step.form.opcode].unit
        if unit is Unit.BARRIER:
            before, after = Barrier.sides(step.form)
            if Unit.STORE in before and Unit.LOAD in after:
                last_barrier = number
        elif unit is not Unit.COMPUTE:
            at = moved.at(step.address) if moved else steered.get(step, slice(0))
            if unit is Unit.STORE:
                last_store[at] = number
            elif (last := int(last_store[at].max(initial=-1))) > last_barrier:
                store, buffer = plan.steps[last], plan.setting.buffer_at(step.address)
                # A load that only runs over into the next buffer has a warning of its own.
                is_meant = 0 <= store.address - buffer.address < buffer.nbytes
                if is_meant and store.variable != step.variable:
                    yield last, number


def _race(setting: Setting, store: Step, load: Step, is_near: bool) -> Finding:
    name, locate = setting.buffer_at(load.address).name, setting.locate
    message = f"read after write on {name!r} in UB, within one register function"
    return Finding(
        Kind.RACE,
        message + ", which only their distance keeps in order" * (not is_near),
        (locate(store.site, "this stores"), locate(load.site, "this loads the same bytes")),
        "loads and stores of different registers run out of order; put "
        "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>() between them",
        buffer=name,
    )
