"""The core that a kernel runs on."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from npusim.base.errors import fault, member
from npusim.base.findings import Kind
from npusim.isa import control
from npusim.isa.views import ceil_div
from npusim.lang.allocator import Allocator, padded
from npusim.lang.indexing import Reads
from npusim.lang.loops import consumers, current_loops
from npusim.lang.lowering import copies, matrices
from npusim.lang.queues import Queue
from npusim.lang.runaway import Lookout
from npusim.lang.scalars import as_quantisation, as_scalar
from npusim.lang.tensor import Index, Lease, Shape, Tensor, kernel_dtype, kernel_shape
from npusim.lang.vector_calls import VectorCalls, scalar_for
from npusim.program.flags import Flags, HardEvent
from npusim.program.meetings import SYNC_ALL, Meetings
from npusim.program.parcels import require_peer
from npusim.program.program import orders_vector
from npusim.program.sampling import Item, Sampler
from npusim.program.stream import Stream
from npusim.soc import CoreKind, Memory, Pipe, Soc

SHARE_ALIGN_ELEMENTS = 256
MAX_POLLS = 100_000

_QUEUE_PIPES = {
    Memory.L1: (Pipe.MTE2, Pipe.MTE1),
    Memory.L0A: (Pipe.MTE1, Pipe.M),
    Memory.L0B: (Pipe.MTE1, Pipe.M),
    Memory.L0C: (Pipe.M, Pipe.FIX),
    Memory.BT: (Pipe.MTE1, Pipe.M),
}


class Core(VectorCalls):
    """Block `index` of `count` of its `kind`. Every method may raise KernelError."""

    def __init__(self, stream: Stream, count: int, meetings: Meetings) -> None:
        super().__init__(stream, Flags(stream))
        self.soc: Soc = stream.recorder.soc
        self.kind: CoreKind = stream.block.kind
        self.index: int = stream.block.number
        self.count: int = count
        self.has_vector: bool = self.kind is CoreKind.VECTOR or self.soc.cores.coupled
        self.has_cube: bool = self.kind is CoreKind.CUBE or self.soc.cores.coupled
        self._meetings = meetings
        self._allocator = Allocator(stream.recorder)
        self._queues: list[Queue] = []
        self._polled: tuple[int, int] | None = None
        self._polls = 0
        self._reads, self._lookout = Reads(stream), Lookout(stream, count)
        stream.look_for_runaway = self._lookout.look

    def tiles(self, total: int, tile: int, *, align: int | None = None) -> Iterator[slice]:
        """This core's share of `range(total)`, in slices of at most `tile`.

        Shares are contiguous and as equal as they can be while starting at multiples of `align`,
        by default the largest power of two, up to 256, that divides `tile`.
        """
        total, tile = _count("total", total, 0), _count("tile", tile, 1)
        unit = math.gcd(tile, SHARE_ALIGN_ELEMENTS) if align is None else _count("align", align, 1)
        each, extra = divmod(ceil_div(total, unit), self.count)
        first = (self.index * each + min(self.index, extra)) * unit
        stop = min(total, first + (each + (self.index < extra)) * unit)
        starts, sampler = range(first, stop, tile), self._stream.recorder.sampler
        chosen = self._sampled(sampler, starts, None) if sampler else starts
        return self._lookout.tiles(starts, chosen, total // tile)

    def rounds(
        self, items: Iterable[Item], key: Callable[[Item], Hashable] | None = None
    ) -> Iterator[Item]:
        """The items, for a loop whose rounds do the same work, or the same for each `key`.

        An estimate leaves out most of those, as it does of `tiles`. Otherwise it changes nothing.
        """
        sampler = self._stream.recorder.sampler
        return self._sampled(sampler, items, key) if sampler else iter(items)

    def _sampled(
        self, sampler: Sampler, items: Iterable[Item], key: Callable[[Item], Hashable] | None
    ) -> Iterator[Item]:
        def may_skip(first_row: int) -> bool:
            if not all(loop.drains_its_source for loop in current_loops()[-1:]):
                sampler.obstacle = "a loop may end early, by break, return, zip, islice or a raise"
                return False
            if any(loop.acts_on_its_count for loop in consumers()):
                sampler.obstacle = (
                    "a loop counts its rounds, where an estimate needs core.rounds(enumerate(...))"
                )
                return False
            sampler.trusts_kernel = True
            return True

        return sampler.among(self._stream, items, key, may_skip)

    def buffer(
        self, name: str, shape: Shape, dtype: object, memory: str = "UB", at: int | None = None
    ) -> Tensor:
        """Scratch with no flags, undefined at first. Rows start on 32 B."""
        place, element = self._memory(memory), kernel_dtype(dtype)
        layout, nbytes, frame = padded(kernel_shape(shape), element, place)
        at = None if at is None else _count("at", at, 0)
        (buffer,) = self._allocator.allocate(str(name), place, nbytes, element, at=at)
        return Tensor(buffer, buffer.address, layout, Lease(frame) if frame else None)

    def peer_buffer(self, name: str, shape: Shape, dtype: object, at: int, peer: int = 0) -> Tensor:
        """Bytes from `at` in another core of this AI Core, for a copy to write.

        From a cube core that is the UB of its vector core `peer`; from a vector core, L1.
        """
        require_peer(self._meetings.blocks, self._stream.block, peer)
        place = Memory.UB if self.has_cube else Memory.L1
        layout, nbytes, frame = padded(kernel_shape(shape), kernel_dtype(dtype), place)
        buffer = self._stream.recorder.buffer(
            str(name), place, _count("at", at, 0), nbytes, None, int(peer)
        )
        return Tensor(buffer, buffer.address, layout, Lease(frame) if frame else None)

    def queue(
        self,
        name: str,
        shape: Shape,
        dtype: object,
        buffers: int = 2,
        *,
        memory: str = "UB",
        pipes: str | None = None,
        at: int | None = None,
    ) -> Queue:
        """`buffers` slots of a shape, passed between two pipes, as in `pipes="MTE2_MTE3"`.

        Outside UB, the pipes default to those that fill and drain the memory.
        """
        place, element, dims = self._memory(memory), kernel_dtype(dtype), kernel_shape(shape)
        if pipes is not None:
            src, dst = map(Pipe, member(HardEvent, pipes, "pair of pipes").split("_"))
        elif place in _QUEUE_PIPES:
            src, dst = _QUEUE_PIPES[place]
        else:
            fix = 'use in_queue or out_queue, or pass pipes="MTE2_MTE3"'
            raise fault(Kind.QUEUE, f"a queue in {place} needs its two pipes", fix, buffer=name)
        nbytes, slots = padded(dims, element, place).nbytes, _count("buffers", buffers, 1)
        at = None if at is None else _count("at", at, 0)
        storage = self._allocator.allocate(str(name), place, nbytes, element, slots, at)
        self._queues.append(
            Queue(self._stream, self._issuer, self._flags, storage, dims, element, (src, dst))
        )
        return self._queues[-1]

    def in_queue(self, name: str, shape: Shape, dtype: object, buffers: int = 2) -> Queue:
        """VECIN: MTE2 fills the slots, and V uses them."""
        return self.queue(name, shape, dtype, buffers, pipes="MTE2_V")

    def out_queue(self, name: str, shape: Shape, dtype: object, buffers: int = 2) -> Queue:
        """VECOUT: V fills the slots, and MTE3 stores them."""
        return self.queue(name, shape, dtype, buffers, pipes="V_MTE3")

    def reset(self) -> None:
        """Waits for all pipes, and gives up every buffer and queue, for a kernel's next phase."""
        for queue in self._queues:
            queue._finish()
        self._flags.release_queues(self._caller())
        self._queues, self._allocator = [], Allocator(self._stream.recorder)
        if self._stream.shadow:
            self._stream.shadow.forget_all()

    def _memory(self, name: str) -> Memory:
        memory = member(Memory, name, "memory")
        if memory is Memory.GM:
            fix = "pass a Workspace to the launch"
            raise fault(Kind.OPERAND, "a kernel cannot allocate global memory", fix)
        if not (self.has_vector if memory is Memory.UB else self.has_cube):
            fix = 'choose the cores with @kernel(kind="vector"), "cube" or "mix"'
            raise fault(Kind.UNSUPPORTED, f"a {self.kind} core has no {memory}", fix)
        return memory

    def copy(
        self,
        dst: Tensor,
        src: Tensor,
        *,
        pad: Any = None,
        atomic: str | None = None,
        l2: bool = True,
    ) -> None:
        """Copies between views of one shape and dtype; their memories choose the pipe.

        In UB the rest of each row's last block gets `pad`, or else undefined bytes. `atomic` is
        add, max or min. `l2=False` bypasses L2.
        """
        scalars = () if pad is None else scalar_for(dst, pad)
        options = pad is not None, atomic, l2
        self._issuer.issue(copies.copy, self._caller(), (dst, src), options, scalars)

    def mmad(
        self,
        c: Tensor,
        a: Tensor,
        b: Tensor,
        *,
        accumulate: bool = False,
        bias: Tensor | None = None,
        unit_flag: int = 0,
    ) -> None:
        """`c = a @ b`, or `c += a @ b`, from L0A and L0B into L0C. `bias` is a row in BT.

        A `unit_flag` of 3 hands the tile to `fixpipe` as it is made; 2 is for the calls before.
        """
        site, options = self._caller(), (bool(accumulate), _count("unit_flag", unit_flag, 0))
        if bias is None:
            self._issuer.issue(matrices.mmad, site, (c, a, b), options)
        else:
            self._issuer.issue(matrices.mmad_with_bias, site, (c, a, b, bias), options)

    def fixpipe(
        self,
        dst: Tensor,
        src: Tensor,
        *,
        relu: bool = False,
        atomic: str | None = None,
        l2: bool = True,
        scale: Any = None,
        offset: int = 0,
        unit_flag: int = 0,
    ) -> None:
        """Stores from L0C, rounding to the dtype of `dst`.

        `scale` is a number, to which an 8-bit result may add an `offset`; or a row of quantisation
        words in FB, one for each column. A `unit_flag` of 3 hands the tile back to `mmad`.
        """
        site, options = self._caller(), (relu, atomic, l2, _count("unit_flag", unit_flag, 0))
        word = as_quantisation(dst, scale, offset)
        if isinstance(scale, Tensor):
            self._issuer.issue(copies.fixpipe_by_column, site, (dst, src, scale), options)
        else:
            self._issuer.issue(copies.fixpipe, site, (dst, src), (*options, bool(word)), word)

    def get(self, tensor: Tensor, index: Index | tuple[Index, ...] = 0) -> Any:
        """One element of UB or GM, in the tensor's dtype; a placeholder in a timing-only run."""
        site = self._caller()
        number, address = self._scalar_access("get", tensor, index, site)
        if tensor.memory is Memory.GM:
            self._polls = self._polls + 1 if self._polled == (site, address) else 0
            self._polled = site, address
            if self._polls > MAX_POLLS:
                message = f"{self._stream.block} polls {tensor.name!r}, which nothing will change"
                fix = "wait for another core with sync_all or a cross-core flag"
                raise fault(Kind.DEADLOCK, message, fix, buffer=tensor.name)
        value = self._stream.read(number, site, address)
        self._reads.note(value)
        return value

    def peek(self, tensor: Tensor) -> Any:
        """A copy of a tensor in any memory, as a masked array: undefined elements are masked.

        It is for debugging, and no instruction: time, checks and the trace do not see it.
        """
        if not isinstance(tensor, Tensor):
            raise fault(Kind.OPERAND, f"peek takes a tensor, not a {type(tensor).__name__}")
        if tensor._buffer.peer is not None:
            message = f"{tensor.name!r} is in another core"
            raise fault(Kind.OPERAND, message, "peek at it there", buffer=tensor.name)
        addresses = matrices.element_addresses(self.soc, tensor)
        return self._stream.peek(tensor._buffer, addresses, tensor.dtype)

    def set(self, tensor: Tensor, index: Index | tuple[Index, ...], value: Any) -> None:
        """Writes one element. In GM it also flushes that element's whole cache line."""
        site = self._caller()
        number, address = self._scalar_access("set", tensor, index, site)
        self._stream.execute(number, site, address, (as_scalar(value, tensor.dtype),))

    def flush_cache(self, tensor: Tensor | None = None) -> None:
        """Drops the scalar unit's cached line where a view of GM starts, or else every line."""
        if not (tensor is None or (isinstance(tensor, Tensor) and tensor.memory is Memory.GM)):
            raise fault(Kind.OPERAND, f"flush_cache takes a view of GM, not {tensor}")
        number = self._stream.recorder.number(control.flush_cache, tensor is None)
        self._stream.append(number, self._caller(), 0 if tensor is None else tensor.address)

    def _scalar_access(
        self, opcode: str, tensor: Tensor, index: Index | tuple[Index, ...], site: int
    ) -> tuple[int, int]:
        element = tensor._element(index) if isinstance(tensor, Tensor) else tensor
        number, address = self._issuer.prepare(copies.scalar_access, (element,), (opcode,))
        self._flags.before_scalar_access(self._stream.recorder.instructions[number], site)
        return number, address

    def scalar_ops(self, count: int) -> None:
        """Charges the scalar unit for arithmetic, at a cycle each."""
        number = self._stream.recorder.number(control.scalar_ops, _count("count", count, 0))
        self._stream.append(number, self._caller())

    def set_flag(self, event: str, flag_id: int = 0) -> None:
        """Raises a flag, as in `"MTE2_V"`, once the first pipe's earlier work is complete."""
        self._flags.set(self._flags.own(event, flag_id), self._caller())

    def wait_flag(self, event: str, flag_id: int = 0) -> None:
        """Holds the second pipe until the flag is up, and lowers it."""
        self._flags.wait(self._flags.own(event, flag_id), self._caller())

    def barrier(self, pipe: str = "ALL") -> None:
        """Holds later work on a pipe, or on all, until its earlier work is complete."""
        is_implied = self._fusing and orders_vector(self.soc, self._stream.recorder.auto_sync)
        if not (is_implied and pipe == Pipe.V):
            self._flags.barrier(pipe, self._caller())

    def sync_all(self) -> None:
        """Holds every launched core until all have finished their earlier work."""
        site = self._caller()
        self._flags.barrier("ALL", site)
        self._meetings.set(self._stream, SYNC_ALL, None, Pipe.S, site)
        self._meetings.wait(self._stream, SYNC_ALL, site)

    def cross_core_set_flag(self, flag_id: int, pipe: str, mode: int = 2) -> None:
        """Reports to other cores once `pipe` has finished its earlier work.

        Mode 0 joins all cores of this kind, 1 the vector cores of one AI Core, and 2 a cube core
        with its vector cores. Receivers are told once every sender has reported. On the 950, mode 4
        joins a cube core with one of them; the cube adds 16 to the id for the second.
        """
        flag_id, source = self._meetings.check_id(flag_id, self.kind), self._flags.pipe(pipe)
        self._meetings.set(self._stream, flag_id, _count("mode", mode, 0), source, self._caller())

    def cross_core_wait_flag(self, flag_id: int) -> None:
        """Stops issue until this core has been told on this id. Queued work carries on."""
        self._meetings.wait(
            self._stream, self._meetings.check_id(flag_id, self.kind), self._caller()
        )

    def _finish(self) -> None:
        for queue in self._queues:
            queue._finish()
        self._flags.finish()


def _count(name: str, value: Any, least: int) -> int:
    try:
        if operator.index(value) >= least:
            return operator.index(value)
    except TypeError:
        pass
    raise fault(Kind.OPERAND, f"{name} must be a whole number of at least {least}, not {value!r}")
