"""`npusim explore`."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from npusim.base import limits
from npusim.base.errors import InputError, KernelError, NpuSimError, suggest
from npusim.base.files import is_same_file, replacing
from npusim.base.spreadsheet import csv_bytes
from npusim.base.text import settings_text
from npusim.cli import options, projects, sweeps
from npusim.cli.problems import check_destination, default_soc, read_problem, taking
from npusim.ops.definition import Operator
from npusim.ops.job import Job
from npusim.ops.problems import make_job
from npusim.runtime.caching import cache_text
from npusim.search.analysis import parameters
from npusim.search.exploring import Plan, Status, explore_jobs
from npusim.search.exports import Point, as_record, as_table
from npusim.search.records import Exploration
from npusim.search.winners import writer_for
from npusim.ui import sensitivity
from npusim.ui.exploration import exploration_report, run_lines, sweep_report
from npusim.ui.terminal import console, plain, progress_bar

INTERRUPTED = 130


def explore(
    op: options.OpArgument,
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
    """Find an operator's fastest tiling, and show why it wins."""
    pinned, axes = sweeps.listed("-t", tiling), _axes(heat_map)
    varied = {
        name: values
        for name, values in sweeps.listed("-D", [d for d in defines or () if "=" in d]).items()
        if values[1:]
    }
    pinned |= {f"define.{name}": values for name, values in varied.items()}
    defines = [each for each in defines or () if each.partition("=")[0].strip() not in varied]
    project = projects.ProjectOptions(
        defines, includes, shapes, reference, expect, like, rtol, atol
    )
    modes = options.cache_modes(cache)
    plan = Plan(
        exhaustive,
        pinned,
        trials,
        seconds,
        seed,
        workers,
        scheduler,
        results,
        modes,
        not no_auto_sync,
        invents_values=True,
    )
    writers = [(best, writer_for(best))] if best else []
    if csv:
        writers.insert(0, (csv, lambda points: csv_bytes(as_table(points))))
    for path, _ in writers:
        check_destination(path, op, [*(inputs or ()), *project.files()], soc)
    _check_distinct({"--results": results, "--csv": csv, "--best": best})
    operator = taking(project.operator(op), inputs)
    chips = options.soc_names(soc) or [default_soc(operator)]
    most = limits.SWEEP_PROBLEMS
    problems = list(itertools.islice(sweeps.sweep(inputs, attrs, chips, settings), most.value + 1))
    if len(problems) > most.value:
        raise InputError(f"the sweep has too many problems; {most.advice}")
    jobs, baselines = [_job(operator, arguments, unregistered) for arguments in problems], []
    for each in [] if as_json else sweeps.unchanged(problems):
        with suppress(NpuSimError):  # The problem may need one of the changes.
            jobs.append(_job(operator, each, unregistered))
            baselines.append(each)
    outcomes = _search(operator, jobs, plan)
    unchanged = outcomes[len(problems) :]
    del jobs[len(problems) :], outcomes[len(problems) :]
    if len(jobs) == 1 and isinstance(outcomes[0], NpuSimError):
        raise outcomes[0]

    flags = ["--cache", cache_text(modes)] * (cache_text(modes) != "cold")
    flags += ["--no-auto-sync"] * no_auto_sync + ["--unregistered"] * unregistered + project.flags()
    points = []
    for arguments, job, found in zip(problems, jobs, outcomes, strict=True):
        command = None
        if isinstance(found, Exploration):
            timing_only = [] if found._is_compared else ["--timing-only"]
            command = sweeps.run_line(op, arguments, found.best.tiling, flags + timing_only)
        specs = dict(zip(operator._definition.inputs, map(str, job.inputs), strict=True))
        points.append(
            Point(operator.name, job.soc, arguments.settings, specs, {**job.attrs}, found, command)
        )
    try:  # The file comes first, since a reader such as `head` may not wait for the report.
        for path, write in writers:
            with replacing(path) as file:
                file.write(write(points))
    finally:
        if as_json:
            options.print_json(list(map(as_record, points)))
        else:
            _print_report(points, top, axes)
            for baseline, found in zip(baselines, unchanged, strict=True):
                own = [
                    p for p, each in zip(points, problems, strict=True) if each.is_like(baseline)
                ]
                _print_plots(own, found)
            console().print(run_lines(points), soft_wrap=True)
    if any(isinstance(each, KernelError) or getattr(each, "rejected", ()) for each in outcomes):
        raise typer.Exit(1)
    if all(isinstance(each, NpuSimError) for each in outcomes):
        raise typer.Exit(2)


def _check_distinct(files: dict[str, Path | None]) -> None:
    for (one, first), (other, second) in itertools.combinations(files.items(), 2):
        if first and second and is_same_file(first, second):
            raise InputError(f"{one} and {other} both name {second}; give each its own file")


def _axes(text: str | None) -> list[str]:
    names = [name.strip() for name in text.split(",")] if text is not None else []
    if names and (len(names) != 2 or names[0] == names[1]):
        raise InputError(f"--heat-map takes two parameters, as in tile,cores, not {text!r}")
    return names


def _job(op: Operator, arguments: sweeps.Arguments, unregistered: bool) -> Job:
    given, attrs = read_problem(op, sweeps.texts(arguments.inputs), sweeps.texts(arguments.attrs))
    (chip,) = options.load_socs([arguments.soc], sweeps.texts(arguments.settings))
    return make_job(op, given, attrs, chip, unregistered)


def _search(op: Operator, jobs: list[Job], plan: Plan) -> list[Exploration | NpuSimError]:
    latest = Status("", 0, 0, None)

    def watch(status: Status) -> None:
        nonlocal latest
        latest = status
        stage, done, total, best = status
        count = f" {done}/{total}" if total else ""
        so_far = f", best {best.time_us:,.2f} us" if best and len(jobs) == 1 else ""
        progress(f"{stage}{count}{so_far}", done / total if total else None)

    try:
        with progress_bar(op.name) as progress:
            return explore_jobs(op, jobs, plan, watch)
    except KeyboardInterrupt:
        if not latest.done:
            raise
        lines = [f"Stopped after {latest.done} of {latest.total} trials."]
        if latest.best and len(jobs) == 1:
            best = f"{latest.best.time_us:,.2f} us with {settings_text(latest.best.tiling)}"
            lines.append(f"The best so far, not yet checked: {best}")
        lines.append(
            f"They are kept in {plan.results}; the same command carries on."
            if plan.results
            else "With --results FILE, a search can carry on where it stopped."
        )
        console(stderr=True).print(plain("\n".join(lines)), soft_wrap=True)
        raise typer.Exit(INTERRUPTED) from None


def _print_report(points: list[Point], top: int, axes: list[str]) -> None:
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


def _print_plots(points: list[Point], unchanged: Exploration | NpuSimError) -> None:
    label = " ".join([points[0].soc.name, *sweeps.texts(points[0].inputs)])
    if isinstance(unchanged, Exploration) and unchanged.best.cycles:
        console().print(Group(*sensitivity.plots(points, unchanged.best.time_us, label)))
    else:
        console().print(plain(f"\nNo plot for {label}: the unchanged chip has no time to compare."))
