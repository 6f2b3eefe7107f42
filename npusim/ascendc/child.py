"""A built program as a child process. runtime/wire.h is the other end of what is here."""

import mmap
import os
import socket
import struct
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import IO, Self, TypeAlias

import numpy as np

from npusim.ascendc.context import MEMORIES
from npusim.ascendc.stacks import Lines
from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.isa.views import round_up
from npusim.soc import Soc

BUFFER_WORDS = 1 << 16
HEADER_WORDS = 3  # Of a record: the call, the site and the number of fields.
NO_SEAT = -1
GM_SPAN_BYTES = 1 << 40  # Only the pages that are touched take any memory.
_SEATS_OFFSET = 1 << 20
_WORD, _REPLY = struct.Struct("q"), struct.Struct("qq")

Words: TypeAlias = tuple[int, ...]


class Request(IntEnum):
    """The channel's own records."""

    TEXT = -1
    END = -2
    CRASH = -3
    REFUSE = -4
    LAUNCH = -5
    ARGUMENTS = -6
    ALLOCATE = -7
    RELEASE = -8
    HOST_ACCESS = -9
    CLOCK = -10
    RETURN = -11


def figures(soc: Soc) -> bytes:
    """`npusim::Chip` of host.h."""
    local = [soc.memories.get(each) for each in MEMORIES]
    sizes = [each.bytes if each else soc.gm.bytes for each in local]
    sizes += [each.reported_bytes if each else soc.gm.bytes for each in local]
    cores, l2_bytes = soc.cores, soc.l2.bytes if soc.l2 else 0
    words = [soc.architecture, cores.vector, cores.cube, cores.coupled, round(soc.clock_mhz * 1000)]
    return struct.pack(f"{6 + len(sizes)}q63sx", *words, l2_bytes, *sizes, soc.name.encode())


class Child:
    """It and the simulator take turns, so they share memory without locks.

    Leaving the `with` block ends the process, if it has not ended by itself. With a `log`,
    it prints there, and has no standard input.
    """

    def __init__(
        self, executable: Path, arguments: Sequence[str], soc: Soc, log: IO[bytes] | None = None
    ) -> None:
        self.goes_on = False
        """Whether the last records only filled the buffer, and so wait for no answer."""
        local_bytes = sum(round_up(each.bytes, mmap.PAGESIZE) for each in soc.memories.values())
        # Each seat's UB starts a page, so that runtime/pointers.cpp can protect it.
        self._seat_bytes = round_up(local_bytes, mmap.PAGESIZE) + mmap.PAGESIZE
        self.gm_offset = self.seat_offset(soc.cores.vector + soc.cores.cube)
        settings = self.gm_offset, GM_SPAN_BYTES, limits.SILENT_SECONDS.value
        self._socket, theirs = socket.socketpair()
        with theirs, os.fdopen(os.memfd_create("npusim"), "r+b") as file:
            try:
                file.truncate(self.gm_offset + GM_SPAN_BYTES)
                self._memory = mmap.mmap(file.fileno(), 0)
                self._memory.seek(BUFFER_WORDS * _WORD.size)
                self._memory.write(struct.pack("3q", *settings) + figures(soc))
                self._process = subprocess.Popen(
                    [executable, *arguments],
                    stdin=subprocess.DEVNULL if log else None,
                    stdout=log,
                    stderr=log,
                    pass_fds=(theirs.fileno(), file.fileno()),
                    env={**os.environ, "NPUSIM_CHANNEL": f"{theirs.fileno()} {file.fileno()}"},
                )
            except OSError as error:
                self._socket.close()
                raise InputError(f"cannot start {executable}: {error.strerror}") from None
        self.lines = Lines(executable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()
        self.lines.close()

    def seat_offset(self, seat: int) -> int:
        return _SEATS_OFFSET + seat * self._seat_bytes

    def view(self, offset: int, nbytes: int) -> Array:
        return np.frombuffer(self._memory, np.uint8, nbytes, offset)

    def discard(self, offset: int, nbytes: int) -> None:
        """Gives whole pages back to the system. They then read as zeros."""
        self._memory.madvise(mmap.MADV_REMOVE, offset, round_up(nbytes, mmap.PAGESIZE))

    def receive(self) -> Words | None:
        """Waits for the next records. None means that the process is ending."""
        count = self._await_words()
        return None if count is None else struct.unpack_from(f"{count}q", self._memory)

    def receive_array(self) -> Array | None:
        count = self._await_words()
        return None if count is None else np.frombuffer(self._memory, np.int64, count).copy()

    def _await_words(self) -> int | None:
        try:
            message = self._socket.recv(_WORD.size, socket.MSG_WAITALL)
        except ConnectionError:
            return None
        if not message:
            return None
        (count,) = _WORD.unpack(message)
        self.goes_on = count < 0
        return int(abs(count))

    def reply(self, seat: int, answer: int = 0, words: Sequence[int] = ()) -> None:
        if words:
            if len(words) > BUFFER_WORDS:
                raise InputError("the launch has more arguments or allocations than npusim takes")
            struct.pack_into(f"{len(words)}q", self._memory, 0, *words)
        # An unsigned answer wraps round, as it does in C++.
        message = _REPLY.pack(seat, (answer + 2**63) % 2**64 - 2**63)
        with suppress(ConnectionError):  # `receive` will tell.
            self._socket.sendall(message)

    def wait(self) -> int:
        """The exit status, or minus the signal that ended it."""
        return self._process.wait()
