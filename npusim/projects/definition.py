"""An operator's definition, as runtime/definitions.cpp prints it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from npusim.ascendc.graph_types import DTYPES
from npusim.base.errors import InputError

DTYPE_NAMES = {each.name: name for name, each in DTYPES.items()}
_OLDER_FAMILIES = {"ascend910_95": "ascend950"}


class Parameter(Struct, array_like=True):
    """An input or an output. `is_read` says that the host code depends on its values."""

    name: str
    is_optional: bool
    is_list: bool
    dtypes: list[str]
    takes_any_dtype: bool
    formats: list[str]
    dtype_of: str
    shape_of: str
    is_read: bool
    initial: list[float]
    is_shaped_by_kernel: bool


class Attribute(Struct, array_like=True):
    """`type` is as Python writes it. A default of None stands for none."""

    name: str
    type: str
    is_required: bool
    default: Any


class Config(Struct, array_like=True):
    """A chip that the operator is registered on, and what differs there."""

    chip: str
    inputs: list[Parameter] = []
    outputs: list[Parameter] = []
    kernel_file: str = ""
    kernel_name: str = ""

    @property
    def family(self) -> str:
        return _OLDER_FAMILIES.get(self.chip.lower(), self.chip.lower())


class Typed(NamedTuple):
    """One tensor of a registered combination."""

    dtype: str
    format: str
    initial: float | None = None


class Definition(Struct, array_like=True):
    """`read_inputs` has a bit for each input that a function's registration depends on."""

    name: str
    inputs: list[Parameter]
    outputs: list[Parameter]
    attributes: list[Attribute]
    configs: list[Config]
    read_inputs: int

    def __post_init__(self) -> None:
        for place, each in enumerate(self.inputs):
            each.is_read |= bool(self.read_inputs >> place & 1)

    def config(self, family: str) -> Config:
        """On a chip where it is not registered, the operator runs as on its first."""
        own = (each for each in reversed(self.configs) if each.family == family)
        return next(own, self.configs[0] if self.configs else Config(family))

    def combinations(self, config: Config) -> list[tuple[Typed, ...]]:
        """What the inputs and then the outputs may be together."""
        tensors = _merged(self.inputs, config.inputs) + _merged(self.outputs, config.outputs)
        return list(dict.fromkeys(self._combinations(tensors)))

    def _combinations(self, tensors: Sequence[Parameter]) -> Iterator[tuple[Typed, ...]]:
        in_step = {len(each.dtypes) for each in tensors if each.dtypes and not each.takes_any_dtype}
        if len(in_step) > 1:
            counts = ", ".join(f"{len(each.dtypes)} for {each.name}" for each in tensors)
            raise InputError(f"the DataType lists of {self.name} differ in length: {counts}")
        places = {each.name: at for at, each in enumerate(self.inputs)}
        for step in range(max(in_step, default=1)):
            choices = [
                range(len(each.dtypes) or 1) if each.takes_any_dtype else [step] for each in tensors
            ]
            for picks in itertools.product(*choices):
                row: list[Typed] = []
                for each, pick in zip(tensors, picks, strict=True):
                    is_following = places.get(each.dtype_of, len(row)) < len(row)
                    typed = _typed(each, pick, step)
                    if is_following:
                        typed = row[places[each.dtype_of]]._replace(initial=typed.initial)
                    row.append(typed)
                yield tuple(row)


def _merged(tensors: list[Parameter], changed: list[Parameter]) -> list[Parameter]:
    by_name = {each.name: each for each in changed if each.dtypes}
    return [by_name.get(each.name, each) for each in tensors]


def _typed(tensor: Parameter, pick: int, step: int) -> Typed:
    def at(values: Sequence[Any], place: int, otherwise: Any) -> Any:
        return values[place % len(values)] if values else otherwise

    dtype = DTYPE_NAMES[at(tensor.dtypes, pick, "UNDEFINED")]
    return Typed(dtype, at(tensor.formats, step, "ND"), at(tensor.initial, pick, None))
