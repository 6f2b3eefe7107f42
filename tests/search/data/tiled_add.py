"""A user's operator with a small tiling space, which can be made to misbehave for one tile size."""

import os
import time
from pathlib import Path

from tiled_add_sizes import tile_sizes

import npusim


def misbehave(trouble, marker):
    if trouble == "raise":
        raise ZeroDivisionError("a slip in the kernel")
    if trouble == "die" or (trouble == "die once" and not Path(marker).exists()):
        Path(marker).touch()
        os._exit(1)
    while trouble == "stall" and Path(marker).exists():
        time.sleep(0.02)


@npusim.kernel
def add(core, x, y, z, *, tile, buffers, trouble, bad_tile, marker):
    trouble = trouble if bad_tile in (0, tile) else ""
    xs = core.in_queue("x", tile, x.dtype, buffers)
    ys = core.in_queue("y", tile, y.dtype, buffers)
    zs = core.out_queue("z", tile, z.dtype, buffers)
    for part in core.tiles(x.size, tile):
        a, b = xs.load(x[part]), ys.load(y[part])
        c = zs.alloc(a.shape)
        core.add(c, a, a if trouble == "wrong" else b)
        if trouble == "race":
            core.copy(z[part], c)
        xs.free(a)
        ys.free(b)
        zs.store(z[part], c)
    misbehave(trouble, marker)


@npusim.operator
class TiledAdd:
    """Adds two vectors."""

    inputs = ("x", "y")
    outputs = ("z",)
    dtypes = ("float32",)
    example = dict.fromkeys(inputs, "40000:float32")
    kernel = add

    class Attrs:
        trouble: str = ""
        bad_tile: int = 0
        marker: str = ""

    def tiling(self, job, choose):
        cores = [each for each in (1, 2, 3, 4) if each <= job.soc.cores.vector]
        choose("cores", 1, cores)
        choose("buffers", 1, (1, 2, 3))
        choose("tile", 2048, tile_sizes())

    def reference(self, x, y, **_):
        return x + y
