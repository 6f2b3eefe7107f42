"""All that can be said of where a run's time went, as plain data."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES
from npusim.soc import Memory
from npusim.trace.analysis.advice import Advice, advise
from npusim.trace.analysis.index import Cause, total_by
from npusim.trace.analysis.study import Study
from npusim.trace.header import Estimate


class CriticalPath(Struct, frozen=True):
    """Three splits of the run's cycles, largest part first. Each has `launch` among its keys."""

    by_cause: dict[str, int]
    by_pipe: dict[str, int]
    by_line: dict[str, int]
    by_call_path: dict[str, int]


class LaunchLine(Struct, frozen=True):
    """`loaded_bytes` came from global memory, and L2 held `l2_hit_bytes` of them."""

    name: str
    start_cycle: int
    cycles: int
    time_us: float
    bottleneck: str
    loaded_bytes: int
    l2_hit_bytes: int
    is_estimate: bool = False


class Analysis(Struct, frozen=True):
    """`pipes[core][pipe][cause]` accounts for every cycle of a pipe, busy or idle.

    `limits` has the least cycles that each resource of the chip allows. `balance` is the mean
    core's time after the launch over the last core's, among cores of that kind. With an
    `estimate`, all but the launches' times is of the part that was simulated.
    """

    cycles: int
    bottleneck: str
    limits: dict[str, int]
    critical_path: CriticalPath
    balance: float
    end_cycles: dict[str, int]
    pipes: dict[str, dict[str, dict[str, int]]]
    advice: list[Advice]
    launches: list[LaunchLine]
    estimate: Estimate | None = None


def analyse(study: Study) -> Analysis:
    pipes = {
        str(seat): {
            PIPES[lane].value: {
                cause.value: int(cycles[at]) for cause, cycles in study.accounts[lane].items()
            }
            for lane in study.used_lanes[at]
        }
        for at, seat in enumerate(study.seats)
    }
    return Analysis(
        study.header.cycles,
        study.bottleneck,
        dict(study.limits),
        split_path(study),
        balance(study),
        {str(seat): seat.end_cycle for seat in study.seats},
        pipes,
        advise(study),
        launch_lines(study),
        study.header.estimate,
    )


def launch_lines(study: Study) -> list[LaunchLine]:
    return [
        LaunchLine(
            each.header.name,
            start_cycle,
            each.header.whole_cycles,
            each.header.whole_cycles / each.header.chip.clock_mhz,
            each.bottleneck,
            sum(nbytes for path, nbytes in each.path_bytes.items() if path.startswith(Memory.GM)),
            int(each.columns.hit_bytes.sum()),
            each.header.is_projected,
        )
        for each, start_cycle in zip(study.launches, study.launching[:, 0].tolist(), strict=True)
    ]


def path_by_line(study: Study) -> Array:
    path = study.path
    return total_by(study.line[path.row], path.stop - path.start, len(study.lines))


def path_by_call_path(study: Study) -> Array:
    path = study.path
    return total_by(study.call_path[path.row], path.stop - path.start, len(study.call_paths))


def split_path(study: Study) -> CriticalPath:
    path = study.path

    def ranked(names: Iterable[object], cycles: Iterable[int]) -> dict[str, int]:
        parts = [(Cause.LAUNCH, path.launch_cycles(study)), *zip(names, cycles, strict=True)]
        parts.sort(key=lambda part: -part[1])
        return {str(name): int(part) for name, part in parts if part}

    return CriticalPath(
        ranked(study.path_cycles, (part.sum() for part in study.path_cycles.values())),
        ranked(PIPES, total_by(path.lane(study), path.stop - path.start, len(PIPES))),
        ranked((f"{site.file}:{site.line}" for site in study.lines), path_by_line(study)),
        ranked(
            (" < ".join(f"{at.file}:{at.line}" for at in each) for each in study.call_paths),
            path_by_call_path(study),
        ),
    )


def balance(study: Study) -> float:
    body_cycles = study.header.cycles - study.header.launch_cycles
    if body_cycles <= 0:
        return 1.0
    if study.header.launches:
        bodies = [each.header.cycles - each.header.launch_cycles for each in study.launches]
        return float(np.average([balance(each) for each in study.launches], weights=bodies))
    alike = study.seats_of(study.seats[study.last_seat].kind)
    mean_end = np.mean([study.seats[at].end_cycle for at in alike])
    return float(mean_end - study.header.launch_cycles) / body_cycles
