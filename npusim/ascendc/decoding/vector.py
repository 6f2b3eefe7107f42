"""The vector unit's calls, with the mask register that steers them and the results they leave."""

from typing import Any, NamedTuple

from npusim.ascendc.decoding import lanewise, reductions, shuffles
from npusim.ascendc.decoding.calls import Call, Lowered, Span
from npusim.ascendc.decoding.core import (
    EVERY_LANE,
    TIME_MAY_BE_WRONG,
    WORD,
    Calls,
    Core,
    Doubt,
    Fields,
    Saturation,
    from_bits,
    to_bits,
)
from npusim.ascendc.lacking import lacked
from npusim.program.recorder import NOTHING
from npusim.program.unknown import UNKNOWN
from npusim.soc import Pipe

CALLS = Calls()
_LOWER = lanewise.LOWER | reductions.LOWER | shuffles.LOWER
_FROM_REGISTER = Span.REGISTER, Span.COUNT_IN_REGISTER


class _Plan(NamedTuple):
    """`mask` is what the call leaves in the mask register."""

    lowered: Lowered
    number: int
    doubts: tuple[Doubt, ...]
    mask: int | None
    ends_counting: bool


@CALLS.named(*_LOWER)
def _vector(core: Core, name: str, site: int, fields: Fields) -> None:
    if not core.has_vector:
        return core.skips(name)
    register = core.mask if fields[1] in _FROM_REGISTER else None
    key = name, fields[1:], core.counting is None, register, core.saturation
    plan: _Plan | None = core.plans.get(key)
    if plan is None:
        plan = _plan(Call.of(core, name, fields))
        if not plan.lowered.rests_on_data:
            core.plans[key] = plan
    lowered, number, doubts, mask, ends_counting = plan
    for doubt in doubts:
        core.warn(doubt)
    scalars = () if lowered.scalar_dtype is None else (from_bits(fields[0], lowered.scalar_dtype),)
    left = core.run(number, site, 0, scalars)
    if lowered.stalls:
        core.flags.stall_for(Pipe.V, site)
    if mask is not None:
        core.mask = mask
    if ends_counting:
        core.counting = None
    if lowered.result:
        core.results[lowered.result] = 0 if number == NOTHING else _result(core, lowered, left)
    return None


def _result(core: Core, lowered: Lowered, left: Any) -> Any:
    """A reduction of a whole tensor leaves in its register what it stores."""
    if left is None and lowered.form.opcode.startswith("reduce_"):
        return core.in_ub(lowered.form.operands[0], 1)[0], 0
    return left if lowered.foreseen is None else lowered.foreseen


def _plan(call: Call) -> _Plan:
    lowered = _LOWER[call.name](call)
    number, doubts = call.core.number(lowered.form, lowered.scratch)
    ends_counting = call.span is Span.COUNT or call.name == "GatherMask"
    return _Plan(lowered, number, (*call.doubts, *doubts), call.mask_left, ends_counting)


@CALLS.named("SetMaskCount", "SetMaskNorm")
def _set_mode(core: Core, name: str, site: int, fields: Fields) -> None:
    core.counting = site if name == "SetMaskCount" else None
    core.charge(site)


@CALLS.named("SetVectorMask", "ResetMask")
def _set_mask(core: Core, _: str, site: int, fields: Fields) -> None:
    core.mask = (fields[0] & WORD) << 64 | fields[1] & WORD if fields else EVERY_LANE
    core.charge(site)


@CALLS.named("InitSocState")
def _reset_registers(core: Core, _: str, site: int, fields: Fields) -> None:
    core.mask, core.counting, core.atomic, core.copy_loops = EVERY_LANE, None, None, {}
    core.charge(site)


@CALLS.named("saturation")
def _set_saturation(core: Core, _: str, site: int, fields: Fields) -> None:
    is_chosen, floats, integers, integer_casts = map(bool, fields)
    core.saturation = Saturation(floats if is_chosen else None, integers, integer_casts)
    core.charge(site)


@CALLS.named("kept", "GetReduceRepeatSumSpr", "GetReduceRepeatMaxMinSpr", "GetMrgSortResult")
def _read_result(core: Core, name: str, site: int, fields: Fields) -> int:
    """The scalar unit waits for the vector unit, except for a count that nothing decides."""
    if not core.has_vector:
        return 0
    result = core.results.get(name)
    if result is None:
        raise lacked(f"{name}, except after a call that gives that result")
    if fields != (0,) and core.recorder.auto_sync:
        core.flags.stall_for(Pipe.V, site)
    if result is UNKNOWN:
        core.warn(TIME_MAY_BE_WRONG)
        return 0
    if name == "kept" or not result:
        return int(result)
    if name == "GetMrgSortResult":
        return sum(int(taken) << 16 * at for at, taken in enumerate(result))
    return to_bits(result[0]) | int(result[1]) << 32
