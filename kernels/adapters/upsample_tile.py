"""Now `upsample_pass.py`. The model prices a tile, so its own `price` is no longer asked for."""

from ..common.defaults import Chip
from ..upsample_bicubic2d_aa import upsample_pass
from ..upsample_bicubic2d_aa.upsample_pass import part

__all__ = ["Chip", "Price", "Tile", "Traffic", "part"]

Price = Traffic = tuple


class Tile(upsample_pass.Tile):
    @property
    def kind(self) -> str:  # type: ignore[override]
        return "vector" if hasattr(self, "rooms") else "cube"
