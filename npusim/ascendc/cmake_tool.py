"""What CMake runs in place of the vendor's compiler. cmake/ has the rules that call it."""

import argparse
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from npusim.ascendc.building import INCLUDE, Sources, build_object, build_runtime_library
from npusim.ascendc.cache import cached_text, digest
from npusim.ascendc.compiler import find_compiler
from npusim.ascendc.diagnostics import PACKAGE
from npusim.base.errors import InputError, NpuSimError

_DEFAULT_ARCHITECTURE = "dav-2201"


def package_folder() -> Path:
    """A folder whose ASCConfig.cmake names this Python, and includes the package itself."""
    text = (
        f"set(NPUSIM_PYTHON [==[{sys.executable}]==])\n"
        f"set(NPUSIM_INCLUDE [==[{INCLUDE}]==])\n"
        f"include([==[{PACKAGE / 'cmake' / 'Package.cmake'}]==])\n"
    )
    return cached_text(f"cmake/{digest([text])}/ASCConfig.cmake", text).parent


def _compile(arguments: Sequence[str]) -> None:
    """Of the vendor's options, those that change only its code generation are dropped."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in ("-c", "-o", "-MF", "-MT"):
        parser.add_argument(flag)
    parser.add_argument("--cce-auto-sync", nargs="?")
    parser.add_argument("--npu-arch", default=_DEFAULT_ARCHITECTURE)
    try:
        # CMake leaves two options in one word if the project wrote them so.
        split = (shlex.split(each) if each[:2] == "--" else [each] for each in arguments)
        known, others = parser.parse_known_args([word for each in split for word in each])
    except (ValueError, argparse.ArgumentError) as error:
        raise InputError(f"cannot read the options {' '.join(arguments)}: {error}") from None
    if not (known.c and known.o):
        raise InputError(f"the options {' '.join(arguments)} need -c SOURCE and -o OBJECT")
    options = [
        word
        for before, word in zip(["", *others], others, strict=False)
        if re.match(r"-([DIU]|isystem|include|iquote)", word)
        or re.fullmatch(r"-([DIU]|isystem|include|iquote)", before)
    ]
    if known.MF:
        options += ["-MD", "-MF", known.MF, "-MT", known.MT or known.o]
    if not (named := re.fullmatch(r"dav-(\d+)", known.npu_arch or _DEFAULT_ARCHITECTURE)):
        raise InputError(f"--npu-arch is {known.npu_arch!r}, and not a name such as dav-2201")
    command = [sys.executable, "-P", "-m", "npusim.cli.built", f"--built-for={named[1]}"]
    command += ["--no-auto-sync"] * (known.cce_auto_sync in ("off", "false"))
    sources = Sources((Path(known.c).absolute(),), tuple(options))
    build_object(sources, int(named[1]), Path(known.o), command)


def main(action: str, *arguments: str) -> None:
    if action == "compile":
        _compile(arguments)
    elif action == "runtime":
        build_runtime_library(Path(arguments[0]))
    else:
        find_compiler().run(
            [each for each in arguments if not each.startswith(("--npu-", "--cce-"))]
        )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except NpuSimError as error:
        sys.exit(f"error: {error}")
