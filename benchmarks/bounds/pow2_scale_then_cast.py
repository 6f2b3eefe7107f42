"""Pow2ScaleThenCast must read a value, write a byte, and scale and convert."""

from collections.abc import Iterator

from benchmarks.bounds import Case
from benchmarks.bounds._elementwise import ALLOWED_RATIO, SHAPE, bound_cycles
from npusim import Soc, TensorSpec


def cases(soc: Soc) -> Iterator[Case]:
    x = TensorSpec(SHAPE, "float32")
    inputs, bound = [x, TensorSpec((), "int8")], bound_cycles(soc, x, inputs=1, operations=2)
    for to in ("FLOAT8_143", "FLOAT8_152"):
        yield Case("Pow2ScaleThenCast", f"{x} to {to}", inputs, {"to": to}, bound, ALLOWED_RATIO)
