"""The trace, its file format, and what can be learnt from it."""

from npusim.trace.trace import Trace

__all__ = ["Trace"]
