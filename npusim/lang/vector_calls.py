"""The vector unit's calls. A lane-by-lane instruction is declared here, in one line."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind
from npusim.isa import casts, masks, shuffles, vector
from npusim.isa.elementwise import (
    Lanewise,
    assigned,
    count_up,
    divide,
    multiply_add,
    rounded_once,
    spread_by_bit,
    spread_unless,
)
from npusim.isa.reductions import Reduction
from npusim.lang.issuing import Issuer
from npusim.lang.scalars import as_scalar
from npusim.lang.tensor import Tensor
from npusim.program.flags import Flags
from npusim.program.stream import ROW_WIDTH, Stream
from npusim.soc import REPEAT_BYTES, Pipe

Meaning = Callable[..., object]


def scalar_for(dst: Tensor, value: object) -> tuple[Any, ...]:
    # If `dst` is no tensor, the stream says so.
    return (as_scalar(value, dst.dtype),) if isinstance(dst, Tensor) else ()


def _unary(name: str, meaning: Meaning, **traits: Any) -> Callable[[Any, Tensor, Tensor], None]:
    build = Lanewise(name, meaning, **traits)

    def call(self: "VectorCalls", dst: Tensor, src: Tensor) -> None:
        self._issuer.issue(build, self._caller(), (dst, src))

    return call


def _binary(
    name: str, meaning: Meaning, **traits: Any
) -> Callable[[Any, Tensor, Tensor, Tensor], None]:
    build = Lanewise(name, meaning, **traits)

    def call(self: "VectorCalls", dst: Tensor, a: Tensor, b: Tensor) -> None:
        self._issuer.issue(build, self._caller(), (dst, a, b))

    return call


def _with_scalar(
    name: str, meaning: Meaning, **traits: Any
) -> Callable[[Any, Tensor, Tensor, Any], None]:
    build = Lanewise(name, meaning, **traits)

    def call(self: "VectorCalls", dst: Tensor, src: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst, src), (), scalar_for(dst, scalar))

    return call


def _fill(name: str, meaning: Meaning) -> Callable[[Any, Tensor, Any], None]:
    build = Lanewise(name, meaning)

    def call(self: "VectorCalls", dst: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst,), (), scalar_for(dst, scalar))

    return call


def _reduction(
    group: str, operation: str, combine: np.ufunc
) -> Callable[[Any, Tensor, Tensor], None]:
    build = Reduction(group, operation, combine)

    def call(self: "VectorCalls", dst: Tensor, src: Tensor) -> None:
        site = self._caller()
        self._issuer.issue(build, site, (dst, src))
        long_rows = src.ndim and src.shape[-1] * src.dtype.itemsize > REPEAT_BYTES
        if (
            build.name == "reduce_sum"
            and long_rows
            and not self._stream.recorder.soc.vector.registers
        ):
            self._stall_for_vector(site)  # The vendor's routine goes by way of S.

    return call


class VectorCalls:
    """The destination comes first. Sources are broadcast to its shape."""

    def __init__(self, stream: Stream, flags: Flags) -> None:
        self._stream = stream
        self._flags = flags
        self._issuer = Issuer(stream)
        self._caller = stream.recorder.caller
        self._fusing = False
        self._deferred_stall: int | None = None

    add = _binary("add", np.add, accumulates=True)
    sub = _binary("sub", np.subtract, accumulates=True)
    mul = _binary("mul", np.multiply, accumulates=True)
    div = _binary("div", divide)
    max = _binary("max", np.maximum, accumulates=True)
    min = _binary("min", np.minimum, accumulates=True)
    and_ = _binary("and", np.bitwise_and, spread=spread_unless(0))
    or_ = _binary("or", np.bitwise_or, spread=spread_unless(1))
    xor = _binary("xor", np.bitwise_xor, spread=spread_by_bit)
    fused_mul_add = _binary("fused_mul_add", assigned(multiply_add), reads_dst=True)
    mul_add_dst = _binary("mul_add_dst", assigned(lambda d, a, b: a * b + d), reads_dst=True)

    adds = _with_scalar("adds", np.add)
    subs = _with_scalar("subs", np.subtract)
    muls = _with_scalar("muls", np.multiply)
    divs = _with_scalar("divs", divide)
    maxs = _with_scalar("maxs", np.maximum)
    mins = _with_scalar("mins", np.minimum)
    shift_left = _with_scalar("shift_left", np.left_shift)
    shift_right = _with_scalar("shift_right", np.right_shift)
    axpy = _with_scalar("axpy", assigned(lambda d, x, s: x * s + d), reads_dst=True)
    leaky_relu = _with_scalar("leaky_relu", assigned(lambda x, s: np.where(x < 0, x * s, x)))

    abs = _unary("abs", np.abs)
    neg = _unary("neg", np.negative)
    not_ = _unary("not", np.invert, spread=spread_by_bit)
    relu = _unary("relu", assigned(lambda x: np.maximum(x, 0)))
    exp = _unary("exp", rounded_once(np.exp))
    ln = _unary("ln", rounded_once(np.log))
    sqrt = _unary("sqrt", np.sqrt)
    rsqrt = _unary("rsqrt", rounded_once(lambda x: 1 / np.sqrt(x)))
    reciprocal = _unary("reciprocal", np.reciprocal)

    duplicate = _fill("duplicate", assigned(lambda value: value))
    create_vec_index = _fill("create_vec_index", count_up)

    reduce_sum = _reduction("row", "sum", np.add)
    reduce_max = _reduction("row", "max", np.maximum)
    reduce_min = _reduction("row", "min", np.minimum)
    whole_reduce_sum = _reduction("whole", "sum", np.add)
    whole_reduce_max = _reduction("whole", "max", np.maximum)
    whole_reduce_min = _reduction("whole", "min", np.minimum)
    block_reduce_sum = _reduction("block", "sum", np.add)
    block_reduce_max = _reduction("block", "max", np.maximum)
    block_reduce_min = _reduction("block", "min", np.minimum)
    pair_reduce_sum = _reduction("pair", "sum", np.add)

    def cast(
        self, dst: Tensor, src: Tensor, mode: str | None = None, *, saturate: bool = True
    ) -> None:
        """Converts, by default to the nearest value. Saturation also turns NaN into 0."""
        self._issuer.issue(casts.cast, self._caller(), (dst, src), (mode, saturate))

    def compare(self, mask: Tensor, a: Tensor, b: Tensor, mode: str) -> None:
        """Writes one bit per element, lowest first. `mode` is LT, LE, GT, GE, EQ or NE."""
        self._issuer.issue(masks.compare, self._caller(), (mask, a, b), (mode,))

    def compare_scalar(self, mask: Tensor, a: Tensor, scalar: Any, mode: str) -> None:
        self._issuer.issue(masks.compare, self._caller(), (mask, a), (mode,), scalar_for(a, scalar))

    def select(self, dst: Tensor, mask: Tensor, a: Tensor, b: Any) -> None:
        """Takes `a` where the bit is 1, and else `b`, which may be a scalar."""
        if isinstance(b, Tensor):
            self._issuer.issue(masks.select, self._caller(), (dst, mask, a, b))
        else:
            self._issuer.issue(masks.select, self._caller(), (dst, mask, a), (), scalar_for(dst, b))

    def brcb(self, dst: Tensor, src: Tensor) -> None:
        """Fills one 32 B block with each element."""
        self._issuer.issue(shuffles.brcb, self._caller(), (dst, src))

    def gather(self, dst: Tensor, src: Tensor, offsets: Tensor) -> None:
        """`offsets` are uint32, in bytes from the start of `src`."""
        self._issuer.issue(shuffles.gather, self._caller(), (dst, src, offsets))

    def gather_mask(self, dst: Tensor, src: Tensor, pattern: int) -> None:
        """Packs lanes of each row: 1 the even, 2 the odd, 3 to 6 one in four, 7 all."""
        self._issuer.issue(shuffles.gather_mask, self._caller(), (dst, src), (pattern,))

    def transpose(self, dst: Tensor, src: Tensor) -> None:
        """Swaps the last two axes, in tiles of 16 rows (32 for bytes) by one block."""
        self._issuer.issue(shuffles.transpose, self._caller(), (dst, src))

    @contextmanager
    def fused(self) -> Iterator[None]:
        """Runs the vector calls inside as one register-level function, where the chip has those."""
        if self._fusing:
            yield
            return
        self._fusing, first_row = True, self._stream.rows
        try:
            yield
        finally:
            self._fusing = False
        self._fuse(first_row)
        if self._deferred_stall is not None:
            self._stall_for_vector(self._deferred_stall)

    def _stall_for_vector(self, site: int) -> None:
        self._deferred_stall = site if self._fusing else None
        if not self._fusing:
            self._flags.stall_for(Pipe.V, site)

    def _fuse(self, first_row: int) -> None:
        cells, recorder = self._stream.cells, self._stream.recorder
        numbers = slice(first_row * ROW_WIDTH, None, ROW_WIDTH)
        key = tuple(cells[numbers])
        if key not in recorder.fused:
            chain = [recorder.instructions[number] for number in key]
            for row, step in enumerate(chain, first_row):
                if not step.repeats:
                    place = recorder.sites[cells[row * ROW_WIDTH + 1]].located()
                    message = f"a fused function holds only vector calls, not {step.name}"
                    fix = "move it out of the `with` block; queue calls are flags too"
                    raise KernelError(Finding(Kind.OPERAND, message, (place,), fix))
            registers = recorder.soc.vector.registers
            recorder.fused[key] = list(key)
            if registers and len(chain) > 1:
                recorder.fused[key] = list(map(recorder.add, vector.fuse(registers, chain)))
        cells[numbers] = array("q", recorder.fused[key])
