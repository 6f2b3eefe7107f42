"""What `npusim explore` prints: a report for one problem, or a table for a sweep."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npusim.base.errors import NpuSimError
from npusim.base.text import byte_size, counted, number_ranges, setting_text, settings_text
from npusim.hardware.accuracy import TIE_MARGIN
from npusim.search import analysis
from npusim.search.exports import Point
from npusim.search.records import Exploration, Setting, Tiling, Trial
from npusim.ui.terminal import plain

_TIE = "="
_TIE_NOTE = f"{_TIE} marks a tie: within {TIE_MARGIN:.0%}, where a chip may rank them otherwise"
_HEAT = ((0.05, "pale_green3"), (0.15, "khaki1"), (0.5, "orange1"), (float("inf"), "indian_red1"))
_MAP_ROWS, _MAP_COLUMNS = 12, 8
_BAR_CELLS = 20
_SHOWN_FAILURES = 5
_ALLOWANCES = (TIE_MARGIN, 0.1, 0.25, 1.0)


def _table(*headings: str, left: Sequence[str] = ()) -> Table:
    """Numbers lie to the right and are never cut. The columns in `left` hold text, which folds."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in headings:
        if name in left:
            table.add_column(plain(name), overflow="fold")
        else:
            table.add_column(plain(name), justify="right", no_wrap=True)
    return table


def _heading(title: str, note: str = "") -> Text:
    return Text.assemble("\n", plain(title, "bold"), plain(f"  {note}" * bool(note), "dim"))


def _percent(slowdown: float) -> str:
    if slowdown >= 9:
        return f"{slowdown + 1:,.0f}x"
    return f"+{slowdown:.1%}" if slowdown < 0.1 else f"+{slowdown:.0%}"


def _time(trial: Trial) -> str:
    return f"{'~' * trial.is_estimate}{trial.time_us:,.2f}"


def _gain(found: Exploration, trial: Trial) -> str:
    gain = found.gain(trial)
    return "-" if gain is None else f"{gain:.2f}x"


def _changes(tiling: Tiling, base: Tiling) -> str:
    return settings_text({name: value for name, value in tiling.items() if base.get(name) != value})


def _pairs(values: Mapping[str, object], joint: str = "=") -> str:
    return " ".join(f"{name}{joint}{setting_text(value)}" for name, value in values.items())


def _against_default(found: Exploration) -> str:
    best, default = found.best, found.default
    if default is None:
        return "does not run here, or fails its checks"
    if default.tiling == best.tiling:
        return "is the best"
    gap = analysis.slowdown(default, best)
    if gap < 0:
        verdict = f"faster than any tiling allowed here, by {analysis.slowdown(best, default):.1%}"
    elif found.is_tie(default):
        verdict = f"a tie ({_percent(gap)})"
    else:
        verdict = f"the best is {_gain(found, best)} as fast"
    changes = _changes(default.tiling, best.tiling) or "the source's own values"
    return f"{_time(default)} us with {changes}, bound by {default.bottleneck}: {verdict}"


def _overview(found: Exploration) -> Table:
    best, soc = found.best, found._soc
    memories = ", ".join(
        f"{byte_size(nbytes)} of {name}" for name, nbytes in best.buffer_bytes.items()
    )
    search = f"{found._tried:,} of {counted(found.legal, 'legal tiling')}"
    resumed = f", {found._resumed:,} of them from the results file" * bool(found._resumed)
    outranked = f"; a lower bound dropped {found.outranked:,}" * bool(found.outranked)
    estimates = sum(each.is_estimate for each in found.trials)
    rows = {
        "best": plain(settings_text(best.tiling) or "there is nothing to tile", "bold green"),
        "time": f"{_time(best)} us, {best.cycles:,} cycles, bound by {best.bottleneck}",
        "limit": best.limit_cycles
        and f"{best.limit_cycles / soc.clock_mhz:,.2f} us for this work, launch aside; "
        f"the best takes {best.cycles / best.limit_cycles:.2f} times that",
        "uses": ", ".join(filter(None, (counted(best.cores, "core"), memories))),
        "default": _against_default(found),
        "checked": f"no findings; {found._verdict.text}",
        "tried": search + resumed + outranked,
        "estimated": estimates and f"{counted(estimates, 'trial')}, marked ~, from a part of each",
        "ruled out": "\n".join(f"{count:,}: {why}" for why, count in found.ruled_out.items()),
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows.items():
        if value:
            grid.add_row(name, value if isinstance(value, Text) else plain(value))
    return grid


def _ranking(found: Exploration, top: int) -> Iterator[RenderableType]:
    yield _heading("Ranking", _TIE_NOTE)
    differs = "differs from the best in"
    table = _table(
        "#", "us", "gain", "buffers", "bottleneck", differs, left=("bottleneck", differs)
    )
    for rank, trial in enumerate(found.trials, 1):
        if rank <= top or trial == found.default:
            changes = plain(_changes(trial.tiling, found.best.tiling))
            changes += (
                Text(" " * bool(changes) + "(default)", "dim") if trial == found.default else ""
            )
            table.add_row(
                f"{_TIE * (rank > 1 and found.is_tie(trial))}{rank}",
                _time(trial),
                _gain(found, trial),
                byte_size(trial.total_buffer_bytes),
                plain(trial.bottleneck),
                changes,
            )
    yield table


def _band_label(values: Sequence[Setting], joint: str) -> str:
    return joint.join(dict.fromkeys(map(setting_text, (values[0], values[-1]))))


def _heat_cell(found: Exploration, trial: Trial | None) -> Text:
    if trial is None:
        return Text(".", "dim")
    if found.is_tie(trial):
        return Text(f"{'best' if trial is found.best else _TIE:>6}", "bold black on green3")
    gap = analysis.slowdown(trial, found.best)
    colour = next(colour for limit, colour in _HEAT if gap < limit)
    return Text(f"{_percent(gap):>6}", f"black on {colour}")


def _heat_map(found: Exploration, down: str, across: str) -> Iterator[RenderableType]:
    yield _heading(f"{down} against {across}", "the fastest trial of each pair; . means none")
    columns = analysis.bands(found.trials, across, _MAP_COLUMNS)
    table = _table(f"{down} \\ {across}", *(_band_label(each, "-\n") for each in columns))
    for row in analysis.bands(found.trials, down, _MAP_ROWS):
        cells = (analysis.fastest_with(found.trials, {down: row, across: each}) for each in columns)
        table.add_row(plain(_band_label(row, "-")), *(_heat_cell(found, each) for each in cells))
    yield table


def _influences(found: Sequence[analysis.Influence]) -> Iterator[RenderableType]:
    yield _heading("What matters", "the costliest change to a good tiling, of those tried")
    table = _table("parameter", "from", "to", "costs", "", left=("parameter", ""))
    for name, good, bad, slowdown, other_changes in found:
        bar = Text("a tie", "dim")
        if slowdown >= TIE_MARGIN:
            bar = Text("#" * max(1, round(_BAR_CELLS * slowdown / found[0].slowdown)), "cyan")
        if other_changes:
            bar += Text(f" with {counted(other_changes, 'other change')}", "dim")
        values = (plain(setting_text(each)) for each in (good, bad))
        table.add_row(plain(name), *values, _percent(slowdown), bar)
    yield table


def _trade_offs(found: Exploration) -> Iterator[RenderableType]:
    """From each Pareto front, the thriftiest trial within each of a few allowances of time."""
    best, differs = found.best, "differs from the best in"
    table = _table("saves", "buffers", "cores", "us", "costs", differs, left=("saves", differs))
    for resource, use in analysis.RESOURCES.items():
        front = analysis.trade_off(found.trials, resource)
        within = {
            sum(analysis.slowdown(each, best) < allowance for each in front) - 1
            for allowance in _ALLOWANCES
        }
        for trial in (front[at] for at in sorted(within) if use(front[at]) < use(best)):
            table.add_row(
                resource.replace("_bytes", "s"),
                byte_size(trial.total_buffer_bytes),
                str(trial.cores),
                _time(trial),
                _TIE if found.is_tie(trial) else _percent(analysis.slowdown(trial, best)),
                plain(_changes(trial.tiling, best.tiling)),
            )
    yield _heading("Trade-offs", "time against buffer bytes and cores")
    yield table if table.rows else Text("No trial needs less, short of twice the time.")


def _troubles(found: Exploration, label: str = "") -> Iterator[Text]:
    for title, failures in (
        ("faster, but REJECTED by the checks", found.rejected),
        ("failed", found.failures),
    ):
        if not failures:
            continue
        yield plain(f"\n{label}{counted(len(failures), 'tiling')} {title}", "bold red")
        counts = Counter(each.reason for each in failures)
        for reason, count in counts.most_common(_SHOWN_FAILURES):
            tiling = next(each.tiling for each in failures if each.reason == reason)
            others = f" and {count - 1} more" * (count > 1)
            yield plain(f"{settings_text(tiling)}{others}: {reason}")
        if len(counts) > _SHOWN_FAILURES:
            yield Text("--csv and --json list them all.", "dim")


def _caveats(points: Sequence[Point]) -> list[Text]:
    caveats = dict.fromkeys(point.soc.caveat for point in points)
    return [plain(f"\n{caveat}", "yellow") for caveat in caveats if caveat]


def exploration_report(
    point: Point, found: Exploration, top: int, axes: Sequence[str]
) -> RenderableType:
    details = f"  {_pairs(point.inputs)}  {_pairs(point.overrides)}".rstrip()
    title = Text.assemble(plain(f"{point.op} on {point.soc.name}", "bold"), plain(details), "\n")
    parts: list[RenderableType] = [title, _overview(found)]
    if weights := analysis.influences(found.trials):
        parts += _ranking(found, top)
        weightiest = [each.parameter for each in weights[:2]]
        weightiest.sort(key=lambda name: -len(analysis.values_of(found.trials, name)))
        if len(axes or weightiest) == 2:
            parts += _heat_map(found, *(axes or weightiest))
        parts += [*_influences(weights), *_trade_offs(found)]
    return Group(*parts, *_troubles(found), *_caveats([point]))


def _differences(points: Sequence[Point]) -> list[str]:
    """For each point, the chip and what else sets it apart from the others."""
    facts = [{**point.attrs, **point.inputs, **point.overrides} for point in points]
    varied = [name for name in facts[0] if any(each[name] != facts[0][name] for each in facts)]
    return [
        f"{point.soc.name} {_pairs({name: each[name] for name in varied})}".rstrip()
        for point, each in zip(points, facts, strict=True)
    ]


def sweep_report(points: Sequence[Point]) -> RenderableType:
    words = "problem", "bottleneck", "best tiling"
    table = _table("#", "problem", "us", "gain", "bottleneck", "best tiling", left=words)
    notes: list[Text] = []
    unchecked = []
    for number, (point, label) in enumerate(zip(points, _differences(points), strict=True), 1):
        found = point.found
        if isinstance(found, NpuSimError):
            table.add_row(str(number), plain(label), "-", "-", "-", Text("none: see below", "red"))
            notes.append(plain(f"\n#{number}: {found}", "red"))
            continue
        best, default = found.best, found.default
        unchecked += [number] * (not found._is_compared)
        is_tie = default and default.cycles >= best.cycles and found.is_tie(default)
        table.add_row(
            str(number),
            plain(label),
            _time(best),
            f"{_TIE * bool(is_tie)}{_gain(found, best)}",
            plain(best.bottleneck),
            plain(settings_text(best.tiling)),
        )
        notes += _troubles(found, f"#{number}: ")
    title = plain(
        f"{points[0].op}: the best tiling for {counted(len(points), 'problem')}\n", "bold"
    )
    legend = Text(f"\ngain is over the default tiling\n{_TIE_NOTE}", "dim")
    if any(isinstance(p.found, Exploration) and p.found.best.is_estimate for p in points):
        legend += "\n~ marks an estimate, from a part of a run that is too long to simulate whole"
    if unchecked:
        notes.insert(0, Text(f"values not compared in #{number_ranges(unchecked)}", "yellow"))
    return Group(title, table, legend, *notes, *_caveats(points))


def run_lines(points: Sequence[Point]) -> Text:
    """To be printed unwrapped, so that a line can be copied."""
    lines = [plain(point.command) for point in points if point.command]
    title = _heading("Run the winner" if len(points) == 1 else "Run the winners")
    return Text("\n").join([title, *lines] if lines else [])
