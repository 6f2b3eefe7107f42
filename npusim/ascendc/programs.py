"""Runs a whole C++ program: its host code natively, and its launches on one card."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from npusim.ascendc.allocations import TILING_BYTES, Allocation
from npusim.ascendc.child import NO_SEAT, Child, Request
from npusim.ascendc.context import NO_ADDRESS
from npusim.ascendc.driver import Blocks, Driver, Record, Started
from npusim.ascendc.regions import OVER_READ_BYTES, Region
from npusim.base import limits
from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind, Location
from npusim.isa.views import Buffer
from npusim.program.execute import blocks_of
from npusim.runtime.card import Card
from npusim.runtime.checking import Checks
from npusim.runtime.estimating import attempted
from npusim.runtime.executing import execute
from npusim.soc import Memory, Soc
from npusim.trace import Trace
from npusim.trace.building import Caption


class Outcome(NamedTuple):
    """`trace` holds all launches, and is None if there was none. `saved_cycles` is the card's."""

    status: int
    trace: Trace | None
    saved_cycles: Mapping[str, int]

    @property
    def has_faults(self) -> bool:
        return self.trace is not None and bool(self.trace.findings)


def run_program(
    executable: Path,
    arguments: Sequence[str],
    title: str,
    soc: Soc,
    checks: Checks,
    timing_only: bool = False,
    what_if: bool = False,
    log: IO[bytes] | None = None,
) -> Outcome:
    """Raises KernelError for a fault in a kernel, or a crash."""
    with Child(executable, arguments, soc, log) as child:
        card = Card(soc, what_if)
        host = _Host(Driver(child, soc, title), card, checks, timing_only)
        while record := host.driver.next_request():
            child.reply(NO_SEAT, host.serve(record))
        return Outcome(child.wait(), host.trace() if card.launches else None, card.saved_cycles)


class _Host:
    """Answers the requests of include/npusim/host.h."""

    def __init__(self, driver: Driver, card: Card, checks: Checks, timing_only: bool) -> None:
        self.driver, self.card = driver, card
        self._checks, self._timing_only = checks, timing_only
        self._allocations: dict[Region, Allocation] = {}
        self._warnings: dict[tuple[str, ...], Finding] = {}

    def trace(self) -> Trace:
        self.card.warn(self._warnings.values())
        return self.card.trace

    def serve(self, record: Record) -> int:
        if record.request is Request.LAUNCH:
            return attempted(partial(self._launch, self.driver.started(record)), self._checks)
        if record.request is Request.CLOCK:
            return self.card.cycles
        site = self.driver.site(record.site)
        assert site
        place = site.located("the host")
        if record.request is Request.ALLOCATE:
            return self._allocate(place, *record.fields)
        if record.request is Request.RELEASE:
            return self._release(place, *record.fields)
        return self._access(place, *record.fields)

    def _allocate(self, place: Location, nbytes: int, mapped: int) -> int:
        total = nbytes + sum(region.nbytes for region in self._allocations)
        if nbytes < 0 or total > self.card.soc.gm.bytes:
            return NO_ADDRESS
        if not self._timing_only:
            limits.check_value_bytes(total)
        region = self.driver.space.add(nbytes)
        address = self.card.allocate(nbytes + OVER_READ_BYTES)
        buffer = Buffer(
            f"{Path(place.file).name}:{place.line}", Memory.GM, address, nbytes, 0, None
        )
        tracks_undefined = not self._timing_only and self._checks.check != "off"
        made = Allocation(buffer, self.driver.space.storage(region), bool(mapped), tracks_undefined)
        made.known = not self._timing_only or nbytes <= TILING_BYTES
        self._allocations[region] = made
        return region.start

    def _release(self, place: Location, address: int) -> int:
        region = self.driver.space.near(address)
        if not region or region.start != address:
            return False
        allocation = self._allocations.pop(region)
        if allocation.mapped:
            self._warn(allocation, 0, region.nbytes, place)
        self.driver.space.remove(region)
        return True

    def _access(self, place: Location, address: int, nbytes: int, writes: int) -> int:
        region, verb = self.driver.space.near(address), "writes" if writes else "reads"
        if not region:
            message = f"the host {verb} device memory that is not allocated, or was freed"
            raise KernelError(Finding(Kind.RANGE, message, (place,)))
        allocation, offset = self._allocations[region], address - region.start
        name, nbytes = allocation.buffer.name, nbytes % 2**64
        inside = max(min(nbytes, region.nbytes - offset), 0)
        if offset < 0 or offset + nbytes > region.padded_bytes(self.card.soc):
            span = f"bytes {offset:,} to {offset + nbytes - 1:,}"
            message = f"the host {verb} {span} of {name!r}, which has {region.nbytes:,}"
            raise KernelError(Finding(Kind.RANGE, message, (place,), buffer=name))
        if writes:
            allocation.host_writes(offset, inside)
            self.card.evict(allocation.buffer.address + offset, inside)
        else:
            self._warn(allocation, offset, inside, place)
        return 0

    def _warn(self, allocation: Allocation, offset: int, nbytes: int, place: Location) -> None:
        for warning in allocation.host_reads(offset, nbytes, place):
            key = tuple(map(str, warning.locations))
            if first := self._warnings.get(key):
                warning = msgspec.structs.replace(first, count=first.count + 1)
            self._warnings[key] = warning

    def _launch(self, started: Started, checks: Checks) -> int:
        soc = self.card.soc
        if not 1 <= started.blocks <= limits.BLOCKS.value:
            message = f"{started.name} is launched on {started.blocks:,} blocks"
            fix = limits.BLOCKS.advice if started.blocks > 0 else "it needs at least one"
            raise KernelError(Finding(Kind.OPERAND, message, (started.launch_site.located(),), fix))
        recorder = checks.recorder(soc, not self._timing_only, claim_reserve=True)
        recorder.keeps_values = True  # A small result may be the tiling of a later launch.
        passed: dict[Region, str] = {}
        for name, address in started.pointers:
            if name and (region := self.driver.space.near(address)):
                passed.setdefault(region, name)
        # A struct or a table may hold a pointer to any of the others.
        taken = set(passed.values())
        for region, each in self._allocations.items():
            name = passed.get(region, each.buffer.name)
            while region not in passed and name in taken:
                name += "'"
            taken.add(name)
            each.buffer = recorder.buffer(name, Memory.GM, each.buffer.address, region.nbytes)
        tensors = {each.buffer: each for each in self._allocations.values()}
        body = Blocks(self.driver, started, self._allocations)
        blocks = blocks_of(soc, started.kind, started.blocks, started.one_vector)
        execution = execute(body, blocks, tensors, recorder, started.site)
        specs = {name: self._allocations[region].spec for region, name in passed.items()}
        self.card.finish(execution, Caption(started.name, specs, {}, {}), checks)
        for each in self._allocations.values():
            each.after_launch(recorder)
        return 0
