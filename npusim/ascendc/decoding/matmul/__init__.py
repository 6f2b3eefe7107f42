"""The Matmul object of include/npusim/matmul. `library.multiplying` does its work."""

from npusim.ascendc.decoding.matmul.calls import CALLS, finish

__all__ = ["CALLS", "finish"]
