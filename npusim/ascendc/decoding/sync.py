"""Flags and barriers within a core, and synchronisation between cores."""

from collections.abc import Hashable, Iterable

from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa import control
from npusim.isa.instruction import PIPES, Role
from npusim.isa.rules import require_range
from npusim.program.meetings import SYNC_ALL
from npusim.program.stream import ROW_WIDTH
from npusim.soc import BLOCK_BYTES, Pipe

CALLS = Calls()
_ALL = len(PIPES)  # PIPE_ALL.
_MUTEXES = 32


def pipes_of(event: int) -> tuple[Pipe, Pipe]:
    """As `event_between` in flags.h packs them."""
    if not all(0 <= pipe < _ALL for pipe in divmod(event, 8)):
        raise fault(Kind.FLAG, "a flag joins two single pipes", "for all pipes, use PipeBarrier")
    return PIPES[event // 8], PIPES[event % 8]


@CALLS.named("SetFlag", "WaitFlag")
def _flag(core: Core, name: str, site: int, fields: Fields) -> None:
    (src, dst), flag_id = pipes_of(fields[0]), fields[1]
    if not {src, dst} <= {Pipe.S, *core.flags.pipes}:
        core.skips(name)
    elif src is dst and src in (Pipe.V, Pipe.FIX):
        if name == "WaitFlag":
            core.flags.barrier(src, site)
    elif name == "WaitFlag":
        core.flags.wait(core.flags.own(f"{src}_{dst}", flag_id), site)
    else:
        own = core.flags.own(f"{src}_{dst}", flag_id)
        for lent in (*core.ready.values(), *core.freed.values()):
            if lent.name == own.name:
                message = f"flag {own.name} is set while queue {lent.queue!r} has it raised"
                core.warn(Doubt(Kind.FLAG, message, "take the id from FetchEventID", lent.queue))
        core.flags.set(own, site)


@CALLS.named("PipeBarrier")
def _barrier(core: Core, _: str, site: int, fields: Fields) -> None:
    """One on a pipe that this core lacks has nothing to wait for."""
    if fields[0] == _ALL:
        core.flags.barrier("ALL", site)
    elif (pipe := PIPES[fields[0]]) is Pipe.S or pipe in core.flags.pipes:
        if pipe is Pipe.MTE1:
            _after_fill(core, site)
        core.flags.barrier(pipe, site)


def _after_fill(core: Core, site: int) -> None:
    """The manual puts the fill of L1 on MTE2, but the vendor's samples wait for it on MTE1."""
    last = core.stream.rows and core.recorder.instructions[core.stream.cells[-ROW_WIDTH]]
    if last and (last.name, last.pipe) == ("fill", Pipe.MTE2):
        message = "by the manual, Fill of L1 runs on MTE2, which this barrier does not wait for"
        core.warn(Doubt(Kind.FLAG, message, "use a flag with HardEvent::MTE2_MTE1"))
        core.flags.stall_for(Pipe.MTE2, site, held=Pipe.MTE1)


@CALLS.named("Lock", "Unlock")
def _mutex(core: Core, name: str, site: int, fields: Fields) -> None:
    """A pipe that locks waits for the other pipes' earlier unlocks, as for flags."""
    pipe, mutex = fields
    require_range(name, "mutex id", mutex, _MUTEXES - 1)
    own = core.flags.pipe((*PIPES, "ALL")[pipe]) if pipe else Pipe.S
    holder, unlocked = core.locked.pop(mutex, (None, 0))[0], core.unlocked[mutex]
    if holder is not (None if name == "Lock" else own):
        state = f"{holder} holds" if holder else "is not locked"
        fix = "follow each Lock with an Unlock on the same pipe, before the next Lock"
        raise fault(Kind.FLAG, f"{own} {name.lower()}s mutex {mutex}, which {state}", fix)
    role = Role.WAIT if name == "Lock" else Role.SET
    number = core.recorder.number(control.synchronise, name.lower(), role, own, f"mutex {mutex}")
    if name == "Unlock":
        unlocked[own] = core.stream.append(number, site)
        return
    core.locked[mutex] = own, site
    for other in [other for other in unlocked if other is not own]:
        core.stream.append(number, site, unlocked.pop(other))


@CALLS.named("SyncAll")
def _sync_all(core: Core, _: str, site: int, fields: Fields) -> None:
    only_vector, trigger = fields
    if core.has_vector or not only_vector:
        if trigger == _ALL:
            core.flags.barrier("ALL", site)
        pipe = Pipe.S if trigger == _ALL else core.flags.pipe(PIPES[trigger])
        core.context.meetings.set(core.stream, SYNC_ALL, 0 if only_vector else None, pipe, site)
        core.context.meetings.wait(core.stream, SYNC_ALL, site)


@CALLS.named("CrossCoreSetFlag")
def _cross_core_set(core: Core, _: str, site: int, fields: Fields) -> None:
    mode, pipe, flag_id = fields
    source = core.flags.pipe(PIPES[pipe] if pipe < _ALL else "ALL")
    core.context.meetings.set(core.stream, _cross_core_id(core, flag_id), mode, source, site)


@CALLS.named("CrossCoreWaitFlag")
def _cross_core_wait(core: Core, _: str, site: int, fields: Fields) -> None:
    core.context.meetings.wait(core.stream, _cross_core_id(core, fields[0]), site)


def _cross_core_id(core: Core, flag_id: int) -> int:
    """The field has four bits. The vendor's own calls use the ids that a chip file leaves out."""
    if flag_id not in range(core.soc.sync.cross_core_ids, 16):
        return core.context.meetings.check_id(flag_id, core.stream.block.kind)
    return flag_id


# The calls below pass signals through a workspace in GM. Each drains the pipes, as it copies
# through UB. Only its place in the workspace is checked: no bytes are written there.


def _signal(core: Core, name: str, site: int, address: int, topic: Hashable) -> None:
    if core.has_vector:
        core.context.reach(address, BLOCK_BYTES, False)
        core.flags.barrier("ALL", site)
        core.context.meetings.post(core.stream, name, (address, topic), site)


def _await(core: Core, name: str, site: int, address: int, topics: Iterable[Hashable]) -> None:
    if core.has_vector:
        placed: list[Hashable] = [(address, topic) for topic in topics]
        wanted = {topic: core.heard[topic] for topic in placed}
        core.heard.update(placed)
        core.flags.barrier("ALL", site)
        if wanted:
            core.context.meetings.collect(core.stream, name, wanted, site)


def _group(core: Core, name: str, cores: int) -> range:
    launched = len(core.context.meetings.blocks)
    if not 0 <= cores <= launched:
        message = f"{name} waits for {cores:,} cores, but the launch has {launched}"
        raise fault(Kind.DEADLOCK, message, "give the number of cores that arrive")
    return range(cores)


@CALLS.named("SyncAll through GM")
def _sync_through_gm(core: Core, _: str, site: int, fields: Fields) -> None:
    address, used = fields[0], _group(core, "SyncAll", fields[1] or core.context.count)
    if core.stream.block.number in used:
        _signal(core, "SyncAll", site, address, ("SyncAll", core.stream.block.number))
        _await(core, "SyncAll", site, address, [("SyncAll", block) for block in used])


@CALLS.named("IBSet")
def _ib_set(core: Core, name: str, site: int, fields: Fields) -> None:
    _signal(core, name, site, fields[0], fields[1:])


@CALLS.named("IBWait")
def _ib_wait(core: Core, name: str, site: int, fields: Fields) -> None:
    _await(core, name, site, fields[0], [fields[1:]])


@CALLS.named("NotifyNextBlock")
def _notify_next(core: Core, name: str, site: int, fields: Fields) -> None:
    _signal(core, name, site, fields[0], ("turn", core.stream.block.number + 1))


@CALLS.named("WaitPreBlock")
def _wait_for_previous(core: Core, name: str, site: int, fields: Fields) -> None:
    number = core.stream.block.number
    _await(core, name, site, fields[0], [("turn", number)] if number else [])


@CALLS.named("GroupBarrier::Arrive")
def _arrive(core: Core, name: str, site: int, fields: Fields) -> None:
    address, index, arriving = fields
    if index >= arriving:
        raise fault(Kind.RANGE, f"core {index} arrives, but the group has only {arriving}")
    _signal(core, name, site, address, index)


@CALLS.named("GroupBarrier::Wait")
def _wait_for_group(core: Core, name: str, site: int, fields: Fields) -> None:
    _await(core, name, site, fields[0], _group(core, name, fields[1]))
