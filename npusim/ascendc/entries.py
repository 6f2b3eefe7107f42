"""Gives a kernel that Python launches a `main`, which include/npusim/entry.h implements."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

from npusim.ascendc.rewriting import Definition, Unit
from npusim.base.errors import InputError, suggest

_KEYWORDS = """
    alignas and asm auto bool break char char16_t char32_t class const constexpr continue default
    delete do double else enum extern false float goto inline int long mutable namespace new
    noexcept not nullptr operator or private protected public return short signed sizeof static
    struct template this throw true try typedef typename typeof union unsigned using void volatile
    wchar_t xor
"""
_NO_FIELD = re.compile(rf"_[A-Z_].*|{'|'.join(_KEYWORDS.split())}")


Wanted: TypeAlias = str | Callable[[Sequence[Definition]], str]
"""A kernel's name, or what finds it among the sources' kernels. Builds are kept by its repr."""


def add_entry(units: Sequence[Unit], wanted: Wanted, where: str) -> None:
    """The name may bring template arguments, as `add<half, 128>` does."""
    if callable(wanted):
        wanted = wanted([kernel for unit in units for kernel in unit.kernels])
    name, bracket, arguments = wanted.partition("<")
    unit, kernel = _choose(units, name.rpartition("::")[2].strip(), where)
    if kernel.is_template and not bracket:
        raise InputError(
            f"{kernel.name} is a template; name it with its arguments: kernel='{kernel.name}<...>'"
        )
    pointer = f"&{kernel.symbol}<{' '.join(arguments.split())}" if bracket else kernel.pointer
    names = ",".join(each.name for each in kernel.parameters)
    structs = ", ".join(_struct_behind(each.name, kernel, unit) for each in kernel.parameters)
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


def field_describer(words: Sequence[str]) -> str:
    """C++ cannot list a struct's fields, but it can tell whether a name is one of them."""
    names = {
        word: None
        for word, after in pairwise(words)
        if after in (";", ",", "=", "[", "{", "__attribute__")
        and word.isidentifier()
        and not _NO_FIELD.fullmatch(word)
    }
    tries = "".join(
        "if_valid([](auto& o) -> decltype(describe_field(o, 0, "
        f"&std::decay_t<decltype(o)>::{name})) "
        f'{{ describe_field(o, "{name}", &std::decay_t<decltype(o)>::{name}); }}, object);\n'
        for name in names
    )
    return f"template <class T> void npusim::describe_fields(const T& object) {{\n{tries}}}\n"
