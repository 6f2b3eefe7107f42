"""The chip: AI Cores over L2 and main memory."""

from collections.abc import Collection

from npusim.hardware.ai_core import AICore
from npusim.hardware.crowds import Crowds
from npusim.hardware.l2 import L2
from npusim.hardware.main_memory import MainMemory
from npusim.hardware.residency import EMPTY, Residency
from npusim.hardware.scalar_unit import cold_cycles, setup_cycles
from npusim.hardware.script import Script, scripts_of
from npusim.hardware.timetable import Timetable
from npusim.hardware.traffic import Traffic
from npusim.isa.views import Buffer
from npusim.program.program import Block, Program
from npusim.soc import Soc
from npusim.trace.building import Times


def launch_cycles(soc: Soc, cores: int, is_cold: bool = False) -> int:
    """The time that passes before any of so many physical cores issues an instruction."""
    launch_us = soc.launch.fixed_us + soc.launch.per_core_us * (cores - 1)
    cycles = round(launch_us * soc.clock_mhz) + setup_cycles(soc) + cold_cycles(soc) * is_cold
    return cycles if cores else 0


class Chip:
    """Times one launch.

    L2 starts with what is `resident`, and then with what the launch loads from the `warm` tensors.
    If `l2_is_full`, the data of unknown earlier kernels takes up the rest of it.

    Left out: the host, other streams, and changes of the clock under load.
    """

    def __init__(
        self,
        program: Program,
        resident: Residency = EMPTY,
        warm: Collection[Buffer] = (),
        l2_is_full: bool = False,
    ) -> None:
        soc, traffic = program.soc, Traffic(program, resident)
        self._program, self._timetable = program, Timetable(program)
        self.main_memory = MainMemory(soc)
        self.l2 = L2(soc, traffic, warm, l2_is_full) if soc.l2 else None
        crowds = Crowds(soc, traffic)
        seats: dict[int, dict[Block, Script]] = {}
        for block, script in scripts_of(program).items():
            seats.setdefault(block.seat, {})[block] = script
        self.cores = [
            AICore(program, self._timetable, blocks, traffic, self.l2, self.main_memory, crowds)
            for blocks in seats.values()
        ]

    def run(self, is_cold: bool = False) -> Times:
        """A kernel `is_cold` if no cache holds its code or its arguments yet."""
        env = self._timetable.env
        first_cycle = launch_cycles(self._program.soc, len(self.cores), is_cold)
        for core in self.cores:
            env.process(core.run(first_cycle, is_cold))
        env.run()
        spans = {block: span for core in self.cores for block, span in core.spans.items()}
        return self._timetable.times(first_cycle, [spans[each] for each in self._program.blocks])


def replay(program: Program, warm: bool = False, has_run: bool = False) -> Times:
    """Times a launch on its own, with all of its inputs in L2 or none.

    A kernel that is warm `has_run` before in any case.
    """
    chip = Chip(program, warm=program.inputs if warm else (), l2_is_full=warm)
    return chip.run(is_cold=not (warm or has_run))
