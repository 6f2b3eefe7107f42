import numpy as np
import pytest
from support import FAMILIES, add

import npusim
from npusim import InputError, TensorSpec
from npusim.kernels.elementwise import Elementwise

TILE = 4096


def tile_cost(soc, tiles, **params):
    tensors = dict.fromkeys("xyz", TensorSpec(tiles * TILE, "float16"))
    return npusim.price(add, tensors, soc=soc, cores=tiles, params={"tile": TILE, **params})


@pytest.mark.parametrize("soc", FAMILIES)
@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize(("turns", "cores"), [(1, 1), (20, 1), (1, 32), (3, 8), (12, 48)])
@pytest.mark.parametrize("buffers", [1, 2])
def test_an_estimate_is_near_the_replay(soc, cache, turns, cores, buffers):
    cores = 1 if soc == "kirin" else cores
    tensors = [TensorSpec(turns * cores * TILE, "float16")] * 3
    params = {"tile": TILE, "buffers": buffers}
    chip = npusim.load_soc(soc, {"launch.cold_us": 0, "scalar.cold_start_cycles": 0})
    run = npusim.launch(
        add, tensors, soc=chip, cores=cores, params=params, cache=cache, check="off"
    )
    cost = tile_cost(soc, turns * cores)
    looping = cost.cycles(turns * cores, cores, buffers=buffers, cache={"x": cache, "y": cache})
    slack = 0.15 if buffers > 1 else 0.25
    assert cost.launch_cycles(cores) + looping == pytest.approx(run.cycles, rel=slack)


def test_one_copy_by_hand():
    """1,100 B at 110 B a cycle is under the least of 21 cycles, and then comes a miss's latency."""

    @npusim.kernel
    def load(core, x):
        core.copy(core.buffer("b", x.shape, x.dtype), x)

    figures = {"paths.GM_UB.min_cycles": 21, "paths.GM_UB.latency_cycles": 100}
    figures |= {"gm.latency_cycles": 500, "scalar.issue_cycles": 4}
    soc = npusim.load_soc("910b", figures)
    cost = npusim.price(load, {"x": TensorSpec(1100, "uint8")}, soc=soc)
    assert cost.cycles() == 21 + 500
    assert cost.cycles(cache={"x": "warm"}) == 21 + 100


def test_costs_are_linear_and_copies_can_be_made_rarer():
    cost = tile_cost("910b", 100)
    usual = cost.cycles(100, buffers=4)
    assert (3 * cost - cost - cost).cycles(100, buffers=4) == pytest.approx(usual)
    assert (cost + cost).cycles(100, buffers=4) == (2 * cost).cycles(100, buffers=4) > usual
    assert cost.sometimes("y", 0.01).cycles(100, buffers=1) < cost.cycles(100, buffers=1)


def test_only_the_chosen_core_runs():
    seen = []
    npusim.price(
        npusim.kernel(lambda core: seen.append((core.index, core.count))),
        {},
        soc="950",
        cores=10**9,
        index=7,
    )
    assert seen == [(7, 10**9)]


@pytest.mark.parametrize(
    ("kernel", "tensors", "options", "text"),
    [
        (print, {}, {}, "takes a vector or cube kernel"),
        (add, [TensorSpec(4, "float16")] * 3, {}, "mapping from names to TensorSpecs"),
        (add, {}, {"cores": 2, "index": 2}, "a launch on 2 cores has no core 2"),
        (add, dict.fromkeys("xyz", TensorSpec(4, "float16")), {"params": {"tiel": 4}}, "mean tile"),
    ],
)
def test_refusals(kernel, tensors, options, text):
    with pytest.raises(InputError, match=text):
        npusim.price(kernel, tensors, soc="910b", **options)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("Add", [(1 << 19,)] * 2, {}),
        ("Softmax", [(512, 1024)], {}),
        ("SplitV", [(512, 1024)], {"size_splits": [512, 512], "split_dim": 1, "num_split": 2}),
    ],
)
def test_default_tilings_see_which_inputs_are_warm(op, shapes, attrs):
    """L2 feeds more cores than main memory can."""
    soc = npusim.load_soc("910b", {"gm.tb_per_s": 0.3, "l2.warm_dirty_share": 0.0})
    inputs = [TensorSpec(shape, "float16") for shape in shapes]
    cold = npusim.run(op, inputs, attrs, soc=soc).tiling
    warm, as_if_cold = (
        npusim.run(op, inputs, attrs, soc=soc, cache="warm", tiling=tiling) for tiling in ({}, cold)
    )
    assert warm.tiling["cores"] > cold["cores"]
    assert warm.cycles < 0.9 * as_if_cold.cycles


def test_a_compute_that_needs_values_still_gets_a_tiling():
    @npusim.operator
    class Signed(Elementwise):
        inputs, scalar_inputs, reference = ("x", "flip"), ("flip",), None

        def compute(self, core, y, x, flip):
            core.muls(y, x, -1 if flip > 0 else 1)

    run = npusim.run(Signed, [np.float32([1, 2]), np.float32([1])], soc="910b")
    assert run.outputs[0].tolist() == [-1, -2]
