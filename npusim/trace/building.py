"""Makes a trace from a program and its times."""

import linecache
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from npusim.base.dtypes import Array
from npusim.base.findings import Finding, short_path
from npusim.base.tensors import TensorSpec
from npusim.base.version import VERSION
from npusim.isa.fusing import fused_cycles
from npusim.isa.instruction import Instruction
from npusim.isa.views import Buffer
from npusim.program.program import Program
from npusim.soc import Soc
from npusim.trace import header
from npusim.trace.columns import Columns
from npusim.trace.trace import Trace


class Span(NamedTuple):
    """The times of a block, as in `header.Core`."""

    start_cycle: int
    end_cycle: int
    setup_cycles: int
    cold_cycles: int


class Times(NamedTuple):
    """What the timing model adds.

    `extra_cycles` are what a row took beyond its instruction's own, for misses in the scalar cache.
    They are negative for a start-up that earlier work hid.
    """

    launch_cycles: int
    spans: list[Span]
    conflict_cycles: Mapping[Instruction, int]
    extra_cycles: Array
    issue: Array
    start: Array
    release: Array
    end: Array
    waited_for: Array
    held_by: Array
    hit_bytes: Array

    @property
    def cycles(self) -> int:
        return max((span.end_cycle for span in self.spans), default=0)


class Caption(NamedTuple):
    """What was run."""

    name: str
    tensors: Mapping[str, TensorSpec]
    attrs: Mapping[str, object]
    tiling: Mapping[str, object]


def build_trace(
    program: Program,
    times: Times,
    caption: Caption,
    cache: str,
    findings: Sequence[Finding],
    warnings: Sequence[Finding],
    estimate: header.Estimate | None = None,
) -> Trace:
    numbers = {buffer: number for number, buffer in enumerate(program.buffers)}
    files = {file for site in program.sites for file, _ in (site[:2], *site.callers)}
    paths = {file: short_path(file) for file in files}
    callers = [tuple(header.Site(paths[f], n) for f, n in site.callers) for site in program.sites]
    cores = [
        header.Core(block.kind, block.number, block.seat, block.rows.start, block.rows.stop, *span)
        for block, span in zip(program.blocks, times.spans, strict=True)
    ]
    operations, operation = _operations(program, times, numbers)
    tables = header.Header(
        format=header.format_for(estimate),
        npusim=VERSION,
        name=caption.name,
        tensors={name: str(spec) for name, spec in caption.tensors.items()},
        attrs=_plain(caption.attrs),
        tiling=_plain(caption.tiling),
        cache=cache,
        chip=_chip(program.soc),
        cycles=times.cycles,
        launch_cycles=times.launch_cycles,
        cores=cores,
        buffers=[header.Buffer(b.name, b.memory, b.address, b.nbytes, b.slot) for b in numbers],
        operations=operations,
        sites=[header.Site(paths[site.file], site.line) for site in program.sites],
        sources={paths[file]: "".join(linecache.getlines(file)) for file in sorted(paths)},
        findings=list(findings),
        warnings=list(warnings),
        estimate=estimate,
        callers=callers if any(callers) else [],
    )
    has_address = np.array([each.gm is not None for each in program.instructions], np.bool_)
    core = np.arange(len(cores), dtype=np.int32).repeat([len(b.rows) for b in program.blocks])
    address = program.argument * has_address[program.instruction]
    columns = Columns(core, operation, program.site, address, *times[4:])
    return Trace(tables, columns, program.leases)


def _plain(values: Mapping[str, object]) -> dict[str, Any]:
    """As JSON will give them back. What JSON cannot hold is kept as short text."""

    def simple(value: object) -> object:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, list | tuple):
            return list(map(simple, value))
        fits = isinstance(value, int) or (isinstance(value, float) and np.isfinite(value))
        return value if fits or value is None else str(value)[:200]

    plain: dict[str, Any] = msgspec.to_builtins({name: simple(v) for name, v in values.items()})
    return plain


def _chip(soc: Soc) -> header.Chip:
    assumed_block_us = soc.launch.block_us if soc._if_assumed("launch.block_us") else 0
    return header.Chip(
        name=soc.name,
        caveat=soc.caveat,
        clock_mhz=soc.clock_mhz,
        vector_cores=soc.cores.vector,
        cube_cores=soc.cores.cube,
        coupled=soc.cores.coupled,
        capacity_bytes={name: memory.bytes for name, memory in soc.memories.items()},
        gm_bytes_per_cycle=soc.bytes_per_cycle(soc.gm.tb_per_s),
        l2_bytes_per_cycle=soc.bytes_per_cycle(soc.l2.tb_per_s) if soc.l2 else None,
        l2_bytes=soc.l2.bytes if soc.l2 else 0,
        path_bytes_per_cycle={name: path.bytes_per_cycle for name, path in soc.paths.items()},
        burst_align_bytes=soc.bursts.align_bytes,
        launch_cycles_per_core=soc.launch.per_core_us * soc.clock_mhz,
        assumed_block_cycles=round(assumed_block_us * soc.clock_mhz),
        gm_copy_overhead_bytes=soc.gm.copy_overhead_bytes,
    )


def _operations(
    program: Program, times: Times, buffers: Mapping[Buffer, int]
) -> tuple[list[header.Operation], Array]:
    """The table, and each row's place in it. Rows with extra cycles get entries of their own."""
    conflicts = times.conflict_cycles
    table = [
        _operation(program.soc, each, conflicts.get(each, 0), buffers)
        for each in program.instructions
    ]
    rows = np.flatnonzero(times.extra_cycles)
    keys = list(
        zip(program.instruction[rows].tolist(), times.extra_cycles[rows].tolist(), strict=True)
    )
    places = {key: place for place, key in enumerate(dict.fromkeys(keys), len(table))}
    for number, extra_cycles in places:
        plain = table[number]
        table.append(
            msgspec.structs.replace(
                plain,
                cycles=plain.cycles + extra_cycles,
                startup_cycles=plain.startup_cycles + min(0, extra_cycles),
            )
        )
    operation = program.instruction.copy()
    operation[rows] = list(map(places.get, keys))
    return table, operation


def _operation(
    soc: Soc, each: Instruction, conflict_cycles: int, buffers: Mapping[Buffer, int]
) -> header.Operation:
    return header.Operation(
        each.name,
        each.pipe,
        each.role,
        each.detail,
        each.count,
        each.issue_cycles,
        each.cycles + conflict_cycles,
        each.startup_cycles,
        conflict_cycles,
        each.flops,
        header.Transfer(*each.transfer) if each.transfer else None,
        tuple(
            header.Access(use.mode, buffers[use.buffer], use.address, *use.footprint)
            for use in each.accesses
        ),
        each.stand_in,
        each.assumed,
        fused_cycles(soc.vector.registers, each),
    )
