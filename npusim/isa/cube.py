"""The cube's matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array, is_float, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.arithmetic import matrix_product
from npusim.isa.fractals import FRACTAL_BYTES, as_plain, fill_tiles, matrix_view, packed
from npusim.isa.instruction import Effect, Instruction, garbage
from npusim.isa.machine import MAX_CUBE_SIDE, Mmad
from npusim.isa.rules import (
    Placed,
    require_aligned,
    require_memory,
    require_range,
    require_same_dtype,
)
from npusim.isa.views import View, ceil_div, round_up
from npusim.soc import BLOCK_BYTES, Memory, Pipe, Soc
from npusim.soc.terms import FRACTAL_ROWS


def mmad(soc: Soc, op: Mmad, label: str = "") -> Instruction | None:
    """It writes whole fractals of c, and leaves their padding undefined."""
    require_operands(soc, op.c, op.a, op.b)
    m, k, n = op.m, op.k, op.n
    for side, length in zip("mkn", (m, k, n), strict=True):
        require_range("mmad", side, length, op.pieces * MAX_CUBE_SIDE)
    if 0 in (m, k, n):
        return None
    views, names = [], []
    for at, (start, rows, columns) in enumerate([(op.c, m, n), (op.a, m, k), (op.b, k, n)]):
        require_aligned(start, FRACTAL_BYTES if at else FRACTAL_ROWS**2 * start.dtype.itemsize)
        matrix = packed(soc, start, rows, columns)
        matrix = matrix._replace(stride=op.strides[at]) if op.strides else matrix
        views.append(matrix_view(soc, matrix, rows, columns, whole=True))
        names.append(f"{start}{[rows, columns]}")
    k_step = BLOCK_BYTES // op.a.dtype.itemsize
    fractals = ceil_div(m, FRACTAL_ROWS) * ceil_div(n, FRACTAL_ROWS)
    k_cycles = round_up(k, k_step) / soc.cube.dtypes[name_of(op.a.dtype)].k_per_cycle
    return Instruction(
        "mmad",
        Pipe.M,
        detail=f"{names[0]} {'+=' if op.accumulates else '='} {names[1]} @ {names[2]}",
        count=op.pieces,
        issue_cycles=op.pieces * soc.scalar.issue_cycles,
        cycles=op.pieces * soc.cube.startup_cycles + math.ceil(fractals * k_cycles),
        startup_cycles=op.pieces * soc.cube.startup_cycles,
        latency_cycles=soc.cube.latency_cycles,
        flops=2 * m * k * n,
        in_order=fractals >= soc.cube.ordered_fractals,
        effect=_product(op, k_step, *views),
    )


def _product(op: Mmad, k_step: int, c: View, a: View, b: View) -> Effect:
    m, k, n = op.m, op.k, op.n
    exact, padding = np.float32 if is_float(c.dtype) else np.float64, garbage(c.dtype)

    def compute(out: Array, left: Array, right: Array, *_: Array) -> None:
        left, right = (as_plain(each.astype(exact, "C")) for each in (left, right))
        start, result = as_plain(out)[:m, :n], np.empty((m, n), out.dtype)
        matrix_product(
            left[:m, :k], right[:k, :n], start if op.accumulates else None, k_step, out=result
        )
        fill_tiles(out, result, padding)

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        out, left, right = map(as_plain, shadows[:3])
        undefined = np.logical_or.outer(left[:m, :k].any(axis=1), right[:k, :n].any(axis=0))
        if op.accumulates:
            undefined |= out[:m, :n] != 0
        every_bit = ~out.dtype.type(0)
        fill_tiles(shadows[0], undefined * every_bit, every_bit)

    return Effect((c,), (a, b, c) if op.accumulates else (a, b), compute, spread, c.size > m * n)


def require_operands(soc: Soc, c: Placed, a: Placed, b: Placed) -> None:
    for operand, memory in ((c, Memory.L0C), (a, Memory.L0A), (b, Memory.L0B)):
        require_memory("mmad", operand, memory)
    if not soc.supports("mmad", name_of(a.dtype)):
        taken = ", ".join(name for name in soc.cube.dtypes if soc.supports("mmad", name))
        raise fault(Kind.UNSUPPORTED, f"mmad on {soc.name} takes {taken}, but not {a.dtype}")
    product = soc.cube.dtypes[name_of(a.dtype)]
    if name_of(b.dtype) not in product.mixes_with:
        require_same_dtype("mmad", a, b)
    if name_of(c.dtype) != (accumulator := product.accumulator):
        message = f"{soc.name} accumulates {a.dtype} products in {accumulator}, not in {c.dtype}"
        raise fault(Kind.UNSUPPORTED, message, f"make {c.name!r} {accumulator}", buffer=c.name)
