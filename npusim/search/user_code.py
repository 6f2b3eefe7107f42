"""Follows a problem through its author's code, to recognise it again and to send it elsewhere.

The code may be a file with helper modules, a script, a notebook's cell or a closure.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import io
import linecache
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from npusim.base.errors import InputError
from npusim.base.version import VERSION
from npusim.ops.definition import Operator
from npusim.ops.registry import KERNELS_PACKAGE, USER_MODULE_PREFIX
from npusim.search.problem import Problem

_CachedFunction = type(functools.cache(len))


@functools.cache
def simulator_version() -> str:
    """The release, and a digest of its code, which in a checkout changes between releases."""
    digest = hashlib.sha256()
    for package in ("npusim", KERNELS_PACKAGE):
        files = Path(importlib.import_module(package).__path__[0]).rglob("*")
        for path in sorted(each for each in files if each.suffix in (".py", ".h", ".cpp")):
            digest.update(path.read_text(encoding="utf-8").encode())
    return f"{VERSION}+{digest.hexdigest()[:12]}"


class _Walk:
    """Digests all that a problem refers to. What belongs to a library counts by its name alone."""

    def __init__(self, problem: Problem) -> None:
        self.digest = hashlib.sha256(simulator_version().encode())
        self.modules: dict[str, ModuleType] = {}
        self._package = problem.module.partition(".")[0]
        self._open: list[int] = []
        self._done: dict[int, tuple[object, bytes]] = {}
        self.digest.update(self._visit(problem))

    def _is_users(self, name: object) -> bool:
        package, module = str(name).partition(".")[0], sys.modules.get(str(name))
        if package == "npusim":
            own = str(name).startswith(USER_MODULE_PREFIX)
        elif module is None or name == "__main__" or package == self._package:
            own = True
        else:
            path = Path(getattr(module, "__file__", None) or "")
            installed = {"site-packages", "dist-packages"} & {*path.parts}
            own = (
                path.suffix.lower() == ".py"
                and not installed
                and package not in sys.stdlib_module_names
            )
        if own and module:
            self.modules[module.__name__] = module
        return own

    def _visit(self, value: object) -> bytes:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) in self._open:
            return b"itself"
        if id(value) not in self._done:
            self._open.append(id(value))
            parts = list(map(self._visit, self._parts(value)))
            self._open.pop()
            parts = sorted(parts) if isinstance(value, set | frozenset) else parts
            digest = hashlib.sha256(b"".join([type(value).__name__.encode(), *parts])).digest()
            self._done[id(value)] = value, digest  # The value is kept, so its id stays its own.
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> Iterable[object]:
        match value:
            case list() | tuple() | set() | frozenset():
                return value
            case dict() | MappingProxyType():
                return list(value.items())
            case np.ndarray() if not value.dtype.hasobject:
                return value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).digest()
            case CodeType():
                return value.co_code, value.co_consts, value.co_names, value.co_varnames
            case Operator():
                return value.name, value._declaration, value._sources
            case staticmethod() | classmethod() | _CachedFunction():
                return [value.__wrapped__]
            case property():
                return [value.fget]
            case functools.cached_property():
                return [value.func]
            case ModuleType():
                return _members(value) if self._is_users(value.__name__) else [value.__name__]
            case type() | FunctionType() if not self._is_users(value.__module__):
                closure = _closed_over(value) if isinstance(value, FunctionType) else []
                return value.__module__, value.__qualname__, closure
            case type():
                return value.__bases__, _members(value)
            case FunctionType():
                return _function_parts(value)
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            state = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # A lock or an open file holds nothing that could be compared.
            return ()
        return [list(each) if isinstance(each, Iterator) else each for each in state]


def _members(owner: object) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType)
    }


def _globals_in(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not step.argval.startswith("__"):
            yield step.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_in(inner)


def _closed_over(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            values.append(cell.cell_contents)
    return values


def _function_parts(function: FunctionType) -> Iterable[object]:
    """A script's text is left out, since most of it is about other things than the kernel."""
    code, scope = function.__code__, function.__globals__
    used = {name: scope[name] for name in _globals_in(code) if name in scope}
    text = "" if function.__module__ == "__main__" else linecache.getlines(code.co_filename)
    defaults = function.__defaults__, function.__kwdefaults__
    return code, "".join(text), defaults, _closed_over(function), used


def fingerprint(problem: Problem) -> str:
    """Changes with the code and the values that it refers to, the chip, the job and npusim."""
    return _Walk(problem).digest.hexdigest()[:32]


def _cached(function: FunctionType, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def pack(problem: Problem) -> bytes:
    """A pickle that holds the author's code itself, so that a worker needs none of the files."""
    import cloudpickle

    modules = _Walk(problem).modules

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _CachedFunction) and value.__module__ in modules:
                return _cached, (value.__wrapped__, value.cache_parameters())
            if isinstance(value, functools.cached_property):  # It holds a lock.
                return type(value), (value.func,), {"attrname": value.attrname}
            if isinstance(value, ModuleType) and value.__name__ in modules:
                return ModuleType, (value.__name__,), _members(value)  # Without its loader.
            return super().reducer_override(value)

    with ExitStack() as stack:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        try:
            Packer(file := io.BytesIO()).dump(problem)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                f"cannot send {problem.name} to other processes: {error}; "
                "to search in this one, pass --workers 1 (workers=1 in Python)"
            ) from None
    return file.getvalue()
