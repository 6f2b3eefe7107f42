"""What a running kernel's source tells of the loops that it is in."""

import ast
import inspect
import linecache
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from numbers import Integral, Real
from types import FrameType
from typing import Any, NamedTuple

from npusim.base.errors import KernelError
from npusim.lang.source import kernel_frames, nodes_around
from npusim.lang.tensor import Tensor
from npusim.lang.vector_calls import VectorCalls

_PURE_FUNCTIONS = {"abs", "int", "max", "min", "range"}
_FEW_ROUNDS = 4  # Even the shortest sample shows what happens within so many.
_FIXED_ATTRIBUTES = {"count", "index", "shape", "size"}  # Of a tensor or the core.


class Loop(NamedTuple):
    """`may_be_left` says that an exception, or whoever takes what it yields, may end it."""

    node: ast.For | ast.While
    frame: FrameType
    may_be_left: bool

    @property
    def can_exit(self) -> bool:
        """Whether something other than its header may end it."""
        return self.may_be_left or bool(_count(self.node, ast.Break, ast.Return))

    @property
    def drains_its_source(self) -> bool:
        """Whether it takes all that a generator has to give, as `zip` and `islice` may not."""
        return (
            isinstance(self.node, ast.For)
            and not self.can_exit
            and not _may_cut_short(self.node.iter)
        )

    @property
    def is_even(self) -> bool:
        """Whether its rounds are alike: no branch or inner loop is steered by its variable."""
        return isinstance(self.node, ast.For) and self.drains_its_source and not _steers(self.node)

    @property
    def acts_on_its_count(self) -> bool:
        """Whether its work may depend on how many rounds have run, by `enumerate` or a counter.

        A count may choose an address or a buffer, and tell the first few rounds from the others.
        """
        counters = set(_counters(self.node))
        match self.node:
            case ast.For(target=ast.Tuple(elts=[count, _]), iter=source):
                if _callee(source) == "enumerate" or isinstance(self._value(source), enumerate):
                    counters |= _names(count)
        values = self.frame.f_locals
        counters = {name for name in counters if isinstance(values.get(name), Integral)}
        return bool(counters) and any(self._acts_on(counters, each) for each in self.node.body)

    def _acts_on(self, counters: set[str], node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                return name in counters
            case ast.Subscript(value=value):
                return self._acts_on(counters, value)
            case ast.BinOp(op=ast.Mod() | ast.BitAnd(), right=few) | ast.Compare(comparators=[few]):
                if isinstance(n := self._value(few), int) and n <= _FEW_ROUNDS:
                    return self._acts_on(counters, few)
            case ast.Assign() if _counted(node):
                return False
        return any(self._acts_on(counters, each) for each in ast.iter_child_nodes(node))

    def position(self) -> tuple[int, range] | None:
        """A number for the round that a `for` loop is in, and the range of those, if known."""
        if isinstance(self.node, ast.For):
            value, values = self._value(self.node.target), self._value(self.node.iter)
            if isinstance(values, range) and isinstance(value, int) and value in values:
                return value, values
            if isinstance(values, list | tuple):
                with suppress(ValueError, KernelError):  # Not all values can be compared.
                    return values.index(value), range(len(values))
        return None

    def outlasts(self, rounds: int) -> bool:
        """Whether a `while` is sure to go on so long. Its tests and counters are run alone."""
        if self.may_be_left or not isinstance(self.node, ast.While):
            return False
        steps = _slice(self.node)
        if steps is None or not all(map(self._is_inert, _names(self.node.test, *steps))):
            return False
        lines = [
            *(_one_line(step) for step in steps if step.lineno > self.frame.f_lineno),
            f"for _ in range({rounds if steps else 1}):",
            f" if not ({ast.unparse(self.node.test)}): raise StopIteration",
            *(f" {_one_line(step)}" for step in steps),
        ]
        try:
            exec("\n".join(lines), self.frame.f_globals | self.frame.f_locals)
        except Exception:  # It has ended, or the kernel will meet the same error.
            return False
        return True

    def _is_inert(self, name: str) -> bool:
        """Whether only an assignment in this function can change what the name stands for."""
        value = self.frame.f_locals.get(name, self.frame.f_globals.get(name, 0))
        if not isinstance(value, Real | Tensor | VectorCalls):
            return False
        code = self.frame.f_code
        if name in code.co_varnames and name not in code.co_cellvars:
            return True
        source = "".join(linecache.getlines(code.co_filename))
        return not re.search(rf"\b(global|nonlocal) .*\b{name}\b", source)

    def _value(self, node: ast.expr) -> Any:
        """What an expression gives now; None if working that out could have an effect."""
        if not all(_callee(each) in (None, "len", *_PURE_FUNCTIONS) for each in ast.walk(node)):
            return None
        try:
            return eval(ast.unparse(node), self.frame.f_globals | self.frame.f_locals)
        except Exception:  # The loop's body may have changed or deleted any of its names.
            return None


def current_loops() -> list[Loop]:
    """Outermost first."""
    loops: list[Loop] = []
    is_caught = False
    for frame in kernel_frames():
        nodes = nodes_around(frame)
        functions = (
            at for at, n in enumerate(nodes) if isinstance(n, ast.FunctionDef | ast.Lambda)
        )
        is_generator = bool(frame.f_code.co_flags & inspect.CO_GENERATOR)
        may_be_dropped = is_generator and not (loops and loops[-1].drains_its_source)
        for node in nodes[max(functions, default=0) :]:
            is_caught |= isinstance(node, ast.Try | ast.With)
            if isinstance(node, ast.For | ast.While):
                loops.append(Loop(node, frame, is_caught or may_be_dropped))
    return loops


def consumers() -> Iterator[Loop]:
    """The innermost loop, and those that take what it yields."""
    for loop in reversed(current_loops()):
        yield loop
        if not loop.frame.f_code.co_flags & inspect.CO_GENERATOR:
            return


# Every core asks about the same loops, so what depends on the source alone is kept.


@lru_cache
def _may_cut_short(source: ast.expr) -> bool:
    return bool(re.search(r"\b(zip|islice|takewhile)\b", ast.unparse(source)))


@lru_cache
def _steers(loop: ast.For) -> bool:
    inside = [each for statement in loop.body for each in ast.walk(statement)]
    tests = [each.test for each in inside if isinstance(each, ast.If | ast.While)]
    ranges = [each.iter for each in inside if isinstance(each, ast.For)]
    return not _names(*tests, *ranges).isdisjoint(_names(loop.target))


@lru_cache
def _counters(loop: ast.AST) -> frozenset[str]:
    return frozenset(name for each in ast.walk(loop) for name in _counted(each))


@lru_cache
def _count(node: ast.AST, *kinds: type[ast.AST]) -> int:
    return sum(isinstance(each, kinds) for each in ast.walk(node))


def _counted(node: ast.AST) -> set[str]:
    """The name that a statement counts up or down, if any."""
    match node:
        case ast.AugAssign(target=ast.Name(id=name), op=ast.Add() | ast.Sub()):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.BinOp(op=ast.Add()) as total):
            return {name} & _names(total)
    return set()


def _slice(loop: ast.While) -> list[ast.stmt] | None:
    """The statements that decide when a loop ends, if they are all plain arithmetic."""
    guards = [each for each in loop.body if _is_guard(each)]
    if _count(loop, ast.Break, ast.Return, ast.Continue) > len(guards):
        return None
    steps: list[ast.stmt] = []
    while True:
        needed = _names(loop.test, *steps)
        found = [
            each for each in loop.body if each in guards or needed & _names(each, context=ast.Store)
        ]
        if found == steps:
            break
        steps = found
    are_plain = all(
        step in guards or isinstance(step, ast.Assign | ast.AugAssign) for step in steps
    )
    return steps if are_plain and _is_arithmetic([loop.test, *steps]) else None


def _is_guard(statement: ast.stmt) -> bool:
    """As in `if at == end: break`."""
    match statement:
        case ast.If(body=[ast.Break() | ast.Return()], orelse=[]):
            return True
    return False


def _one_line(step: ast.stmt) -> str:
    if isinstance(step, ast.If):
        return f"if {ast.unparse(step.test)}: raise StopIteration"
    return ast.unparse(step)


def _is_arithmetic(nodes: Iterable[ast.AST]) -> bool:
    """Whether they depend on nothing that a call elsewhere in the loop could change."""
    return not any(
        _callee(each) not in (None, *_PURE_FUNCTIONS)
        or (isinstance(each, ast.Attribute) and each.attr not in _FIXED_ATTRIBUTES)
        or (isinstance(each, ast.Subscript) and not isinstance(each.value, ast.Attribute))
        for node in nodes
        for each in ast.walk(node)
    )


def _callee(node: ast.AST) -> str | None:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _names(*nodes: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    return {
        each.id
        for node in nodes
        for each in ast.walk(node)
        if isinstance(each, ast.Name) and isinstance(each.ctx, context)
    }
