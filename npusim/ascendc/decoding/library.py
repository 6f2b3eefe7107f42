"""Calls of the high-level library. include/npusim/library has given their operands shapes."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import Any

from npusim.ascendc.decoding.chips import require_architecture
from npusim.ascendc.decoding.core import EVERY_LANE, Calls, Core, Doubt, Fields, from_bits
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import MAX_COUNT
from npusim.isa.views import layout_of, round_up
from npusim.lang.tensor import Tensor
from npusim.library.functions import FUNCTIONS, ONLY_950, Call, Plan, Vendor
from npusim.library.steps import end_of, overlap
from npusim.soc import BLOCK_BYTES, Memory, Soc

CALLS = Calls()


class Item(IntEnum):
    """What follows in a record, as in call.h."""

    NONE = 0
    NUMBER = 1
    VIEW = 2
    SCRATCH = 3
    OPTION = 4
    UNUSED = 5
    SPOIL = 6


@CALLS.named("library")
def _library(core: Core, _: str, site: int, fields: Fields) -> None:
    function, pipe_top = FUNCTIONS[core.context.texts[fields[0]]], fields[1]
    if not core.has_vector:
        return core.skips(function.vendor.name)
    free_from = max(core.allocator.top(Memory.UB), pipe_top if pipe_top >= 0 else core.places.top())
    key = function, free_from, fields
    if key not in core.plans:
        call = _read(core, function.vendor.name, iter(fields[2:]), free_from)
        doubts = list(_check(core.soc, function.vendor, call))
        plan = function.plan(core.stream, core.flags, call)
        core.plans[key] = plan, [*doubts, *_shortfall(core.soc, function.vendor, call, plan)]
    plan, doubts = core.plans[key]
    for doubt in doubts:
        core.warn(doubt)
    core.results["kept"] = plan.run(core.stream, site)
    core.mask, core.counting = EVERY_LANE, None
    return None


def _read(core: Core, name: str, words: Iterator[int], free_from: int) -> Call:
    operands: list[Any] = []
    options, unused, scratch, may_spoil = {}, [], None, False
    for item in words:
        if item == Item.NONE:
            operands.append(None)
        elif item == Item.NUMBER:
            dtype = core.places.dtype(next(words))
            operands.append(from_bits(next(words), dtype))
        elif item == Item.VIEW:
            operands.append(_view(core, name, words))
        elif item == Item.SCRATCH:
            scratch = _view(core, name, words)
        elif item == Item.OPTION:
            option = core.context.texts[next(words)]
            options[option] = next(words)
        elif item == Item.UNUSED:
            unused.append(core.context.texts[next(words)])
        else:
            may_spoil = True
    label = f"{name} without {' or '.join(unused)}" if unused else name
    return Call(label, operands, options, scratch, free_from, may_spoil)


def _view(core: Core, name: str, words: Iterator[int]) -> Tensor:
    place, address, text, axes = islice(words, 4)
    if core.context.texts[text] == "int4":
        raise lacked(f"{name} of int4b_t")
    dtype, shape = core.places.dtype(text), tuple(islice(words, axes))
    strides = tuple(step * dtype.itemsize for step in islice(words, axes))
    view = Tensor(core.places.buffer(place, address), address, layout_of(shape, strides, dtype))
    room = core.soc.memories[view.memory].bytes
    if min(shape) < 0 or view.size > MAX_COUNT or (view.size and end_of(view) > room):
        message = f"{name} is given {view}, which passes the end of {view.memory}"
        raise fault(Kind.RANGE, message, "check the count or the shape", buffer=view.name)
    return view


def _check(soc: Soc, vendor: Vendor, call: Call) -> Iterator[Doubt]:
    """Against the manual."""
    name, tensors = vendor.name, [each for each in call.operands if isinstance(each, Tensor)]
    require_architecture(soc, name, *vendor.on)
    for dtype in dict.fromkeys(name_of(each.dtype) for each in tensors):
        if dtype not in vendor.dtypes.split():
            having = ONLY_950 if dtype in vendor.more.split() else ()
            require_architecture(soc, f"{name} of {dtype}", *having)
    for view in tensors:
        buffer = view._buffer
        first, end = view.address - buffer.address, end_of(view) - buffer.address
        if view.size and (first < 0 or end > round_up(buffer.nbytes, BLOCK_BYTES)):
            message = (
                f"{name} uses bytes {first:,} to {end - 1:,} of {buffer.name!r}, "
                f"which has {buffer.nbytes:,} B"
            )
            fix = "check the offset and the count or shape, or enlarge the buffer"
            yield Doubt(Kind.RANGE, message, fix, buffer.name)
    if vendor.apart and any(overlap(tensors[0], each) for each in tensors[1:]):
        message = f"the manual does not let the destination of {name} overlap its other operands"
        yield Doubt(Kind.OVERLAP, message, "give it a buffer of its own", tensors[0].name)


def _shortfall(soc: Soc, vendor: Vendor, call: Call, plan: Plan) -> Iterator[Doubt]:
    """Where the vector unit has registers, the vendor's own functions seldom need any scratch."""
    if plan.shortfall and call.scratch is not None and not soc.vector.registers:
        message = (
            f"npusim's {vendor.name} needs {plan.shortfall:,} B of {call.scratch.name!r} beside "
            "its operands, so it uses free UB; the vendor's may need less"
        )
        fix = "size it with the function's query on the host, and keep it apart from the operands"
        yield Doubt(Kind.OVERFLOW, message, fix, call.scratch.name)
