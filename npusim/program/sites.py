"""Numbers the places that a kernel calls from: a line, and the calls that led to it."""

import inspect
import sys
from types import CodeType, FrameType
from typing import Any

from npusim.base.errors import MOST_CALLERS, calling_frames
from npusim.program.program import Site

MOST_PATHS = 4096  # Further ones keep their lines, and lose their callers.
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Path:
    """A function, reached through certain calls. `numbers` has its sites by bytecode offset."""

    __slots__ = ("callers", "can_move", "numbers")

    def __init__(self, code: CodeType, callers: list[FrameType]) -> None:
        self.callers = tuple((each.f_code.co_filename, each.f_lineno) for each in callers)
        self.can_move = bool(code.co_flags & _RESUMABLE)
        self.numbers: dict[int, int] = {}


class Sites:
    """A function's callers stay the same while it runs, so only its first call looks them up."""

    def __init__(self) -> None:
        self.listed: list[Site] = []
        # From a function outwards, call by call, to its path. Hashing a code object is slow, and
        # `_alive` keeps it alive, so its id will do.
        self._tree: dict[Any, Any] = {}
        self._alive: list[CodeType] = []
        self._without_callers: dict[int, _Path] = {}
        self._paths_left = MOST_PATHS
        self.let_go()

    def let_go(self) -> None:
        """Of the last function, whose frame holds its core and the tensors."""
        self._frame: FrameType | None = None
        self._path = _Path(self.let_go.__code__, [])

    def add(self, site: Site) -> int:
        self.listed.append(site)
        return len(self.listed) - 1

    def caller(self) -> int:
        """The number of the site that called the method which calls this."""
        frame = sys._getframe(2)
        if frame is not self._frame:
            outer: Any = frame
            try:
                path = self._tree[id(frame.f_code)]
                while type(path) is dict:
                    outer = outer.f_back
                    path = path[id(outer.f_code), outer.f_lasti]
            except (KeyError, AttributeError):  # Or the stack ends sooner than a known one.
                path = self._new_path(frame)
            self._frame, self._path = None if path.can_move else frame, path
        try:
            return self._path.numbers[frame.f_lasti]
        except KeyError:
            site = Site(frame.f_code.co_filename, frame.f_lineno, self._path.callers)
            return self._path.numbers.setdefault(frame.f_lasti, self.add(site))

    def _new_path(self, frame: FrameType) -> _Path:
        code = frame.f_code
        if not self._paths_left:
            if id(code) not in self._without_callers:
                self._alive.append(code)
                self._without_callers[id(code)] = _Path(code, [])
            return self._without_callers[id(code)]
        self._paths_left -= 1
        callers = calling_frames(frame)
        # One frame beyond the outermost tells it from the same function in a recursion.
        outermost = callers[-1] if callers else frame
        last = outermost if len(callers) == MOST_CALLERS else outermost.f_back
        branch: dict[Any, Any] = self._tree
        key: object = id(code)
        self._alive.append(code)
        while frame is not last and frame.f_back:
            branch, frame = branch.setdefault(key, {}), frame.f_back
            key = id(frame.f_code), frame.f_lasti
            self._alive.append(frame.f_code)
        path = branch[key] = _Path(code, callers)
        return path
