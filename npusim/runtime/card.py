"""What lasts from one launch to the next: addresses, the contents of L2, and the clock."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from weakref import WeakSet

import msgspec

from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.findings import Finding, Kind
from npusim.base.tensors import TensorSpec
from npusim.hardware import Chip
from npusim.hardware.l2 import L2, usable_bytes
from npusim.hardware.residency import EMPTY, Residency
from npusim.hardware.what_if import Start, doubled_times
from npusim.isa.views import round_up
from npusim.runtime.caching import COLD, WARM, Cache, cache_text
from npusim.runtime.checking import Checks
from npusim.runtime.estimating import project, unconfirmed, unprojected
from npusim.runtime.executing import Execution, Progress, no_execution, quiet
from npusim.soc import Memory, Soc
from npusim.soc.terms import TENSOR_ALIGN_BYTES
from npusim.trace import Trace
from npusim.trace.building import Caption, Times, build_trace
from npusim.trace.header import Estimate
from npusim.trace.trace import joined

MOST_L2S_THAT_MATTER = 16  # A launch with more data than this hardly feels what L2 began with.
GUESSED_L2 = Finding(
    Kind.APPROXIMATE,
    "this launch starts from a guess at what an estimate left in L2, so its time may be far off",
    (),
    "simulate the launch before it whole",
)


@dataclass(eq=False)
class Allocation:
    """Main memory that is taken for as long as something refers to this.

    `content` is a TensorSpec while the values are unknown, and a Workspace while none is written.
    For a Workspace that has been written, `undefined` has a bit set for each undefined bit.
    """

    card: "Card"
    address: int
    content: Array | TensorSpec
    undefined: Array | None = None


def _padded(nbytes: int) -> int:
    return round_up(max(nbytes, 1), TENSOR_ALIGN_BYTES)


class Card:
    """A chip with its main memory. It runs launches one after another, whatever made them.

    No address is used twice, so times never depend on when Python frees a tensor.
    With `what_if`, `saved_cycles` sums what each resource would save if it were twice as fast.
    """

    def __init__(self, soc: Soc, what_if: bool = False) -> None:
        self.soc, self._what_if = soc, what_if
        self.saved_cycles = Counter[str]()
        self.cycles = 0
        self.launches: list[Trace] = []
        self._kernels: set[tuple[str, ...]] = set()
        self._next_address = 0
        self._kept: WeakSet[Allocation] = WeakSet()
        self._in_l2: Residency | L2 = EMPTY
        self._l2_is_guessed = False
        self._joined: Trace | None = None

    def require_room(self, sizes_in_bytes: Iterable[int]) -> None:
        """Raises InputError unless main memory holds these, beside what is kept there."""
        soc, kept = self.soc, [each.content.nbytes for each in self._kept]
        nbytes = sum(map(_padded, [*sizes_in_bytes, *kept]))
        if nbytes > soc.gm.bytes:
            tensors = "the tensors, with those on the device," if kept else "the tensors"
            raise InputError(f"{tensors} take {nbytes:,} B, but {soc.name} has {soc.gm.bytes:,} B")

    def allocate(self, nbytes: int) -> int:
        """The address of a new tensor."""
        address = self._next_address
        self._next_address += _padded(nbytes)
        return address

    def keep(self, address: int, content: Array | TensorSpec) -> Allocation:
        self._kept.add(allocation := Allocation(self, address, content))
        return allocation

    @property
    def _resident(self) -> Residency:
        # Most cards see one launch, and never need to know what it left.
        if isinstance(self._in_l2, L2):
            self._in_l2 = self._in_l2.residency()
        return self._in_l2

    def evict(self, address: int, nbytes: int) -> None:
        """Takes a range out of L2, at no cost, as when the host has written it."""
        self._in_l2 = self._resident.without(address, nbytes)

    def warm(self, address: int, nbytes: int) -> None:
        """Brings a range into L2, at no cost."""
        self._in_l2 = self._resident.loaded(address, nbytes, usable_bytes(self.soc))

    def is_warm(self, address: int, nbytes: int) -> bool:
        """Whether L2 holds more than half of as much of a range as it could."""
        return 2 * self._resident.held_bytes(address, nbytes) > min(nbytes, usable_bytes(self.soc))

    def finish(
        self,
        execution: Execution,
        caption: Caption,
        checks: Checks,
        cache: Cache | None = None,
        progress: Progress = quiet,
    ) -> Trace:
        """Checks and times an execution as the next launch, and returns the trace of that alone.

        Tensors that `cache` leaves out stay where they are. Raises KernelError for a fault, and
        then the card is as it was.
        """
        progress("checking", None)
        findings, warnings = checks.examine(execution)
        progress("timing", None)
        program, resident = execution.program, self._resident
        tensors = [each for each in program.buffers if each.memory is Memory.GM]
        if isinstance(cache, str):
            modes = {each.name: cache for each in program.inputs}
        else:
            modes = {**(cache or {})}
        warm = [each for each in tensors if modes.get(each.name) == WARM]
        for each in tensors:
            if modes.get(each.name) == COLD:
                resident = resident.without(each.address, each.nbytes)
            elif self.is_warm(each.address, each.nbytes):
                modes[each.name] = WARM
        # A first launch that is all warm stands for one in a loop, where earlier data fills L2.
        start = Start(program, resident, warm, l2_is_full=cache == WARM and not self.launches)
        text = cache_text(cache if isinstance(cache, str) else modes)
        # Other dtypes mean other code.
        kernel = caption.name, *(str(each.dtype) for each in caption.tensors.values())
        has_run = cache == WARM or kernel in self._kernels
        times, estimate = self._time(start, not has_run, checks, progress)
        is_projected = bool(estimate and not estimate.exact_because)
        findings = unconfirmed(findings) if is_projected else findings
        warnings = [*warnings, *self._doubts_of_l2(start, is_projected)]
        trace = build_trace(program, times, caption, text, findings, warnings, estimate)
        self._joined = None
        self.launches.append(trace)
        self._kernels.add(kernel)
        self.cycles += trace.cycles
        return trace

    def _time(
        self, start: Start, is_cold: bool, checks: Checks, progress: Progress
    ) -> tuple[Times, Estimate | None]:
        """Also notes what is left in L2, and what faster resources would save."""
        cycles_of: Callable[[Times], float] = attrgetter("cycles")
        estimate = None
        if checks.sampler and (checks.sampler.loops or checks.sampler.doubt):
            estimate, cycles_of, start, times, self._in_l2 = project(start, is_cold, checks)
        else:
            chip = Chip(*start)
            times, self._in_l2 = chip.run(is_cold), chip.l2 or EMPTY
            if checks.estimate:
                estimate = unprojected(checks, len(times.end), times.cycles)
        if self._what_if:
            progress("timing again", None)
            cycles, whole_cycles = cycles_of(times), (estimate or times).cycles
            for resource, quicker in doubled_times(start, is_cold):
                saved_share = 1 - cycles_of(quicker) / cycles
                self.saved_cycles[resource] += round(saved_share * whole_cycles)
        return times, estimate

    def _doubts_of_l2(self, start: Start, is_projected: bool) -> list[Finding]:
        """An estimate only guesses the order of what it leaves in L2, which eviction brings out."""
        was_guessed = self._l2_is_guessed
        if not (was_guessed or is_projected):
            return []
        used = {each.gm.buffer for each in start.program.instructions if each.gm}
        nbytes, capacity = sum(each.nbytes for each in used), usable_bytes(self.soc)
        new_bytes = nbytes - sum(start.resident.held_bytes(x.address, x.nbytes) for x in used)
        evicts = start.resident.piece_bytes().sum() + new_bytes > capacity
        self._l2_is_guessed = is_projected or nbytes < capacity
        return [GUESSED_L2] * bool(
            was_guessed and evicts and nbytes < MOST_L2S_THAT_MATTER * capacity
        )

    def warn(self, warnings: Iterable[Finding]) -> None:
        """Adds to the last launch's warnings what has come to light since."""
        last = self.launches[-1]
        header = msgspec.structs.replace(last.header, warnings=[*last.warnings, *warnings])
        self.launches[-1], self._joined = replace(last, header=header), None

    @property
    def trace(self) -> Trace:
        """Of all launches so far."""
        if not self.launches:
            nothing = Caption("no launch", {}, {}, {})
            return Card(self.soc).finish(no_execution(self.soc), nothing, Checks())
        if self._joined is None:
            self._joined = joined(self.launches)
        return self._joined
