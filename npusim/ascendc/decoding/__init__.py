"""Turns the records of include/npusim/api into instructions. Each module decodes some calls."""

from npusim.ascendc.decoding import (
    copies,
    elements,
    library,
    matmul,
    queues,
    registers,
    reports,
    sync,
    vector,
)
from npusim.ascendc.decoding.core import Core, Decode

CALLS: dict[str, Decode] = {
    name: decode
    for module in (copies, elements, library, matmul, queues, registers, reports, sync, vector)
    for name, decode in module.CALLS.items()
}


def finish(core: Core, site: int) -> None:
    matmul.finish(core, site)
    queues.finish(core, site)
    core.finish()
