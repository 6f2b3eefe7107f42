"""The pipe that computes on the unified buffer."""

from npusim.hardware.pipe import Pipe
from npusim.hardware.timetable import Timetable
from npusim.hardware.unified_buffer import UnifiedBuffer
from npusim.isa.instruction import Instruction


class InFlight:
    """The blocks that vector work has used since the unit last ran empty."""

    def __init__(self) -> None:
        self._read_blocks = self._written_blocks = 0

    def hidden_cycles(self, work: Instruction, queued_cycles: int) -> int:
        """Adds work, and returns how much of its start-up has passed behind the earlier work.

        One that depends on any of that follows a barrier: the kernel's own, or the compiler's.
        """
        reads, writes = work.read_blocks, work.written_blocks
        written = self._written_blocks
        if not queued_cycles or written & (reads | writes) or self._read_blocks & writes:
            self._read_blocks, self._written_blocks = reads, writes
            return 0
        self._read_blocks |= reads
        self._written_blocks |= writes
        return min(work.overlap_cycles, queued_cycles)


class VectorUnit(Pipe):
    """V. An instruction holds it for its start-up and its repeats, and while banks conflict.

    Where the chip overlaps start-ups, an independent instruction starts up behind earlier ones.

    Left out: overlap between register functions.
    """

    def __init__(self, timetable: Timetable, unified_buffer: UnifiedBuffer) -> None:
        super().__init__(timetable)
        self._unified_buffer, self._in_flight = unified_buffer, InFlight()

    def hold_cycles(self, row: int, work: Instruction, queued_cycles: int) -> int:
        conflicts = self._timetable.conflict_cycles
        if work not in conflicts:
            conflicts[work] = self._unified_buffer.conflict_cycles(work)
        cycles = work.cycles + conflicts[work]
        if work.overlap_cycles and (hidden := self._in_flight.hidden_cycles(work, queued_cycles)):
            self._timetable.extra_cycles[row] = -hidden
            return cycles - hidden
        return cycles
