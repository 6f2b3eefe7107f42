"""`library.matmul`, for Python kernels."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.library.multiplying.cube import Cube, room_above
from npusim.library.multiplying.engine import Engine, accumulator_of
from npusim.library.multiplying.products import Finish, Holding, Product, Stored, Tiling, tiles_of
from npusim.soc import Memory
from npusim.soc.terms import FRACTAL_ROWS


def matmul(
    core: Core,
    products: Iterable[Sequence[Tensor]],
    *,
    base_m: int,
    base_n: int,
    base_k: int,
    steps_a: int = 1,
    steps_b: int = 1,
    buffers: int = 2,
) -> None:
    """For each `(y, a, b)` or `(y, a, b, bias)` of views of GM, stores `a @ b + bias` in y.

    It works above the core's own buffers, and loads for one product while it multiplies the last.
    """
    if not (isinstance(core, Core) and core.has_cube):
        fix = 'choose the cores with @kernel(kind="cube") or "mix"'
        raise fault(Kind.OPERAND, "library.matmul takes a core with a cube first", fix)
    sizes = {"base_m": base_m, "base_n": base_n, "base_k": base_k}
    for name, value in {
        **sizes,
        "steps_a": steps_a,
        "steps_b": steps_b,
        "buffers": buffers,
    }.items():
        unit = FRACTAL_ROWS if name in sizes else 1
        if not (isinstance(value, int) and value > 0 and value % unit == 0):
            message = f"{name} must be a positive multiple of {unit}, not {value!r}"
            raise fault(Kind.OPERAND, message)
    cube = Cube(core._stream, core._flags)
    cube.site = cube.recorder.caller()
    tops = {memory: core._allocator.top(memory) for memory in Memory}
    a, b = (Holding(1, steps, steps * buffers, buffers) for steps in (steps_a, steps_b))
    for _, alike in groupby(map(_described, products), lambda each: each[0].likeness):
        first = next(alike)
        tile_bytes = base_m * base_n * accumulator_of(core.soc, first[0].a).itemsize
        has_room = tops[Memory.L0C] + 2 * tile_bytes <= core.soc.capacity_bytes("L0C")
        tiling = Tiling(base_m, base_n, base_k, a, b, 2 if buffers > 1 and has_room else 1)
        engine = Engine(cube, room_above(core._stream, tops), tiling, first[0])
        tiles = (
            (tile, y.part(tile.row, tile.column))
            for product, y in chain([first], alike)
            for tile in tiles_of(product, tiling)
        )
        engine.run_all(tiles, Finish())
        engine.end()


def _described(tensors: Sequence[Tensor]) -> tuple[Product, Stored]:
    ranks = [
        isinstance(each, Tensor) and each.memory is Memory.GM and each.ndim
        for each in (tensors if isinstance(tensors, tuple | list) else ())
    ]
    if ranks not in ([2, 2, 2], [2, 2, 2, 1]):
        message = f"a product is three matrices in GM, and perhaps a bias, not {tensors}"
        raise fault(Kind.OPERAND, message, "pass a list, as in [(y, a, b)]")
    y, a, b, *bias = tensors
    (m, k), n = a.shape, b.shape[1]
    if (y.shape, b.shape[0]) != ((m, n), k) or (y.size and not k) or any(len(x) != n for x in bias):
        message = f"matmul cannot compute {y} = {' + '.join([f'{a} @ {b}', *map(str, bias)])}"
        raise fault(Kind.OPERAND, message, "use (m, k) @ (k, n) + (n,), with k above 0")
    return Product(m, n, k, _stored(a), _stored(b), *(_stored(x[None]) for x in bias)), _stored(y)


def _stored(matrix: Tensor) -> Stored:
    size, (row_bytes, column_bytes) = matrix.dtype.itemsize, matrix.strides
    if column_bytes == size:
        return Stored(Operand.at(matrix), row_bytes // size)
    if row_bytes == size:
        return Stored(Operand.at(matrix), column_bytes // size, transposed=True)
    message = (
        f"matmul needs contiguous rows or columns, but {matrix} has strides of {matrix.strides} B"
    )
    raise fault(Kind.OPERAND, message, buffer=matrix.name)
