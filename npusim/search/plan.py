"""The options of a search."""

import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from npusim.base.errors import InputError


@dataclass(frozen=True)
class Plan:
    """How to search. All fields but the last are the arguments of `explore`."""

    exhaustive: bool = False
    tiling: Mapping[str, Any] | None = None
    trials: int | None = None
    seconds: float | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    results: str | os.PathLike[str] | None = None
    auto_sync: bool = True
    drops_by_bound: bool = True

    def __post_init__(self) -> None:
        for name, least in (("trials", 1), ("workers", 1), ("seed", 0)):
            value = getattr(self, name)
            omitted = value is None and name != "seed"
            if not omitted and not (isinstance(value, numbers.Integral) and int(value) >= least):
                raise InputError(
                    f"{name} must be a whole number of at least {least}, not {value!r}"
                )
        if self.seconds is not None and not (
            isinstance(self.seconds, numbers.Real) and float(self.seconds) > 0
        ):
            raise InputError(f"seconds must be a number above 0, not {self.seconds!r}")
        if self.exhaustive and self.trials is not None:
            raise InputError("an exhaustive search takes no budget of trials; drop one of the two")
        if self.workers is not None and self.scheduler is not None:
            raise InputError("workers counts local processes, which a scheduler does not use")
