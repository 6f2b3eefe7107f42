"""Where tensors lie in a C++ program's address space, and what its pointers may reach.

Tensors lie far apart there, so an access that leaves one is never taken for one of the next.
"""

from bisect import bisect_right, insort
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from npusim.ascendc.child import GM_SPAN_BYTES, Child
from npusim.ascendc.context import NO_ADDRESS
from npusim.base.dtypes import Array
from npusim.base.errors import InputError, fault, kernel_line
from npusim.base.findings import Finding, Kind
from npusim.isa.views import round_up
from npusim.program.global_memory import GlobalTensor
from npusim.program.stream import Stream
from npusim.soc import BLOCK_BYTES, Soc

GAP_BYTES = 16 << 20
OVER_READ_BYTES = 256 << 10  # As much as a UB holds.
_START = attrgetter("start")


class Region(NamedTuple):
    start: int
    nbytes: int

    @property
    def next_start(self) -> int:
        return round_up(self.start + self.nbytes, GAP_BYTES) + 2 * GAP_BYTES

    def padded_bytes(self, soc: Soc) -> int:
        """What `aclrtMalloc` really gives."""
        return round_up(self.nbytes, BLOCK_BYTES) + soc.gm.spare_bytes


class Space:
    """Addresses are used again as late as can be, so that a stale pointer finds nothing."""

    def __init__(self, child: Child) -> None:
        self.regions: list[Region] = []
        self._child = child
        self._cursor = GAP_BYTES

    def add(self, nbytes: int) -> Region:
        limits = [each.start for each in self.regions] + [GM_SPAN_BYTES]
        starts = [GAP_BYTES] + [each.next_start for each in self.regions]
        gaps = list(zip(starts, limits, strict=True))
        for start, limit in [(max(start, self._cursor), limit) for start, limit in gaps] + gaps:
            if (region := Region(start, nbytes)).next_start <= limit:
                insort(self.regions, region)
                self._cursor = region.next_start
                return region
        raise InputError("the program has more tensors at once than npusim takes")

    def remove(self, region: Region) -> None:
        self.regions.remove(region)
        self._child.discard(self._child.gm_offset + region.start, region.nbytes + OVER_READ_BYTES)

    def storage(self, region: Region) -> Array:
        """Its bytes, and those that a kernel may read after them."""
        return self._child.view(
            self._child.gm_offset + region.start, region.nbytes + OVER_READ_BYTES
        )

    def near(self, address: int) -> Region | None:
        """The region that an address is in, or has most likely strayed from."""
        at = bisect_right(self.regions, address + GAP_BYTES, key=_START) - 1
        if at < 0 or address == NO_ADDRESS or address >= self.regions[at].next_start - GAP_BYTES:
            return None
        return self.regions[at]


class Reach:
    """Checks one launch's accesses to GM."""

    def __init__(self, space: Space, tensors: Mapping[Region, GlobalTensor], soc: Soc) -> None:
        self._near = space.near
        self._tensors = tensors
        self._soc = soc
        # Tensors are over a gap apart, so a stretch of that length holds part of at most one.
        self._by_stretch = {
            stretch: (tensor, start, start + nbytes, tensor.buffer.address - start)
            for (start, nbytes), tensor in tensors.items()
            for stretch in range(start // GAP_BYTES, (start + nbytes) // GAP_BYTES + 1)
        }

    def extents(self) -> list[int]:
        """Each tensor's start and the end of its padding, in order of address."""
        ends = {
            region: region.start + region.padded_bytes(self._soc)
            for region in sorted(self._tensors)
        }
        return [word for region, end in ends.items() for word in (region.start, end)]

    def __call__(
        self, stream: Stream, address: int, span_bytes: int, writes: bool
    ) -> tuple[GlobalTensor, int]:
        if found := self._by_stretch.get(address // GAP_BYTES):
            tensor, start, end, shift = found
            if start <= address <= end - span_bytes:
                return tensor, address + shift
        region = self._near(address)
        if region is None:
            raise fault(
                Kind.RANGE,
                f"this {'writes' if writes else 'reads'} global memory that belongs to no tensor",
                "the pointer is null, freed, the host's or far past its tensor; check "
                "SetGlobalBuffer, the offset and the launch's arguments",
            )
        tensor, offset = self._tensors[region], address - region.start
        self._overrun(stream, region, offset, offset + span_bytes, writes)
        return tensor, tensor.buffer.address + offset

    def _overrun(self, stream: Stream, region: Region, start: int, end: int, writes: bool) -> None:
        tensor = self._tensors[region]
        name, verb = tensor.buffer.name, "writes" if writes else "reads"
        message = (
            f"this {verb} bytes {start:,} to {end - 1:,} of {name!r}, which has {region.nbytes:,}"
        )
        in_padding = end <= region.padded_bytes(self._soc)
        if start < 0 or not (in_padding or (not writes and end <= region.nbytes + OVER_READ_BYTES)):
            fix = "check the offset and the length, above all of the last tile and the last core"
            raise fault(Kind.RANGE, message, fix, buffer=name)
        if in_padding:
            message += "; the rest is the padding that aclrtMalloc adds"
        else:
            message += "; the rest is undefined, and on a chip may not be there"
        fix = "copy the tail with DataCopyPad, or allocate more"
        stream.warn(Finding(Kind.RANGE, message, (kernel_line(),), fix, buffer=name))
        tensor.allow_overrun()
