"""The vector unit's calls, with the mask register that steers them and the results they leave."""

from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc.decoding.core import (
    EVERY_LANE,
    TIME_MAY_BE_WRONG,
    Calls,
    Core,
    Doubt,
    Fields,
    from_bits,
    to_bits,
)
from npusim.ascendc.decoding.lowering import LOWER, OPERAND_FIELDS, Call, Span, call_of
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import DType
from npusim.isa.machine import Operand
from npusim.program.unknown import UNKNOWN
from npusim.soc import REPEAT_BYTES, Memory, Pipe

CALLS = Calls()
_WORD = 2**64 - 1
_FROM_REGISTER = Span.REGISTER, Span.COUNT_IN_REGISTER


class _Plan(NamedTuple):
    """`mask` is what the call leaves in the mask register. For the rest, see `Lowered`."""

    number: int
    doubts: tuple[Doubt, ...]
    scalar_dtype: DType | None
    mask: int | None
    ends_counting: bool
    result: str
    stalls: bool
    dst: Operand


@CALLS.named(*LOWER)
def _vector(core: Core, name: str, site: int, fields: Fields, table_bytes: int = 0) -> None:
    if not core.has_vector:
        return core.skips(name)
    register = core.mask if fields[1] in _FROM_REGISTER else None
    key = name, fields[1:], core.counting is None, register, table_bytes
    plan: _Plan | None = core.plans.get(key)
    if plan is None:
        plan = core.plans[key] = _plan(core, call_of(core, name, fields, table_bytes))
    number, doubts, scalar_dtype, mask, ends_counting, result, stalls, dst = plan
    for doubt in doubts:
        core.warn(doubt)
    scalars = () if scalar_dtype is None else (from_bits(fields[0], scalar_dtype),)
    left = core.run(number, site, 0, scalars)
    if stalls:
        core.flags.stall_for(Pipe.V, site)
    if mask is not None:
        core.mask = mask
    if ends_counting:
        core.counting = None
    if result:
        core.results[result] = _element(core, dst) if name == "ReduceSum" else left
    return None


def _plan(core: Core, call: Call) -> _Plan:
    lowered = LOWER[call.name](call)
    number, doubts = core.number(lowered.form)
    return _Plan(
        number,
        (*call.doubts, *doubts),
        lowered.scalar_dtype,
        call.mask_left,
        call.span is Span.COUNT or call.name == "GatherMask",
        lowered.result,
        lowered.stalls,
        call.operands[0],
    )


def _element(core: Core, at: Operand) -> Any:
    return _in_ub(core, at.address, at.dtype, 1)[0]


def _in_ub(core: Core, address: int, dtype: DType, count: int) -> Any:
    """As many of them as lie in UB."""
    start, nbytes = core.recorder.memory_offsets[Memory.UB], core.soc.memories[Memory.UB].bytes
    part = core.stream.memory[start : start + nbytes][max(0, address) :][: count * dtype.itemsize]
    return part[: len(part) - len(part) % dtype.itemsize].view(dtype)


@CALLS.named("Gather")
def _gather(core: Core, name: str, site: int, fields: Fields) -> None:
    """The table is as long as the offsets reach: nothing else says what the call may race with."""
    _, span, count, _, repeats = fields[:5]
    if span != Span.COUNT:
        count = repeats * REPEAT_BYTES // core.places.dtype(fields[9]).itemsize
    offsets = _in_ub(core, fields[1 - OPERAND_FIELDS], np.dtype("uint32"), max(0, count))
    inside = offsets[offsets < core.soc.memories[Memory.UB].bytes]
    _vector(core, name, site, fields, int(inside.max(initial=0)) // 32 * 32 + 32)


@CALLS.named("SetMaskCount", "SetMaskNorm")
def _set_mode(core: Core, name: str, site: int, fields: Fields) -> None:
    core.counting = site if name == "SetMaskCount" else None
    core.charge(site)


@CALLS.named("SetVectorMask", "ResetMask")
def _set_mask(core: Core, _: str, site: int, fields: Fields) -> None:
    core.mask = (fields[0] & _WORD) << 64 | fields[1] & _WORD if fields else EVERY_LANE
    core.charge(site)


@CALLS.named("InitSocState")
def _reset_registers(core: Core, _: str, site: int, fields: Fields) -> None:
    core.mask, core.counting, core.atomic = EVERY_LANE, None, None
    core.charge(site)


@CALLS.named("kept", "GetReduceRepeatSumSpr", "GetReduceRepeatMaxMinSpr", "GetMrgSortResult")
def _read_result(core: Core, name: str, site: int, fields: Fields) -> int:
    """The scalar unit waits for the vector unit, except for a count that nothing decides."""
    if not core.has_vector:
        return 0
    if name not in core.results:
        raise lacked(f"{name} after any call but those that the list of supported calls gives")
    if fields != (0,) and core.recorder.auto_sync:
        core.flags.stall_for(Pipe.V, site)
    result = core.results[name]
    if result is UNKNOWN:
        core.warn(TIME_MAY_BE_WRONG)
    if result is UNKNOWN or result is None:
        return 0
    if name == "GetReduceRepeatMaxMinSpr":
        return to_bits(result[0]) | int(result[1]) << 32
    if name == "GetMrgSortResult":
        return sum(int(taken) << 16 * at for at, taken in enumerate(result))
    return int(result) if name == "kept" else to_bits(result)
