"""What is to be multiplied, where it lies, and how it is cut."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product as combinations
from typing import NamedTuple

from npusim.base.dtypes import DType
from npusim.isa.formats import FORMATS, PLAIN
from npusim.isa.machine import Atomic, Operand
from npusim.isa.views import ceil_div
from npusim.soc import BLOCK_BYTES


class Stored(NamedTuple):
    """A matrix from its first element on, in rows of `stride` elements.

    With a `width` it is in Nz instead: in strips of that many columns, each of `stride` rows.
    `format` is one of `isa.formats`, if the dtype only stores it. What L1 holds of one `version`
    is not taken for another. `load` stands in for the copy into L1, and is given the slot and the
    block's row, column, rows and columns.
    """

    start: Operand
    stride: int
    width: int = 0
    transposed: bool = False
    l2: bool = True
    format: str = ""
    version: Hashable = None
    load: Callable[..., None] | None = None

    @property
    def dtype(self) -> DType:
        return self.start.dtype

    @property
    def bits(self) -> int:
        return 8 * self.start.dtype.itemsize // FORMATS.get(self.format, PLAIN).per_element

    @property
    def line(self) -> int:
        """The elements in one line of a fractal."""
        return 8 * BLOCK_BYTES // self.bits

    def units(self, elements: int) -> int:
        """So many of its dtype hold them."""
        return ceil_div(elements * self.bits, 8 * self.start.dtype.itemsize)

    def address_of(self, row: int, column: int) -> int:
        """Rows and columns are as it is stored."""
        if not self.width:
            return self.start.address + (row * self.stride + column) * self.bits // 8
        strip, within = divmod(column, self.width)
        elements = (strip * self.stride + row) * self.width + within
        return self.start.address + elements * self.bits // 8

    def at(self, address: int) -> "Stored":
        return self._replace(start=self.start._replace(address=address))

    def after(self, elements: int) -> "Stored":
        return self.at(self.start.address + elements * self.bits // 8)

    def part(self, row: int, column: int) -> "Stored":
        """From an element on. Rows and columns are those of the product."""
        return self.at(self.address_of(*(column, row) if self.transposed else (row, column)))


class Product(NamedTuple):
    """(m, k) by (k, n). `bias` and `scales` have an element for each column.

    A sparse b holds two of each four of its rows, and `indices` say which.
    """

    m: int
    n: int
    k: int
    a: Stored
    b: Stored
    bias: Stored | None = None
    scales: Stored | None = None
    indices: Stored | None = None

    @property
    def likeness(self) -> Hashable:
        """Products that agree in this can share their slots."""
        return tuple(
            each and (each.dtype, each.format, each.transposed, each.start.memory, not each.load)
            for each in (self.a, self.b, self.bias, self.scales, self.indices)
        )


class Finish(NamedTuple):
    """What a store does on the way. `scale` is one word for all columns."""

    scale: int | None = None
    relu: bool = False
    atomic: Atomic | None = None


class Holding(NamedTuple):
    """How one factor passes through L1 and L0.

    L1 has room for `depth` blocks, and one load fills a panel of `across` x `along` of them, the
    latter along k. With `keeps_block`, a block that is still in L0 is not loaded again.
    """

    across: int
    along: int
    depth: int
    l0_slots: int
    keeps_block: bool = False


class Tiling(NamedTuple):
    """With `looks_ahead`, the next panel along k is asked for early; with `preloads`, so is the
    next tile's first. Without `splits_loads`, a row must fit the field of one copy. One that is
    `read_at_run_time` costs the scalar unit more in each step than one that the compiler knew.
    """

    base_m: int
    base_n: int
    base_k: int
    a: Holding
    b: Holding
    l0c_slots: int
    looks_ahead: bool = True
    preloads: bool = True
    unit_flag: bool = False
    splits_loads: bool = True
    read_at_run_time: bool = False


class Tile(NamedTuple):
    """A part of the result, summed over the blocks that start at `steps` along k."""

    product: Product
    row: int
    column: int
    rows: int
    columns: int
    steps: Sequence[int]


def tiles_of(
    product: Product,
    tiling: Tiling,
    by_rows: bool = True,
    group: tuple[int, int] = (1, 1),
    first_step: int = 0,
) -> Iterator[Tile]:
    """Row by row, or column by column, in groups of so many rows and columns of tiles."""
    m, n, k = product[:3]
    if 0 in (m, n, k):
        return
    steps: Sequence[int] = range(0, k, tiling.base_k)
    if first_step:
        steps = (*steps[first_step:], *steps[:first_step])
    sides = [
        _groups(extent, base, count)
        for extent, base, count in zip((m, n), tiling[:2], group, strict=True)
    ]
    turn = 1 if by_rows else -1
    for groups in combinations(*sides[::turn]):
        for place in combinations(*groups):
            row, column = place[::turn]
            rows, columns = min(tiling.base_m, m - row), min(tiling.base_n, n - column)
            yield Tile(product, row, column, rows, columns, steps)


def _groups(extent: int, base: int, count: int) -> list[range]:
    starts = range(0, extent, base)
    return [starts[at * count : (at + 1) * count] for at in range(ceil_div(len(starts), count))]
