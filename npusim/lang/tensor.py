"""A kernel's view of memory."""

import operator
from collections.abc import Iterable, Iterator
from functools import lru_cache
from numbers import Number
from types import EllipsisType
from typing import Any, NoReturn, SupportsIndex, TypeAlias

import numpy as np

from npusim.base.dtypes import DType, as_dtype, bits_of
from npusim.base.errors import InputError, fault
from npusim.base.findings import Kind
from npusim.base.tensors import as_shape
from npusim.isa.views import Buffer, Layout, View, broadcast_strides, layout_of
from npusim.lang.indexing import check_negative
from npusim.soc import Memory

Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
Shape: TypeAlias = int | Iterable[int]
_IN_ROWS = Memory.GM, Memory.UB  # The others hold fractals.


class Lease:
    """One use of a queue slot, from `alloc` to `free`, or of a buffer. All its views share it.

    Outside UB, `frame` is the padded shape that it was allocated with, which places the fractals.
    """

    __slots__ = ("first_row", "frame", "freed_at", "slot")

    def __init__(self, frame: Layout | None, slot: int = 0, first_row: int = 0) -> None:
        self.frame = frame
        self.slot = slot
        self.first_row = first_row
        self.freed_at: int | None = None


class Tensor(View):
    """A strided view of a buffer, with NumPy's rules. It holds no values: the core does."""

    __slots__ = ("_lease",)

    def __init__(
        self, buffer: Buffer, address: int, layout: Layout, lease: Lease | None = None
    ) -> None:
        # Repeats View's set-up, since a kernel makes several of these per instruction.
        self._buffer = buffer
        self._address = address
        self._layout = layout
        self._lease = lease

    def __len__(self) -> int:
        if not self.shape:
            raise fault(Kind.OPERAND, f"{self} has no axes, and so no length")
        return self.shape[0]

    def __getitem__(self, index: Index | tuple[Index, ...]) -> "Tensor":
        """Integers, slices, `...` and None. Slices stop at the end of an axis, as in NumPy."""
        layout = self._layout
        try:
            if type(index) is slice and index.step is None and layout.shape:
                start, stop, _ = index.indices(layout.shape[0])
                if (index.start or 0) < 0 or (index.stop or 0) < 0:
                    check_negative(self, (index,))
                if stop - start == layout.shape[0]:
                    return self
                offset, layout = start * layout.strides[0], _with_length(layout, stop - start)
            elif type(index) is int and layout.shape and 0 <= index < layout.shape[0]:
                offset, layout = index * layout.strides[0], _without_first_axis(layout)
            else:
                offset, layout = self._select(index if type(index) is tuple else (index,))
        except (TypeError, ValueError):
            fix = "index with integers and slices; gather takes a list of positions"
            raise fault(Kind.OPERAND, f"cannot index {self} with {index!r}", fix) from None
        return Tensor(self._buffer, self._address + offset, layout, self._lease)

    def __setitem__(self, index: object, value: object) -> None:
        fix = "use core.copy, core.duplicate or core.set"
        raise fault(Kind.OPERAND, f"only an instruction can write to {self.name!r}", fix)

    def _holds_no_values(self, *_: object, **__: object) -> NoReturn:
        fix = "read an element with core.get, compute with core.add and its like, or use core.peek"
        raise fault(Kind.OPERAND, f"{self} is a view of memory, and holds no values", fix)

    def __eq__(self, other: object) -> bool:
        return self._holds_no_values() if isinstance(other, Number) else self is other

    __hash__ = View.__hash__
    __bool__ = __float__ = __int__ = __array__ = __neg__ = _holds_no_values
    __lt__ = __le__ = __gt__ = __ge__ = __truediv__ = __rtruediv__ = _holds_no_values
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _holds_no_values

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    def _select(self, indices: tuple[object, ...]) -> tuple[int, Layout]:
        old = self._layout
        named = len([index for index in indices if index is not None and index is not Ellipsis])
        if named > len(old.shape):
            raise fault(Kind.RANGE, f"{self} has {self.ndim} axes, but got {named} indices")
        check_negative(self, indices)
        offset, axis = 0, 0
        shape: list[int] = []
        strides: list[int] = []
        for index in indices:
            if type(index) is slice:
                start, stop, step = index.indices(old.shape[axis])
                if step < 0:
                    raise fault(Kind.OPERAND, f"no instruction walks {self.name!r} backwards")
                if step > 1 and self.memory not in _IN_ROWS:
                    raise fault(Kind.OPERAND, f"no instruction steps inside the fractals of {self}")
                offset += start * old.strides[axis]
                shape.append(len(range(start, stop, step)))
                strides.append(old.strides[axis] * step)
                axis += 1
            elif index is None:
                shape.append(1)
                strides.append(0)
            elif index is Ellipsis:
                skipped, named = len(old.shape) - named, len(old.shape)
                shape += old.shape[axis : axis + skipped]
                strides += old.strides[axis : axis + skipped]
                axis += skipped
            else:
                offset += self._position(index, old.shape[axis]) * old.strides[axis]
                axis += 1
        rest = slice(axis, None)
        return offset, layout_of(
            (*shape, *old.shape[rest]), (*strides, *old.strides[rest]), old.dtype
        )

    def _position(self, index: Any, length: int) -> int:
        position = operator.index(index)
        if not -length <= position < length:
            message = f"index {position} is outside {self}"
            fix = f"the last index is {length - 1}" if length else ""
            raise fault(Kind.RANGE, message, fix, buffer=self.name, elements=(position, position))
        return position % length

    def _element(self, index: Index | tuple[Index, ...]) -> "Tensor":
        """One element: by an index for each axis, or by its place in row-major order."""
        if isinstance(index, SupportsIndex) and self.ndim != 1:
            check_negative(self, (index,))
            place = self._position(index, self.size)
            index = tuple(map(int, np.unravel_index(place, self.shape)))
        element = self[index]
        if element.shape:
            raise fault(Kind.OPERAND, f"{index!r} does not name one element of {self}")
        return element

    def _as(self, layout: Layout) -> "Tensor":
        return Tensor(self._buffer, self._address, layout, self._lease)

    def reshape(self, *shape: Shape) -> "Tensor":
        """The same elements in another shape. It is an error if that would take a copy."""
        try:
            dims = shape[0] if len(shape) == 1 and isinstance(shape[0], Iterable) else shape
            layout = _reshaped(self._layout, tuple(map(operator.index, dims)))  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            message = f"cannot view {self}, with strides of {self.strides} B, as {shape}: {error}"
            fix = "rows are padded to 32 B: allocate whole blocks, and slice after the reshape"
            raise fault(Kind.OPERAND, message, fix, buffer=self.name) from None
        if self.memory not in _IN_ROWS and layout.shape[-1:] != self.shape[-1:]:
            message = f"{self} lies in fractals, so a reshape must keep the length of its rows"
            raise fault(Kind.OPERAND, message, buffer=self.name)
        return self._as(layout)

    def view(self, dtype: object) -> "Tensor":
        """The same bytes as another dtype. Another width changes the last axis."""
        old, new = self._layout, kernel_dtype(dtype)
        shape, strides, old_size = old.shape, old.strides, old.dtype.itemsize
        if new.itemsize == old_size:
            return self._as(layout_of(shape, strides, new))
        shape, strides = shape or (1,), strides or (old_size,)
        length, remainder = divmod(shape[-1] * old_size, new.itemsize)
        steps = [step for n, step in zip(shape[:-1], strides, strict=False) if n > 1]
        if remainder or (shape[-1] > 1 and strides[-1] != old_size):
            message = f"the rows of {self} are not contiguous runs of whole {new} elements"
            raise fault(Kind.OPERAND, message, buffer=self.name)
        if any(offset % new.itemsize for offset in (self._address, *steps)):
            message = f"as {new}, the rows of {self} must start on {new.itemsize} B"
            raise fault(Kind.ALIGNMENT, message, buffer=self.name)
        return self._as(layout_of((*shape[:-1], length), (*strides[:-1], new.itemsize), new))

    def broadcast_to(self, shape: Shape) -> "Tensor":
        dims = kernel_shape(shape)
        strides = broadcast_strides(self, dims)
        if strides is None:
            raise fault(Kind.OPERAND, f"cannot broadcast {self} to {dims}", buffer=self.name)
        return self._as(layout_of(dims, strides, self.dtype))

    def swapaxes(self, first: int, second: int) -> "Tensor":
        ndim = self.ndim
        first, second = self._position(first, ndim), self._position(second, ndim)
        return self._as(_swapped(self._layout, first, second))

    @property
    def T(self) -> "Tensor":  # noqa: N802
        """The axes reversed, for the copies that can transpose."""
        return self._as(layout_of(self.shape[::-1], self.strides[::-1], self.dtype))


@lru_cache(maxsize=1 << 14)
def _with_length(layout: Layout, length: int) -> Layout:
    return layout_of((max(length, 0), *layout.shape[1:]), layout.strides, layout.dtype)


@lru_cache(maxsize=1 << 14)
def _without_first_axis(layout: Layout) -> Layout:
    return layout_of(layout.shape[1:], layout.strides[1:], layout.dtype)


@lru_cache(maxsize=1 << 14)
def _reshaped(layout: Layout, shape: tuple[int, ...]) -> Layout:
    # NumPy works out the strides. The stand-in's memory is never touched.
    one = np.zeros(1, bits_of(layout.dtype))
    stand_in = np.lib.stride_tricks.as_strided(one, layout.shape, layout.strides, writeable=False)
    result = stand_in.reshape(shape, copy=False)
    return layout_of(result.shape, result.strides, layout.dtype)


@lru_cache(maxsize=1 << 14)
def _swapped(layout: Layout, first: int, second: int) -> Layout:
    shape, strides = list(layout.shape), list(layout.strides)
    for each in (shape, strides):
        each[first], each[second] = each[second], each[first]
    return layout_of(tuple(shape), tuple(strides), layout.dtype)


def kernel_dtype(dtype: object) -> DType:
    try:
        return as_dtype(dtype)
    except InputError as error:
        raise fault(Kind.OPERAND, str(error)) from None


def kernel_shape(shape: Shape) -> tuple[int, ...]:
    try:
        return as_shape(shape)
    except InputError as error:
        raise fault(Kind.OPERAND, str(error)) from None
