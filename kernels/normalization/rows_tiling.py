"""The tiling space of operators on the last axis. A rough estimate picks the defaults."""

import bisect
from collections.abc import Callable

from npusim import Chooser, InputError, Job

from ..common.tiling import (
    ceil_div,
    choose_bypass,
    choose_cores,
    choose_slots,
    ladder,
    require_ub,
    round_down,
    round_up,
    sizes_around,
)
from .rows import FLOAT_BYTES, LANES, REPEAT_LANES, ub_bytes

CHUNK_COLUMNS = 128  # Parts of a row start on whole repeats, in any dtype.
CALLS_PER_TILE = 20
CORES_SLACK = 1.02  # More cores are worth this much, as they do better when L2 holds the input.


class RowTiling:
    """`passes` is about the vector cycles per repeat; `weights` says if a row of them is kept."""

    def __init__(self, job: Job, passes: int, weights: bool) -> None:
        self._soc, self._x = job.soc, job.inputs[0]
        self._passes, self._weights = passes, weights
        self._width, self._itemsize = self._x.shape[-1], self._x.dtype.itemsize
        self._rows = self._x.size // self._width

    def choose(self, choose: Chooser) -> None:
        available = min(self._rows, self._soc.cores.vector)
        flags = self._soc.sync.flag_ids
        depths = ((1, 2, 3) if available > 1 else (1, 2, 3, 4))[:flags]
        require_ub(self._soc, ub_bytes(1, 1, self._itemsize, 1, self._weights))
        widest = {buffers: self._widest(buffers) for buffers in depths}

        def best_depth(cores: int) -> tuple[float, int]:
            usable = [each for each in depths if widest[each]]
            return min((self._best(cores, each, widest[each])[0], each) for each in usable)

        cycles = {cores: best_depth(cores)[0] for cores in ladder(1, available)}
        cores = max(each for each in cycles if cycles[each] <= CORES_SLACK * min(cycles.values()))
        cores = choose_cores(choose, available, cores)
        buffers = choose_slots(choose, "buffers", best_depth(cores)[1], depths, flags)
        columns = self._widest_or_refuse(buffers)
        parts = (round_up(columns // count, CHUNK_COLUMNS) for count in (8, 4, 3, 2))
        narrower = [each for each in parts if 2 * CHUNK_COLUMNS <= each < columns]
        options = [*narrower[-1 if available > 1 else 0 :], columns]
        columns = min(self._width, choose("tile_columns", columns, options))
        rows, most = self._best(cores, buffers, columns)[1], self._tallest(cores, buffers, columns)
        choose("tile_rows", rows, sizes_around(rows, most, 3 if available > 1 else 12))
        choose_bypass(choose, self._soc, self._x.nbytes, self._x.nbytes)

    def _largest(self, most: int, nbytes: Callable[[int], int]) -> int:
        capacity = self._soc.capacity_bytes()
        return bisect.bisect_right(range(1, min(most, capacity) + 1), capacity, key=nbytes)

    def _widest(self, buffers: int) -> int:
        """A whole row if it fits, and else one of the fewest equal parts. 0 if nothing fits."""
        width, room = self._width, (self._itemsize, buffers, self._weights)
        widest = self._largest(width, lambda columns: ub_bytes(1, columns, *room))
        if widest == width or widest < CHUNK_COLUMNS:
            return widest
        parts = ceil_div(width, round_down(widest, CHUNK_COLUMNS))
        return round_up(ceil_div(width, parts), CHUNK_COLUMNS)

    def _widest_or_refuse(self, buffers: int) -> int:
        if widest := self._widest(buffers):
            return widest
        most = max(each for each in range(1, buffers) if self._widest(each))
        raise InputError(f"no tile fits in UB with buffers={buffers}; buffers={most} fits")

    def _tallest(self, cores: int, buffers: int, columns: int) -> int:
        share, room = ceil_div(self._rows, cores), (self._itemsize, buffers, self._weights)
        return max(1, self._largest(share, lambda rows: ub_bytes(rows, columns, *room)))

    def _best(self, cores: int, buffers: int, columns: int) -> tuple[float, int]:
        """The least estimate in cycles, and the rows of a tile that give it."""
        share, most = ceil_div(self._rows, cores), self._tallest(cores, buffers, columns)
        even = {ceil_div(share, ceil_div(share, rows)) for rows in ladder(most // 8, most)}
        return min((self._cycles(cores, buffers, columns, rows), rows) for rows in even)

    def _cycles(self, cores: int, buffers: int, columns: int, rows: int) -> float:
        soc, load, store = self._soc, self._soc.paths["GM_UB"], self._soc.paths["UB_GM"]
        reads = 1 if columns == self._width else 2
        tiles = ceil_div(ceil_div(self._rows, cores), rows) * ceil_div(self._width, columns) * reads
        nbytes = rows * columns * self._itemsize
        load_cycles, store_cycles = (
            max(nbytes / path.bytes_per_cycle, rows * path.burst_cycles) for path in (load, store)
        )
        passes = (self._passes + 2 * (self._itemsize < FLOAT_BYTES)) / (1 if reads == 1 else 1.5)
        vector_cycles = passes * rows * round_up(columns, 2 * LANES) / REPEAT_LANES
        calls = 1 if soc.vector.registers else CALLS_PER_TILE
        vector_cycles += calls * soc.vector.ops["add"].startup_cycles

        # One tile of every core comes from memory, and goes back unless L2 takes the result.
        gm_rate = soc.bytes_per_cycle(soc.gm.tb_per_s)
        read_cycles = cores * (nbytes + min(nbytes, soc.gm.copy_overhead_bytes)) / gm_rate
        writes = 0 if soc.l2 and self._x.nbytes < soc.l2.bytes else 1 / reads
        in_cycles = soc.gm.latency_cycles + max(load_cycles, read_cycles) + vector_cycles
        out_cycles = store_cycles + store.latency_cycles
        slot_cycles = max(in_cycles, vector_cycles + out_cycles) / buffers
        period = max(load_cycles, vector_cycles, store_cycles, slot_cycles)
        period = max(period, read_cycles * (1 + writes))
        start_cycles = (soc.launch.fixed_us + soc.launch.per_core_us * cores) * soc.clock_mhz
        if self._weights:  # They pass through a slot of x: once, or else with each second reading.
            start_cycles += soc.gm.latency_cycles * (buffers == 1)
            start_cycles += read_cycles / rows * (soc.gm.tb_per_s / (soc.l2 or soc.gm).tb_per_s)
            period *= 1 + (reads - 1) / (2 * rows)
        return start_cycles + in_cycles + out_cycles + (tiles - 1) * period
