"""Runs a bare kernel on the caller's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec, as_tensor
from npusim.isa.instruction import Mode
from npusim.lang.kernel import Kernel
from npusim.ops.simulation import Launch, Run, check_and_time, check_modes, execute_launch
from npusim.program.global_memory import GlobalTensor
from npusim.soc import SocLike, load_soc
from npusim.trace.building import Caption


def launch(
    kernel: Kernel,
    tensors: Sequence[Any],
    *,
    soc: SocLike,
    cores: int | None = None,
    params: Mapping[str, Any] | None = None,
    cache: str = "cold",
    check: str = "error",
    claim_reserve: bool = False,
) -> Run:
    """Runs a kernel, on all cores of its kind by default.

    Arrays that it writes are changed in place, and only if the run succeeds; `outputs` lists
    them. `claim_reserve` lets it use the part of UB that the vendor's libraries keep.

    Raises KernelError for a fault in the kernel, and InputError or ConfigError for bad arguments.
    """
    check_modes(cache, check)
    if not isinstance(tensors, Sequence):
        raise InputError(f"tensors must be a list, not a {type(tensors).__name__}")
    if not isinstance(params or {}, Mapping):
        raise InputError(f"params must be a mapping by name, not a {type(params).__name__}")
    given = [as_tensor(value, f"tensor {at}") for at, value in enumerate(tensors)]
    plan = Launch(kernel, cores, dict(params or {}), claim_reserve=claim_reserve)
    execution = execute_launch(plan, given, load_soc(soc), check)
    uses = filter(None, (each.gm for each in execution.program.instructions))
    written = {use.buffer for use in uses if use.mode is not Mode.READ}
    results = [
        (tensor, value)
        for tensor, value in zip(execution.tensors, tensors, strict=True)
        if tensor.buffer in written and not tensor.starts_undefined
    ]
    for tensor, value in results:
        _require_writable(tensor, value, execution.tensors)
    specs = {tensor.buffer.name: tensor.spec for tensor in execution.tensors}
    trace = check_and_time(execution, Caption(kernel.name, specs, {}, plan.params, cache), check)
    for tensor, _ in results:
        if tensor.known and not isinstance(tensor.given, TensorSpec):
            np.copyto(tensor.given, tensor.values())
    return Run([value if tensor.known else tensor.spec for tensor, value in results], trace)


def _require_writable(
    tensor: GlobalTensor, value: object, everyone: Sequence[GlobalTensor]
) -> None:
    array, name = tensor.given, tensor.buffer.name
    if isinstance(array, TensorSpec):
        return
    if not array.flags.writeable or isinstance(value, list | tuple | np.generic | int | float):
        raise InputError(f"the kernel writes {name!r}, which is read-only; pass a writable array")
    for other in everyone:
        is_array = other is not tensor and not isinstance(other.given, TensorSpec)
        if is_array and np.shares_memory(array, other.given):
            raise InputError(
                f"the kernel writes {name!r}, whose array overlaps that of {other.buffer.name!r}; "
                "each argument is its own tensor, so pass a copy, or pass the array once"
            )
