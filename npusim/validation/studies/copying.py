"""Studies of the memory system: they copy, and compute little or nothing."""

from collections.abc import Sequence
from itertools import product

from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.library.steps import strided


def add(
    core: Core,
    x: Tensor,
    y: Tensor,
    z: Tensor,
    *,
    tile: int,
    buffers: int,
    l2: bool = True,
    gap_bytes: int = 0,
) -> None:
    """Gaps between the queues keep their slots out of each other's banks."""
    xs = core.in_queue("x", tile, x.dtype, buffers)
    core.buffer("gap after x", gap_bytes, "uint8")
    ys = core.in_queue("y", tile, y.dtype, buffers)
    core.buffer("gap after y", gap_bytes, "uint8")
    zs = core.out_queue("z", tile, z.dtype, buffers)
    for part in core.tiles(x.size, tile):
        a, b = xs.load(x[part], l2=l2), ys.load(y[part], l2=l2)
        c = zs.alloc(a.shape)
        core.add(c, a, b)
        xs.free(a)
        ys.free(b)
        zs.store(z[part], c)


def copy(
    core: Core,
    x: Tensor,
    *,
    memory: str,
    tile: Sequence[int],
    passes: int = 1,
    parts: int = 1,
    bands: str = "own",
    l2: bool = True,
    pitch: int = 0,
) -> None:
    """Loads tile after tile into one buffer, with no flags.

    Each core has a band of rows. It reads its `own`, or all of them: in the `same` order as the
    other cores, or `staggered`. Each of a band's `parts` of columns is read `passes` times running.
    With a `pitch`, a tile's rows lie so many elements apart, whatever the width of x.
    """
    height, width = tile
    buffer = core.buffer("tile", (height, width), x.dtype, memory)
    band_rows, part_columns = x.shape[0] // core.count, x.shape[1] // parts
    first = 0 if bands == "same" else core.index
    steps = range(1 if bands == "own" else core.count)
    for step, part, _ in product(steps, range(parts), range(passes)):
        top, left = (first + step) % core.count * band_rows, part * part_columns
        for row in range(top, top + band_rows, height):
            strip = x[row : row + height, left : left + part_columns]
            if pitch:
                first_element = row * x.shape[1] + left
                strip = x.reshape(-1)[first_element:][: height * pitch].reshape(height, pitch)
                strip = strided(strip, (height, part_columns), strip.strides)
            for column in range(0, part_columns, width):
                piece = strip[:, column : column + width]
                is_whole = column + width <= part_columns
                core.copy(buffer if is_whole else buffer[:, : piece.shape[1]], piece, l2=l2)


def gather_columns(core: Core, x: Tensor, y: Tensor, *, tile: Sequence[int]) -> None:
    """Loads x[:, :, 0], each element as a burst. The step that packs them is left out."""
    height, width = tile
    spread = core.buffer("spread", (height, width, 1), x.dtype)
    packed = core.buffer("packed", (height, width), x.dtype)
    rows, columns = y.shape
    places = list(product(range(0, rows, height), range(0, columns, width)))
    for top, left in places[core.index :: core.count]:
        core.copy(spread, x[top : top + height, left : left + width, :1])
        core.barrier()
        core.copy(y[top : top + height, left : left + width], packed)
