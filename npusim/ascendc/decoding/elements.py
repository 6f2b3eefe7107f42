"""The scalar unit's accesses to memory, and its cache of GM.

The kernel makes each access itself, in the shared memory. Here it gets its time and its checks.
"""

import numpy as np

from npusim.ascendc.context import MEMORIES
from npusim.ascendc.decoding.core import TIME_MAY_BE_WRONG, Calls, Core, Fields
from npusim.isa import control
from npusim.isa.instruction import Caching
from npusim.isa.machine import Operand, Scalar
from npusim.isa.views import Axis
from npusim.soc import Memory

CALLS = Calls()
_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@CALLS.named("element")
def _elements(core: Core, _: str, site: int, fields: Fields) -> None:
    """A run of accesses from one line, as `npusim::access` gathers them."""
    memory, writes, tag, first, stride, count = fields
    place, nbytes = divmod(tag, 256)
    loops = (Axis(count, (stride,)),) * (count > 1)
    if nbytes not in _WORDS:  # A struct.
        loops, nbytes = (*loops, Axis(nbytes, (1,))), 1
    if MEMORIES[memory] is Memory.GM:
        _in_gm(core, site, bool(writes), first, nbytes, loops, Caching.KEEPS)
        if writes:
            line_bytes = core.soc.scalar.cache_line_bytes
            step = stride if stride > line_bytes else line_bytes
            last = first + stride * (count - 1)
            core.dirty_lines.update(at // line_bytes for at in (*range(first, last, step), last))
    elif core.has_vector:
        element = core.places.operand(place, first, _WORDS[nbytes])
        _access(core, site, Scalar("set" if writes else "get", element, loops=loops), 0)
    else:
        core.skips("SetValue" if writes else "GetValue")


def _in_gm(
    core: Core,
    site: int,
    writes: bool,
    first: int,
    nbytes: int,
    loops: tuple[Axis, ...] = (),
    caching: Caching = Caching.NONE,
) -> None:
    span_bytes = nbytes + sum((length - 1) * step for length, (step,) in loops)
    tensor, address = core.context.reach(first, span_bytes, writes)
    element = Operand(tensor.buffer, tensor.buffer.address, _WORDS[nbytes])
    _access(core, site, Scalar("set" if writes else "get", element, caching, loops), address)


def _access(core: Core, site: int, form: Scalar, address: int) -> None:
    number, doubts = core.number(form)
    for doubt in doubts:
        core.warn(doubt)
    core.flags.before_scalar_access(core.recorder.instructions[number], site)
    if form.opcode == "set":
        core.stream.execute(number, site, address, ())
    elif not core.stream.was_read(number, site, address, core.stream.warn):
        core.warn(TIME_MAY_BE_WRONG)


# A kernel can wait for another core by reading a flag in GM again and again, round the cache. So a
# store that reaches GM is a signal, and a load that will come from GM waits for one.


def _publish(core: Core, site: int, line: int) -> None:
    core.heard[line] = core.context.meetings.post(core.stream, "a store to GM", line, site)


def _poll(core: Core, site: int, line: int) -> None:
    meetings = core.context.meetings
    core.heard[line] = meetings.poll(core.stream, "a store to GM", line, core.heard[line], site)


@CALLS.named("DataCacheCleanAndInvalid")
def _flush(core: Core, _: str, site: int, fields: Fields) -> None:
    address, entire = fields
    line = address // core.soc.scalar.cache_line_bytes
    cleaned = set(core.dirty_lines) if entire else core.dirty_lines & {line}
    core.dirty_lines -= cleaned
    if line not in cleaned:
        _poll(core, site, line)
    on_device = 0 if entire else core.context.reach(address, 0, False)[1]
    core.stream.append(core.recorder.number(control.flush_cache, bool(entire)), site, on_device)
    for each in sorted(cleaned):
        _publish(core, site, each)


@CALLS.named("ReadGmByPassDCache")
def _read_past_cache(core: Core, _: str, site: int, fields: Fields) -> None:
    _poll(core, site, fields[0] // core.soc.scalar.cache_line_bytes)
    _in_gm(core, site, False, fields[0], fields[1])


@CALLS.named("WriteGmByPassDCache")
def _write_past_cache(core: Core, _: str, site: int, fields: Fields) -> None:
    _in_gm(core, site, True, fields[0], fields[1])
    _publish(core, site, fields[0] // core.soc.scalar.cache_line_bytes)


@CALLS.named("scalar atomic")
def _update_atomically(core: Core, _: str, site: int, fields: Fields) -> None:
    """Cores take their turns in the order in which they get here."""
    line = fields[0] // core.soc.scalar.cache_line_bytes
    _poll(core, site, line)
    _in_gm(core, site, False, fields[0], fields[1])
    _in_gm(core, site, True, fields[0], fields[1])
    _publish(core, site, line)
