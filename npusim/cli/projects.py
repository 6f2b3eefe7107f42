"""The options of `run`, `explore` and `ops` that are for an operator project."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from npusim.base.errors import InputError
from npusim.base.files import user_path
from npusim.base.tensors import parse_spec
from npusim.cli.inputs import read_input
from npusim.cli.options import pairs
from npusim.ops.definition import Operator
from npusim.ops.registry import find_function, find_operator, is_folder

_NAME = re.compile(r"(?!scalar$)[A-Za-z_]\w*")
_NAMES_ITS_TYPE = re.compile(r".*\.np[yz](:.*)?|.+:[^:]*:[^:]*|\s*\w+\(.*\)\s*", re.I | re.S)


def _option(*flags: str, metavar: str, text: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, show_default=False, rich_help_panel="For a project"
    )


DefinesOption = Annotated[list[str] | None, _option("-D", metavar="NAME=VALUE", text="A macro.")]
IncludesOption = Annotated[
    list[Path] | None, _option("-I", metavar="DIR", text="A folder of headers.")
]
OutputsOption = Annotated[
    list[str] | None,
    _option(
        "-o",
        "--output",
        metavar="NAME=SHAPE",
        text="An output, in place of its inference: 64x64:float16, 64x64, or an input's name.",
    ),
]
ReferenceOption = Annotated[
    str | None, _option(metavar="FILE.py:FUNCTION", text="Compare with this function's result.")
]
ExpectOption = Annotated[
    list[str] | None,
    _option(metavar="NAME=FILE", text="Compare an output with a .bin, .npy or .npz file."),
]
LikeOption = Annotated[
    str | None, _option(metavar="OP", text="Compare with this operator's reference.")
]
RtolOption = Annotated[float | None, _option(metavar="X", text="The relative tolerance.")]
AtolOption = Annotated[float | None, _option(metavar="X", text="The absolute tolerance.")]


class ProjectOptions(NamedTuple):
    defines: list[str] | None = None
    includes: list[Path] | None = None
    outputs: list[str] | None = None
    reference: str | None = None
    expect: list[str] | None = None
    like: str | None = None
    rtol: float | None = None
    atol: float | None = None

    def flags(self) -> list[str]:
        """As they were given."""
        names = "-D", "-I", "-o", "--reference", "--expect", "--like", "--rtol", "--atol"
        return [
            word
            for flag, given in zip(names, self, strict=True)
            for value in (given if isinstance(given, list) else [given])
            if value is not None
            for word in (flag, str(value))
        ]

    def files(self) -> list[str]:
        """Those that it reads, each in the form of an input."""
        return [*(self.expect or ()), *[f"reference={self.reference}"] * bool(self.reference)]

    def operator(self, op: str) -> Operator:
        if not (flags := self.flags()):
            return find_operator(op)
        if not is_folder(op):
            name = find_operator(op).name
            raise InputError(f"{flags[0]} is for a project's folder, which {name} is not")
        from npusim.ops.projects import project  # Most runs do without the C++ front end.

        defines = [each if "=" in each else f"{each}=1" for each in self.defines or ()]
        return project(
            op,
            defines=pairs("-D", defines),
            include_dirs=self.includes or (),
            outputs={name: _output(text) for name, text in pairs("-o", self.outputs).items()},
            reference=find_function(self.reference) if self.reference is not None else None,
            expect={n: _expected(n, text) for n, text in pairs("--expect", self.expect).items()},
            like=self.like,
            rtol=self.rtol,
            atol=self.atol,
        )


def _output(text: str) -> Any:
    if _NAME.fullmatch(text):
        return text
    try:
        return parse_spec(text) if ":" in text else parse_spec(f"{text}:uint8").shape
    except InputError as error:
        raise InputError(f"-o: {error}".replace(":uint8", "")) from None


def _expected(name: str, source: str) -> Any:
    """A raw file has the output's shape and dtype, unless it names others."""
    if _NAMES_ITS_TYPE.fullmatch(source):
        return read_input(name, source, "--expect")
    try:
        return user_path(source).read_bytes()
    except OSError as error:
        raise InputError(f"--expect {name}: cannot read {source}: {error.strerror}") from None
