"""Studies of large matrix products. B is stored transposed.

With `part`, each core does only the first of so many parts of its tiles.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import product as combinations
from typing import Any

from npusim.isa.machine import Operand
from npusim.isa.views import ceil_div
from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.library.multiplying.cube import Cube, room_above
from npusim.library.multiplying.engine import Engine
from npusim.library.multiplying.products import Finish, Holding, Product, Stored, Tile, Tiling
from npusim.validation.studies.streaming import gelu_of

BASE_K = 64
_READY = 0  # The cross-core flag that announces a tile.
_MX_GROUP = 8  # So many elements here stand for the 32 of float4 that share a scale.


def _tiles(
    index: int, c: Tensor, base: Sequence[int], share: Sequence[int], rounds: int, part: int
) -> list[tuple[slice, slice]]:
    """A core's tiles, down each column. It has a `share` of each of `rounds` bands of rows."""
    band_rows = len(c) // rounds
    across, down = divmod(index, band_rows // share[0])
    left, right = across * share[1], min(c.shape[1], (across + 1) * share[1])
    tiles = [
        (slice(top + row, top + row + base[0]), slice(column, min(right, column + base[1])))
        for top in range(down * share[0], len(c), band_rows)
        for column, row in combinations(range(left, right, base[1]), range(0, share[0], base[0]))
    ]
    return tiles[: ceil_div(len(tiles), part)]


def _blocks(core: Core, name: str, strips: Sequence[Tensor], steps: int) -> Iterator[Tensor]:
    """The strips' blocks along k, in L1. The next panel is on its way while one is in use."""
    depth = steps * BASE_K
    panels = [each[:, k : k + depth] for each in strips for k in range(0, each.shape[1], depth)]
    queue = core.queue(name, panels[0].shape, panels[0].dtype, memory="L1")

    def fetch(panel: Tensor) -> None:
        core.copy(slot := queue.alloc(), panel)
        queue.enque(slot)

    fetch(panels[0])
    for at in range(len(panels)):
        slot = queue.deque()
        for k in range(0, depth, BASE_K):
            yield slot[:, k : k + BASE_K]
            if not k and at + 1 < len(panels):
                fetch(panels[at + 1])
        queue.free(slot)


def _sums(
    core: Core,
    a: Tensor,
    b: Tensor,
    tiles: Sequence[tuple[slice, slice]],
    steps: Sequence[int],
    scales: Sequence[Tensor] = (),
    scale_steps: int = 0,
) -> Iterator[Tensor]:
    """Yields each tile in L0C, for a store with a unit flag."""
    m, n = (side.stop - side.start for side in tiles[0])
    lefts = _blocks(core, "a", [a[rows] for rows, _ in tiles], steps[0])
    rights = _blocks(core, "b", [b[columns] for _, columns in tiles], steps[1])
    a0 = core.queue("a0", (m, BASE_K), a.dtype, memory="L0A")
    b0 = core.queue("b0", (BASE_K, n), b.dtype, memory="L0B")
    sums, count = core.buffer("sums", (m, n), "float32", "L0C"), a.shape[1] // BASE_K
    width = scale_steps * BASE_K // _MX_GROUP
    staged = [core.buffer("scales", (m, width), each.dtype, "L1") for each in scales]
    for tile in tiles:
        for step in range(count):
            if scales and step % scale_steps == 0:
                first = step // scale_steps * width
                for place, whole, lines in zip(staged, scales, tile, strict=True):
                    core.copy(place, whole[lines, first : first + width])
            left, right = a0.load(next(lefts)), b0.load(next(rights).T)
            core.mmad(sums, left, right, accumulate=step > 0, unit_flag=2 + (step == count - 1))
            a0.free(left)
            b0.free(right)
        yield sums


def by_hand(
    core: Core,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    *scales: Tensor,
    base: Sequence[int],
    share: Sequence[int],
    steps: Sequence[int],
    rounds: int = 1,
    scale_steps: int = 0,
    part: int = 1,
) -> None:
    """With `scales`, float16 stands for float4: a block of each has the same bytes and cycles."""
    tiles = _tiles(core.index, c, base, share, rounds, part)
    for tile, sums in zip(tiles, _sums(core, a, b, tiles, steps, scales, scale_steps), strict=True):
        core.fixpipe(c[tile], sums, unit_flag=3)


def with_gelu(
    core: Core,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    *,
    base: Sequence[int],
    share: Sequence[int],
    steps: Sequence[int],
    is_direct: bool = False,
    part: int = 1,
) -> None:
    """Each vector core takes half of a tile: from GM, or if it `is_direct` straight into its UB."""
    index, half = (core.index, 0) if core.has_cube else divmod(core.index, 2)
    tiles, shape = _tiles(index, c, base, share, 1, part), (base[0] // 2, base[1])
    if core.has_cube:
        theirs = [core.peer_buffer("sums", shape, c.dtype, 0, at) for at in range(2 * is_direct)]
        for tile, sums in zip(tiles, _sums(core, a, b, tiles, steps), strict=True):
            if is_direct:
                _store_halves(core, theirs, sums)
            else:
                core.fixpipe(c[tile], sums, unit_flag=3)
            core.cross_core_set_flag(_READY, "FIX")
        return
    sums, result = (core.buffer(name, shape, c.dtype) for name in ("sums", "result"))
    for tile in tiles:
        own = c[tile][half * shape[0] :][: shape[0]]
        core.cross_core_wait_flag(_READY)
        if not is_direct:
            core.copy(sums, own)
            core.barrier()
        with core.fused() if core.soc.vector.registers else nullcontext():
            gelu_of(core, result, sums)
        core.barrier()
        core.copy(own, result)


def _store_halves(core: Core, places: Sequence[Tensor], sums: Tensor) -> None:
    upper, lower = places
    core.fixpipe(upper, sums[: len(upper)], unit_flag=3)
    core.fixpipe(lower, sums[len(upper) :])


def engine_of(core: Core, tiling: Tiling, like: Product) -> Engine:
    """What runs behind the Matmul object of Ascend C."""
    cube = Cube(core._stream, core._flags)
    cube.site = cube.recorder.caller()
    return Engine(cube, room_above(core._stream, {}), tiling, like)


def stored(matrix: Tensor, **layout: Any) -> Stored:
    return Stored(Operand.at(matrix), matrix.shape[1], **layout)


def by_object(
    core: Core,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    *,
    base: Sequence[int],
    share: Sequence[int],
    steps: Sequence[int] = (),
    rounds: int = 1,
    is_constant: bool = False,
    unit_flag: bool = False,
    part: int = 1,
) -> None:
    """Without `steps`, L1 holds one block of each factor; with them, two panels of so many."""
    holdings = [Holding(1, each, 2 * each, 2) for each in steps] or [Holding(1, 1, 1, 2)] * 2
    tiling = Tiling(
        base[0],
        base[1],
        BASE_K,
        holdings[0],
        holdings[1],
        l0c_slots=1,
        looks_ahead=bool(steps),
        preloads=False,
        unit_flag=unit_flag,
        read_at_run_time=not is_constant,
    )
    whole = Product(len(a), len(b), a.shape[1], stored(a), stored(b, transposed=True))
    engine, depths = engine_of(core, tiling, whole), range(0, whole.k, BASE_K)
    tiles = (
        (
            Tile(
                whole._replace(n=columns.stop),
                rows.start,
                columns.start,
                base[0],
                columns.stop - columns.start,
                depths,
            ),
            stored(c).part(rows.start, columns.start),
        )
        for rows, columns in _tiles(core.index, c, base, share, rounds, part)
    )
    for _ in engine.run(tiles, Finish()):
        pass
    engine.end()
