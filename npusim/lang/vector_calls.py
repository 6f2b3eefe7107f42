"""The vector unit's calls. Those that work lane by lane, and reductions, follow from the table."""

import keyword
import math
from array import array
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ContextDecorator
from functools import partial
from typing import TYPE_CHECKING, Any

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind
from npusim.isa.elementwise import Lanewise
from npusim.isa.fusing import fuse
from npusim.isa.instruction import Role
from npusim.isa.machine import Switch
from npusim.isa.opcodes import VECTOR_OPCODES
from npusim.isa.reductions import Reduction
from npusim.lang.issuing import Issuer
from npusim.lang.lowering import lanewise, packed, regrouping
from npusim.lang.scalars import as_scalar
from npusim.lang.tensor import Tensor
from npusim.program.flags import Flags
from npusim.program.stream import ROW_WIDTH, Stream
from npusim.soc import REPEAT_BYTES, Pipe
from npusim.soc.terms import FRACTAL_ROWS

_CAST = partial(lanewise.lanewise, VECTOR_OPCODES["cast"])
_INDICES = partial(lanewise.lanewise, VECTOR_OPCODES["create_vec_index"])
_MAY_KEEP_SUBNORMALS = "div", "exp", "ln", "reciprocal", "rsqrt", "sqrt"
_KEEPING = (Switch.SUBNORMALS,)


def scalar_for(like: Tensor, value: object) -> tuple[Any, ...]:
    # If it is no tensor, the stream says so.
    return (as_scalar(value, like.dtype),) if isinstance(like, Tensor) else ()


def _lanewise_call(opcode: Lanewise) -> Callable[..., None]:
    build = partial(lanewise.lanewise, opcode)

    def scalar_of(value: Any, *tensors: Tensor) -> tuple[Any, ...]:
        try:
            return (as_scalar(value, opcode.scalar_dtype(tensors)),)
        except AttributeError:
            return ()  # One is no tensor, and the stream says so.

    def fill(self: "VectorCalls", dst: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst,), (), scalar_for(dst, scalar))

    def unary(self: "VectorCalls", dst: Tensor, src: Tensor) -> None:
        self._issuer.issue(build, self._caller(), (dst, src))

    def with_scalar(self: "VectorCalls", dst: Tensor, src: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst, src), (), scalar_of(scalar, dst, src))

    def binary(self: "VectorCalls", dst: Tensor, a: Tensor, b: Tensor) -> None:
        self._issuer.issue(build, self._caller(), (dst, a, b))

    def scaled(self: "VectorCalls", dst: Tensor, a: Tensor, b: Tensor, scalar: Any) -> None:
        self._issuer.issue(build, self._caller(), (dst, a, b), (), scalar_of(scalar, dst, a))

    def iterative_unary(
        self: "VectorCalls", dst: Tensor, src: Tensor, *, subnormals: bool = False
    ) -> None:
        self._issuer.issue(build, self._caller(), (dst, src), _KEEPING if subnormals else ())

    def iterative_binary(
        self: "VectorCalls",
        dst: Tensor,
        a: Tensor,
        b: Tensor,
        *,
        subnormals: bool = False,
        exact: bool = False,
    ) -> None:
        options = _KEEPING * bool(subnormals) + (Switch.EXACT,) * bool(exact)
        self._issuer.issue(build, self._caller(), (dst, a, b), options)

    if opcode.name in _MAY_KEEP_SUBNORMALS:
        return iterative_unary if opcode.sources == 1 else iterative_binary
    calls: dict[tuple[int, bool], Callable[..., None]] = {
        (0, True): fill,
        (1, False): unary,
        (1, True): with_scalar,
        (2, False): binary,
        (2, True): scaled,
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


class _Fusing(ContextDecorator):
    """A generator would be shorter, and cost as much as an instruction."""

    def __init__(self, calls: "VectorCalls") -> None:
        self._calls = calls

    def __enter__(self) -> None:
        calls = self._calls
        self._is_inner, self._first_row, calls._fusing = calls._fusing, calls._stream.rows, True

    def __exit__(self, error_type: object, *_: object) -> None:
        calls = self._calls
        calls._fusing = self._is_inner
        if not (self._is_inner or error_type):
            calls._fuse(self._first_row)
            if calls._deferred_stall is not None:
                calls._stall_for_vector(calls._deferred_stall)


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

    def gather_blocks(self, dst: Tensor, src: Tensor, offsets: Tensor) -> None:
        """Like `gather`, but each offset brings a whole 32 B block."""
        self._issuer.issue(packed.gather_blocks, self._caller(), (dst, src, offsets))

    def scatter(self, dst: Tensor, src: Tensor, offsets: Tensor) -> None:
        """`offsets` are uint32, in bytes from the start of `dst`, and all different."""
        self._issuer.issue(packed.scatter, self._caller(), (dst, src, offsets))

    def gather_mask(self, dst: Tensor, src: Tensor, pattern: int | Tensor) -> Any:
        """Packs lanes of each row: 1 the even, 2 the odd, 3 to 6 one in four, 7 all.

        With a tensor of bits, it packs the elements whose bit is 1, and returns their number.
        """
        site = self._caller()
        if not isinstance(pattern, Tensor):
            self._issuer.issue(regrouping.gather_mask, site, (dst, src), (pattern,))
            return None
        kept = self._issuer.issue(packed.compress, site, (dst, src, pattern))
        self._stall_for_vector(site)
        return 0 if kept is None else kept

    def sort32(self, dst: Tensor, scores: Tensor, indices: Tensor) -> None:
        """Sorts each run of 32 by falling score, into 8 B records of a score and its index."""
        self._issuer.issue(packed.sort32, self._caller(), (dst, scores, indices))

    def merge_sort(self, dst: Tensor, *lists: Tensor, until_exhausted: bool = False) -> Any:
        """Merges two to four sorted lists of records.

        `until_exhausted` stops when one runs out, and returns the records taken from each.
        """
        site = self._caller()
        taken = self._issuer.issue(packed.merge_sort, site, (dst, *lists), (bool(until_exhausted),))
        if not until_exhausted:
            return None
        self._stall_for_vector(site)
        return taken if isinstance(taken, tuple) else (0 if taken is None else taken,) * len(lists)

    def pack_int4(self, dst: Tensor, src: Tensor, mode: str | None = None) -> None:
        """Rounds and saturates to int4, two to a byte of `dst`, the first in the low bits."""
        self._issuer.issue(packed.pack_int4, self._caller(), (dst, src), (mode,))

    def unpack_int4(self, dst: Tensor, src: Tensor) -> None:
        self._issuer.issue(packed.unpack_int4, self._caller(), (dst, src))

    def transpose_blocks(self, dst_rows: Sequence[Tensor], src_rows: Sequence[Tensor]) -> None:
        """Turns a tile whose 16 rows are blocks anywhere in UB, as TransDataTo5HD does."""
        if not len(dst_rows) == len(src_rows) == FRACTAL_ROWS:
            given = f"{len(dst_rows)} and {len(src_rows)}"
            message = f"transpose_blocks takes {FRACTAL_ROWS} rows on each side, not {given}"
            raise fault(Kind.OPERAND, message)
        self._issuer.issue(packed.transpose_blocks, self._caller(), (*dst_rows, *src_rows))

    def transpose(self, dst: Tensor, src: Tensor) -> None:
        """Swaps the last two axes, in tiles of 16 rows (32 for bytes) by one block."""
        self._issuer.issue(regrouping.transpose, self._caller(), (dst, src))

    def fused(self) -> AbstractContextManager[None]:
        """Runs the vector calls inside as one register-level function, where the chip has those."""
        return _Fusing(self)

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
            registers = recorder.soc.vector.registers
            for row, step in enumerate(chain, first_row):
                is_barrier = step.role is Role.BARRIER and step.pipe is Pipe.V
                if not (step.repeats or (is_barrier and not registers)):
                    place = recorder.sites[cells[row * ROW_WIDTH + 1]].located()
                    message = f"a fused function holds only vector calls, not {step.name}"
                    fix = "move it out of the `with` block; queue calls are flags too"
                    raise KernelError(Finding(Kind.OPERAND, message, (place,), fix))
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
