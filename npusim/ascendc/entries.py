"""Gives a kernel that Python launches a `main`, which include/npusim/entry.h implements."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

from npusim.ascendc.library_tilings import CUBE_TILING
from npusim.ascendc.rewriting import Definition, Unit
from npusim.ascendc.tokens import partner
from npusim.base.errors import InputError, suggest

_KEYWORDS = """
    alignas and asm auto bool break char char16_t char32_t class const constexpr continue default
    delete do double else enum extern false float goto inline int long mutable namespace new
    noexcept not nullptr operator or private protected public return short signed sizeof static
    struct template this throw true try typedef typename typeof union unsigned using void volatile
    wchar_t xor
"""
_NO_FIELD = re.compile(rf"_[A-Z_].*|{'|'.join(_KEYWORDS.split())}")
_STRUCT = re.compile(
    r"(?P<typedef>typedef )?(struct|class)( (alignas|__attribute__) \(.*\))?"
    r"( (?P<name>\w+))?( : .*)?"
)

Wanted: TypeAlias = str | Callable[[Sequence[Definition]], str]
"""A kernel's name, or what finds it among the sources' kernels. Builds are kept by its repr."""
Keys: TypeAlias = tuple[tuple[int, tuple[str, ...]], ...]
"""The positions of pointers that are given mappings, each with that mapping's keys."""


class Entry(NamedTuple):
    wanted: Wanted
    keys: Keys = ()


def add_entry(units: Sequence[Unit], entry: Entry, where: str) -> None:
    """The name may bring template arguments, as `add<half, 128>` does."""
    wanted, keys = entry.wanted, dict(entry.keys)
    if callable(wanted):
        wanted = wanted([kernel for unit in units for kernel in unit.kernels])
    name, bracket, arguments = wanted.partition("<")
    unit, kernel = _choose(units, name.rpartition("::")[2].strip(), where)
    if kernel.is_template and not bracket:
        raise InputError(
            f"{kernel.name} is a template; name it with its arguments: kernel='{kernel.name}<...>'"
        )
    if bracket and not kernel.is_template:
        raise InputError(f"{kernel.name} is no template; name it as kernel='{kernel.name}'")
    pointer = f"&{kernel.symbol}<{' '.join(arguments.split())}" if bracket else kernel.pointer
    names = ",".join(each.name for each in kernel.parameters)
    structs = ", ".join(
        _struct_with(keys[at], unit.words[: kernel.body.start], each.name)
        if at in keys
        else _struct_behind(each.name, kernel, unit)
        for at, each in enumerate(kernel.parameters)
    )
    # Beside the kernel, its name is found whatever namespace it is in.
    unit.insert(
        kernel.end,
        ' extern "C" int npusim_serve(bool describing) '
        f'{{ return ::npusim::serve<{structs}>({pointer}, "{kernel.name}", "{names}", '
        "describing); }",
    )
    unit.append(
        field_describer(unit.words) + 'extern "C" int npusim_serve(bool);\n'
        "int main(int count, char**) { return npusim_serve(count > 1); }\n"
    )


def _choose(units: Sequence[Unit], name: str, where: str) -> tuple[Unit, Definition]:
    kernels = {kernel.name: (unit, kernel) for unit in units for kernel in unit.kernels}
    if not kernels:
        raise InputError(f"{where} defines no kernel: no function is marked __global__")
    if not name and len(kernels) > 1:
        raise InputError(f"{where} defines several kernels; name one of {', '.join(kernels)}")
    if name and name not in kernels:
        raise InputError(f"{where} has no kernel {name!r}; {suggest(name, kernels)}")
    return kernels[name or next(iter(kernels))]


def _struct_behind(parameter: str, kernel: Definition, unit: Unit) -> str:
    """The struct that the kernel casts a pointer to, as GET_TILING_DATA does; or else `void`."""
    body = " ".join(unit.words[kernel.body]).replace(" :: ", "::")
    cast = re.search(rf"[(<] (?:const )?([\w:]+) \* (?:> \(|\)) (?:\( )?{parameter} [);]", body)
    if not (parameter.isidentifier() and cast) or "using namespace" in body:
        return "void"
    alias = re.search(rf"using {cast[1]} (?:\[ \[ \w+ \] \] )?= ([\w:]+) ;", body)
    struct, before = (alias or cast)[1], " ".join(unit.words[: kernel.body.start])
    last = struct.rpartition("::")[2]
    return struct if re.search(rf"(struct|class) {last} [{{:]|}} {last} ;", before) else "void"


def _struct_with(keys: Sequence[str], words: list[str], parameter: str) -> str:
    """The struct whose fields are most like the keys; `void` if none has any of them.

    A kernel's class often has members of the same names, but more besides.
    """
    if min(accumulate((word == "{") - (word == "}") for word in words), default=0) < 0:
        raise InputError("the source closes a brace that it has not opened")
    closed = [*words, *"}" * (words.count("{") - words.count("}")), ";"]  # The kernel's namespaces.
    likeness = {
        name: (len(shared), -len(fields))
        for name, body in _structs(closed)
        if (shared := (fields := _possible_fields(body)).keys() & keys)
    }
    best = [name for name in likeness if likeness[name] == max(likeness.values())]
    if len(best) > 1:
        listed = " or ".join(name.removeprefix("::") for name in best)
        raise InputError(f"{parameter} may point to {listed}; pass its bytes")
    return best[0] if best else "void"


def _structs(words: list[str], scope: str = "::") -> Iterator[tuple[str, list[str]]]:
    """The full name and the body of each that lies in a namespace, and is no template."""
    start = at = 0
    while at < len(words):
        if words[at] == "{":
            head, end = " ".join(words[start:at]), partner(words, at)
            body, at = words[at + 1 : end], end
            if space := re.fullmatch(r'(?:inline )?namespace ?(.*)|extern "C.*"', head):
                yield from _structs(
                    body, f"{scope}{space[1]}::".replace(" ", "") if space[1] else scope
                )
            elif struct := _STRUCT.fullmatch(head):
                name = words[end + 1] if struct["typedef"] else struct["name"]
                if name and name.isidentifier():
                    yield scope + name, body
        at += 1
        if words[at - 1] in (";", "}"):
            start = at


def _possible_fields(words: Sequence[str]) -> dict[str, None]:
    return {
        word: None
        for word, after in pairwise(words)
        if after in (";", ",", "=", "[", "{", "__attribute__")
        and word.isidentifier()
        and not _NO_FIELD.fullmatch(word)
    }


def _about_members(words: Sequence[str]) -> Iterator[str]:
    """Without the names that a struct's body does not declare, and that follow no `.` or `->`."""
    is_in_struct, is_heading = [False], False
    for before, word in pairwise(["", *words]):
        if word in ("{", "("):
            is_in_struct.append(is_heading and word == "{")
        elif word in ("}", ")") and is_in_struct[1:]:
            is_in_struct.pop()
        is_heading |= word in ("struct", "class", "union") and before not in ("<", ",")
        is_heading &= word not in (";", "{")
        yield word if is_in_struct[-1] or before in (".", "->") or not word.isidentifier() else ""


def field_describer(words: Sequence[str]) -> str:
    """C++ cannot list a struct's fields, but it can tell whether a name is one of them.

    Every name is tried on every struct, so each try has to be cheap to compile.
    """
    names = _possible_fields(list(_about_members(words)))
    names |= dict.fromkeys(CUBE_TILING * ("TCubeTiling" in words))
    tries = "".join(
        f"template <class T> static auto try_{name}(const T* o) -> "
        f"decltype(describe_field(*o, 0, &T::{name})) "
        f'{{ describe_field(*o, "{name}", &T::{name}); }} '
        f"static void try_{name}(const void*) {{}}\n"
        for name in names
    )
    calls = "".join(f"npusim::try_{name}(&object);\n" for name in names)
    return (
        f"namespace npusim {{\n{tries}"
        f"template <class T> void describe_fields(const T& object) {{\n{calls}}}\n}}\n"
    )
