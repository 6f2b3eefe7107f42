"""Where the matrices of a request lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from npusim.ascendc.decoding.chips import require_architecture
from npusim.ascendc.decoding.matmul.link import Link
from npusim.ascendc.decoding.matmul.requests import Format, Given, Layout, Option, Request
from npusim.ascendc.decoding.matmul.station import Station
from npusim.ascendc.decoding.places import IN_GM, NOWHERE
from npusim.ascendc.lacking import lacked
from npusim.base.dtypes import DType
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.views import Buffer, round_up
from npusim.library.multiplying.products import Product, Stored
from npusim.soc import Memory
from npusim.soc.terms import FRACTAL_ROWS

ROLES = "a", "b", "bias", "scales"  # As `Object::set` numbers them.
_HF32 = "", "hf32", "hf32 ties to zero"
_READS, _WRITES = 1, 2  # Of `CacheRwMode`.


@dataclass(frozen=True)
class Callback:
    """A kernel's own function that loads a block into L1."""

    station: Station
    function: int
    source: int
    info: int
    data: int

    def __call__(self, slot: Buffer, *block: int) -> None:
        place = slot.address, slot.nbytes, self.source
        self.station.call_back(self.function, *place, *block, self.info, self.data)


class Matrices:
    def __init__(self, link: Link, request: Request) -> None:
        self._link, self._core, self._request = link, link.core, request

    def product(self) -> Product:
        request = self._request
        (m, n, k), cube = request.shape, request.cube
        a = self._factor("a", (cube.M, cube.Ka), (m, k))
        kept = 2 if request.has(Option.SPARSE) else 1
        b = self._factor("b", (cube.Kb // kept, cube.N), (k // kept, n))
        bias, scales = (
            None if given.place == NOWHERE else self._stored(role, given)
            for role, given in (("bias", request.bias), ("scales", request.scales))
        )
        return Product(m, n, k, a, b, bias, scales, self._indices(b) if kept > 1 else None)

    def _indices(self, b: Stored) -> Stored:
        request = self._request
        require_architecture(self._core.soc, "Matmul with SparseMatmulType", 2201)
        if request.indices.place == NOWHERE:
            raise fault(Kind.OPERAND, "Matmul has no indices for B", "call SetSparseIndex first")
        if b.dtype != "int8" or not b.transposed or request.call.rounds:
            raise fault(Kind.UNSUPPORTED, "a sparse B must be one transposed matrix of int8")
        height = round_up(request.cube.N, FRACTAL_ROWS)
        return self._stored("indices", request.indices)._replace(stride=height)

    def batches(self, result: Stored) -> Iterator[tuple[Product, Stored]]:
        """The products of all rounds, each with its result."""
        request, first = self._request, self.product()
        call, cube, (m, n, k) = request.call, request.cube, first[:3]
        count = max(call.batches_a, call.batches_b)
        if (
            min(call.batches_a, call.batches_b) < 1
            or count % call.batches_a + count % call.batches_b
        ):
            message = (
                f"Matmul cannot pair {call.batches_a} matrices of A with {call.batches_b} of B"
            )
            raise fault(Kind.RANGE, message, "one count must be a multiple of the other")
        if cube.CLayoutInfoG == 1 < max(cube.ALayoutInfoG, cube.BLayoutInfoG):
            raise lacked("Matmul's sum over the G axis of a batch")
        if call.accumulates:
            raise lacked("Matmul's IterateBatch with enPartialSum")
        for at in range(call.rounds * count):
            a = self._batch("A", first.a, (m, k), at * call.batches_a // count, call.stride_a)
            b = self._batch("B", first.b, (k, n), at * call.batches_b // count, call.stride_b)
            bias = first.bias and first.bias.after(at * n * request.has(Option.BIAS_PER_BATCH))
            yield first._replace(a=a, b=b, bias=bias), self._batch("C", result, (m, n), at, 0)

    def _batch(
        self, name: str, first: Stored, shape: tuple[int, int], at: int, step: int
    ) -> Stored:
        given: Given = getattr(self._request, name.lower())
        rows, columns = shape[::-1] if first.transposed else shape
        if given.layout not in (Layout.BSNGD, Layout.SBNGD):
            one = self.sized(first, given, *shape)
            size = one.stride * (round_up(columns, one.width) if one.width else rows)
            return one.after(at * (step or size))
        axes = "B", "S1" if name == "C" else "S", "N", "G", "S2" if name == "C" else "D"
        b, s, n, g, d = (getattr(self._request.cube, f"{name}LayoutInfo{axis}") for axis in axes)
        if min(b, s, n, g, d) < 1:
            message = f"the tiling of this Matmul has no layout for {name}"
            raise fault(Kind.RANGE, message, f"call Set{name}Layout on the host")
        if given.layout == Layout.SBNGD:
            return first._replace(stride=b * n * g * d).after(at * d)
        outer, inner = divmod(at, n * g)
        return first._replace(stride=n * g * d).after((outer * s * n * g + inner) * d)

    def result(self, start: Operand) -> Stored:
        """Laid out as the whole of C, or in UB as this core's share."""
        request, given = self._request, self._request.c
        first = Stored(start, 0, l2=not given.past_l2 & _WRITES, format=self._element(given)[1])
        first = self._in_format(first, given, Format.ND_ALIGN)
        if first.width and first.bits == 32 and not request.has(Option.CHANNEL_SPLIT):
            first = first._replace(width=FRACTAL_ROWS)
        rows, columns = (
            (request.cube.M, request.cube.N) if given.place == IN_GM else request.shape[:2]
        )
        return self.sized(first, given, rows, request.settings.c_columns or columns)

    def sized(self, matrix: Stored, given: Given, rows: int, columns: int) -> Stored:
        """As a whole matrix of that shape."""
        rows, columns = (columns, rows) if matrix.transposed else (rows, columns)
        if (rows if matrix.width else columns) < 0:
            message = f"a whole matrix of this Matmul is stored as {rows:,} x {columns:,}"
            raise fault(Kind.RANGE, message, "check M, N, Ka and Kb of the tiling, and SetOrgShape")
        if matrix.width:
            return matrix._replace(stride=round_up(rows, FRACTAL_ROWS))
        return matrix._replace(
            stride=round_up(columns, matrix.line) if given.format == Format.ND_ALIGN else columns
        )

    def dtype(self, given: Given) -> DType:
        return self._element(given)[0]

    def in_gm(self, address: int, dtype: DType) -> Operand:
        tensor, on_device = self._core.context.reach(address, 0, False)
        self._link.station.shifts[tensor.buffer] = address - on_device
        return Operand(tensor.buffer, on_device, dtype)

    def in_core(self, given: Given) -> Operand:
        return self._core.places.operand(given.place, given.address, self.dtype(given))

    def _factor(self, role: str, whole: tuple[int, int], own: tuple[int, int]) -> Stored:
        """One in a core holds only that core's share. The 950 takes its rows from UB padded."""
        given, settings = getattr(self._request, role), self._request.settings
        if given.place == NOWHERE:
            name = role.upper()
            raise fault(Kind.OPERAND, f"Matmul has no matrix {name}", f"call SetTensor{name} first")
        factor = self._stored(role, given)._replace(transposed=bool(given.is_transposed))
        factor = self._in_format(factor, given, Format.VECTOR)
        if factor.dtype == "float32":
            factor = factor._replace(format=_HF32[settings.hf32])
        if given.callback:
            station = self._link.station
            load = Callback(station, given.callback, given.address, settings.info, settings.data)
            factor = factor._replace(load=load)
        is_3510 = self._core.soc.architecture == 3510
        if factor.start.memory is Memory.L1:
            follows_whole = is_3510 and self._request.has(Option.MDL)
            factor = factor._replace(width=factor.line)
            return self.sized(factor, given, *whole if follows_whole else own)
        if given.place != IN_GM and (is_3510 or factor.width):
            return self.sized(factor, given._replace(format=Format.ND_ALIGN), *own)
        return self.sized(factor, given, *whole)

    def _in_format(self, matrix: Stored, given: Given, like_plain: Format) -> Stored:
        if given.format == Format.NZ:
            return matrix._replace(width=matrix.line)
        if given.format == Format.COLUMN_MAJOR:
            require_architecture(self._core.soc, "Matmul with CubeFormat::COLUMN_MAJOR", 3510)
            return matrix._replace(transposed=not matrix.transposed)
        if given.format not in (Format.ND, like_plain):
            raise lacked(f"Matmul with CubeFormat::{Format(given.format).name} for this matrix")
        return matrix

    def _stored(self, role: str, given: Given) -> Stored:
        (dtype, name), block = self._element(given), self._core.stream.block
        start = self.in_gm(given.address, dtype) if given.place == IN_GM else self.in_core(given)
        if start.memory is Memory.UB:
            staged = self._link.staging((block, self._request.settings.identity, role))
            start = Operand(staged, staged.address, dtype)
        elif start.memory not in (Memory.GM, Memory.L1):
            message = f"Matmul takes GM, VECOUT or TSCM, but {start.name!r} is in {start.memory}"
            raise fault(Kind.OPERAND, message, buffer=start.name)
        is_common = given.is_shared and given.place == IN_GM and self._request.has(Option.SHARES_L1)
        version = None if is_common else (block, given.version)
        return Stored(start, 0, l2=not given.past_l2 & _READS, format=name, version=version)

    def _element(self, given: Given) -> tuple[DType, str]:
        places = self._core.places
        return places.stored_as(given.type), places.format(given.type)
