"""Runs a kernel once on every core, in program order, and collects the streams."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
from greenlet import greenlet

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, KernelError
from npusim.base.findings import Finding, Kind
from npusim.base.tensors import TensorSpec
from npusim.isa.instruction import Role
from npusim.isa.program import Block, Program
from npusim.isa.views import Buffer, ceil_div, dense, round_up
from npusim.lang.core import Core
from npusim.lang.global_memory import GlobalTensor
from npusim.lang.kernel import Kernel
from npusim.lang.meetings import Meetings
from npusim.lang.recorder import Recorder
from npusim.lang.stream import ROW_WIDTH, Stream
from npusim.lang.tensor import Tensor
from npusim.lang.undefined import undefined_results
from npusim.soc import CoreKind, Memory, Soc
from npusim.soc.terms import TENSOR_ALIGN_BYTES

REHEARSED_ROWS = 4


@dataclass(frozen=True)
class Execution:
    program: Program
    tensors: list[GlobalTensor]
    findings: list[Finding]


def physical_cores(soc: Soc, kind: CoreKind) -> int:
    """How many blocks run at once. A block of a mixed kernel is a whole AI Core."""
    return soc.cores.vector if kind is CoreKind.VECTOR else soc.cores.cube


def _blocks(soc: Soc, kind: CoreKind, cores: int) -> list[Block]:
    seats = physical_cores(soc, kind)
    if kind is not CoreKind.MIX or soc.cores.coupled:
        return [Block(kind, number, number % seats) for number in range(cores)]
    ratio = ceil_div(soc.cores.vector, soc.cores.cube)
    return _blocks(soc, CoreKind.CUBE, cores) + [
        Block(CoreKind.VECTOR, number, seats + number % soc.cores.vector)
        for number in range(cores * ratio)
    ]


def _place(
    recorder: Recorder, names: Sequence[str], given: Sequence[Array | TensorSpec]
) -> dict[Buffer, GlobalTensor]:
    tensors, address, soc = {}, 0, recorder.soc
    for name, tensor in zip(names, given, strict=True):
        buffer = recorder.buffer(name, Memory.GM, address, tensor.nbytes)
        tensors[buffer] = GlobalTensor(buffer, tensor, recorder.tracks_undefined)
        address += round_up(max(tensor.nbytes, 1), TENSOR_ALIGN_BYTES)
    if address > soc.gm.bytes:
        raise InputError(f"the tensors take {address:,} B, but {soc.name} has {soc.gm.bytes:,} B")
    return tensors


def _views(tensors: Mapping[Buffer, GlobalTensor]) -> list[Tensor]:
    return [
        Tensor(buffer, buffer.address, dense(tensor.spec.shape, tensor.spec.dtype))
        for buffer, tensor in tensors.items()
    ]


def execute(
    kernel: Kernel,
    given: Sequence[Array | TensorSpec],
    params: Mapping[str, object],
    recorder: Recorder,
    cores: int,
    names: Sequence[str] = (),
    progress: Callable[[float], None] = lambda _: None,
) -> Execution:
    """Tensors are named by `names`, as far as those go, and then as the kernel names them."""
    names = [*names, *kernel._tensor_names(len(given), params)[len(names) :]]
    tensors = _place(recorder, names, given)
    views = _views(tensors)
    blocks = _blocks(recorder.soc, kernel.kind, cores)
    counts = Counter(block.kind for block in blocks)
    meetings = Meetings(recorder, blocks)
    streams: dict[Block, Stream] = {}

    def run_block(block: Block) -> None:
        streams[block] = Stream(recorder, block, tensors)
        core = Core(streams[block], counts[block.kind], meetings)
        try:
            with np.errstate(all="ignore"):
                kernel.function(core, *views, **params)
        except KernelError as error:
            error.findings[:] = [_on(finding, block) for finding in error.findings]
            error.args = tuple(error.findings)
            raise
        core._finish()
        progress(len(streams) / len(blocks))

    turns = _schedule(blocks, meetings, run_block, streams)
    meetings.finish()
    for tensor in tensors.values():
        for finding in undefined_results(tensor, recorder):
            site = kernel._site()
            if site and not finding.locations:
                finding = msgspec.structs.replace(finding, locations=(site.located("the kernel"),))
            recorder.report(finding)
    program = _link(recorder, [streams[block] for block in blocks], meetings, turns, tensors)
    return Execution(program, list(tensors.values()), recorder.findings)


def rehearse(
    kernel: Kernel,
    given: Sequence[Array | TensorSpec],
    params: Mapping[str, object],
    recorder: Recorder,
    cores: int,
) -> None:
    """Starts one block of each kind, for long enough to lay out its buffers in `recorder`."""
    tensors = _place(recorder, kernel._tensor_names(len(given), params), given)
    blocks = _blocks(recorder.soc, kernel.kind, cores)
    for kind, count in Counter(block.kind for block in blocks).items():
        stream = Stream(recorder, next(each for each in blocks if each.kind is kind), tensors)
        core = Core(stream, count, Meetings(recorder, blocks))
        task = greenlet(partial(kernel.function, core, *_views(tensors), **params))
        recorder.rows_left = REHEARSED_ROWS
        try:
            with np.errstate(all="ignore"):
                task.switch()
        except KernelError as error:
            if error.findings[0].kind is not Kind.LIMIT:
                raise
        task.throw()  # It may be waiting for another block.


def no_execution(soc: Soc) -> Execution:
    recorder = Recorder(soc, claim_reserve=False, tracks_undefined=False)
    return Execution(_link(recorder, [], Meetings(recorder, []), [], {}), [], [])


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
            if not ready:
                raise meetings.deadlock(finished, [b for b in blocks if b not in streams])
            for seat in ready:
                block, task = seat[0]
                task.switch()
                turns.append((block, streams[block].rows))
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
    )
