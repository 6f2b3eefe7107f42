"""`npusim ops`, `npusim socs` and `npusim examples`."""

from typing import Annotated

import typer

from npusim.base.checkout import examples_folder
from npusim.base.errors import InputError
from npusim.cli import options, projects
from npusim.ops.describing import describe_operator
from npusim.ops.registry import builtin_operators
from npusim.soc import load_soc, part_names
from npusim.soc.loading import figures_of
from npusim.ui import listings
from npusim.ui.terminal import console


def ops(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[OP]", help="An operator's name, my_op.py, or a project's folder."),
    ] = None,
    as_json: options.JsonOption = False,
    defines: projects.DefinesOption = None,
    includes: projects.IncludesOption = None,
) -> None:
    """List the operators, or show all that one's definition says."""
    project = projects.ProjectOptions(defines, includes)
    operators = [project.operator(name)] if name else builtin_operators().values()
    facts = [describe_operator(each, with_tiling=bool(name)) for each in operators]
    if as_json:
        options.print_json(facts[0] if name else facts)
    else:
        console().print(
            listings.operator_page(facts[0]) if name else listings.operator_table(facts)
        )


def socs(
    name: Annotated[
        str | None, typer.Argument(metavar="[CHIP]", help="A chip's name, or a TOML path.")
    ] = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """List the chips, or show every figure of one with its origin."""
    if name is None:
        if settings:
            raise InputError("--set needs a chip, as in: npusim socs 910b --set KEY=VALUE")
        chips = [load_soc(part) for part in part_names()]
        if as_json:
            keys = ("name", "family", "aliases", "clock_mhz", "cores", "caveat")
            options.print_json([{key: getattr(chip, key) for key in keys} for chip in chips])
        else:
            console().print(listings.soc_table(chips))
        return
    (chip,) = options.load_socs([name], settings)
    figures = figures_of(chip)
    if as_json:
        options.print_json({key: figure._asdict() for key, figure in figures.items()})
    else:
        console().print(listings.soc_page(chip, figures), soft_wrap=True)


def examples() -> None:
    """Print the folder that holds the manual's examples, to copy them from."""
    print(examples_folder())
