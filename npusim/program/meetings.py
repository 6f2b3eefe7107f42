"""Synchronisation between cores: counters that go up when all of a group has reported."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from greenlet import getcurrent

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind
from npusim.base.text import number_ranges
from npusim.isa import control
from npusim.isa.instruction import Role
from npusim.program.program import Block, ai_core_of
from npusim.program.recorder import Recorder
from npusim.program.stream import Stream
from npusim.soc import CoreKind, Pipe

SYNC_ALL = -1  # The id that sync_all keeps for itself.


class Arrival(NamedTuple):
    block: Block
    row: int
    site: int


class Meetings:
    """`held` lists, for each completed meeting, the sets that made it."""

    def __init__(self, recorder: Recorder, blocks: Sequence[Block]) -> None:
        self.held: list[list[Arrival]] = []
        self._recorder = recorder
        self._blocks = blocks
        self._arrivals: dict[object, dict[Block, deque[Arrival]]] = {}
        self._senders: dict[object, Sequence[Block]] = {}
        self._counters: dict[tuple[Block, int], deque[int]] = defaultdict(deque)
        self._waiting: dict[Block, tuple[int, int]] = {}

    def check_id(self, flag_id: int) -> int:
        ids = self._recorder.soc.sync.cross_core_ids
        if flag_id not in range(ids):
            message = f"cross-core flag id {flag_id!r} is not open to kernels"
            raise fault(Kind.FLAG, message, f"use 0 to {ids - 1}")
        return int(flag_id)

    def set(self, stream: Stream, flag_id: int, mode: int | None, pipe: Pipe, site: int) -> None:
        """Mode None spans all launched cores."""
        block = stream.block
        group, senders, receivers = self._group(block, mode)
        row = stream.append(self._number("set", Role.CROSS_SET, pipe, flag_id), site)
        arrivals = self._arrivals.setdefault((flag_id, mode, group), {})
        self._senders[flag_id, mode, group] = senders
        arrivals.setdefault(block, deque()).append(Arrival(block, row, site))
        if len(arrivals) < len(senders):
            return
        self.held.append([arrivals[sender].popleft() for sender in senders])
        for sender in senders:
            if not arrivals[sender]:
                del arrivals[sender]
        depth = self._recorder.soc.sync.cross_core_depth
        for receiver in receivers:
            counter = self._counters[receiver, flag_id]
            counter.append(len(self.held) - 1)
            if len(counter) == depth + 1:
                message = f"{_name(flag_id)} can run over {depth} sets ahead of its waits"
                self._report(
                    self.held[-1][0], message, "make the sender wait for an answering flag"
                )

    def wait(self, stream: Stream, flag_id: int, site: int) -> None:
        counter = self._counters[stream.block, flag_id]
        if not counter:
            self._waiting[stream.block] = flag_id, site
            scheduler = getcurrent().parent
            assert scheduler is not None
            scheduler.switch()
            del self._waiting[stream.block]
        stream.append(
            self._number("wait", Role.CROSS_WAIT, Pipe.S, flag_id), site, counter.popleft()
        )

    def is_blocked(self, block: Block) -> bool:
        return block in self._waiting and not self._counters[block, self._waiting[block][0]]

    def _number(self, verb: str, role: Role, pipe: Pipe, flag_id: int) -> int:
        name = "sync_all" if flag_id == SYNC_ALL else f"cross_core_{verb}_flag"
        detail = verb if flag_id == SYNC_ALL else f"id {flag_id}"
        return self._recorder.number(control.synchronise, name, role, pipe, detail)

    def _group(
        self, block: Block, mode: int | None
    ) -> tuple[object, Sequence[Block], Sequence[Block]]:
        """A key for the group, who must report, and who is told."""
        if mode is None:
            return None, self._blocks, self._blocks
        if mode not in (0, 1, 2):
            fix = "0: all cores of this kind; 1: the vector cores of an AI Core; 2: cube and vector"
            raise fault(Kind.FLAG, f"there is no cross-core mode {mode!r}", fix)
        soc = self._recorder.soc

        def ai_core(other: Block) -> int:
            paired = other.kind is CoreKind.VECTOR
            return ai_core_of(soc, other.number) if paired else other.number

        near = [other for other in self._blocks if mode == 0 or ai_core(other) == ai_core(block)]
        alike = [other for other in near if other.kind is block.kind]
        told = (
            alike
            if mode != 2 or soc.cores.coupled
            else [o for o in near if o.kind is not block.kind]
        )
        if not told:
            fix = 'use @kernel(kind="mix"), or mode 0 or 1'
            if any(other.kind is not block.kind for other in self._blocks):
                fix = (
                    f"{block} has no vector core beside it; launch at most {soc.cores.vector} cores"
                )
            raise fault(Kind.FLAG, "mode 2 signals between cube and vector cores", fix)
        return alike[0], alike, told

    def deadlock(self, finished: Sequence[Block], unstarted: Sequence[Block]) -> KernelError:
        by_place: dict[tuple[int, int], list[Block]] = defaultdict(list)
        for block, place in self._waiting.items():
            by_place[place].append(block)
        places = tuple(
            self._recorder.sites[site].located(f"{_names(blocks)}: waiting for {_name(flag_id)}")
            for (flag_id, site), blocks in by_place.items()
        )
        message = f"no core can go on: {_names(list(self._waiting))} will wait for ever"
        fix = "every sender must set the flag, or reach sync_all, as often as it is waited for"
        # Where some of a group have reported, the others are the ones to name.
        absent = {
            sender
            for key, arrivals in self._arrivals.items()
            for sender in self._senders[key]
            if arrivals and sender not in arrivals
        }
        finished = [block for block in finished if block in absent or not absent]
        if finished:
            message += f"; {_names(finished)} returned and will never arrive"
        if unstarted:
            message += f"; {_names(unstarted)} cannot start until a core is free"
            fix = "a kernel that synchronises cores must not launch more blocks than cores"
        cores = tuple(map(str, self._waiting))
        return KernelError(
            Finding(Kind.DEADLOCK, message, places, fix, cores=cores, pipes=(Pipe.S,))
        )

    def finish(self) -> None:
        left = [self.held[counter[-1]][0] for counter in self._counters.values() if counter]
        left += [sets[-1] for group in self._arrivals.values() for sets in group.values()]
        for arrival in left:
            message = (
                "a cross-core flag is left raised at exit, and would leak into the next kernel"
            )
            self._report(arrival, message, "wait for it once for every set")

    def _report(self, arrival: Arrival, message: str, fix: str) -> None:
        place = self._recorder.sites[arrival.site].located("set here")
        self._recorder.report(
            Finding(Kind.FLAG, message, (place,), fix, cores=(str(arrival.block),))
        )


def _name(flag_id: int) -> str:
    return "sync_all" if flag_id == SYNC_ALL else f"cross-core flag {flag_id}"


def _names(blocks: Sequence[Block]) -> str:
    """Such as `vector cores 0-2, 5`."""
    parts = []
    for kind in CoreKind:
        if alike := [block for block in blocks if block.kind is kind]:
            noun = str(alike[0]).rpartition(" ")[0] + "s" * (len(alike) > 1)
            parts.append(f"{noun} {number_ranges(block.number for block in alike)}")
    return " and ".join(parts)
