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
            if not self.starts_undefined:
                self._data = self._data.copy()
        return self._data

    def resume(self, values: Array, undefined: Array) -> None:
        """Starts a Workspace from what an earlier launch left in it."""
        self.values()[...] = values
        if self._tracks_undefined:
            self.shadow()[...] = undefined

    def values(self) -> Array:
        return self.data().view(self.spec.dtype).reshape(self.spec.shape)

    @property
    def may_be_undefined(self) -> bool:
        return self._shadow is not None or (self.starts_undefined and self._tracks_undefined)

    def shadow(self) -> Array:
        if self._shadow is None:
            self._shadow = np.zeros(self.spec.nbytes, np.uint8)
            if self.starts_undefined:
                self._shadow.fill(0xFF)
        return self._shadow
