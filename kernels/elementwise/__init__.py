"""The template for element-wise operators, and the plain operators that are made with it."""

from .elementwise import FLOAT32, FLOATS, Elementwise
from .elementwise_kernel import elementwise, move

__all__ = ["FLOAT32", "FLOATS", "Elementwise", "elementwise", "move"]
