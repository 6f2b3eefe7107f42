"""Gathers the commands, and turns errors into messages and exit statuses."""

import importlib
import sys
import traceback
from contextlib import nullcontext
from typing import Annotated

import typer

from npusim.base.errors import KernelError, NpuSimError, suggest
from npusim.base.findings import locate
from npusim.base.version import VERSION
from npusim.cli.options import json_alone
from npusim.ops.registry import USER_MODULE_PREFIX
from npusim.ui.terminal import console, plain

# Each command is the function of that name in its module.
COMMANDS = {
    "run": "run",
    "exec": "exec",
    "cmake": "exec",
    "ops": "listing",
    "socs": "listing",
    "examples": "listing",
    "explore": "explore",
    "show": "traces",
    "view": "traces",
    "diff": "traces",
    "export": "traces",
    "validate": "validate",
}
FAULT, BAD_INPUT = 1, 2


def _print_version(asked: bool) -> None:
    if asked:
        print(f"npusim {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate kernels on Huawei's NPUs: exact values, timing and traces."""


def _build(arguments: list[str]) -> typer.Typer:
    """Only the command that is asked for is imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in COMMANDS.keys() & arguments[:1] or COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"npusim.cli.{COMMANDS[name]}"), name))
    return app


def _complain(message: object, status: int) -> None:
    console(stderr=True).print(plain("error: ", "bold red") + plain(message), soft_wrap=True)
    sys.exit(status)


def dispatch(arguments: list[str]) -> None:
    """Exits with 0, with 1 for a wrong result or a kernel's fault, or with 2 for bad input."""
    # All that follows `--` is a program's, and under `exec` so is standard output.
    is_exec = arguments[:1] == ["exec"]
    has_program = is_exec or (arguments[:1] == ["explore"] and "--" in arguments[2:])
    end = arguments.index("--") if has_program and "--" in arguments else len(arguments)
    try:
        with json_alone() if "--json" in arguments[:end] and not is_exec else nullcontext():
            _build(arguments)(arguments[:end], prog_name="npusim", obj=arguments[end + 1 :])
    except KernelError as error:
        _complain(error, FAULT)
    except NpuSimError as error:
        _complain(error, BAD_INPUT)
    except MemoryError:
        _complain("out of memory; try smaller tensors, larger tiles or --timing-only", BAD_INPUT)
    except Exception as error:
        place = _line_of_user(error)
        if place is None:
            raise
        hint = ""
        if isinstance(error, AttributeError) and error.name:
            hint = "; " + suggest(error.name, [name for name in dir(error.obj) if name[0] != "_"])
        _complain(f"{type(error).__name__}: {error}{hint}\n{place}", FAULT)


def _line_of_user(error: Exception) -> str | None:
    """The last line of a user's operator file that an exception passed through."""
    places = [
        locate(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(USER_MODULE_PREFIX)
    ]
    return places[-1].excerpt() if places else None
