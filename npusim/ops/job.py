"""One problem for an operator, and the choices that tile it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, suggest
from npusim.base.tensors import TensorSpec
from npusim.base.text import parse_value
from npusim.soc import Soc

Value = TypeVar("Value", int, bool, str)


@dataclass(frozen=True)
class Job:
    """What an operator's methods are given.

    `arrays` has the inputs that came with values, and None for the others: it is for validating
    and comparing, never for tiling. `outputs` is empty until `infer` has run. `cache` says,
    by name, which inputs are "warm" in L2 when the kernel starts; those left out are "cold".
    `format` is the label that the caller gave the inputs, if any.
    """

    soc: Soc
    inputs: Sequence[TensorSpec]
    attrs: Mapping[str, Any]
    arrays: Sequence[Array | None]
    outputs: Sequence[TensorSpec] = ()
    cache: Mapping[str, str] = field(default_factory=dict)
    format: str | None = None


class Chooser:
    """Gives an operator's `tiling` method the value of each parameter, as it asks for them.

    Defaults and options may depend on earlier answers, so a tiling that is given only in part is
    completed to suit that part.
    """

    def __init__(self, given: Mapping[str, object]) -> None:
        self._given = given
        self._named: Iterable[str] = given
        self._chosen: dict[str, Any] = {}
        self._options: dict[str, tuple[Any, ...]] = {}

    def __call__(self, name: str, default: Value, options: Iterable[Value] = ()) -> Value:
        """`explore` tries the options. Users may give any number, but only a listed word."""
        offered = tuple(dict.fromkeys((default, *options)))
        return cast(Value, self._pick(name, offered, lambda given: _convert(name, given, offered)))

    def _pick(self, name: str, options: tuple[Any, ...], convert: Callable[[Any], Any]) -> Any:
        """The first option is the default. `convert` raises InputError for a bad value."""
        self._options[name] = options
        self._chosen[name] = convert(self._given.get(name, options[0]))
        return self._chosen[name]


def _convert(name: str, given: object, options: tuple[Any, ...]) -> object:
    value = given.item() if isinstance(given, np.generic) else given
    if isinstance(options[0], str):
        for option in options:
            if option.lower() == str(value).strip().lower():
                return option
        raise InputError(f"tiling {name} cannot be {given!r} here; {suggest(given, options)}")
    if isinstance(value, str):
        value = parse_value(value)
    if isinstance(options[0], bool):
        if isinstance(value, int) and value in (0, 1):
            return bool(value)
        raise InputError(f"tiling {name} must be true or false, not {given!r}")
    least = min(1, *options)
    if isinstance(value, int) and not isinstance(value, bool) and least <= value < 2**62:
        return value
    raise InputError(f"tiling {name} must be a whole number of at least {least}, not {given!r}")
