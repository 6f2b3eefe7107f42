"""Which elements of its sources an instruction's results are made of.

Each instruction already says how undefined bits spread from its sources to its results. Marking
some sources and seeing where the marks arrive turns that round, with no second rule to keep true.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import KernelError
from npusim.isa.instruction import Instruction

MOST_PROBES = 1024  # To sift one source. What is left then is kept, padding and all.
_CHOOSING_IN_LANE = {"select", "and", "or"}
_BYTES_OF_A_LANE = 0b111


class Sources(NamedTuple):
    """A mask for each source. If values decide among them, it has all that they could choose."""

    masks: list[Array]
    is_exact: bool


class _SteeredError(Exception):
    """The marks go where values send them."""


class _NoValues(NDArrayOperatorsMixin):
    """Stands for an operand's values, and raises on any use."""

    ndim = 0

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise _SteeredError

    __array__ = __array_ufunc__ = __getattr__ = __getitem__ = _refuse


class Dependence:
    def __init__(self, instruction: Instruction) -> None:
        self._effect = effect = instruction.effect
        self._is_exact = instruction.name not in _CHOOSING_IN_LANE
        self._cases: list[list[Any]] = [[_NoValues()] * (len(effect.operands) + 1)]
        if instruction.has_fixed_routes:
            self._cases = [[*self._filled(0), np.zeros(instruction.repeats + 1, np.int64)]]
        elif not self._is_exact:
            self._cases = [self._filled(0), self._filled(0xFF)]
        self._digits: dict[int, tuple[Array, Array, Array]] = {}
        self._answers: dict[bytes, Sources] = {}
        self._is_made: Array | None = None

    def sources_of(self, results: Sequence[Array]) -> Sources:
        """Given a mask for each result."""
        wanted = np.concatenate([each.ravel() for each in results])
        if (key := np.packbits(wanted).tobytes()) not in self._answers:
            views = self._effect.sources
            try:
                with np.errstate(all="ignore"):
                    if self._is_made is None:
                        self._is_made = ~self._reached()  # Padding comes from nowhere.
                    masks = [self._needed(at, wanted & self._is_made) for at in range(len(views))]
                found = Sources(masks, self._is_exact)
            except (_SteeredError, KernelError):
                found = Sources([np.ones(view.shape, np.bool_) for view in views], False)
            self._answers[key] = found
        return self._answers[key]

    def _filled(self, byte: int) -> list[Array]:
        return [
            np.full(view.nbytes, byte, np.uint8).view(view.dtype).reshape(view.shape)
            for view in self._effect.operands
        ]

    def _reached(self, source: int = 0, marked: Array | slice | None = None) -> Array:
        """The results, end to end, that some elements of one source reach."""
        count, reached = len(self._effect.results), []
        for values in self._cases:
            shadows = [np.zeros(view.shape, bits_of(view.dtype)) for view in self._effect.operands]
            if marked is not None:
                own = shadows[count + source]
                own.reshape(-1)[marked] = ~own.dtype.type(0)
            self._effect.spread(shadows, values)
            reached.append(np.concatenate([each.ravel() != 0 for each in shadows[:count]]))
        found: Array = np.logical_or.reduce(reached)
        return found

    def _needed(self, source: int, wanted: Array) -> Array:
        view = self._effect.sources[source]
        needed = np.zeros(view.size, np.bool_)
        if (wanted := wanted & self._reached(source, slice(None))).any():
            codes, ones, zeros = self._digits_of(source)
            ones, free = ones[wanted], (ones & zeros)[wanted]
            for each in np.unique(free):
                needed |= np.isin(codes & ~each, ones[free == each] & ~each)
            if (free & ~(_BYTES_OF_A_LANE * (view.dtype.itemsize == 1))).any():
                self._sift(source, wanted, needed)
        return needed.reshape(view.shape)

    def _digits_of(self, source: int) -> tuple[Array, Array, Array]:
        """Each element's index as one binary code; then for each result, the digits that are 1 in
        some element that reaches it, and those that are 0 in some.

        That names a result's only source, and narrows down several, in two probes for each digit.
        """
        if source not in self._digits:
            codes: Array = np.zeros((), np.int64)
            digits = 0
            for length in self._effect.sources[source].shape:
                width = (length - 1).bit_length()
                codes, digits = np.add.outer(codes << width, np.arange(length)), digits + width
            codes = codes.ravel()
            assert self._is_made is not None
            ones, zeros = np.zeros((2, len(self._is_made)), np.int64)
            for digit in range(digits):
                is_one = codes >> digit & 1 == 1
                ones[self._reached(source, is_one)] |= 1 << digit
                zeros[self._reached(source, ~is_one)] |= 1 << digit
            self._digits[source] = codes, ones, zeros
        return self._digits[source]

    def _sift(self, source: int, wanted: Array, needed: Array) -> None:
        """Halves the candidates again and again, and drops the parts that reach nothing wanted."""
        parts = deque(np.array_split(np.flatnonzero(needed), 2))
        for _ in range(MOST_PROBES):
            if not parts:
                return
            part = parts.popleft()
            if not (self._reached(source, part) & wanted).any():
                needed[part] = False
            elif len(part) > 1:
                parts += np.array_split(part, 2)
