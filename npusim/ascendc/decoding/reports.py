"""Calls that only ask something of the simulator, or tell it of a fault."""

import numpy as np

from npusim.ascendc.context import MEMORIES
from npusim.ascendc.decoding.chips import require_architecture
from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields, from_bits, to_bits
from npusim.ascendc.decoding.lanewise import rounding_mode
from npusim.ascendc.decoding.places import NOWHERE
from npusim.ascendc.lacking import lacked
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.rounding import convert

CALLS = Calls()


@CALLS.named("fail")
def _fail(core: Core, _: str, site: int, fields: Fields) -> None:
    kind, message, fix = (core.context.texts[text] for text in fields[:3])
    if fields[3] == NOWHERE:
        raise fault(Kind(kind), message.strip(), fix)
    name = core.places.buffer(fields[3]).name
    raise fault(Kind(kind), message.format(repr(name)), fix, buffer=name)


@CALLS.named("warn")
def _warn(core: Core, _: str, site: int, fields: Fields) -> None:
    kind, message, fix = (core.context.texts[text] for text in fields)
    core.warn(Doubt(Kind(kind), message, fix))


@CALLS.named("lack")
def _lack(core: Core, _: str, site: int, fields: Fields) -> None:
    raise lacked(core.context.texts[fields[0]])


@CALLS.named("other architecture")
def _refuse(core: Core, _: str, site: int, fields: Fields) -> None:
    require_architecture(core.soc, core.context.texts[fields[0]], fields[1])


@CALLS.named("usable_bytes")
def _usable_bytes(core: Core, _: str, site: int, fields: Fields) -> int:
    return core.soc.capacity_bytes(MEMORIES[fields[0]])


@CALLS.named("Nop", "DataSyncBarrier", "SetDeqScale", "NdDmaDci", "set a register")
def _scalar_work(core: Core, _: str, site: int, fields: Fields) -> None:
    core.charge(site, *fields)


@CALLS.named("Cast of a scalar")
def _cast(core: Core, _: str, site: int, fields: Fields) -> int:
    bits, src, dst, mode = fields
    core.charge(site)
    value = np.array([from_bits(bits, core.places.dtype(src))])
    return to_bits(convert(value, core.places.dtype(dst), rounding_mode(mode), True)[0])
