"""The lower bound that docs/operators/upsample-bicubic2d-aa.md works out."""

import math
from collections.abc import Iterator

import numpy as np

from benchmarks.bounds import Case
from npusim import Soc, TensorSpec

PROBLEMS = (((10, 3, 1080, 1920), (224, 224)), ((10, 3, 256, 256), (1024, 1024)))
ALLOWED_RATIO = 3
FLOAT_BYTES = 4
VECTOR_LANES = 64
CUBE_LANES = 16 * 16


def taps(inputs: int, outputs: int) -> int:
    """Of all outputs along one axis."""
    ratio = inputs / outputs
    centres, reach = ratio * (np.arange(outputs) + 0.5), 2 * max(ratio, 1)
    first, stop = (np.clip(centres + side + 0.5, 0, inputs).astype(int) for side in (-reach, reach))
    return int((stop - first).sum())


def memory_cycles(soc: Soc, read_bytes: int, written_bytes: int) -> float:
    """x comes from main memory. y goes through L2, and may end its journey there."""
    gm_rate = soc.bytes_per_cycle(soc.gm.tb_per_s)
    if soc.l2 is None:
        return (read_bytes + written_bytes) / gm_rate
    l2_rate = soc.bytes_per_cycle(soc.l2.tb_per_s)
    spilled_bytes, weight = max(0, written_bytes - soc.l2.bytes), soc.l2.write_back_weight
    # Once x is read, stores that bypass L2 can add the bandwidth of main memory to that of L2.
    together = (read_bytes / weight + written_bytes) / (gm_rate / weight + l2_rate)
    return max((read_bytes + spilled_bytes * weight) / gm_rate, together)


def arithmetic_cycles(soc: Soc, multiply_adds: int) -> float:
    """With every vector unit and every cube at its float32 peak, all at once."""
    issue_width = soc.vector.registers.issue_width if soc.vector.registers else 1
    rate = soc.cores.vector * VECTOR_LANES * issue_width / soc.vector.ops["axpy"].repeat_cycles
    if soc.supports("mmad", "float32"):
        rate += soc.cores.cube * CUBE_LANES * soc.cube.dtypes["float32"].k_per_cycle
    return multiply_adds / rate


def cases(soc: Soc) -> Iterator[Case]:
    for shape, size in PROBLEMS:
        x, planes, (height, width) = TensorSpec(shape, "float32"), shape[0] * shape[1], shape[2:]
        down, across = taps(height, size[0]), taps(width, size[1])
        multiply_adds = min(down * width + across * size[0], across * height + down * size[1])
        bound = max(
            memory_cycles(soc, x.nbytes, planes * math.prod(size) * FLOAT_BYTES),
            arithmetic_cycles(soc, planes * multiply_adds),
        )
        label = f"{x} to {size[0]}x{size[1]}"
        yield Case("UpsampleBicubic2dAA", label, [x], {"output_size": size}, bound, ALLOWED_RATIO)
