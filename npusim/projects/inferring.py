"""One call of a project's operator: its registered dtypes, its outputs, and its host's view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from npusim.base.dtypes import NAMES, Array, name_of
from npusim.base.errors import InputError
from npusim.base.tensors import TensorSpec
from npusim.projects.binding import Group, names_in
from npusim.projects.definition import DTYPE_NAMES, Typed
from npusim.projects.project import Project
from npusim.projects.requests import Node, Slot
from npusim.soc import Soc

Wanted: TypeAlias = TensorSpec | tuple[int, ...] | str
"""What a user says of an output: its spec, its shape, or the input whose shape it has."""

_SAY = "with -o {}=SHAPE:DTYPE (outputs= of npusim.project in Python)"


@dataclass(frozen=True)
class Call:
    """`specs` has the inputs by name, and the outputs once they are known."""

    project: Project
    soc: Soc
    inputs: Sequence[Group]
    outputs: Sequence[Group]
    specs: Mapping[str, TensorSpec]
    arrays: Mapping[str, Array | None]
    attrs: Mapping[str, Any]
    format: str | None

    def _candidates(self) -> list[tuple[Typed, ...]]:
        """The registered combinations that suit the specs, those in the wanted format first."""
        definition, wanted = self.project.definition, (self.format or "ND").upper()
        found = [
            row
            for row in definition.combinations(definition.config(self.soc.family))
            if all(
                name_of(self.specs[name].dtype) == typed.dtype
                for group, typed in zip((*self.inputs, *self.outputs), row, strict=True)
                for name in group.names
                if name in self.specs
            )
        ]
        return sorted(found, key=lambda row: row[0].format.upper() != wanted)

    def types(self) -> list[Typed]:
        """Of each declared tensor. Where no combination is registered, the specs decide."""
        if candidates := self._candidates():
            return list(candidates[0])
        first = next(iter(self.specs.values()), TensorSpec((), "float32"))
        groups = (*self.inputs, *self.outputs)
        specs = [self.specs.get(each.names[0], first) if each.names else first for each in groups]
        return [Typed(name_of(spec.dtype), "ND") for spec in specs]

    def node(self) -> Node:
        def slot(name: str, group: Group, typed: Typed) -> Slot:
            if name not in self.specs:
                return Slot(name)
            values = self.arrays[name] if group.declared.is_read else None
            if group.declared.is_read and values is None:
                raise InputError(
                    f"the host code reads the values of {name}, so a shape is not enough; give "
                    f"an array, or on the command line -i '{name}={typed.dtype}([1,2])'"
                )
            spec = self.specs[name]
            return Slot(name, spec.shape, name_of(spec.dtype), typed.format, values)

        groups = zip((*self.inputs, *self.outputs), self.types(), strict=True)
        slots = [[slot(name, group, typed) for name in group.names] for group, typed in groups]
        definition, count = self.project.definition, len(self.inputs)
        attributes = [
            (each.name, each.type, self.attrs[each.name]) for each in definition.attributes
        ]
        is_open = not self.outputs[-1].names
        return Node(definition.name, slots[:count], slots[count:], attributes, is_open)

    def with_outputs(self, specs: Sequence[TensorSpec]) -> "Call":
        outputs = self._closed(len(specs))
        named = dict(zip(names_in(outputs), specs, strict=True))
        return replace(self, outputs=outputs, specs={**self.specs, **named})

    def _closed(self, count: int) -> list[Group]:
        """With names for a last list, which takes the rest of so many outputs."""
        *fixed, last = self.outputs
        numbers = range(count - len(names_in(fixed)))
        names = last.names or tuple(f"{last.declared.name}{at}" for at in numbers)
        return [*fixed, last._replace(names=names)]

    def infer(
        self, wanted: Mapping[str, Wanted], expected: Mapping[str, TensorSpec]
    ) -> list[TensorSpec]:
        """A `wanted` shape counts over the project's inference, and an `expected` one under it."""
        shapes = self._shapes(wanted, expected)
        call = replace(self, outputs=self._closed(len(shapes)))
        said = {name: each for name, each in wanted.items() if isinstance(each, TensorSpec)}
        dtypes = replace(call, specs={**self.specs, **said})._dtypes()
        return [TensorSpec(*pair) for pair in zip(shapes, dtypes, strict=True)]

    def _shapes(
        self, wanted: Mapping[str, Wanted], expected: Mapping[str, TensorSpec]
    ) -> list[tuple[int, ...]]:
        inferred: list[list[int] | None] = [None] * len(names_in(self.outputs))
        if not all(group.names and {*group.names} <= wanted.keys() for group in self.outputs):
            reply = self.project.host(self.soc).shapes(self.node(), self.soc)
            inferred = [shape for shape, _ in reply.outputs]
        groups, found = self._closed(len(inferred)), iter(inferred)
        shapes = []
        for declared, names in groups:
            if not names:
                raise InputError(
                    f"no shape inference says how many tensors {declared.name} has; "
                    f"give each {_SAY.format(declared.name + '0')}"
                )
            for name in names:
                shape: Any = wanted.get(name, next(found))
                if shape is None and (model := declared.shape_of or declared.name) in self.specs:
                    shape = model
                shape = expected.get(name) if shape is None else shape
                shape = self.specs[shape] if isinstance(shape, str) else shape
                shape = getattr(shape, "shape", shape)
                if shape is None or any(size < 0 for size in shape):
                    cause = (
                        "no shape inference gives" if shape is None else f"{shape} is inferred as"
                    )
                    raise InputError(f"{cause} the shape of {name}; give it {_SAY.format(name)}")
                shapes.append(tuple(shape))
        return shapes

    def _dtypes(self) -> list[str]:
        """The registration decides. Of several, the inferred or the first input's is taken."""
        rows = [row[len(self.inputs) :] for row in self._candidates()]
        options = [
            [
                typed.dtype
                for group, typed in zip(self.outputs, row, strict=True)
                for _ in group.names
            ]
            for row in rows
        ]
        names = names_in(self.outputs)
        if not all(name in self.specs for name in names) and len({*map(tuple, options)}) != 1:
            reply = self.project.host(self.soc).dtypes(self.node(), self.soc)
            inferred = [DTYPE_NAMES[dtype] for _, dtype in reply.outputs]
            usual = [each.dtype for each in self.types()[:1] * len(names)]
            liked = [new if new in NAMES else old for new, old in zip(inferred, usual, strict=True)]
            if options and liked not in options:
                raise InputError(
                    f"{names[0]} may be {' or '.join(dict.fromkeys(each[0] for each in options))}; "
                    f"choose {_SAY.format(names[0])}"
                )
            options = [liked]
        return [
            name_of(self.specs[name].dtype) if name in self.specs else options[0][at]
            for at, name in enumerate(names)
        ]
