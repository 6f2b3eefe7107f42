"""`npusim show`, `view`, `diff` and `export`."""

import re
import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from npusim.base.errors import InputError
from npusim.base.files import is_same_file
from npusim.base.text import number_ranges
from npusim.cli import options
from npusim.trace import Trace
from npusim.trace.analysis.study import Study
from npusim.trace.export.targets import Target
from npusim.ui import report
from npusim.ui.comparison import compare, unlike_work
from npusim.ui.drawing import Page, Window, prose
from npusim.ui.scope import Scope
from npusim.ui.terminal import console, plain
from npusim.ui.views import View, draw

TraceArgument = Annotated[
    Path, typer.Argument(metavar="TRACE", help="A file from `npusim run --trace`.")
]
LaunchOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Take one launch of a trace of several, counting from 0."),
]
_CYCLE = r"\s*(\d[\d,_]{0,24})?\s*"


def show(
    trace: TraceArgument,
    views: Annotated[
        str | None,
        typer.Option("-v", "--view", metavar="VIEW,...", help=f"{', '.join(View)}, or all."),
    ] = None,
    cores: Annotated[
        str | None,
        typer.Option(metavar="CORES", help="As 0-3,7, c0,v0 (cube, vector) or all."),
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="FROM:TO", help="In cycles; either may be left out.")
    ] = None,
    words: Annotated[
        str,
        typer.Option(
            "--filter",
            metavar="WORDS",
            help="List instructions that match all: a pipe, a name, a buffer, :LINE, critical.",
        ),
    ] = "",
    limit: Annotated[int, typer.Option(min=0, help="Lines of a list; 0 for all.")] = 18,
    launch: LaunchOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show where a run's time and memory went, and what to change."""
    if as_json and (views or cores or window or words):
        raise InputError("--json analyses the whole run; drop --view, --cores, --window, --filter")
    chosen = _views(views or (View.INSTRUCTIONS if words else View.SUMMARY))
    loaded = _load(trace, launch)
    if as_json:
        options.print_json(loaded.analyse())
        return
    study, screen = loaded._study, console()
    height = screen.height - 3 if screen.is_terminal else None
    scope = Scope(_window(window, loaded.cycles), _seats(cores, study), words, limit, height=height)

    def page(width: int) -> Iterator[Text]:
        yield report.title(study)
        yield from report.caveat(study)
        for at, each in enumerate(chosen):
            yield from [Text()] * bool(at)
            yield from draw(study, each, scope, width)
        if not views and not words:
            alone = "; --launch N" * bool(study.header.launches)
            yield prose(Text(f"More: --view {','.join(list(View)[1:])}{alone}", "dim"))

    screen.print(Page(page))


def _load(path: Path, launch: int | None) -> Trace:
    trace = Trace.load(path)
    if launch is None:
        return trace
    if not 0 <= launch < len(trace.launches):
        known = number_ranges(range(len(trace.launches)))
        raise InputError(f"--launch {launch} names no launch; {path} has {known}")
    return trace.launches[launch]


def _views(text: str) -> list[View]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in (*View, "all")]:
        raise InputError(f"there is no view {unknown[0]!r}; choose from {', '.join(View)}, all")
    return list(View) if "all" in names else list(map(View, names))


def _window(text: str | None, cycles: int) -> Window:
    if text is None:
        return Window(0, cycles)
    match = re.fullmatch(f"{_CYCLE}:{_CYCLE}", text)
    if not match:
        raise InputError(f"--window takes cycles as FROM:TO, such as 2000:5000, not {text!r}")
    first, last = (int(re.sub("[,_]", "", each)) if each else None for each in match.groups())
    window = Window(first or 0, cycles if last is None else min(last, cycles))
    if window.start >= window.stop:
        raise InputError(f"--window {text} holds none of the run, which is cycles 0:{cycles}")
    return window


def _seats(text: str | None, study: Study) -> list[int]:
    if text is None:
        return []
    found: set[int] = set()
    for part in text.lower().replace(" ", "").split(","):
        match = re.fullmatch(r"([cvm]?)(\d{1,9})(?:-\1?(\d{1,9}))?", part)
        seats = [
            at
            for at, seat in enumerate(study.seats)
            if part == "all"
            or (
                match
                and seat.kind.startswith(match[1])
                and int(match[2]) <= seat.number <= int(match[3] or match[2])
            )
        ]
        if not seats:
            known = ",".join(
                kind[0] + number_ranges(study.seats[at].number for at in study.seats_of(kind))
                for kind in study.kinds
            )
            raise InputError(f"--cores {part!r} names no core; this run has {known or 'none'}")
        found.update(seats)
    return sorted(found)


def view(trace: TraceArgument, launch: LaunchOption = None) -> None:
    """Explore a trace with the keyboard."""
    loaded = _load(trace, launch)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("npusim view needs a terminal; `npusim show` prints the same views")
    from npusim.ui.viewer import Viewer  # Textual is slow to import.

    viewer = Viewer(loaded)
    viewer.run()
    raise typer.Exit(viewer.return_code or 0)


def diff(
    first: Annotated[Path, typer.Argument(metavar="A", help="A trace.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another tiling, or another chip.")],
    fail_over: Annotated[
        str | None,
        typer.Option(metavar="N%", help="Exit with 1 if B takes over N% longer than A."),
    ] = None,
) -> None:
    """Compare two traces on one time scale."""
    allowed = None if fail_over is None else _percentage(fail_over)
    a, b = Trace.load(first), Trace.load(second)
    console().print(Page(lambda width: compare(a, b, width)))
    if allowed is None:
        return
    before, after = (each.cycles / Fraction(each.header.chip.clock_mhz) for each in (a, b))
    fails = after > before * (1 + allowed / 100)
    change = f" ({float(after / before - 1):+.2%})" if before else ""
    verdict = (
        f"{'FAILED' if fails else 'Passed'}: {a.time_us:,.2f} us to {b.time_us:,.2f} us{change} "
        f"is {'over' if fails else 'within'} the {float(allowed):g}% allowed"
    )
    console().print()
    if note := unlike_work(a, b):
        console().print(plain(note, "yellow"))
    console().print(plain(verdict, "bold red" if fails else "bold green"))
    raise typer.Exit(int(fails))


def _percentage(text: str) -> Fraction:
    """The sign is required, since 0.02 could mean either 2% or 0.02%."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}) *%|0", text.strip())
    if not match:
        raise InputError(f"--fail-over takes a percentage, such as 2% or 0.5%, not {text!r}")
    return Fraction(match[1] or 0)


def export(
    trace: TraceArgument,
    to: Annotated[Target, typer.Option(help="Perfetto's JSON, the vendor's tables, or all rows.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="PATH", help="A file for chrome, else a folder."),
    ],
    launch: LaunchOption = None,
) -> None:
    """Write a trace in another tool's format."""
    loaded = _load(trace, launch)
    if is_same_file(output, trace):
        raise InputError(f"-o {output} would overwrite the trace; choose another name")
    for path in loaded.export(output, to):
        console(stderr=True).print(plain(f"Saved {path}"), soft_wrap=True)
