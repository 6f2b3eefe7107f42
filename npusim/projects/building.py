"""Builds a project's host code into a program, which runtime/main.cpp starts.

Each file is an object of its own, kept by content, so an edit to the tiling rebuilds one.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from npusim.ascendc import building
from npusim.ascendc.cache import cache_folder, cached, digest, forget_unused
from npusim.ascendc.compiler import Compiler, find_compiler
from npusim.ascendc.entries import field_describer
from npusim.ascendc.tokens import users_tokens
from npusim.projects import headers

RUNTIME = sorted((Path(__file__).parent / "runtime").glob("*.cpp"))
# The toolkit's headers bring these, and projects rely on that. They are compiled once.
_STANDARD = """
    algorithm array cassert cfloat cinttypes climits cmath cstdint cstdio cstdlib cstring functional
    iostream limits map memory numeric set sstream string tuple unordered_map utility vector
"""


def toolkit_options() -> list[str]:
    """Where the headers lie that take the place of the toolkit's."""
    folders = headers.INCLUDE, headers.aliases(), building.INCLUDE, building.generated_headers()
    return [word for folder in folders for word in ("-isystem", str(folder))]


def build_host(files: Sequence[Path], options: Sequence[str]) -> Path:
    compiler, toolkit = find_compiler(), toolkit_options()
    options = [*toolkit, *options]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = list(pool.map(lambda file: compiler.run([*options, "-E", "-xc++", file]), files))

        def make(target: Path) -> None:
            launcher = pool.submit(building.runtime_object, compiler)
            common = [*building.CODE_FLAGS, "-include", str(_precompiled(compiler))]
            runtime = pool.submit(_runtime, compiler, [*common, *toolkit])
            objects = pool.map(partial(_object, compiler, [*common, *options]), files, texts)
            parts = [*objects, runtime.result(), launcher.result()]
            compiler.run([*parts, "-Wl,--gc-sections", "-ldl", "-o", target])
            forget_unused("builds/*")

        return cached(f"builds/{digest([_own_digest(), compiler.stamp, *texts])}", make)


def _object(compiler: Compiler, options: Sequence[str], file: Path, preprocessed: bytes) -> Path:
    words = [token.text for token in users_tokens(preprocessed.decode("latin-1"))]
    describer = field_describer(words) if {"GetTilingData", "describe_struct"} & {*words} else ""

    def make(target: Path) -> None:
        # The file comes first as a header would, and the describer of its structs follows.
        whole = target.with_suffix(".cpp")
        whole.write_bytes(describer.encode("latin-1"))
        compiler.run([*options, "-include", file, "-c", whole, "-o", target])

    key = digest([compiler.stamp, *building.CODE_FLAGS, _STANDARD, preprocessed, describer])
    return cached(f"builds/{key}.o", make)


def _precompiled(compiler: Compiler) -> Path:
    """Both g++ and clang take NAME.gch in place of the header NAME."""
    text = "".join(f"#include <{name}>\n" for name in _STANDARD.split())
    header = cache_folder() / f"include/{digest([compiler.stamp, text, *building.CODE_FLAGS])}.h"

    def write(draft: Path) -> None:
        draft.write_text(text)
        os.utime(draft, (0, 0))

    if not header.is_file():  # Clang refuses a .gch whose header has another date by now.
        cached(header, write)
    flags = [*building.CODE_FLAGS, "-xc++-header"]
    cached(f"{header}.gch", lambda target: compiler.run([*flags, header, "-o", target]))
    return header


def _runtime(compiler: Compiler, options: Sequence[str]) -> Path:
    def make(target: Path) -> None:
        whole = target.with_suffix(".cpp")
        whole.write_text("".join(f"#include <{file.name}>\n" for file in RUNTIME))
        folders = ["-isystem", str(RUNTIME[0].parent), "-isystem", str(building.RUNTIME[0].parent)]
        compiler.run([*options, *folders, "-g0", "-c", whole, "-o", target])

    return cached(f"builds/{digest([_own_digest(), compiler.stamp, 'host'])}.o", make)


@cache
def _own_digest() -> str:
    """Of what shapes a build, beyond the headers that a source includes."""
    files = [Path(__file__), *RUNTIME[0].parent.iterdir(), *headers.INCLUDE.rglob("*.h")]
    return digest([building.own_digest(), *(file.read_bytes() for file in sorted(files))])
