"""Runs an operator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.base import limits
from npusim.base.tensors import TensorSpec, as_tensor
from npusim.ops.definition import Operator, output_names
from npusim.ops.job import Job
from npusim.ops.problems import Inputs, choose_tiling, make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.ops.simulation import Launch, Run, execute_launch
from npusim.program.global_memory import Output
from npusim.runtime.caching import WARM, Cache, modes_by_name, simplest
from npusim.runtime.card import Card
from npusim.runtime.checking import STRICT, Checks, Traps
from npusim.runtime.estimating import attempted
from npusim.runtime.executing import Execution, Progress, no_execution, quiet
from npusim.runtime.origins import Lineage
from npusim.runtime.tensors import DeviceTensor, Given, result_of
from npusim.soc import SocLike, load_soc
from npusim.trace.building import Caption


def run(
    op: OpLike,
    inputs: Inputs,
    attrs: Mapping[str, Any] | None = None,
    *,
    soc: SocLike,
    tiling: Mapping[str, Any] | None = None,
    cache: Cache = "cold",
    check: str = "error",
    auto_sync: bool = True,
    trap: Traps = None,
    unregistered: bool = False,
    format: str | None = None,
    estimate: bool = False,
) -> Run:
    """Runs an operator, given by name, by the path of its file or folder, or as an object.

    `inputs` is a mapping by name or a sequence in order, and is never modified. If any input is a
    TensorSpec, the run gives timing alone. `tiling` overrides any of the default tiling's values.
    `cache` says which inputs start in L2: "cold" for none, "warm" for all, or {"x1": "warm"}.
    `trap` is "nan", "inf" or "both": the first instruction that makes one is then a fault.
    `estimate` gives the time alone, projected from a part of the run.

    Raises InputError or ConfigError for bad arguments, and KernelError for a fault in the kernel.
    """
    operator, inputs = find_operator(op)._taking(inputs)
    job = make_job(operator, inputs, attrs, load_soc(soc), unregistered, format)
    checks = Checks(check, auto_sync, trap, estimate)
    return run_job(operator, with_cache(operator, job, cache), tiling, checks)


def with_cache(op: Operator, job: Job, cache: Cache) -> Job:
    return replace(job, cache=modes_by_name(cache, op._definition.inputs, op.name))


def has_values(job: Job) -> bool:
    return all(array is not None for array in job.arrays)


def _names(op: Operator, job: Job) -> list[str]:
    return [*op._definition.inputs, *output_names(op._definition.outputs, len(job.outputs))]


def plan_job(op: Operator, job: Job, tiling: Mapping[str, Any]) -> tuple[Launch, list[Given]]:
    """The launch for a whole tiling, and the tensors that its kernel takes."""
    plan = op._definition.launch(job, tiling)
    tensors: list[Given] = [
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
    checks: Checks = STRICT,
    progress: Progress = quiet,
    card: Card | None = None,
) -> Run:
    """Runs on a card, by default a new one, and brings the outputs to the host."""
    done = run_on(card or Card(job.soc), op, job, {}, tiling, checks, progress)
    return replace(done, outputs=[each._allocation.content for each in done.outputs])


def run_on(
    card: Card,
    op: Operator,
    job: Job,
    kept: Mapping[str, DeviceTensor],
    tiling: Mapping[str, Any] | None,
    checks: Checks,
    progress: Progress = quiet,
) -> Run:
    """The inputs in `kept` are on the card already, and the outputs stay there.

    Inputs that `job.cache` leaves out are where the card has them, and the tiling is told so.
    """
    if has_values(job) and not checks.estimate:
        limits.check_value_bytes(sum(spec.nbytes for spec in (*job.inputs, *job.outputs)))
    cache = simplest(job.cache, op._definition.inputs)
    found = {name: WARM for name, tensor in kept.items() if tensor._is_warm}
    job, names = replace(job, cache={**found, **job.cache}), _names(op, job)
    whole = chosen = choose_tiling(op, job, tiling)._chosen
    # With nothing to compute, nothing is launched.
    if launches := any(spec.size for spec in job.outputs):
        whole = dict(op._definition._whole_tiling(job, chosen))
        plan, tensors = plan_job(op, job, chosen)
        for name, tensor in kept.items():
            tensors[names.index(name)] = tensor
    specs = dict(zip(names, (*job.inputs, *job.outputs), strict=True))
    caption, outputs = Caption(op.name, specs, job.attrs, whole), names[len(job.inputs) :]

    def attempt(checks: Checks) -> Run:
        if launches:
            execution = execute_launch(plan, tensors, card, checks, names, progress, outputs)
            execution = replace(execution, inputs=op._definition.inputs)
        else:
            execution = no_execution(job.soc)
        trace = card.finish(execution, caption, checks, cache, progress)
        return Run(_outputs(card, job, execution), trace, Lineage(execution))

    return attempted(attempt, checks)


def _outputs(card: Card, job: Job, execution: Execution) -> list[DeviceTensor]:
    outputs = []
    for at, spec in enumerate(job.outputs, len(job.inputs)):
        if execution.tensors:
            address, content = (
                execution.tensors[at].buffer.address,
                result_of(execution.tensors[at]),
            )
        else:
            address, content = card.allocate(0), np.empty(spec.shape, spec.dtype)
        outputs.append(DeviceTensor(card.keep(address, content if has_values(job) else spec)))
    return outputs
