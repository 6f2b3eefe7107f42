"""Tensors that stay on a device, and how a launch's tensors get their places."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec, Workspace, as_tensor, spec_of
from npusim.isa.views import Buffer
from npusim.program.global_memory import GlobalTensor
from npusim.program.recorder import Recorder
from npusim.runtime.card import Allocation, Card
from npusim.soc import Memory


class DeviceTensor:
    """A tensor in a device's main memory. `np.asarray` copies its values to the host."""

    def __init__(self, allocation: Allocation, shape: tuple[int, ...] | None = None) -> None:
        self._allocation = allocation
        spec = spec_of(allocation.content)
        self._spec = TensorSpec(spec.shape if shape is None else shape, spec.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec.shape

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return self._spec.ndim

    @property
    def size(self) -> int:
        return self._spec.size

    @property
    def nbytes(self) -> int:
        return self._spec.nbytes

    def reshape(self, *shape: Any) -> "DeviceTensor":
        """The same memory under another shape, given as to NumPy."""
        try:
            shaped = np.broadcast_to(np.uint8(0), self.size).reshape(*shape)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self!r}: {error}") from None
        return DeviceTensor(self._allocation, shaped.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if isinstance(content := self._content, TensorSpec):
            why = "nothing has written it" if isinstance(content, Workspace) else "it is for timing"
            raise InputError(f"{self!r} has no values: {why}")
        if copy is False:
            raise ValueError(f"{self!r} cannot be read without a copy")
        return np.array(content, dtype)

    def __repr__(self) -> str:
        return f"<DeviceTensor {self._spec} on {self._allocation.card.soc.name}>"

    @property
    def _content(self) -> Array | TensorSpec:
        content = self._allocation.content
        if isinstance(content, TensorSpec):
            return type(content)(self.shape, self.dtype)
        return content.reshape(self.shape)

    @property
    def _is_warm(self) -> bool:
        return self._allocation.card.is_warm(self._allocation.address, self.nbytes)

    def _take(self, written: GlobalTensor) -> None:
        """Takes over what a launch has left in it."""
        allocation = self._allocation
        allocation.content = written.values() if written.known else self._spec
        allocation.undefined = None
        if written.known and written.starts_undefined:
            is_tracked = written.may_be_undefined
            allocation.undefined = (
                written.shadow()[: self.nbytes] if is_tracked else np.zeros(self.nbytes, "u1")
            )


Given: TypeAlias = Array | TensorSpec | DeviceTensor


def as_given(value: Any, name: str, card: Card) -> Given:
    if not isinstance(value, DeviceTensor):
        return as_tensor(value, name)
    if value._allocation.card is not card:
        raise InputError(
            f"{name} is on another device; launch on that one, or pass np.asarray of the tensor"
        )
    return value


def content_of(given: Given) -> Array | TensorSpec:
    return given._content if isinstance(given, DeviceTensor) else given


def place(
    card: Card, recorder: Recorder, names: Iterable[str], given: Sequence[Given]
) -> dict[Buffer, GlobalTensor]:
    """A launch's view of its tensors. Those that are not on the card yet get new addresses."""
    card.require_room(each.nbytes for each in given if not isinstance(each, DeviceTensor))
    tensors = {}
    for name, each in zip(names, given, strict=True):
        kept = each._allocation if isinstance(each, DeviceTensor) else None
        address = kept.address if kept else card.allocate(each.nbytes)
        buffer, content = recorder.buffer(name, Memory.GM, address, each.nbytes), content_of(each)
        if kept and kept.undefined is not None and not isinstance(content, TensorSpec):
            scratch = Workspace(each.shape, each.dtype)
            tensors[buffer] = GlobalTensor(buffer, scratch, recorder.tracks_undefined)
            tensors[buffer].resume(content, kept.undefined)
        else:
            tensors[buffer] = GlobalTensor(buffer, content, recorder.tracks_undefined)
    return tensors


def result_of(tensor: GlobalTensor) -> Array | TensorSpec:
    """What a launch has left in a tensor."""
    return tensor.values() if tensor.known else TensorSpec(tensor.spec.shape, tensor.spec.dtype)
