"""One physical core."""

from collections.abc import Mapping

import numpy as np

from npusim.hardware.crowds import Crowds
from npusim.hardware.dma_engine import DmaEngine
from npusim.hardware.l2 import L2
from npusim.hardware.main_memory import MainMemory
from npusim.hardware.pipe import Pipe
from npusim.hardware.scalar_unit import ScalarUnit, cold_cycles, setup_cycles
from npusim.hardware.script import Script, rows_of
from npusim.hardware.timetable import Process, Timetable
from npusim.hardware.traffic import Traffic
from npusim.hardware.unified_buffer import UnifiedBuffer
from npusim.hardware.vector_unit import VectorUnit
from npusim.program.program import Block, Program
from npusim.trace.building import Span


class AICore:
    """A scalar unit that feeds six pipes, which run side by side and meet only through flags.

    It runs its blocks one after another, and `spans` has the times of each. Where
    cube and vector cores are separate, each is an AICore that leaves the other's pipes idle.
    """

    def __init__(
        self,
        program: Program,
        timetable: Timetable,
        blocks: Mapping[Block, Script],
        traffic: Traffic,
        l2: L2 | None,
        main_memory: MainMemory,
        crowds: Crowds,
    ) -> None:
        self._timetable, self._blocks = timetable, blocks
        self._soc = program.soc
        self.scalar_unit = ScalarUnit(program, timetable)
        self.unified_buffer = UnifiedBuffer(program.soc)
        self.pipes: dict[str, Pipe] = {
            "V": VectorUnit(timetable, self.unified_buffer),
            "M": Pipe(timetable),
            "MTE1": Pipe(timetable),
            "MTE2": DmaEngine(timetable, traffic, l2, main_memory, crowds),
            "MTE3": DmaEngine(timetable, traffic, l2, main_memory, crowds),
            "FIX": DmaEngine(timetable, traffic, l2, main_memory, crowds),
        }
        self.spans: dict[Block, Span] = {}

    def run(self, cycle: int, is_cold: bool) -> Process:
        timetable, env = self._timetable, self._timetable.env
        soc = self._soc
        for block, script in self._blocks.items():
            first, stop = block.rows.start, block.rows.stop
            np.asarray(timetable.waited_for)[first:stop] = rows_of(script.awaited, first)
            pipes = [
                env.process(self.pipes[name].run((queue.places + first).data, queue.instructions))
                for name, queue in script.queues.items()
            ]
            yield from self.scalar_unit.run(block.rows, script, cycle)
            yield env.all_of(pipes)
            end_cycle = timetable.last_end(block.rows, cycle)
            self.spans[block] = Span(
                cycle, end_cycle, setup_cycles(soc, is_cold), cold_cycles(soc) * is_cold
            )
            cycle = end_cycle + round(soc.launch.block_us * soc.clock_mhz) + setup_cycles(soc)
            is_cold = False
