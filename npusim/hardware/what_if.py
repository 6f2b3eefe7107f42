"""Times a launch's instructions again, with each resource in turn twice as fast."""

import math
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from npusim.hardware.chip import Chip
from npusim.hardware.residency import Residency
from npusim.hardware.unified_buffer import UnifiedBuffer
from npusim.isa import control
from npusim.isa.instruction import Instruction, Role
from npusim.isa.views import Buffer
from npusim.program.program import Program
from npusim.soc import Pipe, Soc
from npusim.trace.analysis.bottleneck import LATENCY, LAUNCH, START_UP
from npusim.trace.analysis.limits import GM_BANDWIDTH, L2_BANDWIDTH
from npusim.trace.building import Times


class Start(NamedTuple):
    """A launch, and L2 as it found it: the arguments of a `Chip`."""

    program: Program
    resident: Residency
    warm: Collection[Buffer]
    l2_is_full: bool


def doubled_times(start: Start, is_cold: bool) -> Iterator[tuple[str, Times]]:
    """For each resource that a launch uses."""
    for resource in _resources(start.program):
        yield resource, Chip(_doubled(start.program, resource), *start[1:]).run(is_cold)


def _resource(work: Instruction) -> str:
    return work.transfer.path if work.transfer else work.pipe.value


def _resources(program: Program) -> list[str]:
    if not program.blocks:
        return []
    used = [program.instructions[number] for number in np.unique(program.instruction).tolist()]
    names = [LAUNCH, LATENCY, Pipe.S.value, *(_resource(each) for each in used if each.cycles)]
    if any(each.pipe is Pipe.V and each.startup_cycles for each in used):
        names.append(START_UP)
    if any(each.gm and each.transfer for each in used):
        names += [GM_BANDWIDTH, L2_BANDWIDTH] if program.soc.l2 else [GM_BANDWIDTH]
    return list(dict.fromkeys(names))


def _doubled(program: Program, resource: str) -> Program:
    unified_buffer = UnifiedBuffer(program.soc)
    instructions = [_quicker(each, resource, unified_buffer) for each in program.instructions]
    _renew_overlaps(program, instructions)
    return replace(program, soc=_quicker_chip(program.soc, resource), instructions=instructions)


def _quicker(original: Instruction, resource: str, unified_buffer: UnifiedBuffer) -> Instruction:
    """Times are whole cycles, so half of an odd one is rounded up."""
    each = copy(original)
    each.cycles, each.sweep = each.cycles + unified_buffer.conflict_cycles(each), None
    start_up = each.startup_cycles if each.pipe is Pipe.V else 0
    if resource == _resource(each):
        each.cycles -= (each.cycles - start_up) // 2
        each.miss_cycles -= each.miss_cycles // 2
    if resource == START_UP:
        each.cycles -= start_up // 2
        each.overlap_cycles -= each.overlap_cycles // 2 * (each.role is Role.WORK)
    if resource == Pipe.S:
        each.issue_cycles -= each.issue_cycles // 2
    if resource == LATENCY:
        each.latency_cycles -= each.latency_cycles // 2
    return each


def _renew_overlaps(program: Program, instructions: list[Instruction]) -> None:
    """The wait for a unit flag follows from the times of the work on both sides of it."""

    def first_work(rows: Sequence[int], pipe: Pipe) -> Instruction:
        stream = (instructions[program.instruction[row]] for row in rows)
        work: Instruction = next(x for x in stream if x.role is Role.WORK and x.pipe is pipe)
        return work

    numbers, rows = np.unique(program.instruction, return_index=True)
    for number, row in zip(numbers.tolist(), rows.tolist(), strict=True):
        if (wait := instructions[number]).overlap_cycles and wait.role is Role.WAIT:
            set_row = int(program.argument[row])
            work = first_work(range(row, len(program.instruction)), wait.pipe)
            other_pipe = instructions[program.instruction[set_row]].pipe
            before = first_work(range(set_row, -1, -1), other_pipe)
            instructions[number] = control.unit_flag(program.soc, wait.role, work, before)


def _quicker_chip(soc: Soc, resource: str) -> Soc:
    def scaled(chip: Soc, section: str, factor: float, *figures: str) -> Soc:
        old = getattr(chip, section)
        new = {name: getattr(old, name) * factor for name in figures}
        new |= {name: math.ceil(new[name]) for name in new if isinstance(getattr(old, name), int)}
        return structs.replace(chip, **{section: structs.replace(old, **new)})

    if resource == LAUNCH:
        soc = scaled(soc, "scalar", 0.5, "start_cycles", "cold_start_cycles")
        return scaled(soc, "launch", 0.5, "fixed_us", "per_core_us", "block_us", "cold_us")
    if resource == Pipe.S:
        return scaled(soc, "scalar", 0.5, "gm_access_cycles", "cache_hit_cycles")
    if resource == GM_BANDWIDTH:
        return scaled(soc, "gm", 2, "tb_per_s")
    if resource == L2_BANDWIDTH:
        soc = scaled(soc, "bursts", 0.5, "same_address_cycles", "same_address_cycles_per_core")
        return scaled(soc, "l2", 2, "tb_per_s")
    if resource == LATENCY:
        return scaled(soc, "gm", 0.5, "latency_cycles")
    return soc
