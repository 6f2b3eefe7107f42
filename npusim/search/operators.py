"""An operator's job as a problem: its `tiling` method has the space, its reference the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec
from npusim.ops.comparing import with_blame
from npusim.ops.definition import Operator
from npusim.ops.job import Job
from npusim.ops.running import has_values, run_job, with_cache
from npusim.ops.samples import with_random_values, without_values
from npusim.ops.simulation import Run
from npusim.runtime.caching import Cache
from npusim.runtime.checking import UNCHECKED, Checks
from npusim.search.problem import BadResultError, Problem, without_notes
from npusim.search.records import NOT_COMPARED, Tiling, Verdict
from npusim.search.space import Space, list_space
from npusim.soc import Soc

MOST_INVENTED_BYTES = 64 << 20  # Keeps the winner's check to seconds.


@dataclass(frozen=True)
class OperatorProblem(Problem):
    """If it `invents_values`, shapes get the random values of `npusim run` where those help."""

    op: Operator
    job: Job
    invents_values: bool = False

    @classmethod
    def of(cls, op: Operator, job: Job, cache: Cache, seed: int, invents_values: bool) -> Self:
        job = with_cache(op, job, cache)
        if has_values(job):
            limits.check_value_bytes(_nbytes(job))
        if op._is_compiled:  # Any tiling can be forced on it, so its winner is always compared.
            job = with_random_values(op, job, seed)
        if not op._has_reference:  # Better to fail now than after the search.
            run_job(op, job, None, UNCHECKED)
        return cls(op, job, invents_values)

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def soc(self) -> Soc:
        return self.job.soc

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return dict(zip(self.op._definition.inputs, self.job.inputs, strict=True))

    @property
    def attrs(self) -> dict[str, Any]:
        return dict(self.job.attrs)

    @property
    def tensor_bytes(self) -> int:
        return _nbytes(self.job)

    @property
    def module(self) -> str:
        return "" if self.op._is_compiled else self.op._declaration.__module__

    @property
    def can_add_values(self) -> bool:
        pairs = zip(self.job.arrays, self.for_trials(False).job.arrays, strict=True)
        return self.invents_values or any(whole is not kept for whole, kept in pairs)

    def for_trials(self, with_values: bool) -> "OperatorProblem":
        job = self.job
        if not with_values:
            pairs = zip(self.inputs.items(), job.arrays, strict=True)
            given = {name: spec if array is None else array for (name, spec), array in pairs}
            kept = without_values(self.op, given).values()
            job = replace(job, arrays=[None if isinstance(k, TensorSpec) else k for k in kept])
        elif self.invents_values:
            try:
                job = with_random_values(self.op, job, seed=0)
            except InputError as error:
                raise InputError(f"{self.name} needs values to be timed, but {error}") from None
        return OperatorProblem(self.op, replace(job, soc=without_notes(job.soc)))

    def space(self, listed: Mapping[str, Any] | None) -> Space:
        return list_space(self.op, self.job, listed)

    def run(self, tiling: Tiling, checks: Checks) -> Run:
        return run_job(self.op, self.job, tiling, checks)

    def judge(self, tiling: Tiling, checks: Checks, baseline: Tiling) -> Verdict:
        op, job = self.op, self.job
        can_compare = hasattr(op._declaration, "compare") or callable(op._definition.reference)
        if self.invents_values and _nbytes(job) <= MOST_INVENTED_BYTES:
            job = with_random_values(op, job, seed=0)
        run = run_job(op, job, tiling, checks)
        if not (can_compare and has_values(job)):
            return NOT_COMPARED
        if mismatch := op._definition.compare(job, run.outputs):
            raise BadResultError(f"wrong result: {with_blame(mismatch, run.trace)}")
        source = "the reference" if op._has_reference else "those of the default tiling"
        return Verdict("correct", f"outputs match {source}")


def _nbytes(job: Job) -> int:
    return sum(spec.nbytes for spec in (*job.inputs, *job.outputs))
