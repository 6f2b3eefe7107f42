"""What `npusim explore` is given, as problems to search and as the line that repeats a winner."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from npusim.base.errors import InputError
from npusim.base.text import setting_text
from npusim.cli import options
from npusim.cli.problems import default_soc, read_problem, taking
from npusim.cli.projects import ProjectOptions
from npusim.cli.sweeps import Arguments, texts
from npusim.ops.problems import make_job
from npusim.runtime.caching import Cache, cache_text
from npusim.search.operators import OperatorProblem
from npusim.search.problem import Problem
from npusim.search.records import Exploration
from npusim.soc import Soc

_SOURCE_SUFFIXES = (".asc", ".cpp", ".cc", ".cxx")


class Request(NamedTuple):
    """The options that say what is explored. `varied` has the macros with several values."""

    names: list[str]
    program_arguments: list[str]
    inputs: list[str]
    attrs: list[str]
    pinned: dict[str, list[str]]
    varied: dict[str, list[str]]
    project: ProjectOptions
    cache: Cache
    seed: int
    no_auto_sync: bool
    unregistered: bool


class Subject(Protocol):
    listed: Mapping[str, Any]
    default_soc: str

    def problem(self, case: Arguments) -> Problem: ...

    def command(self, case: Arguments, found: Exploration) -> str: ...


def subject_of(request: Request) -> Subject:
    is_program = request.names[0].lower().endswith(_SOURCE_SUFFIXES)
    return _Program(request) if is_program else _Operator(request)


def _repeated(flag: str, values: Mapping[str, object]) -> list[str]:
    return [
        word for name, each in values.items() for word in (flag, f"{name}={setting_text(each)}")
    ]


def _chip(case: Arguments) -> Soc:
    return options.load_socs([case.soc], texts(case.settings))[0]


class _Operator(Subject):
    def __init__(self, request: Request) -> None:
        name, *others = *request.names, *request.program_arguments
        if others:
            raise InputError(f"{name} is an operator, and takes no argument such as {others[0]!r}")
        self._request, self._op = request, taking(request.project.operator(name), request.inputs)
        if request.varied and not self._op._is_compiled:
            raise InputError(f"-D is for a project or a program, which {self._op.name} is not")
        self.listed = request.pinned | {f"define.{n}": v for n, v in request.varied.items()}
        self.default_soc = default_soc(self._op)

    def problem(self, case: Arguments) -> Problem:
        op, request = self._op, self._request
        given, attrs = read_problem(op, texts(case.inputs), texts(case.attrs))
        job = make_job(op, given, attrs, _chip(case), request.unregistered)
        return OperatorProblem.of(op, job, request.cache, request.seed, invents_values=True)

    def command(self, case: Arguments, found: Exploration) -> str:
        request, cache = self._request, cache_text(self._request.cache)
        return shlex.join(
            [
                *("npusim", "run", *request.names),
                *_repeated("-i", case.inputs),
                *_repeated("-a", case.attrs),
                *("--soc", case.soc, *_repeated("--set", case.settings)),
                *_repeated("-t", found.best.tiling),
                *["--cache", cache] * (cache != "cold"),
                *["--no-auto-sync"] * request.no_auto_sync,
                *["--unregistered"] * request.unregistered,
                *request.project.flags(),
                *["--timing-only"] * (not found._is_compared),
            ]
        )


class _Program(Subject):
    def __init__(self, request: Request) -> None:
        from npusim.search.sources import macro_value  # Most do without the C++ front end.

        given = {"-i": request.inputs, "-a": request.attrs, "-t": request.pinned}
        flags = [flag for flag, value in given.items() if value]
        flags += ["--cache"] * (request.cache != "cold") + ["--unregistered"] * request.unregistered
        flags += request.project._replace(defines=None, includes=None).flags()
        if flags:
            raise InputError(
                f"{flags[0]} is for an operator, but {request.names[0]} is a program; "
                "list a macro's values with -D NAME=1,2, and its own arguments after --"
            )
        self._request, self.default_soc = request, options.DEFAULT_SOC
        self.listed = {name: [*map(macro_value, each)] for name, each in request.varied.items()}

    def problem(self, case: Arguments) -> Problem:
        from npusim.ascendc.building import Sources
        from npusim.search.programs import ProgramProblem
        from npusim.search.sources import Code

        request, chip = self._request, _chip(case)
        macros = [each if "=" in each else f"{each}=1" for each in request.project.defines or ()]
        given = Sources.of(
            request.names, options.pairs("-D", macros), request.project.includes or ()
        )
        code = Code.of(given, self.listed, chip.architecture)
        return ProgramProblem(code, request.program_arguments, chip)

    def command(self, case: Arguments, found: Exploration) -> str:
        request = self._request
        return shlex.join(
            [
                *("npusim", "exec", *request.names),
                *_repeated("-D", found.best.tiling),
                *request.project.flags(),
                *("--soc", case.soc, *_repeated("--set", case.settings)),
                *["--no-auto-sync"] * request.no_auto_sync,
                *["--", *request.program_arguments] * bool(request.program_arguments),
            ]
        )
