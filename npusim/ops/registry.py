"""Finds an operator: among the built-in kernels by name, or in a user's file."""

import hashlib
import importlib
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from npusim.base.errors import InputError, suggest
from npusim.ops.definition import Operator
from npusim.projects.layout import is_project

OpLike: TypeAlias = str | os.PathLike[str] | Operator
KERNELS_PACKAGE = "npusim.kernels"
USER_MODULE_PREFIX = f"{KERNELS_PACKAGE}._user_"


def _defined_in(module: ModuleType) -> list[Operator]:
    found = [each for each in vars(module).values() if isinstance(each, Operator)]
    own = [each for each in found if each._declaration.__module__ == module.__name__]
    return own or found


def _plain_name(name: str) -> str:
    return name.lower().replace("_", "")


def _folders() -> list[Path]:
    """Those of `kernels/` whose modules a copy may import by their bare names."""
    root = Path(importlib.import_module(KERNELS_PACKAGE).__path__[0])
    return sorted({each.parent for each in root.glob("*/*.py")} - {root / "common"})


def _builtins(likely: str = "") -> Iterator[Operator]:
    """Imports modules only as they are reached, starting with one named like `likely`."""
    folders = (each for each in _folders() if each.name != "adapters")
    files = sorted(file for folder in folders for file in folder.glob("[!_]*.py"))
    for file in sorted(files, key=lambda file: _plain_name(file.stem) != _plain_name(likely)):
        name = f"{KERNELS_PACKAGE}.{file.parent.name}.{file.stem}"
        yield from _defined_in(importlib.import_module(name))


@cache
def builtin_operators() -> dict[str, Operator]:
    return {each.name: each for each in sorted(_builtins(), key=lambda each: each.name.lower())}


def find_operator(op: OpLike) -> Operator:
    """A built-in's name in any case, `my_op.py`, or a project's folder.

    `:Name` follows a file or a folder that has several operators.
    """
    if isinstance(op, Operator):
        return op
    if not isinstance(op, str | os.PathLike):
        raise InputError(f"{op!r} is not an operator; to run a bare kernel, use npusim.launch")
    text = os.fspath(op).strip()
    parts = re.fullmatch(r"(.*\.py)(?::(.*))?", text, re.IGNORECASE | re.DOTALL)
    if not parts:
        if text.lower().endswith((".asc", ".cpp", ".cc")):
            raise InputError(
                f"{text} is C++: give a whole program to `npusim exec`, a kernel to "
                "npusim.compile, or an operator project by its folder"
            )
        if isinstance(op, os.PathLike) or is_folder(text):
            from npusim.ops.projects import project  # Most runs do without the C++ front end.

            return project(op)
        hint = f"for the file, write {text}.py" if os.path.isfile(f"{text}.py") else ""  # noqa: PTH113
        return _named(text, _builtins(text), hint or "see `npusim ops`")
    file, name = parts.groups()
    found = _defined_in(_import(Path(os.path.expanduser(file))))  # noqa: PTH111
    if name is not None:
        return _named(name, found, f"in {file}")
    if not found:
        raise InputError(f"{text} defines no operator; decorate a class with @npusim.operator")
    if len(found) > 1:
        names = ", ".join(each.name for each in found)
        raise InputError(f"{text} defines {names}; name one, as in {text}:{found[0].name}")
    return found[0]


def find_function(text: str) -> Callable[..., Any]:
    """`file.py:function`."""
    file, _, name = text.strip().rpartition(":")
    if not file.lower().endswith(".py"):
        raise InputError(f"{text!r} does not name a function, as reference.py:golden does")
    members = vars(_import(Path(os.path.expanduser(file))))  # noqa: PTH111
    functions = {key: each for key, each in members.items() if callable(each)}
    if name not in functions:
        raise InputError(f"{file} has no function {name!r}; {suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def is_folder(text: str) -> bool:
    """A built-in's name stays that, even beside a folder of its name, unless that is a project."""
    folder = os.path.expanduser(text)  # noqa: PTH111
    if text.lower().rpartition(":")[0].endswith(".py") or text.lower().endswith(".py"):
        return False
    if os.sep in text or any(
        is_project(Path(each)) for each in (folder, folder.rpartition(":")[0] or folder)
    ):
        return True
    return os.path.isdir(folder) and all(  # noqa: PTH112
        _plain_name(each.name) != _plain_name(text) for each in _builtins(text)
    )


def _named(name: str, operators: Iterable[Operator], where: str) -> Operator:
    known = []
    for each in operators:
        if _plain_name(each.name) == _plain_name(name):
            return each
        known.append(each.name)
    raise InputError(f"unknown operator {name!r}; {suggest(name, known)} ({where})")


def _import(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
        return _run_file(path.resolve(), source)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """Runs each version of a file once, with its folder on the path, as Python runs a script."""
    digest = hashlib.sha256(os.fsencode(path) + source).hexdigest()[:16]
    module = ModuleType(USER_MODULE_PREFIX + digest)
    module.__file__ = str(path)
    # One dot finds the file's neighbours and then the built-ins' modules; two find their folders.
    module.__package__ = module.__name__
    module.__path__ = [str(folder) for folder in (path.parent, *_folders())]
    try:
        code = compile(source, str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None
    linecache.checkcache(str(path))
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        exec(code, vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module
