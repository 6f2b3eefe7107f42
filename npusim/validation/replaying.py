"""Simulates what was measured."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import name_of
from npusim.base.errors import NpuSimError
from npusim.base.processes import ProcessPool, pool_size
from npusim.hardware import replay
from npusim.ops.problems import choose_tiling, make_job
from npusim.ops.registry import find_operator
from npusim.ops.running import plan_job
from npusim.ops.simulation import unchecked_program
from npusim.program.program import Program
from npusim.soc import Memory, Soc
from npusim.soc.terms import FRACTAL_ROWS
from npusim.validation.measurements import Measurement, Suite
from npusim.validation.studies import study_launch

BYPASS = "bypass_l2"
TYPICAL_TILE_ELEMENTS = 8192


@dataclass(frozen=True)
class Replayed:
    measurement: Measurement
    simulated_us: float
    roofline_us: float | None

    @property
    def id(self) -> str:
        return self.measurement.id

    @property
    def error(self) -> float:
        """A fraction of the measured time; negative if the simulation is the faster."""
        return self.simulated_us / self.measurement.measured_us - 1


@dataclass(frozen=True)
class Skipped:
    id: str
    op: str
    reason: str


def program_of(row: Measurement, soc: Soc, may_bypass: bool = False) -> Program:
    """Unchecked, since the copy studies race on purpose.

    Operators take their default tiling, but go through L2 as stock kernels do, unless `may_bypass`.
    """
    if row.suite is Suite.STUDIES:
        return unchecked_program(study_launch(row.op, row.attrs), row.inputs, soc)
    op = find_operator(row.op)
    job = make_job(op, row.inputs, row.attrs, soc, unregistered=True)
    tiling = choose_tiling(op, job, None)._chosen
    if tiling.get(BYPASS) and not may_bypass:
        tiling = choose_tiling(op, job, {BYPASS: False})._chosen
    return unchecked_program(*plan_job(op, job, tiling), soc)


def time_us(program: Program, cache: str) -> float:
    spans = replay(program, warm=cache == "warm").spans
    return max(end for _, end in spans) / program.soc.clock_mhz


def _roofline_us(row: Measurement, program: Program) -> float:
    """Launch, and then every tensor moved once or the cubes at their peak."""
    soc = program.soc
    nbytes = sum(buffer.nbytes for buffer in program.buffers if buffer.memory is Memory.GM)
    cycles = nbytes / soc.bytes_per_cycle(soc.gm.tb_per_s)
    if cube := soc.cube.dtypes.get(name_of(row.inputs[0].dtype)):
        flops = int(
            np.take([each.flops for each in program.instructions], program.instruction).sum()
        )
        cycles = max(cycles, flops / (2 * FRACTAL_ROWS**2 * cube.k_per_cycle * soc.cores.cube))
    return soc.launch.fixed_us + cycles / soc.clock_mhz


def replay_one(row: Measurement, soc: Soc, may_bypass: bool = False) -> Replayed | Skipped:
    try:
        program = program_of(row, soc, may_bypass)
    except NpuSimError as error:
        return Skipped(row.id, row.op, str(error).partition("\n")[0])
    roofline_us = row.roofline_us
    if roofline_us is None and row.suite is not Suite.STUDIES:
        roofline_us = _roofline_us(row, program)
    return Replayed(row, time_us(program, row.cache), roofline_us)


def effort(row: Measurement) -> float:
    """About how many tiles the simulation will walk."""
    tile = np.prod(row.attrs.get("tile", TYPICAL_TILE_ELEMENTS))
    tiles = float(sum(spec.size for spec in row.inputs) / tile)
    return tiles * (math.sqrt(tiles) / 16 if row.op == "MatMul" else 1)


def replay_all(
    rows: Sequence[Measurement],
    socs: Mapping[str, Soc],
    workers: int | None,
    may_bypass: bool = False,
) -> Iterator[Replayed | Skipped]:
    """Outcomes as they come. The longest rows start first, so that the workers finish together."""
    rows = sorted(rows, key=effort, reverse=True)
    calls = {at: (row, socs[row.soc], may_bypass) for at, row in enumerate(rows)}
    size = pool_size(workers, len(rows))
    if size == 1:
        yield from (replay_one(*call) for call in calls.values())
        return
    with closing(ProcessPool(size)) as pool:
        for at, outcome in pool.run(replay_one, calls):
            yield outcome or Skipped(rows[at].id, rows[at].op, "its worker process died")
