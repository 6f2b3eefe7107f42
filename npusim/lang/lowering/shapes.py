"""Rules for the shapes of a call's operands."""

from collections.abc import Iterable

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.rules import require_aligned
from npusim.isa.views import View, broadcast_strides, footprint, restrided, runs
from npusim.lang.tensor import Tensor


class InPartsError(Exception):
    """The call has no one form. It is to be made again on each of these sets of operands."""

    def __init__(self, parts: Iterable[Iterable[Tensor]]) -> None:
        self.parts = [tuple(part) for part in parts]


def shape_mismatch(name: str, *views: View) -> KernelError:
    """Slices are cut at the end of an axis, so a short one there is most likely an overrun."""
    message = f"{name} needs equal shapes, but got {' and '.join(map(str, views))}"
    short, long = min(views, key=lambda view: view.size), max(views, key=lambda view: view.size)
    if short.size < long.size and (short.size == 0 or _reaches_an_end(short, long)):
        fix = f"the view of {short.name!r} stops at its end; shorten the other operands to match"
        return fault(Kind.RANGE, message, fix, buffer=short.name)
    return fault(Kind.OPERAND, message, "slice or reshape them to one shape")


def _reaches_an_end(short: View, long: View) -> bool:
    """Whether one more step on an axis that is too short leaves the buffer, or its row."""
    offset, nbytes = short.address - short._buffer.address, short._buffer.nbytes
    if short.ndim != long.ndim:
        return offset + footprint(short).span_bytes == nbytes
    for axis, (length, stride) in enumerate(zip(short.shape, short.strides, strict=True)):
        enclosing = min((other for other in short.strides if other > stride), default=nbytes)
        if length < long.shape[axis] and offset % enclosing + length * stride >= enclosing:
            return True
    return False


def stretched(name: str, source: View, like: View) -> View:
    """A source, broadcast to another operand's shape."""
    if source.shape == like.shape:
        return source
    strides = broadcast_strides(source, like.shape)
    if strides is None:
        raise shape_mismatch(name, like, source)
    return restrided(source, like.shape, strides)


def require_distinct_elements(name: str, dst: View, first_axis: int = 0) -> None:
    axes = zip(dst.shape[first_axis:], dst.strides[first_axis:], strict=True)
    if any(length > 1 and stride == 0 for length, stride in axes):
        message = f"{name} would write elements of {dst.name!r} several times"
        raise fault(Kind.OVERLAP, message, "broadcast only sources", buffer=dst.name)


def require_contiguous(name: str, view: View) -> None:
    require_aligned(Operand.at(view))
    if runs(view)[0]:
        message = f"{name} needs {view} to be contiguous, but its strides are {view.strides} B"
        raise fault(Kind.OPERAND, message, "pass a flat buffer", buffer=view.name)
