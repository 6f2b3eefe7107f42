"""Reads a running kernel's own source, for what its calls alone do not tell."""

import ast
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType

from npusim.base.errors import is_simulator_frame


def kernel_frames() -> list[FrameType]:
    """The kernel's function and the helpers that it is in now, outermost first."""
    frames, frame = [], inspect.currentframe()
    while frame:  # Each block has a stack of its own.
        if not is_simulator_frame(frame):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def nodes_around(frame: FrameType) -> tuple[ast.AST, ...]:
    """The syntax that holds what a frame is running, outermost first; none without its source."""
    return _nodes_around(frame.f_code, frame.f_code.co_filename, frame.f_lasti)


@lru_cache(maxsize=1024)
def _nodes_around(code: CodeType, file: str, offset: int) -> tuple[ast.AST, ...]:
    line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
    if None in (line, end_line, column, end_column):
        return ()

    def holders(parent: ast.AST) -> Iterator[ast.AST]:
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, ast.stmt | ast.expr):
                yield from holders(node)
            elif (node.lineno, node.col_offset) <= (line, column) and (end_line, end_column) <= (
                node.end_lineno,
                node.end_col_offset,
            ):
                yield node
                yield from holders(node)

    return tuple(holders(_parsed("".join(linecache.getlines(file)))))


@lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # The file has been edited since it was loaded.
        return ast.Module([], [])
