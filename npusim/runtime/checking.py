"""The second stage of a launch: what the checks make of an execution."""

from dataclasses import dataclass

import numpy as np

from npusim.base.errors import InputError, KernelError, suggest
from npusim.base.findings import Finding
from npusim.check import examine
from npusim.program.recorder import Recorder
from npusim.runtime.executing import Execution
from npusim.soc import Soc

CHECK_MODES = ("error", "warn", "off")


@dataclass(frozen=True)
class Checks:
    """The arguments of a launch that say how it is checked. Raises InputError for a bad one."""

    check: str = "error"
    auto_sync: bool = True

    def __post_init__(self) -> None:
        if self.check not in CHECK_MODES:
            raise InputError(f"check cannot be {self.check!r}; {suggest(self.check, CHECK_MODES)}")
        if not isinstance(self.auto_sync, bool | np.bool_):
            raise InputError(f"auto_sync must be True or False, not {self.auto_sync!r}")

    def recorder(self, soc: Soc, has_values: bool, claim_reserve: bool = False) -> Recorder:
        return Recorder(soc, claim_reserve, has_values and self.check != "off", self.auto_sync)

    def examine(self, execution: Execution) -> tuple[list[Finding], list[Finding]]:
        """The faults and the warnings. Raises KernelError for faults, if they are to stop it."""
        if self.check == "off":
            return execution.findings, execution.warnings
        findings, warnings = examine(execution.program, execution.inputs)
        findings += execution.findings
        if findings and self.check == "error":
            raise KernelError(*findings)
        return findings, execution.warnings + warnings


STRICT = Checks()
UNCHECKED = Checks("off")
