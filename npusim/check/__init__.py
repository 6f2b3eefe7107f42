"""Finds faults from happens-before order and exact byte ranges, whatever the timing."""

from collections.abc import Collection

from npusim.base.findings import Finding
from npusim.check.aliases import find_overwrites
from npusim.check.approximations import find_approximations
from npusim.check.inputs import find_written_inputs
from npusim.check.races import find_races
from npusim.check.scalar_cache import find_stale_lines
from npusim.program.program import Program

__all__ = ["examine", "find_races"]


def examine(program: Program, inputs: Collection[str]) -> tuple[list[Finding], list[Finding]]:
    """The findings and the warnings. `inputs` names the tensors that are only there to be read."""
    stale_lines, warnings = find_stale_lines(program)
    warnings.update(find_overwrites(program))
    warnings.update(find_written_inputs(program, inputs))
    warnings.update(find_approximations(program))
    return [*find_races(program), *stale_lines], list(warnings)
