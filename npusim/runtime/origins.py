"""Follows one element of a tensor back through a launch's instructions."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, overload

import numpy as np

from npusim.base.dtypes import Array, bits_of
from npusim.base.errors import InputError, suggest
from npusim.base.findings import Location
from npusim.base.tensors import TensorSpec
from npusim.base.text import counted
from npusim.isa.instruction import Instruction, Mode
from npusim.isa.views import Buffer, View, footprint
from npusim.program.dependence import Dependence
from npusim.program.parcels import peers_of
from npusim.program.program import Block
from npusim.runtime.executing import Execution
from npusim.soc import Memory
from npusim.trace import Trace
from npusim.trace.stores import cores_text, elements_text, location_of


@dataclass(frozen=True, eq=False)
class Step:
    """What one line did for an element: `count` instructions, or steps of a library function.

    `tensor` is the one in global memory that it loads or stores, if any, and `elements` has the
    flat indices in it that mattered. Unless it `is_exact`, values chose among its sources, and the
    origin goes on through all that they could have chosen.
    """

    name: str
    location: Location
    cores: tuple[str, ...]
    count: int
    tensor: str | None
    elements: Array
    is_exact: bool

    @property
    def core(self) -> str:
        """Of the latest instruction."""
        return self.cores[0]


@dataclass(frozen=True, eq=False, repr=False)
class Origin(Sequence[Step]):
    """The steps that produced an element, latest first.

    `inputs` has the flat indices of the elements that it comes from, as the launch found them.
    What passes through a scalar is not followed, so `scalar_reads` has the lines at which these
    cores read one.
    """

    element: str
    steps: tuple[Step, ...]
    inputs: dict[str, Array]
    scalar_reads: tuple[Location, ...]
    _shapes: Mapping[str, tuple[int, ...]]

    @overload
    def __getitem__(self, at: int) -> Step: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Step]: ...
    def __getitem__(self, at: int | slice) -> Step | Sequence[Step]:
        return self.steps[at]

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        inputs = [elements_text(name, self._shapes[name], at) for name, at in self.inputs.items()]
        lines, shown = [f"{self.element} comes from {'; '.join(inputs) or 'no input'}"], None
        for step in self.steps:
            place = step.location
            # Neighbours in one function share their callers, so only the first lists them.
            is_new, shown = place.callers != shown, place.callers
            lines += place.excerpt().split("\n")[: None if is_new else 1 + bool(place.source)]
        if places := ", ".join(dict.fromkeys(map(str, self.scalar_reads))):
            lines.append(f"  scalars are not followed, and these cores read some at {places}")
        return "\n".join(lines)


@dataclass
class _Tally:
    instruction: Instruction
    site: int
    cores: dict[str, None] = field(default_factory=dict)
    count: int = 0
    elements: list[Array] = field(default_factory=list)
    is_exact: bool = True


class Lineage:
    """What a trace lacks to tell origins. It holds no values, so it needs no second run."""

    def __init__(self, execution: Execution) -> None:
        program = execution.program
        self.instructions, self.numbers = program.instructions, program.instruction
        self.blocks, self.turns = program.blocks, program.turns
        self.tensors = {
            each.buffer: TensorSpec(each.spec.shape, each.spec.dtype) for each in execution.tensors
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Instructions are functions, so a pickled Run goes without."""
        return type(None), ()

    def __deepcopy__(self, _: object) -> "Lineage":
        return self

    def origin(self, trace: Trace, name: str, index: Any) -> Origin:
        buffers = {buffer.name: buffer for buffer in self.tensors}
        if not isinstance(name, str) or name not in buffers:
            raise InputError(f"the run has no tensor {name!r}; {suggest(name, buffers)}")
        spec = self.tensors[buffers[name]]
        flat = _flat_index(name, spec.shape, index)
        element = elements_text(name, spec.shape, np.array([flat]))
        walk = _Walk(self, trace)
        start, itemsize = flat * spec.dtype.itemsize, spec.dtype.itemsize
        walk.marks(buffers[name], start + itemsize)[start : start + itemsize] = 0xFF
        if not (steps := tuple(walk.steps())):
            raise InputError(f"no instruction of this run stored {element}")
        inputs = {
            buffer.name: found
            for buffer, spec in self.tensors.items()
            if len(found := np.unique(np.flatnonzero(walk.marks(buffer, 0)) // spec.dtype.itemsize))
        }
        shapes = {buffer.name: spec.shape for buffer, spec in self.tensors.items()}
        return Origin(element, steps, inputs, self._scalar_reads(trace, steps), shapes)

    def _scalar_reads(self, trace: Trace, steps: Sequence[Step]) -> tuple[Location, ...]:
        cores = {core for step in steps for core in step.cores}
        is_involved = np.array([str(block) in cores for block in self.blocks])
        is_read = np.array([each.name == "get" for each in self.instructions])
        sites = trace.columns.site[is_read[self.numbers] & is_involved[trace.columns.core]]
        return tuple(location_of(trace, site, "") for site in np.unique(sites).tolist())

    def rows_backwards(self) -> Iterator[tuple[Block, int, int]]:
        """Those that write memory, with their instructions, against the order of execution."""
        writes = np.array([bool(each.effect.results) for each in self.instructions], np.bool_)
        reached, stretches = [block.rows.start for block in self.blocks], []
        for position, stop in self.turns:
            stretches.append((self.blocks[position], reached[position], stop))
            reached[position] = stop
        for block, first, stop in reversed(stretches):
            rows = first + np.flatnonzero(writes[self.numbers[first:stop]])[::-1]
            for row, number in zip(rows.tolist(), self.numbers[rows].tolist(), strict=True):
                yield block, row, number


def _flat_index(name: str, shape: tuple[int, ...], index: Any) -> int:
    is_flat = not isinstance(index, tuple | list) and np.ndim(index) != 1
    lengths = (int(np.prod(shape)),) if is_flat else shape
    try:
        parts = [operator.index(each) for each in ([index] if is_flat else index)]
    except TypeError:
        message = f"an index is a whole number, or a tuple with one for each axis, not {index!r}"
        raise InputError(message) from None
    if len(parts) != len(lengths):
        raise InputError(f"the index {index!r} does not fit {name}, which has the shape {shape}")
    flat = 0
    for part, length in zip(parts, lengths, strict=True):
        if not -length <= part < length:
            raise InputError(f"the index {index!r} is outside {name}, which has the shape {shape}")
        flat = flat * length + part % length
    return flat


class _Walk:
    """Marks the bytes whose makers are still to be found, in each core and each tensor."""

    def __init__(self, lineage: Lineage, trace: Trace) -> None:
        self._lineage, self._trace = lineage, trace
        self._marks: dict[Block | Buffer, Array] = {}
        self._blocks: dict[Block, int] = defaultdict(int)  # Those of 32 B that may have marks.
        self._dependence, self._paths = cache(Dependence), trace.header.call_paths
        self._tallies: dict[object, _Tally] = {}

    def marks(self, owner: Block | Buffer, nbytes: int) -> Array:
        """At least so many. An Ascend C kernel may reach past the end of a tensor."""
        old = self._marks.get(owner, np.zeros(0, np.uint8))
        if len(old) >= nbytes:
            return old
        room_bytes = owner.nbytes if isinstance(owner, Buffer) else 2 * nbytes
        self._marks[owner] = np.zeros(max(nbytes, room_bytes), np.uint8)
        self._marks[owner][: len(old)] = old
        return self._marks[owner]

    def steps(self) -> Iterator[Step]:
        instructions = self._lineage.instructions
        for block, row, number in self._lineage.rows_backwards():
            each = instructions[number]
            if each.gm and each.gm.mode is not Mode.READ:
                may_matter = each.gm.buffer in self._marks
            else:
                may_matter = bool(each.peer or self._blocks[block] & each.written_blocks)
            if may_matter:
                self._undo(each, block, row)
        return map(self._step, self._tallies.values())

    def _of(self, view: View, block: Block, address: int) -> Array:
        buffer = view._buffer
        owner: Block | Buffer = self._holder(buffer, block)
        start = buffer.memory_offset + view.address
        if buffer.memory is Memory.GM:
            owner, start = buffer, address - buffer.address
        memory = self.marks(owner, start + footprint(view).span_bytes)
        return np.ndarray(view.shape, bits_of(view.dtype), memory, start, view.strides)

    def _holder(self, buffer: Buffer, block: Block) -> Block:
        return block if buffer.peer is None else peers_of(self._lineage.blocks, block)[buffer.peer]

    def _undo(self, instruction: Instruction, block: Block, row: int) -> None:
        """Moves the marks from an instruction's results to its sources."""
        effect, gm = instruction.effect, instruction.gm
        address = self._trace.columns.address.item(row)
        wanted = [self._of(view, block, address) != 0 for view in effect.results]
        if not instruction.peer:
            self._blocks[block] &= ~instruction.filled_blocks
        if not any(each.any() for each in wanted):
            return
        masks, is_exact = self._dependence(instruction).sources_of(wanted)
        if not (gm and gm.mode is Mode.ATOMIC):
            for view in effect.results:
                self._of(view, block, address).fill(0)
        for view, mask in zip(effect.sources, masks, strict=True):
            marks = self._of(view, block, address)
            marks[mask] = ~marks.dtype.type(0)
        self._blocks[block] |= instruction.read_blocks

        site = self._trace.columns.site.item(row)
        key = self._paths[site], _name(instruction), gm and (gm.buffer, gm.mode)
        tally = self._tallies.setdefault(key, _Tally(instruction, site))
        tally.cores[str(block)] = None
        tally.count += 1
        tally.is_exact &= is_exact
        if gm and (spec := self._lineage.tensors.get(gm.buffer)):
            for view, mask in zip(effect.operands, (*wanted, *masks), strict=True):
                if view._buffer is gm.buffer:
                    starts = np.argwhere(mask) @ np.array(view.strides, np.int64)
                    within = np.arange(0, view.dtype.itemsize, spec.dtype.itemsize)
                    starts = np.add.outer(starts + address - gm.buffer.address, within)
                    tally.elements.append(starts.ravel() // spec.dtype.itemsize)

    def _step(self, tally: _Tally) -> Step:
        name, gm, cores = _name(tally.instruction), tally.instruction.gm, tuple(tally.cores)
        elements = np.unique(np.concatenate([np.zeros(0, np.int64), *tally.elements]))
        label = f"{name} on {cores_text(cores)}"
        if tally.count > 1:
            label += f", {counted(tally.count, 'instruction')}"
        if gm and len(elements):
            verb = {Mode.READ: "loads", Mode.WRITE: "stores", Mode.ATOMIC: "updates"}[gm.mode]
            shape = self._lineage.tensors[gm.buffer].shape
            label += f": {verb} {elements_text(gm.buffer.name, shape, elements)}"
        if not tally.is_exact:
            label += "; values choose among what follows"
        place = location_of(self._trace, tally.site, label)
        tensor = gm.buffer.name if gm else None
        return Step(name, place, cores, tally.count, tensor, elements, tally.is_exact)


def _name(instruction: Instruction) -> str:
    return instruction.stand_in or instruction.name
