"""The first stage of a launch: places the tensors, and runs the kernel on every core."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from greenlet import greenlet

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, KernelError
from npusim.base.findings import Finding, Kind
from npusim.base.tensors import TensorSpec
from npusim.check.undefined import Shadow, undefined_results
from npusim.isa.views import Buffer, round_up
from npusim.lang.kernel import Kernel
from npusim.program.execute import blocks_of, run_blocks
from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.program import Program
from npusim.program.recorder import Recorder
from npusim.program.stream import Stream
from npusim.soc import Memory, Soc
from npusim.soc.terms import TENSOR_ALIGN_BYTES

REHEARSED_ROWS = 4


@dataclass(frozen=True)
class Execution:
    program: Program
    tensors: list[GlobalTensor]
    findings: list[Finding]
    warnings: list[Finding]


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
    blocks = blocks_of(recorder.soc, kernel.kind, cores)
    shadow = Shadow if recorder.tracks_undefined else None
    program = run_blocks(
        kernel._bound(tensors, params), blocks, tensors, recorder, shadow, progress
    )
    for tensor in tensors.values():
        for finding in undefined_results(tensor, recorder):
            site = kernel._site()
            if site and not finding.locations:
                finding = msgspec.structs.replace(finding, locations=(site.located("the kernel"),))
            recorder.report(finding)
    return Execution(program, list(tensors.values()), recorder.findings, recorder.warnings)


def rehearse(
    kernel: Kernel,
    given: Sequence[Array | TensorSpec],
    params: Mapping[str, object],
    recorder: Recorder,
    cores: int,
) -> None:
    """Starts one block of each kind, for long enough to lay out its buffers in `recorder`."""
    tensors = _place(recorder, kernel._tensor_names(len(given), params), given)
    blocks, body = blocks_of(recorder.soc, kernel.kind, cores), kernel._bound(tensors, params)
    for kind, count in Counter(block.kind for block in blocks).items():
        stream = Stream(recorder, next(each for each in blocks if each.kind is kind), tensors)
        task = greenlet(partial(body, stream, Meetings(recorder, blocks), count))
        recorder.rows_left = REHEARSED_ROWS
        try:
            task.switch()
        except KernelError as error:
            if error.findings[0].kind is not Kind.LIMIT:
                raise
        task.throw()  # It may be waiting for another block.


def no_execution(soc: Soc) -> Execution:
    recorder = Recorder(soc, claim_reserve=False, tracks_undefined=False)
    return Execution(run_blocks(lambda *_: None, [], {}, recorder), [], [], [])
