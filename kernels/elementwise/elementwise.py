"""A base class that makes an element-wise operator out of a few vector calls."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from npusim import Chooser, InputError, Job, Launch, TensorSpec

from .broadcasting import broadcast_shape, merge_axes
from .elementwise_kernel import elementwise, move
from .elementwise_plan import Plan, Stretch
from .elementwise_tiling import choose_tiling
from .elementwise_work import DType, Work

FLOATS = ("float16", "bfloat16", "float32")
FLOAT32 = np.dtype("float32")


class Elementwise:
    """Subclass it under `@npusim.operator`, and define `inputs`, `compute` and `reference`.

    `compute(core, y, *inputs, *scratch, **attrs)` gets flat tiles of one length, already
    broadcast, and fills `y` with vector calls. It must leave the inputs as they are, since later
    tiles may use them too. If the output is bool, `y` is a mask, as `core.compare` writes it.
    """

    inputs: Sequence[str]
    outputs: Sequence[str] = ("y",)
    dtypes: Sequence[str] | Mapping[str, Sequence[str]] = FLOATS
    tiling_names: Sequence[str] = (
        *("broadcast", "buffers", "out_buffers", "cores", "tile", "pad_banks", "bypass_l2"),
    )
    compute: Any = None
    scratch: Sequence[str] = ()
    """A dtype, or "mask", for each temporary that `compute` needs."""
    native: Sequence[str] = ()
    """If a chip has these instructions for the inputs' dtype, it is not widened to float32."""
    scalar_inputs: Sequence[str] = ()
    """The last inputs may hold one value each, which `compute` gets by name."""
    vector_cycles: float = 1
    """If `compute` cannot run without values, the default tiling takes it for so many calls."""

    def output_dtype(self, job: Job) -> object:
        return job.inputs[0].dtype

    def operand_dtype(self, job: Job) -> DType:
        """The dtype in which `compute` gets the inputs, and `y` if the output is like them."""
        dtype = job.inputs[0].dtype
        if self.native and all(job.soc.supports(name, dtype) for name in self.native):
            return dtype
        if self.native and dtype.kind in "biu":
            raise InputError(f"{job.soc.name} has no {' or '.join(self.native)} for {dtype}")
        return FLOAT32

    def only_moves(self, job: Job) -> bool:
        """Whether the output is a copy of the input, which then passes the vector unit by."""
        return False

    def infer(self, job: Job) -> Sequence[TensorSpec]:
        tensors = self._tensors(job)
        if self.outputs[0] in self.inputs:
            fix = 'rename the output, as in outputs = ("z",)'
            raise InputError(f"{self.outputs[0]!r} names both an input and the output; {fix}")
        if len({spec.dtype for spec in tensors}) > 1:
            names = " and ".join(str(spec.dtype) for spec in tensors)
            raise InputError(f"the inputs must have one dtype, not {names}; cast them first")
        for name, spec in zip(self.scalar_inputs, job.inputs[len(tensors) :], strict=True):
            if spec.size != 1:
                raise InputError(f"{name} must hold one value, but has the shape {spec.shape}")
        if not self.only_moves(job):
            dtype, operand = tensors[0].dtype, self.operand_dtype(job)
            if dtype != operand and not job.soc.cast_modes(dtype, operand):
                raise InputError(f"{job.soc.name} has no cast from {dtype} to {operand}")
        shape = broadcast_shape([spec.shape for spec in tensors])
        return [TensorSpec(shape, self.output_dtype(job))]

    def tiling(self, job: Job, choose: Chooser) -> None:
        choose_tiling(self._work(job), job.soc, choose)

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        work, gathers = self._work(job), tiling.get("broadcast") == "gather"
        slots = tiling["buffers"], tiling.get("out_buffers", 0)
        plan = Plan.of(work, tiling["tile"], gathers, *slots)
        params = {"plan": plan, "l2": not tiling.get("bypass_l2")}
        if self.only_moves(job):
            return Launch(move, tiling["cores"], params)
        if self.compute is None:
            raise InputError(f"operator {type(self).__name__} must define compute")
        tables = [
            plan.grid.offsets(shape, work.operand.itemsize)
            for shape in work.shapes
            if plan.stretch(shape) is Stretch.GATHER
        ]
        params["compute"] = partial(self.compute, **job.attrs)
        params["scalar_names"] = self.scalar_inputs
        params["pad_banks"] = tiling.get("pad_banks", False)
        return Launch(elementwise, tiling["cores"], params, tables)

    def _tensors(self, job: Job) -> Sequence[TensorSpec]:
        return job.inputs[: len(self.inputs) - len(self.scalar_inputs)]

    def _work(self, job: Job) -> Work:
        tensors, moves = self._tensors(job), self.only_moves(job)
        dtype, output = tensors[0].dtype, job.outputs[0].dtype
        operand = dtype if moves else self.operand_dtype(job)
        gives_mask = output == np.bool_ and not moves
        if output.itemsize == 1 and output != dtype:
            output = np.dtype("uint8")
        result = operand if output == dtype else output
        if gives_mask:
            direct = all(job.soc.supports(name, output) for name in ("duplicate", "select"))
            result = output if direct else np.dtype("float16")
        return Work(
            names=(*self.inputs[: len(tensors)], self.outputs[0]),
            shapes=merge_axes([spec.shape for spec in tensors]),
            input=dtype,
            operand=operand,
            result=result,
            output=output,
            gives_mask=gives_mask,
            scratch=tuple(self.scratch),
            vector_cycles=0 if moves else max(self.vector_cycles, 0.1),
            scalars=tuple(zip(self.scalar_inputs, job.inputs[len(tensors) :], strict=True)),
            compute=self.compute,
            attrs=job.attrs,
            cache=job.cache,
        )
