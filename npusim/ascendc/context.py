"""What the decoder of one core's records is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.stream import Stream
from npusim.soc import Memory

MEMORIES = tuple(map(Memory, ("GM", "UB", "L1", "L0A", "L0B", "L0C", "BT", "FB")))
"""In the order of `npusim::Memory` in channel.h."""
NO_ADDRESS = -1
Reach: TypeAlias = Callable[[int, int, bool], tuple[GlobalTensor, int]]


@dataclass(frozen=True)
class Context:
    """`texts` holds the strings that `npusim::text` has numbered, and grows as the kernel runs."""

    stream: Stream
    meetings: Meetings
    count: int
    texts: Sequence[str]
    reach: Reach
    """Checks the bounds of (address in GM, bytes spanned, writes), and gives the tensor and the
    address on the device. What it only warns of may pass the end of the tensor's buffer."""
    site: Callable[[int], int]
    """The recorder's number for a word that `npusim::site_number` gave."""
    resume: Callable[[int], None]
    """Answers the call that is being decoded for now, and decodes what the kernel does next, until
    it hands back with `RETURN`."""
