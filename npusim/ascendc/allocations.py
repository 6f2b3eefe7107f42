"""Device memory that a C++ program has allocated. It lasts from one launch to the next."""

from collections.abc import Iterator

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Finding, Kind, Location
from npusim.base.tensors import Workspace
from npusim.isa.views import Buffer
from npusim.program.global_memory import GlobalTensor, Spills
from npusim.program.recorder import Recorder
from npusim.program.stream import ADVICE

# With timing alone, what the host writes to so small an allocation is kept: it may be a tiling.
TILING_BYTES = 4096


class Allocation(GlobalTensor):
    """To a kernel it is scratch, since nothing says which allocations are results.

    It starts as zeros, as fresh pages usually do, but undefined unless the host has it `mapped`.
    """

    def __init__(self, buffer: Buffer, storage: Array, mapped: bool, tracks_undefined: bool):
        super().__init__(buffer, Workspace(buffer.nbytes, np.uint8), tracks_undefined)
        self.mapped = mapped
        self._data = storage
        self._is_fresh = not mapped
        self._stores: list[tuple[range, Location, Location]] = []

    @property
    def may_be_result(self) -> bool:
        return True

    @property
    def may_be_undefined(self) -> bool:
        return self._shadow is not None or (self._is_fresh and self._tracks_undefined)

    def shadow(self) -> Array:
        if self._shadow is None:
            self._shadow = np.full(self.spec.nbytes, 0xFF * self._is_fresh, np.uint8)
        return self._shadow

    def end_sharing(self) -> None:
        if self._shadow is not None:
            self._shadow = self._shadow[: self.spec.nbytes]

    def after_launch(self, recorder: Recorder) -> None:
        """Keeps the lines that stored undefined bytes, which only this launch's recorder knows."""
        sites = recorder.sites
        self._stores += [
            (
                range(spill.offset, spill.offset + spill.footprint.span_bytes),
                sites[spill.site].located(f"{spill.core} stores them"),
                sites[spill.origin.site].located(spill.origin.story),
            )
            for spill in self.spills.in_order
        ]
        self.spills = Spills()

    def host_writes(self, offset: int, nbytes: int) -> None:
        if nbytes == self.spec.nbytes:
            self._is_fresh, self._shadow, self._stores = False, None, []
        elif self.may_be_undefined:
            self.shadow()[offset : offset + nbytes] = 0

    def host_reads(self, offset: int, nbytes: int, place: Location) -> Iterator[Finding]:
        """Warnings: a host may well copy more than it uses."""
        if not (self.known and self.may_be_undefined):
            return
        name, left = self.buffer.name, np.zeros(self.spec.nbytes, np.bool_)
        left[offset : offset + nbytes] = self.shadow()[offset : offset + nbytes]
        for span, *places in reversed(self._stores):
            if (part := left[span.start : span.stop]).any():
                message = f"the host reads undefined bytes of {name!r}, {_where(part, span.start)}"
                yield Finding(Kind.UNDEFINED, message, (*places, place), ADVICE, buffer=name)
                part.fill(False)
        # What is no longer zero was written through a raw pointer.
        if left.any() and not self.values()[left].any():
            message = f"the host reads bytes of {name!r} that nothing wrote, {_where(left, 0)}"
            fix = "they are zero here, but need not be on a chip; check that the cores cover them"
            yield Finding(Kind.UNWRITTEN, message, (place,), fix, buffer=name)


def _where(marks: Array, start: int) -> str:
    first, last = int(marks.argmax()), len(marks) - 1 - int(marks[::-1].argmax())
    return f"{np.count_nonzero(marks):,} within bytes {start + first:,} to {start + last:,}"
