"""A bare kernel's launch as a problem: over its keyword parameters, or over its defines."""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from npusim.ascendc.compiled import CompiledKernel
from npusim.ascendc.entries import Wanted
from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec, Workspace, as_tensor, spec_of
from npusim.base.text import settings_text
from npusim.lang.kernel import Kernel
from npusim.ops.comparing import default_tolerance, mismatch, with_blame
from npusim.ops.launching import launch_on, with_cores_of_params
from npusim.ops.samples import STEERING_ELEMENTS
from npusim.ops.simulation import Launch, Run, block_count, rehearse_launch, tensor_names
from npusim.runtime.caching import Cache, modes_by_name
from npusim.runtime.card import Card
from npusim.runtime.checking import UNCHECKED, Checks
from npusim.runtime.executing import Launchable
from npusim.runtime.tensors import content_of
from npusim.search.problem import BadResultError, Problem, without_notes
from npusim.search.records import NOT_COMPARED, Tiling, Verdict, is_setting
from npusim.search.sources import Code
from npusim.search.space import Space, fitting_bytes, grid, settings_of
from npusim.soc import Soc

CORES = "cores"


@dataclass(frozen=True)
class _KernelProblem(Problem):
    arguments: Sequence[Any]
    chip: Soc
    cache: Cache

    @abstractmethod
    def _launch(self, tiling: Tiling) -> Launch: ...

    @abstractmethod
    def _names(self, tiling: Tiling) -> list[str]:
        """Of the arguments."""

    @property
    def soc(self) -> Soc:
        return self.chip

    @property
    def tensor_bytes(self) -> int:
        return sum(getattr(each, "nbytes", 0) for each in self.arguments)

    def _can_do_without(self, argument: object) -> bool:
        """An array that is given twice is one tensor, which two specs would not be."""
        is_large = isinstance(argument, np.ndarray) and argument.size > STEERING_ELEMENTS
        return is_large and sum(each is argument for each in self.arguments) == 1

    @property
    def can_add_values(self) -> bool:
        return any(map(self._can_do_without, self.arguments))

    def for_trials(self, with_values: bool) -> Self:
        arguments = [
            spec_of(each) if not with_values and self._can_do_without(each) else each
            for each in self.arguments
        ]
        return replace(self, arguments=arguments, chip=without_notes(self.chip))

    def run(self, tiling: Tiling, checks: Checks) -> Run:
        """Its outputs are all of the arguments, as the launch left them."""
        arguments = list(copy.deepcopy(self.arguments))
        plan = self._launch(tiling)
        done = launch_on(Card(self.chip), plan, arguments, self.cache, checks, keeps_outputs=False)
        return Run(arguments, done.trace)

    def judge(self, tiling: Tiling, checks: Checks, baseline: Tiling) -> Verdict:
        ours = self.run(tiling, checks)
        specs = (each for each in self.arguments if isinstance(each, TensorSpec))
        if not all(isinstance(each, Workspace) for each in specs):
            return NOT_COMPARED
        if tiling == baseline:
            return NOT_COMPARED._replace(text=f"{NOT_COMPARED.text}: it is the baseline itself")
        source = f"those with {settings_text(baseline) or 'the defaults'}"
        theirs = self.run(baseline, UNCHECKED).outputs
        for name, *pair in zip(self._names(tiling), ours.outputs, theirs, strict=True):
            if isinstance(pair[0], np.ndarray | bytearray):
                got, wanted = map(np.asarray, pair)
                if problem := mismatch(name, got, wanted, *default_tolerance(got.dtype), source):
                    raise BadResultError(
                        f"it or the baseline has a wrong result: {with_blame(problem, ours.trace)}"
                    )
        return Verdict("correct", f"outputs match {source}, as there is no reference")


@dataclass(frozen=True)
class PythonKernelProblem(_KernelProblem):
    kernel: Kernel
    cores: int | None
    params: Mapping[str, Any]
    claim_reserve: bool

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def module(self) -> str:
        return self.kernel.function.__module__

    def _launch(self, tiling: Tiling) -> Launch:
        plan = Launch(self.kernel, None, {**self.params, **tiling}, (), self.claim_reserve)
        plan = with_cores_of_params(plan)
        return replace(plan, cores=self.cores) if plan.cores is None else plan

    def _names(self, tiling: Tiling) -> list[str]:
        return tensor_names(self._launch(tiling), len(self.arguments))

    def space(self, listed: Mapping[str, Any] | None) -> Space:
        values = settings_of(listed)
        names = self._names({name: each[0] for name, each in values.items()})
        modes_by_name(self.cache, names, f"kernel {self.name}")
        declared = inspect.signature(self.kernel.function).parameters.values()
        usual: dict[str, Any] = {CORES: block_count(Launch(self.kernel, self.cores), self.chip)}
        usual |= {each.name: each.default for each in declared} | dict(self.params)
        fixed = {name: value for name, value in self.params.items() if is_setting(value)}
        default = fixed | {name: usual[name] for name in values if is_setting(usual.get(name))}
        has_default = all(usual.get(name) is not inspect.Parameter.empty for name in values)

        def buffer_bytes(tiling: Tiling) -> int:
            return fitting_bytes(
                lambda: rehearse_launch(self._launch(tiling), self.arguments, self.chip)
            )

        space = grid(self.name, values, default, buffer_bytes)
        return space if has_default else replace(space, default=None)


@dataclass(frozen=True)
class CompiledKernelProblem(_KernelProblem):
    code: Code
    entry: Wanted | None
    cores: int | None

    @property
    def name(self) -> str:
        return str(self.entry or self.code.name)

    def _launch(self, tiling: Tiling) -> Launch:
        defines = dict(tiling)
        cores: Any = defines.pop(CORES, self.cores)
        return Launch(
            cast(Launchable, CompiledKernel(self.code.sources(defines), self.entry)), cores
        )

    def _names(self, tiling: Tiling) -> list[str]:
        kernel = cast(CompiledKernel, self._launch(tiling).kernel)
        return [name for name, _ in kernel._built(self.chip.architecture)[1].parameters]

    def space(self, listed: Mapping[str, Any] | None) -> Space:
        values = settings_of(listed)
        cores = {CORES: self.cores} if self.cores and CORES in values else {}
        return grid(self.name, values, {**self.code.defines, **cores})


def _argument(kernel: object, given: Any, name: str) -> Any:
    """Any kind of tensor becomes an array or a spec. C++ takes numbers and structs too."""
    if isinstance(given, np.ndarray | np.void) and given.dtype.names:
        given = given.tobytes()
    elif isinstance(given, memoryview):
        given = np.asarray(given) if isinstance(kernel, Kernel) else bytes(given)
    is_tensor = isinstance(kernel, Kernel) or getattr(given, "ndim", 0) > 0
    return as_tensor(content_of(given), name) if is_tensor else given


def kernel_problem(
    kernel: object,
    tensors: Any,
    space: Mapping[str, Any] | None,
    soc: Soc,
    cores: int | None,
    params: Mapping[str, Any] | None,
    cache: Cache,
    claim_reserve: bool,
) -> Problem:
    """From the arguments of `explore`, which are those of `launch`."""
    if not isinstance(kernel, Kernel | CompiledKernel):
        raise InputError(f"{kernel!r} is not a kernel; decorate it with @npusim.kernel")
    if not isinstance(tensors, Sequence):
        raise InputError(f"tensors must be a list, not a {type(tensors).__name__}")
    if not isinstance(params or {}, Mapping):
        raise InputError(f"params must be a mapping by name, not a {type(params).__name__}")
    if not space:
        raise InputError('a bare kernel offers no tilings; list some: space={"tile": [128, 256]}')
    # By identity, since an array that is given twice stays one tensor.
    made = {id(each): _argument(kernel, each, f"tensor {at}") for at, each in enumerate(tensors)}
    arguments = [made[id(each)] for each in tensors]
    if isinstance(kernel, Kernel):
        return PythonKernelProblem(
            arguments, soc, cache, kernel, cores, dict(params or {}), claim_reserve
        )
    if params:
        raise InputError("a compiled kernel takes no params; give compile() defines")
    cores = kernel._cores if cores is None else cores
    macros = {name: each for name, each in settings_of(space).items() if name != CORES}
    code = Code.of(kernel._sources, macros, soc.architecture)
    return CompiledKernelProblem(arguments, soc, cache, code, kernel._entry, cores)
