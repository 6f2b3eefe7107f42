"""The calls that are recorded as copies, the cube's among them; the registers that change them."""

from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc.context import Reach
from npusim.ascendc.decoding import bursts, cube, cube_loads, fixpipe
from npusim.ascendc.decoding.bursts import Ends
from npusim.ascendc.decoding.chips import naming_other_chips
from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields, Numbered, from_bits
from npusim.ascendc.decoding.places import IN_GM, IN_GM_PAST_L2
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import (
    Atomic,
    Copy,
    Fill,
    Filler,
    Form,
    FractalLoad,
    ImageLoad,
    MatrixCopy,
    NdCopy,
    Operand,
)
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.rules import along, require_range
from npusim.isa.views import Axis, Buffer
from npusim.lang.lowering.lanewise import lanewise
from npusim.soc import BLOCK_BYTES, Memory

CALLS = Calls()
_LOWER = bursts.LOWER | cube.LOWER | cube_loads.LOWER | fixpipe.LOWER
_SOMEWHERE = Buffer("GM", Memory.GM, 0, 0)  # Until a use says which tensor it is.
_LOOPED = "DataCopy", "DataCopy of bursts", "DataCopyPad"


class _Step(NamedTuple):
    """An instruction that starts `offset` bytes into a use's stretch of GM.

    `numbers` has its number for each tensor, and for each of aligned and not; or under None
    if it stays within the core.
    """

    form: Form
    offset: int
    span_bytes: int
    numbers: dict[tuple[Buffer, bool] | None, Numbered]


class _Plan(NamedTuple):
    """Without `steps`, this kind of core skips the call."""

    steps: tuple[_Step, ...] | None
    doubts: tuple[Doubt, ...] = ()
    writes_gm: bool = False
    scalar_dtype: DType | None = None
    pads_from_register: bool = False


@CALLS.named(*_LOWER)
def _call(core: Core, name: str, site: int, fields: Fields) -> None:
    if core.forward and _operands(core, fields)[0].memory is Memory.L1:
        return core.forward(name, site, fields)
    return copy(core, name, site, fields, core.context.reach)


def copy(core: Core, name: str, site: int, fields: Fields, reach: Reach) -> None:
    atomic = core.atomic and (core.atomic, core.atomic_dtype)
    loops = tuple(core.copy_loops.items()) if core.copy_loops else ()
    key = name, fields[2:], core.has_cube, atomic, core.padding is None, loops
    plan: _Plan | None = core.plans.get(key)
    if plan is None:
        plan = core.plans[key] = _plan(core, name, fields)
    steps, doubts, writes_gm, scalar_dtype, pads_from_register = plan
    if steps is None:
        return core.skips(name.split(maxsplit=1)[0])
    for doubt in doubts:
        core.warn(doubt)
    scalars: tuple[Any, ...] = ()
    if scalar_dtype:
        bits = core.padding or 0 if pads_from_register else fields[1]
        scalars = (from_bits(bits, scalar_dtype),)
    if not steps:
        core.stream.skip()
    for form, offset, span_bytes, numbers in steps:
        address = 0
        if span_bytes:
            tensor, address = reach(fields[0] + offset, span_bytes, writes_gm)
            use = tensor.buffer, address % core.soc.bursts.align_bytes == 0
            if not (found := numbers.get(use)):
                placed = _placed(form, writes_gm, tensor.buffer, address)
                found = numbers[use] = core.number(placed)
            number, doubts = found
        else:
            number, doubts = numbers[None]
        for doubt in doubts:
            core.warn(doubt)
        core.run(number, site, address, scalars)
    return None


def _outside(form: Form, writes_gm: bool) -> Operand | None:
    if not isinstance(form, Copy | NdCopy | FractalLoad | MatrixCopy):
        return None
    end = form.dst if writes_gm else form.src
    operand = end if isinstance(end, Operand) else end.start
    return operand if operand.memory is Memory.GM else None


def _placed(form: Any, writes_gm: bool, tensor: Buffer, address: int) -> Any:
    side = "dst" if writes_gm else "src"
    end = getattr(form, side)
    if isinstance(end, Operand):
        return form._replace(**{side: Operand(tensor, address, end.dtype)})
    return form._replace(**{side: end._replace(start=Operand(tensor, address, end.start.dtype))})


def _operands(core: Core, fields: Fields) -> list[Operand]:
    found: list[Operand] = []
    for place, address, text in (fields[2:5], fields[5:8]):
        dtype = core.places.stored_as(text)
        outside = place in (IN_GM, IN_GM_PAST_L2)
        found.append(
            Operand(_SOMEWHERE, 0, dtype) if outside else core.places.operand(place, address, dtype)
        )
    dst, src = found
    if core.atomic and core.atomic_dtype and dst.memory is Memory.GM and dst.dtype == src.dtype:
        return [each._replace(dtype=core.atomic_dtype) for each in found]
    return found


def _plan(core: Core, name: str, fields: Fields) -> _Plan:
    dst, src = _operands(core, fields)
    by_vector_core = (dst if src.memory is Memory.GM else src).memory is Memory.UB
    if not (core.has_vector if by_vector_core else core.has_cube):
        return _Plan(None)
    if (src.memory, dst.memory) == (Memory.UB, Memory.L1):
        if "UB_L1" not in core.soc.paths:
            raise lacked("the copy from UB to L1 that goes through GM")
        dst = core.in_peer(dst)
    elif (src.memory, dst.memory) == (Memory.L1, Memory.UB):
        dst = core.in_peer(dst)
    call, steps = Ends(core, dst, src, [], core.places.format(fields[7])), []
    forms, writes_gm = _LOWER[name](call, *fields[8:]), dst.memory is Memory.GM
    for form in forms:
        if isinstance(form, Copy | NdCopy):
            if name in _LOOPED and {dst.memory, src.memory} == {Memory.GM, Memory.UB}:
                form = form._replace(loops=core.copy_loops.get(dst.memory, ()) + form.loops)
            if _is_empty(form):
                continue
        if writes_gm and isinstance(form, Copy | MatrixCopy):
            form = form._replace(atomic=core.atomic)
        if not (outside := _outside(form, writes_gm)):
            steps.append(_Step(form, 0, 0, {None: _within_core(core, form)}))
        elif span_bytes := _span_bytes(core, form):
            form = form._replace(l2=IN_GM_PAST_L2 not in (fields[2], fields[5]))  # type: ignore[call-arg]
            steps.append(_Step(form, outside.address, span_bytes, {}))
    scalar_dtype = next(filter(None, map(_scalar_dtype, forms)), None)
    from_register = name == "DataCopyPad" and not fields[14]
    return _Plan(tuple(steps), tuple(call.doubts), writes_gm, scalar_dtype, from_register)


def _scalar_dtype(form: Form) -> DType | None:
    if isinstance(form, MatrixCopy):
        return np.dtype(np.uint64) if form.quantises else None
    if isinstance(form, Copy | NdCopy):
        return form.dst.dtype if form.filler is Filler.SCALAR else None
    return form.dst.dtype if isinstance(form, Fill | ImageLoad) else None


def _within_core(core: Core, form: Form) -> Numbered:
    """From UB to UB, the vector unit copies."""
    if not (isinstance(form, Copy) and form.dst.memory is form.src.memory is Memory.UB):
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


def _span_bytes(core: Core, form: Form) -> int:
    """Of its side in GM; 0 if it does nothing."""
    if not isinstance(form, Copy | NdCopy):
        built = naming_other_chips(core.soc, form)
        return built.gm.footprint.span_bytes if built and built.gm else 0
    side = int(form.src.memory is Memory.GM)
    if isinstance(form, NdCopy):
        axes, run_bytes = form.axes, form.src.dtype.itemsize
    else:
        pitch = form.burst_bytes + (form.dst_gap_bytes, form.src_gap_bytes)[side]
        axes, run_bytes = (Axis(form.bursts, (pitch, pitch)),), form.burst_bytes
    return run_bytes + sum((axis.length - 1) * axis.strides[side] for axis in (*form.loops, *axes))


@CALLS.named("clear the unit flags")
def _clear_unit_flags(core: Core, _: str, site: int, fields: Fields) -> None:
    core.stream.unit_flags.clear()
    core.charge(site)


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
