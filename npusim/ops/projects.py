"""An operator project as an operator: its host code answers for the definition's methods."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import msgspec
import numpy as np

from npusim.ascendc.building import absolute_paths
from npusim.base.dtypes import Array
from npusim.base.errors import InputError, suggest
from npusim.base.files import PathLike, user_path
from npusim.base.tensors import TensorSpec, as_shape, spec_of
from npusim.base.text import parse_value, setting_text
from npusim.ops.attributes import REQUIRED, Attribute
from npusim.ops.definition import VARIADIC, Defaults, Operator, Signature, output_names
from npusim.ops.job import Chooser, Job
from npusim.ops.references import Judge, Reference, judge_of
from npusim.ops.registry import OpLike
from npusim.ops.running import run_job
from npusim.ops.simulation import Launch, Run
from npusim.projects import binding, definition
from npusim.projects.fields import Fields
from npusim.projects.inferring import Call, Wanted
from npusim.projects.layout import prototype_defaults
from npusim.projects.project import Project
from npusim.projects.tiling import (
    CORES,
    DEFINE,
    LAUNCH,
    PLATFORM,
    UB_BYTES,
    UNSET,
    Tiling,
    is_told,
    platform_of,
    whole_number,
)
from npusim.runtime.checking import UNCHECKED
from npusim.runtime.executing import Launchable

_TYPES: dict[str, Any] = {each.__name__: each for each in (bool, int, float, str)} | {
    str(each): each for each in (list[bool], list[int], list[float], list[list[int]])
}
# The shares of the chip that `explore` tries, unless the user names parameters.
_SHARES = {
    UB_BYTES: (3 / 4, 1 / 2, 1 / 3, 1 / 4, 1 / 6, 1 / 8, 1 / 16),
    CORES: (2 / 3, 1 / 2, 1 / 3, 1 / 6, 1 / 12),
}


def project(
    folder: PathLike,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[PathLike] = (),
    outputs: Mapping[str, Any] | None = None,
    reference: Reference | None = None,
    expect: Mapping[str, Any] | None = None,
    like: OpLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Operator:
    """The operator of a folder with op_host/ and op_kernel/, for `run` and `explore`.

    They take the folder itself too; this adds settings to it. `outputs` gives an output's
    TensorSpec or shape, or names the input whose shape it has. `explore` holds its winner to a
    `reference` function, to the arrays in `expect`, or to the reference of the operator `like`.

    Raises InputError for a bad argument, a folder that is no project, or a compile error.
    """
    path, wanted = user_path(folder), None
    if ":" in path.name and not os.path.isdir(path):  # noqa: PTH112 - Path's raises for a long name
        name, _, wanted = path.name.rpartition(":")
        path = path.parent / name
    built = Project(path.resolve(), wanted, defines, absolute_paths(include_dirs))
    if not isinstance(outputs or {}, Mapping):
        raise InputError(f"outputs must be a mapping by name, not a {type(outputs).__name__}")
    shapes = {
        name: each if isinstance(each, TensorSpec | str) else as_shape(each)
        for name, each in (outputs or {}).items()
    }
    return ProjectOperator(built, None, shapes, judge_of(reference, expect, like, rtol, atol))


class ProjectOperator(Operator):
    """`given` names the inputs of one call. With None, it has all that the project declares."""

    _is_compiled = True

    def __init__(
        self,
        built: Project,
        given: Collection[str] | None,
        outputs: Mapping[str, Wanted],
        judge: Judge | None = None,
    ) -> None:
        declared = built.definition
        if not declared.outputs:
            raise InputError(f"{declared.name} declares no output")
        self.name, self.__doc__ = declared.name, f"The operator project in {built.folder}"
        self._judge = judge or Judge()
        self._sources = self._arguments = built, given, outputs
        self._declaration = _Definition
        self._definition = methods = _Definition(self, built, given, outputs)
        self._has_reference = self._judge.has_reference
        self._steering = [n for each in methods.taken if each.declared.is_read for n in each.names]
        usual = prototype_defaults(built.folder, declared.name)
        self._attributes = {a.name: _attribute(a, usual.get(a.name)) for a in declared.attributes}
        self._signatures = {
            config.family: list(
                dict.fromkeys(map(methods.signature, declared.combinations(config)))
            )
            for config in declared.configs
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker only times trials, and needs no reference."""
        return ProjectOperator, self._arguments

    def _taking(self, inputs: Any) -> tuple[Operator, Any]:
        built, _, outputs = self._arguments
        flat = binding.flat_inputs(built.definition, inputs)
        given = sorted(map(str, flat)) if isinstance(flat, Mapping) else []
        return ProjectOperator(built, given, outputs, self._judge), flat

    def _rival_run(self, job: Job) -> Run | None:
        if not (like := self._judge.like):
            return None
        names = self._definition.inputs
        other, places = self._judge.like_job(names, job)
        pairs = zip(like._definition.inputs, places, strict=True)
        cache = {name: job.cache[names[at]] for name, at in pairs if names[at] in job.cache}
        return run_job(like, replace(other, cache=cache), None, UNCHECKED)


def _attribute(declared: definition.Attribute, in_prototype: str | None) -> Attribute:
    if declared.type not in _TYPES:
        raise InputError(f"the attribute {declared.name} has no type, such as .Int() or .Float()")
    kind, default = _TYPES[declared.type], declared.default
    if default is None:
        default = kind()
        with suppress(msgspec.ValidationError):
            default = msgspec.convert(in_prototype, kind, strict=False)
        return Attribute(declared.name, kind, REQUIRED if declared.is_required else default)
    if "float" in declared.type:  # With the few digits that it was written with.
        default = np.array(default, np.float32).astype(str).astype(float).tolist()
    return Attribute(declared.name, kind, msgspec.convert(default, kind))


def _setting(value: Any) -> Any:
    """A search keeps whole numbers as they are, and all else as its text."""
    return value if isinstance(value, int) else setting_text(value)


def _field(tiling: Tiling, name: str, value: Any) -> Any:
    return _setting(tiling.convert(name, value))


def _define(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    number = parse_value(value) if isinstance(value, str) else value
    return int(number) if isinstance(number, int) and str(number) == str(value) else _setting(value)


class _Definition(Defaults):
    def __init__(
        self,
        op: ProjectOperator,
        built: Project,
        given: Collection[str] | None,
        wanted: Mapping[str, Wanted],
    ) -> None:
        declared = built.definition
        self._op, self._project, self._wanted = op, built, wanted
        everything = [each.name for each in declared.inputs]
        self.taken = binding.input_groups(declared, everything if given is None else given)
        self._made = binding.output_groups(declared, {*wanted, *op._judge.expected})
        self.inputs = binding.names_in(self.taken)
        if given is None:
            self.inputs = [VARIADIC * each.is_list + each.name for each in declared.inputs]
        last = self._made[-1]
        self.outputs = binding.names_in(self._made) + [VARIADIC + last.declared.name] * (
            not last.names
        )
        tensors = (*declared.inputs, *declared.outputs)
        self.formats = list(dict.fromkeys(name for each in tensors for name in each.formats))
        self.tiling_names = [*LAUNCH, *PLATFORM]
        self.tiling_names += dict.fromkeys(
            name for _, struct in built.contents.structs for name in Fields(struct, b"", LAUNCH)
        )
        facts = {
            "chips": [each.chip for each in declared.configs],
            "optional inputs": [each.name for each in declared.inputs if each.is_optional],
            "values that the host reads": [each.name for each in declared.inputs if each.is_read],
            "tiling parameters": self.tiling_names,
        }
        self.registration = {name: value for name, value in facts.items() if value}

    def signature(self, row: Sequence[definition.Typed]) -> Signature:
        def side(groups: Sequence[binding.Group], types: Sequence[definition.Typed]) -> list[str]:
            return [t.dtype for group, t in zip(groups, types, strict=False) for _ in group.names]

        made = row[len(self.taken) :]
        outputs = side(self._made, made)
        if not self._made[-1].names:  # A signature can repeat its one output, but not its last.
            outputs = [] if outputs else [made[-1].dtype]
        return Signature(tuple(side(self.taken, row)), tuple(outputs))

    def _call(self, job: Job) -> Call:
        specs = dict(zip(self.inputs, job.inputs, strict=True))
        arrays = dict(zip(self.inputs, job.arrays, strict=True))
        groups = self.taken, self._made
        call = Call(self._project, job.soc, *groups, specs, arrays, job.attrs, job.format)
        return call.with_outputs(job.outputs) if job.outputs else call

    def infer(self, job: Job) -> Sequence[TensorSpec]:
        for declared, _ in self._made:
            if declared.is_shaped_by_kernel:
                raise InputError(
                    f"{declared.name} is OutputShapeDependOnCompute, which npusim lacks"
                )
        for name, each in self._wanted.items():
            if name not in self.outputs:
                names = output_names(self.outputs, len(self.outputs))
                raise InputError(f"there is no output {name!r}; {suggest(name, names)}")
            if isinstance(each, str) and each not in self.inputs:
                hint = suggest(each, self.inputs)
                raise InputError(f"there is no input {each!r} for {name} to be like; {hint}")
        expected = self._op._judge.expected.items()
        known = {name: spec_of(each) for name, each in expected if isinstance(each, np.ndarray)}
        return self._call(job).infer(self._wanted, known)

    def tiling(self, job: Job, choose: Chooser) -> None:
        named = [str(name) for name in choose._named]
        for name, own in platform_of(job.soc).items():
            if name in named or not named:
                step = 1024 if name == UB_BYTES else 1
                others = (max(1, round(own * share / step)) * step for share in _SHARES[name])
                options = tuple(dict.fromkeys((own, *others)))
                choose._pick(name, options, partial(whole_number, name))
        for name in (each for each in named if each.startswith(DEFINE)):
            usual = self._project.defines.get(name.removeprefix(DEFINE), UNSET)
            choose._pick(name, (_define(usual),), _define)
        tiling = Tiling(self._call(job), choose._chosen)
        for name in (each for each in named if not is_told(each)):
            choose._pick(name, (_setting(tiling[name]),), partial(_field, tiling, name))

    def _whole_tiling(self, job: Job, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return Tiling(self._call(job), chosen).as_dict()

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        tiled = Tiling(self._call(job), tiling)
        return Launch(cast(Launchable, tiled), tiled.blocks)

    def implied_inputs(self, given: Mapping[str, TensorSpec]) -> Mapping[str, TensorSpec]:
        like = self._op._judge.like
        implied = like._definition.implied_inputs(given) if like else {}
        return {name: spec for name, spec in implied.items() if name in self.inputs}

    def random_inputs(self, job: Job, rng: np.random.Generator) -> Sequence[Array]:
        """A borrowed reference may need inputs that agree with each other."""
        if self._op._judge.like:
            other, places = self._op._judge.like_job(self.inputs, job)
            arrays = self._op._judge.like._definition.random_inputs(other, rng)
            made = dict(zip(places, arrays, strict=True))
            job = replace(job, arrays=[made.get(at, each) for at, each in enumerate(job.arrays)])
        return super().random_inputs(job, rng)

    def compare(self, job: Job, outputs: Sequence[Array]) -> str | None:
        names = output_names(self.outputs, len(outputs))
        return self._op._judge.compare(
            self._op, self.taken, job, dict(zip(names, outputs, strict=True))
        )
