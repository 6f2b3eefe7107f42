"""Views of L1 and L0 name the same elements, however their fractals lie."""

import random

import numpy as np
import pytest
from support import on_one_core

FRAMES = {
    "exact": lambda make, rows, columns: make((rows, columns)),
    "corner": lambda make, rows, columns: make((96, 96))[:rows, :columns],
    "middle": lambda make, rows, columns: make((96, 96))[32 : 32 + rows, 32 : 32 + columns],
    "second": lambda make, rows, columns: make((2, rows, columns))[1],
    "stacked": lambda make, rows, columns: make((2, 32, 64)).reshape(64, 64)[:rows, :columns],
}


def product(x, w, frames, transposed=(False, False), soc="910b"):
    """`frames` says how the two matrices in L1, a, b and c are allocated."""

    def body(core, left, right, y):
        choices = iter(frames)

        def tile(shape, dtype, memory):
            frame = FRAMES[next(choices)]
            return frame(lambda whole: core.buffer(memory, whole, dtype, memory), *shape)

        staged = [tile(each.shape, each.dtype, "L1") for each in (left, right)]
        a, b = tile(x.shape, x.dtype, "L0A"), tile(w.shape, w.dtype, "L0B")
        c = tile(y.shape, y.dtype, "L0C")
        for l0, l1, source, turns in zip((a, b), staged, (left, right), transposed, strict=True):
            core.copy(l1, source)
            core.barrier()
            core.copy(l0, l1.T if turns else l1)
        for accumulate in (False, True):
            core.barrier()
            core.mmad(c, a, b, accumulate=accumulate)
        core.barrier()
        core.fixpipe(y, c)

    inputs = [
        each.T.copy() if turns else each for each, turns in zip((x, w), transposed, strict=True)
    ]
    y = np.zeros((len(x), w.shape[1]), "int32" if x.dtype == "int8" else "float32")
    return on_one_core(body, [*inputs, y], soc, "cube")


@pytest.mark.parametrize("seed", range(60))
def test_a_product_of_any_views_is_right(seed):
    rng = random.Random(seed)
    m, k, n = (rng.choice([1, 7, 16, 20, 32, 48, 64]) for _ in "mkn")
    dtype, values = rng.choice(["float16", "float32", "int8"]), np.random.default_rng(seed)
    x, w = (values.integers(-5, 6, shape).astype(dtype) for shape in ((m, k), (k, n)))
    frames, transposed = rng.choices(list(FRAMES), k=5), rng.choices([False, True], k=2)
    run = product(x, w, frames, transposed, rng.choice(["910b", "950"]))
    np.testing.assert_array_equal(run.outputs[0], 2 * (x.astype(int) @ w.astype(int)))


def test_a_part_of_a_wider_matrix_takes_a_product_for_each_strip():
    x = np.ones((32, 32), np.float16)
    packed = product(x, x, ["corner", "corner", "exact", "exact", "second"])
    assert packed.cycles == product(x, x, ["exact"] * 5).cycles
    assert product(x, x, ["exact", "exact", "exact", "corner", "exact"]).cycles > packed.cycles
