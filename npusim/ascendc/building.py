"""Builds Ascend C sources into a program for this machine: preprocess, rewrite, compile, link."""

import codecs
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Self

from npusim.ascendc import headers
from npusim.ascendc.cache import cache_folder, cached, cached_text, digest, forget_unused
from npusim.ascendc.compiler import Compiler, find_compiler
from npusim.ascendc.diagnostics import PACKAGE, CompileError
from npusim.ascendc.entries import Entry, add_entry
from npusim.ascendc.rewriting import Unit
from npusim.base.errors import InputError
from npusim.base.files import PathLike, user_path
from npusim.base.findings import short_path

INCLUDE = PACKAGE / "include"
RUNTIME = sorted((PACKAGE / "runtime").glob("*.cpp"))
# Unoptimised code builds fastest, and keeps a loop that never ends. Lines are for stacks.
# With DWARF 5, addr2line 2.40 puts the first header's lines in the user's file.
CODE_FLAGS = ("-O0", "-gdwarf-4", "-g1", "-ffunction-sections", "-fdata-sections")
_LAUNCH_HEADER = re.compile(r"aclrtlaunch_(\w+)\.h")


@dataclass(frozen=True)
class Sources:
    """What the user gives the compiler. All paths are absolute."""

    files: tuple[Path, ...]
    options: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        source: PathLike | Iterable[PathLike],
        defines: Mapping[str, object] | None = None,
        include_dirs: PathLike | Iterable[PathLike] = (),
    ) -> Self:
        if not (files := absolute_paths(source)):
            raise InputError("no source file is given")
        for file in files:
            _require_source(file)
        return cls(files, compiler_options(defines, include_dirs))

    def __str__(self) -> str:
        return ", ".join(short_path(str(file)) for file in self.files)


def _require_source(file: Path) -> None:
    name = short_path(str(file))
    if not os.path.isfile(file):  # noqa: PTH113 - Path's raises for a long name
        if "\n" in name:
            raise InputError("a source is given by its path, not by its text")
        raise InputError(f"there is no source file {name}")
    try:
        with file.open("rb") as stream:
            start = stream.read(8)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{name} is in UTF-16, which compilers do not read; save it as UTF-8")
    if b"\0" in start:
        raise InputError(f"{name} is a binary file, not a C++ source")


def compiler_options(
    defines: Mapping[str, object] | None, include_dirs: PathLike | Iterable[PathLike]
) -> tuple[str, ...]:
    folders = absolute_paths(include_dirs)
    for folder in folders:
        if not os.path.isdir(folder):  # noqa: PTH112
            raise InputError(f"there is no folder {short_path(str(folder))} to include from")
    if not isinstance(defines or {}, Mapping):
        raise InputError(f"defines must be a mapping by name, not a {type(defines).__name__}")
    options = [_define(name, value) for name, value in (defines or {}).items()]
    return (*options, *(f"-I{folder}" for folder in folders))


def absolute_paths(given: PathLike | Iterable[PathLike]) -> tuple[Path, ...]:
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(user_path(each).absolute() for each in several))


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name)):
        raise InputError(f"{name!r} cannot be the name of a macro")
    text = str(int(value) if isinstance(value, bool) else "" if value is None else value)
    if not text.isprintable():
        raise InputError(f"the macro {name} must be one line of text, not {text!r}")
    return f"-D{name}={text}"


def build_program(sources: Sources, architecture: int) -> Path:
    """An executable that runs the sources' own `main`."""
    return _build(sources, architecture, None)


def build_kernel(sources: Sources, architecture: int, kernel: Entry) -> Path:
    """An executable that describes one kernel, or launches it with the arguments it is sent."""
    options = (*sources.options, "-Dmain=npusim_unused_main", "-include", "npusim/entry.h")
    return _build(Sources(sources.files, options), architecture, kernel)


def build_object(sources: Sources, architecture: int, target: Path, command: Sequence[str]) -> None:
    """For a build system. A program with this object in it runs `command`, to be simulated."""
    compiler, (file,) = find_compiler(), sources.files
    unit = Unit(_preprocess(compiler, file, sources.options, architecture).decode("latin-1"))
    words = "".join(
        '"' + "".join(f"\\{b:03o}" for b in os.fsencode(each)) + '", ' for each in command
    )
    unit.append(
        f'extern "C" __attribute__((weak)) const char* const npusim_command[] = {{{words}0}};'
    )
    _compile(compiler, unit, target)


def build_runtime_library(target: Path) -> None:
    compiler = find_compiler()
    compiler.run(["-shared", runtime_object(compiler), f"-Wl,-soname,{target.name}", "-o", target])


def _build(sources: Sources, architecture: int, kernel: Entry | None) -> Path:
    compiler = find_compiler()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = list(
            pool.map(
                lambda file: _preprocess(compiler, file, sources.options, architecture),
                sources.files,
            )
        )

        def make(target: Path) -> None:
            units = [Unit(text.decode("latin-1"), kernel is None) for text in texts]
            if kernel is not None:
                _add_entry(compiler, units, kernel, sources, target)
            objects = [target.with_name(f"{at}.o") for at in range(len(units))]
            runtime = pool.submit(runtime_object, compiler)
            list(pool.map(_compile, [compiler] * len(units), units, objects))
            compiler.run([*objects, runtime.result(), "-Wl,--gc-sections", "-ldl", "-o", target])
            forget_unused("builds/*")

        return cached(
            f"builds/{digest([own_digest(), compiler.stamp, repr(kernel), *texts])}", make
        )


def _add_entry(
    compiler: Compiler, units: Sequence[Unit], kernel: Entry, sources: Sources, target: Path
) -> None:
    try:
        add_entry(units, kernel, str(sources))
    except InputError:
        for unit in units:  # A missing bracket hides a kernel, and the compiler says it better.
            _compile(compiler, unit, target)
        raise


def _preprocess(compiler: Compiler, file: Path, options: Sequence[str], architecture: int) -> bytes:
    generated = generated_headers()
    command = [
        *("-E", "-x", "c++", f"-D__NPU_ARCH__={architecture}"),
        *("-isystem", str(INCLUDE), "-isystem", str(generated), "-include", "npusim/language.h"),
        *options,
        str(file),
    ]
    while True:
        try:
            return compiler.run(command)
        except CompileError as error:
            header = _LAUNCH_HEADER.fullmatch(error.header or "")
            if not header or (generated / header[0]).exists():
                raise
            _write_launch_header(generated / header[0], header[1])


def generated_headers() -> Path:
    texts = headers.generated()
    folder = cache_folder() / "include" / digest(each for pair in texts.items() for each in pair)
    for name, text in texts.items():
        cached_text(folder / name, text)
    return folder


def _write_launch_header(path: Path, kernel: str) -> None:
    """The vendor's build writes one of these for each kernel."""
    text = (
        f'#include "npusim/aclrtlaunch.h"\nNPUSIM_DECLARE_LAUNCH({kernel});\n'
        f"#define aclrtlaunch_{kernel} NPUSIM_LAUNCH({kernel})\n"
    )
    cached_text(path, text)


def _compile(compiler: Compiler, unit: Unit, target: Path) -> None:
    rewritten = target.with_suffix(".ii")
    rewritten.write_bytes(unit.rewritten().encode("latin-1", "replace"))
    command = [*CODE_FLAGS, "-c", str(rewritten), "-o", str(target)]
    try:
        compiler.run(command)
    except CompileError as error:
        if signature := unit.launched_at(error.line_of_bad_arguments):
            raise CompileError(f"{error}\n  in {signature}") from None
        if (error.undeclared or "", "<") not in pairwise(unit.words):
            raise
        # Clang finds `ReduceSum<T>(x)` in the namespace of x. g++ does so only from C++20 on.
        compiler.run([*command, "-std=gnu++20", "-fno-char8_t"])
    finally:
        rewritten.unlink()


def runtime_object(compiler: Compiler) -> Path:
    def make(target: Path) -> None:
        whole = target.with_suffix(".cpp")
        whole.write_text("".join(f"#include <{file.name}>\n" for file in RUNTIME))
        folders = ["-isystem", INCLUDE, "-isystem", RUNTIME[0].parent]
        compiler.run(
            ["-O1", "-fno-omit-frame-pointer", *map(str, folders), "-c", whole, "-o", target]
        )

    return cached(f"builds/{digest([own_digest(), compiler.stamp])}.o", make)


@cache
def own_digest() -> str:
    """Of the part of npusim that shapes a build, beyond the headers that a source includes."""
    patterns = ("*.py", "runtime/*", "include/npusim/*.h")
    return digest(file.read_bytes() for each in patterns for file in sorted(PACKAGE.glob(each)))
