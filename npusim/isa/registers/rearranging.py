"""Register opcodes that make masks and indices, or move lanes without changing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.registers.steps import (
    REGISTER_BYTES,
    Compute,
    Form,
    RegisterOpcode,
    Spread,
    active,
    marked,
)
from npusim.soc import Soc

_BYTES = np.arange(REGISTER_BYTES)


@dataclass(frozen=True, eq=False)
class Rearranging(RegisterOpcode):
    """`function` takes the form and then the arguments. The last `controls` sources steer it."""

    function: Callable[..., Sequence[Array]]
    controls: int = 0

    def compute(self, soc: Soc, form: Form) -> Compute:
        return lambda *arguments: self.function(form, *arguments)

    def spread(self, soc: Soc, form: Form) -> Spread:
        moved = len(form.sources) - self.controls

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            lost = np.zeros((len(values[0]), 1), np.bool_)
            for control in shadows[moved:]:
                lost |= control.any(axis=1, keepdims=True)
            spoilt = [marked(lost, kind).repeat(kind.lanes, 1) for kind in form.results]
            if moved:
                carried = self.function(form, *shadows[:moved], *values[moved:])
                # A second result of a steered step only says which lanes it filled.
                for out, shadow in zip(spoilt, carried[: 1 if self.controls else 2], strict=False):
                    out |= np.ascontiguousarray(shadow).view(out.dtype)
            return spoilt

        return spread


@dataclass(frozen=True, eq=False)
class Permuting(Rearranging):
    """An undefined index spoils only its own lane."""

    def spread(self, soc: Soc, form: Form) -> Spread:
        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            (carried,) = self.function(form, shadows[0], values[1])
            return [carried | marked(shadows[1] != 0, form.results[0])]

        return spread


def pattern(form: Form, counts: Array) -> list[Array]:
    """Of lanes of `size` bytes, every `step`th of the first `count`."""
    size = form.number("size")
    return [(_BYTES % (size * form.number("step")) == 0) & (counts * size > _BYTES)]


def from_word(form: Form, words: Array) -> list[Array]:
    """`count` has a bit for each of 64 lanes of `size` bytes, from lane `first` on."""
    lanes = _BYTES // form.number("size") - form.number("first")
    return [(words >> lanes % 64 & 1 == 1) & (lanes // 64 == 0)]


def duplicate(form: Form, scalars: Array) -> list[Array]:
    return [scalars.repeat(form.results[0].lanes, axis=1)]


def broadcast(form: Form, x: Array) -> list[Array]:
    return duplicate(form, x[:, -1:] if "high" in form.options else x[:, :1])


def count_from(form: Form, first: Array) -> list[Array]:
    (kind,) = form.results
    steps = np.arange(kind.lanes)[:: -1 if "falling" in form.options else 1]
    exact = np.int64 if kind.dtype.kind in "iu" else np.float64
    return [(first.astype(exact) + steps).astype(kind.dtype)]


def _groups(form: Form, x: Array) -> Array:
    """A mask is moved in groups of `size` bits."""
    return x.reshape(len(x), -1, form.number("size") or 1)


def interleave(form: Form, a: Array, b: Array) -> list[Array]:
    both = np.stack([_groups(form, a), _groups(form, b)], axis=2)
    return np.split(both.reshape(len(a), -1), 2, axis=1)


def deinterleave(form: Form, a: Array, b: Array) -> list[Array]:
    both = _groups(form, np.concatenate([a, b], axis=1))
    return [both[:, first::2].reshape(len(a), -1) for first in (0, 1)]


def join(form: Form, low: Array, high: Array) -> list[Array]:
    """A pair, from its two registers."""
    return [np.stack([low, high], axis=2).reshape(len(low), -1)]


def pack(form: Form, x: Array) -> list[Array]:
    """The low half of each lane, or a mask's even bits, into half of the result."""
    (kind,) = form.results
    low = x.view(kind.as_bits.dtype)[:, ::2]
    halves = [low, np.zeros_like(low)][:: -1 if "high" in form.options else 1]
    return [np.concatenate(halves, axis=1)[:, : kind.lanes]]


def unpack(form: Form, x: Array) -> list[Array]:
    """Half of the lanes, twice as wide. A mask's bits get a 0 after each."""
    (kind,), (source,) = form.results, form.sources
    taken = x.view(source.dtype if source.dtype.kind == "i" else source.as_bits.dtype)
    if kind.parts == source.parts:
        taken = np.split(taken, 2, axis=1)["high" in form.options]
    return [taken.astype(f"{taken.dtype.kind}{2 * taken.itemsize}").view(kind.as_bits.dtype)]


def permute(form: Form, x: Array, indices: Array) -> list[Array]:
    return [np.take_along_axis(x, indices.astype(np.intp) % x.shape[1], axis=1)]


def squeeze(form: Form, x: Array, mask: Array) -> list[Array]:
    """The active lanes come first. Any second result is the mask of those lanes."""
    enabled = active(mask, x.shape[1])
    kept = np.arange(x.shape[1]) < enabled.sum(axis=1, keepdims=True)
    out = np.zeros_like(x)
    out[kept] = x[enabled]
    return [out, kept.repeat(x.itemsize, axis=1)][: len(form.results)]


def unsqueeze(form: Form, mask: Array) -> list[Array]:
    """Each lane gets the number of active lanes before it."""
    (kind,) = form.results
    enabled = active(mask, kind.lanes)
    return [(enabled.cumsum(axis=1) - enabled).astype(kind.dtype)]


def to_mask(form: Form, x: Array) -> list[Array]:
    """Every `step`th bit from byte `first` on, each `size` times."""
    size, packed = form.number("size"), x.view(np.uint8)[:, form.number("first") :]
    bits = np.unpackbits(packed, axis=1, bitorder="little")[:, :: form.number("step")]
    return [bits[:, : REGISTER_BYTES // size].repeat(size, axis=1)]


def from_mask(form: Form, mask: Array) -> list[Array]:
    """Every `step`th bit, packed into the first bytes."""
    packed = np.packbits(mask[:, :: form.number("step")] != 0, axis=1, bitorder="little")
    return [np.pad(packed, ((0, 0), (0, REGISTER_BYTES - packed.shape[1])))]
