"""The table of library functions, and how a call of one becomes instructions."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa.machine import Operand
from npusim.isa.rules import require_aligned, require_memory
from npusim.lang.core import Core
from npusim.lang.tensor import Tensor
from npusim.library.formulas import Formula, Need
from npusim.library.steps import NoRoomError, Room, Row, Steps, end_of
from npusim.program.flags import Flags
from npusim.program.stream import Stream
from npusim.soc import BLOCK_BYTES, Memory

_F = TypeVar("_F", bound=Callable[..., Any])

# The architectures for which the vendor's manual lists a function.
ONLY_950 = (3510,)
ASCEND = (2201, 3510)
EVERY_CHIP = (2201, 3510, 3003, 3113)

FLOATS = "float16 float32"
INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64"
NUMBERS = f"{INTEGERS} {FLOATS} bfloat16"


class Vendor(NamedTuple):
    """What the manual says of a function, which binds only calls from Ascend C.

    Its tensors have these `dtypes`, and on the 950 also `more`. With `apart`, its destination may
    not overlap a source.

    A function that works lane by lane has its C++ written from the rest: see `library_headers.py`.
    """

    name: str
    on: tuple[int, ...] = EVERY_CHIP
    dtypes: str = FLOATS
    more: str = ""
    apart: bool = True
    parameters: str = ""
    template: str = ""
    algorithms: str = ""
    setting: str = ""


class Call(NamedTuple):
    """UB is free from `free_from`. With `fusing`, the kernel makes it part of a larger function."""

    label: str
    operands: Sequence[Any]
    options: Mapping[str, Any]
    scratch: Tensor | None
    free_from: int
    may_spoil: bool = False
    fusing: bool = False


class Plan(NamedTuple):
    """`shortfall` says how many bytes the call needed, if its scratch had too few."""

    rows: list[Row]
    shortfall: int

    def run(self, stream: Stream, site: int) -> Any:
        """Returns what was last left in a register."""
        if not self.rows:
            stream.skip()
        left = [stream.execute(number, site, 0, scalars) for number, scalars in self.rows]
        return next((each for each in reversed(left) if each is not None), None)


@dataclass(frozen=True, eq=False)
class Function:
    """`body` takes `Steps`, and then the operands. Its scratch is the sum of `sized_by`."""

    name: str
    body: Callable[..., None]
    vendor: Vendor
    sized_by: Sequence[Formula | Need]
    signature: inspect.Signature

    def __repr__(self) -> str:
        return f"<npusim.library.{self.name}>"

    def __call__(
        self, core: Core, /, *operands: Any, scratch: Tensor | None = None, **options: Any
    ) -> None:
        if not isinstance(core, Core):
            raise fault(Kind.OPERAND, f"library.{self.name} takes the core first")
        recorder = core._stream.recorder
        site, free_from = recorder.caller(), core._allocator.top(Memory.UB)
        given = *operands, scratch, *options.values()
        key = self, free_from, core._fusing, *options, *(_identity(core, each) for each in given)
        if key not in recorder.plans:
            try:
                self.signature.bind(*operands, **options)
            except TypeError as error:
                message = f"{self.name} takes the core and then {self.signature}: {error}"
                raise fault(Kind.OPERAND, message) from None
            if not isinstance(scratch, Tensor | None):
                raise fault(Kind.OPERAND, f"the scratch of {self.name} must be a tensor")
            call = Call(self.name, operands, options, scratch, free_from, fusing=core._fusing)
            plan = self.plan(core._stream, core._flags, call)
            if plan.shortfall:
                message = (
                    f"{self.name} needs {plan.shortfall:,} B of {scratch}, beside its operands"
                )
                raise fault(Kind.OVERFLOW, message, "enlarge it, or leave it out to use free UB")
            recorder.plans[key] = plan
        recorder.plans[key].run(core._stream, site)

    def plan(self, stream: Stream, flags: Flags, call: Call) -> Plan:
        tensors = [x for x in (*call.operands, *call.options.values()) if isinstance(x, Tensor)]
        for tensor in [*tensors, call.scratch] if call.scratch is not None else tensors:
            require_memory(call.label, tensor, Memory.UB)
        needs = []
        for room in _rooms(stream, call, tensors):
            steps = Steps(stream, flags, room, call.may_spoil)
            try:
                self.body(steps, *call.operands, **call.options)
            except NoRoomError as error:
                needs.append(error.needed_bytes)
            except KernelError as error:
                raise _within(call.label, error) from None
            else:
                shortfall = needs[0] if needs and call.scratch is not None else 0
                return Plan(steps.finish(call.label, not call.fusing), shortfall)
        raise fault(
            Kind.OVERFLOW,
            f"npusim's {call.label} needs at least {needs[-1]:,} B of scratch, and UB has no room",
            "use smaller buffers or shorter rows, or give it more scratch",
            exhausted=str(Memory.UB),
        )


def _identity(core: Core, operand: object) -> object:
    if not isinstance(operand, Tensor):
        return repr(operand)  # It tells -0.0 from 0.0, and serves for an unknown value.
    if operand._lease and operand._lease.freed_at is not None:
        raise core._issuer.used_after_free(operand, operand._lease.freed_at)
    return operand._buffer, operand.address, operand._layout


def _rooms(stream: Stream, call: Call, tensors: Sequence[Tensor]) -> Iterator[Room]:
    """The given scratch up to any operand, then free UB, and then the vendor's reserve too."""
    if (scratch := call.scratch) is not None:
        if scratch.size:
            require_aligned(Operand.at(scratch))
        starts = [each.address for each in tensors if end_of(each) > scratch.address]
        end = min([scratch.address + scratch.nbytes, *starts])
        yield Room(scratch.address, end, scratch._buffer)
    ub = stream.recorder.soc.memories[Memory.UB]
    start = max([call.free_from, *map(end_of, tensors)])
    yield Room(start, ub.usable_bytes)
    # The last block stands for a register.
    yield Room(start, ub.bytes - BLOCK_BYTES, is_last_resort=True)


def _within(label: str, error: KernelError) -> KernelError:
    finding = error.findings[0]
    return KernelError(msgspec.structs.replace(finding, message=f"in {label}: {finding.message}"))


FUNCTIONS: dict[str, Function] = {}


def function(vendor: Vendor, *sized_by: Formula | Need, name: str = "") -> Callable[[_F], _F]:
    """Adds a function of `Steps` and operands to the table."""

    def register(body: _F) -> _F:
        _, *parameters = inspect.signature(body).parameters.values()
        _add(name or body.__name__, body, vendor, sized_by, parameters)
        return body

    return register


def lanewise(name: str, *facts: Any, exact: bool = False, **more: Any) -> Callable[[_F], _F]:
    """Adds a formula that works lane by lane to the table. The arguments are those of `Vendor`."""

    def register(body: _F) -> _F:
        formula, own = Formula(body, exact), inspect.signature(body).parameters.values()
        sources = ", ".join(f"T[] src{at}" for at in range(len(formula.extents)))
        more.setdefault("parameters", f"T[] dst, {sources}, scratch?, count?")
        only = inspect.Parameter.POSITIONAL_ONLY
        results = [inspect.Parameter(x, only) for x in ("dst", "dst1") if x in more["parameters"]]
        own_only = [x if x.kind is x.KEYWORD_ONLY else x.replace(kind=only) for x in own]
        vendor = Vendor(name, *facts, **more)
        _add(body.__name__, formula.lanewise, vendor, [formula], [*results, *own_only])
        return body

    return register


def _add(
    name: str,
    body: Callable[..., None],
    vendor: Vendor,
    sized_by: Sequence[Formula | Need],
    parameters: Sequence[inspect.Parameter],
) -> None:
    signature = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    name = name.rstrip("_")
    FUNCTIONS[name] = Function(name, body, vendor, sized_by, signature)
