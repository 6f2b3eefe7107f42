"""The analyses of a trace of several launches, put together from those of each."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from npusim.base.dtypes import Array
from npusim.isa.instruction import PIPES
from npusim.soc import Memory
from npusim.trace.analysis.critical import Path
from npusim.trace.analysis.index import Cause
from npusim.trace.analysis.study import Study
from npusim.trace.columns import Tables
from npusim.trace.launches import split


class JoinedStudy(Study):
    @cached_property
    def launches(self) -> Sequence[Study]:
        return [Study(*each) for each in split(Tables(self.header, self.columns, self.leases))]

    @cached_property
    def accounts(self) -> list[dict[Cause, Array]]:
        """A core that a launch does not use is finished as soon as the others start."""
        total = [{cause: np.zeros(len(self.seats), np.int64) for cause in Cause} for _ in PIPES]
        for launch, study in zip(self.header.launches, self.launches, strict=True):
            seats = np.empty(len(study.seats), np.int64)
            seats[study.block_seat] = self.block_seat[launch.first.core :][: len(study.block_seat)]
            for sums, account in zip(total, study.accounts, strict=True):
                for cause, cycles in account.items():
                    sums[cause][seats] += cycles
                sums[Cause.LAUNCH][seats] -= launch.launch_cycles
        for sums in total:
            sums[Cause.LAUNCH] += self.header.launch_cycles
            sums[Cause.FINISHED] += self.header.cycles - sum(sums.values())
        return total

    @cached_property
    def path(self) -> Path:
        """It has a gap for the start of each launch."""
        pieces = []
        for launch, study in zip(self.header.launches, self.launches, strict=True):
            (row, event, start, stop), first = study.path, launch.first
            pieces.append((row + first.row, event, start + first.cycle, stop + first.cycle))
        return Path(*map(np.concatenate, zip(*pieces, strict=True)))

    @cached_property
    def limits(self) -> dict[str, int]:
        return dict(sum((Counter(each.limits) for each in self.launches), Counter()).most_common())

    @cached_property
    def gains(self) -> dict[str, float]:
        names = dict.fromkeys(name for each in self.launches for name in each.gains)
        return {name: sum(each.gains.get(name, 0) for each in self.launches) for name in names}

    @cached_property
    def peak_bytes(self) -> dict[Memory, int]:
        peaks = Counter[Memory]()
        for each in self.launches:
            peaks |= Counter(each.peak_bytes)
        return dict(peaks)
