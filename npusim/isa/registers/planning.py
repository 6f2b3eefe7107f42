"""Sorts a function's steps into batches that NumPy can run at once, and checks what it can.

A batch has the steps of one form that depend on equally many others. So the turns of a loop run
together where they are independent, and one by one where they are not.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from npusim.base.dtypes import Array
from npusim.base.errors import KernelError
from npusim.base.findings import Finding, Kind, Location
from npusim.isa.opcodes import REGISTER_OPCODES
from npusim.isa.registers.moving import Appending, Barrier, Moving
from npusim.isa.registers.rearranging import pattern
from npusim.isa.registers.steps import (
    FIRST_VALUE,
    MASK,
    REGISTER_BYTES,
    Compute,
    Form,
    Register,
    RegisterOpcode,
    Spread,
    Step,
    Unit,
)
from npusim.isa.views import Buffer, round_up
from npusim.soc import Memory, Soc


class Setting(NamedTuple):
    """What a front end knows: the buffer at an address in UB, and the line of a site."""

    soc: Soc
    buffer_at: Callable[[int], Buffer]
    locate: Callable[[int, str], Location]

    def fault(self, step: Step, kind: Kind, message: str, fix: str) -> KernelError:
        place, name = self.locate(step.site, ""), self.buffer_at(step.address).name
        return KernelError(Finding(kind, message, (place,), fix, buffer=name))

    def require_in_ub(self, step: Step, first: int, stop: int) -> None:
        nbytes = self.soc.memories[Memory.UB].bytes
        if first < 0 or stop > nbytes:
            message = f"this touches bytes {first:,} to {stop - 1:,} of UB, which has {nbytes:,} B"
            raise self.fault(
                step, Kind.RANGE, message, "check the address, the mask and any indices"
            )


class Moved(NamedTuple):
    """The bytes that a load or a store moves, where no data steers it.

    They lie in the first `extent` 256ths of its registers.
    """

    offsets: Array | slice
    places: Array | slice
    span_bytes: int
    extent: int

    def at(self, address: int) -> Array | slice:
        if isinstance(self.offsets, slice):
            return slice(address, address + self.span_bytes)
        return self.offsets + address


class Column(NamedTuple):
    """One operand of a batch. `values` has a row for each step, with two numbers for a pair."""

    kind: Register
    values: Array
    key: bytes

    @classmethod
    def of(cls, kind: Register, firsts: Sequence[int]) -> "Column":
        values = np.add.outer(firsts, range(kind.parts))
        return cls(kind, values, values.tobytes() + bytes(kind.parts))


@dataclass
class Batch:
    """A load or a store has `moved`, unless data steers it. A mask of a count is made once."""

    form: Form
    moved: Moved | None
    steps: list[Step] = field(default_factory=list)
    constants: Sequence[Array] = ()

    @cached_property
    def opcode(self) -> RegisterOpcode:
        return REGISTER_OPCODES[self.form.opcode]

    @cached_property
    def sources(self) -> list[Column]:
        values = zip(*(step.sources for step in self.steps), strict=True)
        return list(map(Column.of, self.form.sources, values))

    @cached_property
    def results(self) -> list[Column]:
        starts = accumulate((kind.parts for kind in self.form.results), initial=0)
        values = ([step.result + start for step in self.steps] for start in starts)
        return list(map(Column.of, self.form.results, values))

    @cached_property
    def fields(self) -> dict[str, Array]:
        names = "address", "count", "scalar"
        return {name: np.array([getattr(step, name) for step in self.steps]) for name in names}


def _routes_by_data(form: Form) -> bool:
    """Whether it computes a mask, or takes a register that says where lanes go."""
    makes_mask = MASK in form.results and form.opcode != "mask"
    return makes_mask or getattr(REGISTER_OPCODES[form.opcode], "controls", 0) > 0


class Plan:
    """`read` and `written` mark bytes of UB by buffer, leaving out what data steers."""

    def __init__(self, setting: Setting, steps: Sequence[Step]) -> None:
        self.setting, self.steps = setting, steps
        self.meanings: dict[Form, tuple[Compute, Spread]] = {}
        forms = {step.form: step for step in steps}
        for form, step in forms.items():
            self._prepare(form, step)
        self._opcodes = [REGISTER_OPCODES[step.form.opcode] for step in steps]
        self.values = max(
            (step.result + sum(each.parts for each in step.form.results) for step in steps[-1:]),
            default=FIRST_VALUE,
        )
        self.reads_unwritten = any(value < FIRST_VALUE for step in steps for value in step.sources)
        self._masks = self._fixed_masks()
        self._moves: dict[Hashable, Moved] = {}
        self.moves = moves = self._moves_that_matter()
        for step, opcode, moved in zip(steps, self._opcodes, moves, strict=True):
            if isinstance(opcode, Moving) and (moved is None or moved.span_bytes):
                self._check_address(step, opcode, moved)
        self.is_steered = any(
            isinstance(opcode, Moving) and moved is None
            for opcode, moved in zip(self._opcodes, moves, strict=True)
        )
        self.has_fixed_routes = not (self.is_steered or any(map(_routes_by_data, forms)))
        memory = _Memory(setting)
        self.batches = self._batched(moves, memory)
        self.read, self.written = memory.read, memory.written

    def _prepare(self, form: Form, step: Step) -> None:
        soc, opcode = self.setting.soc, REGISTER_OPCODES[form.opcode]
        try:
            opcode.require(soc, form)
        except KernelError as error:
            located = replace(error.findings[0], locations=(self.setting.locate(step.site, ""),))
            raise KernelError(located) from None
        if opcode.unit is Unit.COMPUTE and form.results:
            self.meanings[form] = opcode.compute(soc, form), opcode.spread(soc, form)

    def _fixed_masks(self) -> dict[int, tuple[Form, int]]:
        """The values that are masks which no data decides, each with its form and its count."""
        return {
            step.result: (step.form, min(step.count, REGISTER_BYTES // step.form.number("size")))
            for step in self.steps
            if step.form.opcode == "mask"
        }

    def _moves_that_matter(self) -> list[Moved | None]:
        """A load often runs past the data's end, so it moves only what later steps look at."""
        of_value, moves = [0] * self.values, []
        for step, opcode in zip(self.steps[::-1], self._opcodes[::-1], strict=True):
            form = step.form
            wanted = max(of_value[step.result : step.result + _parts(form)], default=0)
            fixed = self._masks.get(step.sources[-1]) if MASK in form.sources[-1:] else None
            moves.append(moved := self._moved(step, opcode, fixed, wanted))
            if not step.sources:
                continue
            if moved and opcode.unit is Unit.STORE:
                needed = moved.extent
            else:
                enabled = fixed[1] * fixed[0].number("size") if fixed else REGISTER_BYTES
                lane_bytes = _widest_lane_bytes(form)
                needed = round_up(opcode.needed(wanted, enabled), lane_bytes)
            for source in step.sources:
                of_value[source] = max(of_value[source], needed)
        return moves[::-1]

    def _moved(
        self, step: Step, opcode: RegisterOpcode, mask: tuple[Form, int] | None, wanted: int
    ) -> Moved | None:
        if not isinstance(opcode, Moving) or opcode.is_indexed:
            return None
        if mask is None and MASK in step.form.sources[-1:]:
            return None
        key = step.form, step.count, mask, wanted
        return self._moves.get(key) or self._moves.setdefault(
            key, _moved(opcode, step, mask, wanted)
        )

    def _check_address(self, step: Step, opcode: Moving, moved: Moved | None) -> None:
        if moved:
            self.setting.require_in_ub(step, step.address, step.address + moved.span_bytes)
        if skew := step.address % (align_bytes := opcode.align_bytes(step.form)):
            buffer = self.setting.buffer_at(step.address)
            raise self.setting.fault(
                step,
                Kind.ALIGNMENT,
                f"this starts at byte offset {step.address - buffer.address} of {buffer.name!r}, "
                f"{skew} B past a multiple of {align_bytes}",
                f"align it, or use {'StoreUnAlign' if opcode.stores else 'LoadUnAlign'}",
            )

    def _batched(self, moves: Sequence[Moved | None], memory: "_Memory") -> list[Batch]:
        depths = [0] * self.values
        batches: dict[tuple[int, Form, int, int], Batch] = {}
        floor = deepest_access = appended = 0
        for step, opcode, moved in zip(self.steps, self._opcodes, moves, strict=True):
            form = step.form
            if isinstance(opcode, Barrier):
                # An index can lead out of its buffer, and then only this keeps the order.
                floor = deepest_access * self.is_steered
                continue
            depth = 1 + max(map(depths.__getitem__, step.sources), default=0)
            if isinstance(opcode, Appending) or form.opcode == "clear_appended":
                depth = appended = max(depth, appended + 1, floor + 1)
            if isinstance(opcode, Moving):
                depth = max(depth, floor + 1)
                if moved is None:
                    depth = memory.steered(step, opcode, depth)
                elif moved.span_bytes:
                    access = memory.store if opcode.stores else memory.load
                    depth = access(step, moved, depth)
                deepest_access = max(deepest_access, depth)
            for value in range(step.result, step.result + _parts(form)):
                depths[value] = depth
            key = depth, form, id(moved), step.count * isinstance(opcode, Moving)
            (batches.get(key) or batches.setdefault(key, Batch(form, moved))).steps.append(step)
        return [batches[key] for key in sorted(batches, key=lambda key: key[0])]


def _parts(form: Form) -> int:
    return sum(each.parts for each in form.results)


@cache
def _widest_lane_bytes(form: Form) -> int:
    return REGISTER_BYTES // min(each.lanes for each in (*form.results, *form.sources))


@cache
def _most_span_bytes(opcode: Moving, form: Form, count: int) -> int:
    every_lane = np.ones((1, REGISTER_BYTES), np.bool_)
    return int(opcode.reach(form, count, every_lane).offsets.max()) + 1


def _moved(opcode: Moving, step: Step, mask: tuple[Form, int] | None, wanted: int) -> Moved:
    controls = pattern(mask[0], np.array([[mask[1]]])) if mask else []
    offsets, places, enabled = opcode.reach(step.form, step.count, *controls)
    enabled, parts = enabled.ravel(), opcode.data(step.form)[0].parts
    if not opcode.stores:
        enabled = enabled & (places % (parts * REGISTER_BYTES) < wanted * parts)
    offsets, places = offsets[enabled], places[enabled]
    span_bytes = int(offsets.max(initial=-1)) + 1
    extent = int((places // parts % REGISTER_BYTES).max(initial=-1)) + 1
    return Moved(_as_slice(offsets), _as_slice(places), span_bytes, extent)


def _as_slice(indices: Array) -> Array | slice:
    return slice(len(indices)) if np.array_equal(indices, np.arange(len(indices))) else indices


class _Memory:
    """What the steps so far have done to each byte of UB."""

    def __init__(self, setting: Setting) -> None:
        nbytes = setting.soc.memories[Memory.UB].bytes
        self._setting = setting
        self.read: dict[Buffer, Array] = defaultdict(lambda: np.zeros(nbytes, np.bool_))
        self.written: dict[Buffer, Array] = defaultdict(lambda: np.zeros(nbytes, np.bool_))
        self._store_depth, self._store_kind, self._load_depth = np.zeros((3, nbytes), np.int32)
        self._is_stored = np.zeros(nbytes, np.bool_)
        self._kinds: dict[tuple[Form, int], int] = {}  # Of steered stores, from 1 on.

    def load(self, step: Step, moved: Moved, depth: int) -> int:
        """Returns the least depth at which it sees the right bytes."""
        at = moved.at(step.address)
        self.read[self._setting.buffer_at(step.address)][at] |= ~self._is_stored[at]
        return self._ordered_load(at, depth)

    def store(self, step: Step, moved: Moved, depth: int) -> int:
        at = moved.at(step.address)
        self._is_stored[at] = True
        self.written[self._setting.buffer_at(step.address)][at] = True
        return self._ordered_store(at, depth)

    def steered(self, step: Step, opcode: Moving, depth: int) -> int:
        """It keeps its order with all that it might touch: by index, the rest of its buffer."""
        if opcode.is_indexed or isinstance(opcode, Appending):
            buffer = self._setting.buffer_at(step.address)
            at = slice(step.address, buffer.address + buffer.nbytes)
        else:
            at = slice(step.address, step.address + _most_span_bytes(opcode, step.form, step.count))
        if not opcode.stores:
            return self._ordered_load(at, depth)
        kind = self._kinds.setdefault((step.form, step.count), len(self._kinds) + 1)
        return self._ordered_store(at, depth, kind)

    def _ordered_load(self, at: Array | slice, depth: int) -> int:
        depth = max(depth, int(self._store_depth[at].max(initial=0)) + 1)
        self._load_depth[at] = np.maximum(self._load_depth[at], depth)
        return depth

    def _ordered_store(self, at: Array | slice, depth: int, kind: int = 0) -> int:
        """Steered stores of one kind may share a batch, since it writes its rows in order."""
        earlier = self._store_depth[at] - (self._store_kind[at] == kind if kind else 0)
        depth = max(depth, int(np.maximum(self._load_depth[at], earlier).max(initial=0)) + 1)
        self._store_depth[at], self._store_kind[at] = depth, kind
        return depth
