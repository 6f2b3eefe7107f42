"""Warns of bytes that a queue's slot kept from its last use, and that reach a result.

They spread just as undefined bytes do, so a second shadow follows them.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from npusim.base.dtypes import Array
from npusim.base.errors import KernelError
from npusim.base.findings import Finding
from npusim.base.tensors import TensorSpec
from npusim.check.undefined import Shadow, spilt
from npusim.isa.instruction import Instruction
from npusim.isa.views import Buffer, ceil_div
from npusim.program.global_memory import GlobalTensor, Origin
from npusim.program.recorder import Recorder
from npusim.soc import BLOCK_BYTES

_FIX = "write all that you store after each alloc, or store only the part that you wrote"


class Twins(dict[GlobalTensor, GlobalTensor]):
    """For each tensor of a launch, one without values whose shadow marks its stale bytes."""

    def __missing__(self, tensor: GlobalTensor) -> GlobalTensor:
        dtype = tensor.spec.dtype
        spec = TensorSpec(ceil_div(len(tensor.data()), dtype.itemsize), dtype)
        return self.setdefault(tensor, GlobalTensor(tensor.buffer, spec, tracks_undefined=True))


class _StaleShadow(Shadow):
    _minds_padding = False

    def forget_all(self) -> None:
        super().forget_all()
        self._suspect = self._untouched = 0

    def spoil(self, slot: Buffer, blocks: int, origin: Origin) -> None:
        self._suspect |= blocks
        self._detailed ^= self._detailed & blocks
        self._origins[slot] = origin


class Watcher(Shadow):
    """Follows a core's undefined bytes, and its stale ones."""

    def __init__(self, twins: Twins, nbytes: int, core: str) -> None:
        self._twins, self._stale = twins, _StaleShadow(nbytes, core)
        super().__init__(nbytes, core)

    def forget_all(self) -> None:
        super().forget_all()
        self._stale.forget_all()

    def reuse(self, slot: Buffer, site: int) -> None:
        blocks, origin = _reused(slot, site)
        self._stale.spoil(slot, blocks ^ blocks & self._untouched, origin)

    def follow(
        self,
        instruction: Instruction,
        site: int,
        tensor: GlobalTensor | None,
        offset: int,
        values: Sequence[Array],
    ) -> None:
        # Most instructions meet nothing suspect, and then leave a shadow as it is.
        touched = instruction.touched_blocks
        if tensor or self._suspect & touched or instruction.effect.leaves_undefined:
            super().follow(instruction, site, tensor, offset, values)
        if not (tensor or self._stale._suspect & touched):
            return
        try:
            self._stale.follow(instruction, site, tensor and self._twins[tensor], offset, values)
        except KernelError:  # A gather by stale offsets is legal, but its trail is lost.
            self._stale.forget_all()


@lru_cache(maxsize=256)
def _reused(slot: Buffer, site: int) -> tuple[int, Origin]:
    first = (slot.memory_offset + slot.address) // BLOCK_BYTES
    blocks = (1 << ceil_div(slot.nbytes, BLOCK_BYTES)) - 1 << first
    return blocks, Origin(site, f"this slot of {slot.name!r} still holds what its last use left")


def stale_results(twins: Twins, recorder: Recorder) -> Iterator[Finding]:
    for tensor, twin in twins.items():
        if twin.spills.in_order and tensor.known and tensor.may_be_result:
            marks, nbytes = twin.shadow(), tensor.spec.nbytes
            # Bytes past the end, and undefined ones, have findings of their own.
            marks[nbytes:] = 0
            if tensor.may_be_undefined:
                marks[:nbytes][tensor.shadow()[:nbytes] != 0] = 0
            yield from spilt(twin, recorder, "stale bytes of a queue's slot", _FIX)
