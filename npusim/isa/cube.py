"""The cube's matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array, is_float, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.bursts import require_fractal_start
from npusim.isa.instruction import Instruction, dataflow, mark
from npusim.isa.rules import require_memory, require_same_dtype
from npusim.isa.views import View, ceil_div, round_up
from npusim.soc import BLOCK_BYTES, Memory, Pipe, Soc
from npusim.soc.terms import FRACTAL_ROWS

MAX_DIMENSION = 4095


def mmad(soc: Soc, c: View, a: View, b: View, accumulate: bool) -> Instruction | None:
    _require_operands(soc, c, a, b)
    (m, k), n = a.shape, b.shape[1]
    if 0 in (m, k, n):
        return None
    k_step = BLOCK_BYTES // a.dtype.itemsize
    fractals = ceil_div(m, FRACTAL_ROWS) * ceil_div(n, FRACTAL_ROWS)
    k_cycles = round_up(k, k_step) / soc.cube.dtypes[name_of(a.dtype)].k_per_cycle
    count = math.prod(ceil_div(size, MAX_DIMENSION) for size in (m, k, n))
    exact = np.float32 if is_float(c.dtype) else np.int32
    # A narrow accumulator rounds after every step of the cube.
    depth = k_step if c.dtype.itemsize < 4 else k

    def compute(out: Array, left: Array, right: Array, *_: Array) -> None:
        left, right = left.astype(exact, copy=False), right.astype(exact, copy=False)
        for start in range(0, k, depth):
            product = left[:, start : start + depth] @ right[start : start + depth]
            if accumulate or start:
                product += out
            out[...] = product

    def spread(shadows: Sequence[Array], _: Sequence[Array]) -> None:
        out, left, right = shadows[:3]
        undefined = np.logical_or.outer(left.any(axis=1), right.any(axis=0))
        mark(out, undefined | (out != 0) if accumulate else undefined)

    operands = (c, a, b, c) if accumulate else (c, a, b)
    return Instruction(
        "mmad",
        Pipe.M,
        detail=f"{c} {'+=' if accumulate else '='} {a} @ {b}",
        count=count,
        issue_cycles=count * soc.scalar.issue_cycles,
        cycles=count * soc.cube.startup_cycles + math.ceil(fractals * k_cycles),
        startup_cycles=count * soc.cube.startup_cycles,
        latency_cycles=soc.cube.latency_cycles,
        flops=2 * m * k * n,
        in_order=fractals >= soc.cube.ordered_fractals,
        accesses=dataflow(*operands),
        operands=operands,
        compute=compute,
        spread=spread,
    )


def _require_operands(soc: Soc, c: View, a: View, b: View) -> None:
    for view, memory in ((c, Memory.L0C), (a, Memory.L0A), (b, Memory.L0B)):
        require_memory("mmad", view, memory)
        if view.ndim != 2 or (view.shape[1] > 1 and view.strides[1] != view.dtype.itemsize):
            fix = "to transpose, copy from t.T in L1"
            raise fault(
                Kind.OPERAND, f"mmad needs a plain matrix, not {view}", fix, buffer=view.name
            )
        require_fractal_start(view)
    require_same_dtype("mmad", a, b)
    if not soc.supports("mmad", name_of(a.dtype)):
        taken = ", ".join(name for name in soc.cube.dtypes if soc.supports("mmad", name))
        raise fault(Kind.UNSUPPORTED, f"mmad on {soc.name} takes {taken}, but not {a.dtype}")
    accumulator = soc.cube.dtypes[name_of(a.dtype)].accumulator
    if name_of(c.dtype) != accumulator:
        message = f"{soc.name} accumulates {a.dtype} products in {accumulator}, not in {c.dtype}"
        raise fault(Kind.UNSUPPORTED, message, f"make {c.name!r} {accumulator}", buffer=c.name)
    if a.shape[1] != b.shape[0] or c.shape != (a.shape[0], b.shape[1]):
        raise fault(Kind.OPERAND, f"mmad cannot compute {c} = {a} @ {b}", "use (m, k) @ (k, n)")
