"""The cube's matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array, is_float, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.arithmetic import matrix_product
from npusim.isa.formats import FORMATS, PLAIN, powers_of_two
from npusim.isa.fractals import FRACTAL_BYTES, as_plain, fill_tiles, matrix_view, packed
from npusim.isa.instruction import Effect, Instruction, UnitFlag, garbage
from npusim.isa.machine import MAX_CUBE_SIDE, Matrix, Mmad, Side
from npusim.isa.rules import (
    Placed,
    require_aligned,
    require_memory,
    require_range,
    require_same_dtype,
    window,
)
from npusim.isa.side_data import SCALED_ELEMENTS, side_views, spread_out
from npusim.isa.views import View, ceil_div, round_up
from npusim.soc import BLOCK_BYTES, Memory, Pipe, Soc
from npusim.soc.schema import CubeType
from npusim.soc.terms import FRACTAL_ROWS, Order

_SPARSE = "sparse products, timed as half of dense ones"


def mmad(soc: Soc, op: Mmad, label: str = "") -> Instruction | None:
    """It writes whole fractals of c, and leaves their padding undefined."""
    product = require_operands(soc, op.c, op.a, op.b, op.formats)
    m, k, n, unit_flag = op.m, op.k, op.n, as_unit_flag("mmad", op.unit_flag)
    for side, length in zip("mkn", (m, k, n), strict=True):
        require_range("mmad", side, length, op.pieces * MAX_CUBE_SIDE)
    if 0 in (m, k, n):
        return None
    per_element = FORMATS.get(op.formats[0], PLAIN).per_element
    k_step = BLOCK_BYTES // op.a.dtype.itemsize * per_element
    fractals = ceil_div(m, FRACTAL_ROWS) * ceil_div(n, FRACTAL_ROWS)
    k_cycles = round_up(_right_depth(op), k_step) / product.k_per_cycle
    terms = [f"{op.a}{[m, k]} @ {op.b}{[k, n]}", *([str(op.bias)] if op.bias else [])]
    notes = [f" as {name}" for name in dict.fromkeys(op.formats) if name]
    notes += [f" with {op.side[0]}"] if op.side else []
    notes += [f" unit_flag={unit_flag}"] * bool(unit_flag)
    sign = "+=" if op.accumulates and not op.bias else "="
    return Instruction(
        "mmad",
        Pipe.M,
        detail=f"{op.c}{[m, n]} {sign} {' + '.join(terms)}{''.join(notes)}",
        count=op.pieces,
        issue_cycles=op.pieces * soc.scalar.issue_cycles,
        cycles=op.pieces * soc.cube.startup_cycles + math.ceil(fractals * k_cycles),
        startup_cycles=op.pieces * soc.cube.startup_cycles,
        latency_cycles=soc.cube.latency_cycles,
        assumed=_SPARSE if op.side and op.side[0] is Side.INDICES else "",
        flops=2 * m * k * n,
        in_order=fractals >= soc.cube.ordered_fractals,
        unit_flag=unit_flag,
        effect=_product(soc, op, k_step, *_matrices(soc, op, per_element)),
    )


def as_unit_flag(name: str, field: int) -> UnitFlag:
    if field not in list(UnitFlag):
        fix = "use 0 for none, 3 on the last call on a tile, and 2 on those before it"
        raise fault(Kind.RANGE, f"the unit flag of {name} is {field!r}", fix)
    return UnitFlag(field)


def _right_depth(op: Mmad) -> int:
    """A sparse matrix keeps half its rows."""
    return ceil_div(op.k, 2) if op.side and op.side[0] is Side.INDICES else op.k


def _matrices(soc: Soc, op: Mmad, per_element: int) -> list[View]:
    left, right = (ceil_div(depth, per_element) for depth in (op.k, _right_depth(op)))
    views = []
    shapes = (op.c, op.m, op.n), (op.a, op.m, left), (op.b, right, op.n)
    for at, (start, rows, columns) in enumerate(shapes):
        require_aligned(start, FRACTAL_BYTES if at else FRACTAL_ROWS**2 * start.dtype.itemsize)
        matrix = packed(soc, start, rows, columns)
        if start is op.a and op.gemv:
            views.append(matrix_view(soc, Matrix(start, Order.ND, columns), 1, columns))
            continue
        if op.strides:
            matrix = matrix._replace(stride=op.strides[at])
        views.append(matrix_view(soc, matrix, rows, columns, whole=True))
    return views


def _start(soc: Soc, op: Mmad, c: View) -> tuple[View, ...]:
    """What the product is added to."""
    if not (bias := op.bias):
        return (c,) * op.accumulates
    require_memory("the bias of mmad", bias, Memory.BT)
    require_aligned(bias, soc.memories[Memory.BT].align_bytes)
    if bias.dtype != c.dtype:
        message = f"the bias must have the dtype of the result, {c.dtype}, but is {bias}"
        raise fault(Kind.OPERAND, message, "the copy into BT can widen it", buffer=bias.name)
    return (window(soc, bias, bias.address, (1, 1, 1, op.n), (0, 0, 0, bias.dtype.itemsize)),)


def _product(soc: Soc, op: Mmad, k_step: int, c: View, a: View, b: View) -> Effect:
    m, k, n = op.m, op.k, op.n
    exact, padding = np.float32 if is_float(c.dtype) else np.float64, garbage(c.dtype)
    left_format, right_format = (FORMATS.get(name, PLAIN) for name in op.formats)
    sides, start = side_views(soc, op), _start(soc, op, c)

    def codes(left: Array, right: Array) -> tuple[Array, Array]:
        left, right = left_format.codes(as_plain(left)), right_format.codes(as_plain(right).T).T
        return left[:m, :k], right[: _right_depth(op), :n]

    def compute(out: Array, left: Array, right: Array, *rest: Array) -> None:
        if not any(op.formats):
            left, right = left.astype(exact, "C"), right.astype(exact, "C")
        left, right = codes(left, right)
        left, right = left_format.value(soc, left), right_format.value(soc, right)
        if op.side and op.side[0] is Side.INDICES:
            right = spread_out(right, as_plain(rest[0]))[:k]
        elif op.side:
            scales = [powers_of_two(as_plain(each)).repeat(SCALED_ELEMENTS, 1) for each in rest[:2]]
            left, right = left * scales[0][:m], right * scales[1][:n].T
        result = np.empty((m, n), c.dtype)
        matrix_product(
            left, right, as_plain(rest[-1])[:m, :n] if start else None, k_step, out=result
        )
        fill_tiles(out, result, padding)

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        out, left, right, *rest = shadows
        left, right = codes(left, right)
        undefined = np.logical_or.outer(left.any(axis=1), right.any(axis=0))
        if start:
            undefined |= as_plain(rest.pop())[:m, :n] != 0
        if rest:  # What goes with b comes last, after any that goes with a.
            undefined |= as_plain(rest.pop())[:n].any(axis=1)
        if rest:
            undefined |= as_plain(rest.pop())[:m].any(axis=1, keepdims=True)
        every_bit = ~out.dtype.type(0)
        fill_tiles(out, undefined * every_bit, every_bit)

    return Effect((c,), (a, b, *sides, *start), compute, spread, c.size > m * n)


def require_operands(
    soc: Soc, c: Placed, a: Placed, b: Placed, formats: tuple[str, str] = ("", "")
) -> CubeType:
    for operand, memory in ((c, Memory.L0C), (a, Memory.L0A), (b, Memory.L0B)):
        require_memory("mmad", operand, memory)
    left, right = (
        name.partition(" ")[0] or name_of(operand.dtype)
        for name, operand in zip(formats, (a, b), strict=True)
    )
    product = (soc.cube.formats if formats[0] else soc.cube.dtypes).get(left)
    if product is None or left in soc.lacks_dtypes:
        taken = ", ".join(name for name in soc.cube.dtypes if soc.supports("mmad", name))
        raise fault(Kind.UNSUPPORTED, f"mmad on {soc.name} takes {taken}, but not {left}")
    if right not in (left, *product.mixes_with):
        require_same_dtype("mmad", a, b)
        raise fault(Kind.OPERAND, f"mmad cannot multiply {left} by {right}")
    if name_of(c.dtype) != (accumulator := product.accumulator):
        message = f"{soc.name} accumulates {left} products in {accumulator}, not in {c.dtype}"
        raise fault(Kind.UNSUPPORTED, message, f"make {c.name!r} {accumulator}", buffer=c.name)
    return product
