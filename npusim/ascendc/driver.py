"""Serves a child's requests, and runs the blocks of its kernels through the decoder."""

import itertools
import os
import struct
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from npusim.ascendc import crashes
from npusim.ascendc.child import HEADER_WORDS, NO_SEAT, Child, Request, Words
from npusim.ascendc.context import MEMORIES, Context
from npusim.ascendc.decoding import CALLS, finish
from npusim.ascendc.decoding.core import Core
from npusim.ascendc.quoting import quotable
from npusim.ascendc.regions import Reach, Region, Space
from npusim.ascendc.repeats import received_sample
from npusim.ascendc.stacks import SEPARATOR
from npusim.base.errors import CURRENT_LINE, MOST_CALLERS, InputError, KernelError
from npusim.base.findings import Finding, Kind, Location
from npusim.isa.instruction import GARBAGE_BYTE
from npusim.isa.views import ceil_div
from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.program import Site
from npusim.program.recorder import Recorder
from npusim.program.stream import Stream
from npusim.soc import CoreKind, Memory, Soc

_KINDS = (CoreKind.VECTOR, CoreKind.CUBE, CoreKind.MIX)  # As `npusim::Kind` orders them.


class Record(NamedTuple):
    """`site` is a word that `Driver.site` reads."""

    request: Request
    site: int
    fields: tuple[int, ...]


class Started(NamedTuple):
    """A launch that the child waits to run. `pointers` has an address for each parameter."""

    name: str
    kind: CoreKind
    site: Site
    launch_site: Site
    blocks: int
    pointers: list[tuple[str, int]]
    one_vector: bool


class Driver:
    def __init__(self, child: Child, soc: Soc, title: str, host: str = "") -> None:
        """`host` names the code that runs outside kernels."""
        self._host = host or f"the host code of {title}"
        self.child, self.soc, self.space = child, soc, Space(child)
        self.texts: list[str] = []
        self._has_begun = False
        self._title, self._quotable = title, cache(quotable)

    def site(self, word: int) -> Site | None:
        if not word:
            return None
        text, line = divmod(word, 1 << 32)
        file, *addresses = self.texts[text - 1].split(SEPARATOR)
        # The first is the site itself, and the last is what rewriting.py wraps a kernel in.
        callers = self.child.lines.of(int(each, 16) for each in addresses)[1:-1][:MOST_CALLERS]
        quoted = tuple((self._quotable(each), at) for each, at in callers)
        return Site(self._quotable(file), line, quoted)

    def next_request(self) -> Record | None:
        """What the host's code asks for next, or None if it has ended."""
        while (words := self.child.receive()) is not None:
            at, last = 0, None
            while at < len(words):
                call, site, count = words[at : at + HEADER_WORDS]
                at += HEADER_WORDS + count
                last = Record(Request(call), site, words[at - count : at])
                self.serve_anywhere(last, self._host)
            if last and last.request is not Request.TEXT:
                return last
            self.child.reply(NO_SEAT)
        if (status := self.child.wait()) < 0:
            raise crashes.ended(self._title, status, ())
        return None

    def serve_anywhere(self, record: Record, who: str, fallback: Site | None = None) -> None:
        """Serves the requests that both host code and a kernel can make."""
        request, word, fields = record
        if request is Request.TEXT:
            text = struct.pack(f"{len(fields)}q", *fields).partition(b"\0")[0]
            self.texts.append(os.fsdecode(text))
        elif request is Request.CRASH:
            place = crashes.place_of(
                self.child.lines.of(fields[1:]), in_kernel=fallback is not None
            )
            if not place and (site := self.site(word) or fallback):
                place = site.located("its last call" if word else "the kernel")
            raise crashes.ended(who, -fields[0], [place] if place else [])
        elif request is Request.REFUSE:
            places = tuple(site.located() for site in [self.site(word) or fallback] if site)
            raise KernelError(Finding(Kind.OPERAND, self.texts[fields[0]], places))

    def started(self, record: Record) -> Started:
        name, cores, names = (self.texts[number] for number in record.fields[:3])
        launch_word, blocks, *addresses = record.fields[3:]
        site = self.site(record.site)
        assert site
        kind, self._has_begun = self._kind(cores, name, site), False
        pointers = list(zip(names.split(","), addresses, strict=False))
        return Started(
            name, kind, site, self.site(launch_word) or site, blocks, pointers, cores == "1:1"
        )

    def begin(self, extents: Sequence[int]) -> None:
        """Tells the launch where its tensors lie. Its blocks can then run, more than once too."""
        if not self._has_begun:
            self.child.reply(NO_SEAT, len(extents) // 2, extents)
            self.child.receive()
        self._has_begun = True

    def _kind(self, cores: str, name: str, site: Site) -> CoreKind:
        kinds = {"0:1": CoreKind.VECTOR, "1:0": CoreKind.CUBE, "1:1": CoreKind.MIX}
        kinds[f"1:{ceil_div(self.soc.cores.vector, self.soc.cores.cube)}"] = CoreKind.MIX
        if self.soc.cores.coupled:
            kinds["1:2"] = CoreKind.MIX
        if cores not in kinds:
            raise InputError(
                f"{name} asks for cube and vector cores as {cores}, which npusim lacks on "
                f"{self.soc.name}; it has {', '.join(kinds)}\n{site.located().excerpt()}"
            )
        return kinds[cores]


class _Sites(dict[int, int]):
    """The recorder's number for each word."""

    def __init__(self, read: Callable[[int], Site], recorder: Recorder) -> None:
        # A line has several words if the compiler made several calls of it.
        self._read, self._number = read, cache(recorder.numbering.add)

    def __missing__(self, word: int) -> int:
        self[word] = self._number(self._read(word))
        return self[word]


class Blocks:
    """The `Body` of one launch. The child runs the block whose turn it is here."""

    def __init__(
        self, driver: Driver, started: Started, tensors: Mapping[Region, GlobalTensor]
    ) -> None:
        self._driver, self._started, self._tensors = driver, started, tensors
        self._reach = Reach(driver.space, tensors, driver.soc)
        self._finished = 0
        self._sites: _Sites | None = None
        # With timing alone, a scalar read of unknown data gives 0.
        self._filler = GARBAGE_BYTE if all(each.known for each in tensors.values()) else 0

    def __call__(self, stream: Stream, meetings: Meetings, count: int) -> None:
        driver, child, kernel_site = self._driver, self._driver.child, self._started.site
        if self._sites is None:
            self._sites = _Sites(lambda word: driver.site(word) or kernel_site, stream.recorder)
            driver.begin(self._reach.extents())
        sites = self._sites
        reach = partial(self._reach, stream)
        texts, seat, word = driver.texts, stream.block.seat, 0
        answers = itertools.count()

        def receive() -> Iterable[Words] | None:
            if sampler := stream.recorder.sampler:
                if sampler.is_long(next(answers)):
                    sampler.obstacle = "the kernel keeps waiting for a value, or for another core"
                return received_sample(child, seat, stream)
            return None if (words := child.receive()) is None else [words]

        def current_line(label: str) -> Location:
            return stream.recorder.sites[sites[word]].located(label)

        def resume(answer: int, start: Sequence[int] = ()) -> None:
            """Decodes until the kernel ends, or hands back to the call that resumed it."""
            nonlocal word
            child.reply(seat, answer, start)
            while (parts := receive()) is not None:
                result = None
                for words in parts:
                    at, end = 0, len(words)
                    while at < end:
                        call, word, first = words[at], words[at + 1], at + HEADER_WORDS
                        at = first + words[at + 2]
                        if call >= 0:
                            name = texts[call]
                            result = CALLS[name](core, name, sites[word], words[first:at])
                        elif call in (Request.END, Request.RETURN):
                            return
                        else:
                            self._serve(Record(Request(call), word, words[first:at]), stream)
                child.reply(seat, result or 0)
            place = current_line("the last call that was seen" if word else "the kernel")
            raise crashes.ended(self._who(stream), child.wait(), [place])

        core = Core(Context(stream, meetings, count, texts, reach, sites.__getitem__, resume))
        CURRENT_LINE.set(current_line)  # Each greenlet has its own.
        resume(0, self._seat(stream, count))
        finish(core, sites[0])
        self._finish(len(meetings.blocks))

    def _who(self, stream: Stream) -> str:
        return f"kernel {self._started.name}, on {stream.block},"

    def _serve(self, record: Record, stream: Stream) -> None:
        self._driver.serve_anywhere(record, self._who(stream), self._started.site)
        if record.request is not Request.TEXT:
            place = (self._driver.site(record.site) or self._started.site).located()
            message = "a kernel makes a call that only host code can make"
            raise KernelError(Finding(Kind.OPERAND, message, (place,)))

    def _seat(self, stream: Stream, count: int) -> list[int]:
        """Gives a block its memory. Returns `Start` of runtime/cores.cpp."""
        child, soc, block = self._driver.child, self._driver.soc, stream.block
        base = child.seat_offset(block.seat)
        stream.memory = child.view(base, stream.nbytes)
        stream.memory.fill(self._filler)
        is_helper = (
            self._started.kind is CoreKind.MIX
            and block.kind is CoreKind.VECTOR
            and not self._started.one_vector
        )
        sub_blocks = ceil_div(soc.cores.vector, soc.cores.cube) if is_helper else 1
        offsets, sizes = [child.gm_offset], [soc.gm.bytes]
        for memory in MEMORIES[1:]:
            is_there = soc.cores.coupled or (memory is Memory.UB) == (block.kind is CoreKind.VECTOR)
            offsets.append(base + stream.recorder.memory_offsets[memory])
            sizes.append(soc.memories[memory].bytes * is_there)
        place = block.number, count, block.number % sub_blocks, sub_blocks
        return [*place, _KINDS.index(block.kind), *offsets, *sizes]

    def _finish(self, total: int) -> None:
        self._finished += 1
        if self._finished == total:
            sys.stdout.flush()  # What the kernel printed comes before what the host prints next.
            for tensor in self._tensors.values():
                tensor.end_sharing()
