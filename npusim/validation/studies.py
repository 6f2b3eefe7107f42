"""Kernels that do what those of Huawei's tuning studies do, so that only the timing can differ."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from npusim.lang.core import Core
from npusim.lang.kernel import Function, kernel
from npusim.lang.tensor import Tensor
from npusim.ops.simulation import Launch


def _add(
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


def _copy(
    core: Core,
    x: Tensor,
    *,
    memory: str,
    tile: Sequence[int],
    passes: int = 1,
    parts: int = 1,
    bands: str = "own",
    l2: bool = True,
) -> None:
    """Loads tile after tile into one buffer, with no flags.

    Each core has a band of rows. It reads its `own`, or all of them: in the `same` order as the
    other cores, or `staggered`. Each of a band's `parts` of columns is read `passes` times running.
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
            for column in range(0, part_columns, width):
                piece = strip[:, column : column + width]
                is_whole = column + width <= part_columns
                core.copy(buffer if is_whole else buffer[:, : piece.shape[1]], piece, l2=l2)


_STUDIES: Mapping[str, Function] = {"AddStudy": _add, "CopyStudy": _copy}


def study_launch(name: str, settings: Mapping[str, Any]) -> Launch:
    params = dict(settings)
    cores = params.pop("cores")
    kind = "cube" if params.get("memory") == "L1" else "vector"
    return Launch(kernel(kind=kind)(_STUDIES[name]), cores, params, claim_reserve=True)
