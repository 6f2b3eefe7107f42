"""The values of instructions, where a NumPy ufunc alone would not give the chip's.

Lane-by-lane functions are called like a ufunc, and `out` may be one of their sources.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from npusim.base.dtypes import Array, bits_of, float_info, integer_range, is_float
from npusim.isa.rounding import ready_to_round, to_odd
from npusim.soc import REPEAT_BYTES
from npusim.soc.schema import Arithmetic

Meaning: TypeAlias = Callable[..., object]

# A float64 that lies halfway between two values of a narrower type has none of these bits.
_BELOW_ANY_TIE = 2**28 - 1


def maximum(a: Array, b: Array, *, out: Array) -> None:
    """+0 is larger than -0, and NaN wins."""
    _extreme(np.maximum, np.bitwise_and, a, b, out)


def minimum(a: Array, b: Array, *, out: Array) -> None:
    """-0 is smaller than +0, and NaN wins."""
    _extreme(np.minimum, np.bitwise_or, a, b, out)


def _extreme(choose: np.ufunc, settle: np.ufunc, a: Array, b: Array, out: Array) -> None:
    """Of two zeros, NumPy gives the one that suits the host's SIMD. Their bits settle it here."""
    may_meet_zeros = is_float(out.dtype) and not (b.all() if b.ndim else b)
    if not b.ndim:
        b = np.full(out.shape, b, b.dtype)  # With a scalar, NumPy does without SIMD.
    if not may_meet_zeros:
        choose(a, b, out=out)
        return
    bits = bits_of(out.dtype)
    equal, settled = a == b, settle(a.view(bits), b.view(bits))
    choose(a, b, out=out)
    np.copyto(out.view(bits), settled, where=equal)


def relu(x: Array, *, out: Array) -> None:
    np.maximum(x, out.dtype.type(0), out=out)
    np.abs(out, out=out)  # For -0.


def leaky_relu(x: Array, slope: Array, *, out: Array) -> None:
    """The sign bit decides, so -0 is scaled too."""
    out[...] = np.where(np.signbit(x), x * slope, x)


def select(bits: Array, ones: Array, zeros: Array, *, out: Array) -> None:
    """`np.where`, but without a branch for each lane, which costs several times as much."""
    words = bits_of(out.dtype)
    a, b = np.asarray(ones, out.dtype).view(words), np.asarray(zeros, out.dtype).view(words)
    np.bitwise_xor((a ^ b) * bits.view(np.uint8), b, out=out.view(words))


def invert(x: Array, *, out: Array) -> None:
    bits = bits_of(out.dtype)
    np.invert(x.view(bits), out=out.view(bits))


def shift_left(x: Array, count: Array, *, out: Array) -> None:
    """A signed value keeps its sign bit, unless the count is over the type's width."""
    least, greatest = integer_range(out.dtype)
    if least < 0:
        np.multiply((x << count) & greatest | x & least, count <= 8 * out.itemsize, out=out)
    else:
        np.left_shift(x, count, out=out)


def shift_right_rounded(x: Array, count: Array, *, out: Array) -> None:
    """Adds the last bit that was shifted out."""
    out[...] = (x.astype(np.int64) + (1 << int(count) >> 1)) >> int(count)


def divide(a: Array, b: Array, *, out: Array) -> None:
    """Integers round towards zero, as in C."""
    if out.dtype.kind in "iu":
        np.floor_divide(a - np.fmod(a, b), b, out=out)
    else:
        np.divide(a, b, out=out)


def reciprocal(x: Array, *, out: Array) -> None:
    divide(out.dtype.type(1), x, out=out)


def rounded_once(function: Callable[[Array], Array]) -> Meaning:
    """A function evaluated in float64, so that the result does not depend on the host's SIMD."""

    def meaning(x: Array, *, out: Array) -> None:
        out[...] = function(x.astype(np.float64))

    return meaning


def then(first: Meaning, second: Meaning) -> Meaning:
    def both(*sources: Array, out: Array) -> None:
        first(*sources, out=out)
        second(out, out=out)

    return both


def swapped(meaning: Meaning) -> Meaning:
    return lambda a, b, *, out: meaning(b, a, out=out)


def exp_of_difference(a: Array, b: Array, *, out: Array) -> None:
    out[...] = np.exp(np.subtract(a, b, dtype=out.dtype).astype(np.float64))


def flushing(meaning: Meaning) -> Meaning:
    """The same, with subnormal sources and results taken as zeros of their sign."""

    def flushed(*sources: Array, out: Array) -> None:
        meaning(*map(_without_subnormals, sources), out=out)
        if (result := _without_subnormals(out)) is not out:
            out[...] = result

    return flushed


def _without_subnormals(x: Array) -> Array:
    if not is_float(x.dtype):
        return x
    bits = x.view(bits_of(x.dtype))
    sign_bit, least_normal = 1 << (8 * x.itemsize - 1), 1 << float_info(x.dtype).nmant
    magnitudes = bits & (sign_bit - 1)
    if magnitudes.min() >= least_normal:
        return x
    return np.where(magnitudes < least_normal, bits & sign_bit, bits).view(x.dtype)


def saturating(meaning: Meaning) -> Meaning:
    """The same under the saturation flag, which float16 and integers obey. NaN becomes 0."""

    def saturated(*sources: Array, out: Array) -> None:
        if is_float(out.dtype):
            meaning(*sources, out=out)
            if out.dtype == np.float16:
                np.nan_to_num(out, copy=False)
            return
        unbounded, info = np.empty(out.shape), np.iinfo(out.dtype)
        meaning(*(source.astype(np.float64) for source in sources), out=unbounded)
        meaning(*sources, out=out)
        np.copyto(out, info.max, where=unbounded > info.max)
        np.copyto(out, info.min, where=unbounded < info.min)

    return saturated


def multiply(a: Array, b: Array, *, out: Array) -> None:
    """In the type of `out`, which may be wider than the factors'."""
    np.multiply(a, b, out=out, dtype=out.dtype)


def in_two_steps(times: Meaning, plus: Meaning) -> Meaning:
    """`a * b + c`. The product is rounded to the type of `out` first, and can overflow there."""

    def multiply_add(a: Array, b: Array, c: Array, *, out: Array) -> None:
        product = np.empty(out.shape, out.dtype)
        times(a, b, out=product)
        plus(product, c, out=out)

    return multiply_add


def fused_multiply_add(a: Array, b: Array, c: Array, *, out: Array) -> None:
    """The exact `a * b + c`, rounded once. Only the factors may be broadcast."""
    if not is_float(out.dtype):
        np.add(a * b, c, out=out)
        return
    # Few arrays, and all contiguous: the time goes into moving them through the host's caches.
    product = np.empty(out.shape)
    product[...] = a
    product *= b.astype(np.float64, order="C")
    total = np.empty(out.shape)
    total[...] = c
    np.add(product, total, out=total)
    # A few sums may have been rounded onto a tie. Products of zero are common, and lose nothing.
    is_round = total.view(np.uint64).astype(np.uint32) & _BELOW_ANY_TIE == 0
    if len(doubtful := (is_round & (product != 0)).ravel().nonzero()[0]):
        product, rounded, addend = product.take(doubtful), total.take(doubtful), c.take(doubtful)
        from_addend = rounded - product  # Knuth's two-sum finds what was lost.
        lost = (product - (rounded - from_addend)) + (addend - from_addend)
        if np.count_nonzero(lost):
            total.put(doubtful, to_odd(rounded, lost))
    out[...] = ready_to_round(total, out.dtype)


def less_or_greater(a: Array, b: Array) -> Array:
    """NE on a chip where every comparison with a NaN is false."""
    return np.asarray((a < b) | (a > b))


def count_up(first: Array, *, out: Array) -> None:
    exact: Any = np.int64 if out.dtype.kind in "iu" else np.float64
    out[...] = np.arange(out.size, dtype=exact).reshape(out.shape) + exact(first)


def tree(combine: Meaning, values: Array, lanes: int) -> Array:
    """One result for each `lanes` elements of the last axis, rounded at every level.

    `lanes` is a power of two.
    """
    while lanes > 1 and values.shape[-1] > 1:
        left, right = values[..., 0::2], values[..., 1::2]
        if values.shape[-1] % 2:
            merged = left.copy()
            combine(left[..., :-1], right, out=merged[..., :-1])
        else:
            merged = np.empty(left.shape, left.dtype)
            combine(left, right, out=merged)
        values, lanes = merged, lanes // 2
    return values


def row_sums(rules: Arithmetic, add: Meaning, rows: Array) -> Array:
    """The sum of each row, in the order of this chip's ReduceSum by count."""
    lanes, width = REPEAT_BYTES // rows.itemsize, rows.shape[-1]
    if width * rows.itemsize <= rules.folded_sum_bytes:
        folded = rows[..., :lanes].copy()
        for start in range(lanes, width, lanes):
            head = folded[..., : width - start]
            add(head, rows[..., start : start + lanes], out=head)
        rows = folded
    partial = tree(add, rows, lanes)
    if rules.sums_repeats_as_tree:
        return tree(add, partial, 1 << width.bit_length())[..., 0]
    if add is np.add:
        return np.add.accumulate(partial, -1, partial.dtype)[..., -1]
    total = partial[..., 0].copy()
    for repeat in range(1, partial.shape[-1]):
        add(total, partial[..., repeat], out=total)
    return total


def matrix_product(a: Array, b: Array, start: Array | None, k_step: int, *, out: Array) -> None:
    """`start + a @ b`. Integers saturate, and a narrow float is rounded after every `k_step`."""
    integers = not is_float(out.dtype)
    exact = np.float64 if integers else np.float32
    a, b = a.astype(exact, copy=False), b.astype(exact, copy=False)
    depth = k_step if out.itemsize < 4 else len(b)
    for first in range(0, len(b), depth):
        total = a[:, first : first + depth] @ b[first : first + depth]
        if start is not None:
            total += start
        if integers:
            np.clip(total, np.iinfo(out.dtype).min, np.iinfo(out.dtype).max, out=total)
        out[...] = total
        start = out
