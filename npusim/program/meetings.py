"""Synchronisation between cores.

Flags are counters that go up when all of a group has reported. Signals are stores to GM, which
other cores wait for by reading; each has a topic, which stands for its address.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from greenlet import getcurrent

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind
from npusim.base.text import number_ranges
from npusim.isa import control
from npusim.isa.instruction import Role
from npusim.program.parcels import Parcel, peers_of, require_peer
from npusim.program.program import Block
from npusim.program.recorder import Recorder
from npusim.program.stream import ROW_WIDTH, Stream
from npusim.soc import CoreKind, Pipe

SYNC_ALL = -1  # The id that sync_all keeps for itself.
PAIRED = 4  # The mode that joins a cube core with one of its vector cores.
IDS_PER_PEER = 16  # In that mode, the cube core has so many ids for each of them.
MAX_IDLE_POLLS = 20_000


class Arrival(NamedTuple):
    block: Block
    row: int
    site: int


class _Wait(NamedTuple):
    """A poll ends too when no other core can go on."""

    what: str
    site: int
    is_over: Callable[[], object]
    is_poll: bool = False


class Meetings:
    """`held` lists, for each completed meeting, the sets that made it."""

    def __init__(self, recorder: Recorder, blocks: Sequence[Block]) -> None:
        self.held: list[list[Arrival]] = []
        self._recorder = recorder
        self.blocks = blocks
        self._arrivals: dict[object, dict[Block, deque[Arrival]]] = {}
        self._senders: dict[object, Sequence[Block]] = {}
        self._counters: dict[tuple[Block, int], deque[int]] = defaultdict(deque)
        self._waiting: dict[Block, _Wait] = {}
        self._signals: dict[Hashable, list[Arrival]] = defaultdict(list)
        self._idle_polls: Counter[Hashable] = Counter()
        self._last_poll_rows: dict[Block, int] = {}
        self._vectors_told: dict[int, int] = {}
        self._parcels: dict[Block, list[Parcel]] = defaultdict(list)

    def check_id(self, flag_id: int, kind: CoreKind) -> int:
        sync = self._recorder.soc.sync
        ids, has_second = sync.cross_core_ids, sync.pairs_cores and kind is CoreKind.CUBE
        if flag_id not in (*range(ids), *range(IDS_PER_PEER, IDS_PER_PEER + ids * has_second)):
            message = f"cross-core flag id {flag_id!r} is not open to kernels"
            raise fault(Kind.FLAG, message, f"use 0 to {ids - 1}")
        return int(flag_id)

    def set(self, stream: Stream, flag_id: int, mode: int | None, pipe: Pipe, site: int) -> None:
        """Mode None spans all launched cores."""
        block = stream.block
        group, senders, receivers = self._group(block, mode)
        row = stream.append(self._number("set", Role.CROSS_SET, pipe, flag_id), site)
        for peer, parcel in stream.sent:
            self._parcels[peers_of(self.blocks, block)[peer]].append(parcel)
        stream.sent.clear()
        if mode == PAIRED:
            receivers, flag_id = self._paired(block, flag_id)
            senders, group = [block], block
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
        if block.kind is CoreKind.CUBE and mode == 2:
            self._vectors_told[len(self.held) - 1] = len(receivers)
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
        self._hold(stream.block, _Wait(_name(flag_id), site, lambda: counter))
        stream.append(
            self._number("wait", Role.CROSS_WAIT, Pipe.S, flag_id), site, counter.popleft()
        )
        for parcel in self._parcels.pop(stream.block, ()):
            stream.receive(parcel)

    def _paired(self, block: Block, flag_id: int) -> tuple[Sequence[Block], int]:
        """Who is told, and on what id."""
        peers = peers_of(self.blocks, block)
        if block.kind is CoreKind.CUBE:
            number, own_id = divmod(flag_id, IDS_PER_PEER)
            require_peer(self.blocks, block, number)
            return [peers[number]], own_id
        return peers, flag_id + IDS_PER_PEER * peers_of(self.blocks, peers[0]).index(block)

    def post(
        self, stream: Stream, name: str, topic: Hashable, site: int, pipe: Pipe = Pipe.S
    ) -> int:
        """Sends a signal behind a pipe's work. Returns how many there now are on the topic."""
        number = self._recorder.number(control.synchronise, "signal", Role.CROSS_SET, pipe, name)
        self._signals[topic].append(Arrival(stream.block, stream.append(number, site), site))
        self._idle_polls.clear()
        return len(self._signals[topic])

    def collect(self, stream: Stream, name: str, wanted: Mapping[Hashable, int], site: int) -> None:
        """Waits for one signal on each topic: the one that has so many before it."""

        def is_over() -> bool:
            return all(len(self._signals[topic]) > before for topic, before in wanted.items())

        self._hold(stream.block, _Wait(name, site, is_over))
        self._take(stream, name, [self._signals[each][at] for each, at in wanted.items()], site)

    def hold(self, stream: Stream, name: str, is_over: Callable[[], object], site: int) -> None:
        """Lets other cores run until then. That takes no time, and orders nothing."""
        self._hold(stream.block, _Wait(name, site, is_over))

    def poll(self, stream: Stream, name: str, topic: Hashable, seen: int, site: int) -> int:
        """Takes the signals after those `seen`, if any can come. Returns how many there are."""
        signals = self._signals[topic]
        self._hold(stream.block, _Wait(name, site, lambda: len(signals) > seen, is_poll=True))
        if len(signals) > seen:
            self._take(stream, name, signals[seen:], site)
        else:
            self._count_idle_poll(stream, (stream.block, topic, site))
        return len(signals)

    def _count_idle_poll(self, stream: Stream, poll: Hashable) -> None:
        since = stream.cells[self._last_poll_rows.get(stream.block, 0) * ROW_WIDTH :: ROW_WIDTH]
        self._last_poll_rows[stream.block] = stream.rows
        if any(self._recorder.instructions[number].pipe is not Pipe.S for number in since):
            self._idle_polls.clear()
        self._idle_polls[poll] += 1
        if self._idle_polls[poll] > MAX_IDLE_POLLS:
            message = f"{stream.block} polls a place in GM that no core will change"
            fix = "a store reaches other cores only once it is flushed, or if it bypasses the cache"
            raise fault(Kind.DEADLOCK, message, fix)

    def _take(self, stream: Stream, name: str, signals: list[Arrival], site: int) -> None:
        self.held.append(signals)
        arguments = "wait_signal", Role.CROSS_WAIT, Pipe.S, name
        number = self._recorder.number(control.synchronise, *arguments)
        stream.append(number, site, len(self.held) - 1)

    def _hold(self, block: Block, wait: _Wait) -> None:
        if not wait.is_over():
            self._waiting[block] = wait
            scheduler = getcurrent().parent
            assert scheduler is not None
            scheduler.switch()
            del self._waiting[block]

    def is_blocked(self, block: Block) -> bool:
        return block in self._waiting and not self._waiting[block].is_over()

    def end_a_poll(self) -> bool:
        """Lets the core that has polled longest go on, if there is one."""
        for block, wait in self._waiting.items():
            if wait.is_poll:
                self._waiting[block] = wait._replace(is_over=lambda: True)
                return True
        return False

    def _number(self, verb: str, role: Role, pipe: Pipe, flag_id: int) -> int:
        name = "sync_all" if flag_id == SYNC_ALL else f"cross_core_{verb}_flag"
        detail = verb if flag_id == SYNC_ALL else f"id {flag_id}"
        return self._recorder.number(control.synchronise, name, role, pipe, detail)

    def _group(
        self, block: Block, mode: int | None
    ) -> tuple[object, Sequence[Block], Sequence[Block]]:
        """A key for the group, who must report, and who is told."""
        if mode is None:
            return None, self.blocks, self.blocks
        soc = self._recorder.soc
        if mode not in (0, 1, 2, *[PAIRED] * soc.sync.pairs_cores):
            fix = "0: all cores of this kind; 1: the vector cores of an AI Core; 2: cube and vector"
            raise fault(Kind.FLAG, f"there is no cross-core mode {mode!r}", fix)
        near = [other for other in self.blocks if mode == 0 or other.ai_core == block.ai_core]
        alike = [other for other in near if other.kind is block.kind]
        told = (
            alike
            if mode < 2 or soc.cores.coupled
            else [o for o in near if o.kind is not block.kind]
        )
        if not told:
            fix = 'use @kernel(kind="mix"), or mode 0 or 1'
            if any(other.kind is not block.kind for other in self.blocks):
                fix = (
                    f"{block} has no vector core beside it; launch at most {soc.cores.vector} cores"
                )
            raise fault(Kind.FLAG, f"mode {mode} signals between cube and vector cores", fix)
        return alike[0], alike, told

    def deadlock(self, finished: Sequence[Block], unstarted: Sequence[Block]) -> KernelError:
        by_place: dict[tuple[str, int], list[Block]] = defaultdict(list)
        for block, wait in self._waiting.items():
            by_place[wait.what, wait.site].append(block)
        places = tuple(
            self._recorder.sites[site].located(f"{_names(blocks)}: waiting for {what}")
            for (what, site), blocks in by_place.items()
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
        unheard = Counter(counter[-1] for counter in self._counters.values() if counter)
        left = []
        for meeting, receivers in unheard.items():
            sender = self.held[meeting][0]
            if receivers < self._vectors_told.get(meeting, 0):  # The vendor's samples do this.
                message = "only some of its vector cores wait for this flag of a cube core"
                place = self._recorder.sites[sender.site].located("set here")
                fix = "have each of them wait for it, or the next kernel may find it raised"
                self._recorder.warn(Finding(Kind.FLAG, message, (place,), fix))
            else:
                left += [sender] * receivers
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
