"""Follows undefined bytes through a core, and reports those that reach an output."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.findings import Finding, Kind, element_range
from npusim.isa.fractals import L0_MEMORIES
from npusim.isa.instruction import Instruction, Mode
from npusim.isa.views import Buffer, View, footprint
from npusim.program.global_memory import GlobalTensor, Origin, Spill
from npusim.program.recorder import Recorder
from npusim.program.stream import ADVICE
from npusim.soc import BLOCK_BYTES, Memory


class Shadow:
    """Mostly whole blocks are defined or not, and two sets of blocks say all there is to say.

    Blocks outside `_suspect` are defined. Those inside are wholly undefined, unless they are also
    in `_detailed`: then `_bytes` tells, bit for bit. All of `_untouched` is suspect.
    The hot paths take blocks out of a set with `^`, since `& ~` costs three times as much.
    """

    _minds_padding = True  # Whether what an instruction leaves undefined counts.

    def __init__(self, nbytes: int, core: str) -> None:
        self._core = core
        self._bytes = np.empty(nbytes, np.uint8)
        self.forget_all()

    def forget_all(self) -> None:
        self._suspect = self._untouched = (1 << self._bytes.size // BLOCK_BYTES) - 1
        self._detailed = 0
        self._origins: dict[Buffer, Origin] = {}

    def follow(
        self,
        instruction: Instruction,
        site: int,
        tensor: GlobalTensor | None,
        offset: int,
        values: Sequence[Array],
    ) -> None:
        """Call it before the instruction computes, with the arrays that it will compute on."""
        suspect = self._suspect & instruction.touched_blocks
        pads = self._minds_padding and instruction.effect.leaves_undefined
        clean = not (pads or suspect & instruction.inspected_blocks)
        if clean and tensor and tensor.may_be_undefined:
            assert instruction.gm
            if instruction.gm.mode is Mode.WRITE:
                tensor.define(offset, instruction.gm.footprint)
            else:
                position = -1 if instruction.gm.mode is Mode.READ else 0
                clean = not self._of(instruction.operands[position], tensor, offset).any()
        if not clean:
            self._follow_exactly(instruction, site, tensor, offset, values)
        elif suspect:  # It fills all of these.
            self._suspect ^= suspect
            self._detailed ^= self._detailed & suspect
        if suspect and (written := self._untouched & instruction.written_blocks):
            self._untouched ^= written

    def origin_of(
        self, instruction: Instruction, site: int, tensor: GlobalTensor | None, offset: int
    ) -> Origin | None:
        """Why the one element that a scalar read takes is undefined, if it is."""
        if not (tensor.may_be_undefined if tensor else self._suspect & instruction.read_blocks):
            return None
        self._detail(instruction.read_blocks)
        (element,) = instruction.operands
        undefined = self._of(element, tensor, offset).any()
        return self._origin(element, site, tensor, offset) if undefined else None

    def undefined_bits(self, view: View, blocks: int) -> Array:
        """Of a view in the core, which touches those blocks."""
        self._detail(blocks)
        return self._of(view, None, 0)

    def _follow_exactly(
        self,
        instruction: Instruction,
        site: int,
        tensor: GlobalTensor | None,
        offset: int,
        values: Sequence[Array],
    ) -> None:
        self._detail(instruction.touched_blocks)
        effect, operands = instruction.effect, instruction.operands
        shadows, count = [self._of(view, tensor, offset) for view in operands], len(effect.results)
        is_atomic = bool(instruction.gm and instruction.gm.mode is Mode.ATOMIC)
        inputs = (*range(count, len(operands)), *range(is_atomic))
        cause = next((at for at in inputs if shadows[at].any()), None)
        if cause is None and not (self._minds_padding and effect.leaves_undefined):
            # Often only the padding beside the operands was undefined.
            for result in shadows[:count]:
                result.fill(0)
            self._suspect &= ~instruction.filled_blocks
            return
        effect.spread(shadows, values)
        spoilt = [view for view, own in zip(effect.results, shadows, strict=False) if own.any()]
        if not spoilt:
            self._suspect &= ~instruction.filled_blocks
            return
        if cause is None:
            what = "fractal" if spoilt[0].memory in L0_MEMORIES else "block"
            rest = f"the rest of a {what} of {spoilt[0].name!r}"
            origin = Origin(site, f"this {instruction.name} leaves {rest} undefined")
        else:
            origin = self._origin(operands[cause], site, tensor, offset)
        if tensor and instruction.gm and spoilt[0].memory is Memory.GM:
            tensor.spills.add(Spill(site, self._core, offset, instruction.gm.footprint, origin))
        else:
            self._suspect |= instruction.written_blocks
            self._origins.update((view._buffer, origin) for view in spoilt)

    def _origin(self, view: View, site: int, tensor: GlobalTensor | None, offset: int) -> Origin:
        fresh = Origin(site, f"this reads bytes of {view.name!r} that nothing wrote")
        if tensor and view.memory is Memory.GM:
            first = offset + self._first_undefined(view, tensor, offset)
            return tensor.spills.origin_at(first) or fresh
        first_block = (view._buffer.memory_offset + view.address) // BLOCK_BYTES
        spanned = (2 << footprint(view).span_bytes // BLOCK_BYTES) - 1
        if not self._untouched >> first_block & spanned:
            return self._origins.get(view._buffer, fresh)
        address = view._buffer.memory_offset + view.address + self._first_undefined(view, None, 0)
        if self._untouched >> address // BLOCK_BYTES & 1:
            return fresh
        return self._origins.get(view._buffer, fresh)

    def _first_undefined(self, view: View, tensor: GlobalTensor | None, offset: int) -> int:
        """The element that tells the story, in bytes from the view's start."""
        index = np.unravel_index(self._of(view, tensor, offset).argmax(), view.shape)
        return int(np.dot(index, view.strides))

    def _detail(self, blocks: int) -> None:
        if not (missing := blocks ^ blocks & self._detailed):
            return
        self._detailed |= missing
        for byte, chosen in ((0xFF, missing & self._suspect), (0, missing & ~self._suspect)):
            if chosen:
                first = (chosen & -chosen).bit_length() - 1
                count = chosen.bit_length() - first
                packed = np.frombuffer(
                    (chosen >> first).to_bytes(count // 8 + 1, "little"), np.uint8
                )
                mask = np.unpackbits(packed, count=count, bitorder="little").view(np.bool_)
                self._bytes.reshape(-1, BLOCK_BYTES)[first : first + count][mask] = byte

    def _of(self, view: View, tensor: GlobalTensor | None, offset: int) -> Array:
        buffer, layout = view._buffer, view._layout
        if tensor and buffer is tensor.buffer:
            memory = tensor.shadow()
        else:
            memory, offset = self._bytes, buffer.memory_offset + view._address
        return np.ndarray(layout.shape, bits_of(layout.dtype), memory, offset, layout.strides)


def undefined_results(tensor: GlobalTensor, recorder: Recorder) -> Iterator[Finding]:
    """What is still undefined in a result when the launch ends."""
    if tensor.is_scratch or not (tensor.known and tensor.may_be_undefined) or tensor.is_covered():
        return
    left, name = tensor.shadow(), tensor.buffer.name
    if not left.any():
        return
    yield from spilt(tensor, recorder, "undefined bytes", ADVICE)
    unwritten = left.view(bits_of(tensor.spec.dtype)) != 0
    if count := np.count_nonzero(unwritten):
        first, last = int(unwritten.argmax()), len(unwritten) - 1 - int(unwritten[::-1].argmax())
        yield Finding(
            Kind.UNWRITTEN,
            f"nothing wrote {count:,} of the {len(unwritten):,} elements of the output {name!r}, "
            f"within {element_range(first, last)}",
            fix="check the last tile and the last core: the cores' shares must cover the output",
            buffer=name,
            elements=(first, last),
        )


def spilt(tensor: GlobalTensor, recorder: Recorder, what: str, fix: str) -> Iterator[Finding]:
    """A finding for each store whose marks are still in the tensor. It wipes those marks."""
    name, itemsize = tensor.buffer.name, tensor.spec.dtype.itemsize
    for spill in reversed(tensor.spills.in_order):
        stored = tensor.shadow_of(spill.offset, spill.footprint)
        if len(places := np.argwhere(stored)):
            first, last = ((spill.offset + places[[0, -1]] @ stored.strides) // itemsize).tolist()
            stored.fill(0)
            yield Finding(
                Kind.UNDEFINED,
                f"{what} reach {name!r}, {element_range(first, last)}",
                (
                    recorder.sites[spill.site].located(f"{spill.core} stores them"),
                    recorder.sites[spill.origin.site].located(spill.origin.story),
                ),
                fix,
                buffer=name,
                elements=(first, last),
                cores=(spill.core,),
            )
