"""The tables that a trace's columns refer to. They are stored as JSON; see `docs/traces.md`."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from npusim.base.findings import Finding
from npusim.isa.instruction import Mode, Role
from npusim.soc import CoreKind, Memory, Pipe

FORMAT_VERSION = 2

Whole = Annotated[int, Meta(ge=0, lt=2**62)]
Cycle = Annotated[int, Meta(ge=0, lt=2**48)]
CoreCount = Annotated[int, Meta(ge=0, le=2**20)]
Positive = Annotated[float, Meta(ge=1e-9, le=1e18)]


class Chip(Struct, frozen=True):
    """As much of the chip as it takes to read a trace on its own."""

    name: str
    caveat: str
    clock_mhz: Positive
    vector_cores: CoreCount
    cube_cores: CoreCount
    coupled: bool
    capacity_bytes: dict[Memory, Whole]
    gm_bytes_per_cycle: Positive
    l2_bytes_per_cycle: Positive | None
    l2_bytes: Whole
    path_bytes_per_cycle: dict[str, Positive]
    burst_align_bytes: Whole
    launch_cycles_per_core: Annotated[float, Meta(ge=0, le=1e18)]
    assumed_block_cycles: Whole = 0  # `launch.block_us`, if that is a guess.
    gm_copy_overhead_bytes: Whole = 0


class Core(Struct, frozen=True, omit_defaults=True):
    """One block, which owns the rows from `first_row` up to `stop_row`.

    Blocks with one `seat` ran one after another on one physical core. Each took `setup_cycles` of
    its scalar unit before its start, and those count as launching. It would have started
    `cold_cycles` sooner if the kernel had run before.
    """

    kind: CoreKind
    number: Whole
    seat: Whole
    first_row: Whole
    stop_row: Whole
    start_cycle: Cycle
    end_cycle: Cycle
    setup_cycles: Cycle = 0
    cold_cycles: Cycle = 0


class Buffer(Struct, frozen=True):
    """A tensor in GM, a buffer, or one slot of a queue. Cores with the same layout share it."""

    name: str
    memory: Memory
    address: Whole
    nbytes: Whole
    slot: Whole | None


class Access(Struct, frozen=True, array_like=True):
    """A burst, repeated along (count, stride) loops. In GM, each row has the address."""

    mode: Mode
    buffer: Whole
    address: Whole
    burst_bytes: Whole
    loops: tuple[tuple[Whole, Whole], ...]


class Transfer(Struct, frozen=True, array_like=True):
    """`charged_bytes` is `nbytes` plus the price of short or misaligned bursts."""

    path: str
    nbytes: Whole
    charged_bytes: Whole
    bursts: Whole
    misaligned: bool
    uses_l2: bool


class Operation(Struct, frozen=True, omit_defaults=True):
    """A distinct instruction, which stands for `count` of the machine's.

    Alone on the chip it holds its pipe for `cycles`, of which `startup_cycles` and
    `conflict_cycles` (bank conflicts) do no work. `flops` counts the cube's. `stand_in` names
    the library function that it is a step of, and `assumed` a guessed figure that sets its time.
    `fused_cycles` is what it would add to a register function, and 0 if it cannot join one or is in
    one already.
    """

    name: str
    pipe: Pipe
    role: Role
    detail: str
    count: Whole
    issue_cycles: Cycle
    cycles: Cycle
    startup_cycles: Cycle
    conflict_cycles: Cycle
    flops: Whole
    transfer: Transfer | None
    accesses: tuple[Access, ...]
    stand_in: str = ""
    assumed: str = ""
    fused_cycles: Cycle = 0


class Site(Struct, frozen=True, array_like=True):
    file: str
    line: Whole


class Estimate(Struct, frozen=True):
    """The `cycles` and `instructions` of a whole run, from the `simulated_instructions`.

    `doubt` is how far its own cross-checks disagree, as a share of the time. If it ran whole after
    all, `exact_because` says why.
    """

    cycles: Whole
    instructions: Whole
    simulated_instructions: Whole
    doubt: Annotated[float, Meta(ge=0, le=1e18)]
    not_checked: tuple[str, ...]
    exact_because: str = ""

    @property
    def simulated_share(self) -> float:
        return self.simulated_instructions / self.instructions if self.instructions else 1.0


class Offsets(Struct, frozen=True):
    """A place in time, in the columns, in the leases, and in each of the header's lists."""

    cycle: Cycle
    row: Whole
    lease: Whole
    core: Whole
    buffer: Whole
    operation: Whole
    site: Whole
    finding: Whole
    warning: Whole


class Launch(Struct, frozen=True):
    """One of several launches. It owns all from `first` up to where the next one starts."""

    name: str
    tensors: dict[str, str]
    attrs: dict[str, Any]
    tiling: dict[str, Any]
    cache: str
    cycles: Cycle
    launch_cycles: Cycle
    first: Offsets
    estimate: Estimate | None = None


class Header(Struct, frozen=True, omit_defaults=True):
    """`name` is the operator's or the kernel's. `sources` has the text of each site's file.

    `launches` is empty unless there are several. Then `launch_cycles` is the sum of theirs.
    With an `estimate`, all else is of the part that was simulated.
    `callers` has the calls that led to each site, innermost first. It is empty if none has any.
    """

    format: int
    npusim: str
    name: str
    tensors: dict[str, str]
    attrs: dict[str, Any]
    tiling: dict[str, Any]
    cache: str
    chip: Chip
    cycles: Cycle
    launch_cycles: Cycle
    cores: list[Core]
    buffers: list[Buffer]
    operations: list[Operation]
    sites: list[Site]
    sources: dict[str, str]
    findings: list[Finding]
    warnings: list[Finding] = []
    launches: list[Launch] = []
    estimate: Estimate | None = None
    callers: list[tuple[Site, ...]] = []

    @property
    def call_paths(self) -> list[tuple[Site, ...]]:
        """Each site, and then its callers."""
        callers = self.callers or [()] * len(self.sites)
        return [(site, *outer) for site, outer in zip(self.sites, callers, strict=True)]

    @property
    def is_projected(self) -> bool:
        return bool(self.estimate and not self.estimate.exact_because)

    @property
    def whole_cycles(self) -> int:
        return self.estimate.cycles if self.estimate else self.cycles

    @property
    def stand_ins(self) -> list[str]:
        """The library functions that ran. Their time is that of npusim's own versions."""
        return sorted({each.stand_in for each in self.operations} - {""})


def format_for(estimate: Estimate | None, has_launches: bool = False) -> int:
    """A trace is written in the oldest format that can hold it."""
    return 2 if estimate or has_launches else 1
