"""The views of a trace, by name, and the first of them: the summary."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from functools import lru_cache

from rich.text import Text

from npusim.base.findings import Location
from npusim.trace.analysis.index import Cause
from npusim.trace.analysis.overview import Analysis, analyse, path_by_call_path
from npusim.trace.analysis.study import Study
from npusim.trace.header import Site
from npusim.ui import instructions, memory, report, timeline
from npusim.ui.drawing import field, name, percent, prose
from npusim.ui.scope import Scope

MOST_LINES = 3


class View(StrEnum):
    SUMMARY = "summary"
    TIMELINE = "timeline"
    CORES = "cores"
    BUFFERS = "buffers"
    BANDWIDTH = "bandwidth"
    SOURCE = "source"
    INSTRUCTIONS = "instructions"
    ACCESSES = "accesses"


_analysis = lru_cache(maxsize=1)(analyse)


def _shares(parts: Mapping[str, int], cycles: int) -> str:
    large = {part: count for part, count in parts.items() if count >= 0.02 * cycles}
    return ", ".join(f"{part} {percent(count, cycles)}" for part, count in large.items())


def _code(site: Site | Location, source: str, callers: str = "") -> Text:
    return Text.assemble(
        (instructions.place(Site(site.file, site.line)) + callers, "cyan"), f"  {name(source)}"
    )


def _advice(analysis: Analysis) -> Iterator[Text]:
    launch_cycles = analysis.critical_path.by_cause.get(Cause.LAUNCH, 0)
    dominates = analysis.bottleneck == Cause.LAUNCH and 3 * launch_cycles > analysis.cycles
    if not analysis.advice and dominates:
        share = percent(launch_cycles, analysis.cycles)
        fix = "to gain much, give each launch more work, or fuse this kernel with another"
        yield field("Advice", f"the launch dominates, at {share} of the run: {fix}")
    elif not analysis.advice:
        yield field("Advice", Text("none: no common flaw costs much here", "green"))
    for at, advice in enumerate(analysis.advice):
        stake = f"about {advice.cycles:,} cycles ({percent(advice.cycles, analysis.cycles)})"
        yield field("" if at else "Advice", Text(advice.kind, "bold yellow"), f": {stake} at stake")
        yield field("", name(advice.message))
        yield from (Text(" " * 11) + _code(each, each.source) for each in advice.locations)
        yield field("", Text("fix: ", "bold"), advice.fix)


def summary_view(study: Study, scope: Scope, width: int) -> Iterator[Text]:
    analysis = _analysis(study)
    path, cycles = analysis.critical_path, analysis.cycles
    yield from report.problem(study)
    limits = _shares(analysis.limits, cycles)
    yield field("Bottleneck", Text(analysis.bottleneck, "bold red"))
    if limits:
        yield field("Chip used", limits)
    if len(study.seats) > 1 and not study.header.launches:
        ends = analysis.end_cycles.values()
        spread = f"cores end from cycle {min(ends):,} to {max(ends):,}"
        yield field("Balance", f"{analysis.balance:.0%}: {spread}")
    if cycles:
        yield field("Critical", _shares(path.by_cause, cycles))
        yield field("  by pipe", _shares(path.by_pipe, cycles))
    by_path = path_by_call_path(study)
    hottest = [at for at in (-by_path).argsort(kind="stable")[:MOST_LINES].tolist() if by_path[at]]
    for at, number in enumerate(hottest):
        site, count = study.call_paths[number][0], int(by_path[number])
        fork = study.forks.get(site)
        callers = f" {instructions.called_from(site, fork[number])}" if fork else ""
        label = Text(f"{'' if at else '  by line':<11}", "bold")
        share = f"{percent(count, cycles):>3}  "
        yield Text.assemble(label, share, _code(site, study.source(site), callers))
    yield from report.first_launch(study)
    yield from report.assumptions(study)
    yield from _advice(analysis)
    yield from timeline.overview(study, scope, width)
    yield from report.findings(study)


_DRAWERS: dict[View, Callable[[Study, Scope, int], Iterable[Text]]] = {
    View.SUMMARY: summary_view,
    View.TIMELINE: timeline.timeline_view,
    View.CORES: timeline.cores_view,
    View.BUFFERS: memory.buffers_view,
    View.BANDWIDTH: memory.bandwidth_view,
    View.SOURCE: instructions.source_view,
    View.INSTRUCTIONS: instructions.instructions_view,
    View.ACCESSES: instructions.accesses_view,
}


def draw(study: Study, view: View, scope: Scope, width: int) -> Iterable[Text]:
    if not study.seats and view is not View.SUMMARY:
        return [prose(f"No {view}: this run had nothing to do, and launched no core.")]
    return _DRAWERS[view](study, scope, width)
