"""The cube's side of the Matmul objects of one AI Core, and the messages that reach it.

A vector core has no cube, so it sends its calls there, and the cube core takes them in turn.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple, TypeAlias

from npusim.ascendc.decoding.core import Core
from npusim.base.errors import CURRENT_LINE, fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.views import Buffer
from npusim.library.multiplying.cube import Cube, room_above
from npusim.library.multiplying.engine import Engine, Sums
from npusim.library.multiplying.products import Finish, Product, Stored, Tile, Tiling
from npusim.program.parcels import peers_of
from npusim.program.program import Block
from npusim.soc import Memory, Pipe

Work: TypeAlias = Callable[[], Iterator[Pipe]]
"""Runs on the cube. Each time that it yields, an answer goes out behind that pipe's work."""

CALL_BACK = -1  # As in object.h.
REQUEST, ANSWER = "a request to Matmul", "Matmul's answer"


class Message(NamedTuple):
    """One that is `joint` waits for its like from the other vector core, and is run once."""

    topic: tuple[Block, int]
    work: Work
    site: int
    is_joint: bool


class User(NamedTuple):
    """An object, and what it needs of the cube. `tops` are where its kernel's own buffers end."""

    block: Block
    identity: int
    tiling: Tiling
    tops: tuple[int, int]
    shares_l1: bool


class _Result(NamedTuple):
    engine: Engine
    sums: Sums
    is_waiting: bool


class Station:
    def __init__(self) -> None:
        self.inboxes: dict[Block, deque[Message]] = {}
        self.returned: set[Block] = set()
        self.shifts: dict[Buffer, int] = {}
        """From a tensor's address on the device to that in the program."""
        self.arguments: tuple[int, ...] = ()
        """Of the callback that is running."""
        self._core: Core | None = None
        self._engine: tuple[Hashable, Engine] | None = None
        self._results: dict[tuple[Block, int], _Result] = {}
        self._l1_top = 0

    @classmethod
    def of(cls, core: Core) -> "Station":
        key = "Matmul's station", core.stream.block.ai_core
        station: Station = core.plans.get(key) or core.plans.setdefault(key, cls())
        return station

    def open(self, core: Core, site: int) -> None:
        """By the core that has the cube, before each piece of work."""
        if not self._core:
            self._core, self.cube = core, Cube(core.stream, core.flags, self._overrun)
        self.cube.site = site

    def close(self, site: int) -> None:
        if self._core:
            self.cube.site = site
            self.end()
            self._core, self._engine, self._results = None, None, {}

    @property
    def core(self) -> Core:
        assert self._core
        return self._core

    def end(self) -> None:
        if self._engine:
            self._engine[1].end()

    def engine(self, user: User, like: Product) -> Engine:
        """All objects have the same room in L1 and L0, but for results that still wait there."""
        self._l1_top = max(user.tops[0], self._l1_top * (user.block != self.core.stream.block))
        own = user.block, user.identity
        waiting = [
            result.sums.start.buffer
            for other, result in self._results.items()
            if result.is_waiting and other != own
        ]
        l0c_top = max([user.tops[1], *(slot.address + slot.nbytes for slot in waiting)])
        key = user.shares_l1 or own, user.tiling, self._l1_top, l0c_top, like.likeness
        if not self._engine or self._engine[0] != key:
            self.end()
            self._engine = None
            room = room_above(self.core.stream, {Memory.L1: self._l1_top, Memory.L0C: l0c_top})
            self._engine = key, Engine(self.cube, room, user.tiling, like)
        return self._engine[1]

    def multiply(self, user: User, tile: Tile, into: Operand | None, accumulates: bool) -> None:
        """The result waits in L0C, unless that is the kernel's own."""
        engine, own = self.engine(user, tile.product), (user.block, user.identity)
        if into:
            engine.multiply(tile, into, accumulates)
            return
        last = self._results.get(own)
        if not accumulates:
            if last and last.is_waiting:
                self.cube.flags.barrier(Pipe.M, self.cube.site)
            self._results[own] = _Result(engine, engine.multiply(tile), True)
            return
        if not last:
            raise fault(
                Kind.OPERAND, "Iterate has no result to add to", "pass false the first time"
            )
        if not last.is_waiting:
            self.cube.order(Pipe.FIX, Pipe.M)
        self._results[own] = _Result(
            last.engine, engine.multiply(tile, last.sums.start, True), True
        )

    def store(self, user: User, result: Stored, finish: Finish) -> None:
        own = user.block, user.identity
        engine, sums, _ = self._results[own]
        self.order_stores()
        engine.store(sums, result, finish)
        self._results[own] = _Result(engine, sums, False)

    def order_stores(self) -> None:
        """One call may store where the last did."""
        self.cube.flags.barrier(Pipe.FIX, self.cube.site)

    def call_back(self, *arguments: int) -> None:
        self.arguments = arguments
        self.core.context.resume(CALL_BACK)

    def serve(self, own: Work | None = None) -> bool:
        """Until the vector cores have returned; or, with work of its `own`, for one meeting."""
        core, site = self.core, self.cube.site
        senders = deque(peers_of(core.context.meetings.blocks, core.stream.block))

        def is_over() -> bool:
            return bool(self._next(senders)) or self.returned.issuperset(senders)

        while True:
            core.context.meetings.hold(core.stream, REQUEST, is_over, site)
            messages = [self.inboxes[sender].popleft() for sender in self._next(senders)]
            if messages or own:
                self._run(messages, own or messages[0].work, site if own else messages[0].site)
            if own or not messages:
                return bool(senders)
            while senders[-1] != messages[0].topic[0]:
                senders.rotate(-1)

    def _next(self, senders: deque[Block]) -> list[Block]:
        """Whose messages can be taken. A core whose result waits in L0C keeps the cube."""
        holders = {block for (block, _), each in self._results.items() if each.is_waiting}
        holders -= self.returned
        asking = [sender for sender in senders if self.inboxes.get(sender)]
        joint = sorted(sender for sender in asking if self.inboxes[sender][0].is_joint)
        if joint and self.returned.union(joint).issuperset(senders):
            return joint
        return [each for each in asking if each not in joint and holders <= {each}][:1]

    def _run(self, messages: list[Message], work: Work, site: int) -> None:
        stream, meetings = self.core.stream, self.core.context.meetings
        if messages:
            meetings.collect(stream, REQUEST, {(REQUEST, each.topic): 0 for each in messages}, site)
        self.cube.site = site
        earlier = CURRENT_LINE.set(stream.recorder.sites[site].located)
        for pipe in work():
            for each in messages:
                meetings.post(stream, ANSWER, (ANSWER, each.topic), site, pipe)
        CURRENT_LINE.reset(earlier)

    def _overrun(self, tensor: Buffer, address: int, span_bytes: int, writes: bool) -> None:
        if tensor not in self.shifts:
            message = f"Matmul passes the end of {tensor.name!r}, which came from a LocalTensor"
            raise fault(Kind.RANGE, message, "check the shapes, or enlarge the tensor")
        self.core.context.reach(address + self.shifts[tensor], span_bytes, writes)
