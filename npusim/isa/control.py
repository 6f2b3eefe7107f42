"""Instructions of the scalar unit, and those that synchronise."""

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Caching, Effect, Instruction, Role
from npusim.isa.machine import Scalar
from npusim.isa.rules import along
from npusim.isa.views import ceil_div
from npusim.soc import Memory, Pipe, Soc
from npusim.soc.terms import FRACTAL_ROWS

UNIT_FLAG = "unit flag"  # The detail of its sets and waits.


def scalar_access(soc: Soc, op: Scalar, label: str = "") -> Instruction:
    """`set` takes the value as a scalar, unless the front end has stored it already."""
    at = op.element
    if at.memory not in (Memory.UB, Memory.GM):
        message = f"the scalar unit reaches UB and GM, but {at.name!r} is in {at.memory}"
        raise fault(Kind.OPERAND, message, buffer=at.name)
    elements = along(soc, at, op.loops, 0)
    cycles = soc.scalar.ub_access_cycles
    if at.memory is Memory.GM:
        is_cached = op.caching is Caching.KEEPS
        cycles = soc.scalar.cache_hit_cycles if is_cached else soc.scalar.gm_access_cycles
    return Instruction(
        op.opcode,
        Pipe.S,
        detail=repr(at.name),
        count=elements.size,
        cycles=elements.size * cycles,
        caching=op.caching,
        assumed=soc._if_assumed("scalar.gm_access_cycles") * (at.memory is Memory.GM),
        effect=Effect((elements,), (), _store) if op.opcode == "set" else Effect((), (elements,)),
    )


def _store(out: Array, value: Array | None = None) -> None:
    if value is not None:
        out[...] = value


def flush_cache(soc: Soc, entire: bool) -> Instruction:
    """Writes back and drops the line at its row's address in GM, or else every line."""
    return Instruction(
        "flush_cache",
        Pipe.S,
        detail="every line" if entire else "one line",
        cycles=soc.scalar.gm_access_cycles,
        caching=Caching.FLUSHES_ALL if entire else Caching.FLUSHES,
        assumed=soc._if_assumed("scalar.gm_access_cycles"),
    )


def scalar_ops(_: Soc, count: int) -> Instruction:
    return Instruction("scalar_ops", Pipe.S, detail=str(count), count=count, cycles=count)


def synchronise(
    soc: Soc, name: str, role: Role, pipe: Pipe, detail: str, by_queue: bool = False
) -> Instruction:
    """A set is seen `latency_cycles` after its pipe's earlier work is complete."""
    delays = {Role.SET: soc.sync.flag_cycles, Role.CROSS_SET: soc.sync.cross_core_cycles}
    return Instruction(
        name,
        pipe,
        role,
        detail,
        issue_cycles=soc.scalar.flag_issue_cycles + soc.scalar.queue_cycles * by_queue,
        latency_cycles=delays.get(role, 0),
        assumed=soc._if_assumed("sync.cross_core_cycles") * (role is Role.CROSS_SET),
    )


def unit_flag(
    _: Soc, role: Role, work: Instruction, before: Instruction | None = None
) -> Instruction:
    """The set after work on a tile of L0C, or the wait for the other pipe's work `before` it.

    The two go through the tile one fractal apart, so the shorter hides behind the longer.
    """
    overlap_cycles = 0
    if before:
        tile = next(view for view in work.operands if view.memory is Memory.L0C)
        fractals = ceil_div(tile.size, FRACTAL_ROWS**2)
        overlap_cycles = min(work.cycles, before.cycles) * (fractals - 1) // fractals
        # A store has read its tile long before the data arrives.
        overlap_cycles += before.latency_cycles * (before.pipe is Pipe.FIX)
    name = "wait_flag" if before else "set_flag"
    return Instruction(name, work.pipe, role, UNIT_FLAG, overlap_cycles=overlap_cycles)
