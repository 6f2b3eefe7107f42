"""Lowers `copy`, `fixpipe`, `get` and `set`. The memories choose the instruction."""

from typing import Any

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.fixpipe import require_store
from npusim.isa.instruction import Caching, Instruction
from npusim.isa.machine import Filler, Operand, Scalar, TableLoad
from npusim.isa.opcodes import VECTOR_OPCODES, build
from npusim.isa.rules import require_same_dtype
from npusim.isa.transfers import atomic_into, path_between
from npusim.lang.lowering.bursts import as_bursts
from npusim.lang.lowering.lanewise import lanewise
from npusim.lang.lowering.matrices import as_matrix_copy, row_of
from npusim.lang.lowering.shapes import InPartsError, require_distinct_elements, shape_mismatch
from npusim.lang.tensor import Tensor
from npusim.soc import Memory, Soc


def copy(
    soc: Soc, dst: Tensor, src: Tensor, pads: bool, atomic: str | None, l2: bool
) -> Instruction | None:
    """With `pads`, the instruction takes the filler as a scalar."""
    if src.memory is Memory.L0C and src.dtype != dst.dtype:
        raise fault(Kind.OPERAND, f"copy cannot convert {src} to {dst}", "use core.fixpipe")
    if dst.memory in (Memory.BT, Memory.FB) and not (pads or atomic):
        path_between(soc, dst, src)
        to, source = (row_of(soc, "copy", each, dst.size) for each in (dst, src))
        return build(soc, TableLoad(to, source, dst.size), label=str(dst))
    require_same_dtype("copy", dst, src)
    if pads and (src.memory, dst.memory) != (Memory.GM, Memory.UB):
        raise fault(Kind.OPERAND, "pad applies only to a copy from GM to UB")
    if dst.memory is src.memory is Memory.UB and atomic is None:
        return lanewise(VECTOR_OPCODES["copy"], soc, dst, src)
    path, update = path_between(soc, dst, src), atomic_into(soc, dst, atomic)
    if not _has_elements("copy", dst, src):
        return None
    if {dst.memory, src.memory} <= {Memory.GM, Memory.UB}:
        filler = Filler.SCALAR if pads else Filler.UNDEFINED
        return build(soc, as_bursts(path, dst, src, filler, update, l2), label=str(dst))
    form = as_matrix_copy(soc, path, dst, src)
    return build(soc, form._replace(atomic=update, l2=l2), label=str(dst))


def fixpipe(
    soc: Soc,
    dst: Tensor,
    src: Tensor,
    relu: bool,
    atomic: str | None,
    l2: bool,
    unit_flag: int = 0,
    quantises: bool = False,
    scales: Tensor | None = None,
) -> Instruction | None:
    """With `quantises`, the instruction takes a quantisation word as a scalar."""
    require_store(soc, dst, src, quantises or scales is not None)
    path, update = path_between(soc, dst, src), atomic_into(soc, dst, atomic)
    if not _has_elements("fixpipe", dst, src):
        return None
    table = None if scales is None else row_of(soc, "fixpipe", scales, dst.shape[-1])
    try:
        form = as_matrix_copy(soc, path, dst, src)._replace(opcode="fixpipe")
    except InPartsError as call:
        raise call if scales is None else InPartsError((*to, scales) for to in call.parts) from None
    form = form._replace(relu=relu, atomic=update, l2=l2, unit_flag=unit_flag)
    return build(soc, form._replace(quantises=quantises, scales=table), label=str(dst))


def fixpipe_by_column(
    soc: Soc, dst: Tensor, src: Tensor, scales: Tensor, *options: Any
) -> Instruction | None:
    return fixpipe(soc, dst, src, *options, scales=scales)  # type: ignore[misc]


def _has_elements(name: str, dst: Tensor, src: Tensor) -> bool:
    if dst.shape != src.shape:
        raise shape_mismatch(name, dst, src)
    if dst.size:
        require_distinct_elements("copy", dst)
    return dst.size > 0


def scalar_access(soc: Soc, element: Tensor, opcode: str) -> Instruction | None:
    """A store is flushed at once."""
    caching = Caching.FLUSHES if opcode == "set" else Caching.KEEPS
    return build(soc, Scalar(opcode, Operand.at(element), caching))
