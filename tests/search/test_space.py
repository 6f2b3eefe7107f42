import itertools

import numpy as np
import pytest
import support

import npusim
from npusim.ops.problems import make_job
from npusim.ops.registry import find_operator
from npusim.search.space import list_space

VECTORS = [npusim.TensorSpec(40000, "float32")] * 2


def space_of(op, tiling=None, soc="910b", overrides=None):
    op = find_operator(op)
    return list_space(op, make_job(op, VECTORS, {}, npusim.load_soc(soc, overrides)), tiling)


def declared(choices, body=support.add):
    @npusim.operator
    class Declared:
        inputs, outputs, dtypes = ("x", "y"), ("z",), ("float32",)
        kernel, reference = body, np.add

        def tiling(self, job, choose):
            choices(choose)

    return Declared


def branching(choose):
    if choose("way", "tiled", ("tiled", "whole")) == "tiled":
        choose("tile", 512, (256, 512))


@npusim.kernel
def idle(core, *tensors, **params):
    core.scalar_ops(1)


def test_tilings_that_overflow_are_ruled_out(op_file):
    small = {"memories.UB.bytes": 98304, "memories.UB.reserved_bytes": 0}
    space = space_of(op_file, overrides=small)
    every = itertools.product((1, 2, 3, 4), (1, 2, 3), (2048, 3072, 4096, 8192, 16384))
    fitting = [each for each in every if 3 * each[1] * each[2] * 4 <= 98304]
    assert [tuple(tiling.values()) for tiling in space.tilings] == fitting
    assert space.buffer_bytes == [3 * buffers * tile * 4 for _, buffers, tile in fitting]
    assert space.ruled_out == {"does not fit in UB": 60 - len(fitting)}
    assert space.default == space.tilings[0] == {"cores": 1, "buffers": 1, "tile": 2048}


def test_queues_with_more_slots_than_flags_are_ruled_out(op_file):
    space = space_of(op_file, {"tile": 2048}, overrides={"sync.flag_ids": 4})
    assert {tiling["buffers"] for tiling in space.tilings} == {1, 2}
    assert space.ruled_out == {"has more queue slots than the chip has flags": 4}


def test_each_kind_of_core_is_probed_though_one_waits_for_the_other():
    @npusim.kernel(kind="mix")
    def mixed(core, x, y, z, *, rows, tile):
        if core.has_cube:
            core.buffer("c", (rows, 256), "float32", "L0C")
            core.cross_core_wait_flag(0)
        else:
            core.buffer("v", tile, "float32")
            core.cross_core_set_flag(0, "MTE3")

    op = declared(lambda choose: (choose("rows", 16, [4096]), choose("tile", 8, [1 << 20])), mixed)
    space = space_of(op)
    assert space.tilings == [{"rows": 16, "tile": 8}]
    assert space.ruled_out == {"does not fit in L0C": 2, "does not fit in UB": 1}


def test_refusals_that_differ_only_in_numbers_count_as_one():
    def choices(choose):
        if (tile := choose("tile", 256, (256, 1000, 3000, 4096))) % 256:
            raise npusim.InputError(f"a tile of {tile:,} float32 splits a block")
        if tile == 4096:
            raise npusim.InputError("4096 is too many")

    assert space_of(declared(choices)).ruled_out == {
        "a tile of N float32 splits a block": 2,
        "4096 is too many": 1,
    }


def test_a_parameter_may_exist_on_one_branch_only():
    op = declared(branching, idle)
    assert space_of(op).tilings == [
        {"way": "tiled", "tile": 512},
        {"way": "tiled", "tile": 256},
        {"way": "whole"},
    ]
    pinned = space_of(op, {"tile": 64})
    assert pinned.tilings == [{"way": "tiled", "tile": 64}]
    assert pinned.ruled_out == {"has no parameter tile": 1}


@pytest.mark.parametrize("tiles", [[64, 96], ("64", 96, 64), np.array([64, 96]), range(64, 97, 32)])
def test_listed_values_replace_the_options(op_file, tiles):
    space = space_of(op_file, {"cores": 7, "buffers": "2", "tile": tiles})
    assert space.tilings == [{"cores": 7, "buffers": 2, "tile": tile} for tile in (64, 96)]


@pytest.mark.parametrize(
    ("tiling", "message"),
    [
        ({"tlie": 64}, "no tiling parameter 'tlie' here; did you mean tile"),
        ({"tile": [64, "big"]}, "tile must be a whole number of at least 1, not 'big'"),
        ({"tile": [64, 0]}, "tile must be a whole number of at least 1, not 0"),
        ({"way": ["tiled", "hole"]}, "did you mean whole"),
        ({"tile": []}, "tiling tile lists no values"),
        (["tile"], "tiling must be a mapping by name, not a list"),
    ],
)
def test_a_slip_in_the_listed_values_is_refused(tiling, message):
    with pytest.raises(npusim.InputError, match=message):
        space_of(declared(branching, idle), tiling)


def test_a_vast_space_is_refused(monkeypatch):
    monkeypatch.setenv("NPUSIM_MAX_TILINGS", "100")
    op = declared(lambda choose: [choose(name, 1, range(1, 100)) for name in "abcdef"])
    with pytest.raises(npusim.InputError, match=r"too many tilings.*NPUSIM_MAX_TILINGS.*pin some"):
        space_of(op)
