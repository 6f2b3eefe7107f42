"""Splits a preprocessed source into the tokens of the user's own files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)\n', re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<skipped>\n|^[ \t]*\#.*)
    | (?:u8|[uUL])?R"(?P<delimiter>[^(\s]*)\((?s:.*?)\)(?P=delimiter)"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \d(?:'?[\w.])* | [\w$\x80-\xff]+ | <<< | :: | -> | \.\.\. | \S""",
    re.VERBOSE | re.MULTILINE,
)
_PARTNERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_PARTNERS |= {closing: opening for opening, closing in _PARTNERS.items()}


class Token(NamedTuple):
    text: str
    start: int
    line: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def users_tokens(source: str) -> list[Token]:
    """System headers, which are most of the text, are left out unless they hold a kernel."""
    markers = list(_MARKER.finditer(source))
    ends = [marker.start() for marker in markers[1:]] + [len(source)]
    system = {marker[2] for marker in markers if marker[3].startswith(" 1 3")}
    system -= {
        marker[2]
        for marker, end in zip(markers, ends, strict=True)
        if source.find("__global__", marker.end(), end) >= 0
    }
    return [
        token
        for marker, end in zip(markers, ends, strict=True)
        if marker[2] not in system
        for token in _scan(source, marker.end(), end, int(marker[1]))
    ]


def _scan(source: str, start: int, end: int, line: int) -> Iterator[Token]:
    for match in _TOKEN.finditer(source, start, end):
        if not match["skipped"]:
            yield Token(match[0], match.start(), line)
        line += match[0].count("\n")


def partner(words: list[str], at: int) -> int:
    """Where the bracket at `at` closes, or opens. Raises ValueError if it never does."""
    if (bracket := words[at]) not in _PARTNERS:
        raise ValueError(f"{bracket} is no bracket")
    other = _PARTNERS[bracket]
    step, inner = (1, "(") if bracket in "([{<" else (-1, ")")
    depth = 0
    while 0 <= at < len(words):
        if words[at] == inner and bracket in "<>":  # In parentheses, these compare.
            at = partner(words, at)
        depth += (words[at] == bracket) - (words[at] == other)
        if not depth:
            return at
        at += step
    raise ValueError(f"{bracket} has no {other}")
