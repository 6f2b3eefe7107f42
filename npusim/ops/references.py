"""What a project's outputs are held to, since it brings no reference of its own."""

import copy
import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, suggest
from npusim.base.tensors import as_tensor
from npusim.ops.comparing import Mismatch, default_tolerance, mismatch
from npusim.ops.definition import Operator, output_names
from npusim.ops.job import Job
from npusim.ops.problems import make_job
from npusim.ops.registry import OpLike, find_operator
from npusim.ops.running import run_job
from npusim.projects.binding import Group, names_in
from npusim.runtime.checking import UNCHECKED

Reference: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Judge:
    """An expected output is an array, or its raw bytes.

    With no reference, outputs are held to those of the project's own tiling.
    """

    reference: Reference | None = None
    expected: Mapping[str, Array | bytes] = field(default_factory=dict)
    like: Operator | None = None
    rtol: float | None = None
    atol: float | None = None

    @property
    def has_reference(self) -> bool:
        return bool(self.reference or self.expected or self.like)

    def like_job(self, names: Sequence[str], job: Job) -> tuple[Job, list[int]]:
        """The same problem for the other operator, and where its inputs lie among the project's.

        Inputs pair by name, or else in order. An attribute there may be an input here.
        """
        assert self.like
        wanted, declared = self.like._definition.inputs, self.like._attributes
        given = [s if a is None else a for s, a in zip(job.inputs, job.arrays, strict=True)]
        tensors = [at for at, name in enumerate(names) if name not in declared]
        places = [names.index(name) for name in wanted] if {*wanted} <= {*names} else tensors
        attrs = {name: value for name, value in job.attrs.items() if name in declared}
        for name, array in zip(names, job.arrays, strict=True):
            if name in declared and array is not None:
                is_number = declared[name].type in (bool, int, float) and array.size == 1
                attrs[name] = array.item() if is_number else array
        try:
            other = make_job(self.like, [given[at] for at in places], attrs, job.soc, True)
        except InputError as error:
            raise InputError(f"cannot compare with {self.like.name}: {error}") from None
        return other, places

    def compare(
        self, op: Operator, inputs: Sequence[Group], job: Job, outputs: Mapping[str, Array]
    ) -> str | None:
        source = "the reference"
        if self.like:
            other, _ = self.like_job(names_in(inputs), job)
            if self.rtol is None and self.atol is None:
                found = self.like._definition.compare(other, list(outputs.values()))
                if isinstance(found, Mismatch):  # The other operator has its own names.
                    theirs = output_names(self.like._definition.outputs, len(outputs))
                    found.tensor = dict(zip(theirs, outputs, strict=False))[found.tensor]
                return found
            expected = _listed(self.like._definition.reference, other.arrays, other.attrs)
        elif self.reference:
            arrays = map(copy.copy, job.arrays)  # A reference may work in place.
            grouped = [[next(arrays) for _ in group.names] for group in inputs]
            arguments = [
                values if group.declared.is_list else next(iter(values), None)
                for group, values in zip(inputs, grouped, strict=True)
            ]
            while arguments and arguments[-1] is None:
                arguments.pop()
            expected = _listed(self.reference, arguments, job.attrs)
        elif self.expected:
            expected = [_typed(name, each, outputs) for name, each in self.expected.items()]
            outputs, source = {name: outputs[name] for name in self.expected}, "the expected"
        else:
            expected = run_job(op, job, None, UNCHECKED).outputs
            source = "the result of the project's own tiling"
        if len(expected) != len(outputs):
            return f"there are {len(outputs)} outputs, but the reference gives {len(expected)}"
        problems = (
            mismatch(name, got, wanted, *self._tolerance(got), source)
            for (name, got), wanted in zip(outputs.items(), expected, strict=True)
        )
        return next(filter(None, problems), None)

    def _tolerance(self, output: Array) -> tuple[float, float]:
        rtol, atol = default_tolerance(output.dtype)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


def _listed(function: Reference, arguments: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
    """A function is given those attributes that it names."""
    offered = f", and by name any of {', '.join(attrs)}" * bool(attrs)
    try:
        signature = inspect.signature(function)
    except ValueError:  # As for NumPy's ufuncs.
        attrs = {}
    else:
        if all(each.kind is not each.VAR_KEYWORD for each in signature.parameters.values()):
            attrs = {name: value for name, value in attrs.items() if name in signature.parameters}
        try:
            signature.bind(*arguments, **attrs)
        except TypeError as error:
            raise InputError(
                f"the reference cannot take the {len(arguments)} inputs{offered}: {error}"
            ) from None
    with np.errstate(all="ignore"):
        result = function(*arguments, **attrs)
    if result is None or isinstance(result, Mapping):
        found = "None" if result is None else "a mapping"
        raise InputError(f"the reference returns {found}; return an array, or a tuple of them")
    results = result if isinstance(result, list | tuple) else [result]
    return [as_tensor(each, "what the reference returns") for each in results]


def _typed(name: str, expected: Array | bytes, outputs: Mapping[str, Array]) -> Array:
    if name not in outputs:
        raise InputError(f"there is no output {name!r} to expect; {suggest(name, outputs)}")
    output = outputs[name]
    if not isinstance(expected, bytes):
        return expected
    if len(expected) != output.nbytes:
        raise InputError(
            f"{len(expected):,} bytes are expected of {name}, but with the shape {output.shape} "
            f"in {output.dtype} it has {output.nbytes:,}"
        )
    return np.frombuffer(expected, output.dtype).reshape(output.shape)


def judge_of(
    reference: Reference | None,
    expect: Mapping[str, Any] | None,
    like: OpLike | None,
    rtol: float | None,
    atol: float | None,
) -> Judge:
    """Raises InputError for a bad argument of `project`."""
    if sum(each is not None for each in (reference, expect or None, like)) > 1:
        raise InputError("give only one of reference, expect and like")
    if not (reference is None or callable(reference)):
        raise InputError(f"reference must be a function, not {reference!r}")
    if not isinstance(expect or {}, Mapping):
        raise InputError(f"expect must be a mapping by name, not a {type(expect).__name__}")
    for name, value in (("rtol", rtol), ("atol", atol)):
        if not (value is None or (isinstance(value, numbers.Real) and float(value) >= 0)):
            raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    expected: dict[str, Any] = {
        name: each if isinstance(each, bytes) else as_tensor(each, f"the expected {name}")
        for name, each in (expect or {}).items()
    }
    for name, each in expected.items():
        if not isinstance(each, bytes | np.ndarray):
            raise InputError(f"the expected {name} needs values, not just the shape {each}")
    return Judge(reference, expected, None if like is None else find_operator(like), rtol, atol)
