"""Lowers the vector calls whose result has another shape: reductions and shuffles."""

import math
from collections.abc import Sequence

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Instruction
from npusim.isa.machine import MAX_REPEATS, Operand, Switch, Vector
from npusim.isa.opcodes import VECTOR_OPCODES, build
from npusim.isa.reductions import IndexedReduction, Reduction
from npusim.isa.rules import require_apart
from npusim.isa.shuffles import pattern_of
from npusim.isa.transposes import tile_shape
from npusim.isa.views import Axis, View, axes_of, ceil_div, dense, merged, restrided, runs
from npusim.lang.lowering.repeats import Packed, Repeats
from npusim.lang.lowering.shapes import (
    require_contiguous,
    require_distinct_elements,
    shape_mismatch,
)
from npusim.lang.tensor import Tensor
from npusim.soc import BLOCK_BYTES, Soc


def reduction(opcode: Reduction, soc: Soc, dst: Tensor, src: Tensor) -> Instruction | None:
    """One result for each group of a row: each repeat, block or pair, or else the whole row."""
    opcode.require_operands(soc, (dst, src))
    if src.size == 0:
        return None
    label, has_index = str(dst), isinstance(opcode, IndexedReduction)
    dst, src = (
        _values_of_pairs(opcode.name, dst) if has_index else dst,
        src if src.ndim else src[None],
    )
    width, group, lanes = src.shape[-1], opcode.group_lanes(src.dtype), opcode.lanes((dst, src))
    is_total = opcode.group == "row" and width > lanes
    results = 1 if is_total else ceil_div(width, group)
    if dst.size != (needed := src.size // width * results):
        message = f"{opcode.name} of {src} has {needed} results, but the destination is {dst}"
        raise fault(Kind.OPERAND, message, "slice the destination", buffer=dst.name)
    require_distinct_elements(opcode.name, dst)
    if group < lanes and dst.ndim and dst.shape[-1] > 1 and dst.strides[-1] != dst.dtype.itemsize:
        message = f"{opcode.name} packs its results, but {dst} is not contiguous"
        raise fault(Kind.OPERAND, message, buffer=dst.name)
    dst, src = _row_for_row(opcode.name, dst, src, results, group)
    step = dst.strides[-1] if dst.shape[-1] > 1 or group < lanes else 0
    rows = axes_of(dst[..., 0], src[..., 0])
    if not step and not is_total:
        step = next(
            (axis.strides[0] for axis in reversed(rows) if axis.length > 1), dst.dtype.itemsize
        )
    step = dst.dtype.itemsize if group < lanes else step
    loops, run = _joined_rows(opcode.name, src, rows, group if not is_total else 0, step)
    packed = Packed(
        0,
        lambda count: ceil_div(count, group) * step,
        joins_blocks=opcode.group == "block"
        or (group < lanes and run * src.dtype.itemsize == BLOCK_BYTES),
        has_stride=not is_total,
    )
    # The results of a repeat of pairs take four blocks, which could reach past the destination.
    options = (Switch.MASKED_STORE,) * (opcode.group == "pair")
    forms = Repeats(opcode, (dst, src), loops, run, packed, counts=False).forms(options)
    if is_total:
        (form,) = forms
        forms = [
            form._replace(operands=(form.operands[0]._replace(repeat_stride=0), form.operands[1]))
        ]
    return build(soc, *map(_counting_pairs, forms) if has_index else forms, label=label)


def _values_of_pairs(name: str, dst: Tensor) -> Tensor:
    size = dst.dtype.itemsize
    outer = zip(dst.shape[:-1], dst.strides, strict=False)
    if (
        not dst.ndim
        or dst.shape[-1] % 2
        or dst.strides[-1] != size
        or any(n > 1 and step % (2 * size) for n, step in outer)
    ):
        message = f"{name} writes a value and an index side by side, which do not fit {dst}"
        raise fault(Kind.OPERAND, message, "give it a last axis of 2", buffer=dst.name)
    return dst.reshape(*dst.shape[:-1], -1, 2)[..., 0]


def _counting_pairs(form: Vector) -> Vector:
    dst, src = form.operands
    return form._replace(operands=(dst._replace(repeat_stride=ceil_div(dst.repeat_stride, 2)), src))


def _row_for_row(
    name: str, dst: Tensor, src: Tensor, results: int, group: int
) -> tuple[Tensor, Tensor]:
    """The two with the same leading axes."""
    width = src.shape[-1]
    try:
        return dst.reshape(*src.shape[:-1], results), src
    except KernelError:
        if results == 1:
            return dst[..., None], src.reshape(*dst.shape, width)
        if width % group:
            raise
        return dst, src.reshape(*dst.shape[:-1], -1)


def _joined_rows(
    name: str, src: View, rows: Sequence[Axis], group: int, group_bytes: int
) -> tuple[list[Axis], int]:
    """Loops and a run. Rows of whole groups, whose results follow on too, make one run."""
    width, size = src.shape[-1], src.dtype.itemsize
    if width > 1 and src.strides[-1] != size:
        message = f"{name} needs contiguous rows, but {src} has strides of {src.strides} B"
        raise fault(Kind.ALIGNMENT, message, "rearrange with gather or transpose", buffer=src.name)
    if group and width % group == 0:
        *loops, groups = merged([*rows, Axis(width // group, (group_bytes, group * size))])
        return loops, groups.length * group
    return list(merged([*rows, Axis(1, (-1, -1))])[:-1]), width


def gather_mask(soc: Soc, dst: View, src: Tensor, pattern: int) -> Instruction | None:
    opcode = VECTOR_OPCODES["gather_mask"]
    opcode.require_operands(soc, (dst, src))
    first, period = pattern_of(pattern)
    if src.size == 0:
        return None
    src = src if src.ndim else src[None]
    kept = *src.shape[:-1], len(range(first, src.shape[-1], period))
    if dst.size != math.prod(kept):
        message = (
            f"gather_mask keeps {math.prod(kept)} elements of {src}, but the destination is {dst}"
        )
        raise fault(Kind.OPERAND, message, "slice the destination", buffer=dst.name)
    if dst.size == 0:
        return None
    require_contiguous("gather_mask", dst)
    size = dst.dtype.itemsize
    rows = axes_of(restrided(dst, kept[:-1], dense(kept, dst.dtype).strides[:-1]), src[..., 0])
    loops, run = _joined_rows("gather_mask", src, rows, period, size)
    packed = Packed(0, lambda count: len(range(first, count, period)) * size, True, True)
    return build(
        soc, *Repeats(opcode, (dst, src), loops, run, packed).forms((pattern,)), label=str(dst)
    )


def brcb(soc: Soc, dst: View, src: View) -> Instruction | None:
    opcode, size = VECTOR_OPCODES["brcb"], dst.dtype.itemsize
    opcode.require_operands(soc, (dst, src))
    lanes = BLOCK_BYTES // size
    if dst.size != src.size * lanes or (dst.ndim > 1 and dst.shape[-1] % lanes):
        message = f"brcb fills a block with each element of {src}, but the destination is {dst}"
        raise fault(Kind.OPERAND, message, f"give it the shape ({src.size}, {lanes})")
    if dst.size == 0:
        return None
    require_contiguous("brcb", src)
    require_distinct_elements("brcb", dst)
    require_apart("brcb", dst, src)
    in_order, run = runs(dst, restrided(src, dst.shape, dense(dst.shape, dst.dtype).strides))
    loops = [Axis(length, (step, src_step // lanes)) for length, (step, src_step) in in_order]
    packed = Packed(1, lambda count: count // lanes * size, True, run == opcode.lanes((dst,)))
    return build(
        soc, *Repeats(opcode, (dst, src), loops, run, packed, counts=False).forms(), label=str(dst)
    )


def gather(soc: Soc, dst: View, src: View, offsets: View) -> Instruction | None:
    opcode = VECTOR_OPCODES["gather"]
    opcode.require_operands(soc, (dst, src, offsets))
    if dst.shape != offsets.shape:
        raise shape_mismatch("gather", dst, offsets)
    if dst.size == 0:
        return None
    require_contiguous("gather", src)
    require_distinct_elements("gather", dst)
    both, run = runs(dst, offsets)
    loops = [Axis(length, (step, 0, offsets_step)) for length, (step, offsets_step) in both]
    table = Packed(1, lambda _: 0, joins_blocks=True, has_stride=True)
    return build(
        soc,
        *Repeats(opcode, (dst, src, offsets), loops, run, table).forms((src.size,)),
        label=str(dst),
    )


def transpose(soc: Soc, dst: View, src: View) -> Instruction | None:
    VECTOR_OPCODES["transpose"].require_operands(soc, (dst, src))
    (height, width), size = tile_shape(dst.dtype), dst.dtype.itemsize
    if src.ndim < 2 or dst.shape != (*src.shape[:-2], src.shape[-1], src.shape[-2]):
        message = f"transpose swaps the last two axes of {src}, but the destination is {dst}"
        raise fault(Kind.OPERAND, message)
    if dst.size == 0:
        return None
    *batch, rows, columns = src.shape
    if rows % height or columns % width:
        message = f"transpose works in tiles of {height} x {width}, which do not cover {src}"
        raise fault(Kind.ALIGNMENT, message, "pad it to whole tiles", buffer=src.name)
    require_distinct_elements("transpose", dst)
    for view in (dst, src):
        if view.strides[-1] != size:
            raise fault(
                Kind.OPERAND, f"transpose needs contiguous rows in {view}", buffer=view.name
            )
        if any(
            n > 1 and step % BLOCK_BYTES
            for n, step in zip(view.shape[:-1], view.strides, strict=False)
        ):
            message = f"transpose needs the rows of {view} to start on {BLOCK_BYTES} B"
            raise fault(Kind.ALIGNMENT, message, "pad them, as core.buffer does", buffer=view.name)
    pitches = dst.strides[-2], src.strides[-2]
    down = Axis(rows // height, (height * size, height * pitches[1]))
    across = Axis(columns // width, (width * pitches[0], width * size))
    shorter, longer = sorted((down, across))
    operands = tuple(
        Operand(view._buffer, view.address, view.dtype, pitch // BLOCK_BYTES, step // BLOCK_BYTES)
        for view, pitch, step in zip((dst, src), pitches, longer.strides, strict=True)
    )
    loops = *map(Axis, batch, zip(dst.strides, src.strides, strict=True)), shorter
    pieces = ceil_div(longer.length, MAX_REPEATS)
    return build(
        soc,
        Vector("transpose", operands, longer.length, loops=loops, pieces=pieces),
        label=str(dst),
    )
