"""Flags and barriers between the pipes of one core."""

from collections import deque
from dataclasses import dataclass, field
from enum import StrEnum

from npusim.base.errors import KernelError, fault, member
from npusim.base.findings import EVENT_IDS, Finding, Kind
from npusim.isa import control
from npusim.isa.instruction import Instruction, Mode, Role
from npusim.isa.views import Buffer
from npusim.program.stream import ROW_WIDTH, Stream
from npusim.soc import CoreKind, Pipe

HardEvent = StrEnum(  # type: ignore[misc]
    "HardEvent", {f"{a}_{b}": f"{a}_{b}" for a in Pipe for b in Pipe if a is not b}
)
"""A source pipe and a destination pipe, as in `MTE2_V`."""


@dataclass(slots=True)
class Flag:
    """One bit. `sets` holds the row and site of each set that nothing has waited for yet."""

    pipes: tuple[Pipe, Pipe]
    name: str
    set_number: int
    wait_number: int
    queue: str | None
    sets: deque[tuple[int, int]] = field(default_factory=deque)


@dataclass(slots=True)
class _Unfinished:
    """What a pipe has been given since the scalar unit last waited for it."""

    read_blocks: int = 0
    written_blocks: int = 0
    tensors: dict[Buffer, bool] = field(default_factory=dict)

    def add(self, instruction: Instruction) -> None:
        self.read_blocks |= instruction.read_blocks
        self.written_blocks |= instruction.written_blocks
        if gm := instruction.gm:
            self.tensors[gm.buffer] = gm.mode is not Mode.READ or self.tensors.get(gm.buffer, False)

    def conflicts_with(self, access: Instruction) -> bool:
        if gm := access.gm:
            return gm.buffer in self.tensors and (self.tensors[gm.buffer] or gm.mode is Mode.WRITE)
        touched = access.read_blocks | access.written_blocks
        return bool(self.written_blocks & touched or self.read_blocks & access.written_blocks)


class Flags:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        soc, kind = stream.recorder.soc, stream.block.kind
        self._pairs: set[tuple[Pipe, Pipe]] = set()
        if kind is CoreKind.VECTOR or soc.cores.coupled:
            self._pairs.update(soc.sync.vector_pairs)
        # The compiler adds no flags to a cube's pipes.
        self._automatic = {pipe for pair in self._pairs if Pipe.S in pair for pipe in pair} - {
            Pipe.S
        }
        if kind is CoreKind.CUBE or soc.cores.coupled:
            self._pairs.update(soc.sync.cube_pairs)
        self._pairs |= {(b, a) for a, b in self._pairs}
        self.pipes = [pipe for pipe in Pipe if any(pipe in pair for pair in self._pairs)]
        self._flags: dict[tuple[str, int], Flag] = {}
        self._unfinished: dict[Pipe, _Unfinished] = {}
        self._rows_seen = 0

    def own(self, event: str, flag_id: int) -> Flag:
        """A flag that the kernel names itself."""
        if not isinstance(event, str) or "_" not in event:
            fix = 'name the source and the destination in one string, as in "MTE2_V"'
            raise fault(Kind.FLAG, f"{event!r} is not a pair of pipes", fix)
        flag = self._flags.get((event, flag_id))
        if flag is None:
            _require_two_pipes(event)
            event, ids = (
                member(HardEvent, event, "pair of pipes"),
                self._stream.recorder.soc.sync.flag_ids,
            )
            if flag_id not in range(ids):
                message = f"flag id {flag_id!r} does not exist on {self._stream.recorder.soc.name}"
                raise fault(Kind.FLAG, message, f"use 0 to {ids - 1}")
            flag = self._flags.get((event, flag_id)) or self._create(event, int(flag_id), None)
        if flag.queue is not None:
            raise _collision(flag.name, flag.queue)
        return flag

    def take(self, src: Pipe, dst: Pipe, queue: str) -> Flag:
        """A queue's flag: the highest id that no other queue holds."""
        event, ids = f"{src}_{dst}", self._stream.recorder.soc.sync.flag_ids
        for flag_id in reversed(range(ids)):
            flag = self._flags.get((event, flag_id))
            if flag is None:
                return self._create(event, flag_id, queue)
            if flag.queue is None:
                raise _collision(flag.name, queue)
        raise fault(
            Kind.QUEUE,
            f"with {queue!r}, the queues between {src} and {dst} have more slots than the {ids} "
            f"event ids of {self._stream.recorder.soc.name}",
            "use fewer buffers, or share one queue between tensors",
            exhausted=EVENT_IDS,
            buffer=queue,
            pipes=(src, dst),
        )

    def _create(self, event: str, flag_id: int, queue: str | None) -> Flag:
        src, dst = map(Pipe, event.split("_"))
        self._flags[event, flag_id] = self.lent(src, dst, flag_id, queue)
        return self._flags[event, flag_id]

    def lent(self, src: Pipe, dst: Pipe, flag_id: int, queue: str | None) -> Flag:
        """A flag that does not hold its id for good. The caller sees that it is lowered."""
        event = f"{src}_{dst}"
        if (src, dst) not in self._pairs:
            targets = ", ".join(pipe for pipe in Pipe if (src, pipe) in self._pairs)
            raise fault(
                Kind.FLAG,
                f"a {self._stream.block.kind} core has no {event} flags",
                f"{src} can signal {targets}"
                if targets
                else f"its pipes are {', '.join(self.pipes)}",
                pipes=(src, dst),
            )
        name = f"{event} id {flag_id}"
        detail = f"{name} of queue {queue!r}" if queue else name
        return Flag((src, dst), name, *self._pair_numbers(src, dst, detail, bool(queue)), queue)

    def _pair_numbers(
        self, src: Pipe, dst: Pipe, detail: str, by_queue: bool = False
    ) -> tuple[int, int]:
        number = self._stream.recorder.number
        return (
            number(control.synchronise, "set_flag", Role.SET, src, detail, by_queue),
            number(control.synchronise, "wait_flag", Role.WAIT, dst, detail, by_queue),
        )

    def set(self, flag: Flag, site: int) -> None:
        if flag.sets:
            self._report(
                flag,
                f"flag {flag.name} is set twice with no wait between, which can hang the chip",
                "wait for it before setting it again, or use another id",
                {flag.sets[-1][1]: "set first", site: "set again"},
            )
        flag.sets.append((self._stream.append(flag.set_number, site), site))

    def wait(self, flag: Flag, site: int) -> None:
        if not flag.sets:
            raise self._deadlock(flag)
        self._stream.append(flag.wait_number, site, flag.sets.popleft()[0])

    def _deadlock(self, flag: Flag) -> KernelError:
        src, dst = flag.pipes
        fix = f"set it on {src} earlier in the kernel; a loop that waits first needs each id primed"
        if raised := [
            other.name for other in self._flags.values() if other.sets and not other.queue
        ]:
            fix += f" (raised now: {', '.join(raised)})"
        message = (
            f"{dst} of {self._stream.block} waits for ever for flag {flag.name}: "
            "no earlier set_flag is left to raise it"
        )
        return fault(Kind.DEADLOCK, message, fix, pipes=flag.pipes)

    def pipe(self, name: str) -> Pipe:
        """A pipe of this core, other than S."""
        pipe = member(Pipe, str(name).upper().removeprefix("PIPE_"), "pipe")
        if pipe is Pipe.S or pipe not in self.pipes:
            known = ", ".join(other for other in self.pipes if other is not Pipe.S)
            message = f"a {self._stream.block.kind} core cannot synchronise on pipe {pipe}"
            raise fault(Kind.FLAG, message, f"choose from {known}", pipes=(pipe,))
        return pipe

    def barrier(self, name: str, site: int) -> None:
        if str(name).upper() in ("ALL", "PIPE_ALL"):
            arguments = Role.DRAIN, Pipe.S, "ALL"
        else:
            arguments = Role.BARRIER, (pipe := self.pipe(name)), pipe.value
        number = self._stream.recorder.number(control.synchronise, "barrier", *arguments)
        self._stream.append(number, site)

    def stall_for(self, pipe: Pipe, site: int, held: Pipe = Pipe.S) -> None:
        """Holds one pipe until another is done, on the id that the compiler keeps."""
        self._stream.append_pair(*self._pair_numbers(pipe, held, f"{pipe}_{held} automatic"), site)

    def before_scalar_access(self, access: Instruction, site: int) -> None:
        """Adds the flags that the vendor's compiler would."""
        stream = self._stream
        if not stream.recorder.auto_sync:
            return
        for number in dict.fromkeys(stream.cells[self._rows_seen * ROW_WIDTH :: ROW_WIDTH]):
            earlier = stream.recorder.instructions[number]
            if earlier.accesses and earlier.pipe in self._automatic:
                self._unfinished.setdefault(earlier.pipe, _Unfinished()).add(earlier)
        self._rows_seen = stream.rows
        for pipe in [
            pipe for pipe, work in self._unfinished.items() if work.conflicts_with(access)
        ]:
            self.stall_for(pipe, site)
            del self._unfinished[pipe]

    def release_queues(self, site: int) -> None:
        """Lowers the queues' flags and frees their ids, and then drains every pipe."""
        for key, flag in list(self._flags.items()):
            if flag.queue is not None:
                if flag.sets:
                    self.wait(flag, site)
                del self._flags[key]
        self.barrier("ALL", site)

    def finish(self) -> None:
        """Queues drain. The kernel's own flags must be down already."""
        for flag in self._flags.values():
            if flag.sets and flag.queue is not None:
                self.wait(flag, flag.sets[0][1])
            elif flag.sets:
                self._report(
                    flag,
                    f"flag {flag.name} is left raised at exit, and would leak into the next kernel",
                    "wait for it once for every set, also after the last pass of a loop",
                    {flag.sets[-1][1]: "set here"},
                )

    def _report(self, flag: Flag, message: str, fix: str, labels: dict[int, str]) -> None:
        sites = self._stream.recorder.sites
        places = tuple(sites[site].located(label) for site, label in labels.items())
        self._stream.report(Finding(Kind.FLAG, message, places, fix, pipes=flag.pipes))


def _require_two_pipes(event: str) -> None:
    src, _, dst = event.upper().partition("_")
    if src == dst and src in list(Pipe):
        fix = f'use core.barrier("{src}")' if src != Pipe.S else "S runs in order: remove the flag"
        raise fault(Kind.FLAG, f"a flag joins two pipes, so there is no {src}_{dst}", fix)


def _collision(flag: str, queue: str) -> KernelError:
    message = f"flag {flag} is used both by the kernel and by queue {queue!r}"
    fix = "each slot takes an id from the top: use a lower id, or give the queues fewer buffers"
    return fault(Kind.FLAG, message, fix)
