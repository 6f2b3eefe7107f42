"""What is launched, how it is executed on a card, and what comes of it."""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.findings import Finding
from npusim.base.tensors import TensorSpec
from npusim.program.execute import blocks_of, physical_cores
from npusim.program.program import Program
from npusim.program.recorder import Recorder
from npusim.runtime.card import Card
from npusim.runtime.checking import UNCHECKED, Checks
from npusim.runtime.executing import (
    Compiled,
    Execution,
    Launchable,
    Progress,
    execute,
    quiet,
    rehearse,
)
from npusim.runtime.origins import Lineage, Origin
from npusim.runtime.tensors import Given, content_of, place
from npusim.soc import Soc
from npusim.trace.header import Estimate
from npusim.trace.trace import Trace


@dataclass(frozen=True)
class Launch:
    """How an operator starts its kernel.

    The kernel takes the inputs, the outputs and then `extras`: host tables and Workspaces.
    `params` are its keyword arguments. `cores` defaults to all.
    """

    kernel: Launchable
    cores: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    extras: Sequence[Array | TensorSpec] = ()
    claim_reserve: bool = False


@dataclass(frozen=True, eq=False)
class Run:
    """The result of a launch or an operator.

    A Device's outputs stay on it. Otherwise they are arrays, or TensorSpecs if they have no values.
    """

    outputs: list[Any]
    trace: Trace
    _lineage: Lineage | None = None

    def origin(self, name: str, index: int | Sequence[int]) -> Origin:
        """The instructions that produced one element of a tensor, latest first.

        `index` is flat, or has a number for each axis. Raises InputError for a bad name or index,
        and for an element that no instruction stored.
        """
        if self.trace.header.is_projected:
            raise InputError("an estimate leaves out instructions, so it has no origins")
        if not self._lineage:
            raise InputError("a Run that has been pickled has no origins; run the kernel here")
        return self._lineage.origin(self.trace, name, index)

    @property
    def cycles(self) -> int:
        return self.trace.cycles

    @property
    def time_us(self) -> float:
        return self.trace.time_us

    @property
    def estimate(self) -> Estimate | None:
        """How much was simulated, and what was not checked, if an estimate was asked for."""
        return self.trace.header.estimate

    @property
    def findings(self) -> list[Finding]:
        return self.trace.findings

    @property
    def warnings(self) -> list[Finding]:
        """What is legal or usually harmless, but probably not meant. None of it stops a run."""
        return self.trace.warnings

    @property
    def tiling(self) -> dict[str, Any]:
        """An operator's whole tiling, or a launch's params."""
        return self.trace.header.tiling

    def __repr__(self) -> str:
        header = self.trace.header
        return f"<Run of {header.name} on {header.chip.name}: {self.trace._time}>"


def block_count(plan: Launch, soc: Soc) -> int:
    if plan.cores is None:
        return physical_cores(soc, plan.kernel.kind)
    try:
        cores = operator.index(plan.cores)
    except TypeError:
        cores = 0
    if cores < 1:
        raise InputError(f"cores must be a whole number of at least 1, not {plan.cores!r}")
    if cores > limits.BLOCKS.value:
        raise InputError(f"cores is {cores:,}; {limits.BLOCKS.advice}")
    return cores


def tensor_names(plan: Launch, count: int) -> list[str]:
    if not isinstance(plan.kernel, Launchable):
        fix = "decorate it with @npusim.kernel" if callable(plan.kernel) else "see npusim.compile"
        raise InputError(f"{plan.kernel!r} is not a kernel; {fix}")
    return plan.kernel._tensor_names(count, plan.params)


def execute_launch(
    plan: Launch,
    given: Sequence[Given],
    card: Card,
    checks: Checks,
    names: Sequence[str] = (),
    progress: Progress = quiet,
    outputs: Collection[str] = (),
) -> Execution:
    """Tensors are named by `names`, as far as those go, and then as the kernel names them.

    `outputs` names those that the kernel must write whole.
    """
    if isinstance(plan.kernel, Compiled):
        with plan.kernel._called(given, card) as (kernel, pointed_at):
            plan = replace(plan, kernel=kernel, claim_reserve=True)
            return execute_launch(plan, pointed_at, card, checks, names, progress)
    names = [*names, *tensor_names(plan, len(given))[len(names) :]]
    known = [type(content_of(each)) is not TensorSpec for each in given]
    if all(known) and not checks.estimate:
        limits.check_value_bytes(sum(each.nbytes for each in given))
    recorder = checks.recorder(card.soc, any(known) or not given, plan.claim_reserve)
    kernel, blocks = (
        plan.kernel,
        blocks_of(card.soc, plan.kernel.kind, block_count(plan, card.soc), plan.kernel._one_vector),
    )
    tensors = place(card, recorder, names, given)
    recorder.outputs = [each for each in tensors if each.name in outputs]
    body = kernel._bound(tensors, plan.params)
    return execute(body, blocks, tensors, recorder, kernel._site(), progress)


def unchecked_program(plan: Launch, given: Sequence[Given], soc: Soc) -> Program:
    return execute_launch(plan, given, Card(soc), UNCHECKED).program


def rehearse_launch(plan: Launch, given: Sequence[Given], soc: Soc) -> Recorder:
    """Runs a launch for long enough that the result knows its buffers."""
    if isinstance(plan.kernel, Compiled):
        with plan.kernel._called(given, Card(soc)) as (kernel, pointed_at):
            plan = replace(plan, kernel=kernel, claim_reserve=True)
            return rehearse_launch(plan, pointed_at, soc)
    recorder = UNCHECKED.recorder(soc, False, plan.claim_reserve)
    tensors = place(Card(soc), recorder, tensor_names(plan, len(given)), given)
    blocks = blocks_of(soc, plan.kernel.kind, block_count(plan, soc))
    rehearse(plan.kernel._bound(tensors, plan.params), blocks, tensors, recorder)
    return recorder
