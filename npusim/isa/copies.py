"""Copies between memories, and the cube's store, which can also cast."""

import math
from collections.abc import Callable, Sequence
from enum import StrEnum

import numpy as np

from npusim.base.dtypes import Array, name_of
from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa.bursts import Bursts, lower_copy
from npusim.isa.elementwise import Lanewise, assigned, spread_by_bit
from npusim.isa.instruction import Instruction, Mode, Transfer, access, mark, spread_by_element
from npusim.isa.rules import require_dtype, require_memory, require_same_dtype, shape_mismatch
from npusim.isa.views import View, footprint, layout_of, round_up, runs
from npusim.soc import BLOCK_BYTES, Memory, Soc
from npusim.soc.schema import Path

GARBAGE_BYTE = 0xCD  # What undefined memory holds: a number in every type, and never 0.

_WITHIN_UB = Lanewise("copy", assigned(lambda src: src), spread_by_bit)


class Atomic(StrEnum):
    ADD = "add"
    MAX = "max"
    MIN = "min"


_UPDATES = {Atomic.ADD: np.add, Atomic.MAX: np.maximum, Atomic.MIN: np.minimum}


def copy(
    soc: Soc, dst: View, src: View, pads: bool, atomic: str | None, l2: bool
) -> Instruction | None:
    """With `pads`, the instruction takes the filler as a scalar."""
    if src.memory is Memory.L0C and src.dtype != dst.dtype:
        raise fault(Kind.OPERAND, f"copy cannot convert {src} to {dst}", "use core.fixpipe")
    require_same_dtype("copy", dst, src)
    if pads and (src.memory, dst.memory) != (Memory.GM, Memory.UB):
        raise fault(Kind.OPERAND, "pad applies only to a copy from GM to UB")
    if dst.memory is src.memory is Memory.UB and atomic is None:
        return _WITHIN_UB(soc, dst, src)
    return _transfer(soc, "copy", dst, src, pads, atomic, l2, None)


def fixpipe(
    soc: Soc, dst: View, src: View, relu: bool, atomic: str | None, l2: bool
) -> Instruction | None:
    require_memory("fixpipe", src, Memory.L0C)
    targets = (name_of(src.dtype), *soc.cube.store_casts.get(name_of(src.dtype), ()))
    if name_of(dst.dtype) not in targets:
        message = f"fixpipe on {soc.name} stores {src.dtype} as {', '.join(targets)}"
        raise fault(Kind.UNSUPPORTED, f"{message}, but not as {dst.dtype}")

    def convert(values: Array) -> Array:
        return (np.maximum(values, 0) if relu else values).astype(dst.dtype)

    return _transfer(soc, "fixpipe", dst, src, False, atomic, l2, convert)


def _transfer(
    soc: Soc,
    name: str,
    dst: View,
    src: View,
    pads: bool,
    atomic: str | None,
    l2: bool,
    convert: Callable[[Array], Array] | None,
) -> Instruction | None:
    path_name, path = _path(soc, dst, src)
    require_dtype(soc, dst)
    update = _update(soc, dst, atomic)
    if dst.shape != src.shape:
        raise shape_mismatch(name, dst, src)
    if dst.size == 0:
        return None
    form = lower_copy(path, dst, src)
    tail = _tail(dst)
    undefined_tail = bool(tail) and dst.memory is Memory.UB and not pads

    def compute(out: Array, values: Array, *rest: Array) -> None:
        if convert:
            values = convert(values)
        out[...] = update(out, values) if update else values
        if undefined_tail:
            rest[0].view(np.uint8)[...] = GARBAGE_BYTE
        elif tail:
            rest[0][...] = rest[1] if pads else 0

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        if update or convert:
            spread_by_element([*shadows[:2], *shadows[: bool(update)]], values)
        else:
            shadows[0][...] = shadows[1]
        if tail:
            mark(shadows[2], undefined_tail)

    written = footprint(dst)
    if tail:
        written = written._replace(burst_bytes=round_up(written.burst_bytes, BLOCK_BYTES))
    transfer, cycles = _price(soc, path_name, form, dst, src, l2)
    options = f" atomic={atomic}" * bool(atomic) + " l2=off" * (not l2)
    return Instruction(
        name,
        path.pipe,
        detail=f"{dst} from {src.name!r}, {form.bursts} x {form.burst_bytes} B{options}",
        count=form.instructions,
        issue_cycles=form.instructions * soc.scalar.issue_cycles,
        cycles=cycles,
        latency_cycles=path.latency_cycles,
        in_order=False,
        transfer=transfer,
        accesses=(
            access(Mode.ATOMIC if update else Mode.WRITE, dst, written)._replace(
                update=str(atomic or "").lower()
            ),
            access(Mode.READ, src),
        ),
        operands=(dst, src, *tail),
        compute=compute,
        spread=spread,
        leaves_undefined=undefined_tail,
    )


def _path(soc: Soc, dst: View, src: View) -> tuple[str, Path]:
    name = f"{src.memory}_{dst.memory}"
    if name not in soc.paths:
        targets = [path.partition("_")[2] for path in soc.paths if path.startswith(src.memory)]
        raise fault(
            Kind.UNSUPPORTED,
            f"{soc.name} has no copy from {src.memory} to {dst.memory}",
            f"from {src.memory}, copies go to {', '.join(targets) or 'no other memory'}",
        )
    return name, soc.paths[name]


def _update(soc: Soc, dst: View, atomic: str | None) -> np.ufunc | None:
    if atomic is None:
        return None
    require_memory("an atomic copy", dst, Memory.GM)
    if name_of(dst.dtype) not in soc.gm.atomic_dtypes:
        taken = ", ".join(soc.gm.atomic_dtypes)
        raise fault(
            Kind.UNSUPPORTED,
            f"{soc.name} has no atomic stores" + f" of {dst.dtype}, only of {taken}" * bool(taken),
            "store partial results in a workspace, and combine them after sync_all",
        )
    return _UPDATES[member(Atomic, atomic, "kind of atomic update")]


def _tail(dst: View) -> tuple[View, ...]:
    """The rest of each row's last block, which a copy into a core overwrites too."""
    burst_bytes, loops = footprint(dst)
    itemsize = dst.dtype.itemsize
    if dst.memory is Memory.GM or burst_bytes % BLOCK_BYTES == 0:
        return ()
    shape = (*(count for count, _ in loops), -burst_bytes % BLOCK_BYTES // itemsize)
    layout = layout_of(shape, (*(stride for _, stride in loops), itemsize), dst.dtype)
    return (View(dst._buffer, dst.address + burst_bytes, layout),)


def _price(
    soc: Soc, path_name: str, form: Bursts, dst: View, src: View, l2: bool
) -> tuple[Transfer, int]:
    """What the copy asks of shared memory, and how long it holds its pipe with no contention."""
    path, rules = soc.paths[path_name], soc.bursts
    nbytes = charged_bytes = form.bursts * form.burst_bytes
    bursts, factor, misaligned = form.bursts, 1.0, False
    for outside in (view for view in (dst, src) if view.memory is Memory.GM):
        if form.elements:
            burst_bytes, loops = footprint(outside)
        else:
            axes, run = runs(outside)
            burst_bytes = run * outside.dtype.itemsize
            loops = tuple((axis.length, axis.strides[0]) for axis in axes)
        outside_bursts = math.prod(count for count, _ in loops)
        bursts = max(bursts, outside_bursts)
        pitches = [stride for _, stride in loops if stride]
        misaligned = any(offset % rules.align_bytes for offset in (outside.address, *pitches))
        if pitches and burst_bytes < rules.short_bytes and min(pitches) < rules.short_pitch_bytes:
            factor = rules.short_factor
        extra_bytes = rules.misaligned_extra_bytes * misaligned
        charged_bytes = round(outside_bursts * (burst_bytes * factor + extra_bytes))
    cycles = max(
        form.instructions * path.min_cycles,
        charged_bytes / path.bytes_per_cycle + bursts * path.burst_gap_cycles,
        bursts * path.burst_cycles * factor,
        form.elements * (path.element_cycles or 0),
    )
    return Transfer(path_name, nbytes, charged_bytes, bursts, misaligned, l2), math.ceil(cycles)
