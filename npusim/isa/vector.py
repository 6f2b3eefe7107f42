"""What all vector instructions share: the chip's support for them, and their cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from npusim.base.dtypes import DType, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa import banks
from npusim.isa.instruction import Instruction, Mode, Spread, dataflow, spread_by_element
from npusim.isa.repeats import Repeats
from npusim.isa.rules import illegal_overlap, overlap, require_distinct_elements, require_memory
from npusim.isa.views import View, restrided, runs
from npusim.soc import REPEAT_BYTES, Memory, Pipe, Soc
from npusim.soc.schema import Registers

_ON_BITS = ("and", "or", "not", "xor", "duplicate", "brcb", "gather", "gather_mask", "transpose")


def cast_route(soc: Soc, src: str, targets: Sequence[str]) -> list[str]:
    """The shortest chain of casts from a dtype to one of the targets; empty if there is none."""
    routes, seen = [[src]], {src}
    for route in routes:
        # Float32 first, since it loses least.
        for step in sorted(soc.vector.casts.get(route[-1], ()), key=lambda name: name != "float32"):
            if step not in seen and soc.cast_modes(route[-1], step):
                if step in targets:
                    return [*route, step]
                seen.add(step)
                routes.append([*route, step])
    return []


def require_support(soc: Soc, name: str, dtype: DType | None, *views: View) -> None:
    """The chip has the instruction for this dtype, and the operands are in UB."""
    for view in views:
        require_memory(name, view, Memory.UB)
    if name not in soc.vector.ops:
        fix = "build it from the instructions that `npusim socs NAME` lists"
        raise fault(Kind.UNSUPPORTED, f"{soc.name} has no {name} instruction", fix)
    if dtype is not None and not soc.supports(name, name_of(dtype)):
        taken = [each for each in soc.vector.ops[name].dtypes if soc.supports(name, each)]
        route = cast_route(soc, name_of(dtype), taken)
        fix = f"cast {' -> '.join(route)}, and back afterwards" if route else ""
        if name in _ON_BITS and taken:
            fix = f'it only handles bits, so t.view("{taken[0]}") may serve'
        message = f"{name} on {soc.name} takes {', '.join(taken)}, but not {dtype}"
        raise fault(Kind.UNSUPPORTED, message, fix)


def require_legal_overlap(name: str, dst: View, *sources: View) -> None:
    """No repeat may read what it, or an earlier one, wrote elsewhere."""
    for source in sources:
        if not overlap(dst, source):
            continue
        lag_bytes = source.address - dst.address
        narrows = dst.nbytes <= source.nbytes
        trails = not runs(dst)[0] and not runs(source)[0] and narrows
        same_rows = (dst.shape, dst.strides[:-1]) == (source.shape, source.strides[:-1])
        in_place = lag_bytes == 0 and same_rows and narrows
        if not in_place and not (trails and (lag_bytes == 0 or lag_bytes >= REPEAT_BYTES)):
            raise illegal_overlap(name, dst, source, "they must coincide exactly, or be apart")


def _port_cycles(registers: Registers, loads: float, stores: float) -> float:
    return max((loads + stores) / registers.ports, stores)


def vector_instruction(
    soc: Soc,
    name: str,
    form: Repeats,
    operands: tuple[View, ...],
    compute: Callable[..., object],
    spread: Spread = spread_by_element,
    *,
    priced_as: str | None = None,
    option: str = "",
    accumulates: bool = False,
) -> Instruction:
    """The first operand is written and the others are read."""
    dst = operands[0]
    once = restrided(dst, dst.shape[1:], dst.strides[1:]) if accumulates else dst
    require_distinct_elements(name, once)
    cost = soc.vector.ops[priced_as or name]
    slot_cycles = max(
        cost.dtype_repeat_cycles.get(name_of(view.dtype), cost.repeat_cycles)
        for view in operands[:2]
    )
    ideal = slot_cycles
    if registers := soc.vector.registers:
        loads = len(form.walks) - 1
        ideal = max(slot_cycles / registers.issue_width, _port_cycles(registers, loads, 1))
    ideal_cycles = math.ceil(form.repeats * ideal)
    bank_cycles = math.ceil(form.repeats * banks.cycles_per_repeat(soc.vector.banks, form))
    startup_cycles = form.instructions * cost.startup_cycles
    return Instruction(
        name,
        Pipe.V,
        detail=f"{operands[0]} {option} repeats={form.repeats}".replace("  ", " "),
        count=form.instructions,
        issue_cycles=form.instructions * soc.scalar.issue_cycles,
        cycles=startup_cycles + max(ideal_cycles, bank_cycles),
        startup_cycles=startup_cycles,
        conflict_cycles=max(0, bank_cycles - ideal_cycles),
        repeats=form.repeats,
        slot_cycles=form.repeats * slot_cycles,
        accesses=dataflow(*operands),
        operands=operands,
        compute=compute,
        spread=spread,
    )


def _conflicted_cycles(step: Instruction) -> int:
    return step.cycles - step.startup_cycles if step.conflict_cycles else 0


def fuse(registers: Registers, chain: Sequence[Instruction]) -> list[Instruction]:
    """A chain as one function: one start-up, one load per input and one store per result.

    The function's time is shared out among its calls, so that each keeps its line in the trace.
    A call whose sources all come from UB still meets its bank conflicts, which others may hide.
    """
    loads: dict[object, int] = {}
    stores: dict[object, int] = {}
    from_ub = []
    for step in chain:
        if all((use.address, use.footprint) not in stores for use in step.accesses[1:]):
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
        _port_cycles(registers, sum(loads.values()), sum(stores.values())),
    )
    startup_cycles = max(step.startup_cycles // step.count for step in chain)
    clashing = max(from_ub, key=_conflicted_cycles)
    unhidden_cycles = max(0, _conflicted_cycles(clashing) - math.ceil(body_cycles))
    fused: list[Instruction] = []
    slots_so_far, cycles_so_far = 0.0, 0
    for step in chain:
        slots_so_far += step.slot_cycles
        cycles = math.ceil(body_cycles * slots_so_far / (slot_cycles or 1) - 1e-9) - cycles_so_far
        cycles_so_far += cycles
        startup = 0 if fused else startup_cycles
        conflict_cycles = 0
        if step is clashing:
            conflict_cycles, unhidden_cycles = unhidden_cycles, 0
        fused.append(
            replace(
                step,
                detail=f"{step.detail} fused",
                issue_cycles=0 if fused else step.issue_cycles // step.count,
                cycles=startup + cycles + conflict_cycles,
                startup_cycles=startup,
                conflict_cycles=conflict_cycles,
            )
        )
    return fused
