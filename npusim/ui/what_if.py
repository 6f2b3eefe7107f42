"""What `--what-if` reports: the resources, ranked by what doubling each saves."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.text import Text

from npusim.trace import Trace
from npusim.trace.analysis.bottleneck import LATENCY, LAUNCH, START_UP, verdict
from npusim.ui.drawing import Page, grid, heading, prose
from npusim.ui.report import path_name

LEAST_GAIN = 0.005  # Of the run. Smaller gains share one line.
_BAR_CELLS = 40


def what_if_record(trace: Trace, saved_cycles: Mapping[str, int]) -> list[dict[str, Any]]:
    """The largest gain comes first."""
    return [
        {
            "resource": resource,
            "bottleneck": verdict(trace.header, resource),
            "cycles": trace.cycles - saved,
            "time_us": (trace.cycles - saved) / trace.header.chip.clock_mhz,
            "gain": saved / max(trace.cycles, 1),
        }
        for resource, saved in sorted(saved_cycles.items(), key=lambda each: -each[1])
    ]


def what_if_report(trace: Trace, saved_cycles: Mapping[str, int]) -> Page:
    return Page(lambda width: _lines(trace, what_if_record(trace, saved_cycles), width))


def _label(row: Mapping[str, Any]) -> str:
    resource, named = row["resource"], row["bottleneck"]
    return resource if resource == named else f"{named} {path_name(resource)}"


def _lines(trace: Trace, rows: list[dict[str, Any]], width: int) -> Iterator[Text]:
    yield Text()
    yield heading("What if", f"the same instructions on {trace.header.chip.name}, with one change")
    shown = [row for row in rows if abs(row["gain"]) >= LEAST_GAIN]
    cells = [
        (
            _label(row),
            "halved" if row["resource"] in (LAUNCH, LATENCY, START_UP) else "twice as fast",
            f"{row['cycles']:,}",
            f"{row['time_us']:,.2f}",
            f"{row['gain']:.1%}",
        )
        for row in shown
    ]
    if shown:
        titles, *lines = grid(("resource", "", "cycles", "us", "saves"), cells, "<<>>>")
        yield titles
        room = min(_BAR_CELLS, width - titles.cell_len - 2)
        for line, row in zip(lines, shown, strict=True):
            # A full bar is half of the run, which is all that doubling can save.
            yield line + Text("  " + "█" * round(room * min(2 * row["gain"], 1)), "green")
    if rest := [_label(row) for row in rows if row not in shown]:
        yield prose(Text(f"Under {LEAST_GAIN:.1%}: {', '.join(rest)}", "dim"))
    if not rows:
        yield prose("Nothing was launched, so there is nothing to save.")
