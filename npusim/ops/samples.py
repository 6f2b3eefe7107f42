"""Inputs for an operator from its example, or from shapes alone."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec, parse_spec, spec_of
from npusim.ops.definition import Operator
from npusim.ops.job import Job
from npusim.ops.problems import check_input_names
from npusim.ops.running import has_values

STEERING_ELEMENTS = 8192


def complete_inputs(
    op: Operator, given: Mapping[str, Array | TensorSpec], attrs: Mapping[str, object]
) -> tuple[dict[str, Array | TensorSpec], dict[str, object]]:
    """With no inputs, the example and its attributes; otherwise what the given ones imply."""
    definition = op._definition
    check_input_names(op, given)
    if definition.inputs and not given:
        if not definition.example:
            flags = " ".join(f"-i {name}=SHAPE:DTYPE" for name in definition.inputs)
            raise InputError(f"{op.name} has no example; give its inputs with {flags}")
        given = {name: parse_spec(text) for name, text in definition.example.items()}
        attrs = {**definition.example_attrs, **attrs}
    implied = definition.implied_inputs({name: spec_of(each) for name, each in given.items()})
    return {**implied, **given}, dict(attrs)


def without_values(
    op: Operator, inputs: Mapping[str, Array | TensorSpec]
) -> dict[str, Array | TensorSpec]:
    """For timing alone. Small inputs beside the largest keep their values, as they may steer."""
    others = [name for name in inputs if name not in op._steering]
    largest = max(others, key=lambda name: inputs[name].size, default=None)
    return {
        name: spec_of(each)
        if name == largest or (name in others and each.size > STEERING_ELEMENTS)
        else each
        for name, each in inputs.items()
    }


def with_random_values(op: Operator, job: Job, seed: int) -> Job:
    """The job with seeded values for every input that came as a shape."""
    if has_values(job):
        return job
    limits.check_value_bytes(sum(spec.nbytes for spec in (*job.inputs, *job.outputs)))
    arrays = op._definition.random_inputs(job, np.random.default_rng(seed))
    if list(map(spec_of, arrays)) != list(job.inputs):
        raise InputError(f"random_inputs of {op.name} must return arrays like {list(job.inputs)}")
    return replace(job, arrays=list(arrays))
