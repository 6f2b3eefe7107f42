"""Turns what a caller passes into a valid job, or says why it is not one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from npusim.base.dtypes import Array, as_dtype, name_of
from npusim.base.errors import InputError, suggest
from npusim.base.tensors import TensorSpec, as_tensor, spec_of
from npusim.ops.attributes import resolve_attributes
from npusim.ops.definition import EVERY_CHIP, Operator, Signature, output_names
from npusim.ops.job import Chooser, Job
from npusim.soc import Soc

Inputs = Mapping[str, Any] | Sequence[Any]


def make_job(
    op: Operator,
    inputs: Inputs,
    attrs: Mapping[str, object] | None,
    soc: Soc,
    unregistered: bool = False,
    layout: str | None = None,
) -> Job:
    definition = op._definition
    given = [as_tensor(value, name) for name, value in inputs_by_name(op, inputs).items()]
    specs = [TensorSpec(spec.shape, spec.dtype) for spec in map(spec_of, given)]
    if not isinstance(attrs or {}, Mapping):
        raise InputError(f"attrs must be a mapping by name, not a {type(attrs).__name__}")
    values = resolve_attributes(op.name, op._attributes, attrs or {})
    _check_format(op, layout)
    _check_dtypes(op, soc, specs, (), unregistered)
    job = Job(soc, specs, values, [_frozen(each) for each in given], format=layout)
    try:
        outputs = list(definition.infer(job))
    except InputError as error:
        raise InputError(f"{op.name}: {error}") from None
    count = len(output_names(definition.outputs, len(outputs)))
    if len(outputs) != count or not all(isinstance(each, TensorSpec) for each in outputs):
        raise InputError(
            f"infer of {op.name} must return a list of {count} TensorSpec, not {outputs}"
        )
    _check_dtypes(op, soc, specs, outputs, unregistered)
    nbytes = sum(spec.nbytes for spec in (*specs, *outputs))
    if nbytes > soc.gm.bytes and any(spec.size for spec in outputs):
        raise InputError(f"the tensors take {nbytes:,} B, but {soc.name} has {soc.gm.bytes:,} B")
    return replace(job, outputs=outputs)


def _frozen(tensor: Array | TensorSpec) -> Array | None:
    """In native byte order, and safe from the operator's host code."""
    if isinstance(tensor, TensorSpec):
        return None
    array = tensor.astype(as_dtype(tensor.dtype), copy=False).view()
    array.flags.writeable = False
    return array


def check_input_names(op: Operator, names: Iterable[str]) -> None:
    for name in names:
        if name not in op._definition.inputs:
            hint = suggest(name, [*op._definition.inputs, *op._definition.optional_inputs])
            raise InputError(f"{op.name} has no input {name!r}; {hint}")


def inputs_by_name(op: Operator, inputs: Inputs) -> dict[str, Any]:
    names = op._definition.inputs
    takes = f"{op.name} takes the inputs {', '.join(names)}"
    if optional := op._definition.optional_inputs:
        takes += f" and perhaps {', '.join(optional)}"
    if isinstance(inputs, Mapping):
        check_input_names(op, inputs)
        if missing := [name for name in names if name not in inputs]:
            raise InputError(f"{takes}; {', '.join(missing)} must be given too")
        return {name: inputs[name] for name in names}
    if not isinstance(inputs, list | tuple):
        raise InputError(f"{takes}, in a list or a mapping, not a {type(inputs).__name__}")
    if len(inputs) != len(names):
        raise InputError(f"{takes}, but got {len(inputs)}")
    return dict(zip(names, inputs, strict=True))


def _check_format(op: Operator, layout: str | None) -> None:
    formats = op._definition.formats
    if layout is not None and str(layout).upper() not in (*map(str.upper, formats), "DEFAULT"):
        raise InputError(f"{op.name} has no format {layout!r}; {suggest(layout, formats)}")


def registered_signatures(op: Operator, soc: Soc) -> list[Signature]:
    """What an operator's registration allows on a chip, less the dtypes that the chip lacks."""
    signatures = op._signatures.get(soc.family, op._signatures.get(EVERY_CHIP, []))
    return [each for each in signatures if not {*each.inputs, *each.outputs} & {*soc.lacks_dtypes}]


def _check_dtypes(
    op: Operator,
    soc: Soc,
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    unregistered: bool,
) -> None:
    asked = Signature(*(tuple(name_of(spec.dtype) for spec in side) for side in (inputs, outputs)))
    for name in (*asked.inputs, *asked.outputs):
        if name in soc.lacks_dtypes:
            raise InputError(f"{op.name} cannot run in {name} on {soc.name}, which has no {name}")
    if unregistered:
        return
    signatures = registered_signatures(op, soc)
    escape = "to try it all the same, pass --unregistered (unregistered=True in Python)"
    if not signatures:
        families = ", ".join(op._signatures)
        raise InputError(f"{op.name} is registered on {families} only, not on {soc.name}; {escape}")
    for each in signatures:
        wanted = each.outputs * len(outputs) if len(each.outputs) == 1 else each.outputs
        is_like = each.inputs == asked.inputs[: len(each.inputs)]  # `infer` judges optional inputs.
        if is_like and (not outputs or wanted in ((), asked.outputs)):
            return
    listed = "; ".join(f"({each})" for each in signatures)
    raise InputError(f"{op.name} on {soc.name} takes {listed}; but not ({asked})")


def choose_tiling(op: Operator, job: Job, given: Mapping[str, object] | None) -> Chooser:
    """Completes a tiling. The result holds every value, and the options of every parameter."""
    if not isinstance(given or {}, Mapping):
        raise InputError(f"tiling must be a mapping by name, not a {type(given).__name__}")
    choose = Chooser(given or {})
    if any(spec.size for spec in job.outputs):
        op._definition.tiling(job, choose)
        if given and given.keys() - choose._chosen.keys():
            choose = _strategy_taking(op, job, given, choose) or choose
        _check_parameters(op, given or {}, choose._chosen)
    else:
        check_unused_tiling(op, job, given or {})
    return choose


def _strategy_taking(
    op: Operator, job: Job, given: Mapping[str, object], default: Chooser
) -> Chooser | None:
    """A parameter that only another strategy asks for implies that strategy."""
    for name, options in default._options.items():
        for word in options[1:] if name not in given and isinstance(options[0], str) else ():
            choose = Chooser({**given, name: word})
            with suppress(InputError):
                op._definition.tiling(job, choose)
                if given.keys() <= choose._chosen.keys():
                    return choose
    return None


def _check_parameters(op: Operator, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggest(name, known)
            raise InputError(f"{op.name} has no tiling parameter {name!r} here; {hint}")


def check_unused_tiling(op: Operator, job: Job, given: Mapping[str, object]) -> None:
    """Empty outputs need no tiling, but a misspelt name is a slip all the same.

    An operator is asked which names it would take if each empty axis had one element.
    """
    definition, choose = op._definition, Chooser(given)
    if given.keys() <= {*definition.tiling_names}:
        return
    inputs = [TensorSpec([size or 1 for size in spec.shape], spec.dtype) for spec in job.inputs]
    filled = replace(job, inputs=inputs, arrays=[None] * len(inputs))
    try:
        filled = replace(filled, outputs=definition.infer(filled))
        is_tiled = any(spec.size for spec in filled.outputs)
        if is_tiled:
            definition.tiling(filled, choose)
    except InputError:
        is_tiled = False
    if is_tiled or definition.tiling_names:
        _check_parameters(op, given, dict.fromkeys((*definition.tiling_names, *choose._chosen)))
