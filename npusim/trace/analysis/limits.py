"""The least time that the chip allows for a trace's work."""

import math
from collections import Counter

import numpy as np

from npusim.isa.instruction import PIPES, Mode
from npusim.soc import Memory
from npusim.trace.analysis.index import Cause, Index, physical_cores, total_by

GM_BANDWIDTH, L2_BANDWIDTH = "GM bandwidth", "L2 bandwidth"


def limits(index: Index) -> dict[str, int]:
    """Cycles for each resource at its peak rate, with the work spread over all the chip's cores."""
    header, columns = index.header, index.columns
    found = _shared_memory_limits(index)
    useful = (index.parts[Cause.COMPUTE] + index.parts[Cause.TRANSFER])[columns.operation]
    keys = index.seat * len(PIPES) + index.lane
    work = total_by(keys, useful, len(index.seats) * len(PIPES)).reshape(-1, len(PIPES))
    for kind in index.kinds:
        shares = work[index.seats_of(kind)].sum(axis=0) / physical_cores(header.chip, kind)
        for pipe, cycles in zip(PIPES, shares.tolist(), strict=True):
            found[pipe.value] = max(found.get(pipe.value, 0), cycles)
    ranked = sorted(found.items(), key=lambda each: -each[1])
    return {name: math.ceil(cycles) for name, cycles in ranked if cycles > 0}


def _shared_memory_limits(index: Index) -> dict[str, float]:
    header, chip = index.header, index.header.chip
    uses = np.bincount(index.columns.operation, minlength=len(header.operations)).tolist()
    hit_bytes = float(index.columns.hit_bytes.sum(dtype=float))
    gm_bytes, stored = -hit_bytes, Counter[int]()
    for operation, count in zip(header.operations, uses, strict=True):
        for use in operation.accesses:
            if (transfer := operation.transfer) and header.buffers[use.buffer].memory is Memory.GM:
                if use.mode is not Mode.READ and transfer.uses_l2 and chip.l2_bytes_per_cycle:
                    stored[use.buffer] += count * transfer.nbytes
                else:
                    gm_bytes += count * transfer.nbytes
    # What is stored may stay in L2, as far as it fits.
    dirty_bytes = sum(min(nbytes, header.buffers[at].nbytes) for at, nbytes in stored.items())
    gm_bytes += max(0, dirty_bytes - chip.l2_bytes)
    return {
        GM_BANDWIDTH: gm_bytes / chip.gm_bytes_per_cycle,
        L2_BANDWIDTH: max(hit_bytes, stored.total()) / (chip.l2_bytes_per_cycle or math.inf),
    }
