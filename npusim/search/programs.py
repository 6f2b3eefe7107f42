"""A whole Ascend C program as a problem: its macros are searched, and its `main` is the judge."""

import io
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, Self

from npusim.ascendc.building import build_program
from npusim.ascendc.programs import run_program
from npusim.ops.simulation import Run
from npusim.runtime.checking import Checks
from npusim.search.problem import BadResultError, Problem, without_notes
from npusim.search.records import Tiling, Verdict
from npusim.search.sources import Code
from npusim.search.space import Space, grid, settings_of
from npusim.soc import Soc

_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class ProgramProblem(Problem):
    """Trials compute values, since host code may decide by them what to launch next."""

    code: Code
    arguments: Sequence[str]
    chip: Soc

    @property
    def name(self) -> str:
        return self.code.name

    @property
    def soc(self) -> Soc:
        return self.chip

    def for_trials(self, with_values: bool) -> Self:
        return replace(self, chip=without_notes(self.chip))

    def space(self, listed: Mapping[str, Any] | None) -> Space:
        return grid(self.name, settings_of(listed), dict(self.code.defines))

    def run(self, tiling: Tiling, checks: Checks) -> Run:
        """Its one output says how it ended if that was badly, and is None otherwise."""
        sources = self.code.sources(tiling)
        executable = build_program(sources, self.chip.architecture)
        with tempfile.TemporaryFile() as log, redirect_stdout(io.StringIO()):
            done = run_program(executable, self.arguments, str(sources), self.chip, checks, log=log)
            log.seek(max(0, log.seek(0, io.SEEK_END) - _SHOWN_CHARACTERS))
            last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        ending = f"exits with status {done.status}" + f", after {last_line!r}" * bool(last_line)
        if done.trace is None:
            raise BadResultError(f"the program launches no kernel, and {ending}")
        return Run([f"the program {ending}" if done.status else None], done.trace)

    def judge(self, tiling: Tiling, checks: Checks, baseline: Tiling) -> Verdict:
        (complaint,) = self.run(tiling, checks).outputs
        if complaint:
            raise BadResultError(complaint)
        return Verdict("passed", "the program exits with status 0")
