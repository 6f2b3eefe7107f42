"""Advice that follows from the critical path. Stakes are estimates, and may overlap."""

from npusim.trace.analysis.advice import copies, cores, units, waiting
from npusim.trace.analysis.advice.stakes import Advice, PathWork
from npusim.trace.analysis.study import Study

__all__ = ["Advice", "advise"]

LEAST_STAKE = 0.15  # Of the whole run. Tuned kernels trade smaller losses against each other.
_RULES = (
    copies.single_buffering,
    copies.awkward_copies,
    units.bank_conflicts,
    units.short_vectors,
    units.unfused_chains,
    units.scalar_loops,
    waiting.taking_turns,
    waiting.needless_barriers,
    cores.uneven_tail,
    cores.waves,
    cores.core_count,
)


def advise(study: Study) -> list[Advice]:
    """The largest stake comes first."""
    if study.header.launches:
        return _of_each_launch(study)
    if not study.is_work[study.path.row].any():
        return []
    path = PathWork.of(study)
    found = [advice for rule in _RULES for advice in rule(study, path)]
    worthwhile = [each for each in found if each.cycles > LEAST_STAKE * study.header.cycles]
    return sorted(worthwhile, key=lambda each: -each.cycles)


def _of_each_launch(study: Study) -> list[Advice]:
    """Launches of one kernel that share a flaw share one piece of advice."""
    alike: dict[object, dict[int, Advice]] = {}
    for number, launch in enumerate(study.launches):
        for each in advise(launch):
            alike.setdefault((launch.header.name, each.kind, each.locations), {})[number] = each
    found = []
    for pieces in alike.values():
        number, first = next(iter(pieces.items()))
        others = f" and {len(pieces) - 1:,} more" * (len(pieces) > 1)
        message = f"{study.launches[number].header.name}, launch {number}{others}: {first.message}"
        cycles = sum(each.cycles for each in pieces.values())
        found.append(Advice(first.kind, cycles, message, first.fix, first.locations))
    return sorted(found, key=lambda each: -each.cycles)
