"""Turns preprocessed Ascend C into C++, with every token left on its line.

A kernel's body becomes a lambda that `npusim::enter` runs on each core, and `f<<<n>>>(x)` becomes
`(configure(n), f(x))`. What cannot be read is left as it is, for the compiler to explain.
"""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from npusim.ascendc.tokens import partner, users_tokens

_ATTRIBUTES = {"__global__", "__vector__", "__cube__", "__simd_vf__"}
_ATTRIBUTE_CALLS = {"__mix__", "__task_type__"}
_PRINTS = {"printf", "PRINTF"}
_BEFORE_PRINT = {";", "{", "}", ")", ":", "else", "do"}
_QUALIFIERS = {"const", "volatile", "struct", "class", "enum", "typename", "__restrict__"}
_TYPE_ENDS = {"void", "bool", "char", "short", "int", "long", "unsigned", "float", "double"}
_CUBE_CALLS = {"Mmad", "LoadData", "Fixpipe", "MatmulImpl"}
_CUBE_NAMES = {*_CUBE_CALLS, "A1", "B1", "A2", "B2", "CO1", "L0A", "L0B", "L0C"}
_VECTOR_NAMES = {"VECIN", "VECOUT", "VECCALC", "UB"}
# How many cube and vector cores make one block.
_TASK_TYPES = {
    "KERNEL_TYPE_AIV_ONLY": "0:1",
    "KERNEL_TYPE_MIX_AIV_1_0": "0:1",
    "KERNEL_TYPE_AIC_ONLY": "1:0",
    "KERNEL_TYPE_MIX_AIC_1_0": "1:0",
    "KERNEL_TYPE_MIX_AIC_1_1": "1:1",
    "KERNEL_TYPE_MIX_AIC_1_2": "1:2",
}


class Parameter(NamedTuple):
    name: str  # Empty if it has none.
    declaration: str


class Definition(NamedTuple):
    """A kernel. `symbol` is what the rewritten source calls it; `body` slices the unit's
    words, and `end` is the place in its text just past them.
    """

    name: str
    symbol: str
    parameters: list[Parameter]
    is_template: bool
    body: slice
    end: int
    template: list[Parameter]

    @property
    def pointer(self) -> str:
        """An expression for a kernel that is no template, even if its name is overloaded."""
        declared = ", ".join(each.declaration for each in self.parameters)
        return f"static_cast<void (*)({declared})>({self.symbol})"


class Unit:
    """One translation unit. Its text is in Latin-1, which leaves every byte as it is.

    If its host code will not run, its launches are dropped. The vendor's build of an operator's
    kernel takes some that could not be compiled.
    """

    def __init__(self, source: str, runs_host_code: bool = True) -> None:
        self._source, self._runs_host_code = source, runs_host_code
        self._tokens = users_tokens(source)
        self.words = [token.text for token in self._tokens]
        self.kernels: list[Definition] = []
        self._edits: list[tuple[int, int, str]] = []
        self._takes_any_pointer: dict[str, bool] = {}
        self._signatures: dict[str, str] = {}
        self._launched: dict[int, str] = {}
        # Only what follows the declaration can use it, and plain host code has none.
        self._prints_from = source.find("struct Printing {") % (len(source) + 1)
        for at, word in enumerate(self.words):
            with suppress(ValueError, IndexError):
                if word == "__global__":
                    self._declare(at)
                elif word == "__simd_vf__":
                    self._open_register_function(at)
                if word in _ATTRIBUTES:
                    self._erase(at, at)
                elif word in _ATTRIBUTE_CALLS:
                    self._erase(at, partner(self.words, at + 1))
                elif word == "aicore":
                    self._erase_location(at)
                elif word in _PRINTS and self._tokens[at].start > self._prints_from:
                    self._mark_print(at)
                elif word == "<<<" and self.words[at - 1] != "operator":
                    self._launch(at)
        names = [kernel.name for kernel in self.kernels]
        for kernel in self.kernels:
            if not kernel.is_template and names.count(kernel.name) == 1:
                self.insert(kernel.end, _loose_launcher(kernel))

    def launched_at(self, line: int) -> str | None:
        """The signature of the kernel that a `<<<>>>` on that line launches."""
        return self._signatures.get(self._launched.get(line, ""))

    def insert(self, position: int, text: str) -> None:
        self._edits.append((position, position, text))

    def append(self, text: str) -> None:
        self.insert(len(self._source), f"\n{text}")

    def rewritten(self) -> str:
        pieces, done = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._source[done:start], text]
            done = end
        return "".join([*pieces, self._source[done:]])

    def _erase(self, first: int, last: int) -> None:
        for token in self._tokens[first : last + 1]:
            self._edits.append((token.start, token.end, " " * len(token.text)))

    def _erase_location(self, at: int) -> None:
        """Sources define `__aicore__` as `[aicore]` themselves. No name follows a subscript."""
        words, first = self.words, at - 1 - 2 * (self.words[at - 2 : at] == ["host", ","])
        if words[first] + words[at + 1] == "[]" and words[at + 2].replace("~", "_").isidentifier():
            self._erase(first, at + 1)

    def _mark_print(self, at: int) -> None:
        """What a statement reads only to print it is no access of the kernel's."""
        words, first = self.words, at
        while words[first - 1] == "::":
            scope = words[first - 2]
            first -= 1 + (scope.isidentifier() and scope not in _BEFORE_PRINT)
        if words[at + 1] != "(" or words[first - 1] not in _BEFORE_PRINT:
            return
        if words[(closing := partner(words, at + 1)) + 1] == ";":
            self.insert(self._tokens[first].start, "(::npusim::Printing(), ")
            self.insert(self._tokens[closing + 1].start, ")")

    def _open_register_function(self, at: int) -> None:
        words, closing = self.words, partner(self.words, self.words.index("(", at))
        body = next((i for i in range(closing, len(words)) if words[i] in ("{", ";")), closing)
        if words[body] == "{":
            site = f"{{__builtin_FILE(), {self._tokens[at].line}}}"
            self.insert(self._tokens[body].end, f" ::npusim::RegisterScope npusim_scope({site});")

    def _spelling(self, first: int, stop: int) -> str:
        """Those tokens on one line."""
        tokens = self._tokens
        return "".join(
            " " * (tokens[at].start != tokens[at - 1].end) + tokens[at].text
            for at in range(first, stop)
        )

    def _rename(self, at: int) -> str:
        """A kernel with C linkage may be called `div` or `asinh`, as the C library's are."""
        token = self._tokens[at]
        if not hasattr(ctypes.CDLL("libm.so.6"), token.text):
            return token.text
        self.insert(token.start, "npusim_kernel_")
        return f"npusim_kernel_{token.text}"

    def _name_before(self, at: int) -> int:
        """Steps back over any template arguments."""
        return (partner(self.words, at - 1) if self.words[at - 1] == ">" else at) - 1

    def _declare(self, at: int) -> None:
        words, first, opening = self.words, at, self.words.index("(", at)
        while first and words[first - 1] not in (";", "{", "}"):
            first -= 1
        while words[opening - 1] in ("__attribute__", "__mix__"):
            opening = words.index("(", partner(words, opening))
        named = self._name_before(opening)
        symbol, closing = self._rename(named), partner(words, opening)
        body = next((i for i in range(closing, len(words)) if words[i] in ("{", ";")), closing)
        is_plain = not _needs_its_call(words[first:named], words[opening:closing])
        is_overload = any(each.name == words[named] for each in self.kernels)
        self._takes_any_pointer[words[named]] = is_plain and not is_overload
        declared = self._spelling(opening + 1, closing).strip()
        self._signatures[words[named]] = f"{words[named]}({declared})"
        if words[body] != "{":
            return
        last, parameters = partner(words, body), list(self._parameters(opening + 1, closing))
        names = ",".join(each.name for each in parameters)
        site = f"{{__builtin_FILE(), {self._tokens[named].line}}}"
        cores = self._cores(words[first:opening], words[body:last])
        kernel = f'{{"{words[named]}", "{cores}", "{names}", {site}}}'
        # The body takes parameters, since g++ puts every use of a capture on the line of its first.
        used = [each.name for each in parameters if each.name]
        taken = ", ".join(f"decltype({name}) {name}" for name in used)
        entry = f"{{ ::npusim::enter({kernel}, [=]() mutable {{ []({taken}) "
        self.insert(self._tokens[body].start, entry)
        end, given = self._tokens[last].end, "".join(f", {each.name or 0}" for each in parameters)
        self.insert(end, f"({', '.join(used)}); }}{given}); }}")
        is_template = "template" in words[first:opening]
        angle = words.index("<", first) if is_template else None
        template = list(self._parameters(angle + 1, partner(words, angle))) if angle else []
        self.kernels.append(
            Definition(
                words[named], symbol, parameters, is_template, slice(body, last), end, template
            )
        )

    def _parameters(self, first: int, stop: int) -> Iterator[Parameter]:
        words, at = self.words, first
        while at < stop and words[first:stop] != ["void"]:
            start, outer = at, []
            while at < stop and words[at] not in (",", "="):
                if words[at] in ("(", "[", "<"):
                    at = partner(words, at)
                elif words[at] not in _QUALIFIERS:
                    outer.append(words[at])
                at += 1
            name = outer[-1] if len(outer) > 1 and outer[-2] != "::" else ""
            if not name.isidentifier() or name in _TYPE_ENDS:
                name = ""
            yield Parameter(
                name + "..." * (bool(name) and "..." in outer), self._spelling(start, at)
            )
            while at < stop and words[at] != ",":  # A default value.
                at = (partner(words, at) if words[at] in ("(", "{") else at) + 1
            at += 1

    def _cores(self, head: list[str], body: list[str]) -> str:
        """The cube and vector cores of a block: as declared, or else as the source's calls need."""
        if "__mix__" in head:
            at = head.index("__mix__")
            return f"{head[at + 2]}:{head[at + 4]}"
        if "__vector__" in head or "__cube__" in head:
            return "0:1" if "__vector__" in head else "1:0"
        if "__task_type__" in body:
            opening = body.index("__task_type__") + 1
            name = body[partner(body, opening) - 1]
            return _TASK_TYPES.get(name, name)
        words = self.words
        called = {word for word, after in pairwise(words) if after in ("(", "<")}
        named = {word for before, word in pairwise(words) if before == "::"}
        if "Matmul" in called:
            return "1:2"
        if not _CUBE_NAMES & (called | named):
            return "0:1"
        return "1:2" if _VECTOR_NAMES & named else "1:0"

    def _launch(self, at: int) -> None:
        words = self.words
        first = named = self._name_before(at)
        while words[first - 1] == "::":
            qualified = words[first - 2].isidentifier() and words[first - 2] not in (
                "else",
                "return",
            )
            first -= 1 + qualified
        closing = at
        while words[closing : closing + 4] != [">", ">", ">", "("]:
            if words[closing] == ";":
                return
            closing = (partner(words, closing) if words[closing] == "(" else closing) + 1
        last = partner(words, closing + 3)
        if not self._runs_host_code:
            self.insert(self._tokens[first].start, "void()")
            self._erase(first, last)
            return
        site = f"{{__builtin_FILE(), {self._tokens[named].line}}}"
        lines = range(self._tokens[named].line, self._tokens[last].line + 1)
        self._launched |= dict.fromkeys(lines, words[named])
        settings = self._spelling(at + 1, closing)
        self.insert(self._tokens[first].start, f"(::npusim::configure({site}, {settings}), ")
        if self._takes_any_pointer.get(words[named]):
            self.insert(self._tokens[first].start, "::npusim::with_any_pointers(")
            self.insert(self._tokens[at].start, ")")
        self._rename(named)
        self._erase(at, closing + 2)
        self.insert(self._tokens[last].end, ")")


def _needs_its_call(head: list[str], parameters: list[str]) -> bool:
    """Whether a kernel has default arguments, or template parameters that a call may deduce."""
    names = {word for word, after in pairwise(head) if after in (",", ">", "=")}
    return bool((names | {"="}) & set(parameters))


def _loose_launcher(kernel: Definition) -> str:
    """What ACLRT_LAUNCH_KERNEL calls, from a file that does not see the kernel."""
    names = ", ".join(each.name or "..." for each in kernel.parameters)
    return (
        f' extern "C" __attribute__((weak)) void npusim_launch_{kernel.name}('
        "const ::npusim::Loose* arguments, int count, ::npusim::Site site) "
        f'{{ ::npusim::call_loosely({kernel.pointer}, "{kernel.name}({names})", '
        "arguments, count, site); }"
    )
