"""What the cores of one launch share: tables of instructions, lines and buffers; findings."""

from collections.abc import Callable, Hashable
from typing import Any

from npusim.base import limits
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind, Tally
from npusim.isa.instruction import Instruction
from npusim.isa.views import Buffer, round_up
from npusim.program.global_memory import GlobalTensor
from npusim.program.sampling import Sampler
from npusim.program.sites import Sites
from npusim.soc import BLOCK_BYTES, Memory, Soc

NOTHING = -1  # The number of an instruction on no elements.
ESTIMATE_ADVICE = "for the time alone, ask for an estimate (--estimate, or estimate=True)"
LOOKS_PER_LIMIT = 307
LEAST_ROWS_BETWEEN_LOOKS = 1009
# Small memories come first, which keeps their sets of blocks small.
_MEMORIES = (
    Memory.UB,
    Memory.L0A,
    Memory.L0B,
    Memory.L0C,
    Memory.BT,
    Memory.FB,
    Memory.L0X,
    Memory.L1,
)


class Recorder:
    def __init__(
        self,
        soc: Soc,
        claim_reserve: bool,
        tracks_undefined: bool,
        auto_sync: bool = True,
        traps: tuple[str, ...] = (),
    ) -> None:
        self.soc = soc
        self.tracks_undefined = tracks_undefined
        self.auto_sync = auto_sync
        self.traps = traps
        self.sampler: Sampler | None = None
        self.after_turn: Callable[[Any], None] = lambda stream: None
        self.keeps_values = True  # An estimate computes some, for what steers by them.
        self.instructions: list[Instruction] = []
        self.numbers: dict[Hashable, int] = {}
        self.plans: dict[Hashable, Any] = {}  # What a front end has worked out for its calls.
        self.fused: dict[tuple[int, ...], list[int]] = {}
        self.buffers: dict[Buffer, int] = {}
        self.tensors: dict[Buffer, GlobalTensor] = {}  # The launch's, and the library's own.
        self.numbering = Sites()
        self.sites, self.caller = self.numbering.listed, self.numbering.caller
        self.outputs: list[Buffer] = []  # An operator's, which its kernel must write whole.
        self.rows_left = self.max_rows = limits.INSTRUCTIONS.value
        self._rows_between_looks = max(self.max_rows // LOOKS_PER_LIMIT, LEAST_ROWS_BETWEEN_LOOKS)
        self.next_look = max(0, self.rows_left - self._rows_between_looks)
        self.memory_offsets: dict[Memory, int] = {}
        self.local_bytes = 0
        for memory in _MEMORIES:
            self.memory_offsets[memory] = self.local_bytes
            self.local_bytes += round_up(soc.memories[memory].bytes, BLOCK_BYTES)
        self._claim_reserve = claim_reserve
        self._interned: dict[Hashable, Buffer] = {}
        self._findings = Tally()
        self._warnings = Tally()

    def add(self, instruction: Instruction | None) -> int:
        if instruction is None:
            return NOTHING
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def number(self, build: Callable[..., Instruction], *arguments: Hashable) -> int:
        """The number of an instruction that has no tensor operands."""
        key = build, arguments
        if key not in self.numbers:
            self.numbers[key] = self.add(build(self.soc, *arguments))
        return self.numbers[key]

    def capacity_bytes(self, memory: Memory) -> int:
        spec = self.soc.memories[memory]
        return spec.bytes if self._claim_reserve else spec.usable_bytes

    def buffer(
        self,
        name: str,
        memory: Memory,
        address: int,
        nbytes: int,
        slot: int | None = None,
        peer: int | None = None,
    ) -> Buffer:
        """Cores that lay out their memory alike share buffers, and so share instructions."""
        key = name, memory, address, nbytes, self.memory_offsets.get(memory, 0), slot, peer
        if key not in self._interned:
            self._interned[key] = Buffer(*key)
            self.buffers[self._interned[key]] = len(self.buffers)
        return self._interned[key]

    def report(self, finding: Finding) -> None:
        """Notes a fault that does not stop the execution."""
        self._findings.add(finding)

    def warn(self, finding: Finding) -> None:
        """Notes what is legal, or usually harmless, but probably not meant."""
        self._warnings.add(finding)

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings)

    @property
    def warnings(self) -> list[Finding]:
        return list(self._warnings)

    def look(self, for_runaway: Callable[[], None]) -> None:
        """Due when `rows_left` falls below `next_look`. Raises KernelError at the limit."""
        if self.rows_left < 0:
            raise self.too_long()
        self.next_look = max(0, self.rows_left - self._rows_between_looks)
        for_runaway()

    def too_long(self) -> KernelError:
        return fault(
            Kind.LIMIT,
            "the kernel has issued too many instructions, and may never end",
            f"check the loop around this line, or use larger tiles; {ESTIMATE_ADVICE}; "
            f"{limits.INSTRUCTIONS.advice}",
        )
