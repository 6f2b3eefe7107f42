"""Dirty data, queued stores and partial hits, worked out by hand on a chip with round figures."""

from support import on_one_core

from npusim import TensorSpec, load_soc

TILE = 16_384  # Bytes. L2 holds two. It moves one in 64 cycles, and main memory in 256.
HIT, MISS = 64, 256
MISS_LATENCY, STORE_LATENCY = 500, 200
FAST_PATH = {"bytes_per_cycle": 1024, "min_cycles": 1, "burst_cycles": 0}
ROUND = {
    "clock_mhz": 1000,
    "launch": {"fixed_us": 0, "per_core_us": 0},
    "scalar": {"issue_cycles": 0, "flag_issue_cycles": 0, "start_cycles": 0},
    "sync.flag_cycles": 0,
    "gm": {"tb_per_s": 0.064, "latency_cycles": MISS_LATENCY, "copy_overhead_bytes": 0},
    "l2": {"bytes": 2 * TILE, "usable_share": 1, "tb_per_s": 0.256, "write_back_weight": 1},
    "paths.GM_UB": {**FAST_PATH, "latency_cycles": 100},
    "paths.UB_GM": {**FAST_PATH, "latency_cycles": STORE_LATENCY},
}


def timed(body, cores=1):
    def with_buffer(core, x):
        body(core, x, core.buffer("local", TILE, x.dtype))

    tiles = TensorSpec((4, TILE), "uint8")
    return on_one_core(with_buffer, [tiles], load_soc("910b", ROUND), cores=cores, check="off")


def test_data_stays_dirty_when_it_is_read():
    def body(core, x, local):
        core.copy(x[0], local)
        core.barrier()
        for tile in range(3):  # The last load evicts tile 0, which must be written back.
            core.copy(local, x[tile])

    write_back = MISS
    assert timed(body).cycles == HIT + STORE_LATENCY + HIT + 2 * MISS + write_back + MISS_LATENCY


def test_the_stores_of_two_cores_take_turns():
    run = timed(lambda core, x, local: core.copy(x[core.index], local), cores=2)
    assert run.cycles == 2 * HIT + STORE_LATENCY


def test_a_load_that_partly_hits_waits_for_main_memory():
    def body(core, x, local):
        core.copy(local, x[0])
        core.barrier()
        core.copy(local, x.reshape(-1)[TILE // 2 :][:TILE])

    assert timed(body).cycles == MISS + MISS_LATENCY + (HIT + MISS) / 2 + MISS_LATENCY
