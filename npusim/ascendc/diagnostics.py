"""Cuts a compiler's output down to its first error, at the user's line."""

import os
import re
from pathlib import Path
from typing import Self

from npusim.ascendc import lacking
from npusim.ascendc.cache import cache_folder
from npusim.ascendc.quoting import quote
from npusim.base.errors import InputError

PACKAGE = Path(__file__).parent
_ACL_HEADER = PACKAGE / "include/acl/acl.h"
_PLACE = re.compile(r"(?:In file included from | +from )?(.+?):(\d+)[:,](?:\d+:)? *(.*)")
_ERROR = re.compile(r"(?:fatal )?error: (.*)")
_UNDEFINED = re.compile(r"undefined (?:reference to|symbol:) [`']?(.*?)'?$", re.MULTILINE)
_NO_HEADER = re.compile(r"(.*): No such file or directory|'(.*)' file not found")
_UNDECLARED = re.compile(r"'(\w+)' was not declared in this scope")
_NO_MEMBER = re.compile(
    r"'(?P<a>\w+)'.* (?:is not a member of|in namespace) '(?P<b>AscendC[\w:]*)'"
    r"|'(?:class |struct |const )*(?P<c>AscendC[\w:]*).*' has no member named '(?P<d>\w+)'"
    r"|no member named '(?P<e>\w+)' in '(?P<f>AscendC[\w:]*)"
    r"|'(?P<g>AscendC[\w:]*)::(?P<h>\w+)' has not been declared"
)
_BAD_ARGUMENTS = re.compile(r"too (few|many) arguments|conver(t|sion)|initialize a parameter")
_SUGGESTION = re.compile(r"; did you mean .*")
_SYSTEM = re.compile(r"/usr/(lib|include)|.*/(include/c\+\+|ziglang)/")
_OURS = ("builds", "include")  # In the cache.
_LONGEST_MESSAGE = 400
_SHOWN_LINES = 8


class CompileError(InputError):
    """`header` names a header that was not found, and `undeclared` what g++ did not know."""

    header: str | None = None
    undeclared: str | None = None
    line_of_bad_arguments = 0

    @classmethod
    def parse(cls, output: str) -> Self:
        if missing := _UNDEFINED.search(output):
            return cls(_undefined(missing[1]))
        lines = output.splitlines()
        places = [match.groups() for line in lines if (match := _PLACE.fullmatch(line))]
        for at, (file, line, text) in enumerate(places):
            if error := _ERROR.fullmatch(text):
                # The way to an error in a template comes before it from g++, and after from clang.
                route = [each for each in places[:at] if each[2].startswith(("required", "in "))]
                route = [(file, line, text), *route, *places[at + 1 :], *reversed(places[:at])]
                file, line, _ = next((each for each in route if is_users(each[0])), route[0])
                place = quote(file, int(line))
                lacked = lacking.explain(output, place.source)
                reason = _left_out(error[1]) or lacked or _reworded(error[1])
                made = cls(f"{place}: {reason}\n{place.excerpt()}")
                if header := _NO_HEADER.fullmatch(error[1]):
                    made.header = header[1] or header[2]
                if name := _UNDECLARED.match(error[1]):
                    made.undeclared = name[1]
                if _BAD_ARGUMENTS.search(error[1]):
                    made.line_of_bad_arguments = int(line)
                return made
        return cls("\n".join(["the C++ compiler failed:", *lines[:_SHOWN_LINES]]))


def is_users(file: str) -> bool:
    """Whether a source is neither npusim's, nor the compiler's own."""
    path = Path(os.path.normpath(file))
    ours = any(map(path.is_relative_to, (PACKAGE.parent, *map(cache_folder().joinpath, _OURS))))
    return not ours and not _SYSTEM.match(str(path)) and os.path.isfile(path)  # noqa: PTH113


def _undefined(symbol: str) -> str:
    if symbol == "main":
        return (
            "the program has no main(); add the file with its host code, "
            "or launch the kernel from Python with npusim.compile"
        )
    name = re.sub("^npusim_(launch|kernel)_", "", symbol)
    return f"{name} is used, but no source defines it; give all of the program's source files"


def _left_out(message: str) -> str | None:
    """What to add to a source, if the error is over a name that it has not been given."""
    name = lacking.unknown_name(f"error: {message}") or ""
    if name == "NpusimTilingData":
        return (
            "GET_TILING_DATA needs the tiling's struct: run the operator's whole folder, which "
            "has it in op_host, or name it with REGISTER_TILING_DEFAULT"
        )
    if name == "TILING_KEY_VAR" or name.startswith("DTYPE_"):
        return (
            f"{name} comes from the build of an operator project: run its whole folder, "
            "or give the value with -D or defines"
        )
    if name.startswith("acl") and name in re.findall(r"\w+", _ACL_HEADER.read_text()):
        return f'{name} needs #include "acl/acl.h"'
    return None


def _reworded(message: str) -> str:
    if header := _NO_HEADER.fullmatch(message):
        return (
            f"there is no header {header[1] or header[2]}: give its folder with -I or "
            "include_dirs; if it is the vendor's, npusim lacks it"
        )
    if member := _NO_MEMBER.search(message):
        scope, name = (next(filter(None, member.group(*keys))) for keys in ("bcfg", "adeh"))
        hint = _SUGGESTION.search(message)
        return f"npusim has no {scope}::{name}{hint[0] if hint else ''}"
    message = re.sub(r",? (const )?(npusim::)?Site\b(?=[,)])", "", message)
    return message[:_LONGEST_MESSAGE] + "..." * (len(message) > _LONGEST_MESSAGE)
