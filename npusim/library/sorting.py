"""Sorts by falling score. A record is 8 B: a score, and then its index."""

import math

from npusim.base.dtypes import bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import ceil_div, round_up
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need, as_matrix
from npusim.library.functions import ASCEND, FLOATS, NUMBERS, ONLY_950, Vendor, function
from npusim.library.rearranging import rearrange
from npusim.library.steps import Steps
from npusim.library.values import (
    BYTE,
    FLOAT,
    HALF,
    INT,
    PerRow,
    Value,
    across,
    converted,
    taken,
    where,
)
from npusim.soc import BLOCK_BYTES

RECORD_BYTES = 8
_RUN, _WAYS = 32, 4
_EVEN, _ODD, _FIRST_OF_FOUR = 1, 2, 3  # Patterns of gather_mask.


@function(Vendor("Sort", dtypes=f"{FLOATS} uint32", apart=False), Need(8 * RECORD_BYTES, 0, 0))
def sort(steps: Steps, dst: Tensor, scores: Tensor, indices: Tensor, *, whole: bool = True) -> None:
    """Without `whole`, each run of 32 is sorted by itself."""
    lengths, count = [], _RUN
    while whole and count < scores.size:
        lengths.append(count * RECORD_BYTES // dst.dtype.itemsize)
        count *= _WAYS
    with steps.frame():
        other = steps.take(dst.shape, dst.dtype) if lengths else dst
        here, there = (other, dst) if len(lengths) % 2 else (dst, other)
        steps.sort32(here, scores, indices)
        for length in lengths:
            for start in range(0, dst.size, _WAYS * length):
                group = here[start : start + _WAYS * length]
                lists = [
                    group[at * length :][:length] for at in range(ceil_div(group.size, length))
                ]
                merge = steps.merge_sort if len(lists) > 1 else steps.copy
                merge(there[start : start + group.size], *lists)
            here, there = there, here


@function(Vendor("Extract", ASCEND, f"{FLOATS} uint32", apart=False))
def extract(steps: Steps, scores: Tensor, indices: Tensor, records: Tensor) -> None:
    steps.gather_mask(scores, records, _EVEN if records.dtype.itemsize == 4 else _FIRST_OF_FOUR)
    steps.gather_mask(indices, records.view(indices.dtype), _ODD)


@Formula
def _keys(order: Value, *, table: Tensor, first: int, step: int, sign: int, wraps: bool) -> Value:
    """Elements of `table`, as floats. With `wraps`, they are unsigned digits of 16 bits."""
    keys = converted(taken(table, order * step + first), FLOAT)
    return (where(keys < 0, keys + 65536, keys) if wraps else keys) * sign


@Formula
def _in_order(order: Value, *, table: Tensor) -> Value:
    return taken(table, order * table.dtype.itemsize)


@function(
    Vendor("Sort", ONLY_950, NUMBERS), Need(8 * (2 * RECORD_BYTES + 4 + 4), 0, 32 * BLOCK_BYTES)
)
def sort_elements(
    steps: Steps,
    dst: Tensor,
    dst_indices: Tensor | None,
    src: Tensor,
    src_indices: Tensor | None,
    *,
    descending: bool,
) -> None:
    """It is stable, so integers can be sorted by one digit of 16 bits after another."""
    if not (count := src.size):
        return
    padded, size = round_up(count, _RUN), src.dtype.itemsize
    table = src.view("int16") if src.dtype.kind in "iu" and size > 1 else src
    steps.create_vec_index(order := steps.take((padded,), INT), 0)
    steps.duplicate(keys := steps.take((padded,), FLOAT), -math.inf)
    used, sign = order[None, :count], 1 if descending else -1
    for first in range(0, size, table.dtype.itemsize):
        wraps = table is not src and (src.dtype.kind == "u" or first < size - 2)
        digit = {"first": first, "step": size, "sign": sign, "wraps": wraps}
        _keys(steps, keys[None, :count], used, table=table, **digit)
        with steps.frame():
            sort(steps, records := steps.take((2 * padded,), FLOAT), keys, order.view("uint32"))
            extract(steps, keys, order, records)
    for result, source in ((dst, src), (dst_indices, src_indices)):
        if source is not None and result is not None:
            bits = bits_of(source.dtype)
            _in_order(steps, result.view(bits)[None], used, table=source.view(bits))
        elif result is not None:
            steps.copy(result, order[:count].view(result.dtype))


@Formula
def _unless_finished(indices: Value, is_finished: PerRow, *, invalid: float) -> Value:
    return where(across(is_finished).equals(0), indices, invalid)


@function(
    Vendor("TopK", dtypes=f"{FLOATS} int32 bool"),
    Need(32, 8 * (2 * RECORD_BYTES + 4 + 4), 64 * BLOCK_BYTES),
)
def top_k(
    steps: Steps,
    values: Tensor,
    indices: Tensor,
    src: Tensor,
    src_indices: Tensor | None = None,
    finished: Tensor | None = None,
    *,
    largest: bool = True,
    invalid_index: int = 0,
) -> None:
    """Rows are multiples of 32 long. The indices of a `finished` one are all `invalid_index`."""
    (rows, columns), k = as_matrix(src).shape, as_matrix(values).shape[1]
    if columns % _RUN or k > columns or not values.shape == as_matrix(indices).shape == (rows, k):
        message = f"it cannot fill {values} and {indices} from {src}"
        fix = "give each the same rows, and the source a multiple of 32 columns, at least k"
        raise fault(Kind.OPERAND, message, fix)
    results = [
        steps.take(each.shape, each.dtype) if rows > 1 and each.strides[0] % BLOCK_BYTES else each
        for each in (values, indices)
    ]
    with steps.frame():
        if src_indices is None:
            steps.create_vec_index(src_indices := steps.take((columns,), INT), 0)
        per_record = RECORD_BYTES // src.dtype.itemsize
        records = steps.take((columns * per_record,), src.dtype)
        negated = None if largest else steps.take((columns,), src.dtype)
        for row, own in enumerate(src_indices.broadcast_to(src.shape)):
            if negated is not None:
                steps.muls(negated, src[row], -1)
            sort(steps, records, src[row] if negated is None else negated, own.view("uint32"))
            extract(steps, results[0][row], results[1][row], records[: k * per_record])
    if not largest:
        steps.muls(results[0], results[0], -1)
    if finished is not None:
        halves, floats = (steps.take((rows,), dtype) for dtype in (HALF, FLOAT))
        steps.cast(halves, finished.view(BYTE))
        steps.cast(floats, halves)
        as_floats, invalid = results[1].view(FLOAT), INT.type(invalid_index).view(FLOAT)
        _unless_finished(steps, as_floats, as_floats, floats, invalid=invalid)
    for given, own in zip((values, indices), results, strict=True):
        if own is not given:
            rearrange(steps, given, own)
