"""The headline numbers of a trace."""

from dataclasses import dataclass

from npusim.isa.instruction import PIPES
from npusim.soc import CoreKind, Memory, Pipe
from npusim.trace.trace import Trace


@dataclass(frozen=True)
class Summary:
    """`busy_share` is a mean over the physical cores of a kind, and a share of the whole run.

    `limit_cycles` is the least time that the chip's bandwidth and compute allow, launch aside.
    """

    busy_share: dict[tuple[CoreKind, Pipe], float]
    path_bytes: dict[str, int]
    peak_bytes: dict[Memory, int]
    bottleneck: str
    limit_cycles: int


def summarise(trace: Trace) -> Summary:
    study = trace._study
    busy_share = {
        (kind, pipe): float(cycles / max(trace.header.cycles, 1))
        for kind in study.kinds
        for pipe, cycles in zip(
            PIPES, study.busy_cycles[study.seats_of(kind)].mean(axis=0), strict=True
        )
        if cycles
    }
    limit_cycles = max(study.limits.values(), default=0)
    return Summary(busy_share, study.path_bytes, study.peak_bytes, study.bottleneck, limit_cycles)
