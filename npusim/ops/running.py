"""Runs an operator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.tensors import TensorSpec, as_tensor
from npusim.ops.definition import Operator, output_names
from npusim.ops.job import Job
from npusim.ops.problems import Inputs, choose_tiling, make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.ops.simulation import (
    Launch,
    Progress,
    Run,
    check_and_time,
    check_modes,
    execute_launch,
    quiet,
)
from npusim.program.global_memory import Output
from npusim.runtime.executing import Execution, no_execution
from npusim.soc import SocLike, load_soc
from npusim.trace.building import Caption


def run(
    op: OpLike,
    inputs: Inputs,
    attrs: Mapping[str, Any] | None = None,
    *,
    soc: SocLike,
    tiling: Mapping[str, Any] | None = None,
    cache: str = "cold",
    check: str = "error",
    unregistered: bool = False,
    format: str | None = None,
) -> Run:
    """Runs an operator, given by name, by the path of its file, or as `@operator` returned it.

    `inputs` is a mapping by name or a sequence in order, and is never modified. If any input is a
    TensorSpec, the run gives timing alone. `tiling` overrides any of the default tiling's values.

    Raises InputError or ConfigError for bad arguments, and KernelError for a fault in the kernel.
    """
    operator = find_operator(op)
    job = make_job(operator, inputs, attrs, load_soc(soc), unregistered, format)
    return run_job(operator, job, tiling, cache, check)


def has_values(job: Job) -> bool:
    return all(array is not None for array in job.arrays)


def _names(op: Operator, job: Job) -> list[str]:
    return [*op._definition.inputs, *output_names(op._definition.outputs, len(job.outputs))]


def execute_job(
    op: Operator, job: Job, tiling: Mapping[str, Any], check: str, progress: Progress = quiet
) -> Execution:
    """The first stage of a run, for a whole tiling."""
    plan, tensors = plan_job(op, job, tiling)
    return execute_launch(plan, tensors, job.soc, check, _names(op, job), progress)


def plan_job(
    op: Operator, job: Job, tiling: Mapping[str, Any]
) -> tuple[Launch, list[Array | TensorSpec]]:
    """The launch for a whole tiling, and the tensors that its kernel takes."""
    plan = op._definition.launch(job, tiling)
    tensors: list[Array | TensorSpec] = [
        spec if array is None else array for spec, array in zip(job.inputs, job.arrays, strict=True)
    ]
    result = Output if has_values(job) else TensorSpec
    tensors += [result(spec.shape, spec.dtype) for spec in job.outputs]
    tensors += [as_tensor(extra, "a launch's extra") for extra in plan.extras]
    return plan, tensors


def run_job(
    op: Operator,
    job: Job,
    tiling: Mapping[str, Any] | None = None,
    cache: str = "cold",
    check: str = "error",
    progress: Progress = quiet,
) -> Run:
    check_modes(cache, check)
    if has_values(job):
        limits.check_value_bytes(sum(spec.nbytes for spec in (*job.inputs, *job.outputs)))
    outputs: Sequence[Array | TensorSpec] = job.outputs
    chosen = choose_tiling(op, job, tiling)._chosen
    if any(spec.size for spec in job.outputs):
        execution = execute_job(op, job, chosen, check, progress)
        if has_values(job):
            results = execution.tensors[len(job.inputs) :][: len(job.outputs)]
            outputs = [each.values() if each.known else each.spec for each in results]
    else:  # With nothing to compute, nothing is launched.
        execution = no_execution(job.soc)
        if has_values(job):
            outputs = [np.empty(spec.shape, spec.dtype) for spec in job.outputs]
    specs = dict(zip(_names(op, job), (*job.inputs, *job.outputs), strict=True))
    caption = Caption(op.name, specs, job.attrs, chosen, cache)
    return Run(list(outputs), check_and_time(execution, caption, check, progress))
