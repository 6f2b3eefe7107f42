"""SplitV reads and writes every byte once. docs/operators/split-v.md works out the bound."""

from collections.abc import Iterator

from benchmarks.bounds import Case
from npusim import Soc, TensorSpec

VALUES = 10 * 4096 * 4096
WIDE_RATIO, NARROW_RATIO = 1.5, 3
SPLITS = {
    "1024 + 3072": ([1024, 3072], WIDE_RATIO),
    "1001 + 1500 + 1596": ([1001, 1500, 1596], WIDE_RATIO),
    "3 x 100": ([100] * 3, WIDE_RATIO),
    "8 + 9 + 10": ([8, 9, 10], WIDE_RATIO),
    "1 + 3 + 5 + 4087": ([1, 3, 5, 4087], NARROW_RATIO),
    "2 + 2": ([2, 2], NARROW_RATIO),
    "1 + 3 + 5": ([1, 3, 5], NARROW_RATIO),
    "16 x 1": ([1] * 16, NARROW_RATIO),
    "256 x 4": ([4] * 256, NARROW_RATIO),
}


def bound_cycles(soc: Soc, nbytes: int) -> float:
    """The slowest of main memory and the cores' two paths. L2 may keep the last bytes written."""
    written_bytes = max(0, nbytes - soc.l2.bytes) if soc.l2 else nbytes
    memory_cycles = (nbytes + written_bytes) / soc.bytes_per_cycle(soc.gm.tb_per_s)
    path_rate = min(soc.paths[name].bytes_per_cycle for name in ("GM_UB", "UB_GM"))
    return max(memory_cycles, nbytes / (soc.cores.vector * path_rate))


def cases(soc: Soc) -> Iterator[Case]:
    for label, (sizes, allowed_ratio) in SPLITS.items():
        x = TensorSpec((VALUES // sum(sizes), sum(sizes)), "float32")
        attrs = {"size_splits": sizes, "split_dim": 1, "num_split": len(sizes)}
        label = f"{x.shape[0]} rows of {label}"
        yield Case("SplitV", label, [x], attrs, bound_cycles(soc, x.nbytes), allowed_ratio)
