"""Finds where a view of L1 or L0 lies among the fractals, and lowers the calls on such views.

A tensor there has the strides of a plain matrix. They only name rows and columns of its frame,
which is the padded shape that it was allocated with.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa import cube
from npusim.isa.fractals import L0_MEMORIES, fractal_shape, offset_bytes, order_in, packed
from npusim.isa.instruction import Instruction
from npusim.isa.machine import (
    MAX_CUBE_SIDE,
    MAX_MATRICES,
    MAX_MATRIX_ROWS,
    MAX_WIDE_FIELD,
    Matrix,
    MatrixCopy,
    Mmad,
    Operand,
)
from npusim.isa.opcodes import build
from npusim.isa.views import Axis, ceil_div, element_offsets, footprint
from npusim.lang.lowering.shapes import InPartsError
from npusim.lang.tensor import Tensor
from npusim.soc import BLOCK_BYTES, Memory, Soc
from npusim.soc.schema import Path
from npusim.soc.terms import Order


class Located(NamedTuple):
    """The first of a view's matrices, and the bytes from one to the next along each other axis.

    No one instruction reaches more than `reach` entries of the view's first axis.
    """

    matrix: Matrix
    steps: tuple[int, ...]
    reach: float = math.inf


class _Frame(NamedTuple):
    """A buffer in fractals, as matrices of `height` rows, one after another."""

    whole: Matrix
    height: int
    row_bytes: int

    @classmethod
    def of(cls, soc: Soc, tensor: Tensor) -> "_Frame":
        order, size = order_in(soc, tensor.memory), tensor.dtype.itemsize
        frame = tensor._lease.frame if tensor._lease else None
        assert frame
        # Matrices are stacked into one, except where that would leave none packed for the cube.
        is_stacked = order is not Order.NZ or tensor.memory is Memory.L1
        height = math.prod(frame.shape[:-1]) if is_stacked else frame.shape[-2]
        row_bytes = frame.shape[-1] * frame.dtype.itemsize
        whole = Matrix(
            Operand.at(tensor), order, height if order is Order.NZ else row_bytes // size
        )
        fractal_rows, fractal_columns = fractal_shape(tensor.memory, size)
        if row_bytes % (fractal_columns * size) or (order is Order.ZN and height % fractal_rows):
            message = f"{tensor.name!r} is not made of whole fractals of {tensor.dtype}"
            raise fault(Kind.OPERAND, message, "allocate it in that dtype", buffer=tensor.name)
        return cls(whole, height, row_bytes)

    def address_of(self, offset: Any) -> Any:
        """Where the element lies that a plain matrix has at this offset. It takes arrays too."""
        start, frame_bytes = self.whole.start, self.height * self.row_bytes
        frames, rest = divmod(offset, frame_bytes)
        row, column = divmod(rest // start.dtype.itemsize, self.row_bytes // start.dtype.itemsize)
        return start.buffer.address + frames * frame_bytes + offset_bytes(self.whole, row, column)


def element_addresses(soc: Soc, tensor: Tensor) -> Array:
    """Where each element of a tensor truly lies, in any memory."""
    plain = tensor.address + element_offsets(tensor)
    if order_in(soc, tensor.memory) is Order.ND:
        return np.asarray(plain)
    return np.asarray(_Frame.of(soc, tensor).address_of(plain - tensor._buffer.address))


def locate(soc: Soc, tensor: Tensor, on_fractal: bool) -> Located:
    """The tensor has two axes or more, and contiguous rows."""
    order, size, rows = order_in(soc, tensor.memory), tensor.dtype.itemsize, tensor.shape[-2]
    if order is Order.ND:
        matrix = Matrix(Operand.at(tensor), order, tensor.strides[-2] // size)
        return Located(matrix, tensor.strides[:-2])
    frame, base = _Frame.of(soc, tensor), tensor._buffer.address
    (whole, height, row_bytes), address_of = frame, frame.address_of
    fractal_rows, fractal_columns = fractal_shape(tensor.memory, size)
    row_step = fractal_rows if on_fractal else 1
    offset = tensor.address - base
    row, column = divmod(offset % (height * row_bytes) // size, row_bytes // size)
    if row % row_step or column % fractal_columns:
        in_rows = f"{row_step} rows and " * on_fractal
        raise fault(
            Kind.ALIGNMENT,
            f"a view of {tensor.name!r} starts at row {row}, column {column}, inside a fractal of "
            f"{tensor.memory}",
            f"start at a multiple of {in_rows}{fractal_columns} columns",
            buffer=tensor.name,
        )
    start = address_of(offset)
    steps = tuple(address_of(offset + stride) - start for stride in tensor.strides[:-2])
    located = Located(whole._replace(start=whole.start._replace(address=start)), steps)
    in_one_frame = row * row_bytes + footprint(tensor).span_bytes <= height * row_bytes
    regular_bytes = row_bytes * (row_step if in_one_frame else height)
    batch = zip(tensor.shape[:-2], tensor.strides, strict=False)
    if (rows > 1 and tensor.strides[-2] != row_bytes) or any(
        n > 1 and step % regular_bytes for n, step in batch
    ):
        return located._replace(reach=1)
    if row + rows > height:
        return located._replace(reach=height - row if tensor.ndim == 2 else 1)
    return located


def as_matrix_copy(soc: Soc, path: Path, dst: Tensor, src: Tensor) -> MatrixCopy:
    size = src.dtype.itemsize
    dst, src = (tensor[(None,) * (2 - tensor.ndim)] for tensor in (dst, src))
    *batch, rows, columns = dst.shape
    transposes = path.transposes and src.strides[-2] == size != src.strides[-1]
    for view in (dst,) if transposes else (dst, src):
        if columns > 1 and view.strides[-1] != view.dtype.itemsize:
            raise fault(
                Kind.OPERAND,
                f"a copy from {src.memory} to {dst.memory} needs contiguous rows, but {view} "
                f"has strides of {view.strides} B",
                "transpose in a copy from L1 to L0A or L0B",
                buffer=view.name,
            )
        if view.memory is Memory.UB and rows > 1 and view.strides[-2] % BLOCK_BYTES:
            message = f"the rows of {view} must start on {BLOCK_BYTES} B"
            raise fault(Kind.ALIGNMENT, message, "pad them, as core.buffer does", buffer=view.name)
    into_l0 = dst.memory in L0_MEMORIES
    to = locate(soc, dst, into_l0)
    source = locate(soc, src.swapaxes(-1, -2) if transposes else src, into_l0)
    if (reach := min(to.reach, source.reach)) < math.inf:
        if batch or len(dst) > reach:
            cuts = (
                range(len(dst))
                if batch or reach == 1
                else (slice(int(reach)), slice(int(reach), None))
            )
            raise InPartsError((dst[cut], src[cut]) for cut in cuts)
        raise fault(Kind.OPERAND, f"no copy can transpose the rows of {src}", buffer=src.name)
    loops = tuple(map(Axis, batch, zip(to.steps, source.steps, strict=True)))
    form = MatrixCopy(to.matrix, source.matrix, rows, columns, transposes=transposes, loops=loops)
    return _from_gm(form) if src.memory is Memory.GM else form


def _from_gm(form: MatrixCopy) -> MatrixCopy:
    """Such a load has limits to its fields, but may take several matrices."""
    pieces = ceil_div(form.columns, MAX_WIDE_FIELD)
    pieces *= (
        ceil_div(form.rows, MAX_MATRIX_ROWS) if 0 < form.src.stride <= MAX_WIDE_FIELD else form.rows
    )
    if pieces == 1 and form.loops:
        *loops, matrices = form.loops
        if matrices.strides[1] <= MAX_WIDE_FIELD * form.src.start.dtype.itemsize:
            pieces = ceil_div(matrices.length, MAX_MATRICES)
            return form._replace(matrices=matrices, loops=tuple(loops), pieces=pieces)
    return form._replace(pieces=pieces)


def row_of(soc: Soc, name: str, tensor: Tensor, length: int) -> Operand:
    """A bias, or the scales of columns. In L1, only a buffer with one axis lies as a plain row."""
    matrix = tensor[None] if tensor.ndim == 1 else None
    if matrix is not None and tensor.size == length:
        found = locate(soc, matrix, on_fractal=False).matrix
        is_plain = found.order is Order.ND or found.stride == 1
        if is_plain and (length < 2 or tensor.strides == (tensor.dtype.itemsize,)):
            return found.start
    message = f"{name} needs a contiguous row of {length} elements, not {tensor}"
    raise fault(Kind.OPERAND, message, "allocate it with one axis", buffer=tensor.name)


def mmad_with_bias(
    soc: Soc, c: Tensor, a: Tensor, b: Tensor, bias: Tensor, accumulate: bool, unit_flag: int
) -> Instruction | None:
    if accumulate:
        fix = "pass the bias to the first product of a sum only"
        raise fault(Kind.OPERAND, "mmad starts from either c or a bias, not both", fix)
    return mmad(soc, c, a, b, False, unit_flag, bias)


def mmad(
    soc: Soc,
    c: Tensor,
    a: Tensor,
    b: Tensor,
    accumulate: bool,
    unit_flag: int = 0,
    bias: Tensor | None = None,
) -> Instruction | None:
    cube.require_operands(soc, c, a, b)
    for view in (c, a, b):
        if view.ndim != 2 or (view.shape[1] > 1 and view.strides[1] != view.dtype.itemsize):
            fix = "to transpose, copy from t.T in L1"
            raise fault(
                Kind.OPERAND, f"mmad needs a plain matrix, not {view}", fix, buffer=view.name
            )
    if a.shape[1] != b.shape[0] or c.shape != (a.shape[0], b.shape[1]):
        raise fault(Kind.OPERAND, f"mmad cannot compute {c} = {a} @ {b}", "use (m, k) @ (k, n)")
    (m, k), n = a.shape, b.shape[1]
    if 0 in (m, k, n):
        return None
    places = [locate(soc, view, on_fractal=True) for view in (c, a, b)]
    if (reach := min(place.reach for place in places)) < math.inf:
        if reach == 1:
            raise fault(Kind.OPERAND, f"mmad needs neighbouring rows in {c}, {a} and {b}")
        cuts, rest = (slice(int(reach)), slice(int(reach), None)), () if bias is None else (bias,)
        raise InPartsError((c[cut], a[cut], b, *rest) for cut in cuts)
    to, left, right = (place.matrix for place in places)
    form = Mmad(to.start, left.start, right.start, m, k, n, accumulate, unit_flag=unit_flag)
    if bias is not None:
        form = form._replace(bias=row_of(soc, "mmad", bias, n))
    strips = _strips(soc, form, (to, left, right))
    pieces = math.prod(
        max(strips[side], ceil_div(getattr(form, side), MAX_CUBE_SIDE)) for side in "mkn"
    )
    return build(soc, form._replace(strides=(to.stride, left.stride, right.stride), pieces=pieces))


def _strips(soc: Soc, form: Mmad, matrices: tuple[Matrix, Matrix, Matrix]) -> dict[str, int]:
    """Into how many strips each side must be cut, until every operand of a product is packed.

    A part of a matrix is packed if it is as wide as the whole, or one fractal high; in Nz, if it is
    as high as the whole, or one fractal wide.
    """
    strips = dict.fromkeys("mkn", 1)
    for _ in strips:
        for matrix, sides in zip(matrices, ("mn", "mk", "kn"), strict=True):
            shape = [getattr(form, side) for side in sides]
            cut, kept = (1, 0) if matrix.order is Order.NZ else (0, 1)
            if strips[sides[kept]] > 1 or packed(soc, matrix.start, *shape).stride != matrix.stride:
                fractal = fractal_shape(matrix.start.memory, matrix.start.dtype.itemsize)
                strips[sides[cut]] = ceil_div(shape[cut], fractal[cut])
    return strips
