"""One physical core."""

from collections.abc import Sequence

from npusim.hardware.dma_engine import DmaEngine
from npusim.hardware.l2 import L2
from npusim.hardware.main_memory import MainMemory
from npusim.hardware.pipe import Pipe
from npusim.hardware.scalar_unit import ScalarUnit
from npusim.hardware.timetable import Process, Timetable
from npusim.hardware.traffic import Traffic
from npusim.hardware.unified_buffer import UnifiedBuffer
from npusim.hardware.vector_unit import VectorUnit
from npusim.isa.instruction import PIPES, S_LANE
from npusim.program.cells import group_indices
from npusim.program.program import Block, Program


class AICore:
    """A scalar unit that feeds six pipes, which run side by side and meet only through flags.

    It runs its blocks one after another, and `spans` has the first and last cycle of each. Where
    cube and vector cores are separate, each is an AICore that leaves the other's pipes idle.

    Left out: the instruction cache, and any cost of changing from one block to the next.
    """

    def __init__(
        self,
        program: Program,
        timetable: Timetable,
        blocks: Sequence[Block],
        traffic: Traffic,
        l2: L2 | None,
        main_memory: MainMemory,
    ) -> None:
        self._timetable, self._blocks = timetable, blocks
        self.scalar_unit = ScalarUnit(program, timetable)
        self.unified_buffer = UnifiedBuffer(program.soc)
        self.pipes: dict[str, Pipe] = {
            "V": VectorUnit(program, timetable, self.unified_buffer),
            "M": Pipe(program, timetable),
            "MTE1": Pipe(program, timetable),
            "MTE2": DmaEngine(program, timetable, traffic, l2, main_memory),
            "MTE3": DmaEngine(program, timetable, traffic, l2, main_memory),
            "FIX": DmaEngine(program, timetable, traffic, l2, main_memory),
        }
        self.spans: dict[Block, tuple[int, int]] = {}

    def run(self, cycle: int) -> Process:
        timetable, env = self._timetable, self._timetable.env
        for block in self._blocks:
            first = block.rows.start
            lanes = timetable.lane[first : block.rows.stop]
            queues = {
                PIPES[lanes[places[0]]]: places + first
                for places in group_indices(lanes)
                if lanes[places[0]] != S_LANE
            }
            pipes = [env.process(self.pipes[name].run(rows.data)) for name, rows in queues.items()]
            yield from self.scalar_unit.run(block.rows, queues.values(), cycle)
            yield env.all_of(pipes)
            end_cycle = timetable.last_end(block.rows, cycle)
            self.spans[block] = cycle, end_cycle
            cycle = end_cycle
