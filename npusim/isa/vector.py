"""What all vector opcodes share: the chip's support for them, their fields, and their cost."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from npusim.base.dtypes import DType, is_float, name_of
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.instruction import Effect, Instruction, Sweep, Walk
from npusim.isa.lanes import stretches
from npusim.isa.machine import (
    MAX_COUNT,
    MAX_REPEATS,
    MAX_STRIDE_BLOCKS,
    MAX_WIDE_FIELD,
    Operand,
    Switch,
    Vector,
)
from npusim.isa.rules import (
    Placed,
    require_aligned,
    require_memory,
    require_range,
    require_same_dtype,
)
from npusim.isa.views import ceil_div
from npusim.soc import BLOCK_BYTES, REPEAT_BYTES, Memory, Pipe, Soc
from npusim.soc.schema import Registers, VectorOp

_ON_BITS = (
    "and",
    "or",
    "not",
    "xor",
    "duplicate",
    "brcb",
    "gather",
    "gather_blocks",
    "gather_mask",
    "transpose",
)
_FLOAT32_BYTES = 4


def cast_route(soc: Soc, src: str, targets: Sequence[str]) -> list[str]:
    """The shortest chain of casts from a dtype to one of the targets; empty if there is none."""
    routes, seen = [[src]], {src}
    for route in routes:
        # Float32 first, since it loses least.
        for step in sorted(soc.vector.casts.get(route[-1], ()), key=lambda name: name != "float32"):
            if step not in seen and soc.cast_modes(route[-1], step):
                if step in targets:
                    return [*route, step]
                seen.add(step)
                routes.append([*route, step])
    return []


def require_support(soc: Soc, name: str, dtype: DType | None, *operands: Placed) -> None:
    """The chip has the instruction for this dtype, and the operands are in UB."""
    for operand in operands:
        require_memory(name, operand, Memory.UB)
    if name not in soc.vector.ops:
        fix = "build it from the instructions that `npusim socs NAME` lists"
        raise fault(Kind.UNSUPPORTED, f"{soc.name} has no {name} instruction", fix)
    if dtype is not None and not soc.supports(name, name_of(dtype)):
        taken = [each for each in soc.vector.ops[name].dtypes if soc.supports(name, each)]
        route = cast_route(soc, name_of(dtype), taken)
        fix = f"cast {' -> '.join(route)}, and back afterwards" if route else ""
        if name in _ON_BITS and taken:
            fix = f'it only handles bits, so t.view("{taken[0]}") may serve'
        message = f"{name} on {soc.name} takes {', '.join(taken)}, but not {dtype}"
        raise fault(Kind.UNSUPPORTED, message, fix)


def port_cycles(registers: Registers, loads: float, stores: float) -> float:
    return max((loads + stores) / registers.ports, stores)


def precision_cycles(row: VectorOp, options: Sequence[Hashable], dtype: DType) -> float:
    """What the slower forms add to a repeat. Exact results are worked out in float32."""
    is_exact = Switch.EXACT in options and is_float(dtype)
    exact_cycles = row.exact_cycles * is_exact * _FLOAT32_BYTES / dtype.itemsize
    return row.subnormal_cycles * (Switch.SUBNORMALS in options) + exact_cycles


def rate_key(soc: Soc, row: str, operands: Sequence[Placed]) -> str:
    """Where a chip file has the cycles of a repeat on these operands."""
    special = soc.vector.ops[row].dtype_repeat_cycles.keys() & {name_of(x.dtype) for x in operands}
    figure = f"dtype_repeat_cycles.{min(special)}" if special else "repeat_cycles"
    return f"vector.ops.{row}.{figure}"


class Pass(NamedTuple):
    """Machine instructions of one `row` in the chip's table. None reads another's results.

    With `chains`, each repeat adds to one of so many registers, and waits for the last that did.
    """

    row: str
    instructions: int
    repeats: int
    chains: int = 0


@dataclass(frozen=True, eq=False)
class VectorOpcode:
    """A subclass says what its operands are, and what it does with them."""

    name: str
    _: KW_ONLY
    max_repeats: int = MAX_REPEATS
    max_block_stride: int = MAX_WIDE_FIELD
    max_repeat_stride: int = MAX_STRIDE_BLOCKS

    def row(self, options: Sequence[Hashable]) -> str:
        """Its entry under `vector.ops` in a chip file."""
        return self.name

    def require_operands(
        self, soc: Soc, operands: Sequence[Placed], options: Sequence[Hashable] = ()
    ) -> None:
        """Their memories and dtypes. A front end may ask early, with its own views."""
        row, dst, src = self.row(options), operands[0], operands[-1]
        wider = soc.vector.ops[row].widens if row in soc.vector.ops else {}
        widens = wider.get(name_of(src.dtype)) == name_of(dst.dtype)
        require_support(soc, row, None if widens else src.dtype, *operands)
        require_same_dtype(self.name, *operands[widens:])

    def lanes(self, operands: Sequence[Placed]) -> int:
        """Of one repeat."""
        return REPEAT_BYTES // max(operand.dtype.itemsize for operand in operands)

    def require_alignment(self, op: Vector) -> None:
        for operand in op.operands:
            require_aligned(operand)

    def effect(self, soc: Soc, ops: Sequence[Vector]) -> Effect:
        raise NotImplementedError

    def in_banks(self, op: Vector) -> Sequence[Operand | None]:
        """The destination, unless it is too small to matter, and the sources that it streams."""
        return op.operands

    def has_work(self, op: Vector) -> bool:
        return bool(stretches(op, self.lanes(op.operands))) and all(n for n, _ in op.loops)

    def extra_cycles(self, soc: Soc, op: Vector) -> float:
        """What its options add to each repeat."""
        return 0

    def scalar_check(self, soc: Soc, op: Vector) -> Callable[[Any], None] | None:
        return None

    def work(self, op: Vector) -> tuple[int, int]:
        """The machine instructions and the repeats that one turn of its loops takes."""
        lanes = self.lanes(op.operands)
        return op.pieces, op.repeats if op.count is None else ceil_div(op.count, lanes)

    def passes(self, soc: Soc, ops: Sequence[Vector]) -> Sequence[Pass]:
        """All of its work. Each pass needs the results of the one before."""
        count = repeats = 0
        for op in ops:
            turns = math.prod(loop.length for loop in op.loops)
            own_count, own_repeats = self.work(op)
            count, repeats = count + turns * own_count, repeats + turns * own_repeats
        return [Pass(self.row(ops[0].options), count, repeats)]

    def note(self, soc: Soc, op: Vector) -> str:
        """What a trace says of its options."""
        return ""

    def __call__(self, soc: Soc, *ops: Vector, label: str = "") -> Instruction | None:
        self.require_operands(soc, ops[0].operands, ops[0].options)
        self.require_alignment(ops[0])
        for op in ops:
            self._require_fields(op)
        busy = [op for op in ops if self.has_work(op)]
        return self._priced(soc, busy, self.effect(soc, busy), label) if busy else None

    def _require_fields(self, op: Vector) -> None:
        if op.count is None:
            require_range(self.name, "repeat count", op.repeats, op.pieces * self.max_repeats)
        else:
            require_range(self.name, "count", op.count, MAX_COUNT)
        repeats = self.work(op)[1] if op.count else op.repeats
        for each in op.operands:
            require_range(self.name, "block stride", each.block_stride, self.max_block_stride)
            if repeats > 1:
                require_range(
                    self.name, "repeat stride", each.repeat_stride, self.max_repeat_stride
                )

    def _priced(self, soc: Soc, ops: Sequence[Vector], effect: Effect, label: str) -> Instruction:
        first, passes, walks = ops[0], self.passes(soc, ops), self._bank_walks(ops[0])
        count = repeats = startup_cycles = ideal_cycles = 0
        slot_cycles = 0.0
        for each in passes:
            cost = soc.vector.ops[each.row]
            in_slot = ideal = self.extra_cycles(soc, first) + max(
                cost.dtype_repeat_cycles.get(name_of(operand.dtype), cost.repeat_cycles)
                for operand in first.operands[:2]
            )
            if registers := soc.vector.registers:
                ports = port_cycles(registers, len(walks) - 1, 1)
                ideal = max(in_slot / registers.issue_width, ports)
                if each.chains:
                    latency_cycles = registers.latencies.get(each.row, registers.latency_cycles)
                    ideal = max(ideal, latency_cycles / each.chains)
            startups = 1 if soc.vector.overlaps_startups else each.instructions
            startup_cycles += cost.startup_cycles * startups
            count, repeats = count + each.instructions, repeats + each.repeats
            ideal_cycles += math.ceil(each.repeats * ideal)
            slot_cycles += each.repeats * in_slot
        overlap_cycles = soc.vector.ops[passes[0].row].startup_cycles * soc.vector.overlaps_startups
        label = label or f"{first.operands[0]}[{sum(view.size for view in effect.results)}]"
        words = label, self.note(soc, first), f"repeats={repeats}"
        return Instruction(
            self.name,
            Pipe.V,
            detail=" ".join(filter(None, words)),
            count=count,
            issue_cycles=count * soc.scalar.issue_cycles,
            cycles=startup_cycles + ideal_cycles,
            startup_cycles=startup_cycles,
            sweep=Sweep(walks, count, repeats, ideal_cycles),
            repeats=repeats,
            slot_cycles=slot_cycles,
            overlap_cycles=overlap_cycles,
            passes=len(passes),
            assumed=soc._if_assumed(rate_key(soc, passes[0].row, first.operands[:2])),
            effect=effect,
            check_scalar=self.scalar_check(soc, first),
        )

    def _bank_walks(self, op: Vector) -> tuple[Walk, ...]:
        lanes = self.lanes(op.operands)
        used = min(op.count, lanes) if op.count else (op.mask & (1 << lanes) - 1).bit_length()
        return tuple(
            Walk(
                each.address // BLOCK_BYTES,
                ceil_div(used * each.dtype.itemsize, BLOCK_BYTES),
                each.block_stride,
                each.repeat_stride,
            )
            if each
            else Walk(0, 0, 0, 0)
            for each in self.in_banks(op)
        )
