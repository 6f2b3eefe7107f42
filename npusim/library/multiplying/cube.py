"""A cube core as a product uses it: its flags, and rings of slots that they guard."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from npusim.isa.instruction import Instruction, Mode
from npusim.isa.machine import Operand
from npusim.isa.views import Buffer
from npusim.lang.allocator import Allocator
from npusim.program.flags import Flag, Flags
from npusim.program.stream import Stream
from npusim.soc import Memory, Pipe

Build: TypeAlias = Callable[..., Instruction | None]
"""Takes the chip, and then arguments that can be hashed."""


class Channel:
    """The flags from one pipe to another. When all ids are raised, the oldest is waited for."""

    def __init__(self, cube: "Cube", src: Pipe, dst: Pipe) -> None:
        self._cube, self._append = cube, cube.stream.append
        ids = range(cube.soc.sync.flag_ids)
        self._spare = [cube.flags.lent(src, dst, flag_id, "Matmul") for flag_id in ids]
        self._raised: dict[Hashable, tuple[Flag, int]] = {}  # With the row of its set.

    def set(self, topic: Hashable) -> None:
        if topic in self._raised:
            self.wait(topic)
        elif not self._spare:
            self.wait(next(iter(self._raised)))
        flag = self._spare.pop()
        self._raised[topic] = flag, self._append(flag.set_number, self._cube.site)

    def wait(self, topic: Hashable) -> None:
        if topic in self._raised:
            flag, row = self._raised.pop(topic)
            self._append(flag.wait_number, self._cube.site, row)
            self._spare.append(flag)

    def drain(self) -> None:
        for topic in list(self._raised):
            self.wait(topic)


class Cube:
    """`site` is the line that is being worked for. `overrun` is told of a use of GM that leaves
    its tensor: the tensor, the address, the bytes spanned, and whether it writes.
    """

    def __init__(
        self,
        stream: Stream,
        flags: Flags,
        overrun: Callable[[Buffer, int, int, bool], object] = lambda *_: None,
    ) -> None:
        self.stream, self.flags, self.site = stream, flags, 0
        self.recorder, self.soc = stream.recorder, stream.recorder.soc
        self._overrun = overrun
        self._channels: dict[tuple[Pipe, Pipe], Channel] = {}

    def channel(self, src: Pipe, dst: Pipe) -> Channel:
        if (src, dst) not in self._channels:
            self._channels[src, dst] = Channel(self, src, dst)
        return self._channels[src, dst]

    def order(self, first: Pipe, then: Pipe) -> None:
        self.channel(first, then).set(None)
        self.channel(first, then).wait(None)

    def drain(self) -> None:
        """Lowers every flag. Whatever fills a memory next then follows its last use."""
        for channel in self._channels.values():
            channel.drain()

    def run(self, build: Build, *arguments: Any) -> None:
        """An instruction within the core."""
        self.stream.execute(self.number(build, arguments), self.site, 0, ())

    def transfer(
        self,
        build: Build,
        outside: Operand,
        address: int,
        *arguments: Any,
        scalars: tuple[Any, ...] = (),
    ) -> None:
        """`build` is given an operand in GM that is aligned as `address` is."""
        buffer = outside.buffer
        like = Operand(buffer, int(address % self.soc.bursts.align_bytes > 0), outside.dtype)
        number = self.number(build, (like, *arguments))
        use = self.recorder.instructions[number].gm
        assert use
        if not 0 <= address - buffer.address <= buffer.nbytes - use.footprint.span_bytes:
            self._overrun(buffer, address, use.footprint.span_bytes, use.mode is not Mode.READ)
        self.stream.execute(number, self.site, address, scalars)

    def number(self, build: Build, arguments: tuple[Any, ...]) -> int:
        key, numbers = (build, arguments), self.recorder.numbers
        number = numbers.get(key)
        if number is None:
            number = numbers[key] = self.recorder.add(build(self.soc, *arguments))
        return number


def room_above(stream: Stream, tops: Mapping[Memory, int]) -> Allocator:
    """For what a kernel's own buffers leave free."""
    allocator = Allocator(stream.recorder)
    for memory, top in tops.items():
        if top:
            allocator.admit(Buffer("the kernel's own", memory, 0, top), 1, np.dtype(np.uint8))
    return allocator


class Ring:
    """Slots that one pipe fills in turn, and another reads. Each is known by what it holds."""

    def __init__(self, cube: Cube, slots: Sequence[Buffer], filler: Pipe, reader: Pipe) -> None:
        self.slots = slots
        self._stream = cube.stream
        self._ready, self._free = cube.channel(filler, reader), cube.channel(reader, filler)
        self._holding: dict[Hashable, Buffer] = {}
        self._contents: dict[Buffer, Hashable] = {}
        self._first_rows: dict[Buffer, int] = {}
        self._in_use: Buffer | None = None
        self._turn = 0

    def take(self) -> Buffer:
        """The next slot, once its reader is done with it."""
        slot = self.slots[self._turn % len(self.slots)]
        self._turn += 1
        if slot is self._in_use:
            if len(self.slots) > 1:
                return self.take()
            self.release()
        self._holding.pop(self._contents.pop(slot, None), None)
        self._free.wait(slot)
        self._first_rows[slot] = self._stream.rows
        return slot

    def fetch(self, content: Hashable, fill: Callable[..., None], *arguments: Any) -> Buffer:
        """Fills a slot, unless one has that content. None is never found again."""
        slot = self._holding.get(content)
        if slot is None:
            slot = self.take()
            fill(slot, *arguments)
            self._ready.set(slot)
            if content is not None:
                self._holding[content], self._contents[slot] = slot, content
        return slot

    def use(self, content: Hashable, fill: Callable[..., None], *arguments: Any) -> Buffer:
        """The same, and the reader moves on to that slot."""
        if self._holding.get(content) is not self._in_use:
            self.release()
        slot = self._in_use = self.fetch(content, fill, *arguments)
        self._ready.wait(slot)
        return slot

    def hand_over(self, slot: Buffer) -> None:
        """For a slot from `take`."""
        self._ready.set(slot)
        self._ready.wait(slot)

    def release(self) -> None:
        if self._in_use:
            self.give_back(self._in_use)
            self._in_use = None

    def give_back(self, slot: Buffer, with_flag: bool = True) -> None:
        stream = self._stream
        if with_flag:
            self._free.set(slot)
        number = stream.recorder.buffers[slot]
        stream.leases.fromlist([number, self._first_rows[slot], stream.rows - 1])
        self._first_rows[slot] = stream.rows
