"""What all copies by DMA share: their path, atomic updates, and their price."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array, name_of
from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa.arithmetic import Meaning, maximum, minimum
from npusim.isa.instruction import Effect, Instruction, Transfer, mark
from npusim.isa.machine import Atomic
from npusim.isa.rules import Placed, require_dtype, require_memory
from npusim.isa.views import View, footprint, runs
from npusim.soc import BLOCK_BYTES, Memory, Soc
from npusim.soc.schema import Path

_UPDATES: dict[Atomic, Meaning] = {Atomic.ADD: np.add, Atomic.MAX: maximum, Atomic.MIN: minimum}
# The vendor's samples load these from L1 twice over, or use them at once, with no barrier.
_FILLED_IN_ORDER = Memory.L0A, Memory.L0B, Memory.L0X, Memory.BT, Memory.FB
_ATOMIC_STORES = "atomic stores, timed as plain ones"


class Work(NamedTuple):
    """Machine instructions with `bursts` between them. `elements` are placed one by one."""

    instructions: int
    bursts: int
    burst_bytes: int
    elements: int = 0


class _Price(NamedTuple):
    """What a copy asks of shared memory, and of its pipe. `key` names the figure that decides."""

    moved: Transfer
    cycles: int
    miss_cycles: int
    key: str


def path_between(soc: Soc, dst: Placed, src: Placed) -> Path:
    name = f"{src.memory}_{dst.memory}"
    if name not in soc.paths:
        targets = [path.partition("_")[2] for path in soc.paths if path.startswith(src.memory)]
        raise fault(
            Kind.UNSUPPORTED,
            f"{soc.name} has no copy from {src.memory} to {dst.memory}",
            f"from {src.memory}, copies go to {', '.join(targets) or 'no other memory'}",
        )
    require_dtype(soc, dst)
    if dst.dtype.itemsize > (widest := soc.paths[name].max_element_bytes):
        raise fault(
            Kind.UNSUPPORTED,
            f"on {soc.name}, a copy from {src.memory} to {dst.memory} delivers elements of at most "
            f"{widest} B, and {dst} is wider",
            "narrow it on the way, or go through GM",
            buffer=dst.name,
        )
    return soc.paths[name]


def atomic_into(soc: Soc, dst: Placed, name: str | None) -> Atomic | None:
    if name is None:
        return None
    require_memory("an atomic copy", dst, Memory.GM)
    if name_of(dst.dtype) not in soc.gm.atomic_dtypes:
        taken = ", ".join(soc.gm.atomic_dtypes)
        raise fault(
            Kind.UNSUPPORTED,
            f"{soc.name} has no atomic stores" + f" of {dst.dtype}, only of {taken}" * bool(taken),
            "store partial results in a workspace, and combine them after all cores have met",
        )
    return member(Atomic, name, "kind of atomic update")


def transfer(
    soc: Soc,
    name: str,
    effect: Effect,
    work: Work,
    label: str,
    l2: bool = True,
    atomic: Atomic | None = None,
) -> Instruction:
    """The effect is that of a plain store, even if the copy is atomic."""
    dst, src = effect.results[0], effect.sources[0]
    path = path_between(soc, dst, src)
    _require_owner(soc, dst, src)
    if atomic := atomic_into(soc, dst, atomic):
        effect = _updating(effect, _UPDATES[atomic])
    moved, cycles, miss_cycles, key = _price(soc, work, dst, src, l2)
    options = f" atomic={atomic}" * bool(atomic) + " l2=off" * (not l2)
    return Instruction(
        name,
        path.pipe,
        detail=f"{label or dst} from {src.name!r}, {work.bursts} x {work.burst_bytes} B{options}",
        count=work.instructions,
        issue_cycles=work.instructions * soc.scalar.issue_cycles,
        cycles=cycles,
        miss_cycles=miss_cycles,
        latency_cycles=path.latency_cycles,
        in_order=dst.memory in _FILLED_IN_ORDER and src.memory is Memory.L1,
        assumed=_ATOMIC_STORES if atomic else soc._if_assumed(key),
        transfer=moved,
        accesses=effect.accesses(str(atomic or "")),
        effect=effect,
    )


def crosses_cores(soc: Soc, dst: Memory, src: Memory) -> bool:
    """Whether a copy goes between a cube core and a vector core."""
    return (
        not soc.cores.coupled
        and Memory.UB in (dst, src)
        and not {dst, src} <= {Memory.UB, Memory.GM}
    )


def _require_owner(soc: Soc, dst: View, src: View) -> None:
    crosses = crosses_cores(soc, dst.memory, src.memory)
    if src._buffer.peer is not None or crosses != (dst._buffer.peer is not None):
        message = "only a copy between UB and the cube's memories reaches a peer, and only to write"
        raise fault(Kind.OPERAND, message, buffer=dst.name)


def _updating(store: Effect, update: Meaning) -> Effect:
    def compute(out: Array, *rest: Array) -> None:
        stored = np.empty(out.shape, out.dtype)
        store.compute(stored, *rest)
        update(out, stored, out=out)

    def spread(shadows: Sequence[Array], values: Sequence[Array]) -> None:
        stored = np.empty(shadows[0].shape, shadows[0].dtype)
        store.spread([stored, *shadows[1:]], values)
        mark(shadows[0], (shadows[0] | stored) != 0)

    return store._replace(compute=compute, spread=spread)


def _price(soc: Soc, work: Work, dst: View, src: View, l2: bool) -> _Price:
    path_name = f"{src.memory}_{dst.memory}"
    path, rules = soc.paths[path_name], soc.bursts
    nbytes = charged_bytes = work.bursts * work.burst_bytes
    bursts, factor, misaligned = work.bursts, 1.0, False
    sub_blocks = 0
    for outside in (view for view in (dst, src) if view.memory is Memory.GM):
        if work.elements:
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
        if pitches and not work.elements and burst_bytes < BLOCK_BYTES:
            sub_blocks = outside_bursts
        extra_bytes = rules.misaligned_extra_bytes * misaligned
        if not misaligned:
            burst_bytes = max(burst_bytes, rules.least_bytes)
        charged_bytes = round(outside_bursts * (burst_bytes * factor + extra_bytes))
    streaming = charged_bytes / (path.bytes_per_cycle * path.peak_share)
    own = f"paths.{path_name}"
    cycles, key = max(
        (work.instructions * path.min_cycles, f"{own}.min_cycles"),
        (streaming + bursts * path.burst_gap_cycles, f"{own}.bytes_per_cycle"),
        (bursts * path.burst_cycles * factor, f"{own}.burst_cycles"),
        (sub_blocks * rules.sub_block_cycles, "bursts.sub_block_cycles"),
        (work.elements * (path.element_cycles or 0), f"{own}.element_cycles"),
    )
    moved = Transfer(path_name, nbytes, charged_bytes, bursts, misaligned, l2)
    miss_cycles = bursts * path.miss_burst_cycles * factor
    return _Price(moved, math.ceil(cycles), math.ceil(miss_cycles), key)
