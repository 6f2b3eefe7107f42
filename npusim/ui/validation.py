"""What `npusim validate` prints."""

import math
from collections.abc import Iterator, Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npusim.base.text import counted
from npusim.ui.terminal import plain
from npusim.validation.replaying import Replayed, Skipped
from npusim.validation.scores import (
    CLEARLY_SLOWER,
    Score,
    by_chip_and_operator,
    order_by_gap,
    pipe_scores,
    score,
    study_order,
)

WORST_ROWS = 10
SHOWN_PLACES = 4
PLOT_COLUMNS, PLOT_LINES = 64, 20
_SCORE_COLUMNS = ("rows", "median", "mean", "worst", "roofline\nmedian", "roofline\nmean")
# The largest error of the rows in a cell of the plot chooses its mark.
_MARKS = ((0.15, "o", "green"), (0.40, "+", "yellow"), (math.inf, "x", "red"))


def validation_report(
    rows: Sequence[Replayed],
    skipped: Sequence[Skipped],
    totals: Mapping[str, Score],
    credits: Mapping[str, str],
) -> RenderableType:
    sections: dict[str, RenderableType] = {}
    if rows:
        groups = by_chip_and_operator(rows)
        sections["Absolute error by chip and operator"] = _scores(
            ("chip", "operator"), {key: score(group) for key, group in groups.items()}
        )
        if pipes := pipe_scores(rows):
            sections["Absolute error of pipes that were busy for over a third of a run"] = _scores(
                ("pipe",), {(pipe,): each for pipe, each in pipes.items()}
            )
        if bands := order_by_gap(rows):
            table = _table((), ("simulated\napart by over", "pairs", "in the\nmeasured order"))
            for gap, pairs, in_order in bands:
                table.add_row(f"{gap:.0%}", f"{pairs:,}", f"{in_order:,}")
            sections["Variants of one sample"] = table
        sections["Worst rows"] = _worst(rows)
        sections["Simulated against measured time, us"] = Group(*_plot(rows))
    if skipped:
        sections[f"Not replayed: {counted(len(skipped), 'row')}"] = _skipped(skipped)
    if credits:
        lines = (f"{source}, by {place}" for source, place in credits.items())
        sections["Measured and published on GitHub"] = plain("\n".join(lines), "dim")
    if totals:
        overall = _scores(("set",), {(name,): each for name, each in totals.items()})
        sections["Absolute error in all"] = Group(overall, *_order(rows))
    parts = [(Text(), Text(title, "bold"), body) for title, body in sections.items()]
    return Group(*[part for section in parts for part in section][1:])


def _table(words: Sequence[str], numbers: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in words:
        table.add_column(name, overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _scores(names: Sequence[str], scores: Mapping[tuple[str, ...], Score]) -> Table:
    has_roofline = any(each.roofline_median is not None for each in scores.values())
    table = _table(names, _SCORE_COLUMNS if has_roofline else _SCORE_COLUMNS[:-2])
    for key, each in scores.items():
        errors = each.median, each.mean, each.worst, each.roofline_median, each.roofline_mean
        cells = (
            "-" if error is None else f"{error:.1%}" for error in errors[: 3 + 2 * has_roofline]
        )
        table.add_row(*map(plain, key), f"{each.rows:,}", *cells)
    return table


def _order(rows: Sequence[Replayed]) -> Iterator[Text]:
    if pairs := study_order(rows):
        yield Text(
            f"\nPoints of one study over {CLEARLY_SLOWER - 1:.0%} apart: "
            f"{sum(pairs)} of {counted(len(pairs), 'pair')} in the measured order"
        )


def _worst(rows: Sequence[Replayed]) -> Table:
    table = _table(("row", "problem"), ("measured\nus", "simulated\nus", "error"))
    for row in sorted(rows, key=lambda row: -abs(row.error))[:WORST_ROWS]:
        what = row.measurement
        table.add_row(
            plain(what.id),
            plain(f"{what.soc} {what.op} {what.cache} {what.problem}"),
            f"{what.measured_us:,.2f}",
            f"{row.simulated_us:,.2f}",
            f"{row.error:+.0%}",
        )
    return table


def _skipped(skipped: Sequence[Skipped]) -> Table:
    places: dict[tuple[str, str], list[str]] = {}
    for each in skipped:
        places.setdefault((each.op, each.reason), []).append(each.id)
    table = _table(("where", "operator", "reason"))
    for (op, reason), ids in places.items():
        more = f" and {len(ids) - SHOWN_PLACES:,} more" * (len(ids) > SHOWN_PLACES)
        table.add_row(plain(", ".join(ids[:SHOWN_PLACES]) + more), plain(op), plain(reason))
    return table


def _plot(rows: Sequence[Replayed]) -> Iterator[Text]:
    """Both axes span the same whole decades, so that agreement is the diagonal."""
    times = [time for row in rows for time in (row.measurement.measured_us, row.simulated_us)]
    low = math.floor(math.log10(min(times)))
    decades = range(low, math.floor(math.log10(max(times))) + 2)

    def place(time_us: float, cells: int) -> int:
        return round((math.log10(time_us) - low) / (len(decades) - 1) * (cells - 1))

    marks = {
        (round(column * (PLOT_LINES - 1) / (PLOT_COLUMNS - 1)), column): (".", "dim")
        for column in range(PLOT_COLUMNS)
    }
    for row in sorted(rows, key=lambda row: abs(row.error)):
        cell = place(row.simulated_us, PLOT_LINES), place(row.measurement.measured_us, PLOT_COLUMNS)
        marks[cell] = next((mark, style) for most, mark, style in _MARKS if abs(row.error) <= most)
    labels = {place(10.0**power, PLOT_LINES): f"{10.0**power:g}" for power in decades}
    for line in reversed(range(PLOT_LINES)):
        cells = (marks.get((line, column), " ") for column in range(PLOT_COLUMNS))
        text = Text.assemble(f"{labels.get(line, ''):>7} |", *cells, no_wrap=True)
        text.rstrip()
        yield text
    axis = ""
    for power in decades:
        axis = f"{axis} ".ljust(9 + place(10.0**power, PLOT_COLUMNS)) + f"{10.0**power:g}"
    yield Text(f"{'+':>9}{'-' * PLOT_COLUMNS}", no_wrap=True)
    yield Text(axis, no_wrap=True)
    key = (f"{mark} within {most:.0%}" for most, mark, _ in _MARKS[:-1])
    yield Text(f"{'':9}across: measured   {'   '.join(key)}   {_MARKS[-1][1]} beyond", "dim")
