"""A slow, plainly correct race analysis: a set for each byte range, and full reachability."""

from collections import defaultdict
from functools import cache
from itertools import combinations

from npusim.isa.instruction import Role


def events_before(program):
    """For each row, the set (as bits) of rows that are complete when it starts."""
    before_start, before_end, issued, order = {}, {}, {}, []
    next_rows = [block.rows.start for block in program.blocks]
    for position, stop in program.turns:
        order += [(position, row) for row in range(next_rows[position], stop)]
        next_rows[position] = stop
    earlier = defaultdict(list)
    is_manual = not program.auto_sync  # The tests use it on a 910B's vector cores only.
    for position, row in order:
        step = program.instructions[program.instruction[row]]
        same_pipe = [other for other, pipe in earlier[position] if pipe == step.pipe]
        known = issued.get(position, 0) | (before_start[same_pipe[-1]] if same_pipe else 0)
        if step.pipe == "S":
            known |= sum(1 << other for other in same_pipe)
        in_order = step.in_order and not (is_manual and step.pipe == "V")
        awaited = []
        if step.role is Role.WAIT:
            awaited = [program.argument[row]]
        elif step.role is Role.CROSS_WAIT:
            awaited = program.meetings[program.argument[row]]
        elif step.role is Role.DRAIN:
            awaited = [other for other, _ in earlier[position]]
        elif step.role is Role.BARRIER or (step.role is Role.WORK and in_order):
            awaited = same_pipe
        for other in awaited:
            known |= before_end[other]
        before_start[row] = known
        before_end[row] = known | 1 << row
        if step.role in (Role.SET, Role.CROSS_SET):
            for other in same_pipe:
                before_end[row] |= before_end[other]
        if step.role is Role.CROSS_SET:
            before_end[row] |= sum(1 << other for other, pipe in earlier[position] if pipe == "S")
        if step.pipe == "S" and not is_manual:
            issued[position] = known | 1 << row
        elif step.pipe == "S":  # Only what it waited for holds up later work.
            for other in awaited if step.role is not Role.WORK else ():
                issued[position] = issued.get(position, 0) | before_end[other]
        earlier[position].append((row, step.pipe))
    return before_start


@cache
def bytes_of(address, footprint):
    """One bit for each byte."""
    covered = (1 << footprint.burst_bytes) - 1
    for count, stride in footprint.loops:
        one = covered
        for step in range(count):
            covered |= one << step * stride
    return covered << address


def racing_rows(program):
    """Every pair of rows that touch one byte, unordered, unless both read or update alike."""
    uses = defaultdict(list)
    line_bytes = program.soc.scalar.cache_line_bytes
    for position, block in enumerate(program.blocks):
        for row in block.rows:
            step = program.instructions[program.instruction[row]]
            for use in step.accesses:
                outside = use.buffer.memory == "GM"
                address = int(program.argument[row]) if outside else use.address
                space = "GM" if outside else (position, use.buffer.memory)
                uses[space].append((row, use.update or use.mode, bytes_of(address, use.footprint)))
                if outside and step.name == "set":
                    line = (1 << line_bytes) - 1 << address - address % line_bytes
                    uses[space].append((row, "read", line))
    before = events_before(program)
    return {
        (a, b)
        for found in uses.values()
        for (a, a_mode, a_bytes), (b, b_mode, b_bytes) in combinations(found, 2)
        if a != b
        and (a_mode != b_mode or a_mode == "write")
        and not (before[a] >> b & 1 or before[b] >> a & 1)
        and a_bytes & b_bytes
    }
