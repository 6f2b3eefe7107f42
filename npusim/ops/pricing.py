"""Asks the model what a piece of a kernel costs."""

from collections.abc import Mapping
from typing import Any

from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec, Workspace
from npusim.hardware.cost import Cost, cost_of
from npusim.isa.views import round_up
from npusim.lang.kernel import Kernel
from npusim.program.execute import run_blocks
from npusim.program.global_memory import GlobalTensor
from npusim.program.meetings import Meetings
from npusim.program.program import Block
from npusim.program.recorder import Recorder
from npusim.program.stream import Stream
from npusim.soc import CoreKind, Memory, SocLike, load_soc
from npusim.soc.terms import TENSOR_ALIGN_BYTES


def price(
    kernel: Kernel,
    tensors: Mapping[str, TensorSpec],
    *,
    soc: SocLike,
    cores: int = 1,
    index: int = 0,
    params: Mapping[str, Any] | None = None,
) -> Cost:
    """What core `index` does in a launch on `cores`, at the model's prices. No other core runs.

    With as many cores as there are tiles, that is the cost of one tile. `tensors` are the
    kernel's, in order, under the names that the Cost will know them by.

    Raises KernelError if the core cannot run, as when its buffers do not fit.
    """
    if not isinstance(kernel, Kernel) or kernel.kind is CoreKind.MIX:
        raise InputError(f"price takes a vector or cube kernel from @npusim.kernel, not {kernel!r}")
    if not isinstance(tensors, Mapping) or not all(
        isinstance(spec, TensorSpec) for spec in tensors.values()
    ):
        raise InputError("tensors must be a mapping from names to TensorSpecs")
    if not 0 <= index < cores:
        raise InputError(f"a launch on {cores} cores has no core {index}")
    kernel._tensor_names(len(tensors), params or {})
    recorder = Recorder(load_soc(soc), claim_reserve=False, tracks_undefined=False)
    placed, address = {}, 0
    for name, spec in tensors.items():
        buffer = recorder.buffer(name, Memory.GM, address, spec.nbytes)
        placed[buffer] = GlobalTensor(buffer, TensorSpec(spec.shape, spec.dtype), False)
        address += round_up(max(spec.nbytes, 1), TENSOR_ALIGN_BYTES)
    body, block = kernel._bound(placed, params or {}), Block(kernel.kind, index, seat=0)

    def without_values(stream: Stream, meetings: Meetings, _: int) -> None:
        stream._unknown_blocks = ~0
        body(stream, meetings, cores)

    program = run_blocks(without_values, [block], placed, recorder)
    return cost_of(program, [name for name, spec in tensors.items() if isinstance(spec, Workspace)])
