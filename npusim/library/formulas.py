"""Applies a formula to tensors, and says how much scratch space that takes."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from npusim.base.dtypes import DType, is_float
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import Axis, round_up, runs
from npusim.lang.lowering.shapes import require_distinct_elements, stretched
from npusim.lang.scalars import as_scalar
from npusim.lang.tensor import Tensor
from npusim.library import tiles
from npusim.library.schedule import Schedule, Size, schedule
from npusim.library.steps import Steps, coincide, overlap, strided
from npusim.library.values import BYTE, FLOAT, Extent, Value, blocks, converted, number
from npusim.soc import BLOCK_BYTES

_LONG_ROW = 1 << 12


class Need(NamedTuple):
    """Scratch space: bits for each element and column of a tile, and bytes for each of its rows.

    `kept_bytes` are for each row of the whole matrix.
    """

    element_bits: int = 0
    column_bits: int = 0
    row_bytes: int = 0
    kept_bytes: int = 0

    def bytes_for_row(self, columns: int) -> int:
        lanes = round_up(columns, BLOCK_BYTES // 2)
        return lanes * self.element_bits // 8 + self.row_bytes + self.kept_bytes


@dataclass(frozen=True)
class Formula:
    """A function of `Value`s, whose keyword-only parameters are its options.

    It sees narrow floats as float32, unless it is `exact` in their own dtype. Its inputs have the
    extents of their annotations, unless it is told `given_extents`.
    """

    body: Callable[..., Any]
    exact: bool = False
    given_extents: Sequence[Extent] = ()

    @cached_property
    def extents(self) -> Sequence[Extent]:
        """Of its inputs."""
        return self.given_extents or [
            getattr(each, "__metadata__", [Extent.FULL])[0] for each in self._annotations
        ]

    @cached_property
    def _annotations(self) -> list[Any]:
        parameters = inspect.signature(self.body).parameters.values()
        return [each.annotation for each in parameters if each.kind is not each.KEYWORD_ONLY]

    def _is_optional(self, position: int) -> bool:
        annotation = self._annotations[position]
        return isinstance(None, getattr(annotation, "__origin__", annotation))

    def __call__(self, steps: Steps, *operands: Any, **options: Any) -> None:
        """The destinations, and then tensors or numbers. None is for what is left out.

        A matrix has two axes. What goes by column has one. What goes by row has one too, or else
        a block for each row.
        """
        count = len(operands) - len(self.extents)
        matrices = (
            each
            for each, extent in zip(operands[count:], self.extents, strict=True)
            if isinstance(each, Tensor) and extent is Extent.FULL
        )
        matrix = as_matrix(next(matrices, operands[0]))
        first = _destination(operands[0])
        if not matrix.size:
            return
        with steps.frame():
            placed: dict[int, tuple[Tensor, Extent]] = {}
            inputs: dict[Value, int] = {}
            given: list[Value | None] = []
            for at, extent in enumerate(self.extents, count):
                if isinstance(tensor := operands[at], Tensor):
                    _require_fit(tensor, extent, matrix)
                    if extent is Extent.BLOCKS and tensor.ndim == 1:
                        tensor = _in_blocks(steps, tensor)
                    placed[at] = tensor, extent
                    given.append(value := Value("input", _stored(tensor.dtype), extent))
                    inputs[value] = at
                elif tensor is None and self._is_optional(at - count):
                    given.append(None)
                else:
                    given.append(self._number(tensor, matrix.dtype, first.dtype))
            values, results = self._trace(given, options), {}
            for at, dst in enumerate(operands[:count]):
                if dst is not None:
                    _require_fit(_destination(dst), values[at].extent, matrix)
                    result = _finished(values[at], _stored(dst.dtype), dst.ndim == 1, count == 1)
                    results[at], placed[at] = result, (_as_extent(dst, result), result.extent)
            tensors = {at: tensor for at, (tensor, _) in placed.items()}
            plan = _scheduled(results, inputs, tensors, matrix if steps.may_spoil else None)
            tiles.issue(steps, plan, list(map(placed.get, range(len(operands)))), matrix.shape)

    def lanewise(self, steps: Steps, *operands: Any, **options: Any) -> None:
        """For operands of any one shape. Sources are broadcast."""
        dst = _destination(operands[0])
        require_distinct_elements("it", dst)
        places = [at for at, each in enumerate(operands) if isinstance(each, Tensor)]
        loops, run = runs(*(stretched("it", operands[at], dst) for at in places))
        *outer, (rows, pitches) = loops or [Axis(1, (0,) * len(places))]
        for index in itertools.product(*(range(loop.length) for loop in outer)):
            matrices = list(operands)
            for own, at in enumerate(places):
                tensor = operands[at]
                offset = sum(i * loop.strides[own] for i, loop in zip(index, outer, strict=True))
                moved = Tensor(tensor._buffer, tensor.address + offset, tensor._layout)
                matrices[at] = strided(moved, (rows, run), (pitches[own], tensor.dtype.itemsize))
            self(steps, *matrices, **options)

    def need(self, dtype: DType, **options: Any) -> Need:
        """An upper bound, for operands of one dtype."""
        given = [
            self._number(1, dtype) if extent is Extent.NUMBER else Value("input", dtype, extent)
            for extent in self.extents
        ]
        values = self._trace(given, options)
        results = {at: _finished(x, dtype, True, len(values) == 1) for at, x in enumerate(values)}
        inputs = {value: at for at, value in enumerate(given, len(values)) if value.op == "input"}
        matrices = [each for each in given if each.extent is Extent.FULL]
        if len(matrices) == 1 and results[0].extent is Extent.FULL:
            # The destination lends its room, at the latest when the source is done with it.
            plan = schedule(results, inputs | {matrices[0]: 0}, {0: matrices}, {}, matrices)
        else:
            plan = schedule(results, inputs, dict.fromkeys(results, matrices))
        sizes = plan.sizes(_LONG_ROW)
        bits = {
            extent: sum(size.bits for size in sizes if size.extent is extent) for extent in Extent
        }
        # Any register may end within a block, and an input may have to be spread over blocks.
        padded, spread = len(sizes), list(self.extents).count(Extent.BLOCKS)
        return Need(
            bits[Extent.FULL], bits[Extent.COLUMNS], BLOCK_BYTES * padded, BLOCK_BYTES * spread
        )

    def _works_in(self, dtype: DType) -> DType:
        return FLOAT if is_float(dtype) and dtype.itemsize < 4 and not self.exact else dtype

    def _number(self, scalar: Any, *dtypes: DType) -> Value:
        """In the first of the dtypes that holds more than a truth value, and if any, a float."""
        dtype = min(dtypes, key=lambda each: (not is_float(each), each.kind == "b"))
        dtype = self._works_in(_stored(dtype))
        return number(as_scalar(scalar, dtype), dtype)

    def _trace(self, given: Sequence[Value | None], options: Mapping[str, Any]) -> Sequence[Value]:
        result = self.body(*(x and converted(x, self._works_in(x.dtype)) for x in given), **options)
        return result if isinstance(result, tuple) else (result,)


def as_matrix(operand: object) -> Tensor:
    if not isinstance(operand, Tensor) or operand.ndim != 2:
        message = f"it takes a tensor with two axes, not {operand}"
        raise fault(Kind.OPERAND, message, "reshape it to rows and columns")
    return operand


def counted_columns(src: Tensor, columns: int | None) -> int:
    """By default, all of them."""
    width = as_matrix(src).shape[1]
    if width and columns is not None and not 0 < columns <= width:
        raise fault(Kind.RANGE, f"{src} has no rows of {columns} elements", buffer=src.name)
    return columns or width


def _destination(operand: object) -> Tensor:
    if not isinstance(operand, Tensor):
        raise fault(Kind.OPERAND, f"a destination is a {type(operand).__name__}, not a tensor")
    return operand


def _require_fit(operand: Tensor, extent: Extent, matrix: Tensor) -> None:
    rows, columns = matrix.shape
    shapes: list[tuple[int, ...]] = [(rows,), (rows, BLOCK_BYTES // operand.dtype.itemsize)]
    if extent is Extent.COLUMNS:
        shapes = [(columns,), (1, columns)]
    elif extent in (Extent.FULL, Extent.NUMBER):
        shapes = [matrix.shape]
    if operand.shape not in shapes:
        message = f"to go with {matrix}, {operand} must have the shape {shapes[0]}"
        raise fault(Kind.OPERAND, message, buffer=operand.name)


def _stored(dtype: DType) -> DType:
    return BYTE if dtype.kind == "b" else dtype


def _as_extent(dst: Tensor, result: Value) -> Tensor:
    """A result that goes by column may be the one row of a matrix."""
    return dst[0] if result.extent is Extent.COLUMNS and dst.ndim == 2 else dst


def _in_blocks(steps: Steps, packed: Tensor) -> Tensor:
    spread = steps.take((len(packed), BLOCK_BYTES // packed.dtype.itemsize), packed.dtype)
    steps.brcb(spread, packed)
    return spread


def _finished(value: Value, dtype: DType, packs: bool, is_alone: bool) -> Value:
    """In the dtype of its destination. What goes by row is packed, or else in blocks."""
    if value.extent is Extent.NUMBER:
        return Value("duplicate", dtype, Extent.FULL, options=value.options)
    if value.extent not in (Extent.BLOCKS, Extent.PACKED):
        return converted(value, dtype)

    def packed(x: Value) -> Value:
        return Value("first_lanes", x.dtype, Extent.PACKED, (blocks(x),))

    if packs:
        # A packed result may start within a block, where no other result could read it.
        is_direct = is_alone and value.op == "by_row" and value.dtype == dtype
        return value if is_direct else packed(converted(value, dtype))
    if value.extent is Extent.BLOCKS and dtype.itemsize < value.dtype.itemsize:
        value = packed(value)
    return blocks(converted(value, dtype))


def _scheduled(
    results: Mapping[int, Value],
    inputs: Mapping[Value, int],
    tensors: Mapping[int, Tensor],
    spoilable: Tensor | None,
) -> Schedule:
    overlaps = {
        at: [value for value, own in inputs.items() if overlap(tensors[at], tensors[own])]
        for at in results
    }
    sizes = {
        at: Size.of(value)
        for at, value in results.items()
        if value.extent in (Extent.FULL, Extent.COLUMNS)
    }
    borrowable = {at: size for at, size in sizes.items() if not overlaps[at]}
    shared = [value for values in overlaps.values() for value in values]
    expendable = [x for x, at in inputs.items() if tensors[at] is spoilable and x not in shared]
    in_place = {
        value: at
        for at, size in sizes.items()
        for value in overlaps[at]
        if len(overlaps[at]) == shared.count(value) == 1
        and Size.of(value) == size
        and coincide(tensors[at], tensors[inputs[value]])
    }
    return schedule(results, {**inputs, **in_place}, overlaps, borrowable, [*expendable, *in_place])
