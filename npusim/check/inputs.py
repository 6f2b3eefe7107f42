"""Warns of an operator's kernel that writes its own input."""

from collections.abc import Collection, Iterator

import numpy as np

from npusim.base.findings import Finding, Kind
from npusim.isa.instruction import Mode
from npusim.program.program import Program


def find_written_inputs(program: Program, names: Collection[str]) -> Iterator[Finding]:
    for number, instruction in enumerate(program.instructions):
        use = instruction.gm
        if not use or use.mode is Mode.READ or use.buffer.name not in names:
            continue
        sites = program.site[program.instruction == number]
        for site, count in zip(*np.unique(sites, return_counts=True), strict=True):
            yield Finding(
                Kind.INPUT_WRITTEN,
                f"the kernel writes its input {use.buffer.name!r}, which on a chip changes it "
                "for the caller too",
                (program.sites[site].located(),),
                "write to an output or to a Workspace",
                int(count),
                use.buffer.name,
            )
