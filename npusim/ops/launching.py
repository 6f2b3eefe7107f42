"""Runs a bare kernel on the caller's tensors."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec
from npusim.isa.instruction import Mode
from npusim.lang.kernel import Kernel
from npusim.ops.simulation import Launch, Run, execute_launch, tensor_names
from npusim.runtime.caching import WARM, Cache, modes_by_name, simplest
from npusim.runtime.card import Card
from npusim.runtime.checking import Checks, Traps
from npusim.runtime.estimating import attempted
from npusim.runtime.executing import Compiled, Launchable
from npusim.runtime.origins import Lineage
from npusim.runtime.tensors import DeviceTensor, Given, as_given, result_of
from npusim.soc import SocLike, load_soc
from npusim.trace.building import Caption


def launch(
    kernel: Launchable | Compiled,
    tensors: Sequence[Any],
    *,
    soc: SocLike,
    cores: int | None = None,
    params: Mapping[str, Any] | None = None,
    cache: Cache = "cold",
    check: str = "error",
    auto_sync: bool = True,
    trap: Traps = None,
    claim_reserve: bool = False,
    estimate: bool = False,
) -> Run:
    """Runs a kernel, on all cores of its kind by default.

    Arrays that it writes are changed in place, and only if the run succeeds; `outputs` lists
    them. `trap`, `cache` and `estimate` are as for `run`, with the kernel's names for its tensors.
    `claim_reserve` lets it use the part of UB that the vendor's libraries keep. For a kernel from
    `compile`, `tensors` holds all of its arguments: numbers for scalars, and a mapping or bytes
    for a struct.

    Raises KernelError for a fault in the kernel, and InputError or ConfigError for bad arguments.
    """
    plan = Launch(cast(Launchable, kernel), cores, params or {}, claim_reserve=claim_reserve)
    checks = Checks(check, auto_sync, trap, estimate)
    return launch_on(Card(load_soc(soc)), plan, tensors, cache, checks, keeps_outputs=False)


def launch_on(
    card: Card,
    plan: Launch,
    tensors: Sequence[Any],
    cache: Cache,
    checks: Checks,
    keeps_outputs: bool = True,
) -> Run:
    """The outputs are tensors on the card if it `keeps_outputs`, and otherwise the caller's own."""
    if not isinstance(tensors, Sequence):
        raise InputError(f"tensors must be a list, not a {type(tensors).__name__}")
    if not isinstance(plan.params, Mapping):
        raise InputError(f"params must be a mapping by name, not a {type(plan.params).__name__}")
    if plan.cores is None:  # `compile` keeps those of a tiling.
        plan = replace(plan, cores=getattr(plan.kernel, "_cores", None))
    return attempted(lambda each: _launch(card, plan, tensors, cache, each, keeps_outputs), checks)


def _launch(
    card: Card,
    plan: Launch,
    tensors: Sequence[Any],
    cache: Cache,
    checks: Checks,
    keeps_outputs: bool,
) -> Run:
    if isinstance(plan.kernel, Compiled):
        with plan.kernel._called(tensors, card) as (kernel, pointed_at):
            plan = replace(plan, kernel=kernel, claim_reserve=True)
            return _launch(card, plan, pointed_at, cache, checks, keeps_outputs)
    plan = with_cores_of_params(plan)
    given = [as_given(value, f"tensor {at}", card) for at, value in enumerate(tensors)]
    names = tensor_names(plan, len(given))
    by_name = dict(zip(names, given, strict=True))
    modes = put_warm(card, by_name) | modes_by_name(cache, names, f"kernel {plan.kernel.name}")
    execution = execute_launch(plan, given, card, checks)
    uses = [each.gm for each in execution.program.instructions if each.gm]
    read = {use.buffer.name for use in uses if use.mode is Mode.READ}
    stored = {use.buffer for use in uses if use.mode is not Mode.READ}
    written = [
        at
        for at, tensor in enumerate(execution.tensors)
        if tensor.buffer in stored or tensor.written
    ]
    for at in written:
        _require_writable(names[at], tensors[at], by_name)

    specs = {tensor.buffer.name: tensor.spec for tensor in execution.tensors}
    inputs = [each.name for each in execution.program.inputs if each.name in read]
    caption = Caption(plan.kernel.name, specs, {}, plan.params)
    start = cache if isinstance(cache, str) else simplest(modes, inputs)
    trace = card.finish(execution, caption, checks, start)
    outputs = []
    for at in written:
        tensor, target, output = execution.tensors[at], given[at], tensors[at]
        if isinstance(target, DeviceTensor):
            target._take(tensor)
        elif tensor.starts_undefined:
            continue
        else:
            if tensor.known and not isinstance(target, TensorSpec):
                np.copyto(target, tensor.values())
            if keeps_outputs:
                output = DeviceTensor(card.keep(tensor.buffer.address, result_of(tensor)))
            elif not tensor.known:
                output = tensor.spec
        outputs += [output] * (not tensor.starts_undefined)
    return Run(outputs, trace, Lineage(execution))


def with_cores_of_params(plan: Launch) -> Launch:
    """A tiling names the cores among the params. A kernel that can take that name keeps it."""
    params = dict(plan.params)
    if "cores" not in params or not isinstance(plan.kernel, Kernel):
        return plan
    taken = inspect.signature(plan.kernel.function).parameters.values()
    if any(each.name == "cores" or each.kind is each.VAR_KEYWORD for each in taken):
        return plan
    cores = params.pop("cores")
    if plan.cores not in (None, cores):
        raise InputError(f"cores is {plan.cores!r}, but {cores!r} in params; give it once")
    return replace(plan, cores=cores, params=params)


def put_warm(card: Card, tensors: Mapping[str, object]) -> dict[str, str]:
    """For a card's first launch, a tensor that was put warm counts as named in `cache`."""
    return {
        name: WARM
        for name, tensor in tensors.items()
        if isinstance(tensor, DeviceTensor) and not card.launches and tensor._is_warm
    }


def _require_writable(name: str, value: object, everyone: Mapping[str, Given]) -> None:
    tensor = everyone[name]
    is_temporary = isinstance(value, list | tuple | np.generic | int | float)
    if isinstance(tensor, np.ndarray) and (is_temporary or not tensor.flags.writeable):
        raise InputError(f"the kernel writes {name!r}, which is read-only; pass a writable array")
    for other_name, other in everyone.items():
        if other_name != name and _overlap(tensor, other):
            raise InputError(
                f"the kernel writes {name!r}, whose array overlaps that of {other_name!r}; "
                "each argument is its own tensor, so pass a copy, or pass the array once"
            )


def _overlap(a: Given, b: Given) -> bool:
    if isinstance(a, DeviceTensor) and isinstance(b, DeviceTensor):
        return a._allocation is b._allocation
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)
