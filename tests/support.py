"""What many tests share."""

import numpy as np
from hypothesis import strategies as st

import npusim
from npusim.ops.problems import choose_tiling, make_job
from npusim.ops.registry import find_operator

FAMILIES = ("910b", "950", "kirin")


@npusim.kernel
def add(core, x, y, z, *, tile=8192, buffers=2):
    xs = core.in_queue("x", tile, x.dtype, buffers)
    ys = core.in_queue("y", tile, y.dtype, buffers)
    zs = core.out_queue("z", tile, z.dtype, buffers)
    for part in core.tiles(x.size, tile):
        a, b = xs.load(x[part]), ys.load(y[part])
        c = zs.alloc(a.shape)
        core.add(c, a, b)
        xs.free(a)
        ys.free(b)
        zs.store(z[part], c)


def specs(arrays):
    return [npusim.TensorSpec(np.shape(array), array.dtype) for array in arrays]


def draw_tiling(data, op, inputs, attrs, soc):
    """A random point of an operator's tiling space, drawn with Hypothesis."""
    operator = find_operator(op)
    job = make_job(operator, inputs, attrs, npusim.load_soc(soc), unregistered=True)
    tiling = {}
    while True:
        options = choose_tiling(operator, job, tiling)._options
        name = next((name for name in options if name not in tiling), None)
        if name is None:
            return tiling
        tiling[name] = data.draw(st.sampled_from(options[name]), label=name)
