"""The launches of a trace that has several: as a table, as a lane, and against another trace's."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import starmap, zip_longest

from rich.text import Text

from npusim.trace.analysis.overview import LaunchLine, launch_lines
from npusim.trace.analysis.study import Study
from npusim.ui.drawing import Window, fit, grid, name, percent

_NAME_WIDTH = 24


def _name(line: LaunchLine) -> str:
    return fit(name(line.name), _NAME_WIDTH).rstrip()


def _time(line: LaunchLine) -> str:
    return f"{'~' * line.is_estimate}{line.time_us:,.2f}"


def table(study: Study, most: int | None = None) -> Iterator[Text]:
    lines, has_l2 = launch_lines(study), study.header.chip.l2_bytes > 0
    rows = [
        [
            *(str(number), _name(line), f"{line.start_cycle:,}", _time(line)),
            percent(line.cycles, study.header.whole_cycles),
            percent(line.l2_hit_bytes, line.loaded_bytes) if line.loaded_bytes and has_l2 else "-",
            line.bottleneck,
        ]
        for number, line in enumerate(lines[:most])
    ]
    titles = "launch", "name", "from cycle", "us", "share", "L2 hits", "bottleneck"
    yield from grid(titles, rows, "><>>>><")
    if len(rows) < len(lines):
        yield Text(f"and {len(lines) - len(rows):,} more, which `npusim show` lists", "dim")
    yield Text()


def lane(study: Study, window: Window, cells: int) -> Text:
    """A mark where each launch starts, and as much of its number and name as fits."""
    glyphs = [" "] * cells
    for number, launch in enumerate(study.header.launches):
        start, stop = launch.first.cycle, launch.first.cycle + launch.cycles
        first, last = window.cell(start, cells), window.cell(stop, cells)
        if first < cells and stop > window.start:
            label = name(f"{number} {launch.name}").encode("ascii", "replace").decode()
            label = "▏" * (first >= 0) + label
            first = max(first, 0)
            room = min(max(last - first, 1), cells - first)
            if room < len(str(number)) + 1:  # A part of a number would read as another.
                label = "▏"
            glyphs[first : first + room] = label[:room].ljust(room)
    return Text("".join(glyphs), "cyan")


def side_by_side(a: Study, b: Study) -> list[Text]:
    """Launches of one name share a line where their order allows, and so do those between."""
    before, after = launch_lines(a), launch_lines(b)
    matcher = SequenceMatcher(None, [x.name for x in before], [x.name for x in after])
    rows: list[list[str]] = []
    for _, old_first, old_stop, new_first, new_stop in matcher.get_opcodes():
        old, new = before[old_first:old_stop], after[new_first:new_stop]
        rows += starmap(_compared, zip_longest(old, new))
    return grid(["launch", "A, us", "B, us", "", "bottleneck"], rows, "<>>><")


def _compared(old: LaunchLine | None, new: LaunchLine | None) -> list[str]:
    both = [each for each in (old, new) if each]
    times = (_time(each) if each else "-" for each in (old, new))
    change = f"{new.time_us / old.time_us - 1:+.1%}" if old and new and old.time_us else ""
    return [_changed(map(_name, both)), *times, change, _changed(each.bottleneck for each in both)]


def _changed(words: Iterable[str]) -> str:
    return " → ".join(dict.fromkeys(words))
