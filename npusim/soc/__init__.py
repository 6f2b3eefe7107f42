"""Chip descriptions: their schema, loading and names."""

from npusim.soc.loading import SocLike, load_soc, part_names
from npusim.soc.schema import Soc
from npusim.soc.terms import BLOCK_BYTES, REPEAT_BYTES, CoreKind, Memory, Pipe, RoundMode

__all__ = [
    "BLOCK_BYTES",
    "REPEAT_BYTES",
    "CoreKind",
    "Memory",
    "Pipe",
    "RoundMode",
    "Soc",
    "SocLike",
    "load_soc",
    "part_names",
]
