"""How one core reaches the cube: directly, or by messages and through GM."""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from npusim.ascendc.context import Reach
from npusim.ascendc.decoding import copies
from npusim.ascendc.decoding.core import Core, Doubt, Fields
from npusim.ascendc.decoding.matmul.station import ANSWER, REQUEST, Message, Station, Work
from npusim.ascendc.decoding.places import IN_GM, IN_GM_PAST_L2
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.base.tensors import Workspace
from npusim.isa.machine import Copy, Operand
from npusim.isa.views import Buffer, ceil_div, round_up
from npusim.library.multiplying.products import Stored
from npusim.program.global_memory import GlobalTensor
from npusim.program.parcels import peers_of
from npusim.soc import BLOCK_BYTES, CoreKind, Memory, Pipe
from npusim.soc.terms import FRACTAL_ROWS


class Ticket(NamedTuple):
    """For the answers to one message."""

    topic: Hashable
    answers: int


def warn_without(core: Core, option: str) -> None:
    core.warn(Doubt(Kind.UNSUPPORTED, f"Matmul is timed without {option}; its values are the same"))


class Link:
    def __init__(self, core: Core) -> None:
        self.core, self.station = core, Station.of(core)
        self.is_remote = core.stream.block.kind is CoreKind.VECTOR and not core.soc.cores.coupled
        self.peers = peers_of(core.context.meetings.blocks, core.stream.block)
        self._sent = 0
        self._forwarded = Ticket(None, 0)
        if self.is_remote:
            core.forward = self._forward

    def send(self, work: Work, site: int, answers: int = 1, is_joint: bool = False) -> Ticket:
        """A message leaves through UB, and so follows the core's earlier stores."""
        core, block = self.core, self.core.stream.block
        if not self.is_remote:
            self.station.open(core, site)
            deque(work(), 0)
            return Ticket(None, 0)
        if not self.peers:
            message = "this vector core has no cube beside it for Matmul"
            raise fault(Kind.UNSUPPORTED, message, "declare the kernel `__mix__(1, 2)`")
        self._sent += 1
        topic = block, self._sent
        core.context.meetings.post(core.stream, REQUEST, (REQUEST, topic), site, Pipe.MTE3)
        self.station.inboxes.setdefault(block, deque()).append(Message(topic, work, site, is_joint))
        return Ticket((ANSWER, topic), answers)

    def wait(self, ticket: Ticket, site: int, answer: int | None = None) -> None:
        """For the last answer, unless another is named."""
        core = self.core
        if ticket.answers:
            wanted = {ticket.topic: ticket.answers - 1 if answer is None else answer}
            core.context.meetings.collect(core.stream, ANSWER, wanted, site)
        elif core.soc.cores.coupled:
            core.flags.barrier("ALL", site)

    def staging(self, purpose: Hashable) -> Buffer:
        """A part of the system's workspace as large as UB. No kernel needs to bring it."""
        core = self.core
        made: dict[Hashable, Buffer] = core.plans.setdefault("system workspace", {})
        key = core.stream.block.ai_core, purpose
        if key not in made:
            nbytes = core.soc.memories[Memory.UB].bytes
            address = core.soc.gm.bytes - (len(made) + 1) * nbytes
            made[key] = buffer = core.recorder.buffer(
                "system workspace", Memory.GM, address, nbytes
            )
            spec = Workspace(nbytes, np.uint8)
            core.recorder.tensors[buffer] = GlobalTensor(
                buffer, spec, core.recorder.tracks_undefined
            )
        return made[key]

    def stage(self, source: Operand, nbytes: int, buffer: Buffer, site: int) -> None:
        """From UB to where the cube can load it."""
        self.order(Pipe.V, Pipe.MTE3, site)
        self._copy(Copy(Operand(buffer, buffer.address, source.dtype), source, nbytes), site)
        if not self.is_remote:
            self.core.flags.barrier("ALL", site)

    def fetch(
        self, dst: Operand, base: Stored, part: Stored, shape: tuple[int, int], site: int
    ) -> None:
        """Brings a `part` of what lies at `base` in GM to the same place from `dst` on."""
        (rows, columns), size = shape, part.dtype.itemsize
        bursts, burst_bytes, pitch = rows, columns * size, part.stride * size
        if part.width:
            bursts, pitch = ceil_div(columns, part.width), pitch * part.width
            burst_bytes = min(pitch, round_up(rows, FRACTAL_ROWS) * part.width * size)
        offset = part.start.address - base.start.address
        if burst_bytes == pitch or (pitch | offset) % BLOCK_BYTES:
            lead = offset % BLOCK_BYTES
            offset, burst_bytes = offset - lead, lead + (bursts - 1) * pitch + burst_bytes
            bursts, pitch = 1, round_up(burst_bytes, BLOCK_BYTES)
        ends = (each._replace(address=each.address + offset) for each in (dst, base.start))
        gaps = pitch - round_up(burst_bytes, BLOCK_BYTES), pitch - burst_bytes
        self._copy(Copy(next(ends), next(ends), burst_bytes, bursts, *gaps), site)

    def through_gm(self, path: str) -> None:
        if path in self.core.soc.paths:
            warn_without(self.core, "the direct copy from {} to {}".format(*path.split("_")))

    def _forward(self, name: str, site: int, fields: Fields) -> None:
        """A copy into TSCM. What comes from UB is loaded from the system's workspace."""
        core, station, (place, address) = self.core, self.station, fields[5:7]
        reach: Reach | None = None
        if place not in (IN_GM, IN_GM_PAST_L2):
            self.through_gm("UB_L1")
            source = core.places.operand(place, address, np.dtype(np.uint8))
            staged = self.staging((core.stream.block, "TSCM"))
            self.wait(self._forwarded, site)
            self.stage(source, source.buffer.address + source.buffer.nbytes - address, staged, site)
            fields = 0, *fields[1:5], IN_GM, 0, *fields[7:]

            def reach(offset: int, *_: object) -> tuple[GlobalTensor, int]:
                return core.recorder.tensors[staged], staged.address + offset

        def work() -> Iterator[Pipe]:
            station.cube.order(Pipe.MTE1, Pipe.MTE2)
            copies.copy(station.core, name, site, fields, reach or station.core.context.reach)
            station.cube.order(Pipe.MTE2, Pipe.MTE1)
            yield Pipe.MTE2

        self._forwarded = self.send(work, site)

    def order(self, first: Pipe, then: Pipe, site: int) -> None:
        flags = self.core.flags
        flag = flags.lent(first, then, self.core.soc.sync.flag_ids - 1, "Matmul")
        flags.set(flag, site)
        flags.wait(flag, site)

    def _copy(self, form: Copy, site: int) -> None:
        side = "dst" if form.dst.memory is Memory.GM else "src"
        outside: Operand = getattr(form, side)
        like = outside._replace(address=outside.address % self.core.soc.bursts.align_bytes)
        number, doubts = self.core.number(form._replace(**{side: like}))  # type: ignore[arg-type]
        for doubt in doubts:
            self.core.warn(doubt)
        self.core.run(number, site, outside.address, ())
