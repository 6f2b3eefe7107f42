"""The flags in L0C by which the cube and its store hand tiles to each other, fractal by fractal."""

from typing import NamedTuple

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa import control
from npusim.isa.instruction import Instruction, Role, UnitFlag
from npusim.isa.views import block_sets
from npusim.program.recorder import Recorder
from npusim.soc import Memory, Pipe


class _Handed(NamedTuple):
    """Blocks of L0C that a pipe has let go of, at a row of the stream."""

    blocks: int
    row: int
    by: Instruction


class UnitFlags:
    """They show in a stream as sets and waits, which cost the scalar unit nothing."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._full_blocks = 0
        self._handed: dict[Pipe, list[_Handed]] = {Pipe.M: [], Pipe.FIX: []}
        self._blocks: dict[Instruction, int] = {}

    def wait_before(self, work: Instruction) -> tuple[int, int] | None:
        """The number of the wait that it needs, and the row of the set."""
        blocks, stores = self._blocks_of(work), work.pipe is Pipe.FIX
        if bool(self._full_blocks & blocks & -blocks) != stores:
            other, state = ("mmad", "filled") if stores else ("fixpipe", "emptied")
            message = f"this {work.name} waits for ever for its unit flag: no {other} has {state} "
            fix = f"give the last {other} on the tile before it a unit flag of 3"
            raise fault(Kind.DEADLOCK, message + "the tile and handed it over", fix)
        handed = self._handed[Pipe.M if stores else Pipe.FIX]
        for at in reversed(range(len(handed))):
            if handed[at].blocks & blocks:
                _, row, by = handed[at]
                del handed[: at + 1]
                return self._recorder.number(control.unit_flag, Role.WAIT, work, by), row
        return None

    def set_after(self, work: Instruction, row: int) -> int | None:
        """The number of the set that goes in this row, if the work hands its tile over."""
        if work.unit_flag is not UnitFlag.HANDS_OVER:
            return None
        blocks = self._blocks_of(work)
        self._full_blocks |= blocks
        if work.pipe is Pipe.FIX:
            self._full_blocks ^= blocks
        self._handed[work.pipe].append(_Handed(blocks, row, work))
        return self._recorder.number(control.unit_flag, Role.SET, work)

    def clear(self) -> None:
        self._full_blocks = 0

    def _blocks_of(self, work: Instruction) -> int:
        if work not in self._blocks:
            use = next(use for use in work.accesses if use.buffer.memory is Memory.L0C)
            self._blocks[work] = block_sets(use.buffer, use.address, use.footprint)[0]
        return self._blocks[work]
