"""L2, main memory and bursts, worked out by hand on a chip with round figures."""

import pytest
from support import on_one_core

from npusim import Device, TensorSpec, kernel, load_soc

TILE = 16_384  # Bytes. A core moves one in 16 cycles, L2 in 64 and main memory in 256.
CORE, HIT, MISS = 16, 64, 256
HIT_LATENCY, MISS_LATENCY, STORE_LATENCY, WRITE_BACK_WEIGHT = 100, 500, 200, 2
FAST_PATH = {"bytes_per_cycle": TILE // CORE, "min_cycles": 1, "burst_cycles": 0}
ROUND = {
    "clock_mhz": 1000,
    "launch": {"fixed_us": 0, "per_core_us": 0},
    "cores": {"vector": 4, "cube": 2},
    "scalar": {"issue_cycles": 0, "flag_issue_cycles": 0, "start_cycles": 0},
    "gm": {"tb_per_s": 0.064, "latency_cycles": MISS_LATENCY, "copy_overhead_bytes": 0},
    "l2": {"bytes": 4 * TILE, "usable_share": 1, "tb_per_s": 0.256},
    "l2.write_back_weight": WRITE_BACK_WEIGHT,
    "bursts": {"misaligned_extra_bytes": 512, "short_factor": 2},
    "bursts.same_address_cycles_per_core": 0,
    "paths.GM_UB": {**FAST_PATH, "latency_cycles": HIT_LATENCY},
    "paths.UB_GM": {**FAST_PATH, "latency_cycles": STORE_LATENCY},
}
TILES = TensorSpec((8, TILE), "uint8")


def timed(body, tensor=TILES, figures=None, **options):
    soc = load_soc(load_soc("910b", ROUND), figures)
    return on_one_core(body, [tensor], soc, check="off", **options)


def loading(tiles, **hints):
    def body(core, x):
        buffer = core.buffer("buffer", TILE, x.dtype)
        for tile in tiles:
            core.copy(buffer, x[tile], **hints)

    return body


def storing(tiles, **hints):
    def body(core, x):
        buffer = core.buffer("buffer", TILE, x.dtype)
        for tile in tiles:
            core.copy(x[tile], buffer, **hints)

    return body


def hits(run):
    return (run.trace.columns.hit_bytes / TILE).tolist()


def test_a_second_read_hits_and_completes_after_the_first():
    assert timed(loading([0, 0])).cycles == MISS + MISS_LATENCY
    assert timed(loading([0] * 11)).cycles == MISS + 10 * HIT + HIT_LATENCY


@pytest.mark.parametrize(("tiles", "second_pass"), [(4, 1), (5, 0)])
def test_a_loop_hits_only_if_it_fits(tiles, second_pass):
    assert hits(timed(loading([*range(tiles)] * 2))) == [0] * tiles + [second_pass] * tiles


def test_only_the_usable_share_holds_data():
    assert not any(hits(timed(loading([0, 1, 2] * 2), figures={"l2.usable_share": 0.5})))


def test_the_least_recently_used_goes_first():
    assert hits(timed(loading([0, 1, 2, 3, 0, 4, 0, 1]))) == [0, 0, 0, 0, 1, 0, 1, 0]


def test_stores_stay_in_l2_until_they_are_evicted():
    assert timed(storing(range(4))).cycles == 4 * HIT + STORE_LATENCY
    write_backs = 2 * WRITE_BACK_WEIGHT * MISS
    assert timed(storing(range(6))).cycles == 4 * HIT + write_backs + STORE_LATENCY


def test_the_load_that_evicts_dirty_data_pays_for_it():
    def body(core, x):
        storing(range(4))(core, x)
        core.barrier()
        loading([3, 4])(core, x)

    run = timed(body, figures={"sync.flag_cycles": 0})
    loads = HIT + MISS + WRITE_BACK_WEIGHT * MISS + MISS_LATENCY
    assert run.cycles == 4 * HIT + STORE_LATENCY + loads


def test_a_warm_start_holds_the_inputs_as_far_as_they_fit():
    assert timed(loading(range(4)), cache="warm").cycles == 4 * HIT + HIT_LATENCY
    assert hits(timed(loading(range(5, -1, -1)), cache="warm")) == [1, 1, 1, 1, 0, 0]


def test_a_warm_l2_is_full_and_partly_dirty():
    def body(core, x):
        loading([0, 1])(core, x)
        core.barrier()
        storing([2, 3, 4])(core, x)

    run = timed(body, figures={"l2.warm_dirty_share": 0.5, "sync.flag_cycles": 0}, cache="warm")
    stores = 2 * 0.5 * WRITE_BACK_WEIGHT * MISS + HIT  # The third displaces a clean input.
    assert run.cycles == 2 * HIT + HIT_LATENCY + stores + STORE_LATENCY


def test_a_load_that_bypasses_always_misses_and_evicts_nothing():
    def body(core, x):
        loading([0])(core, x)
        loading(range(8), l2=False)(core, x)
        loading([0, 7])(core, x)

    assert hits(timed(body)) == [0] * 9 + [1, 0]


def test_a_store_that_bypasses_goes_straight_to_main_memory():
    assert timed(storing([0], l2=False)).cycles == WRITE_BACK_WEIGHT * MISS + STORE_LATENCY


def test_data_read_again_with_another_tiling_hits_byte_for_byte():
    def body(core, x):
        loading([0, 1])(core, x)
        core.copy(core.buffer("columns", (2, TILE // 2), x.dtype), x[:2, 1024 : 1024 + TILE // 2])
        core.copy(core.buffer("across", TILE, x.dtype), x.reshape(-1)[7 * TILE // 4 :][:TILE])

    assert hits(timed(body)) == [0, 0, 1, 0.25]


def test_a_tile_that_all_cores_share_misses_once():
    run = timed(loading([0]), cores=4)
    assert sorted(hits(run)) == [0, 1, 1, 1]
    # The hits are served at once, but their data comes no sooner than the miss brings it.
    assert sorted(run.trace.columns.release) == [HIT, 2 * HIT, 3 * HIT, MISS]
    assert set(run.trace.columns.end) == {MISS + MISS_LATENCY}


def hit_beside_misses(core, x):
    """Core 1 hits while core 0 fetches another tile, and then misses too."""
    loading([[4], [0, 5]][core.index])(core, x)


@pytest.mark.parametrize("weight", [0, 0.5, 1])
def test_a_hit_passes_the_misses_but_delays_later_ones(weight):
    device = Device(load_soc(load_soc("910b", ROUND), {"l2.hit_weight": weight}))
    x = device.put(TILES)
    device.launch(kernel(loading([0])), [x], cores=1, check="off")
    run = device.launch(kernel(hit_beside_misses), [x], cores=2, check="off")
    assert run.trace.columns.release.tolist() == [MISS, HIT, 2 * MISS + weight * HIT]


def test_each_miss_pays_an_overhead_of_at_most_its_own_size():
    for overhead_bytes, cycles in ((TILE // 4, 1.25 * MISS), (10 * TILE, 2 * MISS)):
        run = timed(loading([0]), figures={"gm.copy_overhead_bytes": overhead_bytes})
        assert run.cycles == cycles + MISS_LATENCY


def strided(burst_bytes, pitch_bytes, figures=None, memory="UB", **options):
    """The cycles for which a tile in bursts holds the pipe."""

    def body(core, x):
        tile = x[:, :burst_bytes]
        core.copy(core.buffer("buffer", tile.shape, x.dtype, memory), tile)

    matrix = TensorSpec((TILE // burst_bytes, pitch_bytes), "int8")
    kind = "vector" if memory == "UB" else "cube"
    return timed(body, matrix, figures, kind=kind, **options).trace.columns.release.max()


@pytest.mark.parametrize(
    ("burst_bytes", "pitch_bytes", "cycles"),
    [
        (1024, 4096, MISS),
        (1024, 4098, MISS * (1024 + 512) / 1024),
        (128, 1024, MISS * 2),
        (128, 4096, MISS),
        (32, 4096, MISS * 128 / 32),
    ],
    ids=["plain", "misaligned", "short and close", "short and far apart", "under a line"],
)
def test_awkward_bursts_cost_bandwidth(burst_bytes, pitch_bytes, cycles):
    assert strided(burst_bytes, pitch_bytes) == cycles


@pytest.mark.parametrize(("burst_bytes", "each_cycles"), [(128, 10), (2048, 2048 / 32 + 3)])
def test_a_burst_takes_its_bytes_and_a_gap_or_else_the_floor(burst_bytes, each_cycles):
    figures = {"paths.GM_L1": {"bytes_per_cycle": 32, "burst_cycles": 10, "burst_gap_cycles": 3}}
    assert strided(burst_bytes, 4096, figures, "L1") == TILE / burst_bytes * each_cycles


@pytest.mark.parametrize(
    ("key", "cores", "each_cycles"),
    [
        ("same_address_cycles_per_core", 3, 3 * 30),
        ("same_address_cycles", 3, 30),
        ("same_address_cycles", 1, MISS / 16),
    ],
)
def test_cores_that_read_one_address_in_step_slow_each_burst(key, cores, each_cycles):
    assert strided(TILE // 16, 4096, {f"bursts.{key}": 30}, cores=cores) == 16 * each_cycles


def test_a_burst_under_a_block_is_as_slow_as_the_chip_says():
    assert strided(16, 4096, {"bursts.sub_block_cycles": 50}) == TILE / 16 * 50


def test_only_bursts_that_miss_pay_for_missing():
    figures = {"paths.GM_UB.miss_burst_cycles": 100}
    assert strided(1024, 4096, figures) == 16 * 100
    assert strided(1024, 4096, figures, cache="warm") == HIT


def crowded_cycles(before, figures=None):
    """How long the last of four cores holds its pipe for a tile that all load, from L2."""

    def body(core, x):
        before(core, x)
        loading([0])(core, x)

    slow = {"bursts.same_address_cycles_per_core": 1000, **(figures or {})}
    columns = timed(body, figures=slow, cores=4, cache="warm").trace.columns
    return columns.release[-1] - columns.start[-1]


def test_a_crowd_is_who_loads_at_the_same_time_and_not_at_the_same_place_in_a_stream():
    def dummy_loads(core, x):
        for _ in range(core.index):
            core.copy(core.buffer("dummy", 128, x.dtype), x[1 + core.index, :128])

    assert crowded_cycles(dummy_loads) >= 3 * 1000  # The first core is alone, and gets away.
    assert crowded_cycles(lambda core, x: core.scalar_ops(5000 * core.index)) == HIT
    assert crowded_cycles(lambda core, x: core.scalar_ops(5000 * (core.index // 2))) == 2 * 1000


def test_a_chip_may_serve_a_crowd_from_l2_at_no_cost():
    assert crowded_cycles(lambda core, x: None, {"bursts.same_address_in_l2": False}) == 4 * HIT
