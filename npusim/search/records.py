"""What a search finds."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from npusim.base.text import settings_text
from npusim.hardware.accuracy import TIE_MARGIN
from npusim.ops.job import Job
from npusim.ops.running import has_values

Setting: TypeAlias = bool | int | str
Tiling: TypeAlias = dict[str, Setting]
TilingKey: TypeAlias = frozenset[tuple[str, Setting]]
_Whole = Annotated[int, Meta(ge=0, lt=2**62)]


def key_of(tiling: Tiling) -> TilingKey:
    return frozenset(tiling.items())


class Trial(Struct, frozen=True):
    """A simulated tiling. `buffer_bytes` is what one core uses of each local memory.

    `limit_cycles` is the least time in which the chip could do this tiling's work, launch aside.
    """

    tiling: Tiling
    cycles: _Whole
    time_us: float
    cores: _Whole
    buffer_bytes: dict[str, _Whole]
    bottleneck: str
    limit_cycles: _Whole
    instructions: _Whole

    @property
    def total_buffer_bytes(self) -> int:
        return sum(self.buffer_bytes.values())


class Failure(Struct, frozen=True):
    """A tiling that did not run. With `retry`, the cause may lie outside the tiling."""

    tiling: Tiling
    reason: str
    retry: bool = False


Outcome: TypeAlias = Trial | Failure


@dataclass(frozen=True, eq=False, repr=False)
class Exploration:
    """`trials` are the simulated tilings, fastest first.

    `default` is the operator's own choice, whatever was pinned, or None if that cannot run.
    `rejected` tilings were faster than the best, but failed their checks. `legal` counts the
    tilings that fit, and `ruled_out` the others, by reason.
    """

    trials: list[Trial]
    default: Trial | None
    failures: list[Failure]
    rejected: list[Failure]
    legal: int
    ruled_out: dict[str, int]
    _name: str
    _job: Job
    _resumed: int
    _held_to: str = "the reference"

    @property
    def best(self) -> Trial:
        return self.trials[0]

    @property
    def _tried(self) -> int:
        return len(self.trials) + len(self.failures) + len(self.rejected)

    @property
    def _is_compared(self) -> bool:
        """Whether the winner's values were checked."""
        return has_values(self._job)

    def gain(self, trial: Trial) -> float | None:
        """How many times as fast as the default a trial is."""
        if self.default is None:
            return None
        return self.default.cycles / trial.cycles if trial.cycles else 1.0

    def is_tie(self, trial: Trial) -> bool:
        """Whether a trial is so close to the best that a chip may rank them either way."""
        return trial.cycles - self.best.cycles < max(1, self.best.cycles * TIE_MARGIN)

    def __repr__(self) -> str:
        where = f"{self._name} on {self._job.soc.name}"
        best = f"{self.best.cycles} cycles with {settings_text(self.best.tiling) or 'no tiling'}"
        unchecked = "" if self._is_compared else "; values not compared"
        return f"<Exploration of {where}: {best}, the best of {len(self.trials)}{unchecked}>"
