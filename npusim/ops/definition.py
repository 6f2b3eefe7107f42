"""The `@operator` decorator, and the defaults for what a definition leaves out."""

import copy
import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array, dtype_name, is_float
from npusim.base.errors import InputError, suggest
from npusim.base.tensors import TensorSpec
from npusim.ops.attributes import declared_attributes
from npusim.ops.comparing import default_tolerance, mismatch
from npusim.ops.job import Chooser, Job
from npusim.ops.simulation import Launch, Run

EVERY_CHIP = "*"
VARIADIC = "*"


class Signature(NamedTuple):
    """One registered combination of dtype names. No `outputs` means whatever `infer` gives."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def __str__(self) -> str:
        return " -> ".join(", ".join(names) for names in self if names)


class Defaults:
    """All that a definition may hold. `docs/writing-operators.md` describes each member."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    dtypes: Sequence[str] | Mapping[str, Sequence[str]]
    example: Mapping[str, str] = {}
    kernel: Any
    reference: Any
    optional_inputs: Sequence[str] = ()
    example_attrs: Mapping[str, object] = {}
    formats: Sequence[str] = ("ND",)
    registration: Mapping[str, object] = {}
    tiling_names: Sequence[str] = ()
    Attrs: type | None = None

    def infer(self, job: Job) -> Sequence[TensorSpec]:
        return [job.inputs[0]] * len(self.outputs)

    def tiling(self, job: Job, choose: Chooser) -> None:
        pass

    def launch(self, job: Job, tiling: Mapping[str, Any]) -> Launch:
        params = {**job.attrs, **tiling}
        return Launch(self.kernel, params.pop("cores", None), params)

    def implied_inputs(self, given: Mapping[str, TensorSpec]) -> Mapping[str, TensorSpec]:
        return {}

    def random_inputs(self, job: Job, rng: np.random.Generator) -> Sequence[Array]:
        return [
            random_array(spec, rng) if array is None else array
            for spec, array in zip(job.inputs, job.arrays, strict=True)
        ]

    def tolerance(self, job: Job) -> tuple[float, float]:
        rtol, atol = max((default_tolerance(spec.dtype) for spec in job.outputs), default=(0, 0))
        return rtol, atol

    def compare(self, job: Job, outputs: Sequence[Array]) -> str | None:
        if not callable(self.reference):
            raise InputError(
                f"the reference of operator {type(self).__name__} must be a function, "
                f"not {self.reference!r}; give one, or pass --timing-only"
            )
        with np.errstate(all="ignore"):
            expected = self.reference(*job.arrays, **job.attrs)
        expected = expected if isinstance(expected, list | tuple) else [expected]
        if len(expected) != len(outputs):
            return f"there are {len(outputs)} outputs, but the reference gives {len(expected)}"
        names, tolerance = output_names(self.outputs, len(outputs)), self.tolerance(job)
        problems = (
            mismatch(name, got, np.asarray(wanted), *tolerance)
            for name, got, wanted in zip(names, outputs, expected, strict=True)
        )
        return next(filter(None, problems), None)

    def _whole_tiling(self, job: Job, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return chosen


_MEMBERS = [name for name in {**Defaults.__annotations__, **vars(Defaults)} if name[0] != "_"]


def random_array(spec: TensorSpec, rng: np.random.Generator) -> Array:
    """Floats from the standard normal; integers from -100 or 0, up to 100."""
    if is_float(spec.dtype):
        return np.asarray(rng.standard_normal(spec.shape, np.float32)).astype(
            spec.dtype, copy=False
        )
    low, high = {"b": (0, 2), "u": (0, 100)}.get(spec.dtype.kind, (-100, 100))
    return np.asarray(rng.integers(low, high, spec.shape, spec.dtype))


def output_names(declared: Sequence[str], count: int) -> list[str]:
    """A last name that starts with * stands for any number: `*y` gives y0, y1 and so on."""
    *fixed, last = declared
    if not last.startswith(VARIADIC):
        return list(declared)
    return [*fixed, *(f"{last[1:]}{at}" for at in range(count - len(fixed)))]


class Operator:
    """What `@operator` makes of a class. `run` and `explore` take it in place of a name."""

    _has_reference = True
    _is_compiled = False  # Then any tiling can be forced on it, and a value it lacks reads as 0.
    _steering: Collection[str] = ()  # Inputs whose values the tiling always needs.
    _sources: object = None  # What it is made from, besides Python code.

    def __init__(self, declaration: type) -> None:
        if not isinstance(declaration, type):
            raise InputError(f"@npusim.operator goes on a class, not on {declaration!r}")
        self.name = declaration.__name__
        self.__doc__ = inspect.getdoc(declaration) or ""
        self._declaration = declaration
        self._definition: Defaults = type(self.name, (declaration, Defaults), {})()
        self._check_members()
        self._attributes = declared_attributes(self._definition.Attrs)
        dtypes = self._definition.dtypes
        by_family = dtypes if isinstance(dtypes, Mapping) else {EVERY_CHIP: dtypes}
        self._signatures: dict[str, list[Signature]] = {
            family: [self._signature(text) for text in texts] for family, texts in by_family.items()
        }

    def __repr__(self) -> str:
        return f"<Operator {self.name}>"

    def _taking(self, inputs: Any) -> tuple["Operator", Any]:
        """The operator whose inputs are just these, if some are optional or lists."""
        required, optional = self._definition.inputs, self._definition.optional_inputs
        if isinstance(inputs, Mapping):
            taken = [name for name in optional if name in inputs]
        else:
            taken = (
                [*optional[: max(0, len(inputs) - len(required))]]
                if isinstance(inputs, list | tuple)
                else []
            )
        if not taken:
            return self, inputs
        variant = copy.copy(self)
        variant._definition = definition = copy.copy(self._definition)
        definition.inputs = (*required, *taken)
        definition.optional_inputs = [name for name in optional if name not in taken]
        return variant, inputs

    def _rival_run(self, job: Job) -> Run | None:
        """The same job by another operator, whose timing is shown beside this one's."""
        return None

    def _check_members(self) -> None:
        declaration = self._declaration
        for name in vars(declaration):
            hint = suggest(name, _MEMBERS)
            inherited = any(hasattr(base, name) for base in declaration.__bases__)
            if name not in _MEMBERS and name[0] != "_" and not inherited:
                raise InputError(
                    f"operator {self.name} has the unknown member {name!r}; {hint} "
                    "(start a helper's name with _)"
                )
        for options in (
            ["inputs"],
            ["outputs"],
            ["dtypes"],
            ["kernel", "launch"],
            ["reference", "compare"],
        ):
            if not any(hasattr(declaration, name) for name in options):
                raise InputError(f"operator {self.name} must define {' or '.join(options)}")
        for name in ("inputs", "outputs", "dtypes", "formats"):
            value = getattr(self._definition, name)
            if isinstance(value, str) or not value:
                raise InputError(
                    f"{name} of operator {self.name} must be a list of names, not {value!r}"
                )

    def _signature(self, text: str) -> Signature:
        """`float16` stands for every input; in full it is `float16, int8 -> uint8`."""
        inputs, outputs = (
            tuple(dtype_name(name) for name in side.split(",") if name.strip())
            for side in str(text).partition("->")[::2]
        )
        count = len(self._definition.inputs)
        if len(inputs) not in (1, count):
            raise InputError(
                f"operator {self.name} has {count} inputs, but its dtypes list {text!r}"
            )
        return Signature(inputs * (count // len(inputs)), outputs)


def operator(declaration: type) -> Operator:
    """Defines an operator from a class. Raises InputError if a member is missing or misspelt."""
    return Operator(declaration)
