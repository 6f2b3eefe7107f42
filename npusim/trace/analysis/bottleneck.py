"""What held a run back: the resource that would save most if it were twice as fast.

These are estimates from the trace alone. `hardware/what_if.py` makes the experiment.
"""

from collections.abc import Mapping

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import S_LANE
from npusim.soc import Pipe
from npusim.trace.analysis.index import Cause, Index
from npusim.trace.analysis.limits import GM_BANDWIDTH, L2_BANDWIDTH
from npusim.trace.analysis.savings import Savings
from npusim.trace.header import Header

LAUNCH, LATENCY, START_UP = "launch", "latency", "V start-up"


def verdict(header: Header, resource: str) -> str:
    """A copy path goes by the name of its pipe."""
    pipes = {each.transfer.path: each.pipe.value for each in header.operations if each.transfer}
    return pipes.get(resource, resource)


def gains(index: Index, savings: Savings, path_cycles: Mapping[Cause, Array]) -> dict[str, float]:
    """In cycles, by resource."""
    operation = index.columns.operation
    cycles = index.cycles[operation] * index.is_work
    late = savings.held - cycles
    found = {
        LAUNCH: savings.launch_cycles / 2,
        **_of_shared_memory(index, savings, late),
        LATENCY: savings.of_steps((path_cycles[Cause.LATENCY] + path_cycles[Cause.FLAG]) / 2),
        Pipe.S.value: savings.of_rows(cycles * (index.lane == S_LANE) // 2, savings.issuing // 2),
    }
    start_up = index.table(lambda each: each.startup_cycles * (each.pipe is Pipe.V))
    found[START_UP] = savings.of_rows((start_up // 2)[operation])
    # A copy that had to wait its turn ran at the pace of shared memory, not of its path.
    halves = ((index.cycles - start_up) // 2)[operation] * (late == 0)
    names = index.table(lambda each: each.transfer.path if each.transfer else each.pipe.value, str)
    for name in dict.fromkeys(names[index.cycles > 0].tolist()):
        if name not in found:
            found[name] = savings.of_rows(halves * (names == name)[operation])
    return found


def _of_shared_memory(index: Index, savings: Savings, late: Array) -> dict[str, float]:
    if not late.any():
        return {}
    gm_cycles, hit_cycles, store_cycles = (float(each.sum()) for each in savings.service)
    # Each row's wait is main memory's in this share, and L2's in the rest.
    share = (savings.service.queues[0] > 0).astype(float)
    # What the queue cannot explain comes from cores that load one address of L2 in step.
    waits = np.bincount(index.seat, late * share).max()
    share *= gm_cycles / max(gm_cycles + hit_cycles, waits, 1)
    parts = {GM_BANDWIDTH: (share, (gm_cycles / 2, 0.0))}
    if index.header.chip.l2_bytes:
        parts[L2_BANDWIDTH] = 1 - share, (hit_cycles / 2, store_cycles / 2)
    return {
        name: savings.of_rows(np.minimum(late, savings.held * part / 2), queues=queues)
        for name, (part, queues) in parts.items()
    }
