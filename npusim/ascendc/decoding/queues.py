"""Buffers, and the steps of a queue. queues.h has chosen the slots and the ids."""

from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields
from npusim.ascendc.decoding.sync import pipes_of
from npusim.base.dtypes import as_dtype
from npusim.base.errors import KernelError, fault
from npusim.base.findings import EVENT_IDS, Finding, Kind
from npusim.lang.allocator import Allocator
from npusim.program.flags import Flag
from npusim.soc import Pipe

CALLS = Calls()


@CALLS.named("InitBuffer")
def _declare(core: Core, _: str, site: int, fields: Fields) -> None:
    place, slots = fields
    if place in core.places.declared or place in core.places.unfit:
        return
    buffer = core.places.buffer(place)
    try:
        if not buffer.slot:
            core.allocator.admit(buffer, slots, as_dtype("uint8"))
        core.places.declared[place] = buffer
    except KernelError as error:
        # Kernels declare scratch that only other dtypes use, and the chip never sees it.
        if buffer.slot is not None or buffer.nbytes > core.soc.memories[buffer.memory].bytes:
            raise
        core.places.refuse(place, error)
        message = f"{error.findings[0].message}; nothing uses it in this run"
        core.warn(Doubt(Kind.OVERFLOW, message, "declare it only where it is used", buffer.name))


@CALLS.named("Reset")
def _reset(core: Core, _: str, site: int, fields: Fields) -> None:
    finish(core, site)
    core.allocator = Allocator(core.recorder)
    core.places.declared.clear()


@CALLS.named("AllocTensor")
def _allocate(core: Core, name: str, site: int, fields: Fields) -> None:
    _lower(core, name, site, fields)
    slot = core.places.buffer(fields[0])
    core.leases[fields[0]] = core.recorder.buffers[slot], core.stream.rows
    core.stream.take_slot(slot, site)


@CALLS.named("FreeAllEvent", "DeQue")
def _lower(core: Core, name: str, site: int, fields: Fields) -> None:
    if flag := (core.ready if name == "DeQue" else core.freed).pop(fields[0], None):
        core.flags.wait(flag, site)
    else:
        core.stream.skip()


@CALLS.named("EnQue", "FreeTensor")
def _raise(core: Core, name: str, site: int, fields: Fields) -> None:
    raised = core.ready
    if name == "FreeTensor":
        raised = core.freed
        _end_lease(core, fields[0], core.stream.rows)
    if flag := core.queue_flags.get(fields) or _lend(core, fields):
        core.flags.set(flag, site)
        raised[fields[0]] = flag


def _lend(core: Core, fields: Fields) -> Flag | None:
    place, event, flag_id = fields
    slot, pipes = core.places.buffer(place), pipes_of(event)
    is_here = core.has_vector if slot.memory == "UB" else core.has_cube
    if not is_here or pipes[0] is pipes[1]:
        return None
    _require_id(core, slot.name, pipes, flag_id)
    core.queue_flags[fields] = core.flags.lent(*pipes, flag_id, slot.name)
    return core.queue_flags[fields]


def _require_id(core: Core, queue: str, pipes: tuple[Pipe, Pipe], flag_id: int) -> None:
    if flag_id >= (ids := core.soc.sync.flag_ids):
        raise fault(
            Kind.QUEUE,
            f"queue {queue!r} needs a flag from {pipes[0]} to {pipes[1]}, but all {ids} event ids "
            f"of {core.soc.name} are taken",
            "use fewer buffers, or call FreeAllEvent on a queue that is done",
            exhausted=EVENT_IDS,
            buffer=queue,
            pipes=pipes,
        )


def _end_lease(core: Core, place: int, last_row: int) -> None:
    if (lease := core.leases.pop(place, None)) and lease[1] <= last_row:
        core.stream.leases.fromlist([*lease, last_row])


def finish(core: Core, site: int) -> None:
    """Slots that were never freed count as in use to the end."""
    for place in list(core.leases):
        _end_lease(core, place, core.stream.rows - 1)
    for flag in core.ready.values():
        enqueued = core.recorder.sites[flag.sets[0][1]].located("enqueued here")
        message = f"a slot of queue {flag.queue!r} is never dequeued, so its flag stays raised"
        fix = "DeQue once for every EnQue"
        core.stream.report(Finding(Kind.QUEUE, message, (enqueued,), fix, buffer=flag.queue))
    for raised in (core.ready, core.freed):
        for flag in raised.values():
            core.flags.wait(flag, site)
        raised.clear()
