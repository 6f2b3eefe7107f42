"""The SimPy model of the chip. `docs/timing-model.md` describes it.

Chip
  AICore, one for each physical core
    ScalarUnit      issues every instruction, in order
      DataCache     its cache of global memory
    Pipe            the cube, and the copies that feed it
    VectorUnit      a pipe that computes on the unified buffer
    DmaEngine       a pipe that copies to or from global memory
    UnifiedBuffer   the vector unit's memory, with its banks
  L2                shared by all cores
  MainMemory        behind L2
"""

from npusim.hardware.chip import Chip, replay

__all__ = ["Chip", "replay"]
