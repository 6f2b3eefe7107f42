"""The bound that element-wise operators share."""

from npusim import Soc, TensorSpec

SHAPE = (10 * 4096, 4096)
ALLOWED_RATIO = 1.5
REPEAT_BYTES = 256


def bound_cycles(soc: Soc, x: TensorSpec, inputs: int, operations: int) -> float:
    """For inputs like `x`, a byte of output for each element, and `operations` on each."""
    written_back_bytes = max(0, x.size - (soc.l2.bytes if soc.l2 else 0))
    memory = (inputs * x.nbytes + written_back_bytes) / soc.bytes_per_cycle(soc.gm.tb_per_s)
    issue_width = soc.vector.registers.issue_width if soc.vector.registers else 1
    vector = operations * x.nbytes / REPEAT_BYTES / (soc.cores.vector * issue_width)
    return max(memory, vector)
