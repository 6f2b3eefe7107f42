"""Warns of instructions that the chip only estimates, since the simulator computes them exactly."""

from collections.abc import Iterator

import numpy as np

from npusim.base.findings import Finding, Kind
from npusim.program.program import Program

# By element size: the relative tolerance that the vendor's manual says an estimate fails.
_FAILED_TOLERANCES = {2: "1e-3 in float16", 4: "1e-4 in float32"}
_EXACT_ROUTES = {"rsqrt": ("sqrt", "div"), "reciprocal": ("div",)}


def find_approximations(program: Program) -> Iterator[Finding]:
    soc = program.soc
    is_rough = np.array([each.name in soc.arithmetic.approximate for each in program.instructions])
    if not is_rough.any():
        return
    rows = np.flatnonzero(is_rough[program.instruction])
    uses = np.column_stack((program.site[rows], program.instruction[rows]))
    for (site, number), count in zip(*np.unique(uses, axis=0, return_counts=True), strict=True):
        instruction = program.instructions[number]
        message = f"{soc.name} only estimates {instruction.name}, where npusim computes it exactly"
        route = _EXACT_ROUTES.get(instruction.name, ())
        if route and (tolerance := _FAILED_TOLERANCES.get(instruction.accesses[0].itemsize)):
            message += f"; on the chip it fails a relative tolerance of {tolerance}"
        calls = map(str.title, route) if program.sites[site].is_cpp else route
        fix = f"if that matters, use {' and '.join(calls)}" if route else ""
        place = program.sites[site].located()
        yield Finding(Kind.APPROXIMATE, message, (place,), fix, int(count))
