"""What every analysis looks up about a trace's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.program.program import cube_beside
from npusim.soc import CoreKind
from npusim.trace.columns import NO_ROW, Columns
from npusim.trace.header import Chip, Core, Header, Operation, Site


class Cause(StrEnum):
    """What a cycle went on. `docs/traces.md` defines each."""

    COMPUTE = "compute"
    START_UP = "start-up"
    CONFLICT = "bank conflict"
    TRANSFER = "transfer"
    OVERHEAD = "burst overhead"
    CONTENTION = "contention"
    LATENCY = "latency"
    FLAG = "flag"
    BARRIER = "barrier"
    ISSUE = "issue"
    LAUNCH = "launch"
    FINISHED = "finished"


class Seat(NamedTuple):
    """A physical core, which is named after the first block that it ran."""

    kind: CoreKind
    number: int
    end_cycle: int

    def __str__(self) -> str:
        return f"{self.kind[0]}{self.number}"


def physical_cores(chip: Chip, kind: CoreKind) -> int:
    return max(1, chip.vector_cores if kind is CoreKind.VECTOR else chip.cube_cores)


def total_by(keys: Array, values: Array, size: int) -> Array:
    """The sum of the values for each key."""
    return np.bincount(keys, values, size).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Index:
    header: Header
    columns: Columns
    leases: Array

    def table(self, value: Callable[[Operation], Any], dtype: type = np.int64) -> Array:
        """A property of each operation."""
        return np.array([value(each) for each in self.header.operations], dtype)

    def per_row(self, value: Callable[[Operation], Any], dtype: type = np.int64) -> Array:
        return self.table(value, dtype).take(self.columns.operation)

    def operation(self, row: int) -> Operation:
        return self.header.operations[int(self.columns.operation[row])]

    def has_role(self, *roles: Role) -> Array:
        return self.per_row(lambda each: each.role in roles, np.bool_)

    @cached_property
    def lane(self) -> Array:
        """Each row's pipe, as its index in PIPES."""
        return self.per_row(lambda each: PIPES.index(each.pipe), np.int8)

    @cached_property
    def is_work(self) -> Array:
        return self.has_role(Role.WORK)

    @cached_property
    def lane_rows(self) -> list[Array]:
        """Each pipe's rows, by physical core and then in order of time."""
        lanes = (np.flatnonzero(self.lane == lane) for lane in range(len(PIPES)))
        return [rows[np.argsort(self.seat[rows], kind="stable")] for rows in lanes]

    @cached_property
    def seats(self) -> list[Seat]:
        found: dict[int, Seat] = {}
        for core, seat in zip(self.header.cores, self.block_seat.tolist(), strict=True):
            first = found.get(seat, core)
            kind = core.kind if core.kind is first.kind else CoreKind.MIX
            found[seat] = Seat(kind, first.number, core.end_cycle)
        return list(found.values())

    @cached_property
    def block_seat(self) -> Array:
        """Each block's place in `seats`."""
        header, places = self.header, dict[object, int]()

        def physical(core: Core) -> object:
            if header.chip.coupled or not header.launches:
                return core.seat
            # Each launch numbers its own seats.
            return core.kind, core.number % physical_cores(header.chip, core.kind)

        seats = [places.setdefault(physical(core), len(places)) for core in header.cores]
        return np.array(seats, np.int32)

    @cached_property
    def ai_cores(self) -> list[list[int]]:
        """Each cube core's seat with those of its vector cores. With one kind, each is alone."""
        chip, cores, launches = self.header.chip, self.header.cores, self.block_launch.tolist()
        cubed = {at for core, at in zip(cores, launches, strict=True) if core.kind is CoreKind.CUBE}
        if chip.coupled or not cubed:
            return [[seat] for seat in range(len(self.seats))]
        numbers: dict[int, int] = {}
        for core, (launch, seat) in zip(cores, self.block_place, strict=True):
            number = core.seat
            if core.kind is CoreKind.VECTOR:  # In a mixed launch, the cubes take the first seats.
                number -= chip.cube_cores * (launch in cubed)
                number = cube_beside(number, chip.cube_cores, chip.vector_cores)
            numbers.setdefault(seat, number)
        groups: dict[int, list[int]] = {number: [] for number in sorted(numbers.values())}
        for seat in sorted(numbers, key=lambda at: self.seats[at].kind is CoreKind.VECTOR):
            groups[numbers[seat]].append(seat)
        return list(groups.values())

    @cached_property
    def launching(self) -> Array:
        """For each launch, the cycle at which it begins, and that at which its cores start."""
        spans = [(each.first.cycle, each.launch_cycles) for each in self.header.launches]
        return np.cumsum(spans or [(0, self.header.launch_cycles)], axis=1)

    @cached_property
    def block_launch(self) -> Array:
        firsts = [each.first.core for each in self.header.launches[1:]]
        return np.searchsorted(firsts, np.arange(len(self.header.cores)), "right")

    @cached_property
    def block_place(self) -> list[tuple[int, int]]:
        """Each block's launch and physical core. Blocks with one place follow each other."""
        return list(zip(self.block_launch.tolist(), self.block_seat.tolist(), strict=True))

    @cached_property
    def seat(self) -> Array:
        return self.block_seat.take(self.columns.core)

    def seats_of(self, kind: CoreKind) -> list[int]:
        return [at for at, seat in enumerate(self.seats) if seat.kind is kind]

    @cached_property
    def kinds(self) -> list[CoreKind]:
        return list(dict.fromkeys(seat.kind for seat in self.seats))

    @cached_property
    def lines(self) -> list[Site]:
        """Distinct source lines, in order. Several calls may share one."""
        return sorted(set(self.header.sites), key=lambda site: (site.file, site.line))

    @cached_property
    def line(self) -> Array:
        """Each row's place in `lines`."""
        places = {site: at for at, site in enumerate(self.lines)}
        table = np.array([places[site] for site in self.header.sites], np.int32)
        return table.take(self.columns.site)

    @cached_property
    def call_paths(self) -> list[tuple[Site, ...]]:
        """Distinct lines with the calls that led to them, in order."""
        return sorted(set(self.header.call_paths), key=lambda path: [*map(astuple, path)])

    @cached_property
    def call_path(self) -> Array:
        """Each row's place in `call_paths`."""
        places = {path: at for at, path in enumerate(self.call_paths)}
        table = np.array([places[path] for path in self.header.call_paths], np.int32)
        return table.take(self.columns.site)

    @cached_property
    def forks(self) -> dict[Site, dict[int, tuple[Site, ...]]]:
        """For each line that several call paths share, the callers that tell each from the rest."""
        forks, used = {}, np.flatnonzero(np.bincount(self.call_path)).tolist()
        issuing = ((at, self.call_paths[at]) for at in used)  # A buffer's place has no rows.
        for line, alike in groupby(issuing, lambda each: each[1][0]):
            if len(paths := dict(alike)) > 1:
                calls = [set(path[1:]) for path in paths.values()]
                common = set.intersection(*calls)
                forks[line] = {
                    at: tuple(each for each in path[1:] if each not in common) or path[1:]
                    for at, path in paths.items()
                }
        return forks

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        return {file: text.split("\n") for file, text in self.header.sources.items()}

    def source(self, site: Site) -> str:
        return "".join(self.texts[site.file][site.line - 1 : site.line]).strip()

    @cached_property
    def previous(self) -> Array:
        """The row before each on its pipe and physical core, or NO_ROW."""
        return self._previous(self.lane_rows)

    @cached_property
    def previous_work(self) -> Array:
        """For work, the work before it on its pipe and physical core. Else NO_ROW."""
        return self._previous([rows[self.is_work[rows]] for rows in self.lane_rows])

    def _previous(self, lanes: list[Array]) -> Array:
        previous = np.full(len(self.lane), NO_ROW, np.int32)
        for rows in lanes:
            seat = self.seat[rows]
            previous[rows[1:]] = np.where(seat[1:] == seat[:-1], rows[:-1], NO_ROW)
        return previous

    @cached_property
    def scalar_done(self) -> Array:
        """When the scalar unit is free after each row."""
        return np.where(self.lane == S_LANE, self.columns.release, self.columns.issue)

    @cached_property
    def cycles(self) -> Array:
        """How long each operation holds its pipe, alone on the chip."""
        return self.table(lambda each: each.cycles)

    @cached_property
    def nbytes(self) -> Array:
        """What each operation copies."""
        return self.table(lambda each: each.transfer.nbytes if each.transfer else 0)

    @cached_property
    def parts(self) -> dict[Cause, Array]:
        """The parts of `cycles`."""
        rates, cycles = self.header.chip.path_bytes_per_cycle, self.cycles
        copies = self.table(lambda each: each.transfer is not None, np.bool_)
        rate = self.table(lambda each: rates[each.transfer.path] if each.transfer else 1, float)
        transfer = np.minimum(np.ceil(self.nbytes / rate), cycles).astype(np.int64)
        start_up = self.table(lambda each: each.startup_cycles)
        conflict = self.table(lambda each: each.conflict_cycles)
        return {
            Cause.COMPUTE: (cycles - start_up - conflict) * ~copies,
            Cause.START_UP: start_up,
            Cause.CONFLICT: conflict,
            Cause.TRANSFER: transfer,
            Cause.OVERHEAD: (cycles - transfer) * copies,
        }

    def held_cycles(self, rows: Array) -> dict[Cause, Array]:
        """The parts of the time for which these rows of work held their pipes."""
        columns, operation = self.columns, self.columns.operation[rows]
        held = {cause: table[operation] for cause, table in self.parts.items()}
        late = columns.release[rows] - columns.start[rows] - self.cycles[operation]
        return held | {Cause.CONTENTION: late}
