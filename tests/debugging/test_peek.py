"""`core.peek`."""

import numpy as np
import pytest
from support import FAMILIES, fault_of, on_one_core

import npusim

X = np.arange(20, dtype=np.float32)


def test_it_masks_what_is_undefined_in_ub_and_in_gm():
    seen = []

    def body(core, x, scratch):
        t = core.buffer("t", (2, 32), "float32")
        core.copy(t[1, :20], x)
        core.barrier()
        core.copy(scratch[:4], t[1, :4])
        seen.extend(map(core.peek, (t, t[1, 3], x[::7], scratch, t[:0])))
        core.barrier()
        core.duplicate(t, 0)

    on_one_core(body, [X, npusim.Workspace(6, "float32")])
    assert [each.tolist() for each in seen] == [
        [[None] * 32, [*X, *[None] * 12]],
        3,
        [0, 7, 14],
        [0, 1, 2, 3, None, None],
        [],
    ]


@pytest.mark.parametrize("soc", FAMILIES)
def test_it_reads_fractals_as_plain_matrices(soc):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-4, 5, shape).astype("float16") for shape in ((20, 48), (48, 40)))
    seen = []

    def body(core, *inputs):
        tiles = []
        for tile, last in zip(inputs, ("L0A", "L0B"), strict=True):
            for memory in ("L1", last):
                tiles.append(core.buffer(f"{memory} {tile.name}", tile.shape, tile.dtype, memory))
                core.copy(tiles[-1], tile)
                core.barrier()
                tile = tiles[-1]
        c = core.buffer("c", (20, 40), core.soc.cube.dtypes["float16"].accumulator, "L0C")
        assert core.peek(c).mask.all()
        core.mmad(c, tiles[1], tiles[3])
        seen.extend(map(core.peek, (*tiles, c, c[3:19, 5:23].T)))

    on_one_core(body, [x, w], soc, "cube")
    wanted = x, x, w, w, x @ w, (x @ w)[3:19, 5:23].T
    assert [each.tolist() for each in seen] == [each.tolist() for each in wanted]


def test_it_changes_neither_the_trace_nor_a_race():
    def body(core, x, *, look):
        t = core.buffer("t", 20, "float32")
        core.copy(t, x)
        look(core, t)
        core.abs(t, t)

    plain, peeking, getting = (
        on_one_core(body, [X], check="warn", params={"look": look})
        for look in (lambda *_: None, npusim.Core.peek, npusim.Core.get)
    )
    assert [each.kind for each in plain.findings] == ["race"]
    assert peeking.findings == plain.findings
    assert all(map(np.array_equal, peeking.trace.columns, plain.trace.columns))
    assert getting.findings == []


def test_values_that_a_timing_only_run_lacks_are_masked():
    def body(core, x):
        t = core.buffer("t", 16, "float32")
        core.copy(t[:8], x)
        core.duplicate(t[8:], 2)
        assert core.peek(x).mask.all()
        assert core.peek(t).tolist() == [None] * 8 + [2] * 8

    on_one_core(body, [npusim.TensorSpec(8, "float32")])


def test_it_takes_only_tensors():
    assert "peek takes a tensor, not a ndarray" in fault_of(lambda core: core.peek(X)).message
