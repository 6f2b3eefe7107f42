"""Lowers `copy`, `fixpipe`, `get` and `set`. The memories choose the instruction."""

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Caching, Instruction
from npusim.isa.machine import Filler, Operand, Scalar
from npusim.isa.matrix_copies import require_store
from npusim.isa.opcodes import VECTOR_OPCODES, build
from npusim.isa.rules import require_same_dtype
from npusim.isa.transfers import atomic_into, path_between
from npusim.lang.lowering.bursts import as_bursts
from npusim.lang.lowering.lanewise import lanewise
from npusim.lang.lowering.matrices import as_matrix_copy
from npusim.lang.lowering.shapes import require_distinct_elements, shape_mismatch
from npusim.lang.tensor import Tensor
from npusim.soc import Memory, Soc


def copy(
    soc: Soc, dst: Tensor, src: Tensor, pads: bool, atomic: str | None, l2: bool
) -> Instruction | None:
    """With `pads`, the instruction takes the filler as a scalar."""
    if src.memory is Memory.L0C and src.dtype != dst.dtype:
        raise fault(Kind.OPERAND, f"copy cannot convert {src} to {dst}", "use core.fixpipe")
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
    soc: Soc, dst: Tensor, src: Tensor, relu: bool, atomic: str | None, l2: bool
) -> Instruction | None:
    require_store(soc, dst, src)
    path, update = path_between(soc, dst, src), atomic_into(soc, dst, atomic)
    if not _has_elements("fixpipe", dst, src):
        return None
    form = as_matrix_copy(soc, path, dst, src)._replace(opcode="fixpipe")
    return build(soc, form._replace(relu=relu, atomic=update, l2=l2), label=str(dst))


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
