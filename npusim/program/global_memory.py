"""A launch's tensors in global memory: their values, and which bytes are undefined."""

from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array, as_dtype
from npusim.base.tensors import TensorSpec, Workspace, spec_of
from npusim.isa.instruction import GARBAGE_BYTE
from npusim.isa.views import Buffer, Footprint


class Output(Workspace):
    """An operator's result: it starts undefined, and the kernel must define all of it."""


class Origin(NamedTuple):
    """Where undefined bytes were first met."""

    site: int
    story: str


class Spill(NamedTuple):
    """A store that carried undefined bytes."""

    site: int
    core: str
    offset: int
    footprint: Footprint
    origin: Origin


class GlobalTensor:
    """Its values are unknown if it came as a TensorSpec, or once unknown data is stored in it."""

    def __init__(self, buffer: Buffer, given: Array | TensorSpec, tracks_undefined: bool) -> None:
        self.buffer = buffer
        self.given = given
        self.spec = spec_of(given)
        self.starts_undefined = isinstance(given, Workspace)
        self.known = self.starts_undefined or not isinstance(given, TensorSpec)
        self.written = False
        self.spills: list[Spill] = []
        self._tracks_undefined = tracks_undefined
        self._data: Array | None = None
        self._shadow: Array | None = None
        self._unshared: Array | None = None

    def data(self, writing: bool = False) -> Array:
        """The bytes. The caller's array is read where it lies, and copied before any write."""
        if self._data is None:
            if isinstance(self.given, TensorSpec):
                self._data = np.full(self.spec.nbytes, GARBAGE_BYTE, np.uint8)
            else:
                native = np.ascontiguousarray(self.given, as_dtype(self.given.dtype))
                self._data = native.reshape(-1).view(np.uint8)
        if writing and not self.written:
            self.written = True
            if not self.starts_undefined and self._unshared is None:
                self._data = self._data.copy()
        return self._data

    def share(self, storage: Array) -> None:
        """Moves the bytes to where another process reaches them too. It has room past the end."""
        if self.known:
            self._unshared = self.data()
            storage[: self.spec.nbytes] = self._unshared
            self._data = storage

    def allow_overrun(self) -> None:
        """Marks the room past the end as undefined, before an access goes there."""
        if self.known and self._tracks_undefined:
            shadow = self.shadow()
            if room_bytes := len(self.data()) - len(shadow):
                self._shadow = np.pad(shadow, (0, room_bytes), constant_values=0xFF)

    def end_sharing(self) -> None:
        """A change that no instruction made was written through a raw pointer."""
        if self._unshared is None:
            return
        nbytes, shared, before = self.spec.nbytes, self.data(), self._unshared
        if self._shadow is not None:
            self._shadow[nbytes:] = 0
        self.written = self.written or not np.array_equal(shared[:nbytes], before)
        self._data, self._unshared = shared[:nbytes].copy() if self.written else before, None

    def resume(self, values: Array, undefined: Array) -> None:
        """Starts a Workspace from what an earlier launch left in it."""
        self.values()[...] = values
        if self._tracks_undefined:
            self.shadow()[...] = undefined

    def values(self) -> Array:
        return self.data()[: self.spec.nbytes].view(self.spec.dtype).reshape(self.spec.shape)

    @property
    def may_be_undefined(self) -> bool:
        return self._shadow is not None or (self.starts_undefined and self._tracks_undefined)

    def shadow(self) -> Array:
        if self._shadow is None:
            self._shadow = np.zeros(self.spec.nbytes, np.uint8)
            if self.starts_undefined:
                self._shadow.fill(0xFF)
        return self._shadow
