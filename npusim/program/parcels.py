"""Copies from one core straight into the memory of another in its AI Core.

The sender computes such a copy in its own image of that memory. The result goes out with the
sender's next cross-core flag, and the receiver takes it in after its next wait.
"""

from collections.abc import Sequence
from typing import NamedTuple

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect, Instruction
from npusim.program.program import Block


class Parcel(NamedTuple):
    """`values` is None if they are unknown, and `undefined` if no bit is."""

    copy: Instruction
    site: int
    values: Array | None
    undefined: Array | None

    def as_instruction(self) -> Instruction:
        """What it does to the receiver's undefined bytes."""

        def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
            shadows[0][...] = self.undefined

        spoils = self.undefined is not None
        effect = Effect(self.copy.effect.results[:1], spread=spread, leaves_undefined=spoils)
        return Instruction(self.copy.name, self.copy.pipe, effect=effect)


def peers_of(blocks: Sequence[Block], block: Block) -> list[Block]:
    """The cores of the other kind in its AI Core."""
    return [
        each for each in blocks if each.ai_core == block.ai_core and each.kind is not block.kind
    ]


def require_peer(blocks: Sequence[Block], block: Block, number: int) -> None:
    if number not in range(count := len(peers_of(blocks, block))):
        message = f"{block} has no peer {number}: {count} cores of the other kind are beside it"
        raise fault(Kind.UNSUPPORTED, message, "" if count else "this takes a mixed kernel")
