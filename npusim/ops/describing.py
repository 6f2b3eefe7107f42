"""An operator's definition as plain data."""

from typing import Any

from msgspec import Struct

from npusim.ops.attributes import REQUIRED
from npusim.ops.definition import Operator
from npusim.ops.problems import choose_tiling, make_job, registered_signatures
from npusim.ops.samples import complete_inputs
from npusim.soc import Soc, load_soc, part_names


class AttributeFacts(Struct):
    type: str
    required: bool
    default: Any


class ParameterFacts(Struct):
    default: Any
    options: list[Any]


class OperatorFacts(Struct):
    """`dtypes` is by family. `tiling` is that of the example on the chip `tiling_soc`."""

    name: str
    description: str
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, AttributeFacts]
    dtypes: dict[str, list[str]]
    formats: list[str]
    registration: dict[str, Any]
    example: dict[str, str]
    example_attrs: dict[str, Any]
    tiling_soc: str | None = None
    tiling: dict[str, ParameterFacts] = {}
    optional_inputs: list[str] = []


def families() -> dict[str, Soc]:
    """Each family, and the part that its name stands for."""
    names = dict.fromkeys(load_soc(part).family for part in part_names())
    return {name: load_soc(name) for name in names}


def describe_operator(op: Operator, with_tiling: bool = False) -> OperatorFacts:
    definition, chips = op._definition, families()
    facts = OperatorFacts(
        op.name,
        op.__doc__ or "",
        list(definition.inputs),
        list(definition.outputs),
        {
            name: AttributeFacts(
                each.type_name,
                required := each.default is REQUIRED,
                None if required else each.default,
            )
            for name, each in op._attributes.items()
        },
        {name: list(map(str, registered_signatures(op, soc))) for name, soc in chips.items()},
        list(definition.formats),
        dict(definition.registration),
        dict(definition.example),
        dict(definition.example_attrs),
        optional_inputs=list(definition.optional_inputs),
    )
    soc = next((soc for name, soc in chips.items() if facts.dtypes[name]), None)
    if with_tiling and soc and definition.example:
        choose = choose_tiling(op, make_job(op, *complete_inputs(op, {}, {}), soc), None)
        facts.tiling_soc = soc.name
        facts.tiling = {
            name: ParameterFacts(options[0], sorted(options))
            for name, options in choose._options.items()
        }
    return facts
