"""The one way through: execute, check, time, trace."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import InputError, KernelError, suggest
from npusim.base.findings import Finding
from npusim.base.tensors import TensorSpec
from npusim.check import find_races
from npusim.hardware import replay
from npusim.lang.kernel import Kernel
from npusim.program.execute import physical_cores
from npusim.program.recorder import Recorder
from npusim.runtime.executing import Execution, execute
from npusim.soc import Soc
from npusim.trace.building import Caption, build_trace
from npusim.trace.trace import Trace

CACHE_MODES = ("cold", "warm")
CHECK_MODES = ("error", "warn", "off")

Progress: TypeAlias = Callable[[str, float | None], None]
"""Told the stage of a run, and the share of it that is done if that is known."""


def quiet(stage: str, share: float | None) -> None:
    """The progress of a library call goes nowhere."""


@dataclass(frozen=True)
class Launch:
    """How an operator starts its kernel.

    The kernel takes the inputs, the outputs and then `extras`: host tables and Workspaces.
    `params` are its keyword arguments. `cores` defaults to all.
    """

    kernel: Kernel
    cores: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    extras: Sequence[Array | TensorSpec] = ()
    claim_reserve: bool = False


@dataclass(frozen=True, eq=False)
class Run:
    """The result of a launch or an operator. Outputs without values are TensorSpecs."""

    outputs: list[Any]
    trace: Trace

    @property
    def cycles(self) -> int:
        return self.trace.cycles

    @property
    def time_us(self) -> float:
        return self.trace.time_us

    @property
    def findings(self) -> list[Finding]:
        return self.trace.findings

    @property
    def tiling(self) -> dict[str, Any]:
        """An operator's whole tiling, or a launch's params."""
        return self.trace.header.tiling

    def __repr__(self) -> str:
        header = self.trace.header
        return f"<Run of {header.name} on {header.chip.name}: {self.cycles} cycles>"


def check_modes(cache: str, check: str) -> None:
    for name, value, choices in (("cache", cache, CACHE_MODES), ("check", check, CHECK_MODES)):
        if value not in choices:
            raise InputError(f"{name} cannot be {value!r}; {suggest(value, choices)}")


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


def execute_launch(
    plan: Launch,
    tensors: Sequence[Array | TensorSpec],
    soc: Soc,
    check: str,
    names: Sequence[str] = (),
    progress: Progress = quiet,
) -> Execution:
    if not isinstance(plan.kernel, Kernel):
        raise InputError(f"{plan.kernel!r} is not a kernel; decorate it with @npusim.kernel")
    has_values = not tensors or any(type(each) is not TensorSpec for each in tensors)
    if all(type(each) is not TensorSpec for each in tensors):
        limits.check_value_bytes(sum(each.nbytes for each in tensors))
    recorder = Recorder(soc, plan.claim_reserve, tracks_undefined=has_values and check != "off")
    cores = block_count(plan, soc)
    return execute(
        plan.kernel,
        tensors,
        plan.params,
        recorder,
        cores,
        names,
        lambda x: progress("executing", x),
    )


def check_and_time(
    execution: Execution, caption: Caption, check: str, progress: Progress = quiet
) -> Trace:
    findings = execution.findings
    if check != "off":
        progress("checking", None)
        findings = find_races(execution.program) + findings
    if findings and check == "error":
        raise KernelError(*findings)
    progress("timing", None)
    times = replay(execution.program, warm=caption.cache == "warm")
    return build_trace(execution.program, times, caption, findings)
