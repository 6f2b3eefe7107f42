"""Limits that turn a runaway job into a quick refusal. Each has an environment variable."""

import os
from dataclasses import dataclass

from npusim.base.errors import InputError


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, "").strip()
        try:
            return int(float(text)) if text else self.default
        except (ValueError, OverflowError):
            raise InputError(f"{self.variable} must be a number, not {text!r}") from None

    @property
    def advice(self) -> str:
        return f"the limit is {self.value:,}; {self.variable} changes it"


INSTRUCTIONS = Limit("NPUSIM_MAX_INSTRUCTIONS", 10_000_000)
SILENT_SECONDS = Limit("NPUSIM_MAX_SILENT_SECONDS", 20)
BLOCKS = Limit("NPUSIM_MAX_BLOCKS", 65_535)
TILINGS = Limit("NPUSIM_MAX_TILINGS", 20_000)
SWEEP_PROBLEMS = Limit("NPUSIM_MAX_SWEEP_PROBLEMS", 1000)
VALUE_BYTES = Limit("NPUSIM_MAX_VALUE_BYTES", 4 << 30)
TRACE_BYTES = Limit("NPUSIM_MAX_TRACE_BYTES", 2 << 30)
CHIP_CORES = Limit("NPUSIM_MAX_CHIP_CORES", 1024)
CHIP_BUFFER_BYTES = Limit("NPUSIM_MAX_CHIP_BUFFER_BYTES", 16 << 20)


def check_value_bytes(nbytes: int) -> None:
    if nbytes > VALUE_BYTES.value:
        raise InputError(
            f"the tensors take {nbytes:,} bytes, too many to compute their values "
            f"({VALUE_BYTES.advice}). For timing only, pass TensorSpecs or --timing-only"
        )
