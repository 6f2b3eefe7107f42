"""The pipe that computes on the unified buffer."""

from npusim.hardware.pipe import Pipe
from npusim.hardware.timetable import Timetable
from npusim.hardware.unified_buffer import UnifiedBuffer
from npusim.isa.instruction import Instruction
from npusim.program.program import Program


class VectorUnit(Pipe):
    """V. An instruction holds it for its start-up and its repeats, and while banks conflict.

    Left out: overlap between the start-ups of independent instructions.
    """

    def __init__(
        self, program: Program, timetable: Timetable, unified_buffer: UnifiedBuffer
    ) -> None:
        super().__init__(program, timetable)
        self._unified_buffer = unified_buffer

    def hold_cycles(self, work: Instruction) -> int:
        conflicts = self._timetable.conflict_cycles
        if work not in conflicts:
            conflicts[work] = self._unified_buffer.conflict_cycles(work)
        return work.cycles + conflicts[work]
