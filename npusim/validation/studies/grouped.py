"""The study in which cube and vector cores share the work: int8 products, scaled and activated."""

from npusim.isa.machine import Operand
from npusim.isa.views import ceil_div
from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.library.functions import FUNCTIONS
from npusim.library.multiplying.products import Finish, Holding, Product, Stored, Tile, Tiling
from npusim.soc import BLOCK_BYTES
from npusim.validation.studies.products import engine_of, stored

BASE_N, BASE_K, JOB_COLUMNS, BAND_ROWS = 256, 128, 1024, 24
_FILLED, _EMPTIED = 0, 1  # The cross-core flags of a slot in the workspace.


def quantised_groups(
    core: Core,
    x: Tensor,
    weights: Tensor,
    column_scales: Tensor,
    row_scales: Tensor,
    slots: Tensor,
    y: Tensor,
    *,
    vectors: int,
    steps_a: int,
    part: int = 1,
) -> None:
    """Each group of rows has its own weights, in fractals. `slots` has a ring for each cube.

    A cube has one or two `vectors`. With one, the other only answers its flags.
    """
    depth, cubes, base_m, _ = slots.shape
    index, half = (core.index, 0) if core.has_cube else divmod(core.index, 2)
    jobs = [
        (top * len(weights) // len(x), top, left)
        for top in range(0, len(x), base_m)
        for left in range(0, y.shape[1], JOB_COLUMNS)
    ][index::cubes]
    tiles = [
        (group, top, left + column)
        for group, top, left in jobs[: ceil_div(len(jobs), part)]
        for column in range(0, JOB_COLUMNS, BASE_N)
    ]
    ring = [slots[at % depth, index] for at in range(len(tiles))]
    if core.has_cube:
        _multiply(core, x, weights, tiles, ring, depth, steps_a)
        return
    finisher = _Finisher(core)
    for at, ((group, top, left), slot) in enumerate(zip(tiles, ring, strict=True)):
        # The vector cores take bands of rows in turn, on from one tile to the next.
        firsts = range(0, base_m, BAND_ROWS)
        own = firsts[(half + at * len(firsts)) % vectors :: vectors] if half < vectors else range(0)
        rows, columns = slice(top, top + base_m), slice(left, left + BASE_N)
        finisher.finish(
            y[rows, columns], slot, column_scales[group, columns], row_scales[rows], own
        )


def _multiply(
    core: Core,
    x: Tensor,
    weights: Tensor,
    tiles: list[tuple[int, int, int]],
    ring: list[Tensor],
    depth: int,
    steps_a: int,
) -> None:
    (m, k), base_m = x.shape, len(ring[0])
    products = [
        Product(m, each.size // k, k, stored(x), Stored(Operand.at(each), k, BLOCK_BYTES))
        for each in map(weights.__getitem__, range(len(weights)))
    ]
    a, b = Holding(1, steps_a, 2 * steps_a, 2), Holding(1, 4, 8, 2)
    engine = engine_of(core, Tiling(base_m, BASE_N, BASE_K, a, b, 1), products[0])
    for at, ((group, top, left), slot) in enumerate(zip(tiles, ring, strict=True)):
        sums = engine.multiply(
            Tile(products[group], top, left, base_m, BASE_N, range(0, k, BASE_K))
        )
        if at >= depth:
            core.cross_core_wait_flag(_EMPTIED)
        engine.store(sums, stored(slot), Finish())
        core.cross_core_set_flag(_FILLED, "FIX")
    for _ in tiles[:depth]:
        core.cross_core_wait_flag(_EMPTIED)
    engine.end()


class _Finisher:
    """A vector core's buffers."""

    def __init__(self, core: Core) -> None:
        self._core, shape = core, (BAND_ROWS, BASE_N)
        self._by_column = core.in_queue("column scales", BASE_N, "float32")
        self._by_row = core.in_queue("row scales", BAND_ROWS, "float32")
        self._sums = core.in_queue("sums", shape, "int32")
        self._results = core.out_queue("results", shape, "float16")
        self._between = core.buffer("between", (4, *shape), "float32")

    def finish(
        self, y: Tensor, sums: Tensor, column_scales: Tensor, row_scales: Tensor, tops: range
    ) -> None:
        core = self._core
        by_column = self._by_column.load(column_scales) if tops else None
        core.cross_core_wait_flag(_FILLED)
        for band in (slice(top, top + BAND_ROWS) for top in tops):
            whole, by_row = self._sums.load(sums[band]), self._by_row.load(row_scales[band])
            plain, spread, scaled, spare = (self._between[at, : len(whole)] for at in range(4))
            FUNCTIONS["broadcast"](core, spread, by_row[:, None], scratch=spare)
            self._by_row.free(by_row)
            FUNCTIONS["dequantize"](core, plain, whole, by_column, scratch=spare)
            self._sums.free(whole)
            core.mul(scaled, plain, spread)
            FUNCTIONS["faster_gelu"](core, plain, scaled, scratch=spare)
            core.cast(result := self._results.alloc(whole.shape), plain)
            self._results.store(y[band], result)
        if by_column is not None:
            self._by_column.free(by_column)
        core.cross_core_set_flag(_EMPTIED, "MTE2")
