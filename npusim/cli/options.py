"""Options that several commands share, and how their text is read."""

import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Annotated, Any, TextIO

import typer

from npusim.base.errors import InputError
from npusim.base.strict_json import json_text
from npusim.base.text import parse_value
from npusim.runtime.caching import Cache
from npusim.soc import Soc, load_soc

DEFAULT_SOC = "910b"
NO_TRACE = "No trace was saved; --check warn saves one if the chip can run the kernel."

_json_file: ContextVar[TextIO | None] = ContextVar("json_file", default=None)


def _repeated(*flags: str, metavar: str, text: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, show_default=False)


OpArgument = Annotated[
    str, typer.Argument(metavar="OP", help="An operator's name, my_op.py, or a project's folder.")
]
InputsOption = Annotated[
    list[str] | None,
    _repeated(
        "-i",
        "--input",
        metavar="NAME=SOURCE",
        text="An input: 4096x4096:float16 (random), x.npy, all.npz or x.bin:1024x512:bfloat16. "
        "With none, the operator's example is used.",
    ),
]
AttrsOption = Annotated[
    list[str] | None,
    _repeated("-a", "--attr", metavar="NAME=VALUE", text="An attribute; a list is 2,4."),
]
SocOption = Annotated[
    list[str] | None,
    _repeated(
        "--soc",
        metavar="CHIP,...",
        text=f"Chips, by name or TOML path. Default: {DEFAULT_SOC}, or else one that the "
        "operator is registered on.",
    ),
]
SetOption = Annotated[
    list[str] | None,
    _repeated("--set", metavar="KEY=VALUE", text="Override a chip's figure: cores.vector=24."),
]
CacheOption = Annotated[
    list[str] | None,
    _repeated(
        "--cache",
        metavar="cold|warm|NAME=warm,...",
        text="Which inputs start in L2: none (the default), all, or those named.",
    ),
]
CheckOption = Annotated[
    str, typer.Option(metavar="error|warn|off", help="Stop at a fault, list it, or skip checks.")
]
NoAutoSyncOption = Annotated[
    bool,
    typer.Option("--no-auto-sync", help="Check the kernel as if built with --cce-auto-sync=off."),
]
TrapOption = Annotated[
    list[str] | None,
    _repeated(
        "--trap", metavar="nan|inf|both", text="Stop at the instruction that first makes one."
    ),
]
UnregisteredOption = Annotated[
    bool, typer.Option("--unregistered", help="Allow a chip or dtype outside the registration.")
]
EstimateOption = Annotated[
    bool, typer.Option("--estimate", help="Give the time alone, projected from a part of the run.")
]
WhatIfOption = Annotated[
    bool, typer.Option("--what-if", help="Rank the resources by what doubling each would save.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


def pairs(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """Repeated NAME=VALUE options, by name."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}")
        if name in found:
            raise InputError(f"{flag} {name} is given twice")
        found[name] = value
    return found


def cache_modes(texts: list[str] | None) -> Cache:
    """The `--cache` options: modes by name, or else the last one, for all inputs."""
    if not any("=" in text for text in texts or ()):
        return texts[-1] if texts else "cold"
    return pairs("--cache", ",".join(texts or ()).split(","))


def figure_value(text: str) -> object:
    """The value of a `--set`: as in TOML, where a bare word is a string too."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return parse_value(text)


def soc_names(texts: Iterable[str] | None) -> list[str]:
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]


def load_socs(names: Iterable[str], settings: Iterable[str] | None) -> list[Soc]:
    overrides = {key: figure_value(text) for key, text in pairs("--set", settings).items()}
    return [load_soc(name, overrides) for name in names]


def print_json(value: object) -> None:
    print(json_text(value), file=_json_file.get())


@contextmanager
def json_alone() -> Iterator[None]:
    """Keeps standard output for `print_json`, whatever a user's kernel prints."""
    token = _json_file.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _json_file.reset(token)
