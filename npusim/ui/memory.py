"""Memory against time: the map of a core's buffers, and bandwidth."""

from collections.abc import Iterable, Iterator

import numpy as np
from rich.text import Text

from npusim.base.dtypes import Array
from npusim.base.text import byte_size
from npusim.soc import Memory
from npusim.trace.analysis.lanes import Spans
from npusim.trace.analysis.study import Study
from npusim.trace.columns import NO_ROW
from npusim.trace.header import Buffer
from npusim.ui.drawing import SELECTED, axis, fit, heading, name, percent, prose, sparkline
from npusim.ui.report import bandwidth, path_name
from npusim.ui.scope import Scope

_COLOURS = "blue", "green", "yellow", "magenta", "cyan"
_CHART_LINES = 4


def buffer_name(buffer: Buffer) -> str:
    return name(buffer.name) + ("" if buffer.slot is None else f"[{buffer.slot}]")


def buffers_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    for seat in scope.chosen(study):
        yield heading("Buffers", scope.caption(study, [seat]))
        yield from _buffer_map(study, scope, seat, width)
    yield Text("▁▄█ in use: from its first access to its last, for each turn of a slot", "dim")


def _buffer_map(study: Study, scope: Scope, seat: int, width: int) -> Iterator[Text]:
    buffers, uses = study.header.buffers, study.occupancy.uses(seat)
    longest = max((len(buffer_name(buffers[number])) for number in uses), default=0)
    name_width = min(max(longest, 6), width // 6)
    margin = name_width + 19
    edges = scope.window.edges(width - margin - 5)
    accesses = study.operation(scope.row).accesses if scope.row != NO_ROW else ()
    touched = {buffers[use.buffer] for use in accesses}

    def strip(label: Text, cycles: Array, amounts: Array, style: str) -> Text:
        """`amounts` is a running total at those cycles, which grows by one a cycle when full."""
        shares = np.diff(np.interp(edges, cycles, amounts)) / np.diff(edges)
        return Text.assemble(label, (sparkline(shares), style), f"{percent(shares.mean(), 1):>5}")

    if not uses:
        yield Text("This core uses no buffer.")
    for memory, (cycles, nbytes) in study.occupancy.steps(seat).items():
        capacity = study.header.chip.capacity_bytes[memory]
        own = sorted((buffers[n].address, n) for n in uses if buffers[n].memory is memory)
        note = f"{byte_size(study.peak_bytes.get(memory, 0))} of {byte_size(capacity)} taken"
        yield heading(memory, f"{note}, at most {byte_size(nbytes.max())} in use at once")
        if study.header.launches:  # Those of the launches in sight.
            first, last = scope.window
            own = [
                (at, n) for at, n in own if ((uses[n].start < last) & (uses[n].stop > first)).any()
            ]
        colours: dict[str, str] = {}
        for address, number in own:
            buffer, (start, stop) = buffers[number], uses[number]
            colour = colours.setdefault(buffer.name, _COLOURS[len(colours) % len(_COLOURS)])
            label = Text.assemble(
                (f"{address:#07x} ", "dim"),
                (fit(buffer_name(buffer), name_width), SELECTED * (buffer in touched)),
                f"{byte_size(buffer.nbytes):>10} ",
            )
            running = np.r_[0, (stop - start).cumsum()].repeat(2)[1:-1]
            yield strip(label, np.stack([start, stop], 1).ravel(), running, colour)
        filled = np.r_[0, (np.diff(cycles) * (nbytes[:-1] / max(capacity, 1))).cumsum()]
        yield strip(Text(f"{'':8}occupancy".ljust(margin)), cycles, filled, "bold")
    yield from axis(scope.window, margin, len(edges) - 1)


def bandwidth_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    chip, seats, margin = study.header.chip, scope.every(study), 12
    edges = scope.window.edges(width - margin)

    def rate(spans: Iterable[Spans]) -> Array:
        moved = [each.between(seats, edges).sum(axis=0) for each in spans]
        per_cycle: Array = sum(moved, np.zeros(len(edges) - 1)) / np.diff(edges)
        return per_cycle.round(6)

    def chart(title: str, rates: Array, lines: int, style: str, limit: float) -> Iterator[Text]:
        moved = byte_size(rates.mean() * scope.window.cycles)
        mean = f"{bandwidth(study, rates.mean())} ({percent(rates.mean(), limit)} of the limit)"
        yield heading(title, f"{moved}, mean {mean}")
        top = rates.max() or 1.0
        for line in reversed(range(lines)):
            label = bandwidth(study, top) if line == lines - 1 else ""
            shares = np.minimum(rates / top * lines - line, 1)
            yield Text.assemble((f"{label:>{margin - 1}} ", "dim"), (sparkline(shares), style))

    yield heading("Bandwidth", scope.caption(study, seats))
    paths = {path: rate(spans) for path, spans in study.traffic.paths.items()}
    if not paths:
        yield Text("The kernel copies nothing.")
        return
    spare = (scope.height or 100) - 7
    lines = max(1, min(_CHART_LINES, spare // (len(paths) + 1) - 1))
    loads = sum((r for path, r in paths.items() if path.startswith(Memory.GM)), rate(()))
    stores = sum((r for path, r in paths.items() if path.endswith(Memory.GM)), rate(()))
    hits = rate(study.traffic.hits)
    if chip.l2_bytes_per_cycle:
        yield from chart("Loads from GM", loads - hits, lines, "red", chip.gm_bytes_per_cycle)
    else:
        yield from chart("GM", loads + stores, lines, "red", chip.gm_bytes_per_cycle)
    for at, (path, rates) in enumerate(paths.items()):
        users = sum(seat in study.traffic.seats[path] for seat in seats)
        limit = chip.path_bytes_per_cycle[path] * users
        yield from chart(path_name(path), rates, lines, _COLOURS[at % len(_COLOURS)], limit)
    if chip.l2_bytes_per_cycle:
        yield heading("L2 hit rate", f"{percent(hits.sum(), loads.sum())} of the bytes loaded")
        shares = sparkline(hits / np.maximum(loads, 1e-9))
        cells = (
            hit if hit != " " or not load else "·" for hit, load in zip(shares, loads, strict=True)
        )
        yield Text.assemble((f"{'100%':>{margin - 1}} ", "dim"), ("".join(cells), "cyan"))
    yield from axis(scope.window, margin, len(edges) - 1)
    no_l2 = "· loads that all miss" if chip.l2_bytes_per_cycle else "This chip has no L2."
    yield prose(Text(f"Each chart is scaled to its peak, on the left.  {no_l2}", "dim"))
