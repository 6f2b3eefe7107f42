"""The vector unit's calls. Those that work lane by lane, and reductions, follow from the table."""

import keyword
import math
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind
from npusim.isa.elementwise import Lanewise
from npusim.isa.fusing import fuse
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.reductions import Reduction
from npusim.lang.issuing import Issuer
from npusim.lang.lowering import lanewise, regrouping
from npusim.lang.scalars import as_scalar
from npusim.lang.tensor import Tensor
from npusim.program.flags import Flags
from npusim.program.stream import ROW_WIDTH, Stream
from npusim.soc import REPEAT_BYTES, Pipe

_CAST = partial(lanewise.lanewise, VECTOR_OPCODES["cast"])
_INDICES = partial(lanewise.lanewise, VECTOR_OPCODES["create_vec_index"])


def scalar_for(like: Tensor, value: object) -> tuple[Any, ...]:
    # If it is no tensor, the stream says so.
    return (as_scalar(value, like.dtype),) if isinstance(like, Tensor) else ()


def _lanewise_call(opcode: Lanewise) -> Callable[..., None]:
    build = partial(lanewise.lanewise, opcode)

    def fill(self: "VectorCalls", dst: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst,), (), scalar_for(dst, scalar))

    def unary(self: "VectorCalls", dst: Tensor, src: Tensor) -> None:
        self._issuer.issue(build, self._caller(), (dst, src))

    def with_scalar(self: "VectorCalls", dst: Tensor, src: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst, src), (), scalar_for(src, scalar))

    def binary(self: "VectorCalls", dst: Tensor, a: Tensor, b: Tensor) -> None:
        self._issuer.issue(build, self._caller(), (dst, a, b))

    calls: dict[tuple[int, bool], Callable[..., None]] = {
        (0, True): fill,
        (1, False): unary,
        (1, True): with_scalar,
        (2, False): binary,
    }
    return calls[opcode.sources, opcode.takes_scalar]


def _reduction_call(opcode: Reduction) -> Callable[..., None]:
    build = partial(regrouping.reduction, opcode)

    def call(self: "VectorCalls", dst: Tensor, src: Tensor) -> None:
        site = self._caller()
        self._issuer.issue(build, site, (dst, src))
        long_rows = src.ndim and src.shape[-1] * src.dtype.itemsize > REPEAT_BYTES
        if (
            opcode.name == "reduce_sum"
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

    if TYPE_CHECKING:

        def __getattr__(self, opcode: str) -> Callable[..., None]: ...

    def create_vec_index(self, dst: Tensor, scalar: Any) -> None:
        """Counts on from `scalar`, in row-major order."""
        self._count_up(dst, scalar_for(dst, scalar), self._caller())

    def _count_up(self, dst: Tensor, first: tuple[Any, ...], site: int) -> None:
        strides = (
            [step for n, step in zip(dst.shape, dst.strides, strict=True) if n > 1] if first else []
        )
        if strides == sorted(strides, reverse=True):
            self._issuer.issue(_INDICES, site, (dst,), (), first)
            return
        # The instruction counts in the order of address.
        for index, part in enumerate(dst):
            self._count_up(part, (first[0] + index * math.prod(part.shape),), site)

    def cast(
        self, dst: Tensor, src: Tensor, mode: str | None = None, *, saturate: bool = True
    ) -> None:
        """Converts, by default to the nearest value. Saturation also turns NaN into 0."""
        self._issuer.issue(_CAST, self._caller(), (dst, src), (mode, saturate))

    def compare(self, mask: Tensor, a: Tensor, b: Tensor, mode: str) -> None:
        """Writes one bit per element, lowest first. `mode` is LT, LE, GT, GE, EQ or NE."""
        self._issuer.issue(lanewise.compare, self._caller(), (mask, a, b), (mode,))

    def compare_scalar(self, mask: Tensor, a: Tensor, scalar: Any, mode: str) -> None:
        self._issuer.issue(
            lanewise.compare, self._caller(), (mask, a), (mode,), scalar_for(a, scalar)
        )

    def select(self, dst: Tensor, mask: Tensor, a: Tensor, b: Any) -> None:
        """Takes `a` where the bit is 1, and else `b`, which may be a scalar."""
        if isinstance(b, Tensor):
            self._issuer.issue(lanewise.select, self._caller(), (dst, mask, a, b))
        else:
            self._issuer.issue(
                lanewise.select, self._caller(), (dst, mask, a), (), scalar_for(dst, b)
            )

    def brcb(self, dst: Tensor, src: Tensor) -> None:
        """Fills one 32 B block with each element."""
        self._issuer.issue(regrouping.brcb, self._caller(), (dst, src))

    def gather(self, dst: Tensor, src: Tensor, offsets: Tensor) -> None:
        """`offsets` are uint32, in bytes from the start of `src`."""
        self._issuer.issue(regrouping.gather, self._caller(), (dst, src, offsets))

    def gather_mask(self, dst: Tensor, src: Tensor, pattern: int) -> None:
        """Packs lanes of each row: 1 the even, 2 the odd, 3 to 6 one in four, 7 all."""
        self._issuer.issue(regrouping.gather_mask, self._caller(), (dst, src), (pattern,))

    def transpose(self, dst: Tensor, src: Tensor) -> None:
        """Swaps the last two axes, in tiles of 16 rows (32 for bytes) by one block."""
        self._issuer.issue(regrouping.transpose, self._caller(), (dst, src))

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
                recorder.fused[key] = list(map(recorder.add, fuse(registers, chain)))
        cells[numbers] = array("q", recorder.fused[key])


def _add_calls_from_the_table() -> None:
    for name, opcode in VECTOR_OPCODES.items():
        if isinstance(opcode, Lanewise | Reduction) and not hasattr(VectorCalls, name):
            call = (
                _lanewise_call(opcode) if isinstance(opcode, Lanewise) else _reduction_call(opcode)
            )
            call.__name__ = name + "_" * keyword.iskeyword(name)
            call.__qualname__ = f"Core.{call.__name__}"
            setattr(VectorCalls, call.__name__, call)


_add_calls_from_the_table()
