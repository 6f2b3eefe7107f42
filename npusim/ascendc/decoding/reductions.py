"""The instructions that reductions stand for."""

from collections.abc import Hashable

from npusim.ascendc.decoding.calls import Call, Lowered, Lowerings
from npusim.ascendc.decoding.core import Scratch
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_REPEATS, Vector
from npusim.isa.rules import require_range
from npusim.isa.views import ceil_div
from npusim.soc import REPEAT_BYTES

LOWER = Lowerings()
_REDUCTIONS = "sum", "max", "min"
_ORDERS = "value_index", "index_value", None, "index"


def _lanes(call: Call) -> int:
    return REPEAT_BYTES // call.operands[1].dtype.itemsize


def _reducing(call: Call, opcode: str, stride: int, *options: Hashable) -> Vector:
    if opcode.endswith("sum"):
        options += call.core.saturation.switches(call.operands[0].dtype)
    form = call.form(opcode, *options, lanes=_lanes(call))
    dst, src = form.operands[:2]
    return form._replace(operands=(dst._replace(repeat_stride=stride), src))


@LOWER.named("ReduceRepeat")
def _reduce_repeats(call: Call) -> Lowered:
    opcode, stride = f"whole_reduce_{_REDUCTIONS[call.first]}", call.operands[0].repeat_stride
    require_range(call.name, "order", call.second, len(_ORDERS) - 1)
    order = _ORDERS[call.second] if call.first else None
    return Lowered(
        _reducing(call, f"{opcode}_index", stride, order)
        if order
        else _reducing(call, opcode, stride),
        result="GetReduceRepeatMaxMinSpr" if call.first else "",
    )


@LOWER.named("ReduceDataBlock")
def _reduce_blocks(call: Call) -> Lowered:
    """Its stride counts the results of whole repeats, as does that of pairs."""
    stride = call.operands[0].repeat_stride * BLOCKS_PER_REPEAT
    return Lowered(_reducing(call, f"block_reduce_{_REDUCTIONS[call.first]}", stride))


@LOWER.named("ReducePairElem")
def _reduce_pairs(call: Call) -> Lowered:
    if call.first:
        raise fault(Kind.UNSUPPORTED, "ReducePairElem only adds")
    stride = call.operands[0].repeat_stride * _lanes(call) // 2
    return Lowered(_reducing(call, "pair_reduce_sum", stride))


@LOWER.named("ReduceSum", "ReduceMax", "ReduceMin")
def _reduce_all(call: Call) -> Lowered:
    """`first` asks for the index. `second` is how much of the work tensor each repeat takes."""
    opcode = f"reduce_{call.name.removeprefix('Reduce').lower()}" + "_index" * call.first
    form = _reducing(call, opcode, 0)
    form = form._replace(pieces=max(1, ceil_div(form.repeats, MAX_REPEATS)))
    repeats = form.repeats if form.count is None else form.count // _lanes(call)
    scratch = Scratch(call.operands[2], repeats * call.second) if repeats > 1 else None
    if call.name != "ReduceSum":
        return Lowered(form, result="GetReduceRepeatMaxMinSpr", scratch=scratch)
    stalls = (form.count or 0) > _lanes(call) and not call.core.soc.vector.registers
    return Lowered(form, result="GetReduceRepeatSumSpr", stalls=stalls, scratch=scratch)
