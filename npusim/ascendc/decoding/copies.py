"""DataCopy and DataCopyPad, and the registers that change them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from npusim.ascendc.decoding.chips import require
from npusim.ascendc.decoding.core import Calls, Core, Doubt, Fields, Numbered, from_bits
from npusim.ascendc.decoding.places import IN_GM, IN_GM_PAST_L2
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import MAX_WIDE_FIELD, Atomic, Copy, Filler, NdCopy, Operand
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.rules import along, require_range
from npusim.isa.views import Axis, Buffer
from npusim.lang.lowering.lanewise import lanewise
from npusim.soc import BLOCK_BYTES, Memory
from npusim.soc.terms import FRACTAL_ROWS

CALLS = Calls()
_SOMEWHERE = Buffer("GM", Memory.GM, 0, 0)  # Until a use says which tensor it is.
_NZ_COLUMNS = 16


class _Call(NamedTuple):
    core: Core
    dst: Operand
    src: Operand
    doubts: list[Doubt]


_Lower: TypeAlias = Callable[..., list[Copy | NdCopy]]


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


def _decodes(name: str) -> Callable[[_Lower], _Lower]:
    def register(lower: _Lower) -> _Lower:
        _LOWER[name], CALLS[name] = lower, _copy
        return lower

    return register


_LOWER: dict[str, _Lower] = {}


def _copy(core: Core, name: str, site: int, fields: Fields) -> None:
    key = name, fields[2:], core.atomic and (core.atomic, core.atomic_dtype), core.padding is None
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
    call, steps = _Call(core, dst, src, []), []
    forms = _LOWER[name](call, *fields[8:])
    for form in forms:
        form = form._replace(l2=IN_GM_PAST_L2 not in (fields[2], fields[5]))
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
    lengths = [axis.length for axis in form.loops]
    return 0 in (*lengths, *((form.bursts, form.burst_bytes) if isinstance(form, Copy) else ()))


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


def _bursts(call: _Call, count: int, nbytes: int, src_gap: int, dst_gap: int) -> Copy:
    """Gaps are in bytes. Kernels let those of a single burst be anything."""
    require_range("copy", "burst count", count, MAX_WIDE_FIELD)
    require_range("copy", "burst length", nbytes, 2**32 - 1)
    gaps = (dst_gap, src_gap) if count > 1 else (0, 0)
    return Copy(call.dst, call.src, nbytes, count, *gaps)


def _require_uint16(name: str, count: int, length: int, src_gap: int, dst_gap: int) -> None:
    fields = {"blockCount": count, "blockLen": length}
    if count > 1:
        fields |= {"srcStride": src_gap, "dstStride": dst_gap}
    for field, value in fields.items():
        require_range(name, field, value, MAX_WIDE_FIELD)


@_decodes("DataCopy")
def _by_count(call: _Call, nbytes: int) -> list[Copy | NdCopy]:
    require_range("DataCopy", "length in blocks", nbytes // BLOCK_BYTES, MAX_WIDE_FIELD)
    if rest := nbytes % BLOCK_BYTES:
        message = f"DataCopy moves whole 32 B blocks, so it leaves out {rest} of these {nbytes:,} B"
        call.doubts.append(Doubt(Kind.ALIGNMENT, message, "round the count up, or use DataCopyPad"))
    return [Copy(call.dst, call.src, nbytes - rest)]


@_decodes("DataCopy of bursts")
def _by_bursts(call: _Call, count: int, *in_blocks: int) -> list[Copy | NdCopy]:
    _require_uint16("DataCopyParams", count, *in_blocks)
    return [_bursts(call, count, *(each * BLOCK_BYTES for each in in_blocks))]


@_decodes("DataCopyPad")
def _padded(
    call: _Call, count: int, nbytes: int, src_gap: int, dst_gap: int, *rest: int
) -> list[Copy | NdCopy]:
    is_wide, compact, pads, left, right = rest
    if not is_wide:
        _require_uint16("DataCopyParams", count, nbytes, src_gap, dst_gap)
    loads, size = call.src.memory is Memory.GM, call.dst.dtype.itemsize
    has_value = bool(pads) or call.core.padding is not None
    if compact:
        path = f"{call.src.memory}_{call.dst.memory}"
        require(call.core.soc, "compact DataCopyPad", lambda soc: soc.paths[path].compact)
        return _compact(call, count, nbytes, src_gap if loads else dst_gap, has_value)
    if not loads:
        return [_bursts(call, count, nbytes, src_gap * BLOCK_BYTES, dst_gap)]
    filler = Filler.SCALAR if has_value else Filler.UNDEFINED
    return [
        _bursts(call, count, nbytes, src_gap, dst_gap * BLOCK_BYTES)._replace(
            left_pad_bytes=left * size,
            right_pad_bytes=right * size,
            filler=filler if left or right else Filler.FIRST,
        )
    ]


def _compact(
    call: _Call, count: int, nbytes: int, gap: int, has_value: bool
) -> list[Copy | NdCopy]:
    """The bursts follow one another in UB, with no padding between."""
    filler, size = Filler.SCALAR if has_value else Filler.UNDEFINED, call.dst.dtype.itemsize
    if count <= 1 or not gap:
        filler = filler if call.src.memory is Memory.GM else Filler.UNDEFINED
        return [_bursts(call, 1, count * nbytes, 0, 0)._replace(filler=filler)]
    if call.dst.memory is Memory.GM:
        raise lacked("compact stores with gaps")
    axes = Axis(count, (nbytes, nbytes + gap)), Axis(nbytes // size, (size, size))
    return [NdCopy(call.dst, call.src, axes, filler)] if nbytes else []


@_decodes("DataCopy of slices")
def _sliced(call: _Call, *fields: int) -> list[Copy | NdCopy]:
    size, middle = call.dst.dtype.itemsize, len(fields) // 2
    (dst_start, dst_axes), (src_start, src_axes) = (
        _slice_axes(each, size) for each in (fields[:middle], fields[middle:])
    )
    if [length for length, _ in dst_axes] != [length for length, _ in src_axes]:
        raise fault(Kind.OPERAND, "the two slices of DataCopy differ in shape")
    *loops, (bursts, pitches), (nbytes, _) = (
        Axis(length, (dst_step, src_step))
        for (length, dst_step), (_, src_step) in zip(dst_axes, src_axes, strict=True)
    )
    dst, src = _moved(call.dst, dst_start), _moved(call.src, src_start)
    dst_gap, src_gap = (pitch - nbytes if bursts > 1 else 0 for pitch in pitches)
    return [Copy(dst, src, nbytes, bursts, dst_gap, src_gap, loops=tuple(loops))]


def _slice_axes(fields: Fields, size: int) -> tuple[int, list[tuple[int, int]]]:
    """The first byte, and each axis's length and step, down to the bytes of a burst."""
    start, axes, pitch = 0, [], size
    for at in range(0, len(fields), 5):
        first, last, gap, blocks, length = fields[at : at + 5]
        run = 1 if at else blocks * BLOCK_BYTES // size
        if last < first or not run:
            raise fault(Kind.RANGE, f"dimension {at // 5} of a slice is empty")
        if not at:
            axes.append((run * size, 1))
        axes.insert(0, ((last - first + 1 + gap) // (run + gap), (run + gap) * pitch))
        start, pitch = start + first * pitch, pitch * length
    return start, axes


def _moved(operand: Operand, nbytes: int) -> Operand:
    return operand._replace(address=operand.address + nbytes)


@_decodes("DataCopy from ND to NZ")
def _to_nz(
    call: _Call, matrices: int, rows: int, columns: int, *strides: int
) -> list[Copy | NdCopy]:
    """A copy for each column of blocks. Zeros fill the last."""
    size = call.dst.dtype.itemsize
    src_matrix, src_row, dst_column, dst_row, dst_matrix = strides
    whole, rest = divmod(columns * size, BLOCK_BYTES)
    over_matrices = Axis(matrices, (dst_matrix * size, src_matrix * size))
    found: list[Copy | NdCopy] = []
    for first, count, nbytes in ((0, whole, BLOCK_BYTES), (whole, 1, rest)):
        dst = _moved(call.dst, first * dst_column * BLOCK_BYTES)
        part = call._replace(dst=dst, src=_moved(call.src, first * BLOCK_BYTES))
        copy = _bursts(part, rows, nbytes, src_row * size - nbytes, (dst_row - 1) * BLOCK_BYTES)
        loops = over_matrices, Axis(count, (dst_column * BLOCK_BYTES, BLOCK_BYTES))
        found.append(copy._replace(loops=loops, filler=Filler.SCALAR))
    return found


@_decodes("DataCopy from NZ to ND")
def _from_nz(
    call: _Call, matrices: int, rows: int, columns: int, *strides: int
) -> list[Copy | NdCopy]:
    """A copy for each strip of 16 columns."""
    size = call.dst.dtype.itemsize
    src_matrix, src_column, dst_row, dst_matrix = strides
    strip_bytes = _NZ_COLUMNS * size
    loops = (
        Axis(matrices, (dst_matrix * size, src_matrix * FRACTAL_ROWS * strip_bytes)),
        Axis(columns // _NZ_COLUMNS, (strip_bytes, src_column * strip_bytes)),
    )
    return [_bursts(call, rows, strip_bytes, 0, dst_row * size - strip_bytes)._replace(loops=loops)]


@CALLS.named("SetPadValue")
def _set_padding(core: Core, _: str, site: int, fields: Fields) -> None:
    core.padding = fields[0]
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
