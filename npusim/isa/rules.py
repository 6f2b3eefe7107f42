"""Rules for operands that several instructions share."""

from npusim.base.dtypes import name_of
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.views import View, block_sets, broadcast_strides, footprint, restrided
from npusim.soc import BLOCK_BYTES, Memory, Soc


def require_dtype(soc: Soc, view: View) -> None:
    if name_of(view.dtype) in soc.lacks_dtypes:
        message = f"{soc.name} has no {view.dtype}"
        raise fault(Kind.UNSUPPORTED, message, "use another dtype or chip", buffer=view.name)


def require_memory(name: str, view: View, memory: Memory) -> None:
    if view.memory is not memory:
        message = f"{name} needs {view.name!r} in {memory}, but it is in {view.memory}"
        raise fault(Kind.OPERAND, message, f"copy it to a buffer in {memory}", buffer=view.name)


def require_aligned(view: View, align_bytes: int = BLOCK_BYTES) -> None:
    if skew := view.address % align_bytes:
        offset = view.address - view._buffer.address
        raise fault(
            Kind.ALIGNMENT,
            f"a view of {view.name!r} starts at byte offset {offset}, {skew} B into a "
            f"{align_bytes} B block of {view.memory}",
            f"start it at a multiple of {align_bytes // view.dtype.itemsize} elements",
            buffer=view.name,
        )


def require_same_dtype(name: str, *views: View) -> None:
    if len({view.dtype for view in views}) > 1:
        message = f"{name} needs one dtype, but got {' and '.join(map(str, views))}"
        raise fault(Kind.OPERAND, message, "convert with core.cast first")


def shape_mismatch(name: str, *views: View) -> KernelError:
    """Slices are cut at a tensor's end, so a short one there is most likely an overrun."""
    message = f"{name} needs equal shapes, but got {' and '.join(map(str, views))}"
    short = min(views, key=lambda view: view.size)
    end = short._buffer.address + short._buffer.nbytes
    if short.size < max(view.size for view in views) and (
        short.size == 0 or short.address + footprint(short).span_bytes == end
    ):
        fix = f"the view of {short.name!r} stops at its end; shorten the other operands to match"
        return fault(Kind.RANGE, message, fix, buffer=short.name)
    return fault(Kind.OPERAND, message, "slice or reshape them to one shape")


def stretched(name: str, source: View, like: View) -> View:
    """A source, broadcast to another operand's shape."""
    if source.shape == like.shape:
        return source
    strides = broadcast_strides(source, like.shape)
    if strides is None:
        raise shape_mismatch(name, like, source)
    return restrided(source, like.shape, strides)


def require_distinct_elements(name: str, dst: View) -> None:
    if any(n > 1 and stride == 0 for n, stride in zip(dst.shape, dst.strides, strict=True)):
        message = f"{name} would write elements of {dst.name!r} several times"
        raise fault(Kind.OVERLAP, message, "broadcast only sources", buffer=dst.name)


def overlap(a: View, b: View) -> bool:
    first, second = sorted((a, b), key=lambda view: view.address)
    if first.address + footprint(first).span_bytes <= second.address:
        return False
    a_blocks, _ = block_sets(a._buffer, a.address, footprint(a))
    b_blocks, _ = block_sets(b._buffer, b.address, footprint(b))
    return bool(a_blocks & b_blocks)


def illegal_overlap(name: str, dst: View, source: View, rule: str) -> KernelError:
    message = (
        f"the destination of {name}, {dst} at {dst.address:#x}, overlaps its source, "
        f"{source} at {source.address:#x}"
    )
    return fault(Kind.OVERLAP, message, f"{rule}; write to another buffer", buffer=dst.name)


def require_apart(name: str, dst: View, *sources: View) -> None:
    for source in sources:
        if overlap(dst, source):
            raise illegal_overlap(name, dst, source, f"{name} cannot work in place")
