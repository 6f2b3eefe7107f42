"""Queues: slots that pass from one pipe to another. Every call lowers to flags."""

from collections import deque

from npusim.base.dtypes import DType
from npusim.base.errors import KernelError, fault
from npusim.base.findings import Finding, Kind
from npusim.isa.views import Buffer
from npusim.lang.allocator import Padded, padded
from npusim.lang.issuing import Builder, Issuer
from npusim.lang.lowering import copies
from npusim.lang.scalars import as_scalar
from npusim.lang.tensor import Lease, Shape, Tensor, kernel_shape
from npusim.program.flags import Flags
from npusim.program.stream import Stream
from npusim.soc import Pipe


class Queue:
    """Slots that a producing pipe fills and a consuming pipe uses, taken in turn.

    No call holds up the scalar unit.
    """

    def __init__(
        self,
        stream: Stream,
        issuer: Issuer,
        flags: Flags,
        slots: list[Buffer],
        shape: tuple[int, ...],
        dtype: DType,
        pipes: tuple[Pipe, Pipe],
    ) -> None:
        self._stream = stream
        self._issuer = issuer
        self._flags = flags
        self._caller = stream.recorder.caller
        self._slots = slots
        self._name = slots[0].name
        self._shape = shape
        self._dtype = dtype
        self._pipes = pipes
        self._build_store: Builder = copies.fixpipe if pipes[1] is Pipe.FIX else copies.copy
        self._ready = [flags.take(pipes[0], pipes[1], self._name) for _ in slots]
        self._free = [flags.take(pipes[1], pipes[0], self._name) for _ in slots]
        self._leases: list[Lease | None] = [None] * len(slots)
        self._next = 0
        self._finished = False
        self._waiting: deque[Tensor] = deque()
        self._layouts: dict[tuple[int, ...], Padded] = {}

    def alloc(self, shape: Shape | None = None) -> Tensor:
        """The next free slot, whole or as a shape that fits in it."""
        return self._alloc(self._shape if shape is None else shape, self._caller())

    def enque(self, tensor: Tensor) -> None:
        """Hands a slot on, once the producer's work so far is complete."""
        self._enque(tensor, self._caller())

    def deque(self) -> Tensor:
        """The oldest slot handed on. The consumer waits for it."""
        return self._deque(self._caller())

    def free(self, tensor: Tensor) -> None:
        """Gives a slot back, once the consumer's work so far is complete."""
        self._release(tensor, self._caller())

    def load(self, src: Tensor, *, pad: object = None, l2: bool = True) -> Tensor:
        """`alloc`, copy in, `enque` and `deque`."""
        site = self._caller()
        if not isinstance(src, Tensor):
            raise fault(Kind.OPERAND, f"load takes a tensor, not a {type(src).__name__}")
        slot = self._alloc(src._layout.shape, site)
        scalars = () if pad is None else (as_scalar(pad, self._dtype),)
        self._issuer.issue(copies.copy, site, (slot, src), (pad is not None, None, l2), scalars)
        return self._pass_on(slot, slot._lease, site)

    def store(
        self, dst: Tensor, tensor: Tensor, *, atomic: str | None = None, l2: bool = True
    ) -> None:
        """`enque`, `deque`, copy out and `free`. From L0C the copy is a `fixpipe`."""
        site = self._caller()
        tensor = self._pass_on(tensor, self._lease(tensor), site)
        self._issuer.issue(self._build_store, site, (dst, tensor), (False, atomic, l2))
        self._release(tensor, site)

    def _alloc(self, shape: Shape, site: int) -> Tensor:
        room = self._layouts.get(shape) if type(shape) is tuple else None
        if room is None:
            room = self._layout(kernel_shape(shape))
        if self._finished:
            raise self._misuse(f"queue {self._name!r} is used after core.reset", "make a new one")
        index = self._next
        while self._leases[index]:
            index = (index + 1) % len(self._slots)
            if index == self._next:
                message = f"all {len(self._slots)} slots of queue {self._name!r} are in use"
                fix = "free each slot after its last use, or give the queue more buffers"
                raise self._misuse(f"no free slot: {message}, so alloc would spin for ever", fix)
        self._next = (index + 1) % len(self._slots)
        # A slot's own flags cannot be misused, so this and `_release` skip the checks of Flags.
        stream, slot, flag = self._stream, self._slots[index], self._free[index]
        if flag.sets:
            stream.append(flag.wait_number, site, flag.sets.pop()[0])
        if stream.shadow:
            stream.take_slot(slot, site)
        lease = self._leases[index] = Lease(room.frame, index, stream.rows)
        return Tensor(slot, slot.address, room.layout, lease)

    def _layout(self, shape: tuple[int, ...]) -> Padded:
        slot = self._slots[0]
        room = padded(shape, self._dtype, slot.memory)
        if room.nbytes > slot.nbytes:
            raise fault(
                Kind.OVERFLOW,
                f"{self._dtype}{list(shape)} takes {room.nbytes:,} B with its padding, but a slot "
                f"of queue {self._name!r} holds {slot.nbytes:,} B",
                "take a smaller tile, or give the queue this shape as its slot",
                buffer=self._name,
            )
        self._layouts[shape] = room
        return room

    def _lease(self, tensor: Tensor) -> Lease:
        lease = tensor._lease if type(tensor) is Tensor else None
        if lease is None or tensor._buffer not in self._slots:
            raise self._misuse(f"{tensor} is not a slot of queue {self._name!r}")
        if lease.freed_at is not None:
            raise self._issuer.used_after_free(tensor, lease.freed_at)
        if self._ready[lease.slot].sets:
            raise self._misuse(
                f"this slot of {self._name!r} is still in the queue", "deque it first"
            )
        return lease

    def _pass_on(self, tensor: Tensor, lease: Lease | None, site: int) -> Tensor:
        """`enque` and `deque`, in one step unless an older slot is waiting."""
        if self._waiting or not lease:
            self._enque(tensor, site)
            return self._deque(site)
        flag = self._ready[lease.slot]
        self._stream.append_pair(flag.set_number, flag.wait_number, site)
        return tensor

    def _enque(self, tensor: Tensor, site: int) -> None:
        self._flags.set(self._ready[self._lease(tensor).slot], site)
        self._waiting.append(tensor)

    def _deque(self, site: int) -> Tensor:
        if not self._waiting:
            message = f"nothing to dequeue: queue {self._name!r} is empty"
            raise self._misuse(message, "enque a slot first; `load` has dequeued its own already")
        tensor = self._waiting.popleft()
        assert tensor._lease
        self._flags.wait(self._ready[tensor._lease.slot], site)
        return tensor

    def _release(self, tensor: Tensor, site: int) -> None:
        lease, stream = self._lease(tensor), self._stream
        lease.freed_at = site
        self._leases[lease.slot] = None
        flag = self._free[lease.slot]
        flag.sets.append((row := stream.append(flag.set_number, site), site))
        stream.leases.fromlist([stream.recorder.buffers[tensor._buffer], lease.first_row, row])

    def _finish(self) -> None:
        """Slots that were never freed count as in use to the end."""
        stream, self._finished = self._stream, True
        for lease in filter(None, self._leases):
            number = stream.recorder.buffers[self._slots[lease.slot]]
            if lease.first_row < stream.rows:
                stream.leases.extend((number, lease.first_row, stream.rows - 1))
            if sets := self._ready[lease.slot].sets:
                place = stream.recorder.sites[sets[0][1]].located("enqueued here")
                message = (
                    f"a slot of queue {self._name!r} is never dequeued, so its flag stays raised"
                )
                fix = "deque once for every enque"
                stream.report(Finding(Kind.QUEUE, message, (place,), fix, buffer=self._name))

    def _misuse(self, message: str, fix: str = "") -> KernelError:
        return fault(Kind.QUEUE, message, fix, buffer=self._name, pipes=self._pipes)
