"""Instructions as the chip takes them: plain data, which both front ends produce.

`opcodes.build` turns these into an `Instruction`. Nothing here has been checked yet.

Most forms can also say that the scalar unit issues them several times, so that a front end need not
spell out a loop. `loops` advance each operand's address by some bytes, outermost first, and
`pieces` deals a count that is too large for its field to that many instructions in turn.
"""

from collections.abc import Hashable
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from npusim.base.dtypes import Array, DType, name_of
from npusim.isa.instruction import Caching
from npusim.isa.views import Axis, Buffer, View
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Memory
from npusim.soc.terms import Order

BLOCKS_PER_REPEAT = REPEAT_BYTES // BLOCK_BYTES
ALL_LANES = -1

# The largest value of each field.
MAX_REPEATS = 255
MAX_COUNT = 2**32 - 1
MAX_STRIDE_BLOCKS = 255
MAX_WIDE_FIELD = 65_535
MAX_BURSTS = 4095
MAX_BURST_BYTES = 2_097_151
MAX_PADDING = 255
MAX_GAP_BYTES = 2**32 - 1
MAX_ND_AXES = 5
MAX_MATRIX_ROWS = 16_384
MAX_MATRICES = 4095
MAX_CUBE_SIDE = 4095


class Operand(NamedTuple):
    """`address` is in bytes from the start of the buffer's memory; the buffer lends its name.

    The strides are for the vector unit, start to start and in blocks: block `b` of repeat `r` lies
    at `address + 32 * (r * repeat_stride + b * block_stride)`.
    """

    buffer: Buffer
    address: int
    dtype: DType
    block_stride: int = 1
    repeat_stride: int = BLOCKS_PER_REPEAT

    @classmethod
    def at(cls, view: View) -> "Operand":
        return cls(view._buffer, view._address, view._layout.dtype)

    @property
    def name(self) -> str:
        return self.buffer.name

    @property
    def memory(self) -> Memory:
        return self.buffer.memory

    def __str__(self) -> str:
        return f"{self.name!r} {name_of(self.dtype)}"


class Vector(NamedTuple):
    """`repeats` of 256 B of the widest operand. The destination is the first operand.

    `mask` has a bit for each lane of a repeat, so a count of n lanes is `2**n - 1`. The counter
    mode gives `count` elements in place of `repeats` and `mask`. A scalar operand is no part of the
    instruction: each use brings its own. The class of each opcode describes its `options`, and any
    operand that is not laid out in blocks.
    """

    opcode: str
    operands: tuple[Operand, ...]
    repeats: int = 1
    mask: int = ALL_LANES
    count: int | None = None  # type: ignore[assignment]
    options: tuple[Hashable, ...] = ()
    loops: tuple[Axis, ...] = ()
    pieces: int = 1


class Switch(StrEnum):
    """Options of the opcodes that do arithmetic, lane by lane or as a reduction."""

    SATURATE = "saturate"
    SUBNORMALS = "subnormals"  # Keeps them, on a chip that would flush them.
    EXACT = "exact"  # Rounds correctly, on a chip whose one instruction may be a last bit off.
    MASKED_STORE = "masked store"  # A reduction writes nothing for groups that its mask leaves out.
    SCALAR_FIRST = "scalar first"


class Atomic(StrEnum):
    ADD = "add"
    MAX = "max"
    MIN = "min"


class Filler(StrEnum):
    """What a load puts in the padding round each burst."""

    UNDEFINED = "undefined"
    SCALAR = "scalar"
    FIRST = "first"  # The burst's first element.


class Copy(NamedTuple):
    """Bursts, with a gap from the end of one to the start of the next.

    In a core's memory, each burst and its padding take whole blocks, and the gap follows those.
    If it is `compact`, the bursts lie end to end there, and only the last is padded.
    """

    dst: Operand
    src: Operand
    burst_bytes: int
    bursts: int = 1
    dst_gap_bytes: int = 0
    src_gap_bytes: int = 0
    left_pad_bytes: int = 0
    right_pad_bytes: int = 0
    filler: Filler = Filler.UNDEFINED
    atomic: Atomic | None = None
    l2: bool = True
    loops: tuple[Axis, ...] = ()
    pieces: int = 1
    compact: bool = False
    opcode: str = "copy_bursts"


class NdCopy(NamedTuple):
    """A load that places elements one by one. Each axis has its steps in `dst` and in `src`.

    `pads` adds elements before and after each axis in `dst`. `Filler.FIRST` repeats the edges.
    """

    dst: Operand
    src: Operand
    axes: tuple[Axis, ...]
    filler: Filler = Filler.UNDEFINED
    l2: bool = True
    loops: tuple[Axis, ...] = ()
    opcode: str = "copy_elements"
    pads: tuple[tuple[int, int], ...] = ()


class Matrix(NamedTuple):
    """`stride` is a length of the whole matrix of which this may be a part, in elements.

    That is its padded height in Nz, and its padded width in the other orders. `line` is
    the width of a fractal where that is not its memory's: `fixpipe` stores float32 16 to a line.
    In Nz, rows lie `row_step` lines apart.
    """

    start: Operand
    order: Order
    stride: int
    line: int = 0
    row_step: int = 1


class MatrixCopy(NamedTuple):
    """Moves `rows` x `columns` of `dst`, and changes the layout on the way.

    It stands for ND to NZ and back, for the `LoadData` that takes a whole tile, and, with the
    opcode `fixpipe`, for the cube's store. One instruction can load several `matrices` from GM.

    A store that `quantises` takes a uint64 as its scalar, and one with `scales` takes a uint64 for
    each column from there. `fixpipe.quantisation_word` makes them. One that `is_half` runs
    beside the store of the other half, to the other vector core.
    """

    dst: Matrix
    src: Matrix
    rows: int
    columns: int
    matrices: Axis = Axis(1, (0, 0))
    transposes: bool = False
    relu: bool = False
    atomic: Atomic | None = None
    l2: bool = True
    loops: tuple[Axis, ...] = ()
    pieces: int = 1
    opcode: str = "copy_matrix"
    quantises: bool = False
    scales: Operand | None = None
    unit_flag: int = 0
    is_half: bool = False


class TableLoad(NamedTuple):
    """Copies a bias into BT, which may widen it, or scales into FB.

    Each burst has `elements`. The strides of `bursts` are in bytes, from start to start.
    """

    dst: Operand
    src: Operand
    elements: int
    bursts: Axis = Axis(1, (0, 0))
    opcode: str = "load_table"


class FractalLoad(NamedTuple):
    """The 2-D `LoadData`. The steps of its `repeats` count fractals, from start to start.

    A repeat moves one fractal; or it transposes a square of them, and `square` has the steps
    between those. With `nibbles`, each byte is two elements. `backwards` takes the last first.
    """

    dst: Operand
    src: Operand
    repeats: tuple[Axis, ...]
    square: tuple[int, int] | None = None
    nibbles: bool = False
    backwards: bool = False
    l2: bool = True
    opcode: str = "load_fractals"


class Slide(NamedTuple):
    """How a filter goes along one side of an image, which is padded `before` and `after`."""

    length: int
    before: int = 0
    after: int = 0
    taps: int = 1
    stride: int = 1
    dilation: int = 1


class Stretch(NamedTuple):
    """Some rows or columns of a matrix."""

    first: int
    length: int
    repeats: int = 1
    step: int = 0

    def indices(self, multiple: int) -> Array:
        """Padded with -1."""
        starts = self.first + self.step * np.arange(self.repeats)
        found = np.add.outer(starts, np.arange(self.length)).ravel()
        return np.pad(found, (0, -len(found) % multiple), constant_values=-1)


class ImageLoad(NamedTuple):
    """The 3-D `LoadData`: some `rows` and `columns` of an unfolded image. Into L0B it transposes.

    `dst_stride` counts fractals along k. Addresses in L1 wrap round at `boundary_bytes`.
    """

    dst: Operand
    src: Operand
    channels: int
    down: Slide
    across: Slide
    rows: Stretch
    columns: Stretch
    transposes: bool = False
    dst_stride: int = 0
    boundary_bytes: int = 0
    opcode: str = "load_image"


class Fill(NamedTuple):
    """Sets bursts of L1, L0A or L0B to a scalar."""

    dst: Operand
    burst_bytes: int
    bursts: int = 1
    gap_bytes: int = 0
    opcode: str = "fill"


class Side(StrEnum):
    SCALES = "scales"
    INDICES = "indices"


class Mmad(NamedTuple):
    """The instruction has no strides: each matrix lies packed, in the order of its memory.

    Parts of larger matrices, with the `strides` of c, a and b, take a loop over packed strips.
    A `bias` in BT takes the place of what c held. With `gemv`, a is one plain row. `formats` name
    those of a and b in `formats.FORMATS`, if their dtypes only store them. An MX or a sparse
    product has its `side` data in a buffer that spans L0X.
    """

    c: Operand
    a: Operand
    b: Operand
    m: int
    k: int
    n: int
    accumulates: bool = False
    strides: tuple[int, int, int] | None = None
    pieces: int = 1
    opcode: str = "mmad"
    bias: Operand | None = None
    unit_flag: int = 0
    gemv: bool = False
    formats: tuple[str, str] = ("", "")
    side: tuple[Side, Buffer] | None = None


class Scalar(NamedTuple):
    """The scalar unit's `get` or `set` of one element."""

    opcode: str
    element: Operand
    caching: Caching = Caching.KEEPS
    loops: tuple[Axis, ...] = ()


Form: TypeAlias = (
    Vector | Copy | NdCopy | MatrixCopy | TableLoad | FractalLoad | ImageLoad | Fill | Mmad | Scalar
)
