"""Tables of operators and chips."""

import json
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npusim.base.text import byte_size, setting_text
from npusim.ops.describing import OperatorFacts
from npusim.soc import Soc
from npusim.soc.figures import Figure
from npusim.ui.terminal import plain

_BASIS_STYLES = {"assumed": "yellow", "fitted": "cyan", "user": "magenta"}
_NOT_FIGURES = ("name", "family", "aliases", "caveat")


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD if any(headings) else None,
        show_header=any(headings),
        show_edge=False,
        pad_edge=False,
        collapse_padding=any(headings),
    )
    for position, heading in enumerate(headings):
        table.add_column(heading, no_wrap=position == 0, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return table


def _words(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(_words(each).replace(", ", "-") for each in value) or "none"
    return setting_text(value)


def operator_table(operators: Sequence[OperatorFacts]) -> RenderableType:
    def chips(op: OperatorFacts) -> str:
        registered = [family for family, dtypes in op.dtypes.items() if dtypes]
        return "all" if len(registered) == len(op.dtypes) else ", ".join(registered)

    rows = ((op.name, chips(op), op.description.partition("\n")[0]) for op in operators)
    hint = Text("\n`npusim ops NAME` shows one in full; `npusim run NAME` runs its example.", "dim")
    return Group(_table(("operator", "chips", "what it does"), rows), hint)


def operator_page(op: OperatorFacts) -> RenderableType:
    inputs = [*op.inputs, *(f"{name} (optional)" for name in op.optional_inputs)]
    tensors = [
        (side, ", ".join(f"{name[1:]} (any number)" if name[0] == "*" else name for name in names))
        for side, names in (("inputs", inputs), ("outputs", op.outputs))
    ]
    attributes = [
        (name, each.type, "required" if each.required else f"default {_words(each.default)}")
        for name, each in op.attrs.items()
    ]
    by_dtypes: dict[str, list[str]] = {}
    for family, dtypes in op.dtypes.items():
        by_dtypes.setdefault("\n  ".join(dtypes) or "not registered", []).append(family)
    tiling = [
        (name, _words(each.default), f"of {_words(each.options)}")
        for name, each in op.tiling.items()
    ]
    flags = [f"-i {name}={spec}" for name, spec in op.example.items()]
    flags += [f"-a {name}={_words(v).replace(' ', '')}" for name, v in op.example_attrs.items()]
    sections: dict[str, Sequence[Sequence[object]]] = {
        "Tensors": [*tensors, ("formats", _words(op.formats))],
        "Attributes": attributes,
        "Dtypes, by chip": [
            (f"{', '.join(chips)}:\n  {text}",) for text, chips in by_dtypes.items()
        ],
        "Registration": [(name, _words(value)) for name, value in op.registration.items()],
        "Example": [("", " ".join(flags))] if flags else [],
        f"Tiling of the example on {op.tiling_soc}": tiling,
    }
    parts: list[RenderableType] = [plain(op.name, "bold"), plain(op.description)]
    for title, rows in sections.items():
        if rows:
            parts += [plain(f"\n{title}", "bold"), _table([""] * len(rows[0]), rows)]
    return Group(*parts)


def soc_table(socs: Sequence[Soc]) -> RenderableType:
    rows = (
        (
            soc.name,
            "\n".join(alias.removeprefix("ascend") for alias in soc.aliases),
            f"{soc.cores.cube} coupled"
            if soc.cores.coupled
            else f"{soc.cores.cube} + {soc.cores.vector}",
            f"{soc.clock_mhz:g}",
            byte_size(soc.capacity_bytes("UB")),
            byte_size(soc.l2.bytes) if soc.l2 else "none",
            f"{soc.gm.tb_per_s:.3g}",
        )
        for soc in socs
    )
    headings = ("chip", "also", "cube + vector", "MHz", "usable UB", "L2", "GM TB/s")
    notes = [*dict.fromkeys(soc.caveat for soc in socs if soc.caveat)]
    notes.append("`npusim socs NAME` shows every figure with its origin.")
    return Group(_table(headings, rows), plain("\n" + "\n".join(notes), "dim"))


def soc_page(soc: Soc, figures: Mapping[str, Figure]) -> Text:
    """Each line is TOML, ready to be pasted into a chip file."""
    page = plain(f"# {soc.name}, of the family {soc.family}", "bold")
    if soc.caveat:
        page += plain(f"\n# {soc.caveat}", "yellow")
    section = ""
    for key, (value, origin) in figures.items():
        if key not in _NOT_FIGURES:
            page.append("\n" if key.startswith(f"{section}.") else "\n\n")
            section = key.partition(".")[0]
            label = f"{origin.basis}: {origin.source}".removesuffix(": ")
            page.append(plain(f"{key} = {json.dumps(value)}".ljust(42), "not bold"))
            page.append(plain(f"  # {label}", f"not bold {_BASIS_STYLES.get(origin.basis, 'dim')}"))
    return page
