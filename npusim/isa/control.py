"""Instructions of the scalar unit, and those that synchronise."""

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Caching, Instruction, Mode, Role, access
from npusim.isa.views import View
from npusim.soc import Memory, Pipe, Soc


def _access_cycles(soc: Soc, element: View) -> int:
    if element.memory not in (Memory.UB, Memory.GM):
        message = f"the scalar unit reaches UB and GM, but {element.name!r} is in {element.memory}"
        raise fault(Kind.OPERAND, message, buffer=element.name)
    in_ub = element.memory is Memory.UB
    return soc.scalar.ub_access_cycles if in_ub else soc.scalar.gm_access_cycles


def get_value(soc: Soc, element: View) -> Instruction:
    return Instruction(
        "get",
        Pipe.S,
        detail=repr(element.name),
        cycles=_access_cycles(soc, element),
        caching=Caching.KEEPS,
        accesses=(access(Mode.READ, element),),
        operands=(element,),
    )


def set_value(soc: Soc, element: View) -> Instruction:
    def compute(out: Array, value: Array) -> None:
        out[...] = value

    return Instruction(
        "set",
        Pipe.S,
        detail=repr(element.name),
        cycles=_access_cycles(soc, element),
        caching=Caching.FLUSHES,
        accesses=(access(Mode.WRITE, element),),
        operands=(element,),
        compute=compute,
    )


def flush_cache(soc: Soc, entire: bool) -> Instruction:
    """Writes back and drops the line at its row's address in GM, or else every line."""
    return Instruction(
        "flush_cache",
        Pipe.S,
        detail="every line" if entire else "one line",
        cycles=soc.scalar.gm_access_cycles,
        caching=Caching.FLUSHES_ALL if entire else Caching.FLUSHES,
    )


def scalar_ops(_: Soc, count: int) -> Instruction:
    return Instruction("scalar_ops", Pipe.S, detail=str(count), count=count, cycles=count)


def synchronise(soc: Soc, name: str, role: Role, pipe: Pipe, detail: str) -> Instruction:
    """A set is seen `latency_cycles` after its pipe's earlier work is complete."""
    delays = {Role.SET: soc.sync.flag_cycles, Role.CROSS_SET: soc.sync.cross_core_cycles}
    return Instruction(
        name,
        pipe,
        role,
        detail,
        issue_cycles=soc.scalar.flag_issue_cycles,
        latency_cycles=delays.get(role, 0),
    )
