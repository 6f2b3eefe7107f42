"""Norms by layer, batch and group, their gradients, and Welford's running variance.

A row may be padded past its `columns`. A variance is that of the population.
"""

from typing import Any

from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need, counted_columns
from npusim.library.functions import ASCEND, FLOATS, Vendor, function
from npusim.library.rearranging import aligned_copy, rearrange
from npusim.library.steps import Steps, coincide
from npusim.library.values import (
    FLOAT,
    Number,
    PerColumn,
    PerColumnIfAny,
    PerRow,
    Value,
    by_column,
    by_row,
    converted,
    sqrt,
)
from npusim.soc import BLOCK_BYTES


def _mean(x: Value, columns: int) -> Value:
    return by_row("sum", x, columns) * (1 / columns)


def _scaled(x: Value, gamma: Value | None, beta: Value | None) -> Value:
    x = x if gamma is None else x * gamma
    return x if beta is None else x + beta


@Formula
def _rms_norm(x: Value, gamma: PerColumnIfAny, epsilon: Number, *, columns: int = 1) -> Value:
    return _scaled(x * (1 / sqrt(_mean(x * x, columns) + epsilon)), gamma, None)


@function(Vendor("RmsNorm", apart=False), _rms_norm)
def rms_norm(
    steps: Steps,
    dst: Tensor,
    src: Tensor,
    gamma: Tensor | None = None,
    epsilon: Any = 1e-6,
    *,
    columns: int | None = None,
) -> None:
    _rms_norm(steps, dst, src, gamma, epsilon, columns=counted_columns(src, columns))


@Formula
def _layer_norm(
    x: Value, gamma: PerColumnIfAny, beta: PerColumnIfAny, epsilon: Number, *, columns: int = 1
) -> tuple[Value, ...]:
    centred = x - (mean := _mean(x, columns))
    rstd = 1 / sqrt((variance := _mean(centred * centred, columns)) + epsilon)
    return _scaled(centred * rstd, gamma, beta), mean, variance, rstd


@function(Vendor("LayerNorm", ASCEND, more="bfloat16", apart=False), _layer_norm)
def layer_norm(
    steps: Steps,
    dst: Tensor,
    src: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: Any = 1e-5,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
    rstd: Tensor | None = None,
    *,
    columns: int | None = None,
) -> None:
    results = dst, mean, variance, rstd
    _layer_norm(steps, *results, src, gamma, beta, epsilon, columns=counted_columns(src, columns))


@Formula
def _deep_norm(
    x: Value,
    sublayer: Value,
    gamma: PerColumn,
    beta: PerColumn,
    alpha: Number,
    epsilon: Number,
    *,
    columns: int = 1,
) -> tuple[Value, ...]:
    """The manual calls the last result rstd, but its example shows the variance."""
    return tuple(_layer_norm.body(x * alpha + sublayer, gamma, beta, epsilon, columns=columns)[:3])


@Formula
def _normalize(
    x: Value,
    mean: PerRow,
    variance: PerRow,
    gamma: PerColumnIfAny,
    beta: PerColumnIfAny,
    epsilon: Number,
) -> tuple[Value, Value]:
    rstd = 1 / sqrt(variance + epsilon)
    return _scaled((x - mean) * rstd, gamma, beta), rstd


@Formula
def _batch_norm(
    x: Value, gamma: PerRow, beta: PerRow, epsilon: Number, *, rows: int = 1
) -> tuple[Value, ...]:
    centred = x - (mean := by_column("add", x) * (1 / rows))
    variance = by_column("add", centred * centred) * (1 / rows)
    return centred * (1 / sqrt(variance + epsilon)) * gamma + beta, mean, variance


@Formula
def _layer_norm_grad(
    x: Value,
    dy: Value,
    variance: PerRow,
    mean: PerRow,
    gamma: PerColumn,
    epsilon: Number,
    *,
    columns: int = 1,
) -> tuple[Value, Value]:
    """The mean may not be that of `x`, so the term that would then vanish is kept."""
    rstd = 1 / sqrt(variance + epsilon)
    scaled, normal = dy * gamma, (x - mean) * rstd
    along = _mean(scaled * normal, columns)
    level = _mean(scaled, columns) - along * _mean(normal, columns)
    return (scaled - normal * along - level) * rstd, normal


@Formula
def _layer_norm_grad_beta(dy: Value, normal: Value) -> tuple[Value, Value]:
    return by_column("add", dy * normal), by_column("add", dy)


for _formula, _vendor in (
    (_deep_norm, Vendor("DeepNorm", ASCEND, apart=False)),
    (_normalize, Vendor("Normalize", ASCEND, more="bfloat16")),
    (_batch_norm, Vendor("BatchNorm", ASCEND, apart=False)),
    (_layer_norm_grad, Vendor("LayerNormGrad", ASCEND, apart=False)),
    (_layer_norm_grad_beta, Vendor("LayerNormGradBeta", ASCEND, apart=False)),
):
    function(_vendor, _formula, name=_formula.body.__name__.lstrip("_"))(_formula)


@Formula
def _totals(x: Value, *, factor: float) -> Value:
    return by_row("sum", x) * factor


@Formula
def _squares(x: Value, mean: PerRow) -> Value:
    centred = x - mean
    return by_row("sum", centred * centred)


@Formula
def _by_channel(
    x: Value, mean: PerRow, variance: PerRow, gamma: PerRow, beta: PerRow, epsilon: Number
) -> Value:
    return (x - mean) * (gamma / sqrt(variance + epsilon)) + beta


_FOR_CHANNELS = Need(2 * 32 + 4, 0, 64 * BLOCK_BYTES, 2 * BLOCK_BYTES)


@function(Vendor("GroupNorm", ASCEND, apart=False), _by_channel, _FOR_CHANNELS)
def group_norm(
    steps: Steps,
    dst: Tensor,
    mean: Tensor,
    variance: Tensor,
    src: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: Any,
) -> None:
    """A row is one channel of one image. The statistics have an element for each group."""
    rows, groups = len(src), mean.size
    if not src.size or not groups or rows % groups:
        raise fault(Kind.RANGE, "the channels must be a multiple of the groups")

    def spread(view: Tensor, shape: tuple[int, int]) -> Tensor:
        packed = steps.take((rows,), view.dtype)
        rearrange(steps, packed.reshape(shape), view.broadcast_to(shape))
        return packed

    def pooled(result: Tensor) -> Tensor:
        """From `sums` by channel, and back to each channel."""
        shape, wide = (groups, rows // groups), steps.take((groups,), FLOAT)
        with steps.frame():
            members = aligned_copy(steps, sums.reshape(shape))
            _totals(steps, wide, members, factor=groups / src.size)
        (steps.copy if result.dtype == FLOAT else steps.cast)(result, wide)
        return spread(wide[:, None], shape)

    sums = steps.take((rows,), FLOAT)
    _totals(steps, sums, src, factor=1)
    means = pooled(mean)
    _squares(steps, sums, src, means)
    variances = pooled(variance)
    gamma, beta = (spread(each, (rows // each.size, each.size)) for each in (gamma, beta))
    _by_channel(steps, dst, src, means, variances, gamma, beta, epsilon)


@Formula
def _welford_update(x: Value, mean: Value, squares: Value, share: Number) -> tuple[Value, Value]:
    new_mean = (step := x - mean) * share + mean
    return new_mean, step * (x - new_mean) + squares


@function(Vendor("WelfordUpdate", ASCEND, more="bfloat16", apart=False), _welford_update)
def welford_update(steps: Steps, *operands: Any, columns: int) -> None:
    """The results past `columns` are the earlier ones."""
    *tensors, share = operands
    for new, old in zip(tensors[:2], tensors[3:], strict=True):
        if columns < new.shape[1] and not coincide(new, old):
            steps.copy(new, old)
    _welford_update(steps, *(each[:, :columns] for each in tensors), share)


@Formula
def _welford_finalize(
    means: Value, squares: Value, counts: Value, for_mean: Number, for_variance: Number
) -> tuple[Value, Value]:
    counts = converted(counts, FLOAT, "rint")
    centred = means - (mean := by_row("sum", means * for_mean * counts))
    return mean, by_row("sum", centred * centred * counts + squares) * for_variance


@function(Vendor("WelfordFinalize", ASCEND, f"{FLOATS} int32"), _welford_finalize, Need(2 * 32))
def welford_finalize(steps: Steps, *operands: Any, head: int = 0, head_count: int = 0) -> None:
    """The counts are a tensor or a number. The first `head` lanes have `head_count` instead."""
    *tensors, counts, for_mean, for_variance = operands
    if head:
        tail_count, counts = counts, steps.take(tensors[-1].shape, FLOAT)
        steps.duplicate(counts, tail_count)
        steps.duplicate(counts[:, :head], head_count)
    _welford_finalize(steps, *tensors, counts, for_mean, for_variance)
