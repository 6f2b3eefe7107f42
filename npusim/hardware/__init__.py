"""The SimPy model of the chip. `docs/timing-model.md` describes it.

Chip
  AICore, one for each physical core
    ScalarUnit    issues every instruction, in order
    Pipe          the vector unit, the cube, and the copies inside the core
    DmaEngine     a pipe that copies to or from global memory
  L2              shared by all cores
  MainMemory      behind L2
"""

from npusim.hardware.chip import Chip, replay

__all__ = ["Chip", "replay"]
