"""The instructions that the calls which move elements about stand for.

Where data steers one, it spans only what that data reaches: nothing else says what it may race
with, or overrun.
"""

import numpy as np

from npusim.ascendc.decoding.calls import Call, Lowered, Lowerings, following_on
from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import BLOCKS_PER_REPEAT, MAX_WIDE_FIELD, Operand, Vector
from npusim.isa.rules import require_aligned
from npusim.isa.shuffles import pattern_of
from npusim.isa.views import round_up
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Memory

LOWER = Lowerings()


@LOWER.named("Interleave", "DeInterleave", "Brcb", "Sort32")
def _plain(call: Call) -> Lowered:
    return Lowered(call.form(call.name.lower()))


def _elements_over(start: Operand, nbytes: int) -> int:
    """To the end of a block, so that data which differs a little gives the same instruction."""
    end = round_up(start.address + max(1, nbytes), BLOCK_BYTES)
    return (end - start.address) // start.dtype.itemsize


def _with_table(call: Call, form: Vector, table: Operand, offsets: Array) -> Lowered:
    """The instruction itself refuses an offset that leaves UB."""
    room_bytes = call.core.soc.memories[Memory.UB].bytes - table.address
    elements = _elements_over(table, int(offsets[offsets < room_bytes].max(initial=0)) + 1)
    return Lowered(form._replace(options=(elements,)), rests_on_data=True)


@LOWER.named("Gather", "Scatter")
def _by_offsets(call: Call) -> Lowered:
    """`first` is the base offset."""
    position, lanes = int(call.name == "Gather"), REPEAT_BYTES // call.operands[0].dtype.itemsize
    table = call.operands[position]
    require_aligned(table)
    table = call.operands[position] = table._replace(address=table.address + call.first)
    call.operands[2] = following_on(call.operands[2], lanes)
    form = call.form(call.name.lower(), lanes=lanes)
    count = form.repeats * lanes if form.count is None else form.count
    offsets = call.core.in_ub(call.operands[2], count)
    if form.count is None:
        active = [form.mask >> lane & 1 for lane in range(lanes)]
        offsets = offsets[np.resize(np.array(active, bool), offsets.size)]
    return _with_table(call, form, table, offsets)


@LOWER.named("Gatherb")
def _gather_blocks(call: Call) -> Lowered:
    _, table, offsets = call.operands
    used = call.core.in_ub(offsets, call.repeats * BLOCKS_PER_REPEAT)
    return _with_table(call, call.form("gather_blocks"), table, used)


@LOWER.named("GatherMask")
def _compress(call: Call) -> Lowered:
    """`first` is the lanes of a repeat, or -1 for 256 B. `second` is the pattern."""
    dst, _, *bits = call.operands
    lanes = REPEAT_BYTES // dst.dtype.itemsize if call.first < 0 else call.first
    if not bits:
        first, period = pattern_of(call.second)
        kept = call.repeats * len(range(first, lanes, period))
        return Lowered(call.form("compress", lanes, call.second), result="kept", foreseen=kept)
    pitch = bits[0].repeat_stride * BLOCK_BYTES * 8
    packed = call.core.in_ub(
        bits[0]._replace(dtype=np.dtype("uint8")), (call.repeats * pitch + lanes + 7) // 8
    )
    each = np.unpackbits(packed, bitorder="little")
    kept = sum(
        int(each[at * pitch :][:lanes].sum()) for at in range(min(call.repeats, MAX_WIDE_FIELD))
    )
    form = call.form("compress", lanes, _elements_over(dst, kept * dst.dtype.itemsize))
    return Lowered(form, result="kept", rests_on_data=True)


@LOWER.named("Transpose")
def _transpose(call: Call) -> Lowered:
    if call.operands[0].dtype.itemsize != 2:
        message = f"Transpose takes elements of 16 bits, not {call.operands[0].dtype}"
        raise fault(Kind.UNSUPPORTED, message, "use TransDataTo5HD")
    return Lowered(call.form("transpose"))


@LOWER.named("TransDataTo5HD")
def _transpose_blocks(call: Call) -> Lowered:
    return Lowered(call.form("transpose_blocks", bool(call.first), bool(call.second)))


@LOWER.named("MrgSort")
def _merge(call: Call) -> Lowered:
    if call.first not in (0b11, 0b111, 0b1111):
        raise fault(Kind.OPERAND, f"the validBit of MrgSort is {call.first}", "use 3, 7 or 15")
    lengths = tuple(each.block_stride for each in call.operands[1:])
    call.operands = [each._replace(block_stride=1) for each in call.operands]
    return Lowered(call.form("merge_sort", lengths, bool(call.second)), result="GetMrgSortResult")
