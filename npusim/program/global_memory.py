"""A launch's tensors in global memory: their values, and which bytes are undefined."""

from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array, as_dtype
from npusim.base.tensors import TensorSpec, Workspace, spec_of
from npusim.isa.instruction import GARBAGE_BYTE
from npusim.isa.views import Buffer, Footprint
from npusim.program.cells import bursts
from npusim.soc import BLOCK_BYTES

_LEAST_NOTED_BURST_BYTES = 128  # A list of shorter bursts would take more room than a shadow.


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


class Spills:
    """A tensor's spills in order, and for each 32 B block the origin of the last to reach it."""

    def __init__(self) -> None:
        self.in_order: list[Spill] = []
        self._last_by_block = np.zeros(0, np.int32)  # Counted from 1.

    def add(self, spill: Spill) -> None:
        self.in_order.append(spill)
        burst_bytes = spill.footprint.burst_bytes
        within = np.append(np.arange(0, burst_bytes, BLOCK_BYTES), burst_bytes - 1)
        blocks = np.add.outer(spill.offset + spill.footprint.offsets(), within) // BLOCK_BYTES
        if (last := blocks.max()) >= len(self._last_by_block):
            self._last_by_block = np.pad(self._last_by_block, (0, last + 1))
        self._last_by_block[blocks] = len(self.in_order)

    def origin_at(self, offset: int) -> Origin | None:
        block = offset // BLOCK_BYTES
        number = self._last_by_block[block] if block < len(self._last_by_block) else 0
        return self.in_order[number - 1].origin if number else None


class GlobalTensor:
    """Its values are unknown if it came as a TensorSpec, or once unknown data is stored in it."""

    def __init__(self, buffer: Buffer, given: Array | TensorSpec, tracks_undefined: bool) -> None:
        self.buffer = buffer
        self.given = given
        self.spec = spec_of(given)
        self.starts_undefined = isinstance(given, Workspace)
        self.known = self.starts_undefined or not isinstance(given, TensorSpec)
        self.written = False
        self.spills = Spills()
        self._tracks_undefined = tracks_undefined
        self._data: Array | None = None
        self._shadow: Array | None = None
        self._noted: dict[Footprint, list[int]] = {}  # Where defined bytes went, before any shadow.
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
    def is_scratch(self) -> bool:
        """Whether a launch may leave undefined bytes in it."""
        return self.starts_undefined and not isinstance(self.given, Output)

    @property
    def may_be_result(self) -> bool:
        return not self.is_scratch

    @property
    def may_be_undefined(self) -> bool:
        return self._shadow is not None or (self.starts_undefined and self._tracks_undefined)

    def define(self, offset: int, footprint: Footprint) -> None:
        """An output is seldom read, so a note of its stores mostly spares it a shadow."""
        is_long = footprint.burst_bytes >= _LEAST_NOTED_BURST_BYTES
        if self._shadow is None and is_long and isinstance(self.given, Output):
            self._noted.setdefault(footprint, []).append(offset)
        else:
            self.shadow_of(offset, footprint).fill(0)

    def is_covered(self) -> bool:
        """Whether the noted stores alone define every byte."""
        if not self._noted:
            return False
        shapes = np.repeat(np.arange(len(self._noted)), list(map(len, self._noted.values())))
        _, begins, ends = bursts(np.concatenate([*self._noted.values()]), shapes, [*self._noted])
        # With both sorted, a gap shows as a burst that begins after all the earlier ones end.
        begins, ends = np.append(begins, self.spec.nbytes), np.append(ends, 0)
        return bool((np.sort(begins) <= np.sort(ends)).all())

    def shadow(self) -> Array:
        if self._shadow is None:
            self._shadow = np.zeros(self.spec.nbytes, np.uint8)
            if self.starts_undefined and not self.is_covered():
                self._shadow.fill(0xFF)
                for footprint, offsets in self._noted.items():
                    for offset in offsets:
                        self.shadow_of(offset, footprint).fill(0)
            self._noted.clear()
        return self._shadow

    def shadow_of(self, offset: int, footprint: Footprint) -> Array:
        shape, strides = zip(*footprint.loops, (footprint.burst_bytes, 1), strict=True)
        return np.ndarray(shape, np.uint8, self.shadow(), offset, strides)
