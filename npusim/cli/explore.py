"""`npusim explore`."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypeAlias

import typer
from rich.console import Group

from npusim.base.errors import InputError, NpuSimError, suggest
from npusim.base.files import is_same_file, replacing
from npusim.base.spreadsheet import csv_bytes
from npusim.base.text import settings_text
from npusim.cli import options, projects, sweeps
from npusim.cli.problems import check_destination
from npusim.cli.subjects import Request, Subject, subject_of
from npusim.search.analysis import parameters
from npusim.search.exploring import Status, explore_problems, has_faults
from npusim.search.exports import Point, as_record, as_table
from npusim.search.plan import Plan
from npusim.search.problem import Problem
from npusim.search.records import Exploration
from npusim.search.winners import writer_for
from npusim.ui import sensitivity
from npusim.ui.exploration import exploration_report, run_lines, sweep_report
from npusim.ui.terminal import console, plain, progress_bar

Found: TypeAlias = Exploration | NpuSimError
Writer: TypeAlias = Callable[[Sequence[Point]], bytes]
Plot: TypeAlias = tuple[list[Point], Found]
"""The points of one shape and chip, and what was found for that chip unchanged."""

INTERRUPTED = 130


def explore(
    context: typer.Context,
    op: Annotated[
        list[str],
        typer.Argument(
            metavar="OP | SOURCE... [-- ARGUMENTS]",
            help="An operator's name, my_op.py, a project's folder, or the files of an Ascend C "
            "program, for which -D NAME=1,2 lists a macro's values.",
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "-i",
            "--input",
            metavar="NAME=SOURCE,...",
            help="An input, as for run. Several shapes make a sweep: x=64:float16,4096:float16.",
        ),
    ] = None,
    attrs: Annotated[
        list[str] | None,
        typer.Option(
            "-a", "--attr", metavar="NAME=VALUE", help="An attribute; repeat it for each shape."
        ),
    ] = None,
    tiling: Annotated[
        list[str] | None,
        typer.Option(
            "-t", "--tiling", metavar="NAME=VALUE,...", help="Pin a parameter, or list its values."
        ),
    ] = None,
    soc: options.SocOption = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE,...", help="Override a chip's figure; several make a sweep."
        ),
    ] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Simulate every legal tiling.")
    ] = False,
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="Simulate at most N. Default: up to a quarter, or 20."),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Stop searching after S seconds.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the search.")] = 0,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes. Default: one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
    ] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep trials here, and carry on from them.")
    ] = None,
    cache: options.CacheOption = None,
    no_auto_sync: options.NoAutoSyncOption = False,
    unregistered: options.UnregisteredOption = False,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in the ranking.")] = 10,
    heat_map: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,NAME", help="Its parameters. Default: the two that matter most."
        ),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save every trial as a table.")
    ] = None,
    best: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save each problem's winner: .csv, .json or a C++ .h."),
    ] = None,
    as_json: options.JsonOption = False,
    defines: projects.DefinesOption = None,
    includes: projects.IncludesOption = None,
    shapes: projects.OutputsOption = None,
    reference: projects.ReferenceOption = None,
    expect: projects.ExpectOption = None,
    like: projects.LikeOption = None,
    rtol: projects.RtolOption = None,
    atol: projects.AtolOption = None,
) -> None:
    """Find the fastest tiling of an operator or a program, and show why it wins."""
    axes = _axes(heat_map)
    varied, defines = sweeps.varied_defines(defines)
    project = projects.ProjectOptions(
        defines, includes, shapes, reference, expect, like, rtol, atol
    )
    writers = _writers(csv, best, results)
    for path, name in itertools.product(writers, op):
        check_destination(path, name, [*(inputs or ()), *project.files()], soc)
    problem = inputs or [], attrs or [], sweeps.listed("-t", tiling), varied, project
    switches = options.cache_modes(cache), seed, no_auto_sync, unregistered
    subject = subject_of(Request(op, context.obj, *problem, *switches))
    budget = exhaustive, subject.listed, trials, seconds, seed
    plan = Plan(*budget, workers, scheduler, results, not no_auto_sync)
    cases = sweeps.sweep(inputs, attrs, options.soc_names(soc) or [subject.default_soc], settings)
    points, plots = _explore(subject, sweeps.limited(cases), plan, wants_plots=not as_json)
    try:  # The file comes first, since a reader such as `head` may not wait for the report.
        for path, write in writers.items():
            with replacing(path) as file:
                file.write(write(points))
    finally:
        if as_json:
            options.print_json(list(map(as_record, points)))
        else:
            _print_report(points, plots, top, axes)
    raise typer.Exit(_status([point.found for point in points]))


def _explore(
    subject: Subject, cases: list[sweeps.Arguments], plan: Plan, wants_plots: bool
) -> tuple[list[Point], list[Plot]]:
    problems, unchanged, baselines = list(map(subject.problem, cases)), [], []
    for case in sweeps.unchanged(cases) if wants_plots else []:
        with suppress(NpuSimError):  # The problem may need one of the changes.
            baselines.append(subject.problem(case))
            unchanged.append(case)
    outcomes = _search(problems, baselines, plan)
    if len(cases) == 1 and isinstance(outcomes[0], NpuSimError):
        raise outcomes[0]
    points = []
    for case, each, found in zip(cases, problems, outcomes, strict=False):
        command = subject.command(case, found) if isinstance(found, Exploration) else None
        specs = {name: str(spec) for name, spec in each.inputs.items()}
        points.append(Point(each.name, each.soc, case.settings, specs, each.attrs, found, command))
    return points, [
        ([point for point, case in zip(points, cases, strict=True) if case.is_like(like)], found)
        for like, found in zip(unchanged, outcomes[len(cases) :], strict=True)
    ]


def _status(outcomes: list[Found]) -> int:
    if any(map(has_faults, outcomes)):
        return 1
    return 2 if all(isinstance(each, NpuSimError) for each in outcomes) else 0


def _writers(csv: Path | None, best: Path | None, results: Path | None) -> dict[Path, Writer]:
    _check_distinct({"--results": results, "--csv": csv, "--best": best})
    writers: dict[Path, Writer] = {csv: lambda points: csv_bytes(as_table(points))} if csv else {}
    return writers | ({best: writer_for(best)} if best else {})


def _check_distinct(files: dict[str, Path | None]) -> None:
    for (one, first), (other, second) in itertools.combinations(files.items(), 2):
        if first and second and is_same_file(first, second):
            raise InputError(f"{one} and {other} both name {second}; give each its own file")


def _axes(text: str | None) -> list[str]:
    names = [name.strip() for name in text.split(",")] if text is not None else []
    if names and (len(names) != 2 or names[0] == names[1]):
        raise InputError(f"--heat-map takes two parameters, as in tile,cores, not {text!r}")
    return names


def _search(problems: list[Problem], baselines: list[Problem], plan: Plan) -> list[Found]:
    latest = Status("", 0, 0, None)

    def watch(status: Status) -> None:
        nonlocal latest
        latest = status
        stage, done, total, best = status
        count = f" {done}/{total}" if total else ""
        so_far = f", best {best.time_us:,.2f} us" if best and len(problems) == 1 else ""
        progress(f"{stage}{count}{so_far}", done / total if total else None)

    try:
        with progress_bar(problems[0].name) as progress:
            return explore_problems(problems, plan, watch, baselines)
    except KeyboardInterrupt:
        if not latest.done:
            raise
        lines = [f"Stopped after {latest.done} of {latest.total} trials."]
        if latest.best and len(problems) == 1:
            best = f"{latest.best.time_us:,.2f} us with {settings_text(latest.best.tiling)}"
            lines.append(f"The best so far, not yet checked: {best}")
        lines.append(
            f"They are kept in {plan.results}; the same command carries on."
            if plan.results
            else "With --results FILE, a search can carry on where it stopped."
        )
        console(stderr=True).print(plain("\n".join(lines)), soft_wrap=True)
        raise typer.Exit(INTERRUPTED) from None


def _print_report(points: list[Point], plots: list[Plot], top: int, axes: list[str]) -> None:
    found = points[0].found
    if len(points) == 1 and isinstance(found, Exploration):
        known = parameters(found.trials)
        if unknown := [name for name in axes if name not in known]:
            # Not an error, which would throw the finished search away.
            note = f"--heat-map: no trial has {unknown[0]!r}; {suggest(unknown[0], known)}"
            console(stderr=True).print(plain(note, "yellow"), soft_wrap=True)
        console().print(exploration_report(points[0], found, top, [] if unknown else axes))
    else:
        console().print(sweep_report(points))
    for plot in plots:
        _print_plots(*plot)
    console().print(run_lines(points), soft_wrap=True)


def _print_plots(points: list[Point], unchanged: Found) -> None:
    label = " ".join([points[0].soc.name, *sweeps.texts(points[0].inputs)])
    if isinstance(unchanged, Exploration) and unchanged.best.cycles:
        console().print(Group(*sensitivity.plots(points, unchanged.best.time_us, label)))
    else:
        console().print(plain(f"\nNo plot for {label}: the unchanged chip has no time to compare."))
