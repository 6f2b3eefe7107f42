"""Now `common/tiling.py`, less the helpers that `Loop` in `common/defaults.py` replaces."""

import math

from npusim import Chooser, Soc

from ..common.tiling import *  # noqa: F403


def worthwhile_cores(soc: Soc, available: int, one_core_cycles: float) -> int:
    """Each further core adds to the launch, so a small job is done soonest on a few."""
    launch_cycles = soc.launch.per_core_us * soc.clock_mhz
    best = math.sqrt(one_core_cycles / launch_cycles) if launch_cycles else available
    return max(1, min(available, round(best)))


def choose_cores(choose: Chooser, available: int, default: int) -> int:
    options = {available, available * 3 // 4, available // 2, available // 4}
    options |= {default * 2, default * 3 // 2, default * 2 // 3, default // 2}
    return choose("cores", default, sorted(each for each in options if 1 <= each <= available))


def choose_bypass(choose: Chooser, soc: Soc, read_bytes: int, written_bytes: int) -> None:
    if soc.l2:
        choose(
            "bypass_l2", read_bytes + written_bytes > 1.5 * soc.capacity_bytes("L2"), (False, True)
        )
