"""The SimPy model, which replays a program's streams. `docs/timing-model.md` describes it."""

from npusim.hardware.machine import replay

__all__ = ["replay"]
