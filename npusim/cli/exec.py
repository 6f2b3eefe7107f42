"""`npusim exec` and `npusim cmake`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from npusim.ascendc.building import Sources, build_program
from npusim.ascendc.cmake_tool import package_folder
from npusim.ascendc.programs import Outcome, run_program
from npusim.base.errors import InputError, KernelError
from npusim.base.files import check_writable, is_same_file, replacing
from npusim.base.strict_json import json_text
from npusim.cli import options
from npusim.runtime.checking import Checks
from npusim.soc import Soc, load_soc, part_names
from npusim.ui.records import trace_record
from npusim.ui.report import run_report
from npusim.ui.terminal import console, plain
from npusim.ui.what_if import what_if_record, what_if_report

_FIRST_CHOICES = (options.DEFAULT_SOC, "950", "kirin")


def exec(
    context: typer.Context,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE... [-- ARGUMENTS]", help="The program's files, and its own arguments."
        ),
    ],
    defines: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME=VALUE", help="Define a macro.")
    ] = None,
    include_dirs: Annotated[
        list[Path] | None, typer.Option("-I", metavar="DIR", help="Look for headers here too.")
    ] = None,
    soc: Annotated[
        str | None,
        typer.Option(metavar="CHIP", help=f"By name or TOML path. Default: {options.DEFAULT_SOC}."),
    ] = None,
    settings: options.SetOption = None,
    timing_only: Annotated[
        bool, typer.Option("--timing-only", help="Compute no values, and ignore the exit status.")
    ] = False,
    estimate: options.EstimateOption = False,
    check: options.CheckOption = "error",
    no_auto_sync: options.NoAutoSyncOption = False,
    trap: options.TrapOption = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the trace of all launches.")
    ] = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save the report as JSON.")
    ] = None,
    what_if: options.WhatIfOption = False,
    built_for: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Build and run an Ascend C program, host code included. It runs with your own rights."""
    checks, chip = Checks(check, not no_auto_sync, trap, estimate), _chip(soc, settings, built_for)
    timing_only |= estimate
    _check_files(trace, json_file, sources)
    if built_for:
        executable, title = sources[-1], sources[-1].name
    else:
        macros = [text if "=" in text else f"{text}=1" for text in defines or ()]
        given = Sources.of(sources, options.pairs("-D", macros), include_dirs or ())
        executable, title = build_program(given, chip.architecture), str(given)
    try:
        outcome = run_program(executable, context.obj, title, chip, checks, timing_only, what_if)
    except KernelError as error:
        _save_json(json_file, chip, {"verdict": "fault", "findings": error.findings})
        if trace:
            console(stderr=True).print(options.NO_TRACE)
        raise
    status = 1 if outcome.has_faults else 0 if timing_only else outcome.status
    _report(outcome, trace, timing_only)
    _save_json(json_file, chip, _record(outcome, status, timing_only))
    raise typer.Exit(status)


def cmake() -> None:
    """Print the folder for `cmake -DASC_DIR=...`, which builds a project for the simulator."""
    print(package_folder())


def _chip(name: str | None, settings: list[str] | None, built_for: int | None) -> Soc:
    if built_for and not name:
        parts = (*_FIRST_CHOICES, *part_names())
        name = next((each for each in parts if load_soc(each).architecture == built_for), None)
        if not name:
            raise InputError(
                f"the program is built for dav-{built_for}, which no chip of npusim is"
            )
    (chip,) = options.load_socs([name or options.DEFAULT_SOC], settings)
    if built_for and chip.architecture != built_for:
        raise InputError(
            f"the program is built for dav-{built_for}, but {chip.name} is "
            f"dav-{chip.architecture}; set CMAKE_ASC_ARCHITECTURES and build it again"
        )
    return chip


def _check_files(trace: Path | None, json_file: Path | None, sources: list[Path]) -> None:
    """Before the run, so that a slip here neither wastes it nor costs a source file."""
    if trace and json_file and is_same_file(trace, json_file):
        raise InputError(f"--trace and --json both name {trace}; give each its own file")
    for path in filter(None, (trace, json_file)):
        if path.suffix in (".asc", ".cpp", ".cc", ".h") or any(
            is_same_file(path, s) for s in sources
        ):
            raise InputError(f"{path} is a source file; --trace and --json name a file to write")
        check_writable(path)


def _report(outcome: Outcome, path: Path | None, timing_only: bool) -> None:
    errors = console(stderr=True)
    if outcome.trace is None:
        errors.print(
            "The program launched no kernel" + ", so no trace was saved" * bool(path) + "."
        )
        return
    if outcome.has_faults:
        verdict = plain("FAULT: see the findings", "bold red")
    elif timing_only:
        verdict = plain("timing only: no values computed", "dim")
    else:
        style = "bold red" if outcome.status else "bold green"
        verdict = plain(f"the program exited with status {outcome.status}", style)
    errors.print(run_report(outcome.trace, verdict))
    if outcome.saved_cycles:
        errors.print(what_if_report(outcome.trace, outcome.saved_cycles))
    if path:
        outcome.trace.save(path)
        errors.print(plain(f"Saved {path}", "dim"), soft_wrap=True)


def _record(outcome: Outcome, status: int, timing_only: bool) -> dict[str, Any]:
    trace = outcome.trace
    verdict = "fault" if outcome.has_faults else "failed" if status else "passed"
    record = {
        **(trace_record(trace) if trace is not None else {"cycles": 0, "time_us": 0.0}),
        "verdict": "not compared" if timing_only and not status else verdict,
        "status": outcome.status,
        "launches": [trace_record(each) for each in trace.launches] if trace is not None else [],
    }
    if trace is not None and outcome.saved_cycles:
        record["what_if"] = what_if_record(trace, outcome.saved_cycles)
    return record


def _save_json(path: Path | None, chip: Soc, record: dict[str, Any]) -> None:
    if path:
        blank = {"cycles": None, "time_us": None, "status": None, "findings": (), "warnings": ()}
        with replacing(path) as file:
            file.write(json_text({"soc": chip.name, **blank, **record}).encode() + b"\n")
