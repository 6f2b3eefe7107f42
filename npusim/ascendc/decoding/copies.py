"""DataCopy and DataCopyPad, and the registers that change them."""

from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc.decoding.bursts import LOWER, Ends
from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields, Numbered, from_bits
from npusim.ascendc.decoding.places import IN_GM, IN_GM_PAST_L2
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Atomic, Copy, Filler, NdCopy, Operand
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.rules import along, require_range
from npusim.isa.views import Axis, Buffer
from npusim.lang.lowering.lanewise import lanewise
from npusim.soc import BLOCK_BYTES, Memory

CALLS = Calls()
_SOMEWHERE = Buffer("GM", Memory.GM, 0, 0)  # Until a use says which tensor it is.
_LOOPED = "DataCopy", "DataCopy of bursts", "DataCopyPad"


class _Step(NamedTuple):
    """An instruction that starts `offset` bytes into a use's stretch of GM.

    `numbers` has its number for each tensor, and for each of aligned and not; or under None
    if it stays within the core.
    """

    form: Copy | NdCopy
    offset: int
    span_bytes: int
    numbers: dict[tuple[Buffer, bool] | None, Numbered]


class _Plan(NamedTuple):
    steps: tuple[_Step, ...]
    doubts: tuple[Doubt, ...]
    pads_with: DType | None = None
    pads_from_register: bool = False


@CALLS.named(*LOWER)
def _copy(core: Core, name: str, site: int, fields: Fields) -> None:
    atomic = core.atomic and (core.atomic, core.atomic_dtype)
    key = name, fields[2:], atomic, core.padding is None, *core.copy_loops.items()
    plan: _Plan | None = core.plans.get(key)
    if not core.has_vector and Memory.UB in (each.memory for each in _operands(core, fields)):
        return core.skips(name.split()[0])
    if plan is None:
        plan = core.plans[key] = _plan(core, name, fields)
    for doubt in plan.doubts:
        core.warn(doubt)
    scalars: tuple[Any, ...] = ()
    if plan.pads_with:
        bits = core.padding or 0 if plan.pads_from_register else fields[1]
        scalars = (from_bits(bits, plan.pads_with),)
    if not plan.steps:
        core.stream.skip()
    for form, offset, span_bytes, numbers in plan.steps:
        address = 0
        if span_bytes:
            writes = form.dst.buffer is _SOMEWHERE
            tensor, address = core.context.reach(fields[0] + offset, span_bytes, writes)
            use = tensor.buffer, address % core.soc.bursts.align_bytes == 0
            if use not in numbers:
                placed = form.dst._replace(buffer=tensor.buffer, address=address)
                numbers[use] = core.number(
                    form._replace(dst=placed) if writes else form._replace(src=placed)
                )
            number, doubts = numbers[use]
        else:
            number, doubts = numbers[None]
        for doubt in doubts:
            core.warn(doubt)
        core.run(number, site, address, scalars)
    return None


def _operands(core: Core, fields: Fields) -> list[Operand]:
    found = []
    for place, address, text in (fields[2:5], fields[5:8]):
        dtype = core.places.dtype(text)
        if core.atomic and core.atomic_dtype and fields[2] in (IN_GM, IN_GM_PAST_L2):
            dtype = core.atomic_dtype
        outside = place in (IN_GM, IN_GM_PAST_L2)
        found.append(
            Operand(_SOMEWHERE, 0, dtype) if outside else core.places.operand(place, address, dtype)
        )
    return found


def _plan(core: Core, name: str, fields: Fields) -> _Plan:
    dst, src = _operands(core, fields)
    if not {dst.memory, src.memory} <= {Memory.GM, Memory.UB} and name.endswith(("NZ", "ND")):
        raise lacked(f"{name} for the cube")
    call, steps = Ends(core, dst, src, []), []
    forms = LOWER[name](call, *fields[8:])
    for form in forms:
        form = form._replace(l2=IN_GM_PAST_L2 not in (fields[2], fields[5]))
        if name in _LOOPED and {dst.memory, src.memory} == {Memory.GM, Memory.UB}:
            form = form._replace(loops=core.copy_loops.get(dst.memory, ()) + form.loops)
        if dst.memory is Memory.GM and isinstance(form, Copy):
            form = form._replace(atomic=core.atomic)
        if not _is_empty(form):
            outside = form.dst if dst.memory is Memory.GM else form.src
            steps.append(_Step(form, outside.address, _span_bytes(form), {}))
            if outside.memory is not Memory.GM:
                steps[-1].numbers[None] = _within_core(core, form)
    pads = any(form.filler is Filler.SCALAR for form in forms)
    from_register = name == "DataCopyPad" and not fields[14]
    return _Plan(tuple(steps), tuple(call.doubts), dst.dtype if pads else None, from_register)


def _within_core(core: Core, form: Copy | NdCopy) -> Numbered:
    """From UB to UB, the vector unit copies."""
    if isinstance(form, NdCopy) or not form.dst.memory is form.src.memory is Memory.UB:
        return core.number(form)
    pitches = form.burst_bytes + form.dst_gap_bytes, form.burst_bytes + form.src_gap_bytes
    axes = *form.loops, Axis(form.bursts, pitches), Axis(form.burst_bytes // 2, (2, 2))
    dst, src = (
        along(core.soc, each._replace(dtype=np.dtype("uint16")), axes, side)
        for side, each in enumerate((form.dst, form.src))
    )
    return core.add(lanewise(VECTOR_OPCODES["copy"], core.soc, dst, src))


def _is_empty(form: Copy | NdCopy) -> bool:
    if isinstance(form, NdCopy):
        return 0 in (axis.length for axis in (*form.loops, *form.axes))
    return 0 in (form.bursts, form.burst_bytes, *(axis.length for axis in form.loops))


def _span_bytes(form: Copy | NdCopy) -> int:
    """Of its side in GM; 0 if it has none."""
    if Memory.GM not in (form.dst.memory, form.src.memory):
        return 0
    side = int(form.src.memory is Memory.GM)
    if isinstance(form, NdCopy):
        axes, run_bytes = form.axes, form.src.dtype.itemsize
    else:
        pitch = form.burst_bytes + (form.dst_gap_bytes, form.src_gap_bytes)[side]
        axes, run_bytes = (Axis(form.bursts, (pitch, pitch)),), form.burst_bytes
    return run_bytes + sum((axis.length - 1) * axis.strides[side] for axis in (*form.loops, *axes))


@CALLS.named("SetPadValue")
def _set_padding(core: Core, _: str, site: int, fields: Fields) -> None:
    core.padding = fields[0]
    core.charge(site)


@CALLS.named("SetLoopModePara", "ResetLoopModePara")
def _set_loops(core: Core, name: str, site: int, fields: Fields) -> None:
    """The outer loop comes first."""
    written = Memory.UB if fields[0] else Memory.GM
    loops = tuple(Axis(fields[at], fields[at + 1 : at + 3]) for at in range(1, len(fields), 3))
    for length, strides in loops:
        in_ub, in_gm = strides if written is Memory.UB else strides[::-1]
        require_range(name, "size of a loop", length, 2**21 - 1)
        require_range(name, "stride in UB", in_ub, 2**21 - 1)
        require_range(name, "stride in GM", in_gm, 2**40 - 1)
        if in_ub % BLOCK_BYTES and length > 1:
            message = f"a loop's stride in UB is {in_ub} B, which is no whole number of blocks"
            raise fault(Kind.ALIGNMENT, message, f"use a multiple of {BLOCK_BYTES}")
    core.copy_loops.pop(written, None)
    if loops:
        core.copy_loops[written], core.loops_site = loops, site
    core.charge(site)


@CALLS.named("SetAtomicAdd", "SetAtomicMax", "SetAtomicMin", "SetAtomicType")
def _set_atomic(core: Core, name: str, site: int, fields: Fields) -> None:
    if name != "SetAtomicType" or not core.atomic:
        core.atomic = Atomic(name.removeprefix("SetAtomic").lower().replace("type", "add"))
    core.atomic_dtype, core.atomic_site = core.places.dtype(fields[0]), site
    core.charge(site)


@CALLS.named("DisableDmaAtomic")
def _disable_atomic(core: Core, _: str, site: int, fields: Fields) -> None:
    core.atomic = None
    core.charge(site)
