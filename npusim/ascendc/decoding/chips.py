"""Refuses what a chip lacks, with the names of the chips that have it."""

from collections.abc import Callable

import msgspec

from npusim.base.errors import KernelError, fault
from npusim.base.findings import Kind
from npusim.isa import opcodes
from npusim.isa.instruction import Instruction
from npusim.isa.machine import Form
from npusim.soc import Soc, load_soc, part_names


def require_architecture(soc: Soc, what: str, *architectures: int) -> None:
    if soc.architecture not in architectures:
        note = _who_has(lambda other: other.architecture in architectures)
        raise fault(Kind.UNSUPPORTED, f"{soc.name} has no {what}", notes=(note,))


def require_registers(soc: Soc) -> None:
    if not soc.vector.registers:
        note = _who_has(lambda other: bool(other.vector.registers))
        raise fault(Kind.UNSUPPORTED, f"{soc.name} has no register functions", notes=(note,))


def naming_other_chips(soc: Soc, form: Form) -> Instruction | None:
    """`opcodes.build`."""

    def takes_it(other: Soc) -> bool:
        try:
            opcodes.build(other, form)
        except KernelError as error:
            return error.findings[0].kind is not Kind.UNSUPPORTED
        return True

    try:
        return opcodes.build(soc, form)
    except KernelError as error:
        finding = error.findings[0]
        if finding.kind is not Kind.UNSUPPORTED:
            raise
        noted = msgspec.structs.replace(finding, notes=(*finding.notes, _who_has(takes_it)))
        raise KernelError(noted) from None


def _who_has(has_it: Callable[[Soc], bool]) -> str:
    names = dict.fromkeys(soc.family for soc in map(load_soc, part_names()) if has_it(soc))
    return f"chips that have it: {', '.join(names) or 'none that npusim models'}"
