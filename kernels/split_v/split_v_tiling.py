"""SplitV's tiling space. A rough estimate of each choice's time picks the defaults."""

import math

from npusim import Chooser, Job, Soc

from ..common.tiling import (
    BLOCK_BYTES,
    REPEAT_BYTES,
    ceil_div,
    choose_bypass,
    choose_slots,
    ladder,
    round_down,
    round_up,
    sizes_around,
)
from .split_v_plan import OFFSET_BYTES, Plan, direct_plan, repacking_plan

BAND_BYTES = (128, 512, 2048, 8192)
LEAST_TILE_BYTES = 1024
REPACK_GAIN = 1.02  # For less, keep to plain copies, which take far fewer instructions.
CORES_SLACK = 1.01  # More cores are worth this much, as they do better when L2 holds the input.


def choose_tiling(job: Job, choose: Chooser) -> None:
    soc, plain = job.soc, direct_plan(job)
    work = _choose_plan(soc, plain, choose)
    counts = ladder(1, soc.cores.vector)
    allowed_cycles = CORES_SLACK * work.least_cycles()
    cores = max(each for each in counts if work.best_tile(each, 2)[0] <= allowed_cycles)
    nearby = cores // 2, cores * 2 // 3, ceil_div(cores * 3, 2), soc.cores.vector
    cores = choose("cores", cores, sorted({each for each in nearby if 0 < each <= nearby[-1]}))

    # A table takes one of the flags that the tiles pass under.
    most_buffers = soc.sync.flag_ids - bool(work.plan.bands)
    depths = range(1, 1 + min(most_buffers, 3 if soc.cores.vector > 1 else 4))
    default = min(depths[1:] or depths, key=lambda each: work.best_tile(cores, each)[0])
    buffers = choose_slots(choose, "buffers", default, depths, most_buffers)

    tile_bytes, most_bytes = work.best_tile(cores, buffers)[1], work.most_tile_bytes(buffers)
    count = 3 if soc.cores.vector > 1 else 12
    choose("tile_bytes", tile_bytes, sizes_around(tile_bytes, most_bytes, count, BLOCK_BYTES))
    choose_bypass(choose, soc, job.inputs[0].nbytes, job.inputs[0].nbytes)


def _choose_plan(soc: Soc, plain: Plan, choose: Chooser) -> "_Work":
    direct, banded = _Work(soc, plain), dict[int, _Work]()
    for band_bytes in BAND_BYTES:
        plan = repacking_plan(soc, plain, band_bytes)
        if plan.bands and all(plan != work.plan for work in banded.values()):
            banded[band_bytes] = _Work(soc, plan)
    if not banded or soc.sync.flag_ids == 1:
        choose("strategy", "direct")
        return direct
    cycles = {band_bytes: work.least_cycles() for band_bytes, work in banded.items()}
    best = sorted(cycles, key=cycles.__getitem__)[:2]
    default = "repack" if REPACK_GAIN * cycles[best[0]] < direct.least_cycles() else "direct"
    if choose("strategy", default, ("direct", "repack")) == "direct":
        return direct
    band_bytes = choose("band_bytes", best[0], sorted(best))
    return banded.get(band_bytes) or _Work(soc, repacking_plan(soc, plain, band_bytes))


class _Work:
    """What a plan asks of each pipe and of memory, summed over all cores."""

    def __init__(self, soc: Soc, plan: Plan) -> None:
        self.soc, self.plan = soc, plan
        self._load_cycles = self._vector_cycles = self._store_cycles = 0.0
        self._read_bytes: float = plan.table_bytes
        self._steps = self._tiled_bytes = 0
        self._bytes_by_stores = 0  # Over the bytes of a tile, this is the number of stores.
        for piece in plan.direct:
            tiled_bytes = plan.rows * round_up(piece.width, BLOCK_BYTES)
            self._add_copies(piece.start, piece.width, plan.rows, tiled_bytes, 1)
            self._steps += plan.steps(piece)
        for pieces, pattern in plan.bands:
            groups = ceil_div(plan.rows, pattern.rows)
            bursts = groups if pattern.pitch == plan.pitch else plan.rows
            tiled_bytes = groups * max(pattern.loaded_bytes, pattern.packed_bytes)
            start = pieces[0].start - pattern.lead
            self._add_copies(start, pattern.span, bursts, tiled_bytes, len(pieces))
            self._vector_cycles += groups * self._gather_cycles(pattern.packed_bytes // plan.unit)
            self._steps += groups

    def _add_copies(
        self, start: int, width: int, bursts: int, tiled_bytes: int, stores: int
    ) -> None:
        plan, rules = self.plan, self.soc.bursts
        load, store = self.soc.paths["GM_UB"], self.soc.paths["UB_GM"]
        row_bytes: float = width
        if plan.rows > 1 and width < plan.pitch:
            if width < rules.short_bytes and plan.pitch < rules.short_pitch_bytes:
                row_bytes *= rules.short_factor
            if start % rules.align_bytes or plan.pitch % rules.align_bytes:
                row_bytes += rules.misaligned_extra_bytes
        nbytes = plan.rows * row_bytes
        self._read_bytes += nbytes
        self._load_cycles += max(nbytes / load.bytes_per_cycle, bursts * load.burst_cycles)
        self._store_cycles += max(
            plan.rows * width / store.bytes_per_cycle, bursts * store.burst_cycles * (stores == 1)
        )
        self._tiled_bytes += tiled_bytes
        self._bytes_by_stores += stores * tiled_bytes

    def _gather_cycles(self, lanes: int) -> float:
        vector, lane_bytes = self.soc.vector, self.plan.lane_bytes
        gather = vector.ops["gather"]
        cycles = gather.dtype_repeat_cycles.get(f"uint{8 * lane_bytes}", gather.repeat_cycles)
        cycles /= vector.registers.issue_width if vector.registers else 1
        return gather.startup_cycles + cycles * ceil_div(lanes * lane_bytes, REPEAT_BYTES)

    def most_tile_bytes(self, buffers: int) -> int:
        plan, room = self.plan, self.soc.capacity_bytes()
        room -= plan.table_slots(self.soc, buffers) * plan.packed_bytes // plan.unit * OFFSET_BYTES
        if plan.lane_bytes > plan.unit:
            room -= plan.lane_bytes * (plan.loaded_bytes + plan.packed_bytes)
        queues = 2 * bool(plan.bands) + bool(plan.direct)
        return round_down(room // (queues * buffers), BLOCK_BYTES)

    def least_cycles(self) -> float:
        return min(self.best_tile(cores, 2)[0] for cores in ladder(1, self.soc.cores.vector))

    def best_tile(self, cores: int, buffers: int) -> tuple[float, int]:
        """The least estimate in cycles, and the largest tile that comes near it."""
        most = self.most_tile_bytes(buffers)
        if max(self.plan.loaded_bytes, self.plan.packed_bytes) > most:
            return math.inf, most
        most = min(most, max(LEAST_TILE_BYTES, round_up(self._tiled_bytes // cores, 512)))
        tiles = ladder(min(LEAST_TILE_BYTES, most), most, BLOCK_BYTES)
        cycles = {tile: self._cycles(cores, buffers, tile) for tile in tiles}
        least = min(cycles.values())
        return least, max(tile for tile in tiles if cycles[tile] <= 1.01 * least)

    def _cycles(self, cores: int, buffers: int, tile_bytes: int) -> float:
        soc, plan, store = self.soc, self.plan, self.soc.paths["UB_GM"]
        busy_cores, tasks = min(cores, self._steps), len(plan.direct) + len(plan.bands)
        tile_bytes = max(min(tile_bytes, self._tiled_bytes // busy_cores), plan.loaded_bytes)
        tiles = max(self._tiled_bytes / tile_bytes + tasks / 2, tasks, busy_cores)
        stores = max(self._bytes_by_stores / tile_bytes, plan.pieces)
        store_cycles = max(self._store_cycles, stores * store.min_cycles)
        stages = self._load_cycles, self._vector_cycles, store_cycles

        # A core waits for its first tile's whole trip, and then for its slots or its busiest pipe.
        trip_cycles = soc.gm.latency_cycles + store.latency_cycles + sum(stages) / tiles
        slots = buffers * (1.5 if plan.bands else 1)
        core_cycles = (tiles / busy_cores - 1) * max(max(stages) / tiles, trip_cycles / slots)
        nbytes = plan.rows * plan.pitch
        traffic_bytes = self._read_bytes + min(nbytes, tiles * soc.gm.copy_overhead_bytes)
        if not soc.l2:
            written_bytes = nbytes + stores * soc.bursts.misaligned_extra_bytes
            traffic_bytes += written_bytes + min(written_bytes, stores * soc.gm.copy_overhead_bytes)
        elif nbytes > soc.l2.bytes:
            traffic_bytes += nbytes
        memory_cycles = traffic_bytes / soc.bytes_per_cycle(soc.gm.tb_per_s)
        launch_cycles = (soc.launch.fixed_us + soc.launch.per_core_us * cores) * soc.clock_mhz
        return launch_cycles + trip_cycles + max(core_cycles, memory_cycles)
