"""All that the library raises on purpose."""

import difflib
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from enum import Enum
from types import FrameType
from typing import Any, TypeVar

from npusim.base.findings import Finding, Kind, Location, locate

_BELOW_KERNELS = (
    *(f"npusim.{layer}." for layer in ("base", "soc", "isa", "program", "check", "lang")),
    "npusim.library.",
    "numpy",
    "contextlib",
)
CURRENT_LINE: ContextVar[Callable[[str], Location] | None] = ContextVar("line", default=None)
"""Set while a kernel runs whose lines are not on Python's stack."""
MOST_CALLERS = 8
_SHOWN_FINDINGS = 10
_E = TypeVar("_E", bound=Enum)


class NpuSimError(Exception):
    """The base of npusim's errors."""


class InputError(NpuSimError):
    """A tensor, attribute, tiling, option or file that cannot be used."""


class ConfigError(NpuSimError):
    """A chip that is unknown, or whose description is not valid."""


class KernelError(NpuSimError):
    """Faults in a kernel. `findings` holds them as data."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        shown = [str(finding) for finding in self.findings[:_SHOWN_FINDINGS]]
        if hidden := len(self.findings) - len(shown):
            shown.append(f"and {hidden} more")
        return "\n\n".join(shown)


def is_simulator_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__", "")).startswith(_BELOW_KERNELS)


def calling_frames(frame: FrameType) -> list[FrameType]:
    """The kernel's functions that a frame was called through, innermost first."""
    callers = []
    while frame.f_back:
        frame = frame.f_back
        if not is_simulator_frame(frame):
            callers.append(frame)
    # Each block has a stack of its own, which starts in the simulator. Any other is no kernel's.
    return callers[:MOST_CALLERS] if is_simulator_frame(frame) else []


def kernel_line(label: str = "") -> Location:
    """The line of the kernel that is calling into the simulator now."""
    if current_line := CURRENT_LINE.get():
        return current_line(label)
    frame: FrameType = sys._getframe(1)
    while frame.f_back and is_simulator_frame(frame):
        frame = frame.f_back
    callers = [(each.f_code.co_filename, each.f_lineno) for each in calling_frames(frame)]
    return locate(frame.f_code.co_filename, frame.f_lineno, label, callers)


def fault(kind: Kind, message: str, fix: str = "", **details: Any) -> KernelError:
    """An error at the kernel's current line."""
    return KernelError(Finding(kind, message, (kernel_line(),), fix, **details))


def suggest(word: object, known: Iterable[str]) -> str:
    """The end of a message about a name that is not among the known ones."""
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(str(word).lower(), by_lower, n=1):
        return f"did you mean {by_lower[close[0]]}?"
    return f"choose from {', '.join(by_lower.values())}" if by_lower else "there are none"


def member(choices: type[_E], name: object, what: str) -> _E:
    """The member of a string enum that a kernel names, in any letter case."""
    for choice in choices:
        if choice.value.lower() == str(name).lower():
            return choice
    hint = suggest(name, [choice.value for choice in choices])
    raise fault(Kind.OPERAND, f"{name!r} is not a {what}", hint)
