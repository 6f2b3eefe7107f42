"""What each step of a register function asks of the chip."""

from collections import Counter
from collections.abc import Iterator, Sequence

from npusim.base.dtypes import name_of
from npusim.isa.machine import BLOCKS_PER_REPEAT
from npusim.isa.opcodes import REGISTER_OPCODES
from npusim.isa.registers.moving import LOADS, STORES, Aligned, Barrier, Moving, Strided
from npusim.isa.registers.steps import MASK, Form, Step, Unit
from npusim.isa.registers.timing import Work, priced
from npusim.isa.vector import precision_cycles
from npusim.soc import Soc

# The unit has no 64-bit lanes. It works on a pair of registers with the low and the high words,
# so a single register is taken apart first and put together afterwards.
_WORDS_IN_64_BITS = 2
_SHUFFLE_CYCLES = 2


def works_of(soc: Soc, steps: Sequence[Step]) -> Iterator[Work]:
    prices: dict[tuple[Form, int], Work] = {}
    makers: dict[int, int] = {}
    for at, step in enumerate(steps):
        key = step.form, step.count * step.form.opcode.endswith("strided")
        work = prices.get(key) or prices.setdefault(key, _price(soc, *key))
        after = tuple(makers[value] for value in step.sources if value in makers)
        yield work._replace(after=after)
        for value in range(step.result, step.result + 2 * len(step.form.results)):
            makers[value] = at


def _price(soc: Soc, form: Form, stride_blocks: int) -> Work:
    registers, opcode = soc.vector.registers, REGISTER_OPCODES[form.opcode]
    assert registers
    if isinstance(opcode, Barrier):
        awaits, holds = opcode.sides(form)
        return Work(Unit.BARRIER, awaits=awaits, holds=holds)
    if form.opcode == "join":  # The chip has no such instruction: it only names two registers.
        return Work(Unit.COMPUTE)
    if isinstance(opcode, Moving):
        cycles = registers.slot_cycles.get(form.opcode, 1) * opcode.data(form)[0].parts
        if isinstance(opcode, Aligned):
            cycles *= (STORES if opcode.stores else LOADS)[form.options[0]].times
        elif isinstance(opcode, Strided):
            cycles = max(cycles, _bank_cycles(soc, stride_blocks, opcode.stores))
        return priced(registers, opcode.unit, "store" if opcode.stores else "load", cycles)
    name, data = opcode.chip_row(form), [x for x in (*form.results, *form.sources) if x != MASK]
    cycles = registers.slot_cycles.get(name, 1)
    if name not in registers.slot_cycles and data and (row := soc.vector.ops.get(name)):
        cycles = max(row.dtype_repeat_cycles.get(name_of(x.dtype), row.repeat_cycles) for x in data)
        cycles += precision_cycles(row, form.options, data[0].dtype)
    if wide := [each for each in data if each.dtype.itemsize == 8]:
        cycles *= _WORDS_IN_64_BITS if wide[0].parts > 1 else registers.lone_wide_factor
        cycles += _SHUFFLE_CYCLES * sum(each.parts == 1 for each in wide)
    return priced(registers, Unit.COMPUTE, name, cycles)


def _bank_cycles(soc: Soc, stride_blocks: int, stores: bool) -> float:
    """Blocks in one group of banks take turns."""
    if not (banks := soc.vector.banks):
        return 0
    blocks = {block * stride_blocks for block in range(BLOCKS_PER_REPEAT)}
    busiest = max(Counter(block % banks.groups for block in blocks).values())
    return busiest / (1 if stores else banks.reads_per_group)
