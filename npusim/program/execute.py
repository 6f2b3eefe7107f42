"""Runs a kernel once on every core, in program order, and collects the streams."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count, groupby, takewhile
from typing import TypeAlias

import msgspec
import numpy as np
from greenlet import greenlet

from npusim.base.errors import KernelError
from npusim.base.findings import Finding
from npusim.isa.instruction import Role
from npusim.isa.views import Buffer
from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.program import Block, Program, ai_core_of
from npusim.program.recorder import Recorder
from npusim.program.stream import ROW_WIDTH, Follower, Stream
from npusim.soc import CoreKind, Soc

Body: TypeAlias = Callable[[Stream, Meetings, int], None]
"""What a front end provides: it fills one block's stream, given how many are of its kind."""


def physical_cores(soc: Soc, kind: CoreKind) -> int:
    """How many blocks run at once. A block of a mixed kernel is a whole AI Core."""
    return soc.cores.vector if kind is CoreKind.VECTOR else soc.cores.cube


def blocks_of(soc: Soc, kind: CoreKind, cores: int, one_vector: bool = False) -> list[Block]:
    """With `one_vector`, a mixed kernel uses only the first vector core of each AI Core."""
    seats = physical_cores(soc, kind)
    if kind is CoreKind.VECTOR:
        return [Block(kind, at, at % seats, ai_core_of(soc, at)) for at in range(cores)]
    if kind is CoreKind.CUBE or soc.cores.coupled:
        return [Block(kind, at, at % seats, at) for at in range(cores)]
    places = list(takewhile(lambda at: ai_core_of(soc, at) < cores, count()))
    if one_vector:
        places = [next(alike) for _, alike in groupby(places, partial(ai_core_of, soc))]
    return blocks_of(soc, CoreKind.CUBE, cores) + [
        Block(CoreKind.VECTOR, number, seats + at % soc.cores.vector, ai_core_of(soc, at))
        for number, at in enumerate(places)
    ]


def run_blocks(
    body: Body,
    blocks: Sequence[Block],
    tensors: Mapping[Buffer, GlobalTensor],
    recorder: Recorder,
    shadow: Callable[[int, str], Follower] | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Program:
    counts = Counter(block.kind for block in blocks)
    meetings = Meetings(recorder, blocks)
    streams: dict[Block, Stream] = {}
    has_peers = len(counts) > 1 and "UB_L1" in recorder.soc.paths

    def run_block(block: Block) -> None:
        stream = streams[block] = Stream(recorder, block, tensors, shadow, has_peers)
        try:
            with np.errstate(all="ignore"):
                body(stream, meetings, counts[block.kind])
        except KernelError as error:
            error.findings[:] = [_on(finding, block) for finding in error.findings]
            error.args = tuple(error.findings)
            raise
        stream.close()
        progress(len(streams) / len(blocks))

    turns = _schedule(blocks, meetings, run_block, streams)
    meetings.finish()
    return _link(recorder, [streams[block] for block in blocks], meetings, turns, tensors)


def _on(finding: Finding, block: Block) -> Finding:
    return finding if finding.cores else msgspec.structs.replace(finding, cores=(str(block),))


def _schedule(
    blocks: Sequence[Block],
    meetings: Meetings,
    run_block: Callable[[Block], None],
    streams: Mapping[Block, Stream],
) -> list[tuple[Block, int]]:
    """Runs each block until it ends or must wait for another. Returns who ran up to which row."""
    seats: dict[int, deque[tuple[Block, greenlet]]] = {}
    for block in blocks:
        seats.setdefault(block.seat, deque()).append((block, greenlet(partial(run_block, block))))
    turns: list[tuple[Block, int]] = []
    finished: list[Block] = []
    try:
        while len(finished) < len(blocks):
            ready = [
                seat for seat in seats.values() if seat and not meetings.is_blocked(seat[0][0])
            ]
            if not ready and not meetings.end_a_poll():
                raise meetings.deadlock(finished, [b for b in blocks if b not in streams])
            for seat in ready:
                block, task = seat[0]
                task.switch()
                turns.append((block, streams[block].rows))
                streams[block].recorder.after_turn(streams[block])
                if task.dead:
                    finished.append(seat.popleft()[0])
    finally:
        # The collector cannot free a suspended greenlet, nor the tensors that it holds.
        for seat in seats.values():
            if seat and seat[0][1]:
                seat[0][1].throw()
    return turns


def _link(
    recorder: Recorder,
    streams: Sequence[Stream],
    meetings: Meetings,
    turns: Sequence[tuple[Block, int]],
    tensors: Mapping[Buffer, GlobalTensor],
) -> Program:
    """Joins the streams, and renumbers their rows."""
    total = sum(stream.rows for stream in streams)
    instruction, site = np.empty(total, np.int32), np.empty(total, np.int32)
    argument = np.empty(total, np.int64)
    is_wait = np.array([each.role is Role.WAIT for each in recorder.instructions], np.bool_)
    blocks: dict[Block, Block] = {}
    leases, first = [np.zeros((0, 3), np.int64)], 0
    for stream in streams:
        rows = slice(first, first + stream.rows)
        table = np.frombuffer(stream.cells, np.int64).reshape(-1, ROW_WIDTH)
        instruction[rows], site[rows] = table[:, 0], table[:, 1]
        argument[rows] = table[:, 2] + first * is_wait[table[:, 0]]
        leases.append(
            np.frombuffer(stream.leases, np.int64).reshape(-1, 3) + np.array([0, first, first])
        )
        blocks[stream.block] = stream.block._replace(rows=range(rows.start, rows.stop))
        stream.cells = stream.cells[:0]
        first = rows.stop
    positions = {block: position for position, block in enumerate(blocks)}
    return Program(
        recorder.soc,
        recorder.instructions,
        recorder.sites,
        list(recorder.buffers),
        [buffer for buffer, tensor in tensors.items() if not tensor.starts_undefined],
        list(blocks.values()),
        instruction,
        site,
        argument,
        [[blocks[at.block].rows.start + at.row for at in held] for held in meetings.held],
        [(positions[block], blocks[block].rows.start + rows) for block, rows in turns],
        np.concatenate(leases),
        recorder.auto_sync,
    )
