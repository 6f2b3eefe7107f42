"""The one-screen report of a run."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.text import Text

from npusim.base.findings import Finding
from npusim.base.text import byte_size, counted, number_ranges, settings_text
from npusim.runtime.estimating import TOLERANCE
from npusim.trace import Trace
from npusim.trace.analysis.study import Study
from npusim.trace.header import Header
from npusim.trace.summary import summarise
from npusim.ui import launches, timeline
from npusim.ui.drawing import Page, field, name, percent, prose
from npusim.ui.scope import Scope
from npusim.ui.terminal import plain

MOST_TENSORS = 6
MOST_LAUNCHES = 40
LEAST_COLD_SHARE = 0.05


def run_report(trace: Trace, verdict: Text | None = None) -> RenderableType:
    return Page(lambda width: _report(trace, verdict, width))


def title(study: Study) -> Text:
    header = study.header
    cycles, about = header.whole_cycles, "an estimated " * header.is_projected
    return prose(
        Text(f"{name(header.name)} on {name(header.chip.name)}", "bold"),
        "  ",
        Text(f"{about}{cycles:,} cycles, {cycles / header.chip.clock_mhz:,.2f} us", "bold cyan"),
        f"  {_cores(study)}",
    )


def _cores(study: Study) -> str:
    parts = [counted(len(study.seats_of(kind)), f"{kind} core") for kind in study.kinds]
    blocks = len(study.header.cores)
    if study.header.launches:
        return ", ".join(parts)
    return ", ".join(parts + [counted(blocks, "block")] * (blocks > len(study.seats)))


def caveat(study: Study) -> Iterator[Text]:
    if study.header.chip.caveat:
        yield prose(Text(name(study.header.chip.caveat), "yellow"))
    if note := estimate_note(study.header):
        shown = f" All below is of that part, {study.header.cycles:,} cycles."
        yield prose(Text(name(note + shown * study.header.is_projected), "yellow"))


def estimate_note(header: Header) -> str:
    if not (estimate := header.estimate):
        return ""
    unchecked = f"Not checked: {', '.join(estimate.not_checked)}."
    if estimate.exact_because:
        return f"No estimate: all was simulated, since {estimate.exact_because}. {unchecked}"
    share = f"{float(f'{100 * estimate.simulated_share:.2g}'):g}%"
    doubt = f", and its cross-checks differ by {estimate.doubt:.0%}" * (estimate.doubt > TOLERANCE)
    simulated = f"{share} of about {estimate.instructions:,} instructions were simulated"
    return f"Estimate: {simulated}{doubt}. {unchecked}"


def stand_ins(study: Study) -> Iterator[Text]:
    if names := study.header.stand_ins:
        yield field("Library", Text(name(stand_ins_note(names)), "yellow"))


def assumptions(study: Study) -> Iterator[Text]:
    if note := assumptions_note(study):
        yield field("Unmeasured", Text(name(note), "yellow"))


def first_launch(study: Study) -> Iterator[Text]:
    if note := first_launch_note(study):
        yield field("Launch", note)


def first_launch_note(study: Study) -> str:
    header = study.header
    cycles = sum(core.cold_cycles for each in study.launches for core in each.header.cores[:1])
    if cycles <= LEAST_COLD_SHARE * header.whole_cycles:
        return ""
    return f"{cycles / header.chip.clock_mhz:,.2f} us is paid only by a kernel's first launch"


def assumptions_note(study: Study) -> str:
    whole = study.header.cycles
    shares = [f"{key} ({percent(n, whole)})" for key, n in study.assumed_cycles.items()]
    return f"part of the time rests on guesses: {', '.join(shares)}" if shares else ""


def stand_ins_note(names: list[str]) -> str:
    return f"{', '.join(names)}: timed as npusim's stand-ins, not as the vendor's code"


def bandwidth(study: Study, bytes_per_cycle: float) -> str:
    gb_per_s = bytes_per_cycle * study.header.chip.clock_mhz / 1000
    return f"{gb_per_s:,.0f} GB/s" if gb_per_s >= 100 else f"{gb_per_s:.3g} GB/s"


def path_name(path: str) -> str:
    return name(path).replace("_", "→")


def bottleneck(study: Study) -> Text:
    limit, cycles = next(iter(study.limits.items()), ("", 0))
    share = percent(cycles, study.header.cycles)
    note = f"; the {limit} limit is {counted(cycles, 'cycle')} ({share})" if cycles else ""
    return field("Bottleneck", Text(study.bottleneck, "bold red"), note)


def problem(study: Study, most_launches: int | None = None) -> Iterator[Text]:
    header = study.header
    if header.launches:
        yield from launches.table(study, most_launches)
    tensors = [name(f"{key} {spec}") for key, spec in header.tensors.items()]
    if len(tensors) > MOST_TENSORS:
        tensors[MOST_TENSORS - 1 :] = [f"and {len(tensors) - MOST_TENSORS + 1} more"]
    if tensors:
        yield field("Tensors", ", ".join(tensors))
    if header.cache != "cold" and not header.launches:
        yield field("Cache", name(header.cache))
    if header.tiling:
        yield field("Tiling", name(settings_text(header.tiling)))


def memory_use(study: Study) -> Iterator[Text]:
    header = study.header
    for at, (path, nbytes) in enumerate(study.path_bytes.items()):
        rate = bandwidth(study, nbytes / max(header.cycles, 1))
        yield field("" if at else "Moved", f"{path_name(path):<7}{byte_size(nbytes):>11}{rate:>13}")
    capacity = header.chip.capacity_bytes
    peaks = [
        f"{memory} {byte_size(nbytes)} ({percent(nbytes, capacity[memory])})"
        for memory, nbytes in study.peak_bytes.items()
    ]
    if peaks:
        yield field("Buffers", ", ".join(peaks))


def _told(study: Study, found_in: Callable[[Header], list[Finding]]) -> list[str]:
    """What recurs in several launches is told once, with their numbers."""
    if not study.header.launches:
        return list(map(str, found_in(study.header)))
    numbers: dict[Finding, list[int]] = {}
    for number, launch in enumerate(study.launches):
        for finding in found_in(launch.header):
            numbers.setdefault(finding, []).append(number)
    return [
        f"{finding}\n  in launch{'es' * (len(each) > 1)} {number_ranges(each)}"
        for finding, each in numbers.items()
    ]


def findings(study: Study) -> Iterator[Text]:
    """The faults, and then the warnings."""
    faults = [(text, "bold red") for text in _told(study, lambda each: each.findings)]
    warnings = [
        (f"warning: {text}", "bold yellow") for text in _told(study, lambda each: each.warnings)
    ]
    for text, style in faults + warnings:
        first, *rest = plain(text).plain.expandtabs().split("\n")
        yield Text()
        yield prose(Text(first, style))
        yield from (prose(line, indent=2) for line in rest)


def _report(trace: Trace, verdict: Text | None, width: int) -> Iterator[Text]:
    study, summary = trace._study, summarise(trace)
    yield title(study)
    if verdict:
        first, *rest = verdict.split()
        yield prose(first)
        yield from (prose(line.plain.expandtabs(), indent=2) for line in rest)
    yield from caveat(study)
    yield Text()
    yield from problem(study, MOST_LAUNCHES)
    yield bottleneck(study)
    for at, kind in enumerate(study.kinds):
        shares = [f"{p} {percent(s, 1)}" for (k, p), s in summary.busy_share.items() if k is kind]
        prefix = f"{kind}: " * (len(study.kinds) > 1)
        yield field("" if at else "Busy", prefix + (", ".join(shares) or "nothing"))
    yield from memory_use(study)
    yield from first_launch(study)
    yield from stand_ins(study)
    yield from assumptions(study)
    yield from timeline.overview(study, Scope.whole(study), width)
    yield from findings(study)
