"""The second stage of a launch: what the checks make of an execution."""

from collections.abc import Collection, Set
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from npusim.base.errors import InputError, KernelError, suggest
from npusim.base.findings import Finding
from npusim.check import examine
from npusim.program.recorder import Recorder
from npusim.program.sampling import Sampler
from npusim.program.trap import TESTS
from npusim.runtime.bounding import Bound
from npusim.runtime.executing import Execution
from npusim.soc import Soc

CHECK_MODES = ("error", "warn", "off")

Traps: TypeAlias = str | Collection[str] | None
"""The values that stop a kernel: "nan", "inf", "both", "nan,inf", or a list of those."""


def _trapped(trap: Traps) -> tuple[str, ...]:
    given = [] if trap is None else trap if isinstance(trap, list | tuple | Set) else [trap]
    words = {word.strip().lower() for each in given for word in str(each).split(",")}
    for word in sorted(words - {*TESTS, "both"}):
        raise InputError(f"trap cannot be {word!r}; {suggest(word, [*TESTS, 'both'])}")
    return tuple(value for value in TESTS if words & {value, "both"})


@dataclass(frozen=True)
class Checks:
    """The arguments of a launch that say how much is checked. Raises InputError for a bad one."""

    check: str = "error"
    auto_sync: bool = True
    trap: Traps = None
    estimate: bool = False
    # In a search, the first sample will do, and none is needed if it is bound to take longer.
    rival_cycles: float | None = None
    # One attempt at an estimate has either of these.
    sampler: Sampler | None = None
    why_exact: str = ""

    def __post_init__(self) -> None:
        if self.check not in CHECK_MODES:
            raise InputError(f"check cannot be {self.check!r}; {suggest(self.check, CHECK_MODES)}")
        for name, value in (("auto_sync", self.auto_sync), ("estimate", self.estimate)):
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {value!r}")
        _trapped(self.trap)

    def recorder(self, soc: Soc, has_values: bool, claim_reserve: bool = False) -> Recorder:
        has_values = has_values and not self.estimate
        if (traps := _trapped(self.trap)) and not has_values:
            raise InputError("a trap needs values, which a timing-only run does not compute")
        tracks_undefined = has_values and self.check != "off"
        recorder = Recorder(soc, claim_reserve, tracks_undefined, self.auto_sync, traps)
        recorder.sampler, recorder.keeps_values = self.sampler, not self.estimate
        if self.rival_cycles is not None:
            recorder.after_turn = Bound(self.rival_cycles).check
        return recorder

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
