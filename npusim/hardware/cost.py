"""What one tile asks of the chip, and how long a loop over such tiles takes.

Every price here is the model's own. Only the way they overlap is approximate: in place of
replaying the loop, `Cost.cycles` takes the longest of a few bounds.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from npusim.base.errors import InputError
from npusim.hardware import l2
from npusim.hardware.chip import launch_cycles
from npusim.hardware.crowds import same_address_cycles
from npusim.hardware.data_cache import DataCache
from npusim.hardware.main_memory import MainMemory
from npusim.hardware.unified_buffer import UnifiedBuffer
from npusim.hardware.vector_unit import InFlight
from npusim.isa.instruction import Caching, Mode, Role
from npusim.program.program import Program
from npusim.soc import Pipe, Soc

_ISSUE = "issue"  # It sets a pace, but runs ahead of the pipes.


class _Route(NamedTuple):
    """One way between a tensor and the core."""

    tensor: str
    tensor_bytes: int
    is_workspace: bool
    is_load: bool
    uses_l2: bool
    latency_cycles: int


class _Copies(NamedTuple):
    """Sums over a route's copies. Each takes `memory_cycles` or `l2_cycles` of what cores share."""

    times: float = 0
    cycles: float = 0
    bursts: float = 0
    nbytes: float = 0
    memory_cycles: float = 0
    l2_cycles: float = 0
    miss_cycles: float = 0

    def plus(self, other: "_Copies", factor: float = 1) -> "_Copies":
        return _Copies(*(mine + factor * theirs for mine, theirs in zip(self, other, strict=True)))


class _Stage:
    """All loads, or all stores. `once` is for the first or last tile, which pays each in full."""

    def __init__(self) -> None:
        self.cycles = self.once_cycles = self.latency_cycles = self.times = 0.0

    def add(self, times: float, cycles: float, crowded_cycles: float, latency_cycles: int) -> None:
        self.cycles += cycles
        self.once_cycles += max(cycles, crowded_cycles) / min(1, times)
        self.latency_cycles = max(self.latency_cycles, latency_cycles)
        self.times = min(1, max(self.times, times))

    @property
    def slot_cycles(self) -> float:
        """How long it keeps a slot from the other side of its queue, for each tile."""
        return self.cycles + self.times * self.latency_cycles


@dataclass(frozen=True)
class Cost:
    """What `npusim.price` returns. Costs add and subtract, and multiply by a number.

    A factor below 1 stands for work that only some tiles do.
    """

    _soc: Soc = field(repr=False)
    _work: Mapping[str, float]  # By pipe, and for `_ISSUE`.
    _copies: Mapping[_Route, _Copies]

    def __add__(self, other: "Cost") -> "Cost":
        work, copies = dict(self._work), dict(self._copies)
        for pipe, cycles in other._work.items():
            work[pipe] = work.get(pipe, 0) + cycles
        for route, each in other._copies.items():
            copies[route] = copies.get(route, _Copies()).plus(each)
        return Cost(self._soc, work, copies)

    def __sub__(self, other: "Cost") -> "Cost":
        return self + other * -1

    def __mul__(self, factor: float) -> "Cost":
        return Cost(
            self._soc,
            {pipe: cycles * factor for pipe, cycles in self._work.items()},
            {route: _Copies().plus(each, factor) for route, each in self._copies.items()},
        )

    __rmul__ = __mul__

    def sometimes(self, tensor: str, share: float) -> "Cost":
        """The same, if only this share of the tiles copy from or to `tensor`."""
        copies = {
            route: _Copies().plus(each, share) if route.tensor == tensor else each
            for route, each in self._copies.items()
        }
        return replace(self, _copies=copies)

    def launch_cycles(self, cores: int) -> int:
        """What passes before any of so many cores issues work, if the kernel has run before.

        `cycles` leaves it out.
        """
        return launch_cycles(self._soc, cores)

    def cycles(
        self,
        tiles: float = 1,
        cores: int = 1,
        *,
        turns: float | None = None,
        buffers: float = 2,
        out_buffers: float | None = None,
        cache: Mapping[str, str] | None = None,
        readers: Mapping[str, int] | None = None,
    ) -> float:
        """About how long `cores` take over `tiles` such tiles in all.

        The busiest core takes `turns` of them, by default a whole share. Loads have `buffers`
        slots, and stores `out_buffers`: as many by default, and 0 if they use the loads' slots.
        `cache` names the warm tensors, and `readers` says how many cores load the same bytes of a
        tensor in step.
        """
        if min(tiles, cores, buffers) <= 0:
            raise InputError(
                f"tiles, cores and buffers must be positive, not {tiles}, {cores} and {buffers}"
            )
        turns = max(1, math.ceil(tiles / cores) if turns is None else turns)
        out_buffers = buffers if out_buffers is None else out_buffers
        warm = [name for name, mode in (cache or {}).items() if mode == "warm"]
        load, store, memory, into_l2 = self._stages(tiles, min(cores, tiles), warm, readers or {})
        units = [cycles for pipe, cycles in self._work.items() if pipe not in (Pipe.S, _ISSUE)]
        work = max(*units, sum(units) / buffers, self._work.get(Pipe.S, 0))
        scalar_cycles = self._work.get(Pipe.S, 0) + self._work.get(_ISSUE, 0)

        pace = max(load.cycles, work, store.cycles, scalar_cycles)
        # The busier shared memory is, the longer a load waits behind other copies: on average
        # half of the other cores', and all of this core's stores, which were issued before it.
        shared = memory * min(cores, tiles)
        ahead = (max(0, shared - load.cycles) + max(0, memory - load.cycles)) / 2
        busy_share = min(1, shared / max(pace, (load.slot_cycles + work) / buffers))
        loading = load.slot_cycles + ahead * busy_share
        # A slot comes round again when both sides of its queue are done with it.
        rounds = [(loading + work + store.slot_cycles, buffers)]
        if out_buffers:
            rounds = [(loading + work, buffers), (work + store.slot_cycles, out_buffers)]
        # Behind more stores than a pipe's queue holds, the next load cannot even be issued.
        stores = sum(each.times for route, each in self._copies.items() if not route.is_load)
        if stores > (depth := self._soc.scalar.queue_depth):
            rounds.append((loading + work + store.cycles * (1 - depth / stores), 1))
        further = math.ceil(turns) - 1
        stalls = max(further // slots * max(0, cycles - slots * pace) for cycles, slots in rounds)
        paced = (turns - 1) * pace + stalls
        head = load.once_cycles + load.latency_cycles
        tail = store.once_cycles + store.latency_cycles
        # With an L2, the last results go there after main memory has done its part.
        after_memory = load.latency_cycles + work + tail - into_l2 * min(cores, tiles)
        after_memory = max(after_memory, store.latency_cycles) if self._soc.l2 else 0
        return max(
            head + work + paced + tail,
            turns * scalar_cycles,
            tiles * memory + max(after_memory, store.latency_cycles),
            load.cycles + load.latency_cycles + work + tiles * into_l2 + store.latency_cycles,
        )

    def _stages(
        self, tiles: float, cores: float, warm: Collection[str], readers: Mapping[str, int]
    ) -> tuple[_Stage, _Stage, float, float]:
        """A tile's loads and stores, and its cycles in the two queues that all cores share."""
        soc, main_memory = self._soc, MainMemory(self._soc)
        routes = [(route, each) for route, each in self._copies.items() if each.nbytes > 1e-9]
        passing = sum(
            min(route.tensor_bytes, tiles * each.nbytes) for route, each in routes if route.uses_l2
        )
        kept = min(1, l2.usable_bytes(soc) / passing) if passing else 1
        # Beside warm inputs, L2 is full of earlier data, some of which must be written back.
        dirty = soc.l2.warm_dirty_share * kept if soc.l2 and warm else 0
        load, store, memory, into_l2 = _Stage(), _Stage(), 0.0, 0.0
        for route, each in routes:
            cycles, latency_cycles = each.cycles, route.latency_cycles
            if not route.is_load:
                shared = each.memory_cycles * (1 - kept + dirty if route.uses_l2 else 1)
                into_l2 += each.l2_cycles
                crowded = max(shared, each.l2_cycles) * cores
                store.add(each.times, max(cycles, shared), crowded, latency_cycles)
            else:
                # Only the first to load a byte misses, and not even that one if it is still there.
                missed = min(1, route.tensor_bytes / (tiles * each.nbytes)) if route.uses_l2 else 1
                if route.uses_l2 and (route.is_workspace or route.tensor in warm):
                    missed *= 1 - kept**2
                shared = missed * each.memory_cycles + (1 - missed) * each.l2_cycles
                if missed:
                    cycles = max(cycles, missed * each.miss_cycles)
                    latency_cycles = max(latency_cycles, main_memory.latency_cycles)
                if (crowd := readers.get(route.tensor, 1)) > 1:
                    burst_cycles = same_address_cycles(soc, route.uses_l2, crowd, math.ceil(cores))
                    cycles = max(cycles, each.bursts * burst_cycles)
                load.add(each.times, max(cycles, shared), shared * cores, latency_cycles)
            memory += shared
        return load, store, memory, into_l2


def cost_of(program: Program, workspaces: Collection[str]) -> Cost:
    """Sums the prices of a program's instructions."""
    soc, memory, ub = program.soc, MainMemory(program.soc), UnifiedBuffer(program.soc)
    work: dict[str, float] = {Pipe.V: 0, _ISSUE: 0}
    copies: dict[_Route, _Copies] = {}
    latency_cycles: dict[Pipe, int] = {}
    in_flight, queued_cycles = InFlight(), 0
    data_cache = DataCache(soc)
    for number, address in zip(
        program.instruction.tolist(), program.argument.tolist(), strict=True
    ):
        each = program.instructions[number]
        work[_ISSUE] += each.issue_cycles
        if each.gm and each.transfer:
            buffer, transfer, is_load = each.gm.buffer, each.transfer, each.gm.mode is Mode.READ
            uses_l2, charged = bool(soc.l2) and transfer.uses_l2, transfer.charged_bytes
            is_workspace = buffer.name in workspaces
            route = _Route(
                buffer.name, buffer.nbytes, is_workspace, is_load, uses_l2, each.latency_cycles
            )
            shared = memory.read_cycles(charged) if is_load else memory.write_cycles(charged)
            in_l2 = charged / l2.bytes_per_cycle(soc) if uses_l2 else 0
            copy = _Copies(
                1, each.cycles, transfer.bursts, transfer.nbytes, shared, in_l2, each.miss_cycles
            )
            copies[route] = copies.get(route, _Copies()).plus(copy)
        elif each.role is Role.WORK:
            work[each.pipe] = work.get(each.pipe, 0) + each.cycles + ub.conflict_cycles(each)
            latency_cycles[each.pipe] = each.latency_cycles
            if each.caching is not Caching.NONE:
                work[each.pipe] += data_cache.miss_cycles(each, address)
            if each.overlap_cycles:
                work[each.pipe] -= in_flight.hidden_cycles(each, queued_cycles)
                queued_cycles = each.cycles
        elif each.role is Role.BARRIER and each.pipe in latency_cycles:
            work[each.pipe] += latency_cycles[each.pipe]
            queued_cycles = 0
    return Cost(soc, work, copies)
