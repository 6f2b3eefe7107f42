"""Register opcodes that compute: lane by lane, or across the lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import Array, DType, as_dtype, bits_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa import arithmetic, casts, formats, masks, reductions
from npusim.isa.elementwise import Lanewise
from npusim.isa.machine import Operand, Switch, Vector
from npusim.isa.registers.steps import (
    MASK,
    REGISTER_BYTES,
    Compute,
    Form,
    Register,
    RegisterOpcode,
    Spread,
    active,
    marked,
)
from npusim.isa.rounding import convert
from npusim.isa.vector import VectorOpcode, require_support
from npusim.isa.views import Buffer
from npusim.soc import BLOCK_BYTES, Memory, RoundMode, Soc

# The memory-level opcodes judge dtypes by their operands, so registers lend them these.
_REGISTER = Buffer("a register", Memory.UB, 0, REGISTER_BYTES)


def _operands(kinds: Sequence[Register]) -> tuple[Operand, ...]:
    return tuple(Operand(_REGISTER, 0, each.dtype) for each in kinds if each != MASK)


def _switches(form: Form) -> tuple[Switch, ...]:
    return tuple(each for each in Switch if each in form.options)


@dataclass(frozen=True, eq=False)
class InLanes(RegisterOpcode):
    """Each lane of its results depends on that lane of its sources, and is 0 if it is masked.

    The widest operand has a lane for each element. Of a narrower one, the option `first` picks
    one element in each lane.
    """

    def meaning(self, soc: Soc, form: Form) -> Callable[..., Sequence[Array]]:
        raise NotImplementedError

    def compute(self, soc: Soc, form: Form) -> Compute:
        meaning, lanes = self.meaning(soc, form), _Lanes(form)

        def compute(*arguments: Array) -> list[Array]:
            *sources, mask = arguments[: len(form.sources)]
            results = meaning(*lanes.picked(sources), *arguments[len(form.sources) :])
            return lanes.placed(results, lanes.active(mask))

        return compute

    def spread(self, soc: Soc, form: Form) -> Spread:
        lanes = _Lanes(form)

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            enabled, undefined = lanes.active(values[len(shadows) - 1]), lanes.active(shadows[-1])
            undefined = undefined != 0
            for shadow in lanes.picked(shadows[:-1]):
                undefined |= (shadow != 0) & enabled
            return lanes.placed([marked(undefined, kind) for kind in form.results])

        return spread

    def needed(self, wanted: int, enabled: int) -> int:
        return min(wanted, enabled)


class _Lanes:
    def __init__(self, form: Form) -> None:
        self._form, self._layout = form, form.number("first")
        self._count = min(each.lanes for each in (*form.results, *form.sources))
        first = form.sources[0]
        self._mask_byte = self._start(first) * first.dtype.itemsize

    def _start(self, kind: Register) -> int:
        return self._layout * (kind != MASK and kind.lanes > self._count)

    def _slice(self, kind: Register) -> slice:
        return slice(self._start(kind), None, kind.lanes // self._count)

    def active(self, mask: Array) -> Array:
        return active(mask, self._count, self._mask_byte)

    def picked(self, sources: Sequence[Array]) -> list[Array]:
        pairs = zip(sources, self._form.sources, strict=False)
        return [source[:, self._slice(kind)] for source, kind in pairs]

    def placed(self, results: Sequence[Array], enabled: Array | None = None) -> list[Array]:
        placed = []
        for result, kind in zip(results, self._form.results, strict=True):
            if enabled is not None and (result.shape != enabled.shape or not enabled.all()):
                result = np.where(enabled, result, np.zeros((), result.dtype))
            if kind.lanes > self._count:
                whole = np.zeros((len(result), kind.lanes), result.dtype)
                whole[:, self._slice(kind)], result = result, whole
            placed.append(result)
        return placed


@dataclass(frozen=True, eq=False)
class Arithmetic(InLanes):
    """A memory-level opcode on registers. If that reads its destination, it is the first source."""

    opcode: Lanewise
    on_bits: bool = False

    def chip_row(self, form: Form) -> str:
        return self.opcode.name

    def _vector(self, form: Form) -> Vector:
        kinds = (*form.results, *form.sources[self.opcode.reads_dst : -1])
        operands = _operands([each.as_bits if self.on_bits else each for each in kinds])
        return Vector(self.opcode.name, operands, options=_switches(form))

    def require(self, soc: Soc, form: Form) -> None:
        self.opcode.require_operands(soc, self._vector(form).operands)

    def meaning(self, soc: Soc, form: Form) -> Callable[..., Sequence[Array]]:
        op = self._vector(form)
        meaning, dtype = self.opcode.meaning_on(soc, op), op.operands[0].dtype

        def on_lanes(*sources: Array) -> list[Array]:
            if self.on_bits:
                sources = tuple(each.view(dtype) for each in sources)
            out = np.empty(sources[0].shape, dtype)
            meaning(*sources, out=out)
            return [out]

        return on_lanes


@dataclass(frozen=True, eq=False)
class Plain(InLanes):
    """`function` takes the lanes of the sources, and gives those of the results."""

    function: Callable[..., Sequence[Array]]

    def require(self, soc: Soc, form: Form) -> None:
        if self.row:
            require_support(soc, self.row, form.sources[0].dtype)

    def meaning(self, soc: Soc, form: Form) -> Callable[..., Sequence[Array]]:
        return self.function


@dataclass(frozen=True, eq=False)
class MaskLogic(Plain):
    """A source that is `decisive` settles the result, even if the other is undefined."""

    decisive: bool

    def spread(self, soc: Soc, form: Form) -> Spread:
        of_both = super().spread(soc, form)

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            a, b = ((shadows[at] == 0) & (values[at] == self.decisive) for at in (0, 1))
            unsettled = [shadow * ~(a | b) for shadow in shadows[:2]]
            return list(of_both([*unsettled, shadows[2]], values))

        return spread


def long_product(a: Array, b: Array) -> list[Array]:
    product = np.multiply(a, b, dtype=f"{a.dtype.kind}8")
    return [product.astype(a.dtype), (product >> 32).astype(a.dtype)]


def sum_and_carry(a: Array, b: Array, carry: Array | bool = False) -> list[Array]:
    bits = bits_of(a.dtype)
    total = a.view(bits).astype(np.uint64) + b.view(bits) + carry
    return [total.astype(bits), total > np.iinfo(bits).max]


def difference_and_carry(a: Array, b: Array, carry: Array | bool = True) -> list[Array]:
    """The carry says that nothing was borrowed."""
    return sum_and_carry(a, ~b, carry)


@dataclass(frozen=True, eq=False)
class Cast(InLanes):
    """The first option is the rounding mode. To the same dtype, it rounds to a whole number."""

    def chip_row(self, form: Form) -> str:
        return "cast"

    def require(self, soc: Soc, form: Form) -> None:
        self._mode(soc, form)

    def _mode(self, soc: Soc, form: Form) -> RoundMode:
        dst, src = operands = _operands((*form.results, *form.sources))
        mode = RoundMode(form.options[0])
        if dst.dtype == src.dtype:
            return mode
        modes = soc.cast_modes(src.dtype.name, dst.dtype.name)
        is_idle = mode is RoundMode.NONE or tuple(modes) == (RoundMode.NONE,)
        return casts.rounding_of(soc, operands, None if is_idle else mode)

    def meaning(self, soc: Soc, form: Form) -> Callable[..., Sequence[Array]]:
        mode, dtype = self._mode(soc, form), form.results[0].dtype
        pair = form.sources[0].dtype.name, dtype.name
        saturates = Switch.SATURATE in form.options or pair in soc.arithmetic.saturated_casts
        return lambda x: [convert(x, dtype, mode, saturates)]


@dataclass(frozen=True, eq=False)
class CodedCast(InLanes):
    """To or from one of `formats`. The options are the mode and the names of the two types.

    A byte of two 4-bit codes goes with a lane of two 16-bit numbers.
    """

    def require(self, soc: Soc, form: Form) -> None:
        self._mode(soc, form)

    def _mode(self, soc: Soc, form: Form) -> RoundMode:
        assert soc.vector.registers
        word, src, dst = form.options[:3]
        modes = soc.vector.registers.coded_casts.get(src, {}).get(dst, ())
        if not modes or src in soc.lacks_dtypes or dst in soc.lacks_dtypes:
            raise fault(Kind.UNSUPPORTED, f"{soc.name} has no cast from {src} to {dst}")
        if RoundMode.NONE in (word, *modes):
            return modes[0]
        if word not in modes:
            message = f"on {soc.name}, the cast from {src} to {dst} has no mode {word}"
            raise fault(Kind.UNSUPPORTED, message, f"choose from {', '.join(modes)}")
        return RoundMode(word)

    def chip_row(self, form: Form) -> str:
        return "cast"

    def meaning(self, soc: Soc, form: Form) -> Callable[..., Sequence[Array]]:
        mode, (_, src, dst) = self._mode(soc, form), form.options[:3]
        if src in formats.ENCODERS:
            coded = formats.FORMATS[src]
            return lambda x: [
                coded.value(soc, coded.codes(np.ascontiguousarray(x)))
                .astype(as_dtype(dst))
                .view(form.results[0].dtype)
            ]
        encode, saturates = formats.ENCODERS[dst], Switch.SATURATE in form.options
        return lambda x: [encode(x.view(as_dtype(src)), mode, saturates)]


@dataclass(frozen=True, eq=False)
class Compare(InLanes):
    """The first option is the comparison."""

    def chip_row(self, form: Form) -> str:
        return "compare"

    def require(self, soc: Soc, form: Form) -> None:
        require_support(soc, "compare", form.sources[0].dtype)

    def meaning(self, soc: Soc, form: Form) -> Callable[..., Sequence[Array]]:
        test = masks.test_on(soc, masks.Comparison(form.options[0]))
        return lambda a, b: [test(a, b)]


@dataclass(frozen=True, eq=False)
class Select(RegisterOpcode):
    def compute(self, soc: Soc, form: Form) -> Compute:
        lanes = form.results[0].lanes

        def choose(a: Array, b: Array, mask: Array) -> list[Array]:
            return [np.where(active(mask, lanes), a, b)]

        return choose

    def spread(self, soc: Soc, form: Form) -> Spread:
        choose, (kind,) = self.compute(soc, form), form.results

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            (chosen,) = choose(*shadows[:2], values[2])
            return [chosen | marked(active(shadows[2], kind.lanes) != 0, kind)]

        return spread

    def needed(self, wanted: int, enabled: int) -> int:
        return wanted


@dataclass(frozen=True, eq=False)
class Reduce(RegisterOpcode):
    """The first option is sum, max or min. The results of the groups lie first, and then zeros.

    The extreme of a whole register is followed by its index.
    """

    group: str

    def _opcode(self, form: Form) -> VectorOpcode:
        operation = form.options[0]
        return reductions.Reduction(f"{self.group}_reduce_{operation}", self.group, operation)

    def chip_row(self, form: Form) -> str:
        return self._opcode(form).name

    def require(self, soc: Soc, form: Form) -> None:
        self._opcode(form).require_operands(soc, _operands((*form.results, *form.sources)))

    def _group_lanes(self, source: Register) -> int:
        in_block = BLOCK_BYTES // source.dtype.itemsize
        return {"whole": source.lanes, "block": in_block, "pair": 2}[self.group]

    def _has_index(self, form: Form) -> bool:
        return self.group == "whole" and form.options[0] != "sum"

    def compute(self, soc: Soc, form: Form) -> Compute:
        operation, (result,), (source, _) = form.options[0], form.results, form.sources
        combine, group = reductions.COMBINE[operation], self._group_lanes(source)
        if Switch.SATURATE in form.options and operation == "sum":
            combine = arithmetic.saturating(combine)
        neutral = _neutral(operation, source.dtype)

        def compute(x: Array, mask: Array) -> list[Array]:
            enabled = active(mask, source.lanes)
            taken = np.where(enabled, x, neutral).astype(result.dtype)
            best = arithmetic.tree(combine, taken, group)
            out = _padded(best, result)
            if self._has_index(form):
                bits = bits_of(result.dtype)
                is_best = (taken.view(bits) == best.view(bits)) | np.isnan(taken)
                out.view(bits)[:, 1] = np.argmax(is_best & enabled, axis=1)
            return [out]

        return compute

    def spread(self, soc: Soc, form: Form) -> Spread:
        (result,), (source, _) = form.results, form.sources
        group = self._group_lanes(source)

        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            undefined = (shadows[0] != 0) & active(values[1], source.lanes)
            undefined |= active(shadows[1], source.lanes) != 0
            groups = undefined.reshape(len(undefined), -1, group).any(axis=2)
            return [_padded(marked(groups.repeat(1 + self._has_index(form), 1), result), result)]

        return spread

    def needed(self, wanted: int, enabled: int) -> int:
        return enabled


def _neutral(operation: str, dtype: DType) -> Array:
    return np.array(0 if operation == "sum" else reductions.neutral_for(operation, dtype), dtype)


def _padded(first: Array, kind: Register) -> Array:
    out = np.zeros((len(first), kind.lanes), first.dtype)
    out[:, : first.shape[1]] = first
    return out


@dataclass(frozen=True, eq=False)
class Histogram(RegisterOpcode):
    """Adds to 128 counts. The option `first` picks their values, and `cumulative` sums them up."""

    def compute(self, soc: Soc, form: Form) -> Compute:
        first, bins = 128 * form.number("first"), 256

        def compute(counts: Array, x: Array, mask: Array) -> list[Array]:
            keys = x + bins * np.arange(len(x))[:, None]
            found = np.bincount(keys[mask], minlength=bins * len(x)).reshape(-1, bins)
            if "cumulative" in form.options:
                found = found.cumsum(axis=1)
            return [counts + found[:, first : first + 128].astype(counts.dtype)]

        return compute

    def spread(self, soc: Soc, form: Form) -> Spread:
        def spread(shadows: Sequence[Array], values: Sequence[Array]) -> list[Array]:
            undefined = ((shadows[1] != 0) & values[2] | (shadows[2] != 0)).any(1, keepdims=True)
            return [shadows[0] | marked(undefined, form.results[0])]

        return spread
