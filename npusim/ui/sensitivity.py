"""Plots a sweep's best times against each figure of the chip that it varied."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from npusim.search.exports import Point
from npusim.search.records import Exploration
from npusim.ui.terminal import plain

_BAR_CELLS = 36


def plots(points: Sequence[Point], unchanged_us: float, label: str) -> Iterator[Text]:
    """For one problem. Where other figures vary too, a bar goes on to their slowest case."""
    times = [
        (point.overrides, point.found.best.time_us / unchanged_us)
        for point in points
        if isinstance(point.found, Exploration)
    ]
    cells_per_unit = _BAR_CELLS / max([1, *(time for _, time in times)])
    for key in points[0].overrides:
        values = dict.fromkeys(point.overrides[key] for point in points)
        if len(values) == 1:
            continue
        yield Text.assemble("\n", plain(f"Time against {key}", "bold"), plain(f"  {label}", "dim"))
        width = max(map(len, ["unchanged", *values]))
        yield _bar("unchanged".rjust(width), [1], cells_per_unit, f"  {unchanged_us:,.2f} us")
        for value in values:
            own = [time for overrides, time in times if overrides[key] == value]
            yield _bar(value.rjust(width), own, cells_per_unit)


def _bar(name: str, times: Sequence[float], cells_per_unit: float, note: str = "") -> Text:
    if not times:
        return plain(f"{name}  no winner")
    least, most = (round(each(times) * cells_per_unit) for each in (min, max))
    span = " to ".join(dict.fromkeys(f"{each(times):.2f}x" for each in (min, max)))
    bar = f"{'#' * least}{'-' * (most - least)}".ljust(_BAR_CELLS)
    return Text.assemble(plain(name), "  ", (bar, "dim" if note else "cyan"), f" {span}{note}")
