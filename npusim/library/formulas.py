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
from npusim.isa.views import Axis, runs
from npusim.lang.lowering.shapes import require_distinct_elements, stretched
from npusim.lang.scalars import as_scalar
from npusim.lang.tensor import Tensor
from npusim.library import tiles
from npusim.library.schedule import Schedule, Size, schedule
from npusim.library.steps import Steps, overlap, strided
from npusim.library.values import BYTE, FLOAT, Extent, Value, blocks, converted, number
from npusim.soc import BLOCK_BYTES

_LONG_ROW = 1 << 12


class Need(NamedTuple):
    """Scratch space: bits for each element and for each column, and bytes for each row."""

    element_bits: int
    column_bits: int
    row_bytes: int


NOTHING = Need(0, 0, 0)


@dataclass(frozen=True)
class Formula:
    """A function of `Value`s, whose keyword-only parameters are its options.

    It sees narrow floats as float32, unless it is `exact` in their own dtype.
    """

    body: Callable[..., Any]
    exact: bool = False

    @cached_property
    def extents(self) -> list[Extent]:
        """Of its inputs."""
        return [
            getattr(each.annotation, "__metadata__", [Extent.FULL])[0]
            for each in inspect.signature(self.body).parameters.values()
            if each.kind is not each.KEYWORD_ONLY
        ]

    def __call__(self, steps: Steps, *operands: Any, **options: Any) -> None:
        """The destinations, or None for those that are not wanted, and then tensors or numbers.

        A matrix has two axes. What goes by column has one. What goes by row has one too, or else
        a block for each row.
        """
        count = len(operands) - len(self.extents)
        matrices = (
            each
            for each, extent in zip(operands[count:], self.extents, strict=True)
            if isinstance(each, Tensor) and extent is Extent.FULL
        )
        matrix = next(matrices, operands[0])
        if not matrix.size:
            return
        with steps.frame():
            placed: list[tuple[Tensor, Extent] | None] = [None] * len(operands)
            inputs: dict[Value, int] = {}
            given = []
            for at, extent in enumerate(self.extents, count):
                if isinstance(tensor := operands[at], Tensor):
                    if extent is Extent.BLOCKS and tensor.ndim == 1:
                        tensor = _in_blocks(steps, tensor)
                    placed[at] = tensor, extent
                    given.append(Value("input", _stored(tensor.dtype), extent))
                    inputs[given[-1]] = at
                else:
                    given.append(self._number(tensor, matrix.dtype, operands[0].dtype))
            results = {}
            for at, value in enumerate(self._trace(given, options)[:count]):
                if (dst := operands[at]) is not None:
                    results[at] = _finished(value, _stored(dst.dtype), dst.ndim == 1)
                    placed[at] = _as_extent(dst, results[at].extent), results[at].extent
            plan = _scheduled(results, inputs, operands, matrix if steps.may_spoil else None)
            tiles.issue(steps, plan, placed, matrix.shape)

    def lanewise(self, steps: Steps, *operands: Any, **options: Any) -> None:
        """For operands of any one shape. Sources are broadcast."""
        dst = operands[0]
        if not isinstance(dst, Tensor):
            raise fault(Kind.OPERAND, f"the destination is a {type(dst).__name__}, not a tensor")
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

    def need(self, dtype: DType, result: DType | None = None, **options: Any) -> Need:
        """An upper bound, for inputs of one dtype."""
        given = [Value("input", dtype, extent) for extent in self.extents]
        values = self._trace(given, options)
        results = {at: _finished(x, result or dtype, True) for at, x in enumerate(values)}
        plan = schedule(results, {value: at for at, value in enumerate(given, len(values))})
        sizes = plan.sizes(_LONG_ROW)
        bits = {
            extent: sum(size.bits for size in sizes if size.extent is extent) for extent in Extent
        }
        # Any register may end within a block, and an input may have to be spread over blocks.
        padded = len(sizes) + 2 * self.extents.count(Extent.BLOCKS)
        return Need(bits[Extent.FULL], bits[Extent.COLUMNS], BLOCK_BYTES * padded)

    def _works_in(self, dtype: DType) -> DType:
        return FLOAT if is_float(dtype) and dtype.itemsize < 4 and not self.exact else dtype

    def _number(self, scalar: Any, *dtypes: DType) -> Value:
        """In the first of the dtypes that holds more than a truth value, and if any, a float."""
        dtype = min(dtypes, key=lambda each: (not is_float(each), each.kind == "b"))
        dtype = self._works_in(_stored(dtype))
        return number(as_scalar(scalar, dtype), dtype)

    def _trace(self, given: Sequence[Value], options: Mapping[str, Any]) -> tuple[Value, ...]:
        result = self.body(*(converted(x, self._works_in(x.dtype)) for x in given), **options)
        return result if isinstance(result, tuple) else (result,)


def _stored(dtype: DType) -> DType:
    return BYTE if dtype.kind == "b" else dtype


def _as_extent(dst: Tensor, extent: Extent) -> Tensor:
    """A result that goes by column may be the one row of a matrix."""
    return dst[0] if extent is Extent.COLUMNS and dst.ndim == 2 else dst


def _in_blocks(steps: Steps, packed: Tensor) -> Tensor:
    spread = steps.take((len(packed), BLOCK_BYTES // packed.dtype.itemsize), packed.dtype)
    steps.brcb(spread, packed)
    return spread


def _finished(value: Value, dtype: DType, packs: bool) -> Value:
    """In the dtype of its destination. What goes by row is packed, or else in blocks."""
    if value.extent is Extent.NUMBER:
        return Value("duplicate", dtype, Extent.FULL, options=value.options)
    if value.extent not in (Extent.BLOCKS, Extent.PACKED):
        return converted(value, dtype)

    def packed(x: Value) -> Value:
        return Value("first_lanes", x.dtype, Extent.PACKED, (blocks(x),))

    if packs:
        is_direct = value.op == "by_row" and value.dtype == dtype
        return value if is_direct else packed(converted(value, dtype))
    if value.extent is Extent.BLOCKS and dtype.itemsize < value.dtype.itemsize:
        value = packed(value)
    return blocks(converted(value, dtype))


def _scheduled(
    results: Mapping[int, Value],
    inputs: Mapping[Value, int],
    operands: Sequence[Any],
    spoilable: Tensor | None,
) -> Schedule:
    overlaps = {
        at: [value for value, own in inputs.items() if overlap(operands[at], operands[own])]
        for at in results
    }
    borrowable = {
        at: Size.of(value)
        for at, value in results.items()
        if value.extent in (Extent.FULL, Extent.COLUMNS) and not overlaps[at]
    }
    shared = {value for values in overlaps.values() for value in values}
    expendable = [x for x, at in inputs.items() if operands[at] is spoilable and x not in shared]
    return schedule(results, inputs, overlaps, borrowable, expendable)
