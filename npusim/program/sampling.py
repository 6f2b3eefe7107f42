"""Leaves out most rounds of long loops, for an estimate, and notes what it left out."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.views import round_up
from npusim.program.program import Block

if TYPE_CHECKING:
    from npusim.program.stream import Stream

Item = TypeVar("Item")

LEAST_HEAD = 8
HEAD_UNIT = 4  # Half a head then holds whole turns of a double buffer.
TAIL_ROUNDS = 3
ROUNDS_OF_EACH_KEY = 3


def _always(first_row: int) -> bool:
    return True


class Round(NamedTuple):
    """One that ran, from a row of its block on."""

    number: int
    key: Hashable
    first_row: int


@dataclass
class Loop:
    """A loop of one block. The rounds before number `head` ran, and those from `tail` on.

    Between them ran only a few of each new key.
    """

    block: Block
    head: int = 0
    tail: int = 0
    rounds: list[Round] = field(default_factory=list)
    left_out: Counter[Hashable] = field(default_factory=Counter)
    is_finished: bool = False

    def samples(self, key: Hashable) -> list[int]:
        """The places in `rounds` of those that stand for the ones left out with this key.

        The first half of the head only warms up, and a round after a gap may have to as well.
        """
        own = [
            at
            for at, each in enumerate(self.rounds)
            if each.key == key and self.head // 2 <= each.number < self.tail
        ]
        return [at for at in own if self.follows_on(at)] or own

    def disturbed(self, key: Hashable) -> list[int]:
        """The others with this key after the head, which a gap may have slowed, but the last."""
        later = (at for at in range(self.head, len(self.rounds) - 1) if self.rounds[at].key == key)
        return sorted(set(later) - set(self.samples(key)))

    def weigh(self, weight: Array) -> None:
        """Makes each row of the block that is in a sample count for those it stands for too."""
        for key, count in self.left_out.items():
            for at in (own := self.samples(key)):
                rows = slice(self.rounds[at].first_row, self.rounds[at + 1].first_row)
                weight[rows] *= 1 + count / len(own)

    def end_ratio(self, key: Hashable, work: Array) -> float:
        """How much more work such a round has at the end than any sample, given each round's."""
        own = self.samples(key)
        # The last round may be short, and the one after the gap may load what others keep.
        is_usual = self.rounds[-2].key == key and self.follows_on(-2)
        probe = work[-1 if is_usual else own[0]]
        return float(probe / max(1, np.clip(probe, work[own].min(), work[own].max())))

    def follows_on(self, at: int) -> bool:
        return self.rounds[at - 1].number + 1 == self.rounds[at].number


class Sampler:
    """For one execution of a launch. With a larger `scale`, more rounds run.

    Short rounds cost little, so a head has enough of them for about `head_rows`.

    `doubt` is a reason not to project from it, and `obstacle` one why a long loop ran whole.
    `trusts_kernel` says that rounds were left out on the kernel's word, and so may cause a fault.
    """

    def __init__(self, scale: int, head_rows: int) -> None:
        self.loops: list[Loop] = []
        self.doubt = self.obstacle = ""
        self.trusts_kernel = False
        self._scale, self._head_rows = scale, head_rows
        self._cuts: dict[int, tuple[int, int]] = {}
        self._share = 0.0

    def is_long(self, count: int) -> bool:
        return count >= 2 * LEAST_HEAD * self._scale + TAIL_ROUNDS

    def among(
        self,
        stream: "Stream",
        items: Iterable[Item],
        key: Callable[[Item], Hashable] | None,
        may_skip: Callable[[int], bool] = _always,
    ) -> Iterator[Item]:
        """The items whose rounds are to run."""
        first_row, most = stream.rows, stream.recorder.max_rows
        listed = items if isinstance(items, Sequence) else list(islice(items, most))
        if stream.rows > first_row or (listed is not items and len(listed) == most):
            self.doubt = "the items of a loop cannot be listed ahead of its rounds"
        key_at = (lambda at: key(listed[at])) if key else None
        for at in self.rounds(stream, len(listed), key_at, may_skip):
            yield listed[at]

    def rounds(
        self,
        stream: "Stream",
        count: int,
        key: Callable[[int], Hashable] | None = None,
        may_skip: Callable[[int], bool] = _always,
    ) -> Iterator[int]:
        """The numbers of the rounds that are to run. Those with one key do the same work.

        `may_skip` is asked after the head, and is given the row at which that began.
        """
        if not self.is_long(count):
            yield from range(count)
            return
        loop = Loop(stream.block)

        def noted(at: int) -> int:
            loop.rounds.append(Round(at, key(at) if key else None, stream.rows))
            loop.is_finished = at == count - 1
            return at

        yield noted(0)
        rows_left = stream.recorder.rows_left
        yield noted(1)
        # Whoever only lists the rounds issues nothing in them.
        if stream.rows == loop.rounds[1].first_row:
            yield from range(2, count)
            return
        loop.head, loop.tail = self._cut(count, rows_left - stream.recorder.rows_left)
        yield from map(noted, range(2, min(loop.head, count)))
        if loop.tail < 2 * loop.head or not may_skip(loop.rounds[0].first_row):
            yield from range(loop.head, count)
            return
        self.loops.append(loop)
        stream.forget_values()
        if key:
            seen = Counter(each.key for each in loop.rounds[loop.head // 2 :])
            for at in range(loop.head, loop.tail):
                if seen[own := key(at)] < ROUNDS_OF_EACH_KEY * self._scale:
                    seen[own] += 1
                    yield noted(at)
                else:
                    loop.left_out[own] += 1
        else:
            loop.left_out[None] = loop.tail - loop.head
        yield from map(noted, range(loop.tail, count))

    def _cut(self, count: int, rows_in_round: int) -> tuple[int, int]:
        """Where the head ends and the tail starts. The cores' samples must keep in step."""
        for near in (count, count + 1, count - 1):
            if near in self._cuts:
                return self._cuts[near]
        least = LEAST_HEAD * self._scale
        cheap = min(self._head_rows // rows_in_round, max(2 * LEAST_HEAD, count // 3))
        head = max(least, round_up(cheap, HEAD_UNIT) * self._scale)
        in_step = max(least, HEAD_UNIT * round(self._share * count / HEAD_UNIT))
        if self._share and in_step <= 2 * head:
            head = in_step
        else:
            self._share = head / count
        # After an even gap, a round finds the half of a double buffer that its number says.
        return self._cuts.setdefault(count, (head, (count - TAIL_ROUNDS) // 2 * 2))
