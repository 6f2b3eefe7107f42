"""Gives each tensor of a call a name of its own: `x0`, `x1` and so on for the list `x`."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from npusim.base.errors import InputError
from npusim.projects.definition import Definition, Parameter


class Group(NamedTuple):
    """A declared tensor, and the names of those that stand for it in one call."""

    declared: Parameter
    names: tuple[str, ...]


def _numbered(name: str, given: Collection[str]) -> tuple[str, ...]:
    return tuple(itertools.takewhile(given.__contains__, (f"{name}{n}" for n in itertools.count())))


def flat_inputs(definition: Definition, inputs: Any) -> Any:
    """By name, with each list spelt out and None left out. What is ill-formed stays as it is."""
    declared = definition.inputs
    if isinstance(inputs, list | tuple):
        if len(inputs) > len(declared):
            names = ", ".join(each.name for each in declared)
            raise InputError(f"{definition.name} takes the inputs {names}, but got {len(inputs)}")
        inputs = {each.name: value for each, value in zip(declared, inputs, strict=False)}
    if not isinstance(inputs, Mapping):
        return inputs
    lists = {each.name for each in declared if each.is_list}

    def spelt_out() -> Iterator[tuple[str, Any]]:
        for name, value in inputs.items():
            if name in lists and value is not None:
                listed = value if isinstance(value, list | tuple) else [value]
                yield from ((f"{name}{at}", each) for at, each in enumerate(listed))
            elif value is not None:
                yield name, value

    return dict(spelt_out())


def input_groups(definition: Definition, given: Collection[str]) -> list[Group]:
    """One that must be given has its name even if it is not, so that it can be asked for."""

    def names(each: Parameter) -> tuple[str, ...]:
        if each.is_list:
            return _numbered(each.name, given) or (f"{each.name}0",)
        return () if each.is_optional and each.name not in given else (each.name,)

    return [Group(each, names(each)) for each in definition.inputs]


def output_groups(definition: Definition, given: Collection[str]) -> list[Group]:
    """A list whose length is not given has no names. An output that is an input too is `x_ref`."""
    inputs = {each.name for each in definition.inputs}

    def names(each: Parameter) -> tuple[str, ...]:
        name = each.name + "_ref" * (each.name in inputs)
        return _numbered(name, given) if each.is_list else (name,)

    return [Group(each, names(each)) for each in definition.outputs]


def names_in(groups: Sequence[Group]) -> list[str]:
    return [name for group in groups for name in group.names]
