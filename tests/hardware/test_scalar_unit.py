"""Starts, calls and the data cache, worked out by hand on a chip with round figures."""

import numpy as np
import pytest
from support import cli, on_one_core

import npusim
from npusim import TensorSpec, library, load_soc

LAUNCH, BLOCK, COLD, START, COLD_START, HIT, MISS = 1000, 600, 2000, 400, 900, 3, 300
ROUND = {
    "clock_mhz": 1000,
    "cores": {"vector": 2, "cube": 1},
    "launch": {"fixed_us": 1, "per_core_us": 0, "block_us": 0.6, "cold_us": 2},
    "scalar": {"start_cycles": START, "cold_start_cycles": COLD_START, "cache_bytes": 4 * 64},
    "scalar.cache_hit_cycles": HIT,
    "scalar.gm_access_cycles": MISS,
}
SOC = load_soc("950", ROUND)
X = np.zeros((8, 16), np.int32)  # A row is a line of the cache.


@npusim.kernel
def counting(core, x):
    core.scalar_ops(70)


def test_only_a_kernels_first_launch_fetches_its_code():
    first, again = LAUNCH + COLD + START + COLD_START + 70, LAUNCH + START + 70
    assert npusim.launch(counting, [X], soc=SOC, cores=1).cycles == first
    assert npusim.launch(counting, [X], soc=SOC, cores=1, cache="warm").cycles == again

    @npusim.kernel
    def other(core, x):
        core.scalar_ops(70)

    device = npusim.Device(SOC)
    kernels = counting, counting, other, counting
    cycles = [device.launch(each, [X], cores=1).cycles for each in kernels]
    assert cycles == [first, again, first, again]
    assert device.launch(counting, [X.astype(np.float32)], cores=1).cycles == first


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_a_report_says_what_the_first_launch_cost(capsys, tmp_path, cache):
    npusim.launch(counting, [X], soc=SOC, cores=5, cache=cache).trace.save(tmp_path / "run.npz")
    _, report, _ = cli(capsys, "show", tmp_path / "run.npz")
    assert ("2.90 us is paid only by a kernel's first launch" in report) == (cache == "cold")


def test_each_further_wave_is_dispatched_and_starts_again():
    run = npusim.launch(counting, [X], soc=SOC, cores=5, cache="warm")
    launching = LAUNCH + START + 2 * (BLOCK + START)
    assert run.cycles == launching + 3 * 70
    analysis = run.trace.analyse()
    assert analysis.critical_path.by_cause == {"launch": launching, "compute": 3 * 70}
    assert analysis.pipes["v0"]["S"]["launch"] == launching


def test_the_profilers_scalar_time_includes_the_start(tmp_path):
    npusim.launch(counting, [X], soc=SOC, cores=1).trace.export(tmp_path, "msprof")
    names, row = (tmp_path / "PipeUtilization.csv").read_text().splitlines()
    table = dict(zip(names.split(","), row.split(","), strict=True))
    assert float(table["aiv_scalar_time(us)"]) == pytest.approx((START + COLD_START + 70) / 1000)
    assert float(table["aiv_scalar_ratio"]) == 1


def body_cycles(body, tensors=(X,), soc=SOC):
    run = on_one_core(body, tensors, soc, cache="warm")
    return run.cycles - run.trace.header.launch_cycles


@pytest.mark.parametrize(
    ("lines", "misses"),
    [([0] * 16, 1), ([0, 1, 2, 3] * 2, 4), ([0, 1, 2, 3, 4] * 2, 10), ([0, 1, 2, 3, 0, 4, 0], 5)],
)
def test_the_data_cache_keeps_the_lines_that_were_used_last(lines, misses):
    def body(core, x):
        for turn, line in enumerate(lines):
            core.get(x, (line, turn))

    assert body_cycles(body) == misses * MISS + (len(lines) - misses) * HIT


@pytest.mark.parametrize(("entire", "misses"), [(False, 3), (True, 4)])
def test_a_flush_drops_lines(entire, misses):
    def body(core, x):
        core.get(x, (0, 0)), core.get(x, (1, 0))
        core.flush_cache(None if entire else x[0])
        core.get(x, (0, 1)), core.get(x, (1, 1))

    assert body_cycles(body) == (misses + 1) * MISS + (4 - misses) * HIT


def test_a_queues_calls_cost_more_than_flags_set_by_hand():
    def body(core):
        queue = core.in_queue("q", 8, "float32", 1)
        queue.enque(queue.alloc())
        queue.free(queue.deque())  # The kernel's end waits for this flag.

    free, dear = (body_cycles(body, (), load_soc(SOC, {"scalar.queue_cycles": n})) for n in (0, 50))
    assert dear - free == pytest.approx(4 * 50, abs=2)


def test_a_library_call_is_entered_once():
    def body(core, x):
        t = core.buffer("t", 64, "float32")
        core.duplicate(t, 0)
        library.tanh(core, core.buffer("u", 64, "float32"), t)

    def issue_cycles(library_cycles):
        soc = load_soc("910b", {"scalar.library_cycles": library_cycles})
        trace = on_one_core(body, [TensorSpec(8, "float32")], soc).trace
        return sum(trace.header.operations[at].issue_cycles for at in trace.columns.operation)

    assert issue_cycles(500) - issue_cycles(0) == 500
