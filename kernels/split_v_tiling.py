"""SplitV's tiling space, with defaults from a rough count of each plan's work."""

import math
from typing import NamedTuple

from npusim import Chooser, InputError, Job, Soc

from .split_v_plan import OFFSET_BYTES, Plan, direct_plan, repacking_plan, table_offsets
from .tiling import BLOCK_BYTES, REPEAT_BYTES, ceil_div, choose_cores, ladder, round_down, round_up


def choose_tiling(job: Job, choose: Chooser) -> None:
    soc, plain = job.soc, direct_plan(job)
    plan = repacking_plan(soc, plain, 1024)
    if choose("strategy", "repack" if plan.bands else "direct", ["direct"]) == "repack":
        plan = repacking_plan(soc, plain, choose("band_bytes", 1024))
    else:
        plan = plain
    most = max(1, min(soc.cores.vector, round(math.sqrt(job.inputs[0].nbytes / 3000))))
    choose_cores(choose, soc.cores.vector, most)
    choose("buffers", 2, (1, 2, 3))
    choose("tile_bytes", 16384)
    if soc.l2:
        choose("bypass_l2", False, (True,))
