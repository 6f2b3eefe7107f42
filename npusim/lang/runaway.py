"""Stops a Python kernel early if its loop is bound to pass the limit on instructions.

The limit alone would take most of a minute to reach. Whatever is in doubt is left to it.
"""

import ast
import inspect
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from numbers import Real
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from npusim.base import limits
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind, locate
from npusim.lang.source import kernel_frames, nodes_around
from npusim.lang.tensor import Tensor
from npusim.program.stream import ROW_WIDTH, Stream
from npusim.soc import Pipe

LOOKS = 10  # A verdict rests on this many looks at one core.
PACED_TILES = 64
PACED_SHARE = 0.02  # Of the limit: a run may always issue this much.
MARGIN = 2  # The rounds of a `range` need not be as alike as tiles are.

_PURE_CALLS = {"abs", "int", "len", "max", "min", "range"}


class _Loop(NamedTuple):
    """`place` is a `for` loop's variable, or how far a `while` loop's test is from failing."""

    node: ast.For | ast.While
    file: str
    can_exit: bool
    place: Any
    span: range | None


class _Look(NamedTuple):
    rows: int
    rows_left: int
    loops: list[_Loop]


class Lookout:
    def __init__(self, stream: Stream, blocks: int) -> None:
        self._blocks = blocks
        self._stream = stream
        self._looks: deque[_Look] = deque(maxlen=LOOKS)

    def tiles(self, starts: range, tiles_in_launch: int) -> Iterator[slice]:
        """Yields a core's tiles, unless the launch's tiles cannot fit at the least cost seen."""
        stream, recorder, stop, tile = self._stream, self._stream.recorder, starts.stop, starts.step
        allowed, least = recorder.max_rows / max(tiles_in_launch, 1), math.inf
        for start in starts:
            first_row = stream.rows
            yield slice(start, min(start + tile, stop))
            if least > allowed:
                least = min(least, stream.rows - first_row)
                is_settled = start >= starts.start + PACED_TILES * tile and least > allowed
                if is_settled and recorder.rows_left < recorder.max_rows * (1 - PACED_SHARE):
                    if all(map(_drains_its_source, _loops()[-1:])):
                        raise _too_many(f"{tiles_in_launch:,} tiles", least * tiles_in_launch)
                    allowed = math.inf

    def look(self) -> None:
        """Raises KernelError if the looks so far show a loop that cannot end within the limit."""
        looks = self._looks
        looks.append(_Look(self._stream.rows, self._stream.recorder.rows_left, _loops()))
        if len(looks) < LOOKS:
            return
        # Outermost first, as long as every look found the core in the same round of those loops.
        for depth, seen in enumerate(zip(*(look.loops for look in looks), strict=False)):
            loop, places = seen[-1], [each.place for each in seen]
            if any(each.node is not loop.node for each in seen) or None in places:
                return
            if not loop.can_exit:
                if isinstance(loop.node, ast.For):
                    self._check_pace(seen)
                elif loop.place == math.inf or self._is_stuck(places, depth):
                    raise _endless(loop)
            if len(set(places)) > 1:
                return

    def _check_pace(self, seen: Sequence[_Loop]) -> None:
        span, places = seen[0].span, [each.place for each in seen]
        if span is None or any(each.span != span for each in seen):
            return
        rounds = [(b - a) // span.step for a, b in pairwise(places)]
        if min(rounds) <= 0:
            return
        issued = [a.rows_left - b.rows_left for a, b in pairwise(self._looks)]
        length = -((span.start - span.stop) // span.step)
        if self._blocks > 1 and (span.start, span.step) == (
            self._stream.block.number,
            self._blocks,
        ):
            length = span.stop  # The cores take turns at one range.
        needed = min(issued) / (max(rounds) + 1) * length
        if needed > MARGIN * self._stream.recorder.max_rows:
            raise _too_many(f"{length:,} rounds of the loop at line {seen[0].node.lineno}", needed)

    def _is_stuck(self, gaps: Sequence[float], depth: int) -> bool:
        """Whether a `while` gets no nearer its end, and nothing else in it gets anywhere."""
        inner: dict[ast.AST, list[Any]] = {}
        for look in self._looks:
            for loop in look.loops[depth + 1 :]:
                inner.setdefault(loop.node, []).append(loop.place)
        is_nearer = any(b < a for a, b in pairwise(gaps))
        return not is_nearer and not any(map(_advances, inner.values())) and self._repeats_itself()

    def _repeats_itself(self) -> bool:
        """Whether the core has only done the same work at the same addresses, reading no data."""
        stream, looks = self._stream, self._looks
        instructions = stream.recorder.instructions
        halves: list[set[tuple[int, int]]] = []
        for first, last in pairwise((looks[0], looks[LOOKS // 2], looks[-1])):
            cells = stream.cells[first.rows * ROW_WIDTH : last.rows * ROW_WIDTH]
            numbers, _, arguments = np.array(cells, np.int64).reshape(-1, ROW_WIDTH).T
            halves.append(set())
            for number in np.unique(numbers).tolist():
                step = instructions[number]
                if step.pipe is Pipe.S and step.accesses:
                    return False
                addresses = np.unique(arguments[numbers == number]) if step.gm else [0]
                halves[-1].update((number, int(address)) for address in addresses)
        return halves[0] == halves[1]


def _advances(places: Sequence[Any]) -> bool:
    known = [place for place in places if place is not None]
    is_steady = known in (sorted(known), sorted(known, reverse=True))
    return len(known) < len(places) or (is_steady and len(set(known)) > 1)


def _loops() -> list[_Loop]:
    """The loops that the kernel is in now, outermost first."""
    loops: list[_Loop] = []
    is_caught = False
    for frame in kernel_frames():
        nodes = nodes_around(frame)
        functions = (
            at for at, n in enumerate(nodes) if isinstance(n, ast.FunctionDef | ast.Lambda)
        )
        is_generator = bool(frame.f_code.co_flags & inspect.CO_GENERATOR)
        may_be_dropped = is_generator and not (loops and _drains_its_source(loops[-1]))
        for node in nodes[max(functions, default=0) :]:
            is_caught |= isinstance(node, ast.Try)
            if isinstance(node, ast.For | ast.While):
                exits = any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node))
                can_exit = exits or is_caught or may_be_dropped
                if isinstance(node, ast.While):
                    place, span = _gap(node.test, frame), None
                else:
                    place, span = _round(_value(node.target, frame), _value(node.iter, frame))
                loops.append(_Loop(node, frame.f_code.co_filename, can_exit, place, span))
    return loops


def _drains_its_source(loop: _Loop) -> bool:
    """Whether a loop takes all that a generator has to give, as `zip` and `islice` may not."""
    return (
        isinstance(loop.node, ast.For)
        and not loop.can_exit
        and not re.search(r"\b(zip|islice|takewhile)\b", ast.unparse(loop.node.iter))
    )


def _gap(test: ast.expr, frame: FrameType) -> float | None:
    if isinstance(test, ast.Constant):
        return math.inf
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        left, right = (_value(side, frame) for side in (test.left, *test.comparators))
        if isinstance(left, Real) and isinstance(right, Real):
            return min(abs(float(left) - float(right)), np.finfo(float).max)
    return None


def _round(value: object, values: object) -> tuple[float | None, range | None]:
    """A number for the round that a `for` loop is in, and the range of those, as far as known."""
    if isinstance(values, range):
        return (value, values) if isinstance(value, int) and value in values else (None, None)
    if isinstance(values, list | tuple):
        with suppress(ValueError, KernelError):  # Not all values can be compared.
            return values.index(value), range(len(values))
    if isinstance(value, slice | Tensor):
        value = value.start if isinstance(value, slice) else value.address
    return value if isinstance(value, int | float) else None, None


def _value(node: ast.expr, frame: FrameType) -> Any:
    """What an expression gives now; None if working that out could have an effect."""
    for each in ast.walk(node):
        is_impure = isinstance(each, ast.Call) and ast.unparse(each.func) not in _PURE_CALLS
        if is_impure or isinstance(each, ast.NamedExpr | ast.comprehension | ast.Starred):
            return None
    try:
        return eval(ast.unparse(node), frame.f_globals, dict(frame.f_locals))
    except Exception:  # The loop's body may have changed or deleted any of its names.
        return None


def _endless(loop: _Loop) -> KernelError:
    message = "this loop is bound to pass the limit on instructions: it gets no nearer to its end"
    fix = f"check its test, and what its body changes; {limits.INSTRUCTIONS.advice}"
    return KernelError(Finding(Kind.LIMIT, message, (locate(loop.file, loop.node.lineno),), fix))


def _too_many(what: str, needed: float) -> KernelError:
    message = f"at their pace so far, {what} need at least {round(needed):,} instructions"
    return fault(Kind.LIMIT, message, f"use larger tiles; {limits.INSTRUCTIONS.advice}")
