"""What a core's parts need to know of a stream, worked out once for all blocks that run it."""

from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES, S_LANE, Instruction, Role
from npusim.program.cells import group_indices
from npusim.program.program import Block, Program
from npusim.trace.columns import NO_ROW


class Queue(NamedTuple):
    """All that passes through one pipe. `work` has the places that are no flag or barrier."""

    places: Array
    instructions: list[Instruction]
    work: list[int]


class Script(NamedTuple):
    """A place is a row, counted from the block's first.

    By place, `occupant` is the earlier one whose room in a full queue it takes. `awaited` is a
    wait's set, or the last work before a set or a barrier. Both are NO_ROW where there is none.
    """

    instructions: list[Instruction]
    queues: dict[str, Queue]
    occupant: Array
    awaited: Array


def scripts_of(program: Program) -> dict[Block, Script]:
    table = np.fromiter(program.instructions, object, len(program.instructions))
    traits = [(x.lane, x.role is Role.WORK, x.role is Role.WAIT) for x in program.instructions]
    lane, is_work, is_wait = np.array(traits, np.int8).reshape(-1, 3).T
    depth = program.soc.scalar.queue_depth

    def script(rows: range) -> Script:
        numbers = program.instruction[rows.start : rows.stop]
        sets = program.argument[rows.start : rows.stop] - rows.start
        occupant, awaited = np.full((2, len(rows)), NO_ROW, np.int32)
        queues = {}
        for places in group_indices(lane[numbers]):
            own = numbers[places]
            if lane[own[0]] != S_LANE:
                occupant[places[depth:]] = places[:-depth]
                works = is_work[own] != 0
                last_work = np.maximum.accumulate(np.where(works, places, NO_ROW))
                awaited[places] = np.where(is_wait[own], sets[places], last_work)
                awaited[places[works]] = NO_ROW
                queue = Queue(places, table[own].tolist(), places[works].tolist())
                queues[PIPES[lane[own[0]]].value] = queue
        return Script(table[numbers].tolist(), queues, occupant, awaited)

    distinct = {at: script(program.blocks[at].rows) for at in set(program.originals)}
    return {
        block: distinct[at] for block, at in zip(program.blocks, program.originals, strict=True)
    }


def rows_of(places: Array, first_row: int) -> Array:
    return np.where(places == NO_ROW, NO_ROW, places + first_row)
