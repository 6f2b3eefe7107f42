"""Register opcodes that load from UB and store to it."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.registers.steps import MASK, REGISTER_BYTES, Form, Register, RegisterOpcode, Unit
from npusim.soc import BLOCK_BYTES


class Distribution(NamedTuple):
    """Element `i` of the registers is element `i * times // each % period` of UB.

    Elements have `size` bytes. With a `gap`, only the first of so many is filled. With two
    `registers`, the second takes the element after the first one's.
    """

    size: int = 1
    times: int = 1
    each: int = 1
    period: int = 2 * REGISTER_BYTES
    gap: int = 1
    registers: int = 1


def _sized(name: str, *bits: int, **shape: int) -> dict[str, Distribution]:
    return {f"{name}_B{each}": Distribution(each // 8, **shape) for each in bits}


# By the vendor's names, less their prefix.
LOADS = {
    "NORM": Distribution(),
    **_sized("BRC", 8, 16, 32, period=1),
    **_sized("US", 8, 16, each=2),
    **_sized("DS", 8, 16, times=2),
    **_sized("UNPACK", 8, 16, 32, each=2, gap=2),
    **_sized("UNPACK4", 8, each=4, gap=4),
    "BLK": Distribution(period=BLOCK_BYTES),
    **_sized("E2B", 16, each=16),
    **_sized("E2B", 32, each=8),
    **_sized("DINTLV", 8, 16, 32, times=2, registers=2),
}
STORES = {
    "NORM": Distribution(),
    **_sized("NORM", 8, 16, 32),
    **{f"FIRST_ELEMENT_B{8 * n}": Distribution(n, gap=REGISTER_BYTES // n) for n in (1, 2, 4)},
    **{f"PACK_B{2 * bits}": LOADS[f"UNPACK_B{bits}"] for bits in (8, 16, 32)},
    "PACK4_B32": LOADS["UNPACK4_B8"],
    **{f"INTLV_B{bits}": LOADS[f"DINTLV_B{bits}"] for bits in (8, 16, 32)},
}


class Reach(NamedTuple):
    """Byte `places[i]` of the registers, laid end to end, is `offsets[..., i]` past the address.

    Only the bytes that are `enabled` move.
    """

    offsets: Array
    places: Array
    enabled: Array


@dataclass(frozen=True, eq=False)
class Moving(RegisterOpcode):
    """A load has registers as its results, and a store as its first sources.

    Any indices come next, and any mask last.
    """

    stores: bool = False
    is_indexed: bool = False

    @property
    def unit(self) -> Unit:
        return Unit.STORE if self.stores else Unit.LOAD

    def data(self, form: Form) -> tuple[Register, ...]:
        if not self.stores:
            return form.results
        return form.sources[: len(form.sources) - self.is_indexed - (form.sources[-1] == MASK)]

    def align_bytes(self, form: Form) -> int:
        return BLOCK_BYTES

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        """The controls have a row for each step."""
        raise NotImplementedError

    def needed(self, wanted: int, enabled: int) -> int:
        return enabled


def _by_lane(mask: Array, places: Array, lane_bytes: int, kind: Register) -> Array:
    return mask[:, places // lane_bytes * lane_bytes // kind.parts]


@cache
def _spread_out(shape: Distribution, parts: int) -> tuple[Array, Array]:
    places = np.arange(shape.registers * parts * REGISTER_BYTES)
    register, within = np.divmod(places, parts * REGISTER_BYTES)
    element, byte = np.divmod(within, shape.size)
    offsets = (element * shape.times // shape.each % shape.period + register) * shape.size + byte
    return offsets[element % shape.gap == 0], places[element % shape.gap == 0]


@dataclass(frozen=True, eq=False)
class Aligned(Moving):
    """The first option is the distribution. A store that ignores its mask is given none."""

    def _shape(self, form: Form) -> Distribution:
        return (STORES if self.stores else LOADS)[form.options[0]]

    def align_bytes(self, form: Form) -> int:
        return min(BLOCK_BYTES, int(_spread_out(self._shape(form), 1)[0].max()) + 1)

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        kind, shape = self.data(form)[0], self._shape(form)
        offsets, places = _spread_out(shape, kind.parts)
        if not controls:
            return Reach(offsets, places, np.ones(len(places), np.bool_))
        is_plain = form.options[0] == "NORM"
        lane_bytes = kind.dtype.itemsize if is_plain else shape.size * shape.gap
        return Reach(offsets, places, _by_lane(controls[0], places, lane_bytes, kind))


@dataclass(frozen=True, eq=False)
class Unaligned(Moving):
    """The first `count` bytes of a register, at a multiple of the option `size`."""

    def align_bytes(self, form: Form) -> int:
        return form.number("size") or 1

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        places = np.arange(count)
        return Reach(places, places, np.ones(count, np.bool_))


@dataclass(frozen=True, eq=False)
class Appending(Moving):
    """Stores the bytes that `squeeze` filled, after those that earlier such steps stored."""

    def align_bytes(self, form: Form) -> int:
        return 1

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        places = np.arange(REGISTER_BYTES)
        return Reach(places, places, controls[0])


@dataclass(frozen=True, eq=False)
class Strided(Moving):
    """Blocks, `count` apart. A load takes the whole of each block that has an active lane."""

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        (kind,), places = self.data(form), np.arange(REGISTER_BYTES)
        enabled = _by_lane(controls[0], places, kind.dtype.itemsize, kind)
        if not self.stores:
            blocks = enabled.reshape(len(enabled), -1, BLOCK_BYTES)
            enabled = np.repeat(blocks.any(axis=2), BLOCK_BYTES, axis=1)
        block, byte = np.divmod(places, BLOCK_BYTES)
        return Reach(block * count * BLOCK_BYTES + byte, places, enabled)


@dataclass(frozen=True, eq=False)
class Indexed(Moving):
    """Elements of `count` bytes, by index. Those of one byte take the low half of a lane."""

    is_indexed: bool = True

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        (kind,), (indices, mask), lane_bytes = self.data(form), controls, max(count, 2)
        lanes = np.arange(kind.parts * REGISTER_BYTES // lane_bytes).repeat(count)
        byte = np.arange(len(lanes)) % count
        places = lanes * lane_bytes + byte
        offsets = indices[:, lanes].astype(np.int64) * count + byte
        return Reach(offsets, places, _by_lane(mask, places, lane_bytes, kind))


@dataclass(frozen=True, eq=False)
class IndexedBlocks(Moving):
    """The first eight indices are offsets in bytes."""

    is_indexed: bool = True

    def reach(self, form: Form, count: int, *controls: Array) -> Reach:
        (indices, mask), places = controls, np.arange(REGISTER_BYTES)
        block, byte = np.divmod(places, BLOCK_BYTES)
        return Reach(indices[:, block].astype(np.int64) + byte, places, mask[:, 4 * block])


@dataclass(frozen=True, eq=False)
class Barrier(RegisterOpcode):
    """Its options are the accesses before it and those after it: load, store or all."""

    @property
    def unit(self) -> Unit:
        return Unit.BARRIER

    @staticmethod
    def sides(form: Form) -> tuple[tuple[Unit, ...], ...]:
        units = {"load": (Unit.LOAD,), "store": (Unit.STORE,), "all": (Unit.LOAD, Unit.STORE)}
        return tuple(units[each] for each in form.options[:2])
