"""The host's C++ compiler, and how it is called."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from npusim.ascendc.diagnostics import CompileError
from npusim.base.errors import InputError

FLAGS = (
    "-std=gnu++17",
    "-fPIC",
    "-pthread",
    "-w",
    "-Wfatal-errors",
    # The vendor's compiler takes these.
    "-Wno-narrowing",
    "-Wno-missing-template-arg-list-after-template-kw",
    # Scalar values must not depend on the compiler.
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fno-sanitize=undefined",
)
_INSTALL = "install g++ or clang, or `pip install 'npusim[compiler]'`"


class Compiler(NamedTuple):
    """`stamp` changes when the compiler does."""

    command: tuple[str, ...]
    stamp: str

    def run(self, arguments: Sequence[str | Path]) -> bytes:
        """Returns what it prints. Raises CompileError."""
        try:
            done = subprocess.run(
                [*self.command, *FLAGS, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={**os.environ, "LC_ALL": "C"},
            )
        except OSError as error:
            raise InputError(f"cannot run {self.command[0]}: {error.strerror}") from None
        if done.returncode:
            raise CompileError.parse(os.fsdecode(done.stderr) or f"{self.command[0]} failed")
        return done.stdout


def find_compiler() -> Compiler:
    """`$CXX`, else the system's, else the one that the `compiler` extra brings."""
    if sys.platform != "linux":
        raise InputError("Ascend C runs only on Linux; on Windows, use WSL")
    if chosen := os.environ.get("CXX", "").strip():
        name, *options = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if path := shutil.which(name):
            return _stamped([path, *options], path)
        raise InputError(f"CXX is {chosen!r}, which is not a program; unset it, or {_INSTALL}")
    if path := shutil.which("g++") or shutil.which("clang++"):
        return _stamped([path], path)
    if (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        return _stamped([sys.executable, "-m", "ziglang", "c++"], zig.origin)
    raise InputError(f"Ascend C needs a C++ compiler, and there is none: {_INSTALL}")


def _stamped(command: list[str], file: str) -> Compiler:
    status = Path(file).stat()
    return Compiler(tuple(command), repr((command, status.st_size, status.st_mtime_ns)))
