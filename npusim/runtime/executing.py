"""The first stage of a launch: runs the kernel on every core, whatever its front end."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import msgspec
from greenlet import greenlet

from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind
from npusim.check.stale import Twins, Watcher, stale_results
from npusim.check.undefined import undefined_results
from npusim.isa.views import Buffer
from npusim.program.execute import Body, run_blocks
from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.program import Block, Program, Site
from npusim.program.recorder import Recorder
from npusim.program.stream import Stream
from npusim.soc import CoreKind, Soc

if TYPE_CHECKING:
    from npusim.runtime.card import Card

REHEARSED_ROWS = 4

Progress: TypeAlias = Callable[[str, float | None], None]
"""Told the stage of a run, and the share of it that is done if that is known."""


def quiet(stage: str, share: float | None) -> None:
    """The progress of a library call goes nowhere."""


@runtime_checkable
class Launchable(Protocol):
    """A kernel, from any front end."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> CoreKind: ...

    @property
    def _one_vector(self) -> bool:
        """Whether a mixed kernel leaves all but one vector core of each AI Core idle."""

    def _tensor_names(self, count: int, params: Mapping[str, object]) -> list[str]:
        """Raises InputError if so many tensors and these params do not fit it."""

    def _bound(self, tensors: Mapping[Buffer, GlobalTensor], params: Mapping[str, object]) -> Body:
        """What fills each block's stream."""

    def _site(self) -> Site | None:
        """Where it is defined."""


@runtime_checkable
class Compiled(Protocol):
    """A kernel that takes numbers and structs among its tensors, and runs in another process."""

    def _called(
        self, arguments: Sequence[Any], card: "Card"
    ) -> AbstractContextManager[tuple[Launchable, list[Any]]]:
        """The kernel with all else bound, for one launch, and the arguments that are tensors."""


@dataclass(frozen=True)
class Execution:
    """`inputs` names the tensors that an operator's kernel is meant only to read."""

    program: Program
    tensors: list[GlobalTensor]
    findings: list[Finding]
    warnings: list[Finding]
    inputs: Sequence[str] = ()


def execute(
    body: Body,
    blocks: Sequence[Block],
    tensors: Mapping[Buffer, GlobalTensor],
    recorder: Recorder,
    site: Site | None = None,
    progress: Progress = quiet,
) -> Execution:
    """A finding with no line of its own cites `site`, where the kernel is defined."""
    twins = Twins()
    shadow = partial(Watcher, twins) if recorder.tracks_undefined else None
    program = run_blocks(body, blocks, tensors, recorder, shadow, partial(progress, "executing"))
    for warning in stale_results(twins, recorder):
        recorder.warn(warning)
    for tensor in tensors.values():
        tensor.known &= recorder.keeps_values or not tensor.written
        for finding in undefined_results(tensor, recorder):
            if site and not finding.locations:
                finding = msgspec.structs.replace(finding, locations=(site.located("the kernel"),))
            recorder.report(finding)
    return Execution(program, list(tensors.values()), recorder.findings, recorder.warnings)


def rehearse(
    body: Body, blocks: Sequence[Block], tensors: Mapping[Buffer, GlobalTensor], recorder: Recorder
) -> None:
    """Starts one block of each kind, for long enough to lay out its buffers in `recorder`."""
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
