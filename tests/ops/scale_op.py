"""A user's operator, as the tests run it."""

import npusim


@npusim.kernel
def scale(core, x, y, *, factor, tile, buffers):
    x, y = x.reshape(-1), y.reshape(-1)
    xs = core.in_queue("x", tile, x.dtype, buffers)
    ys = core.out_queue("y", tile, y.dtype, buffers)
    for part in core.tiles(x.size, tile):
        a = xs.load(x[part])
        b = ys.alloc(a.shape)
        core.muls(b, a, factor)
        xs.free(a)
        ys.store(y[part], b)


@npusim.operator
class Scale:
    """Multiplies by a number."""

    inputs = ("x",)
    outputs = ("y",)
    dtypes = ("float16", "float32")
    example = {"x": "100x300:float32"}
    kernel = scale

    class Attrs:
        factor: float = 2.0

    def tiling(self, job, choose):
        choose("cores", min(4, job.soc.cores.vector))
        buffers = choose("buffers", 2, (1, 2))
        choose("tile", 4096 // buffers, (256, 1024))

    def reference(self, x, *, factor):
        return x * factor
