"""What a search needs of the thing that it tries: an operator, a bare kernel or a program."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec

from npusim.base.errors import NpuSimError
from npusim.base.tensors import TensorSpec
from npusim.ops.simulation import Run
from npusim.runtime.checking import Checks
from npusim.search.records import Tiling, Verdict
from npusim.search.space import Space
from npusim.soc import Soc


class BadResultError(NpuSimError):
    """A tiling ran to its end, but did not do its work."""


def without_notes(soc: Soc) -> Soc:
    """Where a chip's figures come from does not affect time."""
    return msgspec.structs.replace(soc, origins={})


class Problem(ABC):
    """All that a trial depends on, besides its tiling. It is pickled for workers, and digested."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def soc(self) -> Soc: ...

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return {}

    @property
    def attrs(self) -> dict[str, Any]:
        return {}

    @property
    def tensor_bytes(self) -> int:
        """0 if it is not known."""
        return 0

    @property
    def module(self) -> str:
        """Where its author's Python is defined. It has none if it is C++."""
        return ""

    @property
    def can_add_values(self) -> bool:
        """Whether `for_trials` can give more values than it does for timing alone."""
        return False

    @abstractmethod
    def for_trials(self, with_values: bool) -> "Problem":
        """Without what does not affect time. Large tensors' values count as that, unless asked."""

    @abstractmethod
    def space(self, listed: Mapping[str, Any] | None) -> Space:
        """`listed` gives a value, or several, for each parameter that the user names."""

    @abstractmethod
    def run(self, tiling: Tiling, checks: Checks) -> Run:
        """Changes none of the caller's arrays."""

    @abstractmethod
    def judge(self, tiling: Tiling, checks: Checks, baseline: Tiling) -> Verdict:
        """Runs a winner. Raises KernelError or BadResultError if it must not be shipped.

        `baseline` is a tiling that ran, for a problem that has nothing better to compare with.
        """
