"""Now `elementwise_cost.py`, which asks the model."""

from typing import Any

from npusim import Soc

from ..common import defaults
from ..elementwise.elementwise_work import Work

# A copy's own modules must come first, so this is found as the copy's siblings are.
from .elementwise_cost import plan_cycles  # type: ignore[import, unused-ignore]


class Chip(defaults.Chip):
    @classmethod
    def of(cls, soc: Soc) -> "Chip":
        return cls(soc)

    @property
    def cores(self) -> int:
        return self.soc.cores.vector

    @property
    def capacity_bytes(self) -> int:
        return self.soc.capacity_bytes()


def estimate_cycles(plan: Any, chip: Chip, cores: int) -> float:
    work = Work(*plan.work) if isinstance(plan.work, tuple) else plan.work
    return float(plan_cycles(plan._replace(work=work), chip, cores))


def memory_cycles(chip: Any, read_bytes: float, written_bytes: float, bypass: bool) -> float:
    """Only its ratio with and without `bypass` was used, so the bytes that leave L2 will do."""
    kept = chip.soc.capacity_bytes("L2") / (written_bytes + read_bytes * (not bypass))
    return read_bytes + written_bytes * max(0, 1 - kept)
