"""Rules for operands and fields that several instructions share."""

from collections.abc import Sequence
from typing import TypeAlias

from npusim.base.dtypes import name_of
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.views import Axis, View, block_sets, footprint, layout_of
from npusim.soc import BLOCK_BYTES, Memory, Soc

Placed: TypeAlias = Operand | View


def require_range(name: str, field: str, value: int, largest: int) -> None:
    if not 0 <= value <= largest:
        message = f"the {field} of {name} is {value:,}, but its field holds 0 to {largest:,}"
        raise fault(Kind.RANGE, message, "split the call" if value > 0 else "")


def window(
    soc: Soc, operand: Operand, address: int, shape: Sequence[int], strides: Sequence[int]
) -> View:
    """The elements that an instruction touches. Bounds in GM wait for each use's own address."""
    for length, stride in zip(shape, strides, strict=True):
        if length < 0 or (stride < 0 and length > 1):
            what = f"count of {length:,}" if length < 0 else f"stride of {stride:,} B"
            message = f"this goes through {operand.name!r} with a {what}"
            raise fault(Kind.RANGE, message, "the chip only steps forwards", buffer=operand.name)
    view = View(operand.buffer, address, layout_of(tuple(shape), tuple(strides), operand.dtype))
    memory = operand.buffer.memory
    if memory is not Memory.GM:
        end, capacity = address + footprint(view).span_bytes, soc.memories[memory].bytes
        if address < 0 or end > capacity:
            raise fault(
                Kind.RANGE,
                f"this touches bytes {address:,} to {end - 1:,} of {memory} through "
                f"{operand.name!r}, but {memory} has {capacity:,} B",
                "check the offset, the count and the strides",
                buffer=operand.name,
            )
    return view


def along(soc: Soc, operand: Operand, axes: Sequence[Axis], position: int) -> View:
    """The window that loops over several operands make in one of them."""
    shape, strides = [axis.length for axis in axes], [axis.strides[position] for axis in axes]
    return window(soc, operand, operand.address, shape, strides)


def require_dtype(soc: Soc, operand: Placed) -> None:
    if name_of(operand.dtype) in soc.lacks_dtypes:
        message = f"{soc.name} has no {operand.dtype}"
        raise fault(Kind.UNSUPPORTED, message, "use another dtype or chip", buffer=operand.name)


def require_memory(name: str, operand: Placed, memory: Memory) -> None:
    if operand.memory is not memory:
        message = f"{name} needs {operand.name!r} in {memory}, but it is in {operand.memory}"
        raise fault(Kind.OPERAND, message, f"copy it to a buffer in {memory}", buffer=operand.name)


def require_aligned(operand: Operand, align_bytes: int = BLOCK_BYTES) -> None:
    if skew := operand.address % align_bytes:
        offset = operand.address - operand.buffer.address
        raise fault(
            Kind.ALIGNMENT,
            f"a view of {operand.name!r} starts at byte offset {offset}, {skew} B into a "
            f"{align_bytes} B block of {operand.memory}",
            f"start it at a multiple of {align_bytes // operand.dtype.itemsize} elements",
            buffer=operand.name,
        )


def require_same_dtype(name: str, *operands: Placed) -> None:
    if len({operand.dtype for operand in operands}) > 1:
        message = f"{name} needs one dtype, but got {' and '.join(map(str, operands))}"
        raise fault(Kind.OPERAND, message, "convert with a cast first")


def require_indices(name: str, operand: Placed, what: str) -> None:
    if name_of(operand.dtype) not in ("uint32", "int32"):
        raise fault(Kind.OPERAND, f"{name} takes uint32 {what}, not {operand}", buffer=operand.name)


def overlap(a: View, b: View) -> bool:
    first, second = sorted((a, b), key=lambda view: view.address)
    if first.address + footprint(first).span_bytes <= second.address:
        return False
    a_blocks, _ = block_sets(a._buffer, a.address, footprint(a))
    b_blocks, _ = block_sets(b._buffer, b.address, footprint(b))
    return bool(a_blocks & b_blocks)


def illegal_overlap(name: str, dst: Placed, source: Placed, rule: str) -> KernelError:
    message = (
        f"the destination of {name}, {dst} at {dst.address:#x}, overlaps its source, "
        f"{source} at {source.address:#x}"
    )
    return fault(Kind.OVERLAP, message, f"{rule}; write to another buffer", buffer=dst.name)


def require_apart(name: str, dst: View, *sources: View) -> None:
    for source in sources:
        if overlap(dst, source):
            raise illegal_overlap(name, dst, source, f"{name} cannot work in place")
