"""Simulates what was measured."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from npusim.base.dtypes import name_of
from npusim.base.errors import NpuSimError
from npusim.base.processes import ProcessPool, pool_size
from npusim.hardware import replay
from npusim.isa.instruction import PIPES, S_LANE
from npusim.ops.problems import choose_tiling, make_job
from npusim.ops.registry import find_operator
from npusim.ops.running import plan_job
from npusim.ops.simulation import Launch, unchecked_program
from npusim.program.program import Program
from npusim.runtime.tensors import Given
from npusim.soc import Memory, Soc, load_soc
from npusim.soc.terms import FRACTAL_ROWS
from npusim.trace.analysis.study import Study
from npusim.trace.building import Caption, build_trace
from npusim.validation.measurements import Measurement, figures_without
from npusim.validation.studies import study_launch

BYPASS = "bypass_l2"
TYPICAL_TILE_ELEMENTS = 8192


@dataclass(frozen=True)
class Replayed:
    measurement: Measurement
    simulated_us: float
    roofline_us: float | None
    pipe_us: Mapping[str, float] = field(default_factory=dict)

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


def launch_of(
    row: Measurement, soc: Soc, may_bypass: bool = False
) -> tuple[Launch, Sequence[Given]]:
    """Operators take their default tiling, but go through L2 as stock kernels do, unless
    `may_bypass`.
    """
    if row.sample:
        return study_launch(row.op, row.attrs), row.inputs
    op = find_operator(row.op)
    job = make_job(op, row.inputs, row.attrs, soc, unregistered=True)
    tiling = choose_tiling(op, job, None)._chosen
    if tiling.get(BYPASS) and not may_bypass:
        tiling = choose_tiling(op, job, {BYPASS: False})._chosen
    return plan_job(op, job, tiling)


def times_us(row: Measurement, program: Program) -> tuple[float, dict[str, float]]:
    """The whole time, and that of each pipe for which the row has one."""
    times = replay(program, row.cache == "warm", row.has_run)
    us_per_cycle = row.attrs.get("part", 1) / program.soc.clock_mhz
    busy: dict[str, float] = {}
    if row.pipe_us:
        trace = build_trace(program, times, Caption(row.id, {}, {}, {}), row.cache, [], [])
        busy = _profiled_cycles(trace._study)
    cycles = max(span.end_cycle for span in times.spans)
    return cycles * us_per_cycle, {pipe: busy.get(pipe, 0) * us_per_cycle for pipe in row.pipe_us}


def _profiled_cycles(study: Study) -> dict[str, float]:
    """Means over the cores that do more than answer flags."""
    by_pipe: defaultdict[str, list[float]] = defaultdict(list)
    for block, core in enumerate(study.header.cores):
        cycles = [lane.profiled_cycles(block) for lane in study.lanes]
        if sum(cycles) > cycles[S_LANE]:
            for pipe, busy in zip(PIPES, cycles, strict=True):
                by_pipe[f"{core.kind}.{pipe}"].append(busy)
    return {pipe: fmean(each) for pipe, each in by_pipe.items()}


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


def replay_one(
    row: Measurement, soc: Soc, may_bypass: bool = False, left_out: bool = False
) -> Replayed | Skipped:
    """Unchecked, since some studies race on purpose."""
    if left_out:
        users = {key for key, origin in soc.origins.items() if origin.basis == "user"}
        soc = load_soc(soc, {k: v for k, v in figures_without(row).items() if k not in users})
    try:
        program = unchecked_program(*launch_of(row, soc, may_bypass), soc)
    except NpuSimError as error:
        return Skipped(row.id, row.op, str(error).partition("\n")[0])
    roofline_us = row.roofline_us
    if roofline_us is None and not row.sample:
        roofline_us = _roofline_us(row, program)
    time_us, pipe_us = times_us(row, program)
    return Replayed(row, time_us, roofline_us, pipe_us)


def effort(row: Measurement) -> float:
    """About how many tiles the simulation will walk."""
    tile = np.prod(row.attrs.get("tile", TYPICAL_TILE_ELEMENTS))
    tiles = float(sum(spec.size for spec in row.inputs) / tile)
    multiplies = row.op == "MatMul" or "base" in row.attrs
    part: int = row.attrs.get("part", 1)
    return tiles * (math.sqrt(tiles) / 16 if multiplies else 1) / part


def replay_all(
    rows: Sequence[Measurement],
    socs: Mapping[str, Soc],
    workers: int | None,
    may_bypass: bool = False,
    left_out: bool = False,
) -> Iterator[Replayed | Skipped]:
    """Outcomes as they come. The longest rows start first, so that the workers finish together."""
    rows = sorted(rows, key=effort, reverse=True)
    calls = {at: (row, socs[row.soc], may_bypass, left_out) for at, row in enumerate(rows)}
    size = pool_size(workers, len(rows))
    if size == 1:
        yield from (replay_one(*call) for call in calls.values())
        return
    with closing(ProcessPool(size)) as pool:
        for at, outcome in pool.run(replay_one, calls):
            yield outcome or Skipped(rows[at].id, rows[at].op, "its worker process died")
