"""`npusim run`."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

from npusim.base.errors import InputError, KernelError
from npusim.base.files import is_same_file
from npusim.cli import options, projects
from npusim.cli.inputs import check_output_file, save_outputs
from npusim.cli.problems import check_destination, chosen_socs, read_problem, taking
from npusim.ops.comparing import blame_for
from npusim.ops.definition import Operator, output_names
from npusim.ops.job import Job
from npusim.ops.problems import make_job
from npusim.ops.running import has_values, run_job, with_cache
from npusim.ops.samples import with_random_values, without_values
from npusim.runtime.card import Card
from npusim.runtime.checking import Checks
from npusim.ui.records import trace_record
from npusim.ui.results import Result, results_report
from npusim.ui.terminal import console, plain, progress_bar
from npusim.ui.what_if import what_if_record, what_if_report


def run(
    op: options.OpArgument,
    inputs: options.InputsOption = None,
    attrs: options.AttrsOption = None,
    tiling: Annotated[
        list[str] | None,
        typer.Option("-t", "--tiling", metavar="NAME=VALUE", help="A tiling parameter."),
    ] = None,
    soc: options.SocOption = None,
    settings: options.SetOption = None,
    timing_only: Annotated[
        bool, typer.Option("--timing-only", help="Compute no values; the cycles are the same.")
    ] = False,
    estimate: options.EstimateOption = False,
    cache: options.CacheOption = None,
    check: options.CheckOption = "error",
    no_auto_sync: options.NoAutoSyncOption = False,
    trap: options.TrapOption = None,
    unregistered: options.UnregisteredOption = False,
    layout: Annotated[
        str | None, typer.Option("--format", metavar="FORMAT", help="The inputs' format label.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the random inputs.")] = 0,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the trace; one file for each chip.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the outputs as .npz, .npy or .bin.")
    ] = None,
    what_if: options.WhatIfOption = False,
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
    """Run an operator, compare it with its reference, and report its timing."""
    project = projects.ProjectOptions(
        defines, includes, shapes, reference, expect, like, rtol, atol
    )
    timing_only |= estimate
    operator = taking(project.operator(op), inputs)
    given, attributes = read_problem(operator, inputs, attrs)
    given = without_values(operator, given) if timing_only else given
    chips, pinned = chosen_socs(operator, soc, settings), options.pairs("-t", tiling)
    jobs = [make_job(operator, given, attributes, chip, unregistered, layout) for chip in chips]
    jobs = [with_cache(operator, job, options.cache_modes(cache)) for job in jobs]
    checks = Checks(check, auto_sync=not no_auto_sync, trap=trap, estimate=estimate)
    _check_files(trace, save, timing_only, len(jobs[0].outputs))
    for path, position in product(filter(None, (trace, save)), range(len(jobs))):
        check_destination(
            _for_chip(path, jobs, position), op, [*(inputs or ()), *project.files()], soc
        )
    if not timing_only:
        arrays = with_random_values(operator, jobs[0], seed).arrays
        jobs = [replace(job, arrays=arrays) for job in jobs]
    results: list[Result] = []
    records: list[dict[str, Any]] = []
    rankings = []
    for position, job in enumerate(jobs):
        card = Card(job.soc, what_if)
        try:
            result = _simulate(operator, job, pinned, checks, card)
        except KernelError as error:
            if trace:
                console(stderr=True).print(options.NO_TRACE)
            if not as_json:
                raise
            stopped = {"cycles": None, "time_us": None, "verdict": "fault", "warnings": ()}
            records.append(
                {"op": operator.name, "soc": job.soc.name, **stopped, "findings": error.findings}
            )
            continue
        results.append(result)
        verdict = {"verdict": result.verdict, "mismatch": result.mismatch and str(result.mismatch)}
        records.append(trace_record(result.run.trace, **verdict, blame=result.blame))
        if what_if:
            records[-1]["what_if"] = what_if_record(result.run.trace, card.saved_cycles)
            rankings.append(what_if_report(result.run.trace, card.saved_cycles))
        if result.like:
            records[-1]["like"] = trace_record(result.like.trace)
        if trace:
            result.run.trace.save(_for_chip(trace, jobs, position))
        if save:
            names = output_names(operator._definition.outputs, len(job.outputs))
            outputs = dict(zip(names, result.run.outputs, strict=True))
            save_outputs(_for_chip(save, jobs, position), outputs)
    if as_json:
        options.print_json(records)
    else:
        console().print(results_report(results), *rankings)
        for path in filter(None, (trace, save)):
            written = ", ".join(str(_for_chip(path, jobs, at)) for at in range(len(jobs)))
            console().print(plain(f"Saved {written}", "dim"), soft_wrap=True)
    if any(record["verdict"] in ("wrong", "fault") for record in records):
        raise typer.Exit(1)


def _check_files(trace: Path | None, save: Path | None, timing_only: bool, outputs: int) -> None:
    """Before the run, so that a slip here does not waste it."""
    if save:
        if timing_only:
            raise InputError("--save needs values, which --timing-only and --estimate do not give")
        if trace and is_same_file(trace, save):
            raise InputError(f"--trace and --save both name {save}; give each its own file")
        check_output_file(save, outputs)


def _simulate(op: Operator, job: Job, tiling: dict[str, str], checks: Checks, card: Card) -> Result:
    with progress_bar(f"{op.name} on {job.soc.name}") as progress:
        done = run_job(op, job, tiling, checks, progress, card)
        progress("comparing", None)
        compared = has_values(job) and op._has_reference and not checks.estimate
        mismatch = op._definition.compare(job, done.outputs) if compared else None
        blame = blame_for(mismatch, done.trace)
        return Result(done, compared, mismatch, has_values(job), op._rival_run(job), blame)


def _for_chip(path: Path, jobs: list[Job], position: int) -> Path:
    """With several chips, `out.npz` becomes `out-Ascend910B1.npz` and so on."""
    if len(jobs) == 1 or not path.name:
        return path
    names = [re.sub(r"[^\w.-]", "_", job.soc.name) for job in jobs]
    number = f"-{position + 1}" if names.count(names[position]) > 1 else ""
    return path.with_stem(f"{path.stem}-{names[position]}{number}")
