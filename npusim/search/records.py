"""What a search finds."""

import math
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, TypeAlias

from msgspec import Meta, Struct

from npusim.base.tensors import TensorSpec
from npusim.base.text import settings_text
from npusim.hardware.accuracy import TIE_MARGIN
from npusim.soc import Soc

Setting: TypeAlias = bool | int | float | str | tuple[int, ...]
Tiling: TypeAlias = dict[str, Setting]
TilingKey: TypeAlias = frozenset[tuple[str, Setting]]
_Whole = Annotated[int, Meta(ge=0, lt=2**62)]


def is_setting(value: object) -> bool:
    """Whether a results file gives it back as it was."""
    if type(value) is tuple:
        return all(type(each) is int for each in value)
    return type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


def key_of(tiling: Tiling) -> TilingKey:
    return frozenset(tiling.items())


class Trial(Struct, frozen=True):
    """A simulated tiling. `buffer_bytes` is what one core uses of each local memory.

    `limit_cycles` is the least time in which the chip could do this tiling's work, launch aside.
    With a `simulated_share` below 1, it is an estimate.
    """

    tiling: Tiling
    cycles: _Whole
    time_us: float
    cores: _Whole
    buffer_bytes: dict[str, _Whole]
    bottleneck: str
    limit_cycles: _Whole
    instructions: _Whole
    simulated_share: Annotated[float, Meta(gt=0, le=1)] = 1.0

    @property
    def is_estimate(self) -> bool:
        return self.simulated_share < 1

    @property
    def total_buffer_bytes(self) -> int:
        return sum(self.buffer_bytes.values())


class Failure(Struct, frozen=True):
    """A tiling that did not run. With `retry`, the cause may lie outside the tiling."""

    tiling: Tiling
    reason: str
    retry: bool = False


class Unfit(Failure, frozen=True):
    """A tiling that only its trial could rule out: it does not compile, or does not fit."""


class Outranked(Failure, frozen=True):
    """A tiling that is bound to take at least `least_cycles`, and so cannot tie with the best."""

    least_cycles: _Whole = 0


class NeedsValues(Failure, frozen=True):
    """Its kernel read a value that the trial did not have."""


Outcome: TypeAlias = Trial | Failure


class Verdict(NamedTuple):
    """How the winner's results were checked: a word for tables, and a phrase for people."""

    word: str
    text: str


NOT_COMPARED = Verdict("not compared", "values not compared")


@dataclass(frozen=True, eq=False, repr=False)
class Exploration:
    """`trials` are the simulated tilings, fastest first.

    `default` is the author's own choice, whatever was pinned, or None if that cannot run.
    `rejected` tilings were faster than the best, but failed their checks. `legal` counts the
    tilings that fit, and `ruled_out` the others, by reason. `outranked` counts the legal ones that
    a lower bound showed to be slower than the best.
    """

    trials: list[Trial]
    default: Trial | None
    failures: list[Failure]
    rejected: list[Failure]
    legal: int
    ruled_out: dict[str, int]
    _name: str
    _soc: Soc
    _resumed: int
    _verdict: Verdict = NOT_COMPARED
    _inputs: dict[str, TensorSpec] = field(default_factory=dict)
    outranked: int = 0

    @property
    def best(self) -> Trial:
        return self.trials[0]

    @property
    def _tried(self) -> int:
        return len(self.trials) + len(self.failures) + len(self.rejected) + self.outranked

    @property
    def _is_compared(self) -> bool:
        """Whether the winner's values were checked."""
        return self._verdict.word != NOT_COMPARED.word

    def gain(self, trial: Trial) -> float | None:
        """How many times as fast as the default a trial is."""
        if self.default is None:
            return None
        return self.default.cycles / trial.cycles if trial.cycles else 1.0

    def is_tie(self, trial: Trial) -> bool:
        """Whether a trial is so close to the best that a chip may rank them either way."""
        return trial.cycles - self.best.cycles < max(1, self.best.cycles * TIE_MARGIN)

    def __repr__(self) -> str:
        where = f"{self._name} on {self._soc.name}"
        about = "an estimated " * self.best.is_estimate
        tiling = settings_text(self.best.tiling) or "no tiling"
        best = f"{about}{self.best.cycles} cycles with {tiling}"
        rejected = f"; {len(self.rejected)} faster REJECTED by the checks" * bool(self.rejected)
        checked = f"{self._verdict.text}{rejected}"
        return f"<Exploration of {where}: {best}, the best of {len(self.trials)}; {checked}>"
