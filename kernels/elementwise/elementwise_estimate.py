"""A rough estimate of an element-wise kernel's time. It only serves to pick a default tiling."""

import math
from typing import NamedTuple

from npusim import Soc

from ..common.tiling import BLOCK_BYTES, REPEAT_BYTES, ceil_div, round_up
from .broadcasting import Shape
from .elementwise_plan import Plan, Stretch

OFFSET_BYTES = 4


class Chip(NamedTuple):
    """The figures that the default rests on, in a form that can be cached. Rates are per cycle."""

    cores: int
    capacity_bytes: int
    cycles_per_core: float
    gm_rate: float
    load_rate: float
    store_rate: float
    latency_cycles: int
    store_latency_cycles: int
    burst_cycles: float
    copy_overhead_bytes: int
    l2_bytes: float
    write_weight: float
    issue_width: int
    fuses: bool
    startup_cycles: int
    gather_cycles: float

    @classmethod
    def of(cls, soc: Soc) -> "Chip":
        registers, gather = soc.vector.registers, soc.vector.ops.get("gather")
        return cls(
            cores=soc.cores.vector,
            capacity_bytes=soc.capacity_bytes(),
            cycles_per_core=soc.launch.per_core_us * soc.clock_mhz,
            gm_rate=soc.bytes_per_cycle(soc.gm.tb_per_s),
            load_rate=soc.paths["GM_UB"].bytes_per_cycle,
            store_rate=soc.paths["UB_GM"].bytes_per_cycle,
            latency_cycles=soc.gm.latency_cycles,
            store_latency_cycles=soc.paths["UB_GM"].latency_cycles,
            burst_cycles=soc.paths["GM_UB"].burst_cycles,
            copy_overhead_bytes=soc.gm.copy_overhead_bytes,
            l2_bytes=soc.l2.bytes * soc.l2.usable_share if soc.l2 else 0,
            write_weight=soc.l2.write_back_weight if soc.l2 else 1,
            issue_width=registers.issue_width if registers else 1,
            fuses=registers is not None,
            startup_cycles=soc.vector.ops["add"].startup_cycles,
            gather_cycles=gather.repeat_cycles if gather else 0,
        )


def memory_cycles(chip: Chip, read_bytes: float, written_bytes: float, bypass: bool) -> float:
    """Inputs that pass through L2 push the output out of it, which then costs write-backs."""
    kept = chip.l2_bytes / (written_bytes + read_bytes * (not bypass))
    return (read_bytes + chip.write_weight * written_bytes * max(0, 1 - kept)) / chip.gm_rate


def estimate_cycles(plan: Plan, chip: Chip, cores: int) -> float:
    """A three-stage pipeline on each core, behind one main memory, less what all tilings pay."""
    work, grid = plan.work, plan.grid
    tiles = math.prod(grid.counts)
    turns: float = ceil_div(tiles, cores)
    if grid.axis == 0:
        turns = max(1, round_up(ceil_div(grid.shape[0], cores), grid.share_unit) / grid.step)
        tiles = min(cores, ceil_div(grid.shape[0], grid.share_unit)) * math.ceil(turns)
    elements = math.prod(grid.tile_shape)
    rows = math.prod(grid.tile_shape[:-1]) if plan.tile > elements else 1
    burst_cycles = rows * chip.burst_cycles
    calls = work.vector_cycles + (work.result != work.output) + work.gives_mask / 2

    read_bytes = load = stretching = 0.0
    for shape in work.shapes:
        loads, stretch = grid.loads(shape), plan.stretch(shape)
        often = min(1, (ceil_div(loads, cores) + (loads > 1 and cores > 1)) / turns)
        nbytes = math.prod(grid.piece_shape(shape, grid.step)) * work.input.itemsize
        read_bytes += math.prod(shape) * work.input.itemsize
        read_bytes += often * tiles * min(nbytes, chip.copy_overhead_bytes)
        load += often * max(nbytes / chip.load_rate, burst_cycles * (stretch is Stretch.NONE))
        calls += often * (work.operand != work.input and stretch is Stretch.NONE)
        stretching += often * _stretch_cycles(plan, chip, shape)
        if stretch is Stretch.GATHER:
            load += elements * OFFSET_BYTES / chip.load_rate / turns
    vector = (
        calls * plan.tile * work.operand.itemsize / REPEAT_BYTES + stretching
    ) / chip.issue_width
    vector += chip.startup_cycles * (1 if chip.fuses else calls)
    store = max(elements * work.output.itemsize / chip.store_rate, burst_cycles)

    written_bytes = math.prod(grid.shape) * work.output.itemsize
    written_bytes += tiles * chip.copy_overhead_bytes * (not chip.l2_bytes)
    memory = memory_cycles(chip, read_bytes, written_bytes, bypass=False)
    refill = max(load, memory / tiles) + chip.latency_cycles
    if chip.l2_bytes:  # The last results go to L2 once main memory has done its part.
        memory += vector + store
    period = max(
        load,
        vector,
        store,
        (refill + vector) / plan.buffers,
        (vector + store + chip.store_latency_cycles) / (plan.out_buffers or plan.buffers),
    )
    first_load = max(load, read_bytes / chip.gm_rate / math.ceil(turns))
    pipeline = first_load + (turns - 1) * period + vector + store
    return cores * chip.cycles_per_core + max(memory, pipeline)


def _stretch_cycles(plan: Plan, chip: Chip, shape: Shape) -> float:
    stretch = plan.stretch(shape)
    if stretch is Stretch.NONE:
        return 0
    if stretch is Stretch.GATHER:
        return chip.gather_cycles * plan.tile * OFFSET_BYTES / REPEAT_BYTES
    *outer, pitch = plan.grid.padded(plan.grid.tile_shape)
    row_bytes = pitch * plan.work.operand.itemsize
    per_row = 1 / 8 if row_bytes == BLOCK_BYTES else ceil_div(row_bytes, REPEAT_BYTES)
    instructions = 2 * math.prod(sorted(outer)[:-1])
    return math.prod(outer) * per_row + instructions * chip.startup_cycles
