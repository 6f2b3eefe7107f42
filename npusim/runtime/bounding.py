"""Stops a trial of a search as soon as one of its blocks shows that it cannot win."""

import numpy as np

from npusim.hardware.chip import launch_cycles
from npusim.isa.instruction import PIPES, S_LANE, Role
from npusim.program.stream import ROW_WIDTH, Stream

GROWTH_BETWEEN_LOOKS = 1.25
LEAST_END_RATIO = 0.98


class OutrankedError(Exception):
    def __init__(self, least_cycles: int) -> None:
        self.least_cycles = least_cycles


class Bound:
    """No launch is quicker than the busiest pipe of a block, were that never to wait."""

    def __init__(self, rival_cycles: float) -> None:
        self._rival_cycles = rival_cycles
        self._rows_seen = 0

    def check(self, stream: Stream) -> None:
        """Raises OutrankedError. Blocks are much alike, so only the first of each kind counts."""
        if stream.block.number or stream.rows <= GROWTH_BETWEEN_LOOKS * self._rows_seen:
            return
        self._rows_seen, recorder = stream.rows, stream.recorder
        weight = np.ones(stream.rows)
        numbers = np.array(stream.cells[::ROW_WIDTH])
        cost = np.array([each.cycles + each.issue_cycles for each in recorder.instructions])
        work_before = np.r_[0, cost[numbers].cumsum()]
        for loop in recorder.sampler.loops if recorder.sampler else ():
            if loop.block == stream.block and loop.is_finished:
                work = np.diff(work_before[[each.first_row for each in loop.rounds]])
                # If the work shrinks, the samples overstate what was left out.
                if all(loop.end_ratio(key, work) >= LEAST_END_RATIO for key in loop.left_out):
                    loop.weigh(weight)
        busy_cycles = [0.0] * len(PIPES)
        uses = np.bincount(numbers, weight).tolist()
        for each, count in zip(recorder.instructions, uses, strict=False):
            busy_cycles[S_LANE] += count * each.issue_cycles
            if each.role is Role.WORK:
                busy_cycles[each.lane] += count * (each.cycles - each.overlap_cycles)
        least_cycles = launch_cycles(recorder.soc, 1) + int(max(busy_cycles))
        if least_cycles > self._rival_cycles:
            raise OutrankedError(least_cycles)
