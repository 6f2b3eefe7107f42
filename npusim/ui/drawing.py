"""What the views of a trace are drawn with: pages of lines, shades, bars and time axes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from npusim.base.dtypes import Array
from npusim.soc import Pipe
from npusim.ui.terminal import plain

LEAST_WIDTH = 40
SELECTED = "black on bright_white"
LEVELS = " ▁▂▃▄▅▆▇█"
PIPE_STYLES = {
    Pipe.S: "white",
    Pipe.MTE2: "blue",
    Pipe.MTE1: "cyan",
    Pipe.M: "magenta",
    Pipe.FIX: "yellow",
    Pipe.V: "green",
    Pipe.MTE3: "yellow",
}
_ASCII = str.maketrans("▁▂▃▄▅▆▇█▓▒░·─┬▏…⋮→▶●", "__--==##%&:.-+|~:>>*")


class Prose(Text):
    """A line that wraps, under its own indent. Other lines are cut at the edge of the screen."""

    indent = 0


def prose(*parts: Text | str, indent: int = 0) -> Prose:
    line = Prose()
    line.indent = indent
    for part in parts:
        line.append(part)
    return line


@dataclass(frozen=True)
class Page:
    """A Rich renderable whose lines are drawn for the width at hand."""

    draw: Callable[[int], Iterable[Text]]

    def lines(self, console: Console, width: int) -> Iterator[Text]:
        for line in self.draw(max(width, LEAST_WIDTH)):
            if isinstance(line, Prose) and line.cell_len > width > 2 * line.indent:
                first, *rest = line[line.indent :].wrap(console, width - line.indent)
                pieces = [line[: line.indent] + first, *(Text(" " * line.indent) + p for p in rest)]
            else:
                pieces = [line]
            for piece in pieces:
                piece.rstrip()
                piece.truncate(width, overflow="ellipsis")
                yield piece

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in self.lines(console, options.max_width):
            if options.ascii_only:
                line.plain = line.plain.translate(_ASCII).encode("ascii", "replace").decode()
            yield line


class Window(NamedTuple):
    """A stretch of the run, in cycles."""

    start: int
    stop: int

    @property
    def cycles(self) -> int:
        return max(1, self.stop - self.start)

    def edges(self, cells: int) -> Array:
        return np.linspace(self.start, self.start + self.cycles, cells + 1)

    def cell(self, cycle: float, cells: int) -> int:
        return math.floor((cycle - self.start) * cells / self.cycles)


def name(value: object) -> str:
    """Users' text, made safe and kept to one line."""
    return plain(value).plain.replace("\n", "\\n").replace("\t", " ")


def fit(text: str, width: int) -> str:
    """Cut or padded to a width."""
    line = Text(text)
    line.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return line.plain


def tail(text: str, width: int) -> str:
    """Cut from the left, if it is wider than that."""
    return text if cell_len(text) <= width else fit(text[::-1], width).rstrip()[::-1]


def heading(title: str, note: str = "") -> Text:
    return Text.assemble((title, "bold"), (f"  {note}" if note else "", "dim"))


def field(label: str, *parts: Text | str) -> Prose:
    return prose(Text(f"{label:<11}", "bold"), *parts, indent=11)


def percent(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0
    return "<1%" if 0 < share < 0.5 else f"{share:.0f}%"


def levels(shares: Array) -> Array:
    """Indices into LEVELS. Only nothing is blank."""
    return np.where(shares > 1e-9, np.clip(np.rint(shares * 8), 1, 8), 0).astype(np.int64)


def sparkline(shares: Array) -> str:
    return "".join(LEVELS[level] for level in levels(shares).tolist())


def painted(cells: Iterable[tuple[str, str]]) -> Text:
    """Characters, each with its style."""
    runs = groupby(cells, key=lambda cell: cell[1])
    return Text.assemble(*(("".join(glyph for glyph, _ in run), style) for style, run in runs))


def axis(window: Window, margin: int, cells: int, unit: str = "cycle") -> list[Text]:
    """A rule with ticks at round cycles, and their labels."""
    least = max(1, window.cycles * (len(f"{window.stop:,}") + 4) / cells)
    power = 10 ** math.floor(math.log10(least))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= least)
    cycles = range(-(-window.start // step) * step, window.start + window.cycles, step)
    ticks = {min(window.cell(cycle, cells), cells - 1): f"{cycle:,}" for cycle in cycles}
    fitting = {at: label for at, label in ticks.items() if at + len(label) <= cells}
    labels = ""
    for at, label in fitting.items():
        labels = labels.ljust(at) + label
    if len(fitting) < 2:  # One label gives no scale, so a short axis names its ends.
        first, last = (f"{cycle:,}" for cycle in window)
        first *= len(first) + len(last) < cells
        ticks = {0: first, cells - 1: last}
        labels = first + last.rjust(cells - len(first))
    rule = ("┬" if at in ticks else "─" for at in range(cells))
    lines = " " * margin + "".join(rule), unit.ljust(margin) + labels
    return [Text(line, "dim") for line in lines]


def grid(
    header: Sequence[str], rows: Iterable[Sequence[str]], align: str, gap: int = 2
) -> list[Text]:
    """Columns, each aligned as its `<` or `>` says. Far quicker than a Rich table."""
    table = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        room = " " * (width - cell_len(cell))
        return cell + room if side == "<" else room + cell

    lines = [Text((" " * gap).join(map(padded, row, widths, align))) for row in table]
    lines[0].stylize("dim")
    return lines
