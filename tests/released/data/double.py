import npusim


@npusim.kernel(kind="mix")
def racy(core, x, y):
    if core.has_vector:
        t = core.buffer("t", 8, x.dtype)
        core.copy(t[:5], x[:5])
        core.add(t, t, t)
        core.barrier()
        core.copy(y, t, atomic="add")
        core.set(y, 0, core.get(x, 1))
        core.set_flag("V_MTE2")
    core.sync_all()


@npusim.operator
class Double:
    inputs, outputs, dtypes = ["x"], ["y"], ["float32"]

    def reference(self, x):
        return 2 * x

    def tiling(self, job, choose):
        choose("tile", 2048, [512, 2048, 65_536])

    @npusim.kernel
    def kernel(core, x, y, *, tile):  # noqa: N805
        xs, ys = core.in_queue("x", tile, x.dtype), core.out_queue("y", tile, y.dtype)
        for part in core.tiles(x.size, tile):
            a = xs.load(x[part])
            b = ys.alloc(a.shape)
            core.add(b, a, a)
            xs.free(a)
            ys.store(y[part], b)
