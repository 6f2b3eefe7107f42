"""The one build of a project's kernel that a launch needs: for its dtypes, and its tiling key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from npusim.ascendc.cache import cached_text, digest
from npusim.ascendc.graph_types import DTYPES, FORMATS
from npusim.ascendc.rewriting import Definition, Parameter
from npusim.ascendc.signatures import CType
from npusim.projects.definition import Typed
from npusim.projects.fields import members
from npusim.projects.layout import plain


@dataclass(frozen=True)
class Entry:
    """Names the kernel among those of a source, with the template arguments of a tiling key."""

    names: tuple[str, ...]
    key: int

    def __call__(self, kernels: Sequence[Definition]) -> str:
        by_name = {plain(each.name): each for each in kernels}
        named = [by_name[plain(name)] for name in self.names if plain(name) in by_name]
        if not (named or len(by_name) == 1):
            return ""
        kernel = (named or kernels)[0]
        arguments = ", ".join(self._argument(*each) for each in enumerate(kernel.template))
        return f"{kernel.name}<{arguments}>" if arguments else kernel.name

    def _argument(self, place: int, parameter: Parameter) -> str:
        parts = "npusim_key_parts(::npusim::Latest())"
        value = f"::npusim::KeyValue<::npusim::decode_key({parts}, {self.key}UL, {place})>"
        kind = parameter.declaration.removesuffix(parameter.name).strip()
        if kind.split()[0] in ("typename", "class"):
            return f"::npusim::KeyType<{value}::value>::type"
        return f"static_cast<{kind}>({value}::value)"


def registered_struct(structs: Sequence[tuple[str, CType]], op: str, key: int) -> CType | None:
    by_owner = dict(structs)
    return by_owner.get(f"{op}_{key}") or by_owner.get(op)


def prelude(
    op: str, tensors: Mapping[str, Typed], key: int, structs: Sequence[tuple[str, CType]]
) -> Path:
    """A header with what the vendor's build defines for the kernel."""
    lines = ['#include "npusim/project/kernel.h"', f"#define TILING_KEY_VAR {key}UL"]
    lines += [f"#define DT_{each.name} {each.number}" for each in DTYPES.values()]
    lines += [f"#define FORMAT_{name} {number}" for name, number in FORMATS.items()]
    for name, typed in tensors.items():
        dtype = DTYPES[typed.dtype]
        lines += [
            f"#define DTYPE_{name.upper()} {dtype.spelling}",
            f"#define ORIG_DTYPE_{name.upper()} {dtype.number}",
            f"#define FORMAT_{name.upper()} {FORMATS[typed.format]}",
        ]
    declared = {_bare(struct): struct for owner, struct in structs if owner}
    lines += dict.fromkeys(line for each in declared.values() for line in _struct(each, declared))
    if default := registered_struct(structs, op, key):
        lines.append(f"using NpusimTilingData = {_bare(default)};")
    text = "\n".join(lines) + "\n"
    return cached_text(f"builds/{digest([text])}.h", text)


def _bare(ctype: CType) -> str:
    return ctype.name.rpartition("::")[2]


def _struct(struct: CType, declared: Mapping[str, CType]) -> Iterator[str]:
    """Its declaration, after those that it needs. One that no macro declared is the library's."""
    fields = []
    for name, _, ctype in members(struct):
        if ctype.is_record and _bare(ctype) in declared:
            yield from _struct(ctype, declared)
        elif ctype.is_record:
            yield '#include "kernel_tiling/kernel_tiling.h"'
        element = ctype.element or ctype
        length = f"[{ctype.bytes // element.bytes}]" if ctype.element else ""
        fields.append(f"{'alignas(8) ' * ctype.is_record}{_bare(element)} {name}{length} = {{}};")
    yield f"struct alignas(8) {_bare(struct)} {{ {' '.join(fields)} }};"
