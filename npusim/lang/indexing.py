"""Tells a negative index that counts from the end from one that came from data."""

import ast
from contextvars import ContextVar
from typing import Any

import numpy as np

from npusim.base.dtypes import DType
from npusim.base.errors import KernelError, kernel_line
from npusim.base.findings import Finding, Kind
from npusim.isa.views import View
from npusim.lang.source import kernel_frames, nodes_around
from npusim.program.stream import Stream

_FIX = "skip or clamp negative values, and widen with .astype('int64') a product that may wrap"


class Reads:
    """What the running block has read with `core.get`. A tensor has no other way to its core."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.dtypes: set[DType] = set()
        self.has_negative = False
        _CURRENT.set(self)

    def note(self, value: Any) -> None:
        if isinstance(value, np.generic):
            self.dtypes.add(value.dtype)
            self.has_negative = self.has_negative or value.item() < 0

    def surely_gave(self, index: object) -> bool:
        return isinstance(index, np.integer) and (index.dtype in self.dtypes or self.has_negative)


_CURRENT: ContextVar[Reads] = ContextVar("reads")


def check_negative(tensor: View, indices: tuple[object, ...]) -> None:
    """Raises KernelError for a negative index from data, and warns of one that may be."""
    reads = _CURRENT.get(None)
    if not (reads and reads.dtypes):
        return
    ends = [(each.start, each.stop) if isinstance(each, slice) else (each,) for each in indices]
    negative = [n for pair in ends for n in pair if isinstance(n, int | np.integer) and n < 0]
    if not negative or len(negative) <= ((signs := _minus_signs()) or 0):
        return
    index = next(filter(reads.surely_gave, negative), None)
    if index is not None:
        raise KernelError(_finding(tensor, int(index), "comes from data"))
    if signs is not None:
        reads.stream.warn(_finding(tensor, int(negative[0]), "may come from data"))


def _minus_signs() -> int | None:
    """How many indices the kernel's current expression writes as `-1` or `-n`, if it can tell."""
    nodes = nodes_around(kernel_frames()[-1])
    if nodes and isinstance(nodes[-1], ast.Subscript):
        return _count_signs(nodes[-1].slice)
    if nodes and isinstance(call := nodes[-1], ast.Call):
        named = [each.value for each in call.keywords if each.arg == "index"]
        return sum(map(_count_signs, named or call.args[1:2]))
    return None


def _count_signs(index: ast.AST) -> int:
    if isinstance(index, ast.Tuple | ast.Slice):
        return sum(map(_count_signs, ast.iter_child_nodes(index)))
    if isinstance(index, ast.BinOp) and not isinstance(index.op, ast.Add):
        return _count_signs(index.left)  # As in `-2 * n` and `-n - 1`.
    return int(isinstance(index, ast.UnaryOp) and isinstance(index.op, ast.USub))


def _finding(tensor: View, index: int, origin: str) -> Finding:
    return Finding(
        Kind.RANGE,
        f"index {index} {origin}: on a chip it lands before the start of {tensor}",
        (kernel_line(),),
        f"{_FIX}; to count from the end, write the minus sign in the index, as in t[-n]",
        buffer=tensor.name,
        elements=(index, index),
    )
