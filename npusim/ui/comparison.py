"""Two traces side by side."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from npusim.base.text import byte_size, setting_text, settings_text
from npusim.trace import Trace
from npusim.trace.analysis.advice import advise
from npusim.trace.analysis.overview import split_path
from npusim.trace.header import Header, Launch
from npusim.trace.summary import summarise
from npusim.ui import launches, report, timeline
from npusim.ui.drawing import Window, axis, fit, grid, heading, name, prose
from npusim.ui.scope import Scope

_LEAST_SHARE = 0.01


def _settings(header: Header) -> dict[str, str]:
    """Of several launches, each is named for its kernel, and lists the values that it takes."""
    found: dict[str, dict[str, None]] = {}
    launches: Sequence[Header | Launch] = header.launches or [header]
    for each in launches:
        for key, value in {
            **each.tensors,
            **each.attrs,
            **each.tiling,
            "cache": each.cache,
        }.items():
            label = f"{each.name} {key}" if header.launches else key
            found.setdefault(name(label), {})[name(setting_text(value))] = None
    return {label: ", ".join(values) for label, values in found.items()}


def _facts(trace: Trace, with_bytes_moved: bool) -> dict[str, str]:
    header, study, summary = trace.header, trace._study, summarise(trace)
    moved = summary.path_bytes if with_bytes_moved else {}
    return {
        **_settings(header),
        "clock": f"{header.chip.clock_mhz:g} MHz",
        "cores used": str(len(study.seats)),
        "bottleneck": summary.bottleneck,
        "advice": ", ".join({each.kind: 0 for each in advise(study)}) or "none",
        **{report.path_name(path): byte_size(n) for path, n in moved.items()},
        **{f"{memory} taken": byte_size(n) for memory, n in summary.peak_bytes.items()},
    }


def unlike_work(a: Trace, b: Trace) -> str | None:
    """What makes the times of two runs no measure of a change to a kernel or its tiling."""

    def work(trace: Trace) -> dict[str, set[str]]:
        launches: Sequence[Header | Launch] = trace.header.launches or [trace.header]
        return {
            "kernels": {each.name for each in launches},
            "tensors": {str(spec) for each in launches for spec in each.tensors.values()},
            "attributes": {settings_text(each.attrs) for each in launches} - {""},
            "chips": {trace.header.chip.name},
        }

    first, second = work(a), work(b)
    unlike = [key for key in first if first[key] != second[key]]
    return f"Note: A and B differ in their {', '.join(unlike)}" if unlike else None


def _verdict(a: Trace, b: Trace) -> Text:
    if a.time_us == b.time_us or not (a.time_us and b.time_us):
        return Text(f"A takes {a.time_us:,.2f} us and B takes {b.time_us:,.2f} us", "bold")
    ratio, change = a.time_us / b.time_us, f"{b.time_us / a.time_us - 1:+.1%} time"
    if ratio > 1:
        return Text(f"B is {ratio:.2f} times as fast as A ({change})", "bold green")
    return Text(f"B takes {1 / ratio:.2f} times as long as A ({change})", "bold red")


def compare(a: Trace, b: Trace, width: int) -> Iterator[Text]:
    """On chips with different clocks, times are in nanoseconds."""
    traces = {"A": a, "B": b}
    in_cycles = a.header.chip.clock_mhz == b.header.chip.clock_mhz
    unit = "cycle" if in_cycles else "ns"
    scales = [1 if in_cycles else 1000 / each.header.chip.clock_mhz for each in (a, b)]
    for label, trace in traces.items():
        yield prose(Text(f"{label}  ", "bold"), report.title(trace._study), indent=3)
    chip_notes = dict.fromkeys(each.header.chip.caveat for each in (a, b))
    yield from (prose(Text(name(note), "yellow")) for note in chip_notes if note)
    for label, trace in traces.items():
        if note := report.estimate_note(trace.header):
            yield prose(Text(f"{label}  ", "bold"), Text(name(note), "yellow"), indent=3)
    yield _verdict(a, b)
    if several := bool(a.header.launches or b.header.launches):
        yield Text()
        yield from launches.side_by_side(a._study, b._study)

    # The size of a sample says nothing of a kernel, so its totals are not compared.
    are_whole = not (a.header.is_projected or b.header.is_projected)
    before, after = _facts(a, are_whole), _facts(b, are_whole)
    rows = [
        [fit(each, (width - 10) // 3).rstrip() for each in (key, *values)] + [""]
        for key in before | after
        if (values := (before.get(key, "-"), after.get(key, "-")))[0] != values[1]
    ]
    first, second = (
        {cause: round(n * scale) for cause, n in split_path(each._study).by_cause.items()}
        for each, scale in zip((a, b), scales, strict=True)
    )
    longest = max(a.header.cycles * scales[0], b.header.cycles * scales[1])
    changes = {cause: second.get(cause, 0) - first.get(cause, 0) for cause in first | second}
    path = [
        [f"  {cause}", f"{first.get(cause, 0):,}", f"{second.get(cause, 0):,}", f"{change:+,}"]
        for cause, change in sorted(changes.items(), key=lambda each: -abs(each[1]))
        if abs(change) > _LEAST_SHARE * longest
    ]
    if path and are_whole:
        rows += [[f"critical path, {'cycles' if in_cycles else unit}", "", "", ""], *path]
    yield Text()
    yield from (
        grid(["changed", "A", "B", ""], rows, "<>>>")
        if rows
        else [Text(f"Nothing{' else' * several} changed." if are_whole else "No setting changed.")]
    )

    yield Text()
    for (label, trace), scale in zip(traces.items(), scales, strict=True):
        study, scope = trace._study, Scope(Window(0, round(longest / scale)))
        part = ", in the sample" * trace.header.is_projected
        yield heading(label, Scope.whole(study).caption(study, study.last_seats) + part)
        yield from timeline.lanes(study, scope, width)
    yield from axis(Window(0, round(longest)), timeline.MARGIN, timeline.lane_width(width), unit)
    yield Text(timeline.LEGEND, "dim")
