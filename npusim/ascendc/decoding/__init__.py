"""Turns the records of include/npusim/api into instructions. Each module decodes some calls."""

from npusim.ascendc.context import Context
from npusim.ascendc.decoding import copies, elements, library, queues, reports, sync, vector
from npusim.ascendc.decoding.core import Core, Decode, Fields

CALLS: dict[str, Decode] = {
    name: decode
    for module in (copies, elements, library, queues, reports, sync, vector)
    for name, decode in module.CALLS.items()
}


class Decoder:
    def __init__(self, context: Context) -> None:
        self._core = Core(context)
        self._texts = context.texts

    def decode(self, call: int, site: int, fields: Fields) -> int | None:
        name = self._texts[call]
        return CALLS[name](self._core, name, site, fields)

    def finish(self, site: int) -> None:
        queues.finish(self._core, site)
        self._core.finish()
